"""Poisson regression on a small dense design, by Fisher scoring (IRLS).

A design has one row for each basis function and one column for each count. It may be rank-deficient.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg import lapack

from rhofit.families.links import LOG, SQRT, Link
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import SQUARE_SAFE_TINY

_MIN_MEAN = SQUARE_SAFE_TINY  # keeps logarithms finite
_MIN_SINGULAR_VALUE = 1e-15  # relative to the largest, as in np.linalg.pinv


@dataclass(frozen=True)
class Damping:
    """Limits on a scoring step, for designs whose maximum likelihood estimate may be infinite."""

    ridge: float  # added to the diagonal of the information matrix, relative to its first entry
    max_increase: float  # the full step is scaled so that no predictor increases by more
    max_decrease: float  # each predictor's decrease is clipped to this

    def compute_step(self, design: Floats, weights: Floats, residuals: Floats) -> Floats:
        """Return the change of the predictor in the ridge regression of the working `residuals` on `design`."""
        weighted_design = design * weights
        information = weighted_design @ design.T
        information.ravel()[:: len(design) + 1] += self.ridge * information[0, 0]
        _, _, coefficients, status = lapack.dgesv(information, weighted_design @ residuals)
        if status:
            raise np.linalg.LinAlgError(f"the information matrix is singular with ridge={self.ridge}")
        return coefficients @ design

    def limit_step(self, step: Floats) -> Floats:
        """Return `step` within `max_increase` and `max_decrease`."""
        increase = step.max()
        return np.maximum(
            step * (self.max_increase / increase) if increase > self.max_increase else step, -self.max_decrease
        )


# All of these are set by hand.
_LOG_DAMPING = Damping(ridge=1e-10, max_increase=2.0, max_decrease=50.0)
_MAX_LOG_LINEAR_ITERATIONS = 20
_LOG_LINEAR_TOLERANCE = 0.01


def fit_poisson_rates(
    design: Floats,
    counts: Floats,
    exposures: Floats,
    link: Link,
    *,
    initial_rate: float,
    min_rate: float | Floats,
    max_iterations: int,
    tolerance: float = 0.0,
    damping: Damping | None = None,
) -> Floats:
    """Return the rates of the model counts ~ Poisson(exposures × rates), with link(rates) in the span of `design`.

    Each iteration linearizes the model at the rates floored at `min_rate`; the returned rates are not floored.
    Without `damping` the predictor becomes the weighted projection of the working response on `design`, and with
    it the predictor moves by a limited step. The iteration ends early when the squared length of a step, in the
    metric of the Fisher information, is below `tolerance`.
    """
    observed_rates, min_predictor = counts / exposures, link.compute_predictor(min_rate)
    predictor, step = np.full(len(counts), link.compute_predictor(initial_rate)), None
    has_constant_weights = link == SQRT
    for iteration in range(max_iterations):
        floored_predictor = np.maximum(predictor, min_predictor)
        rates = link.compute_mean(floored_predictor)
        slopes = rates if link.is_multiplicative else link.compute_mean_derivative(floored_predictor)
        needs_weight_update = iteration == 0 or not has_constant_weights
        if needs_weight_update:
            weights = exposures * (rates if link.is_multiplicative else slopes * slopes / rates)
        if step is not None and weights @ np.square(step) < tolerance:
            break
        residuals = (observed_rates - rates) / slopes
        if damping:
            step = damping.compute_step(design, weights, residuals)
            predictor = floored_predictor + damping.limit_step(step)
        else:
            if needs_weight_update:
                pseudoinverse = _compute_pseudoinverse(design, weights)
            previous_predictor, predictor = predictor, pseudoinverse @ (floored_predictor + residuals) @ design
            step = predictor - previous_predictor if tolerance else None
    return link.compute_mean(predictor)


def fit_log_linear_means(design: Floats, counts: Floats, base_means: Floats) -> Floats:
    """Return the positive Poisson means `base_means` × exp(coefficients @ `design`) that fit `counts`."""
    factors = fit_poisson_rates(
        design,
        counts,
        base_means,
        LOG,
        initial_rate=1.0,
        min_rate=_MIN_MEAN / base_means,
        max_iterations=_MAX_LOG_LINEAR_ITERATIONS,
        tolerance=_LOG_LINEAR_TOLERANCE,
        damping=_LOG_DAMPING,
    )
    return np.maximum(base_means * factors, _MIN_MEAN)


def compute_relative_log_likelihood(counts: Floats, means: Floats, mean_offset: float = 0.0) -> float:
    """Return the Poisson log-likelihood of `means` minus that of the saturated model.

    `mean_offset` is added inside the logarithm, to bound the loss at a mean of 0.
    """
    return float(counts @ np.log((means + mean_offset) / np.maximum(counts, _MIN_MEAN)) + counts.sum() - means.sum())


def _compute_pseudoinverse(design: Floats, weights: Floats) -> Floats:
    """Return the matrix that maps a response to its minimum-norm weighted least-squares coefficients."""
    root_weights = np.sqrt(weights)
    left, singular_values, right, status = lapack.dgesdd((design * root_weights).T, full_matrices=False)
    if status:
        raise np.linalg.LinAlgError(f"the SVD of the weighted design failed with LAPACK status {status}")
    rank = np.count_nonzero(singular_values > _MIN_SINGULAR_VALUE * singular_values[0])
    return (right[:rank].T / singular_values[:rank]) @ left[:, :rank].T * root_weights
