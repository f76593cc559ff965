"""The unit of selection: a fit, with the quantities that determine its penalty."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto

import numpy as np

from rhofit.utils.arrays import Floats


class PenaltyItem(IntEnum):
    """A feature of a candidate that is penalized. `coefficients.py` has the coefficient of each."""

    # Any candidate.
    PARAMETER = auto()
    COMPLEXITY = auto()  # Baraud's weight Δ, or another term that is already on the log-likelihood scale
    FIXED_COST = auto()  # as COMPLEXITY, but a numeric `penalty=` does not multiply it
    MASSIVENESS = auto()  # d in pen = zτ(d + Δ); only the `Theory` penalty uses it

    # Candidates on one axis: a base item for each model, followed by the items that it counts.
    PARAMETRIC = auto()
    PARAMETRIC_PARAMETER = auto()
    MIXTURE = auto()
    MIXTURE_PARAMETER = auto()
    COMPONENT_FAMILY = auto()
    HISTOGRAM = auto()
    REGULAR_BIN = auto()
    STEP_HEIGHT = auto()
    STEP_LOCATION = auto()
    SPLINE = auto()
    SPLINE_PARAMETER = auto()
    ADAPTIVE_SPLINE = auto()
    ADAPTIVE_SPLINE_PARAMETER = auto()
    AXIS_TRANSFORM = auto()
    JUMP = auto()
    CYCLE = auto()
    SIEVE = auto()
    BASIS_COEFFICIENT = auto()
    ESTIMATED_BOUNDARY = auto()
    ROUND_BOUNDARY = auto()
    ZERO_BOUNDARY = auto()

    # Joint densities.
    JOINT_PARAMETER = auto()

    # Regressions.
    COLUMN = auto()
    EFFECT_RANGE = auto()
    NON_DEFAULT_LIKELIHOOD = auto()
    DENSE_FIT = auto()


type PenaltyCounts = Mapping[PenaltyItem, float]


@dataclass(frozen=True)
class Candidate[FitT]:
    """One fit that a model proposes.

    Attributes
    ----------
    label : str
        For display only. No code path depends on it.
    fit : FitT
        What the comparison evaluates. Selection does not inspect it.
    dimension : float
        The effective number of fitted parameters, as reported.
    penalty_counts : mapping from PenaltyItem to float
        The number of units of each item that the fit uses.
    """

    label: str
    fit: FitT
    dimension: float = 0.0
    penalty_counts: PenaltyCounts = field(default_factory=dict)


def build_average_candidate[FitT](
    fit: FitT,
    candidates: Sequence[Candidate[FitT]],
    weights: Floats,
    leading_index: int,
    extra_counts: PenaltyCounts,
) -> Candidate[FitT]:
    """Return the candidate for `fit`, the model average of `candidates` with `weights`.

    Its dimension and penalty counts are the weighted means of theirs, and `extra_counts` are added.
    """
    penalty_counts = defaultdict(float, extra_counts)
    for index in np.flatnonzero(weights).tolist():
        for item, count in candidates[index].penalty_counts.items():
            penalty_counts[item] += weights[index] * count
    label = format_average_label(int(np.count_nonzero(weights)), candidates[leading_index].label)
    dimension = float(weights @ [candidate.dimension for candidate in candidates])
    return Candidate(label, fit, dimension, dict(penalty_counts))


def format_average_label(member_count: int, leading_label: str) -> str:
    return f"blend of {member_count} led by {leading_label}"


def compute_entropy_credit(weights: Floats, temperature: float) -> PenaltyCounts:
    """Return the negative penalty of a model average, whose prior weight is the sum of its members' weights."""
    positive_weights = weights[weights > 0]
    return {PenaltyItem.FIXED_COST: float(temperature * positive_weights @ np.log(positive_weights))}
