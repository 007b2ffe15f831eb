"""This adapter runs the OpenAI Agents SDK."""

import asyncio
from typing import Any

from agtrace.adapters.protocol import Adapter, Endpoint, Job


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


async def _run(job: Job, endpoint: Endpoint) -> Any:
    from agents import Agent, ModelSettings, OpenAIResponsesModel, Runner
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key) as client:
        agent = Agent(
            name="assistant",
            instructions=job.instructions,
            model=OpenAIResponsesModel(endpoint.model, client),
            model_settings=ModelSettings(**job.sampling_as(seed=None)),
            tools=[_as_tool(tool) for tool in job.tools],
            output_type=job.output_schema and _output_type(job.output_schema),
        )
        turns: Any = job.turns()
        limit: Any = {"max_turns": job.max_steps} if job.max_steps else {}
        return (await Runner.run(agent, turns, **limit)).final_output


ADAPTER = Adapter(
    lambda job, endpoint: asyncio.run(_run(job, endpoint)),
    advice="Delete the `title` of `tool.params_json_schema` and of its properties: they repeat names.",
    packages=("openai-agents",),
    modules=("agents",),
    extra="openai-agents",
    apis=("responses",),
    environment={"OPENAI_AGENTS_DISABLE_TRACING": "1"},
)
