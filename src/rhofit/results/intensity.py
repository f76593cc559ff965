"""The result of `rf.intensity` for times."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.inference.bands import BandStandardErrors
from rhofit.inference.changes import NO_CHANGES
from rhofit.reporting import drawing
from rhofit.reporting.formatting import format_length, format_value
from rhofit.reporting.notes import describe_curve
from rhofit.reporting.plot_data import FIGURE_GRID_SIZE, PlotRange
from rhofit.reporting.sections import ExportSection, Section, TerminalChartSection
from rhofit.reporting.style import DATA_COLOR
from rhofit.results.curve_result import CurveResult
from rhofit.results.selection import Selection
from rhofit.selection.table import SelectionTable
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_number
from rhofit.serialization.univariate import decode_axis, decode_band_errors, decode_curve, decode_season
from rhofit.utils.arrays import Floats, compute_cumulative_sums
from rhofit.utils.deferred import Deferred
from rhofit.utils.text import format_count
from rhofit.utils.threads import apply_elementwise
lazy from rhofit.estimation.rate_fit import RateFit, build_zero_curve
lazy from rhofit.preprocessing.timeline import Timeline
lazy from rhofit.reporting.notes import describe_seasons, describe_timeline

# The figure has a logarithmic y axis if the rate satisfies both conditions. Set by hand.
_MIN_LOG_AXIS_PEAK_RATIO = 40  # of the maximum to the median
_MIN_LOG_AXIS_RELATIVE_RATE = 1e-5  # of the minimum to the maximum


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Intensity(CurveResult):
    """An event rate in time, fitted by `rf.intensity`.

    Attributes
    ----------
    changes : list of Change
        The significant change points, in ascending order. Each is a named tuple of the location `at`, the bounds
        `low` and `high` of its confidence interval, and the levels `before` and `after` it.
    n : int
        The number of rows.
    dimension : float
        The effective number of fitted parameters.
    selection : Selection
        The tournament among the candidates.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> rng = np.random.default_rng(0)
    >>> times = np.append(rng.uniform(0, 50, 100), rng.uniform(50, 100, 1000))
    >>> [round(change.at) for change in rf.intensity(times, window=(0, 100)).changes]
    [50]
    """

    name: str
    unit: float  # the time unit of `rate`: in days for dates and durations, and otherwise 1
    window: Floats  # one row (start, end) for each observation interval, in encoded values
    binned_rates: tuple[Floats, Floats]  # the bin edges and the empirical rate in each bin, for the figure

    def rate(self, t: Any) -> Any:
        """Evaluate the rate. It is interpolated across gaps in the window, and constant beyond the window's bounds.

        Parameters
        ----------
        t : array_like
            Numbers, dates or durations, matching the type of the data.

        Returns
        -------
        ndarray or float
            Events per time unit, with the shape of `t`.

        Raises
        ------
        TypeError
            If the type of `t` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> times = np.random.default_rng(0).uniform(0, 100, 200)
        >>> fit = rf.intensity(times, window=(0, 100), models="trends")
        >>> fit.rate([10, 90]).round(1).tolist()
        [2.0, 2.0]
        """
        return self._evaluate_at(self.axis.encode_values(t, "t"))[()]

    def expected(self, a: Any, b: Any) -> Any:
        """Return the expected number of events from `a` to `b`, including any gaps in the window.

        Parameters
        ----------
        a, b : array_like
            The start and end times, matching the type of the data. They are broadcast against each other.

        Returns
        -------
        ndarray or float
            The integral of the rate.

        Raises
        ------
        TypeError
            If the type of `a` or `b` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> times = np.random.default_rng(0).uniform(0, 100, 200)
        >>> fit = rf.intensity(times, window=(0, 100), models="trends")
        >>> round(fit.expected(0, 25))
        50
        """
        count_at_end = self._compute_cumulative_intensity(self.axis.encode_values(b, "b"))
        count_at_start = self._compute_cumulative_intensity(self.axis.encode_values(a, "a"))
        return (count_at_end - count_at_start)[()]

    def simulate(self, *, rng: Any = None) -> Any:
        """Simulate a Poisson process with the fitted rate in the same window, by inverting the cumulative intensity.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional
            The seed or the random number generator.

        Returns
        -------
        ndarray
            The sorted event times, with the type of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> times = np.random.default_rng(0).uniform(0, 100, 200)
        >>> fit = rf.intensity(times, window=(0, 100), models="trends")
        >>> 150 < len(fit.simulate(rng=0)) < 250
        True
        """
        rng = np.random.default_rng(rng)
        starts, stops = self._compute_cumulative_intensity(self.window.T)
        cumulative_counts = compute_cumulative_sums(stops - starts)
        unit_rate_times = np.sort(rng.uniform(0, cumulative_counts[-1], rng.poisson(cumulative_counts[-1])))

        def invert_cumulative_intensity(levels: Floats) -> Floats:
            interval_indices = np.minimum(np.searchsorted(cumulative_counts, levels, side="right") - 1, len(starts) - 1)
            masses = starts[interval_indices] + levels - cumulative_counts[interval_indices]
            return self._seasonal_curve.compute_quantiles(masses).clip(*self.window[interval_indices].T)

        return self.axis.decode_in_time_zone(apply_elementwise(invert_cumulative_intensity, unit_rate_times))

    @property
    def plot_range(self) -> PlotRange:
        return PlotRange(float(self.window[0, 0]), float(self.window[-1, 1]))

    @property
    def axis_labels(self) -> tuple[str, str]:
        return self.name, f"events{self._unit_suffix or ' per unit'}"

    def build_sections(self) -> list[Section]:
        return [
            *self._build_fit_sections(self._describe_findings, self._draw_figure),
            TerminalChartSection(self._format_terminal_chart),
            ExportSection(self.to_dict, self.to_table),
        ]

    def encode_record(self) -> Record:
        return self._encode_curve_fit("intensity") | {
            "name": self.name,
            "time_unit": encode_number(self.unit),
            "window": encode_array(self.window),
            "bin_edges": encode_array(self.binned_rates[0]),
            "bin_rates": encode_array(self.binned_rates[1]),
        }

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        return cls(
            n=record.read_integer("row_count"),
            selection=Selection.decode_record(record.read_record("selection")),
            dimension=record.read_number("dimension"),
            notes=record.read_strings("notes"),
            axis=decode_axis(record.read_record("axis")),
            curve=decode_curve(record.read_record("curve")),
            seasons=tuple(map(decode_season, record.read_records("seasons"))),
            change_table=record.read_array("change_points", ndim=2),
            band_errors=Deferred.from_value(decode_band_errors(record.read_record("band_errors"))),
            name=record.read_string("name"),
            unit=record.read_number("time_unit"),
            window=record.read_array("window", ndim=2),
            binned_rates=(record.read_array("bin_edges"), record.read_array("bin_rates")),
        )

    def _evaluate_at(self, x: Floats) -> Floats:
        return self.unit * self._evaluate_curve(x)

    def _compute_pointwise_band(self, x: Floats, tail_probability: float) -> tuple[Floats, Floats]:
        low, high = self._compute_curve_band(
            self._evaluate_curve(x), x, self.band_errors().compute_critical_value(tail_probability)
        )
        return self.unit * low, self.unit * high

    def _compute_cumulative_intensity(self, t: Floats) -> Floats:
        """Return the integral of the rate up to the encoded times `t`. The rate is constant outside the window."""
        clamped_times = t.clip(self.plot_range.low, self.plot_range.high)
        curve_bounds = self._seasonal_curve.coordinates[[0, -1]]
        integrals = np.where(
            clamped_times >= curve_bounds[1],
            self._seasonal_curve.cumulative_masses[-1],
            self._seasonal_curve.compute_mass_below(clamped_times.clip(*curve_bounds)),
        )
        return integrals + (t - clamped_times) * self._evaluate_curve(clamped_times)

    @property
    def _unit_suffix(self) -> str:
        return f" per {format_length(self.axis, self.unit).removeprefix('1 ')}" if self.axis.is_time else ""

    def _describe_findings(self) -> list[str]:
        plot_range = self.plot_range
        gap_count = len(self.window) - 1
        low, high = (
            format_value(self.axis, bound, plot_range.high - plot_range.low)
            for bound in (plot_range.low, plot_range.high)
        )
        heading = f"Rate of {format_count(self.n, 'event')} in {self.name}, from {low} to {high}"
        heading += f", with {format_count(gap_count, 'gap')}." if gap_count else "."
        return [heading, *describe_curve(self.axis, *self.compute_profile(2), self.changes, self._unit_suffix)]

    def _draw_figure(self, ax: Axes) -> None:
        x, y = self.compute_profile(FIGURE_GRID_SIZE)
        is_in_window = x <= self.window[np.searchsorted(self.window[:, 0], x, side="right") - 1, 1]
        ax.stairs(
            self.unit * self.binned_rates[1],
            drawing.convert_to_plot_coordinates(self.axis, self.binned_rates[0]),
            fill=True,
            color=DATA_COLOR,
            label="data",
        )
        self._draw_curve(ax, x, is_in_window)
        drawing.configure_axes(ax, self.axis, self.name, self.plot_range, self.axis_labels[1])
        median_rate = np.median(self._evaluate_at(self.plot_range.build_grid(200)))
        if y.max() > _MIN_LOG_AXIS_PEAK_RATIO * median_rate > 0 and y.min() > _MIN_LOG_AXIS_RELATIVE_RATE * y.max():
            ax.set(yscale="log", ylim=(y.min() / 2, y.max() * 2))
        else:
            ax.set_ylim(0, min(ax.get_ylim()[1], 1.5 * max(y.max(), self.unit * self.binned_rates[1].max())) or 1)
        ax.legend(frameon=False)


def build_intensity(fit: RateFit, timeline: Timeline, name: str, time_unit: float) -> Intensity:
    """Return the result for the `fit` to the events of `timeline`, with rates per `time_unit`."""
    duplication_factor = timeline.screening.duplication_factor
    risk_bound_notes = fit.selection.table.notes
    notes = describe_seasons(fit, timeline.axis) + describe_timeline(timeline, bool(risk_bound_notes))
    return Intensity(
        n=timeline.event_count,
        selection=Selection.from_table(fit.selection.table),
        dimension=fit.candidate.dimension + 1,
        notes=notes + (() if timeline.is_window_estimated else risk_bound_notes),
        axis=timeline.axis,
        curve=fit.build_curve(duplication_factor),
        seasons=fit.seasons,
        change_table=fit.scale_changes(duplication_factor * time_unit),
        band_errors=fit.defer_band_errors(duplication_factor),
        name=name,
        unit=time_unit,
        window=timeline.window,
        binned_rates=fit.compute_binned_rates(duplication_factor),
    )


def build_zero_intensity(timeline: Timeline, name: str, time_unit: float) -> Intensity:
    """Return the result for a `timeline` without events."""
    bounds = timeline.window.ravel()[[0, -1]]
    return Intensity(
        n=timeline.event_count,
        selection=Selection.from_table(SelectionTable.build_single_row("constant")),
        dimension=0,
        axis=timeline.axis,
        curve=build_zero_curve(*bounds),
        change_table=NO_CHANGES,
        band_errors=Deferred.from_value(BandStandardErrors.from_zero_counts(float(np.diff(timeline.window).sum()))),
        name=name,
        unit=time_unit,
        window=timeline.window,
        binned_rates=(bounds, np.zeros(1)),
    )
