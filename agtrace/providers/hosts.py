"""This module names the provider behind a URL, in OpenTelemetry's words (`gen_ai.provider.name`)."""

import functools
import re

from agtrace.startup_cost import compile_on_use

_PROVIDERS = {
    "openai.com": "openai",
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "ai.azure.com": "azure.ai.inference",
    "anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "amazonaws.com": "aws.bedrock",
    "api.aws": "aws.bedrock",
    "cohere.com": "cohere",
    "cohere.ai": "cohere",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
    # The conventions have no name for these, and allow one's own.
    "cerebras.ai": "cerebras",
    "fireworks.ai": "fireworks",
    "huggingface.co": "huggingface",
    "openrouter.ai": "openrouter",
    "together.ai": "together",
    "together.xyz": "together",
    "voyageai.com": "voyageai",
}
_KNOWN_HOST = compile_on_use(rf"\w+://(?:[^/?#]*[.@-])??({'|'.join(map(re.escape, _PROVIDERS))})(?:[:/]|$)")
# Providers also run storage, sign-in and telemetry under their domains, so a domain alone is not enough.
_MODEL_HOST = compile_on_use(
    r"""(?x)
      (.+\.)?api\.(openai|anthropic|cohere|deepseek|groq|voyageai)\.com
    | api\.(deepgram|assemblyai|replicate|deepinfra)\.com | api\.(stability|jina|moonshot|sambanova|z)\.ai
    | (.+\.)?api\.(cohere|mistral|perplexity|x|cerebras|fireworks|together)\.ai
    | api\.(together\.xyz|elevenlabs\.io|minimax\.io) | openrouter\.ai
    | codestral\.mistral\.ai | (queue\.)?fal\.run
    | (router|api-inference)\.huggingface\.co | .+\.endpoints\.huggingface\.cloud
    | .+\.(openai|cognitiveservices|ai)\.azure\.com
    | (generativelanguage|(.+-)?aiplatform|aiplatform\..+\.rep|claude)\.googleapis\.com
    | (.+\.)?(bedrock-(runtime|agent-runtime|mantle)|runtime\.sagemaker|aws-external-anthropic)
      [.-].*(amazonaws\.com|api\.aws)
    """
)


@functools.lru_cache(256)
def known_provider(url: str) -> str | None:
    """Return the provider that owns the URL's domain, or None."""
    found = _KNOWN_HOST.match(url.lower())
    return _PROVIDERS[found[1]] if found else None


def serves_models(host: str) -> bool:
    """Return whether a host name is that of a model provider's API, where most requests are paid for."""
    return bool(_MODEL_HOST.fullmatch(host.lower()))
