"""This module reads a run: its explained calls, its totals and its gaps."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

from agtrace.billing.fitting import BillFitter
from agtrace.billing.prices import Prices
from agtrace.billing.run import RunPricer
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import LastReply
from agtrace.cassettes.sources import read_sources
from agtrace.explain.adapter_advice import stored_advice
from agtrace.explain.authors import Authors
from agtrace.explain.batches import in_batches
from agtrace.explain.call_times import CallTimer, CallTimes
from agtrace.explain.calls import CallExplainer, ExplainedCall, FailedAttempt, SplitCache
from agtrace.explain.cost_alone import AlonePricer
from agtrace.explain.dropped_settings import DroppedSettingsFinder
from agtrace.explain.endings import ErrorGroup, commonest_errors
from agtrace.explain.gaps import GapFinder
from agtrace.explain.samples import SampleSum
from agtrace.explain.totals import Totals
from agtrace.providers.call_numbers import CallNumbers
from agtrace.providers.registry import call_of


class SampleSummary(NamedTuple):
    """A SampleSummary is what a reader in another process sends back of each sample."""

    key: str
    totals: Totals
    last_reply: LastReply | None


class RunReader:
    """A RunReader makes one pass over a run, and adds up the calls as it yields them.

    All totals come from here.
    """

    def __init__(self, run: Run, prices: Prices | None = None) -> None:
        self.run = run
        self.by_sample: dict[str, Totals] = {}
        """The totals of each sample that has been read, by its key. Only `totals` has the gaps."""
        self.times: dict[str, CallTimes | None] = {}
        """How long each of those samples' calls took, if that was recorded."""
        self.gap_kinds: dict[str, set[str]] = {}
        """The kinds of gap in the calls of each of those samples that has any."""
        self.listeners: list[Callable[[ExplainedCall | FailedAttempt], None]] = []
        """Functions that are shown each attempt, whoever does the reading."""
        self.last_splits: SplitCache | None = None
        """How the pieces of the last sample were cut into parts."""
        self.prices = prices or Prices.load()
        self._pricer = RunPricer(run, self.prices)
        self._sources = read_sources(run)
        self._fitter = BillFitter()
        self._gaps = GapFinder(run)
        self._dropped = DroppedSettingsFinder(run)
        self._numbers = CallNumbers(run)
        self._alone = AlonePricer()
        self._other_traffic = 0

    def attempts(
        self, samples: Iterable[str] | None = None, splits: SplitCache | None = None
    ) -> Iterator[ExplainedCall | FailedAttempt]:
        """Yield the attempts of the samples with these keys, or of all, in the order in which they ended."""
        for sample in sample_keys(self.run) if samples is None else samples:
            yield from self._read_sample(sample, splits or SplitCache(self._fitter))

    def calls(
        self, samples: Iterable[str] | None = None, splits: SplitCache | None = None
    ) -> Iterator[ExplainedCall]:
        """Yield the same as `attempts`, without the failed attempts."""
        return (attempt for attempt in self.attempts(samples, splits) if isinstance(attempt, ExplainedCall))

    def read(self, samples: Iterable[str] | None = None, splits: SplitCache | None = None) -> "RunReader":
        """Read the same as `attempts` for the totals alone, and return this reader."""
        for _ in self.attempts(samples, splits):
            pass
        return self

    def summary_of(self, sample: str) -> SampleSummary:
        """Return the summary of a sample that has been read."""
        return SampleSummary(sample, self.by_sample[sample], self.run.last_replies.get(sample))

    def adopt(self, sample: SampleSummary) -> None:
        """Add a sample that was read elsewhere to `by_sample` and the run's `last_replies`, and no more."""
        self.by_sample[sample.key] = sample.totals
        if sample.last_reply:
            self.run.last_replies[sample.key] = sample.last_reply

    def totals(self) -> Totals:
        """Return the totals and the gaps of the samples that have been read."""
        run, about = self.run, self.run.manifest.about
        framework, lines = about.get("framework"), about.get("adapter_lines")
        errors = commonest_errors(sample.error for sample in self.by_sample.values()) or [ErrorGroup(0, "")]
        of_the_run = Totals(
            other_traffic=self._other_traffic,
            set_aside=len(run.set_aside),
            token_gaps=self._gaps.token_gaps(self.by_sample),
            cost_gaps=self._gaps.cost_gaps(),
            name=run.name,
            task=run.task,
            replies=run.replies,
            complete=run.complete,
            error=errors[0].example,
            error_samples=errors[0].samples,
            framework=str(framework) if framework else None,
            adapter_lines=lines if isinstance(lines, int) else None,
            advice_pieces=stored_advice(about),
            dropped_settings=self._dropped.found(),
            skipped_files=tuple(run.unrelated_files),
        )
        return sum(self.by_sample.values(), of_the_run)

    def _read_sample(self, sample: str, splits: SplitCache) -> Iterator[ExplainedCall | FailedAttempt]:
        record, self.last_splits = self.run.samples.get(sample), splits
        authors = Authors(record.given if record else None, self._sources)
        explainer = CallExplainer(self.run, sample, authors, splits, self._numbers)
        timer = CallTimer()
        total, whole = Totals(samples=1, replies=self.run.replies), SampleSum(record, self._alone)
        priced = self._pricer.calls(sample, self._exchanges(sample))
        for batch in in_batches(priced, lambda pair: pair[0].exchange):
            attempts = list(starmap(explainer.explain, batch))
            for attempt in attempts:
                total += attempt.totals
                if isinstance(attempt, ExplainedCall):
                    self._dropped.add(attempt.call, record)
                timer.add(attempt.call)
            for add in (self._gaps.add, whole.add, *self.listeners):
                for attempt in attempts:
                    add(attempt)
            yield from attempts
        self.times[sample] = timer.times()
        if kinds := self._gaps.end_sample():
            self.gap_kinds[sample] = kinds
        self._dropped.end_sample()
        self._numbers.note(sample, total.calls)
        self.by_sample[sample] = whole.completed(total)
        if record:
            self.run.last_replies[sample] = whole.endings.last_reply(record)

    def _exchanges(self, sample: str) -> Iterator[Exchange]:
        for exchange in self.run.exchanges(sample):
            if not call_of(exchange):
                self._other_traffic += 1
                self._gaps.add_other(exchange)
            yield exchange


def sample_keys(run: Run) -> list[str]:
    """Return the key of every sample, including those that made no call and those that never ended."""
    return list({**run.cassettes, **run.samples})


def totals(run: Run, prices: Prices | None = None) -> Totals:
    """Return the totals and the gaps of the whole run."""
    return RunReader(run, prices).read().totals()


def costs_alone(run: Run, samples: Iterable[str], prices: Prices | None = None) -> dict[str, float | None]:
    """Return each of these samples' cost alone, as if the run had no others.

    Use this to compare runs on the samples that they share, so that the same sample fills the cache in each.
    """
    reader, wanted = RunReader(run, prices), set(samples)
    reader.read(key for key in sample_keys(run) if key in wanted)
    return {key: sample.cost_alone for key, sample in reader.by_sample.items()}


@dataclass(frozen=True)
class ExplainedRun:
    """An ExplainedRun is a run with its calls, totals and gaps. Each is read on first use."""

    run: Run
    prices: Prices | None = None

    @cached_property
    def calls(self) -> tuple[ExplainedCall, ...]:
        """Return all the calls at once, without failed attempts. `RunReader` streams them instead."""
        reader = RunReader(self.run, self.prices)
        calls = tuple(reader.calls())
        vars(self).setdefault("summary", reader.totals())  # which saves reading the run again
        return calls

    @cached_property
    def summary(self) -> Totals:
        """Return the run's totals."""
        return totals(self.run, self.prices)

    @property
    def name(self) -> str:
        """Return the run's name."""
        return self.run.name

    @property
    def input_tokens(self) -> int:
        """Return the input tokens of all calls, cached ones included."""
        return self.summary.input_tokens

    @property
    def output_tokens(self) -> int:
        """Return the output tokens of all calls, reasoning included."""
        return self.summary.output_tokens

    @property
    def cost(self) -> float | None:
        """Return the dollars, or None if a call cannot be priced."""
        return self.summary.cost

    @property
    def cost_alone(self) -> float | None:
        """Return what a task's run would have cost with the prompt cache to itself, or None if unknown."""
        return self.summary.cost_alone

    @property
    def gaps(self) -> list[Gap]:
        """Return what agtrace could not see. If there is any gap, the figures may be too low."""
        return list(self.summary.gaps)
