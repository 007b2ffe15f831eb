"""This module rewrites messages from the APIs' own forms, which older spans copy, in the GenAI form."""

from typing import Any

from agtrace.cassettes.json_values import obj
from agtrace.cassettes.traces.records import Attributes
from agtrace.cassettes.traces.values import first, mappings, name_in, structured

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}


def text_part(text: Any) -> Attributes:
    """Return a part that holds this text."""
    return {"type": "text", "content": text}


def message_from(message: Attributes, role: str = "user") -> Attributes:
    """Return a message with `content` and `tool_calls` as one with `parts`. `role` is for one with none."""
    role = (name_in(message, "role") or role).lower()
    role, content = _ROLES.get(role, role), message.get("content")
    if "parts" in message:
        return message | {"role": role, "parts": mappings(message["parts"])}
    if role == "tool":
        parts = [_result(first(message, "tool_call_id", "id"), content)]
    else:
        calls = mappings(message.get("tool_calls")) or mappings([message.get("function_call")])
        parts = _content_parts(content)
        # Some senders list Claude's tool calls in the content as well.
        if not any(part["type"] == "tool_call" for part in parts):
            parts += map(_tool_call, calls)
    return {"role": role, "parts": parts or [text_part(content)], "name": message.get("name")}


def _content_parts(content: Any) -> list[Attributes]:
    if type(content) is str:
        blocks = mappings(structured(content)) if content.startswith('[{"') else []
        if not blocks or not all(_is_block(block) for block in blocks):
            return [text_part(content)] if content else []
        content = blocks
    blocks = content if type(content) is list else [content] if content else []
    return [_part(block) if type(block) is dict else text_part(block) for block in blocks]


def _is_block(block: Attributes) -> bool:
    """Return whether this is an API's content block, and not JSON that the user wrote."""
    kind = name_in(block, "type").removeprefix("input_").removeprefix("output_")
    return kind in ("text", "image", "image_url", "document", "tool_use", "tool_result", "thinking")


def _part(block: Attributes) -> Attributes:
    kind = name_in(block, "type")
    if kind in ("tool_use", "tool_call") or "toolUse" in block:
        return _tool_call(obj(first(block, "tool_call", "toolUse")) or block)
    if kind == "tool_result" or "toolResult" in block:
        result = obj(block.get("toolResult")) or block
        return _result(first(result, "tool_use_id", "toolUseId"), result.get("content"))
    if kind in ("thinking", "reasoning"):
        return {"type": "reasoning", "content": first(block, "thinking", "text")}
    if "text" in block:
        return text_part(block["text"])
    if "image" in kind:
        image = first(block, "image_url", "image", "source")
        image = obj(image).get("image", image)
        address = first(image, "url", "data") if type(image) is dict else image
        return {"type": "uri", "modality": "image", "uri": address}
    return {"type": kind}


def _tool_call(call: Attributes) -> Attributes:
    call = obj(call.get("tool_call")) or call
    function = obj(call.get("function")) or call
    return {
        "type": "tool_call",
        "id": first(call, "id", "toolUseId"),
        "name": function.get("name"),
        "arguments": first(function, "arguments", "input"),
    }


def _result(call_id: Any, content: Any) -> Attributes:
    return {"type": "tool_call_response", "id": call_id, "response": content}
