"""Families of partitions on a fixed grid, and strategies that select one (Baraud 2011, §4)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rhofit.models.univariate.cell_fit import BOTH_BOUNDARIES, CellCandidate, CellFit, count_boundaries
from rhofit.models.univariate.histograms import build_histogram_candidate
from rhofit.numerics.partition_search import SegmentGain, find_partitions_by_size
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import PenaltyItem
from rhofit.selection.select import Comparison, SelectionRecord, select_candidate
from rhofit.selection.statistic import StatisticScale, build_cell_comparison
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats, Indices, compute_cumulative_sums
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TIGHT_TOLERANCE, TINY

_MAX_REGULAR_BIN_COUNT = 1000  # Set by hand.
MAX_IRREGULAR_BIN_COUNT = 128  # Set by hand.
_BIRGE_ROZENHOLC_EXPONENT = 2.5  # Of log D in the penalty of Birgé and Rozenholc.
_FAMILY_WEIGHT_SUM = 0.59  # A bound on Σ exp(−Δ) in one family: the sum of exp(−D) over D ≥ 1 is 1/(e − 1) = 0.582.


@dataclass(frozen=True)
class Partition:
    label: str
    edges: Floats  # from 0 to 1
    complexity: float  # Δ; within each family, the sum of exp(−Δ) is below 1

    @property
    def bin_count(self) -> int:
        return len(self.edges) - 1


type BinCounter = Callable[[Floats], Floats]
"""Maps edges to the counts between them. The edges of a `Partition` are in [0, 1]."""


def choose_grid_size(sample_size: float) -> int:
    """Return the number of cells of the grid of possible cuts. The theorems require that it depend on n only."""
    return 256 if sample_size < 3e4 else 512 if sample_size < 3e5 else 1024


def build_regular_partitions(count_in_bins: BinCounter, sample_size: float) -> list[Partition]:
    """Return partitions into equal bins: every bin count up to 40, and geometrically spaced ones up to n / log n."""
    max_bin_count = max(1, int(min(sample_size / math.log(sample_size + 1), _MAX_REGULAR_BIN_COUNT)))
    bin_counts = np.unique(np.r_[1 : min(max_bin_count, 40) + 1, np.geomspace(1, max_bin_count, 60).astype(int)])
    return [_build_regular_partition(int(bin_count)) for bin_count in bin_counts]


def _build_regular_partition(bin_count: int) -> Partition:
    label = f"histogram of {bin_count} equal bin{'s' * (bin_count > 1)}"
    return Partition(label, np.arange(bin_count + 1) / bin_count, bin_count)


def build_greedy_partitions(count_in_bins: BinCounter, sample_size: float) -> list[Partition]:
    """Return the nested partitions of §4.4, each with one more of the cuts of `find_greedy_cuts`."""
    grid_size = choose_grid_size(sample_size)
    cuts = find_greedy_cuts(count_in_bins(np.linspace(0, 1, grid_size + 1)), grid_size // 4 - 1)
    return [
        Partition(
            f"greedy histogram of {bin_count} bins",
            np.sort([0, *cuts[: bin_count - 1], grid_size]) / grid_size,
            bin_count * math.log(grid_size - 1),
        )
        for bin_count in range(1, len(cuts) + 2)
    ]


def find_greedy_cuts(counts: Floats, max_cut_count: int) -> list[int]:
    """Return edge indices in the order of binary segmentation: each minimizes the least-squares contrast."""
    cumulative_counts = compute_cumulative_sums(counts)
    interior_edges = np.arange(1, len(counts))
    cuts: list[int] = []
    for _ in range(min(max_cut_count, len(interior_edges))):
        edges = np.array([0, *sorted(cuts), len(counts)])
        unused_edges = interior_edges[~np.isin(interior_edges, cuts)]
        next_indices = np.searchsorted(edges, unused_edges)
        starts, stops = edges[next_indices - 1], edges[next_indices]
        left_gains, right_gains, unsplit_gains = (
            (cumulative_counts[j] - cumulative_counts[i]) ** 2 / (j - i)
            for i, j in ((starts, unused_edges), (unused_edges, stops), (starts, stops))
        )
        gains = left_gains + right_gains - unsplit_gains
        is_maximal = gains >= gains.max() - ROUNDING_TOLERANCE * cumulative_counts[-1] ** 2
        cuts.append(int(unused_edges[np.argmax(is_maximal)]))  # the leftmost of ties
    return cuts


def build_irregular_partitions(count_in_bins: BinCounter, sample_size: float) -> list[Partition]:
    """Return the maximum likelihood partition of the grid for each bin count."""
    grid_size = choose_grid_size(sample_size)
    counts = count_in_bins(np.linspace(0, 1, grid_size + 1))
    partitions = []
    for cuts in find_optimal_partitions(counts, _compute_log_likelihoods, min(grid_size // 4, MAX_IRREGULAR_BIN_COUNT)):
        bin_count = len(cuts) - 1
        complexity = math.log(math.comb(grid_size - 1, bin_count - 1)) + bin_count
        partitions.append(Partition(f"histogram of {bin_count} unequal bins", cuts / grid_size, complexity))
    return partitions


def find_optimal_partitions(
    counts: Floats, compute_gains: Callable[[Floats, Floats], Floats], max_bin_count: int
) -> list[Indices]:
    """Return the cuts with the greatest total `compute_gains(count, cell_count)` for each bin count.

    The gains are tabulated because integer counts give many tied partitions, among which the rounding error
    of `compute_gains` decides: the kernel's approximate logarithm would select other ones.
    """
    cumulative_counts, edges = compute_cumulative_sums(counts), np.arange(len(counts) + 1.0)
    segment_counts = np.abs(cumulative_counts[:, None] - cumulative_counts)
    gains = compute_gains(segment_counts, np.maximum(edges[:, None] - edges, 1.0))
    return find_partitions_by_size(SegmentGain.TABULATED, gains, max_bin_count)


def build_dyadic_partitions(count_in_bins: BinCounter, sample_size: float) -> list[Partition]:
    """Return the distinct dyadic trees that cost-complexity pruning gives at several leaf penalties."""
    grid_counts = count_in_bins(np.linspace(0, 1, 4 * choose_grid_size(sample_size) + 1))
    partition_by_size = {}
    for leaf_cost in np.geomspace(1, max(sample_size, 2), 24):
        counts, width = grid_counts, 1
        scores = _compute_log_likelihoods(counts, np.ones(len(counts))) - leaf_cost
        is_edge = np.ones(len(grid_counts) + 1, dtype=bool)
        while len(counts) > 1:
            counts, width = counts[::2] + counts[1::2], 2 * width
            split_scores = scores[::2] + scores[1::2]
            leaf_scores = _compute_log_likelihoods(counts, np.full(len(counts), float(width))) - leaf_cost
            is_edge[:-1].reshape(-1, width)[leaf_scores >= split_scores, 1:] = False
            scores = np.maximum(leaf_scores, split_scores)
        bin_count = np.count_nonzero(is_edge) - 1
        edges = np.flatnonzero(is_edge) / len(grid_counts)
        label = f"dyadic histogram of {bin_count} bins"
        partition_by_size[bin_count] = Partition(label, edges, bin_count * math.log(4))
    return list(partition_by_size.values())


def build_strategy_partitions(count_in_bins: BinCounter, sample_size: float) -> list[Partition]:
    """Return the partition that each of six standard rules selects (§4.4)."""
    regular_partitions = build_regular_partitions(count_in_bins, sample_size)

    def compute_penalized_likelihood(partition: Partition) -> float:
        penalty = partition.bin_count - 1 + math.log(partition.bin_count) ** _BIRGE_ROZENHOLC_EXPONENT
        return float(_compute_log_likelihoods(count_in_bins(partition.edges), np.diff(partition.edges)).sum()) - penalty

    def compute_cross_validation_score(partition: Partition) -> float:
        counts = count_in_bins(partition.edges)
        return float(((sample_size + 1) * counts**2 / sample_size - 2 * counts) @ (1 / np.diff(partition.edges)))

    grid = np.linspace(0, 1, 4097)
    quartiles = np.interp([sample_size / 4, 3 * sample_size / 4], compute_cumulative_sums(count_in_bins(grid)), grid)
    freedman_diaconis_count = math.ceil(sample_size ** (1 / 3) / max(2 * np.ptp(quartiles), TIGHT_TOLERANCE))
    partition_by_rule = {
        "Sturges": _build_regular_partition(math.ceil(math.log2(max(sample_size, 1))) + 1),
        "Freedman–Diaconis": _build_regular_partition(min(freedman_diaconis_count, _MAX_REGULAR_BIN_COUNT)),
        "Birgé–Rozenholc": max(regular_partitions, key=compute_penalized_likelihood),
        "cross-validation": max(regular_partitions, key=compute_cross_validation_score),
        "irregular likelihood": max(
            build_irregular_partitions(count_in_bins, sample_size),
            key=lambda partition: (
                compute_penalized_likelihood(partition) - (partition.complexity - partition.bin_count)
            ),
        ),
        "greedy likelihood": max(
            build_greedy_partitions(count_in_bins, sample_size),
            key=lambda partition: compute_penalized_likelihood(partition) - partition.complexity,
        ),
    }
    return [
        replace(partition, label=f"histogram of {partition.bin_count} bins by {rule}")
        for rule, partition in partition_by_rule.items()
    ]


PARTITION_FAMILIES = {
    "regular": build_regular_partitions,
    "irregular": build_irregular_partitions,
    "greedy": build_greedy_partitions,
    "dyadic": build_dyadic_partitions,
    "strategies": build_strategy_partitions,
}
PARTITION_WEIGHT_SUM = _FAMILY_WEIGHT_SUM * len(PARTITION_FAMILIES)  # A bound on Σ exp(−Δ) over all families.


def fit_partition_candidates(cells: Cells, family: str) -> list[CellCandidate]:
    """Return the histogram of each partition of `family`. For a rate, the grid is uniform in the exposure."""

    def count_in_bins(fractions: Floats) -> Floats:
        return cells.frequencies.sum_weights_between(cells.compute_exposure_quantiles(fractions))

    candidates = []
    for partition in PARTITION_FAMILIES[family](count_in_bins, min(cells.total_count, cells.effective_sample_size)):
        edges = np.unique(cells.compute_exposure_quantiles(partition.edges))
        counts = cells.frequencies.sum_weights_between(edges)
        penalty_counts = {
            PenaltyItem.HISTOGRAM: 1,
            PenaltyItem.STEP_HEIGHT: len(edges) - 2,
            PenaltyItem.COMPLEXITY: partition.complexity,
            **count_boundaries(cells, BOTH_BOUNDARIES),
        }
        candidates.append(build_histogram_candidate(cells, partition.label, edges, counts, penalty_counts))
    return candidates


def select_partition_by_theory(
    cells: Cells, families: Sequence[str], count_in_bins: BinCounter, variance: float, tau: float, theory: Theory
) -> SelectionRecord[CellFit]:
    """Select a histogram by Procedure 1, with the exact counts on the common refinement of all edges (Theorem 3).

    `count_in_bins` takes edges on the axis of `cells`.
    """

    def compare_histograms(fits: Sequence[CellFit]) -> Comparison:
        edge_sets = [fit.bin_edges for fit in fits if fit.bin_edges is not None]
        all_edges = np.unique(np.concatenate(edge_sets))
        cumulative_masses = compute_cumulative_sums(count_in_bins(all_edges)) * variance
        cumulative_exposures = cells.compute_cumulative_exposure(all_edges)
        masses = [
            np.diff(np.interp(cumulative_exposures, cumulative_exposures[indices], cumulative_masses[indices]))
            for indices in map(all_edges.searchsorted, edge_sets)
        ]
        return Comparison(
            build_cell_comparison(np.maximum(masses, 0), np.diff(cumulative_masses)),
            StatisticScale(cells.effective_sample_size, variance, tau),
        )

    histograms = [candidate for family in families for candidate in fit_partition_candidates(cells, family)]
    record = select_candidate(list(map(_apply_theorem_dimension, histograms)), compare_histograms, theory)
    return replace(record, selected=histograms[record.table.selected_index])


def _apply_theorem_dimension(histogram: CellCandidate) -> CellCandidate:
    """Return `histogram` as Theorem 3 counts it: its dimension D is its number of bins, and its massiveness is 2D."""
    bin_count = histogram.dimension + 1
    penalty_counts = {**histogram.penalty_counts, PenaltyItem.MASSIVENESS: 2 * bin_count}
    return replace(histogram, dimension=bin_count, penalty_counts=penalty_counts)


def _compute_log_likelihoods(counts: Floats, widths: Floats) -> Floats:
    return counts * np.log(np.maximum(counts, TINY) / widths)
