"""Nets (Baraud 2011, §5.2 and §6.2): discrete approximations of continuous models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from scipy.optimize import nnls

from rhofit.selection.lattice import Lattice
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE

_DUPLICATE_DECIMALS = 8  # points whose coefficients, in steps, agree to this many decimals are duplicates


@dataclass(frozen=True)
class Points:
    """A net that is given as an explicit list of points, in any framework.

    Parameters
    ----------
    points : sequence
        The points of the net, each of a type that `rf.select` accepts as a candidate for the data.
    dimension : float
        The metric dimension of the model that the points cover.
    complexity : float, optional
        The weight Δ of the model.

    Raises
    ------
    ValueError
        If `points` is empty.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> from scipy import stats
    >>> x = np.random.default_rng(0).normal(2, 1, 200)
    >>> net = rf.nets.Points([stats.norm(mean) for mean in range(5)], dimension=1)
    >>> float(rf.select([net], x).best.mean())
    2.0
    """

    points: Sequence[Any]
    dimension: float = field(kw_only=True)
    complexity: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not len(self.points):
            raise ValueError("points is empty; a net requires at least one point")


class P1(Lattice):
    """The net of the span of `basis`, clipped to `bounds` (discretization P1, and collection C1 in a regression).

    Parameters
    ----------
    basis, bounds, step, complexity
        As for `Lattice`.

    Raises
    ------
    ValueError
        If a parameter is invalid, as for `Lattice`.

    Examples
    --------
    >>> import rhofit as rf
    >>> rf.nets.P1([3, 4], bounds=(0, 6), step=1.0).nearest([6, 8]).round(1)  # clipping leaves the span
    array([6., 6.])
    """

    theory_constants = (8.4, 32 / 3, 8 / 3)

    def nearest(self, vector: Any) -> Floats:
        """Return the lattice point nearest to `vector`, clipped to `bounds`.

        Clipping does not increase the distance to a `vector` within `bounds`, but the result need not be in `points()`.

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
        >>> rf.nets.P1(np.eye(2), bounds=(0, 1.8), step=0.5).nearest([0.6, 1.9])
        array([0.5, 1.8])
        """
        return self.clip_to_bounds(super().nearest(vector))

    def points(self) -> Floats:
        """Return the lattice points within `bounds`, and a subset of the other lattice points clipped to `bounds`.

        Those are visited in order of increasing distance from `bounds`. Each is included unless its clipped point
        is within that distance of a point that is already included.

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
        >>> rf.nets.P1([1, 0], bounds=(0, 2.8), step=1.0).points()[:, 0]
        array([0. , 1. , 2. , 2.8])
        """
        lattice_points = self._enumerate_coefficients() @ self.orthonormal_basis.T
        clipped_points = self.clip_to_bounds(lattice_points)
        clip_distances = np.linalg.norm(lattice_points - clipped_points, axis=1)
        is_included = clip_distances == 0
        for index in np.argsort(clip_distances, kind="stable")[np.count_nonzero(is_included) :]:
            distances = np.linalg.norm(clipped_points[is_included] - clipped_points[index], axis=1)
            is_included[index] = np.all(distances > clip_distances[index])
        return clipped_points[is_included]


class P2(Lattice):
    """The net of the intersection of the span of `basis` with `bounds` (discretization P2, and collection C2).

    Parameters
    ----------
    basis, bounds, step, complexity
        As for `Lattice`.

    Raises
    ------
    ValueError
        If a parameter is invalid, as for `Lattice`.

    Examples
    --------
    >>> import rhofit as rf
    >>> rf.nets.P2([3, 4], bounds=(0, 6.3), step=1.0).nearest([6, 8]).round(1)  # the point stays in the span
    array([4.7, 6.3])
    """

    def nearest(self, vector: Any) -> Floats:
        """Return a point of the net near `vector`: project onto the model, round to the lattice, and project again.

        Parameters
        ----------
        vector : array_like of shape (n,)

        Returns
        -------
        ndarray of shape (n,)

        Raises
        ------
        ValueError
            If `step` is not a number, or the span of `basis` does not intersect `bounds`.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> rf.nets.P2(np.eye(2), bounds=(0, 1.8), step=0.5).nearest([0.6, 3.0]).round(1)
        array([0.5, 1.8])
        """
        feasible_coefficients = self._project_coefficients(self._compute_coefficients(vector))
        coefficients = self._project_coefficients(self._round_coefficients(feasible_coefficients))
        return self.clip_to_bounds(self.orthonormal_basis @ coefficients)

    def points(self) -> Floats:
        """Return the distinct projections onto the model of the lattice points that are within `radius` of it.

        Returns
        -------
        ndarray of shape (point count, n)

        Raises
        ------
        ValueError
            If `step` is not a number, `bounds` is not finite, there are too many points to enumerate, or the span
            of `basis` does not intersect `bounds`.

        Examples
        --------
        >>> import rhofit as rf
        >>> rf.nets.P2([1, 0], bounds=(0, 2.8), step=1.0).points()[:, 0].round(1)
        array([0. , 1. , 2. , 2.8])
        """
        grid = self._enumerate_coefficients()
        projections = np.array([self._project_coefficients(coefficients) for coefficients in grid])
        projections = projections[np.linalg.norm(projections - grid, axis=1) <= self.radius * (1 + ROUNDING_TOLERANCE)]
        keys = np.round(projections / self._numeric_step, _DUPLICATE_DECIMALS) + 0.0  # Adding 0.0 maps −0.0 to 0.0.
        distinct_indices = np.unique(keys, axis=0, return_index=True)[1]
        return self.clip_to_bounds(projections[distinct_indices] @ self.orthonormal_basis.T)

    def _project_coefficients(self, coefficients: Floats) -> Floats:
        """Return the nearest coefficients whose vector is within `bounds`.

        This is a least-distance program, which is solved through its dual by nonnegative least squares.
        """
        basis = self.orthonormal_basis
        vector = basis @ coefficients
        violations = np.concatenate([self.bounds[0] - vector, vector - self.bounds[1]])
        max_violation = violations.max()
        if max_violation <= ROUNDING_TOLERANCE * np.abs(vector).max():
            return coefficients
        is_finite = np.isfinite(violations)
        system = np.vstack([np.hstack([basis.T, -basis.T])[:, is_finite], violations[is_finite] / max_violation])
        target = np.eye(1, len(system), len(system) - 1)[0]
        residual = system @ nnls(system, target)[0] - target
        if abs(residual[-1]) < ROUNDING_TOLERANCE:
            raise ValueError(f"no point in the span of basis lies within bounds {self.bounds}; widen the bounds")
        return coefficients - max_violation * residual[:-1] / residual[-1]
