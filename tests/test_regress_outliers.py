"""`rf.regress` with outliers and high-leverage rows, and their distinction from skewed responses."""

import numpy as np
import pytest
from regression_problems import draw_sparse_problem
from scipy import stats

import rhofit as rf

# Brownlee (1965), in the public domain: air flow, water temperature, acid concentration and stack loss.
STACK_LOSS = np.array([
    [80, 80, 75, 62, 62, 62, 62, 62, 58, 58, 58, 58, 58, 58, 50, 50, 50, 50, 50, 56, 70],
    [27, 27, 25, 24, 22, 23, 24, 24, 23, 18, 18, 17, 18, 19, 18, 18, 19, 19, 20, 20, 20],
    [89, 88, 90, 87, 87, 87, 93, 93, 87, 80, 89, 88, 82, 93, 89, 86, 72, 79, 80, 82, 91],
    [42, 37, 37, 28, 18, 18, 19, 20, 15, 14, 14, 13, 11, 12, 8, 7, 8, 8, 9, 15, 15],
]).T  # fmt: skip


@pytest.mark.parametrize("column_count", [8, 400])
@pytest.mark.parametrize("contamination", ["responses", "scattered", "cluster", "cluster in an irrelevant column"])
def test_regress_is_robust_to_20_percent_contamination(contamination, column_count):
    X, y, beta = draw_sparse_problem(4, column_count=column_count)
    rng = np.random.default_rng(5)
    if contamination == "responses":
        y[:40] += rng.normal(30, 5, 40)
    elif contamination == "scattered":
        X[:40] *= 5
        y[:40] = 3 - X[:40] @ beta
    else:
        X[:40] *= 0.1
        X[:40, 1 if contamination == "cluster" else 2] += 8
        y[:40] = -10 + 0.1 * rng.normal(size=40)
    fit = rf.regress(X, y)
    assert np.linalg.norm(fit.coef - beta) < 0.35
    assert 34 <= len(fit.outliers) == np.sum(fit.outliers < 40)


def test_good_leverage_points_are_used_and_not_reported():
    X, _, beta = draw_sparse_problem(6)
    X[:20, 0] += 40
    X[20:25] *= 30
    beta[0] = 0.12  # too small to detect without the high-leverage rows
    fit = rf.regress(X, 3 + X @ beta + np.random.default_rng(7).normal(size=200))
    assert fit.coef[0] == pytest.approx(0.12, abs=0.02)
    assert not len(fit.outliers)


def test_rare_indicator_group_is_fitted_and_not_reported_as_outliers():
    X, y, _ = draw_sparse_problem(8)
    X[:, 0] = np.arange(200) < 8
    X[:8, 1] += 7
    y[:8] += 14 + 25
    fit = rf.regress(X, y)
    assert fit.coef[0] == pytest.approx(25, abs=2)
    assert not len(fit.outliers)


def test_stack_loss_data_give_known_outliers_and_coefficients():
    fit = rf.regress(STACK_LOSS[:, :3], STACK_LOSS[:, 3])
    assert fit.outliers.tolist() == [0, 2, 3, 20]
    np.testing.assert_allclose(fit.coef, [0.8, 0.55, 0], atol=0.13)


@pytest.mark.parametrize(
    ("nonzero_fraction", "sigma", "family"), [(0.3, 0.7, "real"), (1, 1.2, "real"), (0.4, 0, "poisson")]
)
def test_regress_recovers_mean_of_skewed_or_zero_inflated_responses(nonzero_fraction, sigma, family):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 6))
    means = 20 + 8 * X[:, 0] + 6 * X[:, 1]
    y = means * rng.lognormal(-(sigma**2) / 2, sigma, 4000) * (rng.random(4000) < nonzero_fraction) / nonzero_fraction
    y = rng.poisson(y) if family == "poisson" else y
    y[17] = 10**9
    X[99, 0] = 1e6
    fit = rf.regress(X, y, family=family, link="identity")
    assert 17 in fit.outliers
    assert [fit.intercept, *fit.coef] == pytest.approx([20, 8, 6, 0, 0, 0, 0], abs=2)
    low, high = fit.predict_interval(X)
    assert np.mean((low <= y) & (y <= high)) > 0.85


def test_responses_in_wrong_unit_are_reported_as_outliers():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 4))
    means = 20 + 8 * X[:, 0]
    y = rng.gamma(8, means / 8) * np.where(np.arange(1000) < 100, 100, 1)
    fit = rf.regress(X, y)
    assert fit.outliers[:100].tolist() == list(range(100))
    # Any other reported row is in the top 1 % of its gamma distribution.
    other_indices = fit.outliers[100:]
    assert np.all(stats.gamma.sf(y[other_indices], 8, scale=means[other_indices] / 8) < 0.01)
    # Three standard errors, for 900 rows with a noise standard deviation of 7.3 and a column of variance 1/3.
    assert fit.intercept == pytest.approx(20, abs=3 * 7.3 / np.sqrt(900))
    assert fit.coef == pytest.approx([8, 0, 0, 0], abs=3 * 7.3 / np.sqrt(900 / 3))


@pytest.mark.parametrize(("shift", "expected_intercept", "expected_outlier_count"), [(100, 20, 100), (40, 24, 0)])
def test_shifted_responses_are_excluded_only_beyond_a_gap(shift, expected_intercept, expected_outlier_count):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 4))
    fit = rf.regress(X, np.abs(rng.normal(20 + 4 * X[:, 0], 8)) + shift * (np.arange(1000) < 100))
    assert fit.intercept == pytest.approx(expected_intercept, abs=1)
    assert len(fit.outliers) == expected_outlier_count


@pytest.mark.parametrize(("family", "min_error"), [("gamma", 200), ("poisson", 20)])
def test_contaminated_nonnegative_responses_are_not_fitted_as_skewness(family, min_error):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 4))
    means = 3 * np.exp(X[:, 0] / 2)
    y = rng.gamma(3, means / 3) if family == "gamma" else rng.poisson(means)
    y[:130] = rng.integers(min_error, 7.5 * min_error, 130)
    assert rf.regress(X, y, family=family).intercept == pytest.approx(np.log(3), abs=0.15)


def test_run_of_responses_in_another_unit_is_excluded_from_a_small_table():
    """Belgian international calls (Rousseeuw and Leroy, 1987): those of 1964 to 1969 were recorded in minutes."""
    calls = [0.44, 0.47, 0.47, 0.59, 0.66, 0.73, 0.81, 0.88, 1.06, 1.2, 1.35, 1.49, 1.61, 2.12]
    calls += [11.9, 12.4, 14.2, 15.9, 18.2, 21.2, 4.3, 2.4, 2.7, 2.9]
    fit = rf.regress(np.arange(50, 74), calls)
    assert set(range(14, 20)) <= set(fit.outliers) <= set(range(13, 21))
    assert fit.predict([55])[0] == pytest.approx(0.8, abs=0.2)
