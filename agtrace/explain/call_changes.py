"""This module says what changed in a call's request since an earlier call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agtrace.explain.calls import ExplainedCall
from agtrace.explain.split_pieces import PieceSplitter, SplitPiece
from agtrace.providers.overlap import around, common_prefix, common_suffix

_LONGEST_QUOTE = 160
_UNSEEN = ("stored", "builtin_tool", "unexplained")
"""The kinds that the bill shows and the request does not."""


@dataclass(frozen=True, slots=True)
class FirstEdit:
    """A FirstEdit is the first place where a prompt differs from an earlier one, other than by growing."""

    piece: SplitPiece
    """The piece at that place in the earlier prompt."""
    before: str
    """The text around the place in the earlier prompt."""
    after: str
    """The same in the later prompt. It is empty if that prompt ends there."""


@dataclass(frozen=True, slots=True)
class CallChanges:
    """CallChanges are the differences between a call's request and an earlier one."""

    edit: FirstEdit | None
    """None if the earlier prompt is the start of this one."""
    added: tuple[SplitPiece, ...]
    """The pieces that only this prompt has. An edited piece is both here and in `removed`."""
    removed: tuple[SplitPiece, ...]
    settings: tuple[tuple[str, Any, Any], ...]
    """The name, earlier value and new value of each setting that differs. None means unset."""


def changes_since(earlier: ExplainedCall, call: ExplainedCall, splitter: PieceSplitter) -> CallChanges:
    """Return how the call's request differs from the earlier one."""
    old, new = splitter.split(earlier), splitter.split(call)
    identical = common_prefix(old, new)
    old, new = ([piece for piece in one[identical:] if piece.kind not in _UNSEEN] for one in (old, new))
    same = 0
    while same < min(len(old), len(new)) and _content(old[same]) == _content(new[same]):
        same += 1
    old, new = old[same:], new[same:]
    was, now = ({"model": one.call.model, **one.call.settings} for one in (earlier, call))
    return CallChanges(
        edit=_first_edit(old[0], new[0].text if new else "") if old else None,
        added=_only_in(new, old),
        removed=_only_in(old, new),
        settings=tuple(
            (key, was.get(key), now.get(key)) for key in was | now if was.get(key) != now.get(key)
        ),
    )


def _content(piece: SplitPiece) -> tuple[str, str, str]:
    """Return what the piece says. Its size is left out, since that can depend on its place."""
    return piece.kind, piece.name, piece.text


def _only_in(pieces: Sequence[SplitPiece], others: Sequence[SplitPiece]) -> tuple[SplitPiece, ...]:
    unmatched, found = Counter(map(_content, others)), []
    for piece in pieces:
        unmatched[_content(piece)] -= 1
        if unmatched[_content(piece)] < 0:
            found.append(piece)
    return tuple(found)


def _first_edit(piece: SplitPiece, new_text: str) -> FirstEdit:
    start = common_prefix(piece.text, new_text)
    same_at_end = common_suffix(piece.text[start:], new_text[start:])
    before, after = (
        around(text, start, min(len(text) - same_at_end, start + _LONGEST_QUOTE))
        for text in (piece.text, new_text)
    )
    return FirstEdit(piece, before, after)
