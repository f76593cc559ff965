"""Poisson and quasi-Poisson counts."""

from typing import Any

import numpy as np
from scipy import special
lazy from scipy import stats

from rhofit.families.base import Family
from rhofit.families.negative_binomial import NEGATIVE_BINOMIAL
from rhofit.families.observed import ObservedResponse
from rhofit.families.quasi import QuasiFamily
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import SQUARE_SAFE_TINY


class Poisson(Family):
    """The variance is the mean. The dispersion is ignored."""

    name, label = "poisson", "Poisson"
    is_discrete = True
    has_dispersion_parameter = False
    has_risk_bound = True
    needs_pilot_fit = False

    def compute_log_density(self, response: ObservedResponse, mean: Floats, dispersion: float) -> Floats:
        return response.values * np.log(mean) - mean - response.log_factorials

    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        return mean

    def build_distribution(self, mean: Any, exposure: Any, dispersion: Any) -> Any:
        return stats.poisson(mean)

    def compute_cdf(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        return special.gammaincc(response.values + 1, mean)

    def compute_upper_tail(self, response: ObservedResponse, mean: Floats, dispersion: Any) -> Floats:
        return special.gammainc(response.values + SQUARE_SAFE_TINY, mean)

    def get_quasi_family(self) -> Family:
        return QUASI_POISSON

    def get_pilot_family(self, exposure: Floats) -> Family:
        return NEGATIVE_BINOMIAL


class QuasiPoisson(QuasiFamily, Poisson):
    """The variance is dispersion × mean."""

    def compute_variance(self, mean: Floats, exposure: Any, dispersion: Any) -> Floats:
        return dispersion * mean

    def get_base_family(self) -> Family:
        return POISSON


POISSON, QUASI_POISSON = Poisson(), QuasiPoisson()
