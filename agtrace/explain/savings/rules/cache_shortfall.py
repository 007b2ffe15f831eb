"""This rule finds calls whose bill read less from the cache than their requests allow."""

from collections.abc import Iterator
from dataclasses import replace

from agtrace.billing.prices import Prices
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.missed_cache import unexplained_shortfall
from agtrace.explain.savings.rule import Misses, Proposal, Rule
from agtrace.explain.savings.saving import Saving


class CacheShortfall(Rule):
    """CacheShortfall prices each such call again with the read that the provider's rules predict.

    No change to the requests fixes this, so it has no `whatif`.
    """

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._misses, self._cost = Misses(), 0.0
        self._is_priced, self._ever_read = True, False

    def add(self, explained: ExplainedCall) -> None:
        usage, rates = explained.bill.usage, explained.rates
        self._ever_read |= usage.cache_read_tokens > 0
        if not (lost := unexplained_shortfall(explained)):
            return
        allowed = usage.cache_read_tokens + lost
        self._misses.add(
            lost,
            f"{explained.place} read {usage.cache_read_tokens:,} tokens, and could have read {allowed:,}",
        )
        written = max(0, usage.cache_write_tokens - lost)
        predicted = replace(explained.pricing.cache, read_tokens=allowed, write_tokens=written)
        as_allowed = predicted.applied_to(usage)
        if rates and not rates.missing_for(as_allowed):
            self._cost += rates.cost(usage) - rates.cost(as_allowed)
        else:
            self._is_priced = False

    def proposals(self) -> Iterator[Proposal]:
        text = (
            f"The bill read less from the cache than the requests allow: {self._misses.size}. "
            "The requests do not show why. "
            "A gateway may drop marks or switch hosts, or the provider may have evicted the prefix."
        )
        cost = round(self._cost, 12) if self._is_priced else None
        saving = Saving("cache_shortfall", cost, text, evidence=self._misses.evidence)
        # With no price for a read and no read on any bill, the server may simply have no cache.
        if self._is_priced or self._ever_read:
            yield Proposal(saving, self._misses.tokens, report="always")


RULE = CacheShortfall
