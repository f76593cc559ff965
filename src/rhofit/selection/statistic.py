"""Baraud's statistic T and the squared Hellinger distance H², for all four frameworks.

    T(t, t′) = ∫ψ dN + ½∫(√t′ − √t)√r dμ − ½∫(t′ − t) dμ,   r = (t + t′)/2,   ψ = (√t′ − √t)/(2√r)

A positive T favors t′. The μ-integrals are sums over cells, which may be the nodes of a quadrature rule.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_kernel, compute_fast_exp

type Compare = Callable[[int, Indices], tuple[Floats, Floats]]
"""compare(i, opponents) returns T(i, j) and H²(i, j) for each j in `opponents`: the tournament's access to the data."""


@dataclass(frozen=True)
class StatisticScale:
    """The constants that convert penalties to the units of the statistic T on one data set."""

    effective_sample_size: float
    variance: float = 1.0  # τ₀: T is about τ₀/4 times the log-likelihood ratio
    tau: float = math.nan  # τ of the theorems, which only the `Theory` penalty uses

    def convert_from_log_likelihood(self, values: Floats) -> Floats:
        return self.variance * values / 4

    def convert_to_log_likelihood(self, values: Floats) -> Floats:
        return 4 * values / self.variance


@dataclass(frozen=True)
class CellComparison:
    """A `Compare` function for binned data."""

    root_masses: Floats  # the square roots of the masses, of shape (candidate count, cell count)
    counts: Floats  # the measure N of each cell

    def __call__(self, i: int, opponents: Indices) -> tuple[Floats, Floats]:
        statistics, distances = np.empty(len(opponents)), np.empty(len(opponents))
        _compare_cells(self.root_masses, self.counts, i, opponents, statistics, distances)
        return statistics, distances


@dataclass(frozen=True)
class PointComparison:
    """A `Compare` function for unbinned data, which adds ∫ψ dN to the μ-integrals from `compute_integrals`."""

    log_densities: Floats  # of shape (candidate count, observation count)
    weights: Floats  # the measure N of each observation
    compute_integrals: Compare

    def __call__(self, i: int, opponents: Indices) -> tuple[Floats, Floats]:
        statistics, distances = self.compute_integrals(i, opponents)
        _add_point_terms(self.log_densities, self.weights, i, opponents, statistics)
        return statistics, distances


def build_cell_comparison(masses: Floats, counts: Floats | None = None) -> CellComparison:
    """Return the comparison of the rows of `masses`. Without `counts`, it computes only the μ-integrals."""
    counts = np.zeros(masses.shape[1]) if counts is None else np.array(counts, dtype=float)
    return CellComparison(np.ascontiguousarray(np.sqrt(masses)), counts)


@compile_kernel
def _compare_cells(
    root_masses: Floats, counts: Floats, i: int, opponents: Indices, statistics: Floats, distances: Floats
) -> None:
    for k in range(len(opponents)):
        # Each pair is evaluated in increasing order of index, which makes T exactly antisymmetric.
        j = opponents[k]
        first, second = (i, j) if i < j else (j, i)
        statistic_sum, distance_sum = 0.0, 0.0
        for cell in range(len(counts)):
            a, b = root_masses[first, cell], root_masses[second, cell]
            root_mean = math.sqrt(0.5 * (a * a + b * b))
            statistic_sum += (b - a) * (root_mean + (counts[cell] / root_mean if root_mean > 0 else 0.0) - (a + b))
            distance_sum += (b - a) * (b - a)
        statistics[k] = 0.5 * statistic_sum if i < j else -0.5 * statistic_sum
        distances[k] = 0.5 * distance_sum


@compile_kernel
def _add_point_terms(log_densities: Floats, weights: Floats, i: int, opponents: Indices, statistics: Floats) -> None:
    """Add ∫ψ dN to `statistics`."""
    for k in range(len(opponents)):
        psi_sum = 0.0
        for point in range(len(weights)):
            log_ratio = log_densities[opponents[k], point] - log_densities[i, point]  # NaN if both are 0; then ψ = 0
            root_ratio = compute_fast_exp(-0.5 * abs(log_ratio))  # √(smaller density / larger density)
            magnitude = weights[point] * (1 - root_ratio) / math.sqrt(2 * (1 + root_ratio * root_ratio))
            psi_sum += magnitude if log_ratio > 0 else -magnitude if log_ratio < 0 else 0.0
        statistics[k] += psi_sum


@dataclass(frozen=True)
class TanhComparison:
    """Baraud and Birgé's (2018) statistic Σ tanh(ℓ/4) for normalized densities, where ℓ is the log density ratio.

    It requires no integral. H² is a Monte Carlo estimate from the observations, which is accurate if both
    candidates are close to the true density.
    """

    log_densities: Floats  # of shape (candidate count, observation count)
    weights: Floats

    def __call__(self, i: int, opponents: Indices) -> tuple[Floats, Floats]:
        statistics, distances = np.empty(len(opponents)), np.empty(len(opponents))
        _compute_tanh_statistics(self.log_densities, self.weights, i, opponents, statistics, distances)
        return statistics, distances


@compile_kernel
def _compute_tanh_statistics(
    log_densities: Floats, weights: Floats, i: int, opponents: Indices, statistics: Floats, distances: Floats
) -> None:
    for k in range(len(opponents)):
        statistic_sum, distance_sum = 0.0, 0.0
        for point in range(len(weights)):
            log_ratio = log_densities[opponents[k], point] - log_densities[i, point]
            root_ratio = compute_fast_exp(-0.5 * abs(log_ratio)) if log_ratio == log_ratio else 1.0  # 1 for NaN
            statistic_sum += math.copysign(weights[point] * (1 - root_ratio) / (1 + root_ratio), log_ratio)
            distance_sum += weights[point] * (1 - root_ratio) ** 2 / (1 + root_ratio * root_ratio)
        statistics[k], distances[k] = statistic_sum, distance_sum
