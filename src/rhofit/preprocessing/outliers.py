"""Outlier detection along x: a response is an outlier if it is improbable at the rate of either of its neighbors."""

from typing import Any

import numpy as np
lazy from scipy.ndimage import maximum_filter1d, median_filter

from rhofit.families.noise_model import NoiseModel
from rhofit.utils.arrays import Floats, Mask
from rhofit.utils.epsilons import TIGHT_TOLERANCE

# All thresholds in this module are set by hand.

# The probability, per tail, that any row of an uncontaminated sample is flagged, given its true means and dispersion.
SCREENING_FALSE_POSITIVE_RATE = 0.02  # for the suspects, which are excluded from the first fit
OUTLIER_FALSE_POSITIVE_RATE = 0.006  # for the outliers, which are still improbable after that fit

_MIN_ROW_COUNT = 7
_MEDIAN_WINDOW_SIZE = 7  # rows
_MAX_SCREENING_PASS_COUNT = 3
_MIN_EXPECTED_PAIR_COUNT = 0.03  # of adjacent outliers; if more pairs are expected, they are searched for
_SHOULDER_HEIGHT_DIVISOR = 10  # the shoulders of a peak exceed its height divided by this
_MIN_SHOULDER_Z_SCORE = 2
_FITTED_COUNT_TOLERANCE = 0.02  # the error allowed in a fitted mean count
_LARGE_SQUARED_RESIDUAL = 4  # a Pearson residual of 2
_MIN_ISOLATION_GAP = 0.015  # to the nearest neighbor, as a fraction of the range of x
_SLOPE_WINDOW_SIZE = 9  # bins
_SLOPE_SAFETY_FACTOR = 4


def compute_running_median(values: Floats, window_size: int) -> Floats:
    """Apply a median filter with mirrored ends. `window_size` is capped at the largest odd number ≤ `len(values)`."""
    return median_filter(values, min(window_size, len(values) - 1 + len(values) % 2), mode="mirror")


def screen_outliers(noise_model: NoiseModel, y: Floats, exposure: Floats, significance_level: float) -> Mask:
    """Return a mask of the rows that are improbable given both neighbors, and are not the top of a peak.

    Two adjacent extreme rows are not flagged, unless outliers are frequent enough to occur in pairs by chance.
    """
    is_outlier = np.zeros(len(y), dtype=bool)
    if len(y) < _MIN_ROW_COUNT:
        return is_outlier
    rates = y / exposure
    medians = compute_running_median(rates, _MEDIAN_WINDOW_SIZE)
    is_eligible = ~_has_shoulders(noise_model, rates, medians, exposure)
    for _ in range(_MAX_SCREENING_PASS_COUNT):  # a flagged row no longer masks its neighbor
        cleaned_rates = np.where(is_outlier, medians, rates)
        is_improbable = _is_improbable_given_neighbors(
            noise_model, y, cleaned_rates, medians, exposure, significance_level, is_initial_estimate=True
        )
        is_new_outlier = is_eligible & ~is_outlier & is_improbable
        is_outlier |= is_new_outlier
        if np.count_nonzero(is_new_outlier) < 2:
            break
    if is_outlier.sum() >= 2 and is_outlier.sum() ** 2 > _MIN_EXPECTED_PAIR_COUNT * len(y):
        deviations = np.abs(rates - medians)
        is_large = deviations > deviations[is_outlier].min() / 2
        is_extreme = _is_improbable(noise_model, y, medians, exposure, significance_level**2, is_initial_estimate=True)
        is_outlier |= is_eligible & is_large & is_extreme
    return is_outlier


def _is_improbable_given_neighbors(
    noise_model: NoiseModel,
    y: Floats,
    neighbor_rates: Floats,
    row_rates: Floats,
    exposure: Floats,
    significance_level: float,
    is_initial_estimate: bool,
    tolerances: Any = 0.0,
) -> Mask:
    """Test each row at the most favorable rate in an interval, which is widened by `tolerances`.

    The interval spans the row's entry of `row_rates` and the entries of `neighbor_rates` before and after it.
    """
    padded = np.pad(neighbor_rates, 1, mode="reflect")
    low = np.minimum(np.minimum(padded[:-2], padded[2:]), row_rates) - tolerances
    high = np.maximum(np.maximum(padded[:-2], padded[2:]), row_rates) + tolerances
    nearest_rates = np.clip(y / exposure, low, high)
    return _is_improbable(noise_model, y, nearest_rates, exposure, significance_level, is_initial_estimate)


def _has_shoulders(noise_model: NoiseModel, rates: Floats, medians: Floats, exposure: Floats) -> Mask:
    """Return whether both neighbors of each row deviate clearly in its direction from the rate three rows away."""
    n = len(rates)
    padded = np.pad(rates, 3, mode="reflect")
    heights = np.abs(rates - medians)
    standard_errors = np.sqrt(noise_model.compute_variance(np.abs(medians) * exposure, exposure)) / exposure
    left, right = (np.sign(rates - medians) * (padded[i:][:n] - padded[j:][:n]) for i, j in ((2, 0), (4, 6)))
    min_heights = np.maximum(heights / _SHOULDER_HEIGHT_DIVISOR, _MIN_SHOULDER_Z_SCORE * standard_errors)
    return np.minimum(left, right) > min_heights


def _is_improbable(
    noise_model: NoiseModel,
    y: Floats,
    rates: Floats,
    exposure: Floats,
    significance_level: float,
    is_initial_estimate: bool,
) -> Mask:
    """Return whether the tail probability of each of `y` at `rates` is below `significance_level`.

    With `is_initial_estimate`, `rates` come from single neighbors, and a larger error is allowed for counts.
    """
    means = rates * exposure
    if noise_model.family.is_discrete:
        # A rate of zero that is estimated from few rows does not exclude a count of 1 or 2.
        count_tolerance = (
            np.maximum(exposure / np.minimum(np.roll(exposure, 1), np.roll(exposure, -1)), 1)
            if is_initial_estimate
            else _FITTED_COUNT_TOLERANCE
        )
        means = np.where(y > means, np.minimum(means + count_tolerance, y), means)
        if noise_model.family.has_trials:
            means = np.minimum(means, np.maximum(exposure - count_tolerance, y))
    # Tail probabilities are expensive, so they are computed only for large Pearson residuals.
    threshold = noise_model.family.compute_screening_threshold(noise_model.dispersion)
    mask = np.square(y - means) > threshold * noise_model.compute_variance(means, exposure)
    p_values = noise_model.select_rows(mask).compute_tail_probability(y[mask], means[mask], exposure[mask])
    mask[mask] = p_values < significance_level
    return mask


def confirm_outliers(
    noise_model: NoiseModel,
    y: Floats,
    rates: Floats,
    exposure: Floats,
    is_suspect: Mask,
    significance_level: float,
    tolerances: Floats,
) -> Mask:
    """Return a mask of the rows that are improbable at `rates`, which were fitted without the suspects.

    A row is tested if it is a suspect, or if neither neighbor has a large residual of the same sign as its own.
    The true rate of each row may differ from `rates` by `tolerances`.
    """
    if len(y) < _MIN_ROW_COUNT:
        return is_suspect
    variances = noise_model.compute_variance(rates * exposure, exposure)
    residuals = y - rates * exposure
    signs = np.pad(np.sign(residuals) * (np.square(residuals) > _LARGE_SQUARED_RESIDUAL * variances), 1)
    is_isolated = (signs[:-2] != signs[1:-1]) & (signs[2:] != signs[1:-1])
    return (is_suspect | is_isolated) & _is_improbable_given_neighbors(
        noise_model, y, rates, rates, exposure, significance_level, is_initial_estimate=False, tolerances=tolerances
    )


def compute_isolated_row_tolerance(coordinates: Floats, rates: Floats, has_single_row: Mask) -> Floats:
    """Return the error allowed in the fitted rate of each bin.

    It is zero except for a bin with a single row that is first, last or distant from its neighbors. There the curve is
    extrapolated, and could have risen or fallen by a multiple of the steepest nearby slope.
    """
    if len(coordinates) < 3:
        return np.zeros(len(coordinates))
    gaps = np.diff(coordinates) / np.ptp(coordinates)
    nearest_gaps = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    slopes = np.abs(np.diff(rates)) / np.maximum(gaps, TIGHT_TOLERANCE)
    max_slopes = maximum_filter1d(np.append(slopes, 0), _SLOPE_WINDOW_SIZE)
    is_isolated = (nearest_gaps > _MIN_ISOLATION_GAP) | np.isin(np.arange(len(coordinates)), [0, len(coordinates) - 1])
    return np.where(is_isolated & has_single_row, _SLOPE_SAFETY_FACTOR * max_slopes * nearest_gaps, 0)
