"""This module tests whether runs score differently, on the samples that each pair has in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agtrace.cassettes.run import Run
from agtrace.errors import AgtraceError
from agtrace.scoring import statistics
from agtrace.scoring.scores import Scores, score_runs
from agtrace.scoring.statistics import ALPHA, Estimate, Observation
from agtrace.user_tasks.data_files import files_that_differ


@dataclass(frozen=True)
class Difference:
    """A Difference is a run's score minus the baseline's, with a test of whether that is only noise."""

    name: str
    baseline: str
    metric: str
    samples: int
    """Those that both runs have, each counted once however often it was repeated."""
    higher: int
    lower: int
    estimate: Estimate
    """Its interval is widened for the number of runs that are compared with the baseline."""
    p_value: float
    corrected_p_value: float
    samples_needed: int | None

    @property
    def real(self) -> bool:
        """Return whether the difference is more than noise."""
        return self.corrected_p_value < ALPHA


def paired(scores: Scores, baseline: Scores, metric: str) -> list[tuple[Observation, Observation]]:
    """Return each shared sample's value in the two runs, under one weight."""
    theirs = baseline.observations(metric)
    return [
        (Observation(ours.value, weight), Observation(other.value, weight))
        for key, ours in scores.observations(metric).items()
        if (other := theirs.get(key)) and (weight := (ours.weight + other.weight) / 2)
    ]


def differences(runs: Sequence[tuple[Scores, Scores]], metric: str) -> list[Difference]:
    """Return each run's difference from the baseline beside it, corrected for the number of comparisons."""
    pairs = [(run, baseline, shared) for run, baseline in runs if (shared := paired(run, baseline, metric))]
    found = []
    for run, baseline, shared in pairs:
        deltas = [Observation(round(ours.value - theirs.value, 12), ours.weight) for ours, theirs in shared]
        (low, high), (baseline_low, baseline_high) = run.limits[metric], baseline.limits[metric]
        widest, alpha = max(high, baseline_high) - min(low, baseline_low), ALPHA / len(pairs)
        p_value = statistics.p_value(deltas)
        found.append(
            Difference(
                run.name,
                baseline.name,
                metric,
                samples=len(deltas),
                higher=sum(delta.value > 0 for delta in deltas),
                lower=sum(delta.value < 0 for delta in deltas),
                estimate=statistics.estimate(deltas, (-widest, widest), alpha),
                p_value=p_value,
                corrected_p_value=p_value,
                samples_needed=statistics.samples_needed(deltas, alpha),
            )
        )
    corrected = statistics.holm([difference.p_value for difference in found])
    return [
        replace(each, corrected_p_value=p, samples_needed=None if p < ALPHA else each.samples_needed)
        for each, p in zip(found, corrected, strict=True)
    ]


@dataclass(frozen=True)
class HeadlineComparison:
    """A HeadlineComparison is two runs' headline scores on the samples that they share."""

    a: Scores
    b: Scores
    samples: int
    mean_a: float
    mean_b: float
    difference: Difference | None
    """None if it cannot be tested, because the replies were scripted or there is one sample."""


def compare_headlines(a: Run, b: Run) -> HeadlineComparison | None:
    """Score two runs and compare them. Return None if they cannot be scored or share no sample."""
    try:
        ours, theirs = score_runs([a, b])
    except AgtraceError:
        return None
    metric = ours.task.headline
    if not (shared := paired(ours, theirs, metric)):
        return None
    mean_a, mean_b = (statistics.mean(side) for side in zip(*shared, strict=True))
    testable = len(shared) > 1 and not ours.scripted and not theirs.scripted
    difference = differences([(ours, theirs)], metric)[0] if testable else None
    return HeadlineComparison(ours, theirs, len(shared), mean_a, mean_b, difference)


def changed_inputs(scores: Scores, baseline: Scores) -> set[str]:
    """Return the fields of data that differ between samples of the same id, and the data files that do."""
    theirs = {(sample.record.id, sample.record.repeat): sample.record.data for sample in baseline.samples}
    changed = set()
    for sample in scores.samples:
        if (other := theirs.get((sample.record.id, sample.record.repeat))) is not None:
            ours, other = dict(sample.record.data.items()), dict(other.items())
            changed |= {name for name in ours | other if ours.get(name) != other.get(name)}
    if scores.run and baseline.run:
        changed |= files_that_differ(scores.run, baseline.run)
    return changed
