import csv
import io
import json
import subprocess
import sys
from dataclasses import replace
from operator import itemgetter

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from agtrace.cli import main
from agtrace.report.score_figures import comparison_sentence
from agtrace.scoring.differences import compare_headlines
from tests.scoring.scored_runs import chat, install_quiz, passing, stored_run

HOSTILE = "=cmd|' /C calc'!A0 </script><img src=x> [bold]*x*[/bold] ![a](http://b) `` \\| \x1b[2J\n# @c"


@pytest.fixture(autouse=True)
def quiz(monkeypatch):
    return install_quiz(monkeypatch)


@pytest.fixture
def score(tmp_path):
    def run(*arguments, status=0):
        result = CliRunner().invoke(main, ["score", "--dir", tmp_path, *arguments], env={"COLUMNS": "80"})
        assert result.exit_code == status, (result.output, result.exception)
        return result.stdout if status == 0 else result.stderr

    return run


def said(text):
    return " ".join(text.split())


@pytest.mark.parametrize("overlap", ["most", "none"])
def test_9_10_11_and_12_of_180_cannot_be_told_apart(tmp_path, score, overlap):
    for wins in (9, 10, 11, 12):
        start = 0 if overlap == "most" else wins * 12
        stored_run(tmp_path, f"r{wins}", passing(range(start, start + wins), 180), tokens=wins * 50)
    text = score("r9", "r10", "r11", "r12")
    print(text)
    assert max(map(len, text.splitlines())) <= 80
    assert "5.0% (2.3-9.3)" in text
    assert "6.7% (3.5-11.4)" in text
    assert "r12 scored 1.7 points higher than r9, which is within noise, and cost 31% more." in said(text)
    assert said(text).count("which is within noise") == 3
    assert "corrected for 3 comparisons" in said(score("r9", "r10", "r11", "r12", "--full"))
    found = json.loads(score("r9", "r12", "r10", "r11", "--json"))["differences"][0]
    assert found["samples_needed"] == {"most": 750, "none": 4600}[overlap]


def test_a_clear_difference_is_called_real_against_the_baseline_named(tmp_path, score):
    stored_run(tmp_path, "good", passing(range(25), 30))
    stored_run(tmp_path, "bad", passing(range(5), 30))
    verdict = "good scored 67 points higher than bad, which is more than noise, and cost the same."
    assert verdict in said(score("good", "--baseline", "bad"))
    assert "good 30 +66.7 points (+" in said(score("good", "--baseline", "bad", "--full"))
    result = json.loads(score("good", "bad", "--json"))
    (found,) = result["differences"]
    assert (found["name"], found["baseline"], found["real"], found["lower"]) == ("bad", "good", True, 20)
    assert [run["name"] for run in result["runs"]] == ["good", "bad"]


def test_one_runs_json_has_plain_metrics_and_details_at_the_top_of_each_sample(tmp_path, score):
    stored_run(tmp_path, "a", ["yes", "no"], tokens=1000)
    result = json.loads(score("a", "--json"))
    assert result["metrics"] == {"correct": 0.5}
    assert result["samples"][1] == {
        "asked": "Well?",
        "id": "1",
        "repeat": 0,
        "outcome": "answered",
        "metrics": {"correct": 0},
        "checks": {},
        "reason": "said no",
        "answer": "no",
        "input_tokens": 1000,
        "output_tokens": 10,
        "cost": 0.00208,
        "cost_alone": 0.00208,
        "calls": 1,
        "model_seconds": None,
        "call_seconds": None,
        "sample_seconds": None,
    }


def test_the_frontier_is_by_cost_and_by_tokens_where_a_price_is_missing(tmp_path, score):
    stored_run(tmp_path, "large", ["yes", "no"], tokens=100)
    stored_run(tmp_path, "mini", ["yes", "no"], tokens=200, model="gpt-4.1-mini")
    stored_run(tmp_path, "local", ["yes", "yes"], tokens=900, model="my-own")
    stored_run(tmp_path, "idle", [("unsupported", "cannot")] * 2)
    by_cost = json.loads(score("large", "mini", "idle", "--json"))["frontier"]
    by_tokens = json.loads(score("large", "mini", "local", "--json"))["frontier"]
    assert (by_cost["by"], by_cost["runs"]) == ("cost", ["mini"])
    assert (by_tokens["by"], by_tokens["runs"]) == ("tokens", ["large", "local"])
    assert "no price" in score("local")


def test_what_limits_a_comparison_is_said(tmp_path, score):
    stored_run(tmp_path, "a", ["yes", ("outage", "503"), ("failed", "boom"), "yes"], planned_samples=9)
    stored_run(tmp_path, "b", ["yes"] * 4, first=2, question="Other?")
    stored_run(tmp_path, "c", ["yes"], first=50)
    stored_run(tmp_path, "d", ["yes"] * 4, replies="scripted")
    text = said(score("a", "b", "c", "d"))
    assert "a is incomplete: only 4 of 9 samples" in text
    assert "run answered failed outage a 2 1 1" in text
    assert "on the 2 samples that both have" in text
    assert "b and a had different inputs under the same sample ids (question)" in text
    assert "c is not compared with a: they share no sample" in text
    assert "The replies of d were scripted: these scores are a check of the pipeline" in text
    assert "d is not compared with a: only one of them had a real model." in text


def test_a_models_text_stays_text_in_a_terminal_a_spreadsheet_and_markdown(tmp_path, score):
    stored_run(tmp_path, "a", [HOSTILE, ("failed", " +1"), -0.5])
    assert "\x1b" not in score("a")
    assert "[bold]*x*[/bold]" in score("a")

    first, second, third = csv.DictReader(io.StringIO(score("a", "--format", "csv")))
    assert first["answer"] == "'" + HOSTILE.replace("\x1b", "\\x1b")
    assert (second["reason"], third["correct"]) == ("' +1", "-0.5")

    html = MarkdownIt("commonmark").enable("table").render(score("a", "--format", "markdown"))
    assert "<code>said =cmd|' /C calc'!A0 &lt;/script&gt;&lt;img src=x&gt; [bold]*x*[/bold]" in html
    assert "# @c</code></td>" in html


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Name the runs"),
        (("a", "--data", "x.csv"), "--data goes with --plans"),
        (("a", "--plans", __file__), "in place of runs"),
        (("a", "--metric", "corect"), "Did you mean correct?"),
        (("a", "--baseline", "drift"), "unfit for scoring"),
    ],
)
def test_bad_usage_gets_one_message(tmp_path, score, arguments, cause):
    stored_run(tmp_path, "a", ["yes"])
    stored_run(tmp_path, "drift", ["yes"], replies="drift")
    assert cause in score(*arguments, status=2)


def test_the_sentence_for_diff_is_about_shared_samples(tmp_path):
    a, b = stored_run(tmp_path, "a", passing(range(12), 12)), stored_run(tmp_path, "b", passing([0, 1], 10))
    sentence = comparison_sentence(compare_headlines(a, b))
    assert sentence.startswith("Score (correct) on 10 samples: a 100.0%, b 20.0%; +80.0 points")
    assert sentence.endswith("higher than noise would explain (p = 0.008).")
    assert compare_headlines(a, stored_run(tmp_path, "c", ["yes"], replies="drift")) is None
    assert "check of the pipeline" in comparison_sentence(
        compare_headlines(a, stored_run(tmp_path, "d", ["no"], replies="scripted"))
    )


def imported_by(code, cwd):
    probe = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    result = subprocess.run(
        [sys.executable, "-c", probe], cwd=cwd, capture_output=True, text=True, check=True
    )
    return set(result.stderr.split())


def test_scoring_imports_no_client(tmp_path, agtrace):
    assert agtrace("record", "minagent").returncode == 0
    run = "from agtrace.cli import main; main({}, standalone_mode=False)"
    scoring = imported_by(run.format(["score", "minagent"]), tmp_path)
    assert "agtrace.scoring.statistics" in scoring
    assert not scoring & {"openai", "vcr", "smolagents", "langchain", "pydantic_ai", "agno", "agents"}


def test_a_submission_has_the_official_verdicts_at_the_top_of_each_sample(score, shared_data):
    folder = shared_data / "travelplanner"
    files = {"--data": "train.csv", "--database": "database", "--plans": "verdicts.jsonl"}
    options = [word for option, name in files.items() for word in (option, str(folder / name))]
    result = json.loads(score("--task", "travelplanner", "--json", *options))
    official = map(json.loads, (folder / "verdicts.jsonl").read_text(encoding="utf-8").splitlines())
    verdicts = itemgetter("idx", "commonsense", "hard")
    assert list(map(verdicts, result["samples"])) == list(map(verdicts, official))
    assert result["metrics"]["delivery_rate"] == 1


def test_the_plain_sdk_is_the_baseline_wherever_it_is_named(tmp_path, score):
    stored_run(tmp_path, "other", passing(range(5), 10))
    plain = stored_run(tmp_path, "plain", passing(range(5), 10))
    assert json.loads(score("other", "plain", "--json"))["baseline"] == "other"
    plain.manifest.about["baseline"] = True
    plain.manifest.write(plain.path)
    assert json.loads(score("other", "plain", "--json"))["baseline"] == "plain"


def test_a_run_with_a_gap_says_so_and_is_not_on_the_frontier(tmp_path, score):
    calls = [chat([("user", "Well?")], input_tokens=1), replace(chat([("user", "And?")]), status=429)]
    stored_run(tmp_path, "holed", ["yes"], calls=lambda _: calls)
    stored_run(tmp_path, "cheap", ["yes"], tokens=100)
    stored_run(tmp_path, "costly", ["yes"], tokens=200)
    names = ("holed", "cheap", "costly")
    found = json.loads(score(*names, "--json"))
    assert [[gap["what"] for gap in run["gaps"]] for run in found["runs"]] == [["refused_call"], [], []]
    assert found["frontier"]["runs"] == ["cheap"]
    for form in ("text", "markdown"):
        assert "holed: 1 model call got an error" in said(score(*names, "--format", form))


def test_every_command_refuses_an_option_that_a_task_file_lacks_alike(agtrace, tmp_path):
    (tmp_path / "job.py").write_text('import agtrace\nTASK = agtrace.Task(samples=[{"input": "Who?"}])')
    assert agtrace("record", "minagent", "--task", "job.py").returncode == 0
    for command in ("score", "report", "export -o trace.json"):
        refused = agtrace(*command.split(), "minagent", "--scorer", "exact")
        assert refused.returncode == 2 and "--scorer does not apply to the task 'job'" in refused.stderr
