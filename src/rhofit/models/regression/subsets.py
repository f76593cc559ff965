"""Subset selection in a small least-squares problem: stepwise, exhaustive, and along the lasso path.

The problem is a `gram` matrix whose last row and column belong to the response. The columns from `term_bounds[t]` up to
`term_bounds[t + 1]` form term t, and those before `term_bounds[0]` are in every subset. The objective of a subset is
−(sample_size / 2) × log(residual sum of squares) − term_penalties[term count] − column_penalties[column count],
or −∞ if a count is beyond its array.
"""

import math

import numpy as np

from rhofit.numerics.linear_algebra import COLLINEARITY_TOLERANCE, sweep_column
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.compiled import compile_kernel
from rhofit.utils.epsilons import LOOSE_TOLERANCE, ROUNDING_TOLERANCE, TIGHT_TOLERANCE, TINY

# All of these are set by hand.
MAX_EXHAUSTIVE_COLUMN_COUNT = 14
_MAX_LOOKAHEAD_STEPS = 4  # additions that lower the objective
_SWAP_TOLERANCE = 100 * COLLINEARITY_TOLERANCE  # the unexplained fraction that a column needs to be swapped in
_LASSO_PENALTY_RATIO = 0.65  # between consecutive steps of the path
_MIN_LASSO_PENALTY = 1.5  # on the scale of a z-score
_MAX_LASSO_SWEEPS = 30
_LASSO_TOLERANCE = 0.02  # the largest standardized update in a sweep, relative to the penalty


@compile_kernel
def _compute_objective(gram: Floats, sum_of_squares: float, sample_size: float, penalty: float) -> float:
    sum_of_squares = max(sum_of_squares, ROUNDING_TOLERANCE * gram[-1, -1], TINY)  # anything less is rounding error
    return -sample_size / 2 * math.log(sum_of_squares) - penalty


@compile_kernel
def _get_penalty(term_count: int, column_count: int, term_penalties: Floats, column_penalties: Floats) -> float:
    if term_count >= len(term_penalties) or column_count >= len(column_penalties):
        return np.inf
    return term_penalties[term_count] + column_penalties[column_count]


@compile_kernel
def _sweep_subset(swept: Floats, is_swept: Mask, mask: Mask, gram: Floats, term_bounds: Indices) -> None:
    """Update `swept` and `is_swept` in place to the terms in `mask`. Collinear columns are not swept."""
    for t in range(len(mask)):
        for j in range(term_bounds[t], term_bounds[t + 1]):
            if is_swept[j] and not mask[t]:
                sweep_column(swept, j, -1.0)
                is_swept[j] = False
    for t in range(-1, len(mask)):
        if t < 0 or mask[t]:
            for j in range(0 if t < 0 else term_bounds[t], term_bounds[t + 1]):
                if not is_swept[j] and swept[j, j] > COLLINEARITY_TOLERANCE * gram[j, j]:
                    sweep_column(swept, j, 1.0)
                    is_swept[j] = True


@compile_kernel
def _eliminate_column(source: Floats, target: Floats, j: int) -> None:
    """Write the upper triangle of the later columns of `source`, with column `j` regressed out, to `target`."""
    for a in range(j + 1, len(source)):
        factor = source[j, a] / source[j, j]
        for b in range(a, len(source)):
            target[a, b] = source[a, b] - factor * source[j, b]


@compile_kernel
def _compute_term_change(
    swept: Floats, is_swept: Mask, gram: Floats, start: int, stop: int, is_included: bool
) -> float:
    """Return the change in the residual sum of squares from dropping or adding the columns from `start` to `stop`."""
    size = stop - start
    if size == 1:  # the common case needs no allocation
        is_effective = (
            is_swept[start] if is_included else swept[start, start] > COLLINEARITY_TOLERANCE * gram[start, start]
        )
        return -(swept[start, -1] ** 2) / swept[start, start] if is_effective else 0.0
    block = np.zeros((size + 1, size + 1))
    for a in range(size):
        block[a, size] = swept[start + a, -1]
        for b in range(a, size):
            block[a, b] = swept[start + a, start + b]
    for a in range(size):
        if is_swept[start + a] if is_included else block[a, a] > COLLINEARITY_TOLERANCE * gram[start + a, start + a]:
            _eliminate_column(block, block, a)
    return block[size, size]


@compile_kernel
def _evaluate_neighbors(
    swept: Floats,
    is_swept: Mask,
    mask: Mask,
    gram: Floats,
    term_bounds: Indices,
    sample_size: float,
    term_penalties: Floats,
    column_penalties: Floats,
) -> tuple[float, Floats]:
    """Return the objective of `mask`, and the objective after dropping or adding each term."""
    term_count, column_count = 0, 0
    for t in range(len(mask)):
        term_count += mask[t]
        column_count += mask[t] * (term_bounds[t + 1] - term_bounds[t])
    objectives = np.empty(len(mask))
    for t in range(len(mask)):
        start, stop, sign = term_bounds[t], term_bounds[t + 1], -1 if mask[t] else 1
        penalty = _get_penalty(
            term_count + sign, column_count + sign * (stop - start), term_penalties, column_penalties
        )
        change = _compute_term_change(swept, is_swept, gram, start, stop, mask[t])
        objective = _compute_objective(gram, swept[-1, -1] + change, sample_size, penalty)
        objectives[t] = objective if mask[t] or change < 0 else -np.inf
    penalty = _get_penalty(term_count, column_count, term_penalties, column_penalties)
    return _compute_objective(gram, swept[-1, -1], sample_size, penalty), objectives


def compute_objective_changes(
    mask: Mask, gram: Floats, term_bounds: Indices, sample_size: float, term_penalties: Floats, column_penalties: Floats
) -> Floats:
    """Return the change in the objective from dropping each term of `mask`, and from adding each other term."""
    swept, is_swept = gram.copy(), np.zeros(len(gram) - 1, dtype=np.bool_)
    _sweep_subset(swept, is_swept, mask, gram, term_bounds)
    objective, objectives = _evaluate_neighbors(
        swept, is_swept, mask, gram, term_bounds, sample_size, term_penalties, column_penalties
    )
    return objectives - objective


@compile_kernel
def search_stepwise(
    initial_mask: Mask,
    gram: Floats,
    term_bounds: Indices,
    sample_size: float,
    term_penalties: Floats,
    column_penalties: Floats,
) -> tuple[Mask, float]:
    """Return the mask of the terms and the objective of the best subset that a stepwise search visits.

    It adds or drops one term, or swaps one column, while the objective increases. It then looks ahead by a few more
    additions, since terms may be significant only jointly.
    """
    swept, is_swept = gram.copy(), np.zeros(len(gram) - 1, dtype=np.bool_)
    mask = np.zeros(len(initial_mask), dtype=np.bool_)
    term_count, column_count = 0, 0
    for t in range(len(mask)):
        size = term_bounds[t + 1] - term_bounds[t]
        if (
            initial_mask[t]
            and _get_penalty(term_count + 1, column_count + size, term_penalties, column_penalties) < np.inf
        ):
            mask[t], term_count, column_count = True, term_count + 1, column_count + size
    best_mask, best_objective = mask.copy(), -np.inf
    remaining_lookahead = _MAX_LOOKAHEAD_STEPS
    for _ in range(4 * len(mask) + 20):
        _sweep_subset(swept, is_swept, mask, gram, term_bounds)
        objective, objectives = _evaluate_neighbors(
            swept, is_swept, mask, gram, term_bounds, sample_size, term_penalties, column_penalties
        )
        if objective > best_objective + LOOSE_TOLERANCE:
            best_mask, best_objective = mask.copy(), objective
            remaining_lookahead = _MAX_LOOKAHEAD_STEPS
        added_term, objective_after_add = -1, -np.inf
        dropped_term, objective_after_drop = -1, -np.inf
        for t in range(len(mask)):
            if mask[t] and objectives[t] > objective_after_drop:
                dropped_term, objective_after_drop = t, objectives[t]
            elif not mask[t] and objectives[t] > objective_after_add:
                added_term, objective_after_add = t, objectives[t]
        # During the lookahead a drop must beat the best objective, or it would undo the last addition and cycle.
        baseline = objective if remaining_lookahead == _MAX_LOOKAHEAD_STEPS else best_objective
        if objective_after_drop > max(objective_after_add, baseline) + LOOSE_TOLERANCE:
            mask[dropped_term] = False
        elif objective_after_add > objective:
            mask[added_term] = True
        else:
            swap = _find_best_swap(swept, is_swept, mask, gram, term_bounds)
            if swap[0] >= 0:
                mask[swap[0]], mask[swap[1]] = True, False
            elif remaining_lookahead and added_term >= 0:
                mask[added_term] = True
                remaining_lookahead -= 1
            else:
                break
    return best_mask, best_objective


@compile_kernel
def _find_best_swap(swept: Floats, is_swept: Mask, mask: Mask, gram: Floats, term_bounds: Indices) -> tuple[int, int]:
    """Return the one-column terms to add and to drop that reduce the residual sum of squares most, or (−1, −1)."""
    p = len(is_swept)
    added_term, dropped_term = -1, -1
    best_reduction = LOOSE_TOLERANCE * abs(swept[p, p]) + ROUNDING_TOLERANCE * gram[p, p]
    for s in range(len(mask)):
        i = term_bounds[s]
        if is_swept[i] and term_bounds[s + 1] == i + 1:
            variance, coefficient = -swept[i, i], swept[p, i]
            for t in range(len(mask)):
                j = term_bounds[t]
                information = swept[j, j] + swept[i, j] ** 2 / variance
                if not mask[t] and term_bounds[t + 1] == j + 1 and information > _SWAP_TOLERANCE * gram[j, j]:
                    gain = (swept[p, j] + swept[i, j] * coefficient / variance) ** 2 / information
                    reduction = gain - coefficient**2 / variance
                    if reduction > best_reduction:
                        added_term, dropped_term, best_reduction = t, s, reduction
    return added_term, dropped_term


@compile_kernel
def search_exhaustively(
    gram: Floats, term_bounds: Indices, sample_size: float, term_penalties: Floats, column_penalties: Floats
) -> tuple[Mask, float]:
    """Return the mask of the terms and the objective of the best subset, by depth-first enumeration."""
    p, term_count = len(gram) - 1, len(term_bounds) - 1
    best_mask = np.zeros(term_count, dtype=np.bool_)
    # At each depth: the Gram matrix of the later columns, with the terms on the path regressed out.
    partial_grams = np.empty((term_count + 1, p + 1, p + 1))
    for j in range(p + 1):
        for k in range(p + 1):
            partial_grams[0, j, k] = gram[j, k]
    _sweep_subset(partial_grams[0], np.zeros(p, dtype=np.bool_), best_mask, gram, term_bounds)
    path, column_counts = np.full(term_count + 1, -1), np.full(term_count + 1, 0)
    depth = 0
    best_objective = _compute_objective(
        gram, partial_grams[0, p, p], sample_size, term_penalties[0] + column_penalties[0]
    )
    while depth >= 0:
        path[depth] += 1
        t = path[depth]
        if t >= term_count:
            depth -= 1
            continue
        column_count = column_counts[depth] + term_bounds[t + 1] - term_bounds[t]
        penalty = _get_penalty(depth + 1, column_count, term_penalties, column_penalties)
        if penalty == np.inf:
            continue
        source_depth = depth
        for j in range(term_bounds[t], term_bounds[t + 1]):
            if partial_grams[source_depth, j, j] > COLLINEARITY_TOLERANCE * gram[j, j]:
                _eliminate_column(partial_grams[source_depth], partial_grams[depth + 1], j)
                source_depth = depth + 1
        if source_depth > depth:
            depth += 1
            path[depth], column_counts[depth] = t, column_count
            objective = _compute_objective(gram, partial_grams[depth, p, p], sample_size, penalty)
            if objective > best_objective:
                best_objective = objective
                best_mask[:] = False
                for level in range(depth):
                    best_mask[path[level]] = True
    return best_mask, best_objective


@compile_kernel
def compute_lasso_path(gram: Floats, forced_count: int, max_size: int, max_steps: int) -> Mask:
    """Return the lasso's inclusion masks, of shape (steps, columns), at geometrically decreasing penalties.

    It uses coordinate descent, and stops after the first mask with more than `max_size` unforced columns.
    """
    p, swept = len(gram) - 1, gram.copy()
    for j in range(forced_count):
        if swept[j, j] > COLLINEARITY_TOLERANCE * gram[j, j]:
            sweep_column(swept, j, 1.0)
    masks = np.zeros((max_steps, p), dtype=np.bool_)
    coefficients, scores, norms = np.zeros(p), swept[p].copy(), np.zeros(p)
    penalty = 0.0
    for j in range(forced_count, p):
        if swept[j, j] > COLLINEARITY_TOLERANCE * gram[j, j]:
            norms[j] = math.sqrt(swept[j, j])
            penalty = max(penalty, abs(scores[j]) / norms[j])
    for step in range(max_steps):
        penalty *= _LASSO_PENALTY_RATIO
        for _ in range(_MAX_LASSO_SWEEPS):
            max_change = 0.0
            for j in range(forced_count, p):
                if norms[j]:
                    unpenalized = scores[j] / norms[j] + coefficients[j] * norms[j]
                    thresholded = math.copysign(max(abs(unpenalized) - penalty, 0.0), unpenalized)
                    change = thresholded / norms[j] - coefficients[j]
                    if abs(change) * norms[j] > TIGHT_TOLERANCE * penalty:
                        coefficients[j] = 0.0 if abs(unpenalized) <= penalty else coefficients[j] + change
                        for k in range(p):
                            scores[k] -= change * swept[j, k]
                        max_change = max(max_change, abs(change) * norms[j])
            if max_change < _LASSO_TOLERANCE * penalty:
                break
        for j in range(p):
            masks[step, j] = j < forced_count or coefficients[j] != 0
        if masks[step].sum() > forced_count + max_size or penalty < _MIN_LASSO_PENALTY:
            return masks[: step + 1]
    return masks
