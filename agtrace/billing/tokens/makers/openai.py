"""This module counts prompts as OpenAI bills them. docs/counting.md gives its measured accuracy.

No bill shows an assistant's message with both text and tool calls on Chat, or a named `tool_choice` on
Responses before gpt-5. Each is counted as on the other API.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from agtrace.billing.tokens.family import (
    AnsweredCall,
    DeclarationFraming,
    Family,
    has_content,
    rewritten_arguments,
    texts_in,
)
from agtrace.billing.tokens.makers import typescript
from agtrace.billing.tokens.vocabularies import CL100K, O200K
from agtrace.cassettes.json_values import compact, in_ascii, obj, parse, spaced
from agtrace.providers.prompt import Message, Prompt, Reasoning, Schema, ToolResult, ToolUse

# OpenAI enforces these while decoding, and does not show them to the model.
_ENFORCED = {"required", "additionalProperties", "default", "minimum", "maximum", "minItems", "maxItems"}
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_MAX_DEPTH = 100
_PARALLEL_TOOL = "multi_tool_use.parallel"
_LEGACY_RESULT_DISCOUNT = 3
_EMPTY_SIGNATURE_CHARACTERS, _SIGNATURE_CHARACTERS_PER_TOKEN = 880, 7


@dataclass(frozen=True, eq=False)
class OpenAIFamily(Family):
    """An OpenAIFamily counts for one generation of OpenAI's models. The defaults are GPT-4o's on Chat."""

    harmony: bool = False
    """Whether the model has the template that came with gpt-5."""
    on_responses: bool = False
    per_answer: int = 0
    """More for an assistant's text."""
    per_commentary: int = 0
    """More again when tool calls follow that text."""
    name_replaces_role: bool = False
    parallel_results: Literal["one list in ASCII", "one list", "apart"] = "one list in ASCII"
    unstored_call_discount: int = 0
    """On Responses, less for a lone call that was sent back without its `fc_` id."""
    tools_header: int = 12
    serial_tools_header: int = 0
    """More when `parallel_tool_calls` is off."""
    output_header: int = 6
    output_header_after_tools: int = 7

    def for_responses(self) -> "OpenAIFamily":
        """Return these rules for the Responses API, which lays out the same prompt a little differently."""
        common = replace(self, on_responses=True, tool_preamble=0)
        if self.harmony:
            return replace(
                common,
                output_header=6,
                output_header_after_tools=6,
                parallel_results="apart",
                serial_tools_header=78,
            )
        return replace(common, tools_header=self.tools_header - 2, output_header=7, per_tool_result=0)

    def tool_tokens(self, tool: Schema, *, first: bool, legacy: bool) -> int:
        """Return the size of the tool's TypeScript-like declaration."""
        declaration = typescript.as_billed(tool, indented=legacy and self.vocabulary is CL100K)
        # A comment's slashes can share a token with the end of the declaration before.
        before = "" if first and self.harmony else ";\n\n"
        return self.count(before + declaration) - self.count(before)

    def output_schema_tokens(self, output: Schema) -> int:
        """Return the size of the schema's name and its compact JSON, without what is only enforced."""
        comment = typescript.verbatim(output.description) if output.description else ""
        return self.count(output.name) + self.count(comment + in_ascii(compact(_pruned(output.schema))))

    def arguments_tokens(self, call: ToolUse) -> int:
        """Return the size of the arguments, which are billed as they were sent only in a legacy call."""
        return super().arguments_tokens(call) if call.id else self.count(call.arguments)

    def result_tokens(self, text: str, result: ToolResult, *, parallel: bool) -> int:
        """Return the size of a result. One that is JSON is written anew when it goes into a list."""
        value = parse(text) if parallel and self._lists_results and len(result.content) == 1 else None
        return self.count(text) if value is None else min(self.count(text), self.count(spaced(value)))

    def signature_tokens(self, reasoning: Reasoning) -> int:
        """Return an estimate from the length of the encrypted reasoning."""
        return (
            max(0, len(reasoning.signature) - _EMPTY_SIGNATURE_CHARACTERS) // _SIGNATURE_CHARACTERS_PER_TOKEN
        )

    def declaration_framing(self, prompt: Prompt, answers: int) -> DeclarationFraming:
        """Return the headers of the tools and the output schema, which share one system message."""
        tools = output = 0
        if prompt.tools:
            tools = self.tools_header + self._system_message(prompt) + self._tool_choice(prompt)
            if prompt.settings.get("parallel_tool_calls") is False:
                tools += self.serial_tools_header
        if prompt.output:
            output = self.output_header_after_tools
            if not prompt.tools:
                output = self.output_header + self._system_message(prompt)
            if not self.on_responses:
                # Each earlier answer is labelled with the schema, as is the next if it cannot be a call.
                output += (answers + (not prompt.tools)) * (2 + self.count(prompt.output.name))
        return super().declaration_framing(prompt, answers)._replace(tools=tools, output=output)

    def _system_message(self, prompt: Prompt) -> int:
        """On Chat, declarations follow a blank line in the leading system message, or get their own."""
        if self.on_responses:
            return 0
        if not prompt.messages or prompt.messages[0].role != "system":
            return 1 if self.harmony else 4
        end = "".join(texts_in(prompt.messages[0].blocks[-1:]))[-100:]
        return self.count(end + "\n\n") - self.count(end)

    def _tool_choice(self, prompt: Prompt) -> int:
        """Before gpt-5, a choice is made by starting the model's reply for it."""
        choice = prompt.settings.get("tool_choice") or "auto"
        if self.harmony or choice in ("auto", "required"):
            return 0
        if choice == "none":
            return 1
        return self.count(f" to=functions.{choice}") + (1 if prompt.legacy_functions else 4)

    def message_framing(self, message: Message, previous: Message | None) -> int:
        """Return the message's header, with its `name`."""
        if not has_content(message):
            return 0
        framing = self.per_message
        if message.name:
            header = message.name if self.name_replaces_role else f"{message.role}:{message.name}"
            framing += self.count(header) - 1
        if message.role == "assistant":
            framing += self.per_answer
            if any(type(block) is ToolUse for block in message.blocks):
                framing += self.per_commentary
        return framing

    @property
    def _joins_calls(self) -> bool:
        """Return whether parallel calls are shown as one call of a tool that runs them all."""
        return self.harmony or not self.on_responses

    @property
    def _lists_results(self) -> bool:
        """Return whether the results of parallel calls are shown as one JSON list."""
        return self._joins_calls and self.parallel_results != "apart"

    def calls_framing(self, calls: Sequence[ToolUse]) -> int:
        """Return what the calls cost beyond their arguments. Each is a message addressed to its tool."""
        if len(calls) > 1 and self._joins_calls:
            uses = [
                {"recipient_name": f"functions.{call.name}", "parameters": parse(call.arguments) or {}}
                for call in calls
            ]
            billed = self._call_header(_PARALLEL_TOOL) + self.count(compact({"tool_uses": uses}))
            billed -= 0 if self._lists_results else self.per_tool_call
        else:
            billed = sum(self._lone_call(call) for call in calls)
            if self.on_responses and len(calls) == 1:
                billed += self._stored_call(calls[0])
        return billed - sum(map(self.arguments_tokens, calls))

    def _lone_call(self, call: ToolUse) -> int:
        arguments = rewritten_arguments(call) if call.id else call.arguments
        return self._call_header(f"{call.namespace}.{call.name}") + self.count(arguments)

    def _stored_call(self, call: ToolUse) -> int:
        """A call that keeps its `fc_` id is restored as the model wrote it, with a longer header."""
        if self.harmony:
            return 0 if call.stored else -self.unstored_call_discount
        return 3 if call.stored else 0

    def _call_header(self, recipient: str) -> int:
        return self.per_message + self.per_tool_call + self.count(f" to={recipient}")

    def _result_header(self, sender: str) -> int:
        return self.per_message + self.per_tool_result + self.count(sender)

    def result_framing(self, answered: Sequence[AnsweredCall], calls: int) -> int:
        """Return the result's header or, with the last of several results, the framing of their list."""
        call, result = answered[-1]
        if calls < 2 or not self._lists_results:
            sender = f"{call.namespace}.{call.name}" if self.harmony and self.on_responses else call.name
            return self._result_header(sender) - (0 if result.id else _LEGACY_RESULT_DISCOUNT)
        if len(answered) < calls:
            return 0
        texts = ["".join(one.texts) for one in answered]
        listed = spaced([text if (value := parse(text)) is None else value for text in texts])
        listed = listed if self.parallel_results == "one list" else in_ascii(listed)
        counted = sum(self.result_tokens(t, one.result, parallel=True) for one in answered for t in one.texts)
        return self._result_header(_PARALLEL_TOOL) + self.count(listed) - counted


def _pruned(schema: Any, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH or type(schema) not in (dict, list):
        return schema
    if type(schema) is list:
        return [_pruned(item, depth + 1) for item in schema]
    return {
        key: {name: _pruned(inner, depth + 1) for name, inner in obj(value).items()}
        if key in _NAMED_SCHEMAS
        else _pruned(value, depth + 1)
        for key, value in schema.items()
        if key not in _ENFORCED
    }


GPT_4O = OpenAIFamily(O200K, "exact", thinking_seen="never")
_GPT_4 = replace(GPT_4O, vocabulary=CL100K)
_O_SERIES = replace(GPT_4O, per_call=2, tools_header=13, thinking_seen="this turn")
_GPT_5 = replace(
    _O_SERIES,
    harmony=True,
    per_answer=2,
    per_tool_call=3,
    per_tool_result=5,
    tools_header=15,
    output_header=5,
    tool_preamble=81,
)

FAMILIES: dict[str, Family] = {
    r"gpt-3\.?5-turbo-0301": replace(_GPT_4, per_message=5, name_replaces_role=True),
    r"gpt-3\.?5|gpt-4(?![o.\d])|text-embedding-(3|ada)|davinci-002|babbage-002": _GPT_4,
    r"gpt-oss": replace(_GPT_5, template="close", per_call=63, per_answer=0, tool_preamble=22),
    r"gpt-4.*(audio|realtime|search)": replace(GPT_4O, template="close"),
    r"gpt-4o(?!-mini)": replace(GPT_4O, parallel_results="one list"),
    r"gpt-4": GPT_4O,
    r"gpt-5(?!\.[3-9])": replace(_GPT_5, unstored_call_discount=3),
    r"gpt-5\.[3-5]": replace(_GPT_5, added_tools_header=96, per_commentary=1),
    r"gpt-[5-9]": replace(_GPT_5, added_tools_header=93, per_commentary=1),
    r"\bo1-(mini|preview)": replace(_O_SERIES, per_message=8, template="close"),
    r"\bo[134]\b|computer-use-preview|codex-mini": _O_SERIES,
}
