"""Small tables of counts or trials, which are fitted by the standard generalized linear model on all columns.

With one row for each cell, the misfit of a smaller model cannot be told from overdispersion or from outliers, and
either would absorb real effects. So no column is selected, and the dispersion is estimated from the full model.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from rhofit.data.design import Design
from rhofit.families.base import Family
from rhofit.families.likelihood import Likelihood
from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign, compute_log_likelihood
from rhofit.models.regression.support_search import SupportSearch
from rhofit.numerics.linear_algebra import build_normal_equations, invert_gram_matrix
from rhofit.utils.epsilons import TINY

_LACK_OF_FIT_SIGNIFICANCE_LEVEL = 0.05  # the conventional level

# The extent of a small table, set by hand.
_MAX_CELL_COUNT = 200
_MIN_OCCUPIED_CELL_FRACTION = 0.25  # of the cross-classification by all columns
# This few rows need not be a cross-classification, and may have this many numeric columns, such as a dose.
_MAX_UNCLASSIFIED_ROW_COUNT, _MAX_COVARIATE_COUNT = 16, 2


def is_count_table(design: Design, families: Sequence[Family]) -> bool:
    """Return whether the rows are counts in the distinct cells of a small cross-classification, or are very few.

    A factor classifies the rows, and so does a numeric column whose values occur twice or more on average.
    """
    response, row_count = design.response, len(design.response.y)
    if not all(family.is_discrete for family in families) or (families[0].has_trials and response.exposure.max() == 1):
        return False
    if not np.count_nonzero(design.is_usable) <= row_count <= _MAX_CELL_COUNT or not design.is_usable[1:].any():
        return False
    is_numeric = design.is_nonbinary
    value_counts = [len(np.unique(column)) for column in design.columns[is_numeric]]
    covariate_count = sum(2 * count > row_count for count in value_counts)
    if row_count <= _MAX_UNCLASSIFIED_ROW_COUNT:
        return covariate_count <= _MAX_COVARIATE_COUNT
    indicator_count = int(np.count_nonzero((design.is_usable & ~is_numeric)[1:]))
    level_counts = [len(group) + 1 for group in design.factor_groups]
    cell_count = math.prod(value_counts + level_counts) * 2 ** (indicator_count - sum(map(len, design.factor_groups)))
    return (
        not covariate_count
        and cell_count <= row_count / _MIN_OCCUPIED_CELL_FRACTION
        and np.unique(design.columns[design.is_usable], axis=1).shape[1] == row_count
    )


def fit_count_table(search: SupportSearch, likelihoods: Sequence[Likelihood], family: Family) -> None:
    """Replace `search.fit_cache` by the full model of `family` under the link of each of `likelihoods`.

    A Poisson or binomial model whose lack of fit is significant becomes the quasi-likelihood one.
    """
    search.fit_cache.clear()
    for likelihood in likelihoods:
        search.fit_support(_build_full_start(search.rows, replace(likelihood, family=family.get_quasi_family())))
    if family.has_dispersion_parameter:
        return
    # The dispersion is the same under every link, so that their likelihoods are comparable.
    dispersion = min(_estimate_dispersion(search.rows, fit) for fit in search.fit_cache.values())
    for key, fit in search.fit_cache.items():
        likelihood = fit.likelihood if dispersion > 1 else fit.likelihood.undispersed_likelihood
        new_fit = replace(fit, likelihood=likelihood, scale=dispersion, variances=dispersion * fit.variances)
        search.fit_cache[key] = replace(new_fit, log_likelihood=compute_log_likelihood(search.rows, new_fit))


def _build_full_start(rows: WeightedDesign, likelihood: Likelihood) -> LinearFit:
    """Return the weighted least-squares fit of the saturated predictor to all usable columns."""
    support, family = np.flatnonzero(rows.design.is_usable), likelihood.family
    scale = family.initial_dispersion if family.has_dispersion_parameter else 1.0
    predictor = likelihood.saturated_predictor
    curvatures = likelihood.compute_terms(predictor, scale)[2]
    gram, gradient = build_normal_equations(
        rows.design.columns, support, rows.weights, curvatures * predictor, curvatures
    )
    return LinearFit(likelihood, support, invert_gram_matrix(gram)[0] @ gradient, scale, TINY)


def _estimate_dispersion(rows: WeightedDesign, fit: LinearFit) -> float:
    """Return Pearson's estimate if the lack of fit is significant, and otherwise 1, as for a saturated table."""
    _, scores, curvatures = FitEvaluation.from_fit(rows, fit).terms
    statistic = float(rows.weights @ (np.square(scores) / (curvatures + TINY)))
    degrees_of_freedom = round(rows.total_weight) - int(np.linalg.matrix_rank(rows.design.columns[fit.support]))
    if degrees_of_freedom < 1 or not special.chdtrc(degrees_of_freedom, statistic) < _LACK_OF_FIT_SIGNIFICANCE_LEVEL:
        return 1.0
    return statistic / degrees_of_freedom
