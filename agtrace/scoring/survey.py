"""This module works out all that is known of several runs together: diffs, scores, spending and savings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, NamedTuple, cast

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.explain.analysis import CallInContext, RunAnalysis, RunFindings
from agtrace.explain.calls import FailedAttempt
from agtrace.explain.comparison import ComparedRun, own_baselines
from agtrace.explain.diff import Diff, NothingSharedError
from agtrace.explain.diff_side import SideSummary
from agtrace.explain.endings import SampleEnding, read_last_replies
from agtrace.explain.pairs import PairDiffs, SampleTally, furthest_above_baseline, pairs_to_compare
from agtrace.explain.rounds import Item, Rounds, Turn
from agtrace.scoring.scoreboard import Scoreboard, ScoreboardBuilder
from agtrace.scoring.scores import ScoredSample, Scores, scorable, score_runs
from agtrace.scoring.standing import StandingMaker
from agtrace.scoring.statistics import FRACTION
from agtrace.task_support.protocol import Options

SampleResult = SampleEnding | Literal["passed", "partly_right", "wrong", "unfinished", "recorded"]
"""How a sample ended. `answered` has no score between 0 and 1, and `recorded` belongs to no task."""


class _ReadRun(NamedTuple):
    """A _ReadRun is all that is kept of a run that has been read to its end."""

    findings: RunFindings
    side: SideSummary | None
    standing: StandingMaker | None


class Survey:
    """A Survey is several runs and one baseline. A run is known by its position in `analyses`.

    Texts are streamed, so that memory does not grow with them. First take all of `rounds`, and then all of
    `diffs`. Everything else is complete only after that.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        baseline: int,
        prices: Prices,
        options: Options | None = None,
        *,
        is_baseline_named: bool = False,
    ) -> None:
        self.baseline, self.baselines = baseline, own_baselines(runs, baseline, is_named=is_baseline_named)
        """Each run's own baseline, by the run's position. A run that has none is left out."""
        self.pairs = pairs_to_compare(len(runs), baseline, self.baselines)
        self.analyses = [RunAnalysis(run, prices) for run in runs]
        chosen, self.why_unscored = scorable(runs)
        scores = score_runs(chosen, options, partial(read_last_replies, chosen)) if chosen else []
        self.scores: dict[int, Scores] = dict(zip(map(runs.index, chosen), scores, strict=True))
        readers = [self.analyses[position].reader for position in self.scores]
        among_scored = list(self.scores).index(baseline) if baseline in self.scores else 0
        self._builder = (
            ScoreboardBuilder(readers, among_scored, is_named=is_baseline_named) if scores else None
        )
        self._runs = runs
        self._diffs = PairDiffs([analysis.reader for analysis in self.analyses], self.pairs)
        self._read: list[_ReadRun] = []
        self._is_worth_processes = False
        self._against_baseline: dict[int, Diff] = {}
        self._scored = {
            (position, sample.record.key): sample
            for position, of_run in self.scores.items()
            for sample in of_run.samples
        }

    def rounds(
        self, describe: Callable[[int, Iterator[CallInContext | FailedAttempt]], Iterator[Item]]
    ) -> Iterator[list[Turn[Item]]]:
        """Yield the turns of each round, as `Rounds` do.

        `describe` is given a run's position and the attempts of one sample, and yields an item for each.
        """
        tallies: dict[int, SampleTally] = {}

        def read_sample(position: int, key: str) -> Iterator[Item | SampleTally]:
            yield from describe(position, self.analyses[position].read_sample(key))
            yield self._diffs.end_sample(position, key)

        def without_tally(position: int, items: Iterator[Item | SampleTally]) -> Iterator[Item]:
            for item in items:
                if isinstance(item, SampleTally):
                    tallies[position] = item
                else:
                    yield item

        rounds = Rounds([one.reader for one in self.analyses], read_sample, self._end_run)
        for turns in rounds:
            yield [(position, key, without_tally(position, items)) for position, key, items in turns]
            self._diffs.end_round(tallies)
            tallies.clear()
        self._read, self._is_worth_processes = rounds.results, rounds.are_worth_processes

    def _end_run(self, position: int) -> _ReadRun:
        builder = self._builder if position in self.scores else None
        standing = builder.end_run(list(self.scores).index(position)) if builder else None
        return _ReadRun(self.analyses[position].findings(), self._diffs.end_run(position), standing)

    def diffs(self) -> Iterator[tuple[int, int, Diff | NothingSharedError]]:
        """Yield the positions of A and B for each of `pairs`, with their diff or why there is none."""
        diffs = self._diffs.diffs(
            [run.side for run in self._read], is_worth_processes=self._is_worth_processes
        )
        for (a, b), found in zip(self.pairs, diffs, strict=True):
            if isinstance(found, Diff) and b == self.baselines.get(a):
                self._against_baseline[a] = _without_texts(found)
            yield a, b, found

    def findings(self, position: int) -> RunFindings:
        """Return one run's totals, agents, spending and savings."""
        return self._read[position].findings

    def scored_sample(self, position: int, key: str) -> ScoredSample | None:
        """Return one sample of a run with its score, if it has one."""
        return self._scored.get((position, key))

    def result(self, position: int, key: str) -> SampleResult:
        """Return how one sample of a run ended, taking its score into account. Read it first."""
        run = self._runs[position]
        if key not in run.samples:
            return "unfinished" if run.task else "recorded"
        ending = cast(SampleEnding, next(iter(self.analyses[position].reader.by_sample[key].outcomes)))
        if ending != "answered" or not (scored := self.scored_sample(position, key)):
            return ending
        scores = self.scores[position]
        score = scored.value(scores.task.headline)
        if score is None or scores.limits.get(scores.task.headline, FRACTION) != FRACTION:
            return "answered"
        return "passed" if score >= 1 else "partly_right" if score > 0 else "wrong"

    @cached_property
    def rows(self) -> list[ComparedRun]:
        """Return each run's totals, with its diff against its baseline if both used the same models."""
        same_models = {at: found for at, found in self._against_baseline.items() if found.same_models}
        baselines = {position: self._runs[baseline] for position, baseline in self.baselines.items()}
        return [
            ComparedRun(
                run, self.findings(position).totals, baselines.get(position), same_models.get(position)
            )
            for position, run in enumerate(self._runs)
        ]

    @cached_property
    def scoreboard(self) -> Scoreboard | None:
        """Return the scoreboard, or None if no run could be scored."""
        makers = [run.standing for run in self._read if run.standing]
        return self._builder.scoreboard(makers, list(self.scores.values())) if self._builder else None

    @property
    def first_to_compare(self) -> int:
        """Return the run whose diff against the baseline to show first. A lone run is its own."""
        furthest = furthest_above_baseline(self._against_baseline)
        if furthest is not None:
            return furthest
        return self.pairs[0][0] if self.pairs else self.baseline


def _without_texts(found: Diff) -> Diff:
    causes = tuple(replace(cause, added=(), removed=()) for cause in found.causes)
    return replace(found, causes=causes, reworded=())
