"""The μ-integrals of T and H² between candidates that have a separate distribution for each row.

The integral term of T for densities t and t′ is ½∫(√t′ − √t)√r − ½∫(t′ − t), with r = (t + t′)/2. The grids and sizes
below are set by hand.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
lazy from scipy.interpolate import CubicSpline

from rhofit.families.scipy_interface import get_quantile_function, is_discrete, suppress_warnings
from rhofit.utils.arrays import ArrayFunction, Floats, Indices

_TAIL_PROBABILITIES = np.array([1e-10, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 4e-3, 0.015, 0.04, 0.1, 0.2, 0.35])
_KNOT_PROBABILITIES = np.concatenate([[0], _TAIL_PROBABILITIES, [0.5], 1 - _TAIL_PROBABILITIES[::-1], [1]])
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(6)
_MAX_BLOCK_COUNT = 192  # blocks of integers that are summed in each interval of a discrete distribution
_BLOCKS_PER_CHUNK = 16
_KNOTS_PER_CHUNK = 50_000

# The interpolation table of a location family. Its shifts are in interquartile ranges.
_MAX_DIRECT_SHIFT_COUNT = 32  # more shifts are interpolated instead of integrated
_TABLE_SIZE = 400
_MIN_TABLE_SHIFT = 1e-4
_MAX_GEOMETRIC_SHIFT = 0.05  # the grid is geometric up to this shift


@dataclass(frozen=True)
class RowDistributions:
    """One distribution for each row."""

    compute_log_density: ArrayFunction  # the last axis of its argument indexes the rows
    knots: Floats  # shape (knots, rows): quantiles, between which each density is smooth
    is_discrete: bool

    @classmethod
    def from_distribution(cls, distribution: Any, row_count: int) -> RowDistributions:
        """Adapt a SciPy distribution whose parameters are scalars or have `row_count` values."""
        has_pmf = is_discrete(distribution)
        probabilities = _KNOT_PROBABILITIES[[1, -2]] if has_pmf else _KNOT_PROBABILITIES
        knot_count = len(probabilities)
        knots = suppress_warnings(get_quantile_function(distribution))(probabilities[:, None])
        # An infinite support bound is replaced by the adjacent quantile.
        knots = np.where(np.isinf(knots), knots[np.clip(np.arange(knot_count), 1, knot_count - 2)], knots)
        compute_log_density = suppress_warnings(distribution.logpmf if has_pmf else distribution.logpdf)
        return cls(compute_log_density, np.broadcast_to(knots, (knot_count, row_count)), has_pmf)

    @classmethod
    def from_mixture(cls, components: Sequence[RowDistributions], weights: Floats) -> RowDistributions:
        active_components = list(itertools.compress(components, weights))
        log_functions = [component.compute_log_density for component in active_components]
        return cls(
            partial(_compute_mixture_log_density, log_functions, weights[weights > 0]),
            np.concatenate([component.knots for component in active_components]),
            components[0].is_discrete,
        )

    def shift_locations(self, shifts: Floats) -> RowDistributions:
        compute_log_density = partial(_compute_shifted_log_density, self.compute_log_density, shifts)
        return RowDistributions(compute_log_density, self.knots + shifts, self.is_discrete)

    def logpdf(self, y: Any) -> Floats:
        """Return the log-density or log-mass of each row's distribution at that row's value in `y`."""
        return self.compute_log_density(np.asarray(y, dtype=float))

    def pdf(self, y: Any) -> Floats:
        """Return the density or probability mass of each row's distribution at that row's value in `y`."""
        return np.exp(self.logpdf(y))


def _compute_mixture_log_density(log_functions: Sequence[ArrayFunction], weights: Floats, y: Floats) -> Floats:
    terms = [function(y) + np.log(weight) for function, weight in zip(log_functions, weights, strict=True)]
    return np.logaddexp.reduce(terms, axis=0)


def _compute_shifted_log_density(compute_log_density: ArrayFunction, shifts: Floats, y: Floats) -> Floats:
    return compute_log_density(y - shifts)


def _integrate_pair(first: RowDistributions, second: RowDistributions) -> tuple[Floats, Floats]:
    """Return the integral term of T(`first`, `second`), and H², for each row."""
    row_count = first.knots.shape[1]
    generate_nodes = _generate_summation_nodes if first.is_discrete else _generate_quadrature_nodes
    sums = np.zeros((4, row_count))
    for nodes, weights in generate_nodes(first, second):
        a, b = (
            np.sqrt(np.nan_to_num(np.exp(distributions.compute_log_density(nodes)) * weights, posinf=0))
            for distributions in (first, second)
        )
        integrands = (b - a) * np.sqrt((a * a + b * b) / 2), (b - a) ** 2, a * a, b * b
        sums += [integrand.reshape(-1, row_count).sum(axis=0) for integrand in integrands]
    cross_terms, squared_differences, first_masses, second_masses = sums
    # Both exact masses are 1, so a quarter of their computed difference is the leading quadrature error.
    return cross_terms / 2 - (second_masses - first_masses) / 4, np.minimum(squared_differences / 2, 1)


def _generate_summation_nodes(first: RowDistributions, second: RowDistributions) -> Iterator[tuple[Floats, Floats]]:
    """Yield integer nodes and weights in chunks of bounded size. Two central values represent a block of integers."""
    range_bounds = [
        bound for knots in (first.knots, second.knots) for bound in (knots.min(axis=0), knots.max(axis=0) + 1)
    ]
    for low, high in itertools.pairwise(np.sort(range_bounds, axis=0)):
        block_count = int(min((high - low).max(), _MAX_BLOCK_COUNT))
        edges = low + np.floor((high - low) * np.arange(block_count + 1)[:, None] / max(block_count, 1))
        for chunk in np.array_split(np.arange(block_count), 1 + block_count // _BLOCKS_PER_CHUNK):
            sizes = edges[chunk + 1] - edges[chunk]
            offsets = [(sizes - 1) // 2, sizes // 2] if sizes.max(initial=0) > 1 else [(sizes - 1) // 2]
            for offset in offsets:
                yield edges[chunk] + offset, sizes / len(offsets)


def _generate_quadrature_nodes(first: RowDistributions, second: RowDistributions) -> Iterator[tuple[Floats, Floats]]:
    """Yield Gauss-Legendre nodes and weights between the knots of both arguments, in chunks of bounded size."""
    knots = np.sort(np.concatenate([first.knots, second.knots]), axis=0)
    for chunk in np.array_split(np.arange(len(knots) - 1), 1 + knots.size // _KNOTS_PER_CHUNK):
        half_widths = (knots[chunk + 1] - knots[chunk]) / 2
        yield (
            knots[chunk] + half_widths * (1 + _GAUSS_NODES[:, None, None]),
            half_widths * _GAUSS_WEIGHTS[:, None, None],
        )


@dataclass(frozen=True)
class RowIntegrals:
    """A `Compare` function for the integral term of T and for H², summed over the rows and cached by pair."""

    distributions: Sequence[RowDistributions]
    cache: dict[tuple[int, int], tuple[float, float]] = field(default_factory=dict)

    def __call__(self, i: int, js: Indices) -> tuple[Floats, Floats]:
        totals = np.zeros((2, len(js)))
        for k, j in enumerate(map(int, js)):
            pair = min(i, j), max(i, j)
            if i != j and pair not in self.cache:
                terms, squared_distances = _integrate_pair(self.distributions[pair[0]], self.distributions[pair[1]])
                self.cache[pair] = float(terms.sum()), float(squared_distances.sum())
            totals[:, k] = self.cache.get(pair, (0, 0))
        return totals[0] * np.sign(js - i), totals[1].copy()


@dataclass(frozen=True)
class LocationFamily:
    """The shifts of the distribution `noise`, between which the integrals depend only on the difference of location."""

    noise: Any

    def integrate_shifts(self, shifts: Floats) -> tuple[Floats, Floats]:
        """Return the integral term of T, and H², between `noise` and `noise` plus each of `shifts`, by quadrature."""
        unshifted = RowDistributions.from_distribution(self.noise, len(shifts))
        return _integrate_pair(unshifted, unshifted.shift_locations(shifts))

    def compute_integrals(self, differences: Floats) -> tuple[Floats, Floats]:
        """Return the integrals for signed `differences` of location. Long arrays use spline interpolation."""
        shifts = np.abs(differences)
        if len(shifts) <= _MAX_DIRECT_SHIFT_COUNT:
            terms, squared_distances = self.integrate_shifts(shifts)
        else:
            min_shift, max_shift, term_spline, log_distance_spline = self._interpolation_table
            log_shifts = np.log(np.clip(shifts, min_shift, max_shift))
            # Below `min_shift`, extrapolate by the power function that H² follows at `min_shift`.
            factors = (np.minimum(shifts, min_shift) / min_shift) ** log_distance_spline(np.log(min_shift), 1)
            terms = term_spline(log_shifts) * factors
            squared_distances = np.exp(log_distance_spline(log_shifts)) * factors
        return np.sign(differences) * terms, squared_distances

    @cached_property
    def interquartile_range(self) -> float:
        return float(np.ptp(get_quantile_function(self.noise)(np.array([0.25, 0.75]))))

    @cached_property
    def _interpolation_table(self) -> tuple[float, float, Any, Any]:
        """The range of tabulated shifts, and cubic splines in log(shift) of the integral term and of log H²."""
        scale = self.interquartile_range
        shifts = scale * np.sinh(np.linspace(0, 1, _TABLE_SIZE) ** 2 * 16 + _MIN_TABLE_SHIFT)
        shifts = np.union1d(
            shifts[shifts > _MAX_GEOMETRIC_SHIFT * scale],
            scale * np.geomspace(_MIN_TABLE_SHIFT, _MAX_GEOMETRIC_SHIFT, 40),
        )
        terms, squared_distances = self.integrate_shifts(shifts)
        log_shifts = np.log(shifts)
        return shifts[0], shifts[-1], CubicSpline(log_shifts, terms), CubicSpline(log_shifts, np.log(squared_distances))


@dataclass(frozen=True)
class ShiftIntegrals:
    """A `Compare` function for the integral term of T and for H², between predictions with the same additive noise."""

    location_family: LocationFamily
    predictions: Floats  # shape (candidates, rows)

    def __call__(self, i: int, js: Indices) -> tuple[Floats, Floats]:
        totals = np.zeros((2, len(js)))
        for k, j in enumerate(js):
            terms, squared_distances = self.location_family.compute_integrals(self.predictions[j] - self.predictions[i])
            totals[:, k] = terms.sum(), squared_distances.sum()
        return totals[0].copy(), totals[1].copy()
