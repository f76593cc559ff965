"""Estimates and standard errors of the coefficients of a selected regression fit, for confidence intervals.

The selected columns are not enough for that, because an omitted column biases the coefficients of those that it is
correlated with. The intervals come from a fit to all columns if the data allow it, and else from double selection.
"""

from dataclasses import dataclass, replace

import numpy as np

from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.inference.estimating_equations import EstimatingEquations, Solution
from rhofit.inference.profile_likelihood import OneSidedBound, find_one_sided_bounds, find_separating_indicators
from rhofit.inference.regression_noise import ResidualModel
from rhofit.inference.sandwich import LinearizedFit, SandwichErrors, estimate_sandwich_errors
from rhofit.models.regression.controls import select_control_columns
from rhofit.models.regression.score_statistics import QuadraticApproximation, ScoreStatistics, expand_coefficients
from rhofit.models.regression.selection import SelectedLinearFit
from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign
from rhofit.numerics.linear_algebra import build_normal_equations, invert_gram_matrix
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TINY

# Selecting a noise distribution, or the columns, makes standard errors too small by about this factor. Set by hand;
# `benchmarks.regression_coverage` measures the resulting coverage.
_POST_SELECTION_ERROR_FACTOR = 1.06

# The limits of a fit to all columns, set by hand.
_MIN_ROWS_PER_COLUMN = 3
_MIN_EVENTS_PER_COLUMN = 10  # the usual rule for logistic regression
_MAX_FULL_MODEL_COST = 1e8  # rows × columns²
_MAX_FULL_MODEL_COLUMN_COUNT = 20  # up to this many columns, the cost is not limited
_MAX_SEPARATING_INDICATOR_COUNT = 60  # among the columns that are not selected

# A dense fit has no standard errors beyond either of these limits. Set by hand.
_MAX_DEBIASED_COLUMN_COUNT = 500
_MIN_ROWS_PER_DEBIASED_COLUMN = 1.2


@dataclass(frozen=True)
class CoefficientErrors:
    """Estimates and standard errors of the intercept and of each column's coefficient, in standardized units."""

    estimates: Floats  # the centers of the intervals; for an excluded column, as if that column were added
    standard_errors: Floats  # infinite for a coefficient that is not identifiable
    degrees_of_freedom: Floats  # of each standard error
    support: Indices  # empty for a dense fit with too many columns
    covariance: Floats  # of the coefficients on `support`
    excess_variance: float = 0.0  # the variance of the linear predictor that `covariance` does not account for
    one_sided_bounds: tuple[OneSidedBound, ...] = ()

    @classmethod
    def from_fit(
        cls,
        rows: WeightedDesign,
        selected_fit: SelectedLinearFit,
        evaluation: FitEvaluation,
        residual_model: ResidualModel,
        cluster_indices: Indices | None,
    ) -> CoefficientErrors:
        """Return the errors of the selected fit."""
        fit, column_count = selected_fit.fit, len(rows.design.columns)
        equations = EstimatingEquations.from_fit(
            rows, fit, evaluation, residual_model.kept_weights, residual_model.needs_least_squares
        )
        estimates = expand_coefficients(fit, column_count)
        standard_errors, degrees_of_freedom = np.full((2, column_count), np.inf)
        sample_size = float(equations.weights.sum())
        max_column_count = min(_MAX_DEBIASED_COLUMN_COUNT, sample_size / _MIN_ROWS_PER_DEBIASED_COLUMN)
        if not fit.is_sparse and len(fit.support) > max_column_count:
            excess_variance = fit.dimension / float(
                equations.weights @ equations.compute_terms(evaluation.predictor)[2]
            )
            return cls(
                estimates, standard_errors, degrees_of_freedom, fit.support[:0], np.empty((0, 0)), excess_variance
            )

        is_full = _can_fit_all_columns(rows, fit)
        if is_full:
            controls = np.setdiff1d(np.flatnonzero(rows.design.is_usable), fit.support)
        else:
            controls = select_control_columns(rows.design, fit.support)
            if fit.likelihood.family.is_discrete:
                indicators = np.setdiff1d(
                    find_separating_indicators(rows, fit.likelihood.family.has_trials), fit.support
                )
                controls = np.union1d(controls, indicators[:_MAX_SEPARATING_INDICATOR_COUNT])
            equations = replace(equations, is_linear=equations.is_linear or not fit.is_sparse)
        support = np.append(fit.support, controls)  # in this order, a collinear control is the column that is dropped
        solution = equations.solve(support, estimates[support])
        linearized, added_estimates = _linearize_solution(rows, fit, equations, solution)
        relative_variances = residual_model.relative_scales ** (2 * equations.is_least_squares)
        errors = estimate_sandwich_errors(linearized, equations, relative_variances, cluster_indices)

        indices = np.append(support, linearized.added_columns)
        variances = errors.variances.copy()
        is_selection_ignored = np.isin(indices, fit.support) & bool(len(linearized.added_columns))
        variances += selected_fit.between_model_variances[indices] * is_selection_ignored
        variances[is_selection_ignored | (equations.derivative_ratios is not None)] *= _POST_SELECTION_ERROR_FACTOR**2
        variances[: len(support)][solution.inverse_gram.diagonal() <= 0] = np.inf
        new_estimates = np.append(solution.coefficients + solution.step, added_estimates) + errors.center_shifts
        is_finite = np.isfinite(new_estimates + variances)
        estimates[indices[is_finite]] = new_estimates[is_finite]
        standard_errors[indices[is_finite]] = np.sqrt(variances[is_finite])
        degrees_of_freedom[indices[is_finite]] = errors.degrees_of_freedom[is_finite]
        covariance = _compute_support_covariance(fit, equations, evaluation, relative_variances, errors)
        bounds = find_one_sided_bounds(equations, solution, fit.likelihood, fit.scale)
        return cls(estimates, standard_errors, degrees_of_freedom, fit.support, covariance, 0.0, tuple(bounds))

    def compute_predictor_variances(self, columns: Floats, row_indices: Indices) -> Floats:
        """Return the variance of the linear predictor at `row_indices` of the transposed design matrix `columns`."""
        submatrix = columns[np.ix_(self.support, row_indices)]
        return np.einsum("ij,ij->j", self.covariance @ submatrix, submatrix).clip(0) + self.excess_variance


def _can_fit_all_columns(rows: WeightedDesign, fit: LinearFit) -> bool:
    """Return whether the rows, or for counts the events, determine all usable columns at an acceptable cost."""
    response, family = rows.design.response, fit.likelihood.family
    column_count = int(rows.design.is_usable.sum())
    if column_count > _MAX_FULL_MODEL_COLUMN_COUNT and len(response.y) * column_count**2 > _MAX_FULL_MODEL_COST:
        return False
    if family.is_discrete:
        event_count = rows.weights @ response.y
        if family.has_trials:
            event_count = min(event_count, rows.weights @ response.exposure - event_count)
        if event_count < _MIN_EVENTS_PER_COLUMN * column_count:
            return False
    rows_per_column = _MIN_ROWS_PER_COLUMN if family.has_dispersion_parameter else 1
    return round(rows.total_weight) >= rows_per_column * column_count


def _linearize_solution(
    rows: WeightedDesign, fit: LinearFit, equations: EstimatingEquations, solution: Solution
) -> tuple[LinearizedFit, Floats]:
    """Return the problem at the root of `equations`, and the one-step estimate of each column that could be added."""
    weights, curvatures = equations.weights, solution.terms[2]
    scores = solution.terms[1] - curvatures * solution.predictor_step
    added_columns, slopes = solution.support[:0], np.empty((len(solution.support), 0))
    information = added_scores = np.empty(0)
    if len(solution.support) < rows.design.is_usable.sum():
        approximation = QuadraticApproximation(
            rows, replace(fit, support=solution.support), weights, scores, curvatures
        )
        statistics = ScoreStatistics.from_approximation(approximation)
        added_columns = np.flatnonzero(np.isfinite(statistics.information))
        slopes, information = statistics.slopes[:, added_columns], statistics.information[added_columns]
        added_scores = statistics.scores[added_columns]
    residuals = scores * np.sqrt(weights / (curvatures + TINY))
    root_weights = np.sqrt(weights * curvatures)
    linearized = LinearizedFit(equations.columns, solution, root_weights, residuals, added_columns, slopes, information)
    return linearized, added_scores / information


def _compute_support_covariance(
    fit: LinearFit,
    equations: EstimatingEquations,
    evaluation: FitEvaluation,
    relative_variances: Floats,
    errors: SandwichErrors,
) -> Floats:
    """Return the covariance of the coefficients of `fit` under the working model, for the errors of predictions."""
    if not len(fit.support):
        return np.empty((0, 0))
    _, scores, curvatures = equations.compute_terms(evaluation.predictor)
    gram = score_covariance = build_normal_equations(
        equations.columns, fit.support, equations.weights, scores, curvatures
    )[0]
    variance_weights = np.square(equations.weights) * relative_variances
    if not np.array_equal(variance_weights, equations.weights):
        score_covariance = build_normal_equations(equations.columns, fit.support, variance_weights, scores, curvatures)[
            0
        ]
    inverse_gram = invert_gram_matrix(gram)[0]
    factor = errors.dispersion * max(errors.design_effects[: len(fit.support)].mean(), 1)
    shrinkage = 1.0 if fit.is_sparse else fit.dimension / len(fit.support)
    return inverse_gram @ score_covariance @ inverse_gram * (factor * shrinkage)


def compute_predictor_scaling(fit: LinearFit) -> tuple[float, float]:
    """Return the shift and the factor that convert the linear predictor to the units of the input.

    The shift includes the mean of additive noise, so that the result predicts the mean under skewed noise too.
    """
    likelihood = fit.likelihood
    shift, factor = likelihood.units.compute_predictor_scaling(likelihood.link)
    noise_mean = factor * likelihood.noise.mean * fit.scale if isinstance(likelihood, AdditiveLikelihood) else 0
    return shift + noise_mean, factor


@dataclass(frozen=True)
class RegressionUncertainty:
    """The quantities from which a result computes its confidence and prediction intervals."""

    estimates: Floats  # the center of each coefficient's interval; for an excluded column, as if it were added
    standard_errors: Floats
    degrees_of_freedom: Floats  # of each standard error
    one_sided_bounds: tuple[OneSidedBound, ...]  # they replace the intervals of their columns
    column_indices: Indices  # the indices of the columns that `covariance` covers
    centers: Floats  # of `columns`
    scales: Floats  # of all columns
    covariance: Floats  # of the intercept and of the coefficient of (x − center) / scale for each of `columns`
    excess_variance: float  # added to the variance of every prediction
    predictor_scale: float  # the unit of the linear predictor in `covariance` and `excess_variance`
