"""This module saves working out the same thing again for text that a conversation keeps sending."""

from collections.abc import Callable
from typing import TypeVar

V = TypeVar("V")

_MAX_MEMO_CHARACTERS = 2**23


def remembered(function: Callable[[str], V]) -> Callable[[str], V]:
    """Return a function that calls this one once for each text that a conversation keeps sending."""
    return _Memo(function).__getitem__  # a known text then runs no Python code


class _Memo(dict[str, V]):
    def __init__(self, function: Callable[[str], V]) -> None:
        self._function, self._characters = function, 0
        self._old: dict[str, V] = {}

    def __missing__(self, text: str) -> V:
        if self._characters > _MAX_MEMO_CHARACTERS:
            self._old, self._characters = dict(self), 0
            self.clear()
        self._characters += len(text) + 200
        value = self[text] = self._old[text] if text in self._old else self._function(text)
        return value
