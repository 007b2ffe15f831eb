"""This module compares the runs of one task in score, tokens, cost and time, ready for the views."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agtrace.billing.prices import Prices
from agtrace.errors import unknown_name
from agtrace.explain.run import RunReader
from agtrace.scoring.differences import Difference, differences
from agtrace.scoring.pairing import Pairing, UsageDifference, usage_differences
from agtrace.scoring.ranking import Ranking, rank, runs_to_rank
from agtrace.scoring.scores import Scores
from agtrace.scoring.standing import COST, MEASURES, Measure, Standing, StandingBuilder

TESTED_MEASURES = tuple(measure for measure in MEASURES if measure != COST)
"""The billed cost is not tested, because it depends on which run asked first."""


@dataclass(frozen=True)
class Scoreboard:
    """A Scoreboard compares runs of one task with a baseline. Get one from `read_scoreboard`."""

    standings: Sequence[Standing]
    baseline: Standing
    metric: str
    """The one in which runs are compared."""
    is_baseline_named: bool = False
    """Whether the user chose the baseline. If not, a run is compared with the plain SDK on its own API."""
    _usage: dict[Measure, list[UsageDifference]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.metric not in self.metrics:
            raise unknown_name("metric", self.metric, self.metrics)

    @property
    def headline(self) -> str:
        """Return the name of the metric by which the task ranks runs."""
        return self.baseline.scores.task.headline

    @property
    def metrics(self) -> list[str]:
        """Return the names of the metrics that any run has."""
        return list(dict.fromkeys(name for standing in self.standings for name in standing.scores.metrics))

    @property
    def scripted(self) -> bool:
        """Return whether the runs that are compared had the scripted model."""
        return self.baseline.scores.scripted

    def baseline_for(self, run: Standing) -> Standing:
        """Return the run that this one is compared with."""
        if self.is_baseline_named or run.scores.is_plain_sdk:
            return self.baseline
        plain = [
            other
            for other in (self.baseline, *self.standings)
            if other.scores.is_plain_sdk
            and other.scores.scripted == self.scripted
            and set(other.totals.models) == set(run.totals.models)
            and other.keys & run.keys
        ]
        return min(plain, key=lambda other: other.api != run.api, default=self.baseline)

    @cached_property
    def pairings(self) -> dict[Standing, Pairing]:
        """Return each run that can be compared, with its baseline. A scripted run never meets a real one."""
        pairs = ((run, self.baseline_for(run)) for run in self.standings if run is not self.baseline)
        return {
            run: Pairing.of(run, baseline)
            for run, baseline in pairs
            if run.scores.scripted == self.scripted and run.keys & baseline.keys
        }

    @cached_property
    def differences(self) -> list[Difference]:
        """Return how each run's score differs from its baseline's."""
        pairs = [(run.scores, self.baseline_for(run).scores) for run in self.pairings]
        return differences(pairs, self.metric)

    def usage_differences(self, measure: Measure) -> list[UsageDifference]:
        """Return how each run differs from its baseline in one measure."""
        if measure not in self._usage:
            self._usage[measure] = usage_differences(list(self.pairings.values()), measure)
        return self._usage[measure]

    @cached_property
    def ranking(self) -> Ranking | None:
        """Return the ranking, or None if no run has a sample to be ranked on."""
        chosen, shared = runs_to_rank([run.scores for run in self.standings], self.baseline.scores)
        return rank([run.on(shared) for run in self.standings if run.scores in chosen]) if chosen else None

    @cached_property
    def rows(self) -> list[Standing]:
        """Return the ranked runs, the best first, and then the others that have a score, on their own."""
        ranked = self.ranking.standings if self.ranking else []
        names = {run.name for run in ranked}
        return [*ranked, *(run for run in self.standings if run.keys and run.name not in names)]


class ScoreboardBuilder:
    """A ScoreboardBuilder listens while runs are read, and then gives their scoreboard."""

    def __init__(self, runs: Sequence[tuple[Scores, RunReader]], baseline: Scores) -> None:
        everyone = [scores for scores, _ in runs]
        # A run with no score, such as one that is unsupported, cannot be what the others are compared with.
        self._baseline = next((scores for scores in (baseline, *everyone) if scores.keys), baseline)
        baselines = [scores for scores in everyone if scores is self._baseline or scores.is_plain_sdk]
        ranked, shared = runs_to_rank(everyone, self._baseline)
        self._builders = []
        for scores, reader in runs:
            partners = everyone if scores in baselines else baselines
            subsets = [scores.keys & other.keys for other in partners] + [shared] * (scores in ranked)
            self._builders.append(StandingBuilder(scores, reader, subsets))

    def scoreboard(self, metric: str | None = None, *, is_baseline_named: bool = False) -> Scoreboard:
        """Return the scoreboard, once every run has been read to its end."""
        standings = [builder.standing() for builder in self._builders]
        baseline = next(run for run in standings if run.scores is self._baseline)
        return Scoreboard(standings, baseline, metric or self._baseline.task.headline, is_baseline_named)


def read_scoreboard(
    runs: Sequence[Scores],
    baseline: int,
    prices: Prices,
    metric: str | None = None,
    *,
    is_baseline_named: bool = False,
) -> Scoreboard:
    """Read each scored run once, and return the scoreboard. `baseline` is a position among the runs."""
    readers = [(scores, RunReader(scores.run, prices)) for scores in runs if scores.run]
    builder = ScoreboardBuilder(readers, runs[baseline])
    for _, reader in readers:
        reader.read_all()
    return builder.scoreboard(metric, is_baseline_named=is_baseline_named)
