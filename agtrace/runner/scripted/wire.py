"""This module defines what each module in `apis/` supplies, and what they share."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import orjson

from agtrace.cassettes.json_values import Json
from agtrace.runner.scripted.moves import Move


@dataclass(frozen=True)
class WireFormat:
    """A WireFormat writes a move as a reply of one API, whole or as a stream."""

    reply: Callable[[Move, str, int, int], Json]
    """Given the move, the model's name, and the input and output tokens."""
    events: Callable[[Move, Json, Json], Iterator[bytes]]
    """Given the move, the request and the whole reply."""
    key_header: str = ""
    """Where a client may send its key, in place of a bearer token."""


def event(data: Json, *, named: bool = False) -> bytes:
    """Return one server-sent event. With `named`, its name is the `type` in its data."""
    name = b"event: %b\n" % data["type"].encode() if named else b""
    return b"%bdata: %b\n\n" % (name, orjson.dumps(data))


def words(text: str) -> list[str]:
    """Return the fragments in which a text is streamed."""
    return re.findall(r"\S+\s*|\s+", text)
