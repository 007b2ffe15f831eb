"""This module writes a move as a reply of Gemini's generateContent."""

import json
import uuid
from collections.abc import Iterator

from agtrace.providers.values import Json
from agtrace.runner.scripted.moves import Move
from agtrace.runner.scripted.wire import WireFormat, event, words


def _reply(move: Move, model: str, input_tokens: int, output_tokens: int) -> Json:
    part: Json = {"text": move.text}
    if move.tool:
        call = {"name": move.tool, "args": json.loads(move.text), "id": move.call_id}
        # Gemini 3 signs each call, and frameworks make up a signature for one that has none.
        part = {"functionCall": call, "thoughtSignature": move.call_id}
    return {
        "candidates": [{"content": {"parts": [part], "role": "model"}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": input_tokens,
            "candidatesTokenCount": output_tokens,
            "totalTokenCount": input_tokens + output_tokens,
        },
        "modelVersion": model,
        "responseId": uuid.uuid4().hex,
    }


def _events(move: Move, request: Json, reply: Json) -> Iterator[bytes]:
    """Yield text a word at a time, and a tool call whole. Only the last event says why the reply ended."""
    (candidate,) = reply["candidates"]
    *first, last = (
        candidate["content"]["parts"] if move.tool else [{"text": w} for w in words(move.text) or [""]]
    )
    for part in first:
        unfinished = {"content": {"parts": [part], "role": "model"}, "index": 0}
        yield event(reply | {"candidates": [unfinished]})
    yield event(reply | {"candidates": [candidate | {"content": {"parts": [last], "role": "model"}}]})


FORMAT = WireFormat(_reply, _events, key_header="x-goog-api-key")
