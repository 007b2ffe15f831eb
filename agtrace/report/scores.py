"""This module puts a scoreboard's figures into words and tables, for the terminal, Markdown and HTML."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, get_args

from agtrace.explain.endings import SampleEnding
from agtrace.report.score_figures import change, figure, p_value
from agtrace.report.scores_checks import checks_table
from agtrace.report.text import elided
from agtrace.report.words import count, decimals_for_all, dollars
from agtrace.scoring.failures import CommonFailure, commonest_failures
from agtrace.scoring.pairing import UsageDifference
from agtrace.scoring.scoreboard import TESTED_MEASURES, Scoreboard
from agtrace.scoring.scores import Scores
from agtrace.scoring.standing import (
    COST,
    COST_ALONE,
    MEASURES,
    MODEL_TIME,
    TOKENS,
    Measure,
    Quantity,
    Spending,
    Standing,
)
from agtrace.scoring.statistics import FRACTION, Estimate

_NAMES: dict[Quantity, str] = {
    "calls": "calls",
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
    "tokens": "tokens",
    "cost_alone": "cost alone",
    "cost": "billed",
    "model_seconds": "model time",
    "sample_seconds": "total time",
}
_MOST_REASON_CHARACTERS = 160


class ScoreTable(NamedTuple):
    """A ScoreTable is a title, headings and rows of text. Every view leaves out one that has no rows."""

    title: str
    columns: list[str]
    """A heading that starts with `>` is over figures."""
    rows: list[list[str]]
    quotes: bool = False
    """Whether the last column holds text that a model, a framework or a scorer wrote."""


def is_fraction(board: Scoreboard, metric: str) -> bool:
    """Return whether a metric lies between 0 and 1 in every run, and so is shown as a percentage."""
    return all(run.scores.limits.get(metric, FRACTION) == FRACTION for run in board.standings)


def _ranged(estimate: Estimate | Spending | None, form: Callable[[float], str], unknown: str) -> str:
    if estimate is None:
        return unknown
    if estimate.low is None or estimate.high is None:
        return form(estimate.value)
    low, high = (form(end).strip("$%xs ") for end in (estimate.low, estimate.high))
    return f"{form(estimate.value)} ({low}{' to ' if estimate.low < 0 else '-'}{high})"


def score_cell(board: Scoreboard, scores: Scores, metric: str) -> str:
    """Return a run's score in one metric, with its interval."""
    if not scores.keys:
        return "no score"
    return _ranged(scores.estimates.get(metric), partial(figure, fraction=is_fraction(board, metric)), "n/a")


def measure_name(board: Scoreboard, measure: Measure) -> str:
    """Return a measure's name. A cost is called billed only if all of it was."""
    if measure.quantity == "cost" and any(run.basis not in ("billed", None) for run in board.rows):
        return "as recorded"
    return _NAMES[measure.quantity]


def _form(measure: Measure, values: Sequence[float | None]) -> Callable[[float], str]:
    """Return a function that writes each of these values of a measure with the same decimals."""
    match measure.quantity:
        case "cost" | "cost_alone":
            return partial(dollars, digits=decimals_for_all(values))
        case "model_seconds" | "sample_seconds":
            least = min(filter(None, values), default=1)
            return f"{{:,.{1 if least >= 1 else 2 if least >= 0.1 else 3}f}} s".format
        case "calls":
            return "{:,.1f}".format
    return "{:,.0f}".format


def measure_cells(board: Scoreboard, measure: Measure, *, intervals: bool = True) -> list[str]:
    """Return a measure's mean for each of the board's rows, or no cells if no run has it."""
    values = [run.value(measure) for run in board.rows]
    is_cost = measure.quantity in ("cost", "cost_alone")
    alike = [run.value(COST_ALONE._replace(per=measure.per)) for run in board.rows] if is_cost else values
    form, cells = _form(measure, alike), []  # the two costs stand side by side, with the same decimals
    for run, value in zip(board.rows, values, strict=True):
        if value is None:
            cells.append("no price" if is_cost and run.value(TOKENS) is not None else "-")
        else:
            cells.append(_ranged(run.mean(measure), form, "") if intervals else form(value))
    return cells if any(value is not None for value in values) else []


def shown_measures(board: Scoreboard) -> list[Measure]:
    """Return the measures for the full view. Input and output are shown apart, and so their sum is not."""
    return [m for m in MEASURES if m != TOKENS and (m != COST or not board.scripted)]


def size(board: Scoreboard) -> str:
    """Return the number of samples in words."""
    samples = board.baseline.scores.samples
    if any(len(standing.scores.samples) != len(samples) for standing in board.standings):
        return "runs of unequal size"
    distinct = len({sample.record.id for sample in samples})
    return count(distinct, "sample") + (f", {len(samples):,} with repeats" if len(samples) > distinct else "")


def title(board: Scoreboard) -> str:
    """Return the line that heads the scores."""
    baseline = board.baseline.scores
    return f"{baseline.task.name}: {size(board)}{baseline.how and f', scored{baseline.how}'}"


def _by_run(title: str, runs: Sequence[Standing], columns: Mapping[str, Sequence[str]]) -> ScoreTable:
    """Return a table with a row for each run. A column without cells is left out."""
    kept = {heading: cells for heading, cells in columns.items() if any(cells)}
    rows = zip((run.name for run in runs), *kept.values(), strict=True) if kept else ()
    return ScoreTable(title, ["run", *kept], list(map(list, rows)))


def overview(board: Scoreboard) -> ScoreTable:
    """Return the ranking: each run's API and score, and its cost and model time for one sample."""
    runs, ranking = board.rows, board.ranking
    columns = {"API": [run.api for run in runs]}
    for metric in (board.headline, board.metric):
        columns[f">{metric}"] = [score_cell(board, run.scores, metric) for run in runs]
    cost = ranking.cost if ranking else COST_ALONE
    for measure in dict.fromkeys([cost, COST_ALONE, *[COST] * (not board.scripted), MODEL_TIME]):
        cells = measure_cells(board, measure, intervals=False)
        if cells and measure == cost and ranking:
            cells = [
                "less work" if r in ranking.skipped_work else c for r, c in zip(runs, cells, strict=True)
            ]
        columns[f">{'time' if measure == MODEL_TIME else measure_name(board, measure)}"] = cells
    heading = "Best first" if len(runs) > 1 else "Score"
    if ranking and any(run.chosen is not None for run in ranking.standings):
        heading += f", on the {count(ranking.samples, 'sample')} that all ranked runs have"
    means = " Cost and model time are per sample." if columns[">time"] else " Cost is per sample."
    means *= any(run.basis for run in runs)
    return _by_run(f"{heading} (95% intervals).{means}", runs, columns)


def other_metrics(board: Scoreboard) -> dict[str, list[str]]:
    """Return a cell for each row, by metric. The headline metric is left out, and pass^k is added."""
    runs = [run.scores for run in board.rows]
    cells = {
        m: [score_cell(board, scores, m) for scores in runs] for m in board.metrics if m != board.headline
    }
    most = max((len(scores.pass_hat_k) for scores in runs), default=0)
    for k in sorted({2, most}) if most else ():
        cells[f"pass^{k}"] = [_ranged(scores.pass_hat_k.get(k), "{:.1%}".format, "n/a") for scores in runs]
    return cells


def _metrics_table(board: Scoreboard) -> ScoreTable:
    cells = other_metrics(board)
    if len(board.rows) == 1:
        return ScoreTable(
            "Other metrics", ["metric", ">score"], [[name, *one] for name, one in cells.items()]
        )
    return _by_run("Other metrics", board.rows, {f">{metric}": column for metric, column in cells.items()})


def _endings_table(board: Scoreboard) -> ScoreTable:
    runs = [run for run in board.standings if run.keys and run.endings.keys() != {"answered"}]
    seen = [ending for ending in get_args(SampleEnding) if any(run.endings[ending] for run in runs)]
    columns = {f">{ending}": [f"{run.endings[ending]:,}" for run in runs] for ending in seen}
    return _by_run("How samples ended, where not all were answered", runs, columns)


def _unsupported_table(board: Scoreboard) -> ScoreTable:
    rows = [
        [run.name * (not rank), f"{number:,} of {len(run.scores.samples):,}", _reason(why)]
        for run in board.standings
        for rank, (number, why) in enumerate(run.unsupported[:3])
    ]
    return ScoreTable("Unsupported, and so not scored", ["run", ">samples", "why"], rows, quotes=True)


def _failures_table(board: Scoreboard, most: int) -> ScoreTable:
    rows = [
        [run.name * (not rank), f"{found.samples:,}", _failure(found)]
        for run in board.standings
        for rank, found in enumerate(commonest_failures(run)[:most])
    ]
    title = "Commonest failures; a sample may have several"
    return ScoreTable(title, ["run", ">samples", "failure"], rows, quotes=True)


def _commonest_failure_table(board: Scoreboard) -> ScoreTable:
    """Return each run's commonest failure, with one row for the runs that have the same."""
    runs: dict[str, list[str]] = {}
    for run in board.standings:
        for found in commonest_failures(run)[:1]:
            runs.setdefault(_failure(found), []).append(f"{run.name} ({found.samples:,})")
    rows = [[", ".join(names), failure] for failure, names in runs.items()]
    return ScoreTable("Commonest failure", ["run (samples)", "failure"], rows, quotes=True)


def _failure(found: CommonFailure) -> str:
    return "such as: " * found.varies + _reason(found.example)


def _reason(text: str) -> str:
    return elided(text, _MOST_REASON_CHARACTERS)


def summary_tables(board: Scoreboard, *, full: bool = True) -> list[ScoreTable]:
    """Return the tables that every view shows after the overview."""
    is_alone = len(board.standings) == 1
    tables = [
        *([_metrics_table(board)] if is_alone or full else []),
        ScoreTable(*checks_table([run.scores for run in board.rows])),
        _unsupported_table(board),
        _endings_table(board),
        _failures_table(board, 5 if is_alone else 3) if is_alone or full else _commonest_failure_table(board),
    ]
    return [table for table in tables if table.rows]


def detail_tables(board: Scoreboard) -> list[ScoreTable]:
    """Return the tables of every measure with its interval, and of the paired tests."""
    tables = [
        _by_run(
            f"Per {per}",
            board.rows,
            {
                f">{measure_name(board, m)}": measure_cells(board, m)
                for m in shown_measures(board)
                if m.per == per
            },
        )
        for per in ("sample", "call")
    ]
    return [table for table in (*tables, _score_tests(board), _usage_tests(board)) if table.rows]


def _score_tests(board: Scoreboard) -> ScoreTable:
    fraction = is_fraction(board, board.metric)
    rows = [
        [
            found.name,
            f"{found.samples:,}",
            change(found, fraction),
            p_value(found.corrected_p_value),
            f"{found.samples_needed:,}" if found.samples_needed else "-",
        ]
        for found in board.differences
        if not board.scripted
    ]
    columns = ["run", ">samples", ">difference", ">p", ">samples needed"]
    return ScoreTable(f"Paired tests of {board.metric} against the baseline", columns, rows)


def _usage_tests(board: Scoreboard) -> ScoreTable:
    measures = [measure for measure in TESTED_MEASURES if measure != TOKENS]
    tests = [found for measure in measures for found in board.usage_differences(measure)]
    rows = [
        [run.name * (not position), *row]
        for run, pairing in board.pairings.items()
        for position, row in enumerate(_usage_rows(board, [t for t in tests if t.pairing is pairing]))
    ]
    columns = ["run", "measure", ">multiple", ">p", ">more than noise"]
    kept = 3 if board.scripted else 5  # scripted replies have no noise
    return ScoreTable("Multiples of the baseline, paired by sample", columns[:kept], [r[:kept] for r in rows])


def _usage_rows(board: Scoreboard, tests: Sequence[UsageDifference]) -> Iterator[list[str]]:
    for found in tests:
        yield [
            f"{measure_name(board, found.measure)} per {found.measure.per}",
            _ranged(found.ratio, "{:,.2f}x".format, "n/a"),
            p_value(found.corrected_p_value),
            "yes" if found.real else "no",
        ]
