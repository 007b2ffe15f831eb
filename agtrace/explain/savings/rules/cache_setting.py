"""This rule finds a setting that is part of the cached prefix, and that changes from call to call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agtrace.billing.cache.prediction import CacheMiss
from agtrace.billing.prices import Prices
from agtrace.billing.tokens.counting import CountedCall
from agtrace.explain.parts import Part
from agtrace.explain.savings.rule import CacheRule, Misses, Proposal
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.options import SETTING_FIELDS, WhatIf


class CacheSetting(CacheRule):
    """CacheSetting proposes to keep each such setting fixed."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._misses: defaultdict[str, Misses] = defaultdict(Misses)

    def add_miss(self, miss: CacheMiss, lost: int, call: CountedCall, parts: Sequence[Part]) -> None:
        # The same opening on another model or provider is a comparison, not a switch mid-conversation.
        if miss.reason == "setting" and (call.assistant_turns or miss.setting not in ("model", "provider")):
            self._misses[miss.setting].add(lost)

    def proposals(self) -> Iterator[Proposal]:
        for name, misses in self._misses.items():
            cause = "Adding or removing images" if name == "images" else f"A change of {name or 'settings'}"
            text = f"{cause} breaks the cached prefix, so {misses.size} were paid for again."
            text += " Keep it the same in every call." * (name != "images")
            saving = Saving(
                "cache_setting", None, text, changes_prompt=name not in ("prompt_cache_key", "speed")
            )
            options = [WhatIf(freeze_setting=(name,))] if name in SETTING_FIELDS else []
            yield Proposal(saving, misses.tokens, options, "always")


RULE = CacheSetting
