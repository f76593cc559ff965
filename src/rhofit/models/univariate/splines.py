"""Penalized splines for the log-density, on several axes, with a global or a locally adaptive smoothing parameter."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rhofit.models.univariate import spline_solver
from rhofit.models.univariate.axis_transforms import (
    AxisTransform,
    build_anchored_log_transform,
    build_asinh_transform,
    build_identity_transform,
    build_log_transform,
)
from rhofit.models.univariate.cell_fit import (
    BOTH_BOUNDARIES,
    CellCandidate,
    CellFit,
    HardBoundaries,
    compute_boundary_costs,
    count_boundaries,
    expand_masses,
)
from rhofit.models.univariate.histograms import LIBERAL_PENALTY_MULTIPLIER, find_optimal_breaks
from rhofit.models.univariate.jumps import find_significant_jumps
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import Candidate, PenaltyCounts, PenaltyItem
from rhofit.selection.coefficients import compute_cost
from rhofit.utils.arrays import Floats, Indices, compute_cumulative_sums
from rhofit.utils.epsilons import SQUARE_SAFE_TINY

# All of these are set by hand.
_PENALTY_ORDERS = (2, 3)
_MIN_GROUP_COUNT = 4  # Nonempty groups of cells.
_MAX_JUMP_COUNT = 12
_MAX_CANDIDATE_COUNT = 12
_MAX_ITERATION_COUNT = 25
_MAX_KNOT_COUNT = 250
_KNOT_COUNT_FACTOR = 13  # Multiplies the fourth root of the effective sample size.
_ADAPTIVE_POOLING_RADIUS = 5.0  # In knots.
_INITIAL_PRECISION_FACTOR = 15  # Of the penalty to the count for each coefficient. It undersmooths.
_MIN_DIMENSION = 0.5  # A fit with a smaller effective dimension has failed.
_HARD_BOUNDARY_TAIL_RATIO = 30  # A boundary is hard if the expected count beyond it exceeds this many penalties.


@dataclass(frozen=True)
class SplineBasis:
    """Cubic B-splines on a transformed axis, with a penalty on the derivative of a given `order`."""

    transform: AxisTransform
    knots: Floats
    order: int
    jumps: tuple[int, ...] = ()  # the indices of the cell edges at which a knot has multiplicity 4

    @cached_property
    def design(self) -> tuple[Indices, Floats, Floats]:
        """The index of each cell's first nonzero B-spline, its four nonzero values, and the rows of the penalty."""
        centers = self.transform.centers
        basis_size = len(self.knots) - 4
        first_indices, values = np.empty(len(centers), dtype=np.intp), np.empty((len(centers), 4))
        penalty_rows = np.empty((basis_size, 4))
        spline_solver.build_spline_design(centers, self.knots, self.order, first_indices, values, penalty_rows)
        return first_indices, values, penalty_rows[: basis_size - self.order]


@dataclass(frozen=True)
class Spline:
    """A fitted spline, or the initial state of a fit if `coefficients` is None."""

    cells: Cells
    basis: SplineBasis
    has_hard_boundary: HardBoundaries
    precisions: Floats
    means: Floats  # the expected counts in all cells
    pooling_radius: float = np.inf  # the number of knots over which the smoothing parameter is pooled
    coefficients: Floats | None = None
    log_likelihood: float = -np.inf
    dimension: float = 0.0

    @property
    def is_adaptive(self) -> bool:
        return self.pooling_radius < np.inf

    def fit_coefficients(self) -> Spline:
        """Return the spline fitted from these `precisions` and `means`. A failed fit has log-likelihood −inf."""
        first_indices, values, penalty_rows = self.basis.design
        support = self.cells.get_support_slice(self.has_hard_boundary)
        coefficients = np.zeros(len(self.basis.knots) - 1)
        precisions = self.precisions.copy()
        means = np.zeros(len(first_indices))
        means[support] = self.means[support]
        log_likelihood, dimension = spline_solver.fit_penalized_spline(
            first_indices[support], values[support], penalty_rows, self.basis.transform.log_widths[support],
            *self.cells.get_groups_within(support), np.exp(-1 / self.pooling_radius), _MAX_ITERATION_COUNT,
            coefficients, precisions, means[support],
        )  # fmt: skip
        if not (dimension > _MIN_DIMENSION and np.isfinite(log_likelihood)):
            log_likelihood = -np.inf
        return Spline(
            self.cells, self.basis, self.has_hard_boundary, precisions, means, self.pooling_radius,
            coefficients, log_likelihood, dimension,
        )  # fmt: skip

    @cached_property
    def penalty_counts(self) -> PenaltyCounts:
        model_item, parameter_item = PenaltyItem.SPLINE, PenaltyItem.SPLINE_PARAMETER
        if self.is_adaptive:
            model_item, parameter_item = PenaltyItem.ADAPTIVE_SPLINE, PenaltyItem.ADAPTIVE_SPLINE_PARAMETER
        return {
            model_item: 1,
            parameter_item: self.dimension - 1,
            PenaltyItem.JUMP: len(self.basis.jumps) * self.cells.break_penalty_fraction,
            PenaltyItem.AXIS_TRANSFORM: not self.basis.transform.is_identity,
            **count_boundaries(self.cells, self.has_hard_boundary),
        }

    @cached_property
    def score(self) -> float:
        """The log-likelihood minus the selection penalty."""
        return self.log_likelihood - compute_cost(self.penalty_counts, self.cells.effective_sample_size)

    def compute_tail_counts(self) -> tuple[float, float]:
        """Return the expected counts of the extrapolated spline below the lower and above the upper boundary."""
        first_indices, values, _ = self.basis.design
        assert self.coefficients is not None
        log_rates = np.einsum("ij,ij->i", values, self.coefficients[first_indices[:, None] + np.arange(4)])
        means = np.exp(np.minimum(log_rates + self.basis.transform.log_widths, 50))
        return means[: self.cells.interior.start].sum(), means[self.cells.interior.stop :].sum()

    def build_candidate(self) -> CellCandidate:
        label = f"{'adaptive spline' if self.is_adaptive else 'spline'} of order {self.basis.order}"
        if not self.basis.transform.is_identity:
            label += f" on {self.basis.transform.label}"
        if jump_count := len(self.basis.jumps):
            label += f" with {jump_count} jump{'s' * (jump_count > 1)}"
        fit = CellFit(expand_masses(self.cells, slice(None), self.means), self.has_hard_boundary, self.basis.jumps)
        return Candidate(label, fit, self.dimension - 1, self.penalty_counts)


def fit_spline_candidates(cells: Cells) -> list[CellCandidate]:
    """Return the best of the splines on each axis, those with jumps, and adaptive refits of the best of both kinds."""
    if np.count_nonzero(cells.group_counts) < _MIN_GROUP_COUNT:
        return []
    global_splines = _rank_splines(
        spline for transform in _build_transforms(cells) for spline in _fit_global_splines(cells, transform)
    )
    untransformed_splines = [spline for spline in global_splines if spline.basis.transform.is_identity]
    jump_splines = _rank_splines(_fit_jump_splines(untransformed_splines[0]) if untransformed_splines else [])
    adaptive_splines = [
        replace(spline, pooling_radius=_ADAPTIVE_POOLING_RADIUS).fit_coefficients()
        for spline in global_splines[:3] + jump_splines[:1]
    ]
    best_splines = _rank_splines(global_splines + jump_splines + adaptive_splines)[:_MAX_CANDIDATE_COUNT]
    return [spline.build_candidate() for spline in best_splines]


def _rank_splines(splines: Iterable[Spline]) -> list[Spline]:
    """Return the `splines` with a finite score, best first."""
    return sorted((spline for spline in splines if np.isfinite(spline.score)), key=lambda spline: -spline.score)


def _fit_jump_splines(spline: Spline) -> list[Spline]:
    """Refit `spline` with the strongest one, the stronger half and all of the significant jumps in its residuals."""
    cells, transform = spline.cells, spline.basis.transform
    interior = cells.interior
    breaks = find_optimal_breaks(cells, LIBERAL_PENALTY_MULTIPLIER) - interior.start
    breaks = breaks[(breaks > 2) & (breaks < interior.stop - interior.start - 2)]
    significant_jumps = find_significant_jumps(
        breaks, transform.centers[interior], cells.cell_counts[interior], spline.means[interior]
    )[:_MAX_JUMP_COUNT]
    if not significant_jumps:
        return []
    splines = []
    for jump_count in sorted({1, (len(significant_jumps) + 1) // 2, len(significant_jumps)}):
        jumps = np.sort(significant_jumps[:jump_count]) + interior.start
        below, above = transform.centers[jumps - 1], transform.centers[jumps]
        knots = spline.basis.knots
        is_retained = np.all((knots[:, None] < 2 * below - above) | (knots[:, None] > 2 * above - below), axis=1)
        is_retained[:4] = is_retained[-4:] = True
        knots = np.sort(np.append(knots[is_retained], np.repeat((below + above) / 2, 4)))
        for order in _PENALTY_ORDERS:
            basis = SplineBasis(transform, knots, order, tuple(map(int, jumps)))
            splines.append(_initialize_spline(cells, basis, spline.has_hard_boundary, spline.means).fit_coefficients())
    return splines


def _initialize_spline(cells: Cells, basis: SplineBasis, has_hard_boundary: HardBoundaries, means: Floats) -> Spline:
    """Return an unfitted spline whose constant precision is scaled by the median norm of the penalty rows."""
    row_norms = np.sort(np.abs(basis.design[2]).max(axis=1))
    median_norm = min(max(row_norms[len(row_norms) // 2], SQUARE_SAFE_TINY), 1e100)
    precision = _INITIAL_PRECISION_FACTOR * cells.total_count / len(row_norms) / median_norm**2
    return Spline(cells, basis, has_hard_boundary, np.full(len(row_norms), precision), means)


def _build_transforms(cells: Cells) -> list[AxisTransform]:
    low, high = cells.lower.location, cells.upper.location
    transforms = [build_identity_transform(cells), build_asinh_transform(cells)]
    transforms += [build_log_transform(cells, *bounds) for bounds in ((low, None), (None, high), (low, high))]
    anchored_log = build_anchored_log_transform(cells)
    if anchored_log is not None and not any(anchored_log.has_hard_boundary):
        transforms.append(anchored_log)
    return transforms


def _fit_global_splines(cells: Cells, transform: AxisTransform) -> list[Spline]:
    """Return one spline with a global smoothing parameter for each penalty order.

    Each is fitted between two hard boundaries, and refitted without those beyond which it expects few rows.
    """
    knots = _compute_knots(cells, transform)
    initial_means = np.zeros(len(cells.widths))
    initial_means[cells.interior] = np.convolve(cells.cell_counts, [0.25, 0.5, 0.25])[1:-1][cells.interior] + 0.05
    splines = []
    for order in _PENALTY_ORDERS:
        basis = SplineBasis(transform, knots, order)
        bounded_spline = _initialize_spline(cells, basis, BOTH_BOUNDARIES, initial_means).fit_coefficients()
        lower_options, upper_options = map(
            _list_boundary_options,
            transform.has_hard_boundary,
            bounded_spline.compute_tail_counts(),
            compute_boundary_costs(cells),
            strict=True,
        )
        variants = [
            bounded_spline if all(is_hard) else replace(bounded_spline, has_hard_boundary=is_hard).fit_coefficients()
            for is_hard in itertools.product(lower_options, upper_options)
        ]
        splines.append(max(variants, key=lambda spline: spline.score))
    return splines


def _list_boundary_options(is_required: bool, tail_count: float, boundary_cost: float) -> list[bool]:
    """Return the values of `has_hard_boundary` to fit on one side."""
    if is_required or boundary_cost == 0 or tail_count > _HARD_BOUNDARY_TAIL_RATIO * boundary_cost:
        return [True]
    return [False] if tail_count < boundary_cost else [True, False]


def _compute_knots(cells: Cells, transform: AxisTransform) -> Floats:
    """Return knots that are equally spaced in the sum of the empirical CDF, the axis and the cell index.

    Each of the three is scaled to [0, 1]. The two outer knots have multiplicity 4.
    """
    interior = cells.interior
    centers, counts = transform.centers[interior], cells.cell_counts[interior]
    positions = (compute_cumulative_sums(counts)[1:] - counts / 2) / cells.total_count
    positions += (centers - centers[0]) / (centers[-1] - centers[0]) + np.arange(len(centers)) / len(centers)
    group_count = len(cells.get_groups_within(interior)[1])
    knot_count = int(
        min(_KNOT_COUNT_FACTOR * cells.effective_sample_size**0.25, _MAX_KNOT_COUNT, len(centers) / 2, 2 * group_count)
    )
    knots = np.interp(np.linspace(positions[0], positions[-1], max(knot_count, 3)), positions, centers)
    first_knot, last_knot = 2 * knots[0] - knots[1], 2 * knots[-1] - knots[-2]
    return np.concatenate([[first_knot] * 4, knots, [last_knot] * 4])
