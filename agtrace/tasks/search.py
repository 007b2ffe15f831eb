"""This task needs one call of a search tool. The fact is invented, so that no model knows it."""

from typing import Any, ClassVar

from agtrace.adapters.protocol import Job
from agtrace.task_support.protocol import Ask, ExpectedTextTask, Sample, Script


class SearchTask(ExpectedTextTask):
    """A SearchTask measures how a framework sends a tool and its result."""

    name = "search"
    summary = "One call of a search tool, then an answer."
    data: ClassVar = {
        "question": "In which year was the lighthouse at Port Averil first lit?",
        "result": "Port Averil lighthouse: a granite tower of 31 metres. Begun in 1868, first lit in 1871.",
        "expected": "1871",
    }

    def solve(self, sample: Sample, ask: Ask) -> Any:
        def search(query: str) -> str:
            """Search the web and return the best result.

            Args:
                query: The words to search for.
            """
            return str(sample.data["result"])

        return ask(Job(sample.data["question"], tools=[search]))

    def script(self, sample: Sample, job: Job) -> Script:
        call = ("search", {"query": "Port Averil lighthouse first lit"})
        return Script(f"It was first lit in {sample.data['expected']}.", [call])


TASK = SearchTask()
