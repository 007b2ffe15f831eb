"""This module runs independent work on several cores, where that is safe.

Work may run in a forked process, so it must change nothing that is needed later, and its results must pickle.
Only commands fork, on Linux and with no other thread. Elsewhere that is unsafe, so the work is done in turn.
"""

import contextlib
import gc
import mmap
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import islice
from operator import call
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from agtrace.progress import CURRENT_LINE, ProgressLine, note_progress

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

    from agtrace.cassettes.run import Run

T = TypeVar("T")

_SAMPLES_WORTH_A_PROCESS = 50
_BYTES_WORTH_A_PROCESS = 2**23
_MOST_PROCESSES = 4
"""Each may take as much memory as the command itself."""
_PIPE_BYTES = 2**20
"""With the default of 64 KiB, a process would keep stopping until its last items were taken."""
_MAY_FORK = ContextVar("agtrace_may_fork", default=False)


@contextlib.contextmanager
def using_all_cores() -> Iterator[None]:
    """Let the work in the block fork. Commands do so, but a user's own program is never forked."""
    token = _MAY_FORK.set(True)
    try:
        yield
    finally:
        _MAY_FORK.reset(token)


def stored_bytes(run: "Run") -> int:
    """Return the size of a run's cassettes, as a guide to how long reading it takes."""
    return sum(path.stat().st_size for path in run.files if path.exists())


def is_worth_a_process(run: "Run") -> bool:
    """Return whether a run is so large that reading it takes much longer than forking."""
    return len(run.cassettes) >= _SAMPLES_WORTH_A_PROCESS or stored_bytes(run) >= _BYTES_WORTH_A_PROCESS


def processes_for(jobs: int) -> int:
    """Return how many processes to share this many jobs among. One means that nothing may be forked."""
    can_fork = _MAY_FORK.get() and sys.platform == "linux" and threading.active_count() == 1
    return max(1, min(jobs, len(os.sched_getaffinity(0)), _MOST_PROCESSES)) if can_fork else 1


def shared_number() -> "memoryview[float]":
    """Return a list of one number, in memory that stays shared with the processes that are forked later."""
    return memoryview(mmap.mmap(-1, 8)).cast("d")


def in_parallel(jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Yield each job's result in order."""
    if (processes := processes_for(len(jobs))) == 1:
        yield from map(call, jobs)
        return
    forks = (ForkedIterator(map(call, [job])) for job in jobs)
    running = deque(islice(forks, processes))
    while running:
        with contextlib.closing(running.popleft()) as forked:
            result = next(forked)
        running.extend(islice(forks, 1))
        yield result


class _Progress(NamedTuple):
    work: str
    done: int
    total: int | None


class _RelayedLine(ProgressLine):
    """A _RelayedLine sends a forked process's progress to its parent, which shows it while it waits."""

    def __init__(self, pipe: "Connection") -> None:
        super().__init__()
        self._pipe, self._due = pipe, 0.0

    def _draw(self, work: str, done: int, total: int | None) -> None:
        self._pipe.send(_Progress(work, done, total))


class ForkedIterator(Iterator[T]):
    """A ForkedIterator yields an iterator's items, which another process makes ahead of time.

    Ask `processes_for` first, and take no more items than there are. If the process cannot start or fails,
    the items are made here instead, which raises whatever made it fail.
    """

    def __init__(self, items: Iterator[T]) -> None:
        import fcntl
        import multiprocessing

        self._items, self._taken = items, 0
        self._running: tuple[BaseProcess, Connection] | None = None
        context = multiprocessing.get_context("fork")
        with contextlib.suppress(OSError):  # as when a container limits its processes
            receiver, sender = context.Pipe(duplex=False)
            with contextlib.suppress(OSError):  # the system may allow less
                fcntl.fcntl(sender.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            with sender:
                (process := context.Process(target=_send_all, args=[items, sender], daemon=True)).start()
            self._running = process, receiver

    def __next__(self) -> T:
        if self._running:
            with contextlib.suppress(EOFError, OSError):
                while isinstance(message := self._running[1].recv(), _Progress):
                    note_progress(*message)
                self._taken += 1
                return cast(T, message)
            self.close()
            self._items = islice(self._items, self._taken, None)
        return next(self._items)

    def close(self) -> None:
        """End the process, even if it has more to do."""
        if self._running:
            (process, receiver), self._running = self._running, None
            process.kill()
            process.join()
            receiver.close()


def _send_all(items: Iterator[object], pipe: "Connection") -> None:
    try:
        threading.Thread(target=_end_with_parent, daemon=True).start()
        CURRENT_LINE.set(CURRENT_LINE.get() and _RelayedLine(pipe))
        gc.freeze()  # a collection writes to every object, which would copy the parent's memory
        for item in items:
            pipe.send(item)
    finally:
        os._exit(0)


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
