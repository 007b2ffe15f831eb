"""This module defines a model's reply, with its usage and whatever else it says about its bill."""

import functools
import re
from dataclasses import dataclass
from typing import Literal

STANDARD = "standard"
"""The service tier that a call has unless it asks for another, such as `flex`, `priority` or `batch`."""
BATCH = "batch"

Ending = Literal["stop", "tool_call", "length", "content_filter", "error", "other"]
"""Why a model stopped, in one word for every API. `content_filter` includes the model's own refusal."""

_ENDINGS: dict[Ending, str] = {
    "stop": "stop|end_turn|stop_sequence|completed?|eos|eos_token|endoftext|finish|1",
    "tool_call": "tool_calls?|tool_use|function_call|requires_action",
    "length": "length|model_length|max_tokens|max_output_tokens|model_context_window_exceeded|incomplete|2",
    "content_filter": "content_filter(ed)?|refusal|guardrail_intervened|blocklist|spii|model_armor"
    "|error_toxic|(image_)?(safety|recitation|prohibited_content)|3|4",
    "error": "error|failed|timeout|malformed_.*|unexpected_tool_call",
}


@dataclass(frozen=True, slots=True)
class MediaTokens:
    """MediaTokens are those of a call's tokens that are of one kind: `audio`, `image` or `video`."""

    kind: str
    input_tokens: int = 0
    """Cache reads included."""
    cache_read_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Usage:
    """Usage is a call's tokens, with the same meaning on every API."""

    input_tokens: int
    """Cache reads and writes included."""
    output_tokens: int | None
    """Reasoning included. None when the reply broke off before saying."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """Those of the cache writes that are kept for an hour, which costs more."""
    cache_write_12h_tokens: int = 0
    """Those of the cache writes that are kept for twelve hours."""
    media: tuple[MediaTokens, ...] = ()
    """Those of the tokens above that are not text."""


@dataclass(frozen=True, slots=True)
class OtherAttempt:
    """An OtherAttempt is a model's work that a reply bills beside its own usage, such as an advisor's."""

    model: str
    """Empty for the model that the request names."""
    usage: Usage
    reads_prompt: bool = True
    """Whether its input holds the call's prompt, and so grows with that."""


@dataclass(frozen=True, slots=True)
class Charges:
    """Charges are what a reply says about its bill, besides its tokens."""

    tier: str = ""
    """The service tier that served the call. Empty if the reply does not say."""
    region: str = ""
    """Where the model ran, such as `us` or `global`. Empty if the reply does not say."""
    stated_cost: float | None = None
    """The dollars that the reply itself gives as its whole cost."""
    tool_uses: tuple[tuple[str, int], ...] = ()
    """Each thing that has a fee, such as `web_searches` or `audio_seconds`, and how many were used."""
    other_attempts: tuple[OtherAttempt, ...] = ()
    waived: bool = False
    """Whether the provider does not charge for the reply's own usage."""
    readings: int = 1
    """How many times the usage covers the prompt. A model reads it again after the server runs a tool."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A ToolCall is the model's request that the program run a tool."""

    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Reply:
    """A Reply is what came back from a model. Its text, reasoning and tool calls are the first choice's.

    It is read without parsing the prompt, so it is cheap enough to use while the program waits.
    """

    id: str = ""
    model: str = ""
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reasons: tuple[str, ...] = ()
    """Why each choice ended, in the API's own words."""
    usage: Usage | None = None
    error: str = ""
    """The provider's message, for a failed call."""
    error_status: int = 0
    """The HTTP status of that failure, or the one that it stands for if it came under 200."""
    reasoning: str = ""
    """As much of the model's thinking as the reply shows, which is often only a summary."""
    refused: bool = False
    """Whether the text is marked as a refusal, which OpenAI reports with an ordinary finish reason."""
    charges: Charges = Charges()
    other_choices: tuple["Reply", ...] = ()
    """What the choices after the first wrote, which is billed too."""

    @property
    def written(self) -> list[str]:
        """Return each text of the output that the reply shows, in all its choices."""
        own = [self.text, self.reasoning, *(tool.name + tool.arguments for tool in self.tool_calls)]
        return own + [text for choice in self.other_choices for text in choice.written]

    @property
    def finish_reason(self) -> str:
        """Return why the first choice ended, in the API's own words. It is empty if the reply broke off."""
        return self.finish_reasons[0] if self.finish_reasons else ""

    @property
    def endings(self) -> tuple[Ending, ...]:
        """Return why each choice ended, in the same words for every API."""
        endings = tuple(map(_ending, self.finish_reasons))
        if endings[:1] == ("stop",) and (self.refused or self.tool_calls):
            # Several APIs report an ordinary stop after a refusal or a tool call.
            return ("content_filter" if self.refused else "tool_call", *endings[1:])
        return endings


@functools.lru_cache(256)
def _ending(finish_reason: str) -> Ending:
    matches = (ending for ending, words in _ENDINGS.items() if re.fullmatch(words, finish_reason.lower()))
    return next(matches, "other")
