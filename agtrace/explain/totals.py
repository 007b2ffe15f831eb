"""This module defines the totals of a call, a sample, an agent or a run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from agtrace.billing.bill import Basis
from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.lacks import Lack
from agtrace.cassettes.manifest import Replies
from agtrace.explain.adapter_advice import StoredAdvice, joined
from agtrace.explain.dropped_settings import DroppedSetting
from agtrace.explain.wording import count

_Item = TypeVar("_Item")


@dataclass(slots=True)  # not frozen, which would slow down every call that is read
class Totals:
    """Totals are the calls, tokens and cost of any set of model calls. Add them with `+`.

    `Totals()` is zero, so `sum(many, Totals())` works. The fields from `name` on describe the run that the
    calls belong to. They are not summed: a sum takes each from the first operand that has it.
    """

    calls: int = 0
    """The calls that were billed. Failed attempts are not among them."""
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    resent_tokens: int = 0
    """The input tokens that an earlier call of the sample had already sent."""
    other_input_tokens: int = 0
    """The input of other work that the replies bill, such as an advisor's. `input_tokens` leaves it out."""
    output_tokens: int = 0
    tool_argument_tokens: int = 0
    reasoning_tokens: int = 0
    known_cost: float = 0.0
    """The dollars of all that could be priced. See `cost`."""
    cost_alone: float | None = None
    """What a task's samples would have cost with the prompt cache to themselves. It is counted, and does not
    depend on order. It is None for a program, and if a call has no price or a sample was lost."""
    outage_cost: float = 0.0
    """The part of `known_cost` that went to samples which were then lost to an outage."""
    messages: int = 0
    """The messages sent, over all calls."""
    tool_calls: int = 0
    """In a task, how often its tools ran. Otherwise how many the model asked for."""
    counted_calls: int = 0
    """The calls with no reported usage, for which agtrace's count stands in."""
    estimated_calls: int = 0
    """The calls whose parts are estimates."""
    retried_calls: int = 0
    cut_short_calls: int = 0
    """The calls whose reply stopped at a limit on tokens."""
    refusals: int = 0
    """The calls in which the model declined, or a content filter stopped the reply."""
    span_calls: int = 0
    """The calls that were rebuilt from a trace's spans."""
    span_lacks: Mapping[Lack, int] = field(default_factory=dict)
    """How many of those lack each thing."""
    unpriced_calls: int = 0
    failed_attempts: int = 0
    other_traffic: int = 0
    """The requests that are not model calls."""
    set_aside: int = 0
    samples: int = 0
    outcomes: Mapping[str, int] = field(default_factory=dict)
    """How many of a task's samples ended in each way, by `SampleEnding`."""
    apis: tuple[str, ...] = ()
    """The APIs on which the samples asked a model, such as `chat`. Embeddings are left out."""
    models: tuple[str, ...] = ()
    unpriced_models: tuple[str, ...] = ()
    price_lists: tuple[str, ...] = ()
    price_dates: tuple[str, ...] = ()
    token_gaps: tuple[Gap, ...] = ()
    """The gaps that put every figure in doubt."""
    cost_gaps: tuple[Gap, ...] = ()
    """The gaps that leave calls and input tokens known, and put only the cost in doubt."""

    name: str = ""
    task: str | None = None
    replies: Replies = "live"
    complete: bool = True
    error: str = ""
    """The commonest reason why a sample was not answered."""
    error_samples: int = 0
    """How many samples had that reason."""
    framework: str | None = None
    adapter_lines: int | None = None
    advice_pieces: tuple[StoredAdvice, ...] = ()
    dropped_settings: tuple[DroppedSetting, ...] = ()
    skipped_files: tuple[str, ...] = ()
    """The files, in a folder of other tools' recordings, that show no sign of being one."""

    @property
    def all_input_tokens(self) -> int:
        """Return the input tokens with those of other work, which is what a budget limits."""
        return self.input_tokens + self.other_input_tokens

    def __add__(self, other: "Totals") -> "Totals":
        """Return the totals of both sets of calls."""
        return Totals(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            resent_tokens=self.resent_tokens + other.resent_tokens,
            other_input_tokens=self.other_input_tokens + other.other_input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            tool_argument_tokens=self.tool_argument_tokens + other.tool_argument_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            known_cost=self.known_cost + other.known_cost,
            cost_alone=_cost_alone(self, other) if other.samples else self.cost_alone,
            outage_cost=self.outage_cost + other.outage_cost,
            messages=self.messages + other.messages,
            tool_calls=self.tool_calls + other.tool_calls,
            counted_calls=self.counted_calls + other.counted_calls,
            estimated_calls=self.estimated_calls + other.estimated_calls,
            retried_calls=self.retried_calls + other.retried_calls,
            cut_short_calls=self.cut_short_calls + other.cut_short_calls,
            refusals=self.refusals + other.refusals,
            span_calls=self.span_calls + other.span_calls,
            span_lacks=_added(self.span_lacks, other.span_lacks),
            unpriced_calls=self.unpriced_calls + other.unpriced_calls,
            failed_attempts=self.failed_attempts + other.failed_attempts,
            other_traffic=self.other_traffic + other.other_traffic,
            set_aside=self.set_aside + other.set_aside,
            samples=self.samples + other.samples,
            outcomes=_added(self.outcomes, other.outcomes),
            apis=_union(self.apis, other.apis),
            models=_union(self.models, other.models),
            unpriced_models=_union(self.unpriced_models, other.unpriced_models),
            price_lists=_union(self.price_lists, other.price_lists),
            price_dates=_union(self.price_dates, other.price_dates),
            token_gaps=_union(self.token_gaps, other.token_gaps),
            cost_gaps=_union(self.cost_gaps, other.cost_gaps),
            name=self.name or other.name,
            task=self.task or other.task,
            replies=other.replies if self.replies == "live" else self.replies,
            complete=self.complete and other.complete,
            error=self.error or other.error,
            error_samples=self.error_samples or other.error_samples,
            framework=self.framework or other.framework,
            adapter_lines=self.adapter_lines or other.adapter_lines,
            advice_pieces=self.advice_pieces or other.advice_pieces,
            dropped_settings=self.dropped_settings or other.dropped_settings,
            skipped_files=self.skipped_files or other.skipped_files,
        )

    @property
    def cost(self) -> float | None:
        """Return the dollars, or None if a call cannot be priced. A scripted call costs what it would."""
        return None if self.unpriced_calls else round(self.known_cost, 12)

    @property
    def advice(self) -> str | None:
        """Return all of the adapter's advice for this run's API. `Diff.advice` has only what applies."""
        return joined(self.advice_pieces) if self.advice_pieces else None

    @property
    def costs_the_same_alone(self) -> bool:
        """Return whether `cost` and `cost_alone` are equal, rounding aside, or both unknown."""
        if self.cost is None or self.cost_alone is None:
            return self.cost is self.cost_alone
        return abs(self.cost - self.cost_alone) < 1e-9

    @property
    def is_unsupported(self) -> bool:
        """Return whether the framework could do none of the samples, and so has no figures."""
        return set(self.outcomes) == {"unsupported"}

    @property
    def basis(self) -> Basis | Literal["mixed"]:
        """Return where the figures come from. `mixed` means billed, except for `counted_calls`."""
        if self.counted_calls:
            return "counted" if self.counted_calls == self.calls else "mixed"
        return "scripted" if self.replies == "scripted" else "billed"

    @property
    def output_parts(self) -> dict[str, int]:
        """Return the output tokens as `text`, `tool_arguments` and `reasoning`."""
        return {
            "text": self.output_tokens - self.tool_argument_tokens - self.reasoning_tokens,
            "tool_arguments": self.tool_argument_tokens,
            "reasoning": self.reasoning_tokens,
        }

    @property
    def gaps(self) -> tuple[Gap, ...]:
        """Return every reason why these totals may be too low."""
        return self.token_gaps + self.cost_gaps

    @property
    def brief(self) -> str:
        """Return the main figures in a few words, for a `repr`."""
        cost = "no price" if self.cost is None else f"${self.cost:,.{2 if self.cost >= 1 else 6}f}"
        calls = count(self.calls, "call")
        gaps = f", {count(len(self.gaps), 'gap')}" if self.gaps else ""
        return f"{calls}, {self.input_tokens:,} in, {self.output_tokens:,} out, {cost}, {self.basis}{gaps}"

    def __repr__(self) -> str:
        return f"<Totals: {self.brief}>"

    def named(self, gaps: Iterable[Gap]) -> list[Gap]:
        """Return the gaps with the run's name before each description, to list with another run's."""
        return [Gap(gap.what, f"{self.name}: {gap.description}") for gap in gaps]


def _cost_alone(first: Totals, second: Totals) -> float | None:
    so_far = first.cost_alone if first.samples else 0.0
    return None if so_far is None or second.cost_alone is None else round(so_far + second.cost_alone, 12)


def _added(first: Mapping[_Item, int], second: Mapping[_Item, int]) -> Mapping[_Item, int]:
    return dict(Counter(first) + Counter(second)) if second else first


def _union(first: tuple[_Item, ...], second: tuple[_Item, ...]) -> tuple[_Item, ...]:
    return first if first == second or not second else tuple(dict.fromkeys(first + second))
