"""Sandwich variances with a leverage correction, and their Satterthwaite degrees of freedom.

Independent rows use HC2 and clusters use CR2, after Bell and McCaffrey (2002). The degrees of freedom use an upper
bound on the variance of the variance estimate, which is exact for a comparison of groups and is linear in the rows.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rhofit.inference.estimating_equations import EstimatingEquations, Solution
from rhofit.numerics.column_products import add_scaled_columns
from rhofit.numerics.linear_algebra import sum_tuples
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_kernel
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TINY
from rhofit.utils.threads import map_in_threads, split_into_blocks

# The model-based variance counts as this many degrees of freedom beside those of the sandwich. All are set by hand;
# `benchmarks.regression_coverage` measures the resulting coverage and width.
_CONSTANT_SCALE_PRIOR_WEIGHT = 4
_FITTED_SCALE_PRIOR_WEIGHT = 1
_KNOWN_DISPERSION_PRIOR_WEIGHT = 30

# From the Edgeworth expansion of a t statistic whose numerator has the skewness γ, at the 95 % critical value z: the
# interval moves by γ (2z² + 1) / 6 standard errors, and widens by the fraction γ² (z⁴ + 2z² − 3) / 18.
_SKEWNESS_SHIFT, _SKEWNESS_INFLATION = 1.45, 1.08
_MAX_SKEWNESS = 0.7  # beyond which the expansion is inaccurate; set by hand

_MAX_LEVERAGE = 0.999  # above it, a residual says nothing about its variance; set by hand
_MIN_DERIVATIVE_RATIO = 0.1  # set by hand
_CHUNK_SIZE = 2**17  # matrix elements processed at once, so that they stay in the CPU cache
_MIN_CHUNK_ROW_COUNT = 256


@dataclass(frozen=True)
class SandwichErrors:
    """The errors of the coefficients of a solution, followed by those of the added columns."""

    variances: Floats
    degrees_of_freedom: Floats
    center_shifts: Floats  # of the intervals from the estimates, under skewed noise
    design_effects: Floats  # the variance with clusters over that without
    dispersion: float  # the variance of a standardized score relative to its model


@dataclass(frozen=True)
class LinearizedFit:
    """The weighted least-squares problem whose errors are those of a solution, to first order."""

    columns: Floats
    solution: Solution
    root_weights: Floats  # the square root of each row's weight times its curvature
    residuals: Floats  # times `root_weights`
    added_columns: Indices  # outside the support; each is treated as if it alone were added
    added_slopes: Floats  # (support, added columns): each regressed on the support
    added_information: Floats

    def compute_influence(self, rows: slice | Indices) -> tuple[Floats, Floats]:
        """Return the weighted support columns at `rows`, and each coefficient's derivative by each residual."""
        columns, first_row = (
            (self.columns, rows.start) if isinstance(rows, slice) else (self.columns.take(rows, axis=1), 0)
        )
        root_weights = self.root_weights[rows]
        matrix = columns[self.solution.support, first_row : first_row + len(root_weights)]
        matrix *= root_weights
        influence = self._support_coefficients @ matrix
        add_scaled_columns(
            influence[len(matrix) :], columns, self.added_columns, first_row, 1 / self.added_information, root_weights
        )
        return matrix, influence

    @cached_property
    def _support_coefficients(self) -> Floats:
        """The coefficients of the weighted support columns in each coefficient's influence."""
        return np.vstack([self.solution.inverse_gram, -(self.added_slopes / self.added_information).T])

    @property
    def chunk_row_count(self) -> int:
        return max(_CHUNK_SIZE // max(len(self.solution.support) + len(self.added_columns), 1), _MIN_CHUNK_ROW_COUNT)


def estimate_sandwich_errors(
    fit: LinearizedFit, equations: EstimatingEquations, relative_variances: Floats, cluster_indices: Indices | None
) -> SandwichErrors:
    """Return the errors of `fit`. `relative_variances` is the working model of the variance of each row's score."""
    weights, residuals = equations.weights, fit.residuals
    model_variances = weights * relative_variances
    leverages, sums = _sum_over_rows(fit, model_variances, equations.derivative_ratios)
    sandwich, saturated, unit_model, derivatives, norms, third_moments, fourth_moments = sums

    is_counted = (weights > LOOSE_TOLERANCE * weights.max()) & (leverages < _MAX_LEVERAGE)
    residual_count = float(np.sum(1 - leverages[is_counted]))
    dispersion = 1.0
    if not equations.has_known_dispersion and residual_count:
        squares = np.square(residuals) / relative_variances
        dispersion = float(squares[is_counted].sum() / (weights * (1 - leverages))[is_counted].sum())
    model = dispersion * unit_model
    sandwich = sandwich + dispersion * saturated
    sandwich_count = np.clip(np.square(unit_model) / (fourth_moments + TINY), 1, max(residual_count, 1))

    if equations.has_known_dispersion:
        prior_weight = np.full(len(model), _KNOWN_DISPERSION_PRIOR_WEIGHT)
    else:
        max_weight = _FITTED_SCALE_PRIOR_WEIGHT if np.ptp(relative_variances) else _CONSTANT_SCALE_PRIOR_WEIGHT
        # A sandwich variance above the model's is evidence against the model.
        prior_weight = max_weight * np.square(np.minimum(model / (sandwich + TINY), 1))
    variances = (sandwich_count * sandwich + prior_weight * model) / (sandwich_count + prior_weight)
    degrees_of_freedom = np.minimum(sandwich_count + prior_weight, max(residual_count, 1))
    if equations.has_known_dispersion:
        variances = np.maximum(variances, model)
        degrees_of_freedom[:] = max(residual_count, 1) if equations.is_quasi_likelihood else np.inf

    center_shifts, design_effects = np.zeros(len(variances)), np.ones(len(variances))
    if cluster_indices is not None:
        cluster_variances, degrees_of_freedom = _sum_over_clusters(fit, cluster_indices, dispersion * model_variances)
        design_effects, variances = cluster_variances / (variances + TINY), cluster_variances
    elif equations.is_least_squares and residual_count:
        standardized = residuals[is_counted] / np.sqrt(dispersion * model_variances[is_counted] + TINY)
        skewness = float(np.mean(standardized * standardized * standardized))
        # Subtracting its sampling variance under normal noise makes the squared skewness about unbiased there.
        skewness = math.copysign(math.sqrt(max(skewness**2 - 6 / len(standardized), 0)), skewness)
        skewnesses = np.clip(skewness * third_moments / (unit_model**1.5 + TINY), -_MAX_SKEWNESS, _MAX_SKEWNESS)
        center_shifts = _SKEWNESS_SHIFT * skewnesses * np.sqrt(variances)
        variances *= np.square(1 + _SKEWNESS_INFLATION * np.square(skewnesses))
    if equations.derivative_ratios is not None:
        variances /= np.square(np.clip(derivatives / (norms + TINY), _MIN_DERIVATIVE_RATIO, 1))
    return SandwichErrors(variances, degrees_of_freedom, center_shifts, design_effects, dispersion)


def _sum_over_rows(fit: LinearizedFit, model_variances: Floats, ratios: Floats | None) -> tuple[Floats, Floats]:
    """Return the leverages, and seven sums for each coefficient over the powers of its influence a.

    They are Σa² × (corrected squared residual, model variance of a saturated row, model variance, derivative ratio, 1),
    Σa³ × model variance^1.5 and Σa⁴ × model variance² / (1 − leverage).
    """
    leverages = np.empty(len(model_variances))
    mean_variance = model_variances.mean()

    def sum_chunk(rows: slice) -> Floats:
        matrix, influence = fit.compute_influence(rows)
        leverages[rows] = leverage = np.einsum("ij,ij->j", matrix, influence[: len(matrix)]).clip(0, 1)
        variances, is_saturated = model_variances[rows], leverage >= _MAX_LEVERAGE
        correction = ~is_saturated / np.maximum(1 - leverage, 1 - _MAX_LEVERAGE)
        # The residual of a row that is noisier than the others is shrunk by up to 1 − leverage again, as in HC3.
        shrinkage = 1 - leverage * (1 - mean_variance / np.maximum(variances, mean_variance))
        factors = np.ones((7, len(leverage)))
        factors[0] = np.square(fit.residuals[rows]) * correction / (shrinkage + TINY)
        factors[1], factors[2] = variances * is_saturated, variances
        if ratios is not None:
            factors[3] = ratios[rows]
        factors[5], factors[6] = variances * np.sqrt(variances), np.square(variances) * correction
        return _sum_powers(influence, factors)

    def sum_block(block: slice) -> tuple[Floats]:
        starts = range(block.start, block.stop, fit.chunk_row_count)
        return (np.sum([sum_chunk(slice(i, min(i + fit.chunk_row_count, block.stop))) for i in starts], axis=0),)

    return leverages, sum_tuples(map_in_threads(sum_block, split_into_blocks(len(leverages))))[0]


@compile_kernel
def _sum_powers(influence: Floats, factors: Floats) -> Floats:
    """Return Σ factor × influence^k for each row of `factors`, with k = 2, 2, 2, 2, 2, 3 and 4."""
    sums = np.empty((7, len(influence)))
    for j in range(len(influence)):
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = 0.0
        for i in range(influence.shape[1]):
            square = influence[j, i] * influence[j, i]
            sum0 += square * factors[0, i]
            sum1 += square * factors[1, i]
            sum2 += square * factors[2, i]
            sum3 += square * factors[3, i]
            sum4 += square * factors[4, i]
            sum5 += square * influence[j, i] * factors[5, i]
            sum6 += square * square * factors[6, i]
        sums[:, j] = sum0, sum1, sum2, sum3, sum4, sum5, sum6
    return sums


def _sum_over_clusters(fit: LinearizedFit, cluster_indices: Indices, model_variances: Floats) -> tuple[Floats, Floats]:
    """Return the CR2 variances, and their degrees of freedom under equal correlations within clusters.

    Along a direction that one cluster determines alone, such as its own indicator, the model's variance is used.
    """
    sizes = np.bincount(cluster_indices)
    order, starts = np.argsort(cluster_indices, kind="stable"), np.cumsum(sizes) - sizes
    sum_of_squares = float(fit.residuals @ fit.residuals)
    covariance = (np.square(np.bincount(cluster_indices, fit.residuals)).sum() - sum_of_squares) / max(
        sizes @ (sizes - 1), 1
    )
    correlation = min(max(covariance * len(order) / (sum_of_squares + TINY), 0), 1)
    eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(fit.solution.inverse_gram))
    whitening = eigenvectors * np.sqrt(eigenvalues.clip(0))
    totals = np.zeros((3, len(whitening) + len(fit.added_columns)))
    for size in np.unique(sizes):  # clusters of equal size are decomposed in batches
        cluster_rows = order[starts[sizes == size, None] + np.arange(size)]
        batch_size = max(fit.chunk_row_count // size, 1)
        for rows in (cluster_rows[i : i + batch_size] for i in range(0, len(cluster_rows), batch_size)):
            matrix, influence = fit.compute_influence(rows.ravel())
            influence = influence.T.reshape(*rows.shape, len(influence))
            orthonormal = np.nan_to_num(matrix.T @ whitening).reshape(*rows.shape, len(matrix))
            directions, singular_values, _ = np.linalg.svd(orthonormal, full_matrices=False)
            leverages = np.square(singular_values)[..., None]
            is_saturated = leverages >= _MAX_LEVERAGE
            corrections = ~is_saturated / np.sqrt(np.maximum(1 - leverages, 1 - _MAX_LEVERAGE))
            components = directions.mT @ influence
            corrected = influence + directions @ ((corrections - 1) * components)
            saturated_variances = (
                np.square(components * is_saturated).sum(axis=1) * model_variances[rows].mean(axis=1)[:, None]
            )
            norms = np.square(influence).sum(axis=1)
            variances = (1 - correlation) * norms + correlation * np.square(influence.sum(axis=1))
            totals += np.sum(
                [
                    np.square(np.einsum("gi,gij->gj", fit.residuals[rows], corrected)) + saturated_variances,
                    variances,
                    np.square(variances) * np.square(corrected).sum(axis=1) / (norms + TINY),
                ],
                axis=1,
            )
    return totals[0], np.clip(np.square(totals[1]) / (totals[2] + TINY), 1, len(sizes) - 1)
