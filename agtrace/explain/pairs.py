"""This module diffs several runs in pairs, and chooses the pair to look at first."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations, zip_longest
from typing import NamedTuple

from agtrace.cassettes.run import Run
from agtrace.explain.calls import SplitDigests, are_cut_alike
from agtrace.explain.diff import Diff, DiffSum, NothingSharedError, counterparts, diff, has_drift
from agtrace.explain.diff_side import DiffSide, SideSummary
from agtrace.explain.hidden import HiddenParts
from agtrace.explain.parallel import in_parallel
from agtrace.explain.run import RunReader, sample_keys
from agtrace.explain.tally import Tally

MAX_RUNS_FOR_ALL_PAIRS = 12


def pairs_to_compare(runs: int, baseline: int, own_baselines: Mapping[int, int]) -> list[tuple[int, int]]:
    """Return the positions of A and B for each diff, in both orders. Those against the baseline come first.

    Past `MAX_RUNS_FOR_ALL_PAIRS`, every pair includes the baseline, or is a run with its own baseline.
    """
    others = [position for position in range(runs) if position != baseline]
    pairs = [(other, baseline) for other in others] + [(baseline, other) for other in others]
    if runs <= MAX_RUNS_FOR_ALL_PAIRS:
        return pairs + list(permutations(others, 2))
    own = [(run, its_own) for run, its_own in own_baselines.items() if its_own not in (run, baseline)]
    return pairs + own + [(its_own, run) for run, its_own in own]


class SampleTally(NamedTuple):
    """A SampleTally is one sample of one run, ready to be compared with that of any other."""

    key: str
    tally: Tally
    digests: SplitDigests = None


class PairDiffs:
    """PairDiffs are the diffs of some pairs of runs, as `diff` gives them but without the new text.

    Someone else reads the runs in `Rounds`. A pair is diffed from that one reading for as long as both runs
    cut their text alike. Any other is read again.
    """

    def __init__(self, readers: Sequence[RunReader], pairs: Sequence[tuple[int, int]]) -> None:
        self._readers, self._pairs = readers, pairs
        in_step = [(a, b) for a, b in pairs if _are_in_step(readers[a].run, readers[b].run)]
        self._sides = {at: DiffSide(readers[at], HiddenParts(())) for at in set().union(*in_step)}
        self._sums = {
            (a, b): DiffSum(self._sides[a], self._sides[b], finds_new_text=False) for a, b in in_step
        }

    def end_sample(self, position: int, key: str) -> SampleTally:
        """Return the tally of the sample that a run has just read. It is empty if no pair needs it."""
        side, splits = self._sides.get(position), self._readers[position].last_splits
        return (
            SampleTally(key, side.take_tally(), splits.digests())
            if side and splits
            else SampleTally(key, Tally())
        )

    def end_round(self, samples: Mapping[int, SampleTally]) -> None:
        """Compare the samples of one round, given what `end_sample` returned for each run that had one."""
        for (a, b), total in list(self._sums.items()):
            if not (of_a := samples.get(a)) or not (of_b := samples.get(b)):
                continue
            if are_cut_alike(of_a.digests, of_b.digests):
                total.add([of_a.key], [of_b.key], of_a.tally, of_b.tally)
            else:
                del self._sums[a, b]
        for at in self._sides.keys() - set().union(*self._sums):
            self._sides.pop(at).close()

    def end_run(self, position: int) -> SideSummary | None:
        """Return the summary of a run that has been read to its end, if any pair needs it."""
        return side.summary() if (side := self._sides.get(position)) else None

    def diffs(
        self, summaries: Sequence[SideSummary | None], *, is_worth_processes: bool
    ) -> Iterator[Diff | NothingSharedError]:
        """Yield each pair's diff, or why it has none, given what `end_run` returned for each run."""
        jobs = [partial(self._read_again, *pair) for pair in self._pairs if pair not in self._sums]
        read_again = in_parallel(jobs) if is_worth_processes else (job() for job in jobs)
        for a, b in self._pairs:
            total, of_a, of_b = self._sums.pop((a, b), None), summaries[a], summaries[b]
            yield total.diff(of_a, of_b) if total and of_a and of_b else next(read_again)

    def _read_again(self, a: int, b: int) -> Diff | NothingSharedError:
        readers = self._readers
        try:
            return diff(readers[a].run, readers[b].run, readers[a].prices, finds_new_text=False)
        except NothingSharedError as error:
            return error


def _are_in_step(a: Run, b: Run) -> bool:
    """Return whether a diff would read all the samples of both runs, in order and as each is read alone."""
    if has_drift(a, b) or a.trace_files or b.trace_files:
        return False
    try:
        return counterparts(a, b) == [([x], [y]) for x, y in zip_longest(sample_keys(a), sample_keys(b))]
    except NothingSharedError:
        return False


def furthest_above_baseline(against_baseline: Mapping[int, Diff]) -> int | None:
    """Return the position of the run with the largest multiple of the baseline's input tokens, if any.

    A multiple covers only the samples that both runs have, so a run does not win by having more of them.
    """

    def rank(position: int) -> tuple[bool, float]:
        multiple = against_baseline[position].multiple
        return multiple is not None, multiple or 0.0

    return max(against_baseline, key=rank, default=None)
