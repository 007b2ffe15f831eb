"""This adapter runs the `CodeAgent` of smolagents, which runs Python that the model writes.

It ends the model's code with a stop sequence, which the Responses API lacks.
"""

from typing import Any

from agtrace.adapters._smolagents import adapter_for, run_agent
from agtrace.adapters.protocol import Endpoint, Job


def run(job: Job, endpoint: Endpoint) -> Any:
    """Return a `CodeAgent`'s answer to the job."""
    from smolagents import CodeAgent

    return run_agent(CodeAgent, job, endpoint)


ADAPTER = adapter_for(run, {"chat": 1222, "anthropic": 1470, "gemini": 1440})
