"""Column selection with clustered rows, which hold less evidence than the likelihood of independent rows counts.

The loss differs by column: it is large for one that is constant within clusters, and nil for one that varies freely.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from rhofit.data.design import Design
from rhofit.inference.regression import CoefficientErrors
from rhofit.inference.regression_noise import ResidualModel
from rhofit.models.regression.selection import SelectedLinearFit
from rhofit.models.regression.solver import FitEvaluation, WeightedDesign
from rhofit.numerics.linear_algebra import invert_gram_matrix
from rhofit.utils.arrays import Indices

_SIGNIFICANCE_LEVEL = 0.02  # about that at which the default penalty admits one of a few columns
_MIN_DESIGN_EFFECT = 1.5  # a smaller one is within the sampling error of the cluster variance; set by hand


def restrict_clustered_design(
    rows: WeightedDesign, selected_fit: SelectedLinearFit, cluster_indices: Indices
) -> Design | None:
    """Return the design without the columns that only ignoring the clusters selects, or None if none was selected.

    Backward elimination divides each Wald statistic by its design effect: the squared ratio of the widths of the
    intervals with and without clusters.
    """
    design, fit = rows.design, selected_fit.fit
    if not fit.is_sparse or not np.isin(fit.support, design.free_columns).any():
        return None
    evaluation = FitEvaluation.from_fit(rows, fit)
    residual_model = ResidualModel.from_fit(rows, selected_fit, evaluation, evaluation.predictor)
    independent, clustered = (
        CoefficientErrors.from_fit(rows, selected_fit, evaluation, residual_model, indices)
        for indices in (None, cluster_indices)
    )
    independent_widths, clustered_widths = (
        errors.standard_errors * special.stdtrit(errors.degrees_of_freedom, 1 - _SIGNIFICANCE_LEVEL / 2)
        for errors in (independent, clustered)
    )
    design_effects = np.nan_to_num(np.square(clustered_widths / independent_widths), nan=1.0)
    factor_groups = {column: group for group in design.factor_groups for column in group}
    groups = {tuple(factor_groups.get(column, [column])) for column in design.free_columns}
    affected_groups = [
        list(group) for group in sorted(groups) if design_effects[list(group)].mean() > _MIN_DESIGN_EFFECT
    ]
    retained_groups = [group for group in affected_groups if np.isin(group, fit.support).any()]
    selected_count = len(retained_groups)
    coefficients, covariance = fit.coefficients, independent.covariance
    while retained_groups:
        masks = [np.isin(fit.support, group) for group in retained_groups]
        precisions = [invert_gram_matrix(covariance[np.ix_(mask, mask)])[0] for mask in masks]
        p_values = [
            special.chdtrc(
                mask.sum(), coefficients[mask] @ precision @ coefficients[mask] / design_effects[group].mean()
            )
            for group, mask, precision in zip(retained_groups, masks, precisions, strict=True)
        ]
        index = int(np.argmax(p_values))
        if not p_values[index] > _SIGNIFICANCE_LEVEL:
            break
        mask = masks[index]
        sensitivities = covariance[:, mask] @ precisions[index]
        coefficients = coefficients - sensitivities @ coefficients[mask]
        covariance = covariance - sensitivities @ covariance[mask]
        del retained_groups[index]
    if len(retained_groups) == selected_count:
        return None
    is_usable = design.is_usable.copy()
    is_usable[[column for group in affected_groups if group not in retained_groups for column in group]] = False
    usable_groups = tuple(group for group in design.factor_groups if is_usable[group].any())
    return replace(design, is_usable=is_usable, factor_groups=usable_groups)
