"""Temporary overrides of the constants that the calibration scripts vary.

An override replaces a module attribute in the current process. It takes effect only if rhofit reads that attribute at
call time, and not through `from module import NAME`, a default argument or a compiled kernel.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import ModuleType
from unittest import mock

from rhofit.families import noise_tables
from rhofit.models.multivariate import search as joint_search
from rhofit.models.regression import selection as regression_selection
from rhofit.selection import coefficients
from rhofit.selection.candidate import PenaltyItem

INTERCEPT, SLOPE = 0, 1  # The indices of a and b in a penalty coefficient a + b·log n.


@dataclass(frozen=True)
class ModuleConstant:
    module: ModuleType
    name: str

    def get_value(self):
        return getattr(self.module, self.name)

    def patch_value(self, value):
        return mock.patch.object(self.module, self.name, value)


@dataclass(frozen=True)
class PenaltyCoefficient:
    """The intercept or the slope of an item of `COMMON_COEFFICIENTS`."""

    item: PenaltyItem
    index: int

    def get_value(self):
        return coefficients.COMMON_COEFFICIENTS[self.item][self.index]

    def patch_value(self, value):
        pair = list(coefficients.COMMON_COEFFICIENTS[self.item])
        pair[self.index] = value
        table = coefficients.COMMON_COEFFICIENTS | {self.item: tuple(pair)}
        return mock.patch.object(coefficients, "COMMON_COEFFICIENTS", table)


JOINT_CONSTANTS = {
    "JOINT_PARAMETER": PenaltyCoefficient(PenaltyItem.JOINT_PARAMETER, SLOPE),
    "TERM_PENALTY_COEFFICIENT": ModuleConstant(joint_search, "TERM_PENALTY_COEFFICIENT"),
    "AGGREGATION_PENALTY_FRACTION": ModuleConstant(joint_search, "AGGREGATION_PENALTY_FRACTION"),
}
REGRESSION_CONSTANTS = {
    "COLUMN": PenaltyCoefficient(PenaltyItem.COLUMN, INTERCEPT),
    "EFFECT_RANGE": PenaltyCoefficient(PenaltyItem.EFFECT_RANGE, INTERCEPT),
    "NON_DEFAULT_LIKELIHOOD": PenaltyCoefficient(PenaltyItem.NON_DEFAULT_LIKELIHOOD, INTERCEPT),
    "DENSE_FIT": PenaltyCoefficient(PenaltyItem.DENSE_FIT, INTERCEPT),
    "AVERAGING_TEMPERATURE": ModuleConstant(regression_selection, "AVERAGING_TEMPERATURE"),
    "MIN_INCLUSION_PROBABILITY": ModuleConstant(regression_selection, "MIN_INCLUSION_PROBABILITY"),
    "SMOOTHING_FACTOR": ModuleConstant(noise_tables, "SMOOTHING_FACTOR"),
}


@contextmanager
def override_constants(constants, values):
    """Set `constants[name]` to `values[name]` for each name in `values`, and restore the constants on exit."""
    with ExitStack() as stack:
        for name, value in values.items():
            if name not in constants:
                raise ValueError(f"the constant name must be one of {', '.join(constants)}, but is {name!r}")
            stack.enter_context(constants[name].patch_value(value))
        yield
