"""This task asks a question that only the prefilled conversation can answer."""

from typing import Any, ClassVar

from agtrace.adapters.protocol import Job, Turn
from agtrace.task_support.protocol import Ask, ExpectedTextTask, Sample, Script


class HistoryTask(ExpectedTextTask):
    """A HistoryTask measures how a framework sends earlier turns."""

    name = "history"
    summary = "A question about a prefilled conversation."
    data: ClassVar = {
        "instructions": "You help to plan a journey. Answer in one sentence.",
        "history": [
            ["user", "I am taking the night train to Trieste on Friday."],
            ["assistant", "Noted: the night train on Friday. Do you have a berth?"],
            ["user", "Yes, berth 42 in the second coach."],
            ["assistant", "Then you are all set."],
        ],
        "question": "Remind me: which city am I going to?",
        "expected": "Trieste",
    }

    def solve(self, sample: Sample, ask: Ask) -> Any:
        history = [Turn(role, text) for role, text in sample.data["history"]]
        return ask(Job(sample.data["question"], sample.data["instructions"], history))

    def script(self, sample: Sample, job: Job) -> Script:
        return Script(f"You are going to {sample.data['expected']}.")


TASK = HistoryTask()
