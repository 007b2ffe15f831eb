"""This module prints the table that compares runs."""

from collections.abc import Sequence

from rich.text import Text

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.explain.comparison import ComparedRun, Listing, compare
from agtrace.explain.diff import Diff
from agtrace.report import diff_words, words
from agtrace.report.terminal import console, fitted, paragraph, print_gaps, print_notes, table, text


def print_comparison(runs: list[Run], prices: Prices | None = None) -> None:
    """Print runs of one task, each against the one among them that is marked as the baseline."""
    _print_with_notes(compare(runs, prices))


def print_listing(listing: Listing) -> None:
    """Print a table for each task, and one for the programs."""
    out = console()
    for position, (task, rows) in enumerate(listing.tasks.items()):
        if position:
            out.print()
        paragraph(out, f"Task {task}" if task else "Programs", "bold")
        _print_with_notes(rows)


def _print_with_notes(rows: Sequence[ComparedRun]) -> None:
    out, runs = console(), [row.totals for row in rows]
    print_rows(rows)
    print_gaps(out, words.gaps_of(runs))
    print_notes(out, words.notes(runs))


def print_rows(rows: Sequence[ComparedRun]) -> None:
    """Print a line for each run."""
    out = console()
    baseline = next((row.totals.name for row in rows if row.is_baseline), None)
    runs = [row.totals for row in rows]
    digits = words.decimals_for_all(run.cost for run in runs)
    columns: dict[str, Sequence[str | Text]] = {
        "run": [run.name for run in runs],
        ">calls": [f"{run.calls:,}" for run in runs],
        ">tools": [f"{run.tool_calls:,}" for run in runs],
        ">msgs": [f"{run.messages:,}" for run in runs],
        ">input": [f"{run.input_tokens:,}" for run in runs],
        ">output": [f"{run.output_tokens:,}" for run in runs],
    }
    if baseline:
        columns[f">vs {fitted(baseline, 8)}"] = [multiple(row) for row in rows]
    columns[">cost"] = [words.dollars(run.cost, digits) for run in runs]
    for heading in list(columns)[1:]:
        columns[heading] = [
            cell if run.calls else "-" for cell, run in zip(columns[heading], runs, strict=True)
        ]
    outcomes = [text(outcome, "" if outcome == "ok" else "red") for outcome in map(words.outcome, runs)]
    if not any(row.diff for row in rows):
        columns["outcome"] = outcomes
    out.print(table(list(columns), list(zip(*columns.values(), strict=True))))
    if "outcome" not in columns:
        causes = [top_cause(row.diff) if row.diff else "" for row in rows]
        out.print()
        headings = ["run", "outcome", "top cause" if any(causes) else ""]
        out.print(table(headings, list(zip(columns["run"], outcomes, causes, strict=True))))


def multiple(row: ComparedRun) -> str:
    """Return the cell that compares the run's input tokens with the baseline's."""
    return words.times(row.multiple) if row.multiple else "-"


def top_cause(diff: Diff) -> str:
    """Return the main cause in a few words, or nothing if a gap could be the real one."""
    if not diff.comparable or (cause := diff.main_cause) is None:
        return ""
    if diff.skipped_answer and diff.skipped_answer.made_by == "b":
        return "skipped the answer call"
    if diff.calls_are_main_cause and (extra := diff.a.calls - diff.b.calls):
        return f"{abs(extra):,} {'more' if extra > 0 else 'fewer'} call{'s' * (abs(extra) > 1)}"
    return f"{diff_words.label(cause)} ({words.signed(cause.tokens)})"
