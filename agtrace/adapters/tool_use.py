"""This module describes and runs tools on any API, and offers them in Chat Completions requests."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from agtrace.adapters.protocol import Job


def first_request(job: Job, model: str) -> dict[str, Any]:
    """Return the body of the request that opens a job."""
    system = [{"role": "system", "content": job.instructions}] if job.instructions else []
    request = {"model": model, "messages": system + job.turns()}
    if job.tools:
        request["tools"] = [{"type": "function", "function": tool_schema(tool)} for tool in job.tools]
    return request | job.sampling_as(max_tokens="max_completion_tokens")


def tool_schema(tool: Callable[..., str]) -> dict[str, Any]:
    """Return a function's name, description and parameters, from its type hints and docstring."""
    from pydantic import TypeAdapter

    description, *arguments = re.split(r"\n+Args:\n", inspect.getdoc(tool) or "", maxsplit=1)
    function: Any = tool
    schema = TypeAdapter(function).json_schema()
    for name, parameter in schema["properties"].items():
        parameter.pop("title", None)
        # As in `name (type): text`, where the text goes on in lines that are indented further.
        entry = rf"^( *){name}(?: \(.*?\))?:(.*(?:\n\1 .+)*)"
        if (documented := re.search(entry, "".join(arguments), re.MULTILINE)) and documented[2].strip():
            parameter["description"] = " ".join(documented[2].split())
    return {"name": tool.__name__, "description": description, "parameters": schema}


def tool_result(job: Job, name: str, arguments: str | Mapping[str, Any]) -> str:
    """Run a tool and return its result. An error is returned too, so that the model can try again."""
    registry = {tool.__name__: tool for tool in job.tools}
    try:
        return registry[name](**(json.loads(arguments) if isinstance(arguments, str) else arguments))
    except Exception as error:
        return repr(error)


def tool_message(job: Job, call_id: str, name: str, arguments: str) -> dict[str, str]:
    """Run a tool and return its result as a message."""
    return {"role": "tool", "tool_call_id": call_id, "content": tool_result(job, name, arguments)}
