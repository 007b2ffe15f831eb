"""This module knows each API's provider: its host, its models' names and the variables that its SDK reads."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from agtrace.adapters.protocol import ApiName, Endpoint

NO_KEY = "unused"

API_TITLES: dict[ApiName, str] = {
    "chat": "Chat Completions",
    "responses": "Responses",
    "anthropic": "Anthropic Messages",
    "gemini": "Gemini generateContent",
}


@dataclass(frozen=True)
class ModelProvider:
    """A ModelProvider is a company whose API `--api` can choose."""

    apis: tuple[ApiName, ...]
    url: str
    """Its own base URL, as its SDK takes it."""
    model_names: str
    """A pattern for the start of its own models' names."""
    scripted_name: str
    """Frameworks shape their requests by the model's name, so the scripted model goes by a real one."""
    key_variables: tuple[str, ...]
    """In the order in which its SDK looks for them."""
    url_variable: str
    overriding_variables: tuple[str, ...]
    """With these, some clients would use another server or credential than the one that they are given."""
    variable_prefixes: tuple[str, ...]
    """The variables that start with these may hold details of the user's account."""

    def hosts(self, url: str) -> bool:
        """Return whether the URL is on this provider's own API host, or on one of its regional hosts."""
        return f".{urlsplit(url).hostname}".rstrip(".").endswith(f".{urlsplit(self.url).hostname}")

    def key_variable(self) -> str:
        """Return the variable that holds the user's key or, if none does, the one to set."""
        is_set = (name for name in self.key_variables if os.environ.get(name, "").strip())
        return next(is_set, self.key_variables[-1])

    def point_at(self, endpoint: Endpoint) -> None:
        """Set this process's environment, so that a client that reads it reaches this endpoint alone."""
        withheld = {*self.key_variables, *self.overriding_variables}
        if endpoint.api_key != os.environ.get(self.key_variable(), "").strip() or endpoint.api_key == NO_KEY:
            withheld |= {name for name in os.environ if name.startswith(self.variable_prefixes)}
        for name in withheld & os.environ.keys():
            os.environ[f"WITHHELD_{name}"] = os.environ.pop(name)  # kept, so that redaction knows the value
        os.environ.update(dict.fromkeys(self.key_variables, endpoint.api_key))
        os.environ[self.url_variable] = endpoint.base_url


OPENAI = ModelProvider(
    apis=("chat", "responses"),
    url="https://api.openai.com/v1",
    model_names=r"(chat)?gpt-|o\d\b",
    scripted_name="gpt-4.1-2025-04-14",
    key_variables=("OPENAI_API_KEY",),
    url_variable="OPENAI_BASE_URL",
    overriding_variables=("OPENAI_API_BASE",),
    variable_prefixes=("OPENAI_",),
)
ANTHROPIC = ModelProvider(
    apis=("anthropic",),
    url="https://api.anthropic.com",
    model_names=r"claude-",
    scripted_name="claude-sonnet-4-6",
    key_variables=("ANTHROPIC_API_KEY",),
    url_variable="ANTHROPIC_BASE_URL",
    overriding_variables=("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    variable_prefixes=("ANTHROPIC_",),
)
GOOGLE = ModelProvider(
    apis=("gemini",),
    url="https://generativelanguage.googleapis.com",
    model_names=r"(models/)?gemini-",
    scripted_name="gemini-3.5-flash",
    key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    url_variable="GOOGLE_GEMINI_BASE_URL",
    overriding_variables=("GEMINI_API_BASE", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"),
    variable_prefixes=("GEMINI_", "GOOGLE_GENAI_"),
)
PROVIDERS = (OPENAI, ANTHROPIC, GOOGLE)


def provider_of(api: ApiName) -> ModelProvider:
    """Return the provider that defined an API."""
    return next(provider for provider in PROVIDERS if api in provider.apis)


def maker_of(model: str) -> ModelProvider | None:
    """Return the provider whose own models have names like this one, if any."""
    return next((each for each in PROVIDERS if re.match(each.model_names, model, re.IGNORECASE)), None)


def key_owner(api: ApiName, url: str) -> ModelProvider:
    """Return whose key goes to this URL: that of the provider that hosts it, or else that of the API."""
    return next((provider for provider in PROVIDERS if provider.hosts(url)), provider_of(api))
