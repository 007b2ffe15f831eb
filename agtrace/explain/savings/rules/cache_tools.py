"""This rule finds tools and schemas whose order, spelling or text breaks the cached prefix."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agtrace.billing.cache.prediction import CacheMiss
from agtrace.billing.prices import Prices
from agtrace.billing.run import Pricing
from agtrace.billing.tokens.counting import CountedCall
from agtrace.cassettes.json_values import compact
from agtrace.cassettes.sources import Source
from agtrace.explain.parts import Part
from agtrace.explain.savings.rule import CacheRule, Misses, Proposal
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.edits.tools import in_sorted_order
from agtrace.explain.whatif.options import WhatIf
from agtrace.providers.overlap import common_prefix
from agtrace.providers.prompt import Schema

_MAX_SCHEMAS = 4096
_CAUSES = {
    "cache_tool_order": (
        "The same tools come in another order from call to call",
        "Keep them in one order, as by sorting.",
        WhatIf(freeze_tool_order=True),
    ),
    "cache_required_order": (
        "A schema's `required` list changes order from call to call",
        "Sort it. It is often built from a set.",
        WhatIf(freeze_key_order=True),
    ),
    "cache_key_order": (
        "A schema's keys or values change order from call to call",
        "Write them in one order, as by sorting.",
        WhatIf(freeze_key_order=True),
    ),
    "cache_tools_change": (
        "The tools change during a conversation",
        "Offer the same tools, in the same words, in every call.",
        WhatIf(freeze_setting=("tools",)),
    ),
}


class CacheTools(CacheRule):
    """CacheTools names what changes in the tools, and proposes to keep it as it first was."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._misses: defaultdict[str, Misses] = defaultdict(Misses)
        self._sources: dict[str, Source | None] = {}
        self._last: dict[str, Schema] = {}
        self._last_names: list[str] = []

    def add_priced(self, call: CountedCall, pricing: Pricing, parts: Sequence[Part] = ()) -> None:
        super().add_priced(call, pricing, parts)
        if len(self._last) > _MAX_SCHEMAS:
            self._last.clear()
        if schemas := _schemas(call):
            self._last.update(schemas)
            self._last_names = list(schemas)

    def add_miss(self, miss: CacheMiss, lost: int, call: CountedCall, parts: Sequence[Part]) -> None:
        if not (change := miss.change):
            return
        schemas = _schemas(call)
        # With a tool taken off the end, the first difference is in whatever follows the tools.
        lost_last_tools = (
            change.piece <= len(schemas) + 3
            and [*schemas] == self._last_names[: len(schemas)] != self._last_names
            and bool(schemas)
        )
        if not change.kind.endswith("_schema") and not lost_last_tools:
            return
        now, before = schemas.get(change.name), self._last.get(change.name)
        if change.what == "tool_order":
            what, texts = "cache_tool_order", [", ".join(names) for names in (self._last_names, schemas)]
        elif (
            now
            and before
            and now[:2] == before[:2]
            and in_sorted_order(now.schema) == in_sorted_order(before.schema)
        ):
            texts = [compact(before.schema), compact(now.schema)]
            start = texts[1].rfind('"required":[', 0, at := common_prefix(*texts))
            is_required = start >= 0 and "]" not in texts[1][start:at]
            what = "cache_required_order" if is_required else "cache_key_order"
            texts = [f"{change.name}: {text[start if is_required else max(0, at - 16) :]}" for text in texts]
        elif call.assistant_turns or (now and before and now != before):
            what, texts = "cache_tools_change", [change.before, change.after]
        else:
            return  # another agent, with other tools
        self._misses[what].add(lost, f"- {texts[0][:70]}", f"+ {texts[1][:70]}")
        if what != "cache_tool_order" and what not in self._sources:
            self._sources[what] = next(
                (p.source for p in parts if (p.kind, p.name) == (change.kind, change.name)), None
            )

    def proposals(self) -> Iterator[Proposal]:
        for what, misses in self._misses.items():
            cause, advice, changes = _CAUSES[what]
            text = f"{cause}, which breaks the cached prefix: {misses.size} were paid for again. {advice}"
            source, changes_prompt = self._sources.get(what), what == "cache_tools_change"
            saving = Saving(what, None, text, source, changes_prompt, evidence=misses.evidence)
            yield Proposal(saving, misses.tokens, [changes], "always")


def _schemas(call: CountedCall) -> dict[str, Schema]:
    return {schema.name: schema for schema in (*call.prompt.tools, call.prompt.output) if schema}


RULE = CacheTools
