"""This module finds the part of a text that an earlier one does not share, a block at a time.

An agent sends its whole conversation on every turn, and only that part needs to be searched or stored.
"""

from typing import NamedTuple

SMALLEST_BLOCK = 2**7
_BLOCK_SIZES = (2**16, 2**13, 2**10, SMALLEST_BLOCK)
_LONG_CHANGE_BYTES = 2**14


class Repeat(NamedTuple):
    """A Repeat is a stretch of an earlier text that a later one has too."""

    start: int
    end: int
    shift: int
    """How much further on it is in the later text."""


def repeated_start(text: bytes, start: int, earlier: bytes | memoryview) -> int:
    """Return how much of the earlier text's start is in the text from `start` on, in whole blocks."""
    same, view = 0, memoryview(earlier)
    for size in _BLOCK_SIZES:
        while same + size <= len(view) and text.startswith(view[same : same + size], start + same):
            same += size
    return same


def _repeated_end(text: bytes, start: int, end: int, earlier: memoryview) -> int:
    """Return how much of the earlier text's end is at the end of `text[start:end]`, in whole blocks."""
    left = len(earlier)
    for size in _BLOCK_SIZES:
        while size <= left and text.endswith(earlier[left - size : left], start, end):
            left, end = left - size, end - size
    return len(earlier) - left


def changed_range(text: bytes, earlier: bytes) -> tuple[int, int]:
    """Return a start and an end in the text. The earlier one begins and ends with what lies outside them."""
    if text is earlier:  # a request is redacted once to be matched, and again to be stored
        return len(text), len(text)
    start = repeated_start(text, 0, earlier)
    return start, len(text) - _repeated_end(text, start, len(text), memoryview(earlier))


def repeated_middle(text: bytes, start: int, end: int, earlier: bytes | memoryview) -> Repeat | None:
    """Return the stretch around the earlier text's middle that `text[start:end]` has too.

    That must be at least half of the earlier text. It leaves out the start where a timestamp has changed, or
    where old turns were dropped.
    """
    view, middle = memoryview(earlier), len(earlier) // 2
    if (same := repeated_start(text, start, view[: end - start])) >= middle:
        return Repeat(0, same, 0)
    if (at := text.find(view[middle : middle + SMALLEST_BLOCK], start, end)) < 0:
        return None
    before = _repeated_end(text, start, at, view[:middle])
    after = repeated_start(text, at, view[middle : middle + end - at])
    return Repeat(middle - before, middle + after, at - start - middle) if before + after >= middle else None


def changed_ranges(text: bytes, earlier: bytes) -> list[tuple[int, int]]:
    """Return one or two ranges of the text. Each stretch outside them is in the earlier text too."""
    start, end = changed_range(text, earlier)
    replaced = memoryview(earlier)[start : len(earlier) - len(text) + end]
    if len(replaced) < _LONG_CHANGE_BYTES or not (repeat := repeated_middle(text, start, end, replaced)):
        return [(start, end)]
    moved = start + repeat.shift
    return [(start, moved + repeat.start), (moved + repeat.end, end)]
