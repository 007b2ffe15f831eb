"""This module prints the verdict of `check`."""

import math
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from agtrace.explain.budget import LimitResult, Verdict
from agtrace.explain.diff import Diff
from agtrace.explain.totals import Totals
from agtrace.report import diff_words, words
from agtrace.report.diff_terminal import print_changes, print_cost_causes, print_legend, print_waterfall
from agtrace.report.terminal import console, paragraph, print_gaps, print_lines, print_notes, quote, text
from agtrace.report.words import count, dollars

if TYPE_CHECKING:
    from agtrace.explain.overview import Overview

_TEXTS_SHOWN = 10
_MARKS = {"passed": ("ok", "green"), "broken": ("FAIL", "bold red"), "unknown": ("?", "bold yellow")}


def _percent(found: LimitResult) -> str:
    """Return the rise with as many digits as it takes to tell it from the limit."""
    if found.actual is None:
        return "unknown"
    if math.isinf(found.actual):
        return "up from nothing"
    digits = 1
    while digits < 6 and found.actual != found.allowed and round(found.actual, digits) == found.allowed:
        digits += 1
    return f"{found.actual:+,.{digits}f}%"


def _input_name(*runs: Totals) -> str:
    has_other = any(run.other_input_tokens for run in runs)
    return "input tokens, advisors and other attempts included" if has_other else "input tokens"


def sentence(verdict: Verdict, found: LimitResult) -> str:
    """Return one limit's figures in words."""
    diff = verdict.diff
    match found.limit:
        case "max_increase" if diff:
            figures = f"{diff.a.all_input_tokens:,} against {diff.b.all_input_tokens:,}"
            return f"{_input_name(diff.a, diff.b)}: {figures}, {_percent(found)} (limit {found.allowed:+g}%)"
        case "max_cost_increase" if diff and diff.costs_alone:
            alone = " against ".join(map(dollars, diff.costs_alone))
            billed = f"billed {dollars(diff.a.cost)} against {dollars(diff.b.cost)}"
            return f"cost alone, counted: {alone}, {_percent(found)} (limit {found.allowed:+g}%); {billed}"
        case "max_cost_increase" if diff:
            figures = f"{dollars(diff.a.cost)} against {dollars(diff.b.cost)}"
            name = "estimated cost" if diff.cache_estimated else "cost"
            return f"{name}: {figures}, {_percent(found)} (limit {found.allowed:+g}%)"
        case "max_extra_calls" if diff:
            return f"model calls: {diff.a.calls:,} against {diff.b.calls:,} (limit {found.allowed:+g})"
        case "no_new_framework_text":
            return f"new framework text: {count(int(found.actual), 'piece') if found.actual else 'none'}"
        case "max_cost":
            return f"cost: {dollars(found.actual)} (limit {dollars(found.allowed)})"
        case "samples":
            lost = count(int(found.actual or 0), "sample")
            return f"{lost} ended without a whole answer, which lowers the totals"
    name = _input_name(verdict.run) if found.limit == "max_tokens" else "model calls"
    return f"{name}: {found.actual:,} (limit {found.allowed:,})"


def failures(verdict: Verdict) -> list[str]:
    """Return a line for each broken limit and each gap. There is none if the verdict is a pass."""
    broken = (found for found in verdict.findings if found.outcome == "broken")
    return [
        *(f"Over budget: {sentence(verdict, found)}" for found in broken),
        *(f"agtrace cannot tell whether the budget holds. {gap.description}" for gap in verdict.gaps),
    ]


def print_causes(out: Console, run: "Overview", change: Diff | None) -> None:
    """Print what changed since a run was recorded, if anything did, and then where its tokens went."""
    from agtrace.report.show import RunScreen

    if change and (change.causes or change.cost):
        out.print()
        paragraph(out, diff_words.headline(change), "bold")
        print_waterfall(out, change)
        print_cost_causes(out, change)
    print_lines(out, RunScreen(out, run).causes())


def print_verdict(verdict: Verdict, *, full: bool = False) -> None:
    """Print each limit, the gaps and, if a limit is broken, the causes."""
    out, diff = console(), verdict.diff
    diff, legend = diff_words.with_short_names(diff) if diff else (None, [])
    name, against = (diff.a.name, f" against {diff.b.name}") if diff else (verdict.run.name, "")
    if verdict.passed or verdict.broken:
        paragraph(out, f"{name} is {'within' if verdict.passed else 'over'} budget{against}.", "bold")
    else:
        paragraph(out, f"agtrace cannot tell whether {name} is within budget{against}.", "bold")
    print_legend(out, legend)
    for found in verdict.findings:
        mark, style = _MARKS[found.outcome]
        paragraph(out, sentence(verdict, found), lead=Text(f"  {mark:<6}", style))
        if diff and found.limit == "no_new_framework_text":
            for part in (diff.new_framework_text + diff.new_unplaced_text)[: None if full else _TEXTS_SHOWN]:
                paragraph(out, text(words.author(part.origin, part.source), "cyan"), indent=8)
                quote(out, part.text, Text(" " * 8 + "+ ", "red"), full=full)
    print_gaps(out, verdict.gaps or (diff.gaps if diff else verdict.run.gaps))
    if diff:
        if summary := diff_words.undone_sentence(diff) or diff_words.cost_sentence(diff):
            out.print()
            paragraph(out, summary)
        if verdict.broken:
            print_waterfall(out, diff, full=full)
            print_cost_causes(out, diff)
        print_changes(out, diff)
    print_notes(out, diff_words.notes(diff) if diff else words.notes([verdict.run]))
