"""This module puts a reply together from the events of a stream, and reads what several APIs spell alike."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from agtrace.cassettes.json_values import Json, as_text, compact, number, obj, parse, string
from agtrace.providers.reply import STANDARD, Charges, MediaTokens, Reply, ToolCall, Usage

MEDIA_KINDS = ("audio", "image", "video")
_STILL_RUNNING = ("queued", "in_progress")
_STANDARD_TIER = re.compile("auto|default|standard.*|on_demand|.*unspecified")
_TICKS_IN_A_DOLLAR = 10**10


class ReplyBuilder:
    """A ReplyBuilder collects the fragments of a reply. Its methods take JSON values of any type."""

    def __init__(self) -> None:
        self.id = self.model = self.tier = ""
        self.refused = False
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.usage: Json = {}
        """In the API's own words."""
        self.finish_reasons: dict[int, str] = {}
        self._tools: defaultdict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))

    def note(self, *, id: Any = None, model: Any = None, tier: Any = None, usage: Any = None) -> None:
        """Keep the last value of each field, since streams repeat them and their usage is cumulative."""
        self.id = string(id) or self.id
        self.model = string(model) or self.model
        self.tier = string(tier) or self.tier
        if usage:
            self.usage |= {key: value for key, value in obj(usage).items() if value or key not in self.usage}

    def finish(self, reason: Any, choice: Any = 0) -> None:
        """Record why a choice ended, if `reason` says that it has."""
        if string(reason) and reason not in _STILL_RUNNING:
            self.finish_reasons[number(choice) or 0] = reason

    def tool_call(self, name: Any, arguments: Any, key: object = None) -> None:
        """Add a whole tool call or, with a key that its fragments share, a part of one."""
        names, fragments = self._tools[object() if key is None else key]
        names.append(string(name))
        fragments.append(as_text(arguments))

    def reply(
        self,
        usage: Usage | None,
        tool_uses: Mapping[str, Any] | None = None,
        *,
        arguments_are_objects: bool = False,
        **charges: Any,
    ) -> Reply:
        """Return the reply. `charges` are any further fields of `Charges`.

        Pass `arguments_are_objects` if the API sends tool arguments back as objects. They are then spelled as
        they will be in the next request.
        """
        if usage and not usage.input_tokens and not self.finish_reasons:
            usage = None  # the zeros with which some servers open a stream
        calls = []
        for names, fragments in self._tools.values():
            arguments = "".join(fragments)
            if arguments_are_objects and (value := parse(arguments or "{}")) is not None:
                arguments = compact(value)
            calls.append(ToolCall(next(filter(None, names), ""), arguments))
        uses = tuple((tool, count) for tool, given in (tool_uses or {}).items() if (count := number(given)))
        tier = tier_named(self.usage.get("speed"), self.tier, self.usage.get("service_tier"))
        return Reply(
            self.id,
            self.model,
            "".join(self.text),
            tuple(calls),
            tuple(reason for _, reason in sorted(self.finish_reasons.items())),
            usage,
            refused=self.refused,
            reasoning="".join(self.reasoning),
            charges=Charges(tier, stated_cost=_stated_cost(self.usage), tool_uses=uses, **charges),
        )


def _stated_cost(usage: Json) -> float | None:
    """Return the dollars that OpenRouter, Perplexity, xAI and their like put in the usage."""
    # Azure passes xAI's field on as zero for calls that it does bill.
    if ticks := number(usage.get("cost_in_usd_ticks")):
        return ticks / _TICKS_IN_A_DOLLAR
    if (cost := usage.get("cost")) is None:
        return None
    if obj(cost).get("currency", "USD") != "USD":
        return None
    parts: list[Any] = [obj(cost).get("total_cost", cost)]
    if usage.get("is_byok"):
        # With the caller's own key, `cost` is only the gateway's fee, and the provider bills the rest.
        parts.append(obj(usage.get("cost_details")).get("upstream_inference_cost"))
    if any(number(part) is None for part in parts):
        return None
    # A bare zero may be a placeholder. OpenRouter's, which comes with details, is a free model.
    return float(sum(parts)) if any(parts) or "cost_details" in usage else None


def tier_named(*names: Any) -> str:
    """Return the first of these service tiers that is not the standard one. It is empty if none is given."""
    if not any(names):
        return ""
    given = [name.lower().removeprefix("on_demand_") for name in names if name and type(name) is str]
    return next((name for name in given if not _STANDARD_TIER.fullmatch(name)), STANDARD if given else "")


def total(*counts: Any) -> int | None:
    """Return the sum of those values that are counts, or None if none is."""
    known = [count for count in map(number, counts) if count is not None]
    return sum(known) if known else None


def read_usage(
    input_tokens: Any, output_tokens: Any, media: tuple[MediaTokens, ...] = (), **details: Any
) -> Usage | None:
    """Return the usage, or None if the input tokens are not given. `details` are its other fields."""
    if (billed := number(input_tokens)) is None:
        return None
    counts = {name: number(count) or 0 for name, count in details.items()}
    # Grok on Azure reports more cached tokens than the prompt has.
    counts["cache_read_tokens"] = min(billed, counts.get("cache_read_tokens", 0))
    return Usage(billed, number(output_tokens), media=media, **counts)


def media_tokens(*sides: Iterable[tuple[Any, Any]]) -> tuple[MediaTokens, ...]:
    """Return the tokens that are not text, from pairs of a kind and a count: input, cached, then output."""
    if not any(sides):
        return ()
    counts = {kind: [0, 0, 0] for kind in MEDIA_KINDS}
    for side, pairs in enumerate(sides):
        for name, count in pairs:
            if (kind := string(name).lower().removesuffix("_tokens")) in counts:
                counts[kind][side] += number(count) or 0
    return tuple(MediaTokens(kind, *tokens) for kind, tokens in counts.items() if any(tokens))
