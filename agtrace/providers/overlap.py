"""This module finds how much two texts have in common, and quotes the place where they differ."""

from bisect import bisect_left
from collections.abc import Sequence

_CONTEXT = 16


def common_prefix(a: Sequence[object], b: Sequence[object]) -> int:
    """Return how many characters, or other items, both start with. They must be of one type."""
    same, most = 0, min(len(a), len(b))
    while same < most:
        middle = (same + most + 1) // 2
        same, most = (middle, most) if a[same:middle] == b[same:middle] else (same, middle - 1)
    return same


def common_suffix(a: str, b: str) -> int:
    """Return how many characters both texts end with."""
    return bisect_left(range(1, min(len(a), len(b)) + 1), True, key=lambda size: not a.endswith(b[-size:]))


def around(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` with a few words on either side."""
    first = text.rfind(" ", max(0, start - 2 * _CONTEXT), max(0, start - _CONTEXT)) + 1
    first = first or (0 if start <= 2 * _CONTEXT else start - _CONTEXT)
    last = text.find(" ", end + _CONTEXT, end + 2 * _CONTEXT)
    last = last if last >= 0 else len(text) if len(text) <= end + 2 * _CONTEXT else end + _CONTEXT
    return ("..." if first else "") + text[first:last] + ("..." if last < len(text) else "")
