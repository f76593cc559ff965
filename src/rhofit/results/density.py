"""The result of `rf.density` in one dimension."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.reporting import drawing
from rhofit.reporting.formatting import format_value
from rhofit.reporting.plot_data import BAND_TAIL_PROBABILITY, EXPORT_GRID_SIZE, FIGURE_GRID_SIZE, ReferenceHistogram
from rhofit.reporting.sections import ExportSection, Section, TerminalChartSection
from rhofit.reporting.style import ACCENT_COLOR
from rhofit.results.distribution import Distribution, compute_moments
from rhofit.results.selection import Selection
from rhofit.serialization.records import Record, RecordReader
from rhofit.serialization.univariate import (
    decode_axis,
    decode_band_errors,
    decode_curve,
    decode_plot_range,
    decode_reference_histogram,
    encode_reference_histogram,
)
from rhofit.utils.deferred import Deferred
from rhofit.utils.text import format_count, format_list
lazy from rhofit.estimation.density import DensityFit
lazy from rhofit.reporting.notes import describe_column

_EXPORTED_QUANTILE_LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Density(Distribution):
    """A univariate density fitted by `rf.density`.

    Attributes
    ----------
    modes : ndarray
        The locations of the significant local maxima, in ascending order.
    atoms : dict
        The probability of each value that is a point mass. `cdf`, `sf`, `ppf` and `rvs` include the atoms; `pdf` is
        the density of the continuous part.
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
    >>> x = np.append(np.random.default_rng(0).normal(10, 2, 300), np.zeros(100))
    >>> fit = rf.density(x, models="laws")
    >>> fit.modes.round().tolist(), round(fit.atoms[0], 2)
    ([10.0], 0.25)
    """

    reference_histogram: ReferenceHistogram
    is_uniform: bool  # the selected candidate is constant, so it has no mode to report

    def to_dict(self) -> dict[str, Any]:
        """Return the main results, as the command's `--json` option prints them.

        Returns
        -------
        dict
            The keys are "n", "selected", "modes", "quantiles", "atoms", "outliers" and "curve".

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> round(fit.to_dict()["quantiles"]["0.5"])
        10
        """
        x, y = self.compute_profile(EXPORT_GRID_SIZE)
        return {
            "n": self.n,
            "selected": self.selection.selected,
            "modes": self.modes,
            "quantiles": dict(
                zip(map(str, _EXPORTED_QUANTILE_LEVELS), self.ppf(_EXPORTED_QUANTILE_LEVELS), strict=True)
            ),
            "atoms": [{"value": value, "mass": mass} for value, mass in self.atoms.items()],
            "outliers": self.outliers,
            "curve": {"x": self.axis.decode_numbers(x), "y": y},
        }

    def to_table(self) -> dict[str, Any]:
        """Return the density and its 95 % band on a grid, as the command's `--export` option writes them.

        Returns
        -------
        dict of ndarray
            The columns "x", "y", "low" and "high".

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> table = fit.to_table()
        >>> print(f"{np.trapezoid(table['y'], table['x']):.1f}")
        1.0
        """
        x, y = self.compute_profile(EXPORT_GRID_SIZE)
        low, high = self._compute_band(x, BAND_TAIL_PROBABILITY)
        return {"x": self.axis.decode_numbers(x), "y": y, "low": low, "high": high}

    def build_sections(self) -> list[Section]:
        return [
            *self._build_fit_sections(self._describe_findings, self._draw_figure),
            TerminalChartSection(self._format_terminal_chart),
            ExportSection(self.to_dict, self.to_table),
        ]

    def encode_record(self) -> Record:
        return self._encode_distribution("density") | {
            "reference_histogram": encode_reference_histogram(self.reference_histogram),
            "is_uniform": self.is_uniform,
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
            reference_histogram=decode_reference_histogram(record.read_record("reference_histogram")),
            is_uniform=record.read_flag("is_uniform"),
        )

    def _describe_findings(self) -> list[str]:
        low, median, high = self.axis.encode_values(self.ppf([0.05, 0.5, 0.95]))
        modes = self.mode_locations()
        mode_texts = [
            f"{format_value(self.axis, mode, high - low)} (height {height:.3g})"
            for mode, height in zip(modes, self.curve.evaluate_at(modes), strict=True)
        ]
        lines = [f"Density of {self.name}, from {format_count(self.n, 'value')}."]
        if self.is_uniform:
            lines.append("It is flat.")
        elif mode_texts:
            lines.append(f"{format_count(len(mode_texts), 'mode')}, at {format_list(mode_texts)}.")
        quantile_texts = [format_value(self.axis, number, high - low) for number in (median, low, high)]
        return (
            lines
            if self.periodic
            else [*lines, "Median {}; 90% of the mass lies from {} to {}.".format(*quantile_texts)]
        )

    def _draw_figure(self, ax: Axes) -> None:
        x, y = self.compute_profile(FIGURE_GRID_SIZE)
        modes = self.mode_locations()
        drawing.draw_density(
            ax,
            self.axis,
            self.name,
            self.reference_histogram,
            x,
            np.array([y, *self._compute_band(x, BAND_TAIL_PROBABILITY)]),
        )
        drawing.draw_atoms(ax, self.axis, self.atom_values, self.atom_masses)
        # A logarithmic axis shows the density per decade, whose maxima are not at the modes.
        if len(modes) and not self.is_uniform and not self.plot_range.is_logarithmic:
            heights = self.plot_range.transform_densities(modes, self.curve.evaluate_at(modes))
            ax.plot(
                drawing.convert_to_plot_coordinates(self.axis, modes),
                heights,
                "o",
                color=ACCENT_COLOR,
                markersize=5,
                label="mode",
                zorder=4,
            )
        ax.legend(frameon=False)


def build_density(fit: DensityFit) -> Density:
    """Return the result for the univariate `fit`."""
    sample, column = fit.sample, fit.sample.column
    curve = fit.build_curve(1 - sample.atom_fraction)
    reference_histogram = ReferenceHistogram.from_sample(sample)
    atom_values, atom_masses = fit.compute_atoms()
    centers, masses, widths = fit.discretize_continuous_part(curve)
    return Density(
        n=column.rows.row_count,
        selection=Selection.from_table(fit.selection_table),
        dimension=len(atom_values) + (fit.candidate.dimension if fit.candidate else 0),
        notes=describe_column(sample, fit.candidate) + fit.selection_table.notes,
        name=column.name,
        axis=column.axis,
        plot_range=reference_histogram.plot_range,
        curve=curve,
        moments=compute_moments(
            np.append(centers, atom_values),
            np.append(masses, atom_masses),
            np.append(widths, np.zeros(len(atom_values))),
        ),
        outliers=sample.find_outlier_indices(),
        mode_locations=fit.defer_modes(curve),
        band_errors=fit.defer_band_errors(center_on_candidate=fit.refit is not None),
        atom_values=atom_values,
        atom_masses=atom_masses,
        periodic=sample.periodic,
        reference_histogram=reference_histogram,
        is_uniform=fit.is_uniform,
    )
