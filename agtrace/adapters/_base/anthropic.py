"""This module is an agent on Anthropic's Messages API, over plain HTTP."""

from typing import Any

from agtrace.adapters._base.http import posting_to
from agtrace.adapters.protocol import Endpoint, Job, StepLimitError
from agtrace.adapters.tool_use import tool_result, tool_schema

_MAX_TOKENS = 8192
"""The API requires a limit on the reply. This one holds unless the job gives its own."""

_ENFORCED_KEYWORDS = ("type", "title", "description", "required", "enum", "const", "$ref")


def final_text(job: Job, endpoint: Endpoint) -> str:
    """Return the text of the first reply that calls no tool."""
    request: dict[str, Any] = {"model": endpoint.model, "messages": job.turns(), "max_tokens": _MAX_TOKENS}
    request |= job.sampling_as(seed=None)
    if job.instructions:
        request["system"] = job.instructions
    if job.tools:
        request["tools"] = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in map(tool_schema, job.tools)
        ]
    if job.output_schema:
        schema = _enforceable(job.output_schema.model_json_schema())
        request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    headers = {"x-api-key": endpoint.api_key, "anthropic-version": "2023-06-01"}
    with posting_to(f"{endpoint.base_url}/v1/messages", headers) as post:
        for _ in range(job.step_limit):
            blocks = post(request)["content"]
            if not (calls := [block for block in blocks if block["type"] == "tool_use"]):
                return "".join(block["text"] for block in blocks if block["type"] == "text")
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": call["id"],
                    "content": tool_result(job, call["name"], call["input"]),
                }
                for call in calls
            ]
            request["messages"] += [
                {"role": "assistant", "content": blocks},
                {"role": "user", "content": results},
            ]
    raise StepLimitError


def _enforceable(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a schema that the API accepts, much as Anthropic's SDK writes it.

    Every object is closed. The API refuses limits such as `minimum`, so they move into the description.
    """
    kept: dict[str, Any] = {}
    limits = []
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):
            kept[keyword] = {name: _enforceable(inner) for name, inner in value.items()}
        elif keyword in ("anyOf", "oneOf", "allOf"):
            kept[keyword.replace("one", "any")] = list(map(_enforceable, value))
        elif keyword == "items":
            kept[keyword] = _enforceable(value)
        elif keyword in _ENFORCED_KEYWORDS:
            kept[keyword] = value
        elif keyword != "additionalProperties" and "$ref" not in schema:
            limits.append(f"{keyword}: {value}")
    if schema.get("type") == "object":
        kept["additionalProperties"] = False
    if limits:
        kept["description"] = f"{kept.get('description', '')}\n\n{{{', '.join(limits)}}}".lstrip()
    return kept
