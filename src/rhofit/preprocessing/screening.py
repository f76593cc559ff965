"""Screening of a column for outliers, atoms, heaping, rounding and duplicated rows. The remainder has a density."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rhofit.data.frequency_table import FrequencyTable
from rhofit.data.validation import Bounds
from rhofit.numerics.resolution import detect_resolution
from rhofit.preprocessing.heaping import remove_heaping
from rhofit.utils.arrays import Floats

# All thresholds in this module are set by hand.

_MIN_GROUP_SIZE = 8  # distinct values that form a real group, or that suffice for a comparison with neighbors

# Values that differ only by floating-point error.
_MAX_ERROR_ULPS = 8
_MIN_SEPARATION_RATIO = 100  # of the gaps around a cluster of such values to the error
_MIN_GAP_SIZE_JUMP = 1e4  # the ratio of consecutive sorted gaps that separates cancellation error from real gaps
_MAX_VARIANT_COUNT = 6  # floats that arithmetic produces from one value

# Outliers, in each tail.
_MAX_OUTLIER_FRACTION = 0.01
_SMALL_SAMPLE_OUTLIER_COUNT, _SMALL_SAMPLE_OUTLIER_FRACTION = 5, 0.1  # this many are allowed, up to this fraction
_TINY_SAMPLE_OUTLIER_COUNT, _TINY_SAMPLE_OUTLIER_FRACTION = 1.5, 0.25  # likewise
_MAX_OUTLIER_BIN_COUNT = 256
_MAX_TAIL_BIN_COUNT = 300
_MAX_HILL_BIN_COUNT = 20
_MIN_DISTANCE_RATIO = 2  # of an outlier's distance from the median to that of the next value
_MIN_LOG_GAP = 6  # the logarithm of that ratio, in units of the Hill estimate
_GROUP_DISTANCE_RATIO = 1e6  # the additional ratio that is required of a group

# Rounding and duplicated rows.
_LATTICE_TOLERANCE, _MAX_LATTICE_MULTIPLE, _MIN_LATTICE_TESTED_FRACTION = 0.1, 20.5, 0.2  # for `detect_resolution`
_MIN_TIED_FRACTION = 0.1  # with fewer rows tied, the resolution is too fine to matter
_TIE_LIMIT_FACTOR, _TIE_LIMIT_OFFSET = 3, 10  # limit the ties on a lattice, as a linear function of the adjacent pairs
_MIN_IRREGULAR_LOG_RATIO = 0.75  # the median absolute log ratio of consecutive gaps
_MAX_DUPLICATION_FACTOR = 20  # values that are repeated more often than this, and not by rounding, are all atoms
_MAX_DISCRETE_VALUE_COUNT = 200  # provided that there are at most this many
_MIN_COARSE_STEP_RATIO = 4.5  # of a local step to the resolution, for the local step to be used
_MIN_COARSE_ROW_COUNT = 2  # the local row count per value must also exceed this
_MAX_COARSE_FRACTION = 0.01  # of the weight in bins wider than twice the resolution, for a constant resolution

# Atoms.
_MIN_ATOM_ROW_COUNT = 6
_DENSE_NEIGHBOR_COUNT = 4  # the data are dense if any baseline exceeds this
_DENSE_SPIKE_RATIO, _SPARSE_SPIKE_RATIO = 8.0, 3.0  # of the row count of an atom to its baseline
_END_SPIKE_RATIO = 4  # the same for the minimum and maximum, before the adjustment for the trend
_SPIKE_Z_SCORE = 2  # Poisson standard deviations that are added to the threshold
_MAX_SECOND_NEIGHBOR_RATIO = 3  # caps the contribution of second neighbors to a baseline
_MIN_ISOLATION_RATIO = 20  # of the gaps on both sides of an isolated value to the typical gap
_ISOLATED_SPIKE_RATIO = 3
_MIN_RETAINED_BASELINE = 2  # a larger baseline stays in the continuous part


@dataclass(frozen=True)
class ScreeningResult:
    continuous_part: FrequencyTable  # the rows that have a density, with rounded values widened to their intervals
    atoms: FrequencyTable
    outliers: FrequencyTable
    resolution: float  # 0 unless the values are rounded to a constant step
    is_rounded: bool
    heaping_period: float  # the longest period of heaping, or 0
    duplication_factor: float = 1.0  # the typical multiplicity of a row, if ties are not due to rounding

    @classmethod
    def from_unscreened(cls, table: FrequencyTable) -> ScreeningResult:
        return cls(table, table[:0], table[:0], 0.0, is_rounded=False, heaping_period=0.0)


def screen_values(
    table: FrequencyTable, support: Bounds, is_bounded: bool = False, detect_atoms: bool = True
) -> ScreeningResult:
    """Split `table` into outliers, atoms and a continuous part, from which heaping and rounding are removed.

    With `is_bounded`, as on a circle or in a window, no value is an outlier. Rounding intervals are cut to `support`.
    """
    table = _merge_float_variants(table)
    start, stop = 0, len(table)
    if not is_bounded:
        start += _count_outlier_bins(table[::-1], -1)
        stop -= _count_outlier_bins(table, 1)
    outliers = table[np.r_[:start, stop : len(table)]]
    table = table[start:stop]
    if len(table) > 1 and table.row_counts[table.low == table.high].max() <= 1:
        return ScreeningResult(table, table[:0], outliers, 0.0, is_rounded=False, heaping_period=0.0)

    resolution = _detect_bin_resolution(table)
    smoothed, heaping_period = remove_heaping(table, resolution)
    if resolution and _has_excess_ties(table, resolution, bool(heaping_period)):
        resolution = heaping_period = 0.0  # as for seconds that are written as minutes with three decimals
    if heaping_period:
        table = smoothed
    atoms, table = _split_atoms(table, resolution) if detect_atoms else (table[:0], table)
    if len(atoms):  # an atom need not lie on the lattice, so the resolution is detected again
        new_resolution = _detect_bin_resolution(table)
        if new_resolution and not _has_excess_ties(table, new_resolution, bool(heaping_period)):
            resolution = new_resolution

    is_point = table.low == table.high
    is_tied = is_point & (table.row_counts > 1)
    point_counts = table.row_counts[is_point]
    if len(table) < 2 or table.row_counts[is_tied].sum() < _MIN_TIED_FRACTION * point_counts.sum():
        return ScreeningResult(table, atoms, outliers, 0.0, is_rounded=False, heaping_period=heaping_period)
    if not resolution and _has_irregular_gaps(table.low[is_tied]):
        duplication_factor = float(point_counts @ point_counts / point_counts.sum())
        if (
            detect_atoms
            and duplication_factor > _MAX_DUPLICATION_FACTOR
            and not len(atoms)
            and is_point.all()
            and len(table) <= _MAX_DISCRETE_VALUE_COUNT
        ):
            return ScreeningResult(table[:0], table, outliers, 0.0, is_rounded=False, heaping_period=0.0)
        return ScreeningResult(
            table, atoms, outliers, 0.0,
            is_rounded=False, heaping_period=heaping_period, duplication_factor=duplication_factor,
        )  # fmt: skip
    widened = _widen_rounded_values(table, resolution, support)
    coarse_weight = np.sum(widened.weights, where=is_point & (widened.high - widened.low > 2 * resolution))
    is_constant_step = coarse_weight < _MAX_COARSE_FRACTION * widened.cumulative_weights[-1]
    resolution = resolution if is_constant_step else 0.0
    return ScreeningResult(widened, atoms, outliers, resolution, is_rounded=True, heaping_period=heaping_period)


def _has_excess_ties(table: FrequencyTable, resolution: float, is_heaped: bool) -> bool:
    """Return whether ties are too frequent for rounding to `resolution`.

    On a true lattice, heaps aside, two rows are about as likely to be one step apart as to be equal.
    """
    if np.any(table.low < table.high) or len(table) < 2 * _MIN_GROUP_SIZE:
        return False
    counts = table.row_counts * (np.round(table.low / resolution) % 5 > 0 if is_heaped else 1)
    # The square roots and the cap keep a narrow peak or an atom from dominating the sums.
    tie_sum = np.minimum(np.sqrt(counts * np.maximum(counts - 1, 0)), np.sort(counts)[-_MIN_GROUP_SIZE]).sum()
    adjacent_sum = np.sqrt(table.row_counts[:-1] * table.row_counts[1:]) @ (np.diff(table.low) < 1.5 * resolution)
    return bool(tie_sum > _TIE_LIMIT_FACTOR * adjacent_sum + _TIE_LIMIT_OFFSET)


def _has_irregular_gaps(tied_values: Floats) -> bool:
    """Distinguish duplicated rows, whose gaps are as random as any sample's, from rounding, whose gaps vary slowly."""
    return (
        len(tied_values) > 2 * _MIN_GROUP_SIZE
        and np.median(np.abs(np.diff(np.log(np.diff(tied_values))))) > _MIN_IRREGULAR_LOG_RATIO
    )


def _merge_float_variants(table: FrequencyTable) -> FrequencyTable:
    """Merge values that differ only by floating-point error, such as 0.3 and 0.1 + 0.2."""
    if len(table) < 2:
        return table
    gaps = table.low[1:] - table.high[:-1]
    max_errors = _MAX_ERROR_ULPS * np.spacing(np.abs(table.low[1:]))
    is_error = gaps <= max_errors
    if is_error.any():
        # If the surrounding gaps are nearly as small, the floating-point spacing is itself the resolution.
        cluster_bounds = np.flatnonzero(np.r_[True, ~is_error, True])
        cluster_sizes = np.diff(cluster_bounds)
        is_separated = np.r_[True, gaps > _MIN_SEPARATION_RATIO * max_errors, True][cluster_bounds]
        is_mergeable = is_separated[:-1] & is_separated[1:] & (cluster_sizes <= _MAX_VARIANT_COUNT)
        is_error &= np.repeat(is_mergeable, cluster_sizes)[1:]
    if table.row_counts.sum() >= 2 * len(table) > 6 and np.any(table.low % 1):
        # Cancellation in differences of large numbers gives larger errors, which show as a jump in the sorted gaps.
        sorted_gaps = np.sort(gaps)
        jumps = np.flatnonzero(sorted_gaps[1:] / _MIN_GAP_SIZE_JUMP > sorted_gaps[:-1])
        if len(jumps):
            max_error = sorted_gaps[jumps[0]]
            if np.diff(np.flatnonzero(np.r_[True, gaps > max_error, True])).max() <= _MAX_VARIANT_COUNT:
                is_error |= (gaps <= max_error) & (len(sorted_gaps) - jumps[0] > 3)
    if not is_error.any():
        return table
    starts = np.flatnonzero(np.r_[True, ~is_error])
    merged = table.merge_bins(starts)
    is_point = np.logical_and.reduceat(table.low == table.high, starts)
    return FrequencyTable(merged.low, np.where(is_point, merged.low, merged.high), merged.weights, merged.row_counts)


def _count_outlier_bins(table: FrequencyTable, sign: int) -> int:
    """Return the number of final bins of `table` that lie beyond a gap too large for a Pareto tail.

    `sign` is 1 if `table` is ascending and −1 if it is descending. Gaps are in log distance from the median bin.
    """
    center = (len(table) - 1) // 2 if len(table) > _MIN_GROUP_SIZE else 0
    distances = sign * (table.centers[:center:-1][:_MAX_TAIL_BIN_COUNT] - table.centers[center])
    log_distances = np.log(distances[distances > 0])
    row_count = table.row_counts.sum()
    max_fraction = max(
        _MAX_OUTLIER_FRACTION,
        min(_SMALL_SAMPLE_OUTLIER_COUNT / row_count, _SMALL_SAMPLE_OUTLIER_FRACTION),
        min(_TINY_SAMPLE_OUTLIER_COUNT / row_count, _TINY_SAMPLE_OUTLIER_FRACTION),
    )
    tail_weights = np.cumsum(table.weights[::-1][:_MAX_OUTLIER_BIN_COUNT])
    max_count = int(np.searchsorted(tail_weights, max_fraction * table.weights.sum(), side="right"))
    max_count = min(max_count, len(log_distances) - 1)
    log_gaps = -np.diff(log_distances[: max(max_count, 0) + 1])
    for count in np.flatnonzero(log_gaps > np.log(_MIN_DISTANCE_RATIO))[::-1] + 1:
        tail = log_distances[count : count + 1 + min(_MAX_HILL_BIN_COUNT, len(table) // 5)]
        hill_estimate = (np.sum(tail - tail[-1]) + 1) / len(tail)  # shrunk toward 1 if there are few values
        group_penalty = np.log(_GROUP_DISTANCE_RATIO) if count >= _MIN_GROUP_SIZE else 0
        if log_gaps[count - 1] > _MIN_LOG_GAP * hill_estimate + group_penalty:
            return int(count)
    return 0


def _detect_bin_resolution(table: FrequencyTable) -> float:
    """Return the spacing of a lattice that contains the values, or 0."""
    return detect_resolution(
        table.low[1:] - table.high[:-1],
        tolerance=_LATTICE_TOLERANCE,
        max_multiple=_MAX_LATTICE_MULTIPLE,
        min_tested_fraction=_MIN_LATTICE_TESTED_FRACTION,
    )


def _split_atoms(table: FrequencyTable, resolution: float) -> tuple[FrequencyTable, FrequencyTable]:
    """Return the atoms, whose row counts far exceed the baseline from their neighbors, and the remainder."""
    counts = table.row_counts
    is_point = table.low == table.high
    if len(table) == 1 or (len(table) < _MIN_GROUP_SIZE and not resolution and counts.min() >= _MIN_ATOM_ROW_COUNT):
        return table, table[:0]
    baselines = np.ones(len(table))
    baselines[is_point] = _estimate_baseline_counts(counts[is_point])
    ratios = np.full(len(table), _DENSE_SPIKE_RATIO if baselines.max() > _DENSE_NEIGHBOR_COUNT else _SPARSE_SPIKE_RATIO)
    if len(table) >= _MIN_GROUP_SIZE:
        # Rounded values may rise steeply toward a boundary, as counts do. An atom at a cap must exceed that trend.
        for index, inward_counts in ((0, counts), (-1, counts[::-1])):
            ratios[index] = _END_SPIKE_RATIO * max(inward_counts[1:3].sum() / inward_counts[3:5].sum(), 1)
    is_atom = (counts > ratios * baselines + _SPIKE_Z_SCORE * np.sqrt(baselines)) & (len(table) >= _MIN_GROUP_SIZE)
    if resolution:
        gaps = np.diff(table.centers, prepend=-np.inf, append=np.inf)
        typical_gap = max(resolution, float(np.median(gaps[1:-1]))) if len(table) > 3 else resolution
        is_isolated = np.minimum(gaps[:-1], gaps[1:]) > _MIN_ISOLATION_RATIO * typical_gap
        is_isolated &= counts > _ISOLATED_SPIKE_RATIO * np.minimum(baselines, 1)
        # Three isolated values among five indicate a coarser resolution, as with significant digits.
        is_coarse = np.convolve(is_isolated, [1, 1, 1, 1, 1], "full")[2:-2] > 2
        is_atom |= is_isolated & ~is_coarse
        baselines = np.where(is_isolated, 0, baselines)
    is_atom &= is_point & (counts >= _MIN_ATOM_ROW_COUNT)
    if np.count_nonzero(~is_atom) < 2:
        return table, table[:0]
    # On a lattice, the baseline count at an atom's value stays in the continuous part.
    continuous_fractions = np.where(is_atom, np.where(baselines > _MIN_RETAINED_BASELINE, baselines / counts, 0), 1)
    atom_fractions = 1 - continuous_fractions
    atoms = FrequencyTable(table.low, table.high, table.weights * atom_fractions, counts * atom_fractions)
    rest = FrequencyTable(table.low, table.high, table.weights * continuous_fractions, counts * continuous_fractions)
    return atoms[is_atom], rest[continuous_fractions > 0]


def _estimate_baseline_counts(counts: Floats) -> Floats:
    """Return for each value the maximum of its neighbors' `counts`, the capped mean of its second neighbors', and 1."""
    padded = np.pad(counts, 2)
    first_neighbors = np.maximum(padded[1:-3], padded[3:-1])
    second_neighbors = np.minimum((padded[:-4] + padded[4:]) / 2, _MAX_SECOND_NEIGHBOR_RATIO * first_neighbors)
    return np.maximum(np.maximum(first_neighbors, second_neighbors), 1)


def _widen_rounded_values(table: FrequencyTable, resolution: float, support: Bounds) -> FrequencyTable:
    """Widen each value to its rounding interval. The step is estimated locally, since significant digits vary it."""
    if resolution and table.low[0] == support[0] and abs(table.high[-1] + resolution - support[1]) < 1e-3 * resolution:
        # The values were rounded down, as hours 0 to 23 with the support (0, 24).
        high = np.minimum(table.high + resolution, np.append(table.low[1:], support[1]))
        return FrequencyTable(table.low, high, table.weights, table.row_counts)
    gaps = table.low[1:] - table.high[:-1]
    nearest_gaps = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    tied_bins = np.flatnonzero((table.row_counts > 1) & (table.low == table.high))
    tied_steps = np.median(sliding_window_view(np.pad(nearest_gaps[tied_bins], 2, mode="reflect"), 5), axis=1)
    steps = np.interp(np.arange(len(table)), tied_bins, tied_steps)
    if resolution:
        # If ties are few, a missing neighbor is due to sampling and not to a longer step.
        local_counts = np.interp(np.arange(len(table)), tied_bins, table.row_counts[tied_bins])
        is_coarse = (steps > _MIN_COARSE_STEP_RATIO * resolution) & (local_counts > _MIN_COARSE_ROW_COUNT)
        steps = np.where(is_coarse, steps, resolution)
    is_adjacent = gaps < (1.5 if resolution else 3) * np.maximum(steps[:-1], steps[1:])
    midpoints = table.high[:-1] + gaps / 2
    low, high = table.low - steps / 2, table.high + steps / 2
    low[1:] = np.where(is_adjacent, midpoints, low[1:])
    high[:-1] = np.where(is_adjacent, midpoints, high[:-1])
    return FrequencyTable(np.maximum(low, support[0]), np.minimum(high, support[1]), table.weights, table.row_counts)
