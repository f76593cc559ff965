"""Observed responses, with a cache of the log-density terms that do not depend on any parameter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from rhofit.utils.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class ObservedResponse:
    """Reuse one instance across the iterations of a solver, so that each cached term is computed once."""

    values: Floats
    exposure: Any = 1.0  # a number or one for each value; the number of trials if the family `has_trials`

    @cached_property
    def log_values(self) -> Floats:
        return np.log(self.values)

    @cached_property
    def log_factorials(self) -> Floats:
        return special.gammaln(self.values + 1)

    @cached_property
    def failures(self) -> Floats:
        return self.exposure - self.values

    @cached_property
    def log_binomial_coefficients(self) -> Floats:
        return -special.betaln(self.values + 1, self.failures + 1) - np.log1p(self.exposure)

    @cached_property
    def unique_values(self) -> tuple[Floats, Indices]:
        """The sorted distinct values, and the index of each value among them."""
        return np.unique(self.values, return_inverse=True)
