"""The fit of a candidate on one axis: its masses on the cells."""

from dataclasses import dataclass

import numpy as np

from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.coefficients import compute_cost
from rhofit.utils.arrays import Floats

type HardBoundaries = tuple[bool, bool]
"""Whether a density stops at a hard boundary, at the lower and at the upper end of the data."""

BOTH_BOUNDARIES = (True, True)


@dataclass(frozen=True)
class CellFit:
    masses: Floats  # one for each cell, with sum 1
    has_hard_boundary: HardBoundaries = (False, False)
    jumps: tuple[int, ...] = ()  # the indices of the interior cell edges at which it is discontinuous
    piecewise_density: tuple[Floats, Floats] | None = None  # knots and densities, where the cells are too coarse
    bin_edges: Floats | None = None  # of a histogram
    members: tuple[tuple[CellFit, float], ...] = ()  # of a model average, with their weights
    is_parametric: bool = False  # a single named distribution or trend
    is_uniform: bool = False

    @property
    def has_jumps(self) -> bool:
        return bool(self.jumps) or (self.bin_edges is not None and len(self.bin_edges) > 2)


type CellCandidate = Candidate[CellFit]


def count_boundaries(cells: Cells, has_hard_boundary: HardBoundaries) -> dict[PenaltyItem, float]:
    """Return the penalty counts of the hard boundaries. A declared boundary has no penalty."""
    boundaries = (cells.lower, cells.upper)
    kinds = [boundary.kind for boundary, is_hard in zip(boundaries, has_hard_boundary, strict=True) if is_hard]
    return {
        PenaltyItem.ESTIMATED_BOUNDARY: kinds.count("estimated"),
        PenaltyItem.ROUND_BOUNDARY: kinds.count("round"),
        PenaltyItem.ZERO_BOUNDARY: kinds.count("zero"),
    }


def compute_boundary_costs(cells: Cells) -> tuple[float, float]:
    """Return the penalties of a hard lower and of a hard upper boundary, on the log-likelihood scale."""
    lower_cost = compute_cost(count_boundaries(cells, (True, False)), cells.effective_sample_size)
    upper_cost = compute_cost(count_boundaries(cells, (False, True)), cells.effective_sample_size)
    return lower_cost, upper_cost


def expand_masses(cells: Cells, span: slice, masses: Floats) -> Floats:
    """Return `masses`, normalized, in the cells of `span`, and zero in the other cells."""
    expanded_masses = np.zeros(len(cells.widths))
    expanded_masses[span] = masses / masses.sum()
    return expanded_masses
