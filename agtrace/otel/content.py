"""This module writes a call's messages in the JSON form that the GenAI conventions give them."""

from collections.abc import Callable, Sequence
from typing import Any

import orjson

from agtrace.billing.tokens.counting import CountedCall
from agtrace.billing.tokens.pieces import Piece
from agtrace.cassettes.json_values import compact, parse
from agtrace.providers.reply import Reply

MAX_BYTES = 2**20
"""The most content on one span. A backend refuses a whole batch that is too large."""

_MAX_PIECES = 2000
_ROLES = {"instructions": "system", "user": "user", "assistant": "assistant", "tool_result": "tool"}
_WHOLLY_WRITTEN = (*_ROLES, "tool_schema", "framing")

Clean = Callable[[str], str]
"""A function that makes a text fit to export."""


def _part(piece: Piece, clean: Clean) -> dict[str, Any]:
    text = clean(piece.text)
    if piece.kind == "tool_result":
        return {"type": "tool_call_response", "response": text}
    if piece.kind == "assistant" and piece.name:
        return {"type": "tool_call", "name": clean(piece.name), "arguments": text}
    return {"type": "text", "content": f"[{text}]" if piece.kind == "media" else text}


def _messages(pieces: Sequence[Piece], clean: Clean) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for piece in pieces:
        role = _ROLES.get(piece.kind, "user")
        if not messages or messages[-1]["role"] != role or role == "tool":
            messages.append({"role": role, "parts": []})
        messages[-1]["parts"].append(_part(piece, clean))
    return messages


def _output_messages(reply: Reply, clean: Clean) -> list[dict[str, Any]]:
    """Return the first choice as a message. A reply that was filtered away has one too, with no parts."""
    pieces = [Piece("assistant", reply.text, 0)] if reply.text else []
    pieces += [Piece("assistant", tool.arguments, 0, tool.name) for tool in reply.tool_calls]
    if not (pieces or reply.finish_reason):
        return []
    ending: str = reply.endings[0] if reply.finish_reason else "error"
    reason = reply.finish_reason.lower() if ending == "other" else ending
    return [
        {"role": "assistant", "parts": [_part(piece, clean) for piece in pieces], "finish_reason": reason}
    ]


def _tools(call: CountedCall, clean: Clean, *, with_schemas: bool) -> list[dict[str, Any]]:
    schemas = {tool.name: tool for tool in call.prompt.tools} if with_schemas else {}
    tools: list[dict[str, Any]] = []
    for name in (piece.name for piece in call.pieces if piece.kind == "tool_schema" and piece.name):
        tools.append({"type": "function", "name": clean(name)})
        if (tool := schemas.get(name)) and (parameters := parse(clean(compact(tool.schema)))) is not None:
            tools[-1] |= {"description": clean(tool.description), "parameters": parameters}
    return tools


def _attributes(
    call: CountedCall, sent: Sequence[Piece], clean: Clean, *, with_schemas: bool = False
) -> dict[str, bytes]:
    values = {
        "gen_ai.input.messages": _messages(sent, clean),
        "gen_ai.output.messages": _output_messages(call.reply, clean),
        "gen_ai.tool.definitions": _tools(call, clean, with_schemas=with_schemas),
    }
    return {key: orjson.dumps(value) for key, value in values.items() if value}


def content_attributes(call: CountedCall, clean: Clean) -> dict[str, Any]:
    """Return the call's messages and the definitions of its tools.

    Past `MAX_BYTES`, the longest texts are cut, and schemas and the earliest messages are left out.
    """
    sent = [piece for piece in call.pieces if piece.kind in _ROLES or piece.kind == "media"]
    values, limit, marks = _attributes(call, sent, clean, with_schemas=True), MAX_BYTES, {}
    while limit > 16 and sum(map(len, values.values())) > MAX_BYTES:
        limit, marks = limit // 2, {"agtrace.content_cut": True}
        values = _attributes(call, sent[-_MAX_PIECES:], _cutting(clean, limit))
    if call.uses_stored_content or any(piece.kind not in _WHOLLY_WRITTEN for piece in call.pieces):
        marks["agtrace.content_partial"] = True
    return {key: value.decode() for key, value in values.items()} | marks


def _cutting(clean: Clean, limit: int) -> Clean:
    return lambda text: whole if len(whole := clean(text)) <= limit else f"{whole[:limit]}[...]"
