"""This module puts one score, or the difference between two, into words. It needs no scoreboard."""

from agtrace.report.words import count
from agtrace.scoring.differences import Difference, HeadlineComparison

PIPELINE_CHECK = "a check of the pipeline, not of a model"


def figure(value: float | None, fraction: bool) -> str:
    """Return a score as a percentage, or as a plain number."""
    return "n/a" if value is None else f"{value:.1%}" if fraction else f"{value:,.2f}"


def change(difference: Difference, fraction: bool) -> str:
    """Return a difference of scores with its interval."""
    found = difference.estimate
    form = (lambda value: f"{value * 100:+.1f}") if fraction else "{:+,.2f}".format
    return f"{form(found.value)}{' points' * fraction} ({form(found.low)} to {form(found.high)})"


def p_value(p: float) -> str:
    """Return a p-value with as many digits as matter."""
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def _test_in_words(difference: Difference) -> str:
    """Return whether one difference can be told from noise and, if not, how many samples that would take."""
    found, shown, p = difference.estimate, change(difference, True), p_value(difference.corrected_p_value)
    p = f"p {p}" if p.startswith("<") else f"p = {p}"
    if difference.real:
        side = "higher" if found.value > 0 else "lower"
        caveat = " So few samples leave its size open." if found.low <= 0 <= found.high else ""
        return f"{shown}: {side} than noise would explain ({p}).{caveat}"
    if difference.samples_needed is None:
        return f"{shown}: no difference seen on {count(difference.samples, 'sample')}."
    return (
        f"{shown}: cannot be told from noise ({p}). "
        f"A gap of this size would take about {difference.samples_needed:,} samples."
    )


def comparison_sentence(found: HeadlineComparison) -> str:
    """Return A's score against B's, for `diff`."""
    figures = f"{found.a.name} {figure(found.mean_a, True)}, {found.b.name} {figure(found.mean_b, True)}"
    scored = f"Score ({found.a.task.headline}) on {count(found.samples, 'sample')}{found.a.how}: {figures}"
    if found.difference:
        return f"{scored}; {_test_in_words(found.difference)}"
    if found.a.scripted or found.b.scripted:
        return f"{scored}; with scripted replies, that is {PIPELINE_CHECK}."
    return f"{scored}; one sample cannot tell a difference from noise."
