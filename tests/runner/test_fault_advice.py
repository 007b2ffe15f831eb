"""What `record` says when no sample could get an answer."""

import json

import pytest

from agtrace.adapters.protocol import Adapter, Endpoint
from agtrace.adapters.registry import get_adapter
from agtrace.cassettes.exchange import Exchange
from agtrace.providers.registry import calls_in
from agtrace.recorder.faults import CallTally
from agtrace.runner.fault_advice import explained
from agtrace.runner.model import Model

ORIGIN = "http://127.0.0.1:1"
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/tiny-1:generateContent",
}


def fault_of(api, status, error):
    request = json.dumps({"model": "tiny-1", "messages": [], "input": "Hi"}).encode()
    reply = json.dumps({"error": error}).encode()
    exchange = Exchange("POST", ORIGIN + PATHS[api], {}, request, status=status, response_body=reply)
    (fault,) = CallTally(calls_in([exchange])).faults()
    return fault


def model_on(api):
    return Model(Endpoint("tiny-1", ORIGIN, "key", api), apis=(api,))


@pytest.mark.parametrize(
    ("api", "status", "error", "advice"),
    [
        ("responses", 404, "Not Found", "use `--api chat`"),
        ("responses", 200, "Unexpected endpoint or method. (POST /v1/responses)", "use `--api chat`"),
        ("responses", 400, {"message": "tiny-1 does not support the Responses API"}, "use `--api chat`"),
        ("anthropic", 405, "Method Not Allowed", f"use `--api chat --base-url {ORIGIN}/v1`"),
        ("gemini", 404, f"Cannot POST {PATHS['gemini']}", f"use `--api chat --base-url {ORIGIN}/v1`"),
        ("chat", 404, "Not Found", "use `--api responses`"),
        ("anthropic", 404, {"message": "model: tiny-1"}, "tiny-1). Check the model and the base URL."),
        ("responses", 404, {"message": "The model `tiny-1` does not exist."}, "). Check the model and"),
        ("anthropic", 401, {"message": "invalid x-api-key"}, "Check ANTHROPIC_API_KEY."),
        ("gemini", 400, {"details": [{"reason": "API_KEY_INVALID"}]}, "or GEMINI_API_KEY."),
        ("anthropic", 400, {"message": "Your credit balance is too low."}, "out of credit"),
        ("gemini", 429, {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}, "quota for today"),
    ],
)
def test_a_fatal_fault_names_what_to_change(api, status, error, advice):
    fault = fault_of(api, status, error)
    assert fault.kind == "fatal"
    assert advice in explained(fault, get_adapter("base"), model_on(api))


def test_an_adapter_that_ignores_the_option_is_not_told_to_use_it():
    message = explained(fault_of("responses", 404, "Not Found"), Adapter(print), model_on("chat"))
    assert "cannot follow `--api chat`" in message


def test_geminis_limit_for_a_minute_is_waited_for_as_long_as_it_asks():
    details = [{"violations": [{"quotaId": "RequestsPerMinute"}]}, {"retryDelay": "34.5s"}]
    fault = fault_of("gemini", 429, {"details": details})
    assert (fault.kind, fault.retry_after) == ("rate_limit", 34.5)
