"""This module writes a move as a reply of Gemini's generateContent."""

import json
import uuid
from collections.abc import Iterator

from agtrace.cassettes.json_values import Json
from agtrace.runner.scripted.moves import Move
from agtrace.runner.scripted.wire import WireFormat, event, words


def _reply(move: Move, model: str, input_tokens: int, output_tokens: int) -> Json:
    parts: list[Json] = [
        {"functionCall": {"name": call.name, "args": json.loads(call.arguments), "id": call.id}}
        for call in move.calls
    ]
    if parts:  # Gemini 3 signs a reply's first call, and frameworks make up a signature if there is none
        parts[0]["thoughtSignature"] = move.calls[0].id
    content = {"parts": parts or [{"text": move.text}], "role": "model"}
    return {
        "candidates": [{"content": content, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": input_tokens,
            "candidatesTokenCount": output_tokens,
            "totalTokenCount": input_tokens + output_tokens,
        },
        "modelVersion": model,
        "responseId": uuid.uuid4().hex,
    }


def _events(move: Move, request: Json, reply: Json) -> Iterator[bytes]:
    """Yield text a word at a time, and each tool call whole. Only the last event says why the reply ended."""
    (candidate,) = reply["candidates"]
    *first, last = [{"text": word} for word in words(move.text)] or candidate["content"]["parts"]
    for part in first:
        unfinished = {"content": {"parts": [part], "role": "model"}, "index": 0}
        yield event(reply | {"candidates": [unfinished]})
    yield event(reply | {"candidates": [candidate | {"content": {"parts": [last], "role": "model"}}]})


FORMAT = WireFormat(_reply, _events, key_header="x-goog-api-key")
