"""`record` with the user's own task file, adapter file and models, and the commands that read such runs."""

import json
import re
import shlex
import socket
import subprocess
import sys

import pytest

import agtrace as library
from agtrace.adapters.registry import default_adapter_names
from agtrace.task_support.protocol import Script
from tests.conftest import run_agtrace
from tests.runner.paid_model import KEY, MODEL, PaidModel

JOB = '''\
import asyncio, datetime, pathlib, typing
import agtrace, pydantic

pathlib.Path("ran").touch()


def lookup_order(order_id):
    return {"id": order_id, "carrier": "DHL"}


class Address(pydantic.BaseModel):
    city: str


async def redirect(to: Address, day: datetime.date, speed: typing.Literal["slow", "fast"] = "slow",
                   extra: dict | None = None):
    """Send a parcel elsewhere."""
    await asyncio.sleep(0)
    return [to.city, day.year, speed]


def cancel():
    raise KeyError("too late")


TASK = agtrace.Task(
    instructions="You answer questions about parcels, and never guess a carrier.",
    tools=[lookup_order, redirect, cancel],
    samples=[{"input": "Who brings it?", "target": "DHL", "order_id": "A17",
              "history": [["user", "I ordered a kettle."], ["assistant", "Noted."]]}],
    score=lambda answer, sample: sample["target"] in answer,
)
'''
TYPED = """\
import dataclasses, agtrace

@dataclasses.dataclass
class Parcel:
    carrier: str
    days: int

def track(order_id: str):
    return 3

TASK = agtrace.Task(tools=[track], output_schema=Parcel, samples=[{"input": "?", "target": {"days": 3}}])
"""
ADAPTER = """\
import dataclasses
from agtrace.adapters import minagent
from agtrace.adapters.protocol import Adapter

def run(job, endpoint):
    return minagent.run(dataclasses.replace(job, tools=job.tools[:1]), endpoint)

ADAPTER = Adapter(run)
"""
SERVER = '''\
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("depot")

@server.tool(name="find-parcel")
def find(order_id: str, depots: list[int], limit: int = 5) -> str:
    """Find a parcel."""
    return f"{order_id} is in {depots}, of {limit}"

server.run()
'''


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    return tmp_path / "job.py"


@pytest.fixture
def paid():
    with PaidModel(Script("DHL")) as model:
        yield model


@pytest.fixture
def record(agtrace, paid):
    return lambda *arguments: agtrace("record", *arguments, *paid.options, env={"OPENAI_API_KEY": KEY})


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result


def correct(agtrace, *arguments):
    return json.loads(succeeded(agtrace("score", *arguments, "--json")).stdout)["metrics"]["correct"]


def advised(result):
    assert result.returncode == 2
    return shlex.split(re.search(r"add `(.+)`", result.stderr)[1])


def only_sample(store, name):
    (sample,) = store.open(name).samples.values()
    return sample


def test_every_framework_does_the_job_with_no_key(agtrace, job, store):
    result = succeeded(agtrace("record", "--task", "job.py"))
    assert "job.py:23: KeyError: 'too late'" in result.stderr
    results = ['{"id":"A17","carrier":"DHL"}', '["example",2025,"slow"]', "KeyError: 'too late'"]
    for name in default_adapter_names():
        sample = only_sample(store, name)
        assert (name, sample.answer, sample.given["tool_result"]) == (name, "DHL", results)
    parts = json.loads(agtrace("show", "base", "--json").stdout)["runs"][0]["calls"][0]["parts"]
    source = next(part["source"] for part in parts if part["kind"] == "instructions")
    assert (source["file"], source["line"]) == ("job.py", 27)


def test_a_typed_answer_goes_with_tools(agtrace, tmp_path, store):
    (tmp_path / "typed.py").write_text(TYPED)
    names = [name for name in default_adapter_names() if not name.startswith("smolagents")]
    succeeded(agtrace("record", *names, "--task", "typed.py"))
    for name in names:
        sample = only_sample(store, name)
        assert (name, sample.answer, sample.tool_calls) == (name, {"carrier": "example", "days": 3}, 1)
    assert correct(agtrace, "base") == 1


def test_a_stored_run_runs_only_the_files_that_are_named(agtrace, job, tmp_path):
    (tmp_path / "lean.py").write_text(ADAPTER)
    succeeded(agtrace("record", "minagent", "lean.py", "--task", "job.py"))
    (tmp_path / "ran").unlink()
    assert correct(agtrace, "lean") == 1
    for command in ("ls", "diff lean minagent", "report lean minagent"):
        succeeded(agtrace(*command.split()))
    options = advised(agtrace("replay", "lean"))
    assert options == ["--task", "job.py", "--adapter", "lean.py"] and not (tmp_path / "ran").exists()
    succeeded(agtrace("replay", "lean", *options))

    job.write_text(JOB.replace("never guess", "never, ever guess"))
    assert agtrace("replay", "lean", *options).returncode == 1
    succeeded(agtrace("replay", "lean", *options, "--drift", "edited"))
    (tmp_path / "cassettes/lean/job/scores/latest.json").unlink()
    assert correct(agtrace, "lean", *advised(agtrace("score", "lean"))) == 1


def test_an_edit_neither_mixes_a_paid_run_nor_buys_it_again(agtrace, record, paid, job):
    succeeded(record("minagent", "--task", job))
    job.write_text(JOB.replace('"] in answer', '"] not in answer'))
    assert "nothing is spent" in succeeded(record("minagent", "--task", job)).stderr
    assert correct(agtrace, "minagent") == 0
    job.write_text(JOB.replace('"carrier": "DHL"', '"carrier": "UPS"'))
    refused = record("minagent", "--task", job, "--repeats", 2)
    assert refused.returncode == 2 and "task_code changed" in refused.stderr and len(paid.requests) == 1


ROWS = 'import agtrace\nTASK = agtrace.Task(samples=[{"input": q, "target": "DHL"} for q in %r])'
QUESTIONS = ["Who brings the kettle?", "Who brings the pans?"]


def drift_of(agtrace, *arguments):
    """Return the drift's messages, and how many more input tokens it has than `base`."""
    said = succeeded(agtrace("replay", "base", *arguments, "--drift", "change")).stderr
    return said, library.diff("change", "base").tokens


def test_a_replay_sends_the_samples_that_the_task_file_has_today(agtrace, job, store):
    job.write_text(ROWS % QUESTIONS)
    succeeded(agtrace("record", "base", "--task", job))

    job.write_text(ROWS % [f"{question} Be brief." for question in QUESTIONS])
    assert agtrace("replay", "base", "--task", job).returncode == 1
    assert drift_of(agtrace, "--task", job)[1] == 6

    job.write_text(ROWS % ["Is it raining?", *QUESTIONS])
    said, tokens = drift_of(agtrace, "--task", job)
    assert ("lacks 1 of the task's samples" in said, tokens) == (True, 0)

    job.write_text(ROWS % QUESTIONS[1:])
    succeeded(agtrace("replay", "base", "--task", job))
    refused = agtrace("replay", "base", "--task", job, "--drift", "change")
    assert ("'1' of 'base' is no longer in the task" in refused.stderr, store.names()) == (True, ["base"])


def test_a_drift_sends_todays_template_around_the_questions(agtrace, tmp_path, store):
    (tmp_path / "rows.csv").write_text("input\nWho brings it?\n")
    (template := tmp_path / "prompt.txt").write_text("{input}")
    succeeded(agtrace("record", "base", "--task", "custom", "--data", "rows.csv", "--prompt", template))
    template.write_text("{input} Be brief.")
    assert drift_of(agtrace)[1] == 3
    succeeded(agtrace("replay", "base"))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    succeeded(run_agtrace("replay", "base", "--drift", "afar", cwd=elsewhere))
    assert library.diff("afar", "base").tokens == 3
    template.unlink()
    said, tokens = drift_of(agtrace)
    assert ("as they were recorded" in said, tokens) == (True, 0)


def test_a_corrected_target_is_scored_without_a_new_recording(agtrace, record, job):
    questions = [*QUESTIONS, "Who brings AKIAZK8QM2XV7LP4RT9W?"]
    job.write_text(ROWS.replace("DHL", "UPS") % questions)
    succeeded(record("base", "minagent", "--task", job))
    assert correct(agtrace, "base") == 0
    job.write_text(ROWS % [questions[1], questions[0], questions[2], "Is it raining?"])
    assert correct(agtrace, "base", "--task", job) == 1
    assert "different versions of their task file" in agtrace("score", "base", "minagent").stderr


def test_an_edit_to_the_data_does_not_mix_a_paid_run(record, paid, job, tmp_path):
    (tmp_path / "carrier.txt").write_text("DHL")
    job.write_text(JOB.replace('"carrier": "DHL"', '"carrier": pathlib.Path("carrier.txt").read_text()'))
    paid.script = Script("DHL", [("lookup_order", {"order_id": "A17"})])
    succeeded(record("minagent", "--task", job))
    (tmp_path / "carrier.txt").write_text("UPS")
    refused = record("minagent", "--task", job, "--repeats", 2)
    assert refused.returncode == 2 and "carrier.txt, which changed" in refused.stderr
    assert len(paid.requests) == 2
    (tmp_path / "carrier.txt").write_text("DHL")
    succeeded(record("minagent", "--task", job, "--repeats", 2))
    assert len(paid.requests) == 4


def test_a_mistake_in_a_tool_or_an_adapter_costs_nothing(record, paid, job, tmp_path):
    (tmp_path / "lean.py").write_text(ADAPTER.replace("job.tools", "job.tool"))
    assert "lean.py:6: AttributeError" in record("base", "lean.py", "--task", job).stderr
    job.write_text(JOB.replace('"id": order_id', '"id": order'))
    result = record("minagent", "--task", job)
    assert (result.returncode, paid.requests) == (2, []) and "job.py:8: NameError" in result.stderr


def test_a_program_in_place_of_an_adapter_is_not_run(agtrace, tmp_path):
    (tmp_path / "app.py").write_text("open('ran', 'w')")
    assert "put `--` before" in agtrace("record", "app.py").stderr and not (tmp_path / "ran").exists()


def test_several_models_share_an_estimate_and_a_limit_and_buy_nothing_twice(record, paid, store):
    succeeded(record("minagent", "--task", "prompt"))
    grid = ("base", "minagent", "--task", "prompt", "--model", "gpt-4.1-mini")
    stopped = record(*grid, "--max-cost", 1e-9)
    assert stopped.stderr.count("Estimate") == 1 and "3 calls" in stopped.stderr
    assert (stopped.returncode, len(paid.requests)) == (1, 2)
    assert "Model gpt-4.1-mini" in succeeded(record(*grid)).stdout
    assert sorted(request["model"] for request in paid.requests) == [MODEL] * 2 + ["gpt-4.1-mini"] * 2
    assert store.names() == [f"base@{MODEL}", "base@gpt-4.1-mini", "minagent", "minagent@gpt-4.1-mini"]
    assert "nothing is spent" in record("base", "--task", "prompt").stderr


def test_an_mcp_servers_tools_are_recorded_and_replayed(agtrace, tmp_path, store):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "depot.py").write_text(
        f"import agtrace\nTASK = agtrace.Task(tools=[agtrace.McpServer([{sys.executable!r}, 'server.py'])],"
        "samples=[{'input': 'Where?', 'order_id': 'A17'}])"
    )
    succeeded(agtrace("record", "smolagents", "openai-agents", "--task", "depot.py"))
    for name in ("smolagents", "openai-agents"):
        assert only_sample(store, name).given["tool_result"] == ["A17 is in [1], of 5"]
    succeeded(agtrace("replay", "smolagents", "--task", "depot.py"))


def test_an_mcp_server_at_a_url_is_replayed_without_it(agtrace, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    code = SERVER.replace("run()", f"run('streamable-http', host='127.0.0.1', port={port})")
    (tmp_path / "depot.py").write_text(
        f"import agtrace\nTASK = agtrace.Task(tools=[agtrace.McpServer('http://127.0.0.1:{port}/mcp')],"
        "samples=[{'input': 'Where?'}])"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as server:
        try:
            assert any(b"running on" in line for line in server.stderr)
            succeeded(agtrace("record", "minagent", "--task", "depot.py"))
        finally:
            server.kill()
    succeeded(agtrace("replay", "minagent", "--task", "depot.py"))
