"""`rf.project`: the sieves and penalty rules of Birgé and Massart (1997)."""

import itertools
import math
import pickle

import naive
import numpy as np
import pytest
from scipy import stats

import rhofit as rf
from rhofit.models.univariate import bases, sieves

TRUE_DISTRIBUTION = stats.beta(3, 4)
X = TRUE_DISTRIBUTION.rvs(3000, random_state=0)


def build_unit_sample(x, max_dimension=16):
    return bases.UnitSample(np.sort(x), np.full(len(x), 1 / len(x)), len(x), max_dimension)


@pytest.mark.parametrize("sieve", sieves.SIEVES)
@pytest.mark.parametrize("rule", sieves.PENALTY_RULES)
def test_every_sieve_and_rule_gives_an_accurate_density(sieve, rule):
    fit = pickle.loads(pickle.dumps(rf.project(X, sieve=sieve, rule=rule, support=(0, 1))))
    assert naive.compute_integral(fit.pdf, 0, 1) == pytest.approx(1, abs=1e-3)
    assert fit.pdf(np.linspace(0, 1, 999)).min() >= 0
    assert naive.compute_l1_distance(fit.pdf, TRUE_DISTRIBUTION.pdf, 0, 1) < 0.3
    assert 1 < fit.dimension <= len(fit.coefficients)


def test_coefficients_are_empirical_means():
    fit = rf.project(2 + 3 * X, sieve="trigonometric", rule="cv", support=(2, 5))
    fourier_means = [math.sqrt(2) * f(2 * np.pi * j * X).mean() for j in range(1, 99) for f in (np.cos, np.sin)]
    assert fit.coefficients == pytest.approx([1, *fourier_means][: fit.dimension])
    fit = rf.project(X, sieve="polynomial", degree=5, constant=30, support=(0, 1))
    assert fit.coefficients == pytest.approx(
        np.polynomial.legendre.legvander(2 * X - 1, 5).mean(axis=0) * np.sqrt(2 * np.arange(6) + 1)
    )


@pytest.mark.parametrize("sieve_name", ["histogram", "polynomial", "trigonometric", "haar", "wavelet"])
def test_cross_validation_is_leave_one_out(sieve_name):
    x = X[:20]
    sieve = sieves.Sieve(sieve_name)
    spaces, penalties = sieves.penalize_projections(sieve, build_unit_sample(x), "cv")
    held_out_means = np.zeros(len(spaces))
    for i in range(20):
        # The coefficients of a one-point sample are the values of the basis functions at that point.
        training_spaces = sieve.project_on_spaces(build_unit_sample(np.delete(x, i)))
        held_out_spaces = sieve.project_on_spaces(build_unit_sample(x[[i]]))
        held_out_means += [
            a.coefficients @ b.coefficients / 20 for a, b in zip(training_spaces, held_out_spaces, strict=True)
        ]
    contrasts = np.array([space.contrast for space in spaces])
    assert -contrasts - 2 * held_out_means == pytest.approx(21 / 19 * (contrasts + penalties))


@pytest.mark.parametrize("sieve_name", ["haar", "polynomial", "trigonometric", "wavelet"])
def test_thresholding_matches_exhaustive_subset_search(sieve_name):
    sample = build_unit_sample(X[:300], max_dimension=12)
    sieve = sieves.Sieve(sieve_name)
    (space,), (penalty,) = sieves.penalize_projections(sieve, sample, "threshold", constant=0.2)
    squares = sieve.expand_sample(sample).coefficients ** 2
    penalty_per_coefficient = penalty / space.dimension
    expected = min(
        (penalty_per_coefficient - squares) @ (1, *subset)
        for subset in itertools.product([0, 1], repeat=len(squares) - 1)
    )
    assert space.contrast + penalty == pytest.approx(expected)
    assert 1 < space.dimension < len(squares)


@pytest.mark.parametrize("sieve", ["haar", "polynomial", "trigonometric", "wavelet"])
def test_bases_are_orthonormal(sieve):
    series = sieves.Sieve(sieve).expand_sample(build_unit_sample(X))
    grid = (np.arange(2**15) + 0.5) / 2**15
    values = np.array([np.interp(grid, *series.synthesize_function(row)) for row in np.eye(len(series.coefficients))])
    assert values @ values.T / len(grid) == pytest.approx(np.eye(len(values)), abs=2e-3)


def test_besov_rule_retains_few_fine_level_coefficients():
    sample = build_unit_sample(X, max_dimension=2048)
    spaces = sieves.penalize_projections(sieves.Sieve("haar"), sample, "besov")[0]
    assert all(2**j <= space.dimension < 1.21 * 2**j for j, space in enumerate(spaces))
    assert spaces[5].dimension == 32 + 4 + 1


def test_projection_is_robust_to_outliers_and_rounding():
    fit = rf.project(np.append(np.round(X * 40) / 40, 1e6), sieve="histogram", rule="cv")
    assert naive.compute_l1_distance(fit.pdf, TRUE_DISTRIBUTION.pdf, 0, 1) < 0.15
    assert list(fit.outliers) == [3000]


@pytest.mark.parametrize("model", ["polynomial", "trigonometric", "haar", "wavelet"])
def test_density_accepts_sieve_as_model(model):
    fit = rf.density(X, models=[model])
    assert naive.compute_l1_distance(fit.pdf, TRUE_DISTRIBUTION.pdf, 0, 1) < 0.2


def test_density_selects_trigonometric_sieve_for_cosine_density():
    x = np.random.default_rng(1).random(40_000)
    x = x[np.random.default_rng(2).random(40_000) < (1 + 0.9 * np.cos(18 * np.pi * x)) / 2]
    assert "trigonometric" in rf.density(x, support=(0, 1), models=["splines", "sieves"]).selection.selected
