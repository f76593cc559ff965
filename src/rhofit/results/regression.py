"""The result of `rf.regress`."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import special
lazy from matplotlib.axes import Axes

from rhofit.data.encoding import ColumnBlock, Encoding
from rhofit.data.validation import parse_tail_probability
from rhofit.families.links import Link, get_link
from rhofit.families.named_distribution import NamedDistribution
from rhofit.families.predictive import PredictiveDistribution
from rhofit.inference.regression import RegressionUncertainty
from rhofit.inference.residual_scale import PREDICTOR_INDEX, ScaleTerm, compute_relative_scales
from rhofit.reporting import drawing
from rhofit.reporting.overlays import CoefficientOverlay
from rhofit.reporting.plot_data import build_empty_points
from rhofit.reporting.sections import ExportSection, Section, TerminalChartSection
from rhofit.reporting.style import DATA_COLOR, FIT_COLOR, escape_mathtext, set_axis_labels
from rhofit.reporting.terminal import format_bar_chart
from rhofit.results.fit import FitWithOutliers
from rhofit.results.selection import Selection
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_number
from rhofit.serialization.regression import (
    decode_coefficient_errors,
    decode_column_encoding,
    decode_noise_distribution,
    decode_response_distribution,
    decode_scale_term,
    encode_coefficient_errors,
    encode_column_encoding,
    encode_noise_distribution,
    encode_response_distribution,
    encode_scale_term,
)
from rhofit.utils import threads
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.text import escape_control_characters, format_count, format_list

_MAX_LISTED_COLUMNS = 15


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regression(FitWithOutliers):
    """A generalized linear model fitted by `rf.regress`.

    Attributes
    ----------
    names : list of str
        The names of all encoded columns. An indicator is named "column=level".
    coef : ndarray
        One coefficient for each of `names`; 0 for a column that was not selected.
    intercept : float
        The constant term of the linear predictor.
    columns : ndarray of int
        The indices of the selected columns in `names`.
    family, link : str
        The names of the response distribution and of the link function.
    noise : frozen SciPy distribution or None
        The distribution of y minus its prediction, over all rows; None unless `family` is "real".
    dispersion : float
        1/shape for "gamma", 1/size for "negative_binomial", and for "real" the variance of the normal distribution
        that has the same central 68 % width as the noise.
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
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 3))
    >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
    >>> fit = rf.regress(X, y)
    >>> round(fit.intercept), fit.coef.round().tolist(), fit.link
    (1, [0.0, 2.0, 0.0], 'identity')
    """

    name: str  # of the response
    encoding: Encoding
    coef: Floats
    intercept: float
    columns: Indices
    link_function: Link
    noise_distribution: NamedDistribution | None
    uncertainty: RegressionUncertainty
    predictive_distribution: PredictiveDistribution
    scale_terms: tuple[ScaleTerm, ...]  # of the noise about a prediction; empty if its scale is constant
    has_exposure: bool
    # Shape (2, point_count): fitted and observed values per unit of exposure, of the plotted rows. Not saved.
    plot_points: Floats = field(default_factory=build_empty_points)
    outlier_points: Floats = field(default_factory=build_empty_points)

    @property
    def family(self) -> str:
        return self.predictive_distribution.family.name

    @property
    def link(self) -> str:
        return self.link_function.name

    @property
    def names(self) -> list[str]:
        """The names of all encoded columns. An indicator is named "column=level"."""
        return list(self.encoding.names)

    @cached_property
    def noise(self) -> Any:
        """The frozen SciPy distribution of y minus its prediction, or None unless the family is "real"."""
        return None if self.noise_distribution is None else self.noise_distribution.build_frozen_distribution()

    @property
    def dispersion(self) -> float:
        """1/shape (gamma), 1/size (negative binomial), or the variance of the central part of the noise ("real")."""
        return self.predictive_distribution.dispersion

    def predict(self, X: Any) -> Any:
        """Predict the mean response.

        Parameters
        ----------
        X : array_like, data frame or dict of columns
            Rows with the columns of the fit, which are matched by name if both tables have names. If the fit has
            several columns, a vector is one row.

        Returns
        -------
        ndarray or float
            The mean per unit of exposure, for each row.

        Raises
        ------
        ValueError
            If the columns of `X` do not match those of the fit, or a categorical column has an unseen level.
        TypeError
            If `X` or one of its columns has the wrong type.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
        >>> fit = rf.regress(X, y)
        >>> fit.predict([[0, 0, 0], [0, 1, 0]]).round().tolist()
        [1.0, 3.0]
        """
        return self._compute_mean(self._compute_linear_predictor(self.encoding.encode_table(X)))[
            self._get_output_index(X)
        ]

    def intervals(self, level: float = 0.95) -> Floats:
        """Return confidence intervals for the coefficients.

        They allow for unequal variances, skewed noise, `clusters` and the selection of the other columns. Each is
        extended to include `coef`, which is zero for a column that was not selected. An interval is infinite if the
        coefficient is not identifiable, and one-sided if its column singles out rows with no events.

        Parameters
        ----------
        level : float, default 0.95
            The coverage probability, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (len(names), 2)
            One row (low, high) for each element of `coef`.

        Raises
        ------
        ValueError
            If `level` is not strictly between 0 and 1.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
        >>> fit = rf.regress(X, y)
        >>> low, high = fit.intervals()[1]
        >>> bool(1.5 < low < 2 < high < 2.5)
        True
        """
        uncertainty = self.uncertainty
        critical_values = -special.stdtrit(uncertainty.degrees_of_freedom, parse_tail_probability(level))
        half_widths = critical_values * uncertainty.standard_errors
        low, high = uncertainty.estimates - half_widths, uncertainty.estimates + half_widths
        for bound in uncertainty.one_sided_bounds:
            low[bound.column_index], high[bound.column_index] = bound.compute_interval(level)
        return np.column_stack([np.minimum(low, self.coef), np.maximum(high, self.coef)])

    def predict_interval(self, X: Any, level: float = 0.95, *, exposure: Any = 1) -> tuple[Any, Any]:
        """Return a prediction interval for a new response that is not an outlier.

        For real responses it follows the skew of the residuals, and their scale near the row.

        Parameters
        ----------
        X : array_like, data frame or dict of columns
            The rows, as in `predict`.
        level : float, default 0.95
            The coverage probability, strictly between 0 and 1.
        exposure : array_like, default 1
            The exposure of each new response. For the binomial family, the number of trials.

        Returns
        -------
        low, high : ndarray or float
            The bounds of the response at `exposure`, for each row.

        Raises
        ------
        ValueError
            If `level` is not strictly between 0 and 1, `exposure` is invalid, or `X` does not match the fit.
        TypeError
            If `X` or one of its columns has the wrong type.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
        >>> fit = rf.regress(X, y)
        >>> np.round(fit.predict_interval([0, 1, 0])).tolist()
        [2.0, 4.0]
        """
        blocks = self.encoding.encode_table(X)
        linear_predictor = self._compute_linear_predictor(blocks)
        standard_errors = np.empty(len(linear_predictor))
        threads.map_in_threads(
            partial(self._fill_standard_errors, standard_errors, linear_predictor, blocks),
            threads.split_into_blocks(len(linear_predictor)),
        )
        means = self._compute_mean(linear_predictor)
        scales = compute_relative_scales(
            self.scale_terms,
            lambda index: (
                linear_predictor if index == PREDICTOR_INDEX else _gather_columns(blocks, np.array([index]))[0]
            ),
        )
        low, high = self.predictive_distribution.compute_interval(means, standard_errors, exposure, level, scales**2)
        output_index = self._get_output_index(X)
        return low[output_index], high[output_index]

    def to_dict(self) -> dict[str, Any]:
        """Return the main results, as the command's `--json` option prints them.

        Returns
        -------
        dict
            The keys are "n", "selected", "family", "link", "intercept", "coef", "intervals" and "outliers". "coef" is
            keyed by column name, and "intervals" holds the 95 % intervals of the selected columns.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
        >>> fit = rf.regress(X, y)
        >>> round(fit.to_dict()["coef"][fit.names[1]])
        2
        """
        return {
            "n": self.n,
            "selected": self.selection.selected,
            "family": self.family,
            "link": self.link,
            "intercept": self.intercept,
            "coef": dict(zip(self.names, self.coef, strict=True)),
            "intervals": {
                self.names[j]: interval
                for j, interval in zip(self.columns, self.intervals()[self.columns], strict=True)
            },
            "outliers": self.outliers,
        }

    def to_table(self) -> dict[str, Any]:
        """Return the coefficients and their 95 % intervals, as the command's `--export` option writes them.

        Returns
        -------
        dict
            The columns "name", "coef", "low" and "high". The first row is the intercept, whose bounds are NaN.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
        >>> fit = rf.regress(X, y)
        >>> fit.to_table()["coef"].round().tolist()
        [1.0, 0.0, 2.0, 0.0]
        """
        low, high = np.vstack([[np.nan, np.nan], self.intervals()]).T
        return {
            "name": ["intercept", *self.names],
            "coef": np.append(self.intercept, self.coef),
            "low": low,
            "high": high,
        }

    def strongest(self) -> Indices:
        """Return the selected columns that the summary lists: at most 15, with the largest absolute t statistics.

        Returns
        -------
        ndarray of int
            Indices into `names`, in ascending order.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
        >>> fit = rf.regress(X, y)
        >>> fit.strongest().tolist()
        [1]
        """
        with np.errstate(all="ignore"):
            absolute_t_statistics = np.nan_to_num(np.abs(self.coef / self.uncertainty.standard_errors))[self.columns]
        return np.sort(
            self.columns[np.lexsort((-np.abs(self.coef[self.columns]), -absolute_t_statistics))[:_MAX_LISTED_COLUMNS]]
        )

    def build_sections(self) -> list[Section]:
        return [
            *self._build_fit_sections(self._describe_findings, self._draw_figure),
            TerminalChartSection(self._format_terminal_chart),
            ExportSection(self.to_dict, self.to_table),
        ]

    def build_overlay(self) -> CoefficientOverlay:
        names = self.encoding.names
        return CoefficientOverlay(dict(zip(names, self.coef, strict=True)), [names[j] for j in self.strongest()])

    def encode_record(self) -> Record:
        return self._encode_fit("regression") | {
            "name": self.name,
            "column_encoding": encode_column_encoding(self.encoding),
            "coefficients": encode_array(self.coef),
            "intercept": encode_number(self.intercept),
            "selected_indices": encode_array(self.columns),
            "link": self.link,
            "noise_distribution": None
            if self.noise_distribution is None
            else encode_noise_distribution(self.noise_distribution),
            "outlier_indices": encode_array(self.outliers),
            "coefficient_errors": encode_coefficient_errors(self.uncertainty),
            "response_distribution": encode_response_distribution(self.predictive_distribution),
            "scale_terms": list(map(encode_scale_term, self.scale_terms)),
            "has_exposure": bool(self.has_exposure),
        }

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        return cls(
            n=record.read_integer("row_count"),
            selection=Selection.decode_record(record.read_record("selection")),
            dimension=record.read_number("dimension"),
            notes=record.read_strings("notes"),
            name=record.read_string("name"),
            encoding=decode_column_encoding(record.read_record("column_encoding")),
            coef=record.read_array("coefficients"),
            intercept=record.read_number("intercept"),
            columns=record.read_array("selected_indices"),
            link_function=get_link(record.read_string("link")),
            noise_distribution=record.read_optional("noise_distribution", decode_noise_distribution),
            outliers=record.read_array("outlier_indices"),
            uncertainty=decode_coefficient_errors(record.read_record("coefficient_errors")),
            predictive_distribution=decode_response_distribution(record.read_record("response_distribution")),
            scale_terms=tuple(map(decode_scale_term, record.read_records("scale_terms"))),
            has_exposure=record.read_flag("has_exposure"),
        )

    def _format_terminal_chart(self, width: int) -> str:
        indices = self.strongest()
        names, effects = [self.encoding.names[j] for j in indices], (self.coef * self.uncertainty.scales)[indices]
        return format_bar_chart("The effect of a typical change in each column:", names, effects, width)

    def _get_output_index(self, X: Any) -> Any:
        """Return 0 if `X` is a single row given as a vector, so that its prediction is a scalar; otherwise `...`."""
        is_structured = isinstance(X, np.ndarray) and bool(X.dtype.names)
        is_one_dimensional = isinstance(X, np.ndarray | list | tuple) and np.ndim(X) == 1 and not is_structured
        return 0 if is_one_dimensional and len(self.encoding.source_names) > 1 else ...

    def _compute_linear_predictor(self, blocks: list[ColumnBlock]) -> Floats:
        if len(blocks) == 1 and 4 * len(self.columns) > len(self.coef):  # avoids copying the columns
            linear_predictor = self.coef @ blocks[0]
            if len(self.columns) == len(self.coef) or not np.isnan(linear_predictor).any():
                return np.add(linear_predictor, self.intercept, out=linear_predictor)
        return self.intercept + self.coef[self.columns] @ _gather_columns(blocks, self.columns)

    def _fill_standard_errors(
        self, out: Floats, linear_predictor: Floats, blocks: list[ColumnBlock], rows: slice
    ) -> None:
        """Write the standard errors of the means to `out[rows]`, by a central difference of the inverse link."""
        uncertainty = self.uncertainty
        predictor = linear_predictor[rows]
        columns = _gather_columns([block[:, rows] for block in blocks], uncertainty.column_indices)
        columns = (columns - uncertainty.centers[:, None]) / uncertainty.scales[uncertainty.column_indices, None]
        design = np.vstack([np.ones(len(predictor)), columns])
        variances = np.einsum("ij,ij->j", uncertainty.covariance @ design, design).clip(0)
        errors = uncertainty.predictor_scale * np.sqrt(variances + uncertainty.excess_variance)
        out[rows] = (self._compute_mean(predictor + errors) - self._compute_mean(predictor - errors)) / 2

    def _compute_mean(self, linear_predictor: Floats) -> Floats:
        return self.predictive_distribution.family.clip_mean(self.link_function.compute_mean(linear_predictor))

    def _describe_findings(self) -> list[str]:
        names = self.names
        displayed_indices = self.strongest()
        scale_suffix = "" if self.link_function.is_identity else f" on the {self.link} scale"
        lines = [
            f"Regression of {self.name}, from {format_count(self.n, 'row')}: "
            f"{len(self.columns):,} of {format_count(len(names), 'column')} chosen."
        ]
        width = min(max([9, *(len(escape_control_characters(names[j])) for j in displayed_indices)]), 40)
        intervals = self.intervals()
        lines.append(f"  {'':{width}} {'coefficient':>12}   95% interval{scale_suffix}".rstrip())
        lines.append(f"  {'intercept':{width}} {self.intercept:12.4g}")
        for j in displayed_indices:
            interval = "{:.4g} to {:.4g}".format(*intervals[j]) if np.isfinite(intervals[j]).any() else "not determined"
            unit_suffix = " (per day)" if names[j] in self.encoding.time_kinds else ""
            name = escape_control_characters(names[j])
            lines.append(f"  {name:{width}} {self.coef[j]:12.4g}   {interval}{unit_suffix}")
        if len(self.columns) > len(displayed_indices):
            lines.append(f"  and {len(self.columns) - len(displayed_indices):,} more")
        if len(self.outliers):
            rows = format_list(map(str, self.outliers), len(self.outliers))
            lines.append(f"{format_count(len(self.outliers), 'suspect row')}, counting from 0: {rows}.")
        return lines

    def _draw_figure(self, ax: Axes) -> None:
        if not self.plot_points.size:  # a saved fit holds no rows
            return self._draw_coefficients(ax)
        drawing.draw_points(ax, *self.plot_points)
        fitted_range = np.array([self.plot_points[0].min(), self.plot_points[0].max()])
        ax.plot(fitted_range, fitted_range, color=FIT_COLOR, linewidth=1.5, label="observed = fitted")
        drawing.draw_outliers(ax, self.outlier_points[0], self.outlier_points[1], "outliers")
        unit_suffix = " per unit of exposure" if self.has_exposure else ""
        set_axis_labels(ax, f"fitted {self.name}{unit_suffix}", f"observed {self.name}{unit_suffix}")
        ax.legend(frameon=False)

    def _draw_coefficients(self, ax: Axes) -> None:
        displayed_indices = self.strongest()
        y_coordinates = -np.arange(len(displayed_indices))
        intervals = self.intervals()[displayed_indices]
        ax.axvline(0, color=DATA_COLOR)
        ax.hlines(
            y_coordinates,
            *np.where(np.isfinite(intervals), intervals, self.coef[displayed_indices, None]).T,
            color=FIT_COLOR,
        )
        ax.plot(self.coef[displayed_indices], y_coordinates, "o", color=FIT_COLOR)
        ax.set_yticks(y_coordinates, [escape_mathtext(self.encoding.names[j]) for j in displayed_indices])
        set_axis_labels(ax, f"coefficient for {self.name}, with its 95% interval", "")


def _gather_columns(blocks: list[ColumnBlock], columns: Indices) -> Floats:
    """Return the encoded `columns`, indexed across all `blocks`, with shape (column_count, row_count)."""
    starts = np.cumsum([0, *map(len, blocks)])
    selected_blocks = [
        block[columns[(columns >= start) & (columns < start + len(block))] - start]
        for block, start in zip(blocks, starts, strict=False)
    ]
    return np.concatenate(selected_blocks, dtype=float)
