"""This module decides which answer a sample is scored on, so that equal replies score equally.

Given a refusal, a cut-off reply or an empty one, some frameworks return its text, some nothing, and some
raise. That is settled here from the recorded calls, whenever the run is scored. Nothing stored changes.
"""

from dataclasses import replace
from typing import Any

from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import SampleRecord
from agtrace.explain.endings import EndingFinder
from agtrace.providers.registry import calls_in
from agtrace.tasks.protocol import BaseTask


def records_to_score(run: Run, task: BaseTask) -> list[SampleRecord]:
    """Return the run's records, each with the answer to score. That is None where there is none.

    A refusal is no answer. A cut-off or empty reply is scored on its text, unless a schema was asked for.
    """
    records = []
    for key, record in run.samples.items():
        finder = EndingFinder(calls_in(run.exchanges(key)))
        records.append(replace(record, answer=_answer(task, record, finder)))
    return records


def _answer(task: BaseTask, record: SampleRecord, finder: EndingFinder) -> Any:
    if not record.ran_to_its_end:
        return None
    ending, reply = finder.ending(record), finder.last_reply
    is_empty = reply is not None and not reply.text.strip() and not reply.tool_calls
    if ending == "answered" and not is_empty:
        return record.answer
    if "output_schema" in record.given:
        # An empty reply may follow the tool call that carried the answer.
        return record.answer if ending == "answered" and record.answer != "" else None
    has_text = reply and ending != "refused" and (is_empty or ending == "truncated")
    return task.answer_ending_in(record, reply.text if reply and has_text else None)
