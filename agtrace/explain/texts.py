"""This module finds where two texts differ, in time that grows only with their length."""

import itertools
from collections.abc import Sequence

from agtrace.providers.overlap import around, common_prefix, common_suffix


def differences(a: Sequence[str], b: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return each side's texts without the lines that the other has. An edited line is cut to the edit."""
    if not a or not b:
        return list(a), list(b)
    lines_a, lines_b = _lines_not_in(a, b), _lines_not_in(b, a)
    places_a, places_b = (
        [(lines, i) for lines in side for i in range(len(lines))] for side in (lines_a, lines_b)
    )
    for (ours, i), (theirs, j) in zip(places_a, places_b, strict=False):
        ours[i], theirs[j] = _narrowed(ours[i], theirs[j])
    return ["\n".join(filter(None, lines)) for lines in lines_a], [
        "\n".join(filter(None, t)) for t in lines_b
    ]


def _lines_not_in(texts: Sequence[str], others: Sequence[str]) -> list[list[str]]:
    known = {"", *map(str.strip, itertools.chain.from_iterable(map(str.splitlines, others)))}
    return [[line for line in text.splitlines() if line.strip() not in known] for text in texts]


def _narrowed(a: str, b: str) -> tuple[str, str]:
    start = common_prefix(a, b)
    end = common_suffix(a[start:], b[start:])
    if (start + end) * 2 < min(len(a), len(b)):
        return a, b
    only_a, only_b = (
        around(line, start, len(line) - end) if start + end < len(line) else "" for line in (a, b)
    )
    return only_a, only_b
