"""Reduction of a column to a frequency table of bounded size, which is exact up to 32,768 distinct values.

The first pass selects cut points, and the second sums the weights at each cut point and between them. Neither depends
on the row order or on the chunk boundaries, except for a small probability of missing a borderline heavy hitter.
"""

from functools import partial

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.data.streaming.bin_lookup import BinLookupTable, BinStatistics
from rhofit.data.streaming.sketch import HEAVY_HITTER_RATIO, Sketch, merge_distinct, update_sketch
from rhofit.data.streaming.source import Chunk, Source
from rhofit.numerics.mesh import build_graded_mesh
from rhofit.utils.arrays import Floats


def build_frequency_table(source: Source, has_frequency_weights: bool = False) -> FrequencyTable:
    """Bin the rows of `source` in two passes. With `has_frequency_weights`, the weights are row counts."""
    sketch = source.reduce_chunks(
        partial(update_sketch, has_frequency_weights=has_frequency_weights), Sketch.merge_with
    )
    if sketch.is_complete:
        cut_points = required_points = sketch.values
    else:
        required_points = _refine_cut_points(sketch.values)
        cut_points = merge_distinct(required_points, sketch.heavy_hitters)
    low, high, weights, row_counts = source.reduce_chunks(
        BinLookupTable.from_cut_points(cut_points).accumulate_chunk, BinStatistics.merge_with
    ).interleave_bins()
    if has_frequency_weights:
        row_counts = weights
    if len(cut_points) > len(required_points):  # drop the heavy hitters that were frequent in one chunk only
        is_retained = row_counts[::2] >= max(2, row_counts.sum() / HEAVY_HITTER_RATIO)
        is_retained[np.searchsorted(cut_points, required_points)] = True
        starts = np.flatnonzero(np.repeat(is_retained, 2)[:-1])
        low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
        weights, row_counts = np.add.reduceat(weights, starts), np.add.reduceat(row_counts, starts)
    return FrequencyTable(low + 0.0, high + 0.0, weights, row_counts)[np.flatnonzero(row_counts)]  # −0 becomes 0


def sum_bin_weights(source: Source, edges: Floats, power: int = 1) -> Floats:
    """Return the sum of `weight**power` in each bin. As in NumPy, only the last bin includes its right edge."""
    cut_points, edge_indices = np.unique(edges, return_inverse=True)
    accumulate = partial(_accumulate_powers, lookup_table=BinLookupTable.from_cut_points(cut_points), power=power)
    weights = source.reduce_chunks(accumulate, BinStatistics.merge_with).interleave_bins()[2]
    totals = np.zeros(len(edges) - 1)
    totals[np.diff(edge_indices) > 0] = weights[:-1:2] + weights[1::2]
    totals[-1] += weights[-1]
    return totals


def _accumulate_powers(
    chunk: Chunk, statistics: BinStatistics | None, lookup_table: BinLookupTable, power: int
) -> BinStatistics:
    if chunk.weights is not None and power != 1:
        with np.errstate(over="ignore"):
            chunk = Chunk.from_arrays(chunk.values, chunk.weights**power)
    return lookup_table.accumulate_chunk(chunk, statistics)


def _refine_cut_points(cut_points: Floats) -> Floats:
    """Add cut points where the spacing changes fast, so that no bin spans an empty gap or a long tail segment."""
    coarse_points = np.append(cut_points[:-1:16], cut_points[-1])
    return merge_distinct(cut_points, build_graded_mesh(coarse_points, np.gradient(coarse_points), growth=0.5))
