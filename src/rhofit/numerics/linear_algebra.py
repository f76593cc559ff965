"""Weighted least squares on a subset of the columns of a design matrix, without copying them.

`columns` is the transposed design matrix, of shape (column count, row count). Arrays with one element for each row
are allocated outside the kernels, because NumPy requests huge memory pages and Numba does not.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_kernel, compute_fast_exp, compute_fast_log
from rhofit.utils.epsilons import TINY
from rhofit.utils.threads import BLOCK_SIZE, map_in_threads, split_into_blocks

# A column is collinear if regression on the others leaves at most this fraction of its sum of squares. Set by hand.
COLLINEARITY_TOLERANCE = 1e-10

_TILE_SIZE = 512  # rows in one iteration of the outer loop of a kernel
_MIN_BLAS_COLUMN_COUNT = 64  # from this many columns, the speed of BLAS outweighs the copies that it requires
_MAX_OUTLIER_LOG_ODDS = 100  # from these log odds, the inlier probability is exactly 0; set by hand


def combine_columns(
    columns: Floats, column_indices: Indices, coefficients: Floats, row_slice: slice = slice(None)
) -> Floats:
    """Return `coefficients @ columns[column_indices, row_slice]`, for a contiguous `row_slice`."""
    first_row, stop_row, _ = row_slice.indices(columns.shape[1])
    return _accumulate_columns(columns, column_indices, coefficients, first_row, np.empty(stop_row - first_row))


@compile_kernel
def _accumulate_columns(
    columns: Floats, column_indices: Indices, coefficients: Floats, first_row: int, out: Floats
) -> Floats:
    for start in range(0, len(out), 8 * _TILE_SIZE):
        tile = out[start : start + 8 * _TILE_SIZE]
        tile[:] = 0
        for k in range(len(column_indices)):
            column, coefficient = columns[column_indices[k], first_row + start :], coefficients[k]
            for i in range(len(tile)):
                tile[i] += coefficient * column[i]
    return out


def build_normal_equations(
    columns: Floats, column_indices: Indices, weights: Floats, scores: Floats, curvatures: Floats, first_row: int = 0
) -> tuple[Floats, Floats]:
    """Return the Gram matrix Σ weight·curvature·x xᵀ and the gradient Σ weight·score·x.

    x is one row of the design matrix at `column_indices`. The sums cover `len(weights)` rows from `first_row`.
    """
    if len(weights) > BLOCK_SIZE:
        block_equations = map_in_threads(
            lambda block: build_normal_equations(
                columns, column_indices, weights[block], scores[block], curvatures[block], block.start
            ),
            split_into_blocks(len(weights)),
        )
        return sum_tuples(block_equations)
    column_count = len(column_indices)
    if column_count < _MIN_BLAS_COLUMN_COUNT:
        return _accumulate_normal_equations(columns, column_indices, weights, scores, curvatures, first_row)
    gram, gradient = np.zeros((column_count, column_count)), np.zeros(column_count)
    for start in range(0, len(weights), 4 * _TILE_SIZE):
        row_slice = slice(start, min(start + 4 * _TILE_SIZE, len(weights)))
        tile = columns[column_indices, first_row + row_slice.start : first_row + row_slice.stop]
        gradient += tile @ (weights[row_slice] * scores[row_slice])
        tile *= np.sqrt(weights[row_slice] * curvatures[row_slice])
        gram += tile @ tile.T
    return gram, gradient


def sum_tuples(tuples: Sequence[Any]) -> Any:
    """Return the elementwise sum of `tuples`, which have equal lengths."""
    return tuples[0] if len(tuples) == 1 else tuple(map(sum, zip(*tuples, strict=True)))


@compile_kernel
def _accumulate_normal_equations(
    columns: Floats, column_indices: Indices, weights: Floats, scores: Floats, curvatures: Floats, first_row: int
) -> tuple[Floats, Floats]:
    column_count = len(column_indices)
    gram, gradient = np.zeros((column_count, column_count)), np.zeros(column_count)
    weighted_column = np.empty(_TILE_SIZE)
    for start in range(0, len(weights), _TILE_SIZE):
        stop = min(start + _TILE_SIZE, len(weights))
        tile_weights, tile_scores, tile_curvatures = weights[start:stop], scores[start:stop], curvatures[start:stop]
        row_offset = first_row + start
        for j in range(column_count):
            column = columns[column_indices[j], row_offset:]
            score_sum = 0.0
            for i in range(len(tile_weights)):
                weighted_column[i] = tile_weights[i] * tile_curvatures[i] * column[i]
                score_sum += tile_weights[i] * tile_scores[i] * column[i]
            gradient[j] += score_sum
            # Four sums reuse each load of `weighted_column`. Those beyond the diagonal repeat it and are discarded.
            for k in range(0, j + 1, 4):
                x0 = columns[column_indices[k], row_offset:]
                x1 = columns[column_indices[min(k + 1, j)], row_offset:]
                x2 = columns[column_indices[min(k + 2, j)], row_offset:]
                x3 = columns[column_indices[min(k + 3, j)], row_offset:]
                sum0, sum1, sum2, sum3 = 0.0, 0.0, 0.0, 0.0
                for i in range(len(tile_weights)):
                    sum0 += weighted_column[i] * x0[i]
                    sum1 += weighted_column[i] * x1[i]
                    sum2 += weighted_column[i] * x2[i]
                    sum3 += weighted_column[i] * x3[i]
                for offset, product_sum in enumerate((sum0, sum1, sum2, sum3)):
                    if k + offset <= j:
                        gram[j, k + offset] += product_sum
    for j in range(column_count):
        for k in range(j):
            gram[k, j] = gram[j, k]
    return gram, gradient


@compile_kernel
def compute_dot_product(a: Floats, b: Floats) -> float:
    """Return `a @ b` without BLAS, which would start nested threads and make the sum depend on their number."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compile_kernel
def sum_weighted_squares(columns: Floats, weights: Floats) -> Floats:
    """Return Σ weight·x² for each column x."""
    totals = np.empty(len(columns))
    for j in range(len(columns)):
        total = 0.0
        for i in range(len(weights)):
            total += weights[i] * columns[j, i] * columns[j, i]
        totals[j] = total
    return totals


@compile_kernel
def invert_gram_matrix(gram: Floats) -> tuple[Floats, float]:
    """Return the inverse and the log-determinant of `gram`, by the sweep operator.

    A column that is collinear with the earlier ones is omitted, and its row and column of the inverse are zero.
    """
    swept = gram.copy()
    log_determinant = 0.0
    for j in range(len(gram)):
        if swept[j, j] > COLLINEARITY_TOLERANCE * gram[j, j] and swept[j, j] > TINY:
            log_determinant += math.log(swept[j, j])
            sweep_column(swept, j, 1.0)
        else:
            for k in range(len(gram)):
                swept[j, k] = swept[k, j] = 0.0
    for j in range(len(gram)):
        for k in range(len(gram)):
            swept[j, k] = -swept[j, k]
    return swept, log_determinant


@compile_kernel
def sweep_column(matrix: Floats, j: int, direction: float) -> None:
    """Apply the sweep operator to a Gram `matrix` in place, which regresses the other columns on column `j`.

    `direction` is 1 for the sweep and −1 for the reverse sweep.
    """
    pivot, pivot_row = matrix[j, j], matrix[j].copy()
    for k in range(len(pivot_row)):
        factor, row = pivot_row[k] / pivot, matrix[k]
        for i in range(len(pivot_row)):
            row[i] -= factor * pivot_row[i]
    for k in range(len(pivot_row)):
        matrix[j, k] = matrix[k, j] = direction * pivot_row[k] / pivot
    matrix[j, j] = -1 / pivot


def mix_contamination(
    log_densities: Floats, outlier_log_densities: Floats, contamination_fraction: float, weights: Floats
) -> tuple[Floats, float, float]:
    """Overwrite `log_densities` with those of the mixture with `contamination_fraction` of the outlier distribution.

    Return the inlier weights (`weights` times the posterior inlier probabilities), the weighted log-likelihood
    of the mixture, and the total weight of the outliers.
    """
    inlier_weights = np.empty(len(log_densities))
    return _mix_log_densities(log_densities, outlier_log_densities, contamination_fraction, weights, inlier_weights)


@compile_kernel
def _mix_log_densities(
    log_densities: Floats,
    outlier_log_densities: Floats,
    contamination_fraction: float,
    weights: Floats,
    inlier_weights: Floats,
) -> tuple[Floats, float, float]:
    log_likelihood, outlier_weight = 0.0, 0.0
    inlier_log_prior, outlier_log_prior = math.log1p(-contamination_fraction), math.log(contamination_fraction)
    for i in range(len(log_densities)):
        log_inlier, log_outlier = log_densities[i] + inlier_log_prior, outlier_log_densities[i] + outlier_log_prior
        odds = compute_fast_exp(-abs(log_inlier - log_outlier))  # of the less probable component
        inlier_probability = (
            1 / (1 + odds)
            if log_inlier > log_outlier
            else odds / (1 + odds)
            if log_outlier - log_inlier < _MAX_OUTLIER_LOG_ODDS
            else 0.0
        )
        log_densities[i] = (log_inlier if log_inlier > log_outlier else log_outlier) + compute_fast_log(1 + odds)
        inlier_weights[i] = weights[i] * inlier_probability
        log_likelihood += weights[i] * log_densities[i]
        outlier_weight += weights[i] * (1 - inlier_probability)
    return inlier_weights, log_likelihood, outlier_weight
