"""Binning of counts with an exposure into `Cells`: events in a window, or responses along x."""

import math
from dataclasses import replace

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.preprocessing.boundaries import Boundary
from rhofit.preprocessing.cells import Cells
from rhofit.preprocessing.density_cells import build_interior_edges
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TINY

# These thresholds are set by hand.
MAX_SEPARATE_POINT_COUNT = 64  # with at most this many values of x, each has a separate cell
_END_EVENT_COUNT = 2.5  # an end cell extends at least halfway to this many events, or has the regular width


def build_rate_cells(
    counts: FrequencyTable, exposure: FrequencyTable, low: float, high: float, effective_sample_size: float
) -> Cells:
    """Return cells on [`low`, `high`] whose edges follow the quantiles of `counts`.

    Wide cells are subdivided, because a rate must also be resolved where it is low.
    """
    scale = 2.0 ** math.frexp(high - low)[1]
    total_count = float(counts.cumulative_weights[-1])
    counts, exposure = counts.rescale_axis(low, scale), exposure.rescale_axis(low, scale)
    length = (high - low) / scale
    lower, upper = Boundary(0.0, "declared", 0.0, 0.0), Boundary(length, "declared", 0.0, length)
    nonempty = counts[counts.weights > 0]
    nonempty = replace(nonempty, weights=np.maximum(nonempty.weights * (effective_sample_size / total_count), TINY))
    if len(nonempty) > 1:
        edges = build_interior_edges(nonempty, effective_sample_size, lower, upper)
    else:
        edges = np.array([0, length])

    regular_width = length / min(max(40 * effective_sample_size**0.3, 64), 700)
    widths = np.diff(edges)
    split_counts = np.ceil(widths / regular_width - 0.2).clip(1).astype(int)
    offsets = np.repeat(widths / split_counts, split_counts) * _concatenate_ranges(split_counts)
    edges = np.append(np.repeat(edges[:-1], split_counts) + offsets, length)
    if exposure.has_point_bins:
        edges = exposure.gap_centers if len(exposure) <= MAX_SEPARATE_POINT_COUNT else exposure.snap_to_gaps(edges)
    else:
        # A single event that is close to a boundary by chance must not get a very narrow cell.
        end_fraction = _END_EVENT_COUNT / total_count
        first, last = counts.compute_quantiles(np.clip([end_fraction, 1 - end_fraction], 0, 1))
        min_edge, max_edge = min(first / 2, regular_width), length - min((length - last) / 2, regular_width)
        edges = edges[(edges >= min_edge) & (edges <= max_edge)]
        edges = np.concatenate([edges, counts.snap_to_bin_edges(edges), exposure.low, exposure.high])
    edges = np.unique(np.concatenate([[0, length], edges]))
    edges = edges[np.append(np.diff(edges) > ROUNDING_TOLERANCE, True)]
    edges[0] = 0
    return Cells(
        counts, total_count, edges, lower, upper, low, scale,
        exposure_table=exposure, sample_size_override=effective_sample_size,
    )  # fmt: skip


def _concatenate_ranges(lengths: Indices) -> Floats:
    """Return the concatenation of `range(length)` over `lengths`."""
    return np.arange(lengths.sum(), dtype=float) - np.repeat(np.cumsum(lengths) - lengths, lengths)
