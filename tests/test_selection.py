"""The test statistic and the tournament, against reference values and the naive implementation."""

import math
import pickle

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rhofit as rf
from rhofit.selection.statistic import TanhComparison, build_cell_comparison
from rhofit.selection.tournament import Tournament
from rhofit.utils import compiled

X = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.45, 0.9])
HISTOGRAMS = [stats.rv_histogram(np.histogram(X, bins, (0, 1)), density=False) for bins in (1, 2, 4)]


def build_approximation(value):
    return pytest.approx(value, abs=1e-8)


def compute_pairwise_tests(data, candidates):
    """Return the test statistics and the squared Hellinger distances of the three pairs of `candidates`."""
    candidate_pairs = [(candidates[i], candidates[j]) for i, j in ((0, 1), (0, 2), (1, 2))]
    return [data.test(*pair) for pair in candidate_pairs], [data.hellinger2(*pair) for pair in candidate_pairs]


@pytest.mark.parametrize(
    "candidates", [HISTOGRAMS, [distribution.pdf for distribution in HISTOGRAMS]], ids=["distributions", "functions"]
)
def test_reference_statistics_of_histograms(candidates):
    statistics, distances = compute_pairwise_tests(rf.Sample(X), candidates)
    assert statistics == build_approximation([0.076766981, 0.075831427, 0.017133253])
    assert distances == build_approximation([0.088562172, 0.163483696, 0.038858185])


@pytest.mark.parametrize(
    ("penalty_per_bin", "expected_distances", "expected_index"),
    [
        (0, [0.163483696, 0.038858185, 0], 2),
        (1 / 32, [0.088562172, 0, 0.163483696], 1),
        (1 / 8, [0, 0.088562172, 0.163483696], 0),
    ],
)
def test_reference_selection_with_penalties(penalty_per_bin, expected_distances, expected_index):
    selection = rf.select(HISTOGRAMS, rf.Sample(X, support=(0, 1)), penalty=penalty_per_bin * np.array([1, 2, 4]))
    assert (selection.index, selection.best) == (expected_index, HISTOGRAMS[expected_index])
    assert selection.distances == build_approximation(expected_distances)


def test_reference_selection_with_cyclic_preferences():
    distributions = [
        stats.rv_discrete(values=([0, 1, 2], p)) for p in ((0.1, 0.4, 0.5), (0.1, 0.8, 0.1), (0.3, 0.7, 0))
    ]
    data = rf.Sample([0, 0, 0, 1, 1, 2])
    statistics, distances = compute_pairwise_tests(data, distributions)
    assert statistics == build_approximation([-0.008688462, 0.008158107, -0.008164350])
    assert distances == build_approximation([0.110707777, 0.297644657, 0.078463442])
    selection = rf.select(distributions, data)
    assert selection.index == 2
    assert selection.distances == build_approximation([0.297644657, 0.110707777, 0.078463442])


def test_reference_statistics_of_normal_distributions():
    data = rf.Sample([-1, 0, 0.5, 4])
    assert data.test(stats.norm(), stats.norm(0, 2)) == build_approximation(0.076356230)
    assert data.hellinger2(stats.norm(), stats.norm(0, 2)) == build_approximation(0.105572809)


@pytest.mark.parametrize(
    ("constant_rate", "rate_after_step", "expected_statistic", "expected_distance"),
    [(4 / 3, 0.5, 0.350980086, 0.367006838), (1, 0, -0.120118337, 1.267949192)],
)
def test_reference_statistics_of_events(constant_rate, rate_after_step, expected_statistic, expected_distance):
    data = rf.Events([0.2, 0.5, 0.7, 2.1], window=(0, 3))
    rates = (lambda t: np.full(len(t), constant_rate)), (lambda t: np.where(t < 1, 3, rate_after_step))
    assert (data.test(*rates), data.hellinger2(*rates)) == build_approximation((expected_statistic, expected_distance))


def test_reference_statistics_of_means():
    data = rf.Means([0, 3, 5])
    means = ([1, 2, 4], [0, 3, 6])
    assert (data.test(*means), data.hellinger2(*means)) == build_approximation((0.204335520, 0.651530772))


def test_reference_statistics_of_laplace_regression():
    y = np.array([0.1, 1.2, 100])
    predictions = np.array([[0, 0, 0], [0, 1, 2]])
    data = rf.Responses(y, noise=stats.laplace())
    for candidates in (predictions, [stats.laplace(row) for row in predictions]):
        assert (data.test(*candidates), data.hellinger2(*candidates)) == build_approximation((0.657378896, 0.354445128))
    tanh_comparison = TanhComparison(stats.laplace.logpdf(y - predictions), np.ones(3))
    assert tanh_comparison(0, np.array([1]))[0] == build_approximation([0.707035820])


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_lazy_tournament_matches_all_pairs_comparison(seed):
    rng = np.random.default_rng(seed)
    candidate_count, cell_count = rng.integers(1, 40), rng.integers(2, 6)
    masses = rng.gamma(0.6, size=(candidate_count, cell_count)) * (rng.random((candidate_count, cell_count)) < 0.8)
    masses = masses[rng.integers(candidate_count, size=candidate_count)]  # with duplicates
    counts = rng.poisson(1, cell_count)
    penalties = rng.choice([0, 0.02, 0.1], candidate_count) * rng.integers(2)
    expected_index, expected_distances = naive.run_procedure_one(masses, counts, penalties)
    selection = rf.select(list(masses), rf.Means(counts), penalty=penalties)
    assert selection.index == expected_index
    assert selection.distances == build_approximation(expected_distances)


def test_tournament_is_exact_with_cyclic_preferences():
    rng = np.random.default_rng(0)
    cycle_count = 0
    for _ in range(150):
        masses = rng.dirichlet(np.full(4, 0.3), 25)
        counts = rng.dirichlet(np.ones(4))
        expected_index, distances = naive.run_procedure_one(masses, counts, np.zeros(25))
        assert Tournament(build_cell_comparison(masses, counts), np.zeros(25)).find_minimizer() == expected_index
        cycle_count += min(distances) > 0
    assert cycle_count > 0


def test_tournament_needs_at_most_four_tests_per_candidate():
    rng = np.random.default_rng(1)
    test_counts = []
    masses = stats.norm.pdf(np.linspace(-5, 5, 50), rng.normal(0, 0.5, (500, 1)), rng.uniform(0.6, 1.5, (500, 1))) / 5
    compare = build_cell_comparison(masses, stats.norm.pdf(np.linspace(-5, 5, 50)) / 5)

    def count_and_compare(index, opponent_indices):
        test_counts.append(len(opponent_indices))
        return compare(index, opponent_indices)

    Tournament(count_and_compare, np.zeros(500)).find_minimizer()
    assert sum(test_counts) <= 4 * 500


def test_statistic_is_correct_when_densities_underflow():
    assert rf.Sample([1e4]).test(stats.norm(0, 1), stats.norm(0, 1.0001)) == pytest.approx(2**-0.5, abs=1e-4)


def test_selection_is_picklable_and_escapes_labels():
    selection = rf.select({"narrow": stats.norm(), "wide\x1b[2J": stats.norm(0, 3)}, [0.1, -0.3, 0.2])
    restored = pickle.loads(pickle.dumps(selection))
    assert (restored.selected, list(restored.distances)) == ("narrow", list(selection.distances))
    assert "* narrow" in repr(restored)
    assert "\x1b" not in repr(restored)


def test_fast_exp_and_log_match_math_module():
    @compiled.numba.njit
    def compute_exp_and_log(x):
        return compiled.compute_fast_exp(x), compiled.compute_fast_log(math.exp(x))

    for x in np.linspace(-299, 299, 1001):
        assert compute_exp_and_log(x) == pytest.approx((math.exp(x), x), rel=1e-12, abs=1e-13)
