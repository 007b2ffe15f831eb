"""This adapter runs the `LlmAgent` of Google's Agent Development Kit, with ADK's own model classes."""

import asyncio
from typing import Any

from agtrace.adapters.protocol import Adapter, Advice, Endpoint, Job, Limitation, StepLimitError

_NAME = "assistant"
_DROPS_SAMPLING = "it drops `temperature` and `top_p` with version 2 of Anthropic's SDK"


def _model(endpoint: Endpoint) -> Any:
    access: dict[str, Any] = {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    if endpoint.api == "gemini":
        from google.adk.models import Gemini

        client = {"api_key": endpoint.api_key, "vertexai": False}
        return Gemini(model=endpoint.model, base_url=endpoint.base_url, client_kwargs=client)
    if endpoint.api == "anthropic":
        from anthropic import AsyncAnthropic
        from google.adk.models.anthropic_llm import AnthropicLlm

        return AnthropicLlm(model=endpoint.model, client=AsyncAnthropic(**access))
    from google.adk.integrations.openai import OpenAILlm, OpenAIResponsesLlm

    return (OpenAILlm if endpoint.api == "chat" else OpenAIResponsesLlm)(model=endpoint.model, **access)


async def _run(job: Job, endpoint: Endpoint) -> Any:
    from google.adk.agents import LlmAgent, RunConfig
    from google.adk.agents.invocation_context import LlmCallsLimitExceededError
    from google.adk.events import Event
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    agent = LlmAgent(
        name=_NAME,
        model=_model(endpoint),
        instruction=lambda context: job.instructions or "",  # in a string, ADK would fill in each {name}
        tools=list(job.tools),
        output_schema=job.output_schema,
        generate_content_config=types.GenerateContentConfig(
            **job.sampling_as(max_tokens="max_output_tokens")
        ),
    )
    async with InMemoryRunner(agent) as runner:
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
        for turn in job.history:
            author, role = ("user", "user") if turn.role == "user" else (_NAME, "model")
            content = types.Content(role=role, parts=[types.Part(text=turn.text)])
            await runner.session_service.append_event(session, Event(author=author, content=content))
        events = runner.run_async(
            user_id="user",
            session_id=session.id,
            new_message=types.Content(role="user", parts=[types.Part(text=job.prompt)]),
            run_config=RunConfig(max_llm_calls=job.step_limit),
        )
        try:
            last = [event async for event in events if event.is_final_response()][-1]
        except LlmCallsLimitExceededError:
            raise StepLimitError from None
    parts = (last.content and last.content.parts) or []
    if last.error_code and not parts:
        raise RuntimeError(f"{last.error_code}: {last.error_message}")
    text = "".join(part.text for part in parts if part.text and not part.thought)
    return job.output_schema.model_validate_json(text) if job.output_schema else text


ADAPTER = Adapter(
    lambda job, endpoint: asyncio.run(_run(job, endpoint)),
    advice=[
        Advice(
            "A lone agent needs no line about its name. Drop it with `before_model_callback=lambda "
            'callback_context, llm_request: setattr(c := llm_request.config, "system_instruction", '
            're.sub(r"\\s*You are an agent. Your internal name is .*", "", c.system_instruction) or None)`.',
            kind="instructions",
            removes="internal name",
            saves={"chat": 12, "responses": 12, "anthropic": 13, "gemini": 13},
        )
    ],
    packages=("google-adk", "google-genai"),
    requirements=("google-adk[openai]>=2.17", "anthropic>=0.78"),
    own_environment=True,
    modules=("google.adk.agents.llm_agent", "google.adk.runners"),
    apis=("chat", "responses", "anthropic", "gemini"),  # not Gemini first, so that it meets the others' model
    api_packages={"anthropic": ["anthropic"]},
    api_modules={
        "chat": ["openai.resources.chat"],
        "responses": ["openai.resources.responses"],
        "anthropic": ["google.adk.models.anthropic_llm"],
        "gemini": ["google.adk.models.google_llm"],
    },
    limitations=[
        Limitation("seed", "it drops the seed on Chat Completions", ["chat"], dropped=True),
        Limitation("temperature", _DROPS_SAMPLING, ["anthropic"], dropped=True),
        Limitation("top_p", _DROPS_SAMPLING, ["anthropic"], dropped=True),
    ],
    tracers=("gcp.vertex.agent",),
    environment={"ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "false"},
)
