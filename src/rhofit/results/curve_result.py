"""The base class of `Intensity` and `MeanCurve`."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.data.axis import Axis
from rhofit.data.validation import parse_tail_probability
from rhofit.inference.bands import BandStandardErrors
from rhofit.inference.changes import Change
from rhofit.models.univariate.curve import Curve
from rhofit.models.univariate.seasons import (
    Season,
    compute_seasonal_factors,
    evaluate_with_seasons,
    multiply_by_seasons,
)
from rhofit.reporting import drawing
from rhofit.reporting.overlays import CurveOverlay
from rhofit.reporting.plot_data import BAND_TAIL_PROBABILITY, EXPORT_GRID_SIZE, PlotRange
from rhofit.reporting.terminal import PROFILE_POINT_COUNT, format_area_chart, integrate_profile
from rhofit.results.fit import Fit
from rhofit.serialization.records import Record, encode_array
from rhofit.serialization.univariate import encode_axis, encode_band_errors, encode_curve, encode_season
from rhofit.utils.arrays import Floats
from rhofit.utils.deferred import Deferred


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CurveResult(Fit):
    """A fitted curve along one axis, with seasonal factors, a confidence band and change points."""

    axis: Axis
    curve: Curve
    seasons: tuple[Season, ...] = ()  # periodic factors that multiply `curve`
    change_table: Floats  # one row for each change point: the fields of `Change`, with encoded locations
    band_errors: Deferred[BandStandardErrors]

    @property
    def changes(self) -> list[Change]:
        """The significant change points, in ascending order of location."""
        return [
            Change._make([*map(self.axis.decode_in_time_zone, row[:3]), *row[3:].tolist()]) for row in self.change_table
        ]

    @property
    @abstractmethod
    def plot_range(self) -> PlotRange: ...

    @property
    @abstractmethod
    def axis_labels(self) -> tuple[str, str]: ...

    def band(self, at: Any, level: float = 0.95) -> tuple[Any, Any]:
        """Return a pointwise confidence band for the true curve, allowing for bias and for the selection.

        Parameters
        ----------
        at : array_like
            Numbers, dates or durations, matching the type of the data.
        level : float, default 0.95
            The coverage probability, strictly between 0 and 1.

        Returns
        -------
        low, high : ndarray or float
            The bounds, with the shape of `at`.

        Raises
        ------
        ValueError
            If `level` is not strictly between 0 and 1.
        TypeError
            If the type of `at` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> times = np.random.default_rng(0).uniform(0, 100, 200)
        >>> fit = rf.intensity(times, window=(0, 100), models="trends")
        >>> low, high = fit.band(50)
        >>> bool(1 < low < 2 < high < 3)
        True
        """
        low, high = self._compute_band(self.axis.encode_values(at, "at"), parse_tail_probability(level))
        return low[()], high[()]

    def compute_profile(self, point_count: int) -> tuple[Floats, Floats]:
        """Return (x, y) of the curve at `point_count` grid points and at its knots. x is encoded."""
        x = np.union1d(self.plot_range.build_grid(point_count), self._seasonal_curve.coordinates)
        x = np.unique(x.clip(self.plot_range.low, self.plot_range.high))
        return x, self._evaluate_at(x)

    def to_dict(self) -> dict[str, Any]:
        """Return the main results, as the command's `--json` option prints them.

        Returns
        -------
        dict
            The keys are "n", "selected", "changes" and "curve".

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> times = np.random.default_rng(0).uniform(0, 100, 200)
        >>> fit = rf.intensity(times, window=(0, 100), models="trends")
        >>> fit.to_dict()["selected"]
        'constant'
        """
        x, y = self.compute_profile(EXPORT_GRID_SIZE)
        return {
            "n": self.n,
            "selected": self.selection.selected,
            "changes": [change._asdict() for change in self.changes],
            "curve": {"x": self.axis.decode_in_time_zone(x), "y": y},
        }

    def to_table(self) -> dict[str, Any]:
        """Return the curve and its 95 % band on a grid, as the command's `--export` option writes them.

        Returns
        -------
        dict of ndarray
            The columns "x", "y", "low" and "high".

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> times = np.random.default_rng(0).uniform(0, 100, 200)
        >>> fit = rf.intensity(times, window=(0, 100), models="trends")
        >>> fit.to_table()["x"][[0, -1]].round().tolist()
        [0.0, 100.0]
        """
        x, y = self.compute_profile(EXPORT_GRID_SIZE)
        low, high = self._compute_band(x, BAND_TAIL_PROBABILITY)
        return {"x": self.axis.decode_in_time_zone(x), "y": y, "low": low, "high": high}

    def build_overlay(self) -> CurveOverlay:
        return CurveOverlay(self.axis, self.plot_range, self.axis_labels, self.compute_profile)

    def _encode_curve_fit(self, tag: str) -> Record:
        return self._encode_fit(tag) | {
            "axis": encode_axis(self.axis),
            "curve": encode_curve(self.curve),
            "seasons": list(map(encode_season, self.seasons)),
            "change_points": encode_array(self.change_table),
            "band_errors": encode_band_errors(self.band_errors()),
        }

    def _format_terminal_chart(self, width: int) -> str:
        edges = self.plot_range.build_grid(width + 1)
        heights = integrate_profile(*self.compute_profile(PROFILE_POINT_COUNT), edges) / np.diff(edges)
        return format_area_chart(heights, self.axis, self.plot_range)

    @cached_property
    def _seasonal_curve(self) -> Curve:
        return multiply_by_seasons(self.curve, self.seasons)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached product of the curve and its seasons, which can be large."""
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}

    def _evaluate_curve(self, x: Floats) -> Floats:
        return evaluate_with_seasons(self.curve, self.seasons, x)

    def _compute_curve_band(self, levels: Floats, x: Floats, critical_value: float) -> tuple[Floats, Floats]:
        """Return the band about the curve's `levels` at `x`, including the variance of the seasonal factors."""
        # The square root of a factor has variance 1/(4n) for each parameter. It is doubled to allow for selection.
        errors = self.band_errors()
        seasonal_variance = sum(
            2 * errors.width_factor**2 * season.dimension / (4 * season.event_count) for season in self.seasons
        )
        seasonal_factors = compute_seasonal_factors(self.curve, self.seasons, x)
        return errors.compute_band(levels, x, critical_value, seasonal_factors, seasonal_variance)

    @abstractmethod
    def _evaluate_at(self, x: Floats) -> Floats: ...

    @abstractmethod
    def _compute_pointwise_band(self, x: Floats, tail_probability: float) -> tuple[Floats, Floats]: ...

    def _compute_band(self, x: Floats, tail_probability: float) -> tuple[Floats, Floats]:
        """Return the pointwise band, extended near each change point to cover the level on its other side."""
        low, high = self._compute_pointwise_band(x, tail_probability)
        errors = self.band_errors()
        # The stored intervals are at the 95 % level, and are rescaled to the requested one.
        width_ratio = errors.compute_critical_value(tail_probability) / errors.compute_critical_value(
            BAND_TAIL_PROBABILITY
        )
        for location, start, stop in self.change_table[:, :3]:
            is_before = (x < location) & (x > location + width_ratio * (start - location))
            is_after = (x >= location) & (x < location + width_ratio * (stop - location))
            for mask, opposite_bound in ((is_before, stop), (is_after, start)):
                (opposite_low,), (opposite_high,) = self._compute_pointwise_band(
                    np.array([opposite_bound]), tail_probability
                )
                low = np.where(mask, np.minimum(low, opposite_low), low)
                high = np.where(mask, np.maximum(high, opposite_high), high)
        return low, high

    def _draw_curve(self, ax: Axes, x: Floats, is_visible: Any = True) -> None:
        """Draw the curve and its band at those of `x` where `is_visible` is true, and the change points."""
        nan_offsets = np.where(is_visible, 0, np.nan)
        low, high = self._compute_band(x, BAND_TAIL_PROBABILITY)
        drawing.draw_fit(
            ax,
            drawing.convert_to_plot_coordinates(self.axis, x),
            self._evaluate_at(x) + nan_offsets,
            low + nan_offsets,
            high + nan_offsets,
        )
        drawing.draw_changes(ax, self.axis, self.change_table)
