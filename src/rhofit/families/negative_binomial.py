"""Negative binomial counts."""

from typing import Any

import numpy as np
from scipy import special
lazy from scipy import stats

from rhofit.families.base import CHI_SQUARE_MEDIAN, CHI_SQUARE_UPPER_QUARTILE, Family, PearsonSquares
from rhofit.families.observed import ObservedResponse
from rhofit.families.quantiles import compute_negative_binomial_cdf
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE, SQUARE_SAFE_TINY, TIGHT_TOLERANCE

# These are set by hand.
_PEARSON_ITERATIONS = 6
_MAX_INITIAL_DISPERSION, _DISPERSION_GRID_SIZE = 30, 30


class NegativeBinomial(Family):
    """The variance is mean + dispersion × mean², so the dispersion is 1 / size."""

    name, label = "negative_binomial", "negative binomial"
    is_discrete = True
    is_overdispersed = True
    min_dispersion = TIGHT_TOLERANCE

    def compute_log_density(self, response: ObservedResponse, mean: Floats, dispersion: float) -> Floats:
        size, (counts, indices) = 1 / dispersion, response.unique_values
        log_coefficients = (-special.betaln(size, counts + 1) - np.log(size + counts))[indices]
        return log_coefficients - size * np.log1p(mean * dispersion) - response.values * np.log1p(size / mean)

    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        return mean + dispersion * mean * mean

    def build_distribution(self, mean: Any, exposure: Any, dispersion: Any) -> Any:
        size = 1 / dispersion
        return stats.nbinom(size, size / (size + mean))

    def compute_cdf(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        return compute_negative_binomial_cdf(response.values, mean, 1 / dispersion)

    def compute_upper_tail(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        size = 1 / dispersion
        return special.betainc(response.values + SQUARE_SAFE_TINY, size, 1 - size / (size + mean))

    def estimate_dispersion(
        self, response: ObservedResponse, mean: Floats, variance_ratio: Any = 1.0, initial_dispersion: float = 1.0
    ) -> float:
        squares, mean = np.square(response.values - mean) / variance_ratio, self._floor_mean(mean)
        dispersion = initial_dispersion
        for _ in range(_PEARSON_ITERATIONS):
            weights = 1 / np.square(1 + dispersion * mean)
            dispersion = max(float(weights @ (squares - mean) / (weights @ mean**2)), self.min_dispersion)
        return dispersion

    def estimate_robust_dispersion(self, response: ObservedResponse, mean: Floats) -> float:
        excess_variance = np.square(response.values - mean) / CHI_SQUARE_MEDIAN - mean
        return max(float(np.median(excess_variance / self._floor_mean(mean) ** 2)), LOOSE_TOLERANCE)

    def estimate_initial_dispersion(self, compute_squares: PearsonSquares) -> float:
        grid = np.geomspace(LOOSE_TOLERANCE, _MAX_INITIAL_DISPERSION, _DISPERSION_GRID_SIZE)
        deficits = [CHI_SQUARE_UPPER_QUARTILE - np.quantile(compute_squares(dispersion), 0.75) for dispersion in grid]
        return float(np.interp(0, deficits, grid))

    def format_description(self, dispersion: float) -> str:
        return f"negative binomial counts of size {1 / dispersion:.3g}"


NEGATIVE_BINOMIAL = NegativeBinomial()
