"""Penalty rules: the parsed forms of `penalty=`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Protocol

import numpy as np

from rhofit.selection.candidate import Candidate, PenaltyCounts, PenaltyItem
from rhofit.selection.coefficients import DENSITY_COEFFICIENTS, CoefficientTable, compute_cost
from rhofit.selection.statistic import StatisticScale
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats


class PenaltyRule(Protocol):
    """Implemented by `CalibratedPenalty`, `ExplicitPenalty` and `Theory`."""

    def compute_penalties(self, candidates: Sequence[Candidate[Any]], scale: StatisticScale) -> Floats:
        """Return the nonnegative penalty of each candidate, in the units of the statistic T."""


@dataclass(frozen=True)
class CalibratedPenalty:
    """The default penalty, times `multiplier`."""

    multiplier: float = 1.0
    coefficients: CoefficientTable = field(default_factory=lambda: DENSITY_COEFFICIENTS)

    def compute_cost(self, penalty_counts: PenaltyCounts, effective_sample_size: float) -> float:
        """Return the penalty of `penalty_counts`, on the log-likelihood scale."""
        default_cost = compute_cost(penalty_counts, effective_sample_size, self.coefficients)
        fixed_cost = penalty_counts.get(PenaltyItem.FIXED_COST, 0.0)
        return default_cost + (self.multiplier - 1) * (default_cost - fixed_cost)

    def compute_penalties(self, candidates: Sequence[Candidate[Any]], scale: StatisticScale) -> Floats:
        """Return the penalties, shifted up if necessary so that none is negative. Only their differences matter."""
        sample_size = scale.effective_sample_size
        costs = np.array([self.compute_cost(candidate.penalty_counts, sample_size) for candidate in candidates])
        return scale.convert_from_log_likelihood(costs - min(costs.min(), 0))


@dataclass(frozen=True, eq=False)
class ExplicitPenalty:
    """One given penalty for each candidate, in the units of T."""

    penalties: Floats

    def compute_penalties(self, candidates: Sequence[Candidate[Any]], scale: StatisticScale) -> Floats:
        return self.penalties


type BuiltInPenaltyRule = CalibratedPenalty | Theory
"""The rules that the built-in estimators accept."""

DEFAULT_PENALTY = CalibratedPenalty()


def parse_penalty_rule(penalty: object, coefficients: CoefficientTable = DENSITY_COEFFICIENTS) -> BuiltInPenaltyRule:
    """Return the rule that `penalty=` names. A calibrated rule uses `coefficients`."""
    match penalty:
        case Theory():
            return penalty
        case str("theory"):
            return Theory()
        case str("calibrated"):
            return CalibratedPenalty(1.0, coefficients)
        case Real() if not isinstance(penalty, bool) and 0 <= float(penalty) < math.inf:
            return CalibratedPenalty(float(penalty), coefficients)
    raise ValueError(f"penalty must be 'calibrated', 'theory' or a finite nonnegative number; found {penalty!r}")
