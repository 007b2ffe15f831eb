import subprocess
import sys
import tracemalloc

import pytest
import toktok

from agtrace.billing.tokens import counting, tokenizer
from agtrace.billing.tokens.counting import count_calls
from tests.providers import conversations, wire

TEXT = {"type": "string"}
HELLO = [wire.user("hello")]
WEATHER = [wire.tool("weather", wire.fields("city", city=TEXT))]


@pytest.mark.parametrize(
    ("model", "framing"),
    [
        ("gpt-3.5-turbo-0301", 8),
        ("gpt-35-turbo", 7),
        ("gpt-4", 7),
        ("ft:gpt-4o-mini:org::id", 7),
        ("o3-mini", 6),
        ("openai/gpt-5", 6),
    ],
)
def test_framing_goes_by_family(model, framing):
    call = wire.call(wire.CHAT, {"model": model, "messages": HELLO})
    assert [tuple(piece) for piece in call.pieces] == [
        ("user", "hello", 1, ""),
        ("framing", "message framing", framing, ""),
    ]
    assert not call.estimated


@pytest.mark.parametrize(("model", "more"), [("gpt-4", 3), ("gpt-3.5-turbo-0301", 1)])
def test_a_name_joins_the_role_or_replaces_it(model, more):
    named, plain = ([wire.system("Hi", **name)] for name in ({"name": "example_user"}, {}))
    assert wire.counted(model=model, messages=named) - wire.counted(model=model, messages=plain) == more


# Bills measured against gpt-3.5-turbo by hmarr/openai-chat-tokens (MIT).
@pytest.mark.parametrize(
    ("messages", "function", "billed"),
    [
        (HELLO, {"name": "foo", "parameters": wire.fields()}, 31),
        (
            HELLO,
            {"name": "bing_bong", "description": "Do a bing bong", "parameters": wire.fields(foo=TEXT)},
            49,
        ),
        ([wire.system("Hello"), wire.user("Hi there")], {"name": "do_stuff"}, 35),
        ([wire.system("Hello:"), wire.user("Hi there")], {"name": "do_stuff"}, 35),
        ([wire.user("hello world"), {"role": "function", "name": "do_stuff", "content": "{}"}], None, 15),
        (
            [
                wire.assistant("")
                | {"function_call": {"name": "do_stuff", "arguments": '{"foo": "bar", "baz": 1.5}'}}
            ],
            None,
            26,
        ),
    ],
)
def test_legacy_functions_match_published_bills(messages, function, billed):
    assert wire.counted(model="gpt-3.5-turbo", messages=messages, functions=function and [function]) == billed


@pytest.mark.parametrize(
    ("model", "choice", "more"),
    [("gpt-4o", "required", 0), ("gpt-4o", "none", 1), ("gpt-4o", WEATHER[0], 8), ("gpt-5", WEATHER[0], 0)],
)
def test_tool_choice_is_billed_where_it_starts_the_reply(model, choice, more):
    request = {"model": model, "messages": HELLO, "tools": WEATHER}
    assert wire.counted(**request, tool_choice=choice) - wire.counted(**request) == more


def test_tool_calls_and_results_in_the_history_are_counted():
    arguments, found = f'{{"text":"{"word " * 500}"}}', "line " * 1000
    history = [*HELLO, wire.calling(("call_1", "save", arguments)), wire.result("call_1", found)]
    more = wire.counted(model="gpt-4o", messages=history) - wire.counted(model="gpt-4o", messages=HELLO)
    assert more == tokenizer.count(arguments, "gpt-4o") + tokenizer.count(found, "gpt-4o") + 15


def test_layout_of_json_in_parallel_calls_is_not_billed():
    def history(text):
        calls = wire.calling(("call_1", "a", text), ("call_2", "b", text))
        return [calls, wire.result("call_1", text), wire.result("call_2", text)]

    roomy = "[\n" + ",\n".join(["        1"] * 200) + "\n]"
    tight = "".join(roomy.split())
    call = wire.call(wire.CHAT, {"model": "gpt-4o", "messages": history(roomy)})
    assert call.counted_input_tokens == wire.counted(model="gpt-4o", messages=history(tight))
    assert [piece.text for piece in wire.said(call)] == [roomy] * 4


@pytest.mark.parametrize(("choice", "preamble"), [("auto", 496), ("any", 588)])
def test_claudes_documented_tool_preamble_is_its_own_piece(choice, preamble):
    call = wire.call(
        wire.ANTHROPIC, conversations.REQUESTS[wire.ANTHROPIC] | {"tool_choice": {"type": choice}}
    )
    assert ("framing", "tool preamble", preamble, "") in call.pieces


def test_a_built_in_tool_brings_the_preamble_too():
    request = {"model": "claude-sonnet-4-5", "tools": [{"type": "web_search_20250305", "name": "web_search"}]}
    assert ("framing", "tool preamble", 496, "") in wire.call(wire.ANTHROPIC, request).pieces


@pytest.mark.parametrize(
    "unseen",
    [
        {"tools": [{"type": "web_search"}]},
        {"previous_response_id": "resp_elsewhere"},
        {"prompt": {"id": "pmpt_1"}},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
        {"input": [{"type": "reasoning", "encrypted_content": "gAAAA"}]},
        {"input": [wire.user([{"type": "input_file", "file_id": "file_1"}])]},
    ],
)
def test_a_prompt_that_cannot_all_be_seen_is_estimated(unseen):
    assert wire.call(wire.RESPONSES, {"model": "gpt-5", "input": "hello"} | unseen).estimated


def turn(id, previous, question, **request):
    reply = {"id": id, "output": [{"type": "message", **wire.assistant(f"Answer {id}")}]}
    request |= {"model": "gpt-4.1", "input": question, "previous_response_id": previous}
    return wire.exchange(wire.RESPONSES, request, reply)


def test_a_chain_is_followed_along_its_branches_without_earlier_instructions():
    chain = [
        turn("a", None, "One", instructions="Old"),
        turn("b", "a", "Two"),
        turn("c", "a", "Three", instructions="New"),
    ]
    *_, last = count_calls(chain)
    whole = [wire.user("One"), wire.assistant("Answer a"), wire.user("Three")]
    assert (
        last.pieces
        == wire.call(wire.RESPONSES, {"model": "gpt-4.1", "instructions": "New", "input": whole}).pieces
    )
    assert (last.messages, last.estimated) == (4, False)


def test_every_branch_of_a_chain_has_the_prefixes_of_the_same_prompt_sent_whole():
    prompts = {None: []}
    chain = [("a", None), ("b", "a"), ("c", "b"), ("d", "a"), ("e", "c"), ("f", "d"), ("g", "a")]
    exchanges, whole = [], []
    for reply_id, previous in chain:
        new = [*([] if previous else [wire.system("Be brief.")]), wire.user(f"Question {reply_id}")]
        exchanges.append(turn(reply_id, previous, new))
        whole.append(wire.call(wire.RESPONSES, {"model": "gpt-4.1", "input": prompts[previous] + new}))
        prompts[reply_id] = [*prompts[previous], *new, wire.assistant(f"Answer {reply_id}")]
    assert [call.layout.prefixes for call in count_calls(exchanges)] == [
        call.layout.prefixes for call in whole
    ]


def test_a_timestamp_in_the_system_message_has_no_turn_counted_again():
    turns = [wire.user(f"Turn {number}") for number in range(8)]
    requests = ({"model": "gpt-4o", "messages": [wire.system(f"It is {n}:00."), *turns[:n]]} for n in (7, 8))
    first, second = count_calls(wire.exchange(wire.CHAT, request) for request in requests)
    assert second.pieces[0].text == "It is 8:00."
    assert [second.pieces[index] is first.pieces[index] for index in range(1, 8)] == [True] * 7
    assert set(first.layout.prefixes).isdisjoint(second.layout.prefixes)


def test_a_chain_that_starts_elsewhere_stays_estimated():
    assert [call.estimated for call in count_calls([turn("b", "a", "Two"), turn("c", "b", "Three")])] == [
        True,
        True,
    ]


def test_a_long_chain_is_whole_at_its_end():
    *_, last = count_calls(turn(str(n), str(n - 1) if n else None, "Next") for n in range(1200))
    assert (last.messages, last.estimated) == (2399, False)


def growing(url, model, turns):
    for end in range(1, len(turns) + 1):
        yield wire.exchange(url, {"model": model, "messages": turns[:end]})


def test_a_conversation_counts_the_same_in_a_run_as_alone():
    calls = wire.calling(("call_1", "a", "{}"), ("call_2", "b", "{}"))
    turns = [wire.user("Go"), calls, wire.result("call_1", "x"), wire.result("call_2", "y")] * 3
    thinking = wire.assistant([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes"}])
    exchanges = [
        *growing(wire.CHAT, "gpt-4o", turns),
        *growing(wire.CHAT, "gpt-4o", [*turns[:6], wire.result("call_1", "edited"), *turns[7:]]),
        *growing(wire.CHAT, "gpt-4", turns),
        *growing(wire.ANTHROPIC, "claude-haiku-4-5", [wire.user("Go"), thinking] * 5),
    ]
    alone = [next(count_calls([exchange])) for exchange in exchanges]
    assert [(c.pieces, c.messages) for c in count_calls(exchanges)] == [(c.pieces, c.messages) for c in alone]


def test_text_that_is_sent_again_is_tokenised_once(monkeypatch):
    seen, real = [], toktok.batch_count
    monkeypatch.setattr(
        toktok,
        "batch_count",
        lambda texts, *rest, **options: seen.extend(texts) or real(texts, *rest, **options),
    )
    turns = [wire.user(f"A turn that only this test sends: {number}") for number in range(30)]
    list(count_calls(growing(wire.CHAT, "gpt-4o", turns)))
    assert seen == [turn["content"] for turn in turns]


def test_what_is_kept_between_calls_is_bounded(monkeypatch):
    monkeypatch.setattr(counting, "_KEPT_BYTES", 2**20)
    monkeypatch.setattr(counting, "_SENT_BYTES", 2**20)
    prompts = ([wire.user(f"{number} " + "word " * 4000)] * 5 for number in range(200))  # 20 MB
    tracemalloc.start()
    try:
        for _ in count_calls(turn(str(number), None, prompt) for number, prompt in enumerate(prompts)):
            pass
        assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("model", "more"), [("gpt-5", 0), ("gpt-5.4", 1)])
def test_text_before_a_tool_call_costs_more_than_an_answer_on_later_models(model, more):
    text = {"role": "assistant", "content": "One moment."}
    call = {"type": "function_call", "call_id": "call_1", "name": "look", "arguments": "{}"}
    before, after = (
        wire.counted(wire.RESPONSES, model=model, input=items) for items in ([text, call], [call, text])
    )
    assert before - after == more


@pytest.mark.parametrize(("model", "more"), [("gpt-4o-mini", 3), ("gpt-5", 3), ("gpt-5.4", 0)])
def test_a_call_that_keeps_its_stored_id_costs_more(model, more):
    call = {"type": "function_call", "call_id": "call_1", "name": "look", "arguments": "{}"}
    with_id, without = (
        wire.counted(wire.RESPONSES, model=model, input=[call | id]) for id in ({"id": "fc_1"}, {})
    )
    assert with_id - without == more


@pytest.mark.parametrize(
    ("url", "model", "more"), [(wire.RESPONSES, "gpt-5-nano", 78), (wire.CHAT, "gpt-4o", 0)]
)
def test_turning_parallel_calls_off_adds_instructions_on_responses(url, model, more):
    request = {"model": model, "messages": HELLO, "input": HELLO, "tools": WEATHER}
    assert wire.counted(url, **request, parallel_tool_calls=False) - wire.counted(url, **request) == more


def test_reasoning_in_a_chain_is_dropped_when_the_user_speaks_again():
    thought = {"type": "reasoning", "encrypted_content": "A" * 1580}
    call = {"type": "function_call", "call_id": "call_1", "name": "look", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "call_1", "output": "Seen"}
    chain = [
        ({"input": "Look"}, {"id": "a", "output": [thought, call]}),
        ({"input": [result], "previous_response_id": "a"}, {"id": "b", "output": []}),
        ({"input": "Thanks", "previous_response_id": "b"}, {"id": "c", "output": []}),
    ]
    calls = count_calls(wire.exchange(wire.RESPONSES, sent | {"model": "gpt-5"}, got) for sent, got in chain)
    assert [[p.tokens for p in call.pieces if p.kind == "thinking"] for call in calls] == [[], [100], []]


def test_claudes_tokenizer_is_loaded_only_for_claude():
    script = (
        "import sys; from agtrace.billing.tokens import tokenizer;"
        "[tokenizer.count('Hi', model) for model in ('gpt-5', 'gemini-3-pro', 'qwen3')];"
        "sys.exit(bool({'ctok', 'tokenizers', 'jinja2'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
