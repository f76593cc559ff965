"""The gross errors of a mean curve: improbable, isolated responses that a gap separates from the other residuals."""

import numpy as np

from rhofit.families.gaussian import NORMAL_UPPER_QUARTILE
from rhofit.families.noise_model import NoiseModel
from rhofit.preprocessing.gross_errors import find_rows_beyond_gap
from rhofit.preprocessing.outliers import compute_running_median
from rhofit.preprocessing.series import MAX_SUBSAMPLE_SIZE, Series
from rhofit.utils.arrays import Floats, Mask
from rhofit.utils.epsilons import TINY

# Set by hand.
_MIN_RELATIVE_RATE = 0.1  # of the mean rate; a lower one is too uncertain to standardize a residual
DISTANT_ROW_SIGNIFICANCE_LEVEL = 0.02  # for each row, since the gap is evidence too
_MAX_DISTANT_FRACTION = 0.1  # below that of one weekday
_MEDIAN_WINDOW_SIZE, _LOG_MEDIAN_WINDOW_SIZE = 7, 31
_MAX_LOG_Z_SCORE = 3
_MAGNITUDE_PROBABILITIES = (0.5, 0.8, 0.96)
# The ratios of those quantiles are 3.1 and 5.2 for the Cauchy, and 2.3 and 2.6 for Student's t₂.
_MIN_SHOULDER_RATIO, _MIN_TAIL_RATIO = 2.3, 3.4
_MAX_TAIL_IMBALANCE = 0.55  # the difference of the fractions of the largest residuals on each side


def find_gross_errors(series: Series, noise_model: NoiseModel, rates: Floats, suspect_mask: Mask) -> Mask:
    """Return the rows of `suspect_mask` that do not count towards the mean. The others belong to a long tail.

    All suspects are returned if the noise is known, or has no mean on either side. The curve is then its center.
    """
    if noise_model.family.noise_distribution is not None or not suspect_mask.any():
        return suspect_mask
    min_rate = -np.inf if noise_model.family.is_additive else _MIN_RELATIVE_RATE * rates.mean()
    max_rate = 1 - _MIN_RELATIVE_RATE * (1 - rates.mean()) if noise_model.family.has_trials else np.inf
    residuals = np.empty(len(series.y))
    for rows in series.iterate_chunks():
        row_rates, exposure = series.expand_to_slice(rates, rows), series.exposure[rows]
        local_model = series.localize_noise_model(noise_model, rows)
        variances = local_model.compute_variance(row_rates.clip(min_rate, max_rate) * exposure, exposure)
        residuals[rows] = (series.y[rows] - row_rates * exposure) / np.sqrt(variances + TINY)
    # The residuals at a value that holds most rows are errors of the curve, and say nothing about the tail.
    is_median = series.y == np.median(series.y)
    if np.mean(is_median) > 0.5 and not (noise_model.family.is_discrete and not noise_model.is_dispersion_estimated):
        residuals[is_median] = 0
    elif _has_no_mean(residuals):
        return suspect_mask
    gap_mask = suspect_mask & (find_rows_beyond_gap(residuals) | find_rows_beyond_gap(-residuals))
    return _remove_lognormal_rows(series, gap_mask)


def screen_deviations(series: Series, robust_noise_model: NoiseModel) -> tuple[Mask, bool]:
    """Examine the deviations of the responses from their running median, before any fit.

    Return the isolated rows whose deviation a gap separates from all others, and whether the noise has no mean on
    either side. Gross errors of a common size are found so even where a long tail makes each merely unlikely.
    """
    if not robust_noise_model.is_dispersion_estimated:  # there is no long tail
        return np.zeros(len(series.y), dtype=bool), False
    rates = series.y / series.exposure
    deviations = (rates - compute_running_median(rates, _MEDIAN_WINDOW_SIZE)) * np.sqrt(series.exposure)
    is_distant = find_rows_beyond_gap(np.abs(deviations), _MAX_DISTANT_FRACTION)
    if is_distant.any():
        is_distant &= series.screen_outliers(robust_noise_model, DISTANT_ROW_SIGNIFICANCE_LEVEL * len(rates))
    return _remove_lognormal_rows(series, is_distant), _has_no_mean(deviations)


def _remove_lognormal_rows(series: Series, mask: Mask) -> Mask:
    """Return `mask` without its large amounts if most are ordinary on a log scale, as the largest countries are."""
    if not mask.any() or series.y.min() < 0 or not (is_positive := series.y > 0).any():
        return mask
    log_ratios = np.log(series.y[is_positive] / series.exposure[is_positive])
    log_ratios -= compute_running_median(log_ratios, _LOG_MEDIAN_WINDOW_SIZE)
    scale = np.quantile(log_ratios, 0.75) / NORMAL_UPPER_QUARTILE
    is_ordinary = np.zeros_like(mask)
    is_ordinary[is_positive] = (log_ratios > 0) & (log_ratios < _MAX_LOG_Z_SCORE * scale)
    # The rows beyond one gap are of one kind, so the majority decides.
    is_large = np.zeros_like(mask)
    is_large[is_positive] = log_ratios > 0
    return mask & ~is_large if 2 * np.sum(mask & is_ordinary) >= np.sum(mask & is_large) else mask


def _has_no_mean(residuals: Floats) -> bool:
    """Return whether the tails of `residuals` are balanced, and about as heavy as the Cauchy's."""
    sample = residuals[:: 1 + len(residuals) // MAX_SUBSAMPLE_SIZE]
    sample = sample - np.median(sample)
    median, near, far = np.quantile(np.abs(sample), _MAGNITUDE_PROBABILITIES)
    # Cauchy-like tails have both ratios large, whereas a mixture of two scales has one.
    if not (far > _MIN_TAIL_RATIO * near and near > _MIN_SHOULDER_RATIO * median > 0):
        return False
    return bool(abs(np.mean(np.sign(sample[np.abs(sample) >= far]))) < _MAX_TAIL_IMBALANCE)
