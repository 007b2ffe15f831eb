"""This adapter runs one CrewAI `Agent` by its `kickoff`, which unlike a `Crew` takes a conversation."""

from typing import Any

from agtrace.adapters.protocol import Adapter, Advice, Endpoint, Job, StepLimitError


def _model(job: Job, endpoint: Endpoint) -> Any:
    from crewai import LLM

    address = {"base_url": endpoint.base_url}
    settings: dict[str, Any]
    match endpoint.api:
        case "anthropic":
            settings = {"provider": "anthropic", **address, **job.sampling}
        case "gemini":
            settings = {"provider": "gemini", "client_params": {"http_options": address}}
            settings |= job.sampling_as(max_tokens="max_output_tokens")
        case api:
            settings = {"provider": "openai", "api": "completions" if api == "chat" else api, **address}
            settings |= job.sampling_as(max_tokens="max_completion_tokens")
    return LLM(endpoint.model, api_key=endpoint.api_key, **settings)


def run(job: Job, endpoint: Endpoint) -> Any:
    """Return CrewAI's answer to the job."""
    from crewai import Agent
    from crewai.tools import tool

    model = _model(job, endpoint)
    call, steps = model.call, iter(range(job.step_limit))

    def call_within_limit(*arguments: Any, **keywords: Any) -> Any:
        if next(steps, None) is None:
            raise StepLimitError
        return call(*arguments, **keywords)

    vars(model)["call"] = call_within_limit  # at `max_iter` CrewAI would ask once more, for a forced answer
    agent = Agent(
        # CrewAI requires all three, and writes its system prompt around them.
        role="an assistant",
        goal="Help the user.",
        backstory=job.instructions or "",
        llm=model,
        tools=list(map(tool, job.tools)),
        max_iter=job.step_limit,
    )
    result = agent.kickoff(job.turns(), response_format=job.output_schema)
    if job.output_schema:  # it returns text that does not fit the schema as the answer
        return result.pydantic or job.output_schema.model_validate_json(result.raw)
    return result.raw


ADAPTER = Adapter(
    run,
    advice=[
        Advice(
            'Pass `system_template="{backstory}", prompt_template="{input}"` to send only your own words. '
            "They then go in one user message, and the model must have native tool calls.",
            kind="instructions",
            removes="personal goal",
            saves={"chat": 18, "responses": 22, "anthropic": 20, "gemini": 19},
        )
    ],
    packages=("crewai",),
    requirements=("crewai[anthropic,google-genai]>=1.15",),
    own_environment=True,
    modules=("crewai", "crewai.tools"),
    apis=("chat", "responses", "anthropic", "gemini"),
    api_packages={"anthropic": ["anthropic"], "gemini": ["google-genai"]},
    api_modules={
        "chat": ["crewai.llms.providers.openai.completion", "openai.resources.chat"],
        "responses": ["crewai.llms.providers.openai.completion", "openai.resources.responses"],
        "anthropic": ["crewai.llms.providers.anthropic.completion"],
        "gemini": ["crewai.llms.providers.gemini.completion"],
    },
    limitations=(),
    environment={
        "CREWAI_DISABLE_TELEMETRY": "true",
        "CREWAI_TRACING_ENABLED": "false",
        "CREWAI_DISABLE_VERSION_CHECK": "true",
        "PYTHON_DOTENV_DISABLED": "1",  # or its import loads the keys of any .env above its own folder
    },
    storage_variables=("CREWAI_STORAGE_DIR",),
)
