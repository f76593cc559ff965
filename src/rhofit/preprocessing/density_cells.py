"""Construction of the `Cells` of a density: a graded mesh that follows the quantiles, with empty cells beyond it."""

import math
from dataclasses import replace

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.data.validation import Bounds
from rhofit.numerics.mesh import build_graded_mesh
from rhofit.preprocessing.boundaries import Boundary, estimate_lower_boundary, estimate_upper_boundary
from rhofit.preprocessing.cells import MESH_GROWTH, Cells
from rhofit.preprocessing.screening import ScreeningResult
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TINY

# These constants are set by hand.
_MIN_OUTER_GROWTH = 1.45  # the ratio of the widths of consecutive cells beyond the data
_OUTER_EXTENT = 30  # how far the cells extend beyond the data, in multiples of its range
_MAX_RELATIVE_OFFSET = 100  # data farther from zero than this many ranges are shifted to a new origin
_MIN_RELATIVE_SCALE = 1e-150  # of the axis scale to the range of the data


def build_density_cells(
    screening: ScreeningResult,
    sample_size: float,
    support: Bounds,
    boundaries: tuple[Boundary, Boundary] | None = None,
) -> Cells:
    """Bin the continuous part of `screening`, whose effective sample size is `sample_size`.

    If `boundaries` is None, they are estimated within `support`.
    """
    table = screening.continuous_part
    low, high = float(table.low[0]), float(table.high[-1])
    # The shift and the scaling are both exact, so no precision is lost near a pole at zero or to a large offset.
    origin = low if max(low, -high) > _MAX_RELATIVE_OFFSET * (high - low) else 0.0
    quartiles = table.centers[[len(table) // 4, len(table) - 1 - len(table) // 4]]
    scale = 2.0 ** math.frexp(max(quartiles[1] - quartiles[0], (high - low) * _MIN_RELATIVE_SCALE))[1]

    def rescale_boundary(boundary: Boundary) -> Boundary:
        return Boundary(
            (boundary.location - origin) / scale,
            boundary.kind,
            boundary.spacing / scale,
            (boundary.declared_bound - origin) / scale,
        )

    boundaries = boundaries or (
        estimate_lower_boundary(table, sample_size, support[0], screening.is_rounded),
        estimate_upper_boundary(table, sample_size, support[1], screening.is_rounded),
    )
    lower, upper = map(rescale_boundary, boundaries)
    weights = np.maximum(table.weights / table.cumulative_weights[-1] * sample_size, TINY)
    table = replace(table, weights=weights).rescale_axis(origin, scale)
    interior = build_interior_edges(table, sample_size, lower, upper)
    extent = _OUTER_EXTENT * (upper.location - lower.location)
    first_width, last_width = interior[1] - interior[0], interior[-1] - interior[-2]
    below = -_build_outer_edges(-interior[0], first_width, min(extent - interior[0], -lower.declared_bound))[::-1]
    above = _build_outer_edges(interior[-1], last_width, min(extent + interior[-1], upper.declared_bound))
    return Cells(table, sample_size, np.concatenate([below, interior, above]), lower, upper, origin, scale)


def build_interior_edges(table: FrequencyTable, sample_size: float, lower: Boundary, upper: Boundary) -> Floats:
    """Return the cell edges that cover `table` and the two boundaries.

    Each cell contains few rows, and fewer in the tails. Cells are narrow relative to the central range of the data.
    """
    n = sample_size
    target_cell_count = min(24 * n**0.25, 640.0)
    rows_per_cell = max(n / target_cell_count, min(2.0, n / 4))
    tail_ranks = 2 * 1.3 ** np.arange(max(0, math.ceil(math.log(1.7 * rows_per_cell) / math.log(1.3))))
    tail_ranks = np.append(0, tail_ranks[tail_ranks < n / 4])
    central_edge_count = max(2, round((n - 2 * tail_ranks[-1]) / rows_per_cell) + 1)
    central_ranks = np.linspace(tail_ranks[-1], n - tail_ranks[-1], central_edge_count)
    ranks = np.concatenate([tail_ranks, central_ranks[1:-1], n - tail_ranks[::-1]])
    points = np.unique(table.compute_quantiles(ranks / n))
    first, last = min(lower.location, table.low[0]), max(upper.location, table.high[-1])
    points = np.concatenate([[first], points[(points > first) & (points < last)], [last]])

    gaps = np.diff(points)
    padded = np.concatenate([gaps[:2][::-1], gaps, gaps[-2:][::-1]]) if len(gaps) > 1 else np.repeat(gaps, 5)
    # The second largest of four adjacent gaps has low variance, and is robust to one empty interval.
    widths = np.sort([padded[:-3], padded[1:-2], padded[2:-1], padded[3:]], axis=0)[2] * 0.8
    widths[[0, -1]] = np.minimum(widths[[0, -1]], 100 * gaps[[0, -1]])  # at a pole, the outermost gap is much smaller
    central_range = np.diff(table.compute_quantiles([0.02, 0.98]))[0] or last - first
    center = points[len(points) // 2]
    widths = np.minimum(widths, (central_range + 2 * np.abs(points - center)) * 1.5 / target_cell_count)
    mesh = build_graded_mesh(points, widths, MESH_GROWTH)

    # Edges lie between value bins. A bin that is wide relative to the mesh is also subdivided, for accurate quadrature.
    bins = np.minimum(np.searchsorted(table.high, mesh), len(table) - 1)
    wide_bins = np.unique(bins[(table.high - table.low)[bins] > 1.5 * np.gradient(mesh)])
    split_counts = np.clip(np.bincount(bins, minlength=len(table))[wide_bins], 2, 16) // 2 * 2
    splits = [np.linspace(table.low[i], table.high[i], k + 1) for i, k in zip(wide_bins, split_counts, strict=True)]
    edges = np.unique(np.concatenate([table.snap_to_bin_edges(mesh), *splits]))
    for location in (lower.location, upper.location):
        nearest = np.argmin(np.abs(edges - location))
        if abs(edges[nearest] - location) < LOOSE_TOLERANCE * np.gradient(edges)[nearest]:
            edges[nearest] = location
    return np.union1d(edges, [lower.location, upper.location])


def _build_outer_edges(start: float, first_width: float, stop: float) -> Floats:
    """Return edges in (`start`, `stop`] whose spacing grows geometrically, including zero if it is in that interval."""
    if stop <= start:
        return np.empty(0)
    ratio = (stop - start) / first_width
    growth = max(_MIN_OUTER_GROWTH, ratio ** (1 / 40))
    edges = start + first_width * np.cumsum(growth ** np.arange(41))
    edges = np.append(edges[edges - start < 0.8 * (stop - start)], stop)
    return np.union1d(edges, [0.0]) if start < 0 < stop else edges
