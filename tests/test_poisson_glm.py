"""Fisher scoring for Poisson rates, against a naive IRLS loop and the score equations."""

import numpy as np
import pytest
from scipy import stats

from rhofit.families.links import IDENTITY, LOG, SQRT
from rhofit.models.univariate.poisson_glm import (
    Damping,
    compute_relative_log_likelihood,
    fit_log_linear_means,
    fit_poisson_rates,
)

X = np.linspace(-1, 1, 40)
DESIGN = np.array([np.ones(40), X, X**2])
EXPOSURES = np.random.default_rng(0).uniform(0.5, 2, 40)
COUNTS = np.random.default_rng(1).poisson(EXPOSURES * (12 + 8 * X)).astype(float)
parametrize_links = pytest.mark.parametrize("link", [IDENTITY, LOG, SQRT], ids=lambda link: link.name)


def run_naive_irls(design, counts, link, min_rate, iteration_count):
    rates = np.full(len(counts), 10.0)
    for _ in range(iteration_count):
        rates = np.maximum(rates, min_rate)
        slopes = link.compute_mean_derivative(link.compute_predictor(rates))
        response = link.compute_predictor(rates) + (counts / EXPOSURES - rates) / slopes
        root_weights = np.diag(slopes * np.sqrt(EXPOSURES / rates))
        rates = link.compute_mean(design.T @ np.linalg.lstsq(root_weights @ design.T, root_weights @ response)[0])
    return rates


@parametrize_links
@pytest.mark.parametrize("iteration_count", [1, 5])
@pytest.mark.parametrize("design", [DESIGN, np.vstack([DESIGN, np.zeros(40)])], ids=["full rank", "rank-deficient"])
def test_iterates_match_naive_irls_with_an_active_floor(link, iteration_count, design):
    counts = COUNTS * (X > -0.3)
    actual = fit_poisson_rates(
        design, counts, EXPOSURES, link, initial_rate=10.0, min_rate=1.0, max_iterations=iteration_count
    )
    assert actual == pytest.approx(run_naive_irls(DESIGN, counts, link, 1.0, iteration_count), rel=1e-9)


@parametrize_links
@pytest.mark.parametrize("damping", [None, Damping(ridge=1e-10, max_increase=0.5, max_decrease=50.0)])
def test_converged_rates_solve_the_score_equations(link, damping):
    options = {"initial_rate": 10.0, "min_rate": 0.01, "max_iterations": 100, "damping": damping}
    rates = fit_poisson_rates(DESIGN, COUNTS, EXPOSURES, link, tolerance=1e-20, **options)
    scores = (COUNTS / rates - EXPOSURES) * link.compute_mean_derivative(link.compute_predictor(rates))
    assert DESIGN @ scores == pytest.approx(np.zeros(3), abs=1e-7)
    first_iterate = fit_poisson_rates(DESIGN, COUNTS, EXPOSURES, link, **options | {"max_iterations": 1})
    assert fit_poisson_rates(DESIGN, COUNTS, EXPOSURES, link, tolerance=np.inf, **options) == pytest.approx(
        first_iterate
    )


def test_log_linear_means_stay_positive_when_the_estimate_is_infinite():
    counts = np.where(X == 1, 500.0, 0.0)
    means = fit_log_linear_means(np.vstack([DESIGN, X]), counts, np.full(40, 12.5))
    assert means.min() > 0
    assert means == pytest.approx(counts, abs=0.05)


def test_relative_log_likelihood_matches_scipy():
    counts = COUNTS * (X > -0.3)
    means = 10 * EXPOSURES
    expected = np.sum(stats.poisson.logpmf(counts, means) - stats.poisson.logpmf(counts, counts))
    assert compute_relative_log_likelihood(counts, means) == pytest.approx(expected)
