"""Which server, API and key the options choose. No request is made."""

import os
from unittest import mock

import pytest

from agtrace.adapters.protocol import Adapter, Endpoint
from agtrace.errors import InputError, UsageError
from agtrace.runner.model import choose_model, recorded_model
from agtrace.runner.model_providers import ANTHROPIC, GOOGLE, NO_KEY, OPENAI, PROVIDERS

LOCAL = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def keys():
    names = {"OPENAI_API_KEY": "openai", "ANTHROPIC_API_KEY": "anthropic", "GEMINI_API_KEY": "google"}
    with mock.patch.dict(os.environ, names, clear=True):
        yield os.environ


def chosen(name, base_url=None, api=None):
    endpoint = choose_model(name, base_url, {}, None, api).endpoint
    return endpoint.api, endpoint.base_url, endpoint.api_key


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("gpt-4.1",), ("chat", OPENAI.url, "openai")),
        (("claude-opus-5",), ("anthropic", ANTHROPIC.url, "anthropic")),
        (("models/gemini-2.5-pro",), ("gemini", GOOGLE.url, "google")),
        (("gemma-3", None, "gemini"), ("gemini", GOOGLE.url, "google")),
        (("claude-opus-5", f"{LOCAL}/v1"), ("chat", f"{LOCAL}/v1", "openai")),
        (("claude-opus-5", f"{LOCAL}/v1/", "anthropic"), ("anthropic", LOCAL, "anthropic")),
        (("qwen3", f"{LOCAL}/v1beta", "gemini"), ("gemini", LOCAL, "google")),
        (("claude-opus-5", ANTHROPIC.url), ("anthropic", ANTHROPIC.url, "anthropic")),
        (("claude-opus-5", f"{ANTHROPIC.url}/v1"), ("chat", f"{ANTHROPIC.url}/v1", "anthropic")),
        (("gemini-3", f"{GOOGLE.url}/v1beta/openai"), ("chat", f"{GOOGLE.url}/v1beta/openai", "google")),
    ],
)
def test_each_provider_gets_its_own_key(options, expected):
    assert chosen(*options) == expected


def test_each_api_reads_its_own_base_url_and_an_openai_gateway_serves_any_model(keys):
    keys |= {"ANTHROPIC_BASE_URL": f"{LOCAL}/a", "GOOGLE_GEMINI_BASE_URL": f"{LOCAL}/g"}
    assert chosen("claude-opus-5") == ("anthropic", f"{LOCAL}/a", "anthropic")
    assert chosen("gemini-3") == ("gemini", f"{LOCAL}/g", "google")
    keys["OPENAI_BASE_URL"] = f"{LOCAL}/o"
    assert chosen("claude-opus-5") == ("chat", f"{LOCAL}/o", "openai")
    assert chosen("claude-opus-5", None, "anthropic") == ("anthropic", f"{LOCAL}/a", "anthropic")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (("claude-opus-5",), "needs ANTHROPIC_API_KEY"),
        (("claude-opus-5", f"{ANTHROPIC.url}/v1"), "needs ANTHROPIC_API_KEY"),
        (("gemini-3",), "needs GEMINI_API_KEY"),
        (("claude-opus-5", None, "chat"), "--api anthropic"),
        (("gpt-4.1", None, "gemini"), "--api chat"),
    ],
)
def test_openais_key_never_stands_in_for_a_missing_one(keys, options, advice):
    del keys["ANTHROPIC_API_KEY"], keys["GEMINI_API_KEY"]
    with pytest.raises(UsageError, match=advice):
        chosen(*options)
    assert chosen("any", LOCAL, "anthropic")[2] == NO_KEY


def test_without_a_key_no_variable_that_a_client_reads_keeps_one(keys):
    keys |= {"GOOGLE_API_KEY": "google", "ANTHROPIC_AUTH_TOKEN": "token", "OPENAI_CUSTOM_HEADERS": "a: b"}
    for provider in PROVIDERS:
        provider.point_at(Endpoint("model", LOCAL, NO_KEY))
    assert {value for name, value in keys.items() if not name.startswith(("WITHHELD_", "PYTEST_"))} == {
        LOCAL,
        NO_KEY,
    }


def test_a_framework_uses_its_first_api_that_the_model_is_served_on():
    adapter = Adapter(print, apis=["gemini", "responses", "chat"])
    scripted = choose_model(None, None, {}, None).for_adapter(adapter)
    assert (scripted.api, scripted.name, scripted.settings(adapter)["api"]) == (
        "gemini",
        GOOGLE.scripted_name,
        "gemini",
    )
    paid = choose_model("gpt-4.1", None, {}, None).for_adapter(adapter)
    assert (paid.endpoint.api, "api" in paid.settings(adapter)) == ("responses", False)
    replayed = recorded_model(paid.settings(adapter)).for_adapter(adapter)
    assert (replayed.endpoint.api, replayed.revision) == ("responses", 1)


@pytest.mark.parametrize("settings", [{"api": "telepathy"}, {"api": ["chat"]}, {"adapter_revision": "2"}])
def test_a_stored_api_or_revision_that_means_nothing_is_refused(settings):
    with pytest.raises(InputError):
        recorded_model(settings)
