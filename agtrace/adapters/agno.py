"""This adapter runs Agno's `Agent`."""

from typing import Any

from agtrace.adapters.protocol import MAX_STEPS, Adapter, Endpoint, Job


def run(job: Job, endpoint: Endpoint) -> Any:
    """Return Agno's answer to the job."""
    from agno.agent import Agent
    from agno.models.message import Message
    from agno.models.openai import OpenAIResponses
    from agno.run.base import RunStatus

    steps = iter(range(job.max_steps or MAX_STEPS))

    class Model(OpenAIResponses):  # Agno has no step limit: past `tool_call_limit` it goes on asking
        def invoke(self, *arguments: Any, **keywords: Any) -> Any:
            if next(steps, None) is None:
                raise RuntimeError("no answer within the step limit")
            return super().invoke(*arguments, **keywords)

    sampling = job.sampling_as(max_tokens="max_output_tokens", seed=None)
    model = Model(endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key, **sampling)
    agent = Agent(
        model=model, instructions=job.instructions, tools=list(job.tools), output_schema=job.output_schema
    )
    result = agent.run([Message(**turn) for turn in job.turns()])
    # Agno raises nothing: it returns an error, or text that does not fit the schema, as the answer.
    if result.status != RunStatus.completed:
        raise RuntimeError(result.content)
    return job.output_schema.model_validate(result.content) if job.output_schema else result.content


ADAPTER = Adapter(
    run,
    advice="It adds no prompt of its own while `markdown` and `add_datetime_to_context` stay off.",
    packages=("agno",),
    modules=("agno.agent", "agno.models.openai"),
    extra="agno",
    apis=("responses",),
    environment={"AGNO_TELEMETRY": "false"},
)
