"""The comparison of fits on cells, and their model average."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rhofit.models.univariate.cell_fit import CellCandidate, CellFit
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import build_average_candidate, compute_entropy_credit
from rhofit.selection.penalties import CalibratedPenalty
from rhofit.selection.select import Comparison, SelectionRecord, select_candidate
from rhofit.selection.statistic import StatisticScale, build_cell_comparison
from rhofit.selection.table import SelectionTable

_MIN_RELATIVE_WEIGHT = 0.02  # Of a member of a model average, relative to the largest weight. Set by hand.


def select_cell_candidate(
    cells: Cells, candidates: Sequence[CellCandidate], penalty_rule: CalibratedPenalty, temperature: float
) -> SelectionRecord[CellFit]:
    """Select among `candidates` and their model average at `temperature`."""
    average_candidates = partial(average_square_roots, temperature=temperature)
    return select_candidate(candidates, partial(compare_cell_fits, cells), penalty_rule, average_candidates)


def compare_cell_fits(cells: Cells, fits: Sequence[CellFit]) -> Comparison:
    """Return the pairwise comparison of `fits` on the counts of the groups of `cells`."""
    masses = cells.sum_by_group(np.array([fit.masses for fit in fits]))
    return Comparison(
        build_cell_comparison(masses, cells.group_counts / cells.total_count),
        StatisticScale(cells.effective_sample_size, 1 / cells.total_count),
    )


def average_square_roots(
    candidates: Sequence[CellCandidate], table: SelectionTable, temperature: float
) -> CellCandidate | None:
    """Return the weighted mean of the square roots of the masses, which is the mean under Hellinger loss.

    Return None if the selected fit is parametric or has an exact form, which an average would lose.
    """
    selected_fit = candidates[table.selected_index].fit
    if selected_fit.is_parametric or selected_fit.piecewise_density is not None:
        return None
    deficits = table.deficits / temperature
    is_eligible = np.array([candidate.fit.piecewise_density is None for candidate in candidates])
    weights = np.exp(deficits.min() - deficits) * is_eligible
    weights[weights < _MIN_RELATIVE_WEIGHT * weights.max()] = 0
    weights /= weights.sum()
    indices = np.flatnonzero(weights).tolist()
    if len(indices) == 1:
        return None
    fits = [candidates[index].fit for index in indices]
    masses = np.square(weights[indices] @ np.sqrt([fit.masses for fit in fits]))
    average = CellFit(
        masses / masses.sum(),
        (any(fit.has_hard_boundary[0] for fit in fits), any(fit.has_hard_boundary[1] for fit in fits)),
        jumps=tuple(sorted({jump for fit in fits for jump in fit.jumps})),
        members=tuple(zip(fits, weights[indices].tolist(), strict=True)),
    )
    credit = compute_entropy_credit(weights, temperature)
    return build_average_candidate(average, candidates, weights, int(np.argmax(weights)), credit)
