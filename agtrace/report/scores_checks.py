"""This module gives the views the table of which checks each run passes, and its JSON."""

from collections.abc import Sequence
from typing import Any

from agtrace.report.text import elided
from agtrace.scoring.named_checks import CheckTally, tally_checks
from agtrace.scoring.scores import Scores

_MOST_ROWS = 50
_MOST_LABEL_CHARACTERS = 60


def check_labels(runs: Sequence[Scores]) -> list[str]:
    """Return the label of every check that any of the runs has."""
    return list(dict.fromkeys(label for scores in runs for label in tally_checks(scores)))


def checks_table(runs: Sequence[Scores]) -> tuple[str, list[str], list[list[str]]]:
    """Return a title, headings and a row for each check. There are no rows if the scorer names none."""
    tallies, labels = list(map(tally_checks, runs)), check_labels(runs)
    title = "Samples that pass each check, out of those that it applies to"
    if any(tally.not_checked for of_run in tallies for tally in of_run.values()):
        title += " (in brackets: answers too broken to check, which do not pass)"
    if len(labels) > _MOST_ROWS:
        title += f"; --json has all {len(labels):,} checks"
    rows = [
        [elided(label, _MOST_LABEL_CHARACTERS), *(_cell(of_run.get(label)) for of_run in tallies)]
        for label in labels[:_MOST_ROWS]
    ]
    return title, ["check", *(f">{scores.name}" for scores in runs)], rows


def _cell(tally: CheckTally | None) -> str:
    if tally is None or not tally.applied:
        return "n/a"
    return f"{tally.passed:,}/{tally.applied:,}" + (f" ({tally.not_checked:,})" if tally.not_checked else "")


def checks_json(scores: Scores) -> dict[str, dict[str, Any]]:
    """Return a run's tally of each check, by its label."""
    return {label: {"applied": tally.applied, **vars(tally)} for label, tally in tally_checks(scores).items()}
