"""The sentences of a regression's summary that describe the estimand, the outliers, the noise and the columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rhofit.data.design import Design
from rhofit.data.encoding import Encoding
from rhofit.data.response import Response
from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.families.base import Family
from rhofit.families.poisson import POISSON
from rhofit.inference.regression import CoefficientErrors
from rhofit.inference.regression_noise import ResidualModel
from rhofit.inference.residual_scale import PREDICTOR_INDEX
from rhofit.models.regression.selection import SelectedLinearFit
from rhofit.models.regression.solver import LinearFit
from rhofit.utils.arrays import Indices
from rhofit.utils.text import format_count, format_list

_MAX_REFERENCE_LEVEL_NOTES = 5
_NONNORMAL_NOISE_NOTE = "The noise is not normal. A long tail is data, and prediction intervals follow its shape."


@dataclass(frozen=True)
class RegressionRequest:
    """The parsed arguments of `rf.regress` on which its result depends, besides the design."""

    encoding: Encoding
    response_name: str
    response_labels: tuple[str, str] | None  # those coded 0 and 1, if the response holds two labels
    family: Family | None  # None if it was to be selected
    noise: Any  # the known noise distribution, or None
    cluster_indices: Indices | None  # of each row of the design
    control_columns: tuple[int, ...]  # the design columns that are forced because they predict a kept column
    exclude_outliers: bool


def build_notes(
    request: RegressionRequest,
    design: Design,
    selected_fit: SelectedLinearFit,
    residual_model: ResidualModel,
    errors: CoefficientErrors,
    outlier_indices: Indices,
) -> tuple[str, ...]:
    """Return the notes of the result. `outlier_indices` are rows of `design`."""
    fit = selected_fit.fit
    return (
        _describe_estimand(request, design.response, fit),
        *_describe_outliers(request, design.response, selected_fit, outlier_indices),
        *_describe_noise(request, fit, residual_model),
        *_describe_columns(request, design, fit),
        *_describe_intervals(request, errors),
        *selected_fit.selection_table.notes,
    )


def _describe_estimand(request: RegressionRequest, response: Response, fit: LinearFit) -> str:
    name, likelihood = request.response_name, fit.likelihood
    if request.response_labels is not None:
        failure, success = request.response_labels
        return f"The fit estimates the probability that {name} is {success!r} rather than {failure!r}."
    if likelihood.family.has_trials:
        event = f"of {name} in one trial" if response.has_exposure else f"that {name} is 1"
        return f"The fit estimates the probability {event}."
    if isinstance(likelihood, AdditiveLikelihood) and not _has_mean(request, likelihood):
        return f"The fit estimates the centre of {name}, since the noise has no mean."
    return f"The fit estimates the mean of {name}{' per unit of exposure' if response.has_exposure else ''}."


def _has_mean(request: RegressionRequest, likelihood: AdditiveLikelihood) -> bool:
    """Return False for the Cauchy and double Pareto distributions, whether selected or given."""
    if request.noise is None:
        return likelihood.noise.has_mean
    return getattr(getattr(request.noise, "dist", None), "name", "") not in ("cauchy", "double_pareto")


def _describe_outliers(
    request: RegressionRequest, response: Response, selected_fit: SelectedLinearFit, outlier_indices: Indices
) -> list[str]:
    if not len(outlier_indices):
        return []
    reasons = [f"{reason} ({count:,})" for reason, count in selected_fit.outlier_reasons.items() if count]
    inlier_weights = response.weights.copy()
    inlier_weights[outlier_indices] = 0
    inlier_mean, overall_mean = (
        (weights / (weights @ response.exposure)) @ response.y for weights in (inlier_weights, response.weights)
    )
    means = f"{inlier_mean:.4g} without the outliers and {overall_mean:.4g} with them"
    return [
        f"Excluded {format_count(len(outlier_indices), 'row')}: {'; '.join(reasons) or 'far from the fit'}.",
        f"The mean of {request.response_name} is {means}.",
    ]


def _describe_noise(request: RegressionRequest, fit: LinearFit, residual_model: ResidualModel) -> list[str]:
    likelihood = fit.likelihood
    if not isinstance(likelihood, AdditiveLikelihood):
        description = likelihood.family.format_description(fit.scale)
        if request.family == POISSON and likelihood.family != POISSON:
            description += ", since they vary more than Poisson counts"
        return [f"The responses are taken as {description}."]
    if request.noise is not None:
        return ["The noise has the given law."]
    if residual_model.is_exact:
        return ["The fit is exact, to rounding error."]
    notes = [_NONNORMAL_NOISE_NOTE] if residual_model.is_nonnormal else []
    if residual_model.scale_terms:
        names = dict.fromkeys(
            "the prediction" if term.column_index == PREDICTOR_INDEX else request.encoding.names[term.column_index]
            for term in residual_model.scale_terms
        )
        notes.append(f"The scale of the noise varies with {format_list(names)}, and the intervals allow for that.")
    return notes or [f"The noise is {likelihood.noise.label}, of scale {fit.scale * likelihood.units.scale:.3g}."]


def _describe_columns(request: RegressionRequest, design: Design, fit: LinearFit) -> list[str]:
    encoding = request.encoding
    notes = [
        f"{name} is compared with its reference level, {levels[0]}."
        for name, levels in encoding.levels.items()
        if levels and np.isin(np.add(encoding.resolve_indices(name), 1), fit.support).any()
    ][:_MAX_REFERENCE_LEVEL_NOTES]
    if request.control_columns:
        names = format_list(encoding.names[j - 1] for j in request.control_columns)
        notes.append(f"Included as predictors of a kept column: {names}.")
    if len(unusable_indices := np.flatnonzero(~design.is_usable[1:])):
        names = format_list(encoding.names[j] for j in unusable_indices)
        notes.append(f"Left out as constant, a copy of another column or the mark of one row: {names}.")
    if not fit.is_sparse:
        notes.append("Many columns share the signal, so all are kept and shrunk together.")
    return notes


def _describe_intervals(request: RegressionRequest, errors: CoefficientErrors) -> list[str]:
    notes = []
    if request.cluster_indices is not None:
        notes.append(f"The intervals allow for dependence within {request.cluster_indices.max() + 1:,} clusters.")
    if errors.one_sided_bounds:
        names = format_list(request.encoding.names[bound.column_index - 1] for bound in errors.one_sided_bounds)
        notes.append(f"Some rows have no events or only events, so these intervals are one-sided: {names}.")
    return notes
