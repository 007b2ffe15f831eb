import json
from dataclasses import replace

import pytest

from agtrace.cassettes.exchange import Exchange
from agtrace.explain.run import RunReader, costs_alone, totals
from tests.explain.runs import TEMPLATE, chat, program_run, system, task_run, user

LONG = system(TEMPLATE * 10)
INPUT, CACHED, OUTPUT = 2e-6, 0.5e-6, 8e-6


def asked(key, cached=0, started=0.0, seconds=0.0, opening=LONG, **more):
    exchange = chat(opening, user(f"Question {key}"), cached=cached, **more)
    return [replace(exchange, started=1.8e9 + started, seconds=seconds)]


def costs(run):
    return {key: sample.cost_alone for key, sample in RunReader(run).read().by_sample.items()}


def test_it_is_the_bill_of_a_run_that_had_the_cache_to_itself(tmp_path):
    size = totals(task_run(tmp_path, "one", {"a": asked("a")})).input_tokens
    prefix = size // 128 * 128
    found = totals(task_run(tmp_path, "x", {"a": asked("a"), "b": asked("b", prefix, 1)}))
    assert found.cost_alone == pytest.approx((2 * size - prefix) * INPUT + prefix * CACHED + 20 * OUTPUT)
    assert found.cost_alone == found.cost


@pytest.mark.parametrize(
    "recorded",
    [
        {"a": (2048, 0), "b": (2048, 1), "c": (2048, 2)},
        {"a": (2048, 2), "b": (2048, 1), "c": (0, 0)},
        {"a": (0, 0, 9), "b": (0, 1, 9), "c": (0, 2, 9)},
        {"a": (0, 0), "b": (0, 7200), "c": (0, 14400)},
    ],
    ids=["second to ask", "backwards", "all at once", "hours apart"],
)
def test_order_concurrency_and_pauses_change_no_samples_cost(tmp_path, recorded):
    in_turn = task_run(tmp_path, "x", {"a": asked("a"), "b": asked("b", 2048, 1), "c": asked("c", 2048, 2)})
    other = task_run(tmp_path, "y", {key: asked(key, *how) for key, how in recorded.items()})
    assert costs(other) == costs(in_turn)
    assert totals(other).cost_alone == totals(in_turn).cost_alone
    assert costs(other)["b"] < costs(other)["a"] / 2


def test_a_prefix_that_changes_gets_no_credit(tmp_path):
    samples = {key: asked(key, 2048, opening=system(f"{key}! {TEMPLATE * 10}")) for key in "ab"}
    found = totals(task_run(tmp_path, "x", samples))
    assert found.cost_alone == pytest.approx(found.input_tokens * INPUT + 20 * OUTPUT)


def test_claude_pays_for_one_write_whoever_was_billed_for_it(tmp_path):
    def marked(key, read, written):
        block = {"type": "text", "text": TEMPLATE * 10, "cache_control": {"type": "ephemeral"}}
        request = {"model": "claude-sonnet-4-5", "system": [block], "messages": [user(key)]}
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        reply = {"stop_reason": "end_turn", "usage": {"input_tokens": 8, "output_tokens": 5, **usage}}
        sent, got = json.dumps(request).encode(), json.dumps({"type": "message", **reply}).encode()
        return [Exchange("POST", "https://api.anthropic.com/v1/messages", {}, sent, 200, response_body=got)]

    first = totals(task_run(tmp_path, "x", {"a": marked("a", 0, 3400), "b": marked("b", 3400, 0)}))
    second = totals(task_run(tmp_path, "y", {"a": marked("a", 3400, 0), "b": marked("b", 3400, 0)}))
    assert second.cost < first.cost / 4
    assert second.cost_alone == first.cost_alone == pytest.approx(first.cost, rel=0.01)


def test_a_sample_lost_to_an_outage_is_unknown_and_fills_no_cache(tmp_path):
    samples = {key: asked(key) for key in "abc"}
    whole = task_run(tmp_path, "x", samples)
    lost = task_run(tmp_path, "y", samples, outcomes={"a": "outage"})
    assert costs(lost) == {"a": None, **costs_alone(whole, "cb")}
    assert (totals(lost).cost_alone, totals(lost).cost) == (None, totals(whole).cost)


def test_it_is_unknown_without_a_price_and_for_a_program(tmp_path):
    assert totals(task_run(tmp_path, "x", {"a": asked("a"), "b": asked("b", model="own")})).cost_alone is None
    assert totals(program_run(tmp_path, "y", asked("a"))).cost_alone is None
