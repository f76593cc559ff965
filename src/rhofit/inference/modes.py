"""The significant modes of a fitted density, by backward elimination with a likelihood-ratio criterion."""

from dataclasses import dataclass

import numpy as np

from rhofit.models.univariate.curve import Curve
from rhofit.utils.arrays import Floats, compute_midpoints
from rhofit.utils.epsilons import TINY

# The gain in log-likelihood that each additional mode requires. Set by hand; `benchmarks.error_rates` measures the
# resulting rate of false modes.
MIN_MODE_LOG_LIKELIHOOD_RATIO = 0.6

# Divides the gain of a peak at a hard boundary, where any slope toward the boundary creates a peak. Set by hand.
_BOUNDARY_GAIN_DIVISOR = 5

# Set by hand.
_LOG_DENSITY_DECIMALS = 6  # log densities are rounded, so that a plateau is exactly constant
_PLATEAU_TOLERANCE = 1e-4  # a plateau extends while the log density is within this of its peak
_BISECTION_COUNT = 20


@dataclass(frozen=True)
class _Segments:
    """The segments of a curve between its knots, with the fitted mass and the observed count of each."""

    centers: Floats
    widths: Floats
    masses: Floats
    counts: Floats

    @property
    def densities(self) -> Floats:
        return self.masses / self.widths

    def compute_peak_gain(self, peak: int, higher_peak: int) -> float:
        """Return the log-likelihood that is lost by flattening segment `peak` into the antimode toward `higher_peak`.

        The segments around both are pooled at a constant density that preserves their mass, found by bisection.
        """
        densities = self.densities
        if higher_peak < peak:
            outward, inward = np.arange(peak, len(densities)), np.arange(peak - 1, higher_peak - 1, -1)
        else:
            outward, inward = np.arange(peak, -1, -1), np.arange(peak + 1, higher_peak + 1)
        low, high = densities[inward].min(), densities[peak]
        for _ in range(_BISECTION_COUNT):
            level = (low + high) / 2
            outward_count = np.argmax(np.append(densities[outward], 0) < level)
            inward_count = np.flatnonzero(np.append(True, densities[inward] < level))[-1]
            pooled_indices = np.append(outward[:outward_count], inward[:inward_count])
            mass, width = self.masses[pooled_indices].sum(), self.widths[pooled_indices].sum()
            low, high = (level, high) if mass > level * width else (low, level)
        if not mass:
            return 0.0
        return float(self.counts[pooled_indices] @ np.log(np.maximum(densities[pooled_indices] * width / mass, TINY)))


def find_significant_modes(curve: Curve, cumulative_counts: tuple[Floats, Floats], is_periodic: bool) -> Floats:
    """Return the sorted locations of the modes of `curve` whose gain exceeds `MIN_MODE_LOG_LIKELIHOOD_RATIO`.

    `cumulative_counts` is a pair of increasing points and the number of observations below each.
    At least one mode is returned, unless there is no observation.
    """
    if not cumulative_counts[1][-1]:
        return np.empty(0)
    counts = np.diff(np.interp(curve.coordinates, *cumulative_counts))
    centers, widths = compute_midpoints(curve.knots), np.diff(curve.knots)
    has_width = widths > 4 * np.spacing(np.abs(centers))  # false at a jump
    table = np.array([centers, widths, curve.masses[1:-1], counts])[:, has_width]
    if not table.size:
        return curve.coordinates[:1]
    # A periodic curve is rotated to start at its minimum.
    first_index = int(np.argmin(_Segments(*table).densities)) if is_periodic else 0
    segments = _Segments(*np.roll(table, -first_index, axis=1))
    log_densities = np.round(np.log(np.maximum(segments.densities, TINY)), _LOG_DENSITY_DECIMALS)
    padded_log_densities = np.concatenate([[-np.inf], log_densities, [-np.inf]])
    is_peak = (log_densities > padded_log_densities[:-2]) & (log_densities >= padded_log_densities[2:])
    peaks = np.flatnonzero(is_peak).tolist()
    running_counts = np.cumsum(segments.counts)
    gain_cache: dict[tuple[int, int], float] = {}

    def compute_mode_gain(k: int) -> float:
        """Return the smallest gain of `peaks[k]` against an adjacent peak that is at least as high."""
        peak = peaks[k]
        neighbors = peaks[max(k - 1, 0) : k] + peaks[k + 1 : k + 2]
        higher_peaks = [neighbor for neighbor in neighbors if log_densities[neighbor] >= log_densities[peak]]
        for higher_peak in higher_peaks:
            if (peak, higher_peak) not in gain_cache:
                gain_cache[peak, higher_peak] = segments.compute_peak_gain(peak, higher_peak)
        count_below = running_counts[peak] - segments.counts[peak]
        count_above = running_counts[-1] - running_counts[peak]
        is_at_boundary = not is_periodic and min(count_below, count_above) < 0.5
        gain = min((gain_cache[peak, higher_peak] for higher_peak in higher_peaks), default=np.inf)
        return gain / (_BOUNDARY_GAIN_DIVISOR if is_at_boundary else 1)

    while (
        len(peaks) > 1
        and min(gains := [compute_mode_gain(k) for k in range(len(peaks))]) <= MIN_MODE_LOG_LIKELIHOOD_RATIO
    ):
        del peaks[int(np.argmin(gains))]

    # The mode of a plateau is its midpoint.
    last_indices = [
        peak + int(np.argmax(padded_log_densities[peak + 2 :] < log_densities[peak] - _PLATEAU_TOLERANCE))
        for peak in peaks
    ]
    starts = segments.centers[peaks] - segments.widths[peaks] / 2
    stops = segments.centers[last_indices] + segments.widths[last_indices] / 2
    return np.sort(curve.origin + curve.scale * np.where(stops > starts, (starts + stops) / 2, starts))
