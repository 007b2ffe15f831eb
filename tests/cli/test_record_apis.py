"""`record --api`: keys, faults, resuming and replay on each API, against a stand-in for a paid endpoint."""

import json
import re
import shlex

import pytest

from agtrace.cassettes.store import Store
from agtrace.explain.run import totals
from agtrace.runner.scripted.server import Response, refusal
from agtrace.task_support.protocol import Script
from tests.runner.paid_model import KEY, PaidModel, write_questions

KEYS = {
    "OPENAI_API_KEY": KEY,
    "ANTHROPIC_API_KEY": "sk-ant-canary-41d8c0b7e6a2",
    "ANTHROPIC_AUTH_TOKEN": "canary-token-93be07a1c5",
    "GEMINI_API_KEY": "canary-gemini-6c2f9e04b8d1",
}
KEY_VARIABLES = {"responses": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "gemini": "GEMINI_API_KEY"}
SEARCHING = Script("1871", [("search", {"query": "lighthouse"})])

FROM_ENVIRONMENT = """\
from agtrace.adapters.protocol import Adapter

def run(job, endpoint):
    if endpoint.api == "gemini":
        from google import genai
        with genai.Client() as client:
            return client.models.generate_content(model=endpoint.model, contents=job.prompt).text
    import anthropic
    reply = anthropic.Anthropic().messages.create(model=endpoint.model, messages=job.turns(), max_tokens=9)
    return reply.content[0].text

ADAPTER = Adapter(run, apis=["anthropic", "gemini"])
"""
REVISED = """\
import dataclasses, pathlib
from agtrace.adapters import minagent
from agtrace.adapters.protocol import Adapter

TODAY = int(pathlib.Path("revision.txt").read_text())

def run(job, endpoint):
    return minagent.run(dataclasses.replace(job, prompt=f"{job.prompt} ({job.revision or TODAY})"), endpoint)

ADAPTER = Adapter(run, revision=TODAY)
"""


@pytest.fixture
def paid():
    with PaidModel() as model:
        yield model


@pytest.fixture
def record(agtrace, paid):
    return lambda api, *arguments: agtrace("record", *arguments, *paid.options_for(api), env=KEYS)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "cassettes")


def error(status, **fields):
    return Response(status, [json.dumps({"error": fields}).encode()])


@pytest.mark.parametrize("api", KEY_VARIABLES)
def test_a_paid_run_is_estimated_stopped_resumed_replayed_and_drifted(record, agtrace, paid, store, api):
    paid.script = SEARCHING
    stopped = record(api, "base", "--max-cost", 1e-9)
    assert (stopped.returncode, len(paid.requests)) == (1, 1)
    assert "2 calls" in stopped.stderr and "$" in stopped.stderr and "--max-cost" in stopped.stderr
    assert record(api, "base").returncode == 0
    assert ([call.api for call in paid.calls], set(paid.keys)) == ([api] * 2, {KEYS[KEY_VARIABLES[api]]})
    assert agtrace("replay", "base", "--drift", "again").returncode == 0
    assert len(paid.requests) == 2
    base, again = store.open_all(["base", "again"])
    assert (base.manifest.settings["api"], again.manifest.settings["api"]) == (api, api)
    assert totals(base).basis == "billed" and totals(base).cost > 0
    stored = "".join(path.read_text("utf-8") for path in store.root.rglob("*") if path.is_file())
    assert [key for key in KEYS.values() if key in stored] == []


def test_naming_the_default_api_carries_a_run_on_and_another_api_does_not_overwrite_it(
    record, agtrace, paid, store, tmp_path
):
    data = ("base", "--data", write_questions(tmp_path, 2))
    agtrace("record", *data, "--limit", 1, *paid.options, env=KEYS)
    assert "api" not in store.open("base").manifest.settings
    assert (record("chat", *data).returncode, len(paid.requests)) == (0, 2)
    refused = record("responses", *data)
    assert (refused.returncode, len(paid.requests)) == (2, 2) and "'responses'" in refused.stderr


def test_a_framework_that_cannot_speak_the_api_is_unsupported(record, agtrace, paid, store):
    result = record("gemini", "minagent")
    (sample,) = store.open("minagent").samples.values()
    assert (result.returncode, sample.outcome, paid.requests) == (0, "unsupported", [])
    assert sample.error == "it cannot use `--api gemini`, only chat"
    assert agtrace("replay", "minagent").returncode == 0


@pytest.mark.parametrize(("api", "overloaded"), [("anthropic", 529), ("gemini", 503)])
def test_a_rate_limit_is_waited_out_and_an_outage_is_tried_again(record, paid, store, api, overloaded):
    faults = {
        1: error(429, message="Slow.", details=[{"retryDelay": "0.6s"}]),
        3: refusal(overloaded, "Busy."),
    }
    paid.script, paid.interfere = SEARCHING, lambda number, request: faults.get(number)
    first = record(api, "base")
    assert "Waiting out a rate limit" in first.stderr and "met an outage" in first.stderr
    assert (record(api, "base").returncode, len(paid.answered)) == (0, 2)
    assert store.open("base").samples["search-0"].answer == "1871"


def test_a_server_with_only_chat_gets_one_call_and_advice_that_works(agtrace, paid, tmp_path):
    paid.interfere = lambda number, request: None if "messages" in request else refusal(404, "Not Found")
    command = ("record", "agno", "--data", write_questions(tmp_path, 3), *paid.options)
    result = agtrace(*command, env=KEYS)
    _, message = result.stderr.splitlines()
    assert (result.returncode, len(paid.requests)) == (2, 1) and "use `--api chat`" in message
    assert (agtrace(*command, "--api", "chat", env=KEYS).returncode, len(paid.answered)) == (0, 3)


@pytest.mark.parametrize("api", ["anthropic", "gemini"])
def test_an_adapter_that_reads_the_environment_reaches_only_the_chosen_server(
    record, agtrace, paid, tmp_path, api
):
    (tmp_path / "lazy.py").write_text(FROM_ENVIRONMENT)
    with PaidModel() as other:
        urls = dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], other.url_for(api))
        env = KEYS | urls | {"GOOGLE_GENAI_USE_VERTEXAI": "1"}
        assert agtrace("record", "lazy.py", "--task", "prompt", "--api", api, env=env).returncode == 0
        assert (
            agtrace("record", "lazy.py", "--task", "prompt", *paid.options_for(api), env=env).returncode == 0
        )
    assert (other.requests, paid.keys) == ([], [KEYS[KEY_VARIABLES[api]]])


def test_the_estimate_counts_with_the_tokenizer_of_the_model_that_is_named(agtrace, paid, store):
    where = ("--api", "anthropic", "--model", "claude-opus-4-7", "--base-url", paid.url_for("anthropic"))
    result = agtrace("record", "base", "--task", "history", *where, env=KEYS)
    assert f"1 call, {totals(store.open('base')).input_tokens:,} input" in result.stderr


def test_a_scripted_command_adds_base_on_the_others_api_unless_one_is_named(agtrace, store):
    assert agtrace("record", "base", "agno", "--api", "anthropic", "--task", "history").returncode == 0
    assert store.names() == ["agno", "base"]
    result = agtrace("record", "base", "agno", "--task", "prompt")
    assert [line.split()[0] for line in result.stdout.splitlines()[1:4]] == ["base", "base@responses", "agno"]
    assert store.open("base@responses").manifest.about["baseline"]
    assert agtrace("replay", "base@responses").returncode == 0


def test_a_paid_command_adds_no_run_and_prints_one_that_works(agtrace, paid, store):
    command = ("record", "base", "agno", "--task", "prompt", *paid.options)
    first = agtrace(*command, env=KEYS)
    assert (store.names(), len(paid.requests)) == (["agno", "base"], 2)
    advised = re.search(r"agtrace (record base [^`\n]*)", first.stdout.replace("\\\n", ""))[1]
    assert agtrace(*shlex.split(advised), env=KEYS).returncode == 0
    again = agtrace(*command, env=KEYS)
    assert [call.api for call in paid.calls[2:]] == ["responses"]
    assert "base@responses" in again.stdout and "agtrace record base" not in again.stdout


def test_a_paid_run_is_carried_on_and_replayed_under_the_revision_that_began_it(
    agtrace, paid, store, tmp_path
):
    def record(revision, *options):
        (tmp_path / "revision.txt").write_text(str(revision))
        return agtrace("record", "mine.py", "--data", questions, *options, *paid.options, env=KEYS)

    def asked():
        return [request["messages"][-1]["content"] for request in paid.requests]

    (tmp_path / "mine.py").write_text(REVISED)
    questions = write_questions(tmp_path, 2)
    record(1, "--limit", 1)
    carried_on = record(2)
    assert carried_on.returncode == 0 and "--force" in carried_on.stderr
    assert asked() == ["Question 1? (1)", "Question 2? (1)"]
    assert agtrace("replay", "mine", "--adapter", "mine.py").returncode == 0
    assert record(2, "--force", "--limit", 1).returncode == 0
    assert (asked()[2:], store.open("mine").manifest.settings["adapter_revision"]) == (["Question 1? (2)"], 2)
