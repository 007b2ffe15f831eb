"""This module writes scores as JSON, CSV and Markdown."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any, get_args

from agtrace.explain.endings import SampleEnding
from agtrace.report import markdown_text, scores_notes, scores_verdicts
from agtrace.report import scores as score_words
from agtrace.report.as_json import dropped_settings_json, gaps_json
from agtrace.report.markdown_text import code, escaped
from agtrace.report.scores import ScoreTable
from agtrace.report.scores_checks import check_labels, checks_json
from agtrace.report.text import GAPS_HEADING, printable
from agtrace.report.words import as_text
from agtrace.scoring.differences import Difference
from agtrace.scoring.failures import commonest_failures
from agtrace.scoring.history import EarlierScores, scoring_options
from agtrace.scoring.named_checks import check_outcomes
from agtrace.scoring.pairing import Pairing, UsageDifference
from agtrace.scoring.ranking import Ranking
from agtrace.scoring.scoreboard import TESTED_MEASURES, Scoreboard
from agtrace.scoring.scores import ScoredSample
from agtrace.scoring.skipped_work import SkippedWork
from agtrace.scoring.standing import COST, COST_ALONE, MEASURES, TOKENS, Spending, Standing
from agtrace.scoring.statistics import Estimate

_MOST_FAILURES = 10
_SPENDING = ("input_tokens", "output_tokens", "cost")
_MORE_SPENDING = ("cost_alone", "calls")
_TIMES = ("model_seconds", "call_seconds", "sample_seconds")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def _spending(standing: Standing, sample: ScoredSample) -> dict[str, Any]:
    totals = standing.by_sample.get(sample.record.key)
    if totals is None:
        return {}
    latency = standing.latency.get(sample.record.key)
    spent = {name: getattr(totals, name) for name in (*_SPENDING, *_MORE_SPENDING)}
    return spent | {name: getattr(latency, name, None) for name in _TIMES}


def estimate_json(estimate: Estimate | Spending | None) -> dict[str, float | None] | None:
    """Return the JSON of a mean and its interval, or None if there is no mean."""
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high} if estimate else None


def _earlier_json(earlier: EarlierScores) -> dict[str, Any]:
    return {
        "scored": earlier.scored,
        "scorer_version": earlier.scorer_version,
        "options": earlier.options,
        "samples": earlier.samples,
        "metrics": earlier.metrics,
    }


def _difference_json(found: Difference) -> dict[str, Any]:
    return {
        "name": found.name,
        "baseline": found.baseline,
        "metric": found.metric,
        "samples": found.samples,
        "higher": found.higher,
        "lower": found.lower,
        "estimate": estimate_json(found.estimate),
        "p_value": found.p_value,
        "corrected_p_value": found.corrected_p_value,
        "samples_needed": found.samples_needed,
        "real": found.real,
    }


def _usage_difference_json(found: UsageDifference) -> dict[str, Any]:
    return {
        "name": found.pairing.run.name,
        "baseline": found.pairing.baseline.name,
        "measure": found.measure.quantity,
        "per": found.measure.per,
        "samples": found.samples,
        "value": found.value,
        "baseline_value": found.baseline_value,
        "multiple": estimate_json(found.ratio),
        "p_value": found.p_value,
        "corrected_p_value": found.corrected_p_value,
        "real": found.real,
    }


def _skipped_json(skipped: SkippedWork | None) -> dict[str, Any] | None:
    return {"samples": dict(skipped.undone), "still_cheaper": skipped.still_cheaper} if skipped else None


def _pairing_json(pairing: Pairing) -> dict[str, Any]:
    return {
        "baseline": pairing.baseline.name,
        "samples": len(pairing.run.scores.ids),
        "across_apis": pairing.across_apis,
        "across_models": pairing.across_models,
        "skipped_work": _skipped_json(pairing.skipped),
        "skipped_by_baseline": _skipped_json(pairing.skipped_by_baseline),
    }


def _ranking_json(board: Scoreboard, ranking: Ranking) -> list[dict[str, Any]]:
    return [
        {
            "name": run.name,
            "samples": ranking.samples,
            "score": run.scores.metrics[board.headline],
            "cost_alone": run.value(COST_ALONE),
            "cost": run.value(COST),
            "tokens": run.value(TOKENS),
            "skipped_work": run in ranking.skipped_work,
        }
        for run in ranking.standings
    ]


def _sample_json(standing: Standing, sample: ScoredSample) -> dict[str, Any]:
    record = sample.record
    return {
        **sample.score.details,
        "id": record.id,
        "repeat": record.repeat,
        "outcome": standing.ending(sample),
        "metrics": {metric: sample.value(metric) for metric in standing.scores.metrics},
        "checks": check_outcomes(sample),
        "reason": standing.reason(sample),
        "answer": record.answer,
        **_spending(standing, sample),
    }


def _run_json(board: Scoreboard, standing: Standing, earlier: list[EarlierScores]) -> dict[str, Any]:
    scores, pairing = standing.scores, board.pairings.get(standing)
    return {
        "name": scores.name,
        "task": scores.task.name,
        "headline": board.headline,
        "scorer_version": scores.task.scorer_identity(scores.options),
        "options": scoring_options(scores),
        "complete": len(scores.samples) >= scores.planned,
        "planned": scores.planned,
        "scripted": scores.scripted,
        "api": standing.api or None,
        "outcomes": {ending: standing.endings[ending] for ending in get_args(SampleEnding)},
        "unsupported": [{"samples": number, "reason": why} for number, why in standing.unsupported],
        "failures": [
            {"samples": found.samples, "example": found.example}
            for found in commonest_failures(standing)[:_MOST_FAILURES]
        ],
        "metrics": scores.metrics,
        "checks": checks_json(scores),
        "intervals": {metric: [found.low, found.high] for metric, found in scores.estimates.items()},
        "pass_hat_k": {str(k): estimate_json(found) for k, found in scores.pass_hat_k.items()},
        "basis": standing.basis,
        "tokens": estimate_json(standing.mean(TOKENS)),
        "cost": estimate_json(standing.mean(COST)),
        "cost_alone": estimate_json(standing.mean(COST_ALONE)),
        **{
            f"per_{per}": {m.quantity: estimate_json(standing.mean(m)) for m in MEASURES if m.per == per}
            for per in ("sample", "call")
        },
        "outage_cost": round(standing.totals.outage_cost, 12),
        "compared": pairing and _pairing_json(pairing),
        "gaps": gaps_json(standing.totals.gaps),
        "dropped_settings": dropped_settings_json(standing.totals),
        "earlier": [_earlier_json(before) for before in earlier],
        "samples": [_sample_json(standing, sample) for sample in scores.samples],
    }


def scores_json(board: Scoreboard, earlier: Sequence[list[EarlierScores]]) -> dict[str, Any]:
    """Return the JSON of `score`. With one run, that run's keys are at the top level."""
    runs = [_run_json(board, *pair) for pair in zip(board.standings, earlier, strict=True)]
    verdicts = [{"name": name, "sentence": sentence} for name, sentence in scores_verdicts.verdicts(board)]
    if len(runs) == 1:
        return {"verdicts": verdicts, **runs[0], "notes": scores_notes.notes(board)}
    ranking, frontier = board.ranking, None
    if ranking and ranking.frontier:
        by, names = "cost" if ranking.cost == COST_ALONE else "tokens", [run.name for run in ranking.frontier]
        frontier = {"by": by, "samples": ranking.samples, "runs": names}
    tests = [found for measure in TESTED_MEASURES for found in board.usage_differences(measure)]
    return {
        "verdicts": verdicts,
        "runs": runs,
        "baseline": board.baseline.name,
        "differences": [_difference_json(found) for found in board.differences],
        "usage_differences": [_usage_difference_json(found) for found in tests],
        "ranking": _ranking_json(board, ranking) if ranking else [],
        "frontier": frontier,
        "notes": scores_notes.notes(board),
    }


def _cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if _FORMULA.match(text) else text


def scores_csv(board: Scoreboard) -> str:
    """Return CSV with a row for each repeat of a sample, in each run."""
    out, metrics = io.StringIO(), board.metrics
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    more = [*_MORE_SPENDING, *_TIMES]
    headings = [
        "run",
        "id",
        "repeat",
        "outcome",
        *metrics,
        *_SPENDING,
        "basis",
        "reason",
        "answer",
        "api",
        *more,
    ]
    checks = check_labels([run.scores for run in board.standings])
    writer.writerow(map(_cell, [*headings, *(f"check: {label}" for label in checks)]))
    for run in board.standings:
        for sample in run.scores.samples:
            record, spent = sample.record, _spending(run, sample)
            row = [run.name, record.id, record.repeat, run.ending(sample), *map(sample.value, metrics)]
            row += [*map(spent.get, _SPENDING), run.basis, run.reason(sample), as_text(record.answer)]
            row += [run.api, *map(spent.get, more), *map(check_outcomes(sample).get, checks)]
            writer.writerow(map(_cell, row))
    return out.getvalue()


def scores_markdown(board: Scoreboard) -> str:
    """Return the scores as a comment on a pull request. Every measure and test is in a part that folds."""
    blocks = [
        f"### {escaped(score_words.title(board))}",
        _bullets([sentence for _, sentence in scores_verdicts.verdicts(board)]),
        _markdown_table(score_words.overview(board)),
        escaped(scores_verdicts.frontier_sentence(board)),
        *map(_markdown_table, score_words.summary_tables(board)),
    ]
    if gaps := [gap.description for gap in scores_notes.gaps(board)]:
        blocks += [f"{GAPS_HEADING}:", _bullets(gaps)]
    if details := score_words.detail_tables(board):
        blocks += ["<details><summary>Every measure and test</summary>", *map(_markdown_table, details)]
        blocks.append("</details>")
    blocks.append(_bullets(scores_notes.notes(board)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _bullets(sentences: Sequence[str]) -> str:
    return "\n".join(f"- {escaped(sentence)}" for sentence in sentences)


def _markdown_table(table: ScoreTable) -> str:
    rows = [
        [*map(escaped, cells), code(last, cell=True) if table.quotes else escaped(last)]
        for *cells, last in table.rows
    ]
    return f"**{escaped(table.title)}**\n\n{markdown_text.table(table.columns, rows)}" if rows else ""
