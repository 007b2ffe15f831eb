"""This module diffs several runs in pairs, and chooses the pair to look at first."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations, zip_longest
from typing import NamedTuple

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.explain.diff import (
    Diff,
    DiffSide,
    DiffSum,
    NothingSharedError,
    SideSummary,
    counterparts,
    diff,
    has_drift,
)
from agtrace.explain.hidden import HiddenParts
from agtrace.explain.parallel import in_parallel, processes_for
from agtrace.explain.rounds import RoundKeys, Rounds
from agtrace.explain.run import RunReader, sample_keys
from agtrace.explain.tally import Tally

_SAMPLES_WORTH_TWO_CORES = 50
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

    tally: Tally
    digests: dict[int, int] | None
    """How its text was cut. See `SplitCache.digests`."""

    def is_cut_like(self, other: "SampleTally") -> bool:
        """Return whether both are sure to have been cut as they would have been in a diff of their own."""
        ours, theirs = self.digests, other.digests
        if ours is None or theirs is None:
            return False
        return all(theirs.get(piece, parts) == parts for piece, parts in ours.items())


class PairDiffs:
    """PairDiffs are the diffs of some pairs of runs, as `diff` gives them.

    Someone else reads the runs in `Rounds`. A pair is diffed from that one reading for as long as both runs
    cut their text alike. Any other is read again.
    """

    def __init__(
        self, readers: Sequence[RunReader], pairs: Sequence[tuple[int, int]], *, finds_new_text: bool = False
    ) -> None:
        self._readers, self._pairs, self._finds_new_text = readers, pairs, finds_new_text
        in_step = [(a, b) for a, b in pairs if _are_in_step(readers[a].run, readers[b].run)]
        self._sides = {at: DiffSide(readers[at], HiddenParts(())) for at in set().union(*in_step)}
        self._sums = {
            (a, b): DiffSum(self._sides[a], self._sides[b], finds_new_text=finds_new_text) for a, b in in_step
        }

    @property
    def any_in_step(self) -> bool:
        """Return whether any pair can still be diffed from the one reading."""
        return bool(self._sums)

    def end_sample(self, position: int) -> SampleTally | None:
        """Return the tally of the sample that a run has just read, if any pair needs it."""
        side, splits = self._sides.get(position), self._readers[position].last_splits
        return SampleTally(side.take_tally(), splits.digests()) if side and splits else None

    def end_round(self, keys: RoundKeys, samples: Sequence[SampleTally | None]) -> None:
        """Compare the samples of one round, given what `end_sample` returned for each."""
        for (a, b), total in list(self._sums.items()):
            if (key_a := keys[a]) is None or (key_b := keys[b]) is None:
                continue
            if (of_a := samples[a]) and (of_b := samples[b]) and of_a.is_cut_like(of_b):
                total.add([key_a], [key_b], of_a.tally, of_b.tally)
            else:
                del self._sums[a, b]
        for at in self._sides.keys() - set().union(*self._sums):
            self._sides.pop(at).stop_watching()

    def end_run(self, position: int) -> SideSummary | None:
        """Return the summary of a run that has been read to its end, if any pair needs it."""
        return side.summary() if (side := self._sides.get(position)) else None

    def diffs(
        self, summaries: Sequence[SideSummary | None], *, on_cores: bool
    ) -> Iterator[Diff | NothingSharedError]:
        """Yield each pair's diff, or why it has none, given what `end_run` returned for each run."""
        jobs = [partial(self._read_again, *pair) for pair in self._pairs if pair not in self._sums]
        read_again = in_parallel("Comparing", jobs) if on_cores else (job() for job in jobs)
        for a, b in self._pairs:
            total, of_a, of_b = self._sums.pop((a, b), None), summaries[a], summaries[b]
            yield total.diff(of_a, of_b) if total and of_a and of_b else next(read_again)

    def _read_again(self, a: int, b: int) -> Diff | NothingSharedError:
        readers = self._readers
        try:
            return diff(
                readers[a].run, readers[b].run, readers[a].prices, finds_new_text=self._finds_new_text
            )
        except NothingSharedError as error:
            return error


class _OutOfStepError(Exception):
    """This ends the reading of two runs that turn out to cut their text differently."""


def diff_on_cores(a: Run, b: Run, prices: Prices | None = None, *, finds_new_text: bool = True) -> Diff:
    """Return what `diff` does. Two runs of many samples are read on a core each, where that is the same."""
    if len(a.cassettes) >= _SAMPLES_WORTH_TWO_CORES and processes_for(2) > 1:
        with contextlib.suppress(_OutOfStepError):
            return _diff_in_step([RunReader(a, prices), RunReader(b, prices)], finds_new_text)
    return diff(a, b, prices, finds_new_text=finds_new_text)


def _diff_in_step(readers: Sequence[RunReader], finds_new_text: bool) -> Diff:
    pair = PairDiffs(readers, [(0, 1)], finds_new_text=finds_new_text)

    def read_sample(position: int, key: str) -> SampleTally | None:
        readers[position].read_all([key])
        return pair.end_sample(position)

    def end_round(keys: RoundKeys, samples: Sequence[SampleTally | None]) -> None:
        pair.end_round(keys, samples)
        if not pair.any_in_step:
            raise _OutOfStepError

    if not pair.any_in_step:
        raise _OutOfStepError
    summaries = Rounds(readers, on_cores=True).read_rest(read_sample, end_round, pair.end_run)
    (found,) = pair.diffs(summaries, on_cores=False)
    assert isinstance(found, Diff), "runs that are in step share their samples"
    return found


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
