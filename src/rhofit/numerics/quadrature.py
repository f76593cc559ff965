"""Adaptive quadrature by Boole's rule, on common nodes that are refined wherever any integrand is not smooth."""

import numpy as np

from rhofit.utils.arrays import ArrayFunction, Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE

_UNIT_NODES = np.linspace(0, 1, 5)
_BOOLE_WEIGHTS = np.array([7, 32, 12, 32, 7]) / 90
_FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1]) / 180  # the error of Simpson's rule on the same nodes
_THIRD_DIFFERENCE = np.array([1, -2, 0, 2, -1]) / 1e5  # detects two jumps that cancel in the fourth difference

# The outer nodes are moved into their cell by this fraction of its width, to avoid a jump or a pole on a knot.
_RELATIVE_INSET = 1e-11

# At either limit, refinement stops and the remaining cells are accepted.
_MAX_DEPTH = 44
_MAX_EVALUATION_COUNT = 40_000_000


def compute_quadrature_masses(evaluate_integrands: ArrayFunction, knots: Floats, tolerance: float) -> Floats:
    """Return each integrand's value times the quadrature weight at each node, of shape (integrand count, node count).

    `evaluate_integrands` maps points to one row of values for each integrand. Starting from the cells between
    `knots`, a cell is split in four while any error estimate exceeds `tolerance`. Infinite values count as 0,
    and nodes at which every mass is negligible are dropped.
    """
    low, high = knots[:-1], knots[1:]
    accepted_masses = []
    evaluation_count = 0
    for depth in range(_MAX_DEPTH + 1):
        width = high - low
        inset = np.minimum(np.maximum(_RELATIVE_INSET * width, np.spacing(np.maximum(-low, high))), width / 2)
        nodes = np.clip(low[:, None] + width[:, None] * _UNIT_NODES, (low + inset)[:, None], (high - inset)[:, None])
        values = evaluate_integrands(nodes.ravel()).reshape(-1, *nodes.shape)
        values = np.where(np.isinf(values), 0, values) * width[:, None]
        errors = np.abs(values @ _FOURTH_DIFFERENCE) + np.abs(values @ _THIRD_DIFFERENCE)
        needs_split = (errors.max(axis=0) > tolerance) & (width > 16 * inset)
        evaluation_count += values.size
        next_evaluation_count = 20 * len(values) * needs_split.sum()  # 4 cells of 5 nodes for each split
        if depth == _MAX_DEPTH or evaluation_count + next_evaluation_count > _MAX_EVALUATION_COUNT:
            needs_split[:] = False
        accepted_masses.append((values[:, ~needs_split] * _BOOLE_WEIGHTS).reshape(len(values), -1))
        if not needs_split.any():
            break
        cut_points = low[needs_split, None] + width[needs_split, None] * _UNIT_NODES
        cut_points[:, -1] = high[needs_split]
        low, high = cut_points[:, :-1].ravel(), cut_points[:, 1:].ravel()
    masses = np.concatenate(accepted_masses, axis=1)
    return masses[:, masses.max(axis=0) > ROUNDING_TOLERANCE * tolerance]


def thin_points(points: Floats, target_count: int) -> Floats:
    """Return the sorted distinct finite `points`, subsampled if there are more than `target_count`.

    The subsample has `target_count` evenly spaced ranks, including both extremes, and up to
    `target_count // 8` geometrically spaced ranks in each tail.
    """
    points = np.unique(points[np.isfinite(points)])
    if len(points) <= target_count:
        return points
    uniform_ranks = np.linspace(0, len(points) - 1, target_count).astype(int)
    tail_ranks = np.geomspace(1, len(points) // 2, target_count // 8).astype(int) - 1
    return points[np.unique(np.r_[uniform_ranks, tail_ranks, len(points) - 1 - tail_ranks])]
