"""The lattice net of a linear model (Baraud 2011, §6.2), on which the nets `P1` and `P2` are built."""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import TIGHT_TOLERANCE
from rhofit.utils.limits import LIMITS

# Limits on the enumeration of a lattice: the number of points, and that number times the length of a point.
_MAX_POINT_COUNT = LIMITS["candidates"]
_MAX_ELEMENT_COUNT = 250 * _MAX_POINT_COUNT


@dataclass(frozen=True, eq=False)
class Lattice:
    """The points step × U k for integer vectors k, where U is an orthonormal basis of the columns of `basis`.

    Parameters
    ----------
    basis : array_like of shape (n, D) or (n,)
        Columns that span the model: for the square root of the mean with `Means`, and for the prediction with
        `Responses`. They must not depend on the responses.
    bounds : (low, high), default (-inf, inf)
        The box 𝒞, on the same scale. With `Means` it is restricted to nonnegative values.
    step : float, "calibrated" or "theory", optional
        The lattice spacing. By default `rf.select` uses the calibrated step, or the step of the theorems if the
        penalty is `Theory`. `nearest`, `points` and `radius` require a number.
    complexity : float, optional
        The weight Δ of the model.

    Attributes
    ----------
    dimension : int
        The rank of `basis`.
    radius : float
        The covering radius, step × √dimension / 2.

    Raises
    ------
    ValueError
        If `basis` is not a finite array of 1 or 2 dimensions, `bounds` is not an increasing pair, or `step` is
        neither a finite positive number nor one of the two names.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> net = rf.nets.lattice(np.ones(4), bounds=(0, 2), step=1.0)  # constant vectors
    >>> net.dimension, net.radius
    (1, 0.5)
    >>> rf.select([net], rf.Means([3, 5, 4, 4])).best
    array([4., 4., 4., 4.])
    """

    basis: Any
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    step: float | str | None = None
    complexity: float | None = field(default=None, kw_only=True)

    # From Baraud (2011), §6.2 and §7.1: η²/D for means, η²R̲²/D for regression, and the coefficient of D in the
    # regression penalty.
    theory_constants: ClassVar[tuple[float, float, float]] = (2.062, 2.062, 8.4)

    def __post_init__(self) -> None:
        if np.ndim(self.basis) not in (1, 2) or not np.isfinite(np.asarray(self.basis, dtype=float)).all():
            raise ValueError("basis must be a finite array of 1 or 2 dimensions, with one row per observation")
        if len(self.bounds) != 2 or not np.all(np.less(*self.bounds)):
            raise ValueError(f"bounds must be (low, high) with low < high; found {self.bounds}")
        if self.step is None or isinstance(self.step, str):
            is_valid_step = self.step in (None, "calibrated", "theory")
        else:
            is_valid_step = 0 < float(self.step or 0) < math.inf
        if not is_valid_step:
            raise ValueError(f"step must be a positive number, 'calibrated' or 'theory'; found {self.step!r}")

    @cached_property
    def orthonormal_basis(self) -> Floats:
        """U, by Gram–Schmidt with reorthogonalization. Columns that depend linearly on earlier ones are dropped."""
        columns = np.asarray(self.basis, dtype=float)
        axes = np.empty((len(columns), 0))
        for column in columns.T if columns.ndim == 2 else [columns]:
            residual = column - axes @ (axes.T @ column)
            residual -= axes @ (axes.T @ residual)
            if np.linalg.norm(residual) > TIGHT_TOLERANCE * np.linalg.norm(column):
                axes = np.column_stack([axes, residual / np.linalg.norm(residual)])
        return axes

    @property
    def dimension(self) -> int:
        """The rank of `basis`."""
        return self.orthonormal_basis.shape[1]

    @property
    def radius(self) -> float:
        """The covering radius, which bounds the Euclidean distance from a point of the model to its `nearest` point."""
        return self._numeric_step * math.sqrt(self.dimension) / 2

    def replace_step(self, step: float) -> Self:
        """Return a copy of the net with the lattice spacing `step`."""
        return replace(self, step=step)

    def nearest(self, vector: Any) -> Floats:
        """Return the lattice point nearest to `vector`, by rounding its coefficients. `bounds` is not applied.

        Parameters
        ----------
        vector : array_like of shape (n,)

        Returns
        -------
        ndarray of shape (n,)

        Raises
        ------
        ValueError
            If `step` is not a number.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> rf.nets.lattice(np.eye(2), step=0.5).nearest([0.6, 1.9])
        array([0.5, 2. ])
        """
        return self.orthonormal_basis @ self._round_coefficients(self._compute_coefficients(vector))

    def points(self) -> Floats:
        """Return every lattice point within `bounds`. Their number is exponential in `dimension`.

        Returns
        -------
        ndarray of shape (point count, n)

        Raises
        ------
        ValueError
            If `step` is not a number, `bounds` is not finite, or there are too many points to enumerate.

        Examples
        --------
        >>> import rhofit as rf
        >>> rf.nets.lattice([1, 0], bounds=(0, 2.8), step=1.0).points()[:, 0].astype(int)
        array([0, 1, 2])
        """
        points = self._enumerate_coefficients() @ self.orthonormal_basis.T
        tolerance = TIGHT_TOLERANCE * self._numeric_step
        return points[np.all(np.abs(self.clip_to_bounds(points) - points) <= tolerance, axis=1)]

    def clip_to_bounds(self, vectors: Floats) -> Floats:
        """Return `vectors` with each element clipped to `bounds`."""
        return np.clip(vectors, *self.bounds)

    @property
    def _numeric_step(self) -> float:
        if self.step is None or isinstance(self.step, str):
            raise ValueError(
                f"step must be a number for this operation; found {self.step!r}. "
                "Pass a number as step=, or pass the net to rf.select, which computes the step from the data"
            )
        return self.step

    def _compute_coefficients(self, vector: Any) -> Floats:
        return self.orthonormal_basis.T @ np.asarray(vector, dtype=float)

    def _round_coefficients(self, coefficients: Floats) -> Floats:
        return self._numeric_step * np.round(coefficients / self._numeric_step)

    def _enumerate_coefficients(self) -> Floats:
        """Return the coefficients of the lattice points in the bounding box of 𝒞's projection, padded by `radius`."""
        if not all(np.isfinite(bound).all() for bound in self.bounds):
            raise ValueError(f"enumerating the points of a net requires finite bounds; found {self.bounds}")
        corners = np.array([self.orthonormal_basis.T * bound for bound in self.bounds])
        lows = np.ceil((corners.min(axis=0).sum(axis=1) - self.radius) / self._numeric_step)
        highs = np.floor((corners.max(axis=0).sum(axis=1) + self.radius) / self._numeric_step)
        point_count = np.prod(highs - lows + 1)
        if point_count > _MAX_POINT_COUNT or point_count * len(self.orthonormal_basis) > _MAX_ELEMENT_COUNT:
            raise ValueError(
                f"the net has about {point_count:.3g} points, too many to list; pass fits and nets= instead"
            )
        ranges = [np.arange(low, high + 1) for low, high in zip(lows, highs, strict=True)]
        return self._numeric_step * np.array(list(itertools.product(*ranges)))
