"""This module reads a file that another process is still appending to."""

import os
from collections.abc import Iterator
from typing import BinaryIO


def whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield the finished lines from the file's position on, and leave it at the start of the next one."""
    for line in file:
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line
