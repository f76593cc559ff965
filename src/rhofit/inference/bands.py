"""Pointwise confidence bands of a fitted curve, by a Poisson bootstrap.

Counts are drawn from the fit plus a fraction of its residuals, so that features that the fit smoothed out appear in
a fraction of the replicates. Each replicate repeats the selection. The deviations of the replicates from the fit
therefore include the variance, the bias and the model selection uncertainty.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from rhofit.data.frequency_table import FrequencyTable
from rhofit.models.univariate.cell_fit import CellFit
from rhofit.preprocessing.cells import Cells
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TINY
from rhofit.utils.progress import track_stage
from rhofit.utils.seed import SEED
from rhofit.utils.threads import map_in_threads

# Set by hand; `benchmarks.error_rates` measures the resulting coverage.
BAND_RESIDUAL_FRACTION = 0.7  # the fraction of the residuals that is added to the means of the bootstrap counts
BAND_WIDTH_FACTOR = 1.15  # multiplies the standard errors

# Set by hand.
REPLICATE_COUNT = 24
_SQUARED_DEVIATION_CAP_RANK = 3  # squared deviations are winsorized at a multiple of the third largest
_SQUARED_DEVIATION_CAP_FACTOR = 2  # that multiple
_VARIANCE_FLOOR_DECAY_RATE = 10  # the exponential decay of the variance floor outside the support, per support width
_MAX_UNSMOOTHED_GROUP_COUNT = 50  # with more groups of cells, the residuals are pooled over a moving window
_RESIDUAL_WINDOW_RADIUS = 2  # in groups
_MAX_SMOOTHING_RADIUS = 3  # of the filter on the standard errors, in cells
_CELLS_PER_SMOOTHING_RADIUS = 30  # that radius is at most the number of interior cells divided by this

_BOOTSTRAP_DEGREES_OF_FREEDOM = REPLICATE_COUNT  # of a standard error about a known center

# With Student's 0.975 quantile, 2.06, the band ends at (2.06 × 0.94)² events. That is about −log 0.025 = 3.7, the
# upper confidence limit of a Poisson mean for a count of 0.
_ZERO_COUNT_ROOT_ERROR = 0.94

_MAX_POISSON_MEAN = 1e15  # NumPy cannot sample arbitrarily large means, so the excess is added without noise

type RefitFunction = Callable[[Cells], CellFit]


@dataclass(frozen=True)
class BandStandardErrors:
    """The lower and upper standard errors of the square root of a curve, tabulated at `coordinates`."""

    coordinates: Floats
    lower_errors: Floats
    upper_errors: Floats
    center_roots: Floats = field(default_factory=lambda: np.empty(0))  # √center of the band; empty if it is the curve
    period: float | None = None
    width_factor: float = BAND_WIDTH_FACTOR  # already applied to both errors; it also scales the seasonal errors
    degrees_of_freedom: float = _BOOTSTRAP_DEGREES_OF_FREEDOM

    @classmethod
    def from_zero_counts(cls, exposure: float) -> BandStandardErrors:
        """Return the constant standard errors of a rate for which no event was observed in `exposure`."""
        error = _ZERO_COUNT_ROOT_ERROR / exposure**0.5
        return cls(np.zeros(1), np.full(1, error), np.full(1, error))

    def compute_band(
        self,
        values: Floats,
        x: Floats,
        critical_value: float,
        seasonal_factors: Any = 1.0,
        seasonal_variance: float = 0.0,
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of the band at `x`. They always enclose `values`, the curve at `x`.

        `values` may be a trend times `seasonal_factors`, whose square roots have the variance `seasonal_variance`.
        """

        def interpolate_table(tabulated_values: Floats) -> Floats:
            return np.interp(x, self.coordinates, tabulated_values, period=self.period)

        roots = interpolate_table(self.center_roots) if self.center_roots.size else np.sqrt(values)
        lower_errors, upper_errors = interpolate_table(self.lower_errors), interpolate_table(self.upper_errors)
        if seasonal_variance:
            lower_errors, upper_errors = (
                np.sqrt(seasonal_factors * errors**2 + seasonal_variance * values / seasonal_factors)
                for errors in (lower_errors, upper_errors)
            )
        lower_roots = np.maximum(roots - critical_value * lower_errors, 0)
        upper_roots = roots + critical_value * upper_errors
        return np.minimum(lower_roots**2, values), np.maximum(upper_roots**2, values)

    def compute_critical_value(self, tail_probability: float, dispersion_degrees_of_freedom: float = np.inf) -> float:
        """Return the Student quantile whose upper tail has `tail_probability`.

        Its degrees of freedom combine those of these standard errors with those of an estimated dispersion.
        """
        degrees_of_freedom = 1 / (1 / dispersion_degrees_of_freedom + 1 / self.degrees_of_freedom)
        return float(-special.stdtrit(degrees_of_freedom, tail_probability))


def estimate_band_errors(
    cells: Cells, fit: CellFit | None, refit: RefitFunction, curve_integral: float
) -> BandStandardErrors:
    """Return the bootstrap standard errors of `fit`. `refit` fits each replicate of `cells`.

    `curve_integral` is the integral of the curve over the exposure: the mass of a density, and otherwise the count.
    If `fit` is None, the band is centered on `refit(cells)`, which suits estimates that are less smooth than that.
    """
    center_fit = fit or refit(cells)
    is_rate = cells.exposure_table is not None
    exposures = cells.exposures * (1 if is_rate else cells.scale)
    root_scales = np.sqrt(curve_integral) / np.sqrt(exposures)  # from √mass to √curve
    deviations = _simulate_root_deviations(cells, center_fit, refit)

    # Winsorize, so that a spike in one or two replicates does not appear in the band.
    squares = np.square(deviations)
    reference_squares = np.partition(squares, -_SQUARED_DEVIATION_CAP_RANK, axis=0)[-_SQUARED_DEVIATION_CAP_RANK]
    squares = np.minimum(squares, _SQUARED_DEVIATION_CAP_FACTOR * reference_squares)
    variances = squares.mean(axis=0)
    upper_semivariances = np.mean(squares * (deviations > 0), axis=0)

    # The variance of the overall level is a floor, which applies even where every replicate is zero.
    min_variances = exposures / (4 * cells.total_count * exposures[cells.interior].sum()) / (1 if is_rate else 4)
    lower_bound, upper_bound = cells.lower.location, cells.upper.location
    outside_distances = np.maximum(lower_bound - cells.centers, cells.centers - upper_bound).clip(0)
    min_variances *= np.exp(-_VARIANCE_FLOOR_DECAY_RATE * outside_distances / (upper_bound - lower_bound))

    def compute_one_sided_errors(semivariances: Floats) -> Floats:
        errors = root_scales * np.sqrt(np.maximum(variances / 2 + semivariances, min_variances))
        return _round_errors(BAND_WIDTH_FACTOR * _smooth_errors(errors, cells.interior))

    return BandStandardErrors(
        coordinates=cells.origin + cells.scale * cells.centers,
        lower_errors=compute_one_sided_errors(variances - upper_semivariances),
        upper_errors=compute_one_sided_errors(upper_semivariances),
        center_roots=np.empty(0) if fit else root_scales * np.sqrt(center_fit.masses),
        period=float(np.ptp(cells.edges) * cells.scale) if cells.periodic else None,
    )


def _simulate_root_deviations(cells: Cells, fit: CellFit, refit: RefitFunction) -> Floats:
    """Return √(replicate masses) − √(`fit.masses`), of shape (`REPLICATE_COUNT`, cell count)."""
    means = cells.sum_by_group(fit.masses) * cells.total_count
    # The residual of a single narrow cell is noise that no fit could follow, so adjacent residuals are pooled.
    radius = _RESIDUAL_WINDOW_RADIUS if len(means) > _MAX_UNSMOOTHED_GROUP_COUNT else 0
    observed, expected = (_build_sliding_windows(counts, radius).sum(axis=1) for counts in (cells.group_counts, means))
    means += BAND_RESIDUAL_FRACTION * (observed * (means / (expected + TINY)) - means)
    draws = np.random.default_rng(SEED).poisson(np.minimum(means, _MAX_POISSON_MEAN), (REPLICATE_COUNT, len(means)))
    replicate_counts = draws.astype(float) + np.maximum(means - _MAX_POISSON_MEAN, 0)

    def fit_replicate(counts: Floats) -> Floats:
        masses = refit(_replace_counts(cells, counts)).masses if counts.any() else 0 * fit.masses
        advance_stage(1)
        return np.sqrt(masses * (1 if cells.exposure_table is None else counts.sum() / cells.total_count))

    with track_stage("Computing the band", REPLICATE_COUNT) as advance_stage:
        return np.array(map_in_threads(fit_replicate, list(replicate_counts), max_workers=2)) - np.sqrt(fit.masses)


def _smooth_errors(errors: Floats, interior: slice) -> Floats:
    """Reduce the Monte Carlo noise of `errors[interior]` in place, by a moving median and a moving geometric mean."""
    radius = min((interior.stop - interior.start) // _CELLS_PER_SMOOTHING_RADIUS, _MAX_SMOOTHING_RADIUS)
    medians = np.median(_build_sliding_windows(errors[interior], radius), axis=1)
    errors[interior] = np.exp(_build_sliding_windows(np.log(medians + TINY), radius).mean(axis=1))
    return errors


def _build_sliding_windows(values: Floats, radius: int) -> Floats:
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, radius, mode="edge"), 2 * radius + 1)


def _round_errors(errors: Floats) -> Floats:
    """Round to 4 significant digits. Further digits are noise, and would only enlarge a saved fit."""
    return np.array([float(f"{error:.4g}") for error in errors])


def _replace_counts(cells: Cells, counts: Floats) -> Cells:
    """Return `cells` with one of `counts` for each group. Counts outside the support go to the nearest group in it."""
    edges = cells.edges[cells.group_starts]
    inside_indices = np.flatnonzero((edges[1:] > cells.lower.location) & (edges[:-1] < cells.upper.location))
    counts = np.add.reduceat(counts, np.append(0, inside_indices[1:]))
    low = edges[inside_indices].clip(cells.lower.location)
    high = edges[inside_indices + 1].clip(None, cells.upper.location)
    if cells.has_point_exposure:
        low = high = cells.centers[inside_indices]
    # Empty groups get a tiny positive count, so that the grouping of the cells is unchanged.
    frequencies = FrequencyTable(low, high, np.maximum(counts, ROUNDING_TOLERANCE), counts)
    return replace(
        cells,
        frequencies=frequencies,
        total_count=float(counts.sum()),
        sample_size_override=cells.effective_sample_size,
    )
