"""Each piece of advice is followed here, with the code that it quotes, on an ordinary task."""

import dataclasses
import importlib.util
import inspect
import json
import re

import pytest
from pydantic import BaseModel

from agtrace.adapters.protocol import Job
from agtrace.adapters.registry import get_adapter
from agtrace.task_support.protocol import Script
from tests.adapters.asking import ask, installed_frameworks
from tests.runner.paid_model import PaidModel

pytestmark = pytest.mark.filterwarnings("ignore")

RULE = "You work for a shop. Sign every answer as Heron."
QUESTION = "Where is order A17?"
ANSWER = "It is in Lyon. Heron"


def find_order(order_id: str) -> str:
    """Find an order, and the parcel that it was sent in.

    Args:
        order_id: The number on the receipt.
    """
    return "Sent in parcel P204."


def track_parcel(parcel_id: str) -> str:
    """Say where a parcel was last seen.

    Args:
        parcel_id: The number on the label.
    """
    return "Last seen in Lyon."


for function in (find_order, track_parcel):
    function.__doc__ = inspect.getdoc(function)


class Reply(BaseModel):
    text: str


JOB = Job(QUESTION, RULE, tools=[find_order, track_parcel])
JOBS = {
    "Reply with TERMINATE": dataclasses.replace(JOB, prompt=f"{RULE} {QUESTION}", instructions=None),
    "final_result": dataclasses.replace(JOB, output_schema=Reply),
    "This StructuredOutputTool": dataclasses.replace(JOB, output_schema=Reply),
}
"""The job for advice on text that `JOB` does not bring about, by that text."""


class LiteralModel(PaidModel):
    """This model knows only what a request tells it: the tools, results, the rule and how to reply."""

    def __init__(self, typed):
        super().__init__()
        self._typed, self.interfere = typed, self._read

    def _read(self, number, request):
        call = self.calls[-1]
        text = "\n".join(piece.text for piece in call.pieces)
        can_act = call.prompt.tools or ("<code>" in text and "final_answer" in text)
        steps = [
            (tool.__name__, {name: value})
            for tool, name, value in ((find_order, "order_id", "A17"), (track_parcel, "parcel_id", "P204"))
            if can_act and all(words in text for words in (tool.__name__, name, value, *described(tool)))
        ]
        answer = ("It is in Lyon." if "Lyon" in text else "I cannot tell.") + " Heron" * (RULE in text)
        self.script = Script(json.dumps({"text": answer}) if self._typed else answer, steps)


def described(tool):
    lines = tool.__doc__.splitlines()
    return lines[0], lines[-1].partition(": ")[2]


def run(framework, api, job):
    with LiteralModel(typed=bool(job.output_schema)) as model:
        answer = ask(framework, model, job, api=api)
    return answer["text"] if job.output_schema else answer, model.calls


def change_agent(monkeypatch, target, keywords=lambda given: {}, then=lambda agent: None):
    """Make the adapter's agent with other keywords, and then do something to it."""
    module, name = target.rsplit(".", 1)
    make = getattr(importlib.import_module(module), name)

    def made(*arguments, **given):
        then(agent := make(*arguments, **given | keywords(given)))
        return agent

    monkeypatch.setattr(target, made)


def run_on_agent(target):
    return lambda monkeypatch, code: change_agent(
        monkeypatch, target, then=lambda agent: exec(code[0], {"agent": agent, "re": re})
    )


def follow_pydantic_ai(monkeypatch, code):
    from pydantic_ai import NativeOutput

    names = {"NativeOutput": NativeOutput, "Schema": Reply}
    change_agent(monkeypatch, "pydantic_ai.Agent", lambda given: eval(f"dict({code[0]})", names))


def follow_langgraph(monkeypatch, code):
    from langchain.agents import create_agent
    from langchain.tools import tool

    def create(model, tools, **options):
        return create_agent(model, [eval(code[0], {"tool": tool, "f": f}) for f in tools], **options)

    monkeypatch.setattr("langchain.agents.create_agent", create)


def follow_openai_agents(monkeypatch, code):
    def delete_titles(agent):
        for tool in agent.tools:
            schema = eval(code[1], {"tool": tool})
            for titled in (schema, *schema["properties"].values()):
                del titled[code[0]]

    change_agent(monkeypatch, "agents.Agent", then=delete_titles)


def pass_keywords(target):
    return lambda monkeypatch, code: change_agent(
        monkeypatch, target, lambda given: eval(f"dict({code[0]})", {"re": re})
    )


def follow_strands(monkeypatch, code):
    from strands.hooks import BeforeModelCallEvent

    names = {"BeforeModelCallEvent": BeforeModelCallEvent}
    change_agent(monkeypatch, "strands.Agent", then=lambda agent: exec(code[0], names | {"agent": agent}))


FOLLOW = {
    "crewai": pass_keywords("crewai.Agent"),
    "google-adk": pass_keywords("google.adk.agents.LlmAgent"),
    "strands": follow_strands,
    "agno": run_on_agent("agno.agent.Agent"),
    "autogen": pass_keywords("autogen_agentchat.agents.AssistantAgent"),
    "langgraph": follow_langgraph,
    "openai-agents": follow_openai_agents,
    "pydantic-ai": follow_pydantic_ai,
    "smolagents": run_on_agent("smolagents.CodeAgent"),
    "smolagents-toolcalling": run_on_agent("smolagents.ToolCallingAgent"),
}


def holds(call, advice):
    return any(piece.kind == advice.kind and advice.removes in piece.text for piece in call.pieces)


@pytest.mark.parametrize("framework", installed_frameworks())
def test_built_in_advice_says_where_it_applies(framework):
    advice = get_adapter(framework).advice
    assert not (advice and isinstance(advice, str))


@pytest.mark.parametrize(
    ("framework", "advice", "api"),
    [
        pytest.param(name, advice, api, id=f"{name}-{api}")
        for name in installed_frameworks()
        for advice in get_adapter(name).advice
        for api in getattr(advice, "saves", ())
    ],
)
def test_advice_keeps_the_agent_working_and_saves_what_it_states(monkeypatch, framework, advice, api):
    job = JOBS.get(advice.removes, JOB)
    answer, before = run(framework, api, job)
    FOLLOW[framework](monkeypatch, re.findall(r"`(.+?)`", advice.text))
    advised_answer, after = run(framework, api, job)

    assert (answer, len(before)) == (advised_answer, len(after)) == (ANSWER, 3)
    assert (holds(before[0], advice), holds(after[0], advice)) == (True, False)
    saved = sum(
        old.counted_input_tokens - new.counted_input_tokens for old, new in zip(before, after, strict=True)
    )
    is_estimate = api == "anthropic" and not importlib.util.find_spec("ctok")
    assert advice.saves[api] == pytest.approx(saved / 3, rel=0.3 if is_estimate else 0.01, abs=0.5)


def test_the_model_fails_the_task_if_the_prompt_loses_the_tools_and_the_instructions(monkeypatch):
    def replace_prompt(agent):
        agent.prompt_templates["system_prompt"] = "Write Python in <code>, and end with final_answer(text)."

    change_agent(monkeypatch, "smolagents.CodeAgent", then=replace_prompt)
    assert run("smolagents", "chat", JOB)[0] == "I cannot tell."
