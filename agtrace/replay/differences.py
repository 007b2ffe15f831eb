"""This module lists the places at which two requests differ."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from agtrace.cassettes import exact_json
from agtrace.providers.overlap import common_prefix
from agtrace.replay.keys import RequestKey

ABSENT = object()
"""The value at a place that only the other request has."""
URL, BODY, HEADER = "the URL", "the body", "the header "


class ChangedValue(NamedTuple):
    """A ChangedValue is one place at which a request differs from a recorded one."""

    place: str
    """A JSON path, `URL`, `BODY` for a body that is not JSON, or `HEADER` and a name."""
    recorded: Any
    now: Any


def changes_between(recorded: RequestKey, now: RequestKey) -> Iterator[ChangedValue]:
    """Yield each place at which the two keys differ."""
    if recorded.target != now.target:
        yield ChangedValue(URL, recorded.target, now.target)
    if recorded.headers is not None:
        for change in _in_json(dict(recorded.headers), dict(now.headers or ()), ""):
            yield change._replace(place=HEADER + change.place[1:])
    if recorded.body != now.body:
        try:
            old, new = (exact_json.loads(key.body, decimals=True) for key in (recorded, now))
            yield from _in_json(old, new, "$")
        except (ValueError, ArithmeticError, RecursionError):
            yield ChangedValue(
                BODY, recorded.body.decode(errors="replace"), now.body.decode(errors="replace")
            )


def _in_json(old: Any, new: Any, path: str) -> Iterator[ChangedValue]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _in_json(old.get(name, ABSENT), new.get(name, ABSENT), f"{path}.{name}")
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(itertools.zip_longest(old, new, fillvalue=ABSENT)):
            yield from _in_json(*pair, f"{path}[{index}]")
    elif old != new or type(old) is not type(new):
        yield ChangedValue(path, old, new)


def spelled(value: Any) -> str:
    """Return a string as it is, and any other value of a `ChangedValue` as JSON."""
    if value is ABSENT:
        return "(absent)"
    return value if isinstance(value, str) else exact_json.dumps(value).decode()


def shared_ends(a: Any, b: Any) -> tuple[int, int]:
    """Return how many items two sequences share at their start, and how many of the rest at their end."""
    start = common_prefix(a, b)
    return start, common_prefix(a[start:][::-1], b[start:][::-1])
