"""This module shows how far long work has got, on one line of stderr, and only if that is a terminal."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

QUIET_SECONDS = 1.0
"""Work that ends sooner shows nothing."""
_REFRESH_SECONDS = 0.2
_WORK_CHARACTERS = 40
_CLEAR_LINE = "\r\x1b[K"


class ProgressLine:
    """A ProgressLine shows the latest work. It starts no thread, so a command can still fork."""

    def __init__(self) -> None:
        self._due, self._is_drawn = time.monotonic() + QUIET_SECONDS, False

    def update(self, work: str, done: int, total: int | None) -> None:
        """Show what is being done, how many of its steps are done and, if known, how many there are."""
        if (now := time.monotonic()) >= self._due:
            self._draw(work, done, total)
            self._due, self._is_drawn = now + _REFRESH_SECONDS, True

    def _draw(self, work: str, done: int, total: int | None) -> None:
        label = "".join(filter(str.isprintable, work))[:_WORK_CHARACTERS]  # it may hold a file's name
        steps = f"{done:,} of {total:,}" if total else f"{done:,}"
        print(f"{_CLEAR_LINE}agtrace: {label}: {steps}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        """Erase the line."""
        if self._is_drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


CURRENT_LINE: ContextVar[ProgressLine | None] = ContextVar("agtrace_progress_line", default=None)


def _is_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """Show what the work in the block gives to `note_progress`. Print results only after the block."""
    with contextlib.ExitStack() as stack:
        if _is_terminal():
            line = stack.enter_context(contextlib.closing(ProgressLine()))
            stack.callback(CURRENT_LINE.reset, CURRENT_LINE.set(line))
        yield


def note_progress(work: str, done: int, total: int | None) -> None:
    """Say how far some work has got. Outside `showing_progress`, this does nothing."""
    if line := CURRENT_LINE.get():
        line.update(work, done, total)


def with_progress(items: Iterable[Item], work: str) -> Iterator[Item]:
    """Yield the items, and count them on a line of their own."""
    return _counted(items, work) if _is_terminal() else iter(items)


def _counted(items: Iterable[Item], work: str) -> Iterator[Item]:
    with contextlib.closing(ProgressLine()) as line:
        for done, item in enumerate(items):
            line.update(work, done, None)
            yield item
