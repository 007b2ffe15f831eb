"""This module compares the runs of one task in score, tokens, cost and time, ready for the views."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.errors import unknown_name
from agtrace.explain.comparison import own_baselines
from agtrace.explain.rounds import Rounds
from agtrace.explain.run import RunReader
from agtrace.scoring.differences import Difference, differences
from agtrace.scoring.pairing import Pairing, UsageDifference, usage_differences
from agtrace.scoring.ranking import Ranking, rank, runs_to_rank
from agtrace.scoring.scores import Scores, judged_keys, score_runs
from agtrace.scoring.standing import COST, MEASURES, Measure, Standing, StandingBuilder, StandingMaker
from agtrace.task_registry import is_from_file, trusted_file
from agtrace.task_support.protocol import Options

TESTED_MEASURES = tuple(measure for measure in MEASURES if measure != COST)
"""The billed cost is not tested, because it depends on which run asked first."""


@dataclass(frozen=True)
class Scoreboard:
    """A Scoreboard compares runs of one task with a baseline. Get one from `read_scoreboard`."""

    standings: Sequence[Standing]
    baseline: Standing
    metric: str
    """The one in which runs are compared."""
    ranked: Sequence[Standing]
    """The runs that are ranked together, each on the samples that all of them have."""
    baselines: Mapping[Standing, Standing] = field(default_factory=dict)
    """What each other run is compared with: the baseline, or the plain SDK's run on its own model and API."""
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

    @cached_property
    def pairings(self) -> dict[Standing, Pairing]:
        """Return each run that can be compared, with its baseline. A scripted run never meets a real one."""
        return {
            run: Pairing.of(run, baseline)
            for run, baseline in self.baselines.items()
            if run.scores.scripted == baseline.scores.scripted == self.scripted and run.keys & baseline.keys
        }

    @cached_property
    def differences(self) -> list[Difference]:
        """Return how each run's score differs from its baseline's."""
        pairs = [(run.scores, self.baselines[run].scores) for run in self.pairings]
        return differences(pairs, self.metric)

    def usage_differences(self, measure: Measure) -> list[UsageDifference]:
        """Return how each run differs from its baseline in one measure."""
        if measure not in self._usage:
            self._usage[measure] = usage_differences(list(self.pairings.values()), measure)
        return self._usage[measure]

    @cached_property
    def ranking(self) -> Ranking | None:
        """Return the ranking, or None if no run has a sample to be ranked on."""
        return rank(self.ranked) if self.ranked else None

    @cached_property
    def rows(self) -> list[Standing]:
        """Return the ranked runs, the best first, and then the others that have a score, on their own."""
        ranked = self.ranking.standings if self.ranking else []
        names = {run.name for run in ranked}
        return [*ranked, *(run for run in self.standings if run.keys and run.name not in names)]


class ScoreboardBuilder:
    """A ScoreboardBuilder listens while runs are read, and then gives their scoreboard.

    `baseline` is a position among the readers. Unless the user named it, the plain SDK's run stands for all
    of that adapter's runs, and each other run is compared with the one on its own model and API.
    """

    def __init__(self, readers: Sequence[RunReader], baseline: int, *, is_named: bool) -> None:
        runs = [reader.run for reader in readers]
        keys = list(map(judged_keys, runs))
        # A run with no score, such as one that is unsupported, cannot be what the others are compared with.
        self._baseline = (
            baseline if keys[baseline] else next((at for at, k in enumerate(keys) if k), baseline)
        )
        self._baselines = {at: self._baseline for at in range(len(runs)) if at != self._baseline}
        for at, own in own_baselines(runs, baseline, is_named=is_named).items():
            if at in self._baselines and own != at and keys[own] & keys[at]:
                self._baselines[at] = own
        self._ranked, self._shared = runs_to_rank(runs, self._baseline)
        subsets = [[self._shared] * (at in self._ranked) for at in range(len(runs))]
        for at, own in self._baselines.items():
            for side in (at, own):
                subsets[side].append(keys[at] & keys[own])
        self._readers, self._builders = readers, list(map(StandingBuilder, readers, subsets))

    def end_run(self, position: int) -> StandingMaker:
        """Return what the scoreboard needs of one run, once it has been read to its end."""
        return self._builders[position].maker()

    def scoreboard(
        self, makers: Sequence[StandingMaker], scored: Sequence[Scores], metric: str | None = None
    ) -> Scoreboard:
        """Return the scoreboard, given what `end_run` returned for each run, and its scores."""
        runs = [
            make(scores, reader.by_sample)
            for make, scores, reader in zip(makers, scored, self._readers, strict=True)
        ]
        return Scoreboard(
            runs,
            runs[self._baseline],
            metric or scored[0].task.headline,
            [runs[at].on(self._shared) for at in self._ranked],
            {runs[at]: runs[own] for at, own in self._baselines.items()},
        )


def read_scoreboard(
    runs: Sequence[Run],
    baseline: int,
    prices: Prices,
    options: Options,
    metric: str | None = None,
    *,
    is_baseline_named: bool = False,
) -> Scoreboard:
    """Read each run once, score it, and return the scoreboard. `baseline` is a position among the runs."""
    readers = [RunReader(run, prices) for run in runs]
    builder = ScoreboardBuilder(readers, baseline, is_named=is_baseline_named)

    def read_sample(position: int, key: str) -> Iterator[None]:
        return (None for _ in readers[position].attempts([key]))

    read_once = cache(Rounds(readers, read_sample, builder.end_run).read_to_end)
    if any(is_from_file(run) and not trusted_file(run) for run in runs):
        read_once()  # stored scores are checked against how each sample ended
    scored = score_runs(runs, options, before_scoring=read_once)  # so that a wrong option is refused first
    return builder.scoreboard(read_once(), scored, metric)
