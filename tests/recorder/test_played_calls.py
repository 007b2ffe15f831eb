import pytest

import agtrace
from agtrace.recorder.lifecycle import RunOptions, open_session, replaying
from tests.explain.runs import chat, task_run, user


@pytest.fixture
def run(tmp_path):
    samples = {
        "a": [chat(user("Hello"), status=429), chat(user("Hello")), chat(user("Goodbye"))],
        "b": [chat(user("How are you?")), chat(user("What is the capital of France?"))],
    }
    return task_run(tmp_path, "run", samples)


def miss(run, files, sample=""):
    asked = chat(user("What is the capital of Peru?"))
    with (
        replaying(run, RunOptions()) as lifecycle,
        open_session(lifecycle.plan.playing(files, sample)) as (session, _),
        pytest.raises(agtrace.ReplayError) as raised,
    ):
        session.begin("POST", asked.url, dict, asked.request_body)
    return str(raised.value)


def test_a_miss_in_a_tasks_run_names_the_call_as_show_does(run):
    assert [call.number for call in agtrace.load(run.path).calls if "France" in str(call.parts)] == [4]
    named = "The nearest is call 4 (b.yaml, interaction 1),"
    assert named in miss(run, run.cassettes["b"], "b")
    assert named in miss(run, run.files)


def test_a_miss_is_still_explained_when_another_sample_is_damaged(run):
    with run.cassettes["a"][0].open("ab") as cassette:
        cassette.write(b'- {"request"\n')
    assert "The nearest is b.yaml, interaction 1," in miss(run, run.cassettes["b"], "b")
