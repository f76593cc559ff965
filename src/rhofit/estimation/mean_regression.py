"""The baseline of `rf.regress`, which solves the family's estimating equations, and its comparison with a robust fit.

The baseline estimates the mean under any noise. A robust fit is more precise, but has the same slopes only if the
noise is identically distributed. So it is kept only where Hausman's test finds that the two agree.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np
from scipy import special

from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.families.likelihood import Likelihood
from rhofit.families.noise_tables import NORMAL_NOISE
from rhofit.models.regression import pilot
from rhofit.models.regression.likelihood_search import LikelihoodOptions, search_subsample
from rhofit.models.regression.score_statistics import QuadraticApproximation, ScoreStatistics
from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign
from rhofit.models.regression.support_search import SupportSearch
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TIGHT_TOLERANCE, TINY

HAUSMAN_SIGNIFICANCE_LEVEL = 0.002  # `benchmarks.calibrate_regress` measures its alternatives
_HETEROSCEDASTIC_HAUSMAN_LEVEL, _HETEROSCEDASTICITY_LEVEL = 0.1, 0.02  # their product is the level above
_NEGLIGIBLE_SQUARED_DISTANCE = 0.1  # between two fits, in squared standard errors; set by hand
_MAX_SYMMETRIC_Z_SCORE = 2  # of the mean residual; the conventional 5 % level
_MAX_TESTED_COLUMN_COUNT = 50  # of a dense fit; set by hand
_MAX_LEVEL_ITERATIONS = 30


def search_baseline(search: SupportSearch, likelihoods: Sequence[Likelihood], options: LikelihoodOptions) -> None:
    """Fill `search.fit_cache` with fits under normal noise or as `options` permit, from the pilots' `likelihoods`."""
    has_discrete_family = any(family.is_discrete for family in options.families)
    pilots = []
    for likelihood in likelihoods:
        if isinstance(likelihood, AdditiveLikelihood):
            if options.known_noise:
                likelihood = likelihood.fix_noise(*options.known_noise)
            else:
                likelihood = _build_least_squares_likelihood(likelihood, has_discrete_family)
            search.run_local_search(pilot.fit_null_model(search, likelihood))
        else:
            pilots.append(search.run_local_search(pilot.fit_null_model(search, likelihood)))
    if pilots:
        search_subsample(search, pilots, options)


def _build_least_squares_likelihood(likelihood: AdditiveLikelihood, keeps_resolution: bool) -> AdditiveLikelihood:
    """Return `likelihood` with normal noise. Ties bound its scale only where it competes with a discrete family."""
    resolution = likelihood.resolution if keeps_resolution else likelihood.rounding_error
    return replace(likelihood, noise=NORMAL_NOISE, table=NORMAL_NOISE.build_table(0.0), resolution=resolution)


class Agreement(Enum):
    """How a robust fit relates to the baseline on the same rows."""

    IDENTICAL = auto()  # it solves the baseline's equations, up to a fraction of a standard error
    SAME_SLOPES = auto()  # it has another noise distribution, and Hausman's test finds no difference
    SAME_CENTER = auto()  # as SAME_SLOPES, but the noise is symmetric and has no mean
    DIFFERENT = auto()


def compare_with_baseline(rows: WeightedDesign, fit: LinearFit, evaluation: FitEvaluation) -> Agreement:
    """Compare by the scores at `fit`. `rows` has the weights of the baseline, and `evaluation` those of `fit`."""
    likelihood, is_kept = fit.likelihood, rows.weights > 0
    _, scores, curvatures = evaluation.terms
    robust_scores = scores * evaluation.inlier_weights / np.where(is_kept, rows.weights, np.inf)
    if isinstance(likelihood, AdditiveLikelihood):
        if not likelihood.is_least_squares:
            return _run_hausman_test(rows, fit, likelihood, evaluation.predictor, robust_scores)
        if likelihood.is_scale_floored(fit.scale):
            return Agreement.DIFFERENT
        slopes = likelihood.compute_mean_slopes(evaluation.predictor) / fit.scale
        scores, curvatures = slopes * likelihood.compute_residuals(evaluation.predictor) / fit.scale, slopes**2
    differences = np.where(is_kept, scores - robust_scores, 0)
    quadratic = QuadraticApproximation(rows, fit, rows.weights, differences, curvatures)
    if quadratic.residual_sum_of_squares < _NEGLIGIBLE_SQUARED_DISTANCE:  # an upper bound on every score statistic
        return Agreement.IDENTICAL
    statistics = _compute_score_statistics(rows, fit, differences, curvatures)
    return Agreement.IDENTICAL if max(statistics) < _NEGLIGIBLE_SQUARED_DISTANCE else Agreement.DIFFERENT


def _run_hausman_test(
    rows: WeightedDesign, fit: LinearFit, likelihood: AdditiveLikelihood, predictor: Floats, robust_scores: Floats
) -> Agreement:
    """Test that no column predicts the difference between the influence of a row on least squares and on `fit`.

    The null hypothesis is identically distributed noise, so the differences have one variance.
    """
    design, weights, exposure = rows.design, rows.weights, likelihood.response.exposure
    slopes = likelihood.compute_mean_slopes(predictor)
    residuals = np.where(weights > 0, likelihood.compute_residuals(predictor), 0)
    differences = residuals - robust_scores * fit.scale**2 / likelihood.table.information / (slopes + TINY)
    if design.is_usable[0] and likelihood.has_additive_intercept:
        differences -= np.average(differences, weights=weights)  # `match_mean_level` sets the level
    p_value = _compute_p_value(rows, fit, differences, slopes)
    if not p_value > HAUSMAN_SIGNIFICANCE_LEVEL:
        return Agreement.DIFFERENT
    if p_value < _HETEROSCEDASTIC_HAUSMAN_LEVEL:  # weak evidence suffices if the noise is not identically distributed
        deviations = np.abs(residuals - np.median(residuals[weights > 0]))
        squared_ranks = np.square(np.searchsorted(np.sort(deviations), deviations) / len(deviations))  # Conover's test
        squared_ranks -= np.average(squared_ranks, weights=weights)
        if _compute_p_value(rows, fit, squared_ranks, np.ones(len(weights))) < _HETEROSCEDASTICITY_LEVEL:
            return Agreement.DIFFERENT
    is_centered = (weights @ residuals) ** 2 < _MAX_SYMMETRIC_Z_SCORE**2 * np.square(weights * residuals).sum()
    if is_centered and not likelihood.noise.has_mean:
        return Agreement.SAME_CENTER
    constant_residuals = likelihood.y - exposure * (weights @ likelihood.y) / (weights @ exposure)
    fit_variance, constant_variance = (
        np.cov(np.where(weights > 0, values, 0), aweights=weights, ddof=0) for values in (residuals, constant_residuals)
    )
    return Agreement.SAME_SLOPES if fit_variance <= constant_variance * (1 + TIGHT_TOLERANCE) else Agreement.DIFFERENT


def _compute_p_value(rows: WeightedDesign, fit: LinearFit, values: Floats, slopes: Floats) -> float:
    """Test that neither the support of `fit` nor any one other column, times `slopes`, predicts `values`."""
    design = rows.design
    values = values / math.sqrt(np.average(values**2, weights=rows.weights) + TINY)
    if len(fit.support) > _MAX_TESTED_COLUMN_COUNT and not fit.is_sparse:
        fit = replace(fit, support=np.array(design.forced_columns, dtype=np.intp))
    support_statistic, column_statistic = _compute_score_statistics(rows, fit, values * slopes, slopes**2)
    support_p_value = special.chdtrc(max(np.count_nonzero(fit.support), 1), support_statistic)
    return float(min(support_p_value, special.chdtrc(1, column_statistic) * max(len(design.free_columns), 1)))


def _compute_score_statistics(
    rows: WeightedDesign, fit: LinearFit, scores: Floats, curvatures: Floats
) -> tuple[float, float]:
    """Return the χ² statistic of `scores` for the support of `fit`, and the largest one for another column."""
    quadratic = QuadraticApproximation(rows, fit, rows.weights, scores, curvatures)
    statistics = ScoreStatistics.from_approximation(quadratic)
    gradient = quadratic.build_normal_equations(fit.support)[1]
    return float(gradient @ statistics.covariance @ gradient), 2 * float(statistics.gains.max())


def match_mean_level(rows: WeightedDesign, fit: LinearFit) -> LinearFit:
    """Return `fit` with the level at which its fitted values have the weighted mean of the responses."""
    likelihood, weights, exposure = fit.likelihood, rows.weights, rows.design.response.exposure
    if not rows.design.is_usable[0]:
        return fit
    is_kept, predictor, link = weights > 0, rows.compute_predictor(fit), likelihood.link
    if isinstance(likelihood, AdditiveLikelihood):
        if likelihood.has_additive_intercept and not likelihood.is_least_squares:
            # The noise takes the shift, since a peak or a boundary of its density must stay where it was fitted.
            noise_mean = float(weights @ likelihood.compute_residuals(predictor)) / rows.total_weight / fit.scale
            return replace(fit, likelihood=likelihood.replace_noise(likelihood.noise.replace_mean(noise_mean)))
        total = weights @ likelihood.y
    else:
        total = weights @ likelihood.response.y / likelihood.units.scale
        if not 0 < total < likelihood.family.mean_range[1] * (weights @ exposure) / likelihood.units.scale:
            return fit  # no finite intercept attains a bound of the mean
    predictor, row_weights = predictor[is_kept], (weights * exposure)[is_kept]
    shift = 0.0
    for _ in range(_MAX_LEVEL_ITERATIONS):
        means, slopes = link.compute_smoothed_mean(predictor + shift, not likelihood.family.is_additive)
        derivative = row_weights.sum() if slopes is None else row_weights @ slopes
        step = float((total - row_weights @ means) / (derivative + TINY))
        shift += step if slopes is None else min(max(step, -1), 1)
        if abs(step) < ROUNDING_TOLERANCE:
            break
    return replace(fit, coefficients=fit.coefficients + shift * (fit.support == 0))
