"""Each of several conversations that take turns is matched with its own latest text."""

import random

import pytest

from agtrace.cassettes.recent_texts import RecentTexts

OPENING = random.Random("opening").randbytes(1000)


def turn(conversation, number, size=3000):
    return OPENING + random.Random(conversation).randbytes(size + 100 * number)


@pytest.mark.parametrize("conversations", [1, 2, 15])
def test_conversations_that_take_turns_each_go_on_from_their_own(conversations):
    recent = RecentTexts()
    for number in range(5):
        for conversation in range(conversations):
            text = turn(conversation, number)
            assert number < 2 or recent.likest(text) == (conversation, number - 1)
            recent.add(text, (conversation, number))
    assert len(recent.values()) == conversations


def test_a_long_conversation_is_not_taken_for_a_short_one_with_the_same_opening():
    recent = RecentTexts()
    recent.add(turn("long", 0), "long")
    recent.add(turn("long", 1), "long")
    recent.add(turn("short", 0, size=200), "short")
    assert recent.likest(turn("long", 2)) == "long"


def test_of_unrelated_texts_only_the_latest_is_held():
    recent = RecentTexts()
    assert recent.likest(OPENING) is None
    for name in "abc":
        recent.add(turn(name, 0), name)
    assert (recent.values(), recent.likest(turn("a", 1))) == (["c"], "c")


def test_no_more_than_16_mib_of_conversations_are_held():
    recent = RecentTexts()
    for name in "abcd":
        for number in range(2):
            recent.add(turn(name, number, size=6 * 2**20), name)
    assert recent.values() == ["d", "c"]
