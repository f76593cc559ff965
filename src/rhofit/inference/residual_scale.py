"""The scale of a regression's residuals, as a function of its linear predictor and its columns.

The logarithm of the scale is a sum of terms, each a function of the rank of one variable. They are fitted to the
square roots of the absolute residuals, which have a variance even under Cauchy-like noise, by gamma quasi-likelihood.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from rhofit.data.design import Design
from rhofit.numerics.column_products import compute_clipped_associations
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.coefficients import compute_coefficient
from rhofit.selection.penalties import DEFAULT_PENALTY
from rhofit.selection.select import Comparison, select_candidate
from rhofit.selection.statistic import StatisticScale, TanhComparison
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TIGHT_TOLERANCE, TINY

# All of these are set by hand; `benchmarks.regression_coverage` measures the resulting coverage.
_KNOT_SCORES = np.linspace(-3, 3, 13)  # the normal scores of the quantiles at which a term has knots
_SCREENED_COLUMN_COUNT = 6
_MAX_SCREENED_CELL_COUNT = 2**19
_SCREENING_CLIP = 3.0  # in robust standard deviations of a column
_MAX_FEATURE_COUNT = 5
_ROWS_PER_FEATURE = 25
_SCORING_ITERATION_COUNT = 6
_FEATURES_PER_VARIABLE = 4

PREDICTOR_INDEX = -1
"""The `column_index` of a term in the linear predictor."""


@dataclass(frozen=True)
class ScaleTerm:
    """An addend of the log-scale that is linear between its `knots`, and constant beyond them."""

    column_index: int  # of an encoded column, or `PREDICTOR_INDEX`
    knots: Floats  # in the units of the data
    log_scales: Floats


def compute_relative_scales(terms: Sequence[ScaleTerm], get_values: Callable[[int], Floats]) -> Floats | float:
    """Return the scale of each row relative to a typical row. `get_values` maps a `column_index` to its values."""
    log_scales = (np.interp(get_values(term.column_index), term.knots, term.log_scales) for term in terms)
    return np.exp(sum(log_scales, start=0.0))


def fit_scale_terms(
    design: Design, predictor: Floats, residuals: Floats, row_indices: Indices
) -> tuple[tuple[ScaleTerm, ...], Floats]:
    """Return the terms fitted on `row_indices`, none if the scale is constant, and the relative scale of every row."""

    def get_values(column_index: int, rows: Indices | slice = slice(None)) -> Floats:
        if column_index == PREDICTOR_INDEX:
            return predictor[rows]
        j = column_index + 1
        return design.centers[j] + design.scales[j] * design.columns[j, rows]

    roots = np.sqrt(np.abs(residuals[row_indices]))
    terms: tuple[ScaleTerm, ...] = ()
    if len(roots) >= _ROWS_PER_FEATURE and roots.std() > LOOSE_TOLERANCE * roots.mean():
        roots /= roots.mean()
        variables = {
            index: get_values(index, row_indices)
            for index in (PREDICTOR_INDEX, *_screen_columns(design, roots, row_indices))
        }
        features = [feature for index, values in variables.items() for feature in _list_features(index, values)]
        matrix = np.array([np.interp(variables[term.column_index], term.knots, term.log_scales) for term in features])
        column_complexity = math.log(max(len(design.columns) - 1, 1))
        complexities = [
            math.log(_FEATURES_PER_VARIABLE) + column_complexity * (feature.column_index != PREDICTOR_INDEX)
            for feature in features
        ]
        matrix = matrix.reshape(len(features), len(roots))
        means = matrix.mean(axis=1, keepdims=True)
        coefficients = _select_features(matrix - means, np.array(complexities), roots) if features else {}
        terms = tuple(
            ScaleTerm(features[j].column_index, features[j].knots, 2 * slope * (features[j].log_scales - means[j]))
            for j, slope in coefficients.items()
        )
    return terms, np.broadcast_to(compute_relative_scales(terms, get_values), len(residuals))


def _screen_columns(design: Design, roots: Floats, row_indices: Indices) -> list[int]:
    """Return the encoded columns whose values or absolute values correlate most with `roots`."""
    usable_indices = np.flatnonzero(design.is_usable[1:])
    if len(usable_indices) <= _SCREENED_COLUMN_COUNT:
        return usable_indices.tolist()
    sample = np.argsort(roots, kind="stable")[:: 1 + len(roots) * len(usable_indices) // _MAX_SCREENED_CELL_COUNT]
    sample = sample[np.argsort(row_indices[sample])]  # sequential memory access
    deviations = roots[sample] - roots[sample].mean()
    statistics = compute_clipped_associations(
        design.columns, 1 + usable_indices, row_indices[sample], deviations, _SCREENING_CLIP
    )
    return usable_indices[np.argsort(-statistics, kind="stable")[:_SCREENED_COLUMN_COUNT]].tolist()


def _list_features(column_index: int, values: Floats) -> list[ScaleTerm]:
    """Return a monotone and a symmetric function of each of the rank and the normal score of `values`."""
    sorted_values = np.sort(values)
    knots = np.unique(sorted_values[np.rint(special.ndtr(_KNOT_SCORES) * (len(values) - 1)).astype(np.intp)])
    ranks = (sorted_values.searchsorted(knots) + sorted_values.searchsorted(knots, "right")) / (2 * len(values))
    scores = special.ndtri(ranks)
    shapes = (ranks, scores, np.abs(ranks - 0.5), np.square(scores))
    return [ScaleTerm(column_index, knots, shape) for shape in shapes[: len(knots) - 1]]


def _select_features(matrix: Floats, complexities: Floats, roots: Floats) -> dict[int, float]:
    """Return the coefficients of the selected rows of the centered `matrix`, among the fits of a forward search."""
    row_count = len(roots)
    basis, indices = np.ones((1, row_count)), list[int]()
    log_means, residual_matrix = [np.zeros(row_count)], matrix
    coefficient_maps: list[dict[int, float]] = [{}]
    for _ in range(min(_MAX_FEATURE_COUNT, row_count // _ROWS_PER_FEATURE)):
        ratios = roots * np.exp(-log_means[-1]) - 1
        norms = np.square(residual_matrix).sum(axis=1) + TIGHT_TOLERANCE
        gains = np.square(residual_matrix @ ratios) / norms / (2 * ratios.var() + TINY) - complexities
        best_index = int(np.argmax(gains))
        if not gains[best_index] > compute_coefficient(PenaltyItem.COLUMN) / 2:
            break
        direction = residual_matrix[best_index]
        residual_matrix = residual_matrix - np.outer(residual_matrix @ direction / norms[best_index], direction)
        basis, indices = np.vstack([basis, matrix[best_index]]), [*indices, best_index]
        projection = np.linalg.pinv(basis.T)
        coefficients = projection @ log_means[-1]
        for _ in range(_SCORING_ITERATION_COUNT):
            step = projection @ (roots * np.exp(-coefficients @ basis) - 1)
            coefficients += step / max(np.abs(step @ basis).max(), 1)
        log_means.append(coefficients @ basis)
        coefficient_maps.append(dict(zip(indices, coefficients[1:].tolist(), strict=True)))
    if not indices:
        return {}
    dispersion = float(np.var(roots * np.exp(-log_means[-1]))) + TIGHT_TOLERANCE

    def compare_fits(sizes: Sequence[int]) -> Comparison:
        log_densities = np.array([-(roots * np.exp(-log_means[size]) + log_means[size]) for size in sizes])
        return Comparison(TanhComparison(log_densities / dispersion, np.ones(row_count)), StatisticScale(row_count))

    candidates = [
        Candidate(
            f"{size} scale terms",
            size,
            size,
            {PenaltyItem.COLUMN: size, PenaltyItem.COMPLEXITY: float(complexities[indices[:size]].sum())},
        )
        for size in range(len(log_means))
    ]
    return coefficient_maps[select_candidate(candidates, compare_fits, DEFAULT_PENALTY).selected.fit]
