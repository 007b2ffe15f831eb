"""This module runs independent work on several cores, where that is safe.

Work may run in a forked process, so it must change nothing that is needed later, and its results must pickle.
Forking is safe only on Linux and with no other thread, so elsewhere the work is done in turn.
"""

import contextlib
import gc
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import call
from typing import Generic, TypeVar

from agtrace.cassettes.run import Run
from agtrace.progress import CURRENT_LINE, note_progress

T = TypeVar("T")

_SAMPLES_WORTH_A_PROCESS = 50
_BYTES_WORTH_A_PROCESS = 2**23
_MOST_PROCESSES = 4
"""Each may take as much memory as the command itself."""
_PIPE_BYTES = 2**20
"""With the default of 64 KiB, a process would keep stopping until its last items were taken."""


def is_worth_a_process(run: Run) -> bool:
    """Return whether a run is so large that reading it takes much longer than forking."""
    if len(run.cassettes) >= _SAMPLES_WORTH_A_PROCESS:
        return True
    return sum(path.stat().st_size for path in run.files if path.exists()) >= _BYTES_WORTH_A_PROCESS


def processes_for(jobs: int) -> int:
    """Return how many processes to share this many jobs among. One means that nothing may be forked."""
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    return max(1, min(jobs, len(os.sched_getaffinity(0)), _MOST_PROCESSES)) if can_fork else 1


def in_parallel(work: str, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Yield each job's result in order. `work` names them all in the progress."""
    if (processes := processes_for(len(jobs))) == 1:
        yield from map(call, jobs)
        return
    forks = (Forked(map(call, [job])) for job in jobs)
    running = deque(islice(forks, processes))
    for done in range(len(jobs)):
        with contextlib.closing(running.popleft()) as forked:
            result = forked.take(partial(note_progress, work, done, len(jobs)))
        running.extend(islice(forks, 1))
        yield result


class Forked(Generic[T]):
    """A Forked is an iterator that runs ahead in a process of its own. Ask `processes_for` first."""

    def __init__(self, items: Iterator[T]) -> None:
        import fcntl
        import multiprocessing

        self._items, self._taken = items, 0
        context = multiprocessing.get_context("fork")
        self._pipe, sender = context.Pipe(duplex=False)
        with contextlib.suppress(OSError):  # the system may allow less
            fcntl.fcntl(sender.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

        def send_all() -> None:
            try:
                self._pipe.close()  # so that sending fails, and does not hang, if the parent is gone
                CURRENT_LINE.set(None)
                gc.freeze()  # a collection writes to every object, which would copy the parent's memory
                for item in items:
                    sender.send(item)
            finally:
                os._exit(0)

        self._process = context.Process(target=send_all, daemon=True)
        with sender:
            self._process.start()

    def take(self, while_waiting: Callable[[], None]) -> T:
        """Return the next item. If the process failed, its work is done here, which raises the reason."""
        if not self._pipe.closed:
            while not self._pipe.poll(0.2):
                while_waiting()
            with contextlib.suppress(EOFError, OSError):
                item: T = self._pipe.recv()
                self._taken += 1
                return item
            self.close()
            self._items = islice(self._items, self._taken, None)
        return next(self._items)

    def close(self) -> None:
        """End the process, even if it has more to do."""
        self._pipe.close()
        self._process.kill()
        self._process.join()
