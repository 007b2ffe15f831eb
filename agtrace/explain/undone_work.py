"""This module finds the work that one run of a task did and another did not. Doing less is not a saving."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from agtrace.explain.totals import Totals

UndoneKind = Literal["failed", "truncated", "refused", "answer_call", "no_tools", "fewer_tools", "samples"]
"""How a run did less than the other in a sample.

- `failed`, `truncated`, `refused`: it ended so, where the other answered or got further.
- `answer_call`: a tool ran, and its result never went back to the model.
- `no_tools`: it ran none of the tools.
- `fewer_tools`: it ran fewer of them, although its replies were scripted or replayed. A real model that
  answers after fewer tool calls has skipped nothing.
- `samples`: it never did the sample, or lost it to an outage.
"""

_FEW = 1 / 5
"""Up to this share of samples may be left undone, and the rest still show which run uses more."""


@dataclass(frozen=True, slots=True)
class UndoneWork:
    """UndoneWork is one way in which a run did less than the other, and in how many samples."""

    by: Literal["a", "b"]
    what: UndoneKind
    samples: int


class UndoneSum:
    """An UndoneSum compares the work of two runs of a task, sample by sample."""

    def __init__(self) -> None:
        self._undone: Counter[tuple[Literal["a", "b"], UndoneKind]] = Counter()
        self._samples = self._even_samples = self._tokens = self._even_tokens = 0

    def add(self, a: Totals, b: Totals, unsent_results: tuple[int, int]) -> None:
        """Take in one sample of each run, and how often each ran a tool and did not send its result back."""
        unsent = max(0, unsent_results[0]) - max(0, unsent_results[1])
        by_a, by_b = undone_in_sample(a, b, unsent > 0), undone_in_sample(b, a, unsent < 0)
        self._samples += 1
        self._tokens += a.input_tokens - b.input_tokens
        if by_a:
            self._undone["a", by_a] += 1
        if by_b:
            self._undone["b", by_b] += 1
        if not by_a and not by_b:
            self._even_samples += 1
            self._even_tokens += a.input_tokens - b.input_tokens

    def add_missing(self, samples: int) -> None:
        """Take in the samples that B did and A did not."""
        self._undone["a", "samples"] += samples

    def spoils_multiple(self) -> tuple[UndoneWork, ...]:
        """Return the undone work that would make a multiple mislead, with the commonest kind first.

        That is a run's, if it left many samples unfinished. It is also any of A's, if A used fewer tokens.
        """
        found = [UndoneWork(by, what, samples) for (by, what), samples in (+self._undone).most_common()]
        unfinished = [work for work in found if work.what != "samples"]  # those are not compared
        more_by_a = sum(work.samples if work.by == "a" else -work.samples for work in unfinished)
        if abs(more_by_a) > _FEW * self._samples:
            return tuple(work for work in found if work.by == ("a" if more_by_a > 0 else "b"))
        return tuple(work for work in found if work.by == "a") if self._tokens < 0 else ()

    def saves_on_even_work(self) -> bool:
        """Return whether both runs did the same work in most samples, and A used fewer tokens in those."""
        planned = self._samples + self._undone["a", "samples"]
        return planned - self._even_samples <= _FEW * planned and self._even_tokens < 0


def undone_in_sample(ours: Totals, theirs: Totals, left_result_unsent: bool) -> UndoneKind | None:
    """Return how one run did less of a sample than another run did, or None if it did not."""
    if "answered" in theirs.outcomes or _whole_replies(ours) < _whole_replies(theirs):
        for ending in ("failed", "truncated", "refused"):
            if ending in ours.outcomes:
                return ending
    if "answered" not in theirs.outcomes:
        return None
    if left_result_unsent:
        return "answer_call"
    if theirs.tool_calls and not ours.tool_calls:
        return "no_tools"
    return "fewer_tools" if ours.tool_calls < theirs.tool_calls and ours.replies != "live" else None


def _whole_replies(sample: Totals) -> int:
    """Return how far a sample got. Asking again, only to be refused or cut short again, is no progress."""
    return sample.calls - sample.refusals - sample.cut_short_calls
