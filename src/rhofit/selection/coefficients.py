"""The coefficients of the default penalty, on the log-likelihood scale.

A pair (a, b) stands for a + b·log n per unit of an item, where n is the effective sample size.
"""

import math
from collections.abc import Mapping

from rhofit.selection.candidate import PenaltyCounts
from rhofit.selection.candidate import PenaltyItem as Item

type CoefficientTable = Mapping[Item, tuple[float, float]]

MIN_SAMPLE_SIZE = 8  # Set by hand, so that log n exceeds 2 and BIC is never weaker than AIC.

# Calibrated by `benchmarks.calibrate` on random densities. Searches within a model use these for rates too.
DENSITY_COEFFICIENTS = {
    Item.PARAMETRIC: (-0.32, 0.000),
    Item.PARAMETRIC_PARAMETER: (1.08, 0.349),
    Item.MIXTURE: (0.54, 0.155),
    Item.MIXTURE_PARAMETER: (1.08, 0.277),
    Item.COMPONENT_FAMILY: (0.46, 0.269),
    Item.HISTOGRAM: (-0.56, 0.046),
    Item.REGULAR_BIN: (1.09, 0.573),
    Item.STEP_HEIGHT: (0.19, 0.343),
    Item.STEP_LOCATION: (0.19, 0.543),
    Item.SPLINE: (0.93, 0.570),
    Item.SPLINE_PARAMETER: (1.36, 0.104),
    Item.ADAPTIVE_SPLINE: (2.40, 0.422),
    Item.ADAPTIVE_SPLINE_PARAMETER: (0.50, 0.287),
    Item.AXIS_TRANSFORM: (1.26, 0.090),
    Item.JUMP: (0.59, 0.387),
    Item.SIEVE: (1.00, 0.000),
    Item.BASIS_COEFFICIENT: (0.00, 0.500),
    Item.ESTIMATED_BOUNDARY: (1.66, 0.598),
    Item.ROUND_BOUNDARY: (0.02, 0.481),
    Item.ZERO_BOUNDARY: (0.08, 0.059),
}
DENSITY_AVERAGING_TEMPERATURE = 2.83  # A model average weights each candidate by exp(−deficit / temperature).

# Calibrated by `benchmarks.calibrate --rates` on random rates. Mean curves use them too.
RATE_COEFFICIENTS = {
    Item.PARAMETRIC: (-0.25, 0.000),
    Item.PARAMETRIC_PARAMETER: (1.29, 0.447),
    Item.MIXTURE: (0.70, 0.217),
    Item.MIXTURE_PARAMETER: (0.74, 0.274),
    Item.COMPONENT_FAMILY: (0.00, 0.186),
    Item.HISTOGRAM: (-0.13, 0.112),
    Item.STEP_HEIGHT: (0.13, 0.335),
    Item.STEP_LOCATION: (0.13, 0.535),
    Item.SPLINE: (0.62, 0.472),
    Item.SPLINE_PARAMETER: (0.49, 0.170),
    Item.ADAPTIVE_SPLINE: (2.25, 0.446),
    Item.ADAPTIVE_SPLINE_PARAMETER: (0.06, 0.302),
    Item.AXIS_TRANSFORM: (1.25, 0.099),
    Item.JUMP: (1.17, 0.449),
    Item.CYCLE: (3.69, 0.399),
    Item.SIEVE: (1.00, 0.000),
    Item.BASIS_COEFFICIENT: (0.17, 0.285),
}
RATE_AVERAGING_TEMPERATURE = 2.69

# The items that neither table above has.
COMMON_COEFFICIENTS = {
    Item.PARAMETER: (0.0, 0.5),  # BIC
    Item.COMPLEXITY: (1.0, 0.0),
    Item.FIXED_COST: (1.0, 0.0),
    # Set by hand; `benchmarks.calibrate_joint` measures alternatives.
    Item.JOINT_PARAMETER: (0.0, 0.25),
    # Set by hand; `benchmarks.calibrate_regress` measures alternatives.
    Item.COLUMN: (1.5, 0.0),
    Item.EFFECT_RANGE: (0.5, 0.0),
    Item.NON_DEFAULT_LIKELIHOOD: (2.0, 0.0),
    Item.DENSE_FIT: (3.5, 0.0),
}


def compute_log_sample_size(effective_sample_size: float) -> float:
    """Return the log n that penalties grow with."""
    return math.log(max(effective_sample_size, MIN_SAMPLE_SIZE))


def compute_cost(
    penalty_counts: PenaltyCounts, effective_sample_size: float, coefficients: CoefficientTable = DENSITY_COEFFICIENTS
) -> float:
    """Return the default penalty of `penalty_counts`, on the log-likelihood scale."""
    log_sample_size = compute_log_sample_size(effective_sample_size)
    cost = 0.0
    for item, count in penalty_counts.items():
        if count:
            intercept, slope = coefficients.get(item) or COMMON_COEFFICIENTS[item]
            cost += count * (intercept + slope * log_sample_size)
    return cost


def compute_coefficient(
    item: Item, effective_sample_size: float = 0.0, coefficients: CoefficientTable = DENSITY_COEFFICIENTS
) -> float:
    """Return the default penalty of one unit of `item`, on the log-likelihood scale."""
    return compute_cost({item: 1}, effective_sample_size, coefficients)
