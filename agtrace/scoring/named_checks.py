"""This module counts how a run's samples did in each check that their scorer names."""

from collections import Counter
from dataclasses import dataclass

from agtrace.scoring.scores import ScoredSample, Scores
from agtrace.task_support.protocol import CheckOutcome


@dataclass(frozen=True)
class CheckTally:
    """A CheckTally counts one check's outcomes over a run's samples and their repeats."""

    passed: int
    failed: int
    not_checked: int

    @property
    def applied(self) -> int:
        """Return how many samples the check applied to."""
        return self.passed + self.failed + self.not_checked


def check_outcomes(sample: ScoredSample) -> dict[str, CheckOutcome]:
    """Return a sample's outcome by the label of each check, such as `hard: budget`.

    A sample that was lost to an outage, or is unsupported, has none.
    """
    checks = sample.score.checks if sample.record.ran_to_its_end else ()
    return {f"{check.group}: {check.name}" if check.group else check.name: check.outcome for check in checks}


def tally_checks(scores: Scores) -> dict[str, CheckTally]:
    """Return each check's tally by its label, in the scorer's order.

    A wrong or missing answer whose score names no check at all counts as not checked in each, so that
    breaking the scorer never raises a rate.
    """
    counts: dict[str, Counter[CheckOutcome]] = {}
    unchecked = 0
    for sample in scores.samples:
        for label, outcome in check_outcomes(sample).items():
            counts.setdefault(label, Counter())[outcome] += 1
        if sample.record.ran_to_its_end and not sample.score.checks:
            unchecked += sample.value(scores.task.headline) == 0
    return {
        label: CheckTally(of["passed"], of["failed"], of["not_checked"] + unchecked)
        for label, of in counts.items()
    }
