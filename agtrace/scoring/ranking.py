"""This module ranks runs by score and then by cost, on the same samples, and finds their frontier."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agtrace.cassettes.run import Run
from agtrace.scoring import statistics
from agtrace.scoring.scores import SampleKeys, judged_keys
from agtrace.scoring.skipped_work import skipped_work
from agtrace.scoring.standing import COST_ALONE, TOKENS, Measure, Standing


@dataclass(frozen=True)
class Ranking:
    """A Ranking is runs in order of their headline score, and of their cost where the scores are equal."""

    standings: list[Standing]
    """The best first, each on the samples that all have."""
    cost: Measure
    """The cost alone or, where a run has no price, the tokens."""
    skipped_work: list[Standing]
    """The runs that look cheaper than another only because they did less of the work."""
    frontier: list[Standing]
    """The runs that no other beats in both cost and score, the cheapest first. Empty if under two compete."""

    @property
    def samples(self) -> int:
        """Return how many samples all the runs have, each counted once however often it was repeated."""
        return len(self.standings[0].scores.ids)


def runs_to_rank(runs: Sequence[Run], baseline: int) -> tuple[list[int], SampleKeys]:
    """Return the positions of the runs that can be ranked together, and the samples that all of them have.

    A run with under half of the baseline's samples would take the rest away from every other run. So it is
    left out, unless that leaves nothing to compare.
    """
    keys = list(map(judged_keys, runs))
    ids = [{run.samples[key].id for key in of_run} for run, of_run in zip(runs, keys, strict=True)]
    replies = runs[baseline].replies
    alike = [at for at, run in enumerate(runs) if run.replies == replies and keys[at] & keys[baseline]]
    large = [at for at in alike if 2 * len(ids[at] & ids[baseline]) >= len(ids[baseline])]
    chosen = large if len(large) > 1 else alike
    shared = keys[baseline].intersection(*(keys[at] for at in chosen))
    return (chosen, shared) if shared else ([], shared)


def rank(standings: Sequence[Standing]) -> Ranking:
    """Rank runs that are on the same samples."""
    # A run that made no call, or whose calls were not all seen, has not found a cheap way to do the task.
    seen = [run for run in standings if run.value(TOKENS) is not None and not run.token_gaps]
    cost = COST_ALONE if all(run.priced and not run.cost_gaps for run in seen) else TOKENS
    skipping = [
        run
        for run in seen
        if any(
            (skipped := skipped_work(run, other, cost)) and not skipped.still_cheaper
            for other in seen
            if other is not run
        )
    ]
    points = {}
    for run in standings:
        spent = run.value(cost) if run in seen and run not in skipping else None
        score = run.scores.metrics[run.scores.task.headline]
        points[run] = (
            math.inf if spent is None else round(spent, 12),
            -math.inf if score is None else round(score, 12),
        )
    scored = [run for run in seen if points[run][1] > -math.inf]
    is_member = statistics.frontier([points[run] for run in scored])
    frontier = [run for run, member in zip(scored, is_member, strict=True) if member and len(scored) > 1]
    ranked = sorted(standings, key=lambda run: (-points[run][1], points[run][0]))
    return Ranking(ranked, cost, skipping, sorted(frontier, key=points.__getitem__))
