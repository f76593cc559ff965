"""Successes among a known number of trials: binomial, quasi-binomial and beta-binomial."""

from typing import Any, ClassVar

import numpy as np
from scipy import special
lazy from scipy import stats

from rhofit.data.validation import validate_rows
from rhofit.families.base import Derivatives, Family
from rhofit.families.links import LOGIT
from rhofit.families.observed import ObservedResponse
from rhofit.families.quantiles import refine_integer_quantile
from rhofit.families.quasi import QuasiFamily
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, SQUARE_SAFE_TINY, TINY
from rhofit.utils.errors import Option

# All of these are set by hand.
_MIN_DAMPED_FAILURE_PROBABILITY = 1e-3
_MIN_EXCESS_VARIANCE = 0.05  # relative to the binomial variance; a smaller excess does not widen a quantile
_MIN_BETA_SIZE = 0.05  # a + b
_FAILURE_FLOOR_RANGE = (0.04, 0.3)  # the quasi-binomial floors the failure probability at 1 / trials, within this range
_MAX_TRIAL_CORRELATION = 0.999
_BINOMIAL_PROBABILITY_MARGIN, _BETA_BINOMIAL_PROBABILITY_MARGIN = 1e-14, 1e-10


class TrialsFamily(Family):
    """The exposure is the number of trials, and the mean per unit of exposure is the probability of success."""

    name = "binomial"
    is_discrete = True
    has_trials = True
    mean_range = (0.0, 1.0)
    default_link = LOGIT
    ridge_penalty = 0.04
    probability_margin: ClassVar[float]  # the distance from 0 and 1 that `clip_to_interior` keeps

    def compute_variance_factor(self, trials: Any, dispersion: Any) -> Any:
        """Return the variance over the binomial variance."""
        return 1.0

    def compute_quantile(
        self, probability: float, mean: Floats, exposure: Any, dispersion: Any, mean_error: Any = 0.0
    ) -> Floats:
        """Widen the binomial quantile to that of a beta distribution of equal variance, if the excess is above 5 %."""
        trials = np.maximum(exposure, 1)
        success = (mean / trials).clip(ROUNDING_TOLERANCE, 1 - ROUNDING_TOLERANCE)
        excess = self.compute_variance_factor(trials, dispersion) - 1
        excess = excess + mean_error**2 / (trials * success * (1 - success))
        size = np.maximum(trials / (1 + excess) - 1, _MIN_BETA_SIZE)
        beta_quantile = trials * special.betaincinv(success * size, (1 - success) * size, probability)
        exact = refine_integer_quantile(beta_quantile, probability, lambda k: _compute_binomial_cdf(k, trials, success))
        widened = (np.minimum if probability < 0.5 else np.maximum)(exact, np.round(beta_quantile))
        return np.where((excess > _MIN_EXCESS_VARIANCE) & (trials > 1), widened, exact) * (exposure > 0)

    def validate_response(self, values: Floats, exposure: Floats) -> None:
        super().validate_response(values, exposure)
        validate_rows(exposure % 1 != 0, "exposure", "fractional values", "it holds the numbers of trials")
        validate_rows(
            values > exposure, "y", "values above the number of trials", t"pass the trials as {Option('exposure')}"
        )

    def compute_outlier_log_density(self, response: ObservedResponse, typical_mean: Floats) -> Floats:
        return -np.log1p(response.exposure)

    def clip_to_interior(self, mean: Floats, exposure: Floats) -> Floats:
        clipped = (mean / exposure).clip(self.probability_margin, 1 - self.probability_margin)
        return np.multiply(clipped, exposure, out=clipped)


class Binomial(TrialsFamily):
    """The variance is mean × (1 − mean / trials). The dispersion is ignored."""

    label = "binomial"
    has_dispersion_parameter = False
    has_risk_bound = True
    probability_margin = _BINOMIAL_PROBABILITY_MARGIN

    def compute_log_density(self, response: ObservedResponse, mean: Floats, dispersion: float) -> Floats:
        success = mean / response.exposure
        log_density = response.log_binomial_coefficients + response.values * np.log(success)
        return log_density + response.failures * np.log1p(-success)

    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        return mean * (1 - mean / exposure)

    def build_distribution(self, mean: Any, exposure: Any, dispersion: Any) -> Any:
        return stats.binom(exposure, _compute_success_probability(mean, exposure))

    def compute_cdf(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        trials = response.exposure
        return _compute_binomial_cdf(response.values, trials, _compute_success_probability(mean, trials))

    def compute_upper_tail(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        counts, trials = response.values, response.exposure
        return special.betainc(
            counts + SQUARE_SAFE_TINY, trials - counts + 1, _compute_success_probability(mean, trials)
        )

    def get_quasi_family(self) -> Family:
        return QUASI_BINOMIAL

    def get_pilot_family(self, exposure: Floats) -> Family:
        """Single trials cannot be overdispersed."""
        return BETA_BINOMIAL if exposure.max() > 1 else self

    def damp_derivatives(self, derivatives: Derivatives, mean: Floats, exposure: Floats) -> Derivatives:
        damping = np.minimum((1 - mean / exposure) / _MIN_DAMPED_FAILURE_PROBABILITY, 1)
        return Derivatives(derivatives.score * damping, derivatives.information * damping)


class QuasiBinomial(QuasiFamily, Binomial):
    """The variance is dispersion × mean × (1 − mean / trials), with a floor on the last factor.

    Mean curves are fitted by a weighted Poisson likelihood, in which one failure among few trials would otherwise
    have too much weight.
    """

    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        return dispersion * mean * np.maximum(1 - mean / exposure, np.clip(1 / exposure, *_FAILURE_FLOOR_RANGE))

    def compute_variance_factor(self, trials: Any, dispersion: Any) -> Any:
        return dispersion

    def get_base_family(self) -> Family:
        return BINOMIAL


class BetaBinomial(TrialsFamily):
    """The probability of success follows Beta(a, b), and the dispersion is 1 / (a + b)."""

    label = "overdispersed binomial"
    is_overdispersed = True
    initial_dispersion = 0.1
    probability_margin = _BETA_BINOMIAL_PROBABILITY_MARGIN

    def compute_log_density(self, response: ObservedResponse, mean: Floats, dispersion: float) -> Floats:
        counts, trials = response.values, response.exposure
        a, b = _compute_beta_shapes(mean, trials, dispersion)
        log_numerator = response.log_binomial_coefficients + special.betaln(counts + a, response.failures + b)
        return log_numerator - special.betaln(a, b)

    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        return BINOMIAL.compute_variance(mean, exposure, 1.0) * self.compute_variance_factor(exposure, dispersion)

    def compute_variance_factor(self, trials: Any, dispersion: Any) -> Any:
        return 1 + (trials - 1) * dispersion / (1 + dispersion)

    def build_distribution(self, mean: Any, exposure: Any, dispersion: Any) -> Any:
        return stats.betabinom(exposure, *_compute_beta_shapes(mean, exposure, dispersion))

    def compute_derivatives(
        self, response: ObservedResponse, mean: Floats, dispersion: float, mean_derivative: Any = 1.0
    ) -> Derivatives:
        """The score is exact. The information is the quasi-likelihood's, since the exact one is a sum over trials."""
        counts, trials = response.values, response.exposure
        a, b = _compute_beta_shapes(mean, trials, dispersion)
        score = special.digamma(counts + a) - special.digamma(a) - special.digamma(response.failures + b)
        score = (score + special.digamma(b)) * mean_derivative / (trials * dispersion)
        return Derivatives(score, mean_derivative**2 / self.compute_variance(mean, trials, dispersion))

    def compute_tail_probability(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        """Approximate by the quasi-binomial of equal variance, since the exact tail is a sum over trials."""
        variance_factor = self.compute_variance_factor(response.exposure, dispersion)
        return QUASI_BINOMIAL.compute_tail_probability(response, mean, variance_factor)

    def estimate_dispersion(
        self, response: ObservedResponse, mean: Floats, variance_ratio: Any = 1.0, initial_dispersion: float = 1.0
    ) -> float:
        binomial_variance = BINOMIAL.compute_variance(mean, response.exposure, 1.0)
        excess = np.sum(np.square(response.values - mean) / variance_ratio - binomial_variance)
        correlation = min(float(excess / np.sum(binomial_variance * (response.exposure - 1))), _MAX_TRIAL_CORRELATION)
        return max(correlation / (1 - correlation), self.min_dispersion)

    def format_description(self, dispersion: float) -> str:
        return "binomial counts, overdispersed"

    def split_dispersion(self, dispersion: float) -> tuple[float, float]:
        return 1.0, dispersion / (1 + dispersion)


def _compute_success_probability(mean: Floats, trials: Any) -> Floats:
    return np.minimum(mean / (np.maximum(trials, TINY)), 1)


def _compute_binomial_cdf(counts: Floats, trials: Any, success: Floats) -> Floats:
    return np.where(counts < trials, special.betainc(trials - counts, counts + 1, 1 - success), 1)


def _compute_beta_shapes(mean: Floats, trials: Any, dispersion: Any) -> tuple[Floats, Floats]:
    success = mean / trials
    return success / dispersion, (1 - success) / dispersion


BINOMIAL, QUASI_BINOMIAL, BETA_BINOMIAL = Binomial(), QuasiBinomial(), BetaBinomial()
