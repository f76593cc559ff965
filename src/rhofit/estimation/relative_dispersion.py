"""Estimation of heteroscedasticity: the dispersion as a curve in x, fitted to the magnitudes of the residuals."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from rhofit.estimation.rate_fit import RateFit
from rhofit.families.base import Family
from rhofit.families.gamma import GAMMA
from rhofit.families.noise_model import NoiseModel
from rhofit.models.univariate.curve import Curve, evaluate_clamped
from rhofit.numerics.resolution import find_min_gap
from rhofit.preprocessing.cells import Cells
from rhofit.preprocessing.outliers import compute_running_median
from rhofit.preprocessing.series import Series
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import SQUARE_SAFE_TINY, TIGHT_TOLERANCE

# All set by hand.
_MIN_PAIR_COUNT = 30
_ITERATION_COUNT = 2
_MAX_MEAN_TO_LEVEL_RATIO = 10  # the mean magnitude over the floor of the fitted magnitudes
_MIN_MAGNITUDE_DISPERSION = 0.18  # the floor of the magnitudes' squared coefficient of variation
MIN_RELATIVE_DISPERSION = 1e-3
_MEDIAN_WINDOW_SIZE = 15
_MAX_MAGNITUDE_TO_MEDIAN_RATIO = 2.5  # magnitudes are winsorized at this multiple of their running median
_SEGMENT_COUNTS = (2, 3, 5, 9, 17, 33, 100)
_SEGMENT_SIZE_UNIT = 8  # each doubling of the pair count above it adds one of `_SEGMENT_COUNTS` to the test
_SIGNIFICANCE_LEVEL = 0.002  # for each of `_SEGMENT_COUNTS`


def estimate_relative_dispersion(
    series: Series, fitted_rates: Floats, family: Family, fit_pilot: Callable[[Cells], RateFit]
) -> Curve | None:
    """Return the dispersion divided by its mean over the rows, or None if it is constant.

    `fitted_rates` has one value for each value bin of `series`. `fit_pilot` fits a gamma mean curve to the residual
    magnitudes, whose fourth power is proportional to the dispersion.
    """
    pairs = series.take_adjacent_pairs()
    rows = pairs[0]
    if len(rows) < _MIN_PAIR_COUNT or len(series.bin_starts) < 2:
        return None
    magnitudes = _compute_residual_magnitudes(series, fitted_rates, family, pairs)
    if not magnitudes.any() or not _is_heteroscedastic(magnitudes):
        return None
    ones = np.ones(len(rows))
    outlier_mask = np.zeros(len(rows), dtype=bool)
    magnitude_series = Series(series.x[rows], magnitudes, ones, ones, series.axis, len(rows), None)
    min_level = magnitudes.mean() / _MAX_MEAN_TO_LEVEL_RATIO
    levels = np.maximum(magnitude_series.estimate_initial_rates(NoiseModel(GAMMA), outlier_mask), min_level)
    for _ in range(_ITERATION_COUNT):
        errors = magnitudes / magnitude_series.expand_to_rows(levels, np.arange(len(rows))) - 1
        dispersion = max(_estimate_long_run_variance(errors), _MIN_MAGNITUDE_DISPERSION)
        cells = magnitude_series.build_cells(NoiseModel(GAMMA, dispersion), levels, outlier_mask, outlier_mask)[0]
        if cells is None or not (fit := fit_pilot(cells)).candidate.dimension:
            return None
        curve = fit.build_curve()
        levels = np.maximum(evaluate_clamped(curve, magnitude_series.bin_coordinates), min_level)
    mean_fourth_power = np.mean(evaluate_clamped(curve, magnitude_series.x) ** 4)
    log_values = 4 * (curve.log_values - np.log(curve.scale * mean_fourth_power**0.25))
    return replace(curve, log_values=np.maximum(log_values, np.log(MIN_RELATIVE_DISPERSION)) + np.log(curve.scale))


def _compute_residual_magnitudes(series: Series, fitted_rates: Floats, family: Family, pairs: Indices) -> Floats:
    """Return √|difference of the Pearson residuals| for each of `pairs`. It is nearly normal and robust to bias."""
    means, y = series.compute_means(fitted_rates, pairs), series.y[pairs]
    scales = np.sqrt(family.compute_variance(np.maximum(means, SQUARE_SAFE_TINY), series.exposure[pairs], 1.0))
    # Responses that are equal after rounding may differ by a fraction of the resolution.
    min_differences = find_min_gap(y) / 4 / scales[0]
    magnitudes = np.sqrt(np.hypot(np.diff((y - means) / scales, axis=0)[0], min_differences))
    # Winsorize, so that an outlier or a jump does not count as a larger dispersion.
    running_medians = compute_running_median(magnitudes, _MEDIAN_WINDOW_SIZE)
    return np.minimum(magnitudes, _MAX_MAGNITUDE_TO_MEDIAN_RATIO * running_medians)


def _estimate_long_run_variance(values: Floats) -> float:
    """Return the variance of centered `values` plus twice their lag-1 autocovariance, if that is positive.

    Adjacent magnitudes are correlated, because their pairs have one row in common.
    """
    return np.mean(values**2) + 2 * np.mean(values[1:] * values[:-1]).clip(0)


def _is_heteroscedastic(magnitudes: Floats) -> bool:
    """Compare the mean ranks of equal segments by a chi-squared test, which avoids the curve fit for most data."""
    ranks = np.searchsorted(np.sort(magnitudes), magnitudes) / len(magnitudes)
    ranks -= ranks.mean()
    variance = _estimate_long_run_variance(ranks) + TIGHT_TOLERANCE
    for segment_count in _SEGMENT_COUNTS[: 1 + int(np.log2(len(magnitudes) / _SEGMENT_SIZE_UNIT))]:
        starts = np.arange(segment_count) * len(magnitudes) // segment_count
        squares = np.add.reduceat(ranks, starts) ** 2 / np.diff(starts, append=len(magnitudes))
        if special.chdtrc(segment_count - 1, squares.sum() / variance) < _SIGNIFICANCE_LEVEL:
            return True
    return False
