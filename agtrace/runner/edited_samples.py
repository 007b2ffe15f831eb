"""This module pairs a run's samples with those that the user's files hold today."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from agtrace.cassettes import exact_json
from agtrace.cassettes.run import Run
from agtrace.errors import UsageError
from agtrace.task_support.protocol import Sample


def edited_data(
    run: Run, keys: Iterable[str], today: Sequence[Sample], *, needs_all: bool
) -> dict[str, dict[str, Any]]:
    """Return today's data for each of these samples that was edited, by its key.

    An id is often only a position, so a sample that is still there unchanged is known under any id. One
    that is gone keeps its recorded data, or is an error with `needs_all`.
    """
    recorded = {_spelling(record.data) for record in run.samples.values()}
    spellings = [_spelling(sample.data) for sample in today]
    new = {
        one.id: one.data for one, spelling in zip(today, spellings, strict=True) if spelling not in recorded
    }
    unchanged, edited = recorded.intersection(spellings), {}
    for key in keys:
        if _spelling((record := run.samples[key]).data) in unchanged:
            continue
        if record.id in new:
            edited[key] = new[record.id]
        elif needs_all:
            raise UsageError(
                f"The sample {record.id!r} of {run.name!r} is no longer in the task. Record the run again, "
                "with a fixed seed if the samples are drawn at random."
            )
    return edited


def _spelling(data: dict[str, Any]) -> bytes:
    return exact_json.dumps(
        {key: value for key, value in data.items() if key != "id"}, option=orjson.OPT_SORT_KEYS
    )
