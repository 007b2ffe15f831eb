"""This module prints one run on one screen: its cost, where that went, and what would save most."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import PurePath

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from agtrace.explain.overview import Overview
from agtrace.explain.savings.saving import Saving
from agtrace.report import overview_words, words
from agtrace.report.overview_words import SpendRow, SpendTable, share_of
from agtrace.report.screen import Section, fill
from agtrace.report.show_calls import attempt_lines
from agtrace.report.terminal import continued, end_fitted, fitted, one_line, text, wrapped
from agtrace.report.text import GAPS_HEADING, elided, printable
from agtrace.report.words import count, dollars

MOST_LINES = 60
_ALL = sys.maxsize
_MOST_COMMAND_LINES = 3
_SHORTEST_LABEL = 38
_SMALLEST_SHARE = 0.01
_HINT = "--call N shows a call, and --full everything."


class RunScreen:
    """A RunScreen draws an overview in at most `MOST_LINES` lines of 80 columns or, if `full`, all of it.

    `reference` is the arguments by which `whatif` finds the same run and prices.
    """

    def __init__(
        self,
        out: Console,
        overview: Overview,
        *,
        full: bool = False,
        reference: Sequence[str] = (),
    ) -> None:
        self._out, self._overview, self._totals = out, overview, overview.totals
        self._full = full
        self._reference = reference or [overview.totals.name]
        totals = overview.totals
        self._digits = min(6, words.decimals([totals.known_cost]) + (1 <= totals.known_cost < 10))
        largest = max([totals.known_cost, *(abs(line.cost) for line in overview.bill)])
        has_sign = totals.cost is None or any(line.cost < 0 for line in overview.bill)
        self._cost_width = len(dollars(largest, self._digits)) + has_sign
        self._token_width = max(len("tokens"), len(f"~{max(totals.input_tokens, totals.output_tokens):,}"))

    def lines(self) -> list[Text]:
        """Return the screen. Each section has a least size, and the room that is left goes where it helps."""
        overview = self._overview
        bill = overview_words.bill(overview)
        gaps = Section(self._gaps, 1, len(self._totals.gaps) + 1)
        agents, tools, authors = (
            self._ranked(table(overview))
            for table in (overview_words.by_agent, overview_words.by_tool, overview_words.by_author)
        )
        models = self._ranked(overview_words.by_model(overview), least=0)
        listed = len(overview.costliest_calls)
        calls = Section(self._calls, 1, listed + (bool(overview.attempts) and not self._full))
        growth = Section(self._growth, 0, len(overview_words.growing(overview)))
        savings = Section(self._savings, 1, 2 * len(overview.savings))
        notes = Section(self._notes, 3, _ALL if self._full else 12)
        sections = [
            Section(lambda _: self._heading()),
            gaps,
            Section(lambda _: self._table(bill, with_cost=overview.has_dollars)),
            *(agents, models, tools, authors, calls, growth, savings, notes),
        ]
        if self._full:
            return [line for section in sections for line in section.draw(section.largest)]
        is_short = self._totals.calls <= 5
        wishes = [
            *((gaps, 3), (savings, 2), (authors, 3), (tools, 3), (agents, 3), (calls, 3), (savings, 3)),
            *((calls, listed if is_short else 3), (tools, 5), (growth, 1), (notes, 6), (authors, 5)),
            *((gaps, 8), (models, 3), (agents, 5), (savings, 5), (notes, 12)),
            (calls, calls.largest if self._totals.calls <= listed else 3),
            *((savings, min(savings.largest, 12)), (growth, 3), (authors, 8), (tools, 8), (calls, 5)),
        ]
        return fill(sections, wishes, MOST_LINES, self._out.width)

    def causes(self) -> list[Text]:
        """Return only where the input went, in a few rows each, to say why a budget is broken."""
        overview = self._overview
        splits = (overview_words.by_agent, overview_words.by_tool, overview_words.by_author)
        sections = [self._ranked(split(overview)) for split in splits]
        bill = self._table(overview_words.bill(overview), with_cost=overview.has_dollars)
        ranked = [line for section in sections for line in section.draw(min(4, section.largest))]
        return [*bill, *ranked, *self._calls(min(5, len(overview.costliest_calls)))]

    def _wrapped(self, content: str | Text, most: int, style: str = "", lead: str | Text = "") -> list[Text]:
        return wrapped(self._out, content, style, lead=lead, most=None if self._full else most)

    def _heading(self) -> list[Text]:
        totals, width = self._totals, self._out.width
        name = totals.name + (f", task {totals.task}" if totals.task else "")
        lines = [text(end_fitted(name, width), "dim")]
        lines += self._wrapped(overview_words.headline(totals), 2, "bold")
        lines += self._wrapped(overview_words.figures(totals), 2) if totals.calls else []
        best = overview_words.best_saving(self._overview)
        lines += self._wrapped(best, 1, "green") if best else []
        endings = words.bad_endings(totals)
        return lines + (self._wrapped(f"{endings}.", 2, "yellow") if endings else [])

    def _gaps(self, size: int) -> list[Text]:
        """Return the gaps and the masks. At the least size, the first gap is shortened."""
        gaps, lines = self._totals.gaps, []
        shown = gaps[: max(1, size - 1)]
        if gaps:
            more = f" ({len(shown)} of {len(gaps)}; --full lists all)" if len(shown) < len(gaps) else ""
            lines += [Text(), *self._wrapped(GAPS_HEADING + more, 1, "bold yellow")]
        for gap in shown:
            lines += self._wrapped(gap.description, 2 if size == 1 else 5, lead="  - ")
        if masks := self._overview.masks:
            listed = " ".join(map(shlex.quote, masks))
            lines += self._wrapped(
                f"Replays ignore {count(len(masks), 'stored mask')}: {listed}", 2, "yellow"
            )
        return lines

    def _ranked(self, table: SpendTable, least: int = 1) -> Section:
        """Return a section that grows by rows, as far as those of 1% or more."""
        by_cost = self._overview.by_cost
        smallest = _SMALLEST_SHARE * overview_words.whole_of(table, self._totals, by_cost=by_cost)
        notable = sum(abs(row.cost if by_cost else row.tokens or 0) >= smallest for row in table.rows)

        def draw(size: int) -> list[Text]:
            return (
                self._table(overview_words.with_rest_summed(table, size), with_cost=by_cost) if size else []
            )

        return Section(draw, least, len(table.rows) if self._full else max(1, notable))

    def _table(self, table: SpendTable, *, with_cost: bool) -> list[Text]:
        """Return a heading and a line for each row. The figures of all tables line up."""
        if not table.rows:
            return []
        shows_cost = self._overview.has_dollars

        def figures(cost: str, share: str, tokens: str) -> str:
            return (
                f"  {cost:>{self._cost_width}}" * shows_cost
                + f"  {share:>5}  {tokens:>{self._token_width}}  "
            )

        heading = Text(figures("cost" * with_cost, "share", table.tokens), "dim")
        lines = [Text(), one_line(self._out, heading, text(table.heading, "bold"))]
        whole = overview_words.whole_of(table, self._totals, by_cost=with_cost)
        for row in table.rows:
            lead = figures(*overview_words.row_figures(row, whole, self._digits, with_cost=with_cost))
            lines += self._row(lead, row)
        return lines

    def _row(self, lead: str, row: SpendRow) -> list[Text]:
        """Return a row. A long label leaves room for its detail, and a long path loses its folders."""
        room, label, place = self._out.width - len(lead), row.label, row.place
        detail = f": {row.detail}" if row.detail else ""
        if not self._full:
            label = fitted(label, max(_SHORTEST_LABEL, room - cell_len(detail)))
            left = room - cell_len(label + detail) - 2
            place = next((form for form in (place, place.rpartition("/")[2]) if cell_len(form) <= left), "")
        said = text(label) + text(detail, "dim") + text(f"  {place}" * bool(place), "cyan")
        return wrapped(self._out, said, lead=lead) if self._full else [one_line(self._out, lead, said)]

    def _calls(self, size: int) -> list[Text]:
        """Return this many calls or, past the number that there are, each call with its parts."""
        overview = self._overview
        if size > len(overview.costliest_calls):
            return [line for attempt in overview.attempts for line in attempt_lines(self._out, attempt)]
        return self._table(overview_words.calls(overview, size), with_cost=overview.by_cost)

    def _growth(self, size: int) -> list[Text]:
        overview = self._overview
        conversations = overview_words.growing(overview)
        calls_show_it = len(overview.conversations) == 1 and self._totals.calls <= 5
        if not size or (calls_show_it and not self._full):
            return []
        which = f" ({size} of {len(conversations):,})" if size < len(conversations) else ""
        lines = [Text(), *self._wrapped(f"Input tokens a call, by conversation{which}", 1, "bold")]
        for conversation in conversations[:size]:
            agent = overview.agent_name(conversation.agent)
            said = text(overview_words.growth(conversation, full=self._full)) + text(f"  {agent}", "dim")
            lines += wrapped(self._out, said, indent=2) if self._full else [one_line(self._out, "  ", said)]
        return lines

    def _savings(self, size: int) -> list[Text]:
        """Return this many savings or, past the number that there are, some with their evidence too."""
        savings = self._overview.savings
        if not savings:
            return []
        which = f"the largest {size} of {len(savings):,}, " if size < len(savings) else ""
        lines = [
            Text(),
            *self._wrapped(f"Savings, {which}each on its own and with the same replies", 1, "bold"),
        ]
        with_evidence = max(size - len(savings), size > 1)
        for position, saving in enumerate(savings[:size]):
            lines += self._saving(saving, with_evidence=position < with_evidence)
        return lines

    def _saving(self, saving: Saving, *, with_evidence: bool) -> list[Text]:
        cost = "?" if saving.cost is None else dollars(saving.cost, self._digits)
        share = share_of(saving.cost, self._totals.cost or 0) if saving.cost else ""
        lead = Text(f"  {cost:>{self._cost_width}}  {share:>5}  ", "green")
        margin = " " * lead.cell_len
        said = " ".join([saving.description, *overview_words.saving_facts(saving)])
        lines = self._wrapped(said, 6, lead=lead)
        for evidence in saving.evidence[: None if self._full else 2] if with_evidence else ():
            lines += self._wrapped(evidence, 2, "dim", lead=margin)
        return lines + (self._command(saving, margin) if saving.whatif else [])

    def _command(self, saving: Saving, margin: str) -> list[Text]:
        """Return the `whatif` of a saving, under its description unless that takes too many lines."""
        width, (run, *options) = self._out.width, self._reference
        command = [
            printable(shlex.quote(word)) for word in ("agtrace", "whatif", run, *saving.whatif, *options)
        ]
        lines = continued(command, margin, width)
        if len(lines) > 2 or any(cell_len(line) > width for line in lines):
            lines = continued(command, "  ", width)
        taken = sum(-(-cell_len(line) // width) for line in lines)
        if not self._full and (taken > _MOST_COMMAND_LINES or "\n" in "".join(command)):
            return self._wrapped("Its whatif command is long: --full prints it.", 1, "dim", lead=margin)
        return [Text(line, "cyan") for line in lines]

    def _notes(self, most: int) -> list[Text]:
        name = elided(PurePath(self._totals.name).name, 30)
        notes = overview_words.notes(self._overview, name, full=self._full)
        lines = self._wrapped(" ".join(notes), most, "dim") if notes else []
        if not self._full and self._totals.calls:
            lines += self._wrapped(_HINT, 1, "dim")
        return [Text(), *lines] if lines else []
