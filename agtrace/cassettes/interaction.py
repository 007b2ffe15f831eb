"""This module converts an exchange to and from an item of a vcrpy cassette's `interactions`."""

import base64
from typing import Any
from zlib import crc32

import orjson

from agtrace.cassettes import exact_json
from agtrace.cassettes.compression import decompressed, without_encoding
from agtrace.cassettes.exchange import Exchange, Headers, RecordedRequest
from agtrace.cassettes.repeats import changed_range
from agtrace.startup_cost import compile_on_use

HEADER = b"version: 1\ninteractions:\n"
EXTRA_KEY = "agtrace"

_LONG_REPEAT_BYTES = 2**14
"""If a drifted request repeats this much of the recorded one, that is not stored a second time."""

# JSON allows these raw, but a YAML reader rejects them or takes them for line breaks.
# They are listed by their first byte in UTF-8, which makes the search ten times as fast.
_UNSAFE_IN_YAML = {
    b"\x7f": compile_on_use(rb"\x7f"),
    b"\xc2": compile_on_use(rb"\xc2[\x80-\x9f]"),  # U+0080 to U+009F
    b"\xe2": compile_on_use(rb"\xe2\x80[\xa8\xa9]"),  # U+2028 and U+2029
    b"\xef": compile_on_use(rb"\xef(?:\xbb\xbf|\xbf[\xbe\xbf])"),  # U+FEFF, U+FFFE and U+FFFF
}
# Some recorders decompress a body and keep the header which says that it is compressed.
_PLAIN_STARTS = (b'{"', b"{\n", b"[{", b"data:", b"event:")
_BINARY = compile_on_use(rb'("body":|"string":) !!binary ("[A-Za-z0-9+/=]*")')


def _stored_body(body: bytes) -> str | orjson.Fragment:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return orjson.Fragment(b' !!binary "%b"' % base64.b64encode(body))


def _stored_source(exchange: Exchange) -> dict[str, Any] | None:
    """Return a drifted exchange's recorded request. Its body is left out if it has not changed."""
    if not (source := exchange.drifted_from):
        return None
    stored = {"uri": source.url, "headers": source.headers, "scripted": source.scripted}
    if (body := source.body) is None or body == exchange.request_body:
        return stored
    start, end = changed_range(body, exchange.request_body)
    while 0 < start < len(body) and _continues_character(body[start]):
        start -= 1
    while end < len(body) and _continues_character(body[end]):
        end += 1
    if start + len(body) - end < _LONG_REPEAT_BYTES:
        return stored | {"body": _stored_body(body)}
    repeats = {"first": start, "last": len(body) - end, "crc32": crc32(exchange.request_body)}
    return stored | {"body": _stored_body(body[start:end]), "repeats": repeats}


def _continues_character(byte: int) -> bool:
    return 0x80 <= byte < 0xC0


def _source(stored: Any, new_body: bytes) -> RecordedRequest | None:
    if not stored:
        return None
    body = _body(stored["body"]) if "body" in stored else None
    if repeats := stored.get("repeats"):
        if repeats["crc32"] != crc32(new_body):  # it was edited by hand, so the recorded one is lost
            return None
        new = memoryview(new_body)
        body = b"".join((new[: repeats["first"]], body or b"", new[len(new) - repeats["last"] :]))
    return RecordedRequest(str(stored["uri"]), dict(stored["headers"]), body, bool(stored.get("scripted")))


def to_line(exchange: Exchange, stand_in: str = "") -> bytes:
    """Return a line that is both JSON, which reads fast, and a YAML list item, which stock vcrpy plays.

    A `stand_in` is written in the place of the request's body.
    """
    extra = {
        "outcome": exchange.outcome,
        "error": exchange.error,
        "started": exchange.started,
        "seconds": exchange.seconds,
        "chunks": exchange.chunks,
        "lane": exchange.lane,
        "span_id": exchange.span_id,
        "drifted_from": _stored_source(exchange),
    }
    extra = {key: value for key, value in extra.items() if value}
    if exchange.header_digests is not None:  # even if empty, which says that no such header was sent
        extra["header_digests"] = exchange.header_digests
    if exchange.span_lacks is not None:
        extra["span_lacks"] = sorted(exchange.span_lacks)
    line = as_json_and_yaml(
        {
            "request": {
                "method": exchange.method,
                "uri": exchange.url,
                "headers": exchange.request_headers,
                "body": stand_in or _stored_body(exchange.request_body) or None,
            },
            "response": {
                "status": {"code": exchange.status, "message": exchange.reason},
                "headers": exchange.response_headers,
                "body": {"string": _stored_body(exchange.response_body)},
            },
            EXTRA_KEY: extra,
        }
    )
    return b"- %b\n" % line


def as_json_and_yaml(value: Any) -> bytes:
    """Return a value as JSON that a YAML reader takes for the same value."""
    text = orjson.dumps(value)
    for first_byte, unsafe in _UNSAFE_IN_YAML.items():
        if first_byte in text:
            text = unsafe.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), text)
    return text


def parse_line(line: bytes) -> Any:
    """Return the interaction in a line that `to_line` wrote, or raise a `ValueError` for any other line."""
    if not line.startswith(b"- {"):
        raise ValueError("not a list item")
    try:
        return orjson.loads(memoryview(line)[2:])
    except orjson.JSONDecodeError:
        return orjson.loads(_BINARY.sub(rb'\1{"base64_string":\2}', line[2:]))


def _body(stored: Any) -> bytes:
    if isinstance(stored, str):
        return stored.encode(errors="replace")
    if stored is None or isinstance(stored, bytes):
        return stored or b""
    if isinstance(stored, dict):
        keys = stored.keys() - {"encoding"}  # Ruby's name for the string's encoding
        if keys == {"string"}:
            return _body(stored["string"])
        if keys == {"base64_string"}:
            return base64.b64decode(stored["base64_string"])
    # vcrpy's aiohttp stub stores a `json=` argument as it was given.
    return _json(stored) if stored else b""


def _json(value: Any) -> bytes:
    return exact_json.dumps(value, option=orjson.OPT_NON_STR_KEYS, default=repr)


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def headers_and_body(stored: dict[str, Any]) -> tuple[Headers, bytes]:
    """Return the headers and the uncompressed body of a request or response, as the VCR family stores it."""
    headers = {
        _text(name): [_text(value) for value in (values if isinstance(values, list) else [values])]
        for name, values in (stored.get("headers") or {}).items()
    }
    if "parsed_body" in stored:
        return without_encoding(headers), _json(stored["parsed_body"])
    body = _body(stored.get("body", stored.get("content")))
    if body.startswith(_PLAIN_STARTS):
        return without_encoding(headers), body
    return decompressed(headers, body)


def from_interaction(interaction: Any) -> Exchange:
    """Return the exchange in an item that agtrace or any vcrpy since 1.0 wrote."""
    request, response = interaction["request"], interaction["response"]
    extra = interaction.get(EXTRA_KEY) or {}
    if extra:
        request_headers, request_body = dict(request["headers"]), _body(request["body"])
        response_headers, response_body = dict(response["headers"]), _body(response["body"]["string"])
    else:
        request_headers, request_body = headers_and_body(request)
        response_headers, response_body = headers_and_body(response)
    status = response.get("status") or {"code": response["status_code"]}
    digests = extra.get("header_digests")
    return Exchange(
        str(request["method"]).upper(),
        str(request["uri"]),
        request_headers,
        request_body,
        int(status["code"]),
        str(status.get("message") or ""),
        response_headers,
        response_body,
        extra.get("outcome", "complete"),
        str(extra.get("error", "")),
        float(extra.get("started", 0)),
        float(extra.get("seconds", 0)),
        [(float(seconds), int(size)) for seconds, size in extra.get("chunks", ())],
        str(extra.get("lane", "")),
        str(extra.get("span_id", "")),
        header_digests=None if digests is None else {name: str(value) for name, value in digests.items()},
        drifted_from=_source(extra.get("drifted_from"), request_body),
        span_lacks=frozenset(extra["span_lacks"]) if "span_lacks" in extra else None,
    )
