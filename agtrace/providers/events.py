"""This module reads a reply's body as a list of JSON events, however it was framed."""

import binascii
import re
import struct
import zlib
from collections.abc import Callable, Iterator

import orjson

from agtrace.cassettes.json_values import Json, obj, objects, parse, string

_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
# A header of an AWS frame is its name, type 7 (a string), two bytes of length and the value.
_FRAME_TYPE = re.compile(rb":(event-type|exception-type|error-message)\x07(..)", re.DOTALL)


def read_events(body: bytes) -> list[Json]:
    """Return the events of plain JSON, JSON lines, server-sent events or AWS frames, skipping damaged ones.

    The body's shape decides how it is read, since cassettes often lack a Content-Type.
    """
    if _JSON_START.match(body):
        return objects(parse(body)) or json_lines(body)
    if body.startswith(b"\0"):
        return list(_aws_frames(body))
    return list(_server_sent(body))


def json_lines(body: bytes) -> list[Json]:
    """Return the JSON objects that each fill a line of the body."""
    lines = body.removeprefix(b"\xef\xbb\xbf").splitlines()
    return [event for line in lines if line.startswith(b"{") for event in objects(parse(line))]


def _server_sent(body: bytes) -> Iterator[Json]:
    pending: list[bytes] = []
    for line in [*body.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]:
        if line.startswith(b"data:"):
            pending.append(line[5:])
        elif pending and not line:
            if pending != [b" [DONE]"]:
                yield from _event(pending)
            pending = []


def _event(lines: list[bytes]) -> list[Json]:
    try:
        return objects(orjson.loads(b"\n".join(lines)))
    except orjson.JSONDecodeError:
        # Some servers leave out the blank line between events.
        return [event for line in lines for event in objects(parse(line))]


def _frame_bounds(body: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield where each whole frame starts, where its payload starts, and where it ends."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size, _ = _PRELUDE.unpack_from(body, start)
        payload_start, end = start + _PRELUDE.size + headers_size, start + size
        if not payload_start + _CHECKSUM_BYTES <= end <= len(body):
            return
        yield start, payload_start, end
        start = end


def _aws_frames(body: bytes) -> Iterator[Json]:
    """Yield each frame as `{its type: its payload}`, which is how boto3 presents it."""
    for start, payload_start, end in _frame_bounds(body):
        if found := _FRAME_TYPE.search(body, start, payload_start):
            label = body[found.end() : found.end() + int.from_bytes(found[2])].decode(errors="replace")
            payload = obj(parse(body[payload_start : end - _CHECKSUM_BYTES]))
            if found[1] != b"event-type":
                yield {"error": {"message": payload.get("message") or label}}
            elif label == "chunk":
                yield _unwrapped(payload)
            else:
                yield {label: payload}


def rewritten(body: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """Return the body after `change`. In an AWS stream, each payload is changed and its frame rebuilt."""
    if not body.startswith(b"\0") or zlib.crc32(body[:8]).to_bytes(4) != body[8:12]:
        return change(body)
    frames, end = [], 0
    for start, payload_start, end in _frame_bounds(body):
        headers = body[start + _PRELUDE.size : payload_start]
        content = headers + change(body[payload_start : end - _CHECKSUM_BYTES])
        sizes = struct.pack(">II", _PRELUDE.size + len(content) + _CHECKSUM_BYTES, len(headers))
        frame = sizes + zlib.crc32(sizes).to_bytes(4) + content
        frames.append(frame + zlib.crc32(frame).to_bytes(4))
    return b"".join(frames) + change(body[end:])


def _unwrapped(chunk: Json) -> Json:
    """Return the model's own event, which InvokeModel carries in base64."""
    try:
        return obj(parse(binascii.a2b_base64(string(chunk.get("bytes")))))
    except ValueError:
        return {}
