"""This rule finds calls that started together, before any of them had written their shared prefix."""

from collections.abc import Iterator, Sequence

from agtrace.billing.cache.prediction import CacheMiss
from agtrace.billing.prices import Prices
from agtrace.billing.tokens.counting import CountedCall
from agtrace.explain.parts import Part
from agtrace.explain.savings.rule import CacheRule, Misses, Proposal
from agtrace.explain.savings.saving import Saving


class CacheConcurrent(CacheRule):
    """CacheConcurrent has no price, since it changes when the requests are sent and not what they hold."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._misses = Misses()

    def add_miss(self, miss: CacheMiss, lost: int, call: CountedCall, parts: Sequence[Part]) -> None:
        if miss.reason == "concurrent":
            self._misses.add(lost)

    def proposals(self) -> Iterator[Proposal]:
        text = (
            f"{self._misses.size} missed the cache because the call that wrote them had not yet begun "
            "to answer. Send one call first, and the others once its reply starts."
        )
        yield Proposal(Saving("cache_concurrent", None, text), self._misses.tokens, report="always")


RULE = CacheConcurrent
