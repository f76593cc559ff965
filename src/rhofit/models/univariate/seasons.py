"""Cycles whose period is too short for the cells to resolve, such as a week in years of daily counts.

Folded at the period, the data give a separate rate over one cycle. That rate then multiplies the exposure, so that any
model can fit the remaining trend.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.models.univariate.curve import Curve, evaluate_clamped, interpolate_linearly
from rhofit.preprocessing.cells import Cells
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import SQUARE_SAFE_TINY

_MAX_KNOT_COUNT = 2**17
_MAX_KNOTS_PER_CYCLE = 256


@dataclass(frozen=True)
class Season:
    """A periodic factor of mean 1, on the axis z of the cells and of the trend."""

    period: float
    start: float  # a coordinate of phase 0
    shape: Curve  # a function of the phase, in [0, 1]
    dimension: float
    event_count: float  # the count that it was fitted to

    def evaluate_at(self, z: Floats) -> Floats:
        return evaluate_clamped(self.shape, (z - self.start) / self.period % 1).clip(SQUARE_SAFE_TINY)

    def build_knots(self, span: float) -> Floats:
        """Return equally spaced coordinates in (0, `span`) that resolve the season."""
        cycle_count = math.ceil(span / self.period) + 1
        knots_per_cycle = min(_MAX_KNOT_COUNT // cycle_count, _MAX_KNOTS_PER_CYCLE)
        indices = np.arange(-knots_per_cycle, cycle_count * knots_per_cycle)
        knots = self.start + self.period * (indices + 0.5) / knots_per_cycle
        return knots[(knots > 0) & (knots < span)]

    def scale_exposure(self, cells: Cells) -> Cells:
        """Return `cells` with the exposure multiplied by this factor."""
        table = cells.exposure_table
        assert table is not None
        if not table.has_point_bins:
            edges = np.unique(np.concatenate([table.low, table.high, self.build_knots(cells.upper.location)]))
            exposures = table.sum_weights_between(edges)
            table = FrequencyTable(edges[:-1], edges[1:], exposures, np.ones(len(exposures)))[exposures > 0]
        return replace(cells, exposure_table=replace(table, weights=table.weights * self.evaluate_at(table.centers)))


def compute_seasonal_factors(trend: Curve, seasons: Sequence[Season], x: Floats) -> Any:
    """Return the product of `seasons` at `x` clamped to the range of `trend`, or 1.0 if there are none."""
    if not seasons:
        return 1.0
    z = ((x - trend.origin) / trend.scale).clip(trend.knots[0], trend.knots[-1])
    return math.prod(season.evaluate_at(z) for season in seasons)


def evaluate_with_seasons(trend: Curve, seasons: Sequence[Season], x: Floats) -> Floats:
    """Return the product of `trend` and `seasons` at `x`, clamped to the range of `trend`."""
    return evaluate_clamped(trend, x) * compute_seasonal_factors(trend, seasons, x)


def multiply_by_seasons(trend: Curve, seasons: Sequence[Season]) -> Curve:
    """Return the product of `trend` and `seasons` as one curve, for integration and plotting."""
    if not seasons:
        return trend
    knots = np.unique(np.concatenate([trend.knots, *(season.build_knots(trend.knots[-1]) for season in seasons)]))
    log_factors = sum(np.log(season.evaluate_at(knots)) for season in seasons)
    log_values = interpolate_linearly(knots, trend.knots, trend.log_values) + log_factors
    return replace(trend, knots=knots, log_values=log_values)
