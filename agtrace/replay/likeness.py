"""This module compares a new request with recorded calls, by their outlines."""

import re
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

from agtrace.replay.call_index import Candidate
from agtrace.replay.outline import Outline, lines_in, neighbours_in, phrases_in, terms_in, words_in

_ASKS_FOR_SUMMARY = re.compile(
    r"\b(?:summari[sz]e|condense|compress|compact|recap|(?:write|create|produce|give|provide)\b.{0,30}summary)\b",
    re.IGNORECASE,
)
_MAX_SWAPPED_WORDS = 8
"""A request that lacks more of a call's own words has other material, such as other retrieved pages."""


def _overlap(a: frozenset[int], b: frozenset[int]) -> float:
    """Return the share of the smaller set that the other has too, so that adding or cutting text scores 1."""
    return len(a & b) / min(len(a), len(b)) if a and b else 0.0


def is_edit_of(new: Iterable[str], old: Iterable[str]) -> bool:
    """Return whether the new texts have enough words in common with the old ones to be an edit of them."""
    return _overlap(words_in(new), words_in(old)) >= 0.6


def is_same_agent(now: Outline, recorded: Outline) -> bool:
    """Return whether the system prompts and tools could be those of one agent, before and after an edit."""
    if now.tools and now.tools == recorded.tools:
        return True
    if recorded.tools and not now.tools:
        return False
    return not (now.system and recorded.system) or is_edit_of(now.agent, recorded.agent)


def is_mix_of(now: Outline, one: Outline, other: Outline) -> bool:
    """Return whether the request has the other call's word in the very place of one call's own word.

    "Refund order 2" is such a mix of "Cancel order 2" and "Refund order 1", and an edit of neither.
    """
    texts = [(outline.system, outline.question) for outline in (now, one, other)]
    own_words, one_words = map(words_in, texts[:2])
    if one_words <= own_words or own_words <= one_words:  # text was only added or cut
        return False
    other_words = words_in(texts[2])
    lost, gained = one_words - own_words - other_words, (own_words & other_words) - one_words
    if not (gained and 0 < len(lost) <= _MAX_SWAPPED_WORDS):
        return False
    own_pairs, one_pairs, other_pairs = map(neighbours_in, texts)
    places = {before for before, word in one_pairs if word in lost}
    return any(before in places and word in gained for before, word in own_pairs & other_pairs)


def has_moved_input(now: Outline, recorded: Outline) -> bool:
    """Return whether one of equally many inputs is more like the recorded one in another place."""
    if now.inputs == recorded.inputs:
        return False
    places: dict[int, int | None] = {}  # of the one recorded input that has each term
    for place, text in enumerate(recorded.inputs):
        for term in terms_in([text]):
            places[term] = None if term in places else place
    known = set(recorded.inputs)
    for place, (text, old) in enumerate(zip(now.inputs, recorded.inputs, strict=True)):
        if text == old:
            continue
        terms = terms_in([text])
        votes = Counter(at for at in map(places.get, terms) if at is not None)
        is_lost = not terms_in([old]) <= terms
        if text in known or (is_lost and max(votes.values(), default=0) > votes[place]):
            return True
    return False


def only_one_asks_for_summary(now: Outline, recorded: Outline) -> bool:
    """Return whether one call compacts the history that the other one continues."""
    return any(
        _ASKS_FOR_SUMMARY.search(one.question) and not any(map(_ASKS_FOR_SUMMARY.search, other.texts))
        for one, other in ((now, recorded), (recorded, now))
    )


def without_other_agents(now: Outline, shortlist: list[Candidate]) -> list[Candidate]:
    """Return the shortlist less other agents' calls, if the request holds a recorded agent's whole prompt."""
    own = words_in(now.agent)
    agents = [words_in(candidate.outline.agent) for candidate in shortlist]
    if not any(words and words <= own for words in agents):
        return shortlist
    return [one for one, words in zip(shortlist, agents, strict=True) if len(words & own) >= 0.8 * len(words)]


def later_turns(now: Outline, shortlist: list[Candidate], earlier: list[Candidate]) -> set[int]:
    """Return the calls that only add to one of the earlier ones, with text that the request lacks."""
    words = {one.number: words_in(one.outline.texts) for one in shortlist}
    return {
        later.number
        for later in shortlist
        if any(
            one.number < later.number
            and words[one.number] <= words[later.number]
            and _lacks_addition(now, later.outline, one.outline)
            for one in earlier
        )
    }


def _lacks_addition(now: Outline, later: Outline, earlier: Outline) -> bool:
    own, lines, earlier_lines = (lines_in(outline.texts) for outline in (now, later, earlier))
    pairs, earlier_pairs = neighbours_in(lines - earlier_lines), neighbours_in(earlier_lines - lines)
    added = pairs - earlier_pairs
    # A few pairs of words are lost where text is added, and an edited template has a few by chance.
    lost, held = earlier_pairs - pairs, added & neighbours_in(own - earlier_lines)
    return max(len(lost), len(held)) < 0.25 * len(added)


def best_of(now: Outline, shortlist: list[Candidate]) -> list[Candidate]:
    """Return the candidate that the request is most like, or several if nothing decides between them.

    Single words made the shortlist. An edited template can hold another call's word by chance, so the order
    of words and their place in the request decide.
    """
    finalists = [candidate for candidate in shortlist if candidate.kept >= 0.8 * shortlist[0].kept]
    if len(finalists) == 1:
        return finalists
    scores = [0] * len(finalists)
    for part in map(attrgetter, ("texts", "news", "agent")):
        own, *others = (lines_in(part(outline)) for outline in (now, *(one.outline for one in finalists)))
        common = own.intersection(*others)
        own_phrases = phrases_in(own - common)
        for index, lines in enumerate(others):
            scores[index] += len(own_phrases & phrases_in(lines - common))
    return [finalist for finalist, score in zip(finalists, scores, strict=True) if score == max(scores)]


def favours(now: Outline, one: Outline, other: Outline) -> bool:
    """Return whether the request holds what sets one recorded call apart from another."""
    own_words, one_words, other_words = (words_in(outline.texts) for outline in (now, one, other))
    if one_words < other_words and _overlap(other_words - one_words, own_words - one_words) < 0.6:
        return True  # the other call only says more, and the request does not
    views = ((one.news, other.news), (one.texts, other.texts))
    for texts, other_texts in views:
        shared = words_in(other_texts)
        if _overlap(words_in(texts) - shared, own_words - shared) >= 0.6:
            return True
    for own_texts, (texts, other_texts) in zip((now.news, now.texts), views, strict=True):
        own, lines, other_lines = map(lines_in, (own_texts, texts, other_texts))
        common = own & lines & other_lines
        shared = phrases_in(other_lines - common)
        if _overlap(phrases_in(lines - common) - shared, phrases_in(own - common) - shared) >= 0.25:
            return True
    return False
