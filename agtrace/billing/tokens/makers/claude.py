"""This module counts prompts as Claude bills them, whichever cloud or gateway serves it."""

import binascii
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from agtrace.billing.tokens import vocabularies
from agtrace.billing.tokens.family import AnsweredCall, DeclarationFraming, Family, texts_in
from agtrace.cassettes.json_values import Json, indented, obj, parse, spaced
from agtrace.providers.prompt import Message, Prompt, Reasoning, Schema, ToolResult, ToolUse

_EDGE_CHARACTERS = 24
# Bills give only the sums of these, so how they are shared between calls and results is a guess.
_CALLS_TAGS, _CALL_TAGS, _RESULTS_TAGS, _LABELLED_RESULT_TAGS = 16, 15, 8, 23
_PARAMETER_PREFIXES = 6
_TEXT_AFTER_RESULT = 5
_LATER_SYSTEM_MESSAGE = 2
_THINKING_TAGS = 7
_PLACEHOLDER_QUESTION = 9
_SIGNATURE_OVERHEAD_BYTES, _BYTES_PER_TOKEN = 400, 4
_BUILTIN_TOOLS = {
    "bash": 245,
    "str_replace_editor": 700,
    "str_replace_based_edit_tool": 700,
    "computer": 735,
    "memory": 1068,
    "web_fetch": 439,
    "web_search": 1709,
}
_PDF_PAGE = re.compile(rb"/Type\s{0,9}/Page\b")
_PDF_PAGE_TOKENS = 1600


@dataclass(frozen=True, eq=False)
class ClaudeFamily(Family):
    """A ClaudeFamily counts for one generation of Claude. The defaults are those of Claude 4.5.

    A prompt is a system section and then alternating turns. The system section holds the tools, the output
    schema, the system prompt and the thinking budget, with a blank line between each two.
    """

    forced_tool_preamble: int = 588
    """In place of `tool_preamble`, when the model must call a tool."""
    serial_tool_preamble: int = 288
    """In place of `tool_preamble`, when parallel calls are off."""
    output_header: int = 81
    thinking_header: int = 29
    system_header: int = 0
    """What it costs to have a system section at all."""
    per_turn: int = 6
    """For each further pair of the assistant's turn and the user's."""
    before_calls: int = 1
    """For the blank line between the assistant's text and its tool calls."""
    behind_gateway: bool = False

    def _between(self, before: str, text: str, after: str) -> int:
        """Return what a text's ends cost between this markup, more than a plain word's would."""
        if len(text) > 2 * _EDGE_CHARACTERS:
            text = f"{text[:_EDGE_CHARACTERS]} {text[-_EDGE_CHARACTERS:]}"
        ours, plain = (self.count(before + inner + after) - self.count(inner) for inner in (text, "a"))
        return ours - plain

    def tool_tokens(self, tool: Schema, *, first: bool, legacy: bool) -> int:
        """Return the size of the tool as one line of JSON, with sorted keys, between tags."""
        fields: Json = {"name": tool.name, "parameters": tool.schema}
        if tool.description:
            fields["description"] = tool.description
        return (
            self.count(f"<function>{spaced(fields, sort_keys=True)}</function>\n<") - self.count("x\n<") + 2
        )

    def builtin_tool_tokens(self, name: str) -> int:
        """Return the size that Anthropic documents for the tool, or that bills show."""
        return _BUILTIN_TOOLS.get(name, 0)

    def output_schema_tokens(self, output: Schema) -> int:
        """Return the size of the schema as indented JSON."""
        return self.count(indented(output.schema))

    def arguments_tokens(self, call: ToolUse) -> int:
        """Return the size of the arguments, each between tags of its own and a string without its quotes."""
        arguments = obj(parse(call.arguments))
        lines = "".join(
            f'<parameter name="{name}">{value if type(value) is str else spaced(value)}</parameter>\n'
            for name, value in arguments.items()
        )
        return self.count(f"x\n{lines}x") - self.count("x\nx") + _PARAMETER_PREFIXES * len(arguments)

    def document_tokens(self, data: str) -> int:
        # Each page of a PDF is shown as an image. Its text adds to that, and is not counted.
        try:
            content = binascii.a2b_base64(data.rpartition(",")[2])
        except ValueError:
            return 0
        return (
            _PDF_PAGE_TOKENS * max(1, len(_PDF_PAGE.findall(content))) if content.startswith(b"%PDF") else 0
        )

    def signature_tokens(self, reasoning: Reasoning) -> int:
        """Return the tags around thinking, and an estimate of what the visible summary leaves out."""
        hidden_bytes = len(reasoning.signature) * 3 // 4 - len(reasoning.text.encode(errors="replace"))
        return _THINKING_TAGS + max(0, hidden_bytes - _SIGNATURE_OVERHEAD_BYTES) // _BYTES_PER_TOKEN

    def declaration_framing(self, prompt: Prompt, answers: int) -> DeclarationFraming:
        """Return the provider's own instructions for tools, an output schema and a thinking budget."""
        settings, preamble, tools = prompt.settings, 0, 0
        if prompt.tools or prompt.builtin_tools:
            if _forces_tool(prompt):
                preamble, choice = self.forced_tool_preamble, settings["tool_choice"]
                # A named tool is chosen by starting the model's call of it.
                tools = 0 if choice == "required" else 2 + self._name(choice)
            elif settings.get("parallel_tool_calls") is False:
                preamble = self.serial_tool_preamble
            else:
                preamble = self.tool_preamble
        output = self.output_header if prompt.output else 0
        return DeclarationFraming(
            preamble, tools, output, self.thinking_header if self._thinks(prompt) else 0
        )

    def _name(self, tool: str) -> int:
        return self.count(f'x="{tool}">') - self.count('x="a">') + 1

    def message_framing(self, message: Message, previous: Message | None) -> int:
        """Return the framing of a turn. Messages in a row from one side make one turn."""
        texts = texts_in(message.blocks)
        framing = sum(self._joined(*pair) for pair in pairwise(texts))
        previous_role = previous.role if previous else "system"
        after_result = previous is not None and _has_result(previous)
        if message.role == "system":
            return framing + (0 if previous_role == "system" else _LATER_SYSTEM_MESSAGE)
        if message.role == "user":
            framing += self.per_turn if previous_role == "assistant" else 0
            return framing + (_TEXT_AFTER_RESULT if texts and (after_result or _has_result(message)) else 0)
        if previous_role == "system":
            framing += _PLACEHOLDER_QUESTION
        if not texts:
            # The space that opens the answer to a question has no word to join.
            return framing + (previous_role == "user" and not after_result)
        if type(message.blocks[-1]) is ToolUse:
            framing += self.before_calls + self._between("", texts[-1], "\n\n<")
        return framing

    def _joined(self, first: str, second: str) -> int:
        """Return what two blocks cost together, more than apart. Their white space can share a token."""
        if (first[-1:] + second[:1]).isalnum():
            return 0
        first, second = first[-_EDGE_CHARACTERS:], second[:_EDGE_CHARACTERS]
        return self.count(first + second) - self.count(first) - self.count(second)

    def calls_framing(self, calls: Sequence[ToolUse]) -> int:
        """Return the tags around the calls, and around each."""
        return _CALLS_TAGS + sum(_CALL_TAGS + self._name(call.name) for call in calls)

    def result_framing(self, answered: Sequence[AnsweredCall], calls: int) -> int:
        """Return the tags around a result. Each of several results is also labelled with its tool."""
        last = answered[-1]
        text = "".join(last.texts)
        framing = self._between("x>", text, "</x") + (_RESULTS_TAGS if len(answered) == 1 else 0)
        if calls > 1:
            framing += _LABELLED_RESULT_TAGS + self._name(last.call.name)
        return framing

    def prompt_framing(self, prompt: Prompt) -> int:
        """Return the first turn's framing, and the blank lines within the system section."""
        leading = [block for m in prompt.messages[:1] if m.role == "system" for block in m.blocks]
        system = texts_in(prompt.instructions or leading)
        declares = bool(prompt.tools or prompt.builtin_tools) + bool(prompt.output)
        sections = declares + bool(system) + self._thinks(prompt)
        framing = self.per_call + (self.system_header + sections - 1 if sections else 0)
        if system and (declares or not system[0][:1].isspace()):
            framing += self._between("x\n\n", system[0][:_EDGE_CHARACTERS], "")
        if _forces_tool(prompt) and any(
            type(m.blocks[0]) is ToolUse for m in prompt.messages[:3] if m.blocks
        ):
            framing -= 1  # a forced call has no space before it
        return framing

    def _thinks(self, prompt: Prompt) -> bool:
        """Return whether thinking has a budget. A gateway turns a reasoning effort into one."""
        thinking, effort = prompt.settings.get("thinking"), prompt.settings.get("reasoning_effort") or "none"
        return type(thinking) is int or thinking == "enabled" or (self.behind_gateway and effort != "none")


def _forces_tool(prompt: Prompt) -> bool:
    return prompt.settings.get("tool_choice", "") not in ("", "auto", "none")


def _has_result(message: Message) -> bool:
    return any(type(block) is ToolResult for block in message.blocks)


_CLAUDE_4_5 = ClaudeFamily(
    vocabularies.claude("3.0", scale=1.13), "exact", per_call=7, per_document=38, tool_preamble=496
)
_CLAUDE_4 = replace(
    _CLAUDE_4_5,
    tool_preamble=313,
    forced_tool_preamble=315,
    serial_tool_preamble=315,
    thinking_header=28,
    before_calls=0,
)
_CLAUDE_4_6 = replace(_CLAUDE_4_5, system_header=1, thinking_header=27, thinking_seen="always")
_CLAUDE_4_7 = replace(_CLAUDE_4_6, vocabulary=vocabularies.claude("4.7", scale=1.5), per_call=11)
_CLAUDE_4_8 = replace(_CLAUDE_4_7, vocabulary=vocabularies.claude("4.8", scale=1.5), per_call=6, per_turn=4)


def _with_preambles(family: ClaudeFamily, free: int, forced: int) -> ClaudeFamily:
    """Return the family with the tool preambles that Anthropic documents for a model."""
    free, forced = free - family.system_header, forced - family.system_header
    return replace(family, tool_preamble=free, forced_tool_preamble=forced, serial_tool_preamble=free + 2)


FAMILIES: dict[str, Family] = {
    r"claude-3.5-haiku": _with_preambles(_CLAUDE_4, 264, 355),
    r"claude-3-haiku": _with_preambles(_CLAUDE_4, 264, 340),
    r"claude-3-sonnet": _with_preambles(_CLAUDE_4, 159, 235),
    r"claude-3-opus": _with_preambles(_CLAUDE_4, 530, 281),
    r"claude-(opus-4.5|4.5-opus)": replace(_CLAUDE_4_5, thinking_seen="always"),
    r"claude-([a-z]+-4.5|4.5-)": _CLAUDE_4_5,
    r"claude-([a-z]+-4.6|4.6-)": _CLAUDE_4_6,
    r"claude-([a-z]+-4.7|4.7-)": _with_preambles(_CLAUDE_4_7, 675, 804),
    r"claude-([a-z]+-4.[89]|4.[89]-)": _with_preambles(_CLAUDE_4_8, 290, 410),
    r"claude-sonnet-5": _with_preambles(_CLAUDE_4_8, 354, 474),
    r"claude-([a-z]+-)?[5-9]": _with_preambles(_CLAUDE_4_8, 286, 406),
    r"claude": _CLAUDE_4,
}
