"""This module defines what the simulator says of a call: its cache reads and writes, and why it missed."""

from dataclasses import dataclass, field, replace
from typing import Literal

from agtrace.billing.tokens.pieces import PieceKind
from agtrace.providers.reply import Usage

MissReason = Literal[
    "not_asked", "not_marked", "below_minimum", "look_back", "expired", "concurrent", "setting", "changed"
]
"""Why text that an earlier call sent was not read from the cache.

- `not_asked`: the request has no mark, and the provider caches only on request.
- `not_marked`: the text comes after the last mark that both requests share.
- `below_minimum`: the prefix is shorter than the model's minimum.
- `look_back`: the prefix was cached, but too many blocks lie between it and this request's marks.
- `expired`: the prefix was cached, but its lifetime had run out.
- `concurrent`: the call that wrote the prefix had not yet begun to answer.
- `setting`: the model or a setting that is part of the prefix differs.
- `changed`: something before the text differs, or between it and the next mark.
"""


@dataclass(frozen=True, slots=True)
class PromptChange:
    """A PromptChange is the first place where a prompt differs from the most similar earlier one."""

    what: Literal["text", "tool_order", "spelling"]
    """`spelling`: it reads the same, but its bytes differ, as with a schema's key order or another image."""
    kind: PieceKind
    name: str
    """The tool, for a schema, a call or a result."""
    piece: int
    """The index in the call's pieces."""
    at_token: int
    opening: str
    """The piece's first few unchanged characters, by which the same place is recognised in other calls."""
    before: str
    """The text around the change in the earlier request."""
    after: str


@dataclass(frozen=True, slots=True)
class CacheMiss:
    """A CacheMiss is text that an earlier call had sent, and that this call could not read from the cache."""

    reason: MissReason
    tokens: int
    setting: str = ""
    """For `setting`, its name."""
    idle_seconds: float = 0.0
    """For `expired`, the time since the prefix was last used."""
    change: PromptChange | None = None
    """For `changed`, what differs."""


@dataclass(frozen=True, slots=True)
class CachePrediction:
    """A CachePrediction is what one call reads from the prompt cache and writes to it, by the rules."""

    read_tokens: int = 0
    write_tokens: int = 0
    """Only where the provider bills writes. Other caches write for free and do not report it."""
    write_1h_tokens: int = 0
    """Those of the writes that are kept for an hour."""
    write_12h_tokens: int = 0
    misses: tuple[CacheMiss, ...] = ()
    """In the order of the prompt. Text that is sent for the first time is not a miss."""
    repeated_tokens: int = field(default=0, compare=False)
    """If nothing is read: how many of its first tokens an earlier prompt started with all the same."""

    @property
    def cached_tokens(self) -> int:
        """Return the length of the prefix that is read or written."""
        return self.read_tokens + self.write_tokens

    def applied_to(self, usage: Usage) -> Usage:
        """Return the usage with these reads and writes, cut down to fit its input tokens."""
        read = min(self.read_tokens, usage.input_tokens)
        written = min(self.write_tokens, usage.input_tokens - read)
        for_12_hours = min(self.write_12h_tokens, written)
        return replace(
            usage,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_12h_tokens=for_12_hours,
            cache_write_1h_tokens=min(self.write_1h_tokens, written - for_12_hours),
        )
