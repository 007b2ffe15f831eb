"""The frameworks that need an environment of their own, each in a real one."""

import json
import os
import socket
import subprocess
import sys

import pytest

from agtrace.adapters.registry import adapter_names, default_adapter_names, get_adapter
from agtrace.runner.environments.installed import PythonEnvironment
from tests.conftest import ROOT, run_agtrace
from tests.runner.environments.real import SharedEnvironments

every_framework = pytest.mark.parametrize(
    "framework", sorted({*adapter_names()} - {*default_adapter_names()})
)
WITH_PYTEST = ("--with", "pytest", "--with", "hypothesis")
"""Every test here asks for this, so that each framework is installed and compiled only once."""

HIDDEN_TEXT = {
    "agent-framework": None,
    "crewai": ("instructions", "crewai/translations/en.json"),
    "google-adk": ("instructions", "google/adk/"),
    "strands": ("tool_schema", "strands/tools/structured_output/"),
}
SERVER = '''\
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("depot")

@server.tool()
def find_parcel(order_id: str) -> str:
    """Find a parcel."""
    return f"{order_id} is in Lyon"

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''
TASK = """\
import pathlib, sys, typing, agtrace, pydantic

class Reply(pydantic.BaseModel):
    city: str = pydantic.Field(description="Where the parcel was last seen.")

class Address(pydantic.BaseModel):
    street: str

def redirect(to: Address, speed: typing.Literal["slow", "fast"] = "slow", notes: list[str] | None = None):
    return [to.street, speed, pathlib.Path.home().name]

def cancel():
    raise KeyError("too late")

TASK = agtrace.Task(
    instructions="You answer questions about parcels.",
    tools=[agtrace.McpServer([sys.executable, "server.py"]), redirect, cancel],
    output_schema=Reply,
    samples=[{"input": f"Where is parcel {n}?", "target": "Lyon", "order_id": f"A{n}"} for n in range(2)],
    score=lambda answer, sample: answer["city"] == sample["target"],
)
"""


@pytest.fixture
def shared(tmp_path_factory):
    return SharedEnvironments(tmp_path_factory)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def agtrace(shared, home, tmp_path):
    def run(*arguments):
        result = run_agtrace(*arguments, cwd=tmp_path, env=shared.variables | {"HOME": str(home)})
        assert result.returncode == 0, result.stderr
        return result

    return run


@every_framework
def test_it_passes_the_tests_of_every_adapter_and_of_its_advice(framework, shared, home):
    python = PythonEnvironment(shared.make(framework, *WITH_PYTEST)).python
    files = [f"tests/adapters/test_{name}.py" for name in ("every_api", "advice", "frameworks")]
    result = subprocess.run(
        [python, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "-k", framework, *files],
        cwd=ROOT,
        env={
            **os.environ,
            **get_adapter(framework).environment,
            "HOME": str(home),
            "XDG_DATA_HOME": str(home),
        },
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr  # it is 5 if no test was found


@every_framework
def test_a_task_file_is_recorded_blamed_and_replayed(framework, agtrace, shared, home, tmp_path, store):
    shared.make(framework, *WITH_PYTEST)
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "depot.py").write_text(TASK)
    options = ("--task", "depot.py", "--api", "chat", "--concurrency", "2")
    agtrace("record", framework, "base", *WITH_PYTEST, *options)
    run = store.open(framework)
    assert [(sample.answer, sample.gaps) for sample in run.samples.values()] == [({"city": "Lyon"}, [])] * 2
    found, redirected, error = run.samples["1-0"].given["tool_result"]
    assert found == "A0 is in Lyon" and json.loads(redirected)[1:] == ["slow", "home"] and "too late" in error
    assert ("agtrace.native" in (run.path / "spans.jsonl").read_text()) == bool(
        get_adapter(framework).tracers
    )

    diff = json.loads(agtrace("diff", framework, "base", "--json").stdout)
    blamed = [(cause["kind"], cause["source"]["file"]) for cause in diff["causes"] if cause["source"]]
    if hidden := HIDDEN_TEXT[framework]:
        assert any(kind == hidden[0] and file.startswith(hidden[1]) for kind, file in blamed), blamed
    else:
        assert "instructions" not in [cause["kind"] for cause in diff["causes"]]

    agtrace("replay", framework, "--task", "depot.py")
    assert list(home.iterdir()) == []
    assert {path.name for path in tmp_path.iterdir()} == {"cassettes", "depot.py", "home", "server.py"}


def test_version_1_of_mcp_reaches_a_server_at_a_url(agtrace, shared, tmp_path):
    framework = ("smolagents==1.20.0", "--with", "mcp<2")
    assert PythonEnvironment(shared.make(*framework)).meets(["mcp<2"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "depot.py").write_text(
        TASK.replace('[sys.executable, "server.py"]', repr(f"http://127.0.0.1:{port}/mcp"))
    )
    with subprocess.Popen([sys.executable, "-c", SERVER, str(port)], stderr=subprocess.PIPE) as server:
        try:
            assert any(b"running on" in line for line in server.stderr)
            agtrace("record", *framework, "--task", "depot.py", "--limit", "1")
        finally:
            server.kill()
    agtrace("replay", framework[0], "--task", "depot.py")


def test_a_conversation_that_the_server_keeps_is_counted_whole(agtrace, shared):
    shared.make("agent-framework", *WITH_PYTEST)
    agtrace("record", "agent-framework", "base", *WITH_PYTEST, "--api", "responses")
    diff = json.loads(agtrace("diff", "agent-framework", "base", "--json").stdout)
    assert "unexplained" not in str(diff["causes"]) and diff["multiple"] > 1


def test_crewai_pays_to_convert_a_typed_answer(agtrace, shared, tmp_path):
    shared.make("crewai", *WITH_PYTEST)
    (tmp_path / "job.py").write_text(
        "import agtrace\ndef look(): return 'Rain.'\n"
        "TASK = agtrace.Task(tools=[look], samples=[{'input': 'Well?'}], "
        "output_schema={'properties': {'sky': {'type': 'string'}}})"
    )
    agtrace("record", "crewai", "base", *WITH_PYTEST, "--task", "job.py")
    diff = json.loads(agtrace("diff", "crewai", "base", "--json").stdout)
    assert (diff["a"]["calls"], diff["b"]["calls"]) == (3, 2)


def test_the_advice_for_a_hidden_prompt_is_shown(agtrace, shared):
    shared.make("crewai", *WITH_PYTEST)
    agtrace("record", "crewai", "base", *WITH_PYTEST)
    diff = json.loads(agtrace("diff", "crewai", "base", "--json").stdout)
    assert get_adapter("crewai").advice[0].text in diff["advice"]
