"""This module writes a move as a reply of Responses."""

import time
import uuid
from collections.abc import Iterator

from agtrace.providers.values import Json
from agtrace.runner.scripted.moves import Move
from agtrace.runner.scripted.wire import WireFormat, event, words


def _reply(move: Move, model: str, input_tokens: int, output_tokens: int) -> Json:
    item: Json
    if move.tool:
        item = {
            "type": "function_call",
            "call_id": f"call_{move.call_id}",
            "name": move.tool,
            "arguments": move.text,
        }
    else:
        content = [{"type": "output_text", "text": move.text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    item |= {"id": f"{'fc' if move.tool else 'msg'}_{uuid.uuid4().hex}", "status": "completed"}
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "model": model,
        "output": [item],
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


def _events(move: Move, request: Json, reply: Json) -> Iterator[bytes]:
    for number, (kind, fields) in enumerate(_steps(move, reply)):
        yield event({"type": f"response.{kind}", "sequence_number": number, **fields}, named=True)


def _steps(move: Move, reply: Json) -> Iterator[tuple[str, Json]]:
    (item,) = reply["output"]
    place = {"item_id": item["id"], "output_index": 0}
    unwritten: Json = {"arguments": ""} if move.tool else {"content": []}
    yield "created", {"response": {**reply, "status": "in_progress", "output": [], "usage": None}}
    yield "output_item.added", {"output_index": 0, "item": item | unwritten | {"status": "in_progress"}}
    if move.tool:
        for word in words(move.text):
            yield "function_call_arguments.delta", {**place, "delta": word}
        yield "function_call_arguments.done", {**place, "name": move.tool, "arguments": move.text}
    else:
        place["content_index"] = 0
        (part,) = item["content"]
        yield "content_part.added", {**place, "part": {**part, "text": ""}}
        for word in words(move.text):
            yield "output_text.delta", {**place, "delta": word, "logprobs": []}
        yield "output_text.done", {**place, "text": move.text, "logprobs": []}
        yield "content_part.done", {**place, "part": part}
    yield "output_item.done", {"output_index": 0, "item": item}
    yield "completed", {"response": reply}


FORMAT = WireFormat(_reply, _events)
