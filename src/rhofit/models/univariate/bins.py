"""The bin edges of `rf.histogram`: those whose observed counts are nearest, in Hellinger distance, to a density."""

import math
from dataclasses import dataclass

import numpy as np

from rhofit.models.univariate.curve import Curve
from rhofit.numerics.partition_search import SegmentGain, find_penalized_partition
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.preprocessing.cells import Cells
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE

# All of these are set by hand.
BIN_PENALTY = 0.5  # For each bin, in units of 1/(8n), the Hellinger risk of one parameter.
_MAX_REGULAR_BIN_COUNT = 1000
_MAX_ATOM_BIN_COUNT = 200
_MAX_REGULAR_ATOM_BIN_COUNT = 100  # The number of equal bins for data that consist of atoms only.
_ATOM_BIN_RELATIVE_WIDTH = 0.01  # For unrounded data, relative to the range from the minimum to the 0.95 quantile.
_MAX_EDGE_COUNT_TO_SUBDIVIDE = 700  # With fewer cell edges, the cell centers are candidate edges too.
_FENCE_MULTIPLIER = 5  # Equal bins ignore values this many 0.05–0.95 quantile ranges beyond those quantiles.


@dataclass(frozen=True)
class TargetDensity:
    """A fitted density of mass 1, with the sample that it was fitted to."""

    sample: BinnedSample
    cells: Cells
    curve: Curve

    def compute_cumulative_statistics(self, edges: Floats) -> tuple[Floats, Floats]:
        """Return the integral of the square root of the density, and the empirical CDF, at `edges`.

        The CDF excludes atoms and outliers.
        """
        curve, screening = self.curve, self.sample.screening
        root_log_values = (curve.log_values + math.log(curve.scale)) / 2
        root_curve = Curve(curve.knots, root_log_values, (0.0, 0.0), curve.origin, curve.scale)
        weights = self.sample.frequencies.sum_weights_up_to(edges)
        for excluded_table in (screening.atoms, screening.outliers):
            if len(excluded_table):
                weights = weights - excluded_table.sum_weights_up_to(edges)
        empirical_cdf = np.maximum.accumulate(weights) / screening.continuous_part.cumulative_weights[-1]
        return np.nan_to_num(root_curve.compute_mass_below(edges)), empirical_cdf

    @property
    def bin_penalty(self) -> float:
        """The penalty of one bin, on the scale of the Hellinger affinity."""
        return BIN_PENALTY / (8 * self.cells.total_count)

    def snap_edges(self, edges: Floats) -> Floats:
        """Return the nearest distinct edges that fall between the values that the resolution allows."""
        screening = self.sample.screening
        continuous_part, resolution = screening.continuous_part, screening.resolution
        low, high = self.sample.column.support
        if screening.is_rounded:
            edges = continuous_part.snap_to_bin_edges(edges)
        if resolution:
            # Offsets are measured from the nearest value bin, so that an error in `resolution` does not accumulate.
            bin_indices = np.minimum(np.searchsorted(continuous_part.centers, edges), len(continuous_part) - 2)
            origins = continuous_part.high[bin_indices]
            snapped_edges = origins + np.round((edges - origins) / resolution) * resolution
            edges = np.unique(np.where((edges > low) & (edges < high), snapped_edges, edges))
            edges = edges[np.diff(edges, prepend=-np.inf) > resolution / 4]
        return np.unique(edges.clip(low, high))


def select_irregular_edges(target: TargetDensity) -> Floats:
    """Return the edges, of any spacing, that maximize the penalized Hellinger affinity with `target`."""
    cells, screening = target.cells, target.sample.screening
    grid = cells.edges
    if len(grid) < _MAX_EDGE_COUNT_TO_SUBDIVIDE:
        grid = np.sort(np.concatenate([grid, cells.centers]))
    edges = target.snap_edges(cells.origin + cells.scale * grid)
    if not screening.is_rounded:  # The frequency table then has the counts, so no further data pass is needed.
        edges = np.unique(target.sample.frequencies.snap_to_bin_starts(edges))
    root_integrals, empirical_cdf = target.compute_cumulative_statistics(edges)
    # Any edge that lies beyond the data may start or end the histogram.
    max_start = max(int(np.searchsorted(edges, screening.continuous_part.low[0], side="right")) - 1, 0)
    min_stop = min(int(np.searchsorted(edges, screening.continuous_part.high[-1])), len(edges) - 1)
    partition = find_penalized_partition(
        SegmentGain.HELLINGER_AFFINITY,
        np.array([edges, empirical_cdf, root_integrals]),
        target.bin_penalty,
        max_start=max_start,
        min_stop=min_stop,
        prefer_last=True,
    )
    return edges[partition]


def select_regular_edges(target: TargetDensity) -> Floats:
    """Return the equally spaced edges that maximize the penalized Hellinger affinity with `target`."""
    edge_sets = _build_regular_edge_sets(target, *_compute_regular_range(target))
    all_edges = np.unique(np.concatenate(edge_sets))
    root_integrals, empirical_cdf = target.compute_cumulative_statistics(all_edges)

    def compute_penalized_affinity(edges: Floats) -> float:
        indices = np.searchsorted(all_edges, edges)
        affinity = float(np.sqrt(np.diff(empirical_cdf[indices]) / np.diff(edges)) @ np.diff(root_integrals[indices]))
        return affinity - target.bin_penalty * len(edges)

    return max(edge_sets, key=compute_penalized_affinity)


def _compute_regular_range(target: TargetDensity) -> tuple[float, float]:
    """Return the range of the values and boundaries within the outlier fences, snapped to the resolution."""
    screening, cells = target.sample.screening, target.cells
    continuous_part, resolution = screening.continuous_part, screening.resolution
    low, high = cells.origin + cells.scale * np.array([cells.lower.location, cells.upper.location])
    quantiles = continuous_part.compute_quantiles([0.05, 0.95])
    fences = quantiles + _FENCE_MULTIPLIER * np.array([-1, 1]) * ((quantiles[1] - quantiles[0]) or high - low)
    values = np.concatenate([continuous_part.low, continuous_part.high, screening.atoms.low, [low, high]])
    values = values[(values >= fences[0]) & (values <= fences[1])]
    low, high = values.min(), values.max()
    if resolution and (high - low) / resolution < 1e6:
        low, high = target.snap_edges(np.array([low - 0.3 * resolution, high + 0.3 * resolution]))[[0, -1]]
    return low, high


def _build_regular_edge_sets(target: TargetDensity, low: float, high: float) -> list[Floats]:
    """Return equally spaced edges for several bin counts. Widths are multiples of the resolution where possible."""
    resolution, support = target.sample.screening.resolution, target.sample.column.support
    max_bin_count = min(_MAX_REGULAR_BIN_COUNT, max(2, int(target.cells.total_count)))
    edge_sets = []
    for bin_count in np.unique(np.geomspace(1, max_bin_count, 60).astype(int)):
        if resolution and low > support[0]:
            width = math.ceil((high - low) / bin_count / resolution - LOOSE_TOLERANCE) * resolution
            covering_bin_count = math.ceil((high - low) / width - LOOSE_TOLERANCE)
            if low + covering_bin_count * width <= support[1]:
                edge_sets.append(low + width * np.arange(covering_bin_count + 1))
                continue
        if not resolution or bin_count <= (high - low) / resolution:
            edge_sets.append(np.linspace(low, high, bin_count + 1))
    return [edges for edges in edge_sets if np.all(np.diff(edges) > 0)] or [np.array([low, high])]


def select_atom_edges(sample: BinnedSample, is_regular: bool) -> Floats:
    """Return the edges for a `sample` that consists of atoms only, equally spaced if `is_regular`."""
    edges = add_atom_bins(np.empty(0), sample)
    if not is_regular or len(edges) < 3:
        return edges
    bin_count = min(round(np.ptp(edges) / np.diff(edges).min()), _MAX_REGULAR_ATOM_BIN_COUNT)
    return np.linspace(edges[0], edges[-1], bin_count + 1)


def add_atom_bins(edges: Floats, sample: BinnedSample) -> Floats:
    """Return `edges`, which may be empty, with a separate narrow bin for each of the heaviest atoms."""
    screening, continuous_part = sample.screening, sample.screening.continuous_part
    atoms = np.sort(screening.atoms.low[np.argsort(-screening.atoms.weights, kind="stable")[:_MAX_ATOM_BIN_COUNT]])
    if not len(atoms):
        return edges
    gaps = np.diff(atoms)
    if len(continuous_part):
        width = screening.resolution or _ATOM_BIN_RELATIVE_WIDTH * float(
            np.diff(continuous_part.compute_quantiles([0, 0.95]))[0] or np.ptp(edges)
        )
        width = min(width, gaps.min(initial=np.inf))
    elif len(gaps):
        width = gaps.min()
    else:
        width = 1.0 if 1e-3 < abs(atoms[0]) < 1e9 else abs(atoms[0]) / 100 or 1.0
    starts = atoms - width / 2
    if len(edges) and not screening.resolution:
        # An atom at a censoring limit bounds the histogram, so its bin lies on one side of it.
        low, high = continuous_part.low[0], continuous_part.high[-1]
        starts = np.where(atoms <= low, atoms, np.where(atoms >= high, atoms - width, starts))
        starts = np.where(np.append(atoms[:-1] >= high, False), atoms - width / 2, starts)
    stops = np.maximum(starts + width, atoms)
    if starts[-1] < atoms[-1] - 0.9 * width:
        stops[-1] = atoms[-1]
    is_retained = np.all((edges[:, None] < starts - width / 2) | (edges[:, None] > stops + width / 2), axis=1)
    merged_edges = np.unique(np.concatenate([edges[is_retained], starts, stops]).clip(*sample.column.support))
    return merged_edges[np.diff(merged_edges, prepend=-np.inf) > LOOSE_TOLERANCE * width]


def extend_edges(edges: Floats, sample: BinnedSample) -> Floats:
    """Return `edges` extended to cover every row, with one more bin on each side that has values beyond them."""
    frequencies, support = sample.frequencies, sample.column.support
    half_resolution = sample.screening.resolution / 2
    minimum, maximum = frequencies.low[0], frequencies.high[-1]
    edges = edges.copy() if len(edges) > 1 else np.array([minimum, np.nextafter(maximum, np.inf)])
    for index, extreme, sign in ((0, minimum, -1), (-1, maximum, 1)):
        excess = sign * (extreme - edges[index])
        if excess > LOOSE_TOLERANCE * abs(edges[index] - edges[index - sign]):
            outer_edge = min(max(extreme + sign * half_resolution, support[0]), support[1])
            edges = np.append(edges, outer_edge) if sign > 0 else np.append(outer_edge, edges)
        elif excess > 0:
            edges[index] = extreme
    return edges
