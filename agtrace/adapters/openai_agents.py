"""This adapter runs the OpenAI Agents SDK."""

import asyncio
from typing import Any

from agtrace.adapters._litellm import LITELLM_ENVIRONMENT, LITELLM_REFUSALS, litellm_route
from agtrace.adapters.protocol import Adapter, Advice, Endpoint, Job, StepLimitError


def _as_tool(function: Any) -> Any:
    from agents import UserError, function_tool

    try:
        return function_tool(function)
    except UserError:  # a strict schema cannot hold an open dictionary
        return function_tool(function, strict_mode=False)


def _output_type(model: Any) -> Any:
    from agents import AgentOutputSchema, UserError

    try:
        return AgentOutputSchema(model)
    except UserError:
        return AgentOutputSchema(model, strict_json_schema=False)


def _model(endpoint: Endpoint, client: Any) -> Any:
    from agents import OpenAIChatCompletionsModel, OpenAIResponsesModel

    if endpoint.api == "responses":
        return OpenAIResponsesModel(endpoint.model, client)
    if endpoint.api == "chat":
        return OpenAIChatCompletionsModel(endpoint.model, client)
    from agents.extensions.models.litellm_model import LitellmModel

    return LitellmModel(*litellm_route(endpoint), endpoint.api_key)


async def _run(job: Job, endpoint: Endpoint) -> Any:
    from agents import Agent, MaxTurnsExceeded, ModelSettings, Runner
    from openai import AsyncOpenAI

    # It has no setting for a seed, and its `max_tokens` goes under a name that reasoning models refuse.
    sampling = dict(job.sampling)
    if endpoint.api == "chat":
        sampling = job.sampling_as(max_tokens="max_completion_tokens")
    extra: Any = {name: sampling.pop(name) for name in ("seed", "max_completion_tokens") if name in sampling}
    async with AsyncOpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key) as client:
        agent = Agent(
            name="assistant",
            instructions=job.instructions,
            model=_model(endpoint, client),
            model_settings=ModelSettings(**sampling, extra_args=extra or None),
            tools=[_as_tool(tool) for tool in job.tools],
            output_type=job.output_schema and _output_type(job.output_schema),
        )
        turns: Any = job.turns()
        limit = (job.max_steps or 10) if job.revision == 1 else job.step_limit
        try:
            return (await Runner.run(agent, turns, max_turns=limit)).final_output
        except MaxTurnsExceeded:
            raise StepLimitError from None


ADAPTER = Adapter(
    lambda job, endpoint: asyncio.run(_run(job, endpoint)),
    advice=[
        Advice(
            "Delete the `title` of each `tool.params_json_schema` and of its properties: they repeat names.",
            kind="tool_schema",
            removes="_args",
            saves={"responses": 19, "chat": 19},
        )
    ],
    packages=("openai-agents",),
    modules=("agents",),
    extra="openai-agents",
    apis=("responses", "chat", "anthropic", "gemini"),
    api_packages={"anthropic": ["litellm"], "gemini": ["litellm"]},
    api_modules={
        "anthropic": ["agents.extensions.models.litellm_model"],
        "gemini": ["agents.extensions.models.litellm_model"],
    },
    limitations=LITELLM_REFUSALS,
    environment={"OPENAI_AGENTS_DISABLE_TRACING": "1", **LITELLM_ENVIRONMENT},
    revision=2,
)
