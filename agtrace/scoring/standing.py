"""This module puts one run's scores beside what its samples used: calls, tokens, dollars and time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

from agtrace.cassettes.gaps import Gap
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.cost_alone import AlonePricer
from agtrace.explain.endings import ErrorGroup, commonest_errors
from agtrace.explain.run import RunReader
from agtrace.explain.totals import Totals
from agtrace.scoring import statistics
from agtrace.scoring.latency import Latency, latencies
from agtrace.scoring.scores import SampleKeys, ScoredSample, Scores, judged_keys
from agtrace.scoring.statistics import RatioTerm

FEWEST_FOR_INTERVAL = 5

Quantity = Literal[
    "calls",
    "input_tokens",
    "output_tokens",
    "tokens",
    "cost_alone",
    "cost",
    "model_seconds",
    "sample_seconds",
]


class Measure(NamedTuple):
    """A Measure is a quantity for one sample, or for one model call. Either is a ratio of sums."""

    quantity: Quantity
    per: Literal["sample", "call"] = "sample"


CALLS, TOKENS = Measure("calls"), Measure("tokens")
INPUT, OUTPUT = Measure("input_tokens"), Measure("output_tokens")
COST_ALONE, COST = Measure("cost_alone"), Measure("cost")
MODEL_TIME, SAMPLE_TIME = Measure("model_seconds"), Measure("sample_seconds")
MEASURES = (
    *(CALLS, INPUT, OUTPUT, TOKENS, COST_ALONE, COST, MODEL_TIME, SAMPLE_TIME),
    *(measure._replace(per="call") for measure in (INPUT, OUTPUT, COST_ALONE, MODEL_TIME)),
)


@dataclass(frozen=True)
class Spending:
    """Spending is the mean of a measure, or a ratio of two such. On very few samples it has no interval."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False)
class Standing:
    """A Standing is one run's row on the scoreboard: its scores and what it used.

    Every figure is over `keys`. Samples that were lost to an outage, or are unsupported, are in none.
    """

    scores: Scores
    by_sample: Mapping[str, Totals] = field(default_factory=dict)
    """The totals of each sample, by its key. A submission file has none."""
    totals: Totals = field(default_factory=Totals)
    """The totals and gaps of the whole run."""
    latency: Mapping[str, Latency] = field(default_factory=dict)
    token_gaps: tuple[Gap, ...] = ()
    cost_gaps: tuple[Gap, ...] = ()
    """With `token_gaps`, the run's gaps less those that only tell how a sample was lost or failed."""
    ended_at_a_tool: frozenset[str] = frozenset()
    """The samples whose last tool results were never shown to the model."""
    costs_among: Mapping[SampleKeys, Mapping[str, float | None]] = field(default_factory=dict)
    """For some sets of samples, the cost alone of each sample as if the run had no others."""
    chosen: SampleKeys | None = None
    """The samples that `on` chose, or None for all."""
    _values: dict[Measure, float | None] = field(default_factory=dict, init=False, repr=False)
    _means: dict[Measure, Spending | None] = field(default_factory=dict, init=False, repr=False)

    @property
    def name(self) -> str:
        """Return the run's name."""
        return self.scores.name

    @property
    def keys(self) -> SampleKeys:
        """Return the samples that the figures are over."""
        return self.scores.keys if self.chosen is None else self.chosen

    def on(self, keys: SampleKeys) -> "Standing":
        """Return the standing on some of its samples. The scores keep every repeat of each of these."""
        if keys == self.keys:
            return self
        ids = {sample.record.id for sample in self.scores.judged if sample.record.key in keys}
        return replace(self, scores=self.scores.on(ids), chosen=keys)

    @property
    def basis(self) -> str | None:
        """Return `billed`, `counted`, `scripted` or `mixed`, or None if no call was made."""
        return self.totals.basis if self.totals.calls else None

    @property
    def api(self) -> str:
        """Return the API on which the run asked its model, several joined by `+`, or "" if it asked none."""
        return "+".join(sorted(self.totals.apis))

    @property
    def priced(self) -> bool:
        """Return whether the samples made calls, and all of them have a price."""
        return self.value(COST_ALONE) is not None

    def ending(self, sample: ScoredSample) -> str:
        """Return how a sample ended, as a `SampleEnding`."""
        totals = self.by_sample.get(sample.record.key)
        return next(iter(totals.outcomes)) if totals else sample.record.outcome

    def reason(self, sample: ScoredSample) -> str:
        """Return why a sample was not answered or, if it was, the scorer's reason."""
        return sample.reason if self.ending(sample) == "answered" else self.by_sample[sample.record.key].error

    @cached_property
    def endings(self) -> Counter[str]:
        """Return how many samples ended in each way."""
        return Counter(map(self.ending, self.scores.samples))

    @cached_property
    def unsupported(self) -> list[ErrorGroup]:
        """Return what the framework could not do, the commonest first."""
        records = (sample.record for sample in self.scores.samples)
        return commonest_errors(r.error or "no reason given" for r in records if r.outcome == "unsupported")

    def amount(self, key: str, measure: Measure) -> float | None:
        """Return how much of a measure's quantity one sample used, or None if that is unknown."""
        found: float | None
        match measure.quantity:
            case "model_seconds" | "sample_seconds" as name:
                field_name = "call_seconds" if measure.per == "call" else name
                found = getattr(self.latency.get(key), field_name, None)
            case "tokens":
                found = self.by_sample[key].input_tokens + self.by_sample[key].output_tokens
            case "cost_alone" if self.chosen in self.costs_among:
                found = self.costs_among[self.keys].get(key, 0.0)
            case name:
                found = getattr(self.by_sample[key], name)
        return found

    def ratio_terms(self, measure: Measure) -> dict[str, RatioTerm]:
        """Return each sample's amount, out of 1 or out of its calls, by key.

        A sample without a time is left out. One without a price leaves the whole cost unknown.
        """
        terms = {}
        for key in self._ids if self._made_calls else ():
            if (amount := self.amount(key, measure)) is not None:
                terms[key] = RatioTerm(amount, self.by_sample[key].calls if measure.per == "call" else 1)
            elif measure.quantity in ("cost", "cost_alone"):
                return {}
        return terms

    def pooled(self, terms: Mapping[str, RatioTerm]) -> list[RatioTerm]:
        """Return the terms with each sample's repeats added up, since those are not independent."""
        return list(statistics.pooled(self._with_ids(terms)).values())

    def value(self, measure: Measure) -> float | None:
        """Return a measure's mean, or None if it is unknown or no call was made."""
        if measure not in self._values:
            self._values[measure] = statistics.ratio_of_sums(list(self.ratio_terms(measure).values()))
        return self._values[measure]

    def mean(self, measure: Measure) -> Spending | None:
        """Return the same as `value`, with its interval."""
        if measure not in self._means:
            self._means[measure] = self._estimate(self.ratio_terms(measure))
        return self._means[measure]

    @cached_property
    def _ids(self) -> dict[str, str]:
        keys = self.keys
        return {s.record.key: s.record.id for s in self.scores.judged if s.record.key in keys}

    @cached_property
    def _made_calls(self) -> bool:
        return bool(self.by_sample) and any(self.by_sample[key].calls for key in self.keys)

    def _with_ids(self, terms: Mapping[str, RatioTerm]) -> Iterable[tuple[str, RatioTerm]]:
        return ((self._ids[key], term) for key, term in terms.items())

    def _estimate(self, terms: Mapping[str, RatioTerm]) -> Spending | None:
        observations = list(statistics.pooled_observations(self._with_ids(terms)).values())
        if len(observations) < FEWEST_FOR_INTERVAL:
            return Spending(statistics.mean(observations)) if observations else None
        limits = statistics.guessed_limits([amount / out_of for amount, out_of in terms.values() if out_of])
        found = statistics.estimate(observations, limits)
        return Spending(found.value, found.low, found.high)


StandingMaker = Callable[[Scores, Mapping[str, Totals]], Standing]
"""A StandingMaker holds what a run used. Given its scores and its samples' totals, it makes a standing."""


class StandingBuilder:
    """A StandingBuilder listens while a run is read, and then gives its standing. Make it before the reading.

    `subsets` are the sets of samples on which the run will be compared. Each gets a cache of its own, or else
    a run would be spared the first, uncached prompt whenever the other run lacks that sample.
    """

    def __init__(self, reader: RunReader, subsets: Iterable[SampleKeys] = ()) -> None:
        self._reader, self._keys = reader, judged_keys(reader.run)
        self._pricers = {keys: AlonePricer() for keys in subsets if keys and keys < self._keys}
        self._costs: defaultdict[SampleKeys, dict[str, float | None]] = defaultdict(dict)
        self._last_tools: dict[str, set[str]] = {}
        reader.listeners.append(self._add)

    def maker(self) -> StandingMaker:
        """Return what makes the run's standing, once all of it has been read."""
        reader, excused = self._reader, self._excused_gaps()
        totals = reader.totals()
        return partial(
            Standing,
            totals=totals,
            latency=latencies(reader.run, reader.times),
            token_gaps=tuple(gap for gap in totals.token_gaps if gap.what not in excused),
            cost_gaps=tuple(gap for gap in totals.cost_gaps if gap.what not in excused),
            ended_at_a_tool=frozenset(filter(self._ended_at_a_tool, self._keys)),
            costs_among=dict(self._costs),
        )

    def _add(self, attempt: ExplainedCall | FailedAttempt) -> None:
        if not isinstance(attempt, ExplainedCall):
            return
        key = attempt.sample
        if tool_calls := attempt.call.reply.tool_calls:
            self._last_tools[key] = {tool.name for tool in tool_calls}
        else:
            self._last_tools.pop(key, None)
        for keys, pricer in self._pricers.items():
            if key in keys:
                pricer.start_sample(self._reader.run.samples[key])
                pricer.add(attempt)
                so_far, cost = self._costs[keys].get(key, 0.0), pricer.sample_cost()
                self._costs[keys][key] = None if so_far is None or cost is None else round(so_far + cost, 12)

    def _ended_at_a_tool(self, key: str) -> bool:
        """Return whether one of the task's own tools ran after the last model call."""
        record = self._reader.run.samples[key]
        if not record.tool_calls or self._reader.by_sample[key].calls == 1:
            return bool(record.tool_calls)
        called = self._last_tools.get(key)
        return bool(called and called.intersection(dict(record.given.items()).get("tool_schema", ())))

    def _excused_gaps(self) -> set[str]:
        """Return the kinds of gap that leave the figures of the scored samples whole."""
        seen, in_doubt = set[str](), set[str]()
        for key, kinds in self._reader.gap_kinds.items():
            seen |= kinds
            if key in self._keys:
                # A request that was turned down is not billed, and the sample counts as failed or refused.
                was_answered = "answered" in self._reader.by_sample[key].outcomes
                in_doubt |= kinds if was_answered else kinds - {"refused_call"}
        return seen - in_doubt
