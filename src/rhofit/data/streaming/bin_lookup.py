"""The second pass over a column: the number of rows at each cut point and between cut points, without a sort.

A value is located by a two-level lookup table. Its logarithmic distance from the densest cut point selects a segment.
Each segment is divided into a few buckets per cut point, and each bucket stores the number of cut points before it.
A binary search is needed only for a value that is very close to a cut point.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from rhofit.data.streaming.source import Chunk
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_inline, compile_kernel
from rhofit.utils.epsilons import TINY

_BUCKETS_PER_CUT_POINT = 3
_BLOCK_SIZE = 512


class BinStatistics(NamedTuple):
    """Statistics of 2k + 1 bins: first the k + 1 open intervals around k cut points, then the cut points."""

    counts: Floats  # shape (2k + 1, 3): the minimum value, the maximum value and the row count
    weights: Floats  # the sum of the weights in each bin; empty if the rows are unweighted

    def merge_with(self, other: BinStatistics) -> BinStatistics:
        a, b = self.counts.T, other.counts.T
        counts = np.column_stack([np.minimum(a[0], b[0]), np.maximum(a[1], b[1]), a[2] + b[2]])
        return BinStatistics(counts, self.weights + other.weights)

    def interleave_bins(self) -> Floats:
        """Return the minima, maxima, weights and row counts of the bins in ascending order, with shape (4, 2k − 1).

        Cut points alternate with the intervals between them. The two unbounded intervals are omitted.
        """
        minima, maxima, row_counts = self.counts.T
        weights = self.weights if self.weights.size else row_counts
        k = len(self.counts) // 2
        order = np.column_stack([k + 1 + np.arange(k), 1 + np.arange(k)]).ravel()[:-1]
        return np.array([statistic[order] for statistic in (minima, maxima, weights, row_counts)])


@dataclass(frozen=True)
class BinLookupTable:
    cut_points: Floats  # sorted and distinct, followed by an infinite sentinel
    origin: float  # the location at which the cut points are densest
    spacing: float  # the spacing of the cut points at `origin`
    min_key: int  # the key of the first cut point
    max_key: int  # the key of the last cut point
    segments: Any  # bit fields: the index of the first bucket (32 bits) and the bucket count (32 bits)
    buckets: Any  # bit fields: the number of earlier cut points, and the offsets of the next two (7 bits each)

    @classmethod
    def from_cut_points(cls, cut_points: Floats) -> BinLookupTable:
        halved_sample = cut_points[:: 1 + len(cut_points) // 512] / 2
        origin = 2 * halved_sample[int(np.argmin(np.diff(halved_sample, append=np.inf)))]
        spacing = max(np.diff(halved_sample).min(initial=1e300), TINY)
        keys = np.empty(len(cut_points), dtype=np.intp)
        _fill_keys(cut_points, origin, spacing, keys)
        min_key, max_key = int(keys[0]), int(keys[-1])
        keys = keys - keys[0]

        segment_sizes = np.bincount(keys >> 32) * _BUCKETS_PER_CUT_POINT + 1
        segment_starts = np.cumsum(segment_sizes) - segment_sizes
        segments = (segment_starts << 32 | segment_sizes).astype(uint64)

        # Positions are fixed-point numbers whose integer part, above bit 32, is the bucket index.
        positions = (segment_starts[keys >> 32] << 32) + (keys & 0xFFFFFFFF) * segment_sizes[keys >> 32]
        offsets = np.append((positions >> 25) & 127, [0, 0])
        point_counts = np.bincount(positions >> 32, minlength=segment_sizes.sum() + 1)
        earlier_counts = np.cumsum(point_counts) - point_counts
        first_offsets = np.where(point_counts, offsets[earlier_counts], 127)
        second_offsets = np.where(point_counts > 1, offsets[earlier_counts + 1], 127)
        buckets = earlier_counts << 14 | second_offsets << 7 | first_offsets
        buckets = buckets.astype(np.uint32 if len(cut_points) < 2**18 else uint64)  # 32 bits fit the CPU cache better
        return cls(np.append(cut_points, np.inf), origin, spacing, min_key, max_key, segments, buckets)

    def accumulate_chunk(self, chunk: Chunk, statistics: BinStatistics | None) -> BinStatistics:
        """Add the rows of `chunk` to `statistics` in place, or to empty statistics if it is None."""
        if statistics is None:
            bin_count = 2 * len(self.cut_points) - 1
            weight_sums = np.zeros(0 if chunk.weights is None else bin_count)
            statistics = BinStatistics(np.tile([np.inf, -np.inf, 0], (bin_count, 1)), weight_sums)
        weights = chunk.values[:0] if chunk.weights is None else chunk.weights
        key_parameters = self.origin, self.spacing, self.min_key, self.max_key
        _accumulate_bins(
            chunk.values, weights, self.cut_points, *key_parameters, self.segments, self.buckets, *statistics
        )
        return statistics


@compile_inline
def _compute_key(value: float, origin: float, spacing: float) -> Any:
    """Return an integer that is nondecreasing in `value`. Its bits above the 32nd count sixteenths of an octave."""
    octaves = np.float64(abs(value - origin) + spacing).view(np.int64) - np.float64(spacing).view(np.int64)
    return octaves >> 16 if value > origin else -(octaves >> 16)


@compile_kernel
def _fill_keys(values: Floats, origin: float, spacing: float, keys: Indices) -> None:
    for i in range(len(values)):
        keys[i] = _compute_key(values[i], origin, spacing)


@compile_kernel
def _accumulate_bins(
    values: Floats, weights: Floats, cut_points: Floats, origin: float, spacing: float, min_key: int, max_key: int,
    segments: Any, buckets: Any, counts: Floats, weight_sums: Floats,
) -> None:  # fmt: skip
    """Add `values` and `weights` to `counts` and `weight_sums`, the fields of a `BinStatistics`.

    Each step is a separate branchless loop over a block, so that many memory loads are in flight at once.
    """
    scratch = np.zeros((4, _BLOCK_SIZE + 1), dtype=uint64)
    positions, bin_indices, is_ambiguous, ambiguous_rows = scratch[0], scratch[1], scratch[2], scratch[3]
    shift, low_mask, offset_mask = uint64(32), uint64(0xFFFFFFFF), uint64(127)
    interval_count = uint64(len(cut_points))
    for start in range(0, len(values), _BLOCK_SIZE):
        block = values[start : start + _BLOCK_SIZE]
        for i in range(len(block)):
            positions[i] = uint64(min(max(_compute_key(block[i], origin, spacing), min_key), max_key) - min_key)
        for i in range(len(block)):
            segment = segments[positions[i] >> shift]
            positions[i] = (segment & ~low_mask) + (positions[i] & low_mask) * (segment & low_mask)
        for i in range(len(block)):
            bin_indices[i] = buckets[positions[i] >> shift]
        for i in range(len(block)):
            offset, bucket = (positions[i] >> uint64(25)) & offset_mask, bin_indices[i]
            is_ambiguous[i] = (offset == bucket & offset_mask) | (offset >= (bucket >> uint64(7)) & offset_mask)
            bin_indices[i] = (bucket >> uint64(14)) + uint64(offset > bucket & offset_mask)

        # A binary search, run in lockstep, locates the values that the offsets leave ambiguous.
        ambiguous_count = uint64(0)
        search_width = uint64(0)
        for i in range(len(block)):
            ambiguous_rows[ambiguous_count] = i
            ambiguous_count += is_ambiguous[i]
        for row in ambiguous_rows[:ambiguous_count]:
            next_bucket = buckets[(positions[row] >> shift) + uint64(1)]
            search_width = max(search_width, (next_bucket >> uint64(14)) - bin_indices[row])
        while search_width:
            step = (search_width + uint64(1)) >> uint64(1)
            for row in ambiguous_rows[:ambiguous_count]:
                cut_point = cut_points[min(bin_indices[row] + step, interval_count) - uint64(1)]
                bin_indices[row] += step * uint64(cut_point < block[row])
            search_width -= step
        for row in ambiguous_rows[:ambiguous_count]:
            bin_indices[row] += interval_count * uint64(cut_points[bin_indices[row]] == block[row])

        for i in range(len(block)):
            index, value = bin_indices[i], block[i]
            minimum, maximum = counts[index, 0], counts[index, 1]
            counts[index, 0] = minimum if minimum < value else value
            counts[index, 1] = maximum if maximum > value else value
            counts[index, 2] += 1
        for i in range(len(block) if len(weights) else 0):
            weight_sums[bin_indices[i]] += weights[start + i]
