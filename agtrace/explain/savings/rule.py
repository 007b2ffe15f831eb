"""This module defines what a rule is shown, and what it hands back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from agtrace.billing.cache.history import FEWEST_MISSED
from agtrace.billing.cache.prediction import CacheMiss
from agtrace.billing.cache.rules import rules_for
from agtrace.billing.prices import Prices
from agtrace.billing.run import Pricing
from agtrace.billing.tokens.counting import CountedCall
from agtrace.cassettes.run import Run
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.parts import Part
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.options import WhatIf
from agtrace.explain.wording import count


@dataclass(frozen=True, slots=True)
class Proposal:
    """A Proposal is a saving that a rule has found, and that is still to be priced."""

    saving: Saving
    tokens: int
    """The input tokens concerned, over all calls. Only this decides whether pricing is worth the time."""
    options: Sequence[WhatIf] = ()
    """Ways to make the change. The one that saves most is reported."""
    report: Literal["if it pays", "as a last resort", "always"] = "if it pays"
    """A last resort is reported only if no other cache saving pays. `always` is reported even unpriced."""


class Rule:
    """A Rule is shown each billed call of a run, and then proposes changes. Its memory must stay bounded."""

    def __init__(self, prices: Prices) -> None:
        self.prices = prices

    def begin(self, run: Run) -> None:
        """Look at the run itself, before its first call. Most rules need nothing from it."""

    def add(self, explained: ExplainedCall) -> None:
        """Look at the next call."""
        raise NotImplementedError

    def proposals(self) -> Iterator[Proposal]:
        """Yield one proposal for each cause that was found."""
        raise NotImplementedError


class CacheRule(Rule):
    """A CacheRule looks at cache misses. One can hide the next, so it is shown the calls again once fixed."""

    def add(self, explained: ExplainedCall) -> None:
        self.add_priced(explained.call, explained.pricing, explained.parts)

    def add_priced(self, call: CountedCall, pricing: Pricing, parts: Sequence[Part] = ()) -> None:
        """Look at each miss of the next call, unless its bill shows that the text was read after all."""
        usage = pricing.bill.usage
        for miss in pricing.cache.misses:
            lost = min(miss.tokens, usage.input_tokens - usage.cache_read_tokens)
            too_short = (
                miss.change and (rules := rules_for(call)) and miss.change.at_token + lost < rules.minimum
            )
            if lost >= FEWEST_MISSED and not too_short:
                self.add_miss(miss, lost, call, parts)

    def add_miss(self, miss: CacheMiss, lost: int, call: CountedCall, parts: Sequence[Part]) -> None:
        """Look at one miss, which kept `lost` tokens from being read."""
        raise NotImplementedError


@dataclass(slots=True)
class Misses:
    """Misses add up one cause's cache misses, and keep the evidence from the first."""

    calls: int = 0
    tokens: int = 0
    evidence: tuple[str, ...] = ()

    def add(self, tokens: int, *evidence: str) -> None:
        """Add one call's miss."""
        self.calls, self.tokens, self.evidence = (
            self.calls + 1,
            self.tokens + tokens,
            self.evidence or evidence,
        )

    @property
    def size(self) -> str:
        """Return the misses as the subject of a sentence."""
        return f"{self.tokens:,} tokens in {count(self.calls, 'call')}"
