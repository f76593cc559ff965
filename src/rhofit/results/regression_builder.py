"""Construction of a `Regression`, in the units of the data, from the selected fit in standardized units."""

from dataclasses import replace

import numpy as np

from rhofit.data.design import Design
from rhofit.families.named_distribution import NamedDistribution
from rhofit.inference.regression import CoefficientErrors, RegressionUncertainty, compute_predictor_scaling
from rhofit.inference.regression_noise import ResidualModel
from rhofit.inference.regression_outliers import find_outliers
from rhofit.models.regression.score_statistics import expand_coefficients
from rhofit.models.regression.selection import SelectedLinearFit
from rhofit.models.regression.solver import FitEvaluation, WeightedDesign
from rhofit.reporting.plot_data import MAX_PLOT_POINT_COUNT
from rhofit.results.regression import Regression
from rhofit.results.regression_notes import RegressionRequest, build_notes
from rhofit.results.selection import Selection
from rhofit.utils.arrays import Floats, Indices


def build_regression(rows: WeightedDesign, selected_fit: SelectedLinearFit, request: RegressionRequest) -> Regression:
    """Return the result of `rf.regress`."""
    design, response, noise = rows.design, rows.design.response, request.noise
    fit, likelihood = selected_fit.fit, selected_fit.fit.likelihood
    outlier_indices = np.flatnonzero(selected_fit.outlier_mask)
    outlier_weight = response.weights[outlier_indices].sum()
    if len(outlier_indices):
        rows = replace(rows, weights=rows.weights * ~selected_fit.outlier_mask)
    evaluation = FitEvaluation.from_fit(rows, fit)
    if noise is not None and evaluation.outlier_weight + outlier_weight > (rows.total_weight + outlier_weight) / 2:
        raise ValueError(
            "over half of the residuals are outliers under the distribution given as noise; "
            "check its scale, or omit noise"
        )
    predictor_shift, predictor_scale = compute_predictor_scaling(fit)
    predictor = predictor_shift + predictor_scale * evaluation.predictor
    residual_model = ResidualModel.from_fit(rows, selected_fit, evaluation, predictor)
    errors = CoefficientErrors.from_fit(rows, selected_fit, evaluation, residual_model, request.cluster_indices)
    if request.exclude_outliers and not len(selected_fit.outlier_mask):
        outlier_indices = find_outliers(rows, fit, evaluation, errors)
    coef = predictor_scale * expand_coefficients(fit, len(design.columns)) / design.scales

    def build_points(row_indices: Indices) -> Floats:
        fitted = likelihood.compute_fitted_mean(predictor[row_indices])
        return np.array([fitted, response.y[row_indices] / response.exposure[row_indices]])

    displayed_indices = np.setdiff1d(
        np.arange(len(response.y)) if design.subsample_indices is None else design.subsample_indices, outlier_indices
    )
    displayed_indices = displayed_indices[np.argsort(evaluation.predictor[displayed_indices], kind="stable")][
        :: 1 + len(displayed_indices) // MAX_PLOT_POINT_COUNT
    ]
    result = Regression(
        n=response.input_row_count,
        selection=Selection.from_table(selected_fit.selection_table),
        dimension=fit.dimension,
        notes=build_notes(request, design, selected_fit, residual_model, errors, outlier_indices),
        name=request.response_name,
        encoding=request.encoding,
        coef=coef[1:],
        intercept=float(predictor_shift + coef[0] - coef[1:] @ design.centers[1:]),
        columns=fit.support[fit.support > 0] - 1,
        link_function=likelihood.link,
        noise_distribution=residual_model.noise if noise is None else NamedDistribution.from_distribution(noise),
        outliers=response.get_input_indices(outlier_indices),
        uncertainty=_build_uncertainty(design, errors, predictor_scale),
        predictive_distribution=residual_model.predictive_distribution,
        scale_terms=residual_model.scale_terms,
        has_exposure=response.has_exposure,
        plot_points=build_points(displayed_indices),
        outlier_points=build_points(outlier_indices[:MAX_PLOT_POINT_COUNT]),
    )
    if noise is not None:
        vars(result)["noise"] = noise  # sets the cached property to the caller's object
    return result


def _build_uncertainty(design: Design, errors: CoefficientErrors, predictor_scale: float) -> RegressionUncertainty:
    """Convert `errors` to the units of the data. The covariance has a zero first row if there is no intercept."""
    columns = errors.support[errors.support > 0]
    covariance = np.zeros((1 + len(columns),) * 2)
    start_index = len(covariance) - len(errors.support)
    covariance[start_index:, start_index:] = errors.covariance
    estimates, standard_errors = (
        predictor_scale * values[1:] / design.scales[1:] for values in (errors.estimates, errors.standard_errors)
    )
    one_sided_bounds = tuple(
        replace(
            bound,
            column_index=bound.column_index - 1,
            bounds=predictor_scale * bound.bounds / design.scales[bound.column_index],
        )
        for bound in errors.one_sided_bounds
    )
    return RegressionUncertainty(
        estimates,
        standard_errors,
        errors.degrees_of_freedom[1:],
        one_sided_bounds,
        columns - 1,
        design.centers[columns],
        design.scales[1:],
        covariance,
        errors.excess_variance,
        predictor_scale,
    )
