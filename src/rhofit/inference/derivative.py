"""The derivative of a curve."""

import numpy as np

from rhofit.models.univariate.curve import Curve
from rhofit.utils.arrays import Floats, compute_midpoints
from rhofit.utils.epsilons import TIGHT_TOLERANCE


def evaluate_derivative(curve: Curve, x: Floats) -> Floats:
    """Interpolate the slopes between the knots of `curve`. Those of its jumps are omitted."""
    widths = np.diff(curve.knots)
    is_continuous = widths > TIGHT_TOLERANCE * widths.sum()
    slopes = np.diff(np.exp(curve.log_values) / curve.scale)[is_continuous] / widths[is_continuous] / curve.scale
    return np.interp(x, compute_midpoints(curve.coordinates)[is_continuous], slopes)
