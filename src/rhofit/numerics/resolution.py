"""Detection of the resolution (lattice step) to which values were rounded."""

import numpy as np

from rhofit.utils.arrays import Floats


def find_min_gap(values: Floats) -> float:
    """Return the smallest gap between distinct `values`, an upper bound on their resolution, or 0 if there is none."""
    gaps = np.diff(np.unique(values))
    return float(gaps.min()) if len(gaps) else 0.0


def detect_resolution(
    distances: Floats,
    *,
    tolerance: float,
    min_match_fraction: float = 1.0,
    max_multiple: float = np.inf,
    min_tested_fraction: float = 1.0,
) -> float:
    """Return the lattice step if `distances` are integer multiples of the smallest one, and otherwise 0.

    The step is averaged over the matching distances, which cancels their representation errors.

    Parameters
    ----------
    distances
        Positive distances between lattice points: gaps between values, or values whose lattice contains zero.
    tolerance
        The largest deviation from an integer multiple that is a match, in steps.
    min_match_fraction
        Unless all tested distances match, the fraction that does must exceed this.
    max_multiple
        Distances of this many steps or more are not tested, because they amplify the error of the step.
    min_tested_fraction
        The fraction of `distances` that must be below `max_multiple` steps.
    """
    if not len(distances) or (min_distance := distances.min()) <= 0:
        return 0.0
    multiples = distances[distances < max_multiple * min_distance] / min_distance
    if len(multiples) < min_tested_fraction * len(distances):
        return 0.0
    integers = np.round(multiples)
    is_match = np.abs(multiples - integers) <= tolerance
    if not is_match.all():
        if is_match.mean() <= min_match_fraction:
            return 0.0
        multiples, integers = multiples[is_match], integers[is_match]
    return float(min_distance * multiples.sum() / integers.sum())
