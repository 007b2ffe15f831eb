"""Each installed framework, on each of its APIs, does what its adapter declares and nothing else."""

import pytest
from pydantic import BaseModel

from agtrace.adapters.protocol import MAX_STEPS, Job, StepLimitError, Turn, UnsupportedError
from agtrace.adapters.registry import get_adapter
from agtrace.adapters.support import FrameworkSupport
from agtrace.runner.scripted.moves import TypedScript
from agtrace.runner.scripted.server import refusal
from agtrace.task_support.protocol import Script
from tests.adapters.asking import ask, installed_frameworks
from tests.runner.paid_model import KEY, PaidModel

pytestmark = pytest.mark.filterwarnings("ignore")  # the frameworks' own
every_api = pytest.mark.parametrize(
    ("framework", "api"), [(name, api) for name in installed_frameworks() for api in get_adapter(name).apis]
)

DROPPED = {("pydantic-ai", api): ("temperature", "top_p") for api in ("anthropic", "gemini")}
"""What a framework leaves out because it expects the provider to refuse or ignore it. A run reports these."""


class Place(BaseModel):
    city: str
    altitude: int


def shout(word: str) -> str:
    """Say a word loudly.

    Args:
        word: The word.
    """
    return f"{word.upper()}!"


def shouts(number):
    return [("shout", {"word": f"word{step}"}) for step in range(number)]


def dropped_by(framework, api):
    declared = (each.feature for each in get_adapter(framework).limitations_on(api) if each.dropped)
    return {*DROPPED.get((framework, api), ()), *declared}


def is_refused(framework, api, feature, job):
    """Whether the feature is declared to be lacking. If it is, the job must end so before any request."""
    support = FrameworkSupport(framework, get_adapter(framework)).supports(feature, api)
    if support != "no" or feature in dropped_by(framework, api):
        return False
    with PaidModel() as model, pytest.raises(UnsupportedError):
        ask(framework, model, job, api=api)
    assert model.requests == []
    return True


@pytest.mark.parametrize("framework", installed_frameworks())
def test_every_built_in_adapter_declares_its_limitations(framework):
    assert get_adapter(framework).limitations is not None


@every_api
def test_two_rounds_of_tools_end_in_the_models_answer(framework, api):
    job = Job("Go", tools=[shout], max_steps=3)
    if not is_refused(framework, api, "tools", job):
        with PaidModel(Script("Done", shouts(2))) as model:
            assert ask(framework, model, job, api=api) == "Done"
        assert ([call.api for call in model.calls], set(model.keys)) == ([api] * 3, {KEY})
        seen = model.requests[1:] if model.calls[2].prompt.continues else model.requests[2]
        assert "WORD0!" in str(seen) and "WORD1!" in str(seen)


@every_api
def test_instructions_and_history_arrive_whole_and_in_order(framework, api):
    turns = [Turn("user", "I live in Trieste."), Turn("assistant", "Noted, thanks.")]
    job = Job("Where do I live?", "Answer in one word.", turns)
    if not is_refused(framework, api, "history", job):
        with PaidModel() as model:
            assert ask(framework, model, job, api=api) == "Paris"
        expected = [("instructions", job.instructions), *((t["role"], t["content"]) for t in job.turns())]
        (call,) = model.calls
        assert [(p.kind, text) for p in call.pieces for _, text in expected if text in p.text] == expected


@every_api
@pytest.mark.parametrize("tools", [[], [shout]], ids=["alone", "with-tools"])
def test_a_typed_answer_comes_back(framework, api, tools):
    job = Job("Where?", tools=tools, output_schema=Place)
    if not is_refused(framework, api, "output_schema", job):
        with PaidModel(TypedScript('{"city": "Quito", "altitude": 2850}', shouts(len(tools)))) as model:
            assert ask(framework, model, job, api=api) == {"city": "Quito", "altitude": 2850}
        assert "altitude" in str(model.requests[-1])


@every_api
@pytest.mark.parametrize(
    "sampling", [{"temperature": 0.0, "max_tokens": 77}, {"top_p": 0.5}, {"seed": 7}], ids=str
)
def test_sampling_settings_reach_the_wire(framework, api, sampling):
    job = Job("Hello", sampling=sampling)
    if not any(is_refused(framework, api, name, job) for name in sampling):
        with PaidModel() as model:
            ask(framework, model, job, api=api)
        dropped = dropped_by(framework, api)
        expected = {name: None if name in dropped else value for name, value in sampling.items()}
        assert {name: model.calls[0].settings.get(name) for name in sampling} == expected


@every_api
def test_the_step_limit_is_the_most_calls_for_one_answer(framework, api):
    job = Job("Go", tools=[shout], max_steps=2)
    if not is_refused(framework, api, "max_steps", job):
        with PaidModel(Script("Late", shouts(2))) as model, pytest.raises(RuntimeError) as raised:
            ask(framework, model, job, api=api)
        assert (len(model.requests), str(raised.value)) == (2, str(StepLimitError()))


@pytest.mark.parametrize("framework", installed_frameworks())
def test_with_no_step_limit_every_framework_gets_the_same(framework):
    with (
        PaidModel(Script("Late", shouts(MAX_STEPS))) as model,
        pytest.raises(RuntimeError, match="step limit"),
    ):
        ask(framework, model, Job("Go", tools=[shout]))
    assert len(model.requests) == MAX_STEPS


@every_api
def test_an_error_reply_is_raised_and_never_taken_for_the_answer(framework, api):
    with PaidModel() as model:
        model.interfere = lambda number, request: refusal(400, "The prompt is too long.")
        with pytest.raises(Exception, match=r"too long|400"):
            ask(framework, model, Job("Hello"), api=api)


@every_api
def test_a_model_that_no_framework_has_heard_of_works(framework, api):
    if (framework, api) == ("crewai", "gemini"):
        pytest.skip("CrewAI has such a model write its tool calls as prose, which the scripted model cannot")
    with PaidModel(Script("Done", shouts(1))) as model:
        assert ask(framework, model, Job("Go", tools=[shout]), name="tiny-model", api=api) == "Done"
    assert model.calls[0].model == "tiny-model"
