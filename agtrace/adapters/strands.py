"""This adapter runs the `Agent` of Strands Agents."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

from agtrace.adapters.protocol import Adapter, Advice, Endpoint, Job, Limitation, StepLimitError
from agtrace.adapters.tool_use import tool_schema


def _model(job: Job, endpoint: Endpoint) -> Any:
    from strands import models

    access: dict[str, Any] = {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    settings: dict[str, Any] = {"params": job.sampling_as(max_tokens="max_output_tokens")}
    match endpoint.api:
        case "chat":
            kind, settings = (
                models.OpenAIModel,
                {"params": job.sampling_as(max_tokens="max_completion_tokens")},
            )
        case "responses":
            kind = models.OpenAIResponsesModel
        case "anthropic":
            kind, settings = models.AnthropicModel, {"params": dict(job.sampling)}
        case "gemini":
            kind = models.GeminiModel
            access |= {"vertexai": False, "http_options": {"base_url": access.pop("base_url")}}
    return kind(model_id=endpoint.model, client_args=access, **settings)


def _as_tool(function: Callable[..., str]) -> Any:
    from strands import tool

    try:
        return tool(function)
    except NotImplementedError:  # it takes no pydantic `Field` in a hint, but it takes a finished schema
        hints, signature = get_type_hints(function), inspect.signature(function)
    plain: Any = functools.wraps(function)(lambda **arguments: function(**arguments))
    parameters = [
        each.replace(annotation=hints.get(name, Any)) for name, each in signature.parameters.items()
    ]
    plain.__annotations__, plain.__signature__ = hints, signature.replace(parameters=parameters)
    return tool(plain, inputSchema={"json": tool_schema(function)["parameters"]})


def run(job: Job, endpoint: Endpoint) -> Any:
    """Return Strands' answer to the job."""
    from strands import Agent

    agent = Agent(
        _model(job, endpoint),
        messages=[{"role": turn.role, "content": [{"text": turn.text}]} for turn in job.history],
        tools=list(map(_as_tool, job.tools)),
        system_prompt=job.instructions,
        callback_handler=None,
    )
    result = agent(job.prompt, structured_output_model=job.output_schema, limits={"turns": job.step_limit})
    if result.stop_reason == "limit_turns":
        raise StepLimitError
    return result.structured_output or "".join(block.get("text", "") for block in result.message["content"])


ADAPTER = Adapter(
    run,
    advice=[
        Advice(
            "Shorten the description of its tool for a typed answer with "
            "`agent.hooks.add_callback(BeforeModelCallEvent, lambda event: [tool.tool_spec.update("
            'description="Answer, last of all.") for tool in agent.tool_registry.dynamic_tools.values()])`.',
            kind="tool_schema",
            removes="This StructuredOutputTool",
            saves={"chat": 29, "responses": 29, "anthropic": 35, "gemini": 29},
        )
    ],
    packages=("strands-agents",),
    requirements=("strands-agents[anthropic,gemini,openai]>=1.72",),
    own_environment=True,
    modules=("strands",),
    apis=("chat", "responses", "anthropic", "gemini"),
    api_packages={"anthropic": ["anthropic"], "gemini": ["google-genai"]},
    api_modules={
        "chat": ["strands.models.openai", "openai.resources.chat"],
        "responses": ["strands.models.openai_responses", "openai.resources.responses"],
        "anthropic": ["strands.models.anthropic"],
        "gemini": ["strands.models.gemini"],
    },
    limitations=[
        Limitation(
            name, "it fails on `temperature` or `top_p` with version 2 of Anthropic's SDK", ["anthropic"]
        )
        for name in ("temperature", "top_p")
    ],
    tracers=("strands.telemetry.tracer",),
    environment={"AWS_EC2_METADATA_DISABLED": "true"},
)
