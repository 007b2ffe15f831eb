"""This adapter runs AutoGen's `AssistantAgent`.

AutoGen has no client for the Responses API, and reaches Gemini only through Chat Completions.
"""

import asyncio
import functools
import re
from collections.abc import Callable
from typing import Annotated, Any, get_origin, get_type_hints

from agtrace.adapters.protocol import Adapter, Advice, Endpoint, Job, Limitation, StepLimitError

_UNKNOWN_MODEL: Any = {
    "family": "unknown",
    **dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), True),
}
_CLOSING_WORD = re.compile(r"""[*`"']*\bTERMINATE\b[*`"'.!]*\s*\Z""")


def _openai_client(job: Job, endpoint: Endpoint) -> Any:
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    settings: Any = {"model": endpoint.model, "base_url": endpoint.base_url, "api_key": endpoint.api_key}
    settings |= job.sampling_as(max_tokens="max_completion_tokens")
    try:
        return OpenAIChatCompletionClient(**settings)
    except ValueError:  # it must be told about any model that is not in its own table
        return OpenAIChatCompletionClient(model_info=_UNKNOWN_MODEL, **settings)


def _anthropic_client(job: Job, endpoint: Endpoint) -> Any:
    from anthropic import AsyncAnthropic
    from autogen_ext.models.anthropic import BaseAnthropicChatCompletionClient

    # AutoGen always sends a temperature. Today's SDK takes one only in `extra_body`, and today's version of
    # the API refuses it, so this asks for the version that AutoGen was written for.
    headers = {"anthropic-version": "2023-06-01"}
    sdk: Any = AsyncAnthropic(base_url=endpoint.base_url, api_key=endpoint.api_key, default_headers=headers)
    create = sdk.messages.create

    def create_with_sampling(**request: Any) -> Any:
        sampling = {name: request.pop(name) for name in ("temperature", "top_p") if name in request}
        return create(**request, extra_body=sampling)

    sdk.messages.create = create_with_sampling
    settings = {"model": endpoint.model, **job.sampling}
    try:
        return BaseAnthropicChatCompletionClient(sdk, create_args=settings)
    except ValueError:
        return BaseAnthropicChatCompletionClient(sdk, create_args=settings, model_info=_UNKNOWN_MODEL)


def _with_plain_hints(tool: Callable[..., str]) -> Callable[..., str]:
    """AutoGen takes only a description inside `Annotated`, and raises on pydantic's `Field` or a bound."""
    hints = get_type_hints(tool, include_extras=True)
    for name, hint in hints.items():
        if get_origin(hint) is Annotated and not isinstance(hint.__metadata__[0], str):
            described = filter(None, (getattr(extra, "description", None) for extra in hint.__metadata__))
            hints[name] = Annotated[hint.__origin__, next(described, name)]
    plain = functools.wraps(tool)(lambda **arguments: tool(**arguments))
    plain.__annotations__ = hints
    return plain


async def _run(job: Job, endpoint: Endpoint) -> Any:
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.messages import ToolCallSummaryMessage
    from autogen_core.model_context import UnboundedChatCompletionContext
    from autogen_core.models import AssistantMessage, UserMessage
    from autogen_core.tools import FunctionTool

    client = (_anthropic_client if endpoint.api == "anthropic" else _openai_client)(job, endpoint)
    kinds: dict[str, Any] = {"user": UserMessage, "assistant": AssistantMessage}
    history = [kinds[turn.role](content=turn.text, source=turn.role) for turn in job.history]
    instructions: dict[str, Any] = {"system_message": job.instructions} if job.instructions else {}
    strict = bool(job.output_schema)  # it can send only strict tools with an output schema
    agent = AssistantAgent(
        "assistant",
        client,
        tools=[
            FunctionTool(_with_plain_hints(tool), tool.__doc__ or "", strict=strict) for tool in job.tools
        ],
        model_context=UnboundedChatCompletionContext(history),
        output_content_type=job.output_schema,
        # By default it stops after one round of tools, and returns their output in place of an answer.
        max_tool_iterations=1 if job.revision == 1 else job.step_limit,
        reflect_on_tool_use=False,  # that would be one call past the limit
        **instructions,
    )
    try:
        last: Any = (await agent.run(task=job.prompt)).messages[-1]
    finally:
        await client.close()
    if job.revision == 1:
        return last.content
    if isinstance(last, ToolCallSummaryMessage):
        raise StepLimitError
    # Its default prompt, which instructions replace, asks for a closing word that is no part of the answer.
    closing = None if job.instructions or job.output_schema else _CLOSING_WORD.search(last.content)
    return last.content[: closing.start()].rstrip() if closing else last.content


ADAPTER = Adapter(
    lambda job, endpoint: asyncio.run(_run(job, endpoint)),
    advice=[
        Advice(
            "If you give it no instructions, pass `system_message=None` to drop its own.",
            kind="instructions",
            removes="Reply with TERMINATE",
            saves={"chat": 24, "anthropic": 26},
        )
    ],
    packages=("autogen-agentchat", "autogen-ext", "tiktoken"),
    modules=("autogen_agentchat.agents",),
    extra="autogen",
    apis=("chat", "anthropic"),
    api_packages={"anthropic": ["anthropic"]},
    api_modules={"chat": ["autogen_ext.models.openai"], "anthropic": ["autogen_ext.models.anthropic"]},
    limitations=[
        Limitation("output_schema", "its client for Anthropic takes no output schema", ["anthropic"]),
        Limitation(
            "output_schema",
            "it takes no tool with an optional argument, if there is an output schema",
            ["chat"],
            error="Strict mode is enabled",
        ),
    ],
    tracers=("autogen-core",),
    revision=2,
)
