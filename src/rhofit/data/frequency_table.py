"""A column as sorted value bins, each with a weight and a row count."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rhofit.utils.arrays import Floats, Indices, compute_cumulative_sums


@dataclass(frozen=True)
class FrequencyTable:
    """Sorted, disjoint bins, each with its weight uniform on [`low`, `high`]. Most are points, with `low == high`."""

    low: Floats
    high: Floats
    weights: Floats
    row_counts: Floats

    @classmethod
    def from_values(cls, values: Floats) -> FrequencyTable:
        """Return one point bin per distinct value, with no limit on their number."""
        distinct_values, row_counts = np.unique(values, return_counts=True)
        return cls(distinct_values, distinct_values, row_counts.astype(float), row_counts.astype(float))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, index: Any) -> FrequencyTable:
        return FrequencyTable(self.low[index], self.high[index], self.weights[index], self.row_counts[index])

    @cached_property
    def cumulative_weights(self) -> Floats:
        return compute_cumulative_sums(self.weights)

    @cached_property
    def centers(self) -> Floats:
        return 0.5 * self.low + 0.5 * self.high

    @property
    def has_point_bins(self) -> bool:
        """Whether the bins are points. Valid only for an exposure table, which is all points or all intervals."""
        return bool(self.low[0] == self.high[0])

    @property
    def gap_centers(self) -> Floats:
        """The midpoints of the gaps between consecutive bins."""
        return 0.5 * self.high[:-1] + 0.5 * self.low[1:]

    def rescale_axis(self, origin: float, scale: float) -> FrequencyTable:
        return FrequencyTable((self.low - origin) / scale, (self.high - origin) / scale, self.weights, self.row_counts)

    def sum_weights_below(self, points: Floats) -> Floats:
        """Return the total weight strictly below each of `points`."""
        bins = self._find_bins(points)
        low, high = self.low[bins], self.high[bins]
        fractions = np.divide(points - low, high - low, out=(points > low).astype(float), where=high > low)
        return self.cumulative_weights[bins] + self.weights[bins] * np.minimum(np.maximum(fractions, 0), 1)

    def sum_weights_up_to(self, edges: Floats) -> Floats:
        """As `sum_weights_below`, except that an edge at the maximum value includes that value."""
        return np.where(edges >= self.high[-1], self.cumulative_weights[-1], self.sum_weights_below(edges))

    def sum_weights_between(self, edges: Floats) -> Floats:
        return np.maximum(np.diff(self.sum_weights_up_to(edges)), 0)

    def compute_quantiles(self, levels: Any) -> Floats:
        """Return the weighted quantiles at the probabilities `levels`, interpolated linearly within bins."""
        target_weights = np.asarray(levels) * self.cumulative_weights[-1]
        bins = np.minimum(np.searchsorted(self.cumulative_weights[1:], target_weights), len(self) - 1)
        fractions = np.minimum((target_weights - self.cumulative_weights[bins]) / self.weights[bins], 1)
        return self.low[bins] + fractions * (self.high[bins] - self.low[bins])

    def snap_to_bin_edges(self, points: Floats) -> Floats:
        """Move each of `points` that is strictly inside a bin to the nearer edge of that bin."""
        bins = self._find_bins(points)
        low, high = self.low[bins], self.high[bins]
        return np.where((low < points) & (points < high), np.where(points - low < high - points, low, high), points)

    def snap_to_bin_starts(self, points: Floats) -> Floats:
        """Move each of `points` that would split the rows of a bin to the lower edge of that bin."""
        bins = self._find_bins(points)
        return np.where((self.low[bins] < points) & (points <= self.high[bins]), self.low[bins], points)

    def snap_to_gaps(self, points: Floats) -> Floats:
        """Move each of `points` up to the next gap center, or down to the last. Without gaps, return no points."""
        centers = self.gap_centers
        return centers[np.minimum(np.searchsorted(centers, points), len(centers) - 1)] if len(centers) else centers

    def merge_bins(self, starts: Indices) -> FrequencyTable:
        """Merge the bins from each index in `starts` up to the next."""
        high = self.high[np.append(starts[1:], len(self)) - 1]
        return FrequencyTable(
            self.low[starts], high, np.add.reduceat(self.weights, starts), np.add.reduceat(self.row_counts, starts)
        )

    def _find_bins(self, points: Floats) -> Indices:
        """Return the index of the first bin with `high >= point`, or of the last bin, for each of `points`."""
        return np.minimum(np.searchsorted(self.high, points), len(self) - 1)
