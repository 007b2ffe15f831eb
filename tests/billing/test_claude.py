import importlib.util
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agtrace.billing.tokens import tokenizer, vocabularies
from agtrace.billing.tokens.counting import count_calls
from tests.providers import wire

pytestmark = pytest.mark.skipif(sys.version_info < (3, 12), reason="ctok needs Python 3.12")

MODEL = "claude-sonnet-4-5"
TOKYO = [wire.user("What is the weather in Tokyo?")]
CONVERSE_TOKYO = [wire.user([{"text": "What is the weather in Tokyo?"}])]
CITY = wire.fields("city", city={"type": "string"})
WEATHER = {"name": "weather", "description": "Look up the weather.", "input_schema": CITY}
CONVERSE = wire.INVOKE.format(f"us.anthropic.{MODEL}-20250929-v1:0").replace("/invoke", "/converse")
VERTEX = f"https://aiplatform.googleapis.com/v1/projects/p/publishers/anthropic/models/{MODEL}@1:rawPredict"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
AWKWARD = [
    *"aZs\u0434\u042f\u00e9\u0130 _(),.:\"'-=1\u0663\u00b2\n\t\u3002\uff0c\u6587\U0001f600\u2019\xa0",
    *"\u0301\u0338\ufe0f\u200b\x00\x07\ue000\ufdd1",  # these join a neighbour, or are stripped
    *["  ", "\n\n", "\r\n", "'s", "'ll", "THEY", "The", " the"],
]


def counted(**request):
    return wire.counted(wire.ANTHROPIC, **{"model": MODEL, "messages": TOKYO} | request)


def test_ctok_is_installed_wherever_it_can_be():
    assert importlib.util.find_spec("ctok")
    assert not wire.call(wire.ANTHROPIC, {"model": MODEL, "messages": TOKYO}).estimated


def test_a_thinking_budget_has_a_preamble_in_every_spelling():
    budget = {"type": "enabled", "budget_tokens": 5000}
    converse = {"messages": CONVERSE_TOKYO, "additionalModelRequestFields": {"reasoning_config": budget}}
    assert (counted(), counted(thinking={"type": "adaptive"}), counted(thinking=budget)) == (14, 14, 43)
    assert wire.counted(CONVERSE, **converse) == 43
    for reasoning in ({"effort": "low"}, {"enabled": True}, {"max_tokens": 2000}):
        assert wire.counted(OPENROUTER, model=f"anthropic/{MODEL}", messages=TOKYO, reasoning=reasoning) == 43


def test_a_tool_loop_counts_alike_on_every_cloud_and_gateway():
    use = {"id": "1", "name": "weather", "input": {"city": "Tokyo"}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "Rain"}
    messages = [*TOKYO, wire.assistant([{"type": "tool_use", **use}]), wire.user([result])]
    spec = {"name": "weather", "description": WEATHER["description"], "inputSchema": {"json": CITY}}
    converse = [
        *CONVERSE_TOKYO,
        wire.assistant([{"toolUse": use | {"toolUseId": "1"}}]),
        wire.user([{"toolResult": {"toolUseId": "1", "content": [{"text": "Rain"}]}}]),
    ]
    chat = [*TOKYO, wire.calling(("1", "weather", '{"city":  "Tokyo"}')), wire.result("1", "Rain")]
    assert {
        wire.counted(VERTEX, messages=messages, tools=[WEATHER]),
        wire.counted(CONVERSE, messages=converse, toolConfig={"tools": [{"toolSpec": spec}]}),
        wire.counted(
            OPENROUTER,
            model="anthropic/claude-sonnet-4.5",
            messages=chat,
            tools=[wire.tool("weather", CITY, WEATHER["description"])],
        ),
    } == {counted(messages=messages, tools=[WEATHER])}


@pytest.mark.parametrize(
    ("choice", "more"),
    [
        ({"type": "none"}, 0),
        ({"type": "any"}, 92),
        ({"type": "tool", "name": "weather"}, 95),
        ({"type": "auto", "disable_parallel_tool_use": True}, -208),
    ],
)
def test_the_choice_of_tool_changes_the_preamble(choice, more):
    assert counted(tools=[WEATHER], tool_choice=choice) - counted(tools=[WEATHER]) == more


def test_a_long_text_counts_the_same_in_chunks(monkeypatch):
    text = "".join(f"Line {number} says that all is well, or so it seems.\n" for number in range(60))
    whole = tokenizer.count(text, MODEL)
    monkeypatch.setattr(vocabularies, "_CHUNK_CHARACTERS", 100)
    assert vocabularies.claude("3.0", scale=1).count(text) == whole


@settings(max_examples=500)
@given(st.lists(st.sampled_from(AWKWARD), min_size=1).map("".join), st.sampled_from(["3.0", "4.7", "4.8"]))
def test_counting_word_by_word_gives_what_ctok_gives_for_the_whole(text, version):
    import ctok

    frame = ctok.token_count("a", version) - 1
    assert vocabularies.claude(version, scale=1).count(text) == ctok.token_count(text, version) - frame


def test_a_text_that_changes_a_little_on_each_call_is_tokenised_only_where_it_is_new(monkeypatch):
    import ctok

    seen, real = [], ctok.token_count
    monkeypatch.setattr(ctok, "token_count", lambda text, version: seen.append(text) or real(text, version))
    rules = "".join(f"Rule {number} is to file each quince under its own label.\n" for number in range(100))
    requests = (
        {"model": MODEL, "system": f"The time is 10:{minute}.\n{rules}", "messages": TOKYO}
        for minute in range(10, 30)
    )
    calls = list(count_calls(wire.exchange(wire.ANTHROPIC, request) for request in requests))
    assert calls[-1].pieces[0].tokens == real(calls[-1].pieces[0].text, "3.0") - 7
    assert 0 < sum(map(len, seen)) < len(rules)
