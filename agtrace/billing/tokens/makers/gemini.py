"""This module counts prompts as Google bills Gemini, which depends on the generation and on the cloud."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from agtrace.billing.tokens.family import AnsweredCall, Family
from agtrace.billing.tokens.makers import python_stubs
from agtrace.billing.tokens.vocabularies import GEMINI
from agtrace.cassettes.json_values import Json, array, indented, obj, parse, string
from agtrace.providers.prompt import Message, Reasoning, Schema, ToolResult, ToolUse

_MAX_DEPTH = 30
_QUOTE = "\0"
"""Stands for the special token that goes on each side of a string."""
_EMPTY_SIGNATURE_CHARACTERS, _SIGNATURE_CHARACTERS_PER_TOKEN = 130, 4.8


@dataclass(frozen=True, eq=False)
class GeminiFamily(Family):
    """A GeminiFamily counts for one generation of Gemini on one cloud."""

    tools_as: Literal["strings", "python", "objects"] = "objects"
    """How declarations are billed: only for the strings in them, as Python stubs, or as compact objects."""
    on_vertex: bool = False
    signatures_billed_by: tuple[Literal["api", "vertex"], ...] = ("api", "vertex")
    """Which of the Gemini API and Vertex AI bill the thinking in a signature."""

    def for_vertex(self) -> "GeminiFamily":
        """Return these rules for Vertex AI, which bills the strings in a request and no markup."""
        return replace(self, tools_as="strings", per_message=0, on_vertex=True)

    def _count_object(self, prefix: str, value: Any) -> int:
        between_quotes = (prefix + _written(value)).split(_QUOTE)
        return sum(map(self.count, between_quotes)) + len(between_quotes) - 1

    def _count_value(self, value: Any) -> int:
        if self.tools_as == "strings":
            return sum(map(self.count, _strings(value)))
        return self._count_object("", value)

    def _count_schema(self, schema: Json) -> int:
        return sum(map(self.count, _schema_strings(schema)))

    def tool_tokens(self, tool: Schema, *, first: bool, legacy: bool) -> int:
        """Return the size of the tool's declaration."""
        if self.tools_as == "python":
            return self.count(python_stubs.declaration(tool))
        if self.tools_as == "objects":
            fields: Json = {"description": tool.description} if tool.description else {}
            fields["parameters"] = _as_shown(tool.schema)
            return self._count_object(f"declaration:{tool.name}", fields) + 2
        parameters = self._count_schema(tool.schema) if tool.openapi else 0
        return self.count(tool.name) + self.count(tool.description) + parameters + self.per_tool

    def output_schema_tokens(self, output: Schema) -> int:
        """Return the size of an output schema, which only Vertex AI bills."""
        if not self.on_vertex:
            return 0
        return self._count_schema(output.schema) if output.openapi else self.count(indented(output.schema))

    def arguments_tokens(self, call: ToolUse) -> int:
        """Return the size of the arguments, without JSON's quotes and escapes."""
        value = parse(call.arguments)
        return self.count(call.arguments) if value is None else self._count_value(value)

    def result_tokens(self, text: str, result: ToolResult, *, parallel: bool) -> int:
        """Return the size of a result: a text as it is, and an object without JSON's quotes and escapes."""
        value = None if result.key else parse(text)
        return self._count_value(value) if type(value) is dict else self.count(text)

    def signature_tokens(self, reasoning: Reasoning) -> int:
        """Return an estimate from the length of the signature."""
        if ("vertex" if self.on_vertex else "api") not in self.signatures_billed_by:
            return 0
        beyond_empty = max(0, len(reasoning.signature) - _EMPTY_SIGNATURE_CHARACTERS)
        return round(beyond_empty / _SIGNATURE_CHARACTERS_PER_TOKEN)

    def message_framing(self, message: Message, previous: Message | None) -> int:
        """Return the one token that a turn costs. Results in a row make one turn."""
        if previous and all(type(block) is ToolResult for block in (*previous.blocks, *message.blocks)):
            return 0
        return self.per_message

    def calls_framing(self, calls: Sequence[ToolUse]) -> int:
        """Return the name of each call, and the markup around it."""
        markup = 0 if self.tools_as == "strings" else 4
        return sum(self.count(call.name) + markup + self.per_tool_call for call in calls)

    def result_framing(self, answered: Sequence[AnsweredCall], calls: int) -> int:
        """Return the name of the tool, the key that holds its text, and the markup around them."""
        call, result = answered[-1]
        framing = self.count(call.name) + self.count(result.key)
        return framing if self.tools_as == "strings" else framing + (9 if result.key else 4)


def _written(value: Any, depth: int = 0) -> str:
    if depth > _MAX_DEPTH:
        return ""
    if type(value) is dict:
        return "{" + ",".join(f"{key}:{_written(value[key], depth + 1)}" for key in sorted(value)) + "}"
    if type(value) is list:
        return "[" + ",".join(_written(item, depth + 1) for item in value) + "]"
    return _QUOTE + value + _QUOTE if type(value) is str else json.dumps(value)


def _as_shown(schema: Json, depth: int = 0) -> Json:
    """Return the parts of a schema that the model is shown."""
    shown = {key: schema[key] for key in ("description", "enum", "required", "nullable") if schema.get(key)}
    if "type" in schema:
        shown["type"] = string(schema["type"]).upper() or schema["type"]
    if depth < _MAX_DEPTH:
        for key in ("properties", "$defs"):
            if named := obj(schema.get(key)):
                shown[key] = {name: _as_shown(obj(inner), depth + 1) for name, inner in named.items()}
        if "items" in schema:
            shown["items"] = _as_shown(obj(schema["items"]), depth + 1)
        if options := array(schema.get("anyOf")):
            shown["anyOf"] = [_as_shown(obj(option), depth + 1) for option in options]
    return shown


def _strings(value: Any) -> Iterator[str]:
    """Yield the keys and the strings in a JSON value. Numbers are not billed."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if type(item) is str:
            yield item
        waiting += [*item, *item.values()] if type(item) is dict else array(item)


def _schema_strings(schema: Json) -> Iterator[str]:
    """Yield the billed strings of an OpenAPI schema. A type costs one token."""
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        properties = obj(node.get("properties"))
        yield from properties
        yield from _strings(
            [node.get(key) for key in ("description", "format", "enum", "required", "default")]
        )
        yield "type" if "type" in node else ""
        waiting += filter(
            None, map(obj, (node.get("items"), *array(node.get("anyOf")), *properties.values()))
        )


_GEMINI_3 = GeminiFamily(GEMINI, "close", per_call=0, per_message=1, thinking_seen="always")

FAMILIES: dict[str, Family] = {
    r"gemini-(1|2\.0|pro\b(?!-latest))|gemma": replace(
        _GEMINI_3, per_message=0, tools_as="strings", signatures_billed_by=()
    ),
    r"gemini-2": replace(
        _GEMINI_3, tools_as="python", signatures_billed_by=("vertex",), thinking_seen="this turn"
    ),
    r"gemini-3-": replace(_GEMINI_3, signatures_billed_by=("api",)),
    r"gemini": _GEMINI_3,
}
