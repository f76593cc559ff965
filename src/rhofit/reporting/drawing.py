"""Matplotlib drawing functions for fits along one axis."""

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from rhofit.data.axis import Axis
from rhofit.reporting.plot_data import PlotRange, ReferenceHistogram
from rhofit.reporting.style import ACCENT_COLOR, BAND_COLOR, DATA_COLOR, FIT_COLOR, escape_mathtext, set_axis_labels
from rhofit.utils.arrays import Floats
from rhofit.utils.text import format_count


def draw_density(
    ax: Axes,
    axis: Axis,
    name: str,
    reference_histogram: ReferenceHistogram,
    x: Floats,
    curves: Floats,
    label: str = "fit",
) -> None:
    """Draw a density over its histogram. `curves` has a row for the density at `x`, and optionally two for its band."""
    plot_range, edges = reference_histogram.plot_range, reference_histogram.edges
    bar_heights = plot_range.compute_bar_heights(edges, reference_histogram.fractions)
    curves = plot_range.transform_densities(x, curves)
    ax.stairs(bar_heights, convert_to_plot_coordinates(axis, edges), fill=True, color=DATA_COLOR, label="data")
    draw_fit(ax, convert_to_plot_coordinates(axis, x), *curves, label=label)
    # The y limit is capped relative to the bars, because a pole of the density would otherwise set the scale.
    max_bar_height = bar_heights.max()
    max_height = max(max_bar_height, min(curves[0].max(), 3 * max_bar_height), min(curves.max(), 1.3 * max_bar_height))
    ax.set_ylim(0, 1.08 * max_height or 1)
    configure_axes(ax, axis, name, plot_range, format_density_label(axis, plot_range))


def draw_fit(ax: Axes, x: Floats, y: Floats, *band: Floats, label: str = "fit") -> None:
    """Draw the curve (`x`, `y`) and, if `band` holds its lower and upper bounds, the confidence band."""
    ax.plot(x, y, color=FIT_COLOR, linewidth=1.8, label=escape_mathtext(label), zorder=3)
    if band:
        draw_band(ax, x, band[0], band[1])


def draw_band(ax: Axes, x: Floats, low: Floats, high: Floats) -> None:
    ax.fill_between(x, low, high, color=BAND_COLOR, alpha=0.3, linewidth=0, label="95% band", zorder=2)


def draw_histogram(ax: Axes, axis: Axis, name: str, plot_range: PlotRange, edges: Floats, fractions: Floats) -> None:
    """Draw the bins between `edges`, whose areas are `fractions` of the total weight."""
    heights = plot_range.compute_bar_heights(edges, fractions)
    plot_edges = convert_to_plot_coordinates(axis, edges.clip(plot_range.low, plot_range.high))
    ax.stairs(heights, plot_edges, fill=True, color=DATA_COLOR)
    ax.vlines(plot_edges[1:-1], 0, np.minimum(heights[:-1], heights[1:]), color="white", linewidth=0.5)
    ax.stairs(heights, plot_edges, color=FIT_COLOR, linewidth=1.2)
    # A single dominant bar, such as that of an atom, is truncated and annotated so that the others remain visible.
    descending_indices = np.argsort(-heights * (np.diff(plot_edges) > 0))
    if len(descending_indices) > 5 and heights[descending_indices[0]] > 6 * heights[descending_indices[1]] > 0:
        tallest_index, descending_indices = descending_indices[0], descending_indices[1:]
        transform = ax.get_xaxis_transform()
        ax.text(
            plot_edges[tallest_index + 1],
            0.96,
            f" ← {fractions[tallest_index]:.1%} in this bin",
            color=ACCENT_COLOR,
            transform=transform,
        )
    ax.set_ylim(0, 1.12 * heights[descending_indices[0]])
    configure_axes(ax, axis, name, plot_range, format_density_label(axis, plot_range))


def draw_atoms(ax: Axes, axis: Axis, values: Floats, masses: Floats) -> None:
    """Draw an arrow at each of `values`, annotated with its probability in `masses`."""
    for value, mass in zip(convert_to_plot_coordinates(axis, values), masses, strict=True):
        transform = ax.get_xaxis_transform()
        ax.plot([value, value], [0, 0.9], color=ACCENT_COLOR, marker="^", markevery=[1], transform=transform)
        ax.text(value, 0.93, f"{mass:.1%}", color=ACCENT_COLOR, ha="left", transform=transform, clip_on=True)


def convert_to_plot_coordinates(axis: Axis, numbers: Floats) -> Floats:
    """Return encoded dates as Matplotlib's day numbers. Other values, including durations in days, are unchanged."""
    if axis.kind == "date":
        return date2num(axis.decode_numbers(numbers))  # type: ignore[no-untyped-call]
    return numbers


def format_density_label(axis: Axis, plot_range: PlotRange) -> str:
    return "density" + (" per decade" if plot_range.is_logarithmic else " per day" if axis.is_time else "")


def configure_axes(ax: Axes, axis: Axis, name: str, plot_range: PlotRange, y_label: str) -> None:
    """Set the scale, ticks and limits of the x axis, and both labels. `name` is that of the x variable."""
    if plot_range.is_logarithmic:
        ax.set_xscale("log")
    if axis.kind == "date":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(axis.time_zone))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, axis.time_zone))  # type: ignore[no-untyped-call]
    ax.set_xlim(*convert_to_plot_coordinates(axis, np.array([plot_range.low, plot_range.high])))
    x_label = name + {"duration": " (days)", "integer": f" − {axis.origin}"}.get(axis.kind, "")
    x_label += (
        f"  ({format_count(plot_range.hidden_row_count, 'value')} out of view)" if plot_range.hidden_row_count else ""
    )
    set_axis_labels(ax, x_label, y_label)


def draw_points(ax: Axes, x: Floats, y: Floats) -> None:
    if len(x):
        ax.plot(x, y, ".", color="#9a9a9a", markersize=4 if len(x) > 150 else 7, markeredgewidth=0, label="data")


def draw_outliers(ax: Axes, x: Floats, y: Floats, label: str) -> None:
    """Draw outliers, clipped to the axis limits. Call this last, because it reads and extends those limits."""
    if len(x):
        for values, (low, high), set_limits in ((x, ax.get_xlim(), ax.set_xlim), (y, ax.get_ylim(), ax.set_ylim)):
            nearby_values = values[np.abs(values - (low + high) / 2) < 1.2 * (high - low)]
            padding = (high - low) / 25
            if "log" not in (ax.get_xscale(), ax.get_yscale()):
                low, high = min([low, *(nearby_values - padding)]), max([high, *(nearby_values + padding)])
            set_limits(low, high)
        ax.plot(x.clip(*ax.get_xlim()), y.clip(*ax.get_ylim()), "x", color=ACCENT_COLOR, clip_on=False, label=label)


def draw_changes(ax: Axes, axis: Axis, change_table: Floats) -> None:
    """Draw each change point with its interval. Only the first has a legend entry."""
    for index, (location, low, high) in enumerate(convert_to_plot_coordinates(axis, change_table[:, :3])):
        ax.axvline(location, color=ACCENT_COLOR, linewidth=0.8, linestyle="--", label="_change" if index else "change")
        ax.axvspan(low, high, color=ACCENT_COLOR, alpha=0.12, linewidth=0)
