"""This module lets long work say how far it has got, without knowing whether anything shows that."""

from collections.abc import Callable
from contextvars import ContextVar

Watcher = Callable[[str, int, int | None], None]
"""A Watcher is told what is being done, how many of its steps are done and, if known, how many there are."""

WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def note_progress(work: str, done: int, total: int | None) -> None:
    """Tell the watcher, if there is one, how far some work has got."""
    if watcher := WATCHER.get():
        watcher(work, done, total)
