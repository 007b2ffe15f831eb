"""This module puts the table of runs into words, for the terminal, the JSON and the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agtrace.explain.comparison import ComparedRun
from agtrace.explain.diff import Diff
from agtrace.explain.totals import Totals
from agtrace.report import diff_words, words
from agtrace.report.baseline_command import baseline_command


def api(run: Totals) -> str:
    """Return the API on which the run asked its model, under the name that `--api` takes."""
    return ", ".join(run.apis) or "-"


def outcome(row: ComparedRun) -> str:
    """Return "ok", or in a few words what is wrong with the run or with its work beside the baseline's."""
    own = words.outcome(row.totals)
    did_less = row.diff and any(work.by == "a" for work in row.diff.undone)
    return "skipped work" if did_less and own == "ok" else own


def top_cause(diff: Diff) -> str:
    """Return the main cause in a few words, or nothing if a gap could be the real one."""
    if not diff.comparable:
        return ""
    if diff.undone:
        whose = "" if diff.undone[0].by == "a" else f"{diff.b.name} "
        return whose + diff_words.undone_phrases(diff)[0]
    if (cause := diff.top_cause) is None:
        return ""
    if diff.calls_are_main_cause and (extra := diff.a.calls - diff.b.calls):
        return words.count(abs(extra), "more call" if extra > 0 else "fewer call")
    if diff.across_apis and cause.kind == "framing":
        return "none but the API's framing"
    offset = ", offset by other causes" if diff.tokens == diff.api_tokens else ""
    return f"{diff_words.label(cause)} ({words.signed(cause.tokens)}){offset}"


def cost_columns(runs: Sequence[Totals]) -> dict[str, list[str]]:
    """Return the cells for cost by heading. The cost alone has a column if it differs from any bill."""
    digits = words.decimals_for_all(cost for run in runs for cost in (run.cost, run.cost_alone))
    costs = [words.dollars(run.cost, digits) for run in runs]
    if not shows_cost_alone(runs):
        return {"cost": costs}
    alone = ["-" if run.cost_alone is None else words.dollars(run.cost_alone, digits) for run in runs]
    return {"cost alone": alone, "billed" if all(run.replies == "live" for run in runs) else "cost": costs}


def shows_cost_alone(runs: Sequence[Totals]) -> bool:
    """Return whether the cost alone of any run of a task tells more than its cost does."""
    return any(run.task and run.calls and not run.costs_the_same_alone for run in runs)


def notes(rows: Sequence[ComparedRun]) -> list[str]:
    """Return what a reader must know to compare these rows."""
    runs = [row.totals for row in rows]
    return [*_multiple_notes(rows), *_cost_notes(runs), *words.notes(runs)]


def _cost_notes(runs: Sequence[Totals]) -> Iterator[str]:
    if not shows_cost_alone(runs):
        return
    yield words.COST_ALONE_NOTE
    if lost := [run.name for run in runs if run.outcomes.get("outage")]:
        yield (
            f"There is no cost alone for {words.listed(lost)}, because samples were lost; `agtrace score` "
            "gives it for the other samples."
        )


def _multiple_notes(rows: Sequence[ComparedRun]) -> Iterator[str]:
    measured = [row for row in rows if row.diff and not row.diff.across_apis]
    baselines = {row.diff.b.name: row.diff.b.apis for row in measured if row.diff}
    if len(set(baselines.values())) > 1:
        yield "APIs frame the same text differently, so each run is measured against the baseline on its API."
    if undone := [row.totals.name for row in measured if row.diff and row.diff.undone]:
        yield (
            f"There is no multiple for {words.listed(undone)}, because one side did less of the task, "
            "and that is not a saving."
        )
    if partly := [
        row.totals.name for row in measured if row.diff and row.multiple and any(row.diff.left_out)
    ]:
        yield f"The multiple of {words.listed(partly)} is over the samples that the baseline did too."


class MissingBaseline(NamedTuple):
    """A MissingBaseline says which runs have no baseline on their API, and how to record one."""

    sentence: str
    command: list[str]
    """Its words, which are empty if there is none."""


def missing_baselines(rows: Sequence[ComparedRun]) -> list[MissingBaseline]:
    """Return one entry for each model and API that a task's run used and no baseline did."""
    lacking: dict[tuple[str, str], list[ComparedRun]] = {}
    for row in rows:
        if row.lacks_baseline and row.totals.apis:
            lacking.setdefault((row.totals.models[0], row.totals.apis[0]), []).append(row)
    found = []
    for (model, on_api), alike in lacking.items():
        command = baseline_command(max((row.run for row in alike), key=lambda run: len(run.samples)), on_api)
        names = words.listed(row.totals.name for row in alike)
        sentence = (
            f"{names} {'has' if len(alike) == 1 else 'have'} no multiple, because no baseline here asked "
            f"{model} on {words.api_title(on_api)}."
        )
        price = "which is paid for" if "--model" in command else "for free"
        found.append(MissingBaseline(sentence + f" To record one, {price}:" * bool(command), command))
    return found
