import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from agtrace.scoring import statistics
from agtrace.scoring.statistics import Observation, RatioTerm
from benchmarks import intervals


def observed(values):
    return [Observation(float(value)) for value in values]


@pytest.mark.parametrize(("passes", "n"), [(0, 1), (1, 1), (0, 15), (15, 15), (9, 180), (12, 180), (70, 100)])
def test_a_pass_rate_gets_the_clopper_pearson_interval(passes, n):
    found = statistics.estimate(observed([1] * passes + [0] * (n - passes)))
    exact = stats.binomtest(passes, n).proportion_ci()
    assert (found.value, found.low, found.high) == pytest.approx(
        (passes / n, exact.low, exact.high), abs=1e-8
    )


def test_the_interval_of_other_values_is_that_of_the_random_weights_it_stands_for():
    values = [0, 0.2, 0.2, 0.6, 0.8, 1, 1, 1]
    weights = np.random.default_rng(0).dirichlet(np.ones(len(values) + 1), 400_000)
    found = statistics.estimate(observed(values))
    assert found.low == pytest.approx(np.quantile(weights @ [*values, 0], 0.025), abs=0.002)
    assert found.high == pytest.approx(np.quantile(weights @ [*values, 1], 0.975), abs=0.002)


@pytest.mark.parametrize("name", intervals.MEANS)
def test_intervals_hold_the_true_mean(name):
    assert intervals.coverage(name, trials=300)[0] >= 0.94


@pytest.mark.parametrize("name", intervals.NOISE)
def test_equal_runs_are_seldom_called_different_however_many_are_compared(name):
    assert intervals.false_findings(name, runs=1, trials=500)[0] <= 0.05
    corrected, uncorrected = intervals.false_findings(name, runs=8, trials=200)
    assert corrected <= 0.05 < uncorrected


@pytest.mark.parametrize(("higher", "lower"), [(3, 0), (6, 0), (12, 9), (5, 5), (2, 30), (640, 560)])
def test_paired_passes_get_mcnemars_exact_test(higher, lower):
    found = statistics.p_value(observed([1] * higher + [-1] * lower + [0] * 50))
    assert found == pytest.approx(
        stats.binomtest(higher, higher + lower).pvalue, rel=1e-9 if higher < 100 else 5e-3
    )


def test_other_paired_values_get_the_permutation_test():
    gaps = [0.2, 0.4, -0.2, 1, 0.6, 0, 0.2, -0.4, 0.8, 0.4]
    exact = stats.permutation_test([gaps], np.mean, permutation_type="samples")
    assert statistics.p_value(observed(gaps)) == pytest.approx(exact.pvalue)


def test_many_different_values_get_the_interval_and_the_test_that_they_stand_for():
    rng = np.random.default_rng(0)
    values, weights = rng.lognormal(0, 1, 300), rng.integers(1, 9, 300)
    limits = statistics.guessed_limits(values.tolist())
    found = statistics.estimate(list(map(Observation, values.tolist(), weights.tolist())), limits)
    drawn = rng.exponential(size=(20_000, 301)) * [*weights, weights.max()]
    low, high = (drawn @ [*values, limit] / drawn.sum(axis=1) for limit in limits)
    assert (found.low, found.high) == pytest.approx(
        (np.quantile(low, 0.025), np.quantile(high, 0.975)), rel=0.01
    )

    gaps = rng.normal(0.1, 1, 300)
    drawn = stats.permutation_test([gaps], np.mean, permutation_type="samples", n_resamples=20_000, rng=rng)
    assert statistics.p_value(observed(gaps)) == pytest.approx(drawn.pvalue, rel=0.1, abs=0.001)


def tallies(amounts, out_of):
    return list(map(RatioTerm, map(float, amounts), map(float, out_of)))


def test_a_ratio_for_one_sample_gets_the_paired_permutation_test():
    ours, theirs = [130, 90, 400, 220, 75, 310, 95, 180], [100, 100, 280, 200, 80, 250, 85, 140]
    exact = stats.permutation_test(
        [ours, theirs], lambda a, b: np.mean(a) - np.mean(b), permutation_type="samples"
    )
    found = statistics.ratio_p_value(tallies(ours, [1] * 8), tallies(theirs, [1] * 8))
    assert found == pytest.approx(exact.pvalue)


def test_a_ratio_for_one_call_agrees_with_a_bootstrap_of_whole_samples():
    rng = np.random.default_rng(1)
    a, per_a, b, per_b = intervals.MULTIPLES["tokens a call"][1](rng, 400)
    a = a * 1.05

    def multiple(a, per_a, b, per_b, axis=-1):
        return a.sum(axis) / per_a.sum(axis) / (b.sum(axis) / per_b.sum(axis))

    drawn = stats.bootstrap([a, per_a, b, per_b], multiple, paired=True, n_resamples=4000, rng=rng)
    ours, theirs = tallies(a, per_a), tallies(b, per_b)
    found, (low, high) = statistics.ratio(ours, theirs), drawn.confidence_interval
    assert found.value == pytest.approx(multiple(a, per_a, b, per_b))
    assert low - 0.03 < found.low <= low  # the added sample makes it a little wider
    assert high <= found.high < high + 0.03
    z = stats.norm.isf(statistics.ratio_p_value(ours, theirs) / 2)
    assert z == pytest.approx(abs(found.value - 1) / drawn.standard_error, rel=0.1, abs=0.05)


def test_many_calls_in_a_sample_add_no_evidence():
    ours, theirs = tallies([2000, 2200, 2100], [100] * 3), tallies([1000, 1100, 1050], [100] * 3)
    assert statistics.ratio_p_value(ours, theirs) == 0.25


@pytest.mark.parametrize("name", intervals.MULTIPLES)
def test_intervals_hold_the_true_multiple_and_equal_runs_are_seldom_called_different(name):
    held, false_findings = intervals.multiples(name, trials=200)
    assert held >= 0.94
    assert false_findings <= 0.05


def test_holm_steps_down_and_keeps_the_order():
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    "gaps", [[1] * 12 + [-1] * 9 + [0] * 159, [1] * 3 + [0] * 177, [0.4, 0.2, -0.4, 0, 0.2]]
)
def test_the_samples_needed_show_the_difference_about_four_times_in_five(gaps):
    rng, needed = np.random.default_rng(0), statistics.samples_needed(observed(gaps))
    shown = [statistics.p_value(observed(rng.choice(gaps, needed))) < 0.05 for _ in range(200)]
    assert 0.74 <= np.mean(shown) <= 0.93


def test_no_number_of_samples_shows_a_difference_of_nothing():
    assert statistics.samples_needed(observed([1, -1, 0])) is None


def test_pass_hat_k_is_the_share_of_subsets_that_all_pass():
    assert statistics.pass_hat_k([(3, 4), (4, 4), (1, 4), (1, 1)], 2) == observed([0.5, 1, 0])


def test_the_frontier_drops_what_is_no_better_in_either_way_and_keeps_ties():
    points = [(1, 0.5), (1, 0.5), (2, 0.5), (3, 0.9), (3, 0.8)]
    assert statistics.frontier(points) == [True, True, False, True, False]


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6) | st.floats(0, 1), st.integers(1, 40)), min_size=1, max_size=30)
)
def test_any_values_give_an_interval_around_their_mean_and_a_probability(rows):
    observations = [Observation(*row) for row in rows]
    limits = statistics.limits_of([value for value, _ in rows])
    found = statistics.estimate(observations, limits)
    assert limits[0] - 1e-6 <= found.low <= found.value + 1e-6
    assert found.value - 1e-6 <= found.high <= limits[1] + 1e-6
    assert 0 <= statistics.p_value(observations) <= 1
