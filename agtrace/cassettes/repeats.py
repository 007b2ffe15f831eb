"""This module finds the part of a text that an earlier one does not share, a block at a time.

An agent sends its whole conversation on every turn, and only that part needs to be searched or stored.
"""

_BLOCK_SIZES = (2**16, 2**13, 2**10, 2**7)


def repeated_start(text: bytes, start: int, earlier: bytes | memoryview) -> int:
    """Return how much of the earlier text's start is in the text from `start` on, in whole blocks."""
    same, view = 0, memoryview(earlier)
    for size in _BLOCK_SIZES:
        while same + size <= len(view) and text.startswith(view[same : same + size], start + same):
            same += size
    return same


def changed_range(text: bytes, earlier: bytes) -> tuple[int, int]:
    """Return a start and an end in the text. The earlier one begins and ends with what lies outside them."""
    if text is earlier:  # a request is redacted once to be matched, and again to be stored
        return len(text), len(text)
    start, end, view = repeated_start(text, 0, earlier), len(text), memoryview(text)
    for size in _BLOCK_SIZES:
        while start + size <= end and earlier.endswith(
            view[end - size : end], 0, len(earlier) - len(text) + end
        ):
            end -= size
    return start, end
