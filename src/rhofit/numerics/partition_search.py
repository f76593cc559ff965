"""Optimal partitions of a sequence of edges into segments, by dynamic programming.

A partition is returned as the increasing indices of its edges, the two outer edges included.
"""

import math
from enum import IntEnum

import numpy as np

from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_inline, compile_kernel, compute_fast_log
from rhofit.utils.epsilons import TINY

_MIN_KEY = -(2**63)


class SegmentGain(IntEnum):
    """The term that a segment adds to the objective, and the rows of the `statistics` array that define it."""

    POISSON_LIKELIHOOD = 0
    """count × log(count / width). Rows: the edges, and the cumulative counts."""
    HELLINGER_AFFINITY = 1
    """√(count / width) × ∫√density. Rows: the edges, the cumulative counts, and the cumulative ∫√density."""
    TABULATED = 2
    """`statistics[stop, start]`. Only entries with start < stop are read."""


def find_penalized_partition(
    gain: SegmentGain,
    statistics: Floats,
    penalty: float,
    *,
    max_start: int = 0,
    min_stop: int = -1,
    prefer_last: bool = False,
) -> Indices:
    """Return the partition that maximizes the total `gain` minus `penalty` for each segment.

    It may start at any edge up to `max_start`, and stop at any edge from `min_stop` on. Among equally good
    starts of a segment the first is selected, or the last if `prefer_last` is true.
    """
    objectives = np.zeros((1, statistics.shape[1]))
    starts = np.zeros(objectives.shape, dtype=np.intp)
    _maximize_objectives(gain.value, statistics, penalty, 0, max_start, prefer_last, objectives, starts)
    stop = min_stop % statistics.shape[1]
    return _trace_partition(starts, 0, 0, max_start, stop + int(objectives[0, stop:].argmax()))


def find_partitions_by_size(gain: SegmentGain, statistics: Floats, max_segment_count: int) -> list[Indices]:
    """Return the partition of all edges with the greatest total `gain` for 1, 2, … `max_segment_count` segments.

    The list ends early when every edge is used. Among equally good starts of a segment the first is selected.
    """
    last_edge = statistics.shape[1] - 1
    objectives = np.full((min(max_segment_count, last_edge) + 1, last_edge + 1), -np.inf)
    objectives[0, 0] = 0.0
    starts = np.zeros(objectives.shape, dtype=np.intp)
    _maximize_objectives(gain.value, statistics, 0.0, 1, 0, False, objectives, starts)
    return [_trace_partition(starts, layer, 1, 0, last_edge) for layer in range(1, len(starts))]


def _trace_partition(starts: Indices, layer: int, layer_step: int, max_start: int, stop: int) -> Indices:
    """Follow `starts` back from edge `stop` of `layer` to an edge that is at most `max_start`."""
    edge_indices = [stop]
    while edge_indices[-1] > max_start:
        edge_indices.append(starts.item(layer, edge_indices[-1]))
        layer -= layer_step
    return np.array(edge_indices[::-1])


@compile_kernel
def _maximize_objectives(
    gain: int,
    statistics: Floats,
    penalty: float,
    layer_step: int,
    max_start: int,
    prefer_last: bool,
    objectives: Floats,
    starts: Indices,
) -> None:
    """Fill `objectives[layer, stop]` for stop > `max_start`, and `starts` with the start of the last segment.

    objectives[layer, stop] = max over start of objectives[layer − layer_step, start] + gain(start, stop) − penalty.
    With `layer_step` 1 the layer is the segment count; with 0 there is one layer, of any segment count.
    """
    gains, keys = np.zeros(statistics.shape[1]), np.zeros(statistics.shape[1], dtype=np.int64)
    for stop in range(max_start + 1, len(gains)):
        if gain == SegmentGain.POISSON_LIKELIHOOD:
            edge, total = statistics[0, stop], statistics[1, stop]
            for start in range(stop):  # two loops are faster than one with both divisions
                gains[start] = (total - statistics[1, start]) / (edge - statistics[0, start]) + TINY
            for start in range(stop):
                gains[start] = (total - statistics[1, start]) * compute_fast_log(gains[start])
        elif gain == SegmentGain.HELLINGER_AFFINITY:
            edge, total, root = statistics[0, stop], statistics[1, stop], statistics[2, stop]
            for start in range(stop):
                height = (total - statistics[1, start]) / (edge - statistics[0, start])
                gains[start] = math.sqrt(height) * (root - statistics[2, start])
        else:
            for start in range(stop):
                gains[start] = statistics[stop, start]
        for layer in range(layer_step, len(objectives)):
            # Integer maxima are vectorized, whereas floating-point ones are not while NaN keeps its meaning.
            best_key = _MIN_KEY
            for start in range(stop):
                keys[start] = _compute_sort_key(objectives[layer - layer_step, start] + gains[start])
                best_key = max(best_key, keys[start])
            best_start, direction = (stop - 1, -1) if prefer_last else (0, 1)
            while keys[best_start] != best_key:
                best_start += direction
            objectives[layer, stop] = objectives[layer - layer_step, best_start] + gains[best_start] - penalty
            starts[layer, stop] = best_start


@compile_inline
def _compute_sort_key(value: float) -> int:
    """Return an integer that is ordered as `value` is."""
    bits = np.float64(value).view(np.int64)
    return int(bits if bits >= 0 else _MIN_KEY - bits)
