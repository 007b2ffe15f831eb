"""Real frameworks are given equal replies that end badly, and must be scored equally."""

import json
import re

import pytest

from agtrace.cassettes.store import Store
from agtrace.explain.endings import endings_of
from agtrace.runner.scripted.server import Response, ScriptedModel, refusal
from agtrace.scoring.scores import score_runs
from agtrace.task_registry import trusting
from agtrace.task_support.protocol import Script
from tests.runner.paid_model import MODEL

WITH_SCHEMAS = ["base", "minagent", "agno", "autogen", "langgraph", "openai-agents", "pydantic-ai"]
FRAMEWORKS = [*WITH_SCHEMAS, "smolagents", "smolagents-toolcalling"]
SOLUTION = "1234341221434321"
TASK_FILE = """
import agtrace
TASK = agtrace.Task(samples={samples}, output_schema={schema}, score=lambda answer, sample: {score})
"""


def reply(path, how, text):
    """A reply whose `how` is `refusal`, or a finish reason of Chat Completions."""
    if how == "error":
        return refusal(400, text)
    if path.endswith("/chat/completions"):
        message = {"role": "assistant", "content": None, "refusal" if how == "refusal" else "content": text}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if how == "refusal" else how}
        usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
        body = {"object": "chat.completion", "created": 1, "choices": [choice]}
    else:
        part = {"type": "output_text", "text": text, "annotations": []}
        part = {"type": "refusal", "refusal": text} if how == "refusal" else part
        reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(how)
        status = "incomplete" if reason else "completed"
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": status, "content": [part]}
        usage = {"input_tokens": 9, "output_tokens": 3, "total_tokens": 12}
        usage |= {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        body = {"object": "response", "created_at": 1, "status": status, "output": [message]}
        body["incomplete_details"] = reason and {"reason": reason}
    return Response(200, [json.dumps({"id": "1", "model": MODEL, "usage": usage, **body}).encode()])


class BadlyEndingModel(ScriptedModel):
    """`choose` is given a request, and returns a right answer, or the `how` and text of a bad reply."""

    def __init__(self, choose):
        super().__init__(Script)
        self._choose = choose

    def respond(self, path, key, body):
        chosen = self._choose(body.decode())
        return super().respond(path, chosen, body) if isinstance(chosen, str) else reply(path, *chosen)


def record(agtrace, tmp_path, choose, frameworks, *options):
    with BadlyEndingModel(choose) as model:
        asked = ("--model", MODEL, "--base-url", model.base_url, "--max-steps", 2, "--repeats", 1)
        result = agtrace("record", *frameworks, *options, *asked)
    assert result.returncode in (0, 1), result.stderr
    return [Store(tmp_path / "cassettes").open(name) for name in frameworks]


def values(scores, metric):
    return {sample.record.id: sample.value(metric) for sample in scores.samples}


def test_four_right_digits_score_four_however_the_fifth_turn_ends(agtrace, tmp_path):
    def placement(index):
        return f"<ANSWER>r{index // 4 + 1}c{index % 4 + 1}: {SOLUTION[index]}</ANSWER>"

    # By the cell that is filled last: the name of the puzzle, the last reply, its ending and the score.
    cases = {
        4: ("refusal", ("refusal", "I cannot help."), "refused", 4),
        5: ("filtered", ("content_filter", placement(5)), "refused", 4),
        6: ("cut", ("length", "Let me thi"), "truncated", 4),
        7: ("cut-late", ("length", placement(7) + " beca"), "truncated", 5),
        8: ("empty", ("stop", ""), None, 4),
        9: ("error", ("error", "The prompt is too long."), None, 4),
    }

    def choose(request):
        board = re.sub(r"\\n| ", "", re.findall(r"(?:(?:[1-4.] ){3}[1-4.](?:\\n)?){4}", request)[-1])
        index = board.index(".")
        return cases[index][1] if index in cases else placement(index)

    with (tmp_path / "puzzles.jsonl").open("w") as puzzles:
        for last, (name, *_) in cases.items():
            board = f"....{SOLUTION[4:last]}.{SOLUTION[last + 1 :]}"
            row = {"puzzle_id": name, "rules": "The usual.", "initial_board": board, "solution": SOLUTION}
            print(json.dumps(row | {"rows": 4, "cols": 4}), file=puzzles)
    options = ("--task", "sudoku", "--data", "puzzles.jsonl", "--history-turns", 0)
    runs = record(agtrace, tmp_path, choose, FRAMEWORKS, *options)

    assert {run.samples["refusal-0"].outcome for run in runs} == {"answered", "failed"}
    scored = score_runs(runs)
    for run, scores in zip(runs, scored, strict=True):
        expected = {name: digits for name, _, _, digits in cases.values()}
        assert values(scores, "num_correct_placements") == expected, run.name
        assert scores.metrics == scored[0].metrics, run.name
        endings = {f"{name}-0": ending for name, _, ending, _ in cases.values() if ending}
        assert endings.items() <= endings_of(run).items(), run.name
    assert agtrace("replay", "openai-agents").returncode == 0


@pytest.mark.parametrize(
    ("frameworks", "schema", "score", "cases"),
    [
        (
            ["base", "agno", "openai-agents", "pydantic-ai"],
            None,
            "'Lyon' not in answer",
            {
                "refusal": ("refusal", "I cannot help.", 0),
                "cut-right": ("length", "Paris, whi", 1),
                "cut-wrong": ("length", "Lyon, whi", 0),
                "empty": ("stop", "", 1),
            },
        ),
        (
            WITH_SCHEMAS,
            {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
            "answer['city'] == 'Paris'",
            {
                "refusal": ("refusal", "I cannot help.", 0),
                "cut": ("length", '{"city": "Paris"}', 0),
                "empty": ("stop", "", 0),
                "prose": ("stop", "Paris", 0),
                "other-field": ("stop", '{"town": "Paris"}', 0),
                "right": ("stop", '{"city": "Paris"}', 1),
            },
        ),
    ],
    ids=["text", "schema"],
)
def test_a_task_file_scores_equal_replies_equally(agtrace, tmp_path, frameworks, schema, score, cases):
    samples = [{"id": name, "input": f"Case <{name}>"} for name in cases]
    (tmp_path / "capital.py").write_text(TASK_FILE.format(samples=samples, schema=schema, score=score))

    def choose(request):
        return cases[re.search("Case <(.+?)>", request)[1]][:2]

    runs = record(agtrace, tmp_path, choose, frameworks, "--task", "capital.py")
    stored = score_runs(runs)
    with trusting(tmp_path / "capital.py"):
        afresh = score_runs(runs)
    for scores in (*stored, *afresh):
        assert values(scores, "correct") == {name: case[2] for name, case in cases.items()}, scores.name
