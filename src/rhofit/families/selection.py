"""The families that compete for a response, and the tournament among them."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from rhofit.families.base import MIN_MEAN, Family
from rhofit.families.gamma import GAMMA
from rhofit.families.gaussian import GAUSSIAN
from rhofit.families.negative_binomial import NEGATIVE_BINOMIAL
from rhofit.families.noise_model import NoiseModel
from rhofit.families.observed import ObservedResponse
from rhofit.families.poisson import POISSON
from rhofit.selection.candidate import Candidate, PenaltyCounts, PenaltyItem
from rhofit.selection.penalties import DEFAULT_PENALTY
from rhofit.selection.select import Comparison, select_candidate
from rhofit.selection.statistic import StatisticScale, TanhComparison
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import TINY


def is_count_data(y: Floats) -> bool:
    """Return whether `y` holds nonnegative integers below 2⁵³, beyond which every float is an integer."""
    return bool(y.min() >= 0 and y.max() < 2**53 and np.array_equal(y, np.floor(y)))


def list_competing_families(requested_family: Family | None, y: Floats) -> list[Family]:
    """Return the families among which `smooth` and `regress` select, the simplest first.

    If `requested_family` is None, they are those whose support holds `y`, except the binomial. Poisson counts may be
    overdispersed, so the negative binomial competes with a requested Poisson.
    """
    if requested_family == POISSON:
        return [POISSON, NEGATIVE_BINOMIAL]
    if requested_family is not None:
        return [requested_family]
    if is_count_data(y):
        return [POISSON, NEGATIVE_BINOMIAL, GAUSSIAN]
    return [GAMMA, GAUSSIAN] if y.min() > 0 else [GAUSSIAN]


def select_family(noise_models: Sequence[NoiseModel], y: Floats, means: Floats) -> NoiseModel:
    """Return the noise model that the tournament selects for `y` about the fitted `means`.

    If the first family is discrete, the normal distribution is compared by its masses on the integers.
    """
    means = np.maximum(means, MIN_MEAN)
    is_discrete = noise_models[0].family.is_discrete
    response = ObservedResponse(y)

    def compare_noise_models(competing_models: Sequence[NoiseModel]) -> Comparison:
        log_densities = [
            _compute_normal_log_masses(y - means, model.dispersion)
            if is_discrete and model.family.is_additive
            else model.family.compute_log_density(response, means, model.dispersion)
            for model in competing_models
        ]
        return Comparison(TanhComparison(np.array(log_densities), np.ones(len(y))), StatisticScale(len(y)))

    candidates = [
        Candidate(model.family.label, model, penalty_counts=_count_penalty_items(model.family, is_discrete))
        for model in noise_models
    ]
    return select_candidate(candidates, compare_noise_models, DEFAULT_PENALTY).selected.fit


def _count_penalty_items(family: Family, is_count_data: bool) -> PenaltyCounts:
    """Prefer a count family for counts, and the normal distribution for other values."""
    if family.is_additive:
        return {PenaltyItem.PARAMETER: 2 * is_count_data}
    return {PenaltyItem.PARAMETER: family.is_overdispersed} if family.is_discrete else {PenaltyItem.COMPLEXITY: 1}


def _compute_normal_log_masses(residuals: Floats, variance: float) -> Floats:
    """Return the log-probability of each residual ± 0.5, evaluated in the lower tail to avoid cancellation."""
    standard_deviation = max(variance, TINY) ** 0.5
    lower_cdf, upper_cdf = (special.ndtr((offset - np.abs(residuals)) / standard_deviation) for offset in (-0.5, 0.5))
    return np.log(np.maximum(upper_cdf - lower_cdf, TINY))
