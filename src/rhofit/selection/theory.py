"""The constants of Baraud's (2011) theorems, with the errata applied, and the resulting penalty and risk bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.statistic import StatisticScale
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import SQUARE_SAFE_TINY

_MAX_Z = 1 - 1 / math.sqrt(2)  # the constants of Theorem 1 require κ = z + 1/√2 < 1
_INVERSE_ERROR_PROBABILITY = 20  # 1 / (1 − 0.95), for a bound that holds with probability 95%


@dataclass(frozen=True)
class Theory:
    """The penalty of Baraud's (2011) theorems, as a value of `penalty=`.

    The summary of a fit with this penalty states the risk bound that holds, and its conditions.
    `penalty="theory"` is equivalent to `penalty=Theory()`.

    Parameters
    ----------
    z : float, default 0.1
        The free parameter of the theorems, strictly between 0 and 1 − 1/√2. It trades the size of the penalty
        against the constants of the bound.

    Raises
    ------
    ValueError
        If `z` is outside that interval.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> from scipy import stats
    >>> x = np.random.default_rng(0).normal(size=200)
    >>> candidates = {"centered": stats.norm(0, 1), "shifted": stats.norm(2, 1)}
    >>> rf.select(candidates, x, penalty=rf.Theory(z=0.2)).selected
    'centered'
    """

    z: float = 0.1

    def __post_init__(self) -> None:
        if not 0 < self.z < _MAX_Z:
            raise ValueError(f"z must lie strictly between 0 and 1 − 1/√2 = {_MAX_Z:.4f}; found {self.z}")

    @property
    def constants(self) -> tuple[float, float]:
        """The constants C₁ and C₂ of Theorem 1."""
        kappa = self.z + 1 / math.sqrt(2)
        a = math.sqrt((1 + kappa) / (1 - kappa))
        root = math.sqrt(1 - kappa**2)
        return (2 + a) * max(2 + a, 2 / root + 1 / (self.z * (1 + a))), self.z * (2 + a) / root

    def compute_tau(self, a: float, c: float) -> float:
        """Return τ for points and nets, from the constants `a` and `c` of Assumption 2."""
        return 4 * (2 + c * self.z) / (a * self.z**2)

    def compute_penalties(self, candidates: Sequence[Candidate[Any]], scale: StatisticScale) -> Floats:
        """Return pen = zτ(d + Δ), where d is 0 for a point, 4η² for a net and δD for a histogram."""
        massiveness, complexities = (
            np.array([candidate.penalty_counts.get(item, 0) for candidate in candidates], dtype=float)
            for item in (PenaltyItem.MASSIVENESS, PenaltyItem.COMPLEXITY)
        )
        if np.any(complexities < 1):
            raise ValueError(f"the theorems require complexities of at least 1; found {complexities.min():g}")
        return self.z * scale.tau * (massiveness + complexities)

    def format_direct_bound(self, tau: float, weight_sum: float, condition: str) -> str:
        """Return the note that states the bound of Theorem 1 at the 95% level, which holds under `condition`.

        `weight_sum` is Σ, the sum of exp(−Δ) over all models.
        """
        c1, c2 = self.constants
        xi = max(math.log(_INVERSE_ERROR_PROBABILITY * max(weight_sum, SQUARE_SAFE_TINY) ** 2), 0.0)
        return (
            f"Theorem 1 (z = {self.z:g}, τ = {tau:.4g}, Σ ≤ {weight_sum:.3g}): with probability at least 95%, "
            f"H²(truth, winner) ≤ {c1:.4g} × min[H²(truth, candidate) + penalty] + {c2 * tau * xi:.4g}. "
            f"The bound holds {condition}."
        )

    def format_risk_bound(self, theorem: int, tau: float, weight_sum: float, penalty_term: str, condition: str) -> str:
        """Return the note that states the bound of `theorem` on the expected H², which holds under `condition`.

        `weight_sum` is Σ, and `penalty_term` is the text that is added to H² inside the minimum.
        """
        return (
            f"Theorem {theorem} (z = {self.z:g}, τ = {tau:.4g}, Σ ≤ {weight_sum:.3g}): E H²(truth, winner) ≤ "
            f"C × (E min[H²(truth, candidate) + {penalty_term}] + {tau * max(weight_sum**2, 1):.4g}), "
            f"with a constant C that the paper does not give. The bound holds {condition}."
        )
