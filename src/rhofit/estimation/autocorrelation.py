"""Estimation of the lag-1 autocorrelation of the noise about a mean curve, as in a time series."""

import numpy as np

from rhofit.families.noise_model import NoiseModel
from rhofit.preprocessing.series import Series
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import TINY

# All set by hand.
_MIN_PAIR_COUNT = 60
_MAX_TIED_FRACTION = 0.2  # of the adjacent pairs, with equal x
_MAX_ZERO_FRACTION = 0.2  # consecutive zero responses have similar residuals even if they are independent
_MIN_RELATIVE_NOISE = 0.005  # over the standard deviation of the means; below it, the residuals are mostly bias
_MIN_SEGMENT_SIZE = 20  # in pairs
_MAX_SEGMENT_COUNT = 9
_WINSORIZING_PROBABILITIES = (0.03, 0.97)
_MAX_AUTOCORRELATION = 0.95
_NEGLIGIBLE_AUTOCORRELATION = 0.1
_SIGNIFICANCE_Z_SCORE = 2.5  # in standard errors 1/√n, above the negligible value


def estimate_variance_inflation(series: Series, fitted_rates: Floats, noise_model: NoiseModel) -> float:
    """Return the AR(1) variance inflation factor (1 + rho) / (1 − rho), or 1.0 if `rho` is not significant.

    `rho` is the lag-1 autocorrelation of the winsorized Pearson residuals about `fitted_rates`. Lack of fit also
    correlates residuals, but only locally, so `rho` is the median over several segments.
    """
    pairs = series.take_adjacent_pairs()
    rows, next_rows = pairs
    if len(rows) < _MIN_PAIR_COUNT or np.mean(series.x[rows] == series.x[next_rows]) > _MAX_TIED_FRACTION:
        return 1.0
    means = series.compute_means(fitted_rates, pairs)
    scales = np.sqrt(noise_model.compute_variance(np.abs(means), series.exposure[pairs]) + TINY)
    if np.mean(series.y[rows] == 0) > _MAX_ZERO_FRACTION or np.median(scales) < _MIN_RELATIVE_NOISE * np.std(means):
        return 1.0
    segment_count = min(len(rows) // _MIN_SEGMENT_SIZE, _MAX_SEGMENT_COUNT)
    autocorrelations = []
    for residuals in np.array_split((series.y[pairs] - means) / scales, segment_count, axis=1):
        residuals = residuals.clip(*np.quantile(residuals, _WINSORIZING_PROBABILITIES))
        autocorrelations.append(np.mean(residuals[0] * residuals[1]) / (np.mean(residuals * residuals) + TINY))
    rho = min(float(np.median(autocorrelations)), _MAX_AUTOCORRELATION)
    is_significant = rho > _NEGLIGIBLE_AUTOCORRELATION + _SIGNIFICANCE_Z_SCORE / len(rows) ** 0.5
    return (1 + rho) / (1 - rho) if is_significant else 1.0
