"""Counts on a fine mesh of cells: the only representation of a column that the models use, whatever its length."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.preprocessing.boundaries import Boundary
from rhofit.utils.arrays import Floats, Indices, compute_midpoints
from rhofit.utils.epsilons import TIGHT_TOLERANCE, TINY

# These constants are set by hand.
MESH_GROWTH = 0.2  # the `growth` of the graded mesh between the boundaries
_BACKGROUND_EXPOSURE = 1e-11  # the fraction of the total exposure that is added uniformly over the axis
_MIN_BREAK_PENALTY_COUNT = 8  # the floor of both counts in `break_penalty_fraction`
_MAX_ZERO_DISTANCE = 10  # in ranges of the data; farther from zero, the logarithm is nearly linear


@dataclass(frozen=True)
class Cells:
    """A fine mesh of `edges` on the axis z = (x − origin) / scale. Candidates are evaluated as masses of its cells.

    A rounded value cannot be located within its rounding interval, so consecutive cells form groups, and only the
    counts of groups are known. For unrounded data each cell is a group.
    """

    frequencies: FrequencyTable  # on the z axis, with weights that sum to `total_count`
    total_count: float
    edges: Floats
    lower: Boundary
    upper: Boundary
    origin: float
    scale: float
    periodic: bool = False
    exposure_table: FrequencyTable | None = None  # for a rate; None for a density, whose exposure is uniform
    sample_size_override: float | None = None  # the sample size for penalties, if it is not `total_count`
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # results that several models reuse

    @property
    def has_point_exposure(self) -> bool:
        """Whether the exposure is concentrated at points, as it is for responses along x."""
        return self.exposure_table is not None and self.exposure_table.has_point_bins

    @cached_property
    def centers(self) -> Floats:
        """The midpoint of each cell or, with point exposure, the exposure-weighted mean of its points."""
        midpoints = compute_midpoints(self.edges)
        exposure = self.exposure_table
        if exposure is None or not exposure.has_point_bins:
            return midpoints
        moments = replace(exposure, weights=exposure.weights * (exposure.centers - self.edges[0] + 1))
        means = moments.sum_weights_between(self.edges) / self.exposures + (self.edges[0] - 1)
        return np.where((means > self.edges[:-1]) & (means < self.edges[1:]), means, midpoints)

    @cached_property
    def exposures(self) -> Floats:
        """The exposure of each cell. It is positive even if unobserved, so that a mass always determines a rate."""
        if self.exposure_table is None:
            return self.widths
        background = _BACKGROUND_EXPOSURE * self.exposure_table.cumulative_weights[-1]
        return self.exposure_table.sum_weights_between(self.edges) + background * self.widths / np.ptp(self.edges)

    @property
    def reference_bin_count(self) -> int:
        """The number of equal bins in the reference histogram that is plotted behind a fit."""
        return int(min(max(4 * self.total_count ** (1 / 3), 8), 150))

    @property
    def effective_sample_size(self) -> float:
        return self.sample_size_override or self.total_count

    @property
    def break_penalty_fraction(self) -> float:
        """The multiplier of the penalty for the location of a jump, which grows with the sample size.

        It is below 1 if the exposure is at few points, because fewer locations are then distinguishable.
        """
        if self.exposure_table is None or not self.exposure_table.has_point_bins:
            return 1.0
        point_count = max(len(self.exposure_table), _MIN_BREAK_PENALTY_COUNT)
        sample_size = max(self.effective_sample_size, _MIN_BREAK_PENALTY_COUNT)
        return min(0.5 + 0.5 * math.log(point_count) / math.log(sample_size), 1.0)

    def compute_cumulative_exposure(self, points: Floats) -> Floats:
        """Return the exposure up to each of `points`, up to an additive constant."""
        if self.exposure_table is None:
            return points
        background = _BACKGROUND_EXPOSURE * self.exposure_table.cumulative_weights[-1]
        return self.exposure_table.sum_weights_up_to(points) + background * points / np.ptp(self.edges)

    @cached_property
    def widths(self) -> Floats:
        return np.diff(self.edges)

    @cached_property
    def group_starts(self) -> Indices:
        """The index of the first edge of each group, followed by that of the last edge."""
        return np.flatnonzero(self.frequencies.snap_to_bin_edges(self.edges) == self.edges)

    @cached_property
    def group_counts(self) -> Floats:
        return self.frequencies.sum_weights_between(self.edges[self.group_starts])

    @cached_property
    def interior(self) -> slice:
        """The cells between the `lower` and `upper` boundaries."""
        return slice(*map(int, np.searchsorted(self.edges, [self.lower.location, self.upper.location])))

    @cached_property
    def cell_counts(self) -> Floats:
        """The count of each cell, with a group's count divided among its interior cells in proportion to exposure."""
        interior_exposures = np.zeros(len(self.widths))
        interior_exposures[self.interior] = self.exposures[self.interior]
        group_sizes = np.diff(self.group_starts)
        group_exposures = np.maximum(self.sum_by_group(interior_exposures), TINY)
        fractions = interior_exposures / np.repeat(group_exposures, group_sizes)
        return np.repeat(self.group_counts, group_sizes) * fractions

    @property
    def zero_coordinate(self) -> float | None:
        """The z of x = 0 if the data are on one side of it and close enough for a log transform to matter, or None."""
        low, high = self.lower.location, self.upper.location
        return 0.0 if self.origin == 0 and 0 <= max(low, -high) < _MAX_ZERO_DISTANCE * (high - low) else None

    def sum_by_group(self, masses: Floats) -> Floats:
        """Sum the last axis of `masses`, which has one entry per cell, within each group."""
        if len(self.group_starts) == len(self.edges):
            return masses
        return np.add.reduceat(masses, self.group_starts[:-1], axis=-1)

    def get_support_slice(self, has_hard_boundary: tuple[bool, bool]) -> slice:
        """Return the cells in the support of a density, given whether its lower and upper boundaries are hard."""
        start = self.interior.start if has_hard_boundary[0] else 0
        stop = self.interior.stop if has_hard_boundary[1] else len(self.widths)
        return slice(start, stop)

    def get_groups_within(self, cell_slice: slice) -> tuple[Indices, Floats]:
        """Return the edge indices, relative to `cell_slice`, of the groups that overlap it, and their counts."""
        first, last = np.searchsorted(self.group_starts, [cell_slice.start + 1, cell_slice.stop])
        starts = self.group_starts[first - 1 : last + 1] - cell_slice.start
        starts[0], starts[-1] = 0, cell_slice.stop - cell_slice.start
        return starts, self.group_counts[first - 1 : last]

    def merge_cells(self, factor: int) -> Cells:
        """Merge about `factor` interior cells into one, except within a group or where the widths change fast."""
        retention_rates = np.maximum(np.abs(np.gradient(np.log(self.widths))) / MESH_GROWTH / 1.5, 1 / factor)
        keeps_right_edge = np.diff(np.floor(np.cumsum(retention_rates) + TIGHT_TOLERANCE), prepend=0) > 0
        is_grouped = np.repeat(np.diff(self.group_starts) > 1, np.diff(self.group_starts))
        keeps_right_edge |= is_grouped | np.roll(is_grouped, -1)
        keeps_right_edge[: self.interior.start] = keeps_right_edge[self.interior.stop - 1 :] = True
        return replace(self, edges=self.edges[np.append(True, keeps_right_edge)])

    def compute_exposure_quantiles(self, levels: Floats) -> Floats:
        """Return edges from `lower` to `upper` with about the fractions `levels`, 0 to 1, of the exposure below."""
        low, high = self.lower.location, self.upper.location
        exposure = self.exposure_table
        inner = low + (high - low) * levels[1:-1] if exposure is None else exposure.compute_quantiles(levels[1:-1])
        if exposure is not None and exposure.has_point_bins:
            inner = exposure.snap_to_gaps(inner)
        return np.concatenate([[low], inner, np.full(len(levels) - 1 - len(inner), high)])

    def rebin_by_exposure(self, cell_count: int) -> Cells:
        """Return at most `cell_count` cells of about equal exposure between the boundaries."""
        return replace(self, edges=np.unique(self.compute_exposure_quantiles(np.linspace(0, 1, cell_count + 1))))

    def insert_edges(self, new_edges: Floats) -> Cells:
        """Add `new_edges`, and remove each interior edge that would bound a very narrow cell as a result."""
        cell_indices = np.clip(np.searchsorted(self.edges, new_edges) - 1, 0, len(self.widths) - 1)
        fractions = (new_edges - self.edges[cell_indices]) / self.widths[cell_indices]
        removed = np.r_[cell_indices[fractions < 0.3], cell_indices[fractions > 0.7] + 1]
        removed = removed[(removed > self.interior.start) & (removed < self.interior.stop)]
        return replace(self, edges=np.union1d(np.delete(self.edges, removed), new_edges))
