"""This module compares what a run used with what its baseline used, on the same samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from agtrace.scoring import statistics
from agtrace.scoring.skipped_work import SkippedWork, skipped_work
from agtrace.scoring.standing import COST_ALONE, FEWEST_FOR_INTERVAL, TOKENS, Measure, Spending, Standing
from agtrace.scoring.statistics import ALPHA


@dataclass(frozen=True, eq=False)
class Pairing:
    """A Pairing is a run and its baseline, each on the samples that both ran to their end."""

    run: Standing
    baseline: Standing

    @classmethod
    def of(cls, run: Standing, baseline: Standing) -> "Pairing":
        """Return the two on the samples that they share."""
        shared = run.keys & baseline.keys
        return cls(run.on(shared), baseline.on(shared))

    @property
    def across_apis(self) -> bool:
        """Return whether the two asked on different APIs, which frame the same text differently."""
        return bool(self.run.api and self.baseline.api) and self.run.api != self.baseline.api

    @property
    def across_models(self) -> bool:
        """Return whether the two asked different models."""
        ours, theirs = self.run.totals.models, self.baseline.totals.models
        return bool(ours and theirs) and set(ours) != set(theirs)

    @cached_property
    def cost(self) -> Measure:
        """Return the measure that stands for cost: dollars if both have a price, and otherwise tokens."""
        return COST_ALONE if self.run.priced and self.baseline.priced else TOKENS

    @cached_property
    def skipped(self) -> SkippedWork | None:
        """Return the work that the run skipped, if that makes it look cheaper than the baseline."""
        return skipped_work(self.run, self.baseline, self.cost)

    @cached_property
    def skipped_by_baseline(self) -> SkippedWork | None:
        """Return the work that the baseline skipped, if that makes it look cheaper than the run."""
        return skipped_work(self.baseline, self.run, self.cost)

    @cached_property
    def tested(self) -> tuple[Standing, Standing]:
        """Return the two as their usage is tested: without the few samples in which one skipped work."""
        skipped = self.skipped or self.skipped_by_baseline
        keys = skipped.done_by_both if skipped and skipped.still_cheaper else self.run.keys
        return self.run.on(keys), self.baseline.on(keys)

    def has_gap(self, measure: Measure) -> bool:
        """Return whether a gap in either run puts this measure in doubt."""
        needs_bill = measure.quantity not in ("calls", "input_tokens", "model_seconds", "sample_seconds")
        return any(run.token_gaps or (run.cost_gaps and needs_bill) for run in (self.run, self.baseline))


@dataclass(frozen=True)
class UsageDifference:
    """A UsageDifference is a run's use of one measure as a multiple of its baseline's, with a test."""

    pairing: Pairing
    measure: Measure
    samples: int
    """Those on which both runs have the measure, each counted once however often it was repeated."""
    value: float
    baseline_value: float
    ratio: Spending | None
    """None if the baseline's value is 0. Its interval is widened for the number of runs that are compared."""
    p_value: float
    corrected_p_value: float

    @property
    def real(self) -> bool:
        """Return whether the difference is more than noise.

        The interval must agree with the test, which alone is misled by a run with a few very long samples.
        """
        ratio = self.ratio
        may_be_equal = (
            ratio and ratio.low is not None and ratio.high is not None and ratio.low <= 1 <= ratio.high
        )
        return self.corrected_p_value < ALPHA and not may_be_equal


def usage_differences(pairings: Sequence[Pairing], measure: Measure) -> list[UsageDifference]:
    """Return how each run differs from its baseline in one measure, corrected for the number of comparisons.

    A run is left out if the measure is unknown or in doubt, or if it is cheap only for skipping work.
    """
    compared = []
    for pairing in pairings:
        is_no_saving = pairing.skipped and not pairing.skipped.still_cheaper and measure.per == "sample"
        if is_no_saving or pairing.has_gap(measure):
            continue
        run, baseline = pairing.tested
        ours, theirs = run.ratio_terms(measure), baseline.ratio_terms(measure)
        if shared := [key for key in ours if key in theirs]:
            a, b = (run.pooled({key: side[key] for key in shared}) for side in (ours, theirs))
            compared.append((pairing, a, b))
    found = []
    for pairing, a, b in compared:
        value, baseline_value = statistics.ratio_of_sums(a), statistics.ratio_of_sums(b)
        if value is None or baseline_value is None:
            continue
        ratio = Spending(value / baseline_value) if baseline_value else None
        if ratio and value and len(a) >= FEWEST_FOR_INTERVAL:
            estimate = statistics.ratio(a, b, ALPHA / len(compared))
            ratio = Spending(estimate.value, estimate.low, estimate.high)
        p_value = statistics.ratio_p_value(a, b)
        found.append(
            UsageDifference(pairing, measure, len(a), value, baseline_value, ratio, p_value, p_value)
        )
    corrected = statistics.holm([difference.p_value for difference in found])
    return [replace(each, corrected_p_value=p) for each, p in zip(found, corrected, strict=True)]
