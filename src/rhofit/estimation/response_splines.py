"""The spline average of the responses of a series, with weights from a smooth estimate of their local scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rhofit.families.links import IDENTITY, LOG, Link
from rhofit.families.noise_model import NoiseModel
from rhofit.models.univariate.spline_average import SplineAverage, SplineAxes, fit_spline_average
from rhofit.preprocessing.series import Series
from rhofit.utils.arrays import Floats, Mask
from rhofit.utils.deferred import Deferred
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TINY

# `benchmarks.calibrate_smooth` measures the alternatives to these.
MIN_RELATIVE_SCALE = 0.3  # of the noise, over its mean
WINSORIZING_FACTOR = 1.2  # residuals are winsorized at this times n^¼ standard deviations: 4.5 for n = 200

# Set by hand.
_PILOT_SHRINKAGE = 0.1  # a pilot mean stays this fraction of the overall mean's distance away from a bound
_PILOT_ITERATION_COUNT = 2
_MIN_RESIDUAL_FRACTION = 0.2


@dataclass(frozen=True)
class BinnedResponses:
    """The inliers of a series per unit of exposure, divided by `unit`, and their reduction to the bins of `axes`."""

    series: Series
    outlier_mask: Mask
    noise_model: NoiseModel

    @cached_property
    def series_sums(self) -> Floats:
        """The weighted row count, exposure, response and absolute response in each bin of `series`."""

        def compute_terms(rows: slice) -> Floats:
            y = self.series.y[rows]
            return self.apply_weights(np.array([np.ones(len(y)), self.series.exposure[rows], y, np.abs(y)]), rows)

        return self.series.sum_by_bin(compute_terms)

    @cached_property
    def overall_mean(self) -> float:
        return float(self.series_sums[2].sum() / self.series_sums[1].sum())

    @cached_property
    def unit(self) -> float:
        mean_magnitude = float(self.series_sums[3].sum() / self.series_sums[1].sum())
        return 1.0 if self.noise_model.family.has_trials or not mean_magnitude else mean_magnitude

    @property
    def is_constant(self) -> bool:
        chunks = (self.get_values(rows)[~self.outlier_mask[rows]] for rows in self.series.iterate_chunks())
        return all(np.all(np.abs(chunk - self.overall_mean / self.unit) < ROUNDING_TOLERANCE) for chunk in chunks)

    @cached_property
    def axes(self) -> SplineAxes:
        return SplineAxes.from_values(self.series.bin_coordinates, self.series_sums[0] + ROUNDING_TOLERANCE)

    @cached_property
    def row_count(self) -> float:
        return float(self.series_sums[0].sum())

    def get_values(self, rows: slice) -> Floats:
        """Return the responses at `rows`, with 0 for the outliers, whose squares could overflow."""
        values = self.series.y[rows] / self.unit
        values[self.outlier_mask[rows]] = 0
        return values / self.series.exposure[rows] if self.has_exposure else values

    def apply_weights(self, terms: Floats, rows: slice) -> Floats:
        """Multiply `terms` in place by the weights of `rows`, which are 0 for the outliers."""
        terms[..., np.flatnonzero(self.outlier_mask[rows])] = 0
        return np.multiply(terms, self.series.weights[rows], out=terms) if self.has_weights else terms

    @cached_property
    def has_exposure(self) -> bool:
        return bool(np.any(self.series.exposure != 1))

    @cached_property
    def has_weights(self) -> bool:
        return bool(np.any(self.series.weights != 1))

    def compute_exposure_scales(self, rows: slice) -> Floats | float:
        """Return the standard deviation of each response per unit of exposure, over that at an exposure of 1."""
        if not self.has_exposure:
            return 1.0
        exposure = np.append(self.series.exposure[rows], 1.0)
        variances = self.noise_model.compute_variance(abs(self.overall_mean) * exposure, exposure)
        return (np.sqrt(variances / variances[-1]) / exposure)[:-1]

    def sum_by_bin(self, center: Floats, transform: Callable[[Floats, Floats | float, slice], list[Floats]]) -> Floats:
        """Sum each of the terms `transform(residuals, exposure_scales, rows)` over the inliers of each bin.

        The residuals are about `center`, a curve on the grid, and are divided by their exposure scales.
        """
        series, get_center = self.series, self.expand_to_rows(center)

        def compute_terms(rows: slice) -> Floats:
            scales = self.compute_exposure_scales(rows)
            residuals = (self.get_values(rows) - get_center(rows)) / scales
            return self.apply_weights(np.array(transform(residuals, scales, rows)), rows)

        return self.axes.sum_by_bin(series.sum_by_bin(compute_terms))

    def expand_to_rows(self, grid_values: Floats) -> Callable[[slice], Floats]:
        bin_values = np.interp(self.series.bin_coordinates, self.axes.grid, grid_values)
        return lambda rows: self.series.expand_to_slice(bin_values, rows)

    def fit_splines(
        self, means: Floats, precisions: Floats, pilot: Floats, links: Sequence[Link], is_pilot: bool = True
    ) -> SplineAverage:
        """Fit the bins' `means`, linearized at the curve `pilot` on the grid. A pilot fit uses only one axis."""
        precisions, pilot = precisions / self.series.variance_inflation, pilot[self.axes.bin_indices]
        return fit_spline_average(self.axes, means, precisions, pilot, links, self.row_count, 1 if is_pilot else None)

    def move_from_bounds(self, values: Floats) -> Floats:
        """Return `values` strictly inside the range of the log link, or of the logit link for probabilities."""
        center = self.overall_mean / self.unit
        high = 1 - _PILOT_SHRINKAGE * (1 - center) if self.noise_model.family.has_trials else None
        return values.clip(_PILOT_SHRINKAGE * center, high)


@dataclass(frozen=True)
class ResponseSplines:
    """`average` and `variances` are in the unit of `responses`."""

    responses: BinnedResponses
    average: SplineAverage
    variances: Floats  # of a response at an exposure of 1, on the grid
    error_factor: float = 1.0  # the standard deviation of the responses over that of the winsorized ones

    @property
    def grid(self) -> Floats:
        return self.average.grid

    def evaluate_at(self, x: Floats) -> Floats:
        return self.responses.unit * np.interp(x, self.grid, self.average.values)

    def defer_standard_errors(self, is_derivative: bool = False) -> Deferred[Floats]:
        """Return the standard errors on `grid` of the mean or of its derivative, to be computed on first use."""
        factor = self.responses.unit * self.error_factor
        return Deferred(partial(self.average.compute_standard_errors, factor, is_derivative))


def fit_response_splines(responses: BinnedResponses, links: Sequence[Link]) -> ResponseSplines:
    """Fit `responses`, which must not be constant in x or y. Of `links`, the identity is first.

    If the noise model has no estimated dispersion, it gives the variances. Otherwise it gives only their dependence on
    the exposure, so that the fit depends neither on the family nor on the unit of the responses.
    """

    def compute_terms(residuals: Floats, scales: Floats | float, rows: slice) -> list[Floats]:
        differences = np.diff(np.where(responses.outlier_mask[rows], 0, residuals), append=residuals[-2])
        return [residuals / scales, np.ones(len(residuals)) / scales**2, differences**2 / 2]

    center, at_bins = responses.overall_mean / responses.unit, responses.axes.bin_indices
    pilot = np.full(len(responses.axes.grid), center)
    sums, weights, squared_differences = responses.sum_by_bin(pilot, compute_terms)
    means = center + sums / (weights + TINY)
    if responses.noise_model.is_dispersion_estimated:
        # Adjacent rows give the variance for the pilot, since the signal would inflate that about a constant.
        variance = squared_differences.sum() / responses.row_count + ROUNDING_TOLERANCE**2
        pilot_fit = responses.fit_splines(means, weights / variance, pilot, [IDENTITY])
        return _fit_with_local_scale(responses, means, weights, pilot_fit, links)
    for is_pilot in [True] * _PILOT_ITERATION_COUNT + [False]:
        variances = responses.noise_model.compute_variance(responses.unit * pilot, np.ones(len(pilot)))
        variances /= responses.unit**2
        precisions = weights / variances[at_bins]
        average = responses.fit_splines(means, precisions, pilot, links[-1:] if is_pilot else links, is_pilot)
        pilot = responses.move_from_bounds(average.values)
    return ResponseSplines(responses, average, variances)


def _fit_with_local_scale(
    responses: BinnedResponses, means: Floats, weights: Floats, pilot_fit: SplineAverage, links: Sequence[Link]
) -> ResponseSplines:
    """Weight the bins by the local scale, and winsorize the residuals, which lowers the variance under a long tail."""
    pilot, scales = pilot_fit.values, _estimate_local_scale(responses, pilot_fit.values)
    get_scale, limit = responses.expand_to_rows(scales), WINSORIZING_FACTOR * responses.row_count**0.25

    def compute_terms(residuals: Floats, exposure_scales: Floats | float, rows: slice) -> list[Floats]:
        standardized = residuals / get_scale(rows)
        winsorized = standardized.clip(-limit, limit)
        return [(standardized - winsorized) / exposure_scales, winsorized**2]

    excesses, squares = responses.sum_by_bin(pilot, compute_terms)
    bin_scales = scales[responses.axes.bin_indices]
    # The mean that winsorizing removes is restored in proportion to the scale.
    means = means + bin_scales * (excesses.sum() / weights.sum() - excesses / (weights + TINY))
    winsorized_variance = float(squares.sum()) / responses.row_count + ROUNDING_TOLERANCE
    residual_fraction = max(1 - (pilot_fit.dimension + 1) / responses.row_count, _MIN_RESIDUAL_FRACTION)
    precisions = weights / bin_scales**2 * (residual_fraction / winsorized_variance)
    pilot = responses.move_from_bounds(pilot) if len(links) > 1 else pilot
    average = responses.fit_splines(means, precisions, pilot, links, is_pilot=False)
    return ResponseSplines(responses, average, scales**2 / residual_fraction, max(winsorized_variance**-0.5, 1.0))


def _estimate_local_scale(responses: BinnedResponses, pilot: Floats) -> Floats:
    """Return the standard deviation about `pilot` on the grid. Its shape is that of the mean absolute residual."""
    row_count, at_bins = responses.row_count, responses.axes.bin_indices
    counts = responses.axes.sum_by_bin(responses.series_sums[0])
    magnitudes, squares = responses.sum_by_bin(pilot, lambda residuals, *_: [np.abs(residuals), residuals**2])
    mean_magnitude = magnitudes.sum() / row_count + ROUNDING_TOLERANCE
    magnitudes, squares = magnitudes / mean_magnitude, squares / mean_magnitude**2
    shape = np.ones(len(pilot))
    for _ in range(_PILOT_ITERATION_COUNT):
        squared_error = float(np.sum(squares / shape[at_bins] ** 2 - 2 * magnitudes / shape[at_bins] + counts))
        precisions = counts / shape[at_bins] ** 2 * (row_count / max(squared_error, 1.0))
        fit = responses.fit_splines(magnitudes / (counts + TINY), precisions, shape, [LOG])
        shape = fit.values.clip(MIN_RELATIVE_SCALE)
    return shape * (mean_magnitude * np.sqrt(np.sum(squares / shape[at_bins] ** 2) / row_count) + ROUNDING_TOLERANCE)
