"""Quantiles of a new response whose mean is an estimate with a standard error."""

from typing import Any

import numpy as np
from scipy import special

from rhofit.utils.arrays import ArrayFunction, Floats

_MAX_REFINEMENT_STEPS = 4  # set by hand
_MIN_TAIL_PROBABILITY = 1e-16  # about the spacing of float64 below 1; keeps a normal score finite
_MIN_EXCESS_VARIANCE_RATIO = 1e-7  # the floor on variance / mean − 1, which keeps a negative binomial's size finite


def compute_additive_quantile(
    probability: float, mean: Floats, mean_error: Any, quantile_at_score: ArrayFunction
) -> Floats:
    """Return the quantile of `mean` plus noise, with `mean_error` added in quadrature to its distance from the median.

    `quantile_at_score` maps a normal score to the quantile of the noise.
    """
    score = special.ndtri(min(max(probability, _MIN_TAIL_PROBABILITY), 1 - _MIN_TAIL_PROBABILITY))
    median, quantile = quantile_at_score(np.array(0.0)), quantile_at_score(score)
    return mean + median + np.copysign(np.hypot(quantile - median, score * mean_error), score)


def compute_moment_matched_quantile(
    probability: float, mean: Floats, relative_variance: Floats, is_discrete: bool
) -> Floats:
    """Return the quantile of the gamma, or if `is_discrete` the negative binomial, with these two moments.

    `relative_variance` is variance / mean².
    """
    shape = 1 / np.minimum(relative_variance, 1e100)
    gamma_quantile = special.gammaincinv(shape, probability) * mean / shape
    if not is_discrete:
        return gamma_quantile
    size = 1 / np.maximum(1 / shape - 1 / mean, _MIN_EXCESS_VARIANCE_RATIO / mean)
    return refine_integer_quantile(gamma_quantile, probability, lambda k: compute_negative_binomial_cdf(k, mean, size))


def compute_negative_binomial_cdf(counts: Floats, mean: Floats, size: Any) -> Floats:
    return special.betainc(size, counts + 1, size / (size + mean))


def refine_integer_quantile(initial_quantile: Floats, probability: float, cdf: ArrayFunction) -> Floats:
    """Step from `initial_quantile` toward the smallest count whose `cdf` reaches `probability`.

    The number of steps is bounded, whereas SciPy's own search can hang.
    """
    counts = np.round(initial_quantile)
    for _ in range(_MAX_REFINEMENT_STEPS):
        steps = 1.0 * (cdf(counts) < probability) - ((counts > 0) & (cdf(np.maximum(counts - 1, 0)) >= probability))
        counts = counts + steps
        if not steps.any():
            break
    return counts
