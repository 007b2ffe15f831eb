"""This module tells recorded calls apart by the exact text at the places where they differ.

Two states of a board, or two answers in either order for a judge, have the very same words.
"""

from collections.abc import Callable
from itertools import product

from agtrace.providers.overlap import common_prefix, common_suffix
from agtrace.replay.call_index import Candidate
from agtrace.replay.outline import Outline

_CHARACTERS = 32
"""An edited template does not repeat this much of a call by chance."""

_Holds = Callable[[str, str, str, int, int], bool]


def verbatim_winner(now: Outline, shortlist: list[Candidate], *, is_partial: bool) -> Candidate | None:
    """Return the candidate that the request spells out wherever it differs from another, if there is one.

    If the shortlist `is_partial`, and so lacks calls with the same words, it is sure to have only the calls
    that start or end most like the request. Text is then compared from its ends alone.
    """
    holds = _holds_from_an_end if is_partial else _holds_anywhere

    def beats(one: Candidate, other: Candidate) -> bool:
        texts = zip(*map(_texts_by_place, (now, one.outline, other.outline)), strict=True)
        differing = [(own, text, rival) for own, text, rival in texts if text != rival]
        return bool(differing) and all(
            _spells_out(own, text, rival, holds) and not _spells_out(own, rival, text, holds)
            for own, text, rival in differing
        )

    best, *others = shortlist
    for other in others:
        best = other if beats(other, best) else best
    return best if others and all(one is best or beats(best, one) for one in shortlist) else None


def _texts_by_place(outline: Outline) -> tuple[str, ...]:
    return outline._replace(history=("\n".join(outline.history),)).texts


def _spells_out(own: str, text: str, rival: str, holds: _Holds) -> bool:
    """Return whether the request's own text has the stretch where a text differs, or both ends of that."""
    own, text, rival = (f"\n{each}\n" for each in (own, text, rival))
    first = common_prefix(text, rival)
    last = len(text) - common_suffix(text[first:], rival[first:])
    if holds(own, text, rival, first, last):
        return True
    ends = (first, first + _CHARACTERS), (last - _CHARACTERS, last)
    return last - first > _CHARACTERS and all(holds(own, text, rival, *place) for place in ends)


def _holds_from_an_end(own: str, text: str, _rival: str, start: int, end: int) -> bool:
    """Return whether the request starts or ends as the text does, as far as the other side of a place."""
    opening = text[: max(end + 1, _CHARACTERS)]
    ending = text[max(0, min(start - 1, len(text) - _CHARACTERS)) :]
    return own.startswith(opening) or own.endswith(ending)


def _holds_anywhere(own: str, text: str, rival: str, start: int, end: int) -> bool:
    """Return whether the request has a place of the text, with enough around it to differ from the rival."""
    reaches = product((1, _CHARACTERS), repeat=2)
    stretches = (text[max(0, start - before) : end + after] for before, after in reaches)
    return _holds_from_an_end(own, text, rival, start, end) or any(
        len(stretch) > _CHARACTERS and stretch in own and stretch not in rival for stretch in stretches
    )
