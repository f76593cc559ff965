"""The gross errors of a regression, judged by the robust fit. All other rows are data, and count towards the mean."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from rhofit.data.response import Response
from rhofit.estimation.extreme_predictors import (
    MIN_RECURRENCE_COUNT,
    find_rows_at_levels,
    find_rows_beyond_column_gap,
    find_singled_out_rows,
)
from rhofit.families.additive_likelihood import MIN_ATOM_FRACTION, RESOLUTION_TOLERANCE, AdditiveLikelihood
from rhofit.families.likelihood import Likelihood
from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign
from rhofit.numerics.resolution import detect_resolution
from rhofit.preprocessing.gross_errors import find_missing_value_codes, find_rows_beyond_gap
from rhofit.utils.arrays import Floats, Mask
from rhofit.utils.epsilons import LOOSE_TOLERANCE, ROUNDING_TOLERANCE

_FAMILYWISE_ERROR_RATE = 0.05  # the conventional level, at which a gross error must be improbable under the fit
_MIN_CONTRADICTION_Z_SCORE = 2.5  # Rousseeuw and van Zomeren's (1990) cutoff for a bad leverage point
_MAX_UNRELATED_CORRELATION = 0.4  # of the responses of high-leverage rows with their predictions; set by hand
_MAX_ERROR_FRACTION = 0.3  # a quarter of the rows, with a margin for sampling variation
_MIN_CORE_GAP_RATIO = 2  # of the smallest gross error to the largest other residual, in normal noise; set by hand
_MIN_CLUSTER_GAP_RATIO = 4  # the same ratio, for a cluster of rows under any noise; set by hand
_MIN_RELATIVE_SCALE = 1e-4  # of the residuals to the responses; less is rounding in an exact relation; set by hand
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2  # its multiples modulo 1 are evenly spread

_RESPONSE_REASON = "response separated from the others by a gap"
LEVERAGE_REASON = "predictors far from the other rows, which contradict the response"
_KNOWN_NOISE_REASON = "residual improbable under the given noise"


@dataclass(frozen=True)
class GrossErrors:
    mask: Mask
    reasons: Mapping[str, int] = frozendict()  # the row count for each reason

    def add_rows(self, mask: Mask, reason: str) -> GrossErrors:
        if not (row_count := int(np.count_nonzero(mask & ~self.mask))):
            return self
        return GrossErrors(
            self.mask | mask, frozendict(self.reasons) | {reason: self.reasons.get(reason, 0) + row_count}
        )


def find_coded_rows(response: Response, has_trials: bool) -> Mask:
    """Return the rows at a missing-value code. A number of successes is bounded by its trials, and is never one."""
    return np.zeros(len(response.y), dtype=bool) if has_trials else find_missing_value_codes(response.y)


def find_gross_errors(
    rows: WeightedDesign, fit: LinearFit, evaluation: FitEvaluation, is_isolated: Mask
) -> GrossErrors:
    """Return the missing-value codes, and the rows that the robust `fit` separates from the others.

    `is_isolated` is the output of `find_isolated_rows`.
    """
    design, response, likelihood = rows.design, rows.design.response, fit.likelihood
    is_code = find_coded_rows(response, likelihood.family.has_trials)
    masks = {f"missing-value code {code:.15g}": response.y == code for code in np.unique(response.y[is_code])}
    if isinstance(likelihood, AdditiveLikelihood) and likelihood.fixed_scale:
        # Most rows cannot be outliers. They keep their weight, so that the misfit of the given noise is reported.
        is_improbable = evaluation.inlier_weights < response.weights / 2
        masks[_KNOWN_NOISE_REASON] = is_improbable & ~is_code & (evaluation.outlier_weight < rows.total_weight / 2)
    else:
        predictor, is_downweighted = evaluation.predictor, (rows.weights < response.weights / 2) & ~is_code
        is_downweighted &= ~find_rows_at_levels(design, is_downweighted)
        is_inlier = ~(is_code | is_isolated | is_downweighted)
        is_contradicted = find_contradicted_rows(fit, predictor, is_isolated & ~is_code, is_inlier)
        is_contradicted |= _find_unrelated_rows(fit, predictor, is_downweighted, is_inlier)
        is_far = _find_far_responses(fit, predictor, ~is_code & ~is_contradicted)
        is_contradicted |= find_rows_beyond_column_gap(design, is_far & is_downweighted)
        if np.any(is_far & is_downweighted):  # the residuals of a curve would lead up to these rows
            magnitudes = np.abs(_compute_residuals(fit, predictor, is_inlier))
            max_magnitude = magnitudes[~(is_far | is_contradicted | is_code)].max(initial=0)
            if magnitudes[is_far].min() > _MIN_CLUSTER_GAP_RATIO * max_magnitude:
                is_contradicted |= is_far & is_downweighted
        is_error = is_far | is_contradicted
        if is_error.any():
            is_error &= ~_find_capped_rows(likelihood, is_far, ~is_error & ~is_code)
            is_error &= ~find_singled_out_rows(design, is_error, design.is_usable & ~design.is_nonbinary)
            # Far responses at one end of a numeric column, next to the other rows, show a curve that bends.
            is_error &= ~find_singled_out_rows(design, is_error & ~is_contradicted, design.is_nonbinary)
        masks[LEVERAGE_REASON], masks[_RESPONSE_REASON] = is_error & is_contradicted, is_error & ~is_contradicted
    errors = GrossErrors(np.zeros(len(is_code), dtype=bool))
    for reason, mask in masks.items():
        errors = errors.add_rows(mask, reason)
    return errors


def find_contradicted_rows(fit: LinearFit, predictor: Floats, is_isolated: Mask, is_inlier: Mask) -> Mask:
    """Return the isolated rows that deviate from `fit`, and that a constant predicts better than it does."""
    if not is_isolated.any():
        return is_isolated
    if fit.likelihood.family.has_trials:  # a rare outcome is far from its prediction without being improbable
        log_densities = fit.likelihood.compute_terms(predictor, fit.scale)[0]
        is_isolated = is_isolated & (log_densities < math.log(_FAMILYWISE_ERROR_RATE / len(predictor)))
    observed, predicted = _standardize_predictors(fit, predictor, is_inlier)
    return is_isolated & (np.abs(observed - predicted) > np.maximum(np.abs(observed), _MIN_CONTRADICTION_Z_SCORE))


def _find_unrelated_rows(fit: LinearFit, predictor: Floats, is_downweighted: Mask, is_inlier: Mask) -> Mask:
    """Return the downweighted rows that deviate from `fit`, if as a group they do not follow its trend."""
    if not is_downweighted.any() or _is_binary(fit.likelihood.response):
        return np.zeros(len(predictor), dtype=bool)
    observed, predicted = _standardize_predictors(fit, predictor, is_inlier)
    x, y = predicted[is_downweighted], observed[is_downweighted]
    is_clear = np.mean(x * x) > _MIN_CONTRADICTION_Z_SCORE**2
    is_unrelated = is_clear and x @ y < _MAX_UNRELATED_CORRELATION * np.linalg.norm(x) * np.linalg.norm(y)
    return is_downweighted & is_unrelated & (np.abs(observed - predicted) > _MIN_CONTRADICTION_Z_SCORE)


def _is_binary(response: Response) -> bool:
    return bool(np.all((response.y == 0) | (response.y == response.exposure)))


def _standardize_predictors(fit: LinearFit, predictor: Floats, is_inlier: Mask) -> tuple[Floats, Floats]:
    """Return the responses on the scale of the link, and `predictor`, in residual standard deviations from a center."""
    likelihood, observed = fit.likelihood, fit.likelihood.saturated_predictor
    if likelihood.family.is_discrete:  # a count at its bound agrees with every prediction beyond that bound
        y, is_below = likelihood.response.y, predictor < observed
        is_at_bound = np.where(is_below, y == 0, likelihood.family.has_trials & (y == likelihood.response.exposure))
        observed = np.where(is_at_bound, predictor, observed)
    center = np.median(predictor[is_inlier])
    residuals = (observed - predictor)[is_inlier]
    scale = max(np.std(residuals), ROUNDING_TOLERANCE)
    return (observed - np.mean(residuals) - center) / scale, (predictor - center) / scale


def _compute_residuals(fit: LinearFit, predictor: Floats, is_inlier: Mask) -> Floats:
    """Return additive residuals about their median, and deviance residuals for the other families."""
    likelihood = fit.likelihood
    if isinstance(likelihood, AdditiveLikelihood):
        residuals = likelihood.compute_residuals(predictor)
        return (residuals - np.median(residuals[is_inlier])).clip(-1e100, 1e100)
    saturated, fitted = (
        likelihood.compute_terms(eta, fit.scale)[0] for eta in (likelihood.saturated_predictor, predictor)
    )
    return np.copysign(np.sqrt(2 * (saturated - fitted).clip(0)), likelihood.saturated_predictor - predictor)


def _standardize_residuals(fit: LinearFit, residuals: Floats, is_inlier: Mask) -> Floats:
    """Divide `residuals` by their root mean square on the inliers, or by the least that the likelihood implies."""
    likelihood, min_scale = fit.likelihood, 1.0
    if isinstance(likelihood, AdditiveLikelihood):  # a sum of rounded terms misses its rounded total by a step or so
        y = likelihood.y[is_inlier]
        step = detect_resolution(np.diff(np.unique(y)), tolerance=RESOLUTION_TOLERANCE)
        min_scale = max(step / 2, _MIN_RELATIVE_SCALE * float(np.std(y)), likelihood.rounding_error)
    return residuals / max(math.sqrt(np.mean(np.square(residuals[is_inlier]))), min_scale)


def _find_far_responses(fit: LinearFit, predictor: Floats, is_eligible: Mask) -> Mask:
    """Return the eligible rows whose residual is improbable under `fit` and beyond a gap, on either side or both."""
    likelihood, y = fit.likelihood, fit.likelihood.response.y
    if _is_binary(likelihood.response):
        return np.zeros(len(y), dtype=bool)
    residuals = _compute_residuals(fit, predictor, is_eligible)
    if not isinstance(likelihood, AdditiveLikelihood):
        deviations = residuals * np.abs(residuals)  # the deviance has an exponential tail, as the gap test presumes
    elif likelihood.resolution < LOOSE_TOLERANCE * fit.scale:
        deviations = residuals
    else:  # spread rounded responses over their step, so that the step is no gap
        dither = np.empty(len(y))
        dither[np.argsort(residuals)] = np.arange(len(y)) * _GOLDEN_RATIO % 1 - 0.5
        deviations = residuals + dither * likelihood.resolution
    values, counts = np.unique(y, return_counts=True)
    is_at_atom = np.isin(y, values[counts >= MIN_ATOM_FRACTION * len(y)])  # an atom says nothing about the tail
    deviations = np.where(is_eligible & ~is_at_atom, deviations, 0)
    is_far = np.zeros(len(y), dtype=bool)
    for side in (deviations, -deviations, np.abs(deviations)):
        is_far |= find_rows_beyond_gap(side, _MAX_ERROR_FRACTION)
    if isinstance(likelihood, AdditiveLikelihood) and not is_at_atom.any():
        if likelihood.noise.has_normal_core:
            is_far |= _find_rows_beyond_ratio(np.abs(deviations), _MIN_CORE_GAP_RATIO)
        elif np.sum(is_cluster := _find_rows_beyond_ratio(np.abs(deviations), _MIN_CLUSTER_GAP_RATIO)) > 3:
            is_far |= is_cluster  # even the Cauchy has this gap below four rows with probability 0.5 %
    min_z_score = -special.ndtri(_FAMILYWISE_ERROR_RATE / 2 / len(y))
    if not isinstance(likelihood, AdditiveLikelihood):
        is_far |= _find_second_mode(np.sqrt(deviations.clip(0)), min_z_score, int(np.count_nonzero(deviations)))
    if not is_far.any():
        return is_far
    z_scores = _standardize_residuals(fit, residuals, is_eligible & ~is_far)
    return is_far & (np.abs(z_scores) > min_z_score)


def _find_rows_beyond_ratio(magnitudes: Floats, min_ratio: float) -> Mask:
    """Return the largest `magnitudes` if they exceed `min_ratio` times all others.

    A small sample cannot rule out a heavy tail in the gap test, whereas this ratio does not depend on its size.
    """
    points = np.sort(magnitudes[magnitudes > 0])[::-1]
    points = points[: int(_MAX_ERROR_FRACTION * len(points)) + 1]
    return magnitudes >= points[:-1][points[:-1] > min_ratio * points[1:]].min(initial=np.inf)


def _find_second_mode(z_scores: Floats, min_z_score: float, row_count: int) -> Mask:
    """Return the deviance residuals above `min_z_score` if most are over twice as large, which no tail with a mean is.

    Rows of different means blur the gap beneath gross errors, so this does not require it to be empty.
    """
    is_improbable = z_scores > min_z_score
    improbable_count, far_count = int(is_improbable.sum()), int(np.sum(z_scores > 2 * min_z_score))
    is_mode = far_count >= MIN_RECURRENCE_COUNT and improbable_count <= min(
        2 * far_count, _MAX_ERROR_FRACTION * row_count
    )
    return is_improbable & is_mode


def _find_capped_rows(likelihood: Likelihood, is_far: Mask, is_inlier: Mask) -> Mask:
    """Return the far rows up to a recurring bound of the responses, which is 0 or caps their tail.

    A light tail must reach its cap without a gap. A long one may fall short by the square of its maximum / its median.
    """
    y = likelihood.response.y
    has_long_tail = isinstance(likelihood, AdditiveLikelihood) and not likelihood.noise.has_normal_core
    is_capped = np.zeros(len(y), dtype=bool)
    center, values = np.median(y[is_inlier]), y[is_far | is_inlier]
    for sign, bound in ((-1, values.min()), (1, values.max())):
        if np.count_nonzero(is_far & (y == bound)) < MIN_RECURRENCE_COUNT:
            continue
        distance, deviations = sign * (bound - center), sign * (y[is_inlier] - center)
        tail = deviations[deviations > 0]
        if (
            bound == 0
            or not find_rows_beyond_gap(np.append(distance, deviations))[0]
            or (has_long_tail and distance / tail.max() < (tail.max() / np.median(tail)) ** 2)
        ):
            is_capped |= is_far & (sign * (y - center) > 0)
    return is_capped
