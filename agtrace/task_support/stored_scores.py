"""This module keeps a run's latest scores, so that a view can show them without what made them.

That is a task file, or a scorer or database that was named to `agtrace score`. None of these is ever opened
because a run names it.
"""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from agtrace.adapters.protocol import Job
from agtrace.cassettes.files import write_atomically
from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import SampleRecord
from agtrace.errors import RecordingError
from agtrace.task_files.hashes import short_hash
from agtrace.task_support.equal_replies import records_to_score
from agtrace.task_support.protocol import Ask, BaseTask, Options, Sample, Score, Script


@dataclass(frozen=True)
class _ScoresFile:
    scorer: str
    note: str
    scores: dict[str, Score]
    """By `_key`, so that no score outlives the answer that earned it."""
    headline: str
    how: str


def _path(run: Run) -> Path:
    return run.path / "scores" / "latest.json"


def _key(sample_id: str, answer: Any) -> str:
    return short_hash(ascii((sample_id, answer)).encode())


def _key_of(record: SampleRecord) -> str:
    return _key(record.id, record.answer)


def store_scores(
    run: Run, task: BaseTask, options: Options, scores: Iterable[tuple[SampleRecord, Score]]
) -> None:
    """Replace the scores that are kept with a run. A run that cannot be written keeps its old ones."""
    by_key = {_key_of(record): score for record, score in scores}
    identity, note = task.scorer_identity(options), task.scoring_note(options)
    stored = _ScoresFile(identity, note, by_key, task.headline, task.scored_how(options))
    with contextlib.suppress(OSError, RecordingError):
        _path(run).parent.mkdir(exist_ok=True)
        write_atomically(_path(run), orjson.dumps(stored, option=orjson.OPT_APPEND_NEWLINE))


def forget_scores(run: Run) -> None:
    """Remove the scores that are kept with a run, so that every view scores it in its task's default way."""
    with contextlib.suppress(OSError):
        _path(run).unlink()


def stored_scores_task(run: Run, advice: str) -> "StoredScoresTask | None":
    """Return a task that gives the run's stored scores, or None unless every answer has one.

    `advice` tells the reader how to score afresh.
    """
    try:
        content = _path(run).read_bytes()
        stored = TypeAdapter(_ScoresFile).validate_json(content)
    except (OSError, ValidationError):
        return None
    task = StoredScoresTask(str(run.task), stored, advice)
    return task if stored.scores.keys() >= set(map(_key_of, records_to_score(run, task))) else None


class StoredScoresTask(BaseTask):
    """A StoredScoresTask stands in for whatever last scored one run. It can only score that run."""

    def __init__(self, name: str, stored: _ScoresFile, advice: str) -> None:
        self.name, self.headline, self._stored, self._advice = name, stored.headline, stored, advice

    def samples(self, options: Options, *, scripted: bool) -> list[Sample]:
        raise TypeError("Only the task itself has the samples.")

    def solve(self, sample: Sample, ask: Ask) -> Any:
        raise TypeError("Only the task itself can ask a framework.")

    def script(self, sample: Sample, job: Job) -> Script:
        raise TypeError("Only the task itself can script a model.")

    def scorer(self, options: Options) -> Callable[[Sample, Any], Score]:
        return lambda sample, answer: self._stored.scores[_key(sample.id, answer)]

    def scorer_identity(self, options: Options) -> str:
        return self._stored.scorer

    def scored_how(self, options: Options) -> str:
        return self._stored.how

    def scoring_note(self, options: Options) -> str:
        return f"{self._stored.note} These scores are stored; {self._advice}."
