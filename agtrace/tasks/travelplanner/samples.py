"""This module makes samples from a split's file, the built-in queries or a submission."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agtrace.errors import InputError
from agtrace.task_files.tables import TableRow, as_text, decode_json, read_table
from agtrace.task_files.templates import fill
from agtrace.task_support.protocol import Sample
from agtrace.tasks.travelplanner import reference
from agtrace.tasks.travelplanner.examples import own_queries
from agtrace.tasks.travelplanner.queries import Query, read_queries

_IDX = re.compile(rb'"idx":\s*([0-9]{1,9})\s*,')


def read_samples(path: Path, template: str) -> list[Sample]:
    """Return a sample for each query in a split's file."""
    queries, samples = read_queries(path), []
    for (query, row), (sections, source) in zip(queries, reference.find_sections(path, queries), strict=True):
        # The official runs showed the model the column, whose tables are printed and not JSON.
        in_row = row.has(reference.COLUMN)
        shown = {
            "query": row.text("query"),
            "text": row.text(reference.COLUMN) if in_row else as_text(sections),
            "reference": reference.laid_out(reference.sections_in(row) if in_row else sections),
        }
        samples.append(
            _sample(query, prompt=fill(template, shown), reference=reference.to_stored(sections, source))
        )
    return samples


def own_samples(template: str) -> list[Sample]:
    """Return a sample for each built-in query."""
    return [
        _sample(
            query,
            prompt=fill(
                template,
                {"query": text, "text": as_text(sections), "reference": reference.laid_out(sections)},
            ),
            reference=reference.to_stored(sections, TableRow(Path(__file__), text, {})),
            invented=True,
        )
        for query, text, sections in own_queries()
    ]


def read_submission(path: Path, split: Path, *, with_reference: bool) -> list[tuple[Sample, Any]]:
    """Return each plan in a submission, with the sample for the query that it answers."""
    lines, queries = read_table(path, ("idx", "plan"), _decode), read_queries(split)
    if not any("plan" in line.cells for line in lines):
        raise InputError(f'{path}: no line has a `plan`; each must be {{"idx": 1, "plan": [...]}}')
    stored: list[Any] = [None] * len(queries)
    if with_reference:
        stored = [reference.to_stored(*found) for found in reference.find_sections(split, queries)]
    samples = [_sample(q, reference=r, submitted=True) for (q, _), r in zip(queries, stored, strict=True)]
    answers = []
    for line in lines:
        if not 1 <= (idx := line.integer("idx")) <= len(samples):
            raise line.error(
                f"`idx` is {idx}, but it counts the queries of {split.name} from 1 to {len(samples)}"
            )
        answers.append((samples[idx - 1], line.cells.get("plan")))
    return answers


def _decode(text: bytes) -> Any:
    """Decode a line. One that is not JSON is a malformed plan, if it says which query it answers."""
    if (
        (value := decode_json(text, nan="NaN")) is None
        and len(found := _IDX.findall(text)) == 1
        and text[:1] == b"{"
    ):
        return {"idx": int(found[0]), "plan": "a line that is not JSON"}
    return value


def _sample(query: Query, **data: Any) -> Sample:
    return Sample(str(query.idx), {"query": asdict(query), **data})
