"""This module indexes a recording's model calls by what they say, so that drift can search them."""

import bisect
import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cmp_to_key, lru_cache
from itertools import repeat
from typing import NamedTuple

from agtrace.progress import with_progress
from agtrace.providers.registry import call_of
from agtrace.replay.outline import Outline, outline_of, search_terms, terms_in
from agtrace.replay.player import Player
from agtrace.replay.quotes import ReplyLines, goes_on_alike, last_quote
from agtrace.replay.shared_files import SharedList, SharedTable, table_key, write_once

_SHORTLIST = 16
_NAMING_TERMS = 2
_HELD_CHARACTERS = 4096
_ENTRIES_PER_SEARCH = 20_000
"""A search reads the entries of the rarest terms first, and stops here, however large the recording is."""


class Candidate(NamedTuple):
    """A Candidate is a recorded call, with all that have the same outline, as it compares with a request."""

    number: int
    outline: Outline
    kept: float
    """The share of its terms that the request has too. Rare terms count for the most."""
    explained: float
    """The share of the request's terms that it has too, of those that any recorded call has."""
    is_named: bool
    """Whether the request has nearly all of the terms that no other recorded call has."""


def conversation_key(outline: Outline) -> int:
    """Return the key that the calls of one conversation share."""
    return table_key("conversation", outline.system, outline.opening)


def _reply_keys(outline: Outline) -> list[int]:
    """Return the keys that the calls which follow one reply share."""
    keys = [table_key("id", reply_id) for reply_id in outline.ids]
    return [*keys, table_key("reply", outline.last_reply)] if outline.last_reply else keys


class CallIndex:
    """A CallIndex holds the outlines of a recording's model calls. One process builds it for all.

    Calls with equal outlines form a group, and groups are numbered in the order of their first calls.
    """

    def __init__(self, player: Player) -> None:
        self._player = player
        folder = player.scratch
        write_once(folder / "call-keys", self._write)
        self._outlines = SharedList(folder / "outlines")
        self._group_terms = SharedList(folder / "group-terms")
        self._terms = SharedTable(folder / "call-terms")
        self._keys = SharedTable(folder / "call-keys")
        self._weights, self._unique_counts, self._orders = self._group_terms[len(self)]
        self.outline = lru_cache(maxsize=64)(self._outline)

    def __len__(self) -> int:
        return len(self._outlines)

    def _outline(self, number: int) -> Outline:
        return Outline(*self._outlines[number])

    def find(self, key: int) -> Sequence[int]:
        """Return the numbers stored under a key, in order. `_write` and its helpers list the keys."""
        return self._keys[key]

    def followers(self, now: Outline) -> Sequence[int]:
        """Return the groups that follow the same reply as a request, be it a message or a quote in a text."""
        found = [*map(self.find, _reply_keys(now)), self._quoting_alike(now)]
        return min(filter(None, found), key=len, default=())

    def _quoting_alike(self, now: Outline) -> Sequence[int]:
        def quoting(ending: str) -> Sequence[int]:
            return self.find(table_key("quote", ending))

        if not self.find(table_key("quotes")) or not (quote := last_quote(now, quoting)):
            return ()
        numbers = quoting(quote)
        return numbers if any(goes_on_alike(now, self.outline(number), quote) for number in numbers) else ()

    def _write(self) -> None:
        folder = self._player.scratch
        keys: defaultdict[int, list[int]] = defaultdict(list)
        latest_turns: list[int] = []
        replies = ReplyLines()
        SharedList.write(folder / "outlines", self._outlines_to_store(keys, latest_turns, replies))
        outlines, repeats = SharedList(folder / "outlines"), Counter(latest_turns)
        groups: defaultdict[int, array[int]] = defaultdict(lambda: array("I"))
        terms_by_group = []
        for number, latest_turn in enumerate(latest_turns):
            self._add_details(keys, number)
            outline = Outline(*outlines[number])
            if quote := last_quote(outline, replies.is_unique):
                for key in (table_key("quotes"), table_key("quote", quote)):
                    keys[key].append(number)
            # Earlier turns belong to earlier calls, so they are indexed only where nothing later will do.
            texts = (outline if repeats[latest_turn] > 1 else outline._replace(history=())).texts
            terms_by_group.append(array("I", terms_in(texts)))
            keys[table_key("terms", sum(terms_by_group[-1]))].append(number)
            for term in terms_by_group[-1]:
                groups[term].append(number)
        weights = {term: _weight(numbers) for term, numbers in groups.items()}
        totals = array("d", (sum(map(weights.__getitem__, terms)) for terms in terms_by_group))
        unique = Counter(numbers[0] for numbers in groups.values() if len(numbers) == 1)
        unique_counts = array("I", (unique[number] for number in range(len(totals))))
        unnamed = [number for number, count in enumerate(unique_counts) if count < _NAMING_TERMS]
        orders = {step: array("I", _sorted_by_spelling(unnamed, outlines, step)) for step in (1, -1)}
        SharedList.write(folder / "group-terms", [*terms_by_group, (totals, unique_counts, orders)])
        SharedTable.write(folder / "call-terms", groups.items())
        SharedTable.write(folder / "call-keys", keys.items())

    def _outlines_to_store(
        self, keys: dict[int, list[int]], latest_turns: list[int], replies: ReplyLines
    ) -> Iterator[object]:
        numbers: dict[int, int] = {}
        calls = keys[table_key("calls")]
        for position, exchange in enumerate(
            with_progress(self._player.exchanges, "Indexing calls for drift")
        ):
            if not (call := call_of(exchange)):
                continue
            outline = outline_of(call, self._player.masks)[0]
            if outline.question:
                replies.add(outline, call.reply.text)
            number = numbers.setdefault(whole := table_key(*outline), len(numbers))
            if number == len(latest_turns):
                latest_turns.append(table_key(outline.last_reply, outline.news))
                for key in (whole, *_reply_keys(outline), table_key("question", outline.question)):
                    keys[key].append(number)
                keys[table_key("system", outline.system)].append(number)
                yield tuple(outline)
            keys[table_key("group of", position)].append(number)
            calls.append(position)
            keys[conversation_key(outline)].append(position)
            keys[table_key("group", number)].append(position)

    def _add_details(self, keys: dict[int, list[int]], number: int) -> None:
        """Add the keys that tell the calls of a group apart, if it has several: their lengths and lanes."""
        positions = keys[table_key("group", number)]
        for position in positions if len(positions) > 1 else ():
            call = call_of(exchange := self._player.exchanges[position])
            assert call, "only model calls are in a group"
            length = outline_of(call, self._player.masks)[1]()
            for details in ((length,), (exchange.lane,), (length, exchange.lane)):
                keys[table_key("group", number, *details)].append(position)

    def similar(self, outline: Outline, among: Sequence[int]) -> list[Candidate]:
        """Return a shortlist of the groups most like the outline, best first. `among` must be in order."""
        found = sorted(((self._terms[term], term) for term in search_terms(outline.texts)), key=_first_length)
        weights = {term: _weight(numbers) for numbers, term in found if numbers}
        total = sum(weights.values()) or 1.0
        unique = Counter(numbers[0] for numbers, _ in found if len(numbers) == 1)
        shortlist: Iterable[int] = among
        if len(among) > _SHORTLIST:
            spelt_alike = (number for number in self._spelt_alike(outline) if _holds(among, number))
            shortlist = self._shortlist(found, total, among).union(spelt_alike)

        def candidate(number: int) -> Candidate:
            shared = sum(map(weights.get, self._group_terms[number], repeat(0.0)))
            is_named = unique[number] >= max(_NAMING_TERMS, 0.8 * self._unique_counts[number])
            kept = shared / self._weights[number]
            return Candidate(number, self.outline(number), kept, shared / total, is_named)

        return sorted(map(candidate, shortlist), key=lambda one: -one.kept - one.explained)

    def unlisted_twin(
        self, candidate: Candidate, shortlist: list[Candidate], among: Sequence[int]
    ) -> Candidate | None:
        """Return a group that has the very terms of a candidate, but found no room on the shortlist."""
        listed = {one.number for one in shortlist}
        for number in self.find(table_key("terms", sum(self._group_terms[candidate.number]))):
            if number not in listed and _holds(among, number):
                return candidate._replace(number=number, outline=self.outline(number))
        return None

    def _spelt_alike(self, outline: Outline) -> Iterator[int]:
        """Yield the groups that start or end most like the outline, of those that no terms can name."""
        for step, order in self._orders.items():
            own = _spelling(outline, step)
            at = bisect.bisect_left(order, own, key=lambda number: _spelling(self.outline(number), step))
            yield from order[max(0, at - 1) : at + 1]

    def _shortlist(
        self, found: list[tuple[Sequence[int], int]], total: float, among: Sequence[int]
    ) -> set[int]:
        shared: defaultdict[int, float] = defaultdict(float)
        budget, groups = _ENTRIES_PER_SEARCH, len(self)
        for numbers, _ in found:
            if budget <= 0 or len(numbers) == groups:
                break
            weight = _weight(numbers) if numbers else 0.0
            for number in numbers[:_ENTRIES_PER_SEARCH]:
                shared[number] += weight
            budget -= len(numbers)
        eligible = shared if len(among) == groups else [n for n in shared if _holds(among, n)]
        best = heapq.nlargest(
            _SHORTLIST, eligible, lambda n: shared[n] / self._weights[n] + shared[n] / total
        )
        return {*best, *among[:2]}  # two more, so that there are always others to compare the best with


def _spelling(outline: Outline, step: int) -> str:
    """Return the system prompt and the news, backwards if the step is -1."""
    return "\n".join([outline.system, *outline.news])[::step]


def _sorted_by_spelling(numbers: list[int], outlines: SharedList, step: int) -> list[int]:
    """Hold only the start of each text while sorting, since together they can be as large as the run."""

    def spelling(number: int) -> str:
        return _spelling(Outline(*outlines[number]), step)

    def compare(number: int, other: int) -> int:
        text, other_text = spelling(number), spelling(other)
        return (text > other_text) - (text < other_text)

    whole = cmp_to_key(compare)
    return sorted(numbers, key=lambda number: (spelling(number)[:_HELD_CHARACTERS], whole(number)))


def _weight(numbers: Sequence[int]) -> float:
    """Return a term's weight. It falls steeply, so that one rare term outweighs a long shared template."""
    return 1 / len(numbers) ** 2


def _first_length(item: tuple[Sequence[int], int]) -> int:
    return len(item[0])


def _holds(ordered: Sequence[int], number: int) -> bool:
    index = bisect.bisect_left(ordered, number)
    return index < len(ordered) and ordered[index] == number
