"""This module finds the earlier text that a long request goes on from, where conversations take turns."""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

_MOST_TEXTS = 16
_MOST_BYTES = 2**24
_SAMPLE_BYTES = 128


class _Earlier(NamedTuple, Generic[T]):
    size: int
    sample: bytes
    """What it has at its middle. A text that has the same there most likely goes on from it."""
    is_conversation: bool
    """Whether it went on from another. Otherwise only the latest text keeps its value."""
    value: T | None

    def is_start_of(self, text: bytes | memoryview) -> bool:
        return text[self.size // 2 : self.size // 2 + _SAMPLE_BYTES] == self.sample


class RecentTexts(Generic[T]):
    """RecentTexts hold a value for the latest text of each conversation. Any thread may use them.

    Which text is given back is a guess, so the caller must still compare the two.
    """

    def __init__(self) -> None:
        self._recent: list[_Earlier[T]] = []
        """The latest first. The list is replaced and never changed."""

    def likest(self, text: bytes | memoryview) -> T | None:
        """Return the value of the text that this one seems to go on from, or else of the latest."""
        if not (recent := self._recent):
            return None
        found = _continued_by(text, recent) if len(recent) > 1 else None
        return found.value if found and found.value else recent[0].value

    def add(self, text: bytes | memoryview, value: T) -> None:
        """Remember a text's value, in place of that of the text that it goes on from."""
        found, middle = _continued_by(text, recent := self._recent), len(text) // 2
        kept = [_Earlier(len(text), bytes(text[middle : middle + _SAMPLE_BYTES]), bool(found), value)]
        room = _MOST_BYTES - len(text)
        for other in recent[: _MOST_TEXTS - 1]:
            if other is not found:
                room -= other.size * other.is_conversation
                is_kept = other.is_conversation and room >= 0
                kept.append(other if is_kept or not other.value else other._replace(value=None))
        self._recent = kept

    def values(self) -> list[T]:
        """Return the values that are held, the latest first."""
        return [earlier.value for earlier in self._recent if earlier.value]


def _continued_by(text: bytes | memoryview, recent: list[_Earlier[T]]) -> _Earlier[T] | None:
    """Return the longest that fits, since a short one may fit only by an opening that all of them share."""
    return max((one for one in recent if one.is_start_of(text)), key=lambda one: one.size, default=None)
