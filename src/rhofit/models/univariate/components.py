"""The parametric families of mixture components and single distributions, and the axes on which they are defined."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto

import numpy as np

from rhofit.models.univariate import component_shapes as shapes
from rhofit.models.univariate.axis_transforms import (
    EXCLUDED_LOG_WIDTH,
    AxisTransform,
    build_anchored_log_transform,
    build_identity_transform,
    build_log_transform,
)
from rhofit.models.univariate.cell_fit import BOTH_BOUNDARIES, HardBoundaries
from rhofit.preprocessing.cells import Cells


class Axis(IntEnum):
    """The transform of x on which the shape of a component is evaluated. `low` and `high` bound the data."""

    LINEAR = auto()  # x
    MIRRORED = auto()  # −x
    ANGULAR = auto()  # x in radians, for periodic data
    BOUNDED = auto()  # x, between low and high
    LOWER_BOUNDED = auto()  # x, above low
    LOG = auto()  # the logarithm of the distance from zero or from a declared lower bound
    LOWER_BOUNDED_LOG = auto()  # as LOG, above low
    SHIFTED_LOG = auto()  # log(x − low)
    LOGIT = auto()  # log(x − low) − log(high − x)


@dataclass(frozen=True, eq=False)
class ComponentFamily:
    """A shape on an axis, with the values that initialize its fit."""

    label: str  # display only
    shape: int  # a code from `component_shapes`
    axis: Axis
    free_parameters: tuple[int, int, int] = (1, 1, 0)  # 1 where the location, scale or shape parameter is fitted
    relative_scale: float = 1.0  # scale / standard deviation of the normal distribution with the same quartiles
    relative_location: float = 0.0  # (location − median) / scale
    initial_shape_parameter: float = 0.0
    shape_parameter_bounds: tuple[float, float] = (-np.inf, np.inf)


NORMAL = ComponentFamily("normal", shapes.NORMAL, Axis.LINEAR)
TIED_NORMAL = replace(NORMAL, free_parameters=(1, 0, 0))  # has the scale of the first component
VON_MISES = ComponentFamily("von Mises", shapes.VON_MISES, Axis.ANGULAR)
UNIFORM = ComponentFamily("uniform", shapes.LOG_LINEAR, Axis.BOUNDED, (0, 0, 0))
EXPONENTIAL = ComponentFamily(
    "exponential", shapes.LOG_LINEAR, Axis.LOWER_BOUNDED, (0, 0, 1), relative_scale=1.23, initial_shape_parameter=-1.0
)
_LOGISTIC = ComponentFamily("logistic", shapes.LOGISTIC, Axis.LINEAR, relative_scale=0.61)
_GUMBEL = ComponentFamily("Gumbel", shapes.GUMBEL, Axis.MIRRORED, relative_scale=0.86, relative_location=0.37)
_GAMMA = ComponentFamily("gamma", shapes.GAMMA, Axis.LOG, relative_scale=0.9, relative_location=0.2)
_SHIFTED_GAMMA = ComponentFamily(
    "shifted gamma",
    shapes.SHIFTED_GAMMA,
    Axis.LINEAR,
    (1, 1, 1),
    relative_scale=0.95,
    relative_location=-0.3,
    initial_shape_parameter=0.4,
    shape_parameter_bounds=(0.02, 2.0),
)
COMPONENT_FAMILIES = (
    NORMAL,
    VON_MISES,
    _LOGISTIC,
    ComponentFamily("Laplace", shapes.LAPLACE, Axis.LINEAR, relative_scale=0.97),
    ComponentFamily("Cauchy", shapes.STUDENT, Axis.LINEAR, relative_scale=0.67),
    ComponentFamily(
        "Student",
        shapes.STUDENT,
        Axis.LINEAR,
        (1, 1, 1),
        relative_scale=0.88,
        initial_shape_parameter=1.1,
        shape_parameter_bounds=(-1.5, 4.0),
    ),
    _GUMBEL,
    replace(_GUMBEL, label="mirrored Gumbel", axis=Axis.LINEAR),
    ComponentFamily(
        "symmetric beta",
        shapes.SYMMETRIC_BETA,
        Axis.LINEAR,
        (1, 1, 1),
        relative_scale=1.15,
        initial_shape_parameter=0.7,
        shape_parameter_bounds=(-1.5, 4.0),
    ),
    _SHIFTED_GAMMA,
    replace(_SHIFTED_GAMMA, label="mirrored gamma", axis=Axis.MIRRORED),
    UNIFORM,
    EXPONENTIAL,
    replace(EXPONENTIAL, label="Pareto", axis=Axis.LOWER_BOUNDED_LOG),
    replace(NORMAL, label="lognormal", axis=Axis.LOG),
    replace(_LOGISTIC, label="log-logistic", axis=Axis.LOG),
    replace(_GUMBEL, label="Weibull", axis=Axis.LOG),
    _GAMMA,
    replace(_GAMMA, label="shifted gamma", axis=Axis.SHIFTED_LOG),
    ComponentFamily("beta", shapes.BETA, Axis.LOGIT, relative_scale=0.45),
)


def build_axis_transforms(cells: Cells) -> dict[Axis, AxisTransform]:
    """Return the transforms that apply to `cells`. A family whose axis is absent is not fitted."""
    identity = build_identity_transform(cells)
    transforms = {Axis.BOUNDED: _truncate_transform(cells, identity, BOTH_BOUNDARIES)}
    if cells.periodic:
        angular_frequency = 2 * np.pi / (cells.edges[-1] - cells.edges[0])
        transforms[Axis.ANGULAR] = AxisTransform(
            "an angular axis", identity.centers * angular_frequency, identity.log_widths + np.log(angular_frequency)
        )
        return transforms
    low, high = cells.lower.location, cells.upper.location
    transforms |= {
        Axis.LINEAR: identity,
        Axis.MIRRORED: AxisTransform("a mirrored axis", -identity.centers, identity.log_widths),
        Axis.LOWER_BOUNDED: _truncate_transform(cells, identity, (True, False)),
        Axis.LOGIT: build_log_transform(cells, low, high),
    }
    anchored_log = build_anchored_log_transform(cells)
    if anchored_log is not None and high > 0:
        transforms[Axis.LOG] = anchored_log
    if anchored_log is None or not anchored_log.has_hard_boundary[0]:
        transforms[Axis.SHIFTED_LOG] = build_log_transform(cells, low, None)
        if Axis.LOG in transforms:
            transforms[Axis.LOWER_BOUNDED_LOG] = _truncate_transform(cells, transforms[Axis.LOG], (True, False))
    return transforms


def _truncate_transform(cells: Cells, transform: AxisTransform, has_hard_boundary: HardBoundaries) -> AxisTransform:
    """Return `transform` with the cells beyond the hard boundaries excluded from its domain."""
    support = cells.get_support_slice(has_hard_boundary)
    log_widths = np.full(len(cells.widths), EXCLUDED_LOG_WIDTH)
    log_widths[support] = transform.log_widths[support]
    return AxisTransform(transform.label, transform.centers, log_widths, has_hard_boundary)
