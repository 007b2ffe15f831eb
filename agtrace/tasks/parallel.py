"""This task sends three identical requests at once, then a fourth that picks among their answers."""

from dataclasses import dataclass
from typing import Any, ClassVar

from agtrace.adapters.protocol import Job
from agtrace.task_support.protocol import Ask, ExpectedTextTask, Sample, Script

_SCRIPTED_DRAFTS = (
    "La biblioteca abre a las nueve.",
    "La biblioteca abre a las 9.",
    "A las nueve abre la biblioteca.",
)


@dataclass(frozen=True)
class _DraftJob(Job):
    number: int = 0
    """Never sent. It lets the scripted model answer identical requests differently, as a real one would."""


class ParallelTask(ExpectedTextTask):
    """A ParallelTask checks that concurrent calls record and replay."""

    name = "parallel"
    summary = "Three identical requests at once, then a picker that reads all three."
    data: ClassVar = {
        "question": "Translate into Spanish: The library opens at nine.",
        "picker": "Repeat the best of these Spanish translations, and nothing else.",
        "expected": "biblioteca",
    }

    def solve(self, sample: Sample, ask: Ask) -> Any:
        from concurrent.futures import ThreadPoolExecutor

        jobs = [_DraftJob(sample.data["question"], number=number) for number in range(3)]
        with ThreadPoolExecutor(len(jobs)) as pool:
            drafts = [pool.submit(ask, job) for job in jobs]
        listed = "\n".join(f"{number}. {draft.result()}" for number, draft in enumerate(drafts, 1))
        return ask(Job(f"{sample.data['picker']}\n\n{listed}"))

    def script(self, sample: Sample, job: Job) -> Script:
        return Script(_SCRIPTED_DRAFTS[job.number if isinstance(job, _DraftJob) else 0])


TASK = ParallelTask()
