"""This module presents a call as a prompt cache sees it: prefixes, their sizes, settings and times."""

import math
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary

from agtrace.billing.cache.rules import CacheRules, Section
from agtrace.billing.tokens.counting import CountedCall
from agtrace.cassettes.exchange import Exchange, header
from agtrace.cassettes.json_values import as_text

Settings = tuple[tuple[str, str], ...]
"""The name and value of each setting that is part of a prefix."""

_SECTIONS: tuple[Section, ...] = get_args(Section)
_CLOCK_TOLERANCE = 0.002
_known_settings: WeakKeyDictionary[CountedCall, dict[Section, Settings]] = WeakKeyDictionary()
"""Each call's settings, kept because several simulated caches are sent the same call."""


class Scale(NamedTuple):
    """A Scale converts counted tokens to the provider's own, where a bill has shown how they differ."""

    factor: float = 1.0
    unseen: int = 0
    """Tokens that the request does not show, taken to lie at the start of the prompt."""

    def of(self, tokens: int) -> int:
        """Return the provider's size for a prefix of this many counted tokens."""
        return max(0, round(tokens * self.factor) + self.unseen)


class Use(NamedTuple):
    """A Use says when a prefix was last read or written, and for how long it is then kept."""

    at: float
    lifetime: float

    @property
    def expires(self) -> float:
        """Return the last moment at which the prefix can be read."""
        return self.at + self.lifetime


class CacheRequest:
    """A CacheRequest is one call, with all that decides what it reads from a cache and writes to it."""

    def __init__(
        self, call: CountedCall, rules: CacheRules, scale: Scale, *, can_overlap: bool, timed: bool
    ) -> None:
        self.call, self.rules, self.scale, self.layout = call, rules, scale, call.layout
        self.prefixes, self.first_turn = call.layout.prefixes, call.layout.first_turn
        self._settings, exchange = _settings_by_section(call, rules), call.exchange
        self.started = (exchange.started or _reply_date(exchange)) if timed else 0.0
        """0 if the recording has no times. Its calls then follow each other at once."""
        self.ready = -math.inf
        """When the reply began, and so when other calls can read what this one wrote."""
        if timed and exchange.started and can_overlap:
            waited = exchange.chunks[0][0] if exchange.chunks else exchange.seconds
            self.ready = exchange.started + waited - _CLOCK_TOLERANCE

    def size(self, index: int) -> int:
        """Return the tokens of the prefix that ends with this block."""
        block = self.layout[index]
        tokens = block.tokens
        if self.rules.tool_choice_tokens and self.call.prompt.tools and index < self.first_turn:
            preamble = sum(piece.tokens for piece in self.call.pieces[:2] if piece.kind == "framing")
            tokens -= self.rules.tool_choice_tokens if preamble > self.rules.tool_choice_tokens else 0
        return self.scale.of(tokens)

    def settings(self, index: int) -> Settings:
        """Return the settings that must be the same to read the prefix that ends with this block."""
        if index >= self.first_turn:
            return self._settings["messages"]
        return self._settings["tools" if self.layout[index].role == "tools" else "instructions"]


def _settings_by_section(call: CountedCall, rules: CacheRules) -> dict[Section, Settings]:
    if not (by_section := _known_settings.get(call)):
        by_section = _known_settings[call] = {}
        so_far: Settings = (("model", call.model), ("provider", call.provider))
        for section in _SECTIONS:
            so_far += tuple(
                [(name, _setting(call, name)) for name, first in rules.settings if first == section]
            )
            by_section[section] = so_far
    return by_section


def _setting(call: CountedCall, name: str) -> str:
    if name == "images":
        return str(any(piece.kind == "media" and piece.text.startswith("image") for piece in call.pieces))
    value = call.request.get(name) if name in ("speed", "prompt_cache_key") else call.settings.get(name)
    return "" if value in ("disabled", "standard") else as_text(value)


def changed_setting(earlier: Settings, now: Settings) -> str:
    """Return the name of the first setting that differs, or an empty string if none does."""
    return next((name for name, value in now if (name, value) not in earlier), "")


def _reply_date(exchange: Exchange) -> float:
    """Other tools' recordings have no start times, but most keep the reply's `Date` header."""
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(header(exchange.response_headers, "date")).timestamp()
    except (ValueError, OverflowError):
        return 0.0
