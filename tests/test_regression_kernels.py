"""The regression kernels and noise tables, against NumPy, SciPy, scikit-learn and exhaustive search."""

import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Lasso

from rhofit.families.named_distribution import NamedDistribution
from rhofit.families.noise_tables import (
    HEAVY_TAILED_NOISES,
    LIGHT_TAILED_NOISES,
    NORMAL_NOISE,
    PEAKED_NOISES,
    SKEWED_NOISES,
    NoiseShape,
    look_up_terms,
)
from rhofit.families.predictive import PredictiveDistribution
from rhofit.families.registry import get_reported_family
from rhofit.models.regression import subsets
from rhofit.numerics.linear_algebra import build_normal_equations, combine_columns, invert_gram_matrix


def build_least_squares_problem(seed, column_count=9):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, column_count)) + rng.normal(size=(40, 1))
    X[:, 0] = 1
    return X, X @ (rng.normal(size=column_count) * (rng.random(column_count) < 0.5)) + rng.normal(size=40)


@pytest.mark.parametrize("selected_count", [7, 70])
def test_normal_equations_and_inverse_match_numpy(selected_count):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(99, 5300))
    weights, scores, curvatures = rng.random((3, 5300))
    selected_indices = rng.permutation(99)[:selected_count]
    gram, gradient = build_normal_equations(columns, selected_indices, weights, scores, curvatures)
    np.testing.assert_allclose(gram, columns[selected_indices] * weights * curvatures @ columns[selected_indices].T)
    np.testing.assert_allclose(gradient, columns[selected_indices] @ (weights * scores))
    np.testing.assert_allclose(
        combine_columns(columns, selected_indices, gradient), gradient @ columns[selected_indices]
    )
    inverse, log_determinant = invert_gram_matrix(gram)
    np.testing.assert_allclose(inverse, np.linalg.inv(gram))
    assert log_determinant == pytest.approx(np.linalg.slogdet(gram)[1])


@pytest.mark.parametrize("term_bounds", [np.arange(1, 10), np.array([1, 4, 6, 7, 8, 9])])
@pytest.mark.parametrize("seed", range(5))
def test_subset_searches_match_enumeration(seed, term_bounds):
    X, y = build_least_squares_problem(seed)
    term_count = len(term_bounds) - 1
    arguments = np.c_[X, y].T @ np.c_[X, y], term_bounds, 40.0, 1.5 * np.arange(term_count + 1), np.arange(9.0)
    objectives = {}
    for mask in itertools.product([False, True], repeat=term_count):
        column_mask = np.repeat([True, *mask], np.diff(term_bounds, prepend=0))
        sum_of_squares = np.linalg.lstsq(X[:, column_mask], y)[1][0]
        objectives[mask] = -20 * np.log(sum_of_squares) - 1.5 * sum(mask) - (column_mask.sum() - 1)
    expected_mask = max(objectives, key=objectives.get)
    for mask, objective in (
        subsets.search_exhaustively(*arguments),
        subsets.search_stepwise(np.zeros(term_count, dtype=bool), *arguments),
    ):
        assert tuple(mask) == expected_mask
        assert objective == pytest.approx(objectives[expected_mask])
    neighbor_objectives = [objectives[tuple(mask ^ toggle)] for toggle in np.eye(term_count, dtype=bool)]
    np.testing.assert_allclose(objective + subsets.compute_objective_changes(mask, *arguments), neighbor_objectives)


def test_lasso_path_matches_scikit_learn():
    X, y = build_least_squares_problem(3)
    path = subsets.compute_lasso_path(np.c_[X, y].T @ np.c_[X, y], 1, 8, 4)
    centered = X[:, 1:] - X[:, 1:].mean(axis=0)
    centered /= np.linalg.norm(centered, axis=0)
    for step, support in enumerate(path):
        fit = Lasso(np.abs(centered.T @ y).max() * 0.65 ** (step + 1) / 40).fit(centered, y)
        assert np.array_equal(support[1:], fit.coef_ != 0)


@pytest.mark.parametrize(
    "noise", [NORMAL_NOISE, *HEAVY_TAILED_NOISES, *PEAKED_NOISES, *LIGHT_TAILED_NOISES, *SKEWED_NOISES[-1]]
)
def test_noise_table_matches_scipy_distribution(noise):
    arguments = (*noise.shapes, -noise.origin, noise.scale)
    frozen = NamedDistribution(noise.scipy_name, arguments).build_frozen_distribution()
    points = frozen.ppf([0.03, 0.3, 0.6, 0.97])
    log_densities, scores, _ = look_up_terms(noise.build_table(0.0).values, 3 * points, 3.0, 1.0)
    np.testing.assert_allclose(log_densities, frozen.logpdf(points) - np.log(3), atol=5e-3)
    np.testing.assert_allclose(scores, (frozen.logpdf(points - 1e-5) - frozen.logpdf(points + 1e-5)) / 6e-5, 0.02, 1e-3)
    assert noise.kind is not NoiseShape.SKEWED or noise.mean == pytest.approx(frozen.mean())


def test_noise_table_blur_adds_its_square_to_variance():
    quantiles = LIGHT_TAILED_NOISES[1].build_table(0.25).compute_quantiles((np.arange(100_000) + 0.5) / 100_000)
    assert quantiles.var() == pytest.approx(1 / 3 + 0.25**2, rel=0.01)


def test_count_prediction_intervals_match_scipy():
    means = np.geomspace(0.01, 3000, 60)
    probabilities = np.array([[0.025], [0.975]])
    for family, dispersion, exposure, distribution in [
        ("poisson", 1.0, 1, stats.poisson(means)),
        ("negative_binomial", 0.5, 1, stats.nbinom(2, 2 / (2 + means))),
        ("binomial", 1.0, 3001, stats.binom(3001, means / 3001)),
    ]:
        actual = PredictiveDistribution(get_reported_family(family), dispersion, 1e12).compute_interval(
            means / exposure, 0 * means, exposure, 0.95
        )
        np.testing.assert_array_equal(actual, distribution.ppf(probabilities))
