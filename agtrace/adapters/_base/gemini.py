"""This module is an agent on Gemini's generateContent, over plain HTTP."""

from typing import Any

from agtrace.adapters._base.http import posting_to
from agtrace.adapters.protocol import Endpoint, Job, StepLimitError
from agtrace.adapters.tool_use import tool_result, tool_schema


def final_text(job: Job, endpoint: Endpoint) -> str:
    """Return the text of the first reply that calls no tool."""
    request = _first_request(job)
    url = f"{endpoint.base_url}/v1beta/models/{endpoint.model.removeprefix('models/')}:generateContent"
    with posting_to(url, {"x-goog-api-key": endpoint.api_key}) as post:
        for _ in range(job.step_limit):
            candidates = post(request).get("candidates") or [{}]  # a blocked prompt has none
            parts = candidates[0].get("content", {}).get("parts", [])
            if not (calls := [part["functionCall"] for part in parts if "functionCall" in part]):
                return "".join(part.get("text", "") for part in parts if not part.get("thought"))
            results = [{"functionResponse": _result_of(job, call)} for call in calls]
            # The parts go back whole, since Gemini requires their thought signatures.
            request["contents"] += [{"role": "model", "parts": parts}, {"role": "user", "parts": results}]
    raise StepLimitError


def _first_request(job: Job) -> dict[str, Any]:
    contents = [
        {"role": "model" if turn["role"] == "assistant" else "user", "parts": [{"text": turn["content"]}]}
        for turn in job.turns()
    ]
    config = job.sampling_as(max_tokens="maxOutputTokens", top_p="topP")
    if job.output_schema:
        config |= {
            "responseMimeType": "application/json",
            "responseJsonSchema": job.output_schema.model_json_schema(),
        }
    request: dict[str, Any] = {"contents": contents, "generationConfig": config}
    if job.instructions:
        request["systemInstruction"] = {"parts": [{"text": job.instructions}]}
    if job.tools:
        functions = [
            {
                "name": tool["name"],
                "description": tool["description"],
                "parametersJsonSchema": tool["parameters"],
            }
            for tool in map(tool_schema, job.tools)
        ]
        request["tools"] = [{"functionDeclarations": functions}]
    return request


def _result_of(job: Job, call: dict[str, Any]) -> dict[str, Any]:
    naming = {key: call[key] for key in ("id", "name") if key in call}
    return naming | {"response": {"result": tool_result(job, call["name"], call.get("args", {}))}}
