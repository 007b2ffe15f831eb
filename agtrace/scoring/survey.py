"""This module works out all that is known of several runs together: diffs, scores, spending and savings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import Literal, cast

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.explain.analysis import RunAnalysis
from agtrace.explain.comparison import ComparedRun, own_baselines
from agtrace.explain.diff import Diff, NothingSharedError
from agtrace.explain.endings import SampleEnding
from agtrace.explain.pairs import PairDiffs, furthest_above_baseline, pairs_to_compare
from agtrace.explain.parallel import in_parallel
from agtrace.explain.run import sample_keys
from agtrace.explain.savings.saving import Saving
from agtrace.scoring.scoreboard import Scoreboard, ScoreboardBuilder
from agtrace.scoring.scores import ScoredSample, Scores, scorable, score_runs
from agtrace.scoring.statistics import FRACTION
from agtrace.task_support.protocol import Options

SampleResult = SampleEnding | Literal["passed", "partly_right", "wrong", "unfinished", "recorded"]
"""How a sample ended. `answered` has no score between 0 and 1, and `recorded` belongs to no task."""

_CALLS_WORTH_A_PROCESS = 100


class Survey:
    """A Survey is several runs and one baseline. A run is known by its position in `analyses`.

    Texts are streamed, so that memory does not grow with them. First read every sample of every analysis,
    in `rounds`, and then take all of `diffs`. Everything else is complete only after that.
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
        scores = score_runs(chosen, options) if chosen else []
        self.scores: dict[int, Scores] = dict(zip(map(runs.index, chosen), scores, strict=True))
        readers = [self.analyses[position].reader for position in self.scores]
        among_scored = list(self.scores).index(baseline) if baseline in self.scores else 0
        self._builder = (
            ScoreboardBuilder(readers, among_scored, is_named=is_baseline_named) if scores else None
        )
        self._runs = runs
        self._diffs = PairDiffs([analysis.reader for analysis in self.analyses], self.pairs)
        self._against_baseline: dict[int, Diff] = {}
        self._scored = {
            (position, sample.record.key): sample
            for position, of_run in self.scores.items()
            for sample in of_run.samples
        }

    def rounds(self) -> Iterator[Sequence[str | None]]:
        """Yield the key of each run's next sample, or None if it has no more. Read them before going on."""
        for keys in zip_longest(*map(sample_keys, self._runs)):
            yield keys
            self._diffs.end_round(keys)

    def diffs(self) -> Iterator[tuple[int, int, Diff | NothingSharedError]]:
        """Yield the positions of A and B for each of `pairs`, with their diff or why there is none."""
        for (a, b), found in zip(self.pairs, self._diffs.diffs(on_cores=self._is_large), strict=True):
            if isinstance(found, Diff) and b == self.baselines.get(a):
                self._against_baseline[a] = _without_texts(found)
            yield a, b, found

    @cached_property
    def savings(self) -> list[list[Saving]]:
        """Return each run's savings. Pricing them reads the run again."""
        jobs = [analysis.savings.savings for analysis in self.analyses]
        return list(in_parallel("Pricing savings", jobs)) if self._is_large else [job() for job in jobs]

    @property
    def _is_large(self) -> bool:
        calls = sum(sample.calls for one in self.analyses for sample in one.reader.by_sample.values())
        return calls >= _CALLS_WORTH_A_PROCESS * len(self.analyses)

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
                analysis.run, analysis.reader.totals(), baselines.get(position), same_models.get(position)
            )
            for position, analysis in enumerate(self.analyses)
        ]

    @cached_property
    def scoreboard(self) -> Scoreboard | None:
        """Return the scoreboard, or None if no run could be scored."""
        return self._builder.scoreboard(list(self.scores.values())) if self._builder else None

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
