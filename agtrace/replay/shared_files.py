"""This module keeps lists and look-up tables in a session's scratch folder.

One process writes each file, once. The others map it into memory and read only the entries that they need,
so a program that starts a process for each job replays in linear time.
"""

import bisect
import mmap
import pickle
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import orjson

from agtrace.errors import ReplayError

_RESIDENT_BYTES = 32 << 20
"""After this much of a list has been read, the system may take the memory back."""


def write_once(path: Path, write: Callable[[], None]) -> None:
    """Call `write`, which must create `path` last, unless some thread or process has already done so."""
    if not path.exists():
        from filelock import FileLock  # slow to import, and most processes find the file ready

        with FileLock(f"{path}.lock"):
            if not path.exists():
                write()


def _write(path: Path, blocks: Iterable[bytes]) -> None:
    unfinished = path.with_suffix(".unfinished")
    try:
        with unfinished.open("wb", buffering=1 << 18) as file:
            file.writelines(blocks)
        unfinished.replace(path)
    except OSError as error:
        raise ReplayError(
            f"Cannot index the recording in {path.parent}: {error.strerror}. "
            "Set TMPDIR to a folder that has room for it."
        ) from None


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class SharedList:
    """A SharedList is a read-only list of Python values in a file. It outlives the file's deletion."""

    @staticmethod
    def write(path: Path, values: Iterable[Any]) -> None:
        """Store the values, holding only one of them in memory at a time."""

        def blocks() -> Iterator[bytes]:
            offsets = array("Q", [0])
            for value in values:
                yield (block := pickle.dumps(value, 5))
                offsets.append(offsets[-1] + len(block))
            yield offsets.tobytes()

        _write(path, blocks())

    def __init__(self, path: Path) -> None:
        self._file = _map(path)
        end_of_values = int.from_bytes(self._file[-8:], sys.byteorder)
        self._view = memoryview(self._file)
        self._offsets = self._view[end_of_values:].cast("Q")
        self._bytes_read = 0

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Any:
        block = self._view[self._offsets[index] : self._offsets[index + 1]]
        self._bytes_read += len(block)
        if self._bytes_read > _RESIDENT_BYTES and sys.platform != "win32":
            self._bytes_read = 0
            self._file.madvise(mmap.MADV_DONTNEED)
        return pickle.loads(block)


def table_key(*parts: object) -> int:
    """Return a 64-bit key for some strings and numbers, which is the same in every process."""
    try:
        spelling = orjson.dumps(parts)
    except orjson.JSONEncodeError:  # such as a file's name that is not UTF-8
        spelling = ascii(parts).encode()
    return int.from_bytes(blake2b(spelling, digest_size=8).digest())


class SharedTable:
    """A SharedTable maps a 64-bit key to numbers, which it returns in ascending order."""

    @staticmethod
    def write(path: Path, entries: Iterable[tuple[int, Iterable[int]]]) -> None:
        """Store each key with its numbers. A key may come more than once."""
        numbers_by_key: dict[int, array[int]] = {}
        for key, numbers in entries:
            if key in numbers_by_key:
                numbers_by_key[key].extend(numbers)
            else:
                numbers_by_key[key] = array("I", numbers)
        keys, starts, values = array("Q", sorted(numbers_by_key)), array("I", [0]), array("I")
        for key in keys:
            values.extend(sorted(numbers_by_key[key]))
            starts.append(len(values))
        _write(path, (part.tobytes() for part in (array("Q", [len(keys)]), keys, starts, values)))

    def __init__(self, path: Path) -> None:
        file = memoryview(_map(path))
        count = int.from_bytes(file[:8], sys.byteorder)
        self._keys = file[8 : 8 * (count + 1)].cast("Q")
        numbers = file[8 * (count + 1) :].cast("I")
        self._starts, self._values = numbers[: count + 1], numbers[count + 1 :]

    def __getitem__(self, key: int) -> Sequence[int]:
        index = bisect.bisect_left(self._keys, key)
        if index == len(self._keys) or self._keys[index] != key:
            return ()
        return self._values[self._starts[index] : self._starts[index + 1]]
