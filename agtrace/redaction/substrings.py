"""This module finds which of many strings a text holds, in a time that does not grow with their number.

A server that sets a new cookie or signs a new URL adds a secret on every call.
"""

import sys
from typing import Literal

from agtrace.cassettes.repeats import changed_range

_SCANNED = 12
"""Up to this many strings, looking for each in turn is faster than the index."""
_LONG_BYTES = 2**14
"""Of a text this long, only what differs from the last one that held no string is searched."""
_WORD_BYTES: dict[Literal["Q", "I"], int] = {"Q": 8, "I": 4}


class Substrings:
    """A Substrings is a set of byte strings to look for. It only grows, so threads need no lock.

    If a text is cut into machine words, the end of a long enough string covers one of them wherever it lies.
    So the index has each word that the end can cover. The start would not do, as many keys begin alike.
    """

    def __init__(self) -> None:
        self._scanned: list[bytes] = []
        self._indexes: dict[Literal["Q", "I"], dict[int, list[bytes]]] = {}
        self._sizes = {0}
        self._version = object()
        """This is replaced whenever a string is added."""
        self._last_clean = self._version, b""
        """The last long text that held no string, with the version that it was searched under."""

    def add(self, string: bytes) -> None:
        """Add a string that is not in the set yet."""
        code = next((code for code, size in _WORD_BYTES.items() if len(string) >= 2 * size - 1), None)
        if code is None or len(self._scanned) < _SCANNED:
            self._scanned.append(string)
        else:
            size, index = _WORD_BYTES[code], self._indexes.setdefault(code, {})
            for end in range(len(string), len(string) - size, -1):
                index.setdefault(int.from_bytes(string[end - size : end], sys.byteorder), []).append(string)
        self._sizes.add(len(string))
        self._version = object()

    def found_in(self, text: bytes) -> list[bytes]:
        """Return the strings that the text holds, longest first, since one may be a part of another."""
        if len(text) < _LONG_BYTES:
            return self._search(text)
        version, (searched_under, clean) = self._version, self._last_clean
        start, end = changed_range(text, clean if searched_under is version else b"")
        reach = max(self._sizes)  # a string may begin or end in the part that is unchanged
        if not (found := self._search(text[max(0, start - reach) : end + reach])):
            self._last_clean = version, text
        return found

    def _search(self, text: bytes) -> list[bytes]:
        found = [string for string in self._scanned if string in text]
        for code, index in tuple(self._indexes.items()):
            words = memoryview(text)[: len(text) - len(text) % _WORD_BYTES[code]].cast(code)
            likely = {string for word in set(filter(index.__contains__, words)) for string in index[word]}
            found += (string for string in likely if string in text)
        return sorted(found, key=lambda string: (-len(string), string)) if found else found
