"""`rf.regress`: selection of columns, noise distributions, families and links, and its options."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from regression_problems import draw_sparse_problem
from scipy import special, stats

import rhofit as rf


def test_normal_noise_gives_least_squares_on_the_true_columns():
    X, y, _ = draw_sparse_problem(21)
    fit = rf.regress(X, y, keep=[1, 4, 7], noise=stats.norm(), models="sparse", penalty=5)
    expected = np.linalg.lstsq(np.c_[np.ones(200), X[:, [1, 4, 7]]], y)[0]
    assert fit.columns.tolist() == [1, 4, 7]
    np.testing.assert_allclose([fit.intercept, *fit.coef[fit.columns]], expected, atol=1e-3)
    default_fit = rf.regress(X, y)
    assert default_fit.columns.tolist() == [1, 4, 7]
    assert default_fit.noise.dist.name == "norm"
    assert not len(default_fit.outliers)
    np.testing.assert_allclose(default_fit.coef, fit.coef, atol=0.02)


@pytest.mark.parametrize(
    ("noise", "expected_name", "max_error"),
    [(stats.uniform(-2, 4), "uniform", 0.05), (stats.expon(), "pearson3", 0.03), (stats.cauchy(), "t", 0.25)],
)
def test_noise_distribution_is_identified_and_used(noise, expected_name, max_error):
    X, y, beta = draw_sparse_problem(1, row_count=500, noise=noise)
    fit = rf.regress(X, y)
    assert fit.noise.dist.name == expected_name
    assert np.linalg.norm(fit.coef - beta) < max_error
    probabilities = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(
        fit.intercept + fit.noise.ppf(probabilities), 3 + noise.ppf(probabilities), rtol=0.1, atol=0.6
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_predictions_are_means_under_skewed_noise(sign):
    X, y, _ = draw_sparse_problem(2, row_count=2000, noise=stats.gamma(2))
    fit = rf.regress(X, sign * y)
    assert fit.intercept == pytest.approx(sign * 5, abs=0.1)
    assert fit.noise.mean() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("response_type", ["ranks", "heteroscedastic", "binary", "zero-inflated"])
def test_slope_matches_least_squares_for_bounded_or_peaked_responses(response_type):
    rng = np.random.default_rng(3)
    x = rng.uniform(-1, 1, 3000)
    y = {
        "ranks": stats.rankdata(0.6 * x + rng.normal(size=3000)),
        "heteroscedastic": (1.5 + x) * rng.exponential(size=3000),
        "binary": 1.0 * (rng.random(3000) < 0.3 + 0.25 * x),
        "zero-inflated": np.maximum(x + rng.normal(size=3000) - 0.5, 0),
    }[response_type]
    slope, intercept = np.polyfit(x, y, 1)
    centered_x = x - x.mean()
    residuals = y - intercept - slope * x
    sandwich_standard_error = np.linalg.norm(centered_x * residuals) / (
        centered_x @ centered_x
    )  # about 5 % of the slope
    assert rf.regress(x, y, family="real").coef[0] == pytest.approx(slope, abs=sandwich_standard_error / 2)


def test_many_weak_effects_select_ridge():
    rng = np.random.default_rng(9)
    X = rng.normal(size=(200, 80))
    beta = rng.normal(0, 0.12, 80)
    y = X @ beta + rng.normal(size=200)
    y[:5] = 1e4
    fit = rf.regress(X, y)
    assert "ridge" in fit.selection.selected
    assert fit.outliers.tolist() == [0, 1, 2, 3, 4]
    assert np.linalg.norm(fit.coef - beta) < 0.8 * np.linalg.norm(rf.regress(X, y, models="sparse").coef - beta)


def test_large_sample_detects_effect_too_weak_for_subsample():
    X, y, beta = draw_sparse_problem(10, row_count=60_000, column_count=10, noise=stats.t(3))
    beta[9] = 0.035
    y += beta[9] * X[:, 9]
    y[-3:] = 1e9
    fit = rf.regress(X, y)
    assert fit.columns.tolist() == [1, 4, 7, 9]
    assert np.abs(fit.coef - beta).max() < 0.02
    order = np.random.default_rng(0).permutation(len(y))
    np.testing.assert_allclose(rf.regress(X[order], y[order]).coef, fit.coef, atol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma", "binomial"])
def test_family_with_exposure_is_robust_to_outliers(family):
    rng = np.random.default_rng(11)
    X = rng.normal(size=(400, 20))
    exposure = rng.integers(20, 60, 400)
    eta = -1.5 + 0.6 * X[:, 2] - 0.4 * X[:, 5]
    means = exposure * np.exp(eta)
    y = {
        "poisson": rng.poisson(means),
        "negative_binomial": rng.negative_binomial(5, 5 / (5 + means)),
        "gamma": rng.gamma(5, means / 5),
        "binomial": rng.binomial(exposure, special.expit(eta)),
    }[family]
    y[:12] = exposure[:12] if family == "binomial" else 5000
    fit = rf.regress(X, y, family=family, exposure=exposure)
    assert (fit.family, fit.link, fit.noise) == (family, "logit" if family == "binomial" else "log", None)
    assert fit.columns.tolist() == [2, 5]
    np.testing.assert_allclose([fit.intercept, *fit.coef[[2, 5]]], [-1.5, 0.6, -0.4], atol=0.07)
    assert fit.outliers.tolist() == list(range(12))
    low, high = fit.predict_interval(X[12:], exposure=exposure[12:])
    assert 0.92 < np.mean((low <= y[12:]) & (y[12:] <= high)) < 0.995
    if family != "binomial":
        assert rf.regress(X, y, family="auto", exposure=exposure).family == family


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_overdispersion_selects_no_spurious_columns(family):
    rng = np.random.default_rng(12)
    X = rng.normal(size=(300, 50))
    probabilities = rng.beta(2, 5, 300)
    fit = rf.regress(X, rng.binomial(500, probabilities), family=family, exposure=500)
    assert len(fit.columns) == len(fit.outliers) == 0


@pytest.mark.parametrize("link", ["sqrt", "log"])
def test_auto_link_selects_true_link(link):
    rng = np.random.default_rng(13)
    X = rng.uniform(-1, 1, (500, 10))
    means = (4 + 3.5 * X[:, 3]) ** 2 if link == "sqrt" else np.exp(2 + 2 * X[:, 3])
    fit = rf.regress(X, rng.poisson(means), family="poisson", link="auto")
    assert fit.link == link
    assert (fit.intercept, fit.coef[3]) == pytest.approx((4, 3.5) if link == "sqrt" else (2, 2), abs=0.1)


def test_complete_separation_and_all_zero_counts_give_finite_predictions():
    x = np.linspace(-1, 1, 60)
    assert np.array_equal(rf.regress(x, x > 0, family="binomial").predict(x) > 0.5, x > 0)
    assert rf.regress(x, np.zeros(60), family="poisson").predict(x).max() < 0.01


def test_weights_keep_and_intercept_options_apply():
    X, y, beta = draw_sparse_problem(14)
    contaminated_y = y + 3 * X[:, 0] * (np.arange(200) < 100)
    weights = 1.0 * (np.arange(200) >= 100)
    fit = rf.regress(X, contaminated_y, weights=7 * weights, keep=[2])
    np.testing.assert_allclose(fit.coef, rf.regress(X[100:], y[100:], keep="x2").coef, atol=1e-9)
    assert 2 in fit.columns
    no_intercept_fit = rf.regress(X + 5, (X + 5) @ beta + y - 3 - X @ beta, intercept=False)
    assert no_intercept_fit.intercept == 0
    assert np.linalg.norm(no_intercept_fit.coef - beta) < 0.3


@pytest.mark.parametrize("noise", [stats.laplace(4, 2), rf.laws.double_pareto(), stats.expon()])
def test_known_noise_is_used_unchanged(noise):
    X, y, beta = draw_sparse_problem(15, row_count=600, noise=noise)
    fit = rf.regress(X, y, noise=noise)
    assert fit.noise is noise
    assert fit.intercept == pytest.approx(3, abs=0.25)
    assert np.linalg.norm(fit.coef - beta) < 0.3


@pytest.mark.parametrize("models", ["C1", "C2", "P2"])
def test_baraud_procedures_select_true_columns(models):
    X, y, _ = draw_sparse_problem(16, noise=stats.laplace())
    options = {"noise": stats.laplace(), "bound": 30}
    if models == "P2":
        y = np.random.default_rng(1).poisson((12 + X[:, [1, 4, 7]].sum(axis=1)) ** 2)
        options = {"family": "poisson"}
    assert rf.regress(X, y, models=models, **options).columns.tolist() == [1, 4, 7]
    theory_fit = rf.regress(X, y, models=models, penalty="theory", **options)
    assert theory_fit.selection.table["penalty"].min() > 1000
    assert "Theorem 2" in theory_fit.summary() or "No bound" in theory_fit.summary()


def test_noiseless_small_sample_is_fitted_exactly():
    X = np.random.default_rng(18).normal(size=(12, 4))
    y = 1 + 1000 * X[:, 0] + 0.001 * X[:, 2]
    np.testing.assert_allclose(rf.regress(X, y).coef, [1000, 0, 0.001, 0], atol=1e-8)
    y[4] = 9999
    fit = rf.regress(X, y)
    assert fit.outliers.tolist() == [4]
    np.testing.assert_allclose(fit.coef, [1000, 0, 0.001, 0], atol=1e-8)
    assert rf.regress(X, np.full(12, 4.0)).predict(X[0]) == 4


@settings(max_examples=12)
@given(st.integers(0, 99), st.floats(-12, 12), st.floats(-1e3, 1e3))
def test_regress_is_equivariant_to_scale_shift_and_row_order(seed, exponent, shift):
    X, y, _ = draw_sparse_problem(seed, row_count=80, column_count=10, noise=stats.t(3))
    rng = np.random.default_rng(seed)
    order = rng.permutation(80)
    scales = 10 ** rng.uniform(-8, 8, 10)
    original_fit = rf.regress(X, y)
    transformed_fit = rf.regress(((X + shift) * scales)[order], 10**exponent * (y + shift)[order])
    np.testing.assert_allclose(transformed_fit.coef * scales / 10**exponent, original_fit.coef, atol=1e-4)
    assert sorted(order[transformed_fit.outliers]) == original_fit.outliers.tolist()


def test_result_is_read_only_and_does_not_store_training_data():
    X, y, _ = draw_sparse_problem(19, row_count=20_000, column_count=8)
    fit = rf.regress(X, y)
    assert len(pickle.dumps(fit)) < 60_000
    assert not fit.coef.flags.writeable
    assert fit.plot().get_ylabel() == "observed y"


@pytest.mark.parametrize("family", ["real", "poisson", "gamma"])
def test_blockwise_fit_matches_single_block_for_any_cpu_count(family, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    weights = rng.uniform(1, 2, 3000)
    y = rng.gamma(4, np.exp(1 + X[:, 0] / 2))
    y = {"real": X[:, 0] + rng.standard_t(3, 3000), "poisson": rng.poisson(y), "gamma": y}[family]
    single_block_fit = rf.regress(X, y, family=family, weights=weights)
    for module in ("utils.threads", "numerics.linear_algebra", "families.likelihood"):
        monkeypatch.setattr(f"rhofit.{module}.BLOCK_SIZE", 700)
    fits = []
    for cpu_count in (1, 3):
        monkeypatch.setattr("os.process_cpu_count", lambda cpu_count=cpu_count: cpu_count)
        fits.append(rf.regress(X, y, family=family, weights=weights))
    np.testing.assert_array_equal(fits[0].intervals(), fits[1].intervals())
    np.testing.assert_allclose(fits[0].intervals(), single_block_fit.intervals(), atol=1e-7)
