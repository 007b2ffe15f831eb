"""This module saves searching again what a model request repeats of an earlier one."""

from agtrace.cassettes.recent_texts import RecentTexts
from agtrace.cassettes.repeats import changed_ranges

_SHORTEST_BYTES = 1024
_LONG_BYTES = 2**14
"""Only for a request this long does it pay to look for its own conversation."""


class SearchedPrompts:
    """SearchedPrompts are the latest model requests that need no further search of one kind."""

    def __init__(self) -> None:
        self._short = b""
        self._long: RecentTexts[bytes] = RecentTexts()

    def add(self, prompt: bytes) -> None:
        """Note that a request has been searched."""
        if len(prompt) < _LONG_BYTES:
            self._short = prompt
        else:
            self._long.add(prompt, prompt)

    def new_part(self, prompt: bytes) -> bytes:
        """Return the part of a request that is still to be searched."""
        earlier = self._short if len(prompt) < _LONG_BYTES else self._long.likest(prompt) or b""
        if min(len(prompt), len(earlier)) < _SHORTEST_BYTES:
            return prompt
        ranges = [_widened(prompt, *changed) for changed in changed_ranges(prompt, earlier)]
        (start, first_end), (last_start, end) = ranges[0], ranges[-1]
        if last_start <= first_end:
            return prompt[start:end]
        return b"%b\n%b" % (prompt[start:first_end], prompt[last_start:end])


def _widened(prompt: bytes, start: int, end: int) -> tuple[int, int]:
    """Return a range with the message around each end, which may hold the name of a list that has grown."""
    start, following = prompt.rfind(b'{"', 0, start), prompt.find(b'{"', end)
    end = len(prompt) if following < 0 else following
    # Go on to the nearest spaces, and past a name, so that no value is cut.
    start, end = prompt.rfind(b" ", 0, max(0, start - 64)) + 1, prompt.find(b" ", end + 64)
    return start, len(prompt) if end < 0 else end
