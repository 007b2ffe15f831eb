"""`ls`, `diff`, `check` and `report` give no credit for an API, for skipped work or for a warm cache."""

import json
import re
import shlex
from dataclasses import replace

import pytest

import agtrace
from agtrace.billing.tokens.counting import count_calls
from agtrace.cassettes.exchange import Exchange
from agtrace.runner.scripted.server import Response, refusal
from tests.explain.commands import invoker, prose
from tests.explain.runs import (
    ANSWER,
    QUESTION,
    RESULT,
    TEMPLATE,
    chat,
    search,
    system,
    task_run,
    tool,
    tool_call,
    tool_result,
    user,
)
from tests.runner.paid_model import PaidModel, write_questions

BASE = {"baseline": True, "framework": "base"}
HASTY = """
import dataclasses
from agtrace.adapters import base
from agtrace.adapters.protocol import Adapter

def run(job, endpoint):
    try:
        return base.run(dataclasses.replace(job, max_steps=1), endpoint)
    except RuntimeError:
        return "1871"

ADAPTER = Adapter(run)
"""


@pytest.fixture
def invoke(tmp_path):
    return invoker(tmp_path)


def rows(invoke):
    return {row["name"]: row for row in json.loads(invoke("ls", "--json"))["runs"]}


def on_responses(*messages, model="gpt-4.1", **settings):
    request = json.dumps({"model": model, "input": messages, **settings}).encode()
    exchange = Exchange("POST", "https://api.openai.com/v1/responses", {}, request, 200)
    (call,) = count_calls([exchange])
    usage = {"input_tokens": call.counted_input_tokens, "output_tokens": 10}
    return replace(exchange, response_body=json.dumps({"status": "completed", "usage": usage}).encode())


def ended(exchange, reason):
    return replace(exchange, response_body=exchange.response_body.replace(b'"stop"', f'"{reason}"'.encode()))


def set_tool_calls(run, **counts):
    journal = run.path / "samples.jsonl"
    records = [json.loads(line) for line in journal.read_text().splitlines()]
    changed = (record | {"tool_calls": counts.get(record["key"], record["tool_calls"])} for record in records)
    journal.write_text("".join(f"{json.dumps(record)}\n" for record in changed))


def test_each_row_meets_the_baseline_on_its_model_and_api(tmp_path, invoke):
    for model in ("gpt-4.1", "gpt-4o"):
        settings, plain = {"model": model}, [chat(user(QUESTION), model=model)]
        task_run(tmp_path, f"base@{model}", {"s": plain}, about=BASE, settings=settings)
        task_run(tmp_path, f"same@{model}", {"s": plain}, settings=settings)
        other = [on_responses(user(QUESTION), model=model)]
        task_run(tmp_path, f"other@{model}", {"s": other}, settings=settings)
    task_run(tmp_path, "base@responses@gpt-4o", {"s": other}, about=BASE, settings=settings)

    found = {name: (row["api"], row["baseline_name"], row["multiple"]) for name, row in rows(invoke).items()}
    assert found == {
        "base@gpt-4.1": ("chat", "base@gpt-4.1", 1),
        "same@gpt-4.1": ("chat", "base@gpt-4.1", 1),
        "other@gpt-4.1": ("responses", None, None),
        "base@gpt-4o": ("chat", "base@gpt-4o", 1),
        "same@gpt-4o": ("chat", "base@gpt-4o", 1),
        "base@responses@gpt-4o": ("responses", "base@responses@gpt-4o", 1),
        "other@gpt-4o": ("responses", "base@responses@gpt-4o", 1),
    }
    screen = invoke("ls")
    breakable = [line for line in screen.splitlines() if str(tmp_path) not in line]  # a path stays whole
    assert "Task errand on gpt-4o" in screen and max(map(len, breakable)) <= 80
    assert "other@gpt-4.1 has no multiple, because no baseline here asked gpt-4.1 on Responses" in prose(
        screen
    )

    invoke("report", *found, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (page.count(">1.00x<"), page.count(">responses<"), page.count(">not comparable<")) == (6, 3, 1)


def test_the_command_for_a_missing_baseline_gives_the_row_its_multiple(agtrace, tmp_path):
    def listed():
        return {
            row["name"]: row for row in json.loads(agtrace("ls", "--json", "--dir", "my runs").stdout)["runs"]
        }

    with PaidModel() as paid:
        options = (
            "--data",
            write_questions(tmp_path, 3),
            "--limit",
            2,
            "--temperature",
            0,
            "--dir",
            "my runs",
        )
        agtrace("record", "base", *options, *paid.options)
        agtrace("record", "base", "--name", "mine", "--api", "responses", *options, *paid.options)
        (tmp_path / "my runs/mine/custom/run.json").write_text(
            (tmp_path / "my runs/mine/custom/run.json")
            .read_text()
            .replace('"baseline": true', '"baseline": false')
        )
        assert listed()["mine"]["multiple"] is None
        assert agtrace(*shlex.split(listed()["mine"]["baseline_command"])[1:]).returncode == 0
    assert (listed()["mine"]["multiple"], listed()["mine"]["baseline_name"]) == (1, "base@responses")
    assert paid.requests[4:] == paid.requests[2:4]


def test_a_diff_across_apis_says_so_and_sets_their_framing_apart(tmp_path, invoke):
    task_run(tmp_path, "base", {"s": [chat(user(QUESTION), tools=[tool()])]}, about=BASE)
    flat = {"type": "function", **tool()["function"]}
    task_run(tmp_path, "same", {"s": [on_responses(user(QUESTION), tools=[flat])]})
    found = json.loads(invoke("diff", "same", "base", "--json"))
    assert (
        found["across_apis"]
        and found["api_tokens"] == found["a"]["input_tokens"] - found["b"]["input_tokens"] != 0
    )
    assert found["headline"].startswith(
        "These runs are on different APIs: same on Responses, and base on Chat"
    )
    assert found["headline"].endswith("Apart from that, same and base used the same.")


def test_causes_that_offset_each_other_are_still_named(tmp_path, invoke):
    task_run(tmp_path, "base", {"s": [chat(system("Hi"), user("one two three"))]}, about=BASE)
    task_run(tmp_path, "moved", {"s": [chat(system("Hi two three"), user("one"))]})
    assert (rows(invoke)["moved"]["multiple"], abs(rows(invoke)["moved"]["top_cause"]["tokens"])) == (1, 2)
    assert "offset by other causes" in prose(invoke("ls"))
    assert "offset each other" in prose(invoke("diff", "moved", "base"))


def two_searches():
    first, second = tool_call(query="a"), tool_call(id="call_2", query="b")
    turns = [user(QUESTION), first, tool_result(RESULT), second, tool_result(RESULT, "call_2")]
    return [
        chat(*turns[:end], reply=reply, tools=[tool()])
        for end, reply in ((1, first), (3, second), (5, ANSWER))
    ]


@pytest.mark.parametrize(
    ("what", "exchanges", "outcome", "tools_run", "said"),
    [
        ("failed", two_searches()[:1], "failed", 0, "it failed"),
        ("truncated", [ended(chat(user(QUESTION)), "length")], "answered", 0, "it was cut short"),
        ("refused", [ended(chat(user(QUESTION)), "content_filter")], "answered", 0, "it was refused"),
        ("answer_call", two_searches()[:2], "answered", 2, "it skipped the answer call"),
        ("no_tools", two_searches()[:1], "answered", 0, "it ran no tool"),
        ("fewer_tools", search(), "answered", 1, "it ran fewer tools"),
    ],
)
def test_a_run_that_did_less_has_no_multiple_and_passes_no_check(
    tmp_path, invoke, what, exchanges, outcome, tools_run, said
):
    replies = "scripted" if what == "fewer_tools" else "live"
    set_tool_calls(task_run(tmp_path, "base", {"s": two_searches()}, about=BASE, replies=replies), s=2)
    less = task_run(tmp_path, "less", {"s": exchanges}, outcomes={"s": outcome}, replies=replies)
    set_tool_calls(less, s=tools_run)
    row = rows(invoke)["less"]
    assert (row["multiple"], row["undone"]) == (None, [{"run": "less", "what": what, "samples": 1}])
    assert row["outcome"] != "ok"
    screen = prose(invoke("diff", "less", "base"))
    assert f"{said}. That is not a saving" in screen
    assert ("skipped the answer call" in screen) == (what == "answer_call")
    assert agtrace.diff("less", "base", dir=tmp_path).multiple is None
    for limit in ("max_increase", "max_cost_increase", "max_extra_calls"):
        assert not agtrace.check("less", baseline="base", dir=tmp_path, **{limit: 0})


def test_a_real_model_that_needs_a_tool_less_often_has_skipped_nothing(tmp_path, invoke):
    set_tool_calls(task_run(tmp_path, "base", {"s": two_searches()}, about=BASE), s=2)
    task_run(tmp_path, "brisk", {"s": search()})
    row = rows(invoke)["brisk"]
    assert (row["outcome"], row["undone"]) == ("ok", []) and row["multiple"] < 1
    assert agtrace.check("brisk", baseline="base", dir=tmp_path, max_increase=0)


@pytest.mark.parametrize("reason", ["content_filter", "length"])
def test_asking_again_in_vain_is_not_more_work(tmp_path, invoke, reason):
    in_vain = ended(chat(user(QUESTION)), reason)
    task_run(tmp_path, "base", {"s": [in_vain]}, about=BASE)
    task_run(tmp_path, "stubborn", {"s": [in_vain, in_vain]})
    assert (rows(invoke)["stubborn"]["undone"], rows(invoke)["stubborn"]["multiple"]) == ([], 2)


def test_runs_that_ended_alike_share_one_sentence(tmp_path, invoke):
    samples = {"a": [ended(chat(user(QUESTION)), "length")], "b": search(), "c": search()}
    for name in ("base", "twin"):
        task_run(tmp_path, name, samples, outcomes={"b": "outage"}, about=BASE if name == "base" else {})
    screen = prose(invoke("ls"))
    assert "Of 3 samples each of base and twin, 1 truncated and 1 lost to a provider outage" in screen
    assert "commonest" not in screen
    assert "There is no cost alone for base and twin, because samples were lost" in screen


def test_record_uses_a_stored_baseline_with_equal_settings_and_does_not_ask_to_buy_it(agtrace, tmp_path):
    with PaidModel() as paid:
        options = ("--data", write_questions(tmp_path, 1), *paid.options)
        agtrace("record", "base", *options)
        screen = agtrace("record", "minagent", *options).stdout
        assert "1.00x" in screen and "agtrace record base" not in screen
        screen = agtrace("record", "minagent", "--name", "hot", "--temperature", 1, *options).stdout
        assert "1.00x" not in screen and "agtrace record base" in screen


def test_a_real_adapter_that_keeps_a_tools_result_to_itself_is_no_saving(agtrace, tmp_path):
    (tmp_path / "hasty.py").write_text(HASTY)
    assert "hasty 1 skipped work skipped the answer call" in prose(
        agtrace("record", "base", "hasty.py").stdout
    )
    assert agtrace("check", "hasty", "--baseline", "base").returncode == 2


def test_a_few_undone_samples_hide_a_saving_but_not_an_increase(tmp_path, invoke):
    keys, wordy = "abcdefghij", system("Be brief.")
    task_run(tmp_path, "base", {key: search(wordy) for key in keys}, about=BASE)
    heavy = {key: search(system(TEMPLATE), answer_call=key != "a") for key in keys}
    task_run(tmp_path, "heavy", heavy, outcomes={"a": "failed"})
    task_run(tmp_path, "hasty", {key: search(wordy, answer_call=key != "a") for key in keys})
    task_run(tmp_path, "lean", {key: search(answer_call=key != "a") for key in keys})
    task_run(tmp_path, "brief", {key: search() for key in keys[:3]})
    multiples = {name: row["multiple"] for name, row in rows(invoke).items()}
    assert multiples.pop("heavy") > 2
    assert multiples == {"base": 1, "hasty": None, "lean": None, "brief": None}
    assert "brief did less work than base: it did 3 of 10 samples" in prose(invoke("diff", "brief", "base"))
    passed = {
        name for name in ("hasty", "lean", "brief") if agtrace.check(name, baseline="base", dir=tmp_path)
    }
    assert passed == {"lean"}


def test_record_names_the_commonest_failure_and_not_the_first(agtrace, tmp_path):
    with PaidModel() as paid:
        paid.interfere = lambda number, request: refusal(400, f"{number}0 too many" if number > 1 else "Odd")
        result = agtrace("record", "minagent", "--data", write_questions(tmp_path, 3), *paid.options)
    assert re.search(
        r"sample 2-0 and 1 more failed: .* 20 too many \(1 more for other reasons", result.stderr
    )
    assert re.search(r"3 failed \(commonest, in 2: [^(]* 20 too many\)", prose(result.stdout))


def test_an_unsupported_run_has_no_figures(tmp_path, invoke):
    task_run(tmp_path, "base", {"s": search()}, about=BASE)
    task_run(tmp_path, "unable", {"s": []}, outcomes={"s": "unsupported"})
    row = rows(invoke)["unable"]
    assert [row[key] for key in ("cost", "cost_alone", "multiple", "api", "baseline_command")] == [None] * 5
    assert "unable - - - - - - -" in prose(invoke("ls"))


def test_the_run_that_found_the_cache_warm_gets_no_credit_for_it(tmp_path, invoke):
    long = (system(TEMPLATE * 10), user(QUESTION))
    task_run(tmp_path, "base", {"s": [chat(*long, cached=2048)]}, about=BASE)
    task_run(tmp_path, "first", {"s": [chat(*long)]})
    base, first = rows(invoke).values()
    assert base["cost"] < base["cost_alone"] == first["cost_alone"] == first["cost"]
    assert "cost alone billed" in prose(invoke("ls"))
    assert "first would cost the same as base. It was billed" in prose(invoke("diff", "first", "base"))
    assert "cost alone, counted" in invoke("check", "first", "--baseline", "base", "--max-cost-increase", 0)


class CachingModel(PaidModel):
    """It bills a prompt's first 2,304 tokens as cached for all but the first to ask."""

    def respond(self, path, key, body):
        reply = json.loads(b"".join(super().respond(path, key, body).chunks))
        reply["usage"]["prompt_tokens_details"] = {"cached_tokens": next(self.cached, 2304)}
        return Response(200, [json.dumps(reply).encode()])


def test_frameworks_side_by_side_are_billed_unequally_and_cost_the_same_alone(agtrace, tmp_path):
    (tmp_path / "prompt.txt").write_text(TEMPLATE * 8 + "{input}")
    options = ("--data", write_questions(tmp_path, 3), "--prompt", "prompt.txt", "--concurrency", 3)
    with CachingModel() as paid:
        paid.cached = iter([0])
        screen = agtrace("record", "base", "minagent", *options, *paid.options).stdout
    base, minagent = json.loads(agtrace("ls", "--json").stdout)["runs"]
    assert base["cost"] != minagent["cost"]
    assert base["cost_alone"] == minagent["cost_alone"] == max(base["cost"], minagent["cost"])
    assert "cost alone billed" in prose(screen) and max(map(len, screen.splitlines())) <= 80


def test_an_outage_lowers_no_multiple_and_its_bill_is_shown(tmp_path, invoke):
    task_run(tmp_path, "base", {"a": search(), "b": search()}, about=BASE)
    task_run(tmp_path, "unlucky", {"a": search(answer_call=False), "b": search()}, outcomes={"a": "outage"})
    row = rows(invoke)["unlucky"]
    assert (row["multiple"], row["cost_alone"]) == (1, None)
    assert row["outage_cost"] == pytest.approx(row["cost"] - rows(invoke)["base"]["cost"] / 2)
    assert "The lost samples of unlucky were billed $0.0" in prose(invoke("ls"))
