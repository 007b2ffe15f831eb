"""This adapter asks the model with no framework. The others are measured against it.

It uses the openai SDK for OpenAI's two APIs, and plain HTTP for the others, so it needs nothing installed.
"""

from typing import Any

from agtrace.adapters._base import anthropic, chat, gemini, responses
from agtrace.adapters.protocol import Adapter, Endpoint, Job

_AGENTS = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini}


def run(job: Job, endpoint: Endpoint) -> Any:
    """Ask the model and run its tool calls until it answers, and return the answer."""
    text = _AGENTS[endpoint.api].final_text(job, endpoint)
    return job.output_schema.model_validate_json(text) if job.output_schema and text else text


ADAPTER = Adapter(
    run,
    baseline=True,
    apis=("chat", "responses", "anthropic", "gemini"),
    api_modules={
        "chat": ["openai.resources.chat"],
        "responses": ["openai.resources.responses"],
        "anthropic": ["httpx2"],
        "gemini": ["httpx2"],
    },
    limitations=(),
)
