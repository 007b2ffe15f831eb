"""This module reads OpenTelemetry traces in OTLP's protobuf encoding.

A file holds export requests one after another. The Collector puts each one's length before it.
"""

import base64
import re
from collections.abc import Iterator
from io import BufferedReader
from typing import Any

from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.limits import MAX_READ_BYTES
from agtrace.cassettes.traces.records import (
    ERROR_STATUS,
    MODEL_KEYS,
    Attributes,
    TraceEvent,
    TraceSpan,
    genai_event,
    is_wanted_event,
)
from agtrace.errors import InputError
from agtrace.extras import needs_extra

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
# After any length come a resource's spans, and in those its first attribute or else its first scope.
SIGN = re.compile(
    rb"(?s)(?:[\x00-\x09\x0b-\x1f]...)?\n%b(?:\n%b\n%b\n[\x01-\x7f][\w.-]+\x12|(?:\n\x00|\n\x02\x10\x00)?\x12%b[\n\x12])"
    % ((_LENGTH,) * 4)
)

_RESOURCE_FIELD = b"\n"
_DAMAGED = "the protobuf is damaged, or is not an OTLP export request"


def opens(head: bytes) -> bool:
    """Return whether a file that begins with these bytes is in this format."""
    return bool(SIGN.match(head))


def read_records(file: BufferedReader, gaps: list[Gap]) -> Iterator[TraceSpan | TraceEvent]:
    """Yield the file's spans and events."""
    with needs_extra("otlp", "Reading OTLP protobuf"):
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
        from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs
        from opentelemetry.proto.metrics.v1.metrics_pb2 import ResourceMetrics
        from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

    def parsed(kind: Any, content: bytes) -> Any:
        try:
            return kind.FromString(content)
        except DecodeError:
            return None

    # Nothing in a file says whether it holds spans, logs or metrics, but only a span begins with two ids.
    for content in _resources(file, gaps):
        traces = parsed(ResourceSpans, content)
        scopes = [scope for scope in traces.scope_spans if scope.spans] if traces else []
        if scopes and (len(scopes[0].spans[0].trace_id), len(scopes[0].spans[0].span_id)) == (16, 8):
            for scope in scopes:
                library = scope.scope.name
                yield from (_span(span, library) for span in scope.spans)
        elif logs := parsed(ResourceLogs, content):
            for scope in logs.scope_logs:
                for record in scope.log_records:
                    yield from _event(record)
        elif not parsed(ResourceMetrics, content):
            raise InputError(_DAMAGED)


def _resources(file: BufferedReader, gaps: list[Gap]) -> Iterator[bytes]:
    """Yield each resource of each request. They are a request's only field, so no whole request is held."""
    is_framed = file.peek(1)[:1] != _RESOURCE_FIELD
    left_in_frame, is_first = 0, True
    while file.peek(1):
        if is_framed and left_in_frame <= 0:
            left_in_frame = int.from_bytes(file.read(4))
            continue
        if file.read(1) != _RESOURCE_FIELD:
            raise InputError(_DAMAGED)
        size, digits = _varint(file)
        if size > MAX_READ_BYTES:
            raise InputError(f"one batch of spans holds more than the limit of {MAX_READ_BYTES >> 20} MiB")
        if len(content := file.read(size)) < size or not digits:
            left_in_frame = 1
            break
        left_in_frame -= 1 + digits + size
        is_first = False
        yield content
    if left_in_frame > 0:
        if is_first:
            raise InputError("the protobuf is cut short")
        gaps.append(Gap("truncated_cassette", "The file ends partway through a batch of spans."))


def _varint(file: BufferedReader) -> tuple[int, int]:
    """Return the next number and how many bytes it took, which is 0 if the file ended first."""
    number = 0
    for position in range(5):
        if not (byte := file.read(1)):
            return 0, 0
        number |= (byte[0] & 0x7F) << 7 * position
        if byte[0] < 0x80:
            return number, position + 1
    raise InputError(_DAMAGED)


def _span(span: Any, library: str) -> TraceSpan:
    ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
    if MODEL_KEYS.isdisjoint(pair.key for pair in span.attributes):
        return TraceSpan(*ids)
    start = span.start_time_unix_nano
    return TraceSpan(
        *ids,
        span.name,
        library,
        start / 1e9,
        max(0, span.end_time_unix_nano - start) / 1e9,
        _attributes(span.attributes),
        [(event.name, _attributes(event.attributes)) for event in span.events if is_wanted_event(event.name)],
        span.status.message if span.status.code == ERROR_STATUS else None,
        bool(span.dropped_attributes_count or span.dropped_events_count),
    )


def _event(record: Any) -> list[TraceEvent]:
    return genai_event(
        record.trace_id.hex(),
        record.span_id.hex(),
        record.time_unix_nano or record.observed_time_unix_nano,
        record.event_name,
        _attributes(record.attributes),
        _value(record.body),
    )


def _attributes(pairs: Any) -> Attributes:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(stored: Any) -> Any:
    match form := stored.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in stored.array_value.values]
        case "kvlist_value":
            return _attributes(stored.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(stored.bytes_value).decode()
    return form and getattr(stored, form)
