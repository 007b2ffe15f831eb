"""This module keeps the inputs of a run's samples out of memory. They can be most of a run's size."""

import os
import sys
import tempfile
import weakref
from collections.abc import ItemsView, Iterator, Mapping
from typing import IO, Any

from agtrace.cassettes import exact_json
from agtrace.cassettes.run import Run

_KEPT_IN_MEMORY = 2**22


class _OnDisk(Mapping[str, Any]):
    """A read-only mapping whose content lies in a temporary file."""

    __slots__ = ("_file", "_size", "_start")

    def __init__(self, file: IO[bytes], content: dict[str, Any]) -> None:
        self._file, self._start = file, file.seek(0, os.SEEK_END)
        self._size = file.write(exact_json.dumps(content))
        file.flush()

    def items(self) -> ItemsView[str, Any]:
        """Return all the items with one read. Every other method reads them all again."""
        if sys.platform == "win32":
            self._file.seek(self._start)
            stored = self._file.read(self._size)
        else:  # forked processes share the file's position
            stored = os.pread(self._file.fileno(), self._size, self._start)
        content: dict[str, Any] = exact_json.loads(stored)
        return content.items()

    def __getitem__(self, key: str) -> Any:
        return dict(self.items())[key]

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self.items()))

    def __len__(self) -> int:
        return len(self.items())


class LeanRun(Run):
    """A LeanRun reads each sample's `data` and `given` from disk on each use. It is not thread-safe."""

    def journal(self, name: str) -> Iterator[Any]:
        """Yield the records of a journal, with the large fields of samples moved to a temporary file."""
        records = super().journal(name)
        if name != "samples" or sum(p.stat().st_size for p in self.path.glob("samples.*")) <= _KEPT_IN_MEMORY:
            return records
        return self._moved_to_disk(records)

    def _moved_to_disk(self, records: Iterator[Any]) -> Iterator[Any]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        for record in records:
            match record:
                case {"data": dict(data), "given": dict(given)}:
                    record.update(data=_OnDisk(file, data), given=_OnDisk(file, given))
            yield record


def lean(run: Run) -> Run:
    """Return a task's run as a `LeanRun`. Any other has no inputs of samples, and is returned as it is."""
    return LeanRun(run.name, run.path, run.manifest) if run.task else run
