"""Candidate locations of hard boundaries of the support. The tournament decides whether each boundary is used."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TINY

_MIN_SPACING = 1e10 * TINY  # fractions of the spacing must stay normal floating-point numbers

# These thresholds are set by hand. Distances are from the extreme value, in units of `Boundary.spacing`.
_SPACING_BIN_COUNT = 5  # outermost bins from which the spacing is estimated
_MAX_DECLARED_DISTANCE = 8
_MAX_ZERO_DISTANCE = 6
_MAX_ZERO_RANGE_FRACTION = 0.25  # the distance to a boundary at zero, as a fraction of the range
_ESTIMATED_DISTANCE = 0.25
_ROUND_PRIOR_ODDS = 1 / 20  # of a boundary at a given round number, against one anywhere else within a unit of it

# A boundary inside the first rounding interval. These thresholds are set by hand too.
_MIN_FIRST_BIN_SIZE = 5  # in effective rows
_MIN_BIN_COUNT = 12
_MIN_DECAY_RATIO, _MAX_DECAY_RATIO = 0.8, 2.5  # of the count of a bin to that of the next
_CRITICAL_Z_SCORE = 2
_HALF_BIN_TOLERANCE = 0.03  # added to the confidence interval of the covered fraction when it is compared with 1/2


@dataclass(frozen=True)
class Boundary:
    """A candidate boundary: the declared bound, zero, a round number, or an estimate from the extremes."""

    location: float
    kind: Literal["declared", "zero", "round", "estimated"]
    spacing: float  # the mean gap between the outermost observations
    declared_bound: float  # the bound of the declared support, which may be far from `location`


def estimate_lower_boundary(
    table: FrequencyTable, sample_size: float, declared_bound: float, is_rounded: bool
) -> Boundary:
    """Return the first plausible of `declared_bound`, zero and a round number, or else a point just below the minimum.

    `table` is the continuous part of the data, and `sample_size` its effective sample size.
    """
    minimum = float(table.low[0])
    span = float(table.high[-1] - table.low[0])
    tail_bin_count = min(_SPACING_BIN_COUNT, len(table) - 1)
    tail_size = max(table.cumulative_weights[tail_bin_count] / table.cumulative_weights[-1] * sample_size, 1.0)
    spacing = max(float(table.low[tail_bin_count] - minimum) / tail_size, 16 * math.ulp(minimum), _MIN_SPACING)
    if minimum - declared_bound <= _MAX_DECLARED_DISTANCE * spacing:
        return Boundary(declared_bound, "declared", spacing, declared_bound)
    if (
        is_rounded
        and table.high[0] > minimum
        and table.weights[0] / table.cumulative_weights[-1] * sample_size > _MIN_FIRST_BIN_SIZE
    ):
        location = _locate_boundary_in_first_bin(table, sample_size)
        if abs(location) < LOOSE_TOLERANCE * spacing:
            return Boundary(0.0, "zero", spacing, declared_bound)
        return Boundary(location, "round", spacing, declared_bound)
    if is_rounded and abs(table.centers[0]) < LOOSE_TOLERANCE * spacing:
        minimum = float(table.centers[0])
    if -LOOSE_TOLERANCE * spacing <= minimum <= min(_MAX_ZERO_DISTANCE * spacing, _MAX_ZERO_RANGE_FRACTION * span):
        return Boundary(min(0.0, minimum), "zero", spacing, declared_bound)
    for unit in 10.0 ** (math.floor(math.log10(span) + 0.3) - np.arange(3)):
        location = float(np.floor(minimum / unit) * unit)
        if (
            declared_bound < location <= minimum
            and math.exp((location - minimum) / spacing) * _ROUND_PRIOR_ODDS * min(unit, span) > spacing
        ):
            return Boundary(location, "round", spacing, declared_bound)
    local_spacing = max(float(table.low[min(2, tail_bin_count)] - minimum) / 2, 16 * math.ulp(minimum))
    return Boundary(minimum - _ESTIMATED_DISTANCE * min(spacing, local_spacing), "estimated", spacing, declared_bound)


def estimate_upper_boundary(
    table: FrequencyTable, sample_size: float, declared_bound: float, is_rounded: bool
) -> Boundary:
    """Apply `estimate_lower_boundary` to the negated data."""
    negated = FrequencyTable(-table.high[::-1], -table.low[::-1], table.weights[::-1], table.row_counts[::-1])
    boundary = estimate_lower_boundary(negated, sample_size, -declared_bound, is_rounded)
    return Boundary(0.0 - boundary.location, boundary.kind, boundary.spacing, declared_bound)


def _locate_boundary_in_first_bin(table: FrequencyTable, sample_size: float) -> float:
    """Estimate a boundary inside the first rounding interval.

    The ratio of that bin's count to the count extrapolated from the next bins is the fraction that the support covers.
    """
    if len(table) < _MIN_BIN_COUNT:
        return float(table.low[0])
    first, second, _, fourth = table.weights[:4] / table.cumulative_weights[-1] * sample_size
    decay_ratio = (second / fourth) ** 0.5
    fraction = first / (second * max(decay_ratio, 1.0))
    standard_error = fraction * math.sqrt(1 / first + 2 / second)
    if not _MIN_DECAY_RATIO < decay_ratio < _MAX_DECAY_RATIO or fraction > 1 - _CRITICAL_Z_SCORE * standard_error:
        return float(table.low[0])
    if abs(fraction - 0.5) < _CRITICAL_Z_SCORE * standard_error + _HALF_BIN_TOLERANCE:
        return float(table.centers[0])
    return float(table.high[0] - fraction * (table.high[0] - table.low[0]))
