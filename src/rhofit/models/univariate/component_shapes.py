"""The unnormalized log-densities of mixture components, and their derivatives.

A component's expected count in a cell is exp(log-amplitude + shape(z) + log-width) / scale, where
z = (coordinate − location) / scale. The amplitude is fitted, so no shape needs its normalizing constant.
"""

import math

from rhofit.utils.arrays import Floats
from rhofit.utils.compiled import compile_inline, compute_fast_exp, compute_fast_log
from rhofit.utils.epsilons import TIGHT_TOLERANCE

NORMAL, LOGISTIC, LAPLACE, STUDENT, GUMBEL, GAMMA, LOG_LINEAR, BETA, SYMMETRIC_BETA, SHIFTED_GAMMA, VON_MISES = range(
    11
)

# The indices of the parameters of a component.
LOG_AMPLITUDE, LOCATION, LOG_SCALE, SHAPE_PARAMETER = range(4)

# All of these are set by hand.
_LAPLACE_SMOOTHING = 1e-3  # Added to |z| in the derivative, which is discontinuous at 0.
_MIN_SLOPE_DIVISOR = 0.01  # Bounds the derivative near the boundary of a bounded support.
_EXCLUDED_LOG_DENSITY = -1e4  # Outside a bounded support.
_MIN_LOG_MEAN = -200  # A smaller expected count is 0.


@compile_inline
def evaluate_component(shape: int, parameters: Floats, coordinates: Floats, log_widths: Floats, output: Floats) -> None:
    """Write the expected counts to `output[0]`, and their derivative in `parameters[k]` to `output[k]` for k ≥ 1.

    The rows of `output` first hold the log-densities, their slopes in z, z, and their shape derivatives.
    """
    log_amplitude, location = parameters[LOG_AMPLITUDE], parameters[LOCATION]
    log_scale, shape_parameter = parameters[LOG_SCALE], parameters[SHAPE_PARAMETER]
    inverse_scale = compute_fast_exp(-log_scale)
    log_densities, slopes, scale_derivatives, shape_derivatives = output[0], output[1], output[2], output[3]
    z = scale_derivatives
    for i in range(len(coordinates)):
        z[i] = (coordinates[i] - location) * inverse_scale
    if shape == NORMAL:
        for i in range(len(z)):
            log_densities[i], slopes[i] = -0.5 * z[i] * z[i], -z[i]
    elif shape == LOGISTIC:
        for i in range(len(z)):
            odds = compute_fast_exp(-abs(z[i]))
            log_densities[i], slopes[i] = (
                -abs(z[i]) - 2 * compute_fast_log(1 + odds),
                math.copysign((1 - odds) / (1 + odds), -z[i]),
            )
    elif shape == LAPLACE:
        for i in range(len(z)):
            log_densities[i], slopes[i] = -abs(z[i]), -z[i] / (abs(z[i]) + _LAPLACE_SMOOTHING)
    elif shape == STUDENT:
        degrees_of_freedom = compute_fast_exp(shape_parameter)
        for i in range(len(z)):
            log_base = compute_fast_log(1 + z[i] * z[i] / degrees_of_freedom)
            log_densities[i], slopes[i] = (
                -0.5 * (degrees_of_freedom + 1) * log_base,
                -(degrees_of_freedom + 1) * z[i] / (degrees_of_freedom + z[i] * z[i]),
            )
            shape_derivatives[i] = -0.5 * (degrees_of_freedom * log_base + slopes[i] * z[i])
    elif shape == GUMBEL:
        for i in range(len(z)):
            exponential = compute_fast_exp(z[i])
            log_densities[i], slopes[i] = z[i] - exponential, 1 - exponential
    elif shape == GAMMA:  # on a log axis; the gamma distribution's shape is 1/scale²
        for i in range(len(z)):
            exponential = compute_fast_exp(coordinates[i] - location)
            log_densities[i], slopes[i] = (
                (coordinates[i] - location + 1 - exponential) * inverse_scale * inverse_scale,
                (1 - exponential) * inverse_scale,
            )
    elif shape == LOG_LINEAR:  # the shape parameter is the slope
        for i in range(len(z)):
            log_densities[i], slopes[i], shape_derivatives[i] = shape_parameter * z[i], shape_parameter, z[i]
    elif shape == BETA:  # on a logit axis; the sum of the beta distribution's two parameters is 1/scale²
        mean = 1 / (1 + compute_fast_exp(-location))
        for i in range(len(z)):
            offset = coordinates[i] - location
            log_densities[i] = (
                (mean * offset - compute_fast_log(1 - mean + mean * compute_fast_exp(offset)))
                * inverse_scale
                * inverse_scale
            )
            slopes[i] = -mean * (1 - mean) * offset * inverse_scale
    elif shape == VON_MISES:  # on an angular axis; the concentration is 1/scale²
        for i in range(len(z)):
            log_densities[i] = (math.cos(coordinates[i] - location) - 1) * inverse_scale * inverse_scale
            slopes[i] = -math.sin(coordinates[i] - location) * inverse_scale
    elif shape == SYMMETRIC_BETA:  # (1 − z²/(2 power))^power
        power = compute_fast_exp(shape_parameter)
        for i in range(len(z)):
            base = max(1 - z[i] * z[i] / (2 * power), TIGHT_TOLERANCE)
            log_densities[i] = power * compute_fast_log(base) if base > TIGHT_TOLERANCE else _EXCLUDED_LOG_DENSITY
            slopes[i] = -z[i] / max(base, _MIN_SLOPE_DIVISOR)
            shape_derivatives[i] = power * compute_fast_log(base) - 0.5 * slopes[i] * z[i]
    else:  # SHIFTED_GAMMA: the location is the mode, and the shape parameter sets the skewness, of either sign
        for i in range(len(z)):
            base = max(1 + shape_parameter * z[i], TIGHT_TOLERANCE)
            log_density = (compute_fast_log(base) - shape_parameter * z[i]) / (shape_parameter * shape_parameter)
            log_densities[i], slopes[i] = (
                log_density if base > TIGHT_TOLERANCE else _EXCLUDED_LOG_DENSITY,
                -z[i] / max(base, _MIN_SLOPE_DIVISOR),
            )
            shape_derivatives[i] = (slopes[i] * z[i] - 2 * log_density) / shape_parameter
    has_concentration = shape in (GAMMA, BETA, VON_MISES)  # The log-density is then proportional to 1/scale².
    for i in range(len(z)):
        log_mean = log_amplitude - log_scale + log_densities[i] + log_widths[i]
        mean = compute_fast_exp(log_mean) if log_mean > _MIN_LOG_MEAN else 0.0
        scale_derivatives[i] = (
            mean * (-1 - (2 * log_densities[i] if has_concentration else slopes[i] * z[i])) if mean else 0.0
        )
        shape_derivatives[i] = mean * shape_derivatives[i] if mean else 0.0
        log_densities[i], slopes[i] = mean, -mean * slopes[i] * inverse_scale if mean else 0.0
