"""This module makes the temporary folders in which a recording keeps its working files."""

import tempfile

_parent: str | None = None


def scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    """Return a new temporary folder, which only this user can read."""
    return tempfile.TemporaryDirectory(prefix="agtrace-", dir=_parent, ignore_cleanup_errors=True)


def keep_scratch_in(folder: str) -> None:
    """Make this process's scratch folders inside one that another process will remove, if this is killed."""
    global _parent
    _parent = folder
