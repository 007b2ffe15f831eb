"""This module finds the part of a text that an earlier one does not share, so that only it is searched.

An agent sends its whole conversation on every turn.
"""

_BLOCK_SIZES = (2**16, 2**13, 2**10, 2**7)


def changed_range(text: bytes, earlier: bytes) -> tuple[int, int]:
    """Return a start and an end in the text. All before and after them is in the earlier text too."""
    start, end, view = 0, len(text), memoryview(text)
    for size in _BLOCK_SIZES:
        while start + size <= end and earlier.startswith(view[start : start + size], start):
            start += size
        while start + size <= end and earlier.endswith(
            view[end - size : end], 0, len(earlier) - len(text) + end
        ):
            end -= size
    return start, end
