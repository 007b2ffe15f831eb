"""This module defines a stored span, and converts it to and from OTLP/JSON.

Each line of a run's `spans.jsonl` is one export request. OTLP/JSON has hexadecimal ids, integer enums, and
64-bit numbers as strings.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from agtrace import __version__
from agtrace.cassettes.formats.otlp_json import attributes_in
from agtrace.cassettes.run import Run
from agtrace.cassettes.traces.records import ERROR_STATUS
from agtrace.errors import InputError

INTERNAL, CLIENT = 1, 3
"""OTLP's numbers for the kinds of span."""
RESOURCE = {"service.name": "agtrace"}
OWN_LIBRARY = ("agtrace", __version__)

_IDS = re.compile(r"[0-9a-f]{32} [0-9a-f]{16} (?:[0-9a-f]{16})?")


class SpanEvent(NamedTuple):
    """A SpanEvent is something that is known when a span ends, such as a score."""

    name: str
    attributes: dict[str, Any]


@dataclass(slots=True)
class Span:
    """A Span is a finished OpenTelemetry span. Its ids are hexadecimal, and a root's `parent_id` is empty."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    """Unix time."""
    end_ns: int
    attributes: dict[str, Any]
    failed: bool = False
    kind: int = INTERNAL
    library: tuple[str, str] = OWN_LIBRARY
    """The name and version of the library that made it."""
    events: tuple[SpanEvent, ...] = ()
    link: tuple[str, str] | None = None
    """The trace and span id of a parent that the run does not hold. Like events, it is added on export."""

    @property
    def started(self) -> float:
        """Return the start as Unix time in seconds."""
        return self.start_ns / 1e9

    @property
    def seconds(self) -> float:
        """Return how long the span lasted."""
        return (self.end_ns - self.start_ns) / 1e9


def read_spans(run: Run) -> Iterator[Span]:
    """Yield the spans that a run has stored, in the order of their lines."""
    path = run.path / "spans.jsonl"
    for request in run.journal("spans"):
        yield from spans_in(request, path)


def spans_in(request: Any, path: Path) -> list[Span]:
    """Return the spans of one export request, or raise an `InputError` that names the file at `path`."""
    try:
        scopes = [scope for resource in request["resourceSpans"] for scope in resource["scopeSpans"]]
        return [_read_span(span, scope.get("scope", {})) for scope in scopes for span in scope["spans"]]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: a line is not OTLP/JSON ({error!r})") from None


def _read_span(stored: dict[str, Any], library: dict[str, Any]) -> Span:
    span = Span(
        stored["traceId"],
        stored["spanId"],
        stored.get("parentSpanId", ""),
        str(stored["name"]),
        int(stored["startTimeUnixNano"]),
        int(stored["endTimeUnixNano"]),
        attributes_in(stored.get("attributes")),
        stored.get("status", {}).get("code") == ERROR_STATUS,
        int(stored.get("kind") or INTERNAL),
        (str(library.get("name", "")), str(library.get("version", ""))),
    )
    if not _IDS.fullmatch(" ".join((span.trace_id, span.span_id, span.parent_id))):
        raise ValueError("an id is not hexadecimal, or has the wrong length")
    if span.kind not in range(1, 6) or not (0 <= span.start_ns < 2**63 and 0 <= span.end_ns < 2**63):
        raise ValueError("a kind or a time is out of range")
    return span


def to_line(spans: Iterable[Span], resource: Mapping[str, Any] = RESOURCE) -> bytes:
    """Return the spans as one export request, with a line break at its end."""
    request = {"resourceSpans": [resource_spans(spans, resource)]}
    return orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)


def resource_spans(spans: Iterable[Span], resource: Mapping[str, Any]) -> dict[str, Any]:
    """Return the spans as one item of an export request's `resourceSpans`."""
    by_library: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for span in spans:
        by_library.setdefault(span.library, []).append(_span_json(span))
    scopes = [
        {"scope": {"name": name, "version": version}, "spans": stored}
        for (name, version), stored in by_library.items()
    ]
    return {"resource": {"attributes": _attributes_json(resource)}, "scopeSpans": scopes}


def encodable(text: str) -> str:
    """Return the text without lone surrogates, which neither JSON nor protobuf can carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _span_json(span: Span) -> dict[str, Any]:
    ended = str(span.end_ns)
    stored: dict[str, Any] = {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": encodable(span.name),
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": ended,
        "attributes": _attributes_json(span.attributes),
        "status": {"code": ERROR_STATUS if span.failed else 0},
    }
    if span.events:
        stored["events"] = [
            {"name": name, "timeUnixNano": ended, "attributes": _attributes_json(values)}
            for name, values in span.events
        ]
    if span.link:
        stored["links"] = [{"traceId": span.link[0], "spanId": span.link[1]}]
    return stored


def _attributes_json(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value_json(value)} for key, value in values.items()]


def _value_json(value: Any) -> dict[str, Any]:
    if type(value) is str and value.isascii():  # the usual case
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": [_value_json(item) for item in value]}}
    return {"stringValue": encodable(str(value))}
