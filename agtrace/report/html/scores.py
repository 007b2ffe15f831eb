"""This module gives the report its section on scores: the text, the tables and what the charts draw."""

from collections.abc import Sequence
from dataclasses import dataclass

from agtrace.report import scores as score_words
from agtrace.report import scores_notes, scores_verdicts
from agtrace.report.scores import ScoreTable
from agtrace.report.scores_export import estimate_json
from agtrace.report.scores_verdicts import RunVerdict
from agtrace.report.text import elided, printable
from agtrace.scoring.scoreboard import Scoreboard
from agtrace.scoring.standing import COST_ALONE, INPUT, OUTPUT, TOKENS, Measure, Quantity, Spending
from agtrace.scoring.statistics import Estimate

_UNITS: dict[Quantity, str] = {
    "cost": "dollars",
    "cost_alone": "dollars",
    "model_seconds": "seconds",
    "sample_seconds": "seconds",
}
_MOST_METRICS = 40


@dataclass(frozen=True)
class ScoreSection:
    """A ScoreSection is the report's text on scores."""

    title: str
    verdicts: list[RunVerdict]
    overview: ScoreTable
    frontier: str
    tables: list[ScoreTable]
    details: list[ScoreTable]
    notes: list[str]


def score_section(board: Scoreboard) -> ScoreSection:
    """Return the text and the tables of the section."""
    return ScoreSection(
        score_words.title(board),
        scores_verdicts.verdicts(board),
        score_words.overview(board),
        scores_verdicts.frontier_sentence(board),
        score_words.summary_tables(board),
        score_words.detail_tables(board),
        scores_notes.notes(board),
    )


def charts_record(board: Scoreboard) -> dict[str, object]:
    """Return what the charts draw: the runs that have a score, and a series for each metric and measure."""
    ranking = board.ranking
    ranked = ranking.standings if ranking else []
    frontier = ranking.frontier if ranking and not board.scripted else []
    skipped = ranking.skipped_work if ranking else []
    metrics = [board.headline, *(metric for metric in board.metrics if metric != board.headline)]
    cost = ranking.cost if ranking else COST_ALONE if all(run.priced for run in board.rows) else TOKENS
    return {
        "runs": [
            {
                "name": printable(run.name),
                "frontier": run in frontier,
                "skippedWork": run in skipped,
                # Runs on other samples, and costs that are too low, would be false points beside the rest.
                "isComparable": (run in ranked or not ranked) and run not in skipped and not run.token_gaps,
            }
            for run in board.rows
        ],
        "scores": [_metric_series(board, metric) for metric in metrics[:_MOST_METRICS]],
        "measures": [_measure_series(board, measure) for measure in score_words.shown_measures(board)],
        **{
            name: _measure_series(board, measure)
            for name, measure in (("cost", cost), ("input", INPUT), ("output", OUTPUT))
        },
    }


def _metric_series(board: Scoreboard, metric: str) -> dict[str, object]:
    means = [run.scores.estimates.get(metric) for run in board.rows]
    texts = [score_words.score_cell(board, run.scores, metric) for run in board.rows]
    return _series(metric, "fraction" if score_words.is_fraction(board, metric) else "number", means, texts)


def _measure_series(board: Scoreboard, measure: Measure) -> dict[str, object]:
    title = f"{score_words.measure_name(board, measure)} per {measure.per}"
    means, texts = [run.mean(measure) for run in board.rows], score_words.measure_cells(board, measure)
    return _series(title, _UNITS.get(measure.quantity, "number"), means, texts) | {"per": measure.per}


def _series(
    title: str, unit: str, means: Sequence[Estimate | Spending | None], texts: Sequence[str]
) -> dict[str, object]:
    return {
        "title": elided(title, 60),
        "unit": unit,
        "means": list(map(estimate_json, means)),
        "texts": texts,
    }
