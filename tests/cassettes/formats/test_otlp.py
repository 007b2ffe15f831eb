import base64
import codecs
import contextlib
import copy
import gzip
import json
import random
import sys
import tracemalloc

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from agtrace.cassettes.run import Run
from agtrace.errors import InputError, UsageError
from agtrace.explain.run import totals
from tests.cassettes.traces.spans import chat, lines, pairs, request, span, value

FIRST, SECOND = request(span(1, chat(11)), span(2)), request(span(3, chat(22), parent=2))
BOTH = {"resourceSpans": FIRST["resourceSpans"] + SECOND["resourceSpans"]}


def protobuf(stored):
    stored = copy.deepcopy(stored)
    for scope in (scope for resource in stored["resourceSpans"] for scope in resource["scopeSpans"]):
        for key in ("traceId", "spanId", "parentSpanId"):
            scope["spans"][0][key] = base64.b64encode(bytes.fromhex(scope["spans"][0][key])).decode()
    return ParseDict(stored, TracesData()).SerializeToString()


def framed(*requests):
    return b"".join(len(content).to_bytes(4) + content for content in map(protobuf, requests))


LAYOUTS = {
    "one request": json.dumps(BOTH).encode(),
    "indented": json.dumps(BOTH, indent=2).encode(),
    "lines": lines(FIRST, {"resourceMetrics": []}, SECOND).encode(),
    "lines from Windows": codecs.BOM_UTF8 + lines(FIRST, SECOND).replace("\n", "\r\n\r\n").encode(),
    "UTF-16": lines(FIRST, SECOND).encode("utf-16"),
    "indented in a row": f"{json.dumps(FIRST, indent=2)}\n{json.dumps(SECOND, indent=2)}".encode(),
    "with NaN": lines(FIRST, SECOND, request(span(9, {"score": float("nan")}))).encode(),
    "a list": json.dumps([FIRST, SECOND], indent=1).encode(),
    "protobuf": protobuf(BOTH),
    "protobuf with no resource": protobuf(
        {"resourceSpans": [{"scopeSpans": r["scopeSpans"]} for r in BOTH["resourceSpans"]]}
    ),
    "protobuf with lengths": framed(FIRST, {"resourceSpans": []}, SECOND),
}


@pytest.fixture
def run(tmp_path):
    def run(content):
        (tmp_path / "trace").write_bytes(content)
        return Run("trace", tmp_path / "trace")

    return run


@pytest.mark.parametrize("save", [bytes, gzip.compress])
@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_exchanges(content, save, run, tmp_path):
    expected = list(run(LAYOUTS["one request"]).exchanges())
    assert [json.loads(found.response_body)["usage"]["prompt_tokens"] for found in expected] == [11, 22]
    assert list(run(save(content)).exchanges()) == expected
    assert list(Run("folder", tmp_path).exchanges()) == expected


@pytest.mark.parametrize("layout", ["lines", "UTF-16", "protobuf", "protobuf with lengths"])
def test_a_file_that_is_still_being_written_gives_its_whole_batches_and_a_gap(layout, run):
    found = totals(run(LAYOUTS[layout][:-20]))
    assert (found.input_tokens, [gap.what for gap in found.gaps]) == (11, ["truncated_cassette"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LAYOUTS["indented"][:500], r"line \d+: the JSON is cut short or damaged"),
        (f"{lines(FIRST)}{{oops\n{lines(SECOND)}".encode(), "line 2: the JSON is cut short or damaged"),
        (f"{lines(FIRST)}{{oops\n".encode(), "line 2: the JSON is cut short or damaged"),
        (f"{lines(FIRST)}<<<<<<< HEAD\n{lines(SECOND)}".encode(), "line 2: a merge-conflict marker"),
        (
            lines(FIRST, {"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}).encode(),
            "line 2: .*'traceId'",
        ),
        (lines(FIRST, {"interactions": []}).encode(), "line 2: this is not OTLP/JSON"),
        (b'{"resourceSpans":' + b"[" * 5000, "nested too deeply"),
        (LAYOUTS["protobuf"][:60], "the protobuf is cut short"),
        (LAYOUTS["protobuf"] + b"oops", "the protobuf is damaged"),
        (b'{\n "name": "chat",\n "context": {\n  "trace_id": "0x12"', "console exporter.*Collector"),
        (b'{"data": [{"traceID": "12", "spans": []}]}', "Jaeger.*Collector"),
    ],
)
def test_damage_and_other_forms_of_trace_are_named(content, message, run):
    with pytest.raises(InputError, match=message):
        totals(run(content))


def test_half_of_an_emoji_does_not_lose_the_prompt(run):
    stored = request(
        span(1, chat(messages=[{"role": "user", "content": "cut \ud83d"}], response__id="\ud83d"))
    )
    (found,) = run(lines(stored).encode()).exchanges()
    assert json.loads(found.request_body)["messages"] == [{"role": "user", "content": "cut ?"}]


@pytest.mark.parametrize("whole", ["\N{GRINNING FACE}", json.dumps("\N{GRINNING FACE}")])
def test_half_of_an_emoji_leaves_whole_ones_as_they_are(whole, run):
    stored = request(span(1, chat(messages=[{"role": "user", "content": f"{whole} cut \ud83d"}])))
    (found,) = run(lines(stored).encode()).exchanges()
    assert json.loads(found.request_body)["messages"] == [{"role": "user", "content": f"{whole} cut ?"}]


def test_protobuf_without_its_extra_names_the_command_that_installs_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.proto.logs.v1.logs_pb2", None)
    with pytest.raises(UsageError, match=r"Reading OTLP protobuf needs .*\[otlp\]"):
        totals(run(LAYOUTS["protobuf"]))


def test_memory_does_not_grow_with_the_content(run):
    messages = [{"role": "user", "content": "word " * 100_000}]
    trace = run(lines(*(request(span(n, chat(messages=messages))) for n in range(1, 161))).encode())
    tracemalloc.start()
    size = sum(len(exchange.request_body) for exchange in trace.exchanges())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size > 80e6 and peak < 40e6


def test_no_odd_attribute_raises_anything_but_an_input_error(run):
    chance = random.Random(1)
    words = "role parts type content text tool_call tool_call_response blob image id name arguments response"
    words = [*words.split(), "tool", "assistant", "tool_calls", "function", "parameters", "message", "0"]

    def odd(depth):
        if not depth or chance.random() < 0.25:
            return chance.choice([*words, -1, 7, 1.5, True, ""])
        if chance.random() < 0.4:
            return [odd(depth - 1) for _ in range(2)]
        return {chance.choice(words): odd(depth - 1) for _ in range(5)}

    bases = [chat(), chat(model="claude"), chat(response__id="resp_1"), chat() | {"llm.request.type": "chat"}]
    bases += [chat() | {"openinference.span.kind": kind} for kind in ("LLM", "EMBEDDING")]
    keys = [*chat(), "gen_ai.system_instructions", "gen_ai.prompt.0.content", "gen_ai.request.stop_sequences"]
    keys += ["llm.input_messages.0.message", "llm.tools.0.tool", "input.value", "output.value", "error.type"]
    read = 0
    for _ in range(60):
        spans = []
        for number in range(1, 9):
            attributes = dict(chance.choice(bases))
            for key in chance.sample(keys, 3):
                attributes[key] = chance.choice([json.dumps, lambda plain: plain])(odd(4))
            event = {"name": "gen_ai.choice", "attributes": [{"key": "message", "value": value(odd(3))}]}
            told = {"name": "gen_ai.user.message", "attributes": pairs({"content": odd(3)})}
            library = chance.choice(["a", "openinference.instrumentation.openai"])
            spans.append(span(number, attributes, events=[told, event], library=library))
        with contextlib.suppress(InputError):
            read += len(list(run(lines(request(*spans)).encode()).exchanges()))
    assert read > 320
