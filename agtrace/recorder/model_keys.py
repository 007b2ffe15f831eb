"""This module says which keys a replay takes away, and which it gives dummies for."""

from collections.abc import Sequence

from agtrace.cassettes.run import Run
from agtrace.intercept.guard import parse_address
from agtrace.redaction import secrets

_OTHER_PROVIDERS = (
    *("AI_GATEWAY", "AZURE", "AZURE_AI", "CEREBRAS", "CO", "CODEX", "COHERE", "DASHSCOPE", "DEEPINFRA"),
    *("DEEPSEEK", "FIREWORKS", "GOOGLE_GENERATIVE_AI", "GROQ", "LITELLM", "MISTRAL", "MOONSHOT", "NVIDIA"),
    *("OLLAMA", "OPENROUTER", "PERPLEXITY", "PERPLEXITYAI", "SAMBANOVA", "TOGETHER", "TOGETHERAI"),
    *("VOYAGE", "XAI"),
)
_MODEL_KEYS = (
    *secrets.PROVIDER_VARIABLES,
    *(f"{provider}_API_KEY" for provider in _OTHER_PROVIDERS),
    *("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
    "REPLICATE_API_TOKEN",
)
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def stored_variables(run: Run, key: str) -> list[str]:
    """Return the variables that a run lists under this key. A stranger's run may name only credentials."""
    stored = run.manifest.about.get(key)
    names = stored if isinstance(stored, list) else ()
    return [name for name in names if isinstance(name, str) and secrets.is_credential_variable(name)]


def keys_to_supply(run: Run) -> list[str]:
    """Return the variables that the recorded program needs a value for, so that it can make its clients."""
    return stored_variables(run, "credentials") or list(secrets.PROVIDER_VARIABLES)


def keys_to_withhold(run: Run, allowed: Sequence[str]) -> list[str]:
    """Return the variables that could pay for a model call: the providers' own, and this run's.

    AWS has one key for all its services, so that stays if another of them is allowed.
    """
    hosts = [parse_address(address)[0] for address in allowed]
    needs_aws = any(host.endswith(".amazonaws.com") and "bedrock" not in host for host in hosts)
    return sorted({*_MODEL_KEYS, *stored_variables(run, "model_keys")} - set(_AWS_KEYS if needs_aws else ()))
