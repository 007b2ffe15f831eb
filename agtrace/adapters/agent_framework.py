"""This adapter runs the `Agent` of Microsoft Agent Framework."""

import asyncio
from typing import Any

from agtrace.adapters.protocol import Adapter, Endpoint, Job, Limitation, StepLimitError


def _client(endpoint: Endpoint, **settings: Any) -> Any:
    settings["model"] = endpoint.model
    if endpoint.api == "gemini":
        from agent_framework.gemini import GeminiChatClient
        from google.genai import Client

        client = Client(
            api_key=endpoint.api_key, vertexai=False, http_options={"base_url": endpoint.base_url}
        )
        return GeminiChatClient(client=client, **settings)
    settings |= {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    if endpoint.api == "anthropic":
        from agent_framework.anthropic import AnthropicClient

        return AnthropicClient(**settings)
    from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

    return (OpenAIChatCompletionClient if endpoint.api == "chat" else OpenAIChatClient)(**settings)


async def _run(job: Job, endpoint: Endpoint) -> Any:
    from agent_framework import Agent, Message, chat_middleware

    steps = iter(range(job.step_limit))

    async def within_limit(context: Any, call_next: Any) -> None:
        if next(steps, None) is None:  # at `max_iterations` it would ask once more, for a forced answer
            raise StepLimitError
        await call_next()

    client = _client(endpoint, function_invocation_configuration={"max_iterations": job.step_limit})
    options = {**job.sampling, **({"response_format": job.output_schema} if job.output_schema else {})}
    async with Agent(
        client, job.instructions, tools=list(job.tools), middleware=[chat_middleware(within_limit)]
    ) as agent:
        messages = [Message(turn["role"], [turn["content"]]) for turn in job.turns()]
        response = await agent.run(messages, options=options)
    return response.value if job.output_schema else response.messages[-1].text


ADAPTER = Adapter(
    lambda job, endpoint: asyncio.run(_run(job, endpoint)),
    packages=("agent-framework-core", "agent-framework-openai"),
    requirements=(
        *("agent-framework-core>=1.26", "agent-framework-openai>=1.18"),
        *("agent-framework-anthropic", "agent-framework-gemini"),
    ),
    own_environment=True,
    modules=("agent_framework",),
    apis=("responses", "chat", "anthropic", "gemini"),
    api_packages={
        "anthropic": ["agent-framework-anthropic", "anthropic"],
        "gemini": ["agent-framework-gemini", "google-genai"],
    },
    api_modules={
        "responses": ["agent_framework_openai", "openai.resources.responses"],
        "chat": ["agent_framework_openai", "openai.resources.chat"],
        "anthropic": ["agent_framework_anthropic"],
        "gemini": ["agent_framework_gemini"],
    },
    limitations=[
        Limitation(name, "it drops `temperature` and `top_p` on Anthropic's API", ["anthropic"], dropped=True)
        for name in ("temperature", "top_p")
    ],
    tracers=("agent_framework",),
    environment={"AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true"},
)
