"""The result of `rf.intensity` for points in a rectangle."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.inference.changes import Change
from rhofit.reporting.sections import Section
from rhofit.reporting.style import set_axis_labels
from rhofit.results.fit import Fit
from rhofit.results.joint_density import JointDensity, build_joint_density
from rhofit.results.selection import Selection
from rhofit.selection.table import SelectionTable
from rhofit.serialization.records import Record, RecordReader, encode_array
from rhofit.utils.arrays import Floats
from rhofit.utils.text import format_count
lazy from rhofit.estimation.plane_intensity import PlaneFit

# A density fitted through normal scores is unreliable at the boundary of the window, so `rate` is evaluated at least
# this fraction of each side's length from it. Set by hand.
_BOUNDARY_INSET = 0.002
_QUADRATURE_GRID_SIZE = 400  # midpoints along each side of the rectangle in `expected`; set by hand


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PlaneIntensity(Fit):
    """The intensity of a point process in a rectangle, fitted by `rf.intensity`.

    It is `n` times a joint density on the rectangle, or a constant for fewer than 10 points.

    Attributes
    ----------
    window : ndarray of shape (2, 2)
        One row (low, high) for each coordinate.
    n : int
        The number of rows.
    dimension : float
        The effective number of fitted parameters.
    selection : Selection
        The tournament among the candidates.

    Examples
    --------
    >>> import rhofit as rf
    >>> points = [[0.2, 0.3], [0.6, 0.9], [1.1, 0.5], [1.8, 0.2]]
    >>> fit = rf.intensity(points, window=[(0, 2), (0, 1)])
    >>> fit.n, fit.selection.selected
    (4, 'constant')
    """

    window: Floats  # one row (low, high) for each coordinate
    joint_density: JointDensity | None  # the intensity divided by `n`, or None if it is constant

    @property
    def changes(self) -> list[Change]:
        """Always empty: change points are defined only along one axis."""
        return []

    def rate(self, t: Any) -> Any:
        """Evaluate the intensity. A point outside the window is replaced by the nearest point within it.

        Parameters
        ----------
        t : array_like of shape (..., 2)
            The points.

        Returns
        -------
        ndarray of shape (...) or float
            The expected number of points per unit of area.

        Examples
        --------
        >>> import rhofit as rf
        >>> points = [[0.2, 0.3], [0.6, 0.9], [1.1, 0.5], [1.8, 0.2]]
        >>> fit = rf.intensity(points, window=[(0, 2), (0, 1)])
        >>> float(fit.rate([1.0, 0.5]))
        2.0
        """
        inset_window = self.window + np.diff(self.window) * [_BOUNDARY_INSET, -_BOUNDARY_INSET]
        points = np.asarray(t, dtype=float).clip(*inset_window.T)
        if self.joint_density is None:
            return np.full(points.shape[:-1], self.n / np.prod(np.diff(self.window)))[()]
        return self.n * self.joint_density.pdf(points)

    def expected(self, a: Any, b: Any) -> float:
        """Return the expected number of points in a rectangle.

        Parameters
        ----------
        a, b : array_like of shape (2,)
            Opposite corners of the rectangle.

        Returns
        -------
        float
            The integral of `rate`, by the midpoint rule.

        Raises
        ------
        ValueError
            If `a` and `b` differ in length.

        Examples
        --------
        >>> import rhofit as rf
        >>> points = [[0.2, 0.3], [0.6, 0.9], [1.1, 0.5], [1.8, 0.2]]
        >>> fit = rf.intensity(points, window=[(0, 2), (0, 1)])
        >>> fit.expected([0, 0], [1, 0.5])
        1.0
        """
        midpoints = (np.arange(_QUADRATURE_GRID_SIZE) + 0.5) / _QUADRATURE_GRID_SIZE
        grid = np.stack(np.meshgrid(*(low + (high - low) * midpoints for low, high in zip(a, b, strict=True))), axis=-1)
        return float(self.rate(grid).mean() * abs(np.prod(np.subtract(b, a))))

    def simulate(self, *, rng: Any = None) -> Floats:
        """Simulate a Poisson process with the fitted intensity in the same window.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional
            The seed or the random number generator.

        Returns
        -------
        ndarray of shape (point_count, 2)
            The points. Their number is Poisson with mean `n`.

        Examples
        --------
        >>> import rhofit as rf
        >>> points = [[0.2, 0.3], [0.6, 0.9], [1.1, 0.5], [1.8, 0.2]]
        >>> fit = rf.intensity(points, window=[(0, 2), (0, 1)])
        >>> bool((fit.simulate(rng=0) <= [2, 1]).all())
        True
        """
        rng = np.random.default_rng(rng)
        point_count = rng.poisson(self.n)
        if self.joint_density is None:
            return rng.uniform(*self.window.T, (point_count, 2))
        return self.joint_density.rvs(point_count, rng=rng)

    def build_sections(self) -> list[Section]:
        return self._build_fit_sections(self._describe_findings, self._draw_figure)

    def encode_record(self) -> Record:
        # The record of the density holds the selection, which the two share.
        return self._encode_fit("plane_intensity", include_selection=self.joint_density is None) | {
            "window": encode_array(self.window),
            "density": None if self.joint_density is None else self.joint_density.encode_record(),
        }

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        density = record.read_optional("density", JointDensity.decode_record)
        return cls(
            n=record.read_integer("row_count"),
            selection=density.selection if density else Selection.decode_record(record.read_record("selection")),
            dimension=record.read_number("dimension"),
            notes=record.read_strings("notes"),
            window=record.read_array("window", ndim=2),
            joint_density=density,
        )

    def _describe_findings(self) -> list[str]:
        sides = " by ".join(f"{low:.6g} to {high:.6g}" for low, high in self.window)
        return [f"Rate of {format_count(self.n, 'point')} in the rectangle {sides}."]

    def _draw_figure(self, ax: Axes) -> None:
        x, y = (np.linspace(low, high, 200) for low, high in self.window)
        rates = self.rate(np.stack(np.meshgrid(x, y), axis=-1))
        image = ax.pcolormesh(x, y, rates, cmap="Blues", vmin=0, vmax=np.quantile(rates, 0.995) or 1, rasterized=True)
        ax.figure.colorbar(image, ax=ax, label="points per unit of area")
        if self.joint_density is not None:
            ax.plot(*self.joint_density.plot_points, ".", color="black", markersize=1.5, markeredgewidth=0)
            set_axis_labels(ax, self.joint_density.names[0], self.joint_density.names[1])


def build_plane_intensity(fit: PlaneFit) -> PlaneIntensity:
    """Return the result for the `fit` to points in a rectangle."""
    density = None if fit.density_fit is None else build_joint_density(fit.density_fit)
    return PlaneIntensity(
        n=fit.point_count,
        selection=density.selection if density else Selection.from_table(SelectionTable.build_single_row("constant")),
        dimension=1 + (density.dimension if density else 0),
        notes=("The window was estimated from the outermost points.",) if fit.is_window_estimated else (),
        window=fit.window,
        joint_density=density,
    )
