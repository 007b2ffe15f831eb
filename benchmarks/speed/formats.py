"""The same calls in each format that agtrace reads, and a timed program that reads or only parses a file."""

import gc
import gzip
import io
import json
import sys
import time
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import yaml
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.interaction import HEADER, to_line
from agtrace.cassettes.run import Run
from agtrace.otel import spans
from benchmarks.speed.task_runs import chat_exchange
from benchmarks.speed.workloads import answer, calls, prose

_HEADERS = {"content-type": ["application/json"]} | {f"x-note-{n}": [prose(n, 24)] for n in range(11)}
"""SDKs and providers each send about a dozen."""
_SPANS_A_BATCH = 512


def _har(exchanges: list[Exchange]) -> bytes:
    headers = [{"name": name, "value": value} for name, (value,) in _HEADERS.items()]

    def entry(one: Exchange) -> dict[str, Any]:
        sent, received = {"text": one.request_body.decode()}, {"text": one.response_body.decode()}
        return {
            "startedDateTime": "2026-01-01T00:00:00Z",
            "time": 900,
            "request": {"method": one.method, "url": one.url, "headers": headers, "postData": sent},
            "response": {"status": one.status, "statusText": "OK", "headers": headers, "content": received},
        }

    log = {"version": "1.2", "creator": {"name": "benchmark"}, "entries": list(map(entry, exchanges))}
    return orjson.dumps({"log": log}, option=orjson.OPT_INDENT_2)


def _as_yaml(key: str, interactions: Iterator[dict[str, Any]]) -> bytes:
    unshared = orjson.loads(orjson.dumps({key: list(interactions)}))  # or YAML would write aliases
    return yaml.dump(unshared, Dumper=yaml.CSafeDumper, sort_keys=False, encoding="utf-8")


def _ruby_vcr(exchanges: list[Exchange]) -> bytes:
    def message(body: bytes) -> dict[str, Any]:
        return {"headers": _HEADERS, "body": {"encoding": "UTF-8", "string": body.decode()}}

    interactions = (
        {
            "request": {"method": "post", "uri": one.url, **message(one.request_body)},
            "response": {"status": {"code": one.status, "message": "OK"}, **message(one.response_body)},
            "recorded_at": "Thu, 01 Jan 2026 00:00:00 GMT",
        }
        for one in exchanges
    )
    return _as_yaml("http_interactions", interactions)


def _go_vcr(exchanges: list[Exchange]) -> bytes:
    def message(body: bytes) -> dict[str, Any]:
        return {"headers": _HEADERS, "body": body.decode()}

    interactions = (
        {
            "request": {"method": one.method, "url": one.url, **message(one.request_body)},
            "response": {"code": one.status, "duration": "900ms", **message(one.response_body)},
        }
        for one in exchanges
    )
    return _as_yaml("interactions", interactions)


def _gzip(exchanges: list[Exchange]) -> bytes:
    return gzip.compress(HEADER + b"".join(map(to_line, exchanges)), 1)


def _span(number: int, exchange: Exchange) -> spans.Span:
    def messages(*turns: tuple[str, str]) -> str:
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": t}]} for role, t in turns])

    asked = orjson.loads(exchange.request_body)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": asked["model"],
        "gen_ai.response.id": f"chatcmpl-{number}",
        "gen_ai.usage.input_tokens": len(exchange.request_body) // 4,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.input.messages": messages(*((turn["role"], turn["content"]) for turn in asked["messages"])),
        "gen_ai.output.messages": messages(("assistant", answer(asked))),
    }
    started = int(exchange.started * 1e9)
    return spans.Span(f"{number:032x}", f"{number:016x}", "", "chat", started, started + 10**8, attributes)


def _otlp_json(exchanges: list[Exchange]) -> bytes:
    made = [_span(number, exchange) for number, exchange in enumerate(exchanges, 1)]
    batches = (made[start : start + _SPANS_A_BATCH] for start in range(0, len(made), _SPANS_A_BATCH))
    return b"".join(map(spans.to_line, batches))


def _otlp_protobuf(exchanges: list[Exchange]) -> bytes:
    traces = TracesData()
    for number, exchange in enumerate(exchanges):
        if not number % _SPANS_A_BATCH:
            batch = traces.resource_spans.add(resource={}).scope_spans.add().spans
        span = _span(number + 1, exchange)
        batch.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
            attributes=[
                {"key": key, "value": {"string_value" if isinstance(value, str) else "int_value": value}}
                for key, value in span.attributes.items()
            ],
        )
    return traces.SerializeToString()


def _parse_har(path: Path) -> int:
    return len(orjson.loads(path.read_bytes())["log"]["entries"])


def _parse_yaml(path: Path) -> int:
    """Take libyaml's events, which is several times faster than PyYAML's building of values from them."""
    events = iter(yaml.CSafeLoader(path.read_bytes()).get_event, None)
    return sum(type(event) is yaml.ScalarEvent and event.value == "request" for event in events)


def _parse_gzip(path: Path) -> int:
    with io.BufferedReader(gzip.GzipFile(path), 2**16) as file:
        return sum("request" in orjson.loads(line[2:]) for line in islice(file, 2, None))


def _parse_otlp_json(path: Path) -> int:
    with path.open("rb", buffering=2**22) as file:
        return sum(len(orjson.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]) for line in file)


def _protobuf_batches(path: Path) -> Iterator[Any]:
    return (one.scope_spans[0].spans for one in TracesData.FromString(path.read_bytes()).resource_spans)


def _parse_protobuf(path: Path) -> int:
    return sum(map(len, _protobuf_batches(path)))


def _decode_protobuf(path: Path) -> int:
    """Also parse each call's messages. The parser makes no Python value until it is asked for one."""
    spans = chain.from_iterable(_protobuf_batches(path))
    named = ({pair.key: pair.value.string_value for pair in span.attributes} for span in spans)
    return sum(
        all(orjson.loads(one[f"gen_ai.{side}.messages"]) for side in ("input", "output")) for one in named
    )


class Format(NamedTuple):
    write: Callable[[list[Exchange]], bytes]
    parser: str
    parse: Callable[[Path], int]
    """It returns the number of calls. It keeps as little as it can, since fresh memory takes time."""
    calls: int
    decode: Callable[[Path], int] | None = None
    """Where `parse` stops short of what any reader must decode, this does that too."""


FORMATS = {
    "HAR": Format(_har, "orjson", _parse_har, 5000),
    "Ruby VCR": Format(_ruby_vcr, "libyaml", _parse_yaml, 1000),
    "go-vcr": Format(_go_vcr, "libyaml", _parse_yaml, 1000),
    "gzip": Format(_gzip, "zlib and orjson", _parse_gzip, 5000),
    "OTLP/JSON": Format(_otlp_json, "orjson", _parse_otlp_json, 5000),
    "OTLP protobuf": Format(_otlp_protobuf, "protobuf", _parse_protobuf, 5000, _decode_protobuf),
}


def write(name: str, path: Path, count: int) -> None:
    path.write_bytes(FORMATS[name].write(list(map(chat_exchange, calls(count), range(count)))))


def _read(path: Path) -> int:
    return sum(b"technical library" in exchange.request_body for exchange in Run.at(path).exchanges())


if __name__ == "__main__":
    contestant, name, file, small_file = sys.argv[1:]
    form = FORMATS[name]
    work = {"agtrace": _read, "parser": form.parse, "decoder": form.decode or form.parse}[contestant]
    if contestant != "agtrace":
        gc.disable()  # a parser is faster without it
    work(Path(small_file))  # so that no import is timed
    started = time.process_time()
    count = work(Path(file))
    print(json.dumps({"calls": count, "seconds": time.process_time() - started}))
