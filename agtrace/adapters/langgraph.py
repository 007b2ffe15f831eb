"""This adapter runs LangChain's `create_agent`, which builds a LangGraph graph."""

from typing import Any

from agtrace.adapters.protocol import Adapter, Advice, Endpoint, Job, Limitation, StepLimitError

_MODEL_OPTIONS: dict[str, dict[str, Any]] = {
    # `stream_usage` is the default, which LangChain drops when it is given any base URL.
    # On `chat` it still sends a model to Responses if it knows that Chat Completions cannot serve it.
    "chat": {"model_provider": "openai", "stream_usage": True},
    "responses": {"model_provider": "openai", "stream_usage": True, "use_responses_api": True},
    "anthropic": {"model_provider": "anthropic"},
    "gemini": {"model_provider": "google_genai", "vertexai": False},
}


def run(job: Job, endpoint: Endpoint) -> Any:
    """Return the graph's answer to the job."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelCallLimitMiddleware
    from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
    from langchain.chat_models import init_chat_model

    options = {**_MODEL_OPTIONS[endpoint.api], **job.sampling}
    model = init_chat_model(endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key, **options)
    limit: Any = ModelCallLimitMiddleware(run_limit=job.step_limit, exit_behavior="error")
    agent: Any = create_agent(
        model,
        job.tools,
        system_prompt=job.instructions,
        response_format=job.output_schema,
        middleware=[limit],
    )
    try:
        state = agent.invoke({"messages": job.turns()})
    except ModelCallLimitExceededError:
        raise StepLimitError from None
    return state["structured_response"] if job.output_schema else state["messages"][-1].text


ADAPTER = Adapter(
    run,
    advice=[
        Advice(
            "Wrap each tool as `tool(f, parse_docstring=True)`, or its whole docstring is its description.",
            kind="tool_schema",
            removes="Args:",
            saves={"chat": 8, "responses": 8, "anthropic": 15, "gemini": 8},
        )
    ],
    packages=("langgraph", "langchain", "langchain-openai"),
    modules=("langchain.agents", "langchain.agents.middleware"),
    extra="langgraph",
    apis=("chat", "responses", "anthropic", "gemini"),
    api_packages={"anthropic": ["langchain-anthropic"], "gemini": ["langchain-google-genai"]},
    api_modules={
        "chat": ["langchain_openai"],
        "responses": ["langchain_openai"],
        "anthropic": ["langchain_anthropic"],
        "gemini": ["langchain_google_genai"],
    },
    limitations=[
        Limitation(
            "seed",
            "LangChain sends some models to the Responses API, which takes no seed",
            ["chat"],
            error="unexpected keyword argument 'seed'",
        )
    ],
    environment={"LANGSMITH_TRACING_V2": "false", "LANGSMITH_GATEWAY": "false"},
)
