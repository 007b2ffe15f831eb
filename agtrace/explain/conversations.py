"""This module works out which earlier call each call continues, since requests name no conversation."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import count

from agtrace.billing.tokens.counting import CountedCall
from agtrace.billing.tokens.pieces import Piece
from agtrace.providers.overlap import common_prefix

_SPOKEN = frozenset({"user", "assistant", "tool_result"})
_RECENT_CALLS = 16
_COMPARED_CHARACTERS = 200


class ConversationFinder:
    """A ConversationFinder is shown one sample's calls in order, and numbers their conversations from 1.

    A call continues the one whose messages or reply it carries, so a trimmed history is still the same
    conversation. One that starts again from a summary is a new one.
    """

    def __init__(self) -> None:
        self._numbers = count(1)
        self._by_key: dict[int, dict[int, None]] = {}
        """The conversations whose latest call has each key."""
        self._keys: dict[int, list[int]] = {}
        self._recent: deque[tuple[int, int, int, int]] = deque(maxlen=_RECENT_CALLS)
        """For each recent call: its conversation, its agent, and the length and hash of its last text."""
        self._pieces: tuple[Piece, ...] = ()
        self._spoken: list[Piece] = []
        """Those of the last call's pieces that are turns. `_indexes` has their places among all of them."""
        self._indexes: list[int] = []
        self._histories = [hash(())]
        """A hash of the turns before each of them, and then of all."""

    def add(self, call: CountedCall, agent: int, *, retried: bool) -> int:
        """Return the number of the conversation that this call belongs to."""
        self._follow(call.pieces)
        spoken, whole = self._spoken, self._histories[-1]
        found = self._latest([hash((agent, whole))]) if retried else None
        conversation = found or self._continued(agent) or next(self._numbers)
        reply = _outline([call.reply.text, *(tool.name + tool.arguments for tool in call.reply.tool_calls)])
        self._remember(conversation, _keys(agent, whole, reply, spoken))
        if spoken:
            self._recent.append((conversation, agent, len(spoken[-1].text), hash(spoken[-1].text)))
        return conversation

    def _follow(self, pieces: tuple[Piece, ...]) -> None:
        """Move on to the next call's pieces, without going through those that the last call began with."""
        shared, self._pieces = common_prefix(self._pieces, pieces), pieces
        kept = bisect_left(self._indexes, shared)
        del self._indexes[kept:], self._spoken[kept:], self._histories[kept + 1 :]
        for index, piece in enumerate(pieces[shared:], shared):
            if piece.kind in _SPOKEN:
                self._indexes.append(index)
                self._spoken.append(piece)
                self._histories.append(hash((self._histories[-1], piece.text)))

    def _continued(self, agent: int) -> int | None:
        spoken, end = self._spoken, len(self._spoken)
        while end and spoken[end - 1].kind != "assistant":
            end -= 1
        if not end:
            return self._with_longer_message(spoken[-1].text, agent) if spoken else None
        start = end
        while start and spoken[start - 1].kind == "assistant":
            start -= 1
        reply = _outline(piece.name + piece.text for piece in spoken[start:end])
        return self._latest(_keys(agent, self._histories[start], reply, spoken))

    def _with_longer_message(self, text: str, agent: int) -> int | None:
        """Return the conversation of an agent that keeps its whole history in one growing message."""
        for conversation, their_agent, length, content in reversed(self._recent):
            grew = _COMPARED_CHARACTERS <= length < len(text) and their_agent == agent
            if grew and hash(text[:length]) == content:
                return conversation
        return None

    def _latest(self, keys: Iterable[int]) -> int | None:
        return next((next(reversed(self._by_key[key])) for key in keys if key in self._by_key), None)

    def _remember(self, conversation: int, keys: list[int]) -> None:
        for key in self._keys.get(conversation, ()):
            del self._by_key[key][conversation]
            if not self._by_key[key]:
                del self._by_key[key]
        self._keys[conversation] = keys
        for key in keys:
            self._by_key.setdefault(key, {})[conversation] = None


def _keys(agent: int, history: int, reply: int, spoken: Sequence[Piece]) -> list[int]:
    """Return the keys that link a call to the next one, the surest first."""
    opening = spoken[0].text if spoken else ""
    keys = (agent, history, reply), (history, reply), (agent, history), (agent, reply), (agent, opening, 0)
    return list(dict.fromkeys(map(hash, keys)))


def _outline(texts: Iterable[str]) -> int:
    """Return a key for a reply that survives a client's writing its arguments with other spacing."""
    squeezed = ("".join(text[: 2 * _COMPARED_CHARACTERS].split()) for text in texts)
    return hash("".join(text[:_COMPARED_CHARACTERS] for text in squeezed))
