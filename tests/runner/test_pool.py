"""Workers start with what they share already loaded, and leave no temporary folder however they end."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.runner.environments.real import SharedEnvironments

TASK = '''\
import os, pathlib, time, agtrace

def wait() -> str:
    """Wait."""
    pathlib.Path("pid.new").write_text(str(os.getpid()))
    os.rename("pid.new", "pid")
    time.sleep(300)

TASK = agtrace.Task(tools=[wait], samples=[{"input": "Well?"}])
'''


@pytest.mark.parametrize(
    ("framework", "whom", "number"),
    [
        ("minagent", "command", signal.SIGINT),
        ("minagent", "command", signal.SIGKILL),
        ("minagent", "worker", signal.SIGKILL),
        ("smolagents==1.20.0", "command", signal.SIGKILL),
    ],
)
def test_an_ended_worker_leaves_no_folder(tmp_path, tmp_path_factory, framework, whom, number):
    shared = SharedEnvironments(tmp_path_factory)
    if "==" in framework:
        shared.make(framework)
    (temporary := tmp_path / "tmp").mkdir()
    (tmp_path / "job.py").write_text(TASK)
    with subprocess.Popen(
        [sys.executable, "-m", "agtrace", "record", framework, "--task", "job.py"],
        cwd=tmp_path,
        env={**os.environ, **shared.variables, "TMPDIR": str(temporary)},
    ) as command:
        while not (tmp_path / "pid").exists():
            assert command.poll() is None
            time.sleep(0.05)
        worker = psutil.Process(int((tmp_path / "pid").read_text()))
        assert list(temporary.glob("agtrace-*"))
        (worker if whom == "worker" else command).send_signal(number)
    deadline = time.monotonic() + 60
    while list(temporary.glob("agtrace-*")) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(temporary.glob("agtrace-*")) == []


def test_a_forked_worker_finds_the_openai_client_loaded(tmp_path):
    program = """
import pathlib, sys
import agtrace.runner.preload, openai

loaded, client = set(sys.modules), openai.OpenAI(api_key="none")
client.chat.completions, client.responses
pathlib.Path("late").write_text(" ".join(name for name in sys.modules.keys() - loaded if "openai" in name))
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "late").read_text() == ""
