"""What an exported trace holds, for runs as they are found on disk."""

import contextlib
import json
import time

import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.manifest import Manifest
from agtrace.cassettes.run import Run
from agtrace.explain.run import totals
from agtrace.otel.content import MAX_BYTES
from agtrace.otel.current import new_id
from agtrace.otel.tracing import Spans, traceparent
from agtrace.providers.registry import call_of
from tests.explain import runs
from tests.explain.runs import ANSWER, QUESTION, RESULT, chat, program_run, search, system, task_run, user
from tests.otel.backend import outline, total, values

CALL = "chat gpt-4.1"
WORKFLOW = {"gen_ai.operation.name": "invoke_workflow"}


@pytest.fixture
def spans(tmp_path):
    """Those of the run `app`, which a test goes on to write."""
    (tmp_path / "app").mkdir()
    with contextlib.closing(Spans(Run("app", tmp_path / "app", Manifest()))) as spans:
        yield spans


def called(spans, parent, exchange=None):
    exchange = exchange or chat(user(QUESTION))
    exchange.started = time.time()
    exchange.span_id = new_id()
    spans.write_model_call(call_of(exchange), parent if isinstance(parent, str) else traceparent(parent))
    return exchange


def test_a_call_carries_usage_cost_and_causes_that_sum(exported, tmp_path):
    run = program_run(tmp_path, "app", [chat(user(QUESTION), extra=7, cached=4, temperature=1, seed=2**63)])
    call, root = exported(run)
    ours, attributes = totals(run), call.attributes
    assert attributes["gen_ai.usage.input_tokens"] == ours.input_tokens == runs.count(QUESTION) + 7 + 7
    assert attributes["gen_ai.usage.cache_read.input_tokens"] == 4
    assert attributes["agtrace.cost_usd"] == ours.cost == root.attributes["agtrace.total.cost_usd"] > 0
    causes = {key: tokens for key, tokens in attributes.items() if key.startswith("agtrace.cause.")}
    assert sum(causes.values()) == ours.input_tokens and causes["agtrace.cause.unexplained.unknown"] == 7
    assert (attributes["gen_ai.provider.name"], attributes["server.port"]) == ("openai", 443)
    assert type(attributes["gen_ai.request.temperature"]) is float and "gen_ai.request.seed" not in attributes
    assert call.message.kind == call.message.SPAN_KIND_CLIENT
    assert not any(key.startswith("gen_ai.usage") for key in root.attributes)


def test_every_gen_ai_name_is_in_the_conventions(exported, tmp_path):
    exchanges = search(temperature=0, top_p=1, top_k=3, max_tokens=9, seed=1, stream=True, presence_penalty=1)
    exchanges[0].chunks = [(0.25, 100)]
    found = exported(program_run(tmp_path, "app", exchanges), "--content")
    names = {key for span in found for key in span.attributes if key.startswith("gen_ai.")}
    assert found[0].attributes["gen_ai.response.time_to_first_chunk"] == 0.25
    assert names <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {}),
        ({"n": 1}, {}),
        ({"n": 3}, {"gen_ai.request.choice.count": 3}),
        ({"top_k": 40.0}, {"gen_ai.request.top_k": 40}),
        ({"response_format": {"type": "text"}}, {"gen_ai.output.type": "text"}),
        ({"response_format": {"type": "json_object"}}, {"gen_ai.output.type": "json"}),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}}},
            {"gen_ai.output.type": "json"},
        ),
    ],
)
def test_settings_have_the_names_and_types_of_the_conventions(exported, tmp_path, settings, expected):
    call, _ = exported(program_run(tmp_path, "app", [chat(user(QUESTION), **settings)]))
    asked = ("gen_ai.request.", "gen_ai.output.")
    found = {key: value for key, value in call.attributes.items() if key.startswith(asked)}
    assert repr(found) == repr({"gen_ai.request.model": "gpt-4.1", **expected})  # tells 40 from 40.0


@pytest.mark.parametrize(
    ("reasons", "reported", "in_message"),
    [
        (["stop", "length", "stop"], ["stop", "length", "stop"], "stop"),
        (["tool_calls"], ["tool_calls"], "tool_call"),
        (["SAFETY"], ["SAFETY"], "content_filter"),
        (["model_length"], ["model_length"], "length"),
        (["compaction"], ["compaction"], "compaction"),
    ],
)
def test_every_choice_says_why_it_ended(exported, tmp_path, reasons, reported, in_message):
    exchange = chat(user(QUESTION))
    choices = [{"index": n, "message": {}, "finish_reason": reason} for n, reason in enumerate(reasons)]
    exchange.response_body = json.dumps({"choices": choices}).encode()
    attributes = exported(program_run(tmp_path, "app", [exchange]), "--content")[0].attributes
    assert attributes["gen_ai.response.finish_reasons"] == reported
    assert json.loads(attributes["gen_ai.output.messages"])[0]["finish_reason"] == in_message


def test_the_root_names_the_gaps_and_describes_them_only_with_content(exported, tmp_path):
    assert "agtrace.run.gaps" not in exported(program_run(tmp_path, "whole", search()))[-1].attributes
    run = program_run(tmp_path, "app", search(), gaps=[Gap("lost_way", "It asked about Smaratorg.")])
    root = exported(run)[-1].attributes
    assert root["agtrace.run.gaps"] == ["lost_way"] and "Smaratorg" not in str(root)
    root = exported(run, "--content")[-1].attributes
    assert root["agtrace.run.gap_descriptions"] == ["It asked about Smaratorg."]


def test_a_drifted_call_lies_within_its_parent_though_its_exchange_has_the_recorded_times(exported, tmp_path):
    (folder := tmp_path / "app").mkdir()
    exchange, began = chat(user(QUESTION)), time.time_ns()
    exchange.started, exchange.seconds = 1_700_000_000.0, 30.0
    with (
        contextlib.closing(Spans(Run("app", folder, Manifest("drift")))) as spans,
        spans.span("invoke_workflow app", WORKFLOW) as root,
    ):
        exchange.span_id = new_id()
        spans.write_model_call(call_of(exchange), traceparent(root))
    call, root = (
        span.message for span in exported(program_run(tmp_path, "app", [exchange], replies="drift"))
    )
    times = [root.start_time_unix_nano, call.start_time_unix_nano, call.end_time_unix_nano]
    times = [began, *times, root.end_time_unix_nano, time.time_ns()]
    assert times == sorted(times)


@pytest.mark.parametrize(
    ("replies", "usage", "basis"),
    [
        ("live", True, "billed"),
        ("live", False, "counted"),
        ("drift", True, "counted"),
        ("scripted", True, "scripted"),
    ],
)
def test_figures_say_where_they_come_from(exported, tmp_path, replies, usage, basis):
    run = program_run(tmp_path, "app", [chat(user(QUESTION), extra=50, usage=usage)], replies=replies)
    found = exported(run)
    assert [span.attributes["agtrace.basis"] for span in found] == [basis, basis]
    assert total(found) == totals(run).input_tokens


def test_an_unknown_price_is_not_zero(exported, tmp_path):
    found = exported(program_run(tmp_path, "app", [chat(user(QUESTION), model="home-made")]))
    assert not [key for span in found for key in span.attributes if "cost" in key]


def test_a_refused_attempt_is_an_error_without_usage(exported, tmp_path):
    refused, answered, _ = exported(
        program_run(tmp_path, "app", [chat(user("Hi"), status=429), chat(user("Hi"))])
    )
    assert (refused.attributes["error.type"], refused.message.status.code) == ("429", 2)
    assert refused.attributes["gen_ai.response.finish_reasons"] == ["error"]
    assert total([refused]) == 0 < total([answered])


def test_content_needs_the_option(export, exported, tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    run = program_run(tmp_path, "app", search(system("Be brief.")))
    assert not any(word in export(run.path, "-o", "-").stdout for word in ("tallest", "Smaratorg", "brief"))
    attributes = exported(run, "--content")[1].attributes
    asked = {"type": "tool_call", "name": "search", "arguments": '{"query": "tallest building"}'}
    assert json.loads(attributes["gen_ai.input.messages"]) == [
        {"role": "system", "parts": [{"type": "text", "content": "Be brief."}]},
        {"role": "user", "parts": [{"type": "text", "content": QUESTION}]},
        {"role": "assistant", "parts": [asked]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "response": RESULT}]},
    ]
    assert json.loads(attributes["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}], "finish_reason": "stop"}
    ]


def test_a_huge_prompt_is_cut_and_marked(exported, tmp_path):
    run = program_run(tmp_path, "app", [chat(system("word " * 400_000), user(QUESTION))])
    attributes = exported(run, "--content")[0].attributes
    long, short = (m["parts"][0]["content"] for m in json.loads(attributes["gen_ai.input.messages"]))
    assert attributes["agtrace.content_cut"] and long.endswith("[...]") and len(long) < MAX_BYTES
    assert short == QUESTION


def test_other_peoples_cassettes_get_a_tree_and_lose_known_secrets(exported, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-Zq81LmXw0aTr55KpVb72")
    runs.write_cassette(tmp_path / "theirs/a.yaml", search())
    runs.write_cassette(tmp_path / "theirs/b.yaml", [chat(user(f"My key is {key}"))])
    found = exported(tmp_path / "theirs", "--content")
    assert outline(found) == [
        "invoke_workflow theirs",
        *(" sample a.yaml", f"  {CALL}", f"  {CALL}"),
        *(" sample b.yaml", f"  {CALL}"),
    ]
    assert all(span.attributes["agtrace.untimed"] for span in found if span.operation == "chat")
    assert "My key is" in str(found) and key not in str(found)
    assert exported(tmp_path / "theirs", "--content") == found


def test_calls_below_a_programs_own_spans_move_under_the_run_and_link_back(exported, spans, tmp_path):
    with spans.span("invoke_workflow app", WORKFLOW) as root:
        exchanges = [called(spans, root), called(spans, f"00-{'a' * 32}-{'b' * 16}-01")]
    found = exported(program_run(tmp_path, "app", exchanges))
    assert outline(found) == ["invoke_workflow app", f" {CALL}", f" {CALL}"]
    assert [span.id for span in found[:2]] == [exchange.span_id for exchange in exchanges]
    links = [[(link.trace_id.hex(), link.span_id.hex()) for link in span.message.links] for span in found]
    assert links == [[], [("a" * 32, "b" * 16)], []]


def test_a_run_begun_inside_a_programs_trace_gets_a_trace_of_its_own(exported, spans, tmp_path):
    with spans.span("invoke_workflow app", WORKFLOW, f"00-{'a' * 32}-{'b' * 16}-01") as root:
        exchanges = [called(spans, root)]
    _, root = found = exported(program_run(tmp_path, "app", exchanges))
    assert outline(found) == ["invoke_workflow app", f" {CALL}"]
    assert root.trace != root.message.links[0].trace_id.hex() == "a" * 32


def test_real_providers_cassettes_export_with_our_totals(export, backend, shared_data):
    assert export(shared_data / "cassettes", "--content").exit_code == 0
    ours, found = totals(Run("theirs", shared_data / "cassettes")), backend.spans
    assert total(found) == ours.input_tokens > 0
    assert total(found, "gen_ai.usage.output_tokens") == ours.output_tokens


def test_a_resumed_run_is_one_trace_without_what_was_set_aside(exported, spans, tmp_path):
    exchanges = []
    for _ in range(2):
        with spans.span("invoke_workflow app", WORKFLOW) as root:
            exchanges += [called(spans, root), called(spans, root)]
    run = program_run(tmp_path, "app", exchanges)
    (run.path / "set-aside.jsonl").write_text('{"file": "main.yaml", "index": 1}\n')
    *calls, root = found = exported(run)
    assert outline(found) == ["invoke_workflow app", *[f" {CALL}"] * 3]
    assert exchanges[1].span_id not in [call.id for call in calls]
    assert total(found) == totals(run).input_tokens and root.attributes["agtrace.run.set_aside"] == 1
    assert root.message.end_time_unix_nano >= calls[-1].message.end_time_unix_nano


def test_a_killed_recording_gets_stand_ins_for_the_spans_that_never_ended(exported, tmp_path):
    (folder := tmp_path / "app/errand").mkdir(parents=True)
    with contextlib.closing(Spans(Run("app", folder, Manifest()))) as spans:
        root = traceparent(spans.start("invoke_workflow app", WORKFLOW))
        with spans.span("sample a", {"agtrace.sample.key": "a"}, root) as sample:
            first = called(spans, sample)
        agent = spans.start("invoke_agent", {}, traceparent(spans.start("sample b", {}, root)))
        second = called(spans, agent)
        spans.start("execute_tool search", {}, traceparent(agent)).end()
    task_run(tmp_path, "app", {"a": [first]}, planned_samples=2)
    runs.write_cassette(folder / "b.yaml", [second])
    with (folder / "spans.jsonl").open("a") as journal:
        journal.write('{"resourceSpans": [{"reso')
    found = exported(folder)
    assert outline(found) == [
        "invoke_workflow app/errand",
        *(" sample a", f"  {CALL}"),
        *(" sample b", f"  {CALL}", "  execute_tool search"),
    ]
    stand_ins = [span.attributes for span in found if "agtrace.stand_in" in span.attributes]
    assert [len(stand_ins), stand_ins[0]["agtrace.sample.outcome"]] == [2, "unfinished"]
    assert stand_ins[1]["agtrace.run.complete"] is False


def test_a_run_that_cannot_be_scored_says_so_and_marks_failed_samples(export, exported, tmp_path):
    run = task_run(tmp_path, "app", {"a": search(), "b": []}, outcomes={"b": "failed"})
    assert "Exporting without scores" in export(run.path).stderr
    assert {s.name: s.message.status.code for s in exported(run) if "sample" in s.name} == {
        "sample a": 0,
        "sample b": 2,
    }


def test_scores_are_events_and_their_reasons_are_content(exported, tmp_path):
    run = task_run(tmp_path, "app", {"a": search(), "b": search()}, task="search")
    lines = [json.loads(line) for line in (run.path / "samples.jsonl").read_text().splitlines()]
    for line, answer in zip(lines, ("It is Paris.", "It is Rome."), strict=True):
        line |= {"data": {"question": "?", "expected": "Paris"}, "answer": answer}
    (run.path / "samples.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def events(*options):
        found = exported(run, *options)
        return [(s.name, e.name, values(e.attributes)) for s in found for e in s.message.events]

    result = {"gen_ai.evaluation.name": "correct"}
    assert events() == [
        ("sample a", "gen_ai.evaluation.result", result | {"gen_ai.evaluation.score.value": 1.0}),
        ("sample b", "gen_ai.evaluation.result", result | {"gen_ai.evaluation.score.value": 0.0}),
    ]
    assert "Paris" in events("--content")[1][2]["gen_ai.evaluation.explanation"]
    assert exported(run)[-1].attributes["agtrace.score.correct"] == 0.5
    assert events("--no-scores") == []


@pytest.mark.parametrize(
    "damage",
    [('"spanId":"', '"spanId":"x'), ('"kind":1', '"kind":9'), ("resourceSpans", "other"), ("{", "<", 1)],
)
def test_damaged_spans_get_one_message_and_nothing_is_sent(export, backend, spans, tmp_path, damage):
    spans.start("invoke_workflow app", WORKFLOW).end()
    journal = program_run(tmp_path, "app", search()).path / "spans.jsonl"
    journal.write_text(journal.read_text().replace(*damage))
    result = export(journal.parent)
    assert result.exit_code == 2 and "spans.jsonl" in result.stderr and not backend.requests
