"""Coverage of confidence bands, prediction intervals and coefficient intervals, and false change points."""

import numpy as np
import pytest
from scipy import stats

import rhofit as rf

POINTS = np.linspace(0.02, 0.98, 97)
TRUE_DISTRIBUTION = stats.beta(2, 4)
CURVE_BUILDERS = {
    "density": lambda rng: (rf.density(TRUE_DISTRIBUTION.rvs(800, random_state=rng)), TRUE_DISTRIBUTION.pdf(POINTS)),
    "histogram": lambda rng: (
        rf.histogram(TRUE_DISTRIBUTION.rvs(800, random_state=rng)),
        TRUE_DISTRIBUTION.pdf(POINTS),
    ),
    "rate": lambda rng: (
        rf.intensity(TRUE_DISTRIBUTION.rvs(rng.poisson(800), random_state=rng), window=(0, 1)),
        800 * TRUE_DISTRIBUTION.pdf(POINTS),
    ),
    "counts": lambda rng: (
        rf.smooth(POINTS, rng.poisson(2 + 5 * TRUE_DISTRIBUTION.pdf(POINTS))),
        2 + 5 * TRUE_DISTRIBUTION.pdf(POINTS),
    ),
    "real": lambda rng: (
        rf.smooth(POINTS, rng.normal(TRUE_DISTRIBUTION.pdf(POINTS) - 1, 0.2)),
        TRUE_DISTRIBUTION.pdf(POINTS) - 1,
    ),
}


@pytest.mark.parametrize("kind", CURVE_BUILDERS)
def test_band_covers_true_curve_with_bounded_width(kind):
    coverages, widths = [], []
    for seed in range(4):
        fit, true_values = CURVE_BUILDERS[kind](np.random.default_rng(seed))
        low, high = fit.band(POINTS)
        coverages.append(np.mean((low <= true_values) & (true_values <= high)))
        widths.append(np.mean(high - low) / np.ptp(true_values))
    assert np.mean(coverages) > 0.85
    assert 0.03 < np.mean(widths) < 0.3
    estimate = getattr(fit, "pdf", getattr(fit, "rate", getattr(fit, "predict", None)))(POINTS)
    narrow_band = fit.band(POINTS, 0.5)
    assert np.all(np.diff([low, narrow_band[0], estimate, narrow_band[1], high], axis=0) >= -1e-12)
    np.testing.assert_array_equal(CURVE_BUILDERS[kind](np.random.default_rng(3))[0].band(POINTS), (low, high))
    assert np.shape(fit.band(0.5)[0]) == ()
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        fit.band(POINTS, 95)


def test_band_respects_scale_support_and_periodicity():
    x = TRUE_DISTRIBUTION.rvs(500, random_state=0)
    fit = rf.density(x, support=(0, 1))
    np.testing.assert_allclose(
        np.multiply(rf.density(1024 * x, support=(0, 1024)).band(1024 * POINTS), 1024), fit.band(POINTS), atol=1e-3
    )
    assert fit.band(-0.1) == rf.histogram(x, support=(0, 1)).band(1.1) == (0, 0)
    periodic_fit = rf.density((x + 0.7) % 1, support=(0, 1), periodic=True)
    np.testing.assert_allclose(periodic_fit.band(POINTS + 3), periodic_fit.band(POINTS))
    assert np.all(np.diff(periodic_fit.band(POINTS), axis=0) > 0)


def test_band_without_events_has_positive_upper_bound():
    assert rf.intensity([], window=(0, 10)).band(5.0) == pytest.approx((0, 0.37), abs=0.02)


def test_smooth_trend_has_low_false_change_point_rate():
    changes_by_seed = [
        rf.intensity(np.random.default_rng(seed).beta(1.5, 1, 150), window=(0, 1)).changes for seed in range(150)
    ]
    assert sum(map(bool, changes_by_seed)) <= 15


@pytest.mark.parametrize("noise", [stats.norm(), stats.uniform(-2, 4), stats.expon(-1), stats.t(2)])
def test_prediction_interval_covers_new_real_responses(noise):
    rng = np.random.default_rng(1)
    x, new_x = rng.random((2, 3000))
    y, new_y = (4 * covariate + noise.rvs(3000, random_state=rng) for covariate in (x, new_x))
    for fit in (rf.smooth(x, y), rf.regress(x, y)):
        low, high = fit.predict_interval(new_x)
        assert 0.93 < np.mean((low <= new_y) & (new_y <= high)) < 0.97


def test_coefficient_intervals_cover_true_values():
    rng = np.random.default_rng(2)
    coverage_masks = []
    for _ in range(30):
        X = rng.normal(size=(80, 6))
        fit = rf.regress(np.c_[X, X[:, 0]], X[:, :3] @ [2, -1, 0.15] + rng.normal(size=80))
        low, high = fit.intervals().T
        coverage_masks.append((low[:4] <= [2, -1, 0.15, 0]) & (high[:4] >= [2, -1, 0.15, 0]))
        assert np.all(high[:6] - low[:6] < 1)
        assert (low[6], high[6]) == (-np.inf, np.inf)  # the coefficient of a duplicated column is not identifiable
    assert np.mean(coverage_masks, axis=0).min() >= 0.85
