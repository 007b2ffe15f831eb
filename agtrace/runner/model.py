"""This module says which model answers a task, and how it is sampled."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from agtrace.adapters.protocol import SAMPLING, Adapter, ApiName, Endpoint
from agtrace.billing.prices import Prices, call_cost
from agtrace.errors import InputError, UsageError
from agtrace.providers.reply import Usage
from agtrace.runner.model_providers import (
    API_TITLES,
    NO_KEY,
    OPENAI,
    PROVIDERS,
    ModelProvider,
    key_owner,
    maker_of,
    provider_of,
)

SCRIPTED_NAME = OPENAI.scripted_name


@dataclass(frozen=True)
class Model:
    """A Model is the endpoint that frameworks are pointed at, with the settings that they get.

    As the options give it, it may allow several APIs. `for_adapter` settles on one for a run.
    """

    endpoint: Endpoint | None = None
    """None for the scripted model."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    apis: tuple[ApiName, ...] = tuple(API_TITLES)
    """The APIs on which it may be asked."""
    revision: int | None = None
    """The `Adapter.revision` of the run that is replayed or carried on. None means today's."""
    scripted_name: str = ""
    """The name that the scripted model goes by, if not the usual one for its API."""

    @property
    def api(self) -> ApiName:
        """Return the API on which it is asked."""
        return self.apis[0]

    def for_adapter(self, adapter: Adapter) -> "Model":
        """Return this model on the first of the adapter's APIs that it allows, or else on its own first."""
        api = next((api for api in adapter.apis if api in self.apis), self.api)
        return replace(self, endpoint=self.endpoint and replace(self.endpoint, api=api), apis=(api,))

    @property
    def name(self) -> str:
        """Return the name that requests give."""
        if self.endpoint:
            return self.endpoint.model
        return self.scripted_name or provider_of(self.api).scripted_name

    def for_dry_run(self) -> "Model":
        """Return the scripted model under this one's name, which decides both prompts and token counts."""
        return replace(self, endpoint=None, scripted_name=self.name)

    @property
    def public_url(self) -> str | None:
        """Return the base URL without its credentials, or None for the scripted model."""
        if self.endpoint is None:
            return None
        from agtrace.redaction.redactor import Redactor

        url = urlsplit(self.endpoint.base_url)
        return Redactor.from_environment().text(url._replace(netloc=url.netloc.rpartition("@")[2]).geturl())

    def cost_of(self, usage: Usage, prices: Prices) -> float | None:
        """Return what a call with this usage costs, or None if the model has no known price."""
        return call_cost(usage, self.name, url=self.public_url or "", prices=prices)

    def settings(self, adapter: Adapter) -> dict[str, Any]:
        """Return what a run of this adapter stores about the model.

        The API and the revision are left out where they are what `recorded_model` assumes, so that a run
        which stored neither has equal settings, and can be carried on.
        """
        settings = {
            "model": self.name,
            "base_url": self.public_url,
            "max_steps": self.max_steps,
            **self.sampling,
        }
        if self.api != Model(apis=OPENAI.apis).for_adapter(adapter).api:
            settings["api"] = self.api
        if (revision := self.revision or adapter.revision) != 1:
            settings["adapter_revision"] = revision
        return settings


def choose_model(
    name: str | None,
    base_url: str | None,
    sampling: Mapping[str, Any],
    max_steps: int | None,
    api: ApiName | None = None,
) -> Model:
    """Return the model that the options ask for. The environment's key is used only if a model is named."""
    sampling = {key: value for key, value in sampling.items() if value is not None}
    if any(abs(value) >= 2**63 for value in (*sampling.values(), max_steps or 0)):
        raise UsageError("A sampling setting, or --max-steps, is too large: each must fit in 64 bits.")
    if name is None:
        if base_url:
            raise UsageError("--base-url needs --model: without it, the scripted model answers.")
        return Model(None, sampling, max_steps, (api,) if api else tuple(API_TITLES))
    if not name.strip():
        raise UsageError("--model is empty. Name a model, or leave it out for the scripted one.")
    provider = provider_of(api) if api else _likely_provider(name, base_url)
    apis = (api,) if api else provider.apis
    url = _checked_url(base_url or os.environ.get(provider.url_variable) or provider.url)
    if provider is not OPENAI:
        url = re.sub(r"(?<!/)/v1(beta)?$", "", url)  # their SDKs add the version
    if (maker := maker_of(name)) and maker is not provider and provider.hosts(url):
        raise UsageError(
            f"{urlsplit(url).hostname} does not serve {name}. Use `--api {maker.apis[0]}`, or give "
            "--base-url for a server that does."
        )
    return Model(Endpoint(name, url, _key_for(apis[0], url), apis[0]), sampling, max_steps, apis)


def _likely_provider(model: str, base_url: str | None) -> ModelProvider:
    """Return whose API to speak when no option says. A server that the user names speaks OpenAI's."""
    if base_url:
        url = _checked_url(base_url)
        return next((provider for provider in PROVIDERS if url == provider.url), OPENAI)
    is_gateway = not OPENAI.hosts(_checked_url(os.environ.get(OPENAI.url_variable) or OPENAI.url))
    return OPENAI if is_gateway else maker_of(model) or OPENAI


def _key_for(api: ApiName, url: str) -> str:
    owner = key_owner(api, url)
    variable = owner.key_variable()
    key = os.environ.get(variable, "").strip()
    if not key and owner.hosts(url):
        raise UsageError(f"--model needs {variable}, or --base-url for a server that takes no key.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds a character that no key has. Copy the key again.")
    return key or NO_KEY


def _checked_url(text: str) -> str:
    try:
        url = urlsplit(text.strip())
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not url.query
    except ValueError:
        usable = False
    if not usable:  # not quoted, since it may hold a password
        raise UsageError("The base URL must look like http://localhost:8000/v1, with no query after it.")
    return url.geturl().rstrip("/")


def recorded_model(settings: Mapping[str, Any]) -> Model:
    """Return the model of a stored run, for replay. Only numbers are taken as sampling settings."""
    sampling = {key: settings[key] for key in SAMPLING if isinstance(settings.get(key), int | float)}
    api, revision = settings.get("api"), settings.get("adapter_revision", 1)
    if not (apis := OPENAI.apis if api is None else tuple(known for known in API_TITLES if known == api)):
        raise InputError(
            f"The run was recorded on the API {api!r}, which this agtrace lacks. Upgrade agtrace."
        )
    if not isinstance(revision, int) or revision < 1:
        raise InputError(f"The run's `adapter_revision` cannot be {revision!r}.")
    scripted_url = "http://127.0.0.1" + urlsplit(provider_of(apis[0]).url).path
    url = _checked_url(str(settings.get("base_url") or scripted_url))
    max_steps = steps if isinstance(steps := settings.get("max_steps"), int) else None
    endpoint = Endpoint(str(settings.get("model")), url, NO_KEY, apis[0])
    return Model(endpoint, sampling, max_steps, apis, revision)
