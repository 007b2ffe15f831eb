"""This module draws a run's overview as HTML for a notebook. Recorded text stays text."""

import html
from collections.abc import Iterable, Iterator

from agtrace.explain.overview import Overview
from agtrace.report import overview_words, words
from agtrace.report.overview_words import SpendTable, share_of
from agtrace.report.text import GAPS_HEADING, elided

_ROWS = 6
_CALLS = 5
_MOST_ITEMS = 10
_MOST_CHARACTERS = 1000
_LEFT = ' style="text-align:left"'
# Notebooks typeset what lies between two dollar signs, except under these classes.
NO_MATH = "tex2jax_ignore mathjax_ignore"


def overview_html(overview: Overview, path: str) -> str:
    """Return the run's cost, gaps, tables of spending, savings and notes. `path` is where it is stored."""
    totals = overview.totals
    splits = (
        overview_words.by_agent,
        overview_words.by_model,
        overview_words.by_tool,
        overview_words.by_author,
    )
    tables = [overview_words.with_rest_summed(split(overview), _ROWS) for split in splits]
    tables.append(overview_words.calls(overview, _CALLS))
    rows = [*_rows(overview, overview_words.bill(overview), with_cost=overview.has_dollars)]
    rows += (row for table in tables for row in _rows(overview, table, with_cost=overview.by_cost))
    blocks = [
        f"<p>{_escaped(totals.name)}<br><b>{_escaped(overview_words.headline(totals))}</b><br>",
        f"{_escaped(overview_words.figures(totals))}</p>",
        f"<p>{_escaped(endings)}.</p>" if (endings := words.bad_endings(totals)) else "",
        _listed(GAPS_HEADING, [_escaped(gap.description) for gap in totals.gaps]),
        _listed(
            "Stored masks, which replays ignore", [f"<code>{_escaped(m)}</code>" for m in overview.masks]
        ),
        f"<table>{''.join(rows)}</table>",
        _listed("Savings, each on its own and with the same replies", list(_savings(overview, path))),
        f"<p><small>{' '.join(map(_escaped, overview_words.notes(overview, totals.name)))}</small></p>",
    ]
    return f'<div class="{NO_MATH}">{"".join(blocks)}</div>'


def _escaped(text: str) -> str:
    return html.escape(elided(text, _MOST_CHARACTERS))


def _listed(heading: str, items: list[str]) -> str:
    if len(items) > _MOST_ITEMS:
        items = [*items[:_MOST_ITEMS], f"and {len(items) - _MOST_ITEMS:,} more"]
    return f"<p><b>{heading}</b></p><ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>" if items else ""


def _row(cell: str, label: str, figures: Iterable[str]) -> str:
    cells = "".join(f"<{cell}>{_escaped(figure)}</{cell}>" for figure in figures)
    return f"<tr><{cell}{_LEFT}>{_escaped(label)}</{cell}>{cells}</tr>"


def _rows(overview: Overview, table: SpendTable, *, with_cost: bool) -> Iterator[str]:
    if table.rows:
        yield _row("th", table.heading, ("cost" * with_cost, "share", table.tokens))
    whole = overview_words.whole_of(table, overview.totals, by_cost=with_cost)
    digits = words.decimals([overview.totals.known_cost])
    for row in table.rows:
        label = ": ".join(filter(None, (row.label, row.detail, row.place)))
        yield _row("td", label, overview_words.row_figures(row, whole, digits, with_cost=with_cost))


def _savings(overview: Overview, path: str) -> Iterator[str]:
    for saving in overview.savings:
        share = share_of(saving.cost, overview.totals.cost or 0) if saving.cost else ""
        cost = words.dollars(saving.cost) + f" ({share})" * bool(share)
        said = " ".join([saving.description, *overview_words.saving_facts(saving)])
        command = saving.command(path)
        yield f"<b>{_escaped(cost)}</b> {_escaped(said)}" + (
            f" <code>{_escaped(command)}</code>" if command else ""
        )
