"""This module writes a move as a reply of Chat Completions."""

import time
import uuid
from collections.abc import Iterator
from typing import Any

from agtrace.cassettes.json_values import Json
from agtrace.providers.prompt import ToolUse
from agtrace.runner.scripted.moves import Move
from agtrace.runner.scripted.wire import WireFormat, event, words


def _tool_call(call: ToolUse, arguments: str) -> Json:
    return {
        "id": f"call_{call.id}",
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }


def _reply(move: Move, model: str, input_tokens: int, output_tokens: int) -> Json:
    message: Json = {"role": "assistant", "content": None if move.calls else move.text}
    if move.calls:
        message["tool_calls"] = [_tool_call(call, call.arguments) for call in move.calls]
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if move.calls else "stop"}
        ],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }


def _events(move: Move, request: Json, reply: Json) -> Iterator[bytes]:
    def chunk(**fields: Any) -> bytes:
        head: Json = {**reply, "object": "chat.completion.chunk", "choices": [], "usage": None}
        return event(head | fields)

    def delta(change: Json, finish_reason: str | None = None) -> bytes:
        return chunk(choices=[{"index": 0, "delta": change, "finish_reason": finish_reason}])

    yield delta({"role": "assistant"})
    for word in words(move.text):
        yield delta({"content": word})
    for index, call in enumerate(move.calls):
        yield delta({"tool_calls": [{"index": index, **_tool_call(call, "")}]})
        for word in words(call.arguments):
            yield delta({"tool_calls": [{"index": index, "function": {"arguments": word}}]})
    yield delta({}, reply["choices"][0]["finish_reason"])
    if (request.get("stream_options") or {}).get("include_usage"):
        yield chunk(usage=reply["usage"])
    yield b"data: [DONE]\n\n"


FORMAT = WireFormat(_reply, _events)
