"""Gamma responses."""

import math
from typing import Any

import numpy as np
from scipy import special
lazy from scipy import stats

from rhofit.families.base import MIN_CONTINUOUS_MEAN, SCREENING_THRESHOLD, Derivatives, Family
from rhofit.families.observed import ObservedResponse
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import TIGHT_TOLERANCE

_SCREENING_FRACTION = 0.8  # of the largest squared Pearson residual below the mean; set by hand


class Gamma(Family):
    """The variance is dispersion × mean², so the dispersion is 1 / shape."""

    name, label = "gamma", "gamma"
    is_discrete = False
    ridge_penalty = TIGHT_TOLERANCE

    def compute_log_density(self, response: ObservedResponse, mean: Floats, dispersion: float) -> Floats:
        ratios, shape = response.values / mean, 1 / dispersion
        constant = shape * (math.log(shape) - 1) - math.lgamma(shape)
        return shape * (np.log(ratios) - ratios + 1) - response.log_values + constant

    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        return dispersion * mean * mean

    def build_distribution(self, mean: Any, exposure: Any, dispersion: Any) -> Any:
        shape = 1 / dispersion
        return stats.gamma(shape, scale=np.maximum(mean, MIN_CONTINUOUS_MEAN) / shape)

    def compute_derivatives(
        self, response: ObservedResponse, mean: Floats, dispersion: float, mean_derivative: Any = 1.0
    ) -> Derivatives:
        """Use ratios alone, since the variance overflows for responses beyond 1e154."""
        log_mean_derivative = mean_derivative / mean
        weights = log_mean_derivative * (1 / dispersion)
        return Derivatives((response.values / mean - 1) * weights, log_mean_derivative * weights)

    def compute_cdf(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        shape = 1 / dispersion
        return special.gammainc(shape, shape * response.values / mean)

    def compute_upper_tail(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        shape = 1 / dispersion
        return special.gammaincc(shape, shape * response.values / mean)

    def compute_screening_threshold(self, dispersion: Any) -> Any:
        """Below the mean, a squared Pearson residual cannot exceed 1 / dispersion."""
        return np.minimum(_SCREENING_FRACTION / dispersion, SCREENING_THRESHOLD)

    def format_description(self, dispersion: float) -> str:
        return f"gamma amounts of shape {1 / dispersion:.3g}"


GAMMA = Gamma()
