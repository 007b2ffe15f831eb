"""This adapter is a minimal agent on Chat Completions, over plain HTTP: messages, tools and a step limit."""

from typing import Any

from agtrace.adapters.protocol import Adapter, Endpoint, Job, StepLimitError
from agtrace.adapters.tool_use import first_request, tool_message


def run(job: Job, endpoint: Endpoint) -> Any:
    """Ask the model and run its tool calls until it answers, and return the answer."""
    import httpx2

    request = first_request(job, endpoint.model)
    if schema := job.output_schema:
        described = {"name": schema.__name__, "schema": schema.model_json_schema()}
        request["response_format"] = {"type": "json_schema", "json_schema": described}
    headers = {"Authorization": f"Bearer {endpoint.api_key}"}
    with httpx2.Client(base_url=endpoint.base_url, headers=headers, timeout=600) as client:
        for _ in range(job.step_limit):
            reply = client.post("chat/completions", json=request).raise_for_status().json()
            message = reply["choices"][0]["message"]
            if not (calls := message.get("tool_calls")):
                return schema.model_validate_json(message["content"]) if schema else message["content"]
            request["messages"].append(message)
            for call in calls:
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                request["messages"].append(tool_message(job, call["id"], name, arguments))
    raise StepLimitError


ADAPTER = Adapter(
    run,
    modules=("httpx2",),
    limitations=(),
)
