"""This module writes a move as a reply of Responses."""

import time
import uuid
from collections.abc import Iterator

from agtrace.cassettes.json_values import Json
from agtrace.runner.scripted.moves import Move
from agtrace.runner.scripted.wire import WireFormat, event, words


def input_items(request: Json) -> list[Json]:
    """Return a request's input as a list of items. The API also takes one string."""
    given = request.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _reply(move: Move, model: str, input_tokens: int, output_tokens: int) -> Json:
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "model": model,
        "output": _output(move),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": input_tokens + output_tokens,
        },
    }


def _output(move: Move) -> list[Json]:
    calls: list[Json] = [
        {"id": f"fc_{uuid.uuid4().hex}", "type": "function_call", "call_id": f"call_{call.id}"}
        | {"name": call.name, "arguments": call.arguments}
        for call in move.calls
    ]
    content = [{"type": "output_text", "text": move.text, "annotations": []}]
    message: Json = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "content": content,
    }
    return [item | {"status": "completed"} for item in calls or [message]]


def _events(move: Move, request: Json, reply: Json) -> Iterator[bytes]:
    for number, (kind, fields) in enumerate(_steps(reply)):
        yield event({"type": f"response.{kind}", "sequence_number": number, **fields}, named=True)


def _steps(reply: Json) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": {**reply, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(reply["output"]):
        yield from _item_steps(index, item)
    yield "completed", {"response": reply}


def _item_steps(index: int, item: Json) -> Iterator[tuple[str, Json]]:
    place = {"item_id": item["id"], "output_index": index}
    is_call = item["type"] == "function_call"
    unwritten: Json = {"arguments": ""} if is_call else {"content": []}
    yield "output_item.added", {"output_index": index, "item": item | unwritten | {"status": "in_progress"}}
    if is_call:
        for word in words(item["arguments"]):
            yield "function_call_arguments.delta", {**place, "delta": word}
        yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}
    else:
        place["content_index"] = 0
        (part,) = item["content"]
        yield "content_part.added", {**place, "part": {**part, "text": ""}}
        for word in words(part["text"]):
            yield "output_text.delta", {**place, "delta": word, "logprobs": []}
        yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
        yield "content_part.done", {**place, "part": part}
    yield "output_item.done", {"output_index": index, "item": item}


FORMAT = WireFormat(_reply, _events)
