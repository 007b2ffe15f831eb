"""This module keeps track of the paid requests that have gone out and are not yet in a cassette."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from agtrace.cassettes.exchange import Exchange


def request_digest(request: Exchange) -> str:
    """Return a short digest of a request as it was sent, before any redaction."""
    return f"{crc32(request.request_body):08x}{len(request.request_body):x}"


class InFlightLog:
    """An InFlightLog is a hidden file in the run, which all the processes of a recording append to.

    It outlives any kill. So a recording can tell that a call was lost, and resuming knows it when it is asked
    again.
    """

    def __init__(self, folder: Path, sample: str) -> None:
        self._path = folder / f".in-flight{'-' if sample else ''}{sample}"
        self._file: BinaryIO | None = None

    def sent(self, digest: str) -> None:
        """Note that a paid request is going out."""
        self._append(f"+{digest}\n")

    def written(self, digest: str) -> None:
        """Note that such a request is now in a cassette."""
        self._append(f"-{digest}\n")

    def _append(self, line: str) -> None:
        with contextlib.suppress(OSError):  # a full disk is reported when the exchange is written
            self._file = self._file or self._path.open("ab", buffering=0)
            self._file.write(line.encode())

    def lost(self) -> Counter[str]:
        """Return the digests of the requests that went out and were never written."""
        lines = self._path.read_text(errors="replace").split() if self._path.exists() else []
        sent, written = (Counter(line[1:] for line in lines if line[0] == sign) for sign in "+-")
        return sent - written

    def close(self) -> None:
        """Release the file."""
        if self._file:
            self._file.close()

    def delete(self) -> None:
        """Delete the file, once nothing in it is needed."""
        self._path.unlink(missing_ok=True)
