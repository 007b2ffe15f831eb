"""This module reads OpenTelemetry traces in OTLP/JSON: one export request, or one on each line."""

import json
import re
from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper
from operator import itemgetter
from typing import Any

import orjson

from agtrace.cassettes.files import known_damage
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

SIGN = re.compile(rb'"resource(?:Spans|Logs|Metrics)"\s*:')

_OPENING = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\[]*\{\s*" + SIGN.pattern)
_NUMBERS = {"intValue": int, "doubleValue": float}
_key = itemgetter("key")


def opens(head: bytes) -> bool:
    """Return whether a file that begins with these bytes is in this format."""
    return bool(_OPENING.match(head.replace(b"\0", b"")))


def read_records(file: BufferedReader, gaps: list[Gap]) -> Iterator[TraceSpan | TraceEvent]:
    """Yield the file's spans and events."""
    for line, request in _requests(file, gaps):
        try:
            if request and not any(key.startswith("resource") for key in request):
                raise KeyError("resourceSpans")
            for resource in request.get("resourceSpans") or ():
                for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
                    library = (scope.get("scope") or {}).get("name") or ""
                    for span in scope.get("spans") or ():
                        yield _span(span, str(library))
            for resource in request.get("resourceLogs") or ():
                for scope in resource.get("scopeLogs") or ():
                    for record in scope.get("logRecords") or ():
                        yield from _event(record)
        except KeyError as missing:
            raise InputError(f"line {line}: this is not OTLP/JSON, since a {missing} is missing") from None
        except (AttributeError, OverflowError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"line {line}: this is not OTLP/JSON ({error})") from None


def _requests(file: BufferedReader, gaps: list[Gap]) -> Iterator[tuple[int, Any]]:
    """Yield each export request, with the number of the line on which it starts."""
    encoding = json.detect_encoding(file.peek(4)[:4])
    # orjson reads UTF-8 faster as bytes.
    source: Any = file if encoding == "utf-8" else TextIOWrapper(file, encoding, errors="replace")
    number, is_first = 0, True
    while line := _within_limit(source.readline(MAX_READ_BYTES + 1)):
        number += 1
        try:
            parsed = orjson.loads(line)
        except orjson.JSONDecodeError:
            if line.isspace():
                continue
            if is_first:
                yield from _in_any_layout(_within_limit(line + source.read(MAX_READ_BYTES)), number)
            elif line[-1:] in (b"\n", "\n"):
                yield from _in_any_layout(line, number)
            else:
                yield from _last_line(line, number, gaps)
        else:
            yield from ((number, request) for request in _as_list(parsed))
        is_first = False


def _within_limit(text: bytes | str) -> Any:
    if len(text) > MAX_READ_BYTES:
        raise InputError(
            f"one request holds more than the limit of {MAX_READ_BYTES >> 20} MiB. "
            "Write one request on each line, as the Collector's file exporter does"
        )
    return text


def _as_list(parsed: Any) -> list[Any]:
    return parsed if isinstance(parsed, list) else [parsed]


def _last_line(line: bytes | str, number: int, gaps: list[Gap]) -> list[tuple[int, Any]]:
    """Return the requests on a last line with no line break, which may be only half written."""
    try:
        return list(_in_any_layout(line, number))
    except InputError:
        gaps.append(Gap("truncated_cassette", "The file ends partway through a batch of spans."))
        return []


def _in_any_layout(content: bytes | str, line: int) -> Iterator[tuple[int, Any]]:
    """Yield requests that are indented, or that hold what orjson refuses, such as NaN or half of an emoji."""
    text = content if isinstance(content, str) else content.decode(errors="replace")
    first_line, position, spaces = line, 0, re.compile(r"[\s\ufeff]*")
    while (found := spaces.match(text, position)) and found.end() < len(text):
        try:
            parsed, end = json.JSONDecoder(parse_constant=str).raw_decode(text, found.end())
            parsed = orjson.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace"))
        except RecursionError:
            raise InputError(f"line {line}: the JSON is nested too deeply") from None
        except ValueError as error:
            where = first_line + getattr(error, "lineno", 1) - 1
            cause = f"line {where}: the JSON is cut short or damaged ({getattr(error, 'msg', error)})"
            raise InputError(known_damage(text.encode(), first_line) or cause) from None
        yield from ((line, request) for request in _as_list(parsed))
        line, position = line + text.count("\n", position, end), end


def _span(span: Any, library: str) -> TraceSpan:
    ids = span["traceId"].lower(), span["spanId"].lower(), (span.get("parentSpanId") or "").lower()
    pairs = span.get("attributes") or ()
    if MODEL_KEYS.isdisjoint(map(_key, pairs)):
        return TraceSpan(*ids)
    start, end = int(span.get("startTimeUnixNano") or 0), int(span.get("endTimeUnixNano") or 0)
    status = span.get("status") or {}
    return TraceSpan(
        *ids,
        str(span.get("name") or ""),
        library,
        start / 1e9,
        max(0, end - start) / 1e9,
        attributes_in(pairs),
        [
            (event["name"], attributes_in(event.get("attributes")))
            for event in span.get("events") or ()
            if is_wanted_event(event.get("name") or "")
        ],
        str(status.get("message") or "")
        if status.get("code") in (ERROR_STATUS, "STATUS_CODE_ERROR")
        else None,
        bool(int(span.get("droppedAttributesCount") or 0) or int(span.get("droppedEventsCount") or 0)),
    )


def _event(record: Any) -> list[TraceEvent]:
    return genai_event(
        (record.get("traceId") or "").lower(),
        (record.get("spanId") or "").lower(),
        int(record.get("timeUnixNano") or 0) or int(record.get("observedTimeUnixNano") or 0),
        record.get("eventName"),
        attributes_in(record.get("attributes")),
        _value(record.get("body")),
    )


def attributes_in(pairs: Any) -> Attributes:
    """Return OTLP/JSON's list of keys and typed values as a plain dictionary."""
    return {
        pair["key"]: value["stringValue"]
        if (value := pair.get("value")) and "stringValue" in value
        else _value(value)
        for pair in pairs or ()
    }


def _value(stored: Any) -> Any:
    for form, value in (stored or {}).items():
        if form == "arrayValue":
            return [_value(item) for item in value.get("values") or ()]
        if form == "kvlistValue":
            return attributes_in(value.get("values"))
        return _NUMBERS[form](value) if form in _NUMBERS else value
    return None
