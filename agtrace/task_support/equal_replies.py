"""This module decides which answer a sample is scored on, so that equal replies score equally.

Given a refusal, a cut-off reply or an empty one, some frameworks return its text, some nothing, and some
raise. That is settled here from the recorded calls, whenever the run is scored. Nothing stored changes.
"""

from dataclasses import replace
from typing import Any

from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import SampleRecord
from agtrace.explain.endings import last_reply_of
from agtrace.task_support.protocol import BaseTask


def records_to_score(run: Run, task: BaseTask) -> list[SampleRecord]:
    """Return the run's records, each with the answer to score. That is None where there is none.

    A refusal is no answer. A cut-off or empty reply is scored on its text, unless a schema was asked for.
    """
    return [replace(record, answer=_answer(run, task, record)) for record in run.samples.values()]


def _answer(run: Run, task: BaseTask, record: SampleRecord) -> Any:
    if not record.ran_to_its_end:
        return None
    record = record if record.outcome == "answered" else replace(record, answer=None)
    ending, text = last_reply_of(run, record.key)
    if ending == "answered" and text is None:
        return record.answer
    if "output_schema" in record.given:
        # An empty reply may follow the tool call that carried the answer.
        return record.answer if ending == "answered" and record.answer != "" else None
    return task.answer_ending_in(record, None if ending == "refused" else text)
