"""Convex aggregation: optimal mixture weights of candidates, by forward selection of their support."""

import math
from collections.abc import Callable, Iterator

import numpy as np
lazy from scipy.optimize import minimize

from rhofit.utils.arrays import Floats

type Objective = Callable[[Floats], tuple[float, Floats]]
"""Maps mixture weights to a value on the log-likelihood scale, which is maximized, and its gradient."""

# All set by hand.
_MAX_FORWARD_STEP_COUNT = 30
_MIN_OBJECTIVE_GAIN = 1e-3  # forward selection stops at a smaller gain, on the log-likelihood scale
_OBJECTIVE_TOLERANCE = 1e-5  # the convergence tolerance of SLSQP, on the log-likelihood scale
_MIN_WEIGHT = 1e-7  # smaller optimized weights are set to 0


def grow_mixture_weights(objective: Objective, candidate_count: int, start_index: int) -> Iterator[Floats]:
    """Yield the mixture weights after each forward step, starting from the candidate at `start_index` alone.

    A step adds the candidate with the largest gradient and optimizes all weights again (fully corrective
    Frank–Wolfe). The iteration stops when `objective` no longer increases.
    """
    weights = np.eye(1, candidate_count, start_index)[0]
    value = objective(weights)[0]
    for _ in range(min(2 * candidate_count, _MAX_FORWARD_STEP_COUNT)):
        gradient = objective(weights)[1]
        added_index = int(np.argmax(np.where(weights > 0, -np.inf, gradient)))
        if weights[added_index] > 0 or gradient[added_index] <= gradient @ weights:
            return
        trial_weights = _optimize_weights(objective, 0.9 * weights + 0.1 * np.eye(1, candidate_count, added_index)[0])
        trial_value = objective(trial_weights)[0]
        if not trial_value > value + _MIN_OBJECTIVE_GAIN:  # also true for NaN
            return
        weights, value = trial_weights, trial_value
        yield weights


def _optimize_weights(objective: Objective, initial_weights: Floats) -> Floats:
    """Maximize `objective` by SLSQP on the simplex over the support of `initial_weights`."""
    support = np.flatnonzero(initial_weights)
    objective_scale = max(np.ptp(objective(initial_weights)[1][support]), 1.0)

    def expand_weights(support_weights: Floats) -> Floats:
        weights = np.zeros(len(initial_weights))
        weights[support] = np.maximum(support_weights, 0)
        return weights

    def compute_loss(support_weights: Floats) -> tuple[float, Floats]:
        value, gradient = objective(expand_weights(support_weights))
        return -value / objective_scale, -gradient[support] / objective_scale

    solution = minimize(
        compute_loss,
        initial_weights[support],
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(support),
        constraints={"type": "eq", "fun": lambda support_weights: support_weights.sum() - 1, "jac": np.ones_like},
        options={"ftol": _OBJECTIVE_TOLERANCE / objective_scale, "maxiter": 200},
    )
    weights = expand_weights(np.where(solution.x > _MIN_WEIGHT, solution.x, 0))
    return weights / weights.sum() if weights.any() else initial_weights


def round_weights_to_grid(weights: Floats, step_count: int) -> Floats:
    """Round `weights` to multiples of 1 / `step_count`. Their cumulative sums are rounded, to preserve the total."""
    return np.diff(np.round(np.cumsum(weights) * step_count), prepend=0) / step_count


def compute_grid_complexity(component_count: int, candidate_count: int, step_count: int) -> float:
    """Return the weight Δ of a mixture of `component_count` candidates with weights on the grid of `step_count` steps.

    The sum of exp(−Δ) over all such mixtures of `candidate_count` candidates is less than 0.59.
    """
    support_count = math.comb(candidate_count, component_count)
    weight_vector_count = math.comb(step_count - 1, component_count - 1)
    return math.log(support_count) + math.log(weight_vector_count) + component_count
