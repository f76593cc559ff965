"""The tournament among linear fits, with a model average of the best fits as one more candidate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.models.regression.score_statistics import expand_coefficients
from rhofit.models.regression.solver import FitEvaluation, FitKind, LinearFit, maximize_likelihood
from rhofit.models.regression.support_search import SupportSearch
from rhofit.selection.candidate import Candidate, build_average_candidate, compute_entropy_credit
from rhofit.selection.select import Comparison, select_candidate
from rhofit.selection.statistic import StatisticScale, TanhComparison
from rhofit.selection.table import SelectionTable
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.epsilons import TINY

# `benchmarks.calibrate_regress` measures the alternatives to these two.
AVERAGING_TEMPERATURE = 1.0  # on the log-likelihood scale
MIN_INCLUSION_PROBABILITY = 0.4  # the total weight of the fits that use a column, for it to stay in the model average

# The others are set by hand.
_MAX_DEFICIT = 30  # in penalized log-likelihood; a fit that trails by more is excluded from the tournament
_MAX_CANDIDATE_COUNT = 60
_MAX_LOG_DENSITY_COUNT = 3_000_000  # candidates × rows, beyond the first three candidates
_MIN_AVERAGING_WEIGHT = 0.01  # before normalization
_STRONG_WALD_STATISTIC = 36  # |z| of 6
_MIN_STRONG_INCLUSION_PROBABILITY = 0.6  # a strong column below this has substitutes
_MIN_LABELED_OUTLIER_WEIGHT = 0.2
_MAX_LABELED_COLUMN_COUNT = 6


@dataclass(frozen=True)
class SelectedLinearFit:
    fit: LinearFit
    selection_table: SelectionTable
    between_model_variances: Floats  # of each coefficient, across the fits in the model average
    # The rows of the design that were excluded as gross errors. It is empty if they were not searched for.
    outlier_mask: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))
    outlier_reasons: Mapping[str, int] = frozendict()  # the count of excluded rows for each reason
    solves_mean_equations: bool = False  # False for a fit under a non-normal noise distribution or with contamination


def select_linear_fit(
    search: SupportSearch, fits: Sequence[LinearFit], column_names: Sequence[str]
) -> SelectedLinearFit:
    """Run the tournament among the best `fits` and their model average.

    The tanh statistic uses the row weights of the fits, so that high-leverage rows cannot decide the result.
    The baseline compares likelihoods, since a bounded statistic would ignore the large responses that carry the mean.
    """
    rows = search.rows
    max_count = min(_MAX_CANDIDATE_COUNT, 3 + _MAX_LOG_DENSITY_COUNT // len(rows.weights))
    fits = sorted(fits, key=search.compute_score, reverse=True)[:max_count]
    fits = [fit for fit in fits if search.compute_score(fit) >= search.compute_score(fits[0]) - _MAX_DEFICIT]
    is_discrete = any(fit.likelihood.family.is_discrete for fit in fits)
    log_densities = np.empty((len(fits) + 1, len(rows.weights)))  # the last row is for the model average
    evaluated_count = 0
    between_model_variances = np.zeros(len(rows.design.columns))

    def compare_fits(competing_fits: Sequence[LinearFit]) -> Comparison:
        nonlocal evaluated_count
        for index in range(evaluated_count, len(competing_fits)):
            log_densities[index] = _compute_log_densities(search, competing_fits[index], is_discrete)
        evaluated_count = len(competing_fits)
        comparison = TanhComparison(log_densities[:evaluated_count], rows.weights)
        scale = StatisticScale(rows.total_weight)
        if rows.allows_outliers:
            return Comparison(comparison, scale)
        log_likelihoods = log_densities[:evaluated_count].clip(-1 / TINY) @ rows.weights

        def compare_likelihoods(index: int, opponents: Indices) -> tuple[Floats, Floats]:
            log_ratios = log_likelihoods[opponents] - log_likelihoods[index]
            return scale.convert_from_log_likelihood(log_ratios), comparison(index, opponents)[1]

        return Comparison(compare_likelihoods, scale)

    def average_coefficients(
        candidates: Sequence[Candidate[LinearFit]], table: SelectionTable
    ) -> Candidate[LinearFit] | None:
        coefficients = np.array([expand_coefficients(fit, len(rows.design.columns)) for fit in fits])
        weights = _compute_averaging_weights(fits, table, coefficients != 0)
        if len(indices := np.flatnonzero(weights)) == 1:
            return None
        mean = weights @ coefficients
        between_model_variances[:] = weights @ np.square(coefficients - mean)
        dimension = float(weights @ [fit.dimension for fit in fits])
        average = _build_average_fit(search, fits[table.selected_index], mean, dimension)
        # The average is dense if any of its fits is.
        representative = next((fits[index] for index in indices if not fits[index].is_sparse), fits[indices[0]])
        average = replace(average, kind=representative.kind, component_count=representative.component_count)
        credit = compute_entropy_credit(weights, AVERAGING_TEMPERATURE)
        return build_average_candidate(average, candidates, weights, table.selected_index, credit)

    candidates = [
        Candidate(format_fit_label(search, fit, column_names), fit, fit.dimension, search.count_penalty_items(fit))
        for fit in fits
    ]
    record = select_candidate(candidates, compare_fits, search.penalty_rule, average_coefficients)
    return SelectedLinearFit(record.selected.fit, record.table.release_comparison(), between_model_variances)


def _compute_log_densities(search: SupportSearch, fit: LinearFit, is_discrete: bool) -> Floats:
    """Return each row's log-density. If `is_discrete`, a continuous density is integrated over y ± 0.5."""
    likelihood = fit.likelihood
    if not is_discrete or not isinstance(likelihood, AdditiveLikelihood):
        return FitEvaluation.from_fit(search.rows, fit).log_densities
    offsets = np.linspace(-0.4, 0.4, 5) / likelihood.units.scale  # the midpoint rule
    shifted_fits = (replace(fit, likelihood=replace(likelihood, y=likelihood.y + offset)) for offset in offsets)
    log_densities = [FitEvaluation.from_fit(search.rows, shifted_fit).log_densities for shifted_fit in shifted_fits]
    return np.logaddexp.reduce(log_densities) - math.log(len(offsets))


def _compute_averaging_weights(fits: Sequence[LinearFit], table: SelectionTable, inclusion_mask: Mask) -> Floats:
    """Return exponential weights for the fits with the link and units of the selected fit, and 0 for the others.

    `inclusion_mask` has the shape (fits, columns). A fit that uses a column of low inclusion probability gets the
    weight 0, so that the `columns` of the result remain interpretable.
    """
    selected_fit = fits[table.selected_index]
    link, units = selected_fit.likelihood.link, selected_fit.likelihood.units
    is_comparable = [(fit.likelihood.link, fit.likelihood.units) == (link, units) for fit in fits]
    weights = np.exp(-table.deficits.clip(0) / AVERAGING_TEMPERATURE) * is_comparable
    inclusion_probabilities = weights @ inclusion_mask / weights.sum()
    is_excluded = (inclusion_probabilities < MIN_INCLUSION_PROBABILITY) & ~inclusion_mask[table.selected_index]
    if selected_fit.is_sparse:
        is_strong = selected_fit.coefficients**2 > _STRONG_WALD_STATISTIC * selected_fit.variances
        if np.any(inclusion_probabilities[selected_fit.support[is_strong]] < _MIN_STRONG_INCLUSION_PROBABILITY):
            is_excluded[:] = False  # even strong columns are interchangeable, so no small support is identifiable
    weights[inclusion_mask[:, is_excluded].any(axis=1) | (weights < _MIN_AVERAGING_WEIGHT)] = 0
    return weights / weights.sum()


def _build_average_fit(
    search: SupportSearch, selected_fit: LinearFit, coefficients: Floats, dimension: float
) -> LinearFit:
    support = np.union1d(np.flatnonzero(coefficients), selected_fit.support)
    average = replace(selected_fit, support=support, coefficients=coefficients[support], dimension=dimension)
    return refit_with_fixed_slopes(search, selected_fit, average)


def refit_with_fixed_slopes(search: SupportSearch, likelihood_source: LinearFit, slope_source: LinearFit) -> LinearFit:
    """Return a fit with the likelihood of `likelihood_source` and the slopes of `slope_source`.

    The intercept, the scale and the contamination fraction are refitted, since they depend on the likelihood.
    """
    likelihood = likelihood_source.likelihood
    is_intercept = slope_source.support == 0
    slope_fit = replace(slope_source, coefficients=slope_source.coefficients * ~is_intercept)
    start = slope_source
    if likelihood.distribution_key != slope_source.likelihood.distribution_key:
        start = search.build_initial_fit(likelihood, slope_source)
    start = replace(
        start,
        support=slope_source.support[is_intercept],
        coefficients=start.coefficients[is_intercept],
        dimension=slope_source.dimension - is_intercept.sum(),
    )
    intercept_fit = maximize_likelihood(search.rows, start, search.rows.compute_predictor(slope_fit))
    slope_fit.coefficients[is_intercept] = intercept_fit.coefficients
    return replace(
        slope_fit,
        likelihood=intercept_fit.likelihood,
        scale=intercept_fit.scale,
        contamination_fraction=intercept_fit.contamination_fraction,
        log_likelihood=intercept_fit.log_likelihood,
    )


def format_fit_label(search: SupportSearch, fit: LinearFit, column_names: Sequence[str]) -> str:
    """Return the label of `fit` in a selection table. `column_names` excludes the intercept."""
    likelihood = fit.likelihood
    label = f"{_format_columns(fit, column_names) or 'no column'}; {likelihood.label}"
    if not (likelihood.family.is_additive and likelihood.link.is_identity):
        label += f", {likelihood.link.name} link"
    if fit.contamination_fraction * search.rows.total_weight > _MIN_LABELED_OUTLIER_WEIGHT:
        label += f", {fit.contamination_fraction:.0%} wild".replace(" 0%", " a few")
    return label


def _format_columns(fit: LinearFit, column_names: Sequence[str]) -> str:
    if fit.is_sparse:
        names = [column_names[j - 1] for j in fit.support if j]
        return " + ".join(names) if len(names) <= _MAX_LABELED_COLUMN_COUNT else f"{len(names)} columns"
    method = "ridge" if fit.kind is FitKind.RIDGE else f"{fit.component_count} principal components"
    return f"{method} beside {fit.selected_column_count} free" if fit.selected_column_count else method
