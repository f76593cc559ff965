"""The rows that a regression's fitted distribution makes improbable, for fits that exclude no row beforehand."""

import math

import numpy as np
from scipy import special

from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.families.noise_model import NoiseModel
from rhofit.inference.regression import CoefficientErrors
from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TIGHT_TOLERANCE

# The approximate probability of any reported outlier in an uncontaminated sample: the conventional 5% level.
OUTLIER_FAMILYWISE_ERROR_RATE = 0.05

# Without additive noise, a row is tested as an outlier only if its squared score divided by its curvature exceeds
# min(`_SCREENING_NUMERATOR` / scale, `_MAX_SCREENING_THRESHOLD`). Set by hand.
_SCREENING_NUMERATOR = 0.8
_MAX_SCREENING_THRESHOLD = 4

_NORMAL_QUARTILE = 0.6745  # the 0.75 quantile of the standard normal
_CLIPPING_THRESHOLD = 2.7  # in standard deviations; set by hand
_CLIPPED_NORMAL_STD = 0.97  # the standard deviation of the standard normal truncated to ±2.7
_CLIPPING_ITERATION_COUNT = 3  # set by hand
_MAX_RESOLUTION_TO_SCALE_RATIO = 2.5  # bounds the scale of rounded residuals from below; set by hand


def find_outliers(
    rows: WeightedDesign, fit: LinearFit, evaluation: FitEvaluation, errors: CoefficientErrors
) -> Indices:
    """Return the indices of the rows that a two-sided test with Bonferroni's correction rejects.

    The test allows for the standard error of each fitted value. With additive noise, its variance is added to that
    of the residual. Otherwise the fitted value is moved toward the response by up to one standard error.
    """
    likelihood, predictor = fit.likelihood, evaluation.predictor
    columns, response = rows.design.columns, rows.design.response
    tail_probability = OUTLIER_FAMILYWISE_ERROR_RATE / 2 / len(response.y)
    if isinstance(likelihood, AdditiveLikelihood):
        residuals = likelihood.compute_residuals(predictor)
        center, scale, inlier_count = _fit_clipped_normal(residuals, fit.dimension, likelihood.resolution)
        threshold = -special.stdtrit(max(inlier_count - fit.dimension, 1), tail_probability) * scale
        indices = np.flatnonzero(np.abs(residuals - center) > threshold)
        link_slopes = likelihood.link.compute_smoothed_mean(predictor[indices], False)[1]
        mean_slopes = response.exposure[indices] * (1 if link_slopes is None else link_slopes)
        mean_variances = errors.compute_predictor_variances(columns, indices) * np.square(mean_slopes)
        return indices[np.abs(residuals[indices] - center) > threshold * np.sqrt(1 + mean_variances / scale**2)]

    scores, curvatures = evaluation.terms[1], evaluation.terms[2]
    screening_threshold = min(_SCREENING_NUMERATOR / fit.scale, _MAX_SCREENING_THRESHOLD)
    indices = np.flatnonzero(np.square(scores) > screening_threshold * curvatures)
    predictor_errors = np.sqrt(errors.compute_predictor_variances(columns, indices))
    shifted_predictor = np.clip(
        likelihood.saturated_predictor[indices],
        predictor[indices] - predictor_errors,
        predictor[indices] + predictor_errors,
    )
    exposure = response.exposure[indices]
    means = likelihood.link.compute_smoothed_mean(shifted_predictor, True)[0] * likelihood.units.scale * exposure
    p_values = NoiseModel(likelihood.family, fit.scale).compute_tail_probability(response.y[indices], means, exposure)
    return indices[p_values < tail_probability]


def _fit_clipped_normal(residuals: Floats, dimension: float, resolution: float) -> tuple[float, float, int]:
    """Return the median of `residuals`, their standard deviation by sigma clipping, and the unclipped count.

    `dimension` is the number of fitted parameters, and `resolution` is the step to which the responses were rounded.
    """
    center = float(np.median(residuals))
    deviations = np.sort(np.abs(residuals - center))
    inlier_count = len(deviations)
    # A robust fit interpolates about `dimension` rows, so the median absolute deviation excludes that many.
    scale = deviations[min(int((inlier_count + dimension) / 2), inlier_count - 1)] / _NORMAL_QUARTILE
    for _ in range(_CLIPPING_ITERATION_COUNT):
        inlier_count = int(np.searchsorted(deviations, _CLIPPING_THRESHOLD * scale, side="right"))
        sum_of_squares = float(deviations[:inlier_count] @ deviations[:inlier_count])
        scale = math.sqrt(sum_of_squares / max(inlier_count - dimension, 1)) / _CLIPPED_NORMAL_STD
    return center, max(scale, resolution / _MAX_RESOLUTION_TO_SCALE_RATIO, TIGHT_TOLERANCE), inlier_count
