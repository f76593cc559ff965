"""Real responses: the mean plus normal noise, or plus noise of a distribution that the caller gave."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special
lazy from scipy import stats

from rhofit.families.base import CHI_SQUARE_MEDIAN, Family
from rhofit.families.links import IDENTITY
from rhofit.families.observed import ObservedResponse
from rhofit.families.quantiles import compute_additive_quantile
from rhofit.families.scipy_interface import get_quantile_function
from rhofit.utils.arrays import ArrayFunction, Floats
from rhofit.utils.epsilons import TINY

NORMAL_UPPER_QUARTILE = 0.6745  # the 0.75 quantile of the standard normal

# These are set by hand.
_TIED_VARIANCE_DIVISOR = 100  # the smallest nonzero squared residual over the variance, if most residuals are 0
_WINSORIZED_TAIL_FRACTIONS = (0.001, 0.02, 0.1, 0.25)
_QUANTILE_SAMPLE_SIZE = 2000


class Gaussian(Family):
    """The dispersion is the variance."""

    name, label = "real", "normal"
    is_discrete = False
    is_additive = True
    needs_pilot_fit = False
    mean_range = (-math.inf, math.inf)
    default_link = IDENTITY
    min_dispersion = TINY
    ridge_penalty = 0.0

    def compute_log_density(self, response: ObservedResponse, mean: Floats, dispersion: float) -> Floats:
        precision = 1 / max(dispersion, self.min_dispersion)
        return (np.log(precision / (2 * np.pi)) - precision * np.square(response.values - mean)) / 2

    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        return np.full(np.shape(mean), dispersion)

    def build_distribution(self, mean: Any, exposure: Any, dispersion: Any) -> Any:
        return stats.norm(mean, np.sqrt(dispersion))

    def compute_cdf(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        return special.ndtr((response.values - mean) / np.sqrt(dispersion))

    def compute_upper_tail(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        return special.ndtr((mean - response.values) / np.sqrt(dispersion))

    def compute_quantile(
        self, probability: float, mean: Floats, exposure: Any, dispersion: Any, mean_error: Any = 0.0
    ) -> Floats:
        return compute_additive_quantile(probability, mean, mean_error, lambda score: score * np.sqrt(dispersion))

    def estimate_robust_dispersion(self, response: ObservedResponse, mean: Floats) -> float:
        """If most residuals are 0, return a variance well below the smallest nonzero squared residual."""
        squares = np.square(response.values - mean) / CHI_SQUARE_MEDIAN
        nonzero_squares = squares[squares > 0]
        if variance := float(np.median(squares)):
            return variance
        return float(nonzero_squares.min()) / _TIED_VARIANCE_DIVISOR if len(nonzero_squares) else 1.0

    def validate_response(self, values: Floats, exposure: Floats) -> None:
        """Accept every real value."""

    def format_description(self, dispersion: float) -> str:
        return f"real, with noise of {dispersion**0.5:.3g}"


@dataclass(frozen=True)
class KnownNoise(Gaussian):
    """The noise follows `distribution`, a frozen continuous SciPy distribution.

    The dispersion is fixed: it is the variance of the normal distribution with the same interquartile range. The
    variance, the derivatives and `build_distribution` are those of that normal approximation.
    """

    distribution: Any = field(hash=False)

    needs_pilot_fit = True  # residuals are winsorized about the pilot

    @property
    def noise_distribution(self) -> Any:
        return self.distribution

    def compute_log_density(self, response: ObservedResponse, mean: Floats, dispersion: float) -> Floats:
        return self.distribution.logpdf(response.values - mean)

    def compute_cdf(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        return self.distribution.cdf(response.values - mean)

    def compute_upper_tail(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        return 1 - self.compute_cdf(response, mean, dispersion)

    def compute_tail_probability(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        """Allow `mean` an error of two standard deviations, since the support of the noise may be bounded."""
        tolerance = 2 * np.sqrt(dispersion)
        lower_tail = self.compute_cdf(response, mean - tolerance, dispersion)
        return np.minimum(lower_tail, self.compute_upper_tail(response, mean + tolerance, dispersion))

    def compute_quantile(
        self, probability: float, mean: Floats, exposure: Any, dispersion: Any, mean_error: Any = 0.0
    ) -> Floats:
        quantile = get_quantile_function(self.distribution)
        return compute_additive_quantile(probability, mean, mean_error, lambda score: quantile(special.ndtr(score)))

    def estimate_dispersion(
        self, response: ObservedResponse, mean: Floats, variance_ratio: Any = 1.0, initial_dispersion: float = 1.0
    ) -> float:
        return initial_dispersion

    def compute_screening_threshold(self, dispersion: Any) -> Any:
        return 0.0

    def format_description(self, dispersion: float) -> str:
        return "real, with the given noise"


def compute_equivalent_variance(distribution: Any) -> float:
    """Return the variance of the normal distribution with the interquartile range of `distribution`."""
    quartiles = get_quantile_function(distribution)(np.array([0.25, 0.75]))
    return (float(np.ptp(quartiles)) / 2 / NORMAL_UPPER_QUARTILE) ** 2


def build_winsorizer(distribution: Any) -> tuple[ArrayFunction, float]:
    """Return the centered, rescaled winsorizer of minimum variance under `distribution`, and that variance."""
    quantile = get_quantile_function(distribution)
    sample = quantile((np.arange(_QUANTILE_SAMPLE_SIZE) + 0.5) / _QUANTILE_SAMPLE_SIZE)
    options = []
    for tail_fraction in _WINSORIZED_TAIL_FRACTIONS:
        low, high = quantile(np.array([tail_fraction, 1 - tail_fraction]))
        unclipped_fraction = 1 - 2 * tail_fraction
        options.append((np.var(sample.clip(low, high)) / unclipped_fraction**2, unclipped_fraction, low, high))
    variance, unclipped_fraction, low, high = min(options)
    center = sample.clip(low, high).mean()
    return lambda residuals: (residuals.clip(low, high) - center) / unclipped_fraction, variance


GAUSSIAN = Gaussian()
