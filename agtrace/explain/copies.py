"""This module finds text that a request holds twice."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from agtrace.cassettes.json_values import TOO_DEEP, compact, parse
from agtrace.providers.overlap import common_prefix, common_suffix

SHORTEST_COPY = 200
"""The characters of the shortest text that is worth replacing with a reference."""
MOST_SEARCHED_FOR = 8
"""How many texts of the instructions are looked for inside later texts."""
AS_ABOVE = "(same as above)"
_PROBES, _PROBE_CHARACTERS = 8, 100
_MAX_COPIES = 8
_MAX_DEPTH = 6
_DESCRIPTION = re.compile(r'^\s*// (.{16,})$|"description":\s*"([^"\\]{16,})', re.MULTILINE)


@lru_cache(maxsize=16)
def described_in(instructions: str, schemas: tuple[str, ...]) -> list[str]:
    """Return the descriptions of tools and parameters that the instructions repeat."""
    descriptions = (found[1] or found[2] for schema in schemas for found in _DESCRIPTION.finditer(schema))
    return [text for text in dict.fromkeys(descriptions) if text in instructions]


def _json_in(text: str) -> Any:
    value = parse(text) if len(text) >= SHORTEST_COPY and text.lstrip()[:1] in ("{", "[") else None
    return None if value is None or compact(value) == TOO_DEEP else value


def content_of(text: str) -> str:
    """Return what two copies have in common, even if they lay the same JSON out differently."""
    return text if (value := _json_in(text)) is None else compact(value)


def held_once(text: str) -> str:
    """Return a text without the later copies of a large share of it, or as it is if it has none."""
    if len(text) < 2 * SHORTEST_COPY:
        return text
    for _ in range(_MAX_COPIES):
        if not (copy := max(_later_copies(text), key=len, default=None)):
            break
        text = text[: copy.start] + AS_ABOVE + text[copy.stop :]
    return _without_encoded_copy(text)


def _later_copies(text: str) -> Iterator[range]:
    """Yield stretches of at least a fifth of the text that also occur, whole, before their start."""
    for at in range(0, len(text) - _PROBE_CHARACTERS, max(1, len(text) // _PROBES)):
        again = text.find(text[at : at + _PROBE_CHARACTERS], at + 1)
        if again - at >= (least := max(SHORTEST_COPY, len(text) // 5)):
            back = common_suffix(text[:at], text[at:again])
            length = min(again - at, back + common_prefix(text[at:], text[again:]))
            if length >= least:
                yield range(again - back, again - back + length)


def _without_encoded_copy(text: str) -> str:
    """An MCP result may hold its data once as an object, and once more as a string of JSON."""
    if '\\"' not in text or (value := _json_in(text)) is None:
        return text
    large = [inner for inner in _values(value, _MAX_DEPTH, len(text) // 5) if inner is not value]
    objects = {compact(inner) for inner in large if type(inner) is not str}
    copies = [inner for inner in large if type(inner) is str and content_of(inner) in objects]
    return compact(value).replace(compact(copies[0]), f'"{AS_ABOVE}"') if copies else text


def _values(value: Any, depth: int, least: int) -> Iterator[Any]:
    if depth and len(compact(value)) >= least:
        yield value
        for inner in value.values() if type(value) is dict else value if type(value) is list else ():
            yield from _values(inner, depth - 1, least)
