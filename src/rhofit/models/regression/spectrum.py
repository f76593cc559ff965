"""The principal components of a weighted design, on which the dense fits are computed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rhofit.models.regression.score_statistics import QuadraticApproximation
from rhofit.models.regression.solver import LinearFit, WeightedDesign
from rhofit.numerics.linear_algebra import invert_gram_matrix
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TINY

_CHUNK_VALUE_COUNT = 2**19
_COLLINEARITY_CREDIT_COEFFICIENT = 2.5  # per unit of log redundancy above 1; set by hand


@dataclass(frozen=True)
class Spectrum:
    """The eigendecomposition of the weighted Gram matrix of the free columns, with the forced ones regressed out."""

    quadratic: QuadraticApproximation
    eigenvalues: Floats  # positive and decreasing
    eigenvectors: Floats  # (rows if `is_dual` else free columns, eigenvalues)
    forced_slopes: Floats  # (forced columns, free columns): each free column regressed on the forced ones
    is_dual: bool  # the free columns outnumber the rows, so the Gram matrix is that of the rows

    @classmethod
    def from_fit(cls, rows: WeightedDesign, fit: LinearFit) -> Spectrum:
        """Decompose under the working weights of `fit`."""
        quadratic = QuadraticApproximation.from_fit(rows, fit)
        columns, free = rows.design.columns, rows.design.free_columns
        forced = np.array(rows.design.forced_columns, dtype=np.intp)
        weights = quadratic.working_weights
        root_weights = np.sqrt(weights)
        is_dual = len(free) > len(weights)
        covariance = invert_gram_matrix(quadratic.build_normal_equations(forced)[0])[0]
        slopes = (covariance @ ((columns[forced] * weights) @ columns.T))[:, free]
        gram_size = min(len(free), len(weights))
        gram = np.zeros((gram_size, gram_size))
        chunk_length = max(_CHUNK_VALUE_COUNT // gram_size, 1)
        for start in range(0, max(len(free), len(weights)), chunk_length):
            chunk_slice = slice(start, start + chunk_length)
            column_slice, row_slice = (chunk_slice, slice(None)) if is_dual else (slice(None), chunk_slice)
            chunk = columns[free[column_slice], row_slice]
            chunk -= slopes[:, column_slice].T @ columns[forced, row_slice]
            chunk *= root_weights[row_slice]
            gram += chunk.T @ chunk if is_dual else chunk @ chunk.T
        eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(gram))
        is_positive = eigenvalues > max(ROUNDING_TOLERANCE * eigenvalues[-1], TINY)
        return cls(quadratic, eigenvalues[is_positive][::-1], eigenvectors[:, is_positive][:, ::-1], slopes, is_dual)

    @cached_property
    def collinearity_credit(self) -> float:
        """The reduction in a dense fit's penalty: the more collinear the columns, the less plausible a sparse model."""
        # The rank over the participation ratio of the eigenvalues; 1 for orthonormal columns.
        redundancy = len(self.eigenvalues) * np.sum(np.square(self.eigenvalues / self.eigenvalues.sum()))
        return _COLLINEARITY_CREDIT_COEFFICIENT * max(math.log(redundancy or 1) - 1, 0)

    def compute_column_coefficients(self, component_coefficients: Floats) -> Floats:
        """Return the coefficients of the free columns that are equivalent to `component_coefficients`."""
        if not self.is_dual:
            return self.eigenvectors @ component_coefficients
        design, root_weights = self.quadratic.rows.design, np.sqrt(self.quadratic.working_weights)
        dual_coefficients = root_weights * (self.eigenvectors @ (component_coefficients / np.sqrt(self.eigenvalues)))
        return (design.columns @ dual_coefficients)[design.free_columns]

    def compute_products(self, vector: Floats) -> Floats:
        """Return the weighted inner product of each component with `vector`, a residual from the forced columns."""
        design, weights = self.quadratic.rows.design, self.quadratic.working_weights
        if self.is_dual:
            return (vector * np.sqrt(weights)) @ self.eigenvectors * np.sqrt(self.eigenvalues)
        return (design.columns @ (vector * weights))[design.free_columns] @ self.eigenvectors

    def compute_column_products(self, column_indices: Indices) -> Floats:
        """Return `compute_products` for the residual of each of these free columns, one row for each."""
        design = self.quadratic.rows.design
        free_indices = np.searchsorted(design.free_columns, column_indices)
        if self.is_dual:
            projections = self.forced_slopes[:, free_indices].T @ design.columns[list(design.forced_columns)]
            return self.compute_products(design.columns[column_indices] - projections)
        return self.eigenvectors[free_indices] * self.eigenvalues
