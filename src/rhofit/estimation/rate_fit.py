"""A selected rate or mean curve on cells, and its conversion to a `Curve`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rhofit.inference import bands
from rhofit.inference.bands import BandStandardErrors, RefitFunction
from rhofit.inference.changes import find_changes
from rhofit.models.univariate.cell_fit import CellCandidate, CellFit
from rhofit.models.univariate.curve import Curve
from rhofit.models.univariate.interpolation import interpolate_cell_fit
from rhofit.models.univariate.seasons import (
    Season,
    evaluate_with_seasons,
    multiply_by_seasons,
)
from rhofit.preprocessing.cells import Cells
from rhofit.selection.select import SelectionRecord
from rhofit.utils.arrays import Floats
from rhofit.utils.deferred import Deferred

_MIN_RELATIVE_BIN_EXPOSURE = 0.1  # of the largest; a reference bin with no more is plotted as 0. Set by hand.
_LOG_ZERO = -1e4  # finite, and its exponential underflows to 0


@dataclass(frozen=True)
class RateFit:
    """The output of `fit_rate`."""

    cells: Cells
    selection: SelectionRecord[CellFit]
    refit: RefitFunction  # selects the fit to each bootstrap replicate of the band
    is_refit_result: bool = True  # whether `selection` used the same procedure as `refit`
    candidates: Sequence[CellCandidate] = ()
    seasons: tuple[Season, ...] = ()  # factors of the candidate, which the exposure of `cells` includes
    unseasoned_cells: Cells | None = None  # `cells` without the seasonal factors

    @property
    def candidate(self) -> CellCandidate:
        return self.selection.selected

    @property
    def log_likelihood_penalty(self) -> float:
        """The penalty of the selected candidate, on the log-likelihood scale."""
        table = self.selection.table
        return 4 * self.cells.total_count * float(table.penalties[table.selected_index])

    def defer_band_errors(self, factor: float = 1.0) -> Deferred[BandStandardErrors]:
        """Return the band's standard errors for the rate multiplied by `factor`, to be computed on first use."""
        center = self.candidate.fit if self.is_refit_result else None
        total_mass = factor * self.cells.total_count
        return Deferred(partial(bands.estimate_band_errors, replace(self.cells), center, self.refit, total_mass))

    def scale_changes(self, factor: float, response_shift: float = 0.0) -> Floats:
        """Return the change points, with their levels multiplied by `factor` and then lowered by `response_shift`."""
        return np.hstack([self.changes[:, :3], self.changes[:, 3:] * factor - response_shift])

    def compute_binned_rates(self, factor: float) -> tuple[Floats, Floats]:
        """Return the edges of the plot's regular reference bins, and `factor` times the empirical rate in each."""
        cells = self.unseasoned_cells or self.cells
        edges = np.linspace(0, cells.upper.location, cells.reference_bin_count + 1)
        exposures = np.diff(cells.compute_cumulative_exposure(edges))
        has_exposure = exposures > _MIN_RELATIVE_BIN_EXPOSURE * exposures.max()
        rates = np.where(has_exposure, cells.frequencies.sum_weights_between(edges) / exposures, 0)
        return cells.origin + cells.scale * edges, factor * rates

    def evaluate_at(self, x: Floats) -> Floats:
        """Return the rate at `x`, including the seasons."""
        return evaluate_with_seasons(self.curve, self.seasons, x)

    @cached_property
    def changes(self) -> Floats:
        return find_changes(self.cells, self.candidate.fit, self.candidates)

    @cached_property
    def curve(self) -> Curve:
        return self.build_curve()

    def build_curve(self, factor: float = 1.0) -> Curve:
        """Return `factor` times the expected count per unit of exposure, without the seasons."""
        cells = self.cells
        knots, log_values = interpolate_cell_fit(cells, self.candidate.fit)
        exposure_table = (self.unseasoned_cells or cells).exposure_table
        if exposure_table is not None and not exposure_table.has_point_bins:
            # Interpolation between cell centers loses mass at a sharp peak, so renormalize to the total count.
            seasonal_curve = multiply_by_seasons(Curve(knots, log_values, (0.0, 0.0)), self.seasons)
            bounds = np.array([exposure_table.low, exposure_table.high])
            masses_below_starts, masses_below_stops = seasonal_curve.compute_mass_below(bounds)
            factor /= cells.scale * float(np.sum(masses_below_stops - masses_below_starts))
        log_factor = math.log(cells.total_count * factor * cells.scale)
        return Curve(knots, log_values + log_factor, (0.0, 0.0), cells.origin, cells.scale)


def build_zero_curve(low: float, high: float) -> Curve:
    """Return the curve that is 0 from `low` to `high`. A degenerate interval is widened."""
    return Curve(np.array([low, high if high > low else low + max(abs(low), 1)]), np.full(2, _LOG_ZERO), (0.0, 0.0))
