"""What the real frameworks do. Nothing here is written into agtrace: it is found on the wire."""

import contextlib
import json
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, ValidationError

from agtrace.adapters.protocol import Job, StepLimitError, UnsupportedError
from agtrace.runner.scripted.server import ScriptedModel, refusal
from agtrace.task_support.protocol import Script
from tests.adapters.asking import ask, input_tokens, installed_frameworks, solve
from tests.runner.paid_model import KEY, PaidModel

pytestmark = pytest.mark.filterwarnings("ignore")  # the frameworks' own
every_framework = pytest.mark.parametrize("framework", installed_frameworks())


def lookup(word: str) -> str:
    """Look a word up.

    Args:
        word: The word.
    """
    raise LookupError(f"no entry for {word}")


@pytest.mark.parametrize("framework", ["minagent", "langgraph", "pydantic-ai", "agno", "openai-agents"])
def test_most_frameworks_cost_what_the_sdk_costs_on_one_question(framework):
    assert input_tokens(framework, "prompt") == input_tokens("base", "prompt")


def test_autogen_costs_slightly_more_and_smolagents_many_times_more():
    base = input_tokens("base", "prompt")
    assert base < input_tokens("autogen", "prompt") < base + 50
    assert input_tokens("smolagents", "prompt") > input_tokens("smolagents-toolcalling", "prompt") > 20 * base


def test_the_code_agent_sends_no_tool_schema():
    score, model = solve("smolagents", "search")
    assert score == 1
    assert ["tools" in request for request in model.requests] == [False, False]


@every_framework
def test_sudoku_is_solved_turn_by_turn_on_prefilled_rules(framework):
    score, model = solve(framework, "sudoku")
    assert score == 1
    assert [sum(piece.kind == "assistant" for piece in call.pieces) for call in model.calls] == [
        1,
        2,
        3,
        4,
        5,
    ]


@pytest.mark.parametrize(
    ("instructions", "reply", "answer"),
    [
        (None, "Paris.\n\nTERMINATE", "Paris."),
        (None, "Paris **TERMINATE**.\n", "Paris"),
        (None, "TERMINATE", ""),
        (None, "TERMINATE the lease", "TERMINATE the lease"),
        (None, "EXTERMINATE", "EXTERMINATE"),
        ("Say KEEP or TERMINATE.", "TERMINATE", "TERMINATE"),
    ],
)
def test_the_closing_word_that_autogen_asks_for_is_no_part_of_the_answer(instructions, reply, answer):
    with PaidModel(Script(reply)) as model:
        assert ask("autogen", model, Job("Well?", instructions)) == answer


@pytest.mark.parametrize(
    ("framework", "max_steps", "calls"),
    [("autogen", 3, 1), ("smolagents", 3, 4), ("openai-agents", None, 10), ("pydantic-ai", None, 22)],
)
def test_the_first_revision_asks_as_often_as_it_did(framework, max_steps, calls):
    def echo(word: str) -> str:
        """Say a word back.

        Args:
            word: The word.
        """
        return word

    script = Script("Late", [("echo", {"word": str(step)}) for step in range(21)])
    with PaidModel(script) as model, contextlib.suppress(StepLimitError):
        ask(framework, model, Job("Go", tools=[echo], max_steps=max_steps, revision=1))
    assert len(model.requests) == calls


def test_autogen_at_its_first_revision_keeps_the_closing_word():
    with PaidModel(Script("Paris TERMINATE")) as model:
        assert ask("autogen", model, Job("Well?", revision=1)) == "Paris TERMINATE"


def page(number: int = 1) -> str:
    """Return a page.

    Args:
        number: Which page.
    """
    return "Blank."


class Place(BaseModel):
    city: str


@pytest.mark.parametrize(
    ("framework", "api", "name", "job", "reason"),
    [
        ("langgraph", "chat", "gpt-5-codex", Job("Hi", sampling={"seed": 7}), "takes no seed"),
        ("autogen", "chat", None, Job("Hi", tools=[page], output_schema=Place), "optional argument"),
        *(
            (framework, "anthropic", "claude-opus-4-7", Job("Hi", sampling={setting: 0.5}), f"`{setting}`")
            for framework, setting in (("openai-agents", "temperature"), ("smolagents", "top_p"))
        ),
    ],
)
def test_what_a_framework_refuses_for_one_model_or_job_is_unsupported(framework, api, name, job, reason):
    with PaidModel() as model, pytest.raises(UnsupportedError, match=reason):
        ask(framework, model, job, name=name, api=api)
    assert model.requests == []


@pytest.mark.parametrize("framework", ["agno", "openai-agents"])
def test_tools_with_a_schema_are_unsupported_where_gemini_refuses_them(framework):
    message = "Function calling with a response mime type: 'application/json' is unsupported"
    with PaidModel() as model, pytest.raises(UnsupportedError, match="Gemini 3"):
        model.interfere = lambda number, request: refusal(400, message)
        ask(framework, model, Job("Hi", tools=[page], output_schema=Place), "gemini-2.5-flash", "gemini")


def test_another_failure_of_such_a_job_is_not_called_unsupported():
    with PaidModel() as model:
        model.interfere = lambda number, request: refusal(400, "The prompt is too long.")
        with pytest.raises(Exception, match="too long"):
            ask("langgraph", model, Job("Hi", sampling={"seed": 7}))


@pytest.mark.parametrize("framework", ["base", "minagent"])
def test_a_tool_error_goes_back_to_the_model(framework):
    with PaidModel(Script("Sorry", [("lookup", {"word": "zyx"})])) as model:
        assert ask(framework, model, Job("Define zyx", tools=[lookup])) == "Sorry"
    assert model.requests[1]["messages"][-1]["content"] == "LookupError('no entry for zyx')"


def test_agno_text_that_does_not_fit_the_schema_is_a_failure():
    with PaidModel(Script("no JSON here")) as model, pytest.raises(ValidationError):
        ask("agno", model, Job("Where?", output_schema=Place))


def test_langchain_sends_to_a_base_url_what_it_would_send_to_openai(monkeypatch):
    import httpx2
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    with PaidModel() as model:
        ask("langgraph", model, Job("Hello"))
        sent = []

        def answer_in_place_of_openai(transport, request):
            sent.append((request.url.host, json.loads(request.content)))
            reply = ScriptedModel.respond(model, request.url.path, KEY, request.content)
            return httpx2.Response(200, headers=reply.headers, content=b"".join(reply.chunks))

        monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", answer_in_place_of_openai)
        create_agent(ChatOpenAI(model=model.requests[0]["model"], api_key=KEY)).invoke({"messages": "Hello"})
    assert sent == [("api.openai.com", model.requests[0])]


@every_framework
def test_the_two_stage_benchmark_is_searched_step_by_step_and_passed(framework):
    score, model = solve(framework, "travelplanner-two-stage")
    assert (score, len(model.calls)) == (1, 8)


@every_framework
def test_an_argument_may_have_bounds_and_a_description_in_its_hint(framework):
    amounts = []

    def refund(amount: Annotated[float, Field(gt=0, description="In whole dollars")]) -> str:
        """Refund an order."""
        amounts.append(amount)
        return "Done."

    with PaidModel(Script("Refunded.", [("refund", {"amount": 2.5})])) as model:
        assert ask(framework, model, Job("Refund it.", tools=[refund])) == "Refunded."
    assert amounts == [2.5]
