"""This module finds where a text holds any of many strings, in a time that does not grow with their number.

A server that sets a new cookie or signs a new URL adds a secret on every call.
"""

import sys
from collections.abc import Iterator
from itertools import compress, count
from typing import Literal, NamedTuple

from agtrace.cassettes.recent_texts import RecentTexts
from agtrace.cassettes.repeats import changed_ranges

_SCANNED = 12
"""Up to this many strings, looking for each in turn is faster than the index."""
_LONG_BYTES = 2**14
"""Of a text this long, only what differs from an earlier one that held no string is searched."""
_WORD_BYTES: dict[Literal["Q", "I"], int] = {"Q": 8, "I": 4}


class Occurrence(NamedTuple):
    """An Occurrence is one place at which a text holds a string."""

    start: int
    end: int
    string: bytes


class Substrings:
    """A Substrings is a set of byte strings to look for. It only grows, so threads need no lock.

    If a text is cut into machine words, the end of a long enough string covers one of them wherever it lies.
    So the index has each word that the end can cover. The start would not do, as many keys begin alike.
    """

    def __init__(self) -> None:
        self._scanned: list[bytes] = []
        self._words: dict[Literal["Q", "I"], set[int]] = {}
        self._by_ending: dict[bytes, list[bytes]] = {}
        self._sizes = {0}
        self._clean: RecentTexts[bytes] = RecentTexts()
        """Long texts that held no string. It is replaced whenever a string is added."""

    def add(self, string: bytes) -> None:
        """Add a string that is not in the set yet."""
        code = next((code for code, size in _WORD_BYTES.items() if len(string) >= 2 * size - 1), None)
        if code is None or len(self._scanned) < _SCANNED:
            self._scanned.append(string)
        else:
            size = _WORD_BYTES[code]
            ending = string[1 - 2 * size :]
            self._by_ending.setdefault(ending, []).append(string)
            words = [int.from_bytes(ending[at : at + size], sys.byteorder) for at in range(size)]
            self._words.setdefault(code, set()).update(words)
        self._sizes.add(len(string))
        self._clean = RecentTexts()

    def found_in(self, text: bytes) -> list[Occurrence]:
        """Return every occurrence of a string in the text, in order. They may overlap."""
        if len(text) < _LONG_BYTES:
            return self._search(text, 0, len(text))
        clean = self._clean  # another thread may add a string meanwhile
        reach = max(self._sizes)  # a string may begin or end in a part that is unchanged
        found = {
            occurrence
            for start, end in changed_ranges(text, clean.likest(text) or b"")
            for occurrence in self._search(text, max(0, start - reach), min(len(text), end + reach))
        }
        if not found:
            clean.add(text, text)
        return sorted(found)

    def _search(self, text: bytes, start: int, end: int) -> list[Occurrence]:
        found = []
        for string in self._scanned:
            at = start - 1
            while (at := text.find(string, at + 1, end)) >= 0:
                found.append(Occurrence(at, at + len(string), string))
        for code in tuple(self._words):
            found += self._search_index(code, text, start, end)
        return sorted(found)

    def _search_index(
        self, code: Literal["Q", "I"], text: bytes, start: int, end: int
    ) -> Iterator[Occurrence]:
        size = _WORD_BYTES[code]
        words = memoryview(text)[start : end - (end - start) % size].cast(code)
        for word_end in compress(count(start + size, size), map(self._words[code].__contains__, words)):
            for at in range(max(word_end, 2 * size - 1), min(word_end + size, len(text) + 1)):
                for string in self._by_ending.get(text[at + 1 - 2 * size : at], ()):
                    if text.endswith(string, 0, at):
                        yield Occurrence(at - len(string), at, string)
