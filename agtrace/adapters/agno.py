"""This adapter runs Agno's `Agent`."""

from typing import Any

from agtrace.adapters.protocol import Adapter, Advice, Endpoint, Job, StepLimitError


def _model(job: Job, endpoint: Endpoint) -> Any:
    name, url, key = endpoint.model, endpoint.base_url, endpoint.api_key
    if endpoint.api == "anthropic":
        from agno.models.anthropic import Claude

        return Claude(name, api_key=key, client_params={"base_url": url}, **job.sampling)
    if endpoint.api == "gemini":
        from agno.models.google import Gemini

        sampling = job.sampling_as(max_tokens="max_output_tokens")
        return Gemini(name, api_key=key, client_params={"http_options": {"base_url": url}}, **sampling)
    from agno.models.openai import OpenAIChat, OpenAIResponses

    if endpoint.api == "chat":
        sampling = job.sampling_as(max_tokens="max_completion_tokens")
        return OpenAIChat(name, base_url=url, api_key=key, **sampling)
    return OpenAIResponses(name, base_url=url, api_key=key, **job.sampling_as(max_tokens="max_output_tokens"))


def run(job: Job, endpoint: Endpoint) -> Any:
    """Return Agno's answer to the job."""
    from agno.agent import Agent
    from agno.models.message import Message
    from agno.run.base import RunStatus

    model = _model(job, endpoint)
    invoke, steps = model.invoke, 0

    def invoke_within_limit(*arguments: Any, **keywords: Any) -> Any:
        nonlocal steps
        if (steps := steps + 1) > job.step_limit:
            raise StepLimitError
        return invoke(*arguments, **keywords)

    model.invoke = invoke_within_limit  # Agno has no step limit: past `tool_call_limit` it goes on asking
    agent = Agent(
        model=model, instructions=job.instructions, tools=list(job.tools), output_schema=job.output_schema
    )
    result = agent.run([Message(**turn) for turn in job.turns()])
    # Agno raises nothing: it returns an error, or text that does not fit the schema, as the answer.
    if result.status != RunStatus.completed:
        raise StepLimitError if steps > job.step_limit else RuntimeError(result.content)
    return job.output_schema.model_validate(result.content) if job.output_schema else result.content


ADAPTER = Adapter(
    run,
    advice=[
        Advice(
            "Drop the sentence that it adds for Claude with "
            "`agent.model.get_system_message_for_model = lambda tools: None`.",
            kind="instructions",
            removes="Do not reflect on the quality",
            saves={"anthropic": 15},
        )
    ],
    packages=("agno",),
    modules=("agno.agent",),
    extra="agno",
    apis=("responses", "chat", "anthropic", "gemini"),
    api_packages={"anthropic": ["anthropic"], "gemini": ["google-genai"]},
    api_modules={
        "responses": ["agno.models.openai"],
        "chat": ["agno.models.openai"],
        "anthropic": ["agno.models.anthropic"],
        "gemini": ["agno.models.google"],
    },
    limitations=(),
    environment={"AGNO_TELEMETRY": "false", "GOOGLE_GENAI_USE_VERTEXAI": "false"},
)
