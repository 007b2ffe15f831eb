"""This module runs independent jobs on several cores, where that is safe."""

import contextlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from agtrace.progress import CURRENT_LINE, note_progress

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")

_MOST_PROCESSES = 4
"""Each may take as much memory as the command itself."""


def in_parallel(work: str, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Yield each job's result in order. `work` names them all in the progress.

    A job may run in a forked process, so it must change nothing that is needed later, and its result must
    pickle. Forking is safe only on Linux and with no other thread, so elsewhere the jobs run in turn.
    """
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    processes = min(len(jobs), len(os.sched_getaffinity(0)), _MOST_PROCESSES) if can_fork else 1
    if processes < 2:
        yield from (job() for job in jobs)
        return
    running = deque(map(_started, jobs[:processes]))
    for done, job in enumerate(jobs):
        with running.popleft() as pipe:
            while not pipe.poll(0.2):
                note_progress(work, done, len(jobs))
            results: list[T] = []
            with contextlib.suppress(EOFError, OSError):
                results.append(pipe.recv())
        running.extend(map(_started, jobs[done + processes :][:1]))
        yield results[0] if results else job()  # if the job failed, doing it here raises the reason


def _started(job: Callable[[], object]) -> "Connection":
    import multiprocessing

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        try:
            receiver.close()  # so that sending fails, and does not hang, if the parent is gone
            CURRENT_LINE.set(None)
            sender.send(job())
        finally:
            os._exit(0)

    with sender:
        context.Process(target=run, daemon=True).start()
    return receiver
