"""Quasi-likelihood: the dispersion is a factor of 1 or more on the variance of a count family."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from rhofit.families.base import Family, PearsonSquares, estimate_variance_factor
from rhofit.families.observed import ObservedResponse
from rhofit.utils.arrays import Floats

# All of these are set by hand.
_MIN_INFORMATIVE_VARIANCE = 0.7  # rows with rarer events are uninformative about the dispersion
_MIN_OVERDISPERSION_Z_SCORE = 4
_PEARSON_SQUARE_VARIANCE = 2.5  # assumed for one squared Pearson residual; it is 2 for a normal variable
_MIN_INITIAL_DISPERSION, _INITIAL_DISPERSION_MARGIN = 1.3, 8  # the margin is divided by √(row count) and added


class QuasiFamily(Family):
    """A mixin that precedes a count family, whose log-density it keeps and which it equals at a dispersion of 1.

    Both estimates of the dispersion are 1 unless the overdispersion is significant.
    """

    @abstractmethod
    def get_base_family(self) -> Family:
        """Return the count family without a dispersion."""

    def split_dispersion(self, dispersion: float) -> tuple[float, float]:
        return dispersion, 0.0

    def compute_tail_probability(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        """Treat overdispersed counts as `dispersion` times fewer counts without overdispersion."""
        precision = 1 / dispersion
        scaled_response = ObservedResponse(response.values * precision, response.exposure * precision)
        return super().compute_tail_probability(scaled_response, mean * precision, 1.0)

    def estimate_dispersion(
        self, response: ObservedResponse, mean: Floats, variance_ratio: Any = 1.0, initial_dispersion: float = 1.0
    ) -> float:
        variances = self.compute_variance(self._floor_mean(mean), response.exposure, 1.0)
        is_informative = variances > _MIN_INFORMATIVE_VARIANCE
        if not (row_count := np.count_nonzero(is_informative)):
            return 1.0
        squares = np.square(response.values - mean) / variance_ratio
        dispersion = float(np.mean(squares[is_informative] / variances[is_informative]))
        threshold = 1 + _MIN_OVERDISPERSION_Z_SCORE * math.sqrt(_PEARSON_SQUARE_VARIANCE / row_count)
        return dispersion if dispersion > threshold else 1.0

    def estimate_initial_dispersion(self, compute_squares: PearsonSquares) -> float:
        squares = compute_squares(1.0)
        dispersion = estimate_variance_factor(squares)
        threshold = _MIN_INITIAL_DISPERSION + _INITIAL_DISPERSION_MARGIN / math.sqrt(len(squares))
        return dispersion if dispersion > threshold else 1.0

    def format_description(self, dispersion: float) -> str:
        description = super().format_description(dispersion)
        return f"{description}, but {dispersion:.3g} times as variable" if dispersion > 1 else description
