"""The pipeline of `rf.density` and `rf.histogram`: from a column to the selected univariate density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rhofit.data.column import Column
from rhofit.inference import bands
from rhofit.inference.bands import BandStandardErrors, RefitFunction
from rhofit.inference.modes import find_significant_modes
from rhofit.models.names import parse_model_names
from rhofit.models.univariate.cell_fit import CellCandidate, CellFit
from rhofit.models.univariate.curve import Curve
from rhofit.models.univariate.density_models import DEFAULT_DENSITY_MODELS, fit_density_candidates
from rhofit.models.univariate.histograms import align_cells_to_jumps
from rhofit.models.univariate.interpolation import build_density_curve, build_floor_curve, interpolate_cell_fit
from rhofit.models.univariate.partition_families import (
    PARTITION_FAMILIES,
    PARTITION_WEIGHT_SUM,
    select_partition_by_theory,
)
from rhofit.models.univariate.periodic import wrap_curve
from rhofit.models.univariate.selection import select_cell_candidate
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.preprocessing.cells import Cells
from rhofit.selection.coefficients import DENSITY_AVERAGING_TEMPERATURE
from rhofit.selection.penalties import DEFAULT_PENALTY, BuiltInPenaltyRule, CalibratedPenalty
from rhofit.selection.select import SelectionRecord
from rhofit.selection.table import SelectionTable
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats, compute_cumulative_sums
from rhofit.utils.deferred import Deferred

# A tail with a smaller expected row count is excluded from the moments, since at a large distance from the data it
# would still change the variance. Set by hand.
_MIN_TAIL_ROW_COUNT = 1e-3


@dataclass(frozen=True)
class DensityFit:
    """The output of `fit_density`."""

    sample: BinnedSample
    selection_table: SelectionTable
    candidate: CellCandidate | None  # None if every value is an atom
    refit: RefitFunction | None = None  # repeats the selection on other cells; None for the papers' procedures

    def build_curve(self, mass: float = 1.0) -> Curve:
        """Return the density of the continuous part, with total mass `mass`."""
        cells, support = self.sample.cells, self.sample.column.support
        if cells is None or self.candidate is None:
            return build_floor_curve(self.sample.screening.atoms.low.clip(*support), support)
        fit = self.candidate.fit
        curve = build_density_curve(cells, *interpolate_cell_fit(cells, fit), mass, fit.piecewise_density is not None)
        return wrap_curve(curve, *support) if cells.periodic else curve

    @property
    def is_uniform(self) -> bool:
        """Whether the selected candidate is the uniform density."""
        return self.candidate is not None and self.candidate.fit.is_uniform

    def compute_atoms(self) -> tuple[Floats, Floats]:
        """Return the sorted values of the atoms and their probability masses."""
        sample, atoms = self.sample, self.sample.screening.atoms
        values, masses = atoms.low, atoms.weights * (sample.atom_fraction / (atoms.cumulative_weights[-1] or 1))
        if not sample.periodic:
            return values, masses
        low, high = sample.column.support
        values = np.where(values >= high, values - (high - low), values)
        return np.sort(values), masses[np.argsort(values)]

    def defer_band_errors(self, center_on_candidate: bool) -> Deferred[BandStandardErrors]:
        """Return the band's standard errors, about the candidate if `center_on_candidate` and else about a refit."""
        cells = self.sample.cells
        if cells is None:
            return Deferred.from_value(BandStandardErrors.from_zero_counts(np.inf))
        refit = self.refit or partial(_refit_density, model_names=DEFAULT_DENSITY_MODELS, penalty_rule=DEFAULT_PENALTY)
        center = self.candidate.fit if self.candidate and center_on_candidate else None
        # A copy of the cells does not retain the models' caches.
        return Deferred(
            partial(bands.estimate_band_errors, replace(cells), center, refit, 1 - self.sample.atom_fraction)
        )

    def defer_modes(self, curve: Curve) -> Deferred[Floats]:
        """Return the significant modes of `curve`, to be computed on first use."""
        return Deferred(partial(find_significant_modes, curve, self._compute_cumulative_counts(), self.sample.periodic))

    def _compute_cumulative_counts(self) -> tuple[Floats, Floats]:
        """Return the cell edges, and the effective row count of the continuous part below each."""
        cells = self.sample.cells
        if cells is None:
            return np.zeros(1), np.zeros(1)
        edges = cells.origin + cells.scale * cells.edges
        counts = compute_cumulative_sums(cells.cell_counts)
        if cells.periodic:  # prepend one period, so that the edges cover the support
            return np.append(edges[:-1] - np.ptp(edges), edges), np.append(counts[:-1], counts + counts[-1])
        return edges, counts

    def discretize_continuous_part(self, curve: Curve) -> tuple[Floats, Floats, Floats]:
        """Return the centers, masses and widths of the cells of the continuous part, without the extrapolated tail."""
        cells = self.sample.cells
        if cells is None or self.candidate is None:
            return np.empty(0), np.empty(0), np.empty(0)
        if cells.periodic:
            return curve.knots[1:] - np.diff(curve.knots) / 2, curve.masses[1:-1], np.diff(curve.knots)
        masses = self.candidate.fit.masses * (1 - self.sample.atom_fraction)
        tail_counts = np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1]) * cells.total_count
        centers = cells.origin + cells.scale * cells.centers
        return centers, masses * (tail_counts > _MIN_TAIL_ROW_COUNT), cells.scale * cells.widths


def fit_density(
    column: Column, models: str | Sequence[str] | None, penalty_rule: BuiltInPenaltyRule, periodic: bool = False
) -> DensityFit:
    """Screen and bin `column`, fit the candidates of `models`, and select one under `penalty_rule`."""
    if isinstance(penalty_rule, Theory):
        if periodic:
            raise ValueError("penalty='theory' covers only partitions of an interval; omit periodic=True")
        return _fit_density_by_theory(column, parse_model_names(models, ["partitions"]), penalty_rule)
    model_names = parse_model_names(models)
    sample = BinnedSample.from_column(column, periodic)
    if sample.cells is None:
        return DensityFit(sample, SelectionTable.build_single_row("atoms only"), None)
    cells = align_cells_to_jumps(sample.cells)
    record = _select_density(cells, model_names, penalty_rule)
    refit = partial(_refit_density, model_names=model_names, penalty_rule=penalty_rule)
    return DensityFit(replace(sample, cells=cells), record.table, record.selected, refit)


def _select_density(
    cells: Cells, model_names: Sequence[str], penalty_rule: CalibratedPenalty
) -> SelectionRecord[CellFit]:
    candidates = fit_density_candidates(cells, model_names)
    return select_cell_candidate(cells, candidates, penalty_rule, DENSITY_AVERAGING_TEMPERATURE)


def _refit_density(cells: Cells, model_names: Sequence[str], penalty_rule: CalibratedPenalty) -> CellFit:
    return _select_density(cells, model_names, penalty_rule).selected.fit


def _fit_density_by_theory(column: Column, model_names: Sequence[str], theory: Theory) -> DensityFit:
    """Apply Procedure 1 to the partitions, with exact counts on their common refinement (Theorem 3)."""
    if unsupported_names := [name for name in model_names if name not in PARTITION_FAMILIES]:
        raise ValueError(f"the theorems do not cover models={unsupported_names}; they cover {list(PARTITION_FAMILIES)}")
    if column.rows.has_weights and not column.rows.has_frequency_weights:
        raise ValueError("the theorems do not cover weights; use penalty='calibrated'")
    sample = BinnedSample.from_interval(column, skip_screening=True)
    cells, n = sample.cells, column.rows.row_count
    assert cells is not None
    tau = 20 * (200 / n) / theory.z**2
    if np.isfinite(column.support).all():
        note = theory.format_risk_bound(3, tau, PARTITION_WEIGHT_SUM, "penalty", "if the observations are independent")
    else:
        note = "No bound is claimed, since the partitions span the range of the data."

    def count_rows(edges: Floats) -> Floats:
        return column.sum_weights(cells.origin + cells.scale * edges)

    record = select_partition_by_theory(cells, model_names, count_rows, 1 / n, tau, theory).add_notes(note)
    return DensityFit(sample, record.table, record.selected)
