"""The official sets through the real huggingface_hub client, from a hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from tests.tasks.travelplanner.splits import write_split

COMMIT = "0123456789" * 4
PROGRAM = """
import sys
from agtrace.errors import AgtraceError
from agtrace.task_registry import get_task
task = get_task(sys.argv[1])
options = {option.name.replace("-", "_"): option.default for option in task.options}
try:
    samples = task.samples(options, scripted=len(sys.argv) > 2)
except AgtraceError as error:
    print(error)
else:
    print(*(sample.id for sample in samples))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.asked.append((self.command, path))
        dataset = "/".join(path.removeprefix("/api").split("/")[2:4])
        files = self.server.datasets.get(dataset)
        if files is None:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        if "/resolve/" in path:
            return self.reply(200, files[path.partition("/resolve/")[2].partition("/")[2]])
        listing = [
            {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
            for name, body in files.items()
        ]
        about = {"id": dataset, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return self.reply(200, json.dumps(listing if "/tree/" in path else about).encode())

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body, headers=()):
        self.send_response(status)
        usual = {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        for name, value in (usual | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.datasets, server.asked = {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def load(hub, tmp_path):
    """In a process of its own, since the client reads its settings when it is imported."""

    def run(*arguments, **settings):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "cache")}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1", **settings}
        command = [sys.executable, "-c", PROGRAM, *arguments]
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    return run


def test_travelplanner_downloads_only_its_split_and_then_works_offline(hub, load, tmp_path):
    write_split(tmp_path)
    files = {path.name: path.read_bytes() for path in tmp_path.glob("validation*")}
    hub.datasets["osunlp/TravelPlanner"] = {**files, "test.csv": b"large"}
    assert load("travelplanner") == "1"
    assert {path.rpartition("/")[2] for _, path in hub.asked if "/resolve/" in path} == set(files)
    hub.asked.clear()
    assert (load("travelplanner", HF_HUB_OFFLINE="1"), hub.asked) == ("1", [])


def test_sudoku_is_read_from_the_hubs_parquet_file(hub, load, tmp_path):
    from arro3.core import Array, DataType, Table
    from arro3.io import write_parquet

    texts = {"puzzle_id": "p", "rules": '"Rules."', "initial_board": "." * 16, "solution": "3142423123141423"}
    columns = {name: Array([text], DataType.string()) for name, text in texts.items()}
    columns |= {name: Array([4], DataType.int64()) for name in ("rows", "cols")}
    write_parquet(Table.from_pydict(columns), tmp_path / "test.parquet", compression="snappy")
    hub.datasets["SakanaAI/Sudoku-Bench"] = {
        "challenge_100/test-00000-of-00001.parquet": (tmp_path / "test.parquet").read_bytes(),
        "ctc/test-00000-of-00001.parquet": b"large",
    }
    assert load("sudoku") == "p"


def test_a_set_that_cannot_be_had_points_to_a_local_copy(hub, load):
    message = load("sudoku")
    assert message.startswith("Cannot download the data set SakanaAI/Sudoku-Bench") and "--data" in message
    hub.datasets["osunlp/TravelPlanner"] = {"README.md": b"moved"}
    assert load("travelplanner").startswith("Found no validation.csv")


@pytest.mark.parametrize(("task", "first"), [("sudoku", "own-plain"), ("travelplanner", "1")])
def test_the_scripted_model_downloads_nothing(hub, load, task, first):
    assert (load(task, "scripted").split()[0], hub.asked) == (first, [])
