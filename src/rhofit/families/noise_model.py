"""A family together with its dispersion."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rhofit.families.base import Family
from rhofit.families.observed import ObservedResponse
from rhofit.utils.arrays import Floats, Mask

# These are set by hand.
_MIN_RESIDUAL_FRACTION = 0.2


@dataclass(frozen=True)
class NoiseModel:
    """The distribution of responses about their means. Every `mean` includes the exposure."""

    family: Family
    dispersion: Any = 1.0  # a number, or one for each response

    @property
    def is_dispersion_estimated(self) -> bool:
        return self.family.has_dispersion_parameter or self.dispersion > 1

    def select_rows(self, mask: Mask) -> NoiseModel:
        return replace(self, dispersion=self.dispersion[mask]) if np.ndim(self.dispersion) else self

    def compute_variance(self, mean: Floats, exposure: Floats) -> Floats:
        return self.family.compute_variance(mean, exposure, self.dispersion)

    def compute_tail_probability(self, y: Floats, mean: Floats, exposure: Floats) -> Floats:
        return self.family.compute_tail_probability(ObservedResponse(y, exposure), mean, self.dispersion)

    def refit_dispersion(
        self, y: Floats, mean: Floats, exposure: Floats, residual_fraction: float, relative_dispersion: Any = 1.0
    ) -> NoiseModel:
        """Return a copy with Pearson's estimate of the dispersion.

        `residual_fraction` is 1 − parameter count / row count. `relative_dispersion` is each row's dispersion over
        the estimated one.
        """
        variance_ratio = max(residual_fraction, _MIN_RESIDUAL_FRACTION) * relative_dispersion
        response = ObservedResponse(y, exposure)
        return replace(
            self, dispersion=self.family.estimate_dispersion(response, mean, variance_ratio, self.dispersion)
        )
