"""`Sample`, `Events`, `Means` and `Responses`: test statistics, Hellinger distances and accepted candidates."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

import rhofit as rf

RNG = np.random.default_rng(0)
NORMAL_SAMPLE = RNG.normal(size=300)


def compute_reference_statistic(first_pdf, second_pdf, points, low, high, breakpoints=None):
    """Return the test statistic T of one observation, averaged over `points`, by SciPy's quadrature."""

    def compute_integrand(x):
        a, b = first_pdf(x), second_pdf(x)
        return (math.sqrt(b) - math.sqrt(a)) * math.sqrt((a + b) / 2) / 2

    a, b = first_pdf(points), second_pdf(points)
    empirical_term = np.mean(
        np.divide(np.sqrt(b) - np.sqrt(a), np.sqrt(2 * (a + b)), out=np.zeros(np.shape(a)), where=a + b > 0)
    )
    return empirical_term + integrate.quad(compute_integrand, low, high, points=breakpoints, limit=200, epsabs=1e-11)[0]


def test_statistic_matches_quadrature_with_pole_and_different_supports():
    a = stats.gamma(0.5)
    b = stats.uniform(0.2, 3)
    x = np.array([0.1, 0.5, 2, 5])
    assert rf.Sample(x).test(a, b) == pytest.approx(
        compute_reference_statistic(a.pdf, b.pdf, x, 0, 60, [0.2, 3.2]), abs=1e-6
    )


def test_select_accepts_every_density_type():
    training_sample = np.random.default_rng(1).normal(0.8, 1, 200)
    candidates = {
        "kde": stats.gaussian_kde(training_sample),
        "scikit-learn": KernelDensity().fit(training_sample[:, None]),
        "result": rf.density(training_sample),
        "histogram": rf.histogram(training_sample),
        "function": lambda x: np.exp(-np.abs(x)) / 2,
        "newer": stats.Normal(mu=0, sigma=2),
        "truth": stats.norm(),
    }
    table = pd.DataFrame(rf.select(candidates, NORMAL_SAMPLE).table).set_index("name")
    assert table["distance"].idxmin() == "truth"
    assert table.loc["result", "dimension"] == candidates["result"].dimension > 0


def test_discrete_and_continuous_distributions_are_compared_by_mass():
    k = np.arange(-200, 400)
    poisson, normal = stats.poisson(30), stats.norm(31, 5)
    expected = 1 - np.sqrt(poisson.pmf(k) * (normal.cdf(k + 0.5) - normal.cdf(k - 0.5))).sum()
    assert rf.Sample([28, 33]).hellinger2(poisson, normal) == pytest.approx(expected, abs=1e-8)
    assert rf.select([stats.zipf(1.3), stats.geom(0.1)], stats.zipf(1.3).rvs(300, random_state=0)).index == 0


def test_select_compares_atom_masses():
    def draw_sample(seed, zero_fraction):
        rng = np.random.default_rng(seed)
        return rng.gamma(3, size=1000) * (rng.random(1000) > zero_fraction)

    assert (
        rf.select(
            [rf.density(draw_sample(0, 0.2)), rf.density(draw_sample(1, 0.6)), stats.gamma(3)], draw_sample(2, 0.6)
        ).index
        == 1
    )


@pytest.mark.parametrize("dimension", [2, 5])
def test_multivariate_hellinger_distance_matches_closed_form(dimension):
    centered, shifted = (
        stats.multivariate_normal(np.zeros(dimension)),
        stats.multivariate_normal(np.full(dimension, 0.4)),
    )
    data = rf.Sample(centered.rvs(400, random_state=0))
    expected = 1 - math.exp(-dimension * 0.16 / 8)
    assert data.hellinger2(centered, shifted) == pytest.approx(expected, rel=0.05)
    assert data.hellinger2(centered.pdf, shifted.pdf) == pytest.approx(expected, rel=0.1)
    assert rf.select([shifted, stats.gaussian_kde(shifted.rvs(100, random_state=1).T), centered], data).index == 2


def test_weights_change_selected_candidate():
    x = np.random.default_rng(2).normal(0, 2, 2000)
    candidates = [stats.norm(0, 2), stats.norm()]
    assert rf.select(candidates, x).index == 0
    assert rf.select(candidates, rf.Sample(x, weights=stats.norm.pdf(x) / stats.norm.pdf(x, 0, 2))).index == 1


def test_dimensions_and_complexities_are_penalized():
    fitted = stats.norm(NORMAL_SAMPLE.mean(), NORMAL_SAMPLE.std())
    assert rf.select([fitted, stats.norm()], NORMAL_SAMPLE).index == 0
    assert rf.select([fitted, stats.norm()], NORMAL_SAMPLE, dimensions=[2, 0]).index == 1
    assert rf.select([fitted, stats.norm()], NORMAL_SAMPLE, dimensions=[2, 0], penalty=0).index == 0
    assert rf.select([fitted, stats.norm()], NORMAL_SAMPLE, complexities=[10, 1]).index == 1


@pytest.mark.parametrize(
    "fitted",
    [
        stats.gaussian_kde(NORMAL_SAMPLE[::-1]),
        stats.gaussian_kde(NORMAL_SAMPLE[:200]),
        KernelDensity().fit(NORMAL_SAMPLE[:, None]),
        GaussianMixture(3, random_state=0).fit(NORMAL_SAMPLE[:, None]),
        stats.rv_histogram(np.histogram(NORMAL_SAMPLE, 40, density=True), density=True),
    ],
)
def test_candidate_fitted_to_same_data_requires_dimensions(fitted):
    with pytest.raises(ValueError, match=r"dimensions=.*rf\.holdout"):
        rf.select([fitted, stats.norm()], NORMAL_SAMPLE)
    assert rf.select([fitted, stats.norm()], NORMAL_SAMPLE, dimensions=[20, 0]).index == 1


def test_intervals_outside_window_are_ignored():
    data = rf.Events([0.5, 2.5], window=[(2, 3), (0, 1)])
    assert data.hellinger2(lambda t: 1 + 50 * ((t > 1) & (t < 2)), lambda t: 4 + 0 * t) == pytest.approx(1)
    assert rf.select([1.0, 0.0], rf.Events([], window=(0, 5))).index == 1


def test_rates_of_dated_events_are_per_day():
    start = np.datetime64("2024-01-01")
    t = start + np.random.default_rng(3).integers(0, 864_000, 500).astype("timedelta64[s]")
    assert rf.select([5.0, 50.0, 500.0], rf.Events(t, window=(start, start + np.timedelta64(10, "D")))).index == 1


def test_overdispersion_increases_penalty_of_means():
    y = np.random.default_rng(4).negative_binomial(2, 0.1, 400)
    block_means = np.repeat(y.reshape(40, 10).mean(axis=1), 10)
    assert rf.select([np.full(400, y.mean()), block_means], rf.Means(y), dimensions=[1, 40]).index == 0


@pytest.mark.parametrize(
    ("options", "compute_affinity"),
    [
        ({"family": "poisson"}, lambda a, b: np.exp(-((a**0.5 - b**0.5) ** 2) / 2)),
        ({"family": "gamma", "dispersion": 1 / 3}, lambda a, b: (2 * (a * b) ** 0.5 / (a + b)) ** 3),
        (
            {"family": "negative_binomial", "dispersion": 1 / 3},
            lambda a, b: (3 / (((3 + a) * (3 + b)) ** 0.5 - (a * b) ** 0.5)) ** 3,
        ),
        ({"noise": stats.norm(0, 2)}, lambda a, b: np.exp(-((a - b) ** 2) / 32)),
        ({"noise": stats.expon()}, lambda a, b: np.exp(-np.abs(a - b) / 2)),
    ],
)
@pytest.mark.parametrize(("row_count", "max_mean"), [(5, 3.0), (200, 3.0), (5, 1e5)])
def test_hellinger_distance_of_responses_matches_closed_form(options, compute_affinity, row_count, max_mean):
    a = np.linspace(0.1, 1, row_count) * max_mean
    b = a + np.linspace(-0.1, 1.5, row_count) * max_mean**0.5
    assert rf.Responses(np.ones(row_count), **options).hellinger2(a, b) == pytest.approx(
        np.sum(1 - compute_affinity(a, b)), rel=1e-4
    )


@pytest.mark.parametrize("duplication_factor", [1, 50])
def test_statistic_matches_quadrature_with_skewed_noise(duplication_factor):
    noise = stats.gumbel_r()
    y = np.array([0.3, 2.0])
    shifts = np.array([1.0, -0.4])
    expected = sum(
        compute_reference_statistic(noise.pdf, stats.gumbel_r(shift).pdf, response, -6, 60)
        for response, shift in zip(y, shifts, strict=True)
    )
    data = rf.Responses(np.tile(y, duplication_factor), noise=noise)
    assert data.test(np.zeros(2 * duplication_factor), np.tile(shifts, duplication_factor)) == pytest.approx(
        duplication_factor * expected, rel=1e-5
    )


@pytest.mark.parametrize("options", [{}, {"family": "poisson"}, {"family": "negative_binomial"}, {"family": "gamma"}])
def test_selection_is_robust_to_one_response_outlier(options):
    means = np.linspace(20, 40, 100)
    y = np.random.default_rng(5).poisson(means).astype(float)
    y[0] = 1e6
    assert rf.select([means * 1.5, means, np.full(100, y.mean())], rf.Responses(y, **options)).index == 1


def test_omitted_rows_are_dropped_from_candidates():
    data = rf.Means([1, np.nan, 9], nan_policy="omit")
    assert rf.select([[5, 5, 5], [1, np.nan, 9]], data).index == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rf.select([], NORMAL_SAMPLE), "is empty"),
        (lambda: rf.select({"twice": lambda x: 2 * stats.norm.pdf(x)}, NORMAL_SAMPLE), "'twice' has mass 2"),
        (lambda: rf.select([np.sin], NORMAL_SAMPLE), "negative"),
        (lambda: rf.select([stats.norm(0, -1)], NORMAL_SAMPLE), "invalid"),
        (lambda: rf.select([stats.poisson(1)], NORMAL_SAMPLE), "whole numbers"),
        (lambda: rf.select([stats.norm()], NORMAL_SAMPLE, dimensions=[1, 2]), "2 entries for 1"),
        (lambda: rf.select([stats.norm()], NORMAL_SAMPLE, penalty="bic"), "penalty must be"),
        (lambda: rf.select([[1, 2]], rf.Means([1, 2, 3])), "3 rows"),
        (lambda: rf.Means([1, -2]), "negative value, at position 1"),
        (lambda: rf.Events([1, 7], window=(0, 5)), "outside the window"),
        (lambda: rf.Events([1], window=(5, 0)), "low < high"),
        (lambda: rf.Responses([3], family="binomial", exposure=[2]), "number of trials"),
        (lambda: rf.Responses([3], family="poison"), "did you mean 'poisson'"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_events_accept_rectangular_window():
    points = np.random.default_rng(6).random((800, 2)) ** [0.5, 1] * [1, 2]
    data = rf.Events(points, window=[(0, 1), (0, 2)])
    assert data.hellinger2(400.0, lambda p: 800 * p[:, 0]) == pytest.approx(800 * (1 - 2 * 2**0.5 / 3), rel=0.01)
    assert rf.select([400.0, rf.intensity(points, window=[(0, 1), (0, 2)])], data).index == 1
    assert (
        rf.holdout([lambda p: len(p) / 2, lambda p: lambda query_points: len(p) * query_points[:, 0]], data).index == 1
    )
