"""Prediction intervals for a new response about a fitted mean."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from rhofit.data.validation import parse_exposure, parse_tail_probability
from rhofit.families.base import Family
from rhofit.families.quantiles import compute_additive_quantile
from rhofit.utils.arrays import Floats
from rhofit.utils.threads import apply_elementwise

KNOWN_NOISE_DEGREES_OF_FREEDOM = 1e9  # effectively infinite, because no scale is estimated

NORMAL_SCORES = np.linspace(-5, 5, 101)
"""The normal scores at which the quantiles of a noise distribution are stored."""

# All of these are set by hand.
_MIN_OUTLIER_SCORE = 3.5  # an absolute residual, over the scale, above which a gap separates outliers
_MIN_GAP_RATIO = 1.7  # between consecutive absolute residuals
_PLOTTING_POSITION_OFFSET = 1.5  # empirical quantiles extend to the tail probability 1 / (count + offset)
_NORMAL_PRIOR_ROW_COUNT = 40  # the number of residuals at which empirical and normal quantiles have equal weights


@dataclass(frozen=True)
class PredictiveDistribution:
    """The distribution of a new response given its mean."""

    family: Family  # the variant to which `dispersion` refers
    dispersion: float  # as in the `Family`
    degrees_of_freedom: float  # of the estimate of `dispersion`
    noise_quantiles: Floats = field(default_factory=lambda: np.empty(0))  # of additive noise, unless it is normal
    trial_correlation: float = 0.0  # between the trials of one binomial row
    normal_scores: Floats = field(default_factory=lambda: NORMAL_SCORES)  # the abscissae of `noise_quantiles`

    @property
    def is_dispersion_estimated(self) -> bool:
        return self.family.has_dispersion_parameter or self.dispersion > 1

    def compute_interval(
        self, means: Floats, mean_errors: Floats, exposure: Any, level: float, relative_dispersion: Any = 1.0
    ) -> tuple[Any, Any]:
        """Return the bounds of the equal-tailed prediction interval with the coverage `level`.

        `means` and their standard errors `mean_errors` are per unit of exposure. `relative_dispersion` multiplies the
        dispersion. An estimated dispersion widens the interval as Student's t widens a normal one.
        """
        tail_probability = parse_tail_probability(level)
        exposure = parse_exposure(exposure, is_integer=self.family.has_trials)
        if self.is_dispersion_estimated:
            tail_probability = float(special.ndtr(special.stdtrit(self.degrees_of_freedom, tail_probability)))
        arrays = means, mean_errors, exposure, relative_dispersion
        with np.errstate(all="ignore"):
            low = apply_elementwise(partial(self._compute_quantile, tail_probability), *arrays)
            high = apply_elementwise(partial(self._compute_quantile, 1 - tail_probability), *arrays)
        return low[()], high[()]

    def _compute_quantile(
        self, probability: float, means: Floats, mean_errors: Floats, exposure: Floats, relative_dispersion: Any
    ) -> Floats:
        means, mean_errors, exposure = np.broadcast_arrays(means * exposure, mean_errors * exposure, exposure)

        def interpolate_noise_quantile(score: Floats) -> Floats:
            return np.interp(score, self.normal_scores, self.noise_quantiles) * np.sqrt(relative_dispersion)

        if self.noise_quantiles.size:
            return compute_additive_quantile(probability, means, mean_errors, interpolate_noise_quantile)
        dispersion = self.dispersion * relative_dispersion
        if self.trial_correlation:
            dispersion = dispersion + (np.maximum(exposure, 1) - 1) * self.trial_correlation
        return self.family.compute_quantile(probability, means, exposure, dispersion, mean_errors)


def estimate_noise_quantiles(residuals: Floats, scale: float) -> Floats:
    """Return the empirical quantiles of `residuals` at `NORMAL_SCORES`, shrunk toward those of N(0, scale²).

    Beyond the range of the residuals, the tails are normal. Outliers are included if they continue a heavy tail, and
    excluded if a gap separates them from it.
    """
    magnitudes = np.sort(np.abs(residuals))
    is_gap = (magnitudes[1:] > _MIN_OUTLIER_SCORE * scale) & (magnitudes[1:] > _MIN_GAP_RATIO * magnitudes[:-1])
    gap_indices = np.flatnonzero(is_gap)
    inliers = residuals[np.abs(residuals) <= magnitudes[gap_indices[0] if len(gap_indices) else -1]]
    max_score = -special.ndtri(1 / (len(inliers) + _PLOTTING_POSITION_OFFSET))
    clipped_scores = NORMAL_SCORES.clip(-max_score, max_score)
    empirical_quantiles = np.quantile(inliers, special.ndtr(clipped_scores), method="weibull")
    extrapolated_quantiles = empirical_quantiles + scale * (NORMAL_SCORES - clipped_scores)
    empirical_weight = len(inliers) / (len(inliers) + _NORMAL_PRIOR_ROW_COUNT)
    return empirical_weight * extrapolated_quantiles + (1 - empirical_weight) * scale * NORMAL_SCORES
