"""`rf.smooth`: family selection, outliers, noise structure, cycles, invariances and errors."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import signal, stats

import rhofit as rf

X = np.linspace(0, 1, 600)
MEANS = 20 * np.exp(np.sin(6 * X))
# For each family: a function that draws responses with mean MEANS, and their true dispersion.
FAMILY_CASES = {
    "poisson": (lambda rng: rng.poisson(MEANS), 1),
    "negative_binomial": (lambda rng: rng.negative_binomial(3, 3 / (3 + MEANS)), 1 / 3),
    "gamma": (lambda rng: rng.gamma(4, MEANS / 4), 1 / 4),
    "real": (lambda rng: MEANS + rng.normal(0, 2, 600), 4),
}


def draw_responses(family, seed=0):
    return FAMILY_CASES[family][0](np.random.default_rng(seed))


def compute_relative_error(fit, means=MEANS):
    return np.mean(np.abs(fit.predict(X) - means)) / np.mean(np.abs(means))


@pytest.mark.parametrize("family", FAMILY_CASES)
def test_family_and_dispersion_are_recovered(family):
    fit = pickle.loads(pickle.dumps(rf.smooth(X, draw_responses(family))))
    assert (fit.family, len(fit.outliers)) == (family, 0)
    assert fit.dispersion == pytest.approx(FAMILY_CASES[family][1], rel=0.2)
    assert compute_relative_error(fit) < 0.08


@pytest.mark.parametrize("family", FAMILY_CASES)
def test_outliers_are_reported_and_have_small_influence(family):
    y = draw_responses(family)
    outlier_indices = [0, 77, 78, 200, 300, 420, 599]
    y[outlier_indices] = [9999, 2000, 3000, 1200, 1500, 9999, 1000]
    fit = rf.smooth(X, y)
    assert set(outlier_indices) <= set(fit.outliers)
    assert len(fit.outliers) <= len(outlier_indices) + 1
    assert compute_relative_error(fit, rf.smooth(X, draw_responses(family)).predict(X)) < 0.02
    assert fit.plot(Figure().subplots()).get_ylim()[1] < 500


@pytest.mark.parametrize("peak", [[1000] * 4, [300, 1000, 300], [1000, 1000]])
def test_narrow_peak_is_preserved(peak):
    means = np.ones(600)
    means[300 : 300 + len(peak)] = peak
    fit = rf.smooth(X, np.random.default_rng(1).poisson(means))
    assert fit.predict(X)[298 : 302 + len(peak)] == pytest.approx(means[298 : 302 + len(peak)], rel=0.15, abs=10)


@given(st.sampled_from(list(FAMILY_CASES)), st.integers(0, 999))
def test_smooth_is_invariant_to_row_order_with_tied_x(family, seed):
    x = np.round(X, 2)
    y = draw_responses(family, seed)
    order = np.random.default_rng(seed).permutation(600)
    assert np.array_equal(rf.smooth(x, y).predict(X), rf.smooth(x[order], y[order]).predict(X))


@given(st.integers(0, 999), st.sampled_from([1e-9, 1.0, 1e9]))
def test_smooth_is_equivariant_to_scale_and_shift(seed, scale):
    y = draw_responses("real", seed)
    actual = rf.smooth(1.7e9 + 1e3 * X, (y + 1e4) * scale, family="real").predict(1.7e9 + 1e3 * X) / scale - 1e4
    # The offset rounds x by 1e-10 of its range. At slopes of up to 200, that moves the curve by about 1e-8.
    assert actual == pytest.approx(rf.smooth(X, y, family="real").predict(X), abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_negating_responses_negates_the_curve_within_its_standard_error(seed):
    """The symmetry is not exact, because real responses are shifted to be positive and fitted on a log scale."""
    y = draw_responses("real", seed)
    fit, negated_fit = rf.smooth(X, y, family="real"), rf.smooth(X, -y, family="real")
    standard_error = np.sqrt(fit.dispersion * fit.dimension / len(X))
    assert np.sqrt(np.mean((fit.predict(X) + negated_fit.predict(X)) ** 2)) < standard_error


def test_parametric_trends_are_selected_among_trends():
    rng = np.random.default_rng(2)
    assert rf.smooth(X, rng.poisson(30, 600), models="trends").selection.selected == "constant"
    assert rf.smooth(X, rng.normal(3 * X - 5, 0.3), models="trends").selection.selected == "straight line"
    assert rf.smooth(X, rng.gamma(3, np.exp(2 * X)), models="trends").selection.selected == "exponential trend"


def test_parametric_trends_are_recovered_within_two_standard_errors_of_a_line():
    rng = np.random.default_rng(2)
    for means in np.full(600, 3.0), 3 * X - 5:
        errors = rf.smooth(X, rng.normal(means, 0.3)).predict(X) - means
        assert np.sqrt(np.mean(errors**2)) < 2 * 0.3 * np.sqrt(2 / 600)
    assert rf.smooth(X, 2 * X + 1).predict(X) == pytest.approx(2 * X + 1, abs=1e-4)


def test_poisson_family_does_not_overfit_overdispersed_counts():
    fit = rf.smooth(X, np.random.default_rng(3).negative_binomial(2, 0.02, 600), family="poisson")
    assert (fit.family, fit.dispersion) == ("negative_binomial", pytest.approx(0.5, rel=0.1))
    assert np.ptp(fit.predict(X)) < 15


@pytest.mark.parametrize("trial_count", [1, 30])
def test_binomial_probabilities_are_recovered(trial_count):
    probabilities = np.clip(2 * X - 0.5, 0, 1)
    fit = rf.smooth(
        X, np.random.default_rng(4).binomial(trial_count, probabilities), family="binomial", exposure=trial_count
    )
    assert np.abs(fit.predict(X) - probabilities).max() < 0.3 / trial_count**0.3
    assert fit.predict(X).max() <= 1


def test_exposure_and_weights_apply_per_row():
    rng = np.random.default_rng(5)
    exposure = 10 ** rng.uniform(-1, 2, 600) * (rng.random(600) > 0.1)
    assert compute_relative_error(rf.smooth(X, rng.poisson(MEANS * exposure), exposure=exposure)) < 0.02
    is_downweighted = np.arange(600) % 2 == 0
    assert (
        compute_relative_error(
            rf.smooth(
                X, draw_responses("poisson") + 10 * is_downweighted, weights=1e-9 + ~is_downweighted, family="real"
            )
        )
        < 0.1
    )


@pytest.mark.parametrize("noise", [stats.cauchy(), stats.expon(scale=3)])
def test_known_noise_distribution_gives_accurate_curve(noise):
    assert compute_relative_error(rf.smooth(X, MEANS + noise.rvs(600, random_state=6), noise=noise)) < 0.02


def test_change_point_from_zero_counts_is_located_on_date_axis():
    days = np.datetime64("2020-01-01") + np.arange(600)
    fit = rf.smooth(days, np.random.default_rng(7).poisson(5 * (X > 0.5)))
    (change,) = fit.changes
    assert change.low <= days[300] <= change.high + np.timedelta64(1, "D")
    assert fit.predict(days[[100, 500]]) == pytest.approx([0, 5], abs=0.4)
    assert list(rf.smooth(X, np.zeros(600)).predict([0, 1])) == [0, 0]


def test_extrapolation_is_constant():
    fit = rf.smooth(X, draw_responses("poisson"))
    assert list(fit.predict([-1e9, np.inf])) == list(fit.predict([0, 1]))


@pytest.mark.parametrize("models", ["partitions", "polynomials"])
def test_baraud_estimators_recover_mean_and_report_bound(models):
    assert compute_relative_error(rf.smooth(X, draw_responses("poisson"), models=models)) < 0.12
    assert "Theorem" in rf.smooth(X, draw_responses("poisson"), models=models, penalty="theory").summary()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, -2, 3], {"family": "poisson"}, "negative value, at position 1"),
        ([1, 5, 3], {"family": "binomial", "exposure": [4, 4, 4]}, "number of trials"),
        ([1, 2, 3], {"exposure": [1, -1, 1]}, "exposure holds 1 negative"),
        ([1, 2], {}, "must match"),
        ([1, 2, 3], {"family": "poison"}, "did you mean"),
        ([1, 2, 3], {"noise": stats.norm(), "family": "gamma"}, "noise"),
    ],
)
def test_invalid_input_raises_descriptive_error(y, options, message):
    with pytest.raises(ValueError, match=message):
        rf.smooth([1, 2, 3], y, **options)


def test_chunked_large_sample_recovers_mean_and_outliers():
    x = np.linspace(0, 1, 150_000)
    y = np.random.default_rng(8).poisson(np.interp(x, X, MEANS))
    outlier_indices = np.arange(5, len(x), 2**12 - 1)
    y[outlier_indices] = 900
    fit = rf.smooth(x, y)
    assert (fit.family, list(fit.outliers)) == ("poisson", list(outlier_indices))
    assert compute_relative_error(fit) < 0.003


def test_mean_of_nonnegative_responses_is_nonnegative():
    x = np.linspace(0, 30, 300)
    y = np.maximum(50 * np.sin(x) + np.random.default_rng(0).normal(0, 5, 300), 0)
    assert 0 <= rf.smooth(x, y).predict(x).min() < 1e-3


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="stats.Normal requires SciPy 1.15")
def test_noise_accepts_new_style_scipy_distribution():
    x = np.linspace(0, 1, 200)
    y = np.sin(5 * x) + np.random.default_rng(0).normal(0, 0.3, 200)
    new_style_fit, frozen_fit = (
        rf.smooth(x, y, noise=distribution) for distribution in (stats.Normal(mu=0, sigma=0.3), stats.norm(0, 0.3))
    )
    np.testing.assert_allclose(new_style_fit.predict(x), frozen_fit.predict(x), atol=1e-3)


@pytest.mark.parametrize("noise_scales", [0.02 * 30**X, np.where(X < 0.3, 0.03, 0.5)])
def test_heteroscedastic_noise_scale_is_recovered(noise_scales):
    means = np.sin(7 * X)
    fit = rf.smooth(X, np.random.default_rng(0).normal(means, noise_scales))
    assert (len(fit.outliers), fit.changes) == (0, [])
    assert np.mean(np.square((fit.predict(X) - means) / noise_scales)) < 20 / len(X)
    low, high = fit.predict_interval(X[[30, 570]])
    assert high - low == pytest.approx(3.92 * noise_scales[[30, 570]], rel=0.3)
    assert "their spread runs from" in fit.summary()


def test_outlier_detection_uses_local_noise_scale():
    y = np.random.default_rng(0).normal(0, 0.02 * 30**X)
    y[60] = 0.5
    assert list(rf.smooth(X, y).outliers) == [60]


@pytest.mark.parametrize("family", FAMILY_CASES)
def test_homoscedastic_independent_noise_adds_no_note(family):
    assert len(rf.smooth(X, draw_responses(family)).notes) == 1


@pytest.mark.parametrize("means", [[3, 1, 3], [1, 5, 2, 6, 3, 7, 1, 9], [1.2, 1.15, 1.1, 1.1, 1.15, 0.7, 0.6]])
@pytest.mark.parametrize("count_scale", [1e4, 1e6])
def test_few_distinct_x_values_are_fitted_with_separate_means(means, count_scale):
    doses = 10.0 ** np.arange(len(means))
    fit = rf.smooth(doses.repeat(5), np.random.default_rng(0).poisson(count_scale * np.repeat(means, 5)))
    assert fit.predict(doses) / count_scale == pytest.approx(means, abs=3 / count_scale**0.5)


def test_isolated_row_on_the_curve_is_not_an_outlier():
    x = np.append(np.linspace(0, 0.2, 30), [0.5, 0.9])
    y = 4 * np.abs(x - 0.4) + np.random.default_rng(0).normal(0, 0.002, 32)
    fit = rf.smooth(x, y)
    assert len(fit.outliers) == 0
    assert fit.predict(x) == pytest.approx(y, abs=0.02 * np.ptp(y))


@pytest.mark.parametrize("family", ["auto", "real"])
@pytest.mark.parametrize(("nonzero_fraction", "sigma"), [(0.1, 0.7), (0.4, 1), (1, 1.4)])
def test_smooth_recovers_mean_of_skewed_or_zero_inflated_responses(family, nonzero_fraction, sigma):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 5000)
    means = 3 + 1.5 * np.sin(7 * x)
    y = means * rng.lognormal(-(sigma**2) / 2, sigma, 5000) * (rng.random(5000) < nonzero_fraction) / nonzero_fraction
    y[1234] = 1e9
    fit = rf.smooth(x, y, family=family)
    assert list(fit.outliers) == [1234]
    assert np.abs(fit.predict(x) / means - 1).mean() < 0.15


def test_weekly_cycle_is_recovered_from_daily_counts():
    days = np.arange(2000)
    means = 50 * np.array([1.2, 1.15, 1.1, 1.1, 1.15, 0.7, 0.6])[days % 7] * np.exp(np.sin(days / 300) / 3)
    means *= 1 + (days > 1200)
    dates = np.datetime64("2019-01-07") + days
    fit = rf.smooth(dates, np.random.default_rng(0).poisson(means))
    assert "repeats every 7 days" in fit.summary()
    assert (fit.family, len(fit.changes)) == ("poisson", 1)
    assert np.abs(fit.predict(dates) / means - 1).mean() < 0.02
    low, high = fit.band(dates)
    assert np.mean((low < means) & (means < high)) > 0.9
    assert np.mean((high - low) / means) < 0.12


def test_smooth_does_not_overfit_ar1_noise():
    x = np.linspace(0, 1, 5000)
    fit = rf.smooth(x, np.sin(7 * x) + signal.lfilter([0.3], [1, -0.7], np.random.default_rng(0).normal(size=5000)))
    assert fit.changes == []
    assert np.abs(fit.predict(x) - np.sin(7 * x)).mean() < 0.05
    assert "err alike" in fit.summary()


@pytest.mark.parametrize(
    ("draw_inliers", "error_unit"),
    [(lambda rng: rng.exponential(MEANS), 20), (lambda rng: rng.poisson(MEANS / 10) * 10.0, 10)],
)
def test_outliers_beyond_a_skewed_tail_are_reported(draw_inliers, error_unit):
    """The smallest error is about four times the largest inlier, so that a gap separates them."""
    rng = np.random.default_rng(0)
    y = draw_inliers(rng)
    y[::20] = rng.integers(50, 100, 30) * error_unit
    fit = rf.smooth(X, y)
    outlier_indices = np.arange(0, 600, 20)
    assert np.isin(outlier_indices, fit.outliers).all()
    # Only the extreme tail of the other rows may be reported: an exponential exceeds 6 means with probability 0.25 %.
    other_indices = np.setdiff1d(fit.outliers, outlier_indices)
    assert np.all(y[other_indices] > 6 * MEANS[other_indices])
    # With a coefficient of variation of at most about 1, this is 1.5 standard errors of the fitted curve.
    assert compute_relative_error(fit) < min(1.5 * np.sqrt(fit.dimension / 570), 0.2)


@pytest.mark.parametrize("weekday_means", [[80] * 5 + [0, 0], [80] * 6 + [0], [5, 5, 5, 200, 5, 5, 5]])
def test_extreme_weekday_effects_are_fitted_as_cycle(weekday_means):
    days = np.arange(1000)
    means = np.take(weekday_means, days % 7) * (1 + days / 1000)
    fit = rf.smooth(days, np.random.default_rng(0).poisson(means))
    assert fit.notes[:2] == ("It has a cycle that repeats every 7.", "The responses are taken as Poisson counts.")
    assert np.abs(fit.predict(days) - means).mean() < 0.02 * means.mean()


def test_sparse_nonzero_responses_give_sample_mean():
    x, y = np.arange(100_000), np.zeros(100_000)
    y[1001::9000] = np.random.default_rng(0).lognormal(size=11)
    fitted = rf.smooth(x, y).predict(x)
    assert fitted.mean() == pytest.approx(y.mean(), rel=0.01)
    # The standard error of the mean of 11 such events is 40 %.
    assert np.std(fitted) < 0.4 * y.mean()


def test_large_integer_valued_floats_are_not_counts():
    assert rf.smooth(X, 1e80 * draw_responses("gamma")).predict(X) / 1e80 == pytest.approx(MEANS, rel=0.3)
