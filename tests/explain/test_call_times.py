from dataclasses import replace

import pytest

from agtrace.explain.run import RunReader
from tests.scoring.scored_runs import chat, stored_run

START = 1.8e9


def call(at, seconds, status=200):
    return replace(chat([("user", "Hi")], input_tokens=9, started=START + at, seconds=seconds), status=status)


def times_of(tmp_path, *calls):
    run = stored_run(tmp_path, "a", ["yes"], calls=lambda _: calls)
    return RunReader(run).read().times["000-0"]


def test_calls_made_at_once_count_once_in_the_model_time(tmp_path):
    found = times_of(tmp_path, call(1, 1), call(0, 3), call(2, 2), call(10, 1))
    assert (found.call_seconds, found.model_seconds, found.retry_seconds) == (7, 5, 0)
    assert (found.started, found.ended) == (START, START + 11)


def test_a_rate_limit_and_the_wait_after_it_are_not_model_time(tmp_path):
    found = times_of(tmp_path, call(0, 1), call(2, 0.5, 429), call(12, 0.5, 429), call(32, 2))
    assert (found.call_seconds, found.model_seconds, found.retry_seconds) == (3, 3, 30)


def test_a_wait_is_not_lost_time_while_another_call_is_answered(tmp_path):
    found = times_of(tmp_path, call(1, 1, 429), call(0, 8), call(10, 1))
    assert (found.model_seconds, found.retry_seconds) == (9, 2)


@pytest.mark.parametrize("untimed", [call(-START, 1), call(5, 0)])
def test_one_call_without_a_time_leaves_the_sample_without_times(tmp_path, untimed):
    assert times_of(tmp_path, call(0, 1), untimed) is None
