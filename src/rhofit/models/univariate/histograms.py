"""Regular and irregular histograms as candidates, selected by penalized likelihood."""

import math

import numpy as np

from rhofit.models.univariate.cell_fit import BOTH_BOUNDARIES, CellCandidate, CellFit, count_boundaries, expand_masses
from rhofit.numerics.partition_search import SegmentGain, find_penalized_partition
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import Candidate, PenaltyCounts, PenaltyItem
from rhofit.selection.coefficients import compute_coefficient
from rhofit.utils.arrays import Floats, Indices, compute_cumulative_sums
from rhofit.utils.compiled import compile_kernel, compute_fast_log
from rhofit.utils.epsilons import TINY

# All of these are set by hand.
LIBERAL_PENALTY_MULTIPLIER = 0.7  # Of the penalty of a break. The breaks that it gives are also the candidate jumps.
_CONSERVATIVE_PENALTY_MULTIPLIER = 1.1
_MAX_REGULAR_BIN_COUNT = 500


def fit_regular_histogram(cells: Cells) -> list[CellCandidate]:
    """Return the best histogram of equal bins, among geometrically spaced bin counts up to about n / log n."""
    max_bin_count = min(max(cells.total_count / math.log(cells.total_count + 2), 2), _MAX_REGULAR_BIN_COUNT)
    bin_cost = compute_coefficient(PenaltyItem.REGULAR_BIN, cells.effective_sample_size)
    histograms: list[tuple[float, Floats, Floats]] = []
    for bin_count in np.unique(np.geomspace(2, max_bin_count, 16).astype(int)):
        edges = np.linspace(cells.lower.location, cells.upper.location, bin_count + 1)
        counts = cells.frequencies.sum_weights_between(edges)
        log_likelihood = counts @ np.log(counts / np.diff(cells.compute_cumulative_exposure(edges)) + TINY)
        histograms.append((log_likelihood - bin_count * bin_cost, edges, counts))
    _, edges, counts = max(histograms, key=lambda histogram: histogram[0])
    penalty_counts = {
        PenaltyItem.HISTOGRAM: 1,
        PenaltyItem.REGULAR_BIN: len(counts) - 1,
        **count_boundaries(cells, BOTH_BOUNDARIES),
    }
    return [build_histogram_candidate(cells, f"histogram of {len(counts)} equal bins", edges, counts, penalty_counts)]


def build_histogram_candidate(
    cells: Cells, label: str, edges: Floats, counts: Floats, penalty_counts: PenaltyCounts
) -> CellCandidate:
    """Return the histogram of `counts` between `edges`, which need not be edges of `cells`."""
    fractions = counts / counts.sum()
    cumulative_exposures = cells.compute_cumulative_exposure(edges)
    cumulative_masses = np.interp(
        cells.compute_cumulative_exposure(cells.edges), cumulative_exposures, compute_cumulative_sums(fractions)
    )
    density = np.repeat(edges, 2)[1:-1], np.repeat(fractions / np.diff(cumulative_exposures), 2)
    fit = CellFit(
        np.maximum(np.diff(cumulative_masses), 0), BOTH_BOUNDARIES, piecewise_density=density, bin_edges=edges
    )
    return Candidate(label, fit, len(counts) - 1, penalty_counts)


def fit_irregular_histograms(cells: Cells) -> list[CellCandidate]:
    """Return the distinct optimal histograms at a liberal and a conservative penalty, fewest bins first."""
    multipliers = (LIBERAL_PENALTY_MULTIPLIER, _CONSERVATIVE_PENALTY_MULTIPLIER)
    break_sets = {tuple(map(int, find_optimal_breaks(cells, multiplier))) for multiplier in multipliers}
    candidates = [_build_irregular_candidate(cells, breaks) for breaks in break_sets]
    return sorted(candidates, key=lambda candidate: (candidate.dimension, candidate.fit.jumps))


def _build_irregular_candidate(cells: Cells, breaks: tuple[int, ...]) -> CellCandidate:
    edge_indices = np.array([cells.interior.start, *breaks, cells.interior.stop])
    counts = np.diff(compute_cumulative_sums(cells.cell_counts)[edge_indices])
    exposures = np.add.reduceat(cells.exposures[: edge_indices[-1]], edge_indices[:-1])
    cell_rates = np.repeat(np.maximum(counts, 0) / exposures, np.diff(edge_indices))
    masses = expand_masses(cells, cells.interior, cell_rates * cells.exposures[cells.interior])
    is_uniform = not breaks
    penalty_counts = count_boundaries(cells, BOTH_BOUNDARIES)
    if is_uniform:
        label = "uniform"
        penalty_counts |= {PenaltyItem.PARAMETRIC: 1, PenaltyItem.COMPONENT_FAMILY: 1}
    else:
        label = f"histogram of {len(counts)} unequal bins"
        penalty_counts |= {
            PenaltyItem.HISTOGRAM: 1,
            PenaltyItem.STEP_HEIGHT: len(breaks),
            PenaltyItem.STEP_LOCATION: len(breaks) * cells.break_penalty_fraction,
        }
    edges = cells.edges[edge_indices]
    fit = CellFit(masses, BOTH_BOUNDARIES, breaks, bin_edges=edges, is_parametric=is_uniform, is_uniform=is_uniform)
    return Candidate(label, fit, 2 * len(breaks), penalty_counts)


def find_optimal_breaks(cells: Cells, penalty_multiplier: float = 1.0) -> Indices:
    """Return the indices of the cell edges at which the step function of maximum penalized likelihood breaks."""
    if (key := f"breaks at {penalty_multiplier}") not in cells.cache:
        group_starts, counts = cells.get_groups_within(cells.interior)
        edge_indices = cells.interior.start + group_starts
        break_cost = penalty_multiplier * (
            compute_coefficient(PenaltyItem.STEP_HEIGHT, cells.effective_sample_size)
            + compute_coefficient(PenaltyItem.STEP_LOCATION, cells.effective_sample_size) * cells.break_penalty_fraction
        )
        cumulative_exposures = cells.compute_cumulative_exposure(cells.edges[edge_indices])
        statistics = np.array([cumulative_exposures, compute_cumulative_sums(counts)])
        partition = find_penalized_partition(SegmentGain.POISSON_LIKELIHOOD, statistics, break_cost)
        cells.cache[key] = edge_indices[partition[1:-1]]
    return cells.cache[key]


def align_cells_to_jumps(cells: Cells) -> Cells:
    """Return `cells` with an edge at the estimated location of each candidate jump, so that none is inside a cell."""
    table, gap_centers = cells.frequencies, cells.frequencies.gap_centers
    breaks = find_optimal_breaks(cells, LIBERAL_PENALTY_MULTIPLIER)
    edge_indices = np.concatenate([[cells.interior.start], breaks, [cells.interior.stop]])
    edges = cells.edges[edge_indices]
    window_indices = np.clip(edge_indices[:, None] + [-2, 2], edge_indices[0], edge_indices[-1])
    cumulative_counts = table.sum_weights_below(edges)
    cumulative_counts[-1] = cells.total_count
    selected_gaps = np.full(len(edges), -1)
    _refine_breaks(
        cells.compute_cumulative_exposure(gap_centers),
        table.cumulative_weights[1:-1],
        np.searchsorted(gap_centers, cells.edges[window_indices]),
        cells.compute_cumulative_exposure(edges).copy(),
        cumulative_counts,
        selected_gaps,
    )
    return cells.insert_edges(np.where(selected_gaps < 0, edges, np.append(gap_centers, 0)[selected_gaps])[1:-1])


@compile_kernel
def _refine_breaks(
    gaps: Floats, gap_counts: Floats, gap_ranges: Indices, edges: Floats, edge_counts: Floats, selected_gaps: Indices
) -> None:
    """Move each interior edge k to the gap of maximum likelihood in `range(*gap_ranges[k])`, if that improves it.

    `gaps` and `edges` are cumulative exposures, and `gap_counts` and `edge_counts` the cumulative counts there.
    `selected_gaps[k]` receives the index of the gap if edge k moves.
    """
    for k in range(1, len(edges) - 1):
        best_likelihood, best_gap = -np.inf, -1
        for gap in range(gap_ranges[k, 0] - 1, gap_ranges[k, 1]):  # The first index stands for the current edge.
            edge, count = (edges[k], edge_counts[k]) if gap < gap_ranges[k, 0] else (gaps[gap], gap_counts[gap])
            left_count, right_count = max(count - edge_counts[k - 1], 0.0), max(edge_counts[k + 1] - count, 0.0)
            if edges[k - 1] < edge < edges[k + 1]:
                log_likelihood = left_count * compute_fast_log(left_count / (edge - edges[k - 1]) + TINY)
                log_likelihood += right_count * compute_fast_log(right_count / (edges[k + 1] - edge) + TINY)
                if log_likelihood > best_likelihood:
                    best_likelihood, best_gap = log_likelihood, gap
        if best_gap >= gap_ranges[k, 0]:
            edges[k], edge_counts[k], selected_gaps[k] = gaps[best_gap], gap_counts[best_gap], best_gap
