"""The standard units in which a regression holds its mean and its linear predictor."""

from dataclasses import dataclass

import numpy as np

from rhofit.data.response import Response
from rhofit.families.base import Family
from rhofit.families.gaussian import NORMAL_UPPER_QUARTILE
from rhofit.families.links import Link

# A winsorized mean caps the rates at this multiple of this quantile of the positive rates. Set by hand.
_CAP_FACTOR, _CAP_PROBABILITY = 3, 0.7


@dataclass(frozen=True)
class ResponseUnits:
    """A mean in the caller's units is `center` + `scale` × the mean in standard units."""

    center: float
    scale: float

    @classmethod
    def from_response(cls, response: Response, family: Family, link: Link, has_intercept: bool) -> ResponseUnits:
        """Use the median and the nonzero absolute deviations for an additive model, and else a winsorized mean.

        The units are the caller's if the model cannot absorb a factor on the mean, or no response is positive.
        """
        rates = response.y / response.exposure
        if family.is_additive and link.is_identity:
            center = float(np.median(rates)) * has_intercept
            deviations = np.abs(rates - center)
            if not deviations.any():
                return cls(center, abs(center) or 1)
            return cls(center, float(np.median(deviations[deviations > 0])) / NORMAL_UPPER_QUARTILE)
        if link.is_for_probabilities or (link.is_multiplicative and not has_intercept) or not np.any(rates > 0):
            return cls(0.0, 1.0)
        winsorized_rates = rates.clip(0, _CAP_FACTOR * np.quantile(rates[rates > 0], _CAP_PROBABILITY))
        return cls(0.0, float(np.average(winsorized_rates, weights=response.exposure)))

    def compute_predictor_scaling(self, link: Link) -> tuple[float, float]:
        """Return the (shift, factor) that convert a predictor to the caller's units."""
        return link.compute_predictor_scaling(self.center, self.scale)
