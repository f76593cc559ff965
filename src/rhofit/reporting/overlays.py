"""Draw the fits of several groups on the same axes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.data.axis import Axis
from rhofit.reporting import drawing
from rhofit.reporting.plot_data import PlotRange
from rhofit.reporting.style import DATA_COLOR, FIT_COLOR, escape_mathtext, set_axis_labels
from rhofit.utils.arrays import Floats

type _LineStyle = dict[str, Any]

_MAX_COLORED_GROUPS = 20
_MAX_COEFFICIENTS = 15
_MAX_LABEL_BARS = 12
_CURVE_POINT_COUNT = 300


@dataclass(frozen=True)
class CurveOverlay:
    """What a fit along one axis contributes to the figure of its groups."""

    axis: Axis
    plot_range: PlotRange
    axis_labels: tuple[str, str]
    compute_profile: Callable[[int], tuple[Floats, Floats]]  # from a point count to (x, y)
    is_density: bool = False  # if so, heights on a logarithmic axis are per decade


@dataclass(frozen=True)
class CoefficientOverlay:
    """What a regression contributes to the figure of its groups."""

    coefficients: dict[str, float]
    displayed_names: list[str]


type Overlay = CurveOverlay | CoefficientOverlay


def draw_groups(
    ax: Axes, name: str, keys: Sequence[Any], overlays: Sequence[Overlay | None], selected_labels: Sequence[str]
) -> None:
    """Draw `overlays` if all have one type, and otherwise the number of groups with each of `selected_labels`."""
    styles = [_build_line_style(index, key, len(keys)) for index, key in enumerate(keys)]
    curves = [overlay for overlay in overlays if isinstance(overlay, CurveOverlay)]
    regressions = [overlay for overlay in overlays if isinstance(overlay, CoefficientOverlay)]
    if len(curves) == len(keys):
        _draw_curves(ax, curves, styles)
    elif len(regressions) == len(keys):
        _draw_coefficients(ax, regressions, styles)
    else:
        _draw_label_counts(ax, selected_labels)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, title=escape_mathtext(name), fontsize="small" if len(keys) > 6 else None)


def _build_line_style(index: int, key: Any, group_count: int) -> _LineStyle:
    if group_count > _MAX_COLORED_GROUPS:
        return {"color": FIT_COLOR, "linewidth": 0.6, "alpha": max(group_count**-0.4, 0.05)}
    # Matplotlib omits a label that starts with an underscore from the legend; the space prevents that.
    return {"color": f"C{index}", "linestyle": "-" if index < 10 else "--", "label": " " + escape_mathtext(str(key))}


def _draw_curves(ax: Axes, curves: Sequence[CurveOverlay], styles: Sequence[_LineStyle]) -> None:
    axis = curves[0].axis
    is_logarithmic = all(curve.plot_range.is_logarithmic for curve in curves)
    bounds = []
    for curve, style in zip(curves, styles, strict=True):
        x, y = curve.compute_profile(_CURVE_POINT_COUNT)
        y = curve.plot_range.transform_densities(x, y) if is_logarithmic and curve.is_density else y
        # Each axis has a different origin, so coordinates are converted to the first axis.
        x = x if axis.kind == "number" else axis.encode_values(curve.axis.decode_numbers(x))
        ax.plot(drawing.convert_to_plot_coordinates(axis, x), y, **style)
        bounds += [x[0], x[-1]]
    plot_range = PlotRange(min(bounds), max(bounds), is_logarithmic)
    x_label, y_label = curves[0].axis_labels
    y_label = drawing.format_density_label(axis, plot_range) if curves[0].is_density else y_label
    drawing.configure_axes(ax, axis, x_label, plot_range, y_label)


def _draw_coefficients(ax: Axes, regressions: Sequence[CoefficientOverlay], styles: Sequence[_LineStyle]) -> None:
    name_counts = Counter(name for regression in regressions for name in regression.displayed_names)
    names = [name for name, _ in name_counts.most_common(_MAX_COEFFICIENTS)]
    for index, (regression, style) in enumerate(zip(regressions, styles, strict=True)):
        y = -np.arange(len(names)) - 0.5 * ((index + 0.5) / len(regressions) - 0.5)
        x = [regression.coefficients.get(name, np.nan) for name in names]
        marker_style: _LineStyle = style | {"linestyle": "none"}
        ax.plot(x, y, "o", **marker_style)
    ax.axvline(0, color=DATA_COLOR, zorder=0)
    ax.set_yticks(-np.arange(len(names)), list(map(escape_mathtext, names)))
    set_axis_labels(ax, "coefficient", "")


def _draw_label_counts(ax: Axes, selected_labels: Sequence[str]) -> None:
    labels, counts = zip(*Counter(selected_labels).most_common(_MAX_LABEL_BARS)[::-1], strict=True)
    ax.barh(list(map(escape_mathtext, labels)), counts, color=FIT_COLOR)
    set_axis_labels(ax, "groups won", "")
