"""A setting that a run asked for, and that its requests lack, is found from the run alone."""

import json

import pytest

from agtrace.explain.dropped_settings import DroppedSetting
from agtrace.explain.run import totals
from tests.explain.commands import invoker, prose
from tests.explain.runs import QUESTION, chat, program_run, search, system, task_run, tool, user
from tests.scoring.scored_runs import install_quiz, passing, stored_run

ASKED = {"temperature": 0.0, "max_tokens": 50, "seed": 7}
SCHEMA = {"type": "object", "properties": {"height": {"type": "integer"}}}


def test_settings_that_are_sent_under_any_name_are_not_reported(tmp_path):
    calls = search(temperature=0, max_completion_tokens=50, seed=7)
    assert totals(task_run(tmp_path, "a", {"s": calls}, settings=ASKED)).dropped_settings == ()


def test_a_programs_run_was_asked_for_nothing(tmp_path):
    assert totals(program_run(tmp_path, "a", search(), settings=ASKED)).dropped_settings == ()


@pytest.mark.parametrize("command", [["ls"], ["diff", "careless", "plain"], ["show", "careless"]])
def test_the_views_name_what_was_left_out_or_changed(tmp_path, command):
    calls = [chat(user(QUESTION), temperature=1, max_tokens=50), chat(user("And?"), temperature=1)]
    task_run(tmp_path, "careless", {"s": calls}, settings=ASKED)
    task_run(tmp_path, "plain", {"s": search(**ASKED)}, settings=ASKED, about={"baseline": True})
    screen = prose(invoker(tmp_path)(*command))
    assert "careless was given temperature 0.0, but sent 1." in screen
    assert "careless was given seed 7, but did not send it." in screen
    assert "careless was given max_tokens 50, but did not send it in 1 of 2 calls." in screen
    assert "plain was given" not in screen


def test_the_json_lists_them(tmp_path):
    task_run(tmp_path, "careless", {"s": search()}, settings={"seed": 7})
    [run] = json.loads(invoker(tmp_path)("ls", "--json"))["runs"]
    assert run["dropped_settings"] == [{"name": "seed", "asked": 7, "sent": None, "calls": 2}]


def test_score_names_them_too(tmp_path, monkeypatch):
    install_quiz(monkeypatch)
    stored_run(tmp_path, "careless", passing(range(2), 2))
    [manifest] = tmp_path.rglob("run.json")
    stored = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(stored | {"settings": stored["settings"] | {"seed": 7}}))
    invoke = invoker(tmp_path)
    assert "careless was given seed 7, but did not send it." in prose(invoke("score", "careless"))
    assert json.loads(invoke("score", "careless", "--json"))["dropped_settings"][0]["name"] == "seed"


@pytest.mark.parametrize(
    ("messages", "request_fields", "dropped"),
    [
        ([], {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}}, 0),
        ([], {"tools": [tool("Tower")]}, 0),
        ([system("Reply in JSON with the key height.")], {}, 0),
        ([], {"response_format": {"type": "json_object"}}, 1),
        ([], {"tools": [tool()]}, 1),
    ],
    ids=["native", "as-a-tool", "in-the-prompt", "json-mode-only", "not-at-all"],
)
def test_an_output_schema_is_dropped_only_if_no_call_tells_of_it(tmp_path, messages, request_fields, dropped):
    question = "What is the height of the Tower?"
    calls = [chat(user(question)), chat(*messages, user(question), **request_fields)]
    run = task_run(tmp_path, "a", {"s": calls}, given={"user": [question], "output_schema": ["Tower"]})
    journal = run.path / "samples.jsonl"
    journal.write_text(json.dumps(json.loads(journal.read_text()) | {"answer": {"height": 78}}) + "\n")
    assert totals(run).dropped_settings == (DroppedSetting("output_schema", None, None, 2),) * dropped
