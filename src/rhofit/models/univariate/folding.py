"""The detection of a season in bins finer than the cells, and the phase folding of the data at its period."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.models.univariate.period_search import find_seasonal_cycle_count, refine_seasonal_period
from rhofit.preprocessing.cells import Cells
from rhofit.preprocessing.rate_cells import build_rate_cells
from rhofit.utils.arrays import Floats, Indices, compute_cumulative_sums, compute_midpoints
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TINY

# All of these are set by hand.
_MIN_CYCLE_COUNT, _MAX_CYCLE_COUNT = 8, 6000
_MIN_FINE_BIN_COUNT, _MAX_FINE_BIN_COUNT = 4096, 2**16
_PHASE_BIN_COUNT = 1024  # In one period.
_TREND_WINDOW_COUNT = 8  # The range of the data over the width of the moving average that detrends them.
_LONG_PERIOD_BIN_COUNT = 32  # A period of this many fine bins or more needs twice `_MIN_CYCLE_COUNT` cycles.


@dataclass(frozen=True)
class FineBins:
    """Counts and exposures at the finest resolution of the data."""

    coordinates: Floats
    counts: Floats
    exposures: Floats
    span: float  # the coordinates lie in [0, span]

    @classmethod
    def from_cells(cls, cells: Cells) -> FineBins:
        """Use one bin for each point of exposure, or equal bins if the exposure is continuous."""
        count_table, exposure_table = cells.frequencies, cells.exposure_table
        span = cells.upper.location
        assert exposure_table is not None
        if exposure_table.has_point_bins:
            return cls(exposure_table.low, count_table.weights, exposure_table.weights, span)
        bin_count = len(count_table) * (1 if count_table.has_point_bins else 4)
        edges = np.linspace(0, span, 1 + int(np.clip(bin_count, _MIN_FINE_BIN_COUNT, _MAX_FINE_BIN_COUNT)))
        counts, exposures = count_table.sum_weights_between(edges), exposure_table.sum_weights_between(edges)
        return cls(compute_midpoints(edges), counts, exposures, span)

    def compute_expected_counts(self, window_width: float) -> Floats:
        """Return each bin's exposure times the moving average of the rate over `window_width`."""
        starts = np.clip(self.coordinates - window_width / 2, 0, max(self.span - window_width, 0))
        indices = np.interp([starts, starts + window_width], self.coordinates, np.arange(len(self.coordinates)) + 0.5)
        window_counts, window_exposures = (
            np.diff(np.interp(indices, np.arange(len(values) + 1), compute_cumulative_sums(values)), axis=0)[0]
            for values in (self.counts, self.exposures)
        )
        return window_counts * (self.exposures / np.maximum(np.maximum(window_exposures, self.exposures), TINY))


def fold_at_periods(cells: Cells, known_periods: Sequence[float]) -> Iterator[tuple[float, float, Cells]]:
    """Yield the data folded at the most significant period, and at the multiples of which it may be a harmonic.

    Each item is a period, the coordinate at which a cycle starts, and the cells of one cycle. `known_periods` are
    skipped. Nothing is yielded if no period is significant, which is the usual case.
    """
    bins = FineBins.from_cells(cells)
    bin_count = len(bins.coordinates)
    # With less than one event in a cycle, the rounding of the event times would be detected as a season.
    cycle_count_limit = bin_count / 2 + 1 if cells.has_point_exposure else min(cells.total_count, bin_count / 4)
    max_cycle_count = int(min(cycle_count_limit, _MAX_CYCLE_COUNT))
    if max_cycle_count < 3 * _MIN_CYCLE_COUNT:
        return
    residuals = bins.counts - bins.compute_expected_counts(bins.span / _TREND_WINDOW_COUNT)
    residuals = residuals / math.sqrt(cells.total_count)  # Poisson noise then has a power of 1.
    cycle_count = find_seasonal_cycle_count(bins.coordinates, residuals, bins.span, _MIN_CYCLE_COUNT, max_cycle_count)
    if cycle_count is None:
        return
    # A few long cycles are left to the other models, since a trend would bias the estimate of their period.
    if cycle_count < _MIN_CYCLE_COUNT * (1 if bin_count < _LONG_PERIOD_BIN_COUNT * cycle_count else 2):
        return
    base_period = refine_seasonal_period(bins.coordinates, residuals, bins.span, cycle_count, cells.scale)
    multiples = [k for k in (1, 2, 3) if cycle_count >= k * _MIN_CYCLE_COUNT]
    # A moving average over an integer number of cycles, with enough counts, estimates the trend without the season.
    window_cycle_count = (
        2 if len(multiples) < 3 else 6 * min(math.ceil(8 * cycle_count / cells.total_count), cycle_count // 24)
    )
    trend_means = bins.compute_expected_counts(window_cycle_count * base_period)
    dispersion = _estimate_dispersion(bins, trend_means, _compute_phase_bins(cells, bins, multiples[-1] * base_period))
    # On evenly spaced rows, a period of 3½ rows has the same phases as one of 7.
    rows_per_period = base_period / np.median(np.diff(bins.coordinates)) * np.array(multiples)
    is_integer = (np.abs(rows_per_period - np.round(rows_per_period)) < LOOSE_TOLERANCE) & cells.has_point_exposure
    scaled_bins = replace(bins, counts=bins.counts / dispersion)
    for multiple in multiples[int(np.argmax(is_integer)) :]:
        period = multiple * base_period
        if not any(math.isclose(period, known_period) for known_period in known_periods):
            yield period, *_fold_bins(cells, scaled_bins, trend_means / dispersion, period)


def _compute_phase_bins(cells: Cells, bins: FineBins, period: float) -> Indices:
    """Return the index of each fine bin's phase. Bins of events have a width, so they use every fourth index only."""
    stride = 1 if cells.has_point_exposure else 4
    indices = np.round(bins.coordinates / period * (_PHASE_BIN_COUNT // stride)).astype(np.intp)
    return indices * stride % _PHASE_BIN_COUNT


def _estimate_dispersion(bins: FineBins, trend_means: Floats, phase_bins: Indices) -> float:
    """Return the Pearson dispersion, at least 1, of the counts about the trend times a factor for each phase.

    Cycles that differ by more than Poisson noise have less information about their common shape.
    """
    counts, exposures = np.bincount(phase_bins, bins.counts), np.bincount(phase_bins, trend_means)
    means = trend_means * (counts / np.maximum(exposures, TINY))[phase_bins]
    degrees_of_freedom = max(int(np.count_nonzero(means) - np.count_nonzero(counts)), 1)
    return max(float(np.sum(np.square(bins.counts - means) / np.maximum(means, 1)) / degrees_of_freedom), 1.0)


def _fold_bins(cells: Cells, bins: FineBins, trend_means: Floats, period: float) -> tuple[float, Cells]:
    """Return the coordinate at which a cycle starts, and the cells of one cycle with `trend_means` as exposure."""
    phase_bins = _compute_phase_bins(cells, bins, period)
    counts = np.bincount(phase_bins, bins.counts, _PHASE_BIN_COUNT).astype(float)
    exposures = np.bincount(phase_bins, trend_means, _PHASE_BIN_COUNT).astype(float)
    # The cycle starts at the minimum of the first harmonic, where its slope is 0.
    peak_phase = -np.angle(np.fft.rfft(counts - exposures * counts.sum() / exposures.sum())[1]) / (2 * np.pi)
    start_index = round((peak_phase + 0.5) * _PHASE_BIN_COUNT)
    counts, exposures = np.roll(counts, -start_index), np.roll(exposures, -start_index)
    exposed_indices = np.flatnonzero(exposures > 0)
    phases = (exposed_indices + 0.5) / _PHASE_BIN_COUNT
    ones = np.ones(len(phases))
    count_table = FrequencyTable(phases, phases, counts[exposed_indices], ones)
    exposure_table = FrequencyTable(phases, phases, exposures[exposed_indices], ones)
    start = (start_index - 0.5) / _PHASE_BIN_COUNT % 1 * period
    return start, build_rate_cells(count_table, exposure_table, 0.0, 1.0, cells.effective_sample_size)
