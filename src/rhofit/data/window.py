"""Parsing and validation of events and their observation window."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhofit.data.arrays import convert_to_array, read_nonempty_rows
from rhofit.data.axis import Axis, detect_time_zone
from rhofit.data.validation import NanPolicy, parse_bounds, parse_box, validate_within_bounds
from rhofit.utils.arrays import Floats
from rhofit.utils.errors import Argument, InputError, Option


def read_events(t: Any, window: Any, nan_policy: NanPolicy) -> tuple[NDArray[Any], Axis, tuple[str, ...]]:
    """Return the event times or points, their axis and their column names.

    If `t` is empty, the axis is inferred from `window`.
    """
    values, _, names = convert_to_array(t, "t")
    if values.size:
        axis_values = values = read_nonempty_rows({"t": t}, nan_policy)[0]["t"]
    else:
        bounds = [] if window is None else np.ravel(np.array(window, dtype=object)).tolist()
        axis_values = convert_to_array(bounds, "window")[0]
    axis = Axis.from_values(axis_values) if axis_values.size else Axis()
    return values, replace(axis, time_zone=detect_time_zone(t)), names


def estimate_window(low: Floats, high: Floats, event_counts: Floats, gap_count: int) -> Floats:
    """Return the default window (start, end): the range of the events, extended at each end by one mean gap.

    Parameters
    ----------
    low, high, event_counts
        The bounds and sizes of sorted, disjoint bins of events. For individual events, `low` equals `high`.
    gap_count
        The number of outermost gaps between bins over which each mean is taken. With 0, the range is not extended.
    """
    if len(low) < 2 or low[0] == high[-1]:
        option = Option("window", placeholder="(start, end)")
        raise InputError(t"{Argument('t')} holds too few distinct times to estimate the window; pass {option}")
    if not (gap_count := min(gap_count, len(low) - 1)):
        return np.array([low[0], high[-1]])
    start_gap = (low[gap_count] - low[0]) / float(event_counts[:gap_count].sum())
    end_gap = (high[-1] - high[-1 - gap_count]) / float(event_counts[-gap_count:].sum())
    return np.array([low[0] - start_gap, high[-1] + end_gap])


def parse_rectangle(window: Any, points: Floats) -> Floats:
    """Return one row (low, high) per coordinate. If `window` is None, it extends one mean gap beyond `points`."""
    if window is not None:
        box = parse_box(window, Axis(), 2, "window")
    elif len(points) > 2 and np.ptp(points, axis=0).all():
        event_counts = np.ones(len(points))
        box = np.array([estimate_window(column, column, event_counts, len(points) - 1) for column in np.sort(points.T)])
    else:
        option = Option("window", placeholder="[(x0, x1), (y0, y1)]")
        raise InputError(t"{Argument('t')} holds too few points to estimate the window; pass {option}")
    if not np.isfinite(box).all() or not np.all(box[:, 0] < box[:, 1]):
        raise ValueError(f"window must be a finite rectangle; found {box.tolist()}")
    for column, (low, high) in zip(points.T if len(points) else (), box, strict=False):
        validate_within_bounds(column, (low, high), "t", "window")
    return box


def validate_within_window(times: Floats, window: Floats, axis: Axis) -> None:
    starts, stops = window.T
    is_outside = (times < starts[0]) | (times > stops[np.searchsorted(starts, times, "right") - 1])
    if is_outside.any():
        first = axis.decode_in_time_zone(times[is_outside].min())
        raise InputError(
            t"{Argument('t')} holds events outside the window, the first at {first}; drop them or widen the window"
        )


def parse_intervals(window: Any, axis: Axis) -> Floats:
    """Return the union of the intervals in `window` as sorted, disjoint rows (start, stop)."""
    pairs = window if np.ndim(np.array(window, dtype=object)) == 2 else [window]
    intervals = np.array(sorted(parse_bounds(pair, axis, "window") for pair in pairs))
    if not np.isfinite(intervals).all():
        raise ValueError(f"window must be finite; found {window!r}")
    max_stops = np.maximum.accumulate(intervals[:, 1])
    gap_indices = np.flatnonzero(intervals[1:, 0] > max_stops[:-1])
    return np.column_stack([intervals[np.append(0, gap_indices + 1), 0], max_stops[np.append(gap_indices, -1)]])
