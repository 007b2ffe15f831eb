"""This module shows the progress of a loop on a terminal, if the loop turns out to be a long one."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"


def with_progress(items: Iterable[Item], doing: str) -> Iterator[Item]:
    """Yield the items. After a second, count them on a line of stderr, which is erased at the end."""
    return _counted(items, doing) if sys.stderr and sys.stderr.isatty() else iter(items)


def _counted(items: Iterable[Item], doing: str) -> Iterator[Item]:
    due, is_shown = time.monotonic() + _QUIET_SECONDS, False
    try:
        for number, item in enumerate(items):
            if (now := time.monotonic()) >= due:
                print(f"{_CLEAR_LINE}agtrace: {doing}: {number:,}", end="", file=sys.stderr, flush=True)
                due, is_shown = now + _REFRESH_SECONDS, True
            yield item
    finally:
        if is_shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
