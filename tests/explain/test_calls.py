import json

import pytest

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.run import Run
from agtrace.explain.parts import DESCRIBED
from agtrace.explain.run import ExplainedRun, RunReader
from tests.explain.runs import (
    ANSWER,
    QUESTION,
    RESULT,
    TEMPLATE,
    assistant,
    chat,
    count,
    program_run,
    search,
    system,
    task_run,
    tool,
    tool_call,
    tool_result,
    user,
    write_cassette,
)


def written(run, call=-1):
    parts = ExplainedRun(run).calls[call].parts
    return [(part.kind, part.origin, part.text) for part in parts if part.kind not in DESCRIBED]


def test_text_around_the_tasks_own_is_the_frameworks_wrapper(tmp_path):
    run = task_run(tmp_path, "run", {"s": [chat(user(f"New task: {QUESTION}\nBegin."))]})
    assert written(run) == [
        ("wrapper", "framework", "New task: "),
        ("user", "app", QUESTION),
        ("wrapper", "framework", "\nBegin."),
    ]
    (question,) = (part for part in ExplainedRun(run).calls[0].parts if part.kind == "user")
    assert question.tokens == count(QUESTION)


def test_a_template_is_one_part_naming_its_first_line_despite_its_gaps(tmp_path):
    prompt = "You are a careful agent.\n<code>\nYou may import math, re.\nNow begin the work."
    stretches = [
        ("You are a careful agent.", "frame", "frame/prompt.yaml", 2),
        ("<code>", "frame", "frame/agent.py", 80),
        ("You may import", "frame", "frame/prompt.yaml", 4),
        ("Now begin the work.", "frame", "frame/prompt.yaml", 9),
    ]
    run = task_run(tmp_path, "run", {"s": [chat(system(prompt))]}, sources={prompt: stretches})
    assert written(run) == [("instructions", "framework", prompt)]
    (part,) = (part for part in ExplainedRun(run).calls[0].parts if part.source)
    assert (part.source.package, part.source.file, part.source.line) == ("frame", "frame/prompt.yaml", 2)


def test_the_tasks_instructions_and_tool_descriptions_are_found_inside_a_template(tmp_path):
    given = {
        "instructions": ["Answer in Icelandic."],
        "tool_schema": ["search", "Search the web for a query."],
    }
    prompt = "Use web search. Tools: Search the web for a query. Also: Answer in Icelandic."
    assert written(task_run(tmp_path, "run", {"s": [chat(system(prompt))]}, given)) == [
        ("instructions", "framework", "Use web search. Tools: "),
        ("instructions", "app", "Search the web for a query."),
        ("instructions", "framework", " Also: "),
        ("instructions", "app", "Answer in Icelandic."),
    ]


def test_a_prompt_that_is_mostly_data_is_not_laid_to_its_template(tmp_path):
    prompt = f"Plan a trip from this: {TEMPLATE}"
    sources = {prompt: [("Plan a trip from this:", None, "task.py", 3)]}
    run = task_run(tmp_path, "run", {"s": [chat(user(prompt))]}, {"user": [prompt]}, sources)
    assert [(p.origin, p.source) for p in ExplainedRun(run).calls[0].parts if p.kind == "user"] == [
        ("app", None)
    ]


def test_a_short_tool_result_is_not_found_inside_other_words(tmp_path):
    run = task_run(
        tmp_path, "run", {"s": [chat(user("Call id: call_4\nObservation: 4"))]}, {"tool_result": ["4"]}
    )
    assert written(run) == [
        ("wrapper", "framework", "Call id: call_4\nObservation: "),
        ("tool_result", "tool", "4"),
    ]


def test_replies_and_tool_results_sent_back_as_text_keep_their_authors(tmp_path):
    call = tool_call(query="tallest building")
    retold = "Calling tools: [{'name': 'search', 'arguments': {'query': 'tallest building'}}]"
    exchanges = [chat(user(QUESTION), reply=call), chat(assistant(retold), user(f"Observation:\n{RESULT}"))]
    assert written(task_run(tmp_path, "run", {"s": exchanges})) == [
        ("wrapper", "framework", "Calling tools: [{'name': 'search', 'arguments': {'query': '"),
        ("assistant", "model", "tallest building"),
        ("wrapper", "framework", "'}}]"),
        ("wrapper", "framework", "Observation:\n"),
        ("tool_result", "tool", RESULT),
    ]


def test_a_reply_that_a_program_passes_on_is_the_models(tmp_path):
    exchanges = [chat(user(QUESTION), reply=ANSWER), chat(user(f"Is this right? {ANSWER}"))]
    run = program_run(tmp_path, "run", exchanges)
    assert written(run) == [("user", "unknown", "Is this right? "), ("assistant", "model", ANSWER)]


def test_a_tool_that_the_task_did_not_give_is_the_frameworks(tmp_path):
    run = task_run(tmp_path, "run", {"s": [chat(user(QUESTION), tools=[tool(), tool("finish", "End.")])]})
    parts = ExplainedRun(run).calls[0].parts
    assert {p.name: p.origin for p in parts if p.kind == "tool_schema"} == {
        "search": "app",
        "finish": "framework",
    }


def test_a_programs_message_is_split_by_its_sources_and_the_rest_is_unknown(tmp_path):
    prompt = "New task:\nSummarise this file: lorem ipsum dolor"
    stretches = [("New task:", "frame", "frame/agent.py", 7), ("Summarise this file:", None, "main.py", 3)]
    assert written(program_run(tmp_path, "run", [chat(user(prompt))], {prompt: stretches})) == [
        ("wrapper", "framework", "New task:\n"),
        ("user", "app", "Summarise this file:"),
        ("user", "unknown", " lorem ipsum dolor"),
    ]


def test_nothing_is_guessed_in_a_foreign_cassette(tmp_path):
    run = write_cassette(tmp_path / "theirs.yaml", search(system(TEMPLATE), assistant("Prefilled.")))
    assert sorted({(kind, origin) for kind, origin, _ in written(run)}) == [
        ("assistant", "model"),
        ("assistant", "unknown"),
        ("instructions", "unknown"),
        ("tool_result", "tool"),
        ("tool_schema", "unknown"),
        ("user", "unknown"),
    ]


def test_a_reply_is_known_again_after_many_other_conversations(tmp_path):
    replies = [f"Agent {number} reports that its part of the work is done." for number in range(30)]
    exchanges = [chat(user(f"Go, {number}."), reply=reply) for number, reply in enumerate(replies)]
    run = write_cassette(tmp_path / "run.yaml", [*exchanges, chat(assistant(replies[0] + "</end>"))])
    assert written(run) == [("assistant", "model", replies[0]), ("wrapper", "unknown", "</end>")]


@pytest.mark.parametrize("extra", [30, -12])
def test_the_remainder_is_shown_and_never_scaled_away(tmp_path, extra):
    (call,) = ExplainedRun(write_cassette(tmp_path / "run.yaml", [chat(user(QUESTION), extra=extra)])).calls
    sizes = {part.kind: part.tokens for part in call.parts if part.kind != "framing"}
    assert sizes == {"user": count(QUESTION), "unexplained": extra}


def test_only_what_an_earlier_call_sent_is_resent(tmp_path):
    first, second = ExplainedRun(write_cassette(tmp_path / "run.yaml", search(system(TEMPLATE)))).calls
    assert (first.totals.resent_tokens, second.totals.resent_tokens) == (0, first.input_tokens)
    assert [(call.turn, call.step) for call in (first, second)] == [(1, "opening"), (2, "after_tool_result")]


def test_a_template_is_resent_though_its_message_changes(tmp_path):
    prompts = [f"{TEMPLATE}Today is day {day}." for day in (1, 2)]
    sources = {prompt: [(TEMPLATE, "frame", "frame/prompt.yaml", 2)] for prompt in prompts}
    run = program_run(tmp_path, "run", [chat(system(prompt)) for prompt in prompts], sources)
    parts = ExplainedRun(run).calls[1].parts
    assert [part.resent for part in parts if part.kind == "instructions"] == [True, False]


def test_the_same_request_is_a_retry_only_in_the_same_lane(tmp_path):
    exchanges = [chat(user(QUESTION), lane=lane) for lane in ("1", "2", "2")]
    calls = ExplainedRun(write_cassette(tmp_path / "run.yaml", exchanges)).calls
    assert [call.retried for call in calls] == [False, False, True]


def test_the_start_of_a_prompt_is_priced_at_the_cache_rate(tmp_path):
    exchange = chat(system(TEMPLATE), user(QUESTION), tool_result(RESULT), cached=count(TEMPLATE) + 5)
    (call,) = ExplainedRun(write_cassette(tmp_path / "run.yaml", [exchange])).calls
    costs = dict(zip((part.kind for part in call.parts), call.costs_from(0, 0), strict=True))
    assert costs["instructions"] == pytest.approx(count(TEMPLATE) * 0.5e-6)
    assert costs["tool_result"] == pytest.approx(count(RESULT) * 2e-6)
    assert sum(call.costs_from(0, 0)) == pytest.approx(call.cost - 10 * 8e-6)


def test_parts_sum_to_the_bill_in_every_shared_cassette(shared_data):
    run = Run("shared", shared_data / "cassettes")
    reader = RunReader(run)
    for call in reader.calls():
        billed = call.usage.input_tokens if call.usage else call.call.counted_input_tokens
        assert sum(part.tokens for part in call.parts) == billed, (call.call.file, call.call.index)
    assert reader.totals().calls >= 1040


ACTION = 'Thought: I had better look this up first.\nAction: search\nAction Input: {"query": "tallest"}'
FORMAT = (
    "\n\nYou may use only the tools listed above, and must keep to this format:\nAction: the tool's name\n"
    "Action Input: its arguments as JSON\nObservation: what it returned\nRepeat until you can answer.\n"
)


def named(run):
    return [(p.kind, p.origin, p.name, p.text.strip()) for p in ExplainedRun(run).calls[-1].parts]


@pytest.mark.parametrize(
    "history",
    [
        [user(QUESTION), assistant(f"{ACTION}\nObservation: {RESULT}")],
        [user(QUESTION), assistant(ACTION), user(f"Observation: {RESULT}")],
        [user(f"{FORMAT}{QUESTION}\n{ACTION}\nObservation: {RESULT}\nThought:")],
    ],
)
def test_an_observation_is_the_result_of_the_tool_that_was_called(tmp_path, history):
    parts = named(write_cassette(tmp_path / "run.yaml", [chat(user(QUESTION), reply=ACTION), chat(*history)]))
    assert [part for part in parts if part[0] == "tool_result"] == [("tool_result", "tool", "search", RESULT)]
    assert ("wrapper", "unknown", "tool_result", "Observation:") in parts


def test_each_observation_ends_a_turn(tmp_path):
    steps = [assistant(f"{ACTION}\nObservation: Page {n}") for n in range(3)]
    exchanges = [chat(user(QUESTION), *steps[:n], reply=ACTION) for n in range(4)]
    calls = ExplainedRun(write_cassette(tmp_path / "run.yaml", exchanges)).calls
    assert [(call.turn, call.conversation) for call in calls] == [(1, 1), (2, 1), (3, 1), (4, 1)]


def test_a_frameworks_format_instructions_are_instructions_wherever_it_puts_them(tmp_path):
    turn = f"{ACTION}\nObservation: {RESULT}{FORMAT}"
    exchanges = [chat(user(QUESTION), reply=ACTION), chat(user(QUESTION), assistant(turn))]
    program = program_run(tmp_path, "program", exchanges, {turn: [(FORMAT, "frame", "frame/en.json", 9)]})
    for run in (program, task_run(tmp_path, "task", {"s": exchanges})):
        parts = named(run)
        assert ("instructions", "framework", "", FORMAT.strip()) in parts
        assert [text for kind, _, _, text in parts if kind == "tool_result"] == [RESULT]


def test_the_parts_of_a_waived_call_cost_nothing(tmp_path):
    request = {"model": "claude-sonnet-4-5", "messages": [user(TEMPLATE)]}
    usage = {"input_tokens": 400, "output_tokens": 0}
    reply = {"type": "message", "content": [], "stop_reason": "refusal", "usage": usage}
    url, bodies = "https://api.anthropic.com/v1/messages", [json.dumps(b).encode() for b in (request, reply)]
    exchange = Exchange("POST", url, {}, bodies[0], 200, response_body=bodies[1])
    (call,) = ExplainedRun(write_cassette(tmp_path / "run.yaml", [exchange])).calls
    assert (call.cost, set(call.costs_from(0, 0)), set(call.cost_items.values())) == (0, {0}, {0})
    assert (call.ending, call.totals.refusals) == ("content_filter", 1)
