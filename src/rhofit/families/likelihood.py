"""The log-likelihood of a regression as a function of the linear predictor.

The predictor is in standard units, in which a typical mean is 1. The `scale` is the family's dispersion.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rhofit.data.response import Response
from rhofit.families.base import Family
from rhofit.families.links import Link
from rhofit.families.observed import ObservedResponse
from rhofit.families.quasi import QuasiFamily
from rhofit.families.units import ResponseUnits
from rhofit.numerics.linear_algebra import compute_dot_product
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TIGHT_TOLERANCE
from rhofit.utils.threads import BLOCK_SIZE, split_into_blocks

# All of these are set by hand.
_PSEUDO_COUNT = 0.3  # added to counts and to failures, so that the link of each is finite
_DIFFERENCE_STEP = 0.1  # of the central differences in the log-scale
_SQUARED_DIFFERENCE_STEP = 0.01
_MAX_LOG_SCALE_STEP = 1.5
_MAX_DISPERSION = 1e3
_IMPOSSIBLE_LOG_DENSITY = -1e100  # finite, as the kernels require


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The likelihood of `response` under a family and a link."""

    response: Response
    family: Family
    link: Link
    units: ResponseUnits

    @property
    def label(self) -> str:
        """For display only."""
        return self.family.label

    @property
    def distribution_key(self) -> Hashable:
        """Equal for likelihoods that differ only in their link or their rows."""
        return self.family

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def non_default_count(self) -> float:
        """The count of `PenaltyItem.NON_DEFAULT_LIKELIHOOD` for selecting this likelihood."""
        return float(self.family.is_overdispersed)

    def compute_terms(self, predictor: Floats, scale: float) -> Floats:
        """Return three rows: each response's log-density, and its score and information with respect to `predictor`."""
        family = self.family
        if isinstance(family, QuasiFamily):
            return self.undispersed_likelihood.compute_terms(predictor, 1.0) / scale
        standard_mean, slope = self.link.compute_smoothed_mean(predictor, True)
        mean = self._scale_mean(standard_mean)
        mean_derivative = self._unit_mean if slope is None else slope * self._unit_mean
        derivatives = family.compute_derivatives(self._observed, mean, scale, mean_derivative)
        if not self.link.is_for_probabilities:
            derivatives = family.damp_derivatives(derivatives, mean, self.response.exposure)
        return np.array([family.compute_log_density(self._observed, mean, scale), *derivatives])

    @cached_property
    def undispersed_likelihood(self) -> Likelihood:
        """The likelihood that a quasi-likelihood divides by its scale. Any other likelihood is its own."""
        return replace(self, family=self.family.get_base_family()) if isinstance(self.family, QuasiFamily) else self

    def compute_fitted_mean(self, predictor: Floats) -> Floats:
        """Return the mean per unit of exposure, for a `predictor` in the caller's units."""
        return self.family.clip_mean(self.link.compute_mean(predictor))

    def select_rows(self, rows: slice | Indices) -> Likelihood:
        return replace(self, response=self.response.select_rows(rows))

    @cached_property
    def _blocks(self) -> list[Likelihood]:
        return [self.select_rows(rows) for rows in split_into_blocks(len(self.response.y))]

    def split_blocks(self) -> list[Likelihood]:
        """Return the likelihood of each block of rows in `split_into_blocks`."""
        return [self] if len(self.response.y) <= BLOCK_SIZE else self._blocks

    def compute_scale_sums(self, predictor: Floats, terms: Floats, weights: Floats, scale: float) -> tuple[float, ...]:
        """Return the statistics for `update_scale`, which are additive over rows, or () if the scale is fixed.

        Here they are the changes in log-likelihood at a slightly smaller and a slightly larger scale.
        """
        if not self.family.has_dispersion_parameter:
            return ()
        mean = self._scale_mean(self.link.compute_smoothed_mean(predictor, True)[0])
        return tuple(
            compute_dot_product(
                weights, self.family.compute_log_density(self._observed, mean, scale * math.exp(step)) - terms[0]
            )
            for step in (-_DIFFERENCE_STEP, _DIFFERENCE_STEP)
        )

    def update_scale(self, scale_sums: Sequence[float], scale: float, parameter_count: float) -> float:
        """Return `scale` after one Newton step in its logarithm, with derivatives by central differences."""
        change_below, change_above = scale_sums
        reml_score = 0.0 if self.family.is_discrete else parameter_count / 2
        score = (change_above - change_below) / (2 * _DIFFERENCE_STEP) + reml_score
        curvature = -(change_above + change_below) / _SQUARED_DIFFERENCE_STEP
        curvature = max(curvature, abs(score) / _MAX_LOG_SCALE_STEP, TIGHT_TOLERANCE)
        return min(max(scale * math.exp(score / curvature), TIGHT_TOLERANCE), _MAX_DISPERSION)

    def compute_reml_correction(self, scale: float, parameter_count: float) -> float:
        """Return the scale-dependent term that integrating out the coefficients adds to the log-likelihood.

        The information of a continuous family is proportional to 1 / scale.
        """
        return 0.0 if self.family.is_discrete else parameter_count / 2 * math.log(scale)

    def adapt_to_size(self, parameter_count: float, sample_size: float) -> Likelihood:
        """Return the likelihood with the smoothing that suits a fit of this size. Only additive noise is smoothed."""
        return self

    def compute_initial_values(self, predictor: Floats) -> tuple[float, float]:
        """Return the shift of `predictor` and the scale from which Newton's method starts."""
        return 0.0, self.family.initial_dispersion

    @cached_property
    def saturated_predictor(self) -> Floats:
        """The predictor of the saturated model, which reproduces each response up to a pseudo-count."""
        y = self.response.y + _PSEUDO_COUNT * self.family.is_discrete
        exposure = self.response.exposure + 2 * _PSEUDO_COUNT * self.family.has_trials
        return self.link.compute_predictor(y / (exposure * self.units.scale))

    @cached_property
    def outlier_log_density(self) -> Floats:
        """The log-density of each response as an outlier. A quasi-likelihood is no density, and has no outliers."""
        if isinstance(self.family, QuasiFamily):
            return np.full(len(self.response.y), _IMPOSSIBLE_LOG_DENSITY)
        return self.family.compute_outlier_log_density(self._observed, self._unit_mean)

    def _scale_mean(self, standard_mean: Floats) -> Floats:
        return self.family.clip_to_interior(standard_mean * self._unit_mean, self.response.exposure)

    @cached_property
    def _observed(self) -> ObservedResponse:
        return ObservedResponse(self.response.y, self.response.exposure)

    @cached_property
    def _unit_mean(self) -> Floats:
        """Each row's expected response at a standard mean of 1."""
        return self.response.exposure * self.units.scale
