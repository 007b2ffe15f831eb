"""This module makes the short hashes by which a run knows the data that it was made with."""

import codecs
import hashlib
from pathlib import Path

_LENGTH = 16
_CHUNK_BYTES = 2**20


def short_hash(data: bytes) -> str:
    """Return a hash that is short enough to show in a message."""
    return hashlib.sha256(data).hexdigest()[:_LENGTH]


def file_hash(path: Path) -> str:
    """Return a short hash of a file of any size. In text, a byte-order mark and CRLF make no difference."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        chunk = file.read(_CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
        is_text = b"\0" not in chunk
        while chunk:
            if chunk.endswith(b"\r"):
                chunk += file.read(1)
            digest.update(chunk.replace(b"\r\n", b"\n") if is_text else chunk)
            chunk = file.read(_CHUNK_BYTES)
    return digest.hexdigest()[:_LENGTH]
