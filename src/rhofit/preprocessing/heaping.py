"""Detection and removal of heaping on round numbers, as in ages that end in 0 or 5 or a column of mixed precision."""

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import LOOSE_TOLERANCE

type _Grid = tuple[float, float]
"""A heaping period, and the finer spacing over which the excess of each heap is redistributed."""

_CLOCK_GRIDS: list[_Grid] = [(60.0, 30.0), (30.0, 15.0), (15.0, 5.0)]  # round numbers of minutes or seconds

_DIFFERENCE_VARIANCE_FACTOR = 0.75  # Var(a − (b + c) / 2) / E[a + (b + c) / 2] for i.i.d. Poisson counts

# The remaining thresholds are set by hand.
_MIN_HEAP_COUNT = 3
_MIN_COMBINED_Z_SCORE = 3.8
_MAX_HEAP_Z_SCORE = 2.5  # so that a single spike or narrow peak cannot be significant
_MIN_RELATIVE_EXCESS = 0.15  # of the total excess to the total baseline
_MIN_LARGEST_EXCESS = 2  # rows
_EXCESS_CAP_FACTOR, _EXCESS_CAP_OFFSET = 4, 3  # cap an excess, as a linear function of the larger adjacent one
_MAX_COARSE_ROW_COUNT = 30  # with more rows beyond the last finer value, they are attributed to coarser rounding
_MAX_RELATIVE_SLOPE = 1.5  # of the redistributed counts, per period

# The finest spacing that is tested, as a fraction of the range and of the magnitude of the tied values.
_MIN_SPACING_TO_RANGE = 1e-7
_MIN_SPACING_TO_MAGNITUDE = 1e-11
_DECIMAL_TOLERANCE = 1e-4  # relative, between a resolution and its value to two significant digits
_INTEGER_TOLERANCE = 1e-3  # relative
_GRID_TOLERANCE = 0.05  # between a value and its grid point, as a fraction of the resolution


def remove_heaping(table: FrequencyTable, resolution: float) -> tuple[FrequencyTable, float]:
    """Redistribute the excess count of each heap to its neighbors, from the longest period to the shortest.

    `resolution` is 0 if it is unknown. Return the new table and the longest heaping period, or 0 if there is none.
    """
    max_period = 0.0
    tied_values = table.low[(table.row_counts > 1) & (table.low == table.high)]
    if len(tied_values) < _MIN_HEAP_COUNT:
        return table, max_period
    for period, spacing in _list_candidate_grids(tied_values, resolution):
        smoothed = _smooth_heaps(table, period, spacing, resolution)
        if smoothed is not None:
            table = smoothed
            max_period = max(max_period, period)
    return table, max_period


def _list_candidate_grids(tied_values: Floats, resolution: float) -> list[_Grid]:
    """Return the grids that are compatible with `tied_values` and `resolution`, by decreasing period."""
    span = tied_values[-1] - tied_values[0]
    min_spacing = max(
        resolution,
        np.diff(tied_values).min() / 1000,
        span * _MIN_SPACING_TO_RANGE,
        np.abs(tied_values).max() * _MIN_SPACING_TO_MAGNITUDE,
    )
    is_decimal = resolution == 0 or abs(float(f"{resolution:.1e}") / resolution - 1) < _DECIMAL_TOLERANCE
    unit = 10.0 ** np.floor(np.log10(min_spacing) + 1e-3) if is_decimal else resolution
    grids = [(a * unit * 10.0**power, b * unit * 10.0**power) for power in range(8) for a, b in ((5, 1), (10, 5))]
    grids.append((2 * resolution, resolution))
    if abs(resolution - 1) < LOOSE_TOLERANCE or abs(resolution - 5) < LOOSE_TOLERANCE:
        grids += _CLOCK_GRIDS
    usable = {(period, max(spacing, resolution)) for period, spacing in grids if 1.5 * min_spacing < period <= span / 2}
    return sorted(
        (grid for grid in usable if resolution == 0 or all(_is_integer(length / resolution) for length in grid)),
        reverse=True,
    )


def _is_integer(ratio: float) -> bool:
    return abs(ratio - round(ratio)) < _INTEGER_TOLERANCE * ratio


def _smooth_heaps(table: FrequencyTable, period: float, spacing: float, resolution: float) -> FrequencyTable | None:
    """Return `table` without its heaps at multiples of `period`, or None if they are not significant.

    The count at each multiple is compared with its baseline, the mean count at the two values `spacing` away. The
    clipped z-scores are combined by Stouffer's method. Positions are in units of `spacing`.
    """
    steps_per_period = round(period / spacing)
    tolerance = _GRID_TOLERANCE * resolution if resolution else LOOSE_TOLERANCE * spacing
    positions = np.round(table.low / spacing)
    grid_bins = np.flatnonzero((np.abs(table.low - positions * spacing) < tolerance) & (table.low == table.high))
    if len(grid_bins) < _MIN_HEAP_COUNT:
        return None
    positions = positions[grid_bins]

    def get_row_counts(query_positions: Floats) -> Floats:
        indices = np.minimum(np.searchsorted(positions, query_positions), len(positions) - 1)
        return np.where(positions[indices] == query_positions, table.row_counts[grid_bins[indices]], 0)

    heap_numbers = np.union1d(np.floor((positions + 1) / steps_per_period), np.ceil((positions - 1) / steps_per_period))
    heaps = heap_numbers * steps_per_period
    heaps = heaps[(table.low[0] < heaps * spacing - tolerance) & (heaps * spacing + tolerance < table.high[-1])]
    # Beyond the last value that is not a multiple of `period`, the resolution is coarser, as with significant digits.
    is_off_period = np.abs(table.centers - np.round(table.centers / period) * period) >= tolerance
    finer_magnitudes = np.abs(table.centers[is_off_period])
    is_coarse = np.abs(heaps * spacing) > (finer_magnitudes.max() if len(finer_magnitudes) else np.inf)
    if get_row_counts(heaps[is_coarse]).sum() > _MAX_COARSE_ROW_COUNT:
        heaps = heaps[~is_coarse]

    counts = get_row_counts(heaps)
    baselines = (get_row_counts(heaps - 1) + get_row_counts(heaps + 1)) / 2
    if 0 < resolution < spacing / 1.5:  # a narrow peak that coincides with a round number is not a heap
        cumulative = table.sum_weights_below(heaps[:, None] * spacing + resolution * np.array([-1.5, -0.5, 0.5, 1.5]))
        adjacent_weights = np.diff(cumulative)[:, ::2].mean(axis=1)
        baselines = np.maximum(baselines, adjacent_weights * table.row_counts.sum() / table.cumulative_weights[-1])
    has_rows = counts + 2 * baselines >= 1
    standard_errors = np.sqrt((counts + baselines)[has_rows] * _DIFFERENCE_VARIANCE_FACTOR)
    z_scores = np.clip((counts - baselines)[has_rows] / standard_errors, -_MAX_HEAP_Z_SCORE, _MAX_HEAP_Z_SCORE)
    if len(z_scores) < _MIN_HEAP_COUNT or z_scores.sum() <= _MIN_COMBINED_Z_SCORE * np.sqrt(len(z_scores)):
        return None

    # The cap lets an atom at a round number retain the rows beyond those of an ordinary heap.
    excesses = np.maximum(counts - baselines, 0)
    padded = np.pad(excesses, 1)
    left_excesses, right_excesses = padded[:-2], padded[2:]
    excesses = np.minimum(excesses, _EXCESS_CAP_FACTOR * np.maximum(left_excesses, right_excesses) + _EXCESS_CAP_OFFSET)
    net_excess = np.minimum(counts - baselines, excesses).sum()
    if excesses.max() < _MIN_LARGEST_EXCESS or net_excess < _MIN_RELATIVE_EXCESS * baselines.sum():
        return None

    # Each excess is distributed over one period, with the linear trend of the adjacent excesses.
    offsets = np.arange(-(steps_per_period // 2), steps_per_period // 2 + 1)
    kernel = np.where(2 * np.abs(offsets) == steps_per_period, 0.5, 1.0)
    is_donor = excesses >= 1
    max_slope = _MAX_RELATIVE_SLOPE / steps_per_period
    slopes = (right_excesses - left_excesses)[is_donor] / (2 * steps_per_period * excesses[is_donor])
    slopes = np.clip(slopes, -max_slope, max_slope)
    targets = (heaps[is_donor, None] + offsets) * spacing
    moved_counts = kernel * (1 + slopes[:, None] * offsets) * ((targets >= table.low[0]) & (targets <= table.high[-1]))
    moved_counts *= (excesses[is_donor] / moved_counts.sum(axis=1))[:, None]
    donor_bins = grid_bins[np.searchsorted(positions, heaps[is_donor])]
    return _move_rows(table, donor_bins, targets, moved_counts, tolerance)


def _move_rows(
    table: FrequencyTable, donor_bins: Indices, targets: Floats, moved_counts: Floats, tolerance: float
) -> FrequencyTable:
    """Move `moved_counts[i, j]` rows from `donor_bins[i]` to `targets[i, j]`, joining any bin within `tolerance`."""
    moved_weights = moved_counts * (table.weights[donor_bins] / table.row_counts[donor_bins])[:, None]
    remaining_fractions = np.ones(len(table))
    remaining_fractions[donor_bins] = np.maximum(1 - moved_counts.sum(axis=1) / table.row_counts[donor_bins], 0)
    is_moved = moved_counts > 0
    values = targets[is_moved]
    target_bins = np.minimum(np.searchsorted(table.high, values - tolerance), len(table) - 1)
    has_bin = table.low[target_bins] <= values + tolerance
    merged = FrequencyTable(
        np.r_[table.low, np.where(has_bin, table.low[target_bins], values)],
        np.r_[table.high, np.where(has_bin, table.high[target_bins], values)],
        np.r_[table.weights * remaining_fractions, moved_weights[is_moved]],
        np.r_[table.row_counts * remaining_fractions, moved_counts[is_moved]],
    )
    merged = merged[np.argsort(merged.low, kind="stable")]
    return merged.merge_bins(np.flatnonzero(np.diff(merged.low, prepend=-np.inf) > 0))
