"""Commands give the same results and errors on several cores as on one."""

import json
import shutil
import subprocess
import sys

import pytest

from agtrace.cassettes.sources import text_id
from benchmarks.speed.long_runs import claude_sessions, write_drift, write_run
from benchmarks.speed.task_runs import write_pair
from benchmarks.speed.workloads import prose

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks")

PROGRAM = """
import os, sys
from agtrace.cli import main
from agtrace.report.html import details

cores = range(int(sys.argv.pop(1)))
os.sched_getaffinity = lambda _: cores
os.register_at_fork(after_in_parent=lambda: print("Forked.", file=sys.stderr))
details.MAX_CALLS = 100
main()
"""
COMMANDS = {
    "diff": ["diff", "wordy", "plain", "--json"],
    "check": ["check", "wordy", "--baseline", "plain", "--no-new-framework-text", "--json"],
    "score": ["score", "wordy", "plain", "--json"],
    "report": ["report", "wordy", "plain"],
}


@pytest.fixture
def store(tmp_path):
    """Two runs of 60 samples. The sample `9-0` is the last to be read."""
    write_pair(tmp_path / "cassettes", 600)
    return tmp_path / "cassettes"


def on_cores(cores, store, *arguments):
    """Return whether the command forked, its exit status, and all the text that it wrote."""
    command = [sys.executable, "-c", PROGRAM, str(cores), *arguments, "--dir", store]
    done = subprocess.run(command, capture_output=True, text=True, cwd=store.parent)
    text = done.stdout + done.stderr.replace("Forked.\n", "")
    if (page := store.parent / "report.html").exists():
        text += page.read_text()
        page.unlink()
    return "Forked." in done.stderr, done.returncode, text


def on_one_and_two_cores(store, command):
    """Check that both give the same, and return the exit status and the text."""
    one, two = (on_cores(cores, store, *COMMANDS[command]) for cores in (1, 2))
    assert (one[0], two[0]) == (False, True), two[2]
    assert one[1:] == two[1:]
    return one[1:]


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_reply_cut_short_and_a_gap_in_late_samples_are_not_lost(store, command):
    edit(store / "wordy/custom/9-0.yaml", rb"\"stop\"", rb"\"length\"")
    cassette = store / "plain/custom/8-0.yaml"
    cassette.write_bytes(cassette.read_bytes()[:-500])
    _, text = on_one_and_two_cores(store, command)
    assert "ends partway through an exchange" in text
    assert "truncated" in text


def test_runs_with_other_samples_are_scored_and_reported_whole(store):
    for key in ("3-0", "9-0"):
        (store / f"plain/custom/{key}.yaml").unlink()
    journal = store / "plain/custom/samples.jsonl"
    kept = [line for line in journal.read_text().splitlines() if json.loads(line)["id"] not in ("3", "9")]
    journal.write_text("\n".join(kept) + "\n")
    assert on_one_and_two_cores(store, "score")[0] == 0
    assert "50 of 580 calls" in on_one_and_two_cores(store, "report")[1]


def test_a_diff_is_read_again_if_a_late_sample_needs_both_runs_to_cut_it(store):
    for name in ("wordy", "plain"):
        edit(store / name / "custom/9-0.yaml", b"gpt-4.1", b"qwen-3")
    status, text = on_one_and_two_cores(store, "diff")
    assert (status, json.loads(text)["a"]["calls"]) == (0, 600)


@pytest.mark.parametrize("command", ["diff", "score"])
def test_damage_in_a_late_sample_is_named(store, command):
    edit(store / "plain/custom/9-0.yaml", b'"uri"', b'"address"')
    status, text = on_one_and_two_cores(store, command)
    assert status == 2
    assert "9-0.yaml: interaction 0 has no 'uri'" in text


@pytest.mark.parametrize("is_cut_alike", [True, False])
def test_one_long_conversation_is_diffed_against_its_drift(tmp_path, is_cut_alike):
    drift, recorded = write_drift(tmp_path / "cassettes", 130)
    if not is_cut_alike:
        line = {"text": text_id(prose("/0", 1020)), "stretches": [[0, 400, "app", None, None, "notes.py", 1]]}
        (drift / "sources.jsonl").write_text(json.dumps(line) + "\n")
    drift.rename(drift.with_name("wordy"))
    recorded.rename(recorded.with_name("plain"))
    found = json.loads(on_one_and_two_cores(tmp_path / "cassettes", "diff")[1])
    assert [cause["kind"] for cause in found["causes"]] == ["instructions"]


def test_savings_are_priced_the_same_on_any_number_of_cores(tmp_path):
    run = write_run(tmp_path / "run", claude_sessions(1, 60, "a timestamp"))
    forked, status, text = on_cores(1, tmp_path, "show", run, "--json")
    assert (forked, status) == (False, 0)
    assert sum(bool(saving["cost"]) for saving in json.loads(text)["runs"][0]["savings"]) >= 3
    for cores in (2, 4):
        assert on_cores(cores, tmp_path, "show", run, "--json") == (True, 0, text)


def test_a_lone_conversation_is_not_read_ahead_of_a_much_shorter_one(tmp_path):
    long, short = (write_drift(tmp_path / str(turns), turns)[1] for turns in (130, 10))
    assert on_cores(2, tmp_path, "diff", long, long)[:2] == (True, 0)
    assert on_cores(2, tmp_path, "diff", short, long)[:2] == (False, 0)


@pytest.mark.parametrize("command", ["score", "report"])
def test_five_runs_are_shared_among_three_or_more_cores(store, command):
    for copy, original in enumerate(["plain", "wordy", "plain"]):
        shutil.copytree(store / original, store / f"copy{copy}")
    runs = sorted(path.name for path in store.iterdir())
    _, status, text = on_cores(1, store, command, *runs)
    assert status == 0
    assert on_cores(3, store, command, *runs) == on_cores(16, store, command, *runs) == (True, 0, text)
