"""The result of `rf.histogram`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from rhofit.models.univariate.curve import Curve
from rhofit.reporting import drawing
from rhofit.reporting.formatting import format_length, format_value
from rhofit.reporting.plot_data import BAND_TAIL_PROBABILITY, FIGURE_GRID_SIZE, PlotRange
from rhofit.reporting.sections import ExportSection, Section, TerminalChartSection
from rhofit.results.distribution import Distribution, compute_moments
from rhofit.results.selection import Selection
from rhofit.results.uhi import BinAxis, Counts
from rhofit.serialization.records import Record, RecordReader, encode_array
from rhofit.serialization.univariate import (
    decode_axis,
    decode_band_errors,
    decode_curve,
    decode_plot_range,
    encode_curve,
)
from rhofit.utils.arrays import Floats, compute_midpoints
from rhofit.utils.deferred import Deferred
from rhofit.utils.text import format_count
from rhofit.utils.version import __version__
lazy from rhofit.estimation.density import DensityFit
lazy from rhofit.models.univariate.interpolation import build_floor_curve, build_step_curve
lazy from rhofit.reporting.notes import describe_column

_MAX_EMPTY_BIN_LOG_DENSITY = -5000  # set by hand, far below -745, the logarithm of the smallest float64


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Histogram(Distribution):
    """A histogram from `rf.histogram`, with the methods of the distribution that it defines.

    It implements the Unified Histogram Interface (UHI).

    Attributes
    ----------
    edges : ndarray
        The bin edges, which cover every row, including the outliers.
    counts : ndarray
        The number of rows in each bin, or the sum of their weights.
    modes : ndarray
        The modes of the fitted density from which the bins were selected.
    outliers : ndarray of int
        The zero-based indices of the outliers in the input.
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
    >>> fit = rf.histogram(np.random.default_rng(0).normal(size=200), models="laws")
    >>> int(fit.counts.sum()), len(fit.edges) - len(fit.counts)
    (200, 1)
    """

    edges: NDArray[Any]
    counts: Counts
    squared_weight_sums: NDArray[Any]  # in each bin
    floor_curve: Curve  # the density that `logpdf` uses where the histogram is zero

    kind = "COUNT"

    @property
    def axes(self) -> tuple[BinAxis]:
        """The bin axis. With `kind`, `values` and `variances`, it implements UHI's `PlottableHistogram`."""
        return (
            BinAxis(drawing.convert_to_plot_coordinates(self.axis, self.axis.encode_values(self.edges)), self.name),
        )

    def values(self) -> Floats:
        """Return the bin contents, as UHI requires.

        Returns
        -------
        ndarray of float
            A copy of `counts`.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.histogram(np.random.default_rng(0).normal(size=200), models="laws")
        >>> float(fit.values().sum())
        200.0
        """
        return np.array(self.counts, dtype=float)

    def variances(self) -> Floats:
        """Return the estimated variance of each bin's content, as UHI requires.

        Returns
        -------
        ndarray of float
            The sum of squared weights in each bin, which equals the count if there are no weights.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.histogram(np.random.default_rng(0).normal(size=200), models="laws")
        >>> np.array_equal(fit.variances(), fit.counts)
        True
        """
        return np.array(self.squared_weight_sums, dtype=float)

    def to_dict(self) -> dict[str, Any]:
        """Return the main results, as the command's `--json` option prints them.

        Returns
        -------
        dict
            The keys are "n", "selected", "edges" and "counts".

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.histogram(np.random.default_rng(0).normal(size=200), models="laws")
        >>> int(fit.to_dict()["counts"].sum())
        200
        """
        return {"n": self.n, "selected": self.selection.selected, "edges": self.edges, "counts": self.counts[:]}

    def to_table(self) -> dict[str, Any]:
        """Return one row for each bin, as the command's `--export` option writes them.

        Returns
        -------
        dict of ndarray
            The columns "left", "right", "count" and "density".

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.histogram(np.random.default_rng(0).normal(size=200), models="laws")
        >>> table = fit.to_table()
        >>> print(f"{table['density'] @ (table['right'] - table['left']):.2f}")
        1.00
        """
        heights = self.counts / self.counts.sum() / np.diff(self.axis.encode_values(self.edges))
        return {"left": self.edges[:-1], "right": self.edges[1:], "count": self.counts[:], "density": heights}

    def build_sections(self) -> list[Section]:
        return [
            *self._build_fit_sections(self._describe_findings, self._draw_figure),
            TerminalChartSection(self._format_terminal_chart),
            ExportSection(self.to_dict, self.to_table),
        ]

    def encode_record(self) -> Record:
        return self._encode_distribution("histogram") | {
            "edges": encode_array(self.edges),
            "counts": encode_array(self.counts),
            "squared_weight_sums": encode_array(self.squared_weight_sums),
            "floor_curve": encode_curve(self.floor_curve),
        }

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        return cls(
            n=record.read_integer("row_count"),
            selection=Selection.decode_record(record.read_record("selection")),
            dimension=record.read_number("dimension"),
            notes=record.read_strings("notes"),
            name=record.read_string("name"),
            axis=decode_axis(record.read_record("axis")),
            plot_range=decode_plot_range(record.read_record("plot_range")),
            curve=decode_curve(record.read_record("curve")),
            moments=(record.read_number("mean"), record.read_number("standard_deviation")),
            outliers=record.read_array("outlier_indices"),
            mode_locations=Deferred.from_value(record.read_array("modes")),
            band_errors=Deferred.from_value(decode_band_errors(record.read_record("band_errors"))),
            atom_values=record.read_array("atom_values"),
            atom_masses=record.read_array("atom_masses"),
            periodic=record.read_flag("is_periodic"),
            edges=record.read_array("edges"),
            counts=record.read_array("counts").view(Counts),
            squared_weight_sums=record.read_array("squared_weight_sums"),
            floor_curve=decode_curve(record.read_record("floor_curve")),
        )

    def _to_uhi_(self) -> dict[str, Any]:
        flags = {"underflow": False, "overflow": False, "circular": False}
        axis = {"type": "variable", "edges": np.array(self.axes[0].edges), "metadata": {"label": self.name}, **flags}
        if np.array_equal(self.counts, self.squared_weight_sums):
            storage = {"type": "double", "values": self.values()}
        else:
            storage = {"type": "weighted", "values": self.values(), "variances": self.variances()}
        return {
            "uhi_schema": 1,
            "writer_info": {"rhofit": {"version": __version__}},
            "axes": [axis],
            "storage": storage,
        }

    def _compute_log_density(self, x: Floats) -> Floats:
        """Use `floor_curve` outside the nonempty bins, so that the result is finite on the declared support."""
        log_densities = self.curve.evaluate_at(x, return_log=True)
        return np.where(
            log_densities < _MAX_EMPTY_BIN_LOG_DENSITY, self.floor_curve.evaluate_at(x, return_log=True), log_densities
        )

    def _describe_findings(self) -> list[str]:
        edges = self.axis.encode_values(self.edges)
        widths = np.diff(edges)
        low, high = (
            format_value(self.axis, edge, self.plot_range.high - self.plot_range.low) for edge in edges[[0, -1]]
        )
        min_width, max_width = (format_length(self.axis, width) for width in (widths.min(), widths.max()))
        return [
            f"Histogram of {self.name}, from {format_count(self.n, 'value')}.",
            f"{format_count(len(widths), 'bin')} from {low} to {high}, "
            + (f"{min_width} wide." if min_width == max_width else f"between {min_width} and {max_width} wide."),
        ]

    def _draw_figure(self, ax: Axes) -> None:
        edges = self.axis.encode_values(self.edges)
        drawing.draw_histogram(ax, self.axis, self.name, self.plot_range, edges, self.counts / self.counts.sum())
        x = self.compute_profile(FIGURE_GRID_SIZE)[0]
        y_limit = ax.get_ylim()[1]
        low, high = self.plot_range.transform_densities(x, np.array(self._compute_band(x, BAND_TAIL_PROBABILITY)))
        drawing.draw_band(ax, drawing.convert_to_plot_coordinates(self.axis, x), low, high)
        ax.set_ylim(0, np.clip(1.03 * high.max(), y_limit, 1.4 * y_limit))
        ax.legend(frameon=False)


def build_histogram(fit: DensityFit, edges: NDArray[Any], is_weighted: bool) -> Histogram:
    """Return the histogram of the column of `fit` on `edges`, which have the dtype of the caller's values."""
    sample, column = fit.sample, fit.sample.column
    coordinates = column.axis.encode_values(edges)
    counts = column.sum_weights(coordinates)
    return Histogram(
        n=column.rows.row_count,
        selection=Selection.from_table(fit.selection_table),
        dimension=len(counts) - 1,
        notes=describe_column(sample, fit.candidate) + fit.selection_table.notes,
        name=column.name,
        axis=column.axis,
        plot_range=PlotRange.from_sample(sample),
        curve=build_step_curve(coordinates, counts / counts.sum()),
        moments=compute_moments(compute_midpoints(coordinates), counts, np.diff(coordinates)),
        outliers=sample.find_outlier_indices(),
        mode_locations=fit.defer_modes(fit.build_curve()),
        band_errors=fit.defer_band_errors(center_on_candidate=False),
        edges=edges,
        counts=(counts if is_weighted else counts.astype(np.int64)).view(Counts),
        squared_weight_sums=column.sum_weights(coordinates, power=2) if is_weighted else counts,
        floor_curve=build_floor_curve(np.unique(sample.frequencies.compute_quantiles([0.01, 0.99])), column.support),
    )
