"""This module computes intervals and paired tests that hold on few samples.

One interval serves every metric: add one sample at the worst value that the metric can take, then weigh
the samples at random (a Bayesian bootstrap). For passes and failures that is exactly the Clopper-Pearson
interval. docs/statistics.md gives the method and its coverage.

Only the standard library is used, so that the smallest install can score runs. The tests check the
results against scipy.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

ALPHA = 0.05
POWER = 0.8
_ROUNDING = 1e-12
_STEPS = 120
_MAX_EXACT_SAMPLES = 1000
"""The exact test counts up to 2**n cases, and a float ends at 2**1024."""
_MAX_EXACT_SIZES = 100
"""Past this many different values, approximations are as good, and the exact methods would take seconds."""

Limits = tuple[float, float]
FRACTION: Limits = (0.0, 1.0)
_Weighted = tuple[float, float, int]
"""A value, its weight, and how often the two occur."""


class Observation(NamedTuple):
    """An Observation is one independent unit: a sample with all its repeats."""

    value: float
    weight: float = 1.0
    """The sample's share of the denominator: the number of its repeats, or of its checks."""


class RatioTerm(NamedTuple):
    """A RatioTerm is what one sample adds above and below the line of a ratio, such as tokens and calls."""

    amount: float
    out_of: float


@dataclass(frozen=True)
class Estimate:
    """An Estimate is a mean with the two ends of its interval."""

    value: float
    low: float
    high: float


def mean(observations: Sequence[Observation]) -> float:
    """Return the weighted mean."""
    return math.fsum(v * w for v, w in observations) / math.fsum(w for _, w in observations)


def guessed_limits(values: Sequence[float]) -> Limits:
    """Guess the limits of a quantity that has none: as far beyond each extreme as that is from the mean."""
    least, most, middle = min(values), max(values), math.fsum(values) / len(values)
    low, high = min(least, 2 * least - middle), max(most, 2 * most - middle)
    return (max(low, 0.0) if least >= 0 else low), high


def limits_of(values: Sequence[float]) -> Limits:
    """Return the range in which a metric's next value might lie. It includes 0, the score of a failure."""
    if min(values) >= 0 and max(values) <= 1:
        return FRACTION
    low, high = guessed_limits(values)
    return min(low, 0.0), max(high, 0.0)


def estimate(
    observations: Sequence[Observation], limits: Limits = FRACTION, alpha: float = ALPHA
) -> Estimate:
    """Return the weighted mean, with an interval that misses the true mean at most `alpha` of the time."""
    low = _lower_bound(observations, limits[0], alpha / 2)
    negated = [Observation(-v, w) for v, w in observations]
    high = 0.0 - _lower_bound(negated, -limits[1], alpha / 2)  # a plain minus could give -0.0
    return Estimate(mean(observations), low, high)


def pooled(terms: Iterable[tuple[str, RatioTerm]]) -> dict[str, RatioTerm]:
    """Add up the terms of each sample id, since the repeats of a sample are not independent evidence."""
    sums: dict[str, RatioTerm] = {}
    for sample_id, term in terms:
        if earlier := sums.get(sample_id):
            term = RatioTerm(earlier.amount + term.amount, earlier.out_of + term.out_of)
        sums[sample_id] = term
    return sums


def pooled_observations(terms: Iterable[tuple[str, RatioTerm]]) -> dict[str, Observation]:
    """Return one observation for each sample id, from its pooled terms. One that is out of 0 has none."""
    sums = pooled(terms).items()
    return {key: Observation(amount / out_of, out_of) for key, (amount, out_of) in sums if out_of}


def ratio_of_sums(terms: Sequence[RatioTerm]) -> float | None:
    """Return the sum of the amounts over the sum of what they are out of, or None if that is 0."""
    amount, out_of = _sums(terms)
    return amount / out_of if out_of else None


def ratio(ours: Sequence[RatioTerm], theirs: Sequence[RatioTerm], alpha: float = ALPHA) -> Estimate:
    """Return one ratio of sums divided by another, with an interval. No sum may be 0.

    The two sequences are paired by sample. The logarithm of the result is close to a mean of each sample's
    influence on it (the delta method), and that mean gets the same interval as any other.
    """
    (a, per_a), (b, per_b) = _sums(ours), _sums(theirs)
    n, value = len(ours), (a / per_a) / (b / per_b)
    influences = [
        round(n * (x / a - per_x / per_a - y / b + per_y / per_b), 12)
        for (x, per_x), (y, per_y) in zip(ours, theirs, strict=True)
    ]
    # The fewer the samples, the less their extremes show. The 6 is what gave 95% coverage in simulations.
    furthest = (1 + 6 / n) * max(map(abs, influences))
    found = estimate(list(map(Observation, influences)), (-furthest, furthest), alpha)
    return Estimate(value, value * math.exp(min(found.low, 0)), value * math.exp(max(found.high, 0)))


def ratio_p_value(ours: Sequence[RatioTerm], theirs: Sequence[RatioTerm]) -> float:
    """Return the p-value for two ratios of sums being equal. The two sequences are paired by sample.

    Each sample's share of the difference between the ratios goes into the sign-flip test. Where both sides
    have the same denominators, that is the plain test of the paired differences.
    """
    (a, per_a), (b, per_b) = _sums(ours), _sums(theirs)
    if not (overall := (a + b) / (per_a + per_b)):
        return 1.0
    shares = (
        (x / overall - per_x) / per_a - (y / overall - per_y) / per_b
        for (x, per_x), (y, per_y) in zip(ours, theirs, strict=True)
    )
    return p_value([Observation(round(share * len(ours), 10)) for share in shares])


def _sums(terms: Sequence[RatioTerm]) -> RatioTerm:
    return RatioTerm(math.fsum(amount for amount, _ in terms), math.fsum(out_of for _, out_of in terms))


def p_value(differences: Sequence[Observation]) -> float:
    """Return the p-value of the two-sided sign-flip test.

    The test assumes that under noise alone each sample's difference is as likely to have either sign. For
    passes and failures it is McNemar's exact test.
    """
    terms = [v * w for v, w in differences if v]
    if not terms:
        return 1.0
    magnitudes = set(map(abs, terms))
    if len(terms) > _MAX_EXACT_SAMPLES or len(magnitudes) > _MAX_EXACT_SIZES:
        distance = abs(math.fsum(terms)) - min(magnitudes)  # less one step, since sums are not continuous
        return min(1.0, 2 * _normal_cdf(-distance / math.hypot(*terms)))
    # Sizes become whole steps, so that all 2**n sums can be counted rather than sampled.
    largest = max(magnitudes)
    steps = [max(round(abs(term) / largest * _STEPS), 1) for term in terms]
    unit = math.gcd(*steps)
    sizes = [step // unit for step in steps]
    negative = sum(size for size, term in zip(sizes, terms, strict=True) if term < 0)
    smaller_side = min(negative, sum(sizes) - negative)
    ways = [1.0]  # how many subsets of the sizes add up to 0, to 1, and so on
    for size in sorted(sizes):
        ways += [0.0] * min(size, smaller_side + 1 - len(ways))
        ways[size:] = map(operator.add, ways[size:], ways)
    return min(1.0, math.ldexp(math.fsum(ways), 1 - len(sizes)))


def can_show_a_difference(samples: int, comparisons: int) -> bool:
    """Return whether any outcome on so many samples could pass the corrected test."""
    return comparisons * math.ldexp(2, -samples) < ALPHA


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values corrected by Holm's method, which limits the chance of any false finding."""
    corrected, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return corrected


def samples_needed(differences: Sequence[Observation], alpha: float = ALPHA) -> int | None:
    """Return how many samples would show a difference of this size `POWER` of the time, or None for 0."""
    if abs(mean(differences)) < _ROUNDING:
        return None
    terms = [v * w for v, w in differences]
    size = abs(math.fsum(terms)) / len(terms)
    square = math.fsum(term * term for term in terms) / len(terms)
    z = NormalDist().inv_cdf
    noise = z(1 - alpha / 2) * math.sqrt(square) + z(POWER) * math.sqrt(max(square - size**2, 0))
    # n * size must exceed noise * sqrt(n) by one step, since sums of differences are not continuous.
    root = (noise + math.sqrt(noise**2 + 4 * size * min(abs(term) for term in terms if term))) / (2 * size)
    needed = max(math.ceil(root**2), len(terms) + 1)
    step: int = 10 ** max(len(str(needed)) - 2, 0)  # round up to two significant digits
    return -(-needed // step) * step


def pass_hat_k(counts: Iterable[tuple[int, int]], k: int) -> list[Observation]:
    """Return, for each sample's (passes, repeats), the chance that k of its repeats all pass."""
    return [Observation(math.comb(passes, k) / math.comb(n, k)) for passes, n in counts if n >= k]


def frontier(points: Sequence[tuple[float, float]]) -> list[bool]:
    """Return, for each (cost, score), whether no other point is as good in both and better in one."""
    return [
        not any(c <= cost and s >= score and (c, s) != (cost, score) for c, s in points)
        for cost, score in points
    ]


def _lower_bound(observations: Sequence[Observation], worst: float, alpha: float) -> float:
    """Return the mean under which data as good as these have a chance of `alpha`."""
    span = mean(observations) - worst
    if span <= _ROUNDING * abs(worst):
        return worst
    counts = Counter([*observations, Observation(worst, max(w for _, w in observations))])
    scaled = [(max(value - worst, 0) / span, weight, count) for (value, weight), count in counts.items()]
    if len(scaled) > _MAX_EXACT_SIZES:
        scaled = _merged(scaled)

    def excess_chance(share: float) -> float:
        return _chance_of_no_gain([((value - share) * weight, n) for value, weight, n in scaled]) - alpha

    return worst + span * _root(excess_chance, 0, 1)


def _merged(scaled: Sequence[_Weighted]) -> list[_Weighted]:
    """Merge the values that lie about equally far from their mean of 1, and weigh about the same.

    The mean stays exact, and the spread shrinks by about 1%.
    """
    close = math.fsum(abs(value - 1) for value, _, _ in scaled) / len(scaled) / 2 or 1.0
    groups: dict[tuple[int, int], list[float]] = {}
    for value, weight, count in scaled:
        key = round(4 * math.asinh((value - 1) / close)), round(2.5 * math.log(weight))
        sums = groups.setdefault(key, [0.0, 0.0, 0.0])
        sums[0] += value * weight * count
        sums[1] += weight * count
        sums[2] += count
    return [(total / weight, weight / count, int(count)) for total, weight, count in groups.values()]


def _chance_of_no_gain(terms: Sequence[tuple[float, int]]) -> float:
    """Return the chance of a sum of 0 or less when every occurrence of a term gets an exponential weight.

    Each term comes with the number of times that it occurs.
    """
    largest = max(abs(term) for term, _ in terms)
    terms = [(term / largest, n) for term, n in terms if abs(term) > _ROUNDING * largest]
    gains, total = sum(n for term, n in terms if term > 0), sum(n for _, n in terms)
    if gains in (0, total):
        return 0.0 if gains else 1.0
    gain, loss = max(terms)[0], -min(terms)[0]
    if all(term in (gain, -loss) for term, _ in terms):
        return _binomial_tail(gains, total - 1, loss / (gain + loss))

    # A sum of gamma variables has no closed form. This is the Lugannani-Rice saddlepoint formula.
    inside = 1 - 0.5 / total
    saddle = _root(lambda s: sum(n * t / (1 - s * t) for t, n in terms), -inside / loss, inside / gain)
    w = math.copysign(math.sqrt(max(2 * sum(n * math.log1p(-saddle * t) for t, n in terms), 0)), saddle)
    if abs(w) < 1e-3:
        return 0.5
    u = saddle * math.sqrt(sum(n * (t / (1 - saddle * t)) ** 2 for t, n in terms))
    return _normal_cdf(w) + NormalDist().pdf(w) * (1 / w - 1 / u)


def _normal_cdf(z: float) -> float:
    """Return the standard normal distribution function. `NormalDist.cdf` rounds far tails to 0."""
    return math.erfc(-z / math.sqrt(2)) / 2


def _binomial_tail(least: int, trials: int, chance: float) -> float:
    """Return the chance of at least `least` successes."""
    success, failure, orders = math.log(chance), math.log1p(-chance), math.lgamma(trials + 1)
    return math.fsum(
        math.exp(
            orders - math.lgamma(k + 1) - math.lgamma(trials - k + 1) + k * success + (trials - k) * failure
        )
        for k in range(least, trials + 1)
    )


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    """Return where a function that is negative at `low` and positive at `high` is 0, by Ridders' method."""
    at_low, at_high, guess = function(low), function(high), math.inf
    for _ in range(100):  # each round at least halves the interval
        middle = (low + high) / 2
        if not (at_middle := function(middle)):
            return middle
        previous = guess
        guess = middle - (middle - low) * at_middle / math.hypot(at_middle, math.sqrt(abs(at_low * at_high)))
        at_guess = function(guess)
        if not at_guess or math.isclose(guess, previous, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
            break
        for point, value in ((middle, at_middle), (guess, at_guess)):
            if value < 0:
                low, at_low = point, value
            else:
                high, at_high = point, value
    return guess
