import contextlib
import multiprocessing
import re

import httpx2
import pytest

import agtrace
from tests.recorder.clients import ask, fetch
from tests.recorder.upstream import question


def converse(upstream, instructions, turns=2):
    messages = [{"role": "system", "content": instructions}]
    for turn in range(turns):
        messages.append({"role": "user", "content": f"question {turn}"})
        messages.append({"role": "assistant", "content": ask(upstream, "", messages=messages)})
    return messages[1:]


def test_each_changed_request_gets_its_counterparts_reply(upstream, store):
    with agtrace.recording("old"):
        live = converse(upstream, "Be brief.")
    with upstream.untouched(), agtrace.replaying("old", drift="new"):
        assert converse(upstream, "Be brief. Be kind.") == live
    assert agtrace.diff("new", "old").tokens == 6
    assert agtrace.load("new").summary.basis == "counted"


def test_counterparts_are_chosen_by_content_when_the_order_changes(upstream, store):
    with agtrace.recording("old"):
        live = {topic: ask(upstream, f"Tell me of {topic}") for topic in ("cats", "dogs", "owls")}
    with agtrace.replaying("old", drift="new"):
        assert {
            topic: ask(upstream, f"Please: Tell me of {topic}") for topic in ("owls", "cats", "dogs")
        } == live


def review(job):
    url, instructions, item = job

    def answer(text):
        reply = httpx2.post(url, json=question(f"{instructions} {text}"), verify=False)
        return reply.json()["choices"][0]["message"]["content"]

    return item, [answer(f"Is item {item} long?"), *(answer(f"Review page {item}.") for _ in range(item % 2))]


def test_a_process_pool_gets_its_own_replies_in_reverse_order_and_on_other_workers(upstream, store):
    def run(workers, instructions, items):
        with multiprocessing.get_context("fork").Pool(workers) as pool:
            return dict(pool.map(review, [(upstream.chat_url, instructions, item) for item in items], 1))

    with agtrace.recording("old"):
        live = run(2, "You are a clerk.", range(12))
    with upstream.untouched(), agtrace.replaying("old", drift="new"):
        assert run(3, "You are a clerk. Use 3 or 4 words.", range(11, -1, -1)) == live
    assert agtrace.diff("new", "old").tokens == 18 * 8


def as_anthropic(instructions, turns):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    return "/v1/messages", {"model": "m", "max_tokens": 9, "system": instructions, "messages": messages}


def as_gemini(instructions, turns):
    contents = [{"role": ("user", "model")[n % 2], "parts": [{"text": text}]} for n, text in enumerate(turns)]
    return "/v1/models/m:generateContent", {"systemInstruction": instructions, "contents": contents}


def as_responses(instructions, turns):
    chain = {"previous_response_id": turns[-2]} if len(turns) > 1 else {}
    return "/v1/responses", {"model": "m", "instructions": instructions, "input": turns[-1], **chain}


@pytest.mark.parametrize("spelled", [as_anthropic, as_gemini, as_responses])
def test_conversations_that_differ_only_in_the_last_reply_are_followed_on_every_api(spelled, upstream, store):
    def run(instructions, topics):
        chats = {topic: [] for topic in topics}
        for turn in range(10):
            for topic, turns in chats.items():
                turns.append("Go on." if turn else f"Tell me of {topic}.")
                path, body = spelled(instructions, turns)
                turns.append(re.search(r"answer \d+", client.post(upstream.url + path, json=body).text)[0])
        return chats

    with httpx2.Client(verify=False) as client:
        with agtrace.recording("old"):
            live = run("Be brief.", ["cats", "dogs"])
        with upstream.untouched(), agtrace.replaying("old", drift="new"):
            assert run("Be kind.", ["dogs", "cats"]) == live


def test_a_trimmed_history_is_priced(upstream, store):
    with agtrace.recording("old"):
        live = converse(upstream, "Be brief.")
    with agtrace.replaying("old", drift="new"):
        assert [ask(upstream, f"question {turn}") for turn in range(2)] == [
            live[1]["content"],
            live[3]["content"],
        ]


@pytest.mark.parametrize(
    ("program", "where"),
    [
        (lambda upstream: converse(upstream, "New.", turns=3), "follows the last recorded one"),
        (
            lambda upstream: [converse(upstream, "New.", turns=1) for _ in range(2)],
            r"at model call 2 \('question 0'\): it is one more call like call 1 \(0001.yaml, interaction 0\)",
        ),
        (lambda upstream: fetch("httpx2", upstream.chat_url, question("a", stream=True)), "streamed"),
        (lambda upstream: converse(upstream, "New.", turns=1), "not played"),
    ],
)
def test_another_path_stops_the_drift_and_says_where(program, where, upstream, store):
    with agtrace.recording("old"):
        converse(upstream, "Old.")
    with (
        upstream.untouched(),
        pytest.raises(agtrace.ReplayError, match=where),
        agtrace.replaying("old", drift="new"),
    ):
        program(upstream)


def as_output(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}}


def as_tool(schema):
    return {"tools": [{"type": "function", "function": {"name": "answer", "parameters": schema}}]}


@pytest.mark.parametrize("sent", [as_output, as_tool])
@pytest.mark.parametrize(
    ("schema", "edit"),
    [
        (lambda wanted: {"properties": {wanted: {}}}, {}),
        (lambda wanted: {"properties": {wanted: {}}}, {"additionalProperties": False}),
        (lambda wanted: {"properties": {"value": {"description": wanted}}}, {}),
    ],
)
def test_calls_that_differ_only_in_a_schema_get_their_own_replies(sent, schema, edit, upstream, store):
    def extract(text, wanted, edit):
        body = question(text, **sent(schema(wanted) | edit))
        return httpx2.post(upstream.chat_url, json=body).json()["choices"][0]["message"]["content"]

    with agtrace.recording("old"):
        live = {
            wanted: extract("Emma, by Austen, 5 pounds", wanted, {})
            for wanted in ("title", "author", "price")
        }
    with upstream.untouched(), agtrace.replaying("old", drift="new"):
        for wanted in ("price", "title", "author"):
            assert extract("Read this: Emma, by Austen, 5 pounds", wanted, edit) == live[wanted]


@pytest.mark.parametrize(
    ("inputs", "has_moved"),
    [
        (["a toaster", "a kettle"], True),
        (["query: a toaster", "query: a kettle"], True),
        (["query: a kettle", "query: a toaster"], False),
        (["a kettle, not a toaster", "a toaster"], False),
    ],
)
def test_no_text_gets_the_embedding_of_another(inputs, has_moved, upstream, store):
    def embed(texts):
        httpx2.post(f"{upstream.url}/v1/embeddings", json={"model": "text-embedding-3-small", "input": texts})

    with agtrace.recording("old"):
        embed(["a kettle", "a toaster"])
    stops = (
        pytest.raises(agtrace.ReplayError, match="in another place")
        if has_moved
        else contextlib.nullcontext()
    )
    with stops, agtrace.replaying("old", drift="new"):
        embed(inputs)
    assert ("new" in store.names()) != has_moved


def test_a_drift_that_stops_leaves_no_earlier_drift_to_pass_a_check(upstream, store):
    with agtrace.recording("old"):
        converse(upstream, "Be brief.")
    with agtrace.replaying("old", drift="new"):
        converse(upstream, "Be kind.")
    assert agtrace.check("new", baseline="old", max_increase=50)
    with pytest.raises(agtrace.ReplayError), agtrace.replaying("old", drift="new"):
        converse(upstream, "Be kind.", turns=3)
    assert not agtrace.check("new", baseline="old", max_increase=50)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("embeddings", lambda item: {"input": [[7, 1000 + item, 2000 + item, 9]]}),
        ("embeddings", lambda item: {"input": [7, 1000 + item, 9]}),
        ("completions", lambda item: {"prompt": "def f():", "suffix": f"return total_{item}"}),
        (
            "responses",
            lambda item: {"prompt": {"id": "p", "variables": {"city": f"city{item}"}}, "input": ""},
        ),
    ],
)
def test_calls_that_differ_only_outside_their_messages_get_their_own_replies(path, fields, upstream, store):
    def run(model, items):
        url = f"{upstream.url}/v1/{path}"
        return {item: httpx2.post(url, json={"model": model, **fields(item)}).json() for item in items}

    upstream.routes[f"/v1/{path}"] = lambda handler, seen: handler.reply({"id": str(seen.number)})
    with agtrace.recording("old"):
        live = run("small", [1, 2, 3])
    with upstream.untouched(), agtrace.replaying("old", drift="new"):
        assert run("large", [3, 1, 2]) == live
