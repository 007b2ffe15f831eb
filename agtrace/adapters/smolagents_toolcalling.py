"""This adapter runs the `ToolCallingAgent` of smolagents."""

from typing import Any

from agtrace.adapters._smolagents import adapter_for, run_agent
from agtrace.adapters.protocol import Endpoint, Job


def run(job: Job, endpoint: Endpoint) -> Any:
    """Return a `ToolCallingAgent`'s answer to the job."""
    from smolagents import ToolCallingAgent

    return run_agent(ToolCallingAgent, job, endpoint)


ADAPTER = adapter_for(run, {"chat": 354, "responses": 354, "anthropic": 438, "gemini": 432})
