import json
import subprocess
import sys
import threading

import pytest

import agtrace
from agtrace.blame import background, search
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.interaction import HEADER, to_line
from agtrace.cassettes.manifest import Manifest
from agtrace.cassettes.run import Run
from agtrace.cassettes.sources import read_sources, text_id
from agtrace.recorder import background_blame
from tests.recorder.clients import ask
from tests.recorder.programs import program

TIDES = "Give the height of the tide in metres."
WINDS = "Give the speed of the wind in knots."


def line(text):
    body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}).encode()
    return to_line(Exchange("POST", "http://127.0.0.1/v1/chat/completions", {}, body))


class Ending(threading.Event):
    """The recording ends, after `last_step`, once the search has read all that was there."""

    def __init__(self, last_step):
        super().__init__()
        self._steps = [last_step, lambda: None]

    def wait(self, timeout=None):
        if self._steps:
            self._steps.pop()()
        if not self._steps:
            self.set()
        return self.is_set()


@pytest.fixture
def run(project, tmp_path):
    project.file("app.py", f"x = {TIDES!r}\ny = {WINDS!r}")
    project.write_notes()
    (tmp_path / "0001.yaml").write_bytes(HEADER + line(TIDES) + line(WINDS)[:40])
    return Run("run", tmp_path, Manifest())


def authors(run):
    places = {
        key: f"{found[0].source.file}:{found[0].source.line}" for key, found in read_sources(run).items()
    }
    return [places.get(text_id(text)) for text in (TIDES, WINDS)]


def finish_line(run):
    with run.files[0].open("ab") as cassette:
        cassette.write(line(WINDS)[40:])


def test_a_growing_cassette_is_searched_only_once(run, project, monkeypatch):
    monkeypatch.delattr(background, "write_sources")
    background.search_while_recording(run, project.scratch, Ending(lambda: finish_line(run)))
    assert authors(run) == ["app.py:1", "app.py:2"]


def test_code_that_is_loaded_late_counts_for_earlier_texts(run, project):
    def load():
        finish_line(run)
        project.file("late.py", f"x = {TIDES!r}", "stack")
        project.write_notes()

    background.search_while_recording(run, project.scratch, Ending(load))
    assert authors(run) == ["late.py:1", "app.py:2"]


def test_a_file_that_the_program_writes_late_is_no_author(run, project):
    def overwrite():
        finish_line(run)
        project.write_notes(started=1)

    background.search_while_recording(run, project.scratch, Ending(overwrite))
    assert authors(run) == [None, None]


def test_a_cassette_that_was_replaced_is_read_again(run, project):
    def scrub():
        (run.path / "new").write_bytes(HEADER + line(WINDS))
        (run.path / "new").replace(run.files[0])

    background.search_while_recording(run, project.scratch, Ending(scrub))
    assert authors(run) == [None, "app.py:2"]


def test_a_second_cassette_is_searched_too(run, project):
    def second_process():
        (run.path / "0002.yaml").write_bytes(HEADER + line(WINDS))

    background.search_while_recording(run, project.scratch, Ending(second_process))
    assert authors(run) == ["app.py:1", "app.py:2"]


@pytest.mark.parametrize("process_works", [True, False])
def test_a_long_block_gets_its_authors_with_or_without_the_process(
    process_works, upstream, store, monkeypatch
):
    monkeypatch.setattr(background_blame, "_CALLS_BEFORE_START", 1)
    if process_works:
        monkeypatch.delattr(search, "write_sources")
    else:
        monkeypatch.setattr(sys, "executable", "/missing/python")
    with agtrace.recording("run"):
        ask(upstream, TIDES)
        ask(upstream, WINDS)
    assert [place.partition(":")[0].rpartition("/")[2] for place in authors(store.open("run"))] == [
        "test_background.py"
    ] * 2


def test_a_commands_search_starts_while_it_runs(upstream, store, tmp_path):
    body = f"""
        import psutil, time
        ask({TIDES!r})
        while not any("blame" in str(one.cmdline()[:4]) for one in psutil.Process().parent().children()):
            time.sleep(0.1)
        ask({WINDS!r})
    """
    command = [sys.executable, "-m", "agtrace", "record", "--dir", store.root, "--name", "run", "--"]
    subprocess.run([*command, *program(tmp_path, upstream, body)], cwd=tmp_path, check=True, timeout=120)
    assert authors(store.open("run")) == ["agent.py:8", "agent.py:11"]


def test_a_commands_notes_name_no_file_of_the_session_whose_removal_would_restart_the_search(
    agtrace, upstream, tmp_path
):
    body = """
        import json, pathlib, subprocess
        subprocess.run([sys.executable, "-c", "pass"])
        ask("Hello")
        notes = pathlib.Path(os.environ["AGTRACE_NOTES"], f"{os.getpid()}.notes").read_text().splitlines()
        opened = [path for line in notes for path in json.loads(line)["opened"]]
        print(len(notes) > 0, [path for path in opened if path.startswith(os.environ["AGTRACE_SESSION"])])
    """
    assert agtrace("record", "--name", "run", "--", *program(tmp_path, upstream, body)).stdout == "True []\n"
