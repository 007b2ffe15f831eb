"""The table of checks in each view, and one score for one run across the views."""

import csv
import io
import json
import shutil
from dataclasses import replace

import orjson
import pytest
from click.testing import CliRunner

from agtrace.cli import main
from agtrace.task_support.protocol import NamedCheck, Score
from agtrace.tasks.travelplanner import TASK
from tests.scoring.scored_runs import install_quiz, stored_run
from tests.tasks.options import samples_of


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def output(command, *arguments):
        result = CliRunner().invoke(main, [command, "--dir", tmp_path, *arguments], env={"COLUMNS": "200"})
        assert result.exit_code == 0, (result.output, result.exception)
        return result.stdout

    return output


def said(text):
    return " ".join(text.split())


def with_records(run, **columns):
    """Give each of a stored run's samples the next value of each of these fields."""
    records = [
        replace(record, **dict(zip(columns, values, strict=True)))
        for record, *values in zip(run.samples.values(), *columns.values(), strict=True)
    ]
    (run.path / "samples.jsonl").write_bytes(b"".join(orjson.dumps(record) + b"\n" for record in records))


def test_every_view_has_the_table_of_checks(tmp_path, run, monkeypatch):
    def score(sample, answer):
        if answer is None:
            return Score({"correct": 0})
        checks = [NamedCheck("short", answer, "style"), NamedCheck("<b>dated", "not_applicable")]
        return Score({"correct": answer == "passed"}, checks=checks)

    install_quiz(monkeypatch).scorer = lambda options: score
    answers = ["passed", "passed", "failed", "not_checked", "not_applicable"]
    stored_run(tmp_path, "a", [*answers, ("failed", "Crash"), ("outage", "503")])
    stored_run(tmp_path, "b", ["passed"] * 7)

    assert "style: short 6/6 2/5 (2) <b>dated n/a 0/1 (1)" in said(run("score", "a", "b"))
    assert "| style: short | 6/6 | 2/5 (2) |" in run("score", "a", "b", "--format", "markdown").replace(
        "\\", ""
    )
    found = json.loads(run("score", "a", "--json"))
    assert found["checks"]["style: short"] == {"applied": 5, "passed": 2, "failed": 1, "not_checked": 2}
    assert found["samples"][2]["checks"] == {"style: short": "failed", "<b>dated": "not_applicable"}
    rows = csv.DictReader(io.StringIO(run("score", "a", "--format", "csv")))
    assert [row["check: style: short"] for row in rows] == [*answers, "", ""]
    assert run("export", "a", "-o", "-").count("agtrace.check.style: short") == 5
    run("report", "a", "b")
    page = (tmp_path / "report.html").read_text()
    assert "2/5 (2)" in page and "&lt;b&gt;dated" in page


def test_the_views_show_what_score_last_gave_and_say_how(tmp_path, run):
    for name in "ab":
        stored = stored_run(tmp_path, name, ["It is 4.", "4"], task="custom")
        with_records(stored, data=[{"target": "4", "row": {}}] * 2)

    def line():
        return json.loads(run("diff", "a", "b", "--json"))["score"]

    assert "by the scorer exact: a 50.0%, b 50.0%" in line()
    run("score", "a", "--scorer", "number")
    assert "by the scorer exact: a 50.0%, b 50.0%" in line()  # two runs are never judged by two scorers
    assert '"by the scorer number"' in run("export", "a", "-o", "-")
    assert "scored by the scorer number" in run("score", "a", "b", "--scorer", "number")
    assert "by the scorer number: a 100.0%, b 100.0%" in line()
    run("report", "a", "b")
    assert "correct by the scorer number" in (tmp_path / "report.html").read_text()
    assert json.loads(run("score", "a", "b", "--json"))["runs"][0]["metrics"] == {"correct": 0.5}
    assert "by the scorer exact: a 50.0%, b 50.0%" in line()


def test_diff_agrees_with_score_against_the_database(tmp_path, run, shared_data):
    official = shared_data / "travelplanner"
    samples = samples_of(TASK, data=str(official / "train.csv"))
    plans = [json.loads(line) for line in (official / "verdicts.jsonl").read_bytes().splitlines()[:45]]
    for name in "ab":
        stored = stored_run(tmp_path, name, [line["plan"] for line in plans], task="travelplanner")
        with_records(stored, data=[samples[line["idx"] - 1].data for line in plans])
    before = json.loads(run("diff", "a", "b", "--json"))["score"]
    assert "against the reference information" in before

    shutil.copytree(official / "database", tmp_path / "copy", copy_function=shutil.copyfile)
    found = json.loads(run("score", "a", "b", "--database", "copy", "--json"))["runs"][0]
    rate = f"a {found['metrics']['final_pass']:.1%}"
    assert rate not in before
    (tmp_path / "copy").rename(tmp_path / "moved")
    assert f"against the database: {rate}" in json.loads(run("diff", "a", "b", "--json"))["score"]
    hard = [tally["applied"] for label, tally in found["checks"].items() if label.startswith("hard")]
    assert (len(found["checks"]), len(hard), sum(hard)) == (13, 5, 105)


def test_runs_that_read_different_data_files_are_pointed_out(tmp_path, run, monkeypatch):
    install_quiz(monkeypatch)
    for name in "ab":
        files = {"orders.json": name, "same.csv": "1", "log.txt": None if name == "a" else "2"}
        with_records(stored_run(tmp_path, name, ["yes"]), looked_up=[{"files": files}])
    assert "different inputs under the same sample ids (orders.json)" in said(run("score", "a", "b"))
