"""The first pass over a column, which selects its cut points.

These are its extreme values, a bottom-k sample of its distinct values (those with the smallest hashes), and its heavy
hitters. Few rows of a long column qualify, and the others are skipped without a sort.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from rhofit.data.streaming.source import MIN_PARALLEL_ROW_COUNT, Chunk
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_inline, compile_kernel

# These four sizes are set by hand.
HEAVY_HITTER_RATIO = 2**13  # a heavy hitter is a value that occurs in at least one of this many rows
_SAMPLE_SIZE = 2**15  # distinct values in the bottom-k sample
_EXTREME_COUNT = 256  # distinct values retained in each tail
_MAX_TIED_VALUE_COUNT = 200  # with more values that occur four times in a probe, a larger probe is drawn

_MAX_HASH = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class Sketch:
    """A mergeable summary. A value qualifies if its hash is at most `max_hash`, or it is outside (`low`, `high`)."""

    values: Floats  # distinct and sorted: all that qualify, and possibly some that no longer do
    heavy_hitters: Floats  # includes false positives, which are frequent in one chunk only
    max_hash: np.uint64 = _MAX_HASH
    low: float = np.inf
    high: float = -np.inf

    @property
    def is_complete(self) -> bool:
        """Whether `values` contains every distinct value."""
        return len(self.values) <= _SAMPLE_SIZE

    def prune_values(self) -> Sketch:
        """Return the sketch with only the extreme values and the bottom-k sample."""
        if self.is_complete:
            return self
        values = self.values
        hashes = np.empty(len(values), dtype=np.uint64)
        _fill_hashes(values, hashes)
        max_hash = np.partition(hashes, _SAMPLE_SIZE)[_SAMPLE_SIZE]
        is_retained = hashes <= max_hash
        is_retained[:_EXTREME_COUNT] = is_retained[-_EXTREME_COUNT:] = True
        low, high = values[_EXTREME_COUNT - 1], values[-_EXTREME_COUNT]
        return Sketch(values[is_retained], self.heavy_hitters, max_hash, low, high)

    def merge_with(self, other: Sketch) -> Sketch:
        return Sketch(
            merge_distinct(self.values, other.values), merge_distinct(self.heavy_hitters, other.heavy_hitters)
        ).prune_values()


def update_sketch(chunk: Chunk, previous: Sketch | None, has_frequency_weights: bool = False) -> Sketch:
    """Return the sketch of `chunk` and `previous`. With `has_frequency_weights`, the weights are row counts."""
    values = chunk.values
    sketch = previous or Sketch(np.empty(0), np.empty(0))
    probe = _draw_weighted_probe(chunk) if has_frequency_weights else _draw_probe(values, is_first=previous is None)
    thinned = probe[:: max(1, len(probe) // (8 * HEAVY_HITTER_RATIO))]
    heavy_hitters = merge_distinct(sketch.heavy_hitters, thinned[1:][thinned[1:] == thinned[:-1]])
    if sketch.is_complete and len(values) <= 4 * _SAMPLE_SIZE:
        distinct_values = merge_distinct(sketch.values, values if has_frequency_weights else probe)
        return Sketch(distinct_values, heavy_hitters).prune_values()
    # In sorted data every value exceeds the running extremes, but few exceed the extremes of the probe.
    tails = merge_distinct(probe[: 4 * _EXTREME_COUNT], probe[-4 * _EXTREME_COUNT :])
    low, high = tails[[_EXTREME_COUNT, -_EXTREME_COUNT - 1]] if len(tails) > 2 * _EXTREME_COUNT else (np.inf, -np.inf)
    output = np.empty(3 * _SAMPLE_SIZE)
    recent_values = np.full(2 * _SAMPLE_SIZE, np.nan)
    while len(values):
        read_count, output_count = _filter_values(
            values, sketch.max_hash, min(low, sketch.low), max(high, sketch.high), recent_values, output
        )
        sketch = Sketch(merge_distinct(sketch.values, output[:output_count]), heavy_hitters).prune_values()
        values = values[read_count:]
    return sketch


def _draw_probe(values: Floats, is_first: bool) -> Floats:
    """Return a sorted subsample of `values` in which each heavy hitter occurs at least twice.

    The rarest heavy hitter is missed with probability 1/300. A first chunk that is short enough to be the only one is
    not subsampled.
    """
    if len(values) < (MIN_PARALLEL_ROW_COUNT if is_first else 16 * HEAVY_HITTER_RATIO + 1):
        return np.sort(values)
    probe = np.sort(values[_draw_stratified_indices(len(values), 8 * HEAVY_HITTER_RATIO)])
    # If many values are tied, some are borderline heavy hitters, which a larger probe does not miss.
    if len(merge_distinct(probe[3:][probe[3:] == probe[:-3]])) > _MAX_TIED_VALUE_COUNT:
        return np.sort(values[_draw_stratified_indices(len(values), min(32 * HEAVY_HITTER_RATIO, len(values)))])
    return probe


def _draw_weighted_probe(chunk: Chunk) -> Floats:
    """As `_draw_probe` for frequency weights, by systematic sampling of the cumulative weights."""
    chunk = chunk.sort_by_value()
    totals = np.cumsum(np.asarray(chunk.weights))
    return chunk.values[np.searchsorted(totals, np.linspace(0, totals[-1], 4 * HEAVY_HITTER_RATIO))]


@lru_cache(4)
def _draw_stratified_indices(row_count: int, stratum_count: int) -> Indices:
    """Return one random index per stratum, so that periodicity in the rows cannot hide a value."""
    stratum_size = row_count // stratum_count
    starts = np.arange(0, row_count - stratum_size + 1, stratum_size)
    return starts + np.random.default_rng(0).integers(stratum_size, size=len(starts))


def merge_distinct(*arrays: Floats) -> Floats:
    """Return the sorted distinct values of `arrays`, with −0 replaced by 0."""
    merged = np.concatenate(arrays)
    if np.any(merged[1:] < merged[:-1]):
        merged.sort()
    return merged[np.append(True, merged[1:] != merged[:-1])[: len(merged)]] + 0.0


@compile_inline
def _compute_hash(value: float) -> Any:
    """Return a 64-bit hash. It is injective, so distinct values never collide."""
    bits = np.float64(value if value != 0 else 0.0).view(np.uint64)  # −0 and 0 have different bit patterns
    mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@compile_kernel
def _fill_hashes(values: Floats, hashes: Any) -> None:
    for i in range(len(values)):
        hashes[i] = _compute_hash(values[i])


@compile_kernel
def _filter_values(
    values: Floats, max_hash: Any, low: float, high: float, recent_values: Floats, output: Floats
) -> tuple[int, int]:
    """Copy the qualifying `values` to `output` until it is full, and return the numbers read and written.

    `recent_values` is a direct-mapped cache that removes most duplicates.
    """
    output_count = 0
    flags = np.zeros(1024, dtype=np.uint8)
    flag_words = flags.view(np.uint64)
    for start in range(0, len(values), len(flags)):
        if output_count + len(flags) > len(output):
            return start, output_count
        block = values[start : start + len(flags)]
        for i in range(len(block)):  # this loop vectorizes
            flags[i] = (_compute_hash(block[i]) <= max_hash) | (block[i] <= low) | (block[i] >= high)
        for word in range((len(block) + 7) // 8):
            for i in range(8 * word, min(8 * word + 8, len(block)) if flag_words[word] else 0):
                cache_index = (_compute_hash(block[i]) >> np.uint64(24)) & np.uint64(len(recent_values) - 1)
                if flags[i] and recent_values[cache_index] != block[i]:
                    output[output_count] = recent_values[cache_index] = block[i]
                    output_count += 1
    return len(values), output_count
