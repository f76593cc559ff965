"""Passes over many columns of a transposed design matrix that read each value once and copy none."""

import numpy as np

from rhofit.numerics.linear_algebra import sum_weighted_squares
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_kernel
from rhofit.utils.epsilons import TINY

_TILE_SIZE = 2048  # rows whose weighted columns stay in the CPU cache
_MIN_BLAS_COLUMN_COUNT = 16  # from this many `column_indices`, BLAS is faster than the kernel
_BLAS_CHUNK_ROW_COUNT = 2**14


def compute_cross_products(
    columns: Floats, column_indices: Indices, weights: Floats, vector: Floats
) -> tuple[Floats, Floats]:
    """Return the products of every column x with others, and Σ weight·x².

    The products are Σ weight·z·x for each column z at `column_indices` and, in the last row, Σ vector·x.
    """
    if len(column_indices) < _MIN_BLAS_COLUMN_COUNT:
        return _accumulate_cross_products(columns, column_indices, weights, vector)
    products = np.zeros((len(column_indices) + 1, len(columns)))
    for start in range(0, len(weights), _BLAS_CHUNK_ROW_COUNT):
        row_slice = slice(start, start + _BLAS_CHUNK_ROW_COUNT)
        weighted_chunk = np.empty((len(products), len(weights[row_slice])))
        np.multiply(columns[column_indices, row_slice], weights[row_slice], out=weighted_chunk[:-1])
        weighted_chunk[-1] = vector[row_slice]
        products += weighted_chunk @ columns[:, row_slice].T
    return products, sum_weighted_squares(columns, weights)


@compile_kernel
def _accumulate_cross_products(
    columns: Floats, column_indices: Indices, weights: Floats, vector: Floats
) -> tuple[Floats, Floats]:
    last = len(column_indices)
    products, squared_norms = np.zeros((last + 1, len(columns))), np.zeros(len(columns))
    factors = np.empty((last + 1, min(_TILE_SIZE, len(weights))))
    for start in range(0, len(weights), _TILE_SIZE):
        tile_weights, tile_vector = weights[start : start + _TILE_SIZE], vector[start:]
        for k in range(last):
            column = columns[column_indices[k], start:]
            for i in range(len(tile_weights)):
                factors[k, i] = tile_weights[i] * column[i]
        for i in range(len(tile_weights)):
            factors[last, i] = tile_vector[i]
        for j in range(len(columns)):
            column = columns[j, start:]
            # Five sums reuse each load of `column`. Those beyond the last factor repeat it and are discarded.
            for k in range(0, last + 1, 4):
                x0, x1 = factors[k], factors[min(k + 1, last)]
                x2, x3 = factors[min(k + 2, last)], factors[min(k + 3, last)]
                sum0 = sum1 = sum2 = sum3 = square_sum = 0.0
                for i in range(len(tile_weights)):
                    sum0 += column[i] * x0[i]
                    sum1 += column[i] * x1[i]
                    sum2 += column[i] * x2[i]
                    sum3 += column[i] * x3[i]
                    square_sum += tile_weights[i] * column[i] * column[i]
                for offset, product_sum in enumerate((sum0, sum1, sum2, sum3)):
                    if k + offset <= last:
                        products[k + offset, j] += product_sum
                if k == 0:
                    squared_norms[j] += square_sum
    return products, squared_norms


@compile_kernel
def add_scaled_columns(
    out: Floats, columns: Floats, column_indices: Indices, first_row: int, column_factors: Floats, row_factors: Floats
) -> None:
    """Add to `out` the block of `columns` at `column_indices` and from `first_row`, times both factors."""
    for k in range(len(column_indices)):
        column, target, factor = columns[column_indices[k], first_row:], out[k], column_factors[k]
        for i in range(len(row_factors)):
            target[i] += factor * row_factors[i] * column[i]


@compile_kernel
def compute_clipped_associations(
    columns: Floats, column_indices: Indices, row_indices: Indices, deviations: Floats, limit: float
) -> Floats:
    """Return |Σ deviation·x| / std(x) for each column x, clipped to ±`limit`, or that of |x| if it is larger."""
    count = len(row_indices)
    statistics, values = np.empty(len(column_indices)), np.empty(count)
    for k in range(len(column_indices)):
        column = columns[column_indices[k]]
        mean = absolute_mean = 0.0
        for i in range(count):
            values[i] = column[row_indices[i]]
        for i in range(count):
            value = values[i] if values[i] < limit else limit
            values[i] = value = value if value > -limit else -limit
            mean += value
            absolute_mean += abs(value)
        mean, absolute_mean = mean / count, absolute_mean / count
        product = absolute_product = squares = absolute_squares = 0.0
        for i in range(count):
            product += values[i] * deviations[i]
            absolute_product += abs(values[i]) * deviations[i]
            squares += (values[i] - mean) ** 2
            absolute_squares += (abs(values[i]) - absolute_mean) ** 2
        statistics[k] = max(
            abs(product) / (np.sqrt(squares / count) + TINY),
            abs(absolute_product) / (np.sqrt(absolute_squares / count) + TINY),
        )
    return statistics


@compile_kernel
def compute_squared_norms(columns: Floats, column_indices: Indices) -> Floats:
    """Return the squared Euclidean norm of each row over `column_indices`."""
    totals = np.zeros(columns.shape[1])
    for j in column_indices:
        for i in range(len(totals)):
            totals[i] += columns[j, i] * columns[j, i]
    return totals
