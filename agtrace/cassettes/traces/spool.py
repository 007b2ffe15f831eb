"""This module holds values until they are needed: the first in memory, and the rest in a temporary file."""

import marshal
import tempfile
from typing import IO, Any

_BYTES_IN_MEMORY = 16 * 2**20
_BUFFER_BYTES = 2**16

Place = bytes | tuple[int, int]
"""A value in its stored form, or else its offset and its size in the temporary file."""


class Spool:
    """A Spool stores plain values, and gives back a fresh copy of one each time that it is asked."""

    def __init__(self) -> None:
        self._room = _BYTES_IN_MEMORY
        self._file: IO[bytes] | None = None
        self._size = 0
        self._is_at_end = True

    def store(self, value: Any) -> Place:
        """Return the place from which to load the value."""
        stored = marshal.dumps(value)
        if len(stored) <= self._room:
            self._room -= len(stored)
            return stored
        if not self._file:
            self._file = tempfile.TemporaryFile(buffering=_BUFFER_BYTES)  # noqa: SIM115
        if not self._is_at_end:  # a seek writes out the buffer
            self._file.seek(self._size)
            self._is_at_end = True
        self._size += self._file.write(stored)
        return self._size - len(stored), len(stored)

    def load(self, place: Place) -> Any:
        """Return the value that was stored at a place."""
        if isinstance(place, bytes):
            return marshal.loads(place)
        assert self._file
        self._is_at_end = False
        self._file.seek(place[0])
        return marshal.loads(self._file.read(place[1]))

    def close(self) -> None:
        """Delete the temporary file."""
        if self._file:
            self._file.close()
