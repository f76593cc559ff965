"""The interface of a response distribution, with defaults derived from its variance and its SciPy distribution."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rhofit.data.validation import parse_nonnegative, validate_rows
from rhofit.families.links import LOG, Link
from rhofit.families.observed import ObservedResponse
from rhofit.families.quantiles import compute_moment_matched_quantile
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE, ROUNDING_TOLERANCE, SQUARE_SAFE_TINY, TINY

MIN_MEAN = SQUARE_SAFE_TINY  # the floor on a nonnegative mean that is used as a divisor
MIN_CONTINUOUS_MEAN = SQUARE_SAFE_TINY  # stands for a mean of 0, at which a positive continuous family is degenerate
CHI_SQUARE_MEDIAN, CHI_SQUARE_UPPER_QUARTILE = 0.455, 1.323  # the 0.5 and 0.75 quantiles of χ²₁
SCREENING_THRESHOLD = 6.0  # a row with a smaller squared Pearson residual is never an outlier; set by hand

type PearsonSquares = Callable[[float], Floats]
"""Maps a dispersion to the squared Pearson residuals under it."""


class Derivatives(NamedTuple):
    score: Floats  # the derivative of the log-density
    information: Floats  # the variance of the score


@dataclass(frozen=True)
class Family(ABC):
    """A stateless distribution of a response given its mean and dispersion.

    A subclass sets `name`, `label` and `is_discrete`, and implements the three abstract methods. The other methods
    have defaults for a nonnegative exponential dispersion family.

    A `mean` is the expected response, exposure included, unless a method says otherwise. A `dispersion` is a number
    in `compute_log_density` and `compute_derivatives`; elsewhere it may also hold one value for each response.
    """

    name: ClassVar[str]  # the value of `family=` and of `fit.family`
    label: ClassVar[str]  # in the labels of candidates
    is_discrete: ClassVar[bool]
    is_additive: ClassVar[bool] = False  # the response is the mean plus noise; otherwise it is nonnegative
    has_trials: ClassVar[bool] = False  # the exposure is the number of trials
    has_dispersion_parameter: ClassVar[bool] = True  # the log-density depends on `dispersion`
    is_overdispersed: ClassVar[bool] = False  # it adds a parameter to a simpler family, and is penalized for it
    has_risk_bound: ClassVar[bool] = False  # penalty="theory" applies to its mean curves
    needs_pilot_fit: ClassVar[bool] = True  # the weights mean / variance of a curve fit depend on the mean
    mean_range: ClassVar[tuple[float, float]] = (0.0, math.inf)  # per unit of exposure
    default_link: ClassVar[Link] = LOG
    min_dispersion: ClassVar[float] = ROUNDING_TOLERANCE
    initial_dispersion: ClassVar[float] = 0.5  # for Newton's method
    ridge_penalty: ClassVar[float] = 0.01  # keeps regression coefficients finite where a group has no events

    @abstractmethod
    def compute_log_density(self, response: ObservedResponse, mean: Floats, dispersion: float) -> Floats:
        """Return the log-density of each response, or its log-mass if the family `is_discrete`.

        `mean` lies strictly inside its range. See `compute_clipped_log_density` for any other.
        """

    @abstractmethod
    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        """Return the variance of each response."""

    @abstractmethod
    def build_distribution(self, mean: Any, exposure: Any, dispersion: Any) -> Any:
        """Return the frozen SciPy distribution of the responses."""

    def compute_clipped_log_density(
        self, response: ObservedResponse, mean_per_exposure: Floats, dispersion: float
    ) -> Floats:
        """Return the log-density at a mean per unit of exposure that may lie on or beyond a bound of `mean_range`."""
        mean = self.clip_mean(mean_per_exposure) * response.exposure
        if not (self.is_discrete or self.is_additive):
            mean = np.maximum(mean, MIN_CONTINUOUS_MEAN)
        with np.errstate(all="ignore"):
            log_density = self.compute_log_density(response, mean, max(dispersion, TINY))
        # On a bound all the mass is at the mean, where the formulas give 0 × ∞.
        return np.where(np.isnan(log_density) & (response.values == mean), 0.0, log_density)

    def compute_derivatives(
        self, response: ObservedResponse, mean: Floats, dispersion: float, mean_derivative: Any = 1.0
    ) -> Derivatives:
        """Return the score and information of a parameter θ, where `mean_derivative` is d mean / dθ."""
        weights = mean_derivative / self.compute_variance(mean, response.exposure, dispersion)
        return Derivatives((response.values - mean) * weights, mean_derivative * weights)

    def compute_cdf(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        """Return P(Y ≤ response)."""
        return self.build_distribution(mean, response.exposure, dispersion).cdf(response.values)

    def compute_upper_tail(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        """Return P(Y ≥ response)."""
        return self.build_distribution(mean, response.exposure, dispersion).sf(response.values - self.is_discrete)

    def compute_tail_probability(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        """Return the upper tail probability of a response above `mean`, and the lower one of any other."""
        arguments = response, self._floor_mean(mean), dispersion
        return np.where(response.values > mean, self.compute_upper_tail(*arguments), self.compute_cdf(*arguments))

    def compute_quantile(
        self, probability: float, mean: Floats, exposure: Any, dispersion: Any, mean_error: Any = 0.0
    ) -> Floats:
        """Return the quantile of a new response, with its variance increased by the squared `mean_error`.

        The default matches two moments, which is exact for the Poisson, negative binomial and gamma families.
        """
        mean = self._floor_mean(mean)
        capped_mean = np.minimum(mean, 1e100)
        relative_variance = self.compute_variance(capped_mean, exposure, dispersion) / capped_mean**2
        relative_variance = relative_variance + np.square(mean_error / mean)
        return compute_moment_matched_quantile(probability, mean, relative_variance, self.is_discrete)

    def estimate_dispersion(
        self, response: ObservedResponse, mean: Floats, variance_ratio: Any = 1.0, initial_dispersion: float = 1.0
    ) -> float:
        """Return Pearson's estimate. `variance_ratio` is the expected squared residual over the variance.

        It is 1 − parameter count / row count for homoscedastic responses. An iteration starts at `initial_dispersion`.
        """
        if not self.has_dispersion_parameter:
            return 1.0
        return max(float(np.mean(self._compute_pearson_squares(response, mean) / variance_ratio)), self.min_dispersion)

    def estimate_robust_dispersion(self, response: ObservedResponse, mean: Floats) -> float:
        """Return the dispersion at which the median squared Pearson residual is that of a normal variable."""
        return max(float(np.median(self._compute_pearson_squares(response, mean))) / CHI_SQUARE_MEDIAN, LOOSE_TOLERANCE)

    def estimate_initial_dispersion(self, compute_squares: PearsonSquares) -> float:
        """Return the dispersion at which the upper quartile of `compute_squares` is that of a normal variable."""
        return estimate_variance_factor(compute_squares(1.0)) if self.has_dispersion_parameter else 1.0

    def validate_response(self, values: Floats, exposure: Floats) -> None:
        """Raise `ValueError` if `values` lie outside the support."""
        parse_nonnegative(values, "y")
        if self.is_discrete:
            remedy = f"a {self.name} response must be an integer"
            validate_rows(values != np.floor(values), "y", "fractional values", remedy)
        else:
            validate_rows(values == 0, "y", "zero values", f"a {self.name} response must be positive")

    def format_description(self, dispersion: float) -> str:
        """Return the text that follows "The responses are taken as" in a summary."""
        description = f"{self.label} {'counts' if self.is_discrete else 'amounts'}"
        return f"{description} of dispersion {dispersion:.3g}" if self.has_dispersion_parameter else description

    def clip_mean(self, mean_per_exposure: Floats) -> Floats:
        """Restrict a mean per unit of exposure to `mean_range`."""
        return mean_per_exposure if self.is_additive else np.clip(mean_per_exposure, *self.mean_range)

    @property
    def noise_distribution(self) -> Any:
        """The distribution of response − mean if the caller gave it, otherwise None."""
        return None

    # Related families

    def get_quasi_family(self) -> Family:
        """Return the variant in which a dispersion above 1 widens a family that has no dispersion parameter."""
        return self

    def get_pilot_family(self, exposure: Floats) -> Family:
        """Return the most dispersed variant, under which a regression runs its first robust fit."""
        return self

    # Outlier detection

    def compute_screening_threshold(self, dispersion: Any) -> Any:
        """Return the squared Pearson residual below which the tail probability need not be computed."""
        return SCREENING_THRESHOLD

    def compute_outlier_log_density(self, response: ObservedResponse, typical_mean: Floats) -> Floats:
        """Return the log-density under a heavy-tailed distribution that does not depend on the predictors."""
        if not self.is_discrete:
            return np.log(typical_mean) - 2 * np.log(typical_mean + response.values)
        scale = 1 + 2 * typical_mean
        return np.log(scale) - np.log(scale + response.values) - np.log(scale + response.values + 1)

    # Regression

    def clip_to_interior(self, mean: Floats, exposure: Floats) -> Floats:
        """Move a positive `mean` away from an upper bound at which the log-density is infinite."""
        return mean

    def damp_derivatives(self, derivatives: Derivatives, mean: Floats, exposure: Floats) -> Derivatives:
        """Bound `derivatives` near an upper bound of the mean, for links that can cross that bound."""
        return derivatives

    def split_dispersion(self, dispersion: float) -> tuple[float, float]:
        """Return the dispersion that a result reports, and the correlation between the trials of one row."""
        return dispersion if self.has_dispersion_parameter else 1.0, 0.0

    def _floor_mean(self, mean: Floats) -> Floats:
        return mean if self.is_additive else np.maximum(mean, MIN_MEAN)

    def _compute_pearson_squares(self, response: ObservedResponse, mean: Floats) -> Floats:
        """Return the squared Pearson residuals at a dispersion of 1."""
        return np.square(response.values - mean) / self.compute_variance(self._floor_mean(mean), response.exposure, 1.0)


def estimate_variance_factor(pearson_squares: Floats) -> float:
    """Return the scale of `pearson_squares` relative to χ²₁: by the upper quartile, or by the mean if that is 0."""
    return float(np.quantile(pearson_squares, 0.75)) / CHI_SQUARE_UPPER_QUARTILE or float(np.mean(pearson_squares))
