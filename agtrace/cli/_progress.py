"""This module shows how far long work has got, on stderr and only if that is a terminal."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agtrace.cassettes.progress import WATCHER

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 1.0
"""Work that ends sooner shows nothing."""
_SECONDS_A_FRAME = 0.2


class _Bar:
    """A _Bar is one line, for the latest work. It starts no thread, so the command can still fork."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack, self._next_frame = stack, time.monotonic() + QUIET_SECONDS
        self._progress: Progress | None = None

    def __call__(self, work: str, done: int, total: int | None) -> None:
        if time.monotonic() < self._next_frame:
            return
        from agtrace.report.text import elided

        progress = self._progress = self._progress or self._started()
        if progress.task_ids:
            progress.remove_task(progress.task_ids[0])
        progress.add_task(elided(work, 40), total=total, completed=done)
        self._next_frame = time.monotonic() + _SECONDS_A_FRAME

    def _started(self) -> "Progress":
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

        from agtrace.report.terminal import console

        terminal = console(stderr=True)
        progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            console=terminal,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            disable=not terminal.is_interactive,
        )
        return progress if progress.disable else self._stack.enter_context(progress)


@contextlib.contextmanager
def progress_bar() -> Iterator[None]:
    """Show the progress of the work in the block, and erase it at the end. Print results after the block."""
    with contextlib.ExitStack() as stack:
        if sys.stderr.isatty():
            stack.callback(WATCHER.reset, WATCHER.set(_Bar(stack)))
        yield
