"""This module fits the pieces of a counted call to its bill, where the count cannot be exact.

In a growing conversation, one bill less the one before is the size of what was appended. So a text or a file
is sized by the first bill that covers it, and keeps that size. What the count missed in a call is shared
among the things that are new in it, each in proportion to the square of how far off it could be.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from agtrace.billing.tokens.counting import CountedCall
from agtrace.billing.tokens.pieces import WITHOUT_TEXT, Piece, scaled_to

_REMEMBERED_SIZES = 200_000
_UNLIMITED = 2**53
# How many tokens off a guess typically is.
_THINKING_ERROR, _UNSEEN_ERROR, _IDLE_TOOL_ERROR, _USED_TOOL_ERROR = 100, 2000, 500, 20_000
# For each quality of chat template: how far off the framing typically is, and the most that it can hide.
_FRAMING_ERRORS = {"exact": (1, 10), "close": (3, 40), "unknown": (30, 300)}
_UNKNOWN_TOOL_FRAMING_ERROR = (300, 1500)
_EXTRA_FRAMING = Piece("framing", "framing that only the bill shows", 0)
_TOOL_WORK = "what the provider added while it offered or ran {}"
_STORED = Piece("stored", "what the server holds or adds, and the request does not show", 0)

Stretches = Sequence[tuple[int, int]]
"""The stretches of one piece, each as a hash of its content and its counted tokens."""


class Fit(NamedTuple):
    """A Fit is a whole bill: the sizes of its pieces and `unexplained` sum to the billed input."""

    pieces: tuple[Piece, ...]
    """The call's pieces in order and as they were counted, with any that only the bill shows."""
    sizes: Mapping[int, Sequence[int]]
    """By a piece's index, the tokens of each of its stretches. A piece that is absent is as counted.

    A size that differs from the count is inferred from the bill. None is negative."""
    unexplained: int
    """Negative only in a diff, or if the bill is less than an exact count of the texts alone."""


class _Overhead(NamedTuple):
    """What the last bill for the same model and tools had beyond its pieces, and so what the next will."""

    framing: int = 0
    unexplained: int = 0


@dataclass(slots=True)
class _Size:
    """A size that is being fitted. Its limits and its typical `error` are in tokens."""

    tokens: int
    error: float = 0.0
    least: int = 0
    most: int = _UNLIMITED


def is_tool_work(piece: Piece) -> bool:
    """Return whether a piece is what built-in tools added during one call, and so is never re-sent."""
    return piece.kind == "builtin_tool" and piece.text == _TOOL_WORK.format(piece.name)


def _whole(piece: Piece) -> Stretches:
    return [(hash((piece.kind, piece.name, piece.text)), piece.tokens)]


class BillFitter:
    """A BillFitter fits calls to their bills in order, and remembers the size that it gave each text.

    Use one for a run, or one with `for_diff` for both runs of a diff. A bill that is too small for the sizes
    already given corrects them, except in a diff: identical text must cancel there, so the excess is
    unexplained instead.
    """

    def __init__(self, *, for_diff: bool = False) -> None:
        self.has_estimated = False
        """Whether any fit has depended on more than its own call."""
        self._for_diff = for_diff
        self._sizes: dict[Hashable, int] = {}
        self._overheads: LRUCache[Hashable, _Overhead] = LRUCache(10_000)

    def fit(self, call: CountedCall, billed: int, cut: Callable[[Piece], Stretches] = _whole) -> Fit:
        """Return the call's pieces with sizes that sum to `billed`. Text that can be counted is not resized.

        `cut` divides a piece of text into stretches that each keep a size of their own.
        """
        if not call.estimated and not _ran_tool(call, billed):
            return _fit_exact(call.pieces, billed - call.counted_input_tokens)
        pieces, self.has_estimated = list(call.pieces), True
        stretches = [[(0, piece.tokens)] if piece.kind in WITHOUT_TEXT else cut(piece) for piece in pieces]
        sizes = [[tokens for _, tokens in of_piece] for of_piece in stretches]
        unexplained = self._fit_estimate(call, billed, pieces, stretches, sizes)
        return Fit(tuple(pieces), dict(enumerate(sizes)), unexplained)

    def _fit_estimate(
        self,
        call: CountedCall,
        billed: int,
        pieces: list[Piece],
        stretches: list[Stretches],
        sizes: list[list[int]],
    ) -> int:
        """Change `pieces` and `sizes` to fit the bill, and return what is left unexplained."""
        places = _places(call, stretches)
        new = self._recall(places, sizes)
        guesses = {
            place: _Size(sizes[place[0]][0], _guess_error(pieces[place[0]]))
            for place in new
            if place[0] in call.guessed
        }
        new_text = [place for place in new if place not in guesses]
        counted = sum(sizes[index][at] for index, at in new_text)
        error = 1 + call.family.vocabulary.error * counted if counted else 0
        text = _Size(counted, error, counted // 2, 2 * counted + 3)
        unseen = _unseen_pieces(call, ran_tool := _ran_tool(call, billed))

        setup = (call.family, call.model, *(piece.name for piece in pieces if piece.kind == "tool_schema"))
        overhead = self._overheads.get(setup)
        missed = billed - sum(map(sum, sizes))
        framing = _framing_size(call, _framing_in(pieces, sizes), overhead)
        missed -= framing.tokens
        expected = overhead.unexplained if overhead and missed > overhead.unexplained / 2 else 0
        adjustable = [size for size in (text, framing, *guesses.values(), *unseen.values()) if size.error]
        if missed - expected > sum(size.most - size.tokens for size in adjustable):
            unexplained = missed  # too much for an error of counting, so the counts stand
        else:
            unexplained = max(0, expected + _share(missed - expected, adjustable))

        for (index, _), guess in guesses.items():
            sizes[index][0] = guess.tokens
        _scale(new_text, places, sizes, text.tokens)
        rest = billed - unexplained - sum(map(sum, sizes)) - sum(size.tokens for size in unseen.values())
        self._overheads[setup] = _Overhead(rest, unexplained)
        excess = _take_from_framing(pieces, sizes, -rest)
        if self._for_diff:
            unexplained, excess = unexplained - excess, 0
        if _take_from_texts(sizes, excess):
            # While a built-in tool runs, the bill cannot tell its results from anything else that is unseen.
            unsure = guesses if ran_tool else ()
            self._remember({key: sizes[i][at] for (i, at), key in places.items() if (i, at) not in unsure})

        if call.exchange.span_lacks and _STORED in unseen:  # the span may have left it out, not the request
            unexplained += unseen.pop(_STORED).tokens
        for piece, size in (*unseen.items(), (_EXTRA_FRAMING, _Size(rest))):
            if size.tokens > 0:
                position = 0 if piece is _STORED else len(pieces)
                pieces.insert(position, piece)
                sizes.insert(position, [size.tokens])
        return unexplained

    def _recall(self, places: "_Places", sizes: list[list[int]]) -> list["_Place"]:
        """Give each stretch the size that it has had before, and return the places of the others."""
        new = []
        for (index, at), key in places.items():
            if (known := self._sizes.get(key)) is None:
                new.append((index, at))
            else:
                sizes[index][at] = known
        return new

    def _remember(self, sizes: dict[Hashable, int]) -> None:
        if len(self._sizes) > _REMEMBERED_SIZES:
            self._sizes.clear()
        self._sizes |= sizes


def _fit_exact(pieces: tuple[Piece, ...], missed: int) -> Fit:
    """Fit a count whose texts are exact. Only the framing can make up for a smaller bill."""
    indexes = [index for index, piece in enumerate(pieces) if piece.kind == "framing"] if missed < 0 else []
    framing, sizes = [pieces[index] for index in indexes], [[pieces[index].tokens] for index in indexes]
    if not 0 < -missed <= _framing_in(framing, sizes):
        return Fit(pieces, {}, missed)
    _take_from_framing(framing, sizes, -missed)
    return Fit(pieces, dict(zip(indexes, sizes, strict=True)), 0)


_Place = tuple[int, int]
"""The index of a piece, and that of one of its stretches."""
_Places = dict[_Place, Hashable]


def _places(call: CountedCall, stretches: list[Stretches]) -> _Places:
    """Return each stretch whose size the bill may correct, with the key under which that size is kept."""
    vocabulary = call.family.vocabulary
    places: _Places = {(index, 0): hash((call.model, content)) for index, content in call.guessed.items()}
    if vocabulary.error:
        for index, piece in enumerate(call.pieces):
            if piece.kind not in WITHOUT_TEXT:
                for at, (content, tokens) in enumerate(stretches[index]):
                    if tokens:
                        places[index, at] = hash((vocabulary, content, tokens))
    return places


def _guess_error(piece: Piece) -> float:
    return _THINKING_ERROR + piece.tokens / 4 if piece.kind == "thinking" else _UNSEEN_ERROR


def _ran_tool(call: CountedCall, billed: int) -> bool:
    """Return whether a built-in tool is known to have added to the bill. Some models search unasked."""
    offered = call.prompt.builtin_tools or billed > 2 * call.counted_input_tokens
    return bool(call.reply.charges.tool_uses and offered)


def _unseen_pieces(call: CountedCall, ran_tool: bool) -> dict[Piece, _Size]:
    """Return pieces for what the server put in this call's prompt, of which the request shows nothing."""
    unseen = {_STORED: _Size(0, _UNSEEN_ERROR)} if call.uses_stored_content else {}
    if ran_tool or call.prompt.builtin_tools:
        name = ", ".join(dict.fromkeys(call.prompt.builtin_tools)) or "a built-in tool"
        piece = Piece("builtin_tool", _TOOL_WORK.format(name), 0, name)
        unseen[piece] = _Size(0, _USED_TOOL_ERROR if ran_tool else _IDLE_TOOL_ERROR)
    return unseen


def _framing_size(call: CountedCall, counted: int, overhead: _Overhead | None) -> _Size:
    """Return the framing beyond the count. Once a bill has shown it, it changes only with new messages."""
    error, most = _FRAMING_ERRORS[call.family.template]
    if call.family.template == "unknown" and call.prompt.tools:
        error, most = _UNKNOWN_TOOL_FRAMING_ERROR
    if overhead is None:
        return _Size(0, error, -counted, most)
    known = max(-counted, overhead.framing)
    return _Size(known, error / 10, -counted, known + most)


def _share(tokens: int, sizes: list[_Size]) -> int:
    """Add these tokens to the sizes, within their limits, and return those that did not fit."""
    while tokens and sizes:
        with_room = []
        for size, share in zip(sizes, scaled_to(tokens, [size.error**2 for size in sizes]), strict=True):
            fitted = min(size.most, max(size.least, size.tokens + share))
            if fitted == size.tokens + share:
                with_room.append(size)
            tokens -= fitted - size.tokens
            size.tokens = fitted
        sizes = with_room
    return tokens


def _scale(new: list[_Place], places: _Places, sizes: list[list[int]], total: int) -> None:
    """Scale new stretches to about this total. Identical ones get one size, and the rest make it exact."""
    counted, times = sum(sizes[index][at] for index, at in new), Counter(places[place] for place in new)
    single, left = [], total
    for index, at in new:
        if times[places[index, at]] == 1:
            single.append((index, at))
        else:
            sizes[index][at] = round(sizes[index][at] * total / counted)
            left -= sizes[index][at]
    if single:
        scaled = scaled_to(max(0, left), [sizes[index][at] for index, at in single])
        for (index, at), size in zip(single, scaled, strict=True):
            sizes[index][at] = size


def _framing_in(pieces: list[Piece], sizes: list[list[int]]) -> int:
    return sum(size[0] for piece, size in zip(pieces, sizes, strict=True) if piece.kind == "framing")


def _take_from_framing(pieces: list[Piece], sizes: list[list[int]], tokens: int) -> int:
    """Take tokens from the framing, largest first, and return how many more there are to take."""
    framing = (size for piece, size in zip(pieces, sizes, strict=True) if piece.kind == "framing")
    for size in sorted(framing, reverse=True) if tokens > 0 else ():
        taken = min(tokens, size[0])
        size[0] -= taken
        tokens -= taken
    return max(0, tokens)


def _take_from_texts(sizes: list[list[int]], tokens: int) -> bool:
    """Take tokens from sizes that the bill has disproved. Return whether the result is worth remembering.

    A small excess comes off the largest size, so that all others stay as they were. A large one means that
    the server dropped text, or that the bill is not real, and then everything shrinks.
    """
    if not tokens:
        return True
    places = [(of_piece, at) for of_piece in sizes for at in range(len(of_piece))]
    flat = [of_piece[at] for of_piece, at in places]
    small = 4 * tokens <= max(flat)
    if small:
        flat[flat.index(max(flat))] -= tokens
    for (of_piece, at), size in zip(
        places, flat if small else scaled_to(sum(flat) - tokens, flat), strict=True
    ):
        of_piece[at] = size
    return small
