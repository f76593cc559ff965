"""Construction of a `MeanCurve` from the final state of a fit."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from rhofit.data.axis import Axis
from rhofit.estimation.curve_average import CurveAverage
from rhofit.estimation.curve_uncertainty import defer_band_errors, defer_derivative_errors, find_average_changes
from rhofit.estimation.mean_curve import MeanCurveState
from rhofit.families.predictive import (
    KNOWN_NOISE_DEGREES_OF_FREEDOM,
    NORMAL_SCORES,
    PredictiveDistribution,
    estimate_noise_quantiles,
)
from rhofit.families.registry import get_reported_family
from rhofit.families.scipy_interface import get_quantile_function
from rhofit.models.univariate.curve import evaluate_clamped
from rhofit.preprocessing.series import Series
from rhofit.reporting.notes import describe_seasons
from rhofit.reporting.plot_data import MAX_PLOT_POINT_COUNT, is_log_axis_needed
from rhofit.results.mean_curve import MeanCurve
from rhofit.results.selection import Selection
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.text import format_count, format_list


def build_mean_curve(
    average: CurveAverage,
    input_series: Series,
    code_mask: Mask,
    axis: Axis,
    names: tuple[str, str],
    labels: tuple[str, str] | None,
    has_exposure: bool,
    monotone: str | None,
) -> MeanCurve:
    """Return the result of `rf.smooth`.

    `average` was fitted to the rows of `input_series` outside `code_mask`. `names` are those of x and y, and `labels`
    those of a binary y.
    """
    state, series = average.state, input_series
    outlier_mask = state.outlier_mask
    if code_mask.any():
        outlier_mask = code_mask.copy()
        outlier_mask[~code_mask] = state.outlier_mask
    outlier_indices = np.flatnonzero(outlier_mask)

    def build_points(rows: Indices) -> Floats:
        return np.array([series.x[rows], series.y[rows] / series.exposure[rows]])

    plot_points = build_points(series.select_subsample_indices(outlier_mask, MAX_PLOT_POINT_COUNT))
    is_log_x, is_log_y = (
        is_log_axis_needed(*np.quantile(values, [0, 0.1, 0.5, 0.9])) if len(values) else False for values in plot_points
    )
    notes = [*describe_seasons(state.fit, axis)] if state.fit and average.seasons else []
    if labels:
        notes.append(f"The curve is the probability of {labels[1]!r} rather than {labels[0]!r}.")
    if monotone:
        notes.append(f"The curve is constrained to be {monotone}.")
    notes += [*_describe_noise(state), *_describe_outliers(series, outlier_mask, code_mask), *average.table.notes]
    return MeanCurve(
        n=series.input_row_count,
        selection=Selection.from_table(average.table),
        dimension=average.dimension,
        notes=tuple(notes),
        names=names,
        axis=axis,
        curve=average.curve,
        seasons=average.seasons,
        response_shift=state.response_shift,
        x_range=(float(state.series.x[0]), float(state.series.x[-1])),
        mean_bounds=average.mean_bounds,
        has_exposure=has_exposure,
        predictive_distribution=_build_predictive_distribution(state),
        relative_dispersion=state.relative_dispersion,
        change_table=find_average_changes(average, monotone),
        band_errors=defer_band_errors(average),
        derivative_errors=defer_derivative_errors(average),
        has_log_axes=(is_log_x and not axis.is_time, is_log_y),
        outliers=np.sort(series.get_input_indices(outlier_indices)),
        plot_points=plot_points,
        outlier_points=build_points(outlier_indices[:MAX_PLOT_POINT_COUNT]),
    )


def _build_predictive_distribution(state: MeanCurveState) -> PredictiveDistribution:
    """Return the distribution of a new response. Additive noise has known or empirical quantiles."""
    series, noise_model = state.series, state.noise_model
    inlier_count = np.count_nonzero(~state.outlier_mask)
    distribution = PredictiveDistribution(
        get_reported_family(noise_model.family.name),
        float(noise_model.dispersion),
        float(max(inlier_count - state.dimension, 1)),
    )
    if not noise_model.family.is_additive:
        return distribution
    if (noise := noise_model.family.noise_distribution) is not None:
        return replace(
            distribution,
            degrees_of_freedom=KNOWN_NOISE_DEGREES_OF_FREEDOM,
            noise_quantiles=np.array(get_quantile_function(noise)(special.ndtr(NORMAL_SCORES))),
        )
    rows = state.subsample_indices
    residuals = series.y[rows] - series.compute_means(state.rates, rows)
    residuals *= np.sqrt(inlier_count / distribution.degrees_of_freedom / state.evaluate_relative_dispersion(rows))
    quantiles = estimate_noise_quantiles(residuals, math.sqrt(noise_model.dispersion))
    return replace(distribution, noise_quantiles=quantiles)


def _describe_noise(state: MeanCurveState) -> list[str]:
    noise_model = state.noise_model
    notes = [f"The responses are taken as {noise_model.family.format_description(noise_model.dispersion)}."]
    if state.relative_dispersion is not None:
        relative_scales = np.sqrt(evaluate_clamped(state.relative_dispersion, state.series.bin_coordinates))
        notes.append(
            f"Along x, their spread runs from {relative_scales.min():.2g} to {relative_scales.max():.2g} times that."
        )
    if state.series.variance_inflation > 1:
        notes.append(
            f"Neighbouring rows err alike, so about {state.series.variance_inflation:.2g} of them count as one."
        )
    return notes


def _describe_outliers(series: Series, outlier_mask: Mask, code_mask: Mask) -> list[str]:
    if not (outlier_count := int(np.count_nonzero(outlier_mask))):
        return []
    code_count, reasons = int(np.count_nonzero(code_mask)), []
    if code_count:
        codes = format_list([f"{code:.10g}" for code in np.unique(series.y[code_mask])])
        reasons.append(f"{code_count:,} with the missing-value code {codes}")
    if outlier_count > code_count:
        reasons.append(f"{outlier_count - code_count:,} far from the curve and from the other responses")
    inlier_mean, overall_mean = (
        series.compute_mean_response(~outlier_mask),
        series.compute_mean_response(np.ones_like(outlier_mask)),
    )
    return [
        f"Excluded {format_count(outlier_count, 'outlier')}: {format_list(reasons)}.",
        f"The mean response is {inlier_mean:.4g} without outliers, and {overall_mean:.4g} with them.",
    ]
