"""`base` on each API: it adds no text, and sends what the provider's own SDK would."""

import json
from typing import Literal

import anthropic
import pytest
from google.genai import types
from pydantic import BaseModel, Field

from agtrace.adapters.about import lines_of_code
from agtrace.adapters.protocol import Job, Turn, UnsupportedError
from agtrace.adapters.registry import get_adapter
from agtrace.runner.scripted.server import Response, refusal
from agtrace.task_support.protocol import Script
from tests.adapters.asking import ask
from tests.runner.paid_model import PaidModel

every_api = pytest.mark.parametrize("api", get_adapter("base").apis)


def lookup(word: str) -> str:
    """Look a word up.

    Args:
        word: The word.
    """
    if word != "quay":
        raise LookupError(f"no entry for {word}")
    return "a landing place"


class Sense(BaseModel):
    meaning: str = Field(description="In a few words.", max_length=40)
    kind: Literal["noun", "verb"]


class Entry(BaseModel):
    """One word of a dictionary."""

    minimum: int = Field(ge=1, le=9)
    senses: list[Sense]
    note: str | None = None


ENTRY = {"minimum": 1, "senses": [{"meaning": "a landing place", "kind": "noun"}], "note": None}
JOB = Job("Define it.", "Be brief.", [Turn("user", "Quay"), Turn("assistant", "Yes?")], [lookup], Entry)
SCRIPT = Script(json.dumps(ENTRY), [("lookup", {"word": "zyx"}), ("lookup", {"word": "quay"})])


@every_api
def test_the_conversation_holds_the_job_the_tool_results_and_nothing_else(api):
    with PaidModel(SCRIPT) as model:
        assert ask("base", model, JOB, api=api) == ENTRY
    kinds = ("instructions", "user", "assistant", "tool_result")
    assert [call.api for call in model.calls] == [api] * 3
    assert [piece.text for piece in model.calls[2].pieces if piece.kind in kinds] == [
        *("Be brief.", "Quay", "Yes?", "Define it."),
        *('{"word":"zyx"}', "LookupError('no entry for zyx')", '{"word":"quay"}', "a landing place"),
    ]


def test_claudes_output_schema_is_what_anthropics_sdk_sends():
    with PaidModel(SCRIPT) as model:
        ask("base", model, JOB, api="anthropic")
    expected = anthropic.transform_schema(Entry)
    expected["$defs"]["Sense"]["properties"]["kind"]["type"] = "string"  # the SDK drops it beside an enum
    assert model.requests[0]["output_config"] == {"format": {"type": "json_schema", "schema": expected}}


def test_geminis_request_fits_googles_types_and_returns_each_signature():
    with PaidModel(SCRIPT) as model:
        ask("base", model, JOB, api="gemini")
    request = model.requests[2]
    types.GenerateContentConfig.model_validate(
        request["generationConfig"] | {name: request[name] for name in ("tools", "systemInstruction")}
    )
    *_, called, answered = map(types.Content.model_validate, request["contents"])
    assert called.parts[0].thought_signature
    assert called.parts[0].function_call.id == answered.parts[0].function_response.id


@pytest.mark.parametrize(
    ("api", "reply", "answer"),
    [
        (
            "anthropic",
            {"content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "4"}]},
            "4",
        ),
        (
            "gemini",
            {"candidates": [{"content": {"parts": [{"text": "Hm", "thought": True}, {"text": "4"}]}}]},
            "4",
        ),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, ""),
        ("gemini", {"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]}, ""),
    ],
)
def test_only_the_replys_text_is_the_answer(api, reply, answer):
    with PaidModel() as model:
        model.interfere = lambda number, request: Response(200, [json.dumps(reply).encode()])
        assert ask("base", model, Job("2 + 2?"), api=api) == answer


def test_a_gemini_that_takes_no_schema_beside_tools_is_unsupported():
    said = "Function calling with a response mime type: 'application/json' is unsupported"
    with PaidModel() as model, pytest.raises(UnsupportedError, match="Gemini 3"):
        model.interfere = lambda number, request: refusal(400, said)
        ask("base", model, JOB, api="gemini")


def test_its_lines_are_those_of_the_api_that_it_runs_on():
    lines = [lines_of_code(get_adapter("base"), api) for api in get_adapter("base").apis]
    assert len(set(lines)) > 1 and min(lines) > 30
