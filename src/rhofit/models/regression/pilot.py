"""A robust pilot fit under each family and link, and the weights of high-leverage rows that follow from it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from rhofit.data.design import Design
from rhofit.data.response import Response
from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.families.base import Family
from rhofit.families.likelihood import Likelihood
from rhofit.families.links import Link
from rhofit.families.noise_tables import NORMAL_NOISE
from rhofit.families.units import ResponseUnits
from rhofit.models.regression.score_statistics import QuadraticApproximation, ScoreStatistics
from rhofit.models.regression.solver import (
    FitEvaluation,
    LinearFit,
    WeightedDesign,
    compute_log_likelihood,
    maximize_likelihood,
)
from rhofit.models.regression.support_search import INITIAL_CONTAMINATION_RANGE, SupportSearch
from rhofit.numerics.linear_algebra import (
    build_normal_equations,
    combine_columns,
    invert_gram_matrix,
    mix_contamination,
    sum_weighted_squares,
)
from rhofit.preprocessing import leverage
from rhofit.preprocessing.leverage import RobustEllipsoid
from rhofit.selection.penalties import DEFAULT_PENALTY
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TIGHT_TOLERANCE, TINY

# The starts of a pilot fit, all set by hand.
_NARROW_SCALE_DIVISOR = 3  # for additive noise
_NARROW_DISPERSION_DIVISOR = 20  # for the other families
_DISTINCT_START_TOLERANCE = 0.2  # starts whose log-likelihoods differ by less have converged to the same maximum

# The columns in which leverage is measured, all set by hand.
_MAX_LEVERAGE_ITERATIONS = 4
_MIN_TAIL_ASYMMETRY = 0.04  # as a fraction of the rows
_MAX_ASYMMETRIC_COLUMN_COUNT = 3
_LARGE_RESIDUAL_RATIO = 3.5  # relative to the median absolute residual
_MIN_OUTLIER_OFFSET = 1.5  # the mean of a standardized column over the rows with large residuals
_MAX_OFFSET_COLUMN_COUNT = 5
_CONVERGED_WEIGHT_RATIO = 0.4  # the iteration ends once every leverage weight retains more than this fraction

# The restoration of high-leverage rows that agree with the pilot, all set by hand.
_RESTORATION_SCALE_FACTOR = 1.2  # on the noise scale estimated from the quartiles
_RESTORATION_EM_ITERATIONS = 10
_PRIOR_OUTLIER_FRACTION = 0.1  # among high-leverage rows, with the weight of one row
_MAX_EXTENSION_ITERATIONS = 3
_MIN_RESTORED_WEIGHT = 1.5  # the row weight that an extended fit must restore
_MAX_BASE_LOSS = 3  # the log-likelihood that an extended fit may lose on the low-leverage rows, plus:
_MAX_LOSS_PER_COLUMN = 0.25


def build_pilot_likelihood(response: Response, family: Family, link: Link, units: ResponseUnits) -> Likelihood:
    """Return the heavy-tailed or overdispersed likelihood under which the pilot of `family` is fitted."""
    if family.is_additive:
        return AdditiveLikelihood.from_response(response, link, units)
    return Likelihood(response, family.get_pilot_family(response.exposure), link, units)


def fit_null_model(search: SupportSearch, likelihood: Likelihood) -> LinearFit:
    """Fit the forced columns alone, starting from a constant mean."""
    design, response, link = search.rows.design, likelihood.response, likelihood.link
    support = np.array(design.forced_columns, dtype=np.intp)
    ones = np.ones(len(response.y))
    success_rate = (response.y.sum() + 0.5) / (response.exposure.sum() + 1)
    initial_mean = np.clip(success_rate, TIGHT_TOLERANCE, 1 - TIGHT_TOLERANCE) if link.is_for_probabilities else 1.0
    if not (search.rows.allows_outliers or link.is_for_probabilities or likelihood.family.is_additive):
        # From a robust mean, Fisher scoring would overshoot towards a very large response.
        weights = search.rows.weights
        initial_mean = float((weights @ response.y) / (weights @ response.exposure)) / likelihood.units.scale or 1.0
    is_centered = likelihood.family.is_additive and link.is_identity
    initial_predictor = 0.0 if is_centered else float(link.compute_predictor(initial_mean))
    if initial_predictor and not link.is_for_probabilities and not design.is_usable[0] and len(design.free_columns):
        # Without an intercept, the predictor needs a column to be positive: add the one closest to a constant.
        similarities = np.abs(design.columns.sum(axis=1)) / np.sqrt(sum_weighted_squares(design.columns, ones) + TINY)
        support = np.union1d(support, design.free_columns[[np.argmax(similarities[design.free_columns])]])
    gram, gradient = build_normal_equations(design.columns, support, ones, ones, ones)
    coefficients = initial_predictor * invert_gram_matrix(gram)[0] @ gradient
    constant_fit = LinearFit(likelihood, support, coefficients, 1.0, INITIAL_CONTAMINATION_RANGE[0])
    start = search.build_initial_fit(likelihood, constant_fit)
    if isinstance(likelihood, AdditiveLikelihood) and likelihood.is_least_squares:
        # From a robust scale, the largest residuals could lie beyond the table of the noise, where they have no score.
        residuals = likelihood.compute_residuals(search.rows.compute_predictor(start))
        start = replace(start, scale=max(start.scale, np.average(residuals**2, weights=search.rows.weights) ** 0.5))
    return search.fit_support(start)


@dataclass(frozen=True)
class LeverageModel:
    """The rule that downweights high-leverage rows."""

    # Each spans only the relevant columns, since a distance in very many dimensions is uninformative.
    ellipsoids: tuple[RobustEllipsoid, ...] = ()

    def compute_weights(self, design: Design) -> Floats:
        """Return the leverage weight of each row, between 0 and 1."""
        weights = leverage.compute_distance_weights(design.squared_row_norms)
        for ellipsoid in self.ellipsoids:
            weights = np.minimum(weights, ellipsoid.compute_weights(design.columns))
        return weights


def restore_consistent_rows(design: Design, leverage_weights: Floats, pilot: LinearFit) -> Floats:
    """Return the row weights, with each high-leverage row restored by its probability of following `pilot`."""
    likelihood, scale = pilot.likelihood, pilot.scale
    indices = np.flatnonzero(leverage_weights < 1)
    predictor = combine_columns(design.columns, pilot.support, pilot.coefficients)
    if isinstance(likelihood, AdditiveLikelihood):  # under a heavy tail, every row would be consistent
        likelihood = likelihood.replace_noise(NORMAL_NOISE).adapt_to_size(0, 1)
        scale = _RESTORATION_SCALE_FACTOR * likelihood.compute_initial_values(predictor)[1]
    likelihood = likelihood.select_rows(indices)
    inlier_log_density = likelihood.compute_terms(predictor[indices], scale)[0]
    removed_weights = 1 - leverage_weights[indices]
    # High-leverage rows have a separate contamination fraction, which is estimated by EM.
    contamination_fraction = 0.5
    inlier_probabilities = np.ones(len(indices))
    for _ in range(_RESTORATION_EM_ITERATIONS):
        inlier_probabilities = mix_contamination(
            inlier_log_density.copy(), likelihood.outlier_log_density, contamination_fraction, np.ones(len(indices))
        )[0]
        outlier_weight = removed_weights @ (1 - inlier_probabilities)
        contamination_fraction = float((outlier_weight + _PRIOR_OUTLIER_FRACTION) / (removed_weights.sum() + 1))
    weights = design.response.weights * leverage_weights
    weights[indices] += design.response.weights[indices] * removed_weights * inlier_probabilities
    return weights


def fit_pilots(
    design: Design, likelihoods: Sequence[Likelihood], strategies: Collection[str]
) -> tuple[list[LinearFit], LeverageModel]:
    """Return one pilot fit for each likelihood, best first, and the leverage model.

    The search restarts whenever a newly relevant column reveals further high-leverage rows.
    """
    leverage_model = LeverageModel()
    leverage_weights = leverage_model.compute_weights(design)
    monitored_columns = np.empty(0, dtype=np.intp)
    fits: list[LinearFit] = []
    asymmetries = leverage.compute_tail_asymmetry(design.columns) * design.is_nonbinary
    asymmetric_columns = _find_largest_above(asymmetries, _MIN_TAIL_ASYMMETRY, _MAX_ASYMMETRIC_COLUMN_COUNT)
    for _ in range(_MAX_LEVERAGE_ITERATIONS):
        rows = WeightedDesign(design, design.response.weights * leverage_weights)
        search = SupportSearch(rows, strategies, DEFAULT_PENALTY)
        fits = [_fit_multistart(search, likelihood, fit) for likelihood, fit in zip_longest(likelihoods, fits)]
        outlier_columns = _find_outlier_columns(design, max(fits, key=search.compute_score))
        relevant_columns = np.concatenate([asymmetric_columns, outlier_columns, *(fit.support for fit in fits)])
        new_columns = np.setdiff1d(relevant_columns[design.is_nonbinary[relevant_columns]], monitored_columns)
        if not len(new_columns):
            break
        monitored_columns = np.union1d(monitored_columns, new_columns)
        ellipsoid = RobustEllipsoid.from_columns(design.columns, monitored_columns)
        leverage_model = LeverageModel((*leverage_model.ellipsoids, ellipsoid))
        previous_weights, leverage_weights = leverage_weights, leverage_model.compute_weights(design)
        if np.min(leverage_weights / previous_weights) > _CONVERGED_WEIGHT_RATIO:
            break
    ranked_fits = sorted(fits, key=search.compute_score, reverse=True)
    return [_extend_to_leverage_rows(design, leverage_weights, fit) for fit in ranked_fits], leverage_model


def _find_largest_above(values: Floats, threshold: float, max_count: int) -> Indices:
    return np.argsort(-values, kind="stable")[: min(np.count_nonzero(values > threshold), max_count)]


def _find_outlier_columns(design: Design, fit: LinearFit) -> Indices:
    """Return the columns in which the rows with large residuals are jointly extreme, which a later fit might select."""
    predictor = combine_columns(design.columns, fit.support, fit.coefficients)
    absolute_residuals = np.abs(fit.likelihood.saturated_predictor - predictor)
    is_large = absolute_residuals > _LARGE_RESIDUAL_RATIO * np.median(absolute_residuals)
    offsets = np.abs(design.columns @ is_large) * design.is_nonbinary / max(is_large.sum(), 2)
    return _find_largest_above(offsets, _MIN_OUTLIER_OFFSET, _MAX_OFFSET_COLUMN_COUNT)


def _fit_multistart(search: SupportSearch, likelihood: Likelihood, previous_fit: LinearFit | None) -> LinearFit:
    """Return the best local search from the null model, from a narrower one with more outliers, and `previous_fit`."""
    null_fit = fit_null_model(search, likelihood)
    fits = [search.run_local_search(null_fit)]
    divisor = _NARROW_SCALE_DIVISOR if isinstance(likelihood, AdditiveLikelihood) else _NARROW_DISPERSION_DIVISOR
    narrow_start = replace(
        null_fit, scale=null_fit.scale / divisor, contamination_fraction=INITIAL_CONTAMINATION_RANGE[1]
    )
    for start in (narrow_start, previous_fit):
        if start is None:
            continue
        uncached_search = replace(search, fit_cache={})
        initial_fit = uncached_search.fit_support(start)
        if abs(initial_fit.log_likelihood - null_fit.log_likelihood) > _DISTINCT_START_TOLERANCE:
            fits.append(uncached_search.run_local_search(initial_fit))
    return max(fits, key=search.compute_score)


def _extend_to_leverage_rows(design: Design, leverage_weights: Floats, fit: LinearFit) -> LinearFit:
    """Return `fit`, or a fit that explains more high-leverage rows at little loss on the other rows.

    High-leverage rows that deviate from `fit` may be a separate group, or may reveal a slope that the range of the
    other rows is too short to identify.
    """
    search = SupportSearch(WeightedDesign(design, np.array(design.response.weights)), (), DEFAULT_PENALTY)
    downweighted_rows = WeightedDesign(design, design.response.weights * leverage_weights)
    weights = restore_consistent_rows(design, leverage_weights, fit)
    for _ in range(_MAX_EXTENSION_ITERATIONS):
        if weights.sum() > search.rows.total_weight - _MIN_RESTORED_WEIGHT:
            break
        evaluation = FitEvaluation.from_fit(WeightedDesign(design, weights), fit)
        quadratic = QuadraticApproximation.from_evaluation(search.rows, fit, evaluation).include_outliers(evaluation)
        statistics = ScoreStatistics.from_approximation(quadratic)
        log_likelihood = compute_log_likelihood(downweighted_rows, fit)
        newton_step = statistics.covariance @ quadratic.build_normal_equations(fit.support)[1]
        starts = [(replace(fit, coefficients=fit.coefficients + newton_step), 0.0)]
        gains = statistics.gains
        if gains.any() and search.count_selected_columns(fit) + 1 < len(search.complexities):
            # If many columns could explain these rows, one of them will fit the other rows by chance.
            column = int(np.argmax(gains))
            multiplicity_penalty = 2 * np.log(np.sum(gains > gains.max() / 2)) * design.is_nonbinary[column]
            starts.append((statistics.build_neighbor(fit, added_column=column), multiplicity_penalty))
        max_loss = _MAX_BASE_LOSS + len(fit.support) * _MAX_LOSS_PER_COLUMN
        for start, multiplicity_penalty in starts:
            trial = maximize_likelihood(search.rows, start)
            loss = log_likelihood - compute_log_likelihood(downweighted_rows, trial) + multiplicity_penalty
            trial_weights = restore_consistent_rows(design, leverage_weights, trial)
            if trial_weights.sum() > weights.sum() + _MIN_RESTORED_WEIGHT and loss < max_loss:
                fit, weights = trial, trial_weights
                break
        else:
            break
    return fit
