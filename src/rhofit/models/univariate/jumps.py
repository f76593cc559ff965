"""The score test that distinguishes the discontinuities among a histogram's breaks from steps along a slope."""

import math

import numpy as np

from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_kernel

# All of these are set by hand.
_MIN_Z_SCORE = 3.3
_SUPPRESSION_RADIUS = 4  # A break within this many cells of a stronger jump is dropped.
_WINDOW_RADII = (4, 8, 16, 32)  # In cells.


def find_significant_jumps(breaks: Indices, centers: Floats, counts: Floats, means: Floats) -> list[int]:
    """Return the `breaks` at which a step significantly improves the smooth `means`, strongest first.

    `breaks` are indices into the other three arrays.
    """
    z_scores = np.zeros(len(breaks))
    _compute_step_z_scores(breaks, centers, counts, means, z_scores)
    jumps: list[int] = []
    for k in np.argsort(-z_scores)[: np.count_nonzero(z_scores > _MIN_Z_SCORE)]:
        if all(abs(breaks[k] - jump) > _SUPPRESSION_RADIUS for jump in jumps):
            jumps.append(int(breaks[k]))
    return jumps


@compile_kernel
def _compute_step_z_scores(breaks: Indices, centers: Floats, counts: Floats, means: Floats, z_scores: Floats) -> None:
    """Write to `z_scores` the largest absolute score statistic, over the windows, for a step at each break.

    The intercept and the slope within the window are nuisance parameters.
    """
    for k, index in enumerate(breaks):
        for radius in _WINDOW_RADII:
            weight_sum = x_sum = x_square_sum = step_sum = step_x_sum = 0.0
            intercept_score = slope_score = step_score = 0.0
            for i in range(max(index - radius, 0), min(index + radius, len(counts))):
                x = centers[i] - centers[index]
                weight = 0.5 * (means[i] + counts[i])
                is_after_step = i >= index
                weight_sum += weight
                x_sum += weight * x
                x_square_sum += weight * x * x
                step_sum += is_after_step * weight
                step_x_sum += is_after_step * weight * x
                residual = counts[i] - means[i]
                intercept_score += residual
                slope_score += residual * x
                step_score += is_after_step * residual
            x_variance = x_square_sum - x_sum * x_sum / weight_sum
            covariance = step_x_sum - step_sum * x_sum / weight_sum
            efficient_score = (
                step_score
                - step_sum / weight_sum * intercept_score
                - covariance / x_variance * (slope_score - x_sum / weight_sum * intercept_score)
            )
            score_variance = step_sum - step_sum * step_sum / weight_sum - covariance * covariance / x_variance
            if score_variance > 0:
                z_scores[k] = max(z_scores[k], abs(efficient_score) / math.sqrt(score_variance))
