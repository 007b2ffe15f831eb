import json

from tests.explain.commands import invoker, prose, three_frameworks
from tests.explain.runs import program_run, search, system, task_run


def test_runs_are_listed_by_task_against_the_baseline(tmp_path):
    invoke = invoker(three_frameworks(tmp_path))
    program_run(tmp_path, "mine", search())
    runs = {run["name"]: run for run in json.loads(invoke("ls", "--json"))["runs"]}
    assert runs["heavy"]["multiple"] == runs["heavy"]["input_tokens"] / runs["plain"]["input_tokens"]
    assert (runs["heavy"]["top_cause"]["kind"], runs["heavy"]["messages"]) == ("instructions", 6)
    assert (runs["plain"]["multiple"], runs["mine"]["multiple"]) == (1, None)
    screen = prose(invoke("ls"))
    for expected in (
        "Programs",
        "Task errand",
        "vs plain",
        "heavy 1 ok hidden instructions",
        "were scripted",
    ):
        assert expected in screen
    assert "mine" not in invoke("ls", "--task", "errand")
    assert "Did you mean errand?" in invoke("ls", "--task", "erand", status=2)


def test_a_damaged_run_does_not_hide_the_others(tmp_path):
    invoke = invoker(three_frameworks(tmp_path))
    (tmp_path / "plain" / "errand" / "s.yaml").write_text("version https://git-lfs.github.com/spec/v1\n")
    screen = invoke("ls", status=2)
    assert "heavy" in screen and screen.count("Git LFS") == 1


def test_an_empty_store_says_how_to_start(tmp_path):
    assert "agtrace record" in invoker(tmp_path)("ls")
    assert json.loads(invoker(tmp_path)("ls", "--json")) == {"runs": []}


def test_no_run_is_compared_with_a_baseline_that_is_damaged_in_a_sample_of_its_own(tmp_path):
    task_run(tmp_path, "plain", {"s": search(), "t": search()}, about={"baseline": True})
    task_run(tmp_path, "heavy", {"s": search(system("Answer in one sentence."))})
    (tmp_path / "plain" / "errand" / "t.yaml").write_text("version https://git-lfs.github.com/spec/v1\n")
    screen = invoker(tmp_path)("ls", status=2)
    assert "heavy" in screen
    assert "instructions" not in screen
