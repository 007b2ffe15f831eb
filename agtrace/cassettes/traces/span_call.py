"""This module defines a model call as a span reports it, in one form for every convention."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple

from agtrace.cassettes.traces.records import Attributes
from agtrace.cassettes.traces.values import as_count

_NAMES = {
    "input": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "total": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total"),
    "cache_read": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.details.cache_read_input_tokens",
        "gen_ai.usage.input_tokens.cached",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "cache_write_1h": ("agtrace.cache_write_1h_tokens",),
    "reasoning": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
    "audio_input": ("gen_ai.usage.audio.input_tokens", "llm.token_count.prompt_details.audio"),
    "audio_output": ("gen_ai.usage.audio.output_tokens", "llm.token_count.completion_details.audio"),
}
"""The attributes that can hold each count. Of those that a span has, the first is used."""
_COUNT_OF = {name: count for count, names in _NAMES.items() for name in names}


class SpanTokens(NamedTuple):
    """SpanTokens are the counts on a span. One that it does not give is None."""

    input: int
    """Cache reads and writes included."""
    output: int | None
    """Reasoning included."""
    cache_read: int | None
    cache_write: int | None
    cache_write_1h: int | None
    reasoning: int | None
    audio_input: int | None
    audio_output: int | None


def tokens_in(attributes: Attributes) -> SpanTokens | None:
    """Return a span's tokens in any convention, or None if it does not give its input.

    Every convention counts cached tokens within the input, and reasoning within the output. Some senders
    copy Claude's or Gemini's own figures, which do not. That shows in a part larger than its whole, or in
    the total.
    """
    counts: dict[str, int | None] = {}
    for name in filter(attributes.__contains__, _COUNT_OF):
        if (value := attributes[name]) is not None:
            counts.setdefault(_COUNT_OF[name], as_count(value))
    sent, output = counts.get("input"), counts.get("output")
    read, written = counts.get("cache_read"), counts.get("cache_write")
    cached = (read or 0) + (written or 0)
    if sent is None or not (sent or cached or output):  # some senders write zeros for a stream with no usage
        return None
    reasoning = counts.get("reasoning")
    only_in_total = (counts.get("total") or 0) - sent - (output or 0)
    if cached > sent or (only_in_total == cached and only_in_total != reasoning):
        sent, only_in_total = sent + cached, only_in_total - cached
    if output is not None and reasoning and (reasoning > output or only_in_total == reasoning):
        output += reasoning
    elif output is not None and only_in_total > 0 and not reasoning:
        output, reasoning = output + only_in_total, only_in_total
    audio = counts.get("audio_input"), counts.get("audio_output")
    return SpanTokens(sent, output, read, written, counts.get("cache_write_1h"), reasoning, *audio)


@dataclass(slots=True)
class SpanCall:
    """A SpanCall is what a span says about one model call. Whatever it does not say is empty or None.

    Messages are in the form of the GenAI conventions: each has a `role` and a list of `parts`.
    """

    api: str = ""
    """`chat`, `responses`, `anthropic` or `embeddings`, if the span shows which."""
    provider: str = ""
    server: str = ""
    """A host, or a base URL."""
    model: str = ""
    reply_model: str = ""
    reply_id: str = ""
    finish_reason: str = ""
    tier: str = ""
    """The service tier that served the call."""
    settings: Attributes = field(default_factory=dict)
    """Under the names that Chat Completions gives them."""
    instructions: list[Attributes] = field(default_factory=list)
    messages: list[Attributes] = field(default_factory=list)
    tools: list[Attributes] | None = None
    """The definitions in any API's form. It is an empty list only if the call is known to have had none."""
    is_cut: bool = False
    """Whether some of the prompt is known to be missing from the three fields above."""
    reply: list[Attributes] | None = None
    """The parts of the first choice."""
    tokens: SpanTokens | None = None
    omits_cache_usage: bool = False
    """Whether the sender may have left cached tokens unreported, so that no count does not mean zero."""
    request_body: bytes = b""
    """The request in the form of `api`, if the span holds it whole. It stands for the fields above."""
    response_body: bytes = b""

    @property
    def detail(self) -> tuple[bool, ...]:
        """Return a key by which the fuller of two reports of one call sorts later."""
        return bool(self.request_body), bool(self.messages), not self.is_cut, bool(self.tools)

    def complete_from(self, other: "SpanCall") -> None:
        """Take from another report of the same call whatever this one does not say."""
        if other.tokens and (not self.tokens or other.tokens.count(None) < self.tokens.count(None)):
            self.tokens, self.omits_cache_usage = other.tokens, other.omits_cache_usage
        for name in (each.name for each in fields(self)):
            if getattr(self, name) in ("", None, {}):
                setattr(self, name, getattr(other, name))
