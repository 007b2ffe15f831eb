"""This module prints the table that compares runs."""

import shlex
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.explain.comparison import ComparedRun, Listing, compare
from agtrace.report import comparison_words, words
from agtrace.report.terminal import (
    console,
    continued,
    fitted,
    paragraph,
    print_gaps,
    print_lines,
    print_notes,
    table,
    text,
)
from agtrace.report.text import elided, printable

_Columns = dict[str, Sequence[str | Text]]


def print_comparison(runs: list[Run], prices: Prices | None = None) -> None:
    """Print runs of one task, each against its baseline among them."""
    _print_with_notes(console(), compare(runs, prices))


def print_listing(listing: Listing) -> None:
    """Print a table for the programs, and one for each task and model."""
    out, tables = console(), dict[str, list[ComparedRun]]()
    for task, rows in listing.tasks.items():
        models = [str(row.run.manifest.settings.get("model") or "") if task else "" for row in rows]
        for row, model in zip(rows, models, strict=True):
            on_model = f" on {elided(model, 60)}" if model and len(set(models)) > 1 else ""
            tables.setdefault(f"Task {task}{on_model}" if task else "Programs", []).append(row)
    for position, (title, rows) in enumerate(tables.items()):
        if position:
            out.print()
        paragraph(out, title, "bold")
        _print_with_notes(out, rows)


def _print_with_notes(out: Console, rows: Sequence[ComparedRun]) -> None:
    print_rows(rows)
    print_gaps(out, words.gaps_of(row.totals for row in rows))
    print_notes(out, comparison_words.notes(rows))
    for missing in comparison_words.missing_baselines(rows):
        out.print()
        paragraph(out, missing.sentence)
        if missing.command:
            command = [printable(shlex.quote(word)) for word in missing.command]
            print_lines(out, (text(line, "cyan") for line in continued(command, "  ", out.width)))


def print_rows(rows: Sequence[ComparedRun]) -> None:
    """Print each run's figures and then, for a task, how its work went and what it added."""
    out, runs = console(), [row.totals for row in rows]
    names: _Columns = {"run": [run.name for run in runs]}
    figures, tools = _figures(rows), [f"{run.tool_calls:,}" if run.calls else "-" for run in runs]
    outcomes = [text(said, "" if said == "ok" else "red") for said in map(comparison_words.outcome, rows)]
    if not any(run.task for run in runs):
        out.print(
            _table(names | {">calls": figures[">calls"], ">tools": tools} | figures | {"outcome": outcomes})
        )
        return
    first = names | {"api": list(map(comparison_words.api, runs))} | figures
    second = names | {">tools": tools}
    if _width(first) > out.width:
        second[">msgs"] = first.pop(">msgs")
    second["outcome"] = outcomes
    if any(causes := [comparison_words.top_cause(row.diff) if row.diff else "" for row in rows]):
        second["top cause"] = causes
    out.print(_table(first))
    out.print()
    out.print(_table(second))


def _figures(rows: Sequence[ComparedRun]) -> _Columns:
    runs = [row.totals for row in rows]
    columns = {
        "calls": [f"{run.calls:,}" for run in runs],
        "msgs": [f"{run.messages:,}" for run in runs],
        "input": [f"{run.input_tokens:,}" for run in runs],
        "output": [f"{run.output_tokens:,}" for run in runs],
    }
    if baselines := {row.totals.name.partition("@")[0] for row in rows if row.is_baseline}:
        heading = f"vs {fitted(baselines.pop(), 8)}" if len(baselines) == 1 else "multiple"
        columns[heading] = [words.times(row.multiple) if row.multiple else "-" for row in rows]
    return {
        f">{heading}": [cell if run.calls else "-" for cell, run in zip(cells, runs, strict=True)]
        for heading, cells in (columns | comparison_words.cost_columns(runs)).items()
    }


def _width(columns: _Columns) -> int:
    cells = ([heading.removeprefix(">"), *map(str, cells)] for heading, cells in columns.items())
    return sum(max(map(cell_len, column)) + 2 for column in cells) - 2


def _table(columns: _Columns) -> RenderableType:
    return table(list(columns), list(zip(*columns.values(), strict=True)))
