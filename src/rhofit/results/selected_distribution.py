"""The result of `rhofit select`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.data.axis import Axis
from rhofit.reporting import drawing
from rhofit.reporting.overlays import CurveOverlay
from rhofit.reporting.plot_data import PlotRange, ReferenceHistogram
from rhofit.reporting.sections import ExportSection, FigureSection, Section, TerminalChartSection, TextSection
from rhofit.reporting.terminal import format_area_chart, integrate_profile
from rhofit.results.fit import Fit
from rhofit.results.selection import Selection
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_items
from rhofit.serialization.univariate import decode_reference_histogram, encode_reference_histogram
from rhofit.utils.arrays import Floats
lazy from rhofit.estimation.distribution_selection import select_distribution
lazy from rhofit.preprocessing.binned_sample import BinnedSample


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SelectedDistribution(Fit):
    """The selected SciPy distribution, with its fitted `parameters`."""

    name: str
    parameters: dict[str, float]
    reference_histogram: ReferenceHistogram
    plot_points: Floats  # shape (2, point_count): x, and the density or probability mass at x

    axis = Axis()

    @property
    def plot_range(self) -> PlotRange:
        return self.reference_histogram.plot_range

    @property
    def axis_labels(self) -> tuple[str, str]:
        return self.name, "density"

    def compute_profile(self, point_count: int) -> tuple[Floats, Floats]:
        """Return the stored (x, y) of the density, regardless of `point_count`."""
        return self.plot_points[0], self.plot_points[1]

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "selected": self.selection.selected,
            "parameters": self.parameters,
            "table": self.to_table(),
        }

    def to_table(self) -> dict[str, Any]:
        return self.selection.table

    def build_sections(self) -> list[Section]:
        return [
            TextSection(self._describe_findings),
            FigureSection(self._draw_figure),
            self._build_candidate_table(),
            TerminalChartSection(self._format_terminal_chart),
            ExportSection(self.to_dict, self.to_table),
        ]

    def build_overlay(self) -> CurveOverlay:
        return CurveOverlay(self.axis, self.plot_range, self.axis_labels, self.compute_profile)

    def encode_record(self) -> Record:
        return self._encode_fit("best_distribution") | {
            "name": self.name,
            "parameters": encode_items(self.parameters),
            "reference_histogram": encode_reference_histogram(self.reference_histogram),
            "plot_points": encode_array(self.plot_points),
        }

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        return cls(
            n=record.read_integer("row_count"),
            selection=Selection.decode_record(record.read_record("selection")),
            dimension=record.read_number("dimension"),
            notes=record.read_strings("notes"),
            name=record.read_string("name"),
            parameters=record.read_items("parameters"),
            reference_histogram=decode_reference_histogram(record.read_record("reference_histogram")),
            plot_points=record.read_array("plot_points", ndim=2),
        )

    def _describe_findings(self) -> list[str]:
        arguments = ", ".join(f"{name}={value:.6g}" for name, value in self.parameters.items())
        return [f"Best fit: {self.selection.selected}({arguments})", self.selection.summary()]

    def _format_terminal_chart(self, width: int) -> str:
        heights = integrate_profile(self.plot_points[0], self.plot_points[1], self.plot_range.build_grid(width + 1))
        return format_area_chart(heights, self.axis, self.plot_range)

    def _draw_figure(self, ax: Axes) -> None:
        x, y = self.plot_points
        drawing.draw_density(
            ax, self.axis, self.name, self.reference_histogram, x, np.array([y]), self.selection.selected
        )
        ax.legend(frameon=False)


def fit_best_distribution(x: Any, *, laws: Sequence[str] | None = None) -> SelectedDistribution:
    """Select among the SciPy distributions named in `laws`, or a default list, and return the result."""
    fit = select_distribution(x, laws)
    reference_histogram = ReferenceHistogram.from_sample(BinnedSample.from_column(fit.column))
    coordinates = reference_histogram.plot_range.build_grid(1000)
    return SelectedDistribution(
        n=fit.column.rows.row_count,
        selection=Selection.from_table(fit.selection.table),
        dimension=float(fit.selection.selected.dimension),
        name=fit.column.name,
        parameters=fit.parameters,
        reference_histogram=reference_histogram,
        plot_points=np.array([coordinates, fit.evaluate_density(coordinates)]),
    )
