import json

import pytest

from agtrace.cassettes.exchange import Exchange
from agtrace.explain.endings import commonest_errors, endings_of
from agtrace.explain.run import totals
from tests.explain.runs import chat, task_run, user

CHAT, RESPONSES = "https://api.openai.com/v1/chat/completions", "https://api.openai.com/v1/responses"
CLAUDE = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent"
DECLINED = {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}
CUT_OFF = {"choices": [{"message": {"content": "The ans"}, "finish_reason": "length"}]}


def replied(url, reply, status=200):
    request = json.dumps({"model": "gpt-4.1", "messages": [user("Hello")]}).encode()
    return Exchange("POST", url, {}, request, status, response_body=json.dumps(reply).encode())


@pytest.mark.parametrize("stored", ["answered", "failed"])
@pytest.mark.parametrize(
    ("ending", "exchange"),
    [
        ("truncated", replied(CHAT, CUT_OFF)),
        ("refused", replied(CHAT, {"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]})),
        ("refused", replied(CHAT, {"choices": [{"message": {}, "finish_reason": "content_filter"}]})),
        ("refused", replied(CHAT, {"error": {"message": "Filtered by content management policy."}}, 400)),
        ("refused", replied(CHAT, {"error": {"message": "Blocked.", "code": "content_filter"}}, 400)),
        ("truncated", replied(RESPONSES, {"status": "incomplete", "incomplete_details": {}, "output": []})),
        ("refused", replied(RESPONSES, {"status": "completed", "output": [DECLINED]})),
        ("truncated", replied(CLAUDE, {"type": "message", "stop_reason": "max_tokens"})),
        ("refused", replied(CLAUDE, {"type": "message", "stop_reason": "refusal"})),
        ("truncated", replied(GEMINI, {"candidates": [{"finishReason": "MAX_TOKENS"}]})),
        ("refused", replied(GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}})),
    ],
)
def test_the_last_call_decides_whether_or_not_the_framework_raised(tmp_path, stored, ending, exchange):
    run = task_run(tmp_path, "x", {"s": [chat(user("First")), exchange]}, outcomes={"s": stored})
    assert endings_of(run) == {"s": ending}
    assert totals(run).outcomes == {ending: 1}
    assert run.samples["s"].outcome == stored


def test_other_endings_are_as_stored(tmp_path):
    cut_off, too_long = replied(CHAT, CUT_OFF), replied(CHAT, {"error": {"message": "Too long."}}, 400)
    samples = {"answered": [cut_off, chat(user("Go on"))], "failed": [too_long], "outage": [cut_off]}
    outcomes = {key: key for key in (*samples, "unsupported")}
    assert endings_of(task_run(tmp_path, "x", samples | {"unsupported": []}, outcomes=outcomes)) == outcomes


def test_errors_that_differ_only_in_numbers_ids_and_values_are_one_kind():
    too_long = [f"answered 400: {size} tokens is too long (req_a{size}f)" for size in (9000, 9100, 9200)]
    errors = ["", "Timeout", "KeyError: 'a'", "KeyError: 'b'", *too_long, too_long[0].replace("400", "413")]
    assert commonest_errors(errors) == [
        (3, too_long[0]),
        (2, "KeyError: 'a'"),
        (1, "Timeout"),
        (1, errors[-1]),
    ]


def test_a_runs_error_is_the_commonest_and_not_the_first(tmp_path):
    samples = {"a": [replied(CHAT, CUT_OFF)]}
    samples |= {key: [replied(CLAUDE, {"type": "message", "stop_reason": "refusal"})] for key in "bc"}
    found = totals(task_run(tmp_path, "x", samples))
    assert (found.error, found.error_samples) == ("The model or a content filter refused.", 2)
