"""This module tracks which recorded exchanges have been played, across threads and processes."""

import mmap
import os
import struct
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

_CLAIM = struct.Struct("QQQ")
"""A position, a process id and a thread id."""
_CONTESTED = -1
"""The ledger's last byte, which is set once a second process claims anything."""


class Ledger:
    """A Ledger gives each recorded exchange to one caller at most. `position in ledger` means played."""

    def __init__(self, scratch: Path, size: int) -> None:
        """Open the session's ledger. The first process must do so before any other starts."""
        path = scratch / "played"
        if not path.exists():
            path.write_bytes(bytes(size + 1))
        with path.open("r+b") as file:
            self._played = mmap.mmap(file.fileno(), 0)
        self._log_path = scratch / "claims"
        self._log = self._log_path.open("ab", buffering=0)
        weakref.finalize(self, self._log.close).atexit = False  # an exit handler may still make requests
        self._played_prefix: dict[object, int] = {}
        self._claimer_path = scratch / "claimer"
        self._pid = 0
        self._claims: dict[int, object] = {}

    def __contains__(self, position: int) -> bool:
        return bool(self._played[position])

    def unplayed(self, name: object, positions: Sequence[int]) -> Iterator[int]:
        """Yield the positions that are still free. `name` identifies the list, so that it is scanned once."""
        start = self._played_prefix.get(name, 0)
        while start < len(positions) and self._played[positions[start]]:
            start = self._played_prefix[name] = start + 1
        return (position for position in positions[start:] if not self._played[position])

    def claim(self, position: int) -> bool:
        """Mark an exchange as played, and return whether this caller was the first to do so.

        Usually one process makes all the claims, and settles them in memory. Once there is a second, callers
        that all found an exchange free append to one log, and the first entry wins. Unlike a lock, neither
        can be left held by a process that is killed or that forks.
        """
        if self._pid != os.getpid():
            self._announce()
        start = self._log.seek(0, os.SEEK_END) if self._played[_CONTESTED] else 0
        if self._played[position] or self._claims.setdefault(position, token := object()) is not token:
            return False
        self._played[position] = 1
        # This is read after the mark is made, so a process that announces itself later will see the mark.
        return not self._played[_CONTESTED] or self._is_first_in_log(position, start)

    def _announce(self) -> None:
        """Note that this process makes claims. Two threads that both do so only make later claims slower."""
        try:
            self._claimer_path.touch(exist_ok=False)
        except OSError:
            self._played[_CONTESTED] = 1
        self._pid = os.getpid()

    def _is_first_in_log(self, position: int, start: int) -> bool:
        own = (position, os.getpid(), threading.get_ident())
        self._log.write(_CLAIM.pack(*own))
        if self._log.seek(0, os.SEEK_END) - start == _CLAIM.size:
            return True
        with self._log_path.open("rb") as log:
            log.seek(start - start % _CLAIM.size)  # another caller's entry may have been half written
            entries = log.read()
        claims = _CLAIM.iter_unpack(entries[: len(entries) - len(entries) % _CLAIM.size])
        return next(claim for claim in claims if claim[0] == position) == own
