"""This module passes secrets between the processes of a session, through an encrypted file."""

import base64
import contextlib
import hashlib
import os
from pathlib import Path
from typing import Any

import orjson

from agtrace.redaction.environment import sharing_seed

_NONCE_BYTES = 16


class SharedLog:
    """A SharedLog is a list of JSON records that every process of a session appends to and reads.

    A record outlives the process that wrote it. The key is never on disk, so a file that a killed session
    leaves behind cannot be read.
    """

    def __init__(self, scratch: Path) -> None:
        self._path = str(scratch / "secrets.log")
        self._offset = 0
        self._seed = sharing_seed().encode()

    def append(self, record: Any) -> None:
        """Add a record. After the session has ended, or on a full disk, it is lost."""
        nonce = os.urandom(_NONCE_BYTES)
        line = base64.b64encode(nonce + self._cipher(nonce, orjson.dumps(record)))
        with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:  # noqa: PTH123
            file.write(b"\n%b\n" % line)  # the first line end separates it from a torn record

    def new_records(self) -> list[Any]:
        """Return the records that any process has added since the last call."""
        offset = self._offset
        try:
            if os.stat(self._path).st_size <= offset:  # noqa: PTH116
                return []
            with open(self._path, "rb") as file:  # noqa: PTH123
                file.seek(offset)
                lines = file.read().rpartition(b"\n")[0]
        except OSError:
            return []
        self._offset = offset + len(lines) + bool(lines)
        records = []
        for line in lines.split():
            with contextlib.suppress(ValueError):  # torn by a kill
                raw = base64.b64decode(line)
                records.append(orjson.loads(self._cipher(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:])))
        return records

    def _cipher(self, nonce: bytes, data: bytes) -> bytes:
        """Encrypt or decrypt, with SHAKE-256 of the key and the nonce as the key stream."""
        stream = hashlib.shake_256(self._seed + nonce).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
