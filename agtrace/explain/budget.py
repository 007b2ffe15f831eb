"""This module holds a run to limits. A budget never passes what agtrace could not see."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Literal

from agtrace.advice import Interface, spelled
from agtrace.billing.bill import UNPRICED
from agtrace.billing.prices import Prices
from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.run import Run
from agtrace.errors import InputError, UsageError
from agtrace.explain.diff import Diff, diff, whole_totals
from agtrace.explain.endings import endings_of
from agtrace.explain.gaps import INCOMPLETE
from agtrace.explain.totals import Totals

Limit = Literal[
    "max_increase",
    "max_cost_increase",
    "max_extra_calls",
    "no_new_framework_text",
    "max_tokens",
    "max_calls",
    "max_cost",
    "samples",
]
"""A field of `Budget`, or `samples`, which is always checked because a sample that fails saves tokens."""

_ABSOLUTE = ("max_tokens", "max_calls", "max_cost")


@dataclass(frozen=True, slots=True)
class Budget:
    """A Budget is the limits to hold a run to. The first four are measured against a baseline."""

    max_increase: float | None = None
    """Percent more input tokens than the baseline. With a baseline and no other limit, 0."""
    max_cost_increase: float | None = None
    """Percent. Two runs of a task are compared by their cost alone, which does not depend on their order."""
    max_extra_calls: int | None = None
    no_new_framework_text: bool = False
    max_tokens: int | None = None
    """Input tokens. Both limits on tokens include those of other work that the replies bill."""
    max_calls: int | None = None
    max_cost: float | None = None
    """Dollars."""

    @property
    def limits(self) -> list[str]:
        """Return the names of the limits that are set."""
        return [name for name, value in asdict(self).items() if value is not None and value is not False]


@dataclass(frozen=True, slots=True)
class LimitResult:
    """A LimitResult says how a run fared against one limit."""

    limit: Limit
    allowed: float
    actual: float | None
    """What was seen, in the limit's unit. It is infinite for a rise from nothing, and None if unknown."""
    outcome: Literal["passed", "broken", "unknown"]
    """`broken` holds whatever the gaps hide. `unknown` means that a gap could change the answer."""

    @property
    def passed(self) -> bool:
        """Return whether the limit is known to hold."""
        return self.outcome == "passed"


@dataclass(frozen=True, slots=True)
class Verdict:
    """A Verdict is the result of `check`."""

    run: Totals
    findings: tuple[LimitResult, ...]
    diff: Diff | None
    gaps: tuple[Gap, ...]
    """The gaps that bear on these limits. Each description begins with the name of its run."""

    def __bool__(self) -> bool:
        """Return `passed`, so that `assert check(...)` cannot pass a broken budget."""
        return self.passed

    def __repr__(self) -> str:
        outcome = "within budget" if self.passed else "over budget" if self.broken else "cannot tell"
        broken = (found for found in self.findings if found.outcome == "broken")
        limits = "".join(f", {found.limit} {found.actual:,.9g} > {found.allowed:,.9g}" for found in broken)
        return f"<Verdict on {self.run.name!r}: {outcome}{limits}{', with gaps' * bool(self.gaps)}>"

    @property
    def broken(self) -> bool:
        """Return whether a limit is broken by what was seen."""
        return any(finding.outcome == "broken" for finding in self.findings)

    @property
    def passed(self) -> bool:
        """Return whether every limit is known to hold."""
        return not self.gaps and all(finding.passed for finding in self.findings)


def check(
    run: Run,
    budget: Budget,
    baseline: Run | None = None,
    prices: Prices | None = None,
    *,
    interface: Interface = "command",
) -> Verdict:
    """Return whether the run keeps to the budget, breaks it, or has gaps that make it impossible to tell.

    Raise an `AgtraceError` if there is nothing to check.
    """
    for name in budget.limits:
        if not math.isfinite(value := getattr(budget, name)):
            raise UsageError(f"{spelled(interface, name)} must be a number, not {value}.")
    relative = [name for name in budget.limits if name not in _ABSOLUTE]
    to_compare = f"pass {spelled(interface, 'baseline')}{' ' if interface == 'command' else '='}RUN"
    if baseline is None and relative:
        raise UsageError(f"{spelled(interface, relative[0])} needs a run to compare with: {to_compare}.")
    if not budget.limits:
        if baseline is None:
            limit = spelled(interface, "max_tokens")
            raise UsageError(f"There is nothing to check: {to_compare}, or a limit such as {limit}.")
        budget = Budget(max_increase=0)
    if baseline and baseline.path.resolve() == run.path.resolve():
        raise UsageError(f"{run.name!r} is its own baseline, so the check could never fail.")
    found = diff(run, baseline, prices) if baseline else None
    whole = whole_totals(run, found, prices)
    for totals in (whole, found.a, found.b) if found else (whole,):
        if not totals.calls and not _gaps_in(totals, "max_calls"):
            raise InputError(
                f"{totals.name!r} has no model call that was answered, so there is nothing to check."
            )
    findings: list[LimitResult] = []
    gaps = _gaps_in(whole, "max_calls") + (_gaps_in(found.b, "max_calls") if found else [])
    for finding in (*(_relative(found, budget) if found else ()), *_absolute(whole, budget)):
        ours, theirs = _gaps_in(whole, finding.limit), []
        if found and finding.limit not in _ABSOLUTE:
            ours += _gaps_in_comparison(run, whole, found, finding.limit)
            theirs = _gaps_in(found.b, finding.limit)
        # A gap can only hide more: in the run it voids a pass, and in the baseline a failure too.
        if theirs or (ours and finding.passed):
            finding = replace(finding, outcome="unknown")
        findings.append(finding)
        gaps += ours + theirs
    if lost := _lost_samples(run, whole, baseline):
        findings.append(_result("samples", 0, lost))
    return Verdict(whole, tuple(findings), found, tuple(dict.fromkeys(gaps)))


def _gaps_in(totals: Totals, limit: Limit) -> list[Gap]:
    """Return the gaps of one run that bear on this limit."""
    gaps = [*([] if totals.complete else [INCOMPLETE]), *totals.token_gaps]
    if limit in ("max_cost", "max_cost_increase"):
        gaps += totals.cost_gaps
        for model in totals.unpriced_models:
            gaps.append(
                Gap(UNPRICED, f"{model!r} has no price. Give one with --prices FILE or AGTRACE_PRICES=FILE.")
            )
    return totals.named(gaps)


def _gaps_in_comparison(run: Run, whole: Totals, found: Diff, limit: Limit) -> Iterator[Gap]:
    """Yield what the comparison with the baseline does not cover."""
    if calls := whole.calls - found.a.calls:
        yield Gap(
            "samples_left_out",
            f"{run.name}: {calls:,} of its {whole.calls:,} model calls are in samples that cannot be "
            f"compared with {found.b.name}. Record both runs on the same samples.",
        )
    if any(work.by == "a" for work in found.undone) and not found.saves_on_even_work:
        yield Gap(
            "undone_work",
            f"{run.name}: It did less of the task than {found.b.name}, so what it used is no saving. "
            "If doing less is intended, make this run the baseline.",
        )
    if limit != "no_new_framework_text":
        return
    if run.kind != "task" and next(run.journal("sources"), None) is None:
        yield Gap(
            "no_sources",
            f"{run.name}: The run does not say who wrote its prompts, so new framework text would go unseen. "
            "Record it with `agtrace record`.",
        )
    elif found.new_unplaced_text:
        yield Gap(
            "unplaced_text",
            f"{run.name}: Some of its new text has no known author, so a framework may have written it. "
            "If the text is expected, record the baseline again.",
        )


def _lost_samples(run: Run, whole: Totals, baseline: Run | None) -> int:
    """Return how many samples went unanswered, not counting those that did so in the baseline too."""
    if whole.outcomes.keys() <= {"answered"}:
        return 0
    excused = endings_of(baseline) if baseline else {}
    lost = (key for key, ending in endings_of(run).items() if ending != "answered")
    return sum(excused.get(key, "answered") == "answered" for key in lost)


def _result(limit: Limit, allowed: float, actual: float) -> LimitResult:
    return LimitResult(limit, allowed, actual, "passed" if actual <= allowed else "broken")


def _absolute(run: Totals, budget: Budget) -> Iterator[LimitResult]:
    if budget.max_tokens is not None:
        yield _result("max_tokens", budget.max_tokens, run.all_input_tokens)
    if budget.max_calls is not None:
        yield _result("max_calls", budget.max_calls, run.calls)
    if budget.max_cost is not None:
        result = _result("max_cost", budget.max_cost, round(run.known_cost, 12))
        yield (
            replace(result, actual=None, outcome="unknown") if result.passed and run.cost is None else result
        )


def _relative(found: Diff, budget: Budget) -> Iterator[LimitResult]:
    a, b = found.a, found.b
    if budget.max_increase is not None:
        yield _increase("max_increase", budget.max_increase, a.all_input_tokens, b.all_input_tokens)
    if budget.max_cost_increase is not None:
        yield _increase("max_cost_increase", budget.max_cost_increase, *found.costs_alone or (a.cost, b.cost))
    if budget.max_extra_calls is not None:
        yield _result("max_extra_calls", budget.max_extra_calls, a.calls - b.calls)
    if budget.no_new_framework_text:
        yield _result("no_new_framework_text", 0, len(found.new_framework_text))


def _increase(limit: Limit, allowed: float, ours: float | None, theirs: float | None) -> LimitResult:
    if ours is None or theirs is None:
        return LimitResult(limit, allowed, None, "unknown")
    if not theirs:
        return _result(limit, allowed, math.inf if ours else 0.0)
    # Fractions make 105 tokens against 100 exactly 5%, where floats make it slightly more.
    percent = (Fraction(str(ours)) / Fraction(str(theirs)) - 1) * 100
    return LimitResult(
        limit, allowed, float(percent), "passed" if percent <= Fraction(str(allowed)) else "broken"
    )
