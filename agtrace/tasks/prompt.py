"""This task asks one question, with no instructions and no tools. Any other token is the framework's."""

from typing import Any, ClassVar

from agtrace.adapters.protocol import Job
from agtrace.task_support.protocol import Ask, ExpectedTextTask, Sample, Script


class PromptTask(ExpectedTextTask):
    """A PromptTask measures what a framework adds to a bare question."""

    name = "prompt"
    summary = "One question."
    data: ClassVar = {"question": "What is the capital of France?", "expected": "Paris"}

    def solve(self, sample: Sample, ask: Ask) -> Any:
        return ask(Job(sample.data["question"]))

    def script(self, sample: Sample, job: Job) -> Script:
        return Script(f"The capital of France is {sample.data['expected']}.")


TASK = PromptTask()
