"""The recovery of factor levels whose rows a robust fit takes for outliers, although the level has a coefficient.

The likelihood is flat in such a coefficient, so Newton's method leaves it at an arbitrary value.
"""

from dataclasses import replace

import numpy as np

from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign, maximize_likelihood
from rhofit.numerics.linear_algebra import build_normal_equations, invert_gram_matrix
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TINY

_MIN_INLIER_COUNT = 0.5  # a level with fewer expected inliers is recentered
_MAX_ITERATIONS = 3  # set by hand


def recover_outlying_levels(rows: WeightedDesign, fit: LinearFit) -> LinearFit:
    """Return `fit`, refitted from the median residual of each level of its factors that has no inlier."""
    groups = [group for group in rows.design.factor_groups if group[0] in fit.support]
    for _ in range(_MAX_ITERATIONS):
        if not groups or not fit.outlier_weight > _MIN_INLIER_COUNT:
            break
        evaluation = FitEvaluation.from_fit(rows, fit)
        residuals = fit.likelihood.saturated_predictor - evaluation.predictor
        shifts = np.zeros(len(residuals))
        inlier_probabilities = evaluation.inlier_weights / (rows.weights + TINY)
        is_counted = rows.weights > rows.design.response.weights / 2
        for group in groups:
            codes = _compute_level_codes(rows.design.columns, group)
            shifts += _compute_level_shifts(
                codes[is_counted], (residuals - shifts)[is_counted], inlier_probabilities[is_counted], len(group) + 1
            )[codes]
        if not shifts.any():
            break
        ones = np.ones(len(shifts))
        gram, gradient = build_normal_equations(rows.design.columns, fit.support, ones, shifts, ones)
        fit = maximize_likelihood(
            rows, replace(fit, coefficients=fit.coefficients + invert_gram_matrix(gram)[0] @ gradient)
        )
    return fit


def _compute_level_codes(columns: Floats, group: Indices) -> Indices:
    """Return the level of each row: 0 for the reference, and 1 + i for the indicator `group[i]`."""
    codes = np.zeros(columns.shape[1], dtype=np.intp)
    for code, column_index in enumerate(group, 1):
        codes[columns[column_index] > columns[column_index].min()] = code
    return codes


def _compute_level_shifts(codes: Indices, residuals: Floats, inlier_probabilities: Floats, level_count: int) -> Floats:
    """Return the median residual of each level without an inlier, and 0 for the others.

    Of two middle residuals it is the smaller in absolute value, since their mean may be far from both.
    """
    shifts = np.zeros(level_count)
    inlier_counts = np.bincount(codes, inlier_probabilities, level_count)
    for code in np.unique(codes[inlier_counts[codes] < _MIN_INLIER_COUNT]):
        values = np.sort(residuals[codes == code])
        shifts[code] = min(values[(len(values) - 1) // 2], values[len(values) // 2], key=abs)
    return shifts
