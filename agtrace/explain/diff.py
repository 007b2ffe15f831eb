"""This module compares run A with run B, sample by sample."""

import contextlib
from dataclasses import dataclass
from itertools import chain

from agtrace.billing.fitting import BillFitter
from agtrace.billing.prices import Prices
from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.run import Run
from agtrace.errors import UsageError
from agtrace.explain.adapter_advice import joined
from agtrace.explain.calls import SplitCache
from agtrace.explain.causes import Cause, CauseSum, grouped
from agtrace.explain.changes import ChangeSum, SettingChange, UnpairedCalls, align, unanswered_tool_results
from agtrace.explain.costs import CostCause, CostSum, main_driver
from agtrace.explain.diff_side import DiffSide, ForkedSide, SideSummary
from agtrace.explain.hidden import HiddenParts, visible_changes, visible_costs
from agtrace.explain.new_text import NewTextFinder
from agtrace.explain.parallel import is_worth_a_process, processes_for, stored_bytes
from agtrace.explain.parts import Part
from agtrace.explain.prefixes import NewBreak, new_breaks
from agtrace.explain.run import RunReader, sample_keys, totals
from agtrace.explain.tally import Tally
from agtrace.explain.totals import Totals
from agtrace.explain.undone_work import UndoneSum, UndoneWork

_NOTABLE_COST = 0.02


class NothingSharedError(UsageError):
    """This error means that two runs of a task have no sample in common."""


@dataclass(frozen=True, slots=True)
class Diff:
    """A Diff says why run A used more tokens and dollars than run B, or fewer.

    Every difference in it is A's figure less B's.
    """

    a: Totals
    """The totals of A over the samples compared. `b` holds those of B."""
    b: Totals
    causes: tuple[Cause, ...]
    """The causes of the difference in input tokens, largest first. Their tokens sum to `tokens`."""
    cost_causes: tuple[CostCause, ...]
    """The causes of the difference in dollars, largest first. They sum to `cost`, if that is known."""
    reworded: tuple[Cause, ...]
    """The text that differs but takes as many tokens."""
    settings: tuple[SettingChange, ...]
    unpaired: tuple[UnpairedCalls, ...]
    paired_calls: int
    new_framework_text: tuple[Part, ...]
    """What a framework wrote in A, cut down to the lines that B sent in no sample."""
    new_unplaced_text: tuple[Part, ...]
    """The same for text whose author is unknown."""
    left_out: tuple[int, int]
    """How many samples of A, and of B, the other run has no counterpart for."""
    counted: bool
    """Whether either run is a drift, and so has no bill of its own."""
    cache_misses: tuple[NewBreak, ...]
    cache_estimated: bool
    """Whether the cached tokens of counted calls, and so the costs, are estimates."""
    undone: tuple[UndoneWork, ...]
    """The work that one run of a task left undone, if that leaves the two without a fair multiple."""
    saves_on_even_work: bool
    """Whether both runs did the same work in most samples of a task, and A used fewer tokens in those."""

    def __repr__(self) -> str:
        cost = "no price" if self.cost is None else f"{'-' if self.cost < 0 else '+'}${abs(self.cost):,.6f}"
        gaps = ", with gaps" if self.gaps else ""
        return f"<Diff {self.a.name!r} against {self.b.name!r}: {self.tokens:+,} tokens in, {cost}{gaps}>"

    @property
    def tokens(self) -> int:
        """Return the difference in input tokens."""
        return self.a.input_tokens - self.b.input_tokens

    @property
    def gaps(self) -> list[Gap]:
        """Return the gaps of both runs. Each description begins with the name of its run."""
        return list(dict.fromkeys(self.a.named(self.a.gaps) + self.b.named(self.b.gaps)))

    @property
    def comparable(self) -> bool:
        """Return whether both runs were seen whole, so that their calls and input tokens can be compared."""
        return not (self.a.token_gaps or self.b.token_gaps)

    @property
    def multiple(self) -> float | None:
        """Return A's input tokens divided by B's, or None if B has none, or for a gap or `undone` work."""
        is_fair = self.comparable and not self.undone
        return self.a.input_tokens / self.b.input_tokens if is_fair and self.b.input_tokens else None

    @property
    def cost(self) -> float | None:
        """Return the difference in dollars, or None if either run cannot be priced."""
        return None if self.a.cost is None or self.b.cost is None else round(self.a.cost - self.b.cost, 12)

    @property
    def costs_alone(self) -> tuple[float, float] | None:
        """Return the cost alone of A and of B, where the costs are to be compared by that and not as billed.

        A drift is priced from the recorded bill, so its cost does not depend on which run went first.
        """
        a, b = self.a.cost_alone, self.b.cost_alone
        if self.counted or a is None or b is None:
            return None
        return None if self.a.costs_the_same_alone and self.b.costs_the_same_alone else (a, b)

    @property
    def across_apis(self) -> bool:
        """Return whether the runs have no API in common, so that their framing differs for that alone."""
        return bool(self.a.apis and self.b.apis) and set(self.a.apis).isdisjoint(self.b.apis)

    @property
    def api_tokens(self) -> int:
        """Return the part of `tokens` that is put down to the APIs: across APIs, the framing."""
        return (
            sum(cause.tokens for cause in self.causes if cause.kind == "framing") if self.across_apis else 0
        )

    @property
    def top_cause(self) -> Cause | None:
        """Return the cause to name first: `main_cause`, or the largest if they offset each other exactly.

        Across APIs, it is the framing only if nothing else differs.
        """
        causes, tokens = grouped(self.causes), self.tokens - self.api_tokens
        own = [cause for cause in causes if cause.kind != "framing"] if self.across_apis else causes
        return next(chain((cause for cause in own if cause.tokens * tokens > 0), own, causes), None)

    @property
    def main_cause(self) -> Cause | None:
        """Return the largest cause with the sign of the difference. It may be a group, such as many tools."""
        return next((cause for cause in grouped(self.causes) if cause.tokens * self.tokens > 0), None)

    @property
    def cost_driver(self) -> str | None:
        """Return what moved the cost most, as `CostCause.driver` names it.

        It is None if the costs differ by under 2%, or if either is unknown or has a gap.
        """
        if self.a.gaps or self.b.gaps or not self.cost or not self.b.cost:
            return None
        return main_driver(self.cost_causes) if abs(self.cost) >= _NOTABLE_COST * self.b.cost else None

    @property
    def cache_effect(self) -> float:
        """Return the dollars of `cost` that come from one run making better use of the prompt cache."""
        return round(sum((cause.cost for cause in self.cost_causes if cause.driver == "cache"), 0.0), 12)

    @property
    def same_models(self) -> bool:
        """Return whether both runs called the same models."""
        return set(self.a.models) == set(self.b.models)

    @property
    def paired_tokens(self) -> tuple[int, int]:
        """Return the input tokens of A and of B in the calls that both made."""
        only_a, only_b = (sum(c.tokens for c in self.unpaired if c.made_by == side) for side in "ab")
        return self.a.input_tokens - only_a, self.b.input_tokens - only_b

    @property
    def skipped_answer(self) -> UnpairedCalls | None:
        """Return the answer calls that one run made and the other went without."""
        return next((calls for calls in self.unpaired if calls.purpose == "answer"), None)

    @property
    def calls_are_main_cause(self) -> bool:
        """Return whether three quarters of the difference lie in calls that only one run made."""
        a, b = self.paired_tokens
        return bool(self.tokens) and (a - b) / self.tokens <= 1 / 4

    @property
    def larger(self) -> Totals | None:
        """Return the run that sent more tokens in the calls that both made."""
        a, b = self.paired_tokens
        return self.a if a > b else self.b if b > a else None

    @property
    def advice(self) -> str | None:
        """Return the larger run's advice that would shrink a cause: "" if none would, None if it has none."""
        if (larger := self.larger) is None or not larger.advice_pieces:
            return None
        extra = [
            (cause.kind, text)
            for cause in self.causes
            if (cause.tokens > 0) == (larger is self.a)
            for text in (cause.added if larger is self.a else cause.removed)
        ]
        return joined(
            piece
            for piece in larger.advice_pieces
            if not piece.kind or any(piece.shrinks(kind, text) for kind, text in extra)
        )


class DiffSum:
    """A DiffSum adds up a diff, sample by sample. Only a budget needs it to look for new text."""

    def __init__(self, a: DiffSide, b: DiffSide, *, finds_new_text: bool = True) -> None:
        self._a, self._b, self._finds_new_text = a, b, finds_new_text
        self._costs, self._changes, self._new_text = CostSum(), ChangeSum(), NewTextFinder()
        self._causes, self._undone = CauseSum(self._costs), UndoneSum()

    def add(self, samples_a: list[str], samples_b: list[str], tally_a: Tally, tally_b: Tally) -> None:
        """Compare one pair of `counterparts`, once both have been read."""
        a, b = self._a, self._b
        alignment = align(tally_a.outlines, tally_b.outlines)
        self._changes.add_pairs(alignment)
        tally_a.mark_unpaired(alignment.only_a)
        tally_b.mark_unpaired(alignment.only_b)
        unsent_a = _unanswered(a.run, samples_a, tally_a, tally_b)
        unsent_b = _unanswered(b.run, samples_b, tally_b, tally_a)
        self._changes.add_unpaired("a", alignment.only_a, unsent_b)
        self._changes.add_unpaired("b", alignment.only_b, unsent_a)
        if a.run.task and b.run.task:
            of_samples = a.reader.by_sample[samples_a[0]], b.reader.by_sample[samples_b[0]]
            self._undone.add(*of_samples, (unsent_a, unsent_b))
        self._causes.add(tally_a, tally_b)
        self._costs.add_output(tally_a, tally_b)
        if self._finds_new_text:
            self._new_text.add(tally_a, tally_b)

    def diff(self, of_a: SideSummary, of_b: SideSummary) -> Diff:
        """Return the diff, given the summaries of both sides. Call this only once."""
        a, b, changes = self._a, self._b, self._changes
        totals_a, totals_b = of_a.totals, of_b.totals
        if a.run.task and b.run.task:
            self._undone.add_missing(len(_comparable(b.run)) - len(b.reader.by_sample))
        if counted := has_drift(a.run, b.run):
            self._causes.share_out_unexplained()
        cost = None if totals_a.cost is None or totals_b.cost is None else totals_a.cost - totals_b.cost
        found = self._causes.causes(priced=cost is not None)
        return Diff(
            a=totals_a,
            b=totals_b,
            causes=tuple(cause for cause in found if cause.tokens),
            cost_causes=() if cost is None else visible_costs(self._costs.causes(cost), totals_a, totals_b),
            reworded=tuple(cause for cause in found if not cause.tokens),
            settings=changes.settings()
            if counted
            else visible_changes(changes.settings(), totals_a, totals_b),
            unpaired=changes.unpaired(),
            paired_calls=changes.paired_calls,
            new_framework_text=self._new_text.written_by("framework"),
            new_unplaced_text=self._new_text.written_by("unknown"),
            left_out=(len(sample_keys(a.run)) - totals_a.samples, len(sample_keys(b.run)) - totals_b.samples),
            counted=counted,
            cache_misses=new_breaks(of_a.breaks, of_b.breaks),
            cache_estimated=of_a.cache_is_predicted or of_b.cache_is_predicted,
            undone=self._undone.spoils_multiple(),
            saves_on_even_work=self._undone.saves_on_even_work(),
        )


def diff(a: Run, b: Run, prices: Prices | None = None, *, finds_new_text: bool = True) -> Diff:
    """Return why `a` used more than `b`, or less. Raise `NothingSharedError` if no sample is in both."""
    prices, pairs = prices or Prices.load(), counterparts(a, b)
    # A drift starts from the same spans on both sides. Its bills come from the counts, so fitting the parts
    # to them would only add noise.
    hidden = HiddenParts(() if has_drift(a, b) else (a, b))
    fitter = None if has_drift(a, b) else BillFitter(for_diff=True)
    side_a = DiffSide(RunReader(a, prices), hidden)
    if _is_worth_reading_ahead(a, b, len(pairs)):
        side_b: DiffSide = ForkedSide(RunReader(b, prices), hidden, [of_b for _, of_b in pairs], fitter)
    else:
        side_b = DiffSide(RunReader(b, prices), hidden)
    total = DiffSum(side_a, side_b, finds_new_text=finds_new_text)
    with contextlib.closing(side_b):
        for samples_a, samples_b in pairs:
            splits = SplitCache(fitter)
            total.add(samples_a, samples_b, side_a.read(samples_a, splits), side_b.read(samples_b, splits))
        return total.diff(side_a.summary(), side_b.summary())


def _is_worth_reading_ahead(a: Run, b: Run, batches: int) -> bool:
    if processes_for(2) == 1 or not is_worth_a_process(b):
        return False
    # A lone batch may prove unusable at its very end, so it must not take much longer than A does.
    return batches > 1 or 3 * stored_bytes(a) >= 2 * stored_bytes(b)


def has_drift(a: Run, b: Run) -> bool:
    """Return whether either run is a drift, and so has no bill of its own."""
    return "drift" in (a.replies, b.replies)


def whole_totals(a: Run, found: Diff | None, prices: Prices | None = None) -> Totals:
    """Return the totals of all of run A, reading it again only if its diff left out a sample."""
    if found and not found.left_out[0]:
        return found.a
    return totals(a, prices)


def _unanswered(run: Run, samples: list[str], tally: Tally, other: Tally) -> int:
    record = run.samples.get(samples[0]) if len(samples) == 1 else None
    was_cut_short = not record and not run.complete
    return 0 if was_cut_short else unanswered_tool_results(tally, record, other)


def _comparable(run: Run) -> list[str]:
    """Return the samples' keys, without those that never ended, were unsupported or met an outage."""
    if run.kind != "task":
        return sample_keys(run)
    return [key for key, record in run.samples.items() if record.ran_to_its_end]


def counterparts(a: Run, b: Run) -> list[tuple[list[str], list[str]]]:
    """Return the keys of the samples to compare: one by one if any are shared, else all at once."""
    in_b = set(_comparable(b))
    if shared := [key for key in _comparable(a) if key in in_b]:
        return [([key], [key]) for key in shared]
    if a.task and b.task:
        held = "; ".join(f"{run.name} {_samples_run(run)}" for run in (a, b))
        raise NothingSharedError(f"There is no sample of {a.task!r} to compare: {held}.")
    return [(sample_keys(a), sample_keys(b))]


def _samples_run(run: Run) -> str:
    if keys := _comparable(run):
        return f"ran {', '.join(keys[:3])}{', ...' if len(keys) > 3 else ''}"
    record = next(iter(run.samples.values()), None)
    return f"ran none ({record.outcome}: {record.error})" if record else "finished none"
