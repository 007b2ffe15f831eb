"""These runs were made by 0.1.0 with `record autogen smolagents --max-steps 1`."""

import json
import shutil
from importlib.metadata import version

import pytest

from tests.released.user import HERE


@pytest.fixture(autouse=True)
def runs(project):
    shutil.copytree(HERE / "adapter_runs", project.store, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("name", "package"), [("autogen", "autogen-agentchat"), ("smolagents", "smolagents")]
)
def test_a_run_replays_as_its_adapter_then_behaved(project, name, package):
    recorded = json.loads((project.store / name / "search/run.json").read_bytes())["versions"]
    project.agtrace(
        f"replay {name}" if recorded[package] == version(package) else f"replay {name} --drift new"
    )


@pytest.mark.parametrize("command", ["diff smolagents base", "diff smolagents base --json", "ls --json"])
def test_the_advice_that_broke_the_agent_is_not_shown(project, command):
    assert "EMPTY_PROMPT_TEMPLATES" in (project.store / "smolagents/search/run.json").read_text()
    assert "EMPTY_PROMPT_TEMPLATES" not in project.output(command)
