"""This module is a process that does blame's search on another core, while a program is still recorded.

It follows the run's cassette as that grows. Its result counts only if, at the end, the run is that one
cassette and the program's code is what it was taken to be. Otherwise it searches the finished run, so the
result never depends on timing. A byte on stdin says that the recording has ended. Without one, nothing is
written.
"""

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from agtrace.blame.search import PlacedText, place_in, read_source_files, store_sources, write_sources
from agtrace.blame.texts import DistinctTexts
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.files import whole_lines
from agtrace.cassettes.interaction import from_interaction
from agtrace.cassettes.long_lines import LineParser
from agtrace.cassettes.run import Run

_POLL_SECONDS = 0.05
_BUFFER_BYTES = 2**20
_MAX_ATTEMPTS = 8
"""A program that keeps loading new code would have the search start again for each call."""


class _OutdatedError(Exception):
    """The cassettes or the program's code have changed under the search."""


def search_while_recording(run: Run, scratch: Path, ended: threading.Event) -> None:
    """Store who wrote the run's prompts, as `write_sources` does, with most work done before `ended`."""
    while not (run.reopened().files or ended.wait(_POLL_SECONDS)):
        pass
    for _ in range(_MAX_ATTEMPTS):
        if not ended.is_set():
            with contextlib.suppress(_OutdatedError):
                return store_sources(run, _follow(run, scratch, ended))
    ended.wait()
    write_sources(run, scratch)


def _follow(run: Run, scratch: Path, ended: threading.Event) -> list[PlacedText]:
    path, notes_size = run.reopened().files[0], _size_of(scratch)
    sources = read_source_files(scratch)

    def exchanges(cassette: BinaryIO) -> Iterator[Exchange]:
        nonlocal notes_size
        has_ended, parse = False, LineParser().parse
        while not has_ended:
            has_ended = ended.wait(_POLL_SECONDS)
            # Removing a secret that was learnt late replaces the file.
            is_same_file = os.path.samestat(path.stat(), os.fstat(cassette.fileno()))
            size_before, notes_size = notes_size, _size_of(scratch)
            is_same_code = (notes_size == size_before and not has_ended) or sources.is_current()
            if not (is_same_file and is_same_code and run.reopened().files == [path]):
                raise _OutdatedError
            yield from (from_interaction(parse(line)) for line in whole_lines(cassette) if line[:1] == b"-")

    with path.open("rb", buffering=_BUFFER_BYTES) as cassette:
        return list(place_in(DistinctTexts().in_sample(exchanges(cassette)), sources))


def _size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def _wait_for_end(ended: threading.Event) -> None:
    if not os.read(sys.stdin.fileno(), 1):  # the recorder was killed, and the run may soon be another's
        os._exit(1)
    ended.set()


if __name__ == "__main__":
    gc.set_threshold(50_000)
    threading.Thread(target=_wait_for_end, args=[ended := threading.Event()], daemon=True).start()
    search_while_recording(Run.at(Path(sys.argv[1])), Path(sys.argv[2]), ended)
    os._exit(0)  # the recorder is waiting, and freeing the index would take a while
