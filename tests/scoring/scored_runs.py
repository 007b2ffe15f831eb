"""Stored runs with chosen answers and usage, for tests of scores and of the report."""

import dataclasses

import orjson

from agtrace import task_registry
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.interaction import HEADER, to_line
from agtrace.cassettes.manifest import Manifest
from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import SampleRecord
from agtrace.scoring import scores as scoring
from agtrace.task_support.protocol import BaseTask, Option, Score


class Quiz(BaseTask):
    """The right answer is `yes`. A list of ones and zeros is a list of checks, and a number is the score."""

    name, summary, headline = "quiz", "A quiz.", "correct"
    options = (Option("lenient", "Also accept this.", scoring=True),)
    samples = solve = script = None

    def scorer(self, options):
        def score(sample, answer):
            if isinstance(answer, list):
                return Score({"correct": all(answer), "checks": (sum(answer), len(answer))})
            if isinstance(answer, float):
                return Score({"correct": answer})
            right = answer is not None and answer in ("yes", options["lenient"])
            return Score(
                {"correct": right}, "" if right else f"said {answer}", {"asked": sample.data["question"]}
            )

        return score


def install_quiz(monkeypatch):
    quiz = Quiz()
    monkeypatch.setattr(
        scoring, "scoring_task", lambda run: quiz if run.task == "quiz" else task_registry.scoring_task(run)
    )
    return quiz


def chat(messages, reply="ok", *, model="gpt-4.1", input_tokens=None, **timing):
    """An exchange with the Chat Completions API. Without `input_tokens`, it reports no usage."""
    choice = {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    response = {"object": "chat.completion", "model": model, "choices": [choice]}
    if input_tokens:
        response["usage"] = {"prompt_tokens": input_tokens, "completion_tokens": 10}
    request = {"model": model, "messages": [{"role": role, "content": text} for role, text in messages]}
    headers = {"content-type": ["application/json"]}
    url = "https://api.openai.com/v1/chat/completions"
    return Exchange(
        "POST", url, headers, orjson.dumps(request), 200, "OK", headers, orjson.dumps(response), **timing
    )


def write_cassette(path, exchanges):
    with path.open("wb") as file:
        file.write(HEADER)
        file.writelines(map(to_line, exchanges))
    return path


def stored_run(
    root,
    name,
    answers,
    *,
    repeats=1,
    first=0,
    tokens=100,
    model="gpt-4.1",
    question="Well?",
    calls=None,
    **manifest,
):
    """`answers` has each sample's repeats in turn. An answer of `(outcome, error)` is a failure."""
    manifest = Manifest(**{"task": "quiz", "planned_samples": len(answers), **manifest})
    folder = root / name / manifest.task
    folder.mkdir(parents=True)
    manifest.write(folder)
    with (folder / "samples.jsonl").open("wb") as lines:
        for index, answer in enumerate(answers):
            number, repeat = divmod(index + first * repeats, repeats)
            data, key = {"question": question}, f"{number:03}-{repeat}"
            record = SampleRecord(
                key, str(number), repeat, data, "answered", answer, given={"user": [question]}
            )
            if isinstance(answer, tuple):
                record = dataclasses.replace(record, outcome=answer[0], error=answer[1], answer="yes")
            lines.write(orjson.dumps(record) + b"\n")
            if record.outcome != "unsupported":
                asked = (
                    calls(number) if calls else [chat([("user", question)], model=model, input_tokens=tokens)]
                )
                write_cassette(folder / f"{key}.yaml", asked)
    return Run(name, folder, manifest)


def passing(numbers, of):
    return ["yes" if number in numbers else "no" for number in range(of)]
