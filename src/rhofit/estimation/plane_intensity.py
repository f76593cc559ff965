"""The pipeline of `rf.intensity` for points in a rectangle."""

from dataclasses import dataclass
from typing import Any

from rhofit.data.rows import Rows
from rhofit.data.window import parse_rectangle
from rhofit.estimation.joint_density import JointFit, fit_joint_density
from rhofit.selection.penalties import BuiltInPenaltyRule
from rhofit.utils.arrays import Floats

_MIN_POINT_COUNT = 10  # with fewer points, the rate is constant; set by hand


@dataclass(frozen=True)
class PlaneFit:
    """The output of `fit_plane_intensity`."""

    point_count: int
    window: Floats  # one row (low, high) for each coordinate
    is_window_estimated: bool
    density_fit: JointFit | None  # None for a constant rate


def fit_plane_intensity(
    points: Any, column_names: tuple[str, ...], window: Any, unit: Any, models: Any, penalty_rule: BuiltInPenaltyRule
) -> PlaneFit:
    """Fit the density of `points`: conditional on their count, they are a sample of the normalized rate."""
    if points.shape[1:] != (2,) or unit is not None:
        raise ValueError(f"t must have shape (n,), or (n, 2) for points, which take no unit; found {points.shape}")
    box = parse_rectangle(window, points)
    density_fit = None
    if len(points) >= _MIN_POINT_COUNT:
        density_fit = fit_joint_density(Rows(points, names=column_names), box, models, penalty_rule)
    return PlaneFit(len(points), box, window is None, density_fit)
