"""This module reads and writes a cassette's lines, skipping what a request repeats of an earlier one.

An agent sends its whole conversation on every turn, and comparing bytes is much faster than converting them.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.interaction import as_json_and_yaml, parse_line, to_line
from agtrace.cassettes.recent_texts import RecentTexts
from agtrace.cassettes.repeats import repeated_middle

_SHORTEST_BYTES = 2**15
"""A shorter line is converted faster whole."""
# Neither can occur inside a string, where quotes are escaped.
_BEFORE_BODY, _AFTER_BODY = b'},"body":"', b'"},"response":{'
_PLACEHOLDER = "the body of a request, 6f1c09b2"
"""No request has this body, so finding it in its place shows that the right text was cut out."""


class _Conversion(NamedTuple):
    """A _Conversion is a long request's body, before and after it was escaped or unescaped."""

    given: memoryview
    result: memoryview


class LineParser:
    """A LineParser gives what `parse_line` does, except that the body of a long request may be bytes."""

    def __init__(self) -> None:
        self._recent: RecentTexts[_Conversion] = RecentTexts()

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
        body = b"".join(_converted(line, start, end, self._recent, _unescaped))
        escaped = memoryview(line)[start:end]
        self._recent.add(escaped, _Conversion(escaped, memoryview(body)))
        return body


class LineWriter:
    """A LineWriter gives what `to_line` does. Any thread may use it."""

    def __init__(self) -> None:
        self._recent: RecentTexts[_Conversion] = RecentTexts()

    def line(self, exchange: Exchange) -> bytes:
        """Return the exchange's line in a cassette."""
        if len(body := exchange.request_body) < _SHORTEST_BYTES:
            return to_line(exchange)
        try:
            escaped = _converted(body, 0, len(body), self._recent, _escaped)
        except UnicodeDecodeError:
            return to_line(exchange)
        before, _, after = to_line(exchange, _PLACEHOLDER).partition(_BEFORE_BODY + _PLACEHOLDER.encode())
        line = b"".join((before, _BEFORE_BODY, *escaped, after))
        in_line = memoryview(line)[len(before + _BEFORE_BODY) : -len(after)]
        self._recent.add(body, _Conversion(memoryview(body), in_line))
        return line


def _converted(
    text: bytes,
    start: int,
    end: int,
    recent: RecentTexts[_Conversion],
    convert: Callable[[memoryview], bytes],
) -> list[bytes | memoryview]:
    """Return the pieces of `text[start:end]` once converted. What it repeats is not converted again."""
    earlier = recent.likest(given := memoryview(text)[start:end])
    if not earlier or not (repeat := repeated_middle(text, start, end, earlier.given)):
        return [convert(given)]
    # A comma is never a part of an escape or of a longer character, so both texts can be cut there.
    moved = start + repeat.shift
    in_text = moved + repeat.start, moved + repeat.end
    if (last := text.rfind(b",", *in_text)) < 0:
        return [convert(given)]
    first = text.find(b",", *in_text) if repeat.start or repeat.shift else start
    if 2 * (last - first) <= len(earlier.given):
        return [convert(given)]
    old_start, old_end = convert(earlier.given[: first - moved]), convert(earlier.given[last - moved :])
    kept = earlier.result[len(old_start) : len(earlier.result) - len(old_end)]
    return [convert(given[: first - start]), kept, convert(given[last - start :])]


def _escaped(body: memoryview) -> bytes:
    return as_json_and_yaml(str(body, "utf-8"))[1:-1]


def _unescaped(escaped: memoryview) -> bytes:
    text: str = orjson.loads(b"".join((b'"', escaped, b'"')))
    return text.encode()
