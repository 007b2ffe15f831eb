"""This module saves working out the same thing again for text that a conversation keeps sending."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

V = TypeVar("V")

_MAX_MEMO_CHARACTERS = 2**23


@overload
def remembered(function: Callable[[str], V]) -> Callable[[str], V]: ...
@overload
def remembered(function: Callable[[bytes], V]) -> Callable[[bytes], V]: ...
def remembered(function: Callable[[Any], V]) -> Callable[[Any], V]:
    """Return a function that calls this one once for each text that a conversation keeps sending."""
    return _Memo(function).__getitem__  # a known text then runs no Python code


class _Memo(dict[str | bytes, V]):
    def __init__(self, function: Callable[[Any], V]) -> None:
        self._function, self._characters = function, 0
        self._old: dict[str | bytes, V] = {}

    def __missing__(self, text: str | bytes) -> V:
        if self._characters > _MAX_MEMO_CHARACTERS:
            self._old, self._characters = dict(self), 0
            self.clear()
        self._characters += len(text) + 200
        value = self[text] = self._old[text] if text in self._old else self._function(text)
        return value
