"""This module holds some ways to shorten a start, which every recorded or replayed process pays for."""

import contextlib
import gc
import importlib
import re
from collections.abc import Callable, Iterator
from typing import Any, AnyStr, cast


class _MadeOnUse:
    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make

    def __getattr__(self, name: str) -> Any:
        # Stored on the instance, so that only the first use of each method comes here.
        setattr(self, name, method := getattr(self._make(), name))
        return method


def compile_on_use(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Return a regular expression that is compiled when one of its methods is first used.

    This is for long patterns that most processes never need. Do not pass the result to the functions of `re`.
    """
    return cast("re.Pattern[AnyStr]", _MadeOnUse(lambda: re.compile(source, flags)))


def import_on_use(name: str) -> Any:
    """Return a stand-in for a module, which is imported when one of its functions is first used."""
    return _MadeOnUse(lambda: importlib.import_module(name))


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
