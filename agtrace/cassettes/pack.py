"""This module packs cassettes with zstd, and opens compressed ones.

Each turn of a conversation re-sends the ones before it, and zstd's long window stores them once.
"""

import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from agtrace.cassettes.compression import zstd_module
from agtrace.cassettes.files import known_damage
from agtrace.cassettes.limits import MAX_BODY_BYTES, MAX_EXPANSION
from agtrace.errors import InputError
from agtrace.progress import note_progress

PACKED_SUFFIX = ".zst"
_GZIP_MAGIC = b"\x1f\x8b"
_BUFFER_BYTES = 2**18
_LARGEST_BUFFER_BYTES = 2**22


class _Unpacker(io.RawIOBase):
    """Decompresses a file. It refuses one that is cut short, or that grows past the limit."""

    def __init__(
        self, file: IO[bytes], new_decompressor: Callable[[], Any], damaged: type[Exception]
    ) -> None:
        self._limit = max(MAX_BODY_BYTES, MAX_EXPANSION * os.fstat(file.fileno()).st_size)
        self._file = file
        self._new_decompressor = new_decompressor
        self._decompressor = new_decompressor()
        self._damaged = damaged
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            ended = self._decompressor.eof
            # 1 KiB is at most 32 MiB once unpacked.
            packed = (ended and self._decompressor.unused_data) or self._file.read(1024)
            if ended and not packed:
                break
            if ended:  # both formats allow several streams in a row
                self._decompressor = self._new_decompressor()
            self._ready = memoryview(self._decompress(packed))
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size

    def _decompress(self, packed: bytes) -> bytes:
        if not packed:
            raise InputError("the compressed file is cut short")
        try:
            plain: bytes = self._decompressor.decompress(packed)
        except self._damaged as error:
            raise InputError(known_damage(packed) or f"the compressed file is damaged ({error})") from None
        self._limit -= len(plain)
        if self._limit < 0:
            raise InputError(f"it unpacks to more than the limit of {MAX_EXPANSION:,} times its size")
        return plain

    def close(self) -> None:
        self._file.close()
        super().close()


def uncompressed_name(path: Path) -> str:
    """Return the file's name without the suffix that compression added."""
    return path.stem if path.suffix in (PACKED_SUFFIX, ".gz") else path.name


def open_cassette(path: Path) -> io.BufferedReader:
    """Open a file for reading, and decompress it if it is packed, gzipped or a `.zhar` from mitmproxy."""
    raw = io.FileIO(path)
    # A large cassette tends to have long lines, and a line that fits in the buffer is read much faster.
    size = min(max(os.fstat(raw.fileno()).st_size // 32, 2**16), _LARGEST_BUFFER_BYTES)
    file: io.BufferedReader = io.BufferedReader(raw, size)
    if path.suffix == PACKED_SUFFIX:
        unpacker = _Unpacker(file, zstd_module().ZstdDecompressor, zstd_module().ZstdError)
    elif path.suffix == ".zhar" or file.peek(2).startswith(_GZIP_MAGIC):
        gzip_or_zlib = zlib.MAX_WBITS | 32
        unpacker = _Unpacker(file, partial(zlib.decompressobj, gzip_or_zlib), zlib.error)
    else:
        return file
    return io.BufferedReader(unpacker, _BUFFER_BYTES)


def _replace(source: Path, target: Path, copy: Callable[[Iterator[bytes], IO[bytes]], object]) -> Path:
    """Copy the source to the target, and delete the source only once the target is whole and on disk."""
    temporary = target.with_name(f".{target.name}.tmp")
    try:
        with open_cassette(source) as reader, temporary.open("wb") as writer:
            copy(_blocks(reader, source.name), writer)
            writer.flush()
            os.fsync(writer.fileno())
        temporary.replace(target)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    finally:
        temporary.unlink(missing_ok=True)
    source.unlink()
    return target


def _blocks(file: IO[bytes], name: str) -> Iterator[bytes]:
    size = 0
    while block := file.read(_BUFFER_BYTES):
        size += len(block)
        note_progress(f"Megabytes of {name}", size // 10**6, None)
        yield block


def pack(cassettes: Iterable[Path]) -> list[Path]:
    """Replace each plain cassette with a packed one, and return the new paths."""

    def packed(path: Path) -> Path:
        return _replace(
            path, path.with_name(path.name + PACKED_SUFFIX), partial(_compress, path.stat().st_size)
        )

    return [path if path.suffix == PACKED_SUFFIX else packed(path) for path in cassettes]


def _compress(size: int, blocks: Iterator[bytes], writer: IO[bytes]) -> None:
    parameter = zstd_module().CompressionParameter
    options = {
        parameter.compression_level: 9,
        parameter.window_log: 26,
        parameter.enable_long_distance_matching: True,
        parameter.checksum_flag: True,
    }
    compressor = zstd_module().ZstdCompressor(options=options)
    # A known size keeps the window, and so the memory, small for small files.
    compressor.set_pledged_input_size(size)
    writer.writelines(map(compressor.compress, blocks))
    writer.write(compressor.flush())


def unpack(cassettes: Iterable[Path]) -> list[Path]:
    """Replace each packed cassette with the bytes that it was made from, and return the new paths."""
    return [
        _replace(path, path.with_suffix(""), lambda blocks, file: file.writelines(blocks))
        if path.suffix == PACKED_SUFFIX
        else path
        for path in cassettes
    ]
