"""This module replaces strings in JSON by their place, and leaves all its other bytes as they are."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from re import Match

from agtrace.redaction.finder import unescaped
from agtrace.startup_cost import compile_on_use

FieldPath = tuple[bytes, ...]
"""The names of the last few fields that hold a string, outermost first. Lists add nothing to it."""

_LONGEST_PATH = 12
_LONGEST_NAME = 100
_TOKEN = compile_on_use(rb'"((?:[^"\\\n]++|\\.)*+)"?(\s*+:)?|[{}]')


def with_strings(
    text: bytes, is_place: Callable[[str], object], change: Callable[[list[str], str], str]
) -> bytes:
    """Return JSON, or lines of it, with each string at certain places changed.

    A place is spelt like `/tools/headers/xtoken`, in lower case and without underscores. `change` is given
    the fields' own names, and the string.
    """
    pieces, position = [], 0
    for path, string in _strings(text):
        if is_place(_place(path)):
            old = unescaped(string[1])
            if (new := change(list(map(unescaped, path)), old)) != old:
                pieces += [text[position : string.start(1)], json.dumps(new)[1:-1].encode()]
                position = string.end(1)
    return b"".join([*pieces, text[position:]])


def _strings(text: bytes) -> Iterator[tuple[FieldPath, Match[bytes]]]:
    """Yield each string with its path. A parser would not say where it is, and might refuse the text."""
    path = [b""]
    for token in _TOKEN.finditer(text):
        if token[2]:
            path[-1] = token[1][:_LONGEST_NAME]
        elif token.lastindex:
            yield tuple(path[-_LONGEST_PATH:]), token
        elif token[0] == b"{":
            path.append(b"")
        elif len(path) > 1:
            path.pop()


@lru_cache(maxsize=1024)
def _place(path: FieldPath) -> str:
    return b"/".join(path).decode(errors="replace").lower().replace("_", "")
