"""This module writes a move as a reply of Anthropic's Messages API."""

import json
import uuid
from collections.abc import Iterator

from agtrace.cassettes.json_values import Json
from agtrace.runner.scripted.moves import Move
from agtrace.runner.scripted.wire import WireFormat, event, words


def _reply(move: Move, model: str, input_tokens: int, output_tokens: int) -> Json:
    calls = [
        {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.name, "input": json.loads(call.arguments)}
        for call in move.calls
    ]
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": calls or [{"type": "text", "text": move.text}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "output_tokens": output_tokens,
        },
    }


def _events(move: Move, request: Json, reply: Json) -> Iterator[bytes]:
    def step(kind: str, **fields: object) -> bytes:
        return event({"type": kind, **fields}, named=True)

    usage = reply["usage"]
    unwritten: Json = {"input": {}} if move.calls else {"text": ""}
    kind, field = ("input_json_delta", "partial_json") if move.calls else ("text_delta", "text")
    opening: Json = reply | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield step("message_start", message=opening)
    for index, text in enumerate([call.arguments for call in move.calls] or [move.text]):
        yield step("content_block_start", index=index, content_block=reply["content"][index] | unwritten)
        for word in words(text):
            yield step("content_block_delta", index=index, delta={"type": kind, field: word})
        yield step("content_block_stop", index=index)
    yield step(
        "message_delta", delta={"stop_reason": reply["stop_reason"], "stop_sequence": None}, usage=usage
    )
    yield step("message_stop")


FORMAT = WireFormat(_reply, _events, key_header="x-api-key")
