"""This module defines a family of models: the rules by which they turn a prompt into tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from agtrace.billing.tokens.vocabularies import UNPUBLISHED, Vocabulary
from agtrace.cassettes.json_values import compact, parse, spaced
from agtrace.providers.prompt import Message, Prompt, Reasoning, Schema, Text, ToolResult, ToolUse


class AnsweredCall(NamedTuple):
    """An AnsweredCall is a tool call with its result."""

    call: ToolUse
    result: ToolResult

    @property
    def texts(self) -> list[str]:
        """Return the texts of the result."""
        return texts_in(self.result.content)


class DeclarationFraming(NamedTuple):
    """DeclarationFraming is the tokens that a provider adds for what a request declares."""

    tool_preamble: int = 0
    """The provider's own instructions on how to call tools."""
    tools: int = 0
    output: int = 0
    thinking: int = 0


def texts_in(blocks: Sequence[object]) -> list[str]:
    """Return the texts among the blocks."""
    return [block.text for block in blocks if type(block) is Text]


def has_content(message: Message) -> bool:
    """Return whether a message is more than tool calls, their results and thinking."""
    return not message.blocks or any(type(b) not in (ToolUse, ToolResult, Reasoning) for b in message.blocks)


@dataclass(frozen=True, eq=False)
class Family:
    """A Family counts prompts for the models that share a vocabulary and a chat template.

    This class estimates a typical open model. Each module in `makers` overrides what its models do otherwise.
    Methods named `_tokens` give the size of a piece, which depends on that piece alone. Methods named
    `_framing` give what the template adds around pieces.
    """

    vocabulary: Vocabulary = UNPUBLISHED
    template: Literal["exact", "close", "unknown"] = "unknown"
    """How well these rules match the real chat template."""
    per_call: int = 3
    per_message: int = 4
    per_tool: int = 0
    per_tool_call: int = 0
    per_tool_result: int = 2
    per_document: int = 0
    tool_preamble: int = 0
    added_tools_header: int = 95
    """The provider's instructions on tools that are declared in the middle of a conversation."""
    thinking_seen: Literal["never", "this turn", "always"] = "this turn"
    """Which of its earlier thinking the model reads again. A turn lasts until the user speaks."""

    renders: ClassVar[bool] = False
    """Whether the model's own chat template is at hand, to count a prompt whole."""

    @property
    def exact(self) -> bool:
        """Return whether a prompt that the request shows whole can be counted to the token."""
        return self.template == "exact" and not self.vocabulary.error

    def count(self, text: str) -> int:
        """Return the tokens of a text."""
        return self.vocabulary.count(text)

    def tool_tokens(self, tool: Schema, *, first: bool, legacy: bool) -> int:
        """Return the size of a tool's schema. `legacy` is for tools that were sent as `functions`."""
        fields = {"description": tool.description, "name": tool.name, "parameters": tool.schema}
        return self.count(spaced(fields)) + self.per_tool

    def builtin_tool_tokens(self, name: str) -> int:
        """Return the size of the provider's description of one of its own tools, or 0 if it is unknown."""
        return 0

    def output_schema_tokens(self, output: Schema) -> int:
        """Return the size of an output schema. Most servers enforce one without showing it to the model."""
        return 0

    def arguments_tokens(self, call: ToolUse) -> int:
        """Return the size of a tool call's arguments. Servers parse them, so their layout is not billed."""
        return min(self.count(call.arguments), self.count(rewritten_arguments(call)))

    def result_tokens(self, text: str, result: ToolResult, *, parallel: bool) -> int:
        """Return the size of one text of a tool's result. `parallel` is for one of several calls at once."""
        return self.count(text)

    def document_tokens(self, data: str) -> int:
        """Return a guess at the tokens of a file, given as base64 or as a `data:` URL."""
        return 0

    def signature_tokens(self, reasoning: Reasoning) -> int:
        """Return an estimate of the thinking that a signature holds, beyond the text that comes with it."""
        return 0

    def declaration_framing(self, prompt: Prompt, answers: int) -> DeclarationFraming:
        """Return the framing of the prompt's declarations. `answers` counts the assistant's texts so far."""
        return DeclarationFraming(self.tool_preamble if prompt.tools or prompt.builtin_tools else 0)

    def message_framing(self, message: Message, previous: Message | None) -> int:
        """Return the framing of a message, apart from that of its tool calls and results."""
        return self.per_message if has_content(message) else 0

    def calls_framing(self, calls: Sequence[ToolUse]) -> int:
        """Return the framing of the tool calls in one message."""
        return sum(
            self.per_message + self.per_tool_call + self.count(f" to=functions.{c.name}") for c in calls
        )

    def result_framing(self, answered: Sequence[AnsweredCall], calls: int) -> int:
        """Return the framing of the last of `answered`, the results so far for a message of `calls` calls."""
        return self.per_message + self.per_tool_result + self.count(answered[-1].call.name)

    def prompt_framing(self, prompt: Prompt) -> int:
        """Return the framing that a prompt has once, such as the start of the reply."""
        return self.per_call

    def whole_prompt_tokens(self, prompt: Prompt, history: Sequence[Message]) -> int | None:
        """Return the size of the prompt as the model's own chat template writes it, if `renders`."""
        return None


def rewritten_arguments(call: ToolUse) -> str:
    """Return a call's arguments as compact JSON, or as they are if they are not JSON."""
    value = parse(call.arguments)
    return call.arguments if value is None else compact(value)
