"""This module counts prompts with an open model's own tokenizer and chat template, read from a folder."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import tokenizers
from jinja2.sandbox import ImmutableSandboxedEnvironment

from agtrace.billing.tokens.family import Family, has_content, texts_in
from agtrace.billing.tokens.vocabularies import Vocabulary
from agtrace.cassettes.json_values import Json, obj, objects, parse, string
from agtrace.errors import InputError
from agtrace.providers.prompt import Message, Prompt, Reasoning, Schema, Text, ToolResult, ToolUse

# These tags mark the assistant's tokens for training, and write nothing.
_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
_PROBE = "agtrace_probe"
# A stretch ends with a word. Few places qualify, so text that has moved is soon cut where it was before.
_STRETCH_END = re.compile(r"(?<=[^\W\d_])[.\n<\[\u3002]")
_STRETCH_CHARACTERS, _CONTEXT_CHARACTERS = 600, 100

_Render = Callable[[Sequence[Message], Sequence[Schema]], str | None]


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenModelFamily(Family):
    """An OpenModelFamily counts a whole prompt by writing it out with the model's chat template."""

    renders = True
    render: _Render
    shows_tools: bool
    shows_tool_calls: bool
    special_tokens: int
    """How many the tokenizer puts around a text that has no template, such as one to mark its start."""

    def tool_tokens(self, tool: Schema, *, first: bool, legacy: bool) -> int:
        """Return the size of the tool as JSON, or 0 if the template leaves tools out."""
        return super().tool_tokens(tool, first=first, legacy=legacy) if self.shows_tools else 0

    def arguments_tokens(self, call: ToolUse) -> int:
        """Return the size of the arguments, or 0 if the template leaves tool calls out."""
        return super().arguments_tokens(call) if self.shows_tool_calls else 0

    def whole_prompt_tokens(self, prompt: Prompt, history: Sequence[Message]) -> int | None:
        """Return the size of the prompt, or None if the template refuses these messages."""
        if prompt.bare:
            texts = (text for message in history for text in texts_in(message.blocks))
            return prompt.token_ids + sum(self.count(text) + self.special_tokens for text in texts)
        written = self.render(history, prompt.tools)
        return None if written is None else self.count(written)


def load_open_model(folder: Path) -> OpenModelFamily:
    """Return the rules for the model whose tokenizer files are in this folder."""
    encode = _encoder(folder / "tokenizer.json")
    render = _renderer(folder)

    def shows(*answer: Reasoning | ToolUse, tools: Sequence[Schema] = ()) -> bool:
        messages = [Message("user", [Text("a")]), Message("assistant", [*answer, Text("b")])]
        return _PROBE in (render(messages, tools) or "")

    at_once = Vocabulary(lambda text: len(encode(text, add_special_tokens=False).ids))
    return OpenModelFamily(
        Vocabulary(partial(_count_by_stretches, at_once.count)),
        "exact",
        per_call=0,
        per_message=0,
        thinking_seen="this turn" if shows(Reasoning(_PROBE)) else "never",
        render=render,
        shows_tools=shows(tools=[Schema(_PROBE, "c", {"type": "object", "properties": {}})]),
        shows_tool_calls=shows(ToolUse("123456789", _PROBE, "{}")),
        special_tokens=len(encode("").ids),
    )


def _count_by_stretches(count: Callable[[str], int], text: str) -> int:
    """Add up the tokens that each stretch adds to the text before it.

    Every call of a conversation writes out the earlier ones again, and `count` remembers their stretches.
    """
    tokens = start = 0
    while start < len(text):
        found = _STRETCH_END.search(text, start + _STRETCH_CHARACTERS)
        context, end = max(0, start - _CONTEXT_CHARACTERS), found.start() if found else len(text)
        tokens += count(text[context:end]) - count(text[context:start])
        start = end
    return tokens


def _encoder(path: Path) -> Any:
    try:
        fields = json.loads(path.read_bytes())
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(fields | {"truncation": None, "padding": None}))
        # From version 1 of the library, a tokenizer is compiled before it is used.
        return getattr(tokenizer, "compile", lambda: tokenizer)().encode
    except FileNotFoundError:
        raise InputError(f"{path.parent} has no tokenizer.json. Name a model that has one.") from None
    except Exception as error:  # before version 1, the library raises nothing narrower
        raise InputError(f"{path} is not a tokenizer that can be read: {error}") from error


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _read_settings(path: Path) -> Json:
    if type(settings := parse(_read_text(path) or "{}")) is not dict:
        raise InputError(f"{path} is not a JSON object.")
    return settings


def _renderer(folder: Path) -> _Render:
    config = _read_settings(folder / "special_tokens_map.json") | _read_settings(
        folder / "tokenizer_config.json"
    )
    given = _read_text(folder / "chat_template.jinja") or config.get("chat_template")
    sources = {string(entry.get("name")): string(entry.get("template")) for entry in objects(given)}
    if not (default := string(given) or sources.get("default")):
        raise InputError(
            f"{folder} has no chat template. Name the chat model that the server runs, "
            "or save its template there as chat_template.jinja."
        )
    plain, with_tools = (
        _compiled(source, folder) for source in (default, sources.get("tool_use") or default)
    )
    special_tokens = {
        name: string(obj(token).get("content") or token)
        for name, token in config.items()
        if name.endswith("_token")
    }

    def render(messages: Sequence[Message], tools: Sequence[Schema]) -> str | None:
        try:
            return (with_tools if tools else plain).render(
                messages=[chat_message for message in messages for chat_message in _as_chat(message)],
                tools=[_as_chat_tool(tool) for tool in tools] or None,
                add_generation_prompt=True,
                **special_tokens,
            )
        except Exception:  # a template is a program, and may raise anything
            return None

    if render([Message("user", [Text("a")])], ()) is None:
        raise InputError(f"The chat template in {folder} fails on a single message from the user.")
    return render


def _compiled(source: str, folder: Path) -> jinja2.Template:
    """Compile a template as Hugging Face's libraries do. The sandbox keeps it from reaching Python."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    environment.globals["raise_exception"] = _raise_exception
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    try:
        return environment.from_string(_GENERATION_TAG.sub(r"\1\2with\3", source))
    except jinja2.TemplateError as error:
        raise InputError(f"The chat template in {folder} is not valid Jinja: {error}") from error


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _as_chat_tool(tool: Schema) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _as_chat(message: Message) -> Iterator[Json]:
    """Yield a message in the form that templates take, which is that of Chat Completions."""
    fields: Json = {}
    for block in message.blocks:
        if type(block) is ToolResult:
            yield {"role": "tool", "content": " ".join(texts_in(block.content)), "tool_call_id": block.id}
        elif type(block) is ToolUse:
            function = {"name": block.name, "arguments": obj(parse(block.arguments))}
            fields.setdefault("tool_calls", []).append(
                {"id": block.id, "type": "function", "function": function}
            )
        elif type(block) is Reasoning:
            fields["reasoning_content"] = block.text
    if has_content(message) or "tool_calls" in fields:
        role = "developer" if message.developer else message.role
        yield {"role": role, "content": " ".join(texts_in(message.blocks)), **fields}
