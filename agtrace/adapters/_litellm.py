"""This module points LiteLLM at an endpoint. Some frameworks use it for the APIs that they lack."""

from agtrace.adapters.protocol import Endpoint, Limitation

LITELLM_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it loads the user's .env
}

LITELLM_REFUSALS = tuple(
    Limitation(
        name,
        f"LiteLLM refuses this `{name}` for this model",
        ["anthropic", "gemini"],
        error=rf"(?s)UnsupportedParamsError.*\b{name}\b",
    )
    for name in ("temperature", "top_p")
)

_PREFIXES = {"responses": "openai/responses/", "anthropic": "anthropic/", "gemini": "gemini/"}


def litellm_route(endpoint: Endpoint) -> tuple[str, str]:
    """Return the model's name and the base URL, as LiteLLM takes them for the endpoint's API."""
    version = "/v1beta" if endpoint.api == "gemini" else ""
    return _PREFIXES[endpoint.api] + endpoint.model, endpoint.base_url + version
