"""This module pairs a changed model call with its recorded counterpart.

A request is first compared with the recorded calls that follow the same reply, which it names by its text,
by its ids or by quoting a line. If it quotes no reply, or none of those fits, it is compared with those that
ask the same question, and then with all. The worker that asks and the order of asking decide only between
calls that say the same, and between the turns of one conversation.
"""

from collections.abc import Callable, Iterator, Sequence

from agtrace.cassettes.exchange import Exchange
from agtrace.errors import ReplayError
from agtrace.providers.registry import call_of
from agtrace.replay.call_index import CallIndex, Candidate, conversation_key
from agtrace.replay.likeness import (
    best_of,
    favours,
    has_moved_input,
    is_edit_of,
    is_mix_of,
    is_same_agent,
    later_turns,
    only_one_asks_for_summary,
    without_other_agents,
)
from agtrace.replay.miss import place
from agtrace.replay.outline import Outline, outline_of, terms_in, words_in
from agtrace.replay.player import Player
from agtrace.replay.shared_files import table_key
from agtrace.replay.verbatim import verbatim_winner

_QUOTED_CHARACTERS = 60


class _NoCounterpartError(Exception):
    """The message says why a request has no counterpart, as the end of a sentence."""


class Drift:
    """A Drift gives each changed model call the reply of the recorded call that it is an edit of."""

    def __init__(self, player: Player) -> None:
        self._player = player
        self._index = CallIndex(player)

    def take(self, request: Exchange) -> int:
        """Play the counterpart of a redacted model request, and return its position.

        Raises ReplayError, naming the call and the reason, if no unplayed call is recognisably the same one.
        """
        call = call_of(request)
        assert call, "only model requests can drift"
        now, count_messages = outline_of(call, self._player.masks)
        # Only a request with a recorded outline can be unchanged, so no other is parsed and compared whole.
        if self._index.find(table_key(*now)) and (position := self._player.take(request)) is not None:
            return position
        followers = self._index.followers(now)
        same_question = self._index.find(table_key("question", now.question)) if now.question else ()
        reasons = []
        for choose, among in (
            (self._follower, followers),
            (self._any_call, same_question),
            (self._any_call, range(len(self._index))),
        ):
            try:
                if among:
                    return self._play(choose(now, among), now, count_messages, request.lane)
            except _NoCounterpartError as reason:
                reasons.append(str(reason))
        if not reasons or self._first_unplayed(table_key("calls")) is None:
            reasons = ["it follows the last recorded one"]
        played = sum(position in self._player.ledger for position in self._index.find(table_key("calls")))
        said = " ".join((now.question or now.results).split())
        quote = f"{said[:_QUOTED_CHARACTERS]!r}{'...' if len(said) > _QUOTED_CHARACTERS else ''}"
        raise ReplayError(
            f"The conversation took another path at model call {played + 1:,} ({quote}): {reasons[0]}. "
            "Only a new recording can price this."
        )

    def _follower(self, now: Outline, followers: Sequence[int]) -> int:
        """Return the group for the request among those that follow the reply that it quotes."""
        number = followers[0] if len(followers) == 1 else self._most_similar(now, followers)
        recorded = self._index.outline(number)
        if now.question == recorded.question:
            return number
        self._require_new_question(now, number)
        if not is_edit_of([now.question], [recorded.question]):
            self._require_same_purpose(now, number)
        return number

    def _any_call(self, now: Outline, groups: Sequence[int]) -> int:
        """Return the group for a request that opens a conversation, or whose history was cleared."""
        number = self._most_similar(now, groups)
        if self._is_played(number):
            return self._next_turn(now, number)
        recorded = self._index.outline(number)
        if not is_edit_of([now.question], [recorded.question]):
            self._require_new_question(now, number)
        if recorded.is_follow_up and not (now.question and now.news == recorded.news):
            self._require_same_purpose(now, number)
        return number

    def _require_new_question(self, now: Outline, number: int) -> None:
        asked_by = self._index.find(table_key("question", now.question)) if now.question else ()
        if asked_by and now.question != self._index.outline(number).question:
            raise _NoCounterpartError(f"it asks another call's question in place of {self._place(number)}")

    def _require_same_purpose(self, now: Outline, number: int) -> None:
        recorded = self._index.outline(number)
        if not is_same_agent(now, recorded):
            raise _NoCounterpartError(f"the nearest recorded call, {self._place(number)}, is another agent's")
        if only_one_asks_for_summary(now, recorded):
            raise _NoCounterpartError(f"only one of it and {self._place(number)} asks for a summary")

    def _most_similar(self, now: Outline, among: Sequence[int]) -> int:
        """Return the group that the request is an edit of. It may have been played already."""
        shortlist = self._index.similar(now, among)
        possible = without_other_agents(now, shortlist)
        named = [one for one in possible if one.is_named]
        if len(named) == 1 and not self._is_played(named[0].number):
            return self._unless_mixed(now, named[0], shortlist)
        twin = self._index.unlisted_twin(possible[0], shortlist, among)
        spelt_out = verbatim_winner(now, possible, is_partial=twin is not None)
        rival_twin = twin if twin and not _same_conversation(possible[0], twin) else None
        if spelt_out and (rival_twin or not self._is_played(spelt_out.number)):
            return self._unless_mixed(now, spelt_out, shortlist)
        if rival_twin:
            raise self._ambiguous(possible[0], rival_twin)
        return self._by_phrases(now, possible, shortlist, len(among))

    def _by_phrases(
        self, now: Outline, possible: list[Candidate], shortlist: list[Candidate], groups: int
    ) -> int:
        """Return the possible group whose phrases the request has. The shortlist is from this many groups."""
        later = later_turns(now, possible, [one for one in possible if not self._is_played(one.number)])
        possible = [one for one in possible if one.number not in later]
        tied = best_of(now, possible)
        best = min(tied, key=lambda one: len(words_in(one.outline.texts)))
        if self._is_played(best.number):  # a request with more history than was recorded holds earlier calls
            best = next((one for one in possible if self._is_added(now, one, best)), best)
        if later:  # those that follow other calls stay, as rivals
            later &= later_turns(now, shortlist, [best])
            shortlist = [one for one in shortlist if one.number not in later]
        rivals = [one for one in shortlist if one is not best]
        alike = [one for one in rivals if not favours(now, best.outline, one.outline)]
        if contenders := [one for one in tied if one is not best and favours(now, one.outline, best.outline)]:
            return self._unless_mixed(now, self._only_one_left([best, *contenders]), shortlist)
        has_rival = len(alike) < len(rivals)
        if not (
            has_rival or is_edit_of(now.texts[1:], best.outline.texts[1:]) or self._is_only_opening(best)
        ):
            raise _NoCounterpartError("no recorded call says anything like it")
        if not alike:
            return self._unless_mixed(now, best, shortlist)
        if all(_same_conversation(best, one) for one in alike):  # each turn waits for the one before it
            numbers = sorted(one.number for one in (best, *alike))
            return next((number for number in numbers if not self._is_played(number)), best.number)
        # Among many calls that share a template, a request that holds the item of none is a new one.
        if not (has_rival and (len(alike) + 1) ** 2 <= groups):
            raise self._ambiguous(best, alike[0])
        return self._only_one_left([best, *alike]).number

    def _unless_mixed(self, now: Outline, best: Candidate, shortlist: list[Candidate]) -> int:
        """Return the best group, unless the request has part of what sets another call apart from it."""
        for other in shortlist:
            if is_mix_of(now, best.outline, other.outline):
                raise self._ambiguous(best, other)
        return best.number

    def _is_added(self, now: Outline, later: Candidate, played: Candidate) -> bool:
        """Return whether the request holds the news of an unplayed call, besides the played one's."""
        added = terms_in(later.outline.news) - terms_in(played.outline.news)
        is_held = bool(added) and len(added & terms_in(now.news)) >= 0.8 * len(added)
        return is_held and not self._is_played(later.number)

    def _only_one_left(self, equals: list[Candidate]) -> Candidate:
        """Return the one unplayed call of those that the request is equally like. Order is no evidence."""
        unplayed = [one for one in equals if not self._is_played(one.number)]
        if len(unplayed) > 1:
            raise self._ambiguous(*unplayed[:2])
        return (unplayed or equals)[0]

    def _next_turn(self, now: Outline, played: int) -> int:
        """Return the next call of the played one's conversation, if the request is that with no history."""
        earlier = self._index.outline(played)
        if (position := self._first_unplayed(conversation_key(earlier))) is None:
            return played
        number = self._group_of(position)
        recorded, own_words = self._index.outline(number), words_in(now.news)
        if recorded.question:
            is_next = words_in([recorded.question]) <= own_words
        else:  # a note of the program's own stands for the tool results
            is_next = not now.is_follow_up and not own_words <= words_in(earlier.news)
        if not (is_next and recorded.is_follow_up):
            return played
        self._require_same_purpose(now, number)
        return number

    def _is_only_opening(self, candidate: Candidate) -> bool:
        """Return whether this call opens the recording's only conversation, so any text may replace it."""
        calls = self._index.find(table_key("calls"))
        conversation = self._index.find(conversation_key(candidate.outline))
        return len(conversation) == len(calls) and calls[0] not in self._player.ledger

    def _play(self, number: int, now: Outline, count_messages: Callable[[], int], lane: str) -> int:
        for position in self._positions(number, count_messages, lane):
            if misfit := self._misfit(now, self._index.outline(number), position):
                raise _NoCounterpartError(f"its counterpart is {self._place(number)}, but {misfit}")
            if self._player.ledger.claim(position):
                return position
        raise _NoCounterpartError(f"it is one more call like {self._place(number)}, which was already played")

    def _positions(self, number: int, count_messages: Callable[[], int], lane: str) -> Iterator[int]:
        """Yield a group's unplayed calls: first those with as many messages, and those of the same lane."""
        keys = [table_key("group", number)]
        if len(self._index.find(keys[0])) > 1:
            length = count_messages()
            keys[:0] = (table_key("group", number, *by) for by in ((length, lane), (length,), (lane,)))
        for key in keys:
            yield from self._player.ledger.unplayed(key, self._index.find(key))

    def _misfit(self, now: Outline, recorded: Outline, position: int) -> str | None:
        """Return why the program could not use the recorded reply, if it could not."""
        if now.api != recorded.api:
            return f"it uses the {now.api} API, where the recording used {recorded.api}"
        if now.system and now.system != recorded.system and self._index.find(table_key("system", now.system)):
            return "it has another recorded call's system prompt"
        if now.is_streamed != recorded.is_streamed:
            return f"it is {'' if now.is_streamed else 'not '}streamed, unlike the recording"
        if len(now.inputs) != len(recorded.inputs):
            return f"it sends {len(now.inputs):,} inputs, where the recording sent {len(recorded.inputs):,}"
        if has_moved_input(now, recorded):
            return "one of its inputs is more like the recorded one in another place"
        if (gone := {*recorded.tools} - {*now.tools}) and (call := call_of(self._player.exchanges[position])):
            for tool_call in call.reply.tool_calls:
                if tool_call.name in gone:
                    return f"the recorded reply calls {tool_call.name!r}, which is no longer offered"
        return None

    def _first_unplayed(self, key: int) -> int | None:
        return next(self._player.ledger.unplayed(key, self._index.find(key)), None)

    def _is_played(self, number: int) -> bool:
        return self._first_unplayed(table_key("group", number)) is None

    def _group_of(self, position: int) -> int:
        return self._index.find(table_key("group of", position))[0]

    def _place(self, number: int) -> str:
        return place(self._player, self._player.exchanges[self._index.find(table_key("group", number))[0]])

    def _ambiguous(self, one: Candidate, other: Candidate) -> _NoCounterpartError:
        places = f"{self._place(one.number)} as {self._place(other.number)}"
        return _NoCounterpartError(f"it is as much like {places}, so neither reply is known to be its own")


def _same_conversation(one: Candidate, other: Candidate) -> bool:
    return conversation_key(one.outline) == conversation_key(other.outline)
