"""This adapter runs Pydantic AI's `Agent`."""

import asyncio
from pkgutil import resolve_name
from typing import Any

from agtrace.adapters.protocol import Adapter, Endpoint, Job


async def _run(job: Job, endpoint: Endpoint) -> Any:
    from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, UsageLimits
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=endpoint.base_url, api_key=endpoint.api_key)
    settings: Any = job.sampling_as(seed=None)
    agent = Agent(
        OpenAIResponsesModel(endpoint.model, provider=provider, settings=settings),
        instructions=job.instructions,
        tools=job.tools,
        output_type=job.output_schema or str,
    )
    history = [
        ModelRequest.user_text_prompt(turn.text)
        if turn.role == "user"
        else ModelResponse([TextPart(turn.text)])
        for turn in job.history
    ]
    limits = UsageLimits(request_limit=job.max_steps) if job.max_steps else None
    async with agent:
        return (await agent.run(job.prompt, message_history=history, usage_limits=limits)).output


ADAPTER = Adapter(
    lambda job, endpoint: asyncio.run(_run(job, endpoint)),
    advice="Pass `output_type=ToolOutput(Schema, description=yours)` to replace its output tool's wording.",
    packages=("pydantic-ai-slim",),
    modules=("pydantic_ai.models.openai", "pydantic_ai.providers.openai"),
    extra="pydantic-ai",
    apis=("responses",),
    tracers=("pydantic-ai",),
    start_tracing=lambda: resolve_name("pydantic_ai:Agent").instrument_all(
        resolve_name("pydantic_ai:InstrumentationSettings")(include_content=False)
    ),
    environment={"PYDANTIC_AI_NO_VERSION_CHECK": "1", "PYDANTIC_AI_NO_BANNER": "1"},
)
