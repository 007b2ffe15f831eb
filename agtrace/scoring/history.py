"""This module keeps each different result that scoring a run has given, in the run's `scores/` folder."""

import contextlib
import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from typing import Any

import orjson

from agtrace.cassettes.files import parse_json, write_atomically
from agtrace.cassettes.run import Run
from agtrace.errors import InputError, RecordingError
from agtrace.scoring.scores import Scores
from agtrace.task_support.stored_scores import forget_scores, store_scores


@dataclass(frozen=True)
class EarlierScores:
    """EarlierScores are what the same run scored before, with another scorer or other options."""

    scored: str
    scorer_version: str
    options: dict[str, Any]
    samples: int
    metrics: dict[str, float | None]


def scoring_options(scores: Scores) -> dict[str, Any]:
    """Return the scoring options that are set. A path keeps only its last name, since runs get shared."""
    names = [option.key for option in scores.task.options if option.scoring]
    return {
        # A Windows path splits at both kinds of slash.
        name: value if isinstance(value, int | float) else PureWindowsPath(str(value)).name or str(value)
        for name in names
        if (value := scores.options.get(name)) is not None
    }


def keep_scores(scores: Scores) -> list[EarlierScores]:
    """Store these scores unless they are there already, and return the others, the oldest first."""
    if scores.run is None:
        return []
    _keep_for_other_views(scores.run, scores)
    result = {
        "scorer_version": scores.task.scorer_identity(scores.options),
        "options": scoring_options(scores),
        "metrics": scores.metrics,
        "samples": {
            sample.record.key: {metric: sample.value(metric) for metric in sample.score.values}
            for sample in scores.samples
        },
    }
    # Named by content: a scorer that was edited under the same name and version overwrites nothing.
    digest = hashlib.blake2b(orjson.dumps(result), digest_size=6).hexdigest()
    path = scores.run.path / "scores" / f"v{scores.task.scorer_version}-{digest}.json"
    if not path.exists():
        stamped = {"scored": datetime.now(UTC).isoformat(timespec="microseconds"), **result}
        with contextlib.suppress(OSError, RecordingError):  # a read-only run still scores
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, orjson.dumps(stamped, option=orjson.OPT_APPEND_NEWLINE))
    others = (_read(other) for other in path.parent.glob("v*.json") if other != path)
    return sorted(others, key=lambda earlier: earlier.scored)


def _keep_for_other_views(run: Run, scores: Scores) -> None:
    """Store scores that were made with options, so that `diff`, `report` and `export` show the same."""
    if not (options := [option for option in scores.task.options if option.scoring]):
        return
    if all(scores.options.get(option.key) == option.default for option in options):
        forget_scores(run)
    else:
        store_scores(run, scores.task, scores.options, [(s.record, s.score) for s in scores.samples])


def _read(path: Path) -> EarlierScores:
    match parse_json(path.read_bytes(), path):
        case {
            "scored": str(scored),
            "scorer_version": str(version),
            "options": dict(options),
            "samples": dict(samples),
            "metrics": dict(metrics),
        } if all(isinstance(value, int | float | None) for value in metrics.values()):
            return EarlierScores(scored, version, options, len(samples), metrics)
    raise InputError(f"{path}: not scores that agtrace stored; repair or delete it")
