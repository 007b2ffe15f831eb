"""How often the intervals of `agtrace score` hold and its tests cry wolf, beside the usual t methods.

python -m benchmarks.intervals [TRIALS]
"""

import sys
import warnings

import numpy as np
from scipy import stats

from agtrace.scoring import statistics
from agtrace.scoring.statistics import ALPHA, Observation, RatioTerm


def _ratio(rng, n):
    checks = rng.integers(1, 5, n)
    return rng.binomial(checks, rng.beta(0.9, 0.1, n)) / checks, checks


def _repeats(rng, n, a, b):
    return rng.binomial(5, rng.beta(a, b, n)) / 5


# By name: the samples, the true mean, the limits or how they are guessed, and a draw of (values, weights).
MEANS = {
    "pass rate 5%": (180, 0.05, (0, 1), lambda rng, n: (rng.binomial(1, 0.05, n), 1)),
    "pass rate 90%": (5, 0.9, (0, 1), lambda rng, n: (rng.binomial(1, 0.9, n), 1)),
    "5 repeats, puzzles easy or hard": (15, 0.8, (0, 1), lambda rng, n: (_repeats(rng, n, 0.4, 0.1), 5)),
    "skewed fraction": (10, 0.1, (0, 1), lambda rng, n: (rng.beta(0.2, 1.8, n), 1)),
    "ratio, 1 to 4 checks a sample": (20, 0.9, (0, 1), _ratio),
    "count from 0 to 5": (15, 4, statistics.limits_of, lambda rng, n: (5 * _repeats(rng, n, 0.4, 0.1), 1)),
    "log-normal tokens": (
        15,
        np.exp(8.5),
        statistics.guessed_limits,
        lambda rng, n: (rng.lognormal(8, 1, n), 1),
    ),
    "paired: small gains, rare large loss": (
        15,
        0.9 * 0.15 - 0.1,
        (-1, 1),
        lambda rng, n: (np.where(rng.random(n) < 0.1, -1, rng.uniform(0.1, 0.2, n)), 1),
    ),
}

# By name: the number of samples, their repeats, and the beta distribution of their chances of a pass.
NOISE = {
    "pass rate 5%": (180, 1, (0.5, 9.5)),
    "pass rate 50%": (30, 1, (2, 2)),
    "5 repeats": (15, 5, (0.5, 0.5)),
}


def _per_sample(ours, theirs):
    """Return a draw in which the two runs multiply each sample's size by these, each with a mean of 1."""

    def draw(rng, n):
        size = rng.lognormal(8, 0.7, n)
        return size * ours(rng, n), np.ones(n), size * theirs(rng, n), np.ones(n)

    return draw


def _spread(sigma):
    return lambda rng, n: rng.lognormal(-(sigma**2) / 2, sigma, n)


def _loops(rng, n):
    return np.where(rng.random(n) < 0.1, 10, 1) / 1.9 * _spread(0.1)(rng, n)


def _per_call(rng, n):
    """A sample's calls share their size, and one run makes over twice as many as the other."""
    size, ours, theirs = rng.lognormal(8, 0.7, n), 1 + rng.poisson(6, n), 1 + rng.poisson(2, n)
    return size * ours * _spread(0.4)(rng, n), ours, size * theirs * _spread(0.4)(rng, n), theirs


# By name: the samples, and a draw of two runs' amounts and denominators. The true multiple is always 1.
MULTIPLES = {
    "tokens a sample, few": (6, _per_sample(_spread(0.5), _spread(0.5))),
    "tokens a sample": (30, _per_sample(_spread(0.5), _spread(0.5))),
    "one run steady, one erratic": (30, _per_sample(_spread(1), _spread(0.1))),
    "tokens a call, few": (6, _per_call),
    "tokens a call": (30, _per_call),
}
# Where no interval can hold: a fifth of these trials see no loop at all.
RARE_LOOPS = {"one sample in ten loops tenfold": (15, _per_sample(_loops, _spread(0.1)))}


def multiples(name, trials):
    """The share of a multiple's intervals that hold, and of trials that call equal runs different."""
    n, draw = (MULTIPLES | RARE_LOOPS)[name]
    rng, held, false = np.random.default_rng(0), 0, 0
    for _ in range(trials):
        a, per_a, b, per_b = (column.tolist() for column in draw(rng, n))
        ours, theirs = list(map(RatioTerm, a, per_a)), list(map(RatioTerm, b, per_b))
        found = statistics.ratio(ours, theirs)
        holds = found.low <= 1 <= found.high
        held += holds
        false += not holds and statistics.ratio_p_value(ours, theirs) < ALPHA
    return held / trials, false / trials


def coverage(name, trials):
    """The share of intervals that hold the true mean: ours, and Student's."""
    n, truth, limits, draw = MEANS[name]
    rng, ours, student = np.random.default_rng(0), 0, 0
    for _ in range(trials):
        values, weights = np.broadcast_arrays(*draw(rng, n))
        observations = list(map(Observation, values.tolist(), weights.tolist()))
        found = statistics.estimate(observations, limits(values.tolist()) if callable(limits) else limits)
        ours += found.low <= truth <= found.high
        margin = stats.t.isf(ALPHA / 2, n - 1) * values.std(ddof=1) / n**0.5
        student += abs(values.mean() - truth) <= margin
    return ours / trials, student / trials


def false_findings(name, runs, trials):
    """How often any of several equal runs is called different: by us, and by uncorrected t-tests."""
    n, repeats, shape = NOISE[name]
    rng, ours, student = np.random.default_rng(0), 0, 0
    for _ in range(trials):
        baseline, *others = rng.binomial(repeats, rng.beta(*shape, n), (runs + 1, n)) / repeats
        gaps = np.array(others) - baseline
        p_values = [statistics.p_value(list(map(Observation, row))) for row in gaps.tolist()]
        ours += min(statistics.holm(p_values)) < ALPHA
        with warnings.catch_warnings(action="ignore"):
            student += (stats.ttest_1samp(gaps, 0, axis=1).pvalue < ALPHA).any()
    return ours / trials, student / trials


def main(trials=4000):
    print("| Data | Samples | Intervals that hold | Student's t |\n|---|--:|--:|--:|")
    for name, (n, *_) in MEANS.items():
        print("| {} | {} | {:.1%} | {:.1%} |".format(name, n, *coverage(name, trials)))
    print("\n| Equal runs | Samples | Comparisons | False findings | Paired t, uncorrected |")
    print("|---|--:|--:|--:|--:|")
    for name, (n, *_) in NOISE.items():
        for runs in (1, 8):
            print(
                "| {} | {} | {} | {:.1%} | {:.1%} |".format(
                    name, n, runs, *false_findings(name, runs, trials)
                )
            )
    print("\n| Multiples | Samples | Intervals that hold | False findings |\n|---|--:|--:|--:|")
    for name, (n, _) in (MULTIPLES | RARE_LOOPS).items():
        print("| {} | {} | {:.1%} | {:.1%} |".format(name, n, *multiples(name, trials)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
