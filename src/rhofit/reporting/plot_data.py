"""What a result stores for its plot: the range of the axis, and a reference histogram."""

import math
from dataclasses import dataclass

import numpy as np

from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TINY

BAND_TAIL_PROBABILITY = 0.025  # on each side of the 95 % band in figures and exported tables

# All set by hand. They affect only the presentation of a fit.
MAX_PLOT_POINT_COUNT = 1500  # rows that a result stores for its figure
FIGURE_GRID_SIZE = 600  # points at which a figure evaluates a curve, in addition to its knots
EXPORT_GRID_SIZE = 256  # the same for `to_dict` and `to_table`
_MIN_LOG_AXIS_DECILE_RATIO = 30  # of the ninth decile to the first
_MIN_LOG_AXIS_SKEW_RATIO = 4  # of the distances from the median to the ninth decile and to the first


def is_log_axis_needed(minimum: float, first_decile: float, median: float, ninth_decile: float) -> bool:
    """Return whether values with these quantiles are positive and too right-skewed for a linear axis."""
    return bool(
        minimum > 0
        and ninth_decile > _MIN_LOG_AXIS_DECILE_RATIO * first_decile
        and ninth_decile - median > _MIN_LOG_AXIS_SKEW_RATIO * (median - first_decile)
    )


@dataclass(frozen=True)
class PlotRange:
    """The limits and the scale of the x axis of a figure, in encoded values."""

    low: float
    high: float
    is_logarithmic: bool = False
    hidden_row_count: int = 0  # rows outside [low, high]

    @classmethod
    def from_sample(cls, sample: BinnedSample) -> PlotRange:
        """Return a padded range that covers the bulk of `sample`, or its support if it is periodic."""
        screening, frequencies, column = sample.screening, sample.frequencies, sample.column
        inliers = screening.continuous_part if len(screening.continuous_part) else screening.atoms
        if sample.periodic:
            return cls(*column.support)
        low, first_decile, median, ninth_decile, high = inliers.compute_quantiles([0, 0.1, 0.5, 0.9, 1])
        is_logarithmic = (
            is_log_axis_needed(low, first_decile, median, ninth_decile)
            and not column.axis.is_time
            and not np.any(screening.atoms.low <= 0)
        )
        if is_logarithmic:
            padding_factor = (high / low) ** 0.03
            low, high = low / padding_factor, high * padding_factor
        else:
            fence_distance = 3 * ((ninth_decile - first_decile) or high - low)
            values = np.concatenate([inliers.low, inliers.high, screening.atoms.low])
            # The fences start at the 3 % and 97 % quantiles, so a distant cluster with more weight remains in range.
            fences = inliers.compute_quantiles([0.03, 0.97]) + np.array([-fence_distance, fence_distance])
            fences[0] = min(fences[0], 0) if np.any(screening.atoms.low == 0) else fences[0]
            values = np.append(values[(values >= fences[0]) & (values <= fences[1])], median)
            padding = 0.04 * np.ptp(values) or max(0.5, abs(low) / 50)
            low, high = values.min() - padding, values.max() + padding
        hidden_row_count = int(frequencies.row_counts[(frequencies.high < low) | (frequencies.low > high)].sum())
        return cls(float(low), float(high), is_logarithmic, hidden_row_count)

    def build_grid(self, point_count: int) -> Floats:
        """Return `point_count` coordinates from `low` to `high`, equally spaced on the scale of the axis."""
        return (np.geomspace if self.is_logarithmic else np.linspace)(self.low, self.high, point_count)

    def transform_densities(self, x: Floats, y: Floats) -> Floats:
        """Return the densities `y` at `x`, converted to densities per decade if the axis is logarithmic."""
        return y * x * math.log(10) if self.is_logarithmic else y

    def compute_bar_heights(self, edges: Floats, fractions: Floats) -> Floats:
        """Return the heights of bars whose areas are `fractions`. On a logarithmic axis they are per decade."""
        scaled_edges = np.log10(np.maximum(edges, self.low / 10)) if self.is_logarithmic else edges
        return fractions / np.diff(scaled_edges).clip(TINY)


@dataclass(frozen=True)
class ReferenceHistogram:
    """A regular histogram of the continuous part of the data, drawn behind a fitted density."""

    plot_range: PlotRange
    edges: Floats
    fractions: Floats  # of the total weight, in each bin

    @classmethod
    def from_sample(cls, sample: BinnedSample) -> ReferenceHistogram:
        plot_range = PlotRange.from_sample(sample)
        screening, cells = sample.screening, sample.cells
        continuous_part = screening.continuous_part
        if cells is None:
            return cls(plot_range, np.array([plot_range.low, plot_range.high]), np.zeros(1))
        low, high = (
            (plot_range.low, plot_range.high)
            if cells.periodic
            else np.clip([continuous_part.low[0], continuous_part.high[-1]], plot_range.low, plot_range.high)
        )
        bin_count = cells.reference_bin_count
        edges = PlotRange(low, high, plot_range.is_logarithmic).build_grid(bin_count + 1)
        if screening.resolution and not plot_range.is_logarithmic and not cells.periodic:
            width = math.ceil((high - low) / bin_count / screening.resolution) * screening.resolution
            edges = low + width * np.arange(math.ceil((high - low) / width - LOOSE_TOLERANCE) + 1)
        weights = continuous_part.sum_weights_between(edges) + (
            continuous_part.sum_weights_between(edges + (high - low)) if cells.periodic else 0
        )
        return cls(plot_range, edges, weights / continuous_part.cumulative_weights[-1] * (1 - sample.atom_fraction))


def build_empty_points() -> Floats:
    return np.empty((2, 0))
