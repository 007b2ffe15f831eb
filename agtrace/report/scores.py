"""This module puts scores into sentences and tables, for the terminal, Markdown and HTML views."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from agtrace.cassettes.gaps import Gap
from agtrace.report.text import elided
from agtrace.report.words import count, decimals, dollars, gaps_of, listed, unanswered, whose
from agtrace.scoring.differences import Difference, HeadlineComparison, changed_inputs, paired
from agtrace.scoring.history import EarlierScores
from agtrace.scoring.scoreboard import Scoreboard, Spending
from agtrace.scoring.scores import Scores
from agtrace.scoring.statistics import FRACTION, Estimate

PIPELINE_CHECK = "a check of the pipeline, not of a model"
_BASES = {
    "billed": "as the provider billed them",
    "counted": "counted by agtrace, not billed",
    "scripted": "counted, not billed, and cost is what a real model would charge for them",
    "mixed": "billed, or counted where the provider reported none",
}


class ScoreTable(NamedTuple):
    """A ScoreTable is headings and rows of text."""

    columns: list[str]
    """A heading that starts with `>` is over figures."""
    rows: list[list[str]]


def _is_fraction(metric: str, *runs: Scores) -> bool:
    return all(scores.limits.get(metric, FRACTION) == FRACTION for scores in runs)


def _figure(value: float | None, fraction: bool) -> str:
    return "n/a" if value is None else f"{value:.1%}" if fraction else f"{value:,.2f}"


def _ranged(estimate: Estimate | Spending | None, form: Callable[[float], str], unknown: str) -> str:
    if estimate is None:
        return unknown
    if estimate.low is None or estimate.high is None:
        return form(estimate.value)
    low, high = (form(end).strip("$%") for end in (estimate.low, estimate.high))
    return f"{form(estimate.value)} ({low}{' to ' if estimate.low < 0 else '-'}{high})"


def score_cell(board: Scoreboard, scores: Scores, metric: str) -> str:
    """Return a run's score in one metric, with its interval."""
    fraction = _is_fraction(metric, *(standing.scores for standing in board.standings))
    return _ranged(scores.estimates.get(metric), lambda value: _figure(value, fraction), "n/a")


def size(board: Scoreboard) -> str:
    """Return the number of samples in words."""
    samples = board.baseline.samples
    if any(len(standing.scores.samples) != len(samples) for standing in board.standings):
        return "runs of unequal size"
    distinct = len({sample.record.id for sample in samples})
    return count(distinct, "sample") + (f", {len(samples):,} with repeats" if len(samples) > distinct else "")


def title(board: Scoreboard) -> str:
    """Return the line that heads the scores."""
    how = board.baseline.how and f", scored{board.baseline.how}"
    return f"{board.baseline.task.name}: {size(board)}{how}; 95% intervals in brackets"


def overview(board: Scoreboard) -> ScoreTable:
    """Return the table of the headline score beside tokens and cost."""
    digits = decimals(standing.cost.value for standing in board.standings if standing.cost)
    rows = [
        [
            standing.scores.name,
            score_cell(board, standing.scores, board.headline),
            _ranged(standing.tokens, "{:,.0f}".format, "no calls"),
            _ranged(
                standing.cost, partial(dollars, digits=digits), "no price" if standing.basis else "no calls"
            ),
        ]
        for standing in board.standings
    ]
    kept = 4 if board.baseline.run else 2
    columns = ["run", f">{board.headline}", ">tokens a sample", ">cost a sample"]
    return ScoreTable(columns[:kept], [row[:kept] for row in rows])


def other_metrics(board: Scoreboard) -> dict[str, list[str]]:
    """Return a cell for each run, by metric. The headline metric is left out, and pass^k is added."""
    runs = [standing.scores for standing in board.standings]
    cells = {
        m: [score_cell(board, scores, m) for scores in runs] for m in board.metrics if m != board.headline
    }
    most = max(len(scores.pass_hat_k) for scores in runs)
    for k in sorted({2, most}) if most else ():
        cells[f"pass^{k}"] = [_ranged(scores.pass_hat_k.get(k), "{:.1%}".format, "n/a") for scores in runs]
    return cells


def metrics_table(board: Scoreboard) -> ScoreTable:
    """Return the table of the other metrics, with a row for each run."""
    cells = other_metrics(board)
    rows = zip((standing.scores.name for standing in board.standings), *cells.values(), strict=True)
    return ScoreTable(["run", *(f">{metric}" for metric in cells)], list(map(list, rows)))


def _signed(value: float, fraction: bool) -> str:
    return f"{value * 100:+.1f}" if fraction else f"{value:+,.2f}"


def _p(difference: Difference) -> str:
    p_value = difference.corrected_p_value
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def verdict(difference: Difference, fraction: bool) -> str:
    """Return whether one difference can be told from noise and, if not, how many samples that would take."""
    found = difference.estimate
    change, low, high = (_signed(value, fraction) for value in (found.value, found.low, found.high))
    shown = f"{change}{' points' if fraction else ''} ({low} to {high})"
    if difference.real:
        side = "higher" if found.value > 0 else "lower"
        caveat = " So few samples leave its size open." if found.low <= 0 <= found.high else ""
        return f"{shown}: {side} than noise would explain ({_p(difference)}).{caveat}"
    if difference.samples_needed is None:
        return f"{shown}: no difference seen on {count(difference.samples, 'sample')}."
    return (
        f"{shown}: cannot be told from noise ({_p(difference)}). "
        f"A gap of this size would take about {difference.samples_needed:,} samples."
    )


def conclusion(board: Scoreboard) -> str:
    """Return whether any run really differs from the baseline, or nothing if none is compared."""
    found, baseline = board.differences, board.baseline.name
    if not found:
        return ""
    if board.baseline.scripted:
        return "The replies were scripted, so differences in score say nothing about quality."
    corrected = f", corrected for {len(found)} comparisons" if len(found) > 1 else ""
    if real := [difference.name for difference in found if difference.real]:
        finding = f"{listed(real, most=len(real))} can be told from {baseline} in {board.metric}"
        finding += "; the other differences may be noise" if len(real) < len(found) else ""
    else:
        finding = f"No difference from {baseline} in {board.metric} can be told from noise"
    return f"{finding} (paired by sample{corrected})."


def verdicts(board: Scoreboard) -> list[tuple[str, str]]:
    """Return the name and the verdict of each run that is compared with the baseline."""
    fraction = _is_fraction(board.metric, *(standing.scores for standing in board.comparable))
    return [] if board.baseline.scripted else [(d.name, verdict(d, fraction)) for d in board.differences]


def frontier_sentence(board: Scoreboard) -> str:
    """Return which runs no other beats in both score and cost."""
    if board.baseline.scripted or not (frontier := board.frontier):
        return ""
    names = listed((standing.scores.name for standing in frontier.members), most=len(frontier.members))
    cost = "cost" if frontier.dollars else "tokens (not every run has a price)"
    unequal = any(len(s.scores.observations(board.headline)) > frontier.samples for s in board.comparable)
    shared = f", on the {count(frontier.samples, 'sample')} that all have" if unequal else ""
    unsure = board.differences and not any(difference.real for difference in board.differences)
    caveat = (
        " Where it rests on score, that may be noise." if unsure and board.metric == board.headline else ""
    )
    return f"On the frontier of {board.headline} against {cost}{shared}: {names}.{caveat}"


def notes(board: Scoreboard) -> list[str]:
    """Return what a reader must know before trusting the figures."""
    found, standings = [], board.standings
    if scripted := [standing.scores.name for standing in standings if standing.scores.scripted]:
        found.append(
            f"The replies{whose(scripted, standings)} were scripted: these scores are {PIPELINE_CHECK}."
        )
    for basis, meaning in _BASES.items():
        if chosen := [standing.scores.name for standing in standings if standing.basis == basis]:
            found.append(f"Tokens{whose(chosen, standings)} are {meaning}.")
    for standing in standings:
        found += _run_notes(standing.scores)
        if standing.scores is not board.baseline:
            found += _pairing_notes(standing.scores, board.baseline, board.metric)
    task = board.baseline.task
    return [*found, note] if (note := task.scoring_note(board.baseline.options)) else found


def _run_notes(scores: Scores) -> Iterator[str]:
    ended = len(scores.samples)
    if ended < scores.planned:
        yield f"{scores.name} is incomplete: only {ended:,} of {scores.planned:,} samples are scored."
    if lost := unanswered(scores.outcomes):
        yield f"{scores.name}: of {ended:,} samples, {lost}; they stay in the denominator."


def _pairing_notes(scores: Scores, baseline: Scores, metric: str) -> Iterator[str]:
    both = f"{scores.name} and {baseline.name}"
    if scores.scripted != baseline.scripted:
        yield f"{both} are not compared: only one of them had a real model."
        return
    shared = len(paired(scores, baseline, metric))
    if not shared:
        yield f"{both} are not compared: they share no sample."
    elif shared < max(len(run.observations(metric)) for run in (scores, baseline)):
        yield f"{both} are compared on the {count(shared, 'sample')} that they share."
    if changed := sorted(changed_inputs(scores, baseline)):
        yield f"{both} had different inputs under the same sample ids ({elided(', '.join(changed), 80)})."


def gaps(board: Scoreboard) -> list[Gap]:
    """Return the gaps in the runs' tokens and cost."""
    return gaps_of(standing.totals for standing in board.standings)


def earlier_sentence(scores: Scores, earlier: EarlierScores) -> str:
    """Return what the run scored at an earlier time."""
    headline = scores.task.headline
    options = "".join(f", {name} {value}" for name, value in earlier.options.items())
    return (
        f"{scores.name} scored {_figure(earlier.metrics.get(headline), True)} {headline} "
        f"on {earlier.scored[:10]} (scorer version {earlier.scorer_version}{options}, "
        f"{earlier.samples:,} samples)."
    )


def comparison_sentence(found: HeadlineComparison) -> str:
    """Return A's score against B's, for `diff`."""
    figures = f"{found.a.name} {_figure(found.mean_a, True)}, {found.b.name} {_figure(found.mean_b, True)}"
    scored = f"Score ({found.a.task.headline}) on {count(found.samples, 'sample')}{found.a.how}: {figures}"
    if found.difference:
        return f"{scored}; {verdict(found.difference, True)}"
    if found.a.scripted or found.b.scripted:
        return f"{scored}; with scripted replies, that is {PIPELINE_CHECK}."
    return f"{scored}; one sample cannot tell a difference from noise."
