"""This task asks for a typed answer: the fields of a booking, from a sentence."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agtrace.adapters.protocol import Job
from agtrace.task_support.protocol import Ask, BaseTask, Options, Sample, Score, Script
from agtrace.task_support.scorers import score_fields


class StructuredTask(BaseTask):
    """A StructuredTask measures how a framework asks for an output schema."""

    name = "structured"
    summary = "A typed answer."
    headline = "correct"

    def samples(self, options: Options, *, scripted: bool) -> list[Sample]:
        question = "Take down this booking: two of us will stay in Lisbon for three nights."
        expected = {"city": "Lisbon", "guests": 2, "nights": 3}
        return [Sample(self.name, {"question": question, "expected": expected})]

    def solve(self, sample: Sample, ask: Ask) -> Any:
        from pydantic import BaseModel, Field

        class Booking(BaseModel):  # a docstring here would be sent to the model
            city: str = Field(description="Where the guests stay.")
            guests: int = Field(description="How many people stay.")
            nights: int = Field(description="How long they stay.")

        return ask(Job(sample.data["question"], output_schema=Booking))

    def script(self, sample: Sample, job: Job) -> Script:
        return Script(json.dumps(sample.data["expected"], separators=(",", ":")))

    def scorer(self, options: Options) -> Callable[[Sample, Any], Score]:
        return _score


def _score(sample: Sample, answer: Any) -> Score:
    expected = sample.data["expected"]
    score = score_fields(answer, expected)
    right = len(expected) - len(score.failures)
    return replace(score, values={**score.values, "fields": (right, len(expected))})


TASK = StructuredTask()
