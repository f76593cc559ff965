"""The regression likelihood of a real response that is its mean plus noise from a tabulated distribution."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rhofit.data.response import Response
from rhofit.families.gaussian import GAUSSIAN
from rhofit.families.likelihood import Likelihood
from rhofit.families.links import Link
from rhofit.families.noise_tables import (
    NORMAL_NOISE,
    PILOT_NOISE,
    NoiseDistribution,
    NoiseShape,
    NoiseTable,
    look_up_terms,
)
from rhofit.families.units import ResponseUnits
from rhofit.numerics.resolution import detect_resolution
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_kernel
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, SQUARE_SAFE_TINY, TIGHT_TOLERANCE

# All of these are set by hand.
_OUTLIER_SCALE_FACTOR = 1.5  # the scale of the outliers' Cauchy distribution over the responses' interquartile range
_DEFAULT_OUTLIER_SCALE = 2.0  # if that range is 0
_SATURATED_MEAN_RANGE = (0.02, 0.98)  # keeps the link finite; the upper bound applies only to probabilities
_BOUNDED_SCALE_INFLATION = 1.2  # on the initial scale, since rows that start beyond a boundary would become outliers
_MIN_RESIDUAL_FRACTION, _MAX_PARAMETER_FRACTION = 0.15, 0.85  # of the rows, in the REML correction
_MIN_CURVATURE_FRACTION = 0.125  # of the residual degrees of freedom, in the fallback step of the scale
_MAX_LOG_SCALE_INCREASE = 1.0  # in one step
_MAX_SMOOTH_LOG_SCALE_DECREASE, _MAX_NONSMOOTH_LOG_SCALE_DECREASE = 3, 0.4
_MIN_TIE_FRACTION = 0.1  # with fewer ties, the responses count as continuous
MIN_ATOM_FRACTION = 0.25  # a value that this fraction of the rows have is an atom
RESOLUTION_TOLERANCE, _MIN_RESOLUTION_MATCH_FRACTION = 1e-3, 0.9


@dataclass(frozen=True, eq=False)
class AdditiveLikelihood(Likelihood):
    """Here `scale` is that of the noise. Every field but `response` and the log-densities is in standard units."""

    y: Floats
    contamination_log_density: Floats
    resolution: float  # the density of recorded values cannot exceed 1 / resolution
    noise: NoiseDistribution
    table: NoiseTable
    fixed_scale: float = 0.0  # the scale of a known noise; 0 if the scale is estimated
    noise_median: float = 0.0  # the median of a known noise

    @classmethod
    def from_response(cls, response: Response, link: Link, units: ResponseUnits) -> AdditiveLikelihood:
        """Return the likelihood with `PILOT_NOISE`, and a Cauchy distribution about the median for outliers."""
        with np.errstate(over="ignore"):
            y = ((response.y - units.center * response.exposure) / units.scale).clip(-1e100, 1e100)
        lower_quartile, median, upper_quartile = _compute_quartiles(y)
        outlier_scale = _OUTLIER_SCALE_FACTOR * (upper_quartile - lower_quartile) or _DEFAULT_OUTLIER_SCALE
        log_normalizer = math.log(math.pi * outlier_scale * units.scale)
        outlier_log_density = -np.log1p(np.square((y - median) / outlier_scale)) - log_normalizer
        resolution = max(_estimate_tie_width(y), _compute_rounding_error(units))
        table = PILOT_NOISE.build_table(0.0)
        return cls(response, GAUSSIAN, link, units, y, outlier_log_density, resolution, PILOT_NOISE, table)

    def replace_noise(self, noise: NoiseDistribution) -> AdditiveLikelihood:
        """Return a copy with this `noise`. Its `table` is stale until `adapt_to_size` is called."""
        return replace(self, noise=noise)

    def fix_noise(self, noise: NoiseDistribution, median: float, scale: float) -> AdditiveLikelihood:
        """As `replace_noise`, for a known noise whose `median` and `scale` are in the caller's units."""
        return replace(self, noise=noise, fixed_scale=scale / self.units.scale, noise_median=median / self.units.scale)

    def adapt_to_size(self, parameter_count: float, sample_size: float) -> AdditiveLikelihood:
        table = self.noise.select_table(parameter_count, sample_size)
        return self if table is self.table else replace(self, table=table)

    @property
    def label(self) -> str:
        return f"{self.noise.label} noise"

    @property
    def distribution_key(self) -> Hashable:
        return self.noise

    @property
    def is_least_squares(self) -> bool:
        return self.noise is NORMAL_NOISE

    @property
    def non_default_count(self) -> float:
        return float(self.noise is not NORMAL_NOISE and not self.fixed_scale)

    @property
    def outlier_log_density(self) -> Floats:
        return self.contamination_log_density

    @property
    def has_additive_intercept(self) -> bool:
        """Whether a change of the intercept shifts every residual equally."""
        return self.link.is_identity and not self.response.has_exposure

    @property
    def rounding_error(self) -> float:
        """The floating-point error of a response, which is the least `resolution`."""
        return _compute_rounding_error(self.units)

    def is_scale_floored(self, scale: float) -> bool:
        """Return whether ties among the responses, and not the residuals, determine `scale`."""
        return self.resolution > self.rounding_error and scale <= self._floor_scale(0.0) * (1 + TIGHT_TOLERANCE)

    @cached_property
    def saturated_predictor(self) -> Floats:
        rates = (self.y - self.noise_median) / self.response.exposure
        if self.link.is_identity:
            return rates
        min_mean, max_probability = _SATURATED_MEAN_RANGE
        return self.link.compute_predictor(
            rates.clip(min_mean, max_probability if self.link.is_for_probabilities else None)
        )

    def compute_terms(self, predictor: Floats, scale: float) -> Floats:
        means, slope = self.link.compute_smoothed_mean(predictor, False)
        terms = look_up_terms(self.table.values, self._subtract_means(means), scale, self.units.scale)
        if self.response.has_exposure:
            terms[1:] *= self.response.exposure
            terms[2] *= self.response.exposure
        if slope is not None:
            terms[1] *= slope
            terms[2] *= slope * slope
        return terms

    def compute_residuals(self, predictor: Floats) -> Floats:
        return self._subtract_means(self.link.compute_smoothed_mean(predictor, False)[0])

    def compute_mean_slopes(self, predictor: Floats) -> Floats:
        """Return the derivative of each row's expected response with respect to `predictor`."""
        link_slopes = self.link.compute_smoothed_mean(predictor, False)[1]
        return self.response.exposure * (1 if link_slopes is None else link_slopes)

    def compute_initial_values(self, predictor: Floats) -> tuple[float, float]:
        """Match the median and the interquartile range of the noise to those of the residuals."""
        lower_quartile, median, upper_quartile = _compute_quartiles(self.compute_residuals(predictor))
        noise_lower_quartile, noise_median, noise_upper_quartile = self.table.quartiles
        may_be_bounded = self.noise.kind in (NoiseShape.LIGHT_TAILED, NoiseShape.SKEWED)
        inflated_range = (_BOUNDED_SCALE_INFLATION if may_be_bounded else 1.0) * (upper_quartile - lower_quartile)
        scale = self.fixed_scale or self._floor_scale(inflated_range / (noise_upper_quartile - noise_lower_quartile))
        return (median - scale * noise_median) * self.has_additive_intercept, scale

    def select_rows(self, rows: slice | Indices) -> AdditiveLikelihood:
        return replace(
            self,
            response=self.response.select_rows(rows),
            y=self.y[rows],
            contamination_log_density=self.contamination_log_density[rows],
        )

    def compute_scale_sums(self, predictor: Floats, terms: Floats, weights: Floats, scale: float) -> tuple[float, ...]:
        """Return the output of `_sum_scale_terms`, or () if the scale is fixed."""
        if self.fixed_scale:
            return ()
        means, slope = self.link.compute_smoothed_mean(predictor, False)
        # `terms` are derivatives with respect to the predictor, so convert the residuals to its scale.
        residuals = self._subtract_means(means)
        if slope is not None:
            residuals = residuals / np.maximum(slope, SQUARE_SAFE_TINY)
        if self.response.has_exposure:
            residuals = residuals / self.response.exposure
        return _sum_scale_terms(residuals, terms, weights)

    def update_scale(self, scale_sums: Sequence[float], scale: float, parameter_count: float) -> float:
        """Return `scale` after one Newton step for the equation Σ residual × score = degrees of freedom.

        The step is taken on the logarithms of both sides, which is exact if the score is a power of the residual.
        """
        weight_sum, score_sum, curvature_sum = scale_sums
        degrees_of_freedom = max(weight_sum - parameter_count, _MIN_RESIDUAL_FRACTION * weight_sum)
        if score_sum > TIGHT_TOLERANCE * degrees_of_freedom:
            step = math.log(score_sum / degrees_of_freedom) * score_sum / (score_sum + curvature_sum)
        else:
            curvature = abs(score_sum) + curvature_sum + degrees_of_freedom * _MIN_CURVATURE_FRACTION
            step = (score_sum - degrees_of_freedom) / curvature
        is_smooth = self.noise.kind is NoiseShape.SMOOTH
        max_decrease = _MAX_SMOOTH_LOG_SCALE_DECREASE if is_smooth else _MAX_NONSMOOTH_LOG_SCALE_DECREASE
        return self._floor_scale(scale * math.exp(min(max(step, -max_decrease), _MAX_LOG_SCALE_INCREASE)))

    def compute_reml_correction(self, scale: float, parameter_count: float) -> float:
        return min(parameter_count, _MAX_PARAMETER_FRACTION * len(self.y)) * math.log(scale)

    def _floor_scale(self, scale: float) -> float:
        return max(scale, self.resolution * self.table.max_density)

    def _subtract_means(self, means: Floats) -> Floats:
        residuals = self.y - (means * self.response.exposure if self.response.has_exposure else means)
        return residuals - self.noise_median if self.noise_median else residuals


@compile_kernel
def _sum_scale_terms(residuals: Floats, terms: Floats, weights: Floats) -> tuple[float, float, float]:
    """Return the weighted sums of 1, of residual × score, and of residual² × curvature."""
    weight_sum, score_sum, curvature_sum = TIGHT_TOLERANCE, 0.0, 0.0
    for i in range(len(weights)):
        weighted_residual = weights[i] * residuals[i]
        weight_sum += weights[i]
        score_sum += weighted_residual * terms[1, i]
        curvature_sum += weighted_residual * (residuals[i] * terms[2, i])
    return weight_sum, score_sum, curvature_sum


def _compute_rounding_error(units: ResponseUnits) -> float:
    return ROUNDING_TOLERANCE * (1 + abs(units.center) / units.scale)


def _compute_quartiles(values: Floats) -> tuple[float, float, float]:
    sorted_values, last_index = np.sort(values), len(values) - 1
    median = (sorted_values[last_index // 2] + sorted_values[(last_index + 1) // 2]) / 2
    return sorted_values[last_index // 4], median, sorted_values[last_index - last_index // 4]


def _estimate_tie_width(y: Floats) -> float:
    """Return the width of the interval that a tied response represents, or 0 if ties are rare.

    It bounds the scale from below. Otherwise a narrow distribution on one repeated value would dominate every fit.
    """
    sorted_values = np.sort(y)
    gaps = np.diff(sorted_values)
    is_tied = gaps <= TIGHT_TOLERANCE
    if is_tied.sum() <= _MIN_TIE_FRACTION * len(y) or is_tied.all():
        return 0.0
    resolution = detect_resolution(
        gaps[~is_tied], tolerance=RESOLUTION_TOLERANCE, min_match_fraction=_MIN_RESOLUTION_MATCH_FRACTION
    )
    group_bounds = np.flatnonzero(np.concatenate([[True], ~is_tied, [True]]))
    mode_start, mode_stop = group_bounds[np.argmax(np.diff(group_bounds)) :][:2]
    if mode_stop - mode_start < MIN_ATOM_FRACTION * len(y):
        return resolution
    # The mode is an atom, whose width is taken from the other values.
    other_values = np.append(sorted_values[:mode_start], sorted_values[mode_stop:])
    lower_quartile, median, upper_quartile = _compute_quartiles(other_values)
    interquartile_range = upper_quartile - lower_quartile
    half_width = min(interquartile_range, max(abs(median - sorted_values[mode_start]), interquartile_range / 4))
    return max(resolution, 2 * half_width)
