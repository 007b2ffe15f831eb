"""Real frameworks, from `record --export` to `export`."""

import json

import pytest

from agtrace.cassettes.store import Store
from agtrace.explain.run import totals
from agtrace.otel.spans import Span
from agtrace.otel.tracing import without_content
from tests.conftest import run_agtrace
from tests.otel.backend import ENDPOINT, Backend, outline, read_json, total

FRAMEWORKS = ("base", "pydantic-ai", "autogen")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The store, and the spans that were sent live."""
    pytest.importorskip("pydantic_ai")
    pytest.importorskip("autogen_agentchat")
    folder = tmp_path_factory.mktemp("frameworks")
    with Backend() as backend:
        variables = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": backend.url, "OTEL_TRACES_SAMPLER": "always_off"}
        result = run_agtrace("record", *FRAMEWORKS, "--export", cwd=folder, env=variables)
    assert (result.returncode, result.stderr) == (0, "")
    return Store(folder / "cassettes"), backend.spans


def stored(run):
    return read_json((run.path / "spans.jsonl").read_text())


def test_the_spans_of_every_worker_are_sent_live_once(recorded):
    store, live = recorded
    runs = store.open_all([*FRAMEWORKS, "base@responses"])
    assert sorted(s.id for s in live) == sorted(s.id for run in runs for s in stored(run))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_nothing_is_counted_twice(recorded, exported, framework):
    run = recorded[0].open(framework)
    ours = totals(run)
    for spans in (stored(run), exported(run)):
        operations = [span.operation for span in spans]
        assert [operations.count(name) for name in ("chat", "execute_tool", "invoke_agent")] == [
            ours.calls,
            1,
            1,
        ]
        assert (total(spans), total(spans, "gen_ai.usage.output_tokens")) == (
            ours.input_tokens,
            ours.output_tokens,
        )
        assert outline(spans) == outline(stored(run))


def test_native_spans_join_the_trace(recorded):
    store, _ = recorded
    call = f"chat {totals(store.open('base')).models[0]}"
    assert outline(stored(store.open("pydantic-ai")))[2:] == [
        "  invoke_agent pydantic-ai",
        "   pydantic-ai: invoke_agent agent",
        *(f"    pydantic-ai: {call}", f"     {call}"),
        *("    pydantic-ai: execute_tool search", "     execute_tool search"),
        *(f"    pydantic-ai: {call}", f"     {call}"),
    ]
    assert outline(stored(store.open("autogen")))[2:] == [
        "  invoke_agent autogen",
        "   autogen-core: create_agent assistant",
        "   autogen-core: invoke_agent assistant",
        f"    {call}",
        *("    autogen-core: execute_tool search", "     execute_tool search"),
        f"    {call}",
    ]


@pytest.mark.parametrize("framework", ["pydantic-ai", "autogen"])
def test_native_spans_hold_no_content_and_change_no_request(recorded, framework):
    store, _ = recorded
    run = store.open(framework)
    (sample,) = run.samples.values()
    journal = (run.path / "spans.jsonl").read_text()
    texts = [text for texts in sample.given.values() for text in texts if " " in text]
    assert len(texts) > 2 and not [text for text in texts if json.dumps(text)[1:20] in journal]
    assert run_agtrace("replay", framework, cwd=store.root.parent).returncode == 0  # which traces nothing


def test_a_native_span_keeps_only_known_attributes_and_no_secret(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-Zq81LmXw0aTr55KpVb72")
    attributes = {"gen_ai.tool.name": key, "gen_ai.usage.input_tokens": 5, "anything.new": "The prompt"}
    kept = without_content(Span("", "", "", f"execute_tool {key}", 0, 0, attributes, library=("theirs", "1")))
    assert kept.name == "theirs: execute_tool agtrace-redacted"
    assert kept.attributes == {"agtrace.native.tool": "agtrace-redacted"}


def test_shards_export_as_one_trace(agtrace, exported, backend, tmp_path):
    for shard in ("1/2", "2/2"):
        arguments = (
            "record",
            "base",
            "--task",
            "prompt",
            "--repeats",
            2,
            "--shard",
            shard,
            "--dir",
            shard[0],
        )
        assert agtrace(*arguments, env={ENDPOINT: backend.url}).returncode == 0
    for path in (tmp_path / "2/base/prompt").iterdir():
        path.replace(tmp_path / "1/base/prompt" / path.name)
    spans = exported(tmp_path / "1/base/prompt")
    assert [line.split()[0] for line in outline(spans)] == [
        "invoke_workflow",
        *("sample", "invoke_agent", "chat") * 2,
    ]
    assert sum(len(span.message.events) for span in spans) == 2 and not backend.requests
