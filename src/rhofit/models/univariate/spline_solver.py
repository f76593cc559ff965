"""The kernels that fit penalized cubic splines to counts with an exposure, by banded Newton steps.

The expected count of a cell is exposure × exp(spline). Each coefficient of the penalized derivative has a precision λ.
Fellner–Schall updates, pooled over neighboring knots, move the precisions toward the maximum marginal likelihood.

A symmetric band matrix is stored as `band[j, r]`, the entry r rows below the diagonal in column j. Band matrices and
the vectors that they act on have three rows of padding.
"""

import math

import numpy as np

from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_inline, compile_kernel, compute_fast_exp, compute_fast_log
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, SQUARE_SAFE_TINY, TIGHT_TOLERANCE, TINY

# All of these are set by hand.
_MAX_PENALTY_RATIO = 1e10  # Of the penalty to the information. Beyond it, the Cholesky factor loses its accuracy.
_MAX_STEP_HALVING_COUNT = 30
_MAX_OBJECTIVE_DECREASE = 1e-3  # A step that loses more penalized log-likelihood is halved.
_MIN_PRECISION_FACTOR, _MAX_PRECISION_FACTOR = 0.1, 10.0  # Of one update.
# The convergence tolerances: a constant plus a multiple of the effective dimension.
_GAIN_TOLERANCE, _RELATIVE_GAIN_TOLERANCE = 0.05, 0.002
_DIMENSION_TOLERANCE, _RELATIVE_DIMENSION_TOLERANCE = 0.03, 0.005


@compile_kernel
def build_spline_design(
    x: Floats, knots: Floats, order: int, first_indices: Indices, basis: Floats, penalty_rows: Floats
) -> None:
    """Evaluate the cubic B-splines at the sorted `x` by de Boor's recursion, extrapolating linearly beyond `knots`.

    `basis[i]` receives the four nonzero B-splines at `x[i]`, and `first_indices[i]` the index of the first one.
    `penalty_rows[j]` receives the weights of coefficients j to j + 3 in term j of the penalty on derivative `order`.
    """
    basis_size = len(knots) - 4
    span = 3
    for i in range(len(x)):
        clamped_x = min(max(x[i], knots[3]), knots[basis_size])
        while span < basis_size - 1 and knots[span + 1] <= clamped_x:
            span += 1
        first_indices[i] = span - 3
        basis[i, 0] = 1.0
        for degree in range(1, 4):
            carry = 0.0
            for r in range(degree):
                right, left = knots[span + r + 1] - clamped_x, clamped_x - knots[span + r + 1 - degree]
                ratio = basis[i, r] / (right + left)
                basis[i, r] = carry + right * ratio
                carry = left * ratio
            basis[i, degree] = carry
        extrapolation = 3 * (x[i] - clamped_x) / (knots[span + 1] - knots[span])
        pair_start = 0 if x[i] < clamped_x else 2
        basis[i, pair_start] -= extrapolation
        basis[i, pair_start + 1] += extrapolation
    for j in range(basis_size):
        for r in range(4):
            penalty_rows[j, r] = 1.0 if r == 0 else 0.0
    for level in range(1, order + 1):
        for j in range(basis_size - level):
            length = (knots[j + 4] - knots[j + level]) / (4 - level)
            factor = 0.0 if length == 0 else 1 / (math.sqrt(length) if level == order else length)
            for r in range(3, -1, -1):
                penalty_rows[j, r] = factor * ((penalty_rows[j + 1, r - 1] if r else 0.0) - penalty_rows[j, r])


@compile_inline
def _factorize_band(band: Floats) -> bool:
    """Overwrite `band` with its LDLᵀ factors, with 1/D on the diagonal. Return whether it is positive definite."""
    for j in range(len(band) - 3):
        if not band[j, 0] > 0:
            return False
        inverse_pivot = 1 / band[j, 0]
        for r in range(1, 4):
            ratio = band[j, r] * inverse_pivot
            for s in range(r, 4):
                band[j + r, s - r] -= ratio * band[j, s]
            band[j, r] = ratio
        band[j, 0] = inverse_pivot
    return True


@compile_inline
def _solve_banded_system(band: Floats, vector: Floats) -> None:
    """Overwrite the right-hand side `vector` with the solution, given the factorized `band`."""
    for j in range(len(band) - 3):
        for r in range(1, 4):
            vector[j + r] -= band[j, r] * vector[j]
    for j in range(len(band) - 4, -1, -1):
        off_diagonal_sum = band[j, 1] * vector[j + 1] + band[j, 2] * vector[j + 2] + band[j, 3] * vector[j + 3]
        vector[j] = vector[j] * band[j, 0] - off_diagonal_sum


@compile_inline
def _invert_band(band: Floats, inverse: Floats) -> None:
    """Write the band of the inverse of the factorized `band` to `inverse`, by Takahashi's recursion."""
    for j in range(len(band) - 4, -1, -1):
        a, b, c = band[j, 1], band[j, 2], band[j, 3]
        inverse[j, 3] = -(a * inverse[j + 1, 2] + b * inverse[j + 2, 1] + c * inverse[j + 3, 0])
        inverse[j, 2] = -(a * inverse[j + 1, 1] + b * inverse[j + 2, 0] + c * inverse[j + 2, 1])
        inverse[j, 1] = -(a * inverse[j + 1, 0] + b * inverse[j + 1, 1] + c * inverse[j + 1, 2])
        inverse[j, 0] = band[j, 0] - (a * inverse[j, 1] + b * inverse[j, 2] + c * inverse[j, 3])


@compile_inline
def _multiply_row(rows: Floats, j: int, vector: Floats, k: int) -> float:
    """Return `rows[j] @ vector[k : k + 4]`."""
    return rows[j, 0] * vector[k] + rows[j, 1] * vector[k + 1] + rows[j, 2] * vector[k + 2] + rows[j, 3] * vector[k + 3]


@compile_inline
def _accumulate_row(band: Floats, score: Floats, k: int, rows: Floats, j: int, weight: float, residual: float) -> None:
    """Add `rows[j]`, which starts at coefficient `k`, to the normal equations `band` and `score`."""
    for r in range(4):
        score[k + r] += residual * rows[j, r]
        for s in range(r, 4):
            band[k + r, s - r] += weight * rows[j, r] * rows[j, s]


@compile_inline
def _pool_neighbors(values: Floats, decay_factor: float, scratch: Floats) -> None:
    """Overwrite `values[j]` with the sum over i of `decay_factor`^|i − j| × `values[i]`."""
    carry = 0.0
    for j in range(len(values)):
        scratch[j] = carry
        carry = decay_factor * (carry + values[j])
    carry = 0.0
    for j in range(len(values) - 1, -1, -1):
        carry += values[j]
        values[j] = carry + scratch[j]
        carry *= decay_factor


@compile_kernel
def fit_penalized_spline(
    first_indices: Indices,
    basis: Floats,
    penalty_rows: Floats,
    log_exposures: Floats,
    group_starts: Indices,
    counts: Floats,
    decay_factor: float,
    max_iterations: int,
    coefficients: Floats,
    precisions: Floats,
    means: Floats,
) -> tuple[float, float]:
    """Optimize `coefficients` and `precisions` in place. Return the log-likelihood and the effective dimension.

    `means` holds an initial estimate on entry, and the expected counts on return. `counts` has one value for each
    group of cells. A `decay_factor` of 1 pools all precisions, and 0 leaves them fixed.
    """
    cell_count, basis_size, penalty_count = len(means), len(coefficients) - 3, len(precisions)
    workspace = np.zeros((4, max(cell_count, basis_size + 3)))
    predictors, step = workspace[0], workspace[1]
    degrees_of_freedom, roughness = workspace[2, :penalty_count], workspace[3, :penalty_count]
    band, inverse = np.zeros((basis_size + 3, 4)), np.zeros((basis_size + 3, 4))
    scratch = np.zeros(penalty_count)
    max_penalty = 0.0
    for i in range(cell_count):
        max_penalty += _MAX_PENALTY_RATIO * means[i] / basis_size
        predictors[i] = compute_fast_log(max(means[i], SQUARE_SAFE_TINY)) - log_exposures[i]
    log_likelihood = -np.inf
    dimension = 0.0
    # Iteration 0 is the penalized least-squares fit of the initial `predictors`.
    for iteration in range(max_iterations):
        for j in range(basis_size + 3):
            step[j] = 0.0
            for r in range(4):
                band[j, r] = 0.0
        for group in range(len(counts)):
            group_mean = TINY
            for i in range(group_starts[group], group_starts[group + 1]):
                group_mean += means[i]
            ratio = counts[group] / group_mean if iteration else 1.0
            for i in range(group_starts[group], group_starts[group + 1]):
                weight = means[i] + ROUNDING_TOLERANCE
                residual = (ratio - 1) * means[i] if iteration else weight * predictors[i]
                _accumulate_row(band, step, first_indices[i], basis, i, weight, residual)
        previous_objective = log_likelihood
        for j in range(penalty_count):
            squared_norm = (
                penalty_rows[j, 0] ** 2 + penalty_rows[j, 1] ** 2 + penalty_rows[j, 2] ** 2 + penalty_rows[j, 3] ** 2
            )
            precisions[j] = min(precisions[j], max_penalty / (squared_norm + TINY))
            derivative = _multiply_row(penalty_rows, j, coefficients, j) if iteration else 0.0
            previous_objective -= 0.5 * precisions[j] * derivative * derivative
            _accumulate_row(band, step, j, penalty_rows, j, precisions[j], -precisions[j] * derivative)
        if not _factorize_band(band):
            break
        _solve_banded_system(band, step)

        gain = -np.inf
        step_length = 1.0
        for j in range(basis_size):
            coefficients[j] = step[j] + (coefficients[j] if iteration else 0.0)
        for _ in range(_MAX_STEP_HALVING_COUNT):
            for i in range(cell_count):
                predictors[i] = _multiply_row(basis, i, coefficients, first_indices[i])
            for i in range(cell_count):
                means[i] = compute_fast_exp(predictors[i] + log_exposures[i])
            # `predictors` is no longer needed, so it receives the group means.
            log_likelihood = compute_grouped_log_likelihood(means, group_starts, counts, TINY, predictors)
            total_roughness = 0.0
            for j in range(penalty_count):
                roughness[j] = precisions[j] * _multiply_row(penalty_rows, j, coefficients, j) ** 2
                total_roughness += roughness[j]
            gain = log_likelihood - 0.5 * total_roughness - previous_objective
            if gain > -_MAX_OBJECTIVE_DECREASE:
                break
            step_length /= 2
            for j in range(basis_size):
                coefficients[j] -= step_length * step[j]
        if iteration == 0:
            continue

        _invert_band(band, inverse)
        previous_dimension, dimension = dimension, float(basis_size)
        for j in range(penalty_count):
            variance = 0.0
            for r in range(4):
                for s in range(r, 4):
                    variance += (1 if r == s else 2) * penalty_rows[j, r] * penalty_rows[j, s] * inverse[j + r, s - r]
            dimension -= precisions[j] * variance
            degrees_of_freedom[j] = max(1 - precisions[j] * variance, 0.0) if variance else 0.0
        if (
            gain < _GAIN_TOLERANCE + _RELATIVE_GAIN_TOLERANCE * dimension
            and abs(dimension - previous_dimension) < _DIMENSION_TOLERANCE + _RELATIVE_DIMENSION_TOLERANCE * dimension
        ):
            break
        if decay_factor > 0 and step_length == 1 and iteration < max_iterations - 2:
            _pool_neighbors(degrees_of_freedom, decay_factor, scratch)
            _pool_neighbors(roughness, decay_factor, scratch)
            for j in range(penalty_count):
                update = (degrees_of_freedom[j] + TIGHT_TOLERANCE) / (roughness[j] + TIGHT_TOLERANCE)
                precisions[j] *= min(max(update * math.sqrt(update), _MIN_PRECISION_FACTOR), _MAX_PRECISION_FACTOR)
    return log_likelihood, dimension


@compile_inline
def compute_grouped_log_likelihood(
    means: Floats, group_starts: Indices, counts: Floats, mean_offset: float, group_means: Floats
) -> float:
    """Return the Poisson log-likelihood of the groups' `counts`, minus that of the saturated model.

    `group_means` receives the sum of `means` in each group, plus `mean_offset`.
    """
    if len(counts) == len(means):
        for group in range(len(counts)):
            group_means[group] = means[group] + mean_offset
    else:
        for group in range(len(counts)):
            group_means[group] = mean_offset
            for i in range(group_starts[group], group_starts[group + 1]):
                group_means[group] += means[i]
    log_likelihood = 0.0
    for group in range(len(counts)):
        count = counts[group]
        log_likelihood += count * (compute_fast_log(group_means[group]) - compute_fast_log(count + TINY)) + (
            count - group_means[group]
        )
    return log_likelihood
