import pytest

from agtrace.cassettes.exchange import Exchange
from agtrace.explain.run import ExplainedRun, RunReader, totals
from agtrace.explain.totals import Totals
from tests.explain.runs import ANSWER, QUESTION, chat, count, program_run, search, task_run, tool_call, user


def test_billed_totals_leave_out_failed_attempts_and_other_traffic(tmp_path):
    other = Exchange("GET", "https://example.com/weather", {}, b"", 200)
    exchanges = [chat(user(QUESTION), status=429), chat(user(QUESTION), status=307), other]
    run = program_run(tmp_path, "run", [*exchanges, chat(user(QUESTION), extra=5)])
    found, billed = totals(run), count(QUESTION) + 7 + 5
    assert (found.calls, found.failed_attempts, found.basis) == (1, 1, "billed")
    assert (found.input_tokens, found.output_tokens) == (billed, 10)
    assert found.cost == pytest.approx((billed * 2 + 10 * 8) / 1e6)
    assert ExplainedRun(run).summary.other_traffic == 2


def test_the_count_stands_in_for_missing_usage_and_is_labelled(tmp_path):
    run = program_run(
        tmp_path, "run", [chat(user(QUESTION)), chat(user(QUESTION), reply=ANSWER, usage=False)]
    )
    found = totals(run)
    assert (found.basis, found.counted_calls) == ("mixed", 1)
    assert (found.input_tokens, found.output_tokens) == (2 * (count(QUESTION) + 7), 10 + count(ANSWER))


def test_a_stream_that_was_cut_still_counts(tmp_path):
    cut = chat(user(QUESTION), usage=False)
    cut.outcome = "cut"
    found = totals(program_run(tmp_path, "run", [cut]))
    assert (found.calls, found.failed_attempts, found.basis) == (1, 0, "counted")


def test_a_drift_run_ignores_the_usage_of_its_borrowed_replies(tmp_path):
    run = program_run(tmp_path, "run", [chat(user(QUESTION), extra=500)], replies="drift")
    assert (totals(run).basis, totals(run).input_tokens) == ("counted", count(QUESTION) + 7)
    assert ExplainedRun(run).calls[0].usage is None


def test_one_model_without_a_price_leaves_the_run_without_one(tmp_path):
    found = totals(program_run(tmp_path, "run", [chat(user("Hi")), chat(user("Hi"), model="home-made")]))
    assert (found.cost, found.unpriced_models) == (None, ("home-made",))


def test_samples_sum_to_the_run_and_agree_with_the_explained_calls(tmp_path):
    run = task_run(tmp_path, "run", {"one": search(), "two": search(answer_call=False)}, replies="scripted")
    by_sample, explained = RunReader(run).read().by_sample, ExplainedRun(run)
    assert {key: found.calls for key, found in by_sample.items()} == {"one": 2, "two": 1}
    assert sum(found.input_tokens for found in by_sample.values()) == explained.input_tokens
    assert (totals(run).basis, totals(run).cost) == ("scripted", explained.cost)


def test_totals_add_up_like_numbers(tmp_path):
    first, second = search(cached=5), [chat(user("Hi"), model="gpt-4o", usage=False), *search(reasoning=7)]
    a, b, both = (
        totals(program_run(tmp_path, name, exchanges))
        for name, exchanges in (("a", first), ("b", second), ("both", first + second))
    )
    for name in ("calls", "input_tokens", "cache_read_tokens", "output_parts", "cost", "basis", "models"):
        assert getattr(a + b, name) == getattr(both, name)
    assert Totals() + a == a == a + Totals()


def test_output_is_split_into_text_tool_arguments_and_reasoning(tmp_path):
    reply = tool_call(query=QUESTION) | {"content": ANSWER}
    found = totals(program_run(tmp_path, "run", [chat(user("Hi"), reply=reply, output=40, reasoning=500)]))
    text = count(ANSWER)
    assert found.output_parts == {"text": text, "tool_arguments": 40 - text, "reasoning": 500}
