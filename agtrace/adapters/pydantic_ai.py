"""This adapter runs Pydantic AI's `Agent`."""

import asyncio
from pkgutil import resolve_name
from typing import Any

from agtrace.adapters.protocol import Adapter, Advice, Endpoint, Job, StepLimitError


def _model(job: Job, endpoint: Endpoint) -> Any:
    where: Any = {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    settings: Any = dict(job.sampling)
    if endpoint.api == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(endpoint.model, provider=AnthropicProvider(**where), settings=settings)
    if endpoint.api == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(endpoint.model, provider=GoogleProvider(**where), settings=settings)
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model_class = OpenAIChatModel if endpoint.api == "chat" else OpenAIResponsesModel
    return model_class(endpoint.model, provider=OpenAIProvider(**where), settings=settings)


async def _run(job: Job, endpoint: Endpoint) -> Any:
    from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, UsageLimitExceeded, UsageLimits

    agent = Agent(
        _model(job, endpoint),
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
    limits = UsageLimits(request_limit=(job.max_steps or 50) if job.revision == 1 else job.step_limit)
    async with agent:
        try:
            return (await agent.run(job.prompt, message_history=history, usage_limits=limits)).output
        except UsageLimitExceeded:
            raise StepLimitError from None


ADAPTER = Adapter(
    lambda job, endpoint: asyncio.run(_run(job, endpoint)),
    advice=[
        Advice(
            'Pass `model_settings={"framing_announcement": "when_needed"}` to drop its note on system tags. '
            "Its makers found that Claude Sonnet 4.6 keeps to instructions better with the note.",
            kind="instructions",
            removes="Mid-conversation system messages",
            saves={"anthropic": 226},
        ),
        Advice(
            "From Gemini 3 on, pass `output_type=NativeOutput(Schema)`, so that the schema is not a tool.",
            kind="tool_schema",
            removes="final_result",
            saves={"gemini": 45},
        ),
    ],
    packages=("pydantic-ai-slim",),
    extra="pydantic-ai",
    apis=("responses", "chat", "anthropic", "gemini"),
    api_packages={"anthropic": ["anthropic"], "gemini": ["google-genai"]},
    api_modules={
        "responses": ["pydantic_ai.models.openai", "pydantic_ai.providers.openai"],
        "chat": ["pydantic_ai.models.openai", "pydantic_ai.providers.openai"],
        "anthropic": ["pydantic_ai.models.anthropic", "pydantic_ai.providers.anthropic"],
        "gemini": ["pydantic_ai.models.google", "pydantic_ai.providers.google"],
    },
    limitations=(),
    revision=2,
    tracers=("pydantic-ai",),
    start_tracing=lambda: resolve_name("pydantic_ai:Agent").instrument_all(
        resolve_name("pydantic_ai:InstrumentationSettings")(include_content=False)
    ),
    environment={"PYDANTIC_AI_NO_VERSION_CHECK": "1", "PYDANTIC_AI_NO_BANNER": "1"},
)
