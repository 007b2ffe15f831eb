"""This module finds replies that a program quotes inside a text of its own, as a ReAct scratchpad does.

The calls of such an agent share nearly all their words. What tells them apart is the last reply in each.
"""

from collections.abc import Callable, Iterator
from itertools import islice

from agtrace.replay.outline import Outline, words_in

_ENDING_CHARACTERS = 32
"""A line is known by its ending, since a prompt may start the line that the model finishes."""
_SHORTEST_LINE = 12
_LINES_OF_A_REPLY = 20


class ReplyLines:
    """ReplyLines are the lines of a recording's replies, less those that a model repeated."""

    def __init__(self) -> None:
        self._is_unique: dict[str, bool] = {}

    def add(self, asked: Outline, reply: str) -> None:
        """Note the reply to a call."""
        for ending in set(islice(_endings_from_last(reply), _LINES_OF_A_REPLY)):
            if ending not in asked.question and ending not in asked.system:
                self._is_unique[ending] = ending not in self._is_unique

    def is_unique(self, ending: str) -> bool:
        """Return whether exactly one reply brought in a line with this ending."""
        return self._is_unique.get(ending, False)


def last_quote(outline: Outline, is_quote: Callable[[str], object]) -> str:
    """Return the last ending of a line in the call's question that `is_quote`, or an empty string."""
    return next(filter(is_quote, _endings_from_last(outline.question)), "")


def goes_on_alike(now: Outline, recorded: Outline, quote: str) -> bool:
    """Return whether a request follows a quote as the recorded call did, and not as an example would."""
    own, theirs = (words_in([one.question.rpartition(quote)[2]]) for one in (now, recorded))
    return len(own & theirs) > 0.6 * len(own)


def _endings_from_last(text: str) -> Iterator[str]:
    lines = map(str.strip, reversed(text.splitlines()))
    return (line[-_ENDING_CHARACTERS:] for line in lines if len(line) >= _SHORTEST_LINE)
