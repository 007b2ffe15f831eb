"""This module holds two ways to shorten a start, which every recorded or replayed process pays for."""

import contextlib
import gc
import re
from collections.abc import Iterator
from typing import Any, AnyStr, cast


class _LazyPattern:
    def __init__(self, source: Any, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        # Stored on the instance, so that only the first use of each method comes here.
        setattr(self, name, method := getattr(re.compile(self._source, self._flags), name))
        return method


def compile_on_use(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Return a regular expression that is compiled when one of its methods is first used.

    This is for long patterns that most processes never need. Do not pass the result to the functions of `re`.
    """
    return cast("re.Pattern[AnyStr]", _LazyPattern(source, flags))


@contextlib.contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Pause garbage collection. Importing and indexing would have it walk the whole program for nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
