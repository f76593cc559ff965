"""Baraud's Problem 1: the square root of the mean as polynomials on the leaves of a dyadic tree."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rhofit.families.links import SQRT
from rhofit.models.univariate.poisson_glm import compute_relative_log_likelihood, fit_poisson_rates
from rhofit.preprocessing.cells import Cells
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE

# Both are set by hand.
_MAX_DEPTH = 7
_PENALTY_MULTIPLIERS = np.array([0.3, 0.6, 1.0, 2.0])  # Of a leaf's penalty: log 4 plus the BIC of its coefficients.

type _Node = tuple[int, int]
"""The depth of a dyadic interval, and its index at that depth."""


class _LeafFit(NamedTuple):
    log_likelihood: float  # relative to the saturated model
    rates: Floats
    basis: Floats


@dataclass(frozen=True)
class PolynomialSpace:
    label: str
    basis: Floats  # one row for each cell
    rates: Floats  # the Poisson fit whose square root is in the span of `basis`
    complexity: float  # Δ


def fit_polynomial_spaces(cells: Cells) -> list[PolynomialSpace]:
    """Return the spaces of the optimally pruned trees, for degrees 0 to 2 and several leaf penalties."""
    x = (cells.centers - cells.edges[0]) / np.ptp(cells.edges)
    space_by_size = {}
    for order in (1, 2, 3):
        fit_cache: dict[_Node, _LeafFit] = {}
        for leaf_cost in _PENALTY_MULTIPLIERS * (math.log(4) + order * math.log(cells.effective_sample_size) / 2):
            leaves = _find_optimal_leaves(cells, x, order, leaf_cost, (0, 0), fit_cache)[1]
            leaf_count = len(leaves)
            basis = np.zeros((len(x), order * leaf_count))
            start = 0
            for k, leaf in enumerate(leaves):
                stop = start + len(leaf.rates)
                basis[start:stop, k * order : (k + 1) * order] = leaf.basis
                start = stop
            label = f"root polynomials of degree {order - 1} on {leaf_count} dyadic piece{'s' * (leaf_count > 1)}"
            rates = np.concatenate([leaf.rates for leaf in leaves])
            space_by_size[order, leaf_count] = PolynomialSpace(label, basis, rates, leaf_count * math.log(4) + order)
    return list(space_by_size.values())


def _find_optimal_leaves(
    cells: Cells, x: Floats, order: int, leaf_cost: float, node: _Node, fit_cache: dict[_Node, _LeafFit]
) -> tuple[float, list[_LeafFit]]:
    """Return the penalized log-likelihood and the leaves of the best subtree at `node`."""
    depth, index = node
    span = slice(*np.searchsorted(x, np.array([index, index + 1]) / 2**depth))
    if node not in fit_cache:
        basis = np.polynomial.legendre.legvander(2 * (x[span] * 2**depth - index) - 1, order - 1)
        fit_cache[node] = _fit_leaf(basis, cells.cell_counts[span], cells.exposures[span])
    leaf = fit_cache[node]
    leaf_score = leaf.log_likelihood - leaf_cost
    # No split can score above −2 `leaf_cost`, since the relative log-likelihood is at most 0.
    if depth == _MAX_DEPTH or span.stop - span.start < 2 * order or leaf_score > -2 * leaf_cost:
        return leaf_score, [leaf]
    (left_score, left_leaves), (right_score, right_leaves) = (
        _find_optimal_leaves(cells, x, order, leaf_cost, (depth + 1, 2 * index + side), fit_cache) for side in (0, 1)
    )
    split_score = left_score + right_score
    return (split_score, left_leaves + right_leaves) if split_score > leaf_score else (leaf_score, [leaf])


def _fit_leaf(basis: Floats, counts: Floats, exposures: Floats) -> _LeafFit:
    """Return the Poisson fit of the rates whose square root is in the span of `basis`."""
    if not counts.any():
        return _LeafFit(0.0, np.zeros(len(counts)), basis)
    mean_rate = counts.sum() / exposures.sum()
    rates = fit_poisson_rates(
        basis.T, counts, exposures, SQRT, initial_rate=mean_rate, min_rate=mean_rate / 100, max_iterations=8
    )
    log_likelihood = compute_relative_log_likelihood(counts, rates * exposures, mean_offset=LOOSE_TOLERANCE)
    return _LeafFit(log_likelihood, rates, basis)
