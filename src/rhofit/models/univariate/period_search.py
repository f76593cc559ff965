"""The search for a period in the residuals from a trend: a periodogram peak, and then its refinement.

Frequencies are cycle counts over the full range of the data. A cycle is sought in the cells of a fit. A season
is sought in finer bins, where it may be much shorter than a cell and the noise need not be white.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from rhofit.models.univariate.poisson_glm import fit_log_linear_means
from rhofit.utils.arrays import Floats, compute_cumulative_sums
from rhofit.utils.epsilons import TINY

# All of these are set by hand.
_CYCLE_PADDING, _SEASON_PADDING = 8, 4
# A peak is significant if its power, relative to the noise, exceeds the log of the number of trials by this margin.
_CYCLE_POWER_MARGIN, _SEASON_POWER_MARGIN = 3, 7
_MIN_CYCLE_COUNT = 2.5  # fewer cycles are a trend
_MAX_GAUSS_NEWTON_STEP = 0.3  # in cycles
_NOISE_BANDWIDTH = 32  # the range of cycle counts over which the noise power is estimated
_MIN_NOISE_POWER = 1 / 30  # relative to Poisson noise; smooth or interpolated data have no power at high frequencies
_PERIOD_ROUNDINGS = ((1, 1), (1, 2), (1, 3), (2, 1), (1, 24), (3, 1))  # (significant digits, multiple of the period)
_MAX_ROUNDING_SHIFT = 0.2  # in cycles
_MAX_ROUNDING_POWER_LOSS = 3
_MAX_RELATIVE_ROUNDING_POWER_LOSS = 1e-3  # for a period of one or two significant digits


@dataclass(frozen=True)
class Periodogram:
    """`power[k]` is the squared modulus of the Fourier transform at `min_frequency` + k / `padding` cycles."""

    power: Floats
    min_frequency: float
    padding: int

    @classmethod
    def from_grid(cls, values: Floats, padding: int, min_frequency: float, max_frequency: float) -> Self:
        """Transform evenly spaced `values`, zero-padded to `padding` times their length.

        Both frequencies must be multiples of 1 / `padding`. `max_frequency` is excluded.
        """
        spectrum = np.fft.rfft(values, padding * len(values))
        power = np.abs(spectrum[round(padding * min_frequency) : round(padding * max_frequency)]) ** 2
        return cls(power, min_frequency, padding)

    def find_peak(self, threshold: float | Floats, max_frequency: float) -> float | None:
        """Return the frequency below `max_frequency` with the greatest power above `threshold`, or None.

        `threshold` is one power, or one for each frequency.
        """
        frequency_count = round(self.padding * (max_frequency - self.min_frequency))
        significant_power = np.where(self.power > threshold, self.power, 0.0)[:frequency_count]
        peak_index = int(significant_power.argmax())
        return self.min_frequency + peak_index / self.padding if significant_power[peak_index] else None


def find_cycle_count(edges: Floats, residuals: Floats, noise_power: float, max_cycle_count: float) -> float | None:
    """Return the strongest frequency of the `residuals` between `edges`, or None if white noise explains it."""
    grid = np.linspace(edges[0], edges[-1], (1 << (2 * len(residuals)).bit_length()) + 1)
    gridded_residuals = np.diff(np.interp(grid, edges, compute_cumulative_sums(residuals)))
    periodogram = Periodogram.from_grid(gridded_residuals, _CYCLE_PADDING, _MIN_CYCLE_COUNT, max_cycle_count)
    return periodogram.find_peak((math.log(len(residuals)) + _CYCLE_POWER_MARGIN) * noise_power, max_cycle_count)


def find_seasonal_cycle_count(
    coordinates: Floats, residuals: Floats, span: float, min_cycle_count: int, max_cycle_count: int
) -> float | None:
    """Return the strongest frequency that exceeds the noise at its neighboring frequencies, or None.

    The `coordinates` lie in [0, `span`], and the `residuals` are scaled so that Poisson noise has a power of 1.
    """
    grid_size = 1 << (4 * max_cycle_count).bit_length()
    grid_indices = (coordinates * (grid_size / span)).astype(np.intp).clip(0, grid_size - 1)
    gridded_residuals = np.bincount(grid_indices, residuals, grid_size).astype(float, copy=False)
    band_count = math.ceil((max_cycle_count - min_cycle_count) / _NOISE_BANDWIDTH)
    band_limit = min_cycle_count + band_count * _NOISE_BANDWIDTH
    periodogram = Periodogram.from_grid(gridded_residuals, _SEASON_PADDING, min_cycle_count, band_limit)
    # The power of noise is exponentially distributed, so its median is log 2 times its mean.
    medians = np.median(periodogram.power.reshape(band_count, -1), axis=1)
    noise_powers = np.convolve(np.pad(medians, 1, mode="edge"), [0.3, 0.4, 0.3], "valid") / math.log(2)
    thresholds = (math.log(max_cycle_count) + _SEASON_POWER_MARGIN) * np.maximum(noise_powers, _MIN_NOISE_POWER)
    return periodogram.find_peak(thresholds.repeat(_NOISE_BANDWIDTH * _SEASON_PADDING), max_cycle_count)


def build_harmonics(x: Floats, cycle_count: float, harmonic_count: int) -> Floats:
    """Return the rows of cosines, and then of sines, of the harmonics of `cycle_count` cycles on `x` in [−1, 1]."""
    angles = np.pi * cycle_count * np.arange(1, harmonic_count + 1)[:, None] * x
    return np.vstack([np.cos(angles), np.sin(angles)])


def refine_cycle_count(
    x: Floats,
    counts: Floats,
    trend_design: Floats,
    trend_means: Floats,
    constant_means: Floats,
    cycle_count: float,
    max_harmonic_count: int,
) -> float:
    """Return `cycle_count` after three Gauss–Newton steps on the Poisson likelihood of a log-linear model.

    The model is `trend_design` plus harmonics on `x` in [−1, 1]. `trend_means` is the fit of `trend_design` alone,
    and `constant_means` that of a constant rate.
    """
    for harmonic_count in (1, max_harmonic_count, max_harmonic_count):
        harmonics = build_harmonics(x, cycle_count, harmonic_count)
        design = np.vstack([trend_design, harmonics])
        means = fit_log_linear_means(design, counts, trend_means)
        coefficients = np.linalg.lstsq(design.T, np.log(means / constant_means))[0]
        cosines, sines = np.split(coefficients[len(trend_design) :], 2)
        orders = np.tile(np.arange(1, harmonic_count + 1), 2)
        frequency_derivative = np.pi * x * (np.r_[sines, -cosines] * orders @ harmonics)
        design = np.vstack([design, frequency_derivative])
        step = np.linalg.lstsq((design * means) @ design.T, design @ (counts - means))[0][-1]
        cycle_count += np.clip(step, -_MAX_GAUSS_NEWTON_STEP, _MAX_GAUSS_NEWTON_STEP)
    return cycle_count


def refine_seasonal_period(
    coordinates: Floats, residuals: Floats, span: float, cycle_count: float, scale: float
) -> float:
    """Return the period near `span` / `cycle_count` at which the first three harmonics have the greatest power.

    A period that is round in the data's units (`scale` × `coordinates`) is preferred if it has almost that power.
    """

    def compute_power(frequency: float) -> float:
        phasors = np.exp(2j * np.pi * frequency / span * coordinates)
        return float(sum(abs(np.sum(residuals * phasors**order)) ** 2 for order in (1, 2, 3)))

    for step in (0.12, 0.03):  # parabolic interpolation
        lower, center, upper = (compute_power(cycle_count + side * step) for side in (-1, 0, 1))
        cycle_count += step * np.clip((upper - lower) / 2 / max(2 * center - upper - lower, TINY), -1, 1)
    max_power, period = compute_power(cycle_count), span / cycle_count * scale
    # Periods are often integer numbers of days, hours or rows, or harmonics of those.
    for digit_count, multiple in _PERIOD_ROUNDINGS:
        rounded_period = float(f"{period * multiple:.{digit_count}g}") / multiple
        rounded_cycle_count = span * scale / rounded_period
        # A small loss of power is accepted so that rows fall on exactly the same phases.
        relative_loss = _MAX_RELATIVE_ROUNDING_POWER_LOSS if digit_count < 3 else 0.0
        min_power = max_power - max(_MAX_ROUNDING_POWER_LOSS, relative_loss * max_power)
        is_nearby = abs(rounded_cycle_count - cycle_count) < _MAX_ROUNDING_SHIFT
        if is_nearby and compute_power(rounded_cycle_count) > min_power:
            return rounded_period / scale
    return period / scale
