"""This module diffs several runs in pairs, and chooses the pair to look at first."""

from collections.abc import Mapping
from itertools import permutations

from agtrace.explain.diff import Diff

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


def furthest_above_baseline(against_baseline: Mapping[int, Diff]) -> int | None:
    """Return the position of the run with the largest multiple of the baseline's input tokens, if any.

    A multiple covers only the samples that both runs have, so a run does not win by having more of them.
    """

    def rank(position: int) -> tuple[bool, float]:
        multiple = against_baseline[position].multiple
        return multiple is not None, multiple or 0.0

    return max(against_baseline, key=rank, default=None)
