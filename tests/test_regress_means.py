"""`rf.regress` estimates the mean of the rows that it keeps, for every family, sign and shift."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rhofit as rf

ROW_COUNT = 500
RESPONSE_SAMPLERS = {
    "claims": lambda rng, x: (rng.random(len(x)) < 0.3) * rng.lognormal(5 + x / 3, 1),
    "lognormal": lambda rng, x: rng.lognormal(x / 2, 1.2),
    "skewed noise": lambda rng, x: x + rng.lognormal(0, 1, len(x)),
    "heteroscedastic": lambda rng, x: x + np.exp(0.7 * x) * rng.normal(size=len(x)),
    "counts": lambda rng, x: 1.0 * rng.poisson(np.exp(x / 2 - 2)),
    "minority class": lambda rng, x: 5 + 100.0 * (rng.random(len(x)) < 0.97),
    "exponential curve": lambda rng, x: np.exp(2 * x) + rng.normal(size=len(x)),
}


def draw_linear_problem():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 3))
    return rng, X, 20 + 2 * X[:, 0] + rng.normal(size=ROW_COUNT)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(RESPONSE_SAMPLERS)), st.integers(0, 99), st.sampled_from([-2.54, 1, 1e6]), st.integers(-50, 50)
)
def test_fitted_mean_is_equivariant_to_sign_shift_unit_and_row_order(name, seed, factor, shift):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROW_COUNT, 3))
    y, order = RESPONSE_SAMPLERS[name](rng, X[:, 0]), rng.permutation(ROW_COUNT)
    fit = rf.regress(X, y)
    fitted, kept_y = np.delete(fit.predict(X), fit.outliers), np.delete(y, fit.outliers)
    assert fitted.mean() == pytest.approx(kept_y.mean())
    assert np.mean(np.square(kept_y - fitted)) <= kept_y.var() * (1 + 1e-6)
    transformed_fit = rf.regress(X[order], factor * (y[order] + shift))
    np.testing.assert_allclose(transformed_fit.predict(X) / factor - shift, fit.predict(X), atol=0.02 * y.std())


def test_clean_skewed_and_heteroscedastic_rows_are_rarely_outliers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    counts = [len(rf.regress(X, draw_response(rng, X[:, 0])).outliers) for draw_response in RESPONSE_SAMPLERS.values()]
    assert np.mean(counts) < 0.001 * len(X)


def test_mean_effect_may_oppose_the_effect_on_the_mode():
    rng = np.random.default_rng(0)
    group = np.arange(4000) % 2
    y = rng.normal(-2 * group, 2) + (rng.random(4000) < 0.15 + 0.15 * group) * rng.exponential(60, 4000)
    assert rf.regress(group, y).coef[0] == pytest.approx(y[1::2].mean() - y[::2].mean())


@pytest.mark.parametrize("family", ["gamma", "poisson", "negative_binomial", "auto"])
@pytest.mark.parametrize("exclude_outliers", [True, False])
def test_fitted_values_average_to_the_kept_responses_in_every_family(family, exclude_outliers):
    rng, X, _ = draw_linear_problem()
    y = np.ceil(rng.lognormal(2 + X[:, 0] / 2, 1))
    y[0] = 1e9
    fit = rf.regress(X, y, family=family, exclude_outliers=exclude_outliers)
    assert fit.outliers.tolist() == [0] * exclude_outliers
    assert np.delete(fit.predict(X), fit.outliers).mean() == pytest.approx(np.delete(y, fit.outliers).mean())


@pytest.mark.parametrize("code", [99, -999])
def test_run_of_missing_value_codes_is_excluded(code):
    _, X, y = draw_linear_problem()
    y[400:] = code
    fit = rf.regress(np.c_[X, np.arange(ROW_COUNT)], y)
    assert fit.outliers.tolist() == list(range(400, ROW_COUNT))
    assert fit.coef == pytest.approx([2, 0, 0, 0], abs=0.15)
    assert f"missing-value code {code}" in fit.summary()


@pytest.mark.parametrize("effect", ["subgroup", "step", "zeros", "timeout"])
def test_far_responses_with_an_explanation_are_data(effect):
    rng, X, y = draw_linear_problem()
    X[:, 2] = X[:, 2] > 0
    is_affected = rng.random(ROW_COUNT) < 0.05
    y = {
        "subgroup": y + 300 * X[:, 2] * (rng.random(ROW_COUNT) < 0.3),
        "step": y + 50 * (X[:, 1] > 1.5),
        "zeros": np.where(is_affected, 0, y + 100),
        "timeout": np.where(is_affected, 30_000, rng.lognormal(5, 0.8, ROW_COUNT)),
    }[effect]
    fit = rf.regress(X, y)
    assert not len(fit.outliers)
    assert fit.predict(X).mean() == pytest.approx(y.mean())


def test_highest_dose_of_a_saturating_curve_is_data():
    dose = np.repeat([0, 0.1, 0.3, 1, 2, 150], 15)
    y = dose / (1 + dose) + np.random.default_rng(0).normal(0, 0.03, len(dose))
    fit = rf.regress(dose, y)
    assert fit.coef[0] == pytest.approx(np.polyfit(dose, y, 1)[0])


@pytest.mark.parametrize("family", ["real", "poisson", "binomial"])
def test_missing_value_code_in_a_predictor_does_not_flatten_its_slope(family):
    rng, X, y = draw_linear_problem()
    responses = {
        "real": y / 2,
        "poisson": rng.poisson(np.exp(1 + X[:, 0])),
        "binomial": rng.random(ROW_COUNT) < 1 / (1 + np.exp(-X[:, 0])),
    }
    X[:10, 0] = -999
    assert rf.regress(X, responses[family], family=family).coef[0] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("log_size", [6, 12])
def test_rounding_in_an_exact_relation_is_no_gross_error(log_size):
    rng = np.random.default_rng(0)
    X = rng.lognormal(log_size, 1, (200, 2)).round()
    assert not len(rf.regress(X, X.sum(axis=1) + rng.choice([-1, 0, 1], 200, p=[0.1, 0.8, 0.1])).outliers)


def test_gross_errors_of_a_large_sample_are_excluded():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 10))
    y = X[:, 0] + rng.normal(size=len(X)) + (np.arange(len(X)) < 5000) * rng.normal(20, 4, len(X))
    assert rf.regress(X, y).intercept == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("contamination", ["cluster", "unrelated responses"])
def test_high_leverage_errors_are_excluded_among_heavy_tailed_predictors(contamination):
    rng = np.random.default_rng(0)
    X = rng.standard_t(4, (ROW_COUNT, 6))
    y = X[:, 0] + X[:, 1] + rng.normal(size=ROW_COUNT)
    if contamination == "cluster":
        X[:20, 0], y[:20] = rng.normal(8, 0.2, 20), 60
    else:
        X[:40], y[:40] = 8 * X[:40], rng.normal(size=40)
    assert rf.regress(X, y).coef[:2] == pytest.approx([1, 1], abs=0.2)
