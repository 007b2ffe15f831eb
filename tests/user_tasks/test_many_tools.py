"""The scripted model calls every tool of a user's task, however many there are."""

import dataclasses

import pytest

from agtrace.adapters.protocol import Job
from agtrace.task_registry import get_task
from tests.adapters.asking import ask
from tests.runner.paid_model import PaidModel

pytestmark = pytest.mark.filterwarnings("ignore")  # the frameworks' own

TASK = """\
import agtrace

def numbered(number):
    def tool(word: str):
        return f"<{number}>"
    tool.__name__ = f"tool_{number}"
    return tool

TASK = agtrace.Task(tools=[*map(numbered, range(30))], samples=[{"input": "Go", "target": "Done"}])
"""


@pytest.mark.parametrize(
    ("framework", "api", "max_steps", "calls"),
    [
        *[("base", api, None, 9) for api in ("chat", "responses", "anthropic", "gemini")],
        ("base", "chat", 2, 2),
        ("smolagents", "chat", None, 9),
        ("smolagents-toolcalling", "chat", None, 9),
    ],
)
def test_thirty_tools_are_all_called_within_the_step_limit(tmp_path, framework, api, max_steps, calls):
    (tmp_path / "many.py").write_text(TASK)
    task = get_task(tmp_path / "many.py")
    (sample,) = task.samples({}, scripted=True)
    with PaidModel() as model:

        def scripted(job: Job):
            job = dataclasses.replace(job, max_steps=max_steps)
            model.script = task.script(sample, job)
            return ask(framework, model, job, api=api)

        assert task.solve(sample, scripted) == "Done"
    assert len(model.requests) == calls
    assert [number for number in range(30) if f"<{number}>" not in str(model.requests[-1])] == []
