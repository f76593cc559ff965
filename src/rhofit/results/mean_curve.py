"""The result of `rf.smooth`."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import special
lazy from matplotlib.axes import Axes

from rhofit.data.validation import parse_tail_probability
from rhofit.families.predictive import PredictiveDistribution
from rhofit.inference.derivative import evaluate_derivative
from rhofit.models.univariate.curve import Curve, evaluate_clamped
from rhofit.reporting import drawing
from rhofit.reporting.notes import describe_curve
from rhofit.reporting.plot_data import FIGURE_GRID_SIZE, PlotRange, build_empty_points
from rhofit.reporting.sections import ExportSection, Section, TerminalChartSection
from rhofit.results.curve_result import CurveResult
from rhofit.results.fit import FitWithOutliers
from rhofit.results.selection import Selection
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_number, encode_numbers
from rhofit.serialization.regression import decode_response_distribution, encode_response_distribution
from rhofit.serialization.univariate import decode_axis, decode_band_errors, decode_curve, decode_season, encode_curve
from rhofit.utils.arrays import Floats
from rhofit.utils.deferred import Deferred
from rhofit.utils.text import format_count

_ONE_SIGMA_TAIL_PROBABILITY = 0.16  # Φ(−1), rounded; the half-width of this band is one standard error


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MeanCurve(CurveResult, FitWithOutliers):
    """The mean of y as a function of x, fitted by `rf.smooth`.

    Attributes
    ----------
    family : str
        The name of the response distribution.
    dispersion : float
        The variance for "real", 1/shape for "gamma", 1/size for "negative_binomial", and otherwise the factor that
        multiplies the Poisson or binomial variance.
    changes : list of Change
        The significant change points, in ascending order. Each is a named tuple of the location `at`, the bounds
        `low` and `high` of its confidence interval, and the levels `before` and `after` it.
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
    >>> x = np.linspace(0, 10, 200)
    >>> fit = rf.smooth(x, 2 * x + np.random.default_rng(0).normal(size=200), models="trends")
    >>> fit.family, round(fit.dispersion), fit.changes
    ('real', 1, [])
    """

    names: tuple[str, str]  # of x and y
    response_shift: float  # `curve` is the mean of y + response_shift
    x_range: tuple[float, float]  # the minimum and maximum of the encoded x
    mean_bounds: tuple[float, float]  # the interval to which predictions are clipped
    has_log_axes: tuple[bool, bool]  # whether the x and y axes of the figure are logarithmic
    has_exposure: bool
    predictive_distribution: PredictiveDistribution
    relative_dispersion: Curve | None  # the dispersion along x, divided by its mean
    derivative_errors: Deferred[Floats] | None  # coordinates and standard errors; None if loaded from format 1
    # Shape (2, point_count): x and y per unit of exposure, of a subsample, for the figure. Not saved.
    plot_points: Floats = field(default_factory=build_empty_points)
    outlier_points: Floats = field(default_factory=build_empty_points)

    @property
    def family(self) -> str:
        return self.predictive_distribution.family.name

    @property
    def dispersion(self) -> float:
        """The variance ("real"), 1/shape (gamma), 1/size (negative binomial), or otherwise a variance factor."""
        return self.predictive_distribution.dispersion

    @property
    def plot_range(self) -> PlotRange:
        low, high = self.x_range if self.x_range[0] < self.x_range[1] else self.curve.coordinates[[0, -1]]
        return PlotRange(float(low), float(high), self.has_log_axes[0])

    @property
    def axis_labels(self) -> tuple[str, str]:
        return self.names[0], f"{self.names[1]} per unit of exposure" if self.has_exposure else self.names[1]

    def predict(self, x: Any) -> Any:
        """Evaluate the mean. Beyond the range of the data it is constant, at its value on the nearer boundary.

        Parameters
        ----------
        x : array_like
            Numbers, dates or durations, matching the type of the data.

        Returns
        -------
        ndarray or float
            The mean per unit of exposure, with the shape of `x`.

        Raises
        ------
        TypeError
            If the type of `x` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> x = np.linspace(0, 10, 200)
        >>> fit = rf.smooth(x, 2 * x + np.random.default_rng(0).normal(size=200), models="trends")
        >>> fit.predict([2, 5, 100]).round().tolist()
        [4.0, 10.0, 20.0]
        """
        return self._evaluate_at(self.axis.encode_values(x))[()]

    def predict_derivative(self, x: Any) -> Any:
        """Evaluate the derivative of the mean. It is 0 beyond the range of the data, and omits the jumps.

        Parameters
        ----------
        x : array_like
            Numbers, dates or durations, matching the type of the data.

        Returns
        -------
        ndarray or float
            The change of the mean per unit of `x`, or per day for dates and durations, with the shape of `x`.

        Raises
        ------
        TypeError
            If the type of `x` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> x = np.linspace(0, 10, 200)
        >>> fit = rf.smooth(x, 2 * x + np.random.default_rng(0).normal(size=200))
        >>> round(float(fit.predict_derivative(5)))
        2
        """
        return self._evaluate_derivative(self.axis.encode_values(x))[()]

    def get_derivative_band(self, x: Any, *, level: float = 0.95) -> tuple[Any, Any]:
        """Return a pointwise confidence interval for the derivative of the mean.

        Parameters
        ----------
        x : array_like
            Numbers, dates or durations, matching the type of the data.
        level : float, default 0.95
            The coverage probability, strictly between 0 and 1.

        Returns
        -------
        low, high : ndarray or float
            The bounds, in the units of `predict_derivative`.

        Raises
        ------
        ValueError
            If `level` is not strictly between 0 and 1, or the fit was saved in format 1, which lacks these errors.
        TypeError
            If the type of `x` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> x = np.linspace(0, 10, 200)
        >>> fit = rf.smooth(x, 2 * x + np.random.default_rng(0).normal(size=200))
        >>> low, high = fit.get_derivative_band(5)
        >>> bool(1 < low < 2 < high < 3)
        True
        """
        if self.derivative_errors is None:
            raise ValueError("this fit was saved in format 1, without the errors of its derivative; fit it again")
        coordinates = self.axis.encode_values(x)
        degrees_of_freedom = self.predictive_distribution.degrees_of_freedom
        critical_value = -special.stdtrit(degrees_of_freedom, parse_tail_probability(level))
        margins = critical_value * np.interp(coordinates, *self.derivative_errors())
        derivatives = self._evaluate_derivative(coordinates)
        return (derivatives - margins)[()], (derivatives + margins)[()]

    def predict_interval(self, at: Any, level: float = 0.95, *, exposure: Any = 1) -> tuple[Any, Any]:
        """Return a prediction interval for a new response that is not an outlier.

        Parameters
        ----------
        at : array_like
            Numbers, dates or durations, matching the type of the data.
        level : float, default 0.95
            The coverage probability, strictly between 0 and 1.
        exposure : array_like, default 1
            The exposure of the new response. For the binomial family, the number of trials.

        Returns
        -------
        low, high : ndarray or float
            The bounds of the response at `exposure`.

        Raises
        ------
        ValueError
            If `level` is not strictly between 0 and 1, or `exposure` is invalid.
        TypeError
            If the type of `at` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> x = np.linspace(0, 10, 200)
        >>> fit = rf.smooth(x, 2 * x + np.random.default_rng(0).normal(size=200), models="trends")
        >>> np.round(fit.predict_interval(5)).tolist()
        [8.0, 12.0]
        """
        x = self.axis.encode_values(at, "at")
        low, high = self._compute_pointwise_band(x, _ONE_SIGMA_TAIL_PROBABILITY)
        relative_dispersion = (
            1.0
            if self.relative_dispersion is None
            else evaluate_clamped(self.relative_dispersion, x.clip(*self.x_range))
        )
        return self.predictive_distribution.compute_interval(
            self._evaluate_at(x), (high - low) / 2, exposure, level, relative_dispersion
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the main results, as the command's `--json` option prints them.

        Returns
        -------
        dict
            The keys are "n", "selected", "changes", "curve", "family", "dispersion" and "outliers".

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> x = np.linspace(0, 10, 200)
        >>> fit = rf.smooth(x, 2 * x + np.random.default_rng(0).normal(size=200), models="trends")
        >>> fit.to_dict()["family"]
        'real'
        """
        return super().to_dict() | {"family": self.family, "dispersion": self.dispersion, "outliers": self.outliers}

    def build_sections(self) -> list[Section]:
        return [
            *self._build_fit_sections(self._describe_findings, self._draw_figure),
            TerminalChartSection(self._format_terminal_chart),
            ExportSection(self.to_dict, self.to_table),
        ]

    def encode_record(self) -> Record:
        return self._encode_curve_fit("mean_curve") | {
            "x_name": self.names[0],
            "y_name": self.names[1],
            "response_shift": encode_number(self.response_shift),
            "x_range": encode_numbers(self.x_range),
            "mean_bounds": encode_numbers(self.mean_bounds),
            "is_x_logarithmic": bool(self.has_log_axes[0]),
            "is_y_logarithmic": bool(self.has_log_axes[1]),
            "has_exposure": bool(self.has_exposure),
            "response_distribution": encode_response_distribution(self.predictive_distribution),
            "relative_dispersion": None if self.relative_dispersion is None else encode_curve(self.relative_dispersion),
            "derivative_errors": None if self.derivative_errors is None else encode_array(self.derivative_errors()),
            "outlier_indices": encode_array(self.outliers),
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
            names=(record.read_string("x_name"), record.read_string("y_name")),
            response_shift=record.read_number("response_shift"),
            x_range=record.read_pair("x_range"),
            mean_bounds=record.read_pair("mean_bounds"),
            has_log_axes=(record.read_flag("is_x_logarithmic"), record.read_flag("is_y_logarithmic")),
            has_exposure=record.read_flag("has_exposure"),
            predictive_distribution=decode_response_distribution(record.read_record("response_distribution")),
            relative_dispersion=record.read_optional("relative_dispersion", decode_curve),
            derivative_errors=None
            if record.is_null("derivative_errors")
            else Deferred.from_value(record.read_array("derivative_errors", ndim=2)),
            outliers=record.read_array("outlier_indices"),
        )

    def _evaluate_at(self, x: Floats) -> Floats:
        return np.clip(self._evaluate_curve(x.clip(*self.x_range)) - self.response_shift, *self.mean_bounds)

    def _evaluate_derivative(self, x: Floats) -> Floats:
        is_outside = (x < self.x_range[0]) | (x > self.x_range[1])
        return np.where(is_outside, 0.0, evaluate_derivative(self._seasonal_curve, x))

    def _compute_pointwise_band(self, x: Floats, tail_probability: float) -> tuple[Floats, Floats]:
        distribution, shift = self.predictive_distribution, self.response_shift
        degrees_of_freedom = distribution.degrees_of_freedom if distribution.is_dispersion_estimated else np.inf
        critical_value = self.band_errors().compute_critical_value(tail_probability, degrees_of_freedom)
        low, high = self._compute_curve_band(self._evaluate_at(x) + shift, x.clip(*self.x_range), critical_value)
        return low - shift, np.minimum(high - shift, distribution.family.mean_range[1])

    def _describe_findings(self) -> list[str]:
        heading = f"Mean of {self.names[1]} along {self.names[0]}, from {format_count(self.n, 'row')}."
        return [heading, *describe_curve(self.axis, *self.compute_profile(2), self.changes, "")]

    def _draw_figure(self, ax: Axes) -> None:
        drawing.draw_points(
            ax, drawing.convert_to_plot_coordinates(self.axis, self.plot_points[0]), self.plot_points[1]
        )
        self._draw_curve(ax, self.compute_profile(FIGURE_GRID_SIZE)[0])
        if self.has_log_axes[1]:
            ax.set_yscale("log")
        drawing.configure_axes(ax, self.axis, self.names[0], self.plot_range, self.axis_labels[1])
        ax.autoscale(axis="x")
        drawing.draw_outliers(
            ax,
            drawing.convert_to_plot_coordinates(self.axis, self.outlier_points[0]),
            self.outlier_points[1],
            "outliers",
        )
        ax.legend(frameon=False)
