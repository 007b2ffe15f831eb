"""This module gathers a call's parts back into the pieces that they were cut from."""

from bisect import bisect_left
from typing import NamedTuple

from agtrace.billing.tokens.pieces import WITHOUT_TEXT
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.parts import DESCRIBED, Kind, Part
from agtrace.providers.overlap import common_prefix


class SplitPiece(NamedTuple):
    """A SplitPiece is one message, tool call, tool result or schema. Its parts' texts join up to `text`."""

    kind: Kind
    name: str
    """The tool, for its schema, a call of it and its result."""
    text: str
    parts: tuple[Part, ...]

    @property
    def tokens(self) -> int:
        """Return its size, as fitted to the call's bill."""
        return sum(part.tokens for part in self.parts)


class PieceSplitter:
    """A PieceSplitter gives the pieces of prompts. Those that the last prompt began with take no time."""

    def __init__(self) -> None:
        self._last: ExplainedCall | None = None
        self._pieces: list[SplitPiece] = []
        self._ends = [(0, 0)]
        """How many of the last call's parts, and of its counted pieces, lie before each piece and the end."""

    def split(self, attempt: ExplainedCall | FailedAttempt) -> list[SplitPiece]:
        """Return a prompt's pieces in order, without the framing. A failed attempt's have no known author."""
        if isinstance(attempt, FailedAttempt):
            return [
                SplitPiece(kind, name, text, (Part(kind, "unknown", tokens, text, name=name),))
                for kind, text, tokens, name in attempt.call.pieces
                if kind != "framing"
            ]
        parts, counted = attempt.parts, attempt.call.pieces
        if last := self._last:
            same = common_prefix(last.parts, parts), common_prefix(last.call.pieces, counted)
            kept = bisect_left(self._ends, True, key=lambda end: end[0] > same[0] or end[1] > same[1])
            del self._ends[kept:], self._pieces[kept - 1 :]
        self._last, (start, index) = attempt, self._ends[-1]
        while start < len(parts):
            first, end = parts[start], start + 1
            kind, name, text = first.kind, first.name, first.text
            if kind not in DESCRIBED:
                while not counted[index].tokens or counted[index].kind in WITHOUT_TEXT:
                    index += 1
                (kind, text, _, name), length, index = counted[index], len(first.text), index + 1
                while length < len(text):
                    length, end = length + len(parts[end].text), end + 1
            if kind != "framing":
                self._pieces.append(SplitPiece(kind, name, text, parts[start:end]))
                self._ends.append((end, index))
            start = end
        return self._pieces.copy()
