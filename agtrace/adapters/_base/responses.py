"""This module is an agent on Responses, with the openai SDK."""

from typing import Any

from agtrace.adapters._base.chat import strict_format
from agtrace.adapters.protocol import Endpoint, Job, StepLimitError
from agtrace.adapters.tool_use import tool_result, tool_schema


def final_text(job: Job, endpoint: Endpoint) -> Any:
    """Return the text of the first reply that calls no tool."""
    from openai import OpenAI

    request: dict[str, Any] = {"model": endpoint.model, "input": job.turns()}
    request |= job.sampling_as(max_tokens="max_output_tokens", seed=None)
    if job.instructions:
        request["instructions"] = job.instructions
    if job.tools:  # not strict, as on Chat Completions, so that an optional argument stays optional
        request["tools"] = [{"type": "function", **tool_schema(tool), "strict": False} for tool in job.tools]
    if job.output_schema:
        request["text"] = {"format": {"type": "json_schema", **strict_format(job.output_schema)}}
    with OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key) as client:
        for _ in range(job.step_limit):
            response = client.responses.create(**request)
            if not (calls := [item for item in response.output if item.type == "function_call"]):
                return response.output_text
            request["input"] += response.output
            for call in calls:
                result = tool_result(job, call.name, call.arguments)
                request["input"].append(
                    {"type": "function_call_output", "call_id": call.call_id, "output": result}
                )
    raise StepLimitError
