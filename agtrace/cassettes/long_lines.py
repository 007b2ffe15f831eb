"""This module parses a cassette's lines without decoding again what a request repeats of the one before.

An agent sends its whole conversation on every turn, and comparing bytes is much faster than decoding them.
"""

import contextlib
from typing import Any

import orjson

from agtrace.cassettes.interaction import parse_line
from agtrace.cassettes.repeats import repeated_start

_SHORTEST_BYTES = 2**15
"""A shorter line is parsed faster whole."""
# Neither can occur inside a string, where quotes are escaped.
_BEFORE_BODY, _AFTER_BODY = b'},"body":"', b'"},"response":{'
_PLACEHOLDER = "the body of a request, 6f1c09b2"
"""No request has this body, so finding it in its place shows that the right text was cut out."""


class LineParser:
    """A LineParser gives what `parse_line` does, except that the body of a long request may be bytes."""

    def __init__(self) -> None:
        self._escaped, self._body = memoryview(b""), b""
        """The body of the last long request, as it is in its line and as it was sent."""

    def parse(self, line: bytes) -> Any:
        """Return the interaction in a line that `to_line` wrote, or raise a `ValueError` for any other."""
        if len(line) >= _SHORTEST_BYTES:
            start, end = line.find(_BEFORE_BODY) + len(_BEFORE_BODY), line.rfind(_AFTER_BODY)
            if len(_BEFORE_BODY) <= start <= end:
                with contextlib.suppress(LookupError, TypeError, ValueError):  # the line has been edited
                    interaction = parse_line(line[:start] + _PLACEHOLDER.encode() + line[end:])
                    if interaction["request"]["body"] == _PLACEHOLDER:
                        interaction["request"]["body"] = self._decoded(line, start, end)
                        return interaction
        return parse_line(line)

    def _decoded(self, line: bytes, start: int, end: int) -> bytes:
        escaped, earlier = memoryview(line)[start:end], self._escaped
        # A comma is never a part of an escape or of a longer character, so both texts can be cut there.
        same = line.rfind(b",", start, min(end, start + repeated_start(line, start, earlier))) - start
        if 2 * same > len(earlier):
            kept = len(self._body) - len(_unescaped(earlier[same:]))
            body = b"".join((memoryview(self._body)[:kept], _unescaped(escaped[same:])))
        else:
            body = _unescaped(escaped)
        self._escaped, self._body = escaped, body
        return body


def _unescaped(escaped: memoryview) -> bytes:
    text: str = orjson.loads(b"".join((b'"', escaped, b'"')))
    return text.encode()
