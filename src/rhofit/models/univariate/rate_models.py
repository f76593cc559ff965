"""The registry of the models of rates and mean curves that `models=` can name."""

from functools import partial

from rhofit.models.univariate import mixtures, splines, trends
from rhofit.models.univariate.cell_fit import BOTH_BOUNDARIES, CellCandidate, CellFit
from rhofit.models.univariate.density_models import Model
from rhofit.models.univariate.histograms import fit_irregular_histograms
from rhofit.models.univariate.partition_families import fit_partition_candidates
from rhofit.preprocessing.cells import Cells
from rhofit.preprocessing.rate_cells import MAX_SEPARATE_POINT_COUNT
from rhofit.selection.candidate import Candidate, PenaltyItem

_LEVEL_PSEUDOCOUNT = 0.1  # Added to the count of each cell, so that every level is positive. Set by hand.


def _fit_step_candidates(cells: Cells) -> list[CellCandidate]:
    return [candidate for candidate in fit_irregular_histograms(cells) if candidate.fit.jumps]


def _fit_level_candidates(cells: Cells) -> list[CellCandidate]:
    """Return the saturated model, with one level for each x, if x has few distinct values (doses, weekdays)."""
    dimension = len(cells.group_counts) - 1
    if (
        not cells.has_point_exposure
        or not 1 < dimension < MAX_SEPARATE_POINT_COUNT
        or cells.exposure_table is None
        or len(cells.exposure_table) > MAX_SEPARATE_POINT_COUNT
    ):
        return []
    counts = cells.cell_counts + _LEVEL_PSEUDOCOUNT
    fit = CellFit(counts / counts.sum(), BOTH_BOUNDARIES)
    penalty_counts = {PenaltyItem.SIEVE: 1.0, PenaltyItem.BASIS_COEFFICIENT: dimension}
    return [Candidate(f"{dimension + 1} free levels", fit, dimension, penalty_counts)]


RATE_MODELS: dict[str, Model] = {
    "trends": trends.fit_trend_candidates,
    "splines": splines.fit_spline_candidates,
    "irregular": _fit_step_candidates,
    "levels": _fit_level_candidates,
    "peaks": mixtures.fit_peak_candidates,
    "cycles": trends.fit_cycle_candidates,
    **{name: partial(fit_partition_candidates, family=name) for name in ("regular", "greedy", "dyadic", "strategies")},
}
DEFAULT_RATE_MODELS = ("trends", "splines", "irregular", "levels", "peaks", "cycles")
RATE_MODEL_GROUPS = {"partitions": ("regular", "irregular", "greedy", "dyadic")}
