"""Reading only what is new in a request gives what reading it whole does."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agtrace.cassettes.exchange import Exchange
from agtrace.providers.recent import SHORTEST_BYTES
from agtrace.providers.registry import calls_in
from tests.providers import wire

LONG = "A long opening. " * (SHORTEST_BYTES // 10)
MARK = {"cache_control": {"type": "ephemeral"}}
TRICKY = 'Ends like a list: "}],{'


def blocks(role, *content):
    return {"role": role, "content": list(content)}


def tool_use(arguments):
    return blocks("assistant", {"type": "tool_use", "id": "1", "name": "look", "input": arguments})


def read(exchanges, **options):
    return [repr((call.request, call.prompt)) for call in calls_in(exchanges, **options)]


APIS = {
    wire.CHAT: (
        "messages",
        [
            {"role": "user", "content": TRICKY},
            {"content": "Yes.", "role": "assistant"},
            blocks("user", {"type": "text", "text": "One"}, {"type": "text", "text": "Two", **MARK}),
            {"role": "tool", "content": "Found.", "tool_call_id": "1", "score": float("nan")},
            {},
            7,
        ],
    ),
    wire.ANTHROPIC: (
        "messages",
        [
            blocks("user", {"type": "text", "text": TRICKY}),
            blocks("user", {"type": "text", "text": TRICKY, **MARK}),
            tool_use({"a": 1, "b": [{"c": 2}]}),
            tool_use({"b": [{"c": 2}], "a": True}),
            blocks("assistant", {"type": "text", "text": "So."}, {"type": "compaction", "content": "Short."}),
        ],
    ),
    wire.RESPONSES: (
        "input",
        [
            {"role": "user", "content": TRICKY},
            {"role": "assistant", "content": "Yes."},
            {"type": "reasoning", "id": "rs_1"},
            {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "Found."},
            {"type": "item_reference", "id": "1"},
        ],
    ),
    "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent": (
        "contents",
        [
            {"role": "user", "parts": [{"text": TRICKY}]},
            {"role": "model", "parts": [{"functionCall": {"name": "look", "args": {"a": 1}}}]},
        ],
    ),
}
EDITS = st.tuples(st.integers(0, 2), st.lists(st.integers(0, 11), max_size=3), st.sampled_from(["a", "b"]))


@pytest.mark.parametrize("url", APIS)
@given(edits=st.lists(EDITS, min_size=2, max_size=6), indent=st.sampled_from([None, 1]))
def test_each_request_of_a_changing_conversation_reads_as_it_does_alone(url, edits, indent):
    field, choices = APIS[url]
    items, exchanges = [{"role": "user", "content": LONG, "parts": [{"text": "Hi"}]}], []
    for dropped, added, tool in edits:
        items = items[: max(1, len(items) - dropped)] + [choices[n % len(choices)] for n in added]
        request = {"model": "m", field: items, "tools": [{"name": "look"}, {"name": tool}], "seed": dropped}
        exchanges.append(Exchange("POST", url, {}, json.dumps(request, indent=indent).encode()))
    assert read(exchanges, for_prompts=True) == read(exchanges)


OPENINGS = st.tuples(st.sampled_from(["", "9:00", "10:00"]), st.lists(st.integers(0, 11), max_size=2))


@pytest.mark.parametrize("url", APIS)
@given(
    history=st.lists(st.integers(0, 11), min_size=30, max_size=40),
    turns=st.lists(st.tuples(OPENINGS, st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=5),
    tools_first=st.booleans(),
    indent=st.sampled_from([None, 1]),
)
def test_each_request_reads_as_it_does_alone_when_its_start_changes(url, history, turns, tools_first, indent):
    field, choices = APIS[url]

    def numbered(number, choice):
        item = choices[choice % len(choices)]
        is_plain = type(item) is dict and "score" not in item
        return {"padding": f"{number:04} " * 200, **(item if is_plain else choices[0])}

    items, exchanges, start, end = list(map(numbered, range(40), history)), [], 0, 24
    for (time, opening), dropped, added in turns:
        start, end = start + dropped, end + added
        sent = [*(choices[n % len(choices)] for n in opening), *items[start:end]]
        lists = [("tools", [{"name": "look"}, {"name": "see"}]), (field, sent)][:: 1 if tools_first else -1]
        request = {"model": "m", "system": f"It is {time}.", **dict(lists), "seed": added}
        exchanges.append(Exchange("POST", url, {}, json.dumps(request, indent=indent).encode()))
    assert read(exchanges, for_prompts=True) == read(exchanges)


@pytest.mark.parametrize("url", APIS)
@pytest.mark.parametrize("dropped", [0, 2])
def test_messages_are_not_read_again_after_a_timestamp_or_in_a_sliding_window(url, dropped):
    field, _ = APIS[url]
    texts = ["".join(f"Line {line} of {number}. " for line in range(100)) for number in range(32)]
    items = [{"role": "user", "content": text, "parts": [{"text": text}]} for text in texts]
    requests = [{"system": "9:59", field: items[:30]}, {"system": "10:00", field: items[dropped:]}]
    exchanges = (Exchange("POST", url, {}, json.dumps(request).encode()) for request in requests)
    first, second = (call.prompt.messages for call in calls_in(exchanges, for_prompts=True))
    assert first[15] is second[15 - dropped]
    assert [message.blocks[0].text for message in second] == texts[dropped:]


@pytest.mark.parametrize("url", APIS)
def test_a_message_that_is_sent_again_is_not_read_again(url):
    field, choices = APIS[url]
    opening = {"role": "user", "content": LONG}
    requests = ({"model": "m", field: [opening, *choices[:1] * turns]} for turns in (2, 3))
    exchanges = (Exchange("POST", url, {}, json.dumps(request).encode()) for request in requests)
    first, second = (call.prompt.messages for call in calls_in(exchanges, for_prompts=True))
    assert first[0] is second[0]
    assert (len(first), len(second)) == (3, 4)
