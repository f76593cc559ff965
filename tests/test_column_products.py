"""The passes over the columns of a design matrix agree with their NumPy definitions."""

import numpy as np
import pytest

from rhofit.numerics.column_products import add_scaled_columns, compute_clipped_associations, compute_cross_products

COLUMNS = np.random.default_rng(0).normal(size=(20, 5000))


@pytest.mark.parametrize("column_count", [0, 3, 4, 15, 16])
def test_cross_products_match_matrix_products(column_count):
    indices, weights, vector = np.arange(column_count) + 2, np.abs(COLUMNS[0]), COLUMNS[1]
    products, squared_norms = compute_cross_products(COLUMNS, indices, weights, vector)
    np.testing.assert_allclose(products, np.vstack([COLUMNS[indices] * weights, vector]) @ COLUMNS.T)
    np.testing.assert_allclose(squared_norms, np.square(COLUMNS) @ weights)


def test_scaled_columns_are_added_from_first_row():
    out, indices, column_factors, row_factors = np.ones((2, 7)), np.array([5, 3]), np.array([2.0, -1.0]), np.arange(7.0)
    add_scaled_columns(out, COLUMNS, indices, 10, column_factors, row_factors)
    np.testing.assert_allclose(out, 1 + COLUMNS[indices, 10:17] * np.outer(column_factors, row_factors))


def test_clipped_associations_match_definition():
    column_indices, row_indices = np.arange(1, 20), np.arange(0, 5000, 7)
    values, deviations = COLUMNS[np.ix_(column_indices, row_indices)].clip(-1.5, 1.5), COLUMNS[0, row_indices]
    expected = np.maximum(*(np.abs(matrix @ deviations) / matrix.std(axis=1) for matrix in (values, np.abs(values))))
    actual = compute_clipped_associations(COLUMNS, column_indices, row_indices, deviations, 1.5)
    np.testing.assert_allclose(actual, expected)
