"""Double selection: the columns that predict a column of interest, and whose omission would bias its coefficient.

The method is that of Belloni, Chernozhukov and Hansen (2014), with forward selection in place of the lasso.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rhofit.data.design import Design
from rhofit.numerics.column_products import compute_cross_products
from rhofit.numerics.linear_algebra import invert_gram_matrix
from rhofit.utils.arrays import Indices
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TINY

# An omitted column biases a coefficient by its own z-score times their partial correlation, in standard errors. A
# column that selection omits has a z-score below about 4, so this bounds the bias by 0.3 standard errors.
_MIN_PARTIAL_CORRELATION = 0.075
_SELECTION_MARGIN = 2  # added to the universal threshold 2 log(test count) on a squared t statistic; set by hand
_MIN_ROWS_PER_COLUMN = 3  # set by hand
_MAX_ROUND_COUNT = 30  # set by hand


def force_control_columns(design: Design) -> Design:
    """Return `design` with the columns that predict its forced columns forced too."""
    controls = select_control_columns(design, design.forced_columns)
    if not len(controls):
        return design
    return replace(design, forced_columns=tuple(sorted([*design.forced_columns, *controls.tolist()])))


def select_control_columns(design: Design, base_columns: Sequence[int] | Indices) -> Indices:
    """Return further usable columns that predict one of `base_columns` given the others. A factor enters whole."""
    included = np.asarray(base_columns, dtype=np.intp)
    base_count, target_indices = len(included), np.flatnonzero(included)
    is_candidate = design.is_usable.copy()
    is_candidate[included] = is_candidate[0] = False
    if not len(target_indices) or not is_candidate.any():
        return included[:0]
    columns, weights = design.columns, np.array(design.response.weights)
    sample_size = float(weights.sum())
    threshold = 2 * math.log(is_candidate.sum() * len(target_indices)) + _SELECTION_MARGIN
    groups = {column: group for group in design.factor_groups for column in group}
    products = np.empty((0, len(columns)))
    for _ in range(_MAX_ROUND_COUNT):
        new_products, squared_norms = compute_cross_products(columns, included[len(products) :], weights, weights)
        products = np.vstack([products, new_products[:-1]])
        inverse = invert_gram_matrix(np.ascontiguousarray(products[:, included]))[0]
        slopes = inverse @ products
        residual_norms = squared_norms - np.einsum("ij,ij->j", slopes, products)
        # The squared slope over this variance is t² / (residual degrees of freedom) = r² / (1 − r²).
        variances = np.outer(inverse.diagonal()[target_indices], residual_norms) + TINY
        is_addable = is_candidate & (residual_norms > LOOSE_TOLERANCE * squared_norms)
        ratios = np.where(is_addable, np.square(slopes[target_indices]) / variances, 0)
        min_ratio = max(threshold / max(sample_size - len(included), 1), _MIN_PARTIAL_CORRELATION**2)
        best_ratios = ratios.max(axis=1)
        order = np.argsort(-best_ratios)
        for column in ratios.argmax(axis=1)[order[best_ratios[order] > min_ratio]]:
            group = groups.get(column, np.array([column]))
            group = group[is_candidate[group]]
            if _MIN_ROWS_PER_COLUMN * (len(included) + len(group)) <= sample_size:
                included, is_candidate[group] = np.append(included, group), False
        if len(included) == len(products):
            break
    return np.sort(included[base_count:])
