"""The robust fit of any SciPy distribution, by minimum deviance on coarse bins with a bounded loss in each."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import least_squares

from rhofit.data.frequency_table import FrequencyTable
from rhofit.families.scipy_interface import is_discrete, suppress_warnings
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import TINY

DEFAULT_CONTINUOUS_DISTRIBUTIONS = [
    "norm", "lognorm", "gamma", "weibull_min", "expon", "t", "cauchy", "logistic", "laplace", "uniform",
    "gumbel_r", "gumbel_l", "pareto", "lomax", "fisk", "beta",
]  # fmt: skip
DEFAULT_DISCRETE_DISTRIBUTIONS = ["poisson", "nbinom", "geom", "binom"]

# All of these are set by hand.
_CONTAMINATION_FRACTION = 0.03  # The weight of a bin's observed count in its expected count. It bounds the deviance.
_MIN_BIN_COUNT, _MAX_BIN_COUNT = 4, 50  # Of equiprobable bins.
_INITIAL_SHAPES = (0.3, 1.0, 3.0, 12.0)
_MAX_INITIAL_POINT_COUNT = 64
_MAX_INTEGER_COMBINATION_COUNT = 60
_MAX_EVALUATION_COUNT = 30
_RELATIVE_DEVIANCE_TOLERANCE = 1e-4
_EXCLUSION_PENALTY = 6  # Added to the deviance of an unpinned fit whose support excludes some values.


class DistributionFitError(ValueError):
    """A distribution cannot be fitted to the data. The message becomes a note in the selection table."""


class _ShapeDomain(NamedTuple):
    low: float
    high: float
    is_integer: bool


class _Constraint(NamedTuple):
    """The fixed location and scale of a distribution. None marks one that is estimated."""

    location: float | None
    scale: float | None
    is_pinned: bool = False  # whether the finite bounds of the support are set to those of the data


class _ParameterFit(NamedTuple):
    deviance: float
    parameters: tuple[float, ...]
    dimension: int


@dataclass(frozen=True)
class GroupedCounts:
    """The counts between `edges`, and in the two unbounded bins beyond them."""

    edges: Floats
    counts: Floats  # with sum `sample_size`
    table: FrequencyTable
    sample_size: float

    @classmethod
    def from_table(cls, table: FrequencyTable, sample_size: float, has_integer_support: bool) -> GroupedCounts:
        """Use about 2 n^0.4 equiprobable bins, subdivided geometrically in both tails."""
        bin_count = int(min(max(2 * sample_size**0.4, _MIN_BIN_COUNT), _MAX_BIN_COUNT))
        tail_levels = 2.0 ** np.arange(1, 40) / sample_size
        tail_levels = tail_levels[tail_levels < 1 / bin_count]
        levels = np.r_[tail_levels, np.arange(1, bin_count) / bin_count, 1 - tail_levels]
        edges = table.snap_to_bin_edges(table.compute_quantiles(levels))
        # The widest gaps are separate bins, so that a distant cluster is not fitted as a tail.
        gap_indices = np.argsort(table.low[1:] - table.high[:-1])[-3:]
        cluster_starts = np.r_[table.low[0], table.low[gap_indices + 1]]
        cluster_stops = np.nextafter(np.r_[table.high[gap_indices], table.high[-1]], np.inf)
        edges = np.r_[edges, cluster_starts, cluster_stops]
        if has_integer_support:
            edges = np.ceil(edges - 0.25) - 0.5
            edges = np.append(edges, np.round(table.centers[-1]) + 0.5)
        edges = np.unique(edges)
        edges = edges[np.append(True, np.diff(edges) > 4 * np.spacing(np.abs(edges[1:])))]
        if not has_integer_support:
            edges[-1] = max(edges[-1], np.nextafter(table.high[-1], np.inf))
        cumulative_weights = np.concatenate([[0], table.sum_weights_below(edges), table.cumulative_weights[-1:]])
        counts = np.maximum(np.diff(cumulative_weights), 0) * (sample_size / table.cumulative_weights[-1])
        return cls(edges, counts, table, sample_size)

    @cached_property
    def summary_statistics(self) -> tuple[float, float, float, float]:
        """A lower bound of the data, their median, their interquartile range (or range), and an upper bound."""
        levels = np.clip([0, 2.5 / self.sample_size, 0.25, 0.5, 0.75, 1 - 2.5 / self.sample_size, 1], 0, 1)
        minimum, near_minimum, lower_quartile, median, upper_quartile, near_maximum, maximum = (
            self.table.compute_quantiles(levels)
        )
        return (
            minimum - (near_minimum - minimum) / 20,
            median,
            (upper_quartile - lower_quartile) or maximum - minimum,
            maximum + (maximum - near_maximum) / 20,
        )

    def compute_deviance_residuals(self, cdf_values: Floats) -> Floats:
        """Return the Poisson deviance residuals of the CDF at `edges`, or large constants if it has a NaN."""
        if np.isnan(cdf_values).any():
            return np.full(len(self.counts), 10 * math.sqrt(self.sample_size))
        probabilities = np.maximum(np.diff(cdf_values, prepend=0, append=1), 0)
        means = (1 - _CONTAMINATION_FRACTION) * self.sample_size * probabilities + _CONTAMINATION_FRACTION * self.counts
        log_ratios = np.log(np.maximum(self.counts, TINY) / np.maximum(means, TINY))
        deviances = 2 * (self.counts * log_ratios + means - self.counts)
        return np.sign(self.counts - means) * np.sqrt(np.maximum(deviances, 0))


def fit_scipy_distribution(distribution: Any, table: FrequencyTable, sample_size: float) -> tuple[Any, int]:
    """Return the frozen `distribution` fitted to `table`, and its number of fitted parameters.

    BIC selects among the integer shapes and the constraints on location and scale. Raise `DistributionFitError`
    if a continuous distribution has fewer than 3 value bins, or if no parameters give a finite deviance.
    """
    has_integer_support = is_discrete(distribution)
    if not has_integer_support and len(table) < 3:
        raise DistributionFitError("x has too few distinct values")
    groups = GroupedCounts.from_table(table, sample_size, has_integer_support)
    domains = _get_shape_domains(distribution)
    shape_options = [_list_integer_shapes(domain.low, table) if domain.is_integer else [None] for domain in domains]
    constraints = [_Constraint(0.0, 1.0)] if has_integer_support else _list_constraints(distribution, domains, table)
    fits = [
        _ParameterSearch(distribution, groups, domains, fixed_shapes, constraint).minimize_deviance()
        for fixed_shapes in itertools.islice(itertools.product(*shape_options), _MAX_INTEGER_COMBINATION_COUNT)
        for constraint in constraints
    ]
    parameter_cost = math.log(max(sample_size, 8))
    deviance, parameters, dimension = min(fits, key=lambda fit: fit.deviance + fit.dimension * parameter_cost)
    if not np.isfinite(deviance):
        raise DistributionFitError("no parameters put it near the data")
    shapes = map(float, parameters[: distribution.numargs])
    if has_integer_support:
        return distribution(*shapes), dimension
    return distribution(*shapes, loc=parameters[-2], scale=parameters[-1]), dimension


def _get_shape_domains(distribution: Any) -> list[_ShapeDomain]:
    """Return the domain of each shape parameter. It is the positive reals if SciPy does not declare it."""
    try:
        domains = [
            _ShapeDomain(info.domain[0], info.domain[1], info.integrality) for info in distribution._shape_info()
        ]
    except AttributeError, NotImplementedError:
        return [_ShapeDomain(0, np.inf, False)] * distribution.numargs
    # SciPy declares some shapes as integers that need not be, such as the size of a negative binomial.
    accepts_fractions = not np.isnan(_compute_typical_support(distribution, domains)).any()
    return [domain._replace(is_integer=False) for domain in domains] if accepts_fractions else domains


def _compute_typical_support(distribution: Any, domains: Sequence[_ShapeDomain]) -> Floats:
    """Return the standardized support at non-integer shapes within `domains`. It is NaN if they are invalid."""
    return suppress_warnings(distribution.support)(*(_map_to_domain(0.5, domain) for domain in domains))


def _list_integer_shapes(min_shape: float, table: FrequencyTable) -> list[float | None]:
    """Return the values to try for an integer shape: the smallest, the data's extremes, and a grid above them."""
    minimum, maximum = np.round(table.centers[0]), np.round(table.centers[-1])
    values = {max(min_shape, 1.0), minimum, *np.ceil(maximum * 1.3 ** np.arange(8)), maximum + 1, maximum + 2}
    return [int(value) for value in sorted(values) if value >= min_shape]


def _list_constraints(distribution: Any, domains: Sequence[_ShapeDomain], table: FrequencyTable) -> list[_Constraint]:
    """Return the constraints to try: none, a pinned support, location 0 on a half-line, and both fixed on (0, 1)."""
    low, high = _compute_typical_support(distribution, domains)
    minimum, maximum = table.centers[0], table.centers[-1]
    constraints = [_Constraint(None, None)]
    if np.isfinite([low, high]).any():
        constraints.append(_Constraint(None, None, is_pinned=True))
    if low >= 0 and table.compute_quantiles(0.25) >= 0 and np.isinf(high):
        constraints.append(_Constraint(0.0, None))
        if low > 0 and minimum > 0:
            constraints.append(_Constraint(0.0, None, is_pinned=True))
    if (low, high) == (0, 1) and minimum >= 0 and maximum <= 1:
        constraints.append(_Constraint(0.0, 1.0))
    return constraints


def _map_to_domain(value: float, domain: _ShapeDomain) -> float:
    """Map an unconstrained `value` into `domain`: logistically with two finite bounds, and exponentially with one."""
    low, high, _ = domain
    exponential = math.exp(min(max(value, -30), 30))
    if np.isfinite(low):
        return low + (high - low) * exponential / (1 + exponential) if np.isfinite(high) else low + exponential
    return high - exponential if np.isfinite(high) else value


@dataclass(frozen=True)
class _ParameterSearch:
    """Nonlinear least squares on the deviance residuals.

    A point of the search holds the unconstrained free shapes, then the offsets of the log interquartile range and
    of the median from those of the data. Unlike scale and location, these two depend little on the shapes.
    """

    distribution: Any
    groups: GroupedCounts
    domains: Sequence[_ShapeDomain]
    fixed_shapes: Sequence[float | None]  # None marks a free shape
    constraint: _Constraint

    def minimize_deviance(self) -> _ParameterFit:
        """Optimize from the best point on a grid of initial shapes."""
        offset_count = (self.constraint.location is None) + (self.constraint.scale is None)
        magnitude = abs(float(self.groups.table.compute_quantiles(0.5))) + 0.1
        extra_shapes = (magnitude, 1 / magnitude, 0.1) if is_discrete(self.distribution) else ()
        grid = itertools.product(np.log([*_INITIAL_SHAPES, *extra_shapes]), repeat=self.fixed_shapes.count(None))
        initial_points = (
            np.array([*shapes, *[0.0] * offset_count]) for shapes in itertools.islice(grid, _MAX_INITIAL_POINT_COUNT)
        )
        point = min(initial_points, key=self._compute_deviance)
        if len(point) and np.isfinite(self._compute_deviance(point)):
            point = suppress_warnings(self._refine_point)(point)
        parameters = self._decode_parameters(point)
        deviance = self._compute_deviance(point)
        # Binned counts cannot detect a support that narrowly excludes some values.
        if not self.constraint.is_pinned and self._has_values_outside_support(parameters):
            deviance += _EXCLUSION_PENALTY
        return _ParameterFit(deviance, parameters, len(self.fixed_shapes) + offset_count)

    def _refine_point(self, point: Floats) -> Floats:
        return least_squares(
            self._compute_residuals, point, max_nfev=_MAX_EVALUATION_COUNT, ftol=_RELATIVE_DEVIANCE_TOLERANCE
        ).x

    def _has_values_outside_support(self, parameters: tuple[float, ...]) -> bool:
        low, high = suppress_warnings(self.distribution.support)(*parameters)
        return bool(low > self.groups.table.high[0] or high < self.groups.table.low[-1])

    def _decode_parameters(self, point: Floats) -> tuple[float, ...]:
        """Return SciPy's positional parameters: the shapes, then the location and scale if it is continuous."""
        values = iter(point)
        shapes = [
            _map_to_domain(next(values), domain) if fixed_shape is None else fixed_shape
            for fixed_shape, domain in zip(self.fixed_shapes, self.domains, strict=True)
        ]
        if is_discrete(self.distribution):
            return tuple(shapes)
        location, scale, _ = self.constraint
        if location is not None and scale is not None:
            return (*shapes, location, scale)
        with np.errstate(all="ignore"):
            return (*shapes, *map(float, self._compute_location_and_scale(shapes, *values)))

    def _compute_location_and_scale(
        self, shapes: Sequence[float], log_scale_offset: float, median_offset: float = 0.0
    ) -> tuple[float, float]:
        """Match the quantiles of the distribution to those of the data, up to the offsets."""
        quantiles = suppress_warnings(self.distribution.ppf)([0, 0.25, 0.5, 0.75, 1], *shapes)
        low, lower_quartile, median, upper_quartile, high = quantiles
        data_low, data_median, data_scale, data_high = self.groups.summary_statistics
        if self.constraint.location is not None:
            if self.constraint.is_pinned:
                return 0.0, data_low / low
            return 0.0, (data_median or data_scale) / median * np.exp(log_scale_offset)
        scale = data_scale / (upper_quartile - lower_quartile) * np.exp(log_scale_offset)
        if not self.constraint.is_pinned:
            return data_median + data_scale * median_offset - scale * median, scale
        if np.isfinite(high - low):
            scale = (data_high - data_low) / (high - low)
        return data_low - scale * low if np.isfinite(low) else data_high - scale * high, scale

    def _compute_residuals(self, point: Floats) -> Floats:
        return self.groups.compute_deviance_residuals(self._compute_cdf(point))

    def _compute_cdf(self, point: Floats) -> Floats:
        edges = np.floor(self.groups.edges) if is_discrete(self.distribution) else self.groups.edges
        return suppress_warnings(self.distribution.cdf)(edges, *self._decode_parameters(point))

    def _compute_deviance(self, point: Floats) -> float:
        cdf_values = self._compute_cdf(point)
        if np.isnan(cdf_values).any():
            return np.inf
        return float(np.sum(self.groups.compute_deviance_residuals(cdf_values) ** 2))
