"""This rule finds text that was sent again and missed the cache, because no mark was in the right place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agtrace.billing.cache.prediction import CacheMiss
from agtrace.billing.prices import Prices
from agtrace.billing.tokens.counting import CountedCall
from agtrace.explain.parts import Part
from agtrace.explain.savings.rule import CacheRule, Misses, Proposal
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.edits.caching import can_mark
from agtrace.explain.whatif.options import WhatIf

_CAUSES = {
    "not_asked": (
        "cache_not_asked",
        "A stable prefix is never marked for caching, so {size} were sent again at full price. {advice}",
    ),
    "not_marked": (
        "cache_marks",
        "The cache marks are in the wrong place: {size} were sent again after the last mark that "
        "could be read. {advice}",
    ),
    "look_back": (
        "cache_look_back",
        "Too many blocks were added since the last cache mark for the provider to find it, so {size} "
        "were written again. Keep a mark where the previous request ended.",
    ),
}


class CacheMarks(CacheRule):
    """CacheMarks proposes marks where the requests repeat. One change fixes all three causes."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._misses: defaultdict[str, Misses] = defaultdict(Misses)
        self._in_conversations = self._in_openings = 0

    def add_miss(self, miss: CacheMiss, lost: int, call: CountedCall, parts: Sequence[Part]) -> None:
        if miss.reason in _CAUSES and can_mark(call):
            self._misses[miss.reason].add(lost)
            if call.assistant_turns:
                self._in_conversations += lost
            else:
                self._in_openings += lost

    def proposals(self) -> Iterator[Proposal]:
        if not self._misses:
            return
        reason = max(self._misses, key=lambda reason: self._misses[reason].tokens)
        # A mark on the last block only pays if a later call goes on from it.
        options = [WhatIf(mark=("instructions",)), WhatIf(mark=("instructions", "before-last"))]
        advice = "Mark the end of the text that the requests share."
        if self._in_conversations > self._in_openings:
            options = [
                WhatIf(cache=True),
                *(options if self._in_openings * 4 > self._in_conversations else []),
            ]
            advice = "Mark the end of the instructions and the last block of each request."
        elif self._in_conversations:
            options.append(WhatIf(cache=True))
        what, text = _CAUSES[reason]
        saving = Saving(what, None, text.format(size=self._misses[reason].size, advice=advice))
        yield Proposal(saving, self._in_conversations + self._in_openings, options)


RULE = CacheMarks
