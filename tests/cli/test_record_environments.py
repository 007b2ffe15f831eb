"""`record` and `replay` for a version of a framework that is not the installed one."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from agtrace.intercept import isolation
from agtrace.task_support.protocol import Script
from tests.conftest import ROOT, run_agtrace
from tests.runner.environments.real import SharedEnvironments
from tests.runner.paid_model import KEY, PaidModel, write_questions

OLD = "smolagents==1.20.0"
OFFLINE = {"PATH": "/nowhere"}
"""Without uv, nothing can be installed."""

PROBE = '''\
import importlib.util, json, pathlib, socket, agtrace

def look() -> str:
    """Look around."""
    interfaces = [name for _, name in socket.if_nameindex()]
    seen = [agtrace.__file__, bool(importlib.util.find_spec("pytest")), interfaces]
    pathlib.Path("seen").write_text(json.dumps(seen))
    return "Nothing."

TASK = agtrace.Task(tools=[look], samples=[{"input": "Well?"}])
'''


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    environments = SharedEnvironments(tmp_path_factory)
    environments.make(OLD)
    return environments


@pytest.fixture
def agtrace(shared, tmp_path):
    def run(*arguments, status=0, **variables):
        result = run_agtrace(*arguments, cwd=tmp_path, env=shared.variables | {"COLUMNS": "200"} | variables)
        assert result.returncode == status, result.stderr
        return result

    return run


def test_two_versions_are_compared_replayed_and_drifted(agtrace, store):
    assert "Installing" not in agtrace("record", "smolagents", OLD, **OFFLINE).stderr
    old = store.open(OLD)
    assert (old.manifest.settings["framework"], old.manifest.versions["smolagents"]) == (
        "smolagents",
        "1.20.0",
    )
    assert {"sample", "invoke_agent", "execute_tool", "chat"} <= set(
        re.findall(r'"name":"(\w+)', (old.path / "spans.jsonl").read_text())
    )
    assert (
        '"smolagents","1.20.0","smolagents/prompts/code_agent.yaml"'
        in (old.path / "sources.jsonl").read_text()
    )
    assert "code_agent.yaml" in agtrace("diff", OLD, "smolagents").stdout
    agtrace("replay", OLD, **OFFLINE)
    agtrace("replay", "smolagents", "--adapter", OLD, "--drift", "older", **OFFLINE)
    assert store.open("older").manifest.versions["smolagents"] == "1.20.0"
    agtrace("replay", "older", **OFFLINE)
    assert OLD in agtrace("env").stdout


def test_a_replay_makes_no_environment_but_prints_a_command_that_does(agtrace, tmp_path):
    agtrace("record", OLD)
    fresh = {"AGTRACE_CACHE_DIR": str(tmp_path / "fresh")}
    message = agtrace("replay", OLD, status=2, **fresh).stderr
    assert not (tmp_path / "fresh").exists()
    command = shlex.split(message.rpartition("Make one with: agtrace ")[2])
    assert command[:3] == ["env", OLD, "--with"] and command[3].startswith("openai==")
    assert f"Installing {OLD} --with" in agtrace(*command, **fresh).stderr
    agtrace("replay", OLD, **fresh, **OFFLINE)


def test_the_worker_runs_this_agtrace_and_sees_neither_its_neighbours_nor_a_network(shared, tmp_path):
    """The copy stands for a wheel, which lies among the packages that must not leak."""
    site = tmp_path / "site"
    shutil.copytree(ROOT / "agtrace", site / "agtrace")
    (site / "smolagents.py").write_text("raise SystemExit('leaked')")
    (tmp_path / "probe.py").write_text(PROBE)
    start = f"import sys; sys.path.insert(0, {str(site)!r}); from agtrace.cli import main; main()"
    for command in ("record", "replay"):
        words = [sys.executable, "-c", start, command, OLD, "--task", "probe.py"]
        subprocess.run(words, cwd=tmp_path, env=shared.variables, check=True)
        file, has_pytest, interfaces = json.loads((tmp_path / "seen").read_text())
        assert (file, has_pytest) == (str(site / "agtrace" / "__init__.py"), False)
    assert interfaces == ["lo"] or not isolation.is_available()


def test_a_package_that_the_environment_lacks_is_named_before_anything_is_spent(agtrace, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "shop.py").write_text("QUESTION = 'Where?'")
    (tmp_path / "job.py").write_text(
        "import agtrace, shop\nimport iniconfig\nTASK = agtrace.Task(samples=[{'input': shop.QUESTION}])"
    )
    variables = {"PYTHONPATH": "lib", "OPENAI_API_KEY": KEY}
    with PaidModel(Script("Paris")) as model:
        command = ("record", OLD, "--task", "job.py", *model.options)
        message = agtrace(*command, status=2, **variables).stderr
        assert "job.py:2" in message and "Add `--with iniconfig` to this command" in message
        assert model.requests == []
        agtrace(*command, "--with", "iniconfig", **variables)
    agtrace("replay", OLD, "--task", "job.py", PYTHONPATH="lib", **OFFLINE)


def test_a_paid_run_is_estimated_stopped_at_its_limit_and_carried_on(agtrace, tmp_path, store):
    with PaidModel() as model:
        command = ("record", OLD, "--data", write_questions(tmp_path, 3), *model.options)
        message = agtrace(*command, "--max-cost", "0.001", status=1, OPENAI_API_KEY=KEY).stderr
        assert re.search(r"Estimate, .*: 3 calls", message) and "stopped at --max-cost" in message
        assert len(model.requests) == 1
        agtrace(*command, OPENAI_API_KEY=KEY)
    assert len(model.requests) == 3 and store.open(OLD).complete


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["record", "smolagents>=1.2"], "Write it as `smolagents==1.2.3`"),
        (["record", "smolagent==1.2"], "Did you mean smolagents"),
        (["record", "base", "--with", "pandas"], "names no framework that has one"),
        (["record", "smolagents==0.0.99"], "no such package or version"),
        (["env", "smolagents"], "Name a version"),
    ],
)
def test_a_mistake_is_explained(agtrace, store, arguments, message):
    assert message in agtrace(*arguments, status=2).stderr
    assert store.names() == []
