"""This module makes the temporary folders in which a recording keeps its working files.

A folder's owner holds a lock in it, which the system releases however that process ends. So a later process
can tell which folders a kill has left behind, and removes those.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_PREFIX = "agtrace-"
_LOCK_FILE = ".agtrace-owner"
"""Once it is locked, it holds the machine's name, since another that shares the disk may not see a lock."""

_parent: str | None = None


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """Yield a new temporary folder, which only this user can read, and remove it afterwards."""
    with contextlib.ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=_parent, ignore_cleanup_errors=True)
        folder = stack.enter_context(made)
        if not _parent and sys.platform != "win32":
            _remove_abandoned(Path(folder).parent)
            with contextlib.suppress(OSError):  # without the lock, it is merely never taken for abandoned
                lock = stack.enter_context(Path(folder, _LOCK_FILE).open("wb", buffering=0))
                _lock(lock.fileno())
                lock.write(_machine())
        yield folder


def keep_scratch_in(folder: str) -> None:
    """Make this process's scratch folders inside one that another process will remove, if this is killed."""
    global _parent
    _parent = folder


@cache  # once in each process
def _remove_abandoned(parent: Path) -> None:
    with contextlib.suppress(OSError):
        for name in os.listdir(parent):  # noqa: PTH208 (there may be very many)
            if name.startswith(_PREFIX):
                with contextlib.suppress(OSError):
                    _remove_if_abandoned(parent / name)


def _remove_if_abandoned(folder: Path) -> None:
    if folder.lstat().st_uid == os.getuid():
        with (folder / _LOCK_FILE).open("r+b", buffering=0) as lock:
            if lock.read(256) == _machine():
                _lock(lock.fileno())
                shutil.rmtree(folder)  # this refuses a symbolic link


def _lock(descriptor: int) -> None:
    """Lock a file, or raise an `OSError` if any process, this one included, has locked it."""
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _machine() -> bytes:
    return os.fsencode(f"{os.uname().nodename}\n")
