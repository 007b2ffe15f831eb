"""What real frameworks add or drop on Claude is named in a diff, with the line that wrote it."""

import json

import pytest

from tests.conftest import run_agtrace

TASK = """\
import agtrace

def find_order(order_id: str) -> str:
    "Find an order."
    return "Sent by DHL."

TASK = agtrace.Task(instructions="You work for a shop.", tools=[find_order], samples=[{"input": "A17?"}])
"""


@pytest.fixture(scope="module")
def diff_with_base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claude")
    (folder / "shop.py").write_text(TASK)
    options = ("--task", "shop.py", "--api", "anthropic", "--temperature", "0")
    run_agtrace("record", "base", "agno", "pydantic-ai", *options, cwd=folder, check=True)
    return lambda name: json.loads(run_agtrace("diff", name, "base", "--json", cwd=folder).stdout)


@pytest.mark.parametrize(
    ("framework", "file", "advice"),
    [
        ("agno", "agno/models/anthropic/claude.py", "get_system_message_for_model"),
        ("pydantic-ai", "pydantic_ai/_framing.py", "framing_announcement"),
    ],
)
def test_a_prompt_that_only_claude_gets_is_blamed_with_its_advice(diff_with_base, framework, file, advice):
    found = diff_with_base(framework)
    cause = found["causes"][0]
    assert (cause["kind"], cause["origin"], cause["source"]["file"]) == ("instructions", "framework", file)
    assert advice in found["advice"]


def test_the_temperature_that_pydantic_ai_leaves_out_is_reported(diff_with_base):
    found = diff_with_base("pydantic-ai")
    assert found["a"]["dropped_settings"] == [{"name": "temperature", "asked": 0, "sent": None, "calls": 2}]
    assert found["b"]["dropped_settings"] == []
