"""This module tells when a run is cheaper than another because it did less of the work."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from agtrace.scoring.scores import SampleKeys
from agtrace.scoring.standing import Measure, Standing

Shortfall = Literal["failed", "truncated", "refused", "no_tool", "no_answer_call"]
"""How a sample was left undone. `no_tool`: it ran no tool, although the other run did. `no_answer_call`: its
last tool results were never shown to the model."""

_MOST_OF_THE_WORK = 0.8


@dataclass(frozen=True)
class SkippedWork:
    """SkippedWork is what a run left undone, where that makes it look cheaper than another run."""

    shortfalls: Counter[Shortfall]
    """How many of the shared samples it left undone in each way."""
    done_by_both: SampleKeys
    still_cheaper: bool
    """Whether both runs did at least four samples in five in full, and it is the cheaper on those too."""


def skipped_work(run: Standing, other: Standing, cost: Measure) -> SkippedWork | None:
    """Return what `run` skipped, if it did fewer samples than `other` and that lowers its cost against it.

    Both must be on the same samples. Failures that cost more than answers do not flatter a run.
    """
    ours, theirs = _shortfalls(run, other), _shortfalls(other, run)
    if len(ours) <= len(theirs):
        return None
    done = run.keys.difference(ours, theirs)
    spent, other_spent = (_total(each, run.keys, cost) for each in (run, other))
    on_done, other_on_done = (_total(each, done, cost) for each in (run, other))
    is_flattered = not other_on_done or spent * other_on_done < on_done * other_spent
    did_most = len(done) >= _MOST_OF_THE_WORK * len(run.keys)
    if spent >= other_spent or (did_most and not is_flattered):
        return None
    return SkippedWork(Counter(ours.values()), done, did_most and on_done < other_on_done)


def _shortfalls(run: Standing, other: Standing) -> dict[str, Shortfall]:
    found: dict[str, Shortfall] = {}
    for key in sorted(run.keys):
        totals = run.by_sample[key]
        match next(iter(totals.outcomes)):
            case "failed" | "truncated" | "refused" as ending:
                found[key] = ending
            case _ if key in run.ended_at_a_tool:
                found[key] = "no_answer_call"
            case _ if other.by_sample[key].tool_calls and not totals.tool_calls:
                found[key] = "no_tool"
    return found


def _total(run: Standing, keys: SampleKeys, cost: Measure) -> float:
    return round(sum(run.amount(key, cost) or 0.0 for key in sorted(keys)), 10)
