"""Smooth transforms of the axis, on which the log-density of a tail or a pole is linear.

The test statistic T is invariant under all of them.
"""

from dataclasses import dataclass

import numpy as np

from rhofit.models.univariate.cell_fit import HardBoundaries
from rhofit.preprocessing.cells import Cells
from rhofit.utils.arrays import Floats

EXCLUDED_LOG_WIDTH = -1e4  # The log-width of a cell outside the domain of a transform. Its exponential is 0.


@dataclass(frozen=True)
class AxisTransform:
    """The cells on a transformed axis."""

    label: str  # display only
    centers: Floats
    log_widths: Floats  # log(exposure × derivative of the transform), for each cell
    has_hard_boundary: HardBoundaries = (False, False)  # whether the domain stops at each boundary of the data
    is_identity: bool = False


def build_identity_transform(cells: Cells) -> AxisTransform:
    return AxisTransform("a linear axis", cells.centers, np.log(cells.exposures), is_identity=True)


def build_asinh_transform(cells: Cells) -> AxisTransform:
    """Return the transform asinh((x − median) / interquartile range)."""
    lower_quartile, median, upper_quartile = cells.frequencies.compute_quantiles([0.25, 0.5, 0.75])
    scale = (upper_quartile - lower_quartile) or 1.0
    z = (cells.centers - median) / scale
    return AxisTransform("an asinh axis", np.arcsinh(z), np.log(cells.exposures / scale / np.hypot(1, z)))


def build_log_transform(cells: Cells, low: float | None, high: float | None) -> AxisTransform:
    """Return the transform log(x − `low`) − log(`high` − x), without the term of a bound that is None."""
    x = cells.centers
    is_in_domain = (x > (-np.inf if low is None else low)) & (x < (np.inf if high is None else high))
    x = np.clip(x, *x[is_in_domain][[0, -1]])
    centers, derivatives = np.zeros(len(x)), np.zeros(len(x))
    for bound, sign in ((low, 1), (high, -1)):
        if bound is not None:
            distances = np.abs(x - bound)
            centers += sign * np.log(distances)
            derivatives += 1 / distances
    label = "a log axis" if low is None or high is None else "a logit axis"
    log_widths = np.where(is_in_domain, np.log(cells.exposures * derivatives), EXCLUDED_LOG_WIDTH)
    return AxisTransform(label, centers, log_widths, (low == cells.lower.location, high == cells.upper.location))


def build_anchored_log_transform(cells: Cells) -> AxisTransform | None:
    """Return the logarithm of the distance from a declared lower bound or from zero, or None if neither applies."""
    if cells.zero_coordinate is not None and cells.upper.location <= 0:
        return build_log_transform(cells, None, 0.0)
    bound = cells.lower.declared_bound if cells.edges[0] == cells.lower.declared_bound else cells.zero_coordinate
    return None if bound is None else build_log_transform(cells, bound, None)
