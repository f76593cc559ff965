"""Render sections for a terminal: the summary, then charts of block characters."""

from collections.abc import Sequence

import numpy as np

from rhofit.data.axis import Axis
from rhofit.reporting.formatting import format_value
from rhofit.reporting.plot_data import PlotRange
from rhofit.reporting.sections import Section, TerminalChartSection, filter_sections
from rhofit.reporting.text import render_text
from rhofit.utils.arrays import Floats, compute_cumulative_sums, compute_midpoints
from rhofit.utils.epsilons import TIGHT_TOLERANCE
from rhofit.utils.text import escape_control_characters

PROFILE_POINT_COUNT = 2000  # at which a curve is evaluated for `integrate_profile`

_BLOCKS = " ▁▂▃▄▅▆▇█"
_TO_ASCII = str.maketrans(_BLOCKS + "│", " ..::::##|")
_CHART_ROW_COUNT = 8


def render_terminal(sections: Sequence[Section], column_count: int, encoding: str) -> str:
    """Return the output for a terminal of `column_count` columns. Charts are ASCII unless `encoding` is Unicode."""
    width = min(max(column_count, 30), 80) - 2
    charts = "\n\n".join(chart.format_chart(width) for chart in filter_sections(sections, TerminalChartSection))
    return f"{render_text(sections)}\n\n{charts if 'utf' in encoding.lower() else charts.translate(_TO_ASCII)}".rstrip()


def integrate_profile(x: Floats, y: Floats, edges: Floats) -> Floats:
    """Return the area between the curve (`x`, `y`) and the chart's baseline in each interval of `edges`."""
    # With a baseline of zero, a curve that stays far from zero would fill the chart.
    baseline = y.min() - np.ptp(y) / 10 if y.min() < 0 or y.min() > 3 * np.ptp(y) > TIGHT_TOLERANCE * y.min() else 0
    return np.diff(np.interp(edges, x, compute_cumulative_sums(np.diff(x) * (compute_midpoints(y) - baseline))))


def format_area_chart(heights: Floats, axis: Axis, plot_range: PlotRange) -> str:
    """Return a chart with one terminal column for each of `heights`, above the labels of `plot_range`."""
    heights_in_eighths = np.ceil(heights / (heights.max() or 1) * 8 * _CHART_ROW_COUNT - 0.1).astype(int)
    rows = [
        "".join(_BLOCKS[min(max(height - 8 * row_index, 0), 8)] for height in heights_in_eighths).rstrip()
        for row_index in reversed(range(_CHART_ROW_COUNT))
    ]
    range_length = 0 if plot_range.is_logarithmic else plot_range.high - plot_range.low
    low, middle, high = (format_value(axis, tick, range_length) for tick in plot_range.build_grid(3))
    middle += " (log axis)" * plot_range.is_logarithmic
    return "\n".join([*rows, low + middle.center(len(heights) - len(low) - len(high)) + high])


def format_bar_chart(title: str, names: Sequence[str], values: Floats, width: int) -> str:
    """Return a signed horizontal bar for each of `values`, or "" if there are none."""
    if not names:
        return ""
    labels = [escape_control_characters(name)[: width // 3] for name in names]
    label_width = max(map(len, labels))
    max_length = (width - label_width - 2) // 2
    lengths = np.round(values / (np.abs(values).max() or 1) * max_length).astype(int)
    rows = [
        f"{label:{label_width}} {'█' * -length:>{max_length}}│{'█' * length}"
        for label, length in zip(labels, lengths, strict=True)
    ]
    return "\n".join([title, *rows])
