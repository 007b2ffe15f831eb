"""This adapter runs AutoGen's `AssistantAgent`."""

import asyncio
from typing import Any

from agtrace.adapters.protocol import Adapter, Endpoint, Job, UnsupportedError

_CAPABILITIES = ("vision", "function_calling", "json_output", "structured_output")


def _strict_tool(function: Any) -> Any:
    """Return a function as a strict tool, the only kind that AutoGen can send with an output schema."""
    from autogen_core.tools import FunctionTool

    tool = FunctionTool(function, function.__doc__ or "", strict=True)
    try:
        _ = tool.schema
    except ValueError:
        raise UnsupportedError("with an output schema, it takes no tool with an optional argument") from None
    return tool


async def _run(job: Job, endpoint: Endpoint) -> Any:
    from autogen_agentchat.agents import AssistantAgent
    from autogen_core.model_context import UnboundedChatCompletionContext
    from autogen_core.models import AssistantMessage, UserMessage
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    settings: Any = {"model": endpoint.model, "base_url": endpoint.base_url, "api_key": endpoint.api_key}
    settings |= job.sampling_as(max_tokens="max_completion_tokens")
    try:
        client = OpenAIChatCompletionClient(**settings)
    except ValueError:  # it must be told about any model that is not in its own table
        model_info: Any = {"family": "unknown", **dict.fromkeys(_CAPABILITIES, True)}
        client = OpenAIChatCompletionClient(model_info=model_info, **settings)
    kinds: dict[str, Any] = {"user": UserMessage, "assistant": AssistantMessage}
    history = [kinds[turn.role](content=turn.text, source=turn.role) for turn in job.history]
    instructions: dict[str, Any] = {"system_message": job.instructions} if job.instructions else {}
    agent = AssistantAgent(
        "assistant",
        client,
        tools=list(map(_strict_tool, job.tools) if job.output_schema else job.tools),
        model_context=UnboundedChatCompletionContext(history),
        output_content_type=job.output_schema,
        **instructions,
    )
    try:
        last: Any = (await agent.run(task=job.prompt)).messages[-1]
        return last.content
    finally:
        await client.close()


ADAPTER = Adapter(
    lambda job, endpoint: asyncio.run(_run(job, endpoint)),
    advice="Pass `system_message=None` to drop its prompt; `reflect_on_tool_use=True` adds the answer call.",
    packages=("autogen-agentchat", "autogen-ext", "tiktoken"),
    modules=("autogen_agentchat.agents", "autogen_ext.models.openai"),
    extra="autogen",
    tracers=("autogen-core",),
)
