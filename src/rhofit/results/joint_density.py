"""The result of `rf.density` in several dimensions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.data.axis import Axis
from rhofit.models.multivariate.flows import FlowMixture
from rhofit.reporting.drawing import draw_points
from rhofit.reporting.plot_data import build_empty_points
from rhofit.reporting.sections import Section
from rhofit.reporting.style import FIT_COLOR, set_axis_labels
from rhofit.results.density import Density, build_density
from rhofit.results.fit import FitWithOutliers
from rhofit.results.selection import Selection
from rhofit.selection.penalties import DEFAULT_PENALTY
from rhofit.serialization.multivariate import decode_flow_mixture, encode_flow_mixture
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_number
from rhofit.utils.arrays import Floats
from rhofit.utils.protocols import has_protocol_members
from rhofit.utils.seed import SEED
from rhofit.utils.text import format_count, format_list
lazy from rhofit.data.rows import Rows
lazy from rhofit.estimation.joint_density import JointFit, fit_joint_density, is_within_box
lazy from rhofit.models.multivariate.search import MAX_SEARCH_ROW_COUNT

_BATCH_SIZE = 2**16  # points for each evaluation of the mixture
_MARGINAL_SAMPLE_SIZE = 20_000  # draws to which a marginal of several columns is fitted; set by hand
_CONTOUR_MASSES = (0.99, 0.95, 0.8, 0.5, 0.2)
_MAX_PLOT_POINT_COUNT = 3000


class _DataFrame(Protocol):
    columns: Any

    def __getitem__(self, names: list[str], /) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointDensity(FitWithOutliers):
    """A density of 2 to 10 columns, fitted by `rf.density`.

    Attributes
    ----------
    names : tuple of str
        The column names.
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
    >>> fit = rf.density(np.random.default_rng(0).normal([0, 5], size=(200, 2)), models="mixtures")
    >>> fit.n, len(fit.names)
    (200, 2)
    """

    names: tuple[str, ...]
    mixture: FlowMixture
    support_bounds: Floats  # one row (low, high) for each column
    support_mass: float  # the probability of `support_bounds` under `mixture`
    marginals: tuple[Density, ...]
    plot_points: Floats = field(default_factory=build_empty_points)  # a subsample for the figure; not saved

    def logpdf(self, x: Any) -> Any:
        """Evaluate the natural logarithm of the density.

        Parameters
        ----------
        x : array_like of shape (..., d) or data frame
            The points. The columns of a data frame are matched by name if it has all of `names`.

        Returns
        -------
        ndarray of shape (...) or float
            The log density. It is finite everywhere on the declared support.

        Raises
        ------
        ValueError
            If the last axis of `x` does not have length d, the number of fitted columns.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal([0, 5], size=(200, 2)), models="mixtures")
        >>> round(fit.logpdf([0, 5]))
        -2
        """
        points = Axis().encode_values(self._reorder_columns(x))
        if points.shape[-1:] != (len(self.names),):
            raise ValueError(f"x must have shape (..., {len(self.names)}); found {points.shape}")
        flat_points = points.reshape(-1, len(self.names))
        log_densities = np.where(np.isnan(flat_points).any(axis=1), np.nan, -np.inf)
        in_support_indices = np.flatnonzero(is_within_box(flat_points, self.support_bounds))
        for start in range(0, len(in_support_indices), _BATCH_SIZE):
            rows = in_support_indices[start : start + _BATCH_SIZE]
            batch = np.ascontiguousarray(flat_points[rows].T)
            log_densities[rows] = self.mixture.compute_log_density(batch) - math.log(self.support_mass)
        return log_densities.reshape(points.shape[:-1])[()]

    def pdf(self, x: Any) -> Any:
        """Evaluate the density.

        Parameters
        ----------
        x : array_like of shape (..., d) or data frame
            The points. The columns of a data frame are matched by name if it has all of `names`.

        Returns
        -------
        ndarray of shape (...) or float
            The density, which is 0 outside the support.

        Raises
        ------
        ValueError
            If the last axis of `x` does not have length d, the number of fitted columns.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal([0, 5], size=(200, 2)), models="mixtures")
        >>> fit.pdf([[0, 6], [5, 0]]).round(1).tolist()
        [0.1, 0.0]
        """
        return np.exp(self.logpdf(x))

    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Any = None) -> Floats:
        """Draw random points.

        Parameters
        ----------
        size : int or tuple of int, optional
            The leading shape of the output. By default, one point is drawn.
        rng : int or numpy.random.Generator, optional
            The seed or the random number generator.

        Returns
        -------
        ndarray
            The draws, with shape `size` followed by one axis for the columns.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal([0, 5], size=(200, 2)), models="mixtures")
        >>> fit.rvs(5, rng=0).shape
        (5, 2)
        """
        shape = np.empty(() if size is None else size, dtype=[]).shape
        rng = np.random.default_rng(rng)
        draw_count = math.prod(shape)
        draws = np.empty((0, len(self.names)))
        while len(draws) < draw_count:  # rejection sampling within the support
            proposals = self.mixture.draw_sample(math.ceil((draw_count - len(draws)) / self.support_mass), rng).T
            draws = np.vstack([draws, proposals[is_within_box(proposals, self.support_bounds)]])
        return draws[:draw_count].reshape(*shape, len(self.names))

    def marginal(self, columns: int | str | Sequence[int | str]) -> Density | JointDensity:
        """Return the marginal density of `columns`.

        For one column it is the univariate fit to that column. For several it is fitted to draws from this density.

        Parameters
        ----------
        columns : int, str or a sequence of them
            The indices or names of the columns.

        Returns
        -------
        Density or JointDensity
            A `Density` for one column, and a `JointDensity` for several.

        Raises
        ------
        ValueError
            If a name is unknown or an index is out of range.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal([0, 5], size=(200, 2)), models="mixtures")
        >>> round(fit.marginal(1).mean())
        5
        """
        indices = [
            self._get_column_index(column)
            for column in ([columns] if isinstance(columns, int | str | np.integer) else columns)
        ]
        if len(indices) == 1:
            return self.marginals[indices[0]]
        if indices == list(range(len(self.names))):
            return self
        draws = self.rvs(_MARGINAL_SAMPLE_SIZE, rng=SEED)[:, indices]
        rows = Rows(draws, names=tuple(self.names[j] for j in indices))
        return build_joint_density(fit_joint_density(rows, self.support_bounds[indices], None, DEFAULT_PENALTY))

    def build_sections(self) -> list[Section]:
        return self._build_fit_sections(self._describe_findings, self._draw_figure)

    def encode_record(self) -> Record:
        return self._encode_fit("joint_density") | {
            "names": list(self.names),
            "outlier_indices": encode_array(self.outliers),
            "flow_mixture": encode_flow_mixture(self.mixture),
            "support": encode_array(self.support_bounds),
            "support_mass": encode_number(self.support_mass),
            "marginals": [marginal.encode_record() for marginal in self.marginals],
        }

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        return cls(
            n=record.read_integer("row_count"),
            selection=Selection.decode_record(record.read_record("selection")),
            dimension=record.read_number("dimension"),
            notes=record.read_strings("notes"),
            names=record.read_strings("names"),
            outliers=record.read_array("outlier_indices"),
            mixture=decode_flow_mixture(record.read_record("flow_mixture")),
            support_bounds=record.read_array("support", ndim=2),
            support_mass=record.read_number("support_mass"),
            marginals=tuple(map(Density.decode_record, record.read_records("marginals"))),
        )

    def _get_column_index(self, column: int | str) -> int:
        if column in self.names:
            return self.names.index(str(column))
        if isinstance(column, str) or not -len(self.names) <= column < len(self.names):
            raise ValueError(f"there is no column {column!r}; columns must be indices or among {', '.join(self.names)}")
        return int(column) % len(self.names)

    def _reorder_columns(self, x: Any) -> Any:
        """Select the fitted columns by name if `x` is a data frame that has them all; otherwise return `x`."""
        column_names = list(x.columns) if has_protocol_members(x, _DataFrame) else []
        return x[list(self.names)] if column_names and all(name in column_names for name in self.names) else x

    def _describe_findings(self) -> list[str]:
        return [f"Joint density of {format_list(self.names)}, from {format_count(self.n, 'row')}."]

    def _draw_figure(self, ax: Axes) -> None:
        """Draw density contours of the first two columns, each labeled with the probability that it encloses."""
        bivariate_density = self.marginal([0, 1])
        plot_ranges = [marginal.plot_range for marginal in self.marginals[:2]]
        grid = np.stack(np.meshgrid(*(plot_range.build_grid(200) for plot_range in plot_ranges)), axis=-1)
        is_logarithmic = [plot_range.is_logarithmic for plot_range in plot_ranges]

        def compute_heights(points: Floats) -> Floats:
            return bivariate_density.pdf(points) * np.where(is_logarithmic, np.abs(points), 1).prod(axis=-1)

        levels = np.quantile(compute_heights(bivariate_density.rvs(4000, rng=SEED)), 1 - np.array(_CONTOUR_MASSES))
        labels = dict(zip(levels, (f"{mass:.0%}" for mass in _CONTOUR_MASSES), strict=True))
        draw_points(ax, *self.plot_points[:2])
        ax.set(xscale="log" if is_logarithmic[0] else "linear", yscale="log" if is_logarithmic[1] else "linear")
        contours = ax.contour(
            grid[..., 0], grid[..., 1], compute_heights(grid), sorted(labels), colors=FIT_COLOR, linewidths=1
        )
        ax.set(xlim=(plot_ranges[0].low, plot_ranges[0].high), ylim=(plot_ranges[1].low, plot_ranges[1].high))
        ax.clabel(contours, fmt=labels, fontsize=7)
        set_axis_labels(ax, self.names[0], self.names[1])


def build_joint_density(fit: JointFit) -> JointDensity:
    """Return the result for the multivariate `fit`."""
    return JointDensity(
        n=fit.row_count,
        selection=Selection.from_table(fit.selection_table),
        dimension=fit.dimension,
        notes=_build_notes(fit),
        names=fit.column_names,
        outliers=fit.outlier_indices,
        mixture=fit.mixture,
        support_bounds=fit.support,
        support_mass=fit.support_mass,
        marginals=tuple(map(build_density, fit.marginal_fits)),
        plot_points=fit.sample.take_rows(_MAX_PLOT_POINT_COUNT).points[:2],
    )


def _build_notes(fit: JointFit) -> tuple[str, ...]:
    screenings = {marginal.sample.column.name: marginal.sample.screening for marginal in fit.marginal_fits}
    outlier_count = len(fit.outlier_indices)
    notes = [f"Set aside {format_count(outlier_count, 'row')} with a far value."] if outlier_count else []
    if names := [name for name, screening in screenings.items() if screening.is_rounded]:
        notes.append(f"Ties in {format_list(names)} were spread over the recording step.")
    if names := [name for name, screening in screenings.items() if len(screening.atoms)]:
        notes.append(f"Exact values that are common in {format_list(names)} were spread over narrow intervals.")
    if len(fit.sample.weights) > MAX_SEARCH_ROW_COUNT:
        notes.append(
            f"The candidates competed on {MAX_SEARCH_ROW_COUNT:,} of the rows; "
            "the winner's mixture was refitted to all."
        )
    return tuple(notes)
