"""This module is an agent on Chat Completions, with the openai SDK."""

from typing import Any

from agtrace.adapters.protocol import Endpoint, Job, StepLimitError
from agtrace.adapters.tool_use import first_request, tool_message


def final_text(job: Job, endpoint: Endpoint) -> Any:
    """Return the text of the first reply that calls no tool."""
    from openai import OpenAI

    request = first_request(job, endpoint.model)
    if job.output_schema:  # as `parse` sends it, which takes only tools whose every argument is required
        described = strict_format(job.output_schema)
        request |= {"response_format": {"type": "json_schema", "json_schema": described}, "stream": False}
    with OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key) as client:
        for _ in range(job.step_limit):
            message = client.chat.completions.create(**request).choices[0].message
            if not message.tool_calls:
                return message.content
            request["messages"].append(message)
            for call in message.tool_calls:
                function = call.function
                request["messages"].append(tool_message(job, call.id, function.name, function.arguments))
    raise StepLimitError


def strict_format(schema: Any) -> dict[str, Any]:
    """Return a pydantic model as the format of an answer on OpenAI's APIs."""
    from openai import pydantic_function_tool

    strict = pydantic_function_tool(schema)["function"]["parameters"]
    return {"schema": strict, "name": schema.__name__, "strict": True}
