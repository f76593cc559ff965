"""`rf.smooth` estimates the mean: long tails, missing-value codes, binary responses, constraints and derivatives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rhofit as rf
from rhofit.families.links import IDENTITY
from rhofit.models.univariate import spline_average
from rhofit.models.univariate.spline_average import SplineAxes, fit_spline_average

X = np.linspace(0, 1, 500)
MEANS = 20 + 5 * np.sin(6 * X)
RESPONSE_DRAWS = {
    "zero-inflated": lambda rng: MEANS * rng.lognormal(0, 1, 500) * (rng.random(500) < 0.3),
    "lognormal": lambda rng: MEANS * rng.lognormal(0, 1, 500),
    "heteroscedastic": lambda rng: MEANS + rng.normal(0, 0.2 * 50**X),
    "counts": lambda rng: rng.negative_binomial(1, 1 / (1 + MEANS)).astype(float),
}
TRANSFORMS = {
    "identity": lambda y: y,
    "negated": lambda y: -y,
    "shifted": lambda y: y + 1000,
    "one refund": lambda y: np.r_[-5, y[1:]],
}


@given(st.sampled_from(list(RESPONSE_DRAWS)), st.sampled_from(list(TRANSFORMS)), st.integers(0, 999))
def test_fitted_values_average_to_the_mean_of_the_inliers(draw_name, transform_name, seed):
    y = TRANSFORMS[transform_name](RESPONSE_DRAWS[draw_name](np.random.default_rng(seed)))
    fit = rf.smooth(X, y)
    assert len(fit.outliers) <= 3
    assert np.delete(fit.predict(X) - y, fit.outliers).mean() == pytest.approx(0, abs=1e-3 * y.std())


def test_clean_long_tails_have_under_one_outlier_in_a_thousand_rows():
    rng = np.random.default_rng(0)
    outlier_counts = [len(rf.smooth(X, draw(rng)).outliers) for draw in RESPONSE_DRAWS.values() for _ in range(6)]
    assert np.mean(outlier_counts) < 0.001 * len(X)


@given(st.integers(0, 999), st.sampled_from([0.001, 2.54, 1000]))
def test_unit_of_an_integer_response_moves_the_curve_less_than_its_standard_error(seed, unit):
    y = RESPONSE_DRAWS["counts"](np.random.default_rng(seed))
    differences = rf.smooth(X, y * unit).predict(X) / unit - rf.smooth(X, y).predict(X)
    assert np.sqrt(np.mean(differences**2)) < y.std() / np.sqrt(len(X))


@pytest.mark.parametrize("code_indices", [np.arange(3, 500, 5), np.arange(200, 290)], ids=["scattered", "run"])
def test_missing_value_codes_are_excluded_and_reported(code_indices):
    y = np.random.default_rng(0).normal(MEANS)
    y[code_indices] = -999
    order = np.random.default_rng(1).permutation(500)
    fit = rf.smooth(X[order], y[order])
    assert sorted(order[fit.outliers]) == list(code_indices)
    assert np.abs(fit.predict(X) - MEANS).max() < 1
    assert f"{len(code_indices)} with the missing-value code -999" in fit.summary()
    assert f"{y[y > 0].mean():.4g} without outliers, and {y.mean():.4g} with them" in fit.summary()


def test_exclude_outliers_false_counts_every_row():
    y = np.random.default_rng(0).normal(MEANS)
    y[[50, 300]] = 9999, 500
    fit = rf.smooth(X, y, exclude_outliers=False)
    assert len(fit.outliers) == 0
    assert fit.predict(X).mean() == pytest.approx(y.mean(), rel=1e-3)


def test_symmetric_noise_without_a_mean_gives_its_center():
    y = MEANS + np.random.default_rng(0).standard_cauchy(500)
    assert np.abs(rf.smooth(X, y).predict(X) - MEANS).mean() < 0.5


@pytest.mark.parametrize("encode", [lambda y: y, lambda y: y.astype(int), lambda y: np.where(y, "yes", "no")])
def test_binary_responses_are_binomial_and_rare_failures_count(encode):
    y = np.random.default_rng(0).random(500) < 0.97
    fit = rf.smooth(X, encode(y))
    assert (fit.family, len(fit.outliers)) == ("binomial", 0)
    assert fit.predict(X).mean() == pytest.approx(y.mean(), abs=1e-3)
    assert np.all((np.array(fit.band(X)) >= 0) & (np.array(fit.band(X)) <= 1))


def test_summary_names_the_label_whose_probability_is_estimated():
    labels = np.where(np.random.default_rng(0).random(500) < 0.2, "left", "stayed")
    assert "probability of 'left'" in rf.smooth(X, labels).summary()


def test_step_in_binary_responses_is_a_change_point():
    x = np.repeat(np.arange(24), 3)
    (change,) = rf.smooth(x, x > 11).changes
    assert (change.at, change.before, change.after) == pytest.approx((11.5, 0, 1), abs=0.05)


def test_stretches_of_zeros_add_no_change_point():
    means = np.repeat([0, 40, 0, 55], [80, 60, 90, 70])
    fits = [rf.smooth(np.arange(300), means * np.random.default_rng(seed).gamma(16, 1 / 16, 300)) for seed in range(4)]
    assert [[change.at for change in fit.changes] for fit in fits] == [[79.5, 139.5, 229.5]] * 4


@pytest.mark.parametrize(("monotone", "sign"), [("increasing", 1), ("decreasing", -1)])
@pytest.mark.parametrize("means", [np.minimum(3 * X, 1), 1.0 * (X > 0.5), np.sin(6 * X)])
def test_monotone_curve_is_monotone_and_keeps_the_mean(monotone, sign, means):
    y = sign * np.random.default_rng(0).normal(means, 0.2)
    fit = rf.smooth(X, y, monotone=monotone)
    grid = np.linspace(0, 1, 5001)
    assert np.all(sign * np.diff(fit.predict(grid)) > -1e-9)
    assert np.all(sign * fit.predict_derivative(grid) > -1e-6)
    assert fit.predict(X).mean() == pytest.approx(y.mean(), abs=0.005)
    if np.all(np.diff(means) >= 0):
        assert np.abs(sign * fit.predict(X) - means).mean() < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [({"monotone": "up"}, "monotone"), ({"monotone": "increasing", "penalty": "theory"}, "do not cover monotone")],
)
def test_invalid_monotone_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        rf.smooth(X, np.arange(500), **options)


def test_derivative_and_its_band_cover_the_true_slope_and_survive_saving(tmp_path):
    slopes, rng = 30 * np.cos(6 * X), np.random.default_rng(0)
    fits = [rf.smooth(X, rng.normal(MEANS)) for _ in range(8)]
    assert np.mean([np.abs(fit.predict_derivative(X) - slopes) for fit in fits]) < 2.5
    lows, highs = np.moveaxis([fit.get_derivative_band(X) for fit in fits], 1, 0)
    assert np.mean((lows < slopes) & (slopes < highs)) > 0.92
    assert np.median(highs - lows) < 15
    assert list(fits[0].predict_derivative([-1, 2])) == [0, 0]
    fits[0].save(tmp_path / "fit.json")
    assert np.array_equal(rf.load(tmp_path / "fit.json").get_derivative_band(X), (lows[0], highs[0]))


def test_derivative_along_dates_is_per_day():
    dates = np.datetime64("2020-01-01") + np.arange(500)
    fit = rf.smooth(dates, np.random.default_rng(0).normal(0.1 * np.arange(500)))
    assert fit.predict_derivative(dates[250]) == pytest.approx(0.1, rel=0.05)


def test_spline_average_matches_gaussian_process_regression():
    """Each member is the posterior mean of a Gaussian process, here computed from its dense covariance matrix."""
    rng = np.random.default_rng(0)
    x, precisions = np.sort(rng.lognormal(size=40)), rng.uniform(1, 9, 40)
    y = np.sin(x) + rng.normal(size=40) / np.sqrt(precisions)
    axes = SplineAxes.from_values(x, np.ones(40))
    average = fit_spline_average(axes, y, precisions, y, [IDENTITY], 40)

    centered_y = y - np.average(y, weights=precisions)
    signals = np.geomspace(0.2, 30 * (precisions @ centered_y**2 + 40), average.weights.shape[-1])
    size, curves, log_evidences = spline_average.COEFFICIENT_COUNT, [], []
    for basis in axes.grid_bases[:, axes.bin_indices]:
        basis = basis - np.average(basis, axis=0, weights=precisions)
        line = basis @ np.arange(size)
        line /= np.sqrt(precisions @ line**2)
        for order, ratio in enumerate(spline_average.SLOPE_TO_CURVATURE_RATIOS, 1):
            walk = basis @ np.linalg.pinv(np.diff(np.eye(size), order, axis=0))
            walk -= np.outer(line, (precisions * line) @ walk)
            kernel = (walk @ walk.T / (precisions @ walk**2).sum() + ratio * np.outer(line, line)) / (1 + ratio)
            for signal in signals:
                covariance = signal * kernel + np.diag(1 / precisions)
                solution = np.linalg.solve(covariance, centered_y)
                curves.append(y - centered_y + signal * kernel @ solution)
                log_prior = -np.log1p(spline_average.WEAK_SIGNAL_FRACTION * 40 / signal)
                log_evidences.append(log_prior - (centered_y @ solution + np.linalg.slogdet(covariance)[1]) / 2)
    weights = np.exp((np.array(log_evidences) - max(log_evidences)) / spline_average.TEMPERATURE)
    assert average.values[axes.bin_indices] == pytest.approx(np.average(curves, axis=0, weights=weights), abs=1e-8)
