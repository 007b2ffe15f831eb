import json
import os
import re
import subprocess
import threading
import time

import httpx2
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agtrace
from agtrace.cassettes.exchange import Exchange
from agtrace.replay.keys import canonical_key, target
from agtrace.replay.masks import Masks
from tests.recorder.clients import ask, fetch
from tests.recorder.programs import program
from tests.recorder.upstream import question, serving

URL = "https://api.openai.com/v1/chat/completions"


def request(body, url=URL, index=0):
    return Exchange("POST", url, {}, json.dumps(body).encode(), file="0001.yaml", index=index)


def test_a_question_about_peru_does_not_replay_paris(upstream, store):
    with agtrace.recording("run"):
        ask(upstream, "Capital of France?")
    with upstream.untouched(), pytest.raises(agtrace.ReplayError) as raised, agtrace.replaying("run"):
        ask(upstream, "Capital of Peru?")
    assert str(raised.value).splitlines()[:4] == [
        "No recorded reply for POST /v1/chat/completions. "
        "The nearest is call 1 (0001.yaml, interaction 0), which differs at:",
        "  $.messages[0].content",
        "    recorded: 'Capital of France?'",
        "    now:      'Capital of Peru?'",
    ]


def test_a_miss_names_the_call_by_its_number_in_show(upstream, store):
    with agtrace.recording("run"):
        httpx2.get(upstream.url)
        ask(upstream, "Hello")
        ask(upstream, "Capital of France?")
    assert [call.number for call in agtrace.load("run").calls if "France" in str(call.parts)] == [2]
    named = r"nearest is call 2 \(0001.yaml, interaction 2\)"
    with pytest.raises(agtrace.ReplayError, match=named), agtrace.replaying("run"):
        ask(upstream, "Capital of Peru?")


def test_a_call_asked_three_times_and_recorded_twice_is_a_miss_that_says_so(upstream, store):
    with agtrace.recording("run"):
        live = [ask(upstream, "same") for _ in range(2)]
    with pytest.raises(agtrace.ReplayError, match="recorded twice"), agtrace.replaying("run"):
        assert [ask(upstream, "same") for _ in range(2)] == live
        ask(upstream, "same")


def test_an_unplayed_call_fails_the_replay(upstream, store):
    with agtrace.recording("run"):
        ask(upstream, "one")
        ask(upstream, "two")
    with (
        pytest.raises(agtrace.ReplayError, match="1 recorded model call was not played"),
        agtrace.replaying("run"),
    ):
        ask(upstream, "one")


def test_key_order_spacing_and_the_model_host_do_not_matter(upstream, store):
    with agtrace.recording("run"):
        live = fetch("httpx2", upstream.chat_url, question("hi"))
    with serving() as other, agtrace.replaying("run"):
        assert (
            fetch("httpx2", other.chat_url, json.dumps(question("hi"), indent=2, sort_keys=True).encode())
            == live
        )


def test_a_range_gets_its_own_bytes(upstream, store):
    for block, ranges in ((agtrace.recording, "ab"), (agtrace.replaying, "ba")):
        with block("run"):
            replies = {
                part: httpx2.get(f"{upstream.url}/file", headers={"Range": part}).json() for part in ranges
            }
            ask(upstream, "hi")
        assert replies == {"a": {"text": "answer 1"}, "b": {"text": "answer 2"}}


def balances(upstream, tenants, **headers):
    ask(upstream, "hi")
    url = f"{upstream.url}/balance"
    return {name: httpx2.post(url, headers={"X-Tenant": name, **headers}).json() for name in tenants}


def test_each_tenant_gets_its_own_answer_and_a_new_one_is_a_miss_that_names_the_header(upstream, store):
    with agtrace.recording("run"):
        live = balances(upstream, ["annabel", "bob"], traceparent="1", Authorization="Bearer one")
    assert not any(b"annabel" in path.read_bytes() for path in store.folder("run").glob("*.yaml"))
    with upstream.untouched(), agtrace.replaying("run"):
        assert balances(upstream, ["bob", "annabel"], traceparent="2") == live
    with pytest.raises(agtrace.ReplayError, match="the header x-tenant"), agtrace.replaying("run"):
        balances(upstream, ["eve"])


def test_a_header_that_changes_on_every_run_replays_with_the_suggested_mask(upstream, store):
    with agtrace.recording("run"):
        live = balances(upstream, ["ann"], Build="1")
    with pytest.raises(agtrace.ReplayError, match=r"mask=\['header:build'\]"), agtrace.replaying("run"):
        balances(upstream, ["ann"], Build="2")
    with agtrace.replaying("run", mask="header:build"):
        assert balances(upstream, ["ann"], Build="2") == live


def test_a_secret_in_a_header_of_any_name_replays_with_the_dummy_key(upstream, store, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-live-4f9a8b7c6d5e4f3a2b1c")
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            assert balances(upstream, ["ann"], Shop=os.environ["SHOP_API_KEY"])["ann"] == {"text": "answer 2"}
        monkeypatch.delenv("SHOP_API_KEY", raising=False)


def test_a_tools_server_on_a_fresh_port_replays(upstream, store):
    with agtrace.recording("run"):
        live = balances(upstream, ["ann"])
    with serving() as other, other.untouched(), agtrace.replaying("run"):
        assert balances(other, ["ann"]) == live


def test_an_event_waits_for_the_post_that_it_answers(upstream, store):
    posted = threading.Event()

    def events():
        yield b"ready"
        posted.wait(10)
        yield b"result"

    upstream.routes["/sse"] = lambda handler, seen: handler.stream(events())
    for block in (agtrace.recording, agtrace.replaying):
        order = []
        with block("run"), httpx2.stream("GET", f"{upstream.url}/sse") as response:
            reader = threading.Thread(target=order.extend, args=(response.iter_bytes(),))
            reader.start()
            time.sleep(0.1)
            order.append("post")
            httpx2.post(f"{upstream.url}/rpc", json={})
            posted.set()
            reader.join()
            ask(upstream, "hi")
        assert order == [b"ready", "post", b"result"]


def test_a_tools_host_and_query_do_matter():
    assert target("GET", "https://a.test/x?b=1&a=2") == target("GET", "https://a.test/x?a=2&b=1")
    urls = ["https://a.test/x", "https://b.test/x", "https://a.test/x?q=1&q=2", "https://a.test/x?q=2&q=1"]
    assert len({target("GET", url) for url in urls}) == 4


@pytest.mark.parametrize(
    ("mask", "matches"),
    [
        (r"id \d+", True),
        ("$.messages[0].content", True),
        ("$.messages[*].content", True),
        ("$.messages[-1].*", True),
        ("$.messages[1].content", False),
        ("$.model", False),
    ],
)
def test_masks_hide_only_what_they_name(mask, matches):
    old, new = (canonical_key(request(question(f"id {n}")), Masks([mask])) for n in (1, 2))
    assert (old == new) == matches


def test_a_greedy_pattern_stops_at_the_end_of_its_string():
    masks = Masks(["Today is .*"])
    old, new = (canonical_key(request(question("Today is X", model=model)), masks) for model in "ab")
    assert old != new


@pytest.mark.parametrize("mask", ["(", "$.a[", "$..a"])
def test_a_bad_mask_is_named(mask):
    with pytest.raises(agtrace.UsageError, match=re.escape(mask)):
        Masks([mask])


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@given(st.lists(st.lists(json_values, max_size=4), max_size=4))
def test_masked_items_that_requests_repeat_are_written_as_if_each_request_came_alone(separators, lists):
    given_masks = [r"\d", "$.messages[-1]", "$.messages[*].0"]
    masks, messages = Masks(given_masks), []
    for items in lists:
        messages += items
        body = json.dumps({"model": "m1", "messages": messages}, separators=separators).encode()
        masked = Masks(given_masks).json(json.loads(body))
        assert masks.sorted_json(body) == orjson.dumps(masked, option=orjson.OPT_SORT_KEYS)


def test_whatever_is_recorded_replays_in_any_order(upstream, store):
    upstream.routes["/echo"] = lambda handler, seen: handler.reply(b"%d " % seen.number + seen.body)
    bodies = st.binary(max_size=20) | json_values.map(lambda value: json.dumps(value).encode())

    @settings(max_examples=30)
    @given(st.lists(bodies, max_size=5, unique=True), st.randoms())
    def check(bodies, chance):
        with agtrace.recording("run", force=True):
            ask(upstream, "hi")
            live = {body: client.post(f"{upstream.url}/echo", content=body).content for body in bodies}
        chance.shuffle(bodies)
        with upstream.untouched(), agtrace.replaying("run"):
            assert {
                body: client.post(f"{upstream.url}/echo", content=body).content for body in bodies
            } == live
            ask(upstream, "hi")

    with httpx2.Client() as client:
        check()


def test_a_replay_of_the_very_same_requests_imports_no_reader_of_model_calls(upstream, tmp_path):
    code = """
        import agtrace
        with getattr(agtrace, sys.argv[1])("run"):
            print(ask("Capital of France?"))
        print("agtrace.providers.call" in sys.modules)
        """
    command = program(tmp_path, upstream, code)
    recorded, replayed = (
        subprocess.check_output([*command, mode], cwd=tmp_path, text=True).splitlines()
        for mode in ("recording", "replaying")
    )
    assert recorded[0] == replayed[0] and (recorded[1], replayed[1]) == ("True", "False")
