"""Formatting of numbers, dates and durations for summaries."""

import math

import numpy as np

from rhofit.data.axis import Axis
from rhofit.utils.epsilons import ROUNDING_TOLERANCE


def format_value(axis: Axis, number: float, scale: float = 0.0) -> str:
    """Format the encoded `number` in the units of the data, to a precision of about `scale` / 1000."""
    if axis.kind == "date":
        timestamp = (
            axis.decode_numbers(number)
            if axis.time_zone is None
            else np.datetime64(axis.decode_in_time_zone(number).replace(tzinfo=None))
        )
        return str(np.datetime_as_string(timestamp, "D" if scale > 100 else "m" if scale > 0.1 else "ms"))
    if axis.kind == "duration":
        return format_length(axis, number)
    if axis.kind == "integer":
        return str(axis.decode_numbers(number))
    number = 0.0 if abs(number) < ROUNDING_TOLERANCE * scale and scale < 1e3 else number
    digit_count = 4 + (max(0, math.floor(math.log10(abs(number)) - math.log10(scale))) if scale and number else 0)
    rounded = float(f"{number:.{min(digit_count, 17)}g}")
    return f"{rounded + 0.0:.{min(max(digit_count, 9), 17)}g}"


def format_length(axis: Axis, number: float) -> str:
    """Format a difference of encoded values. A duration uses the largest unit, up to a day, not above it."""
    if not axis.is_time:
        return format_value(Axis(), number)
    units = (("day", 1.0), ("hour", 24.0), ("minute", 1440.0), ("second", 86400.0))
    unit, units_per_day = next((pair for pair in units if abs(number) * pair[1] > 0.999), units[-1])
    quantity = f"{number * units_per_day:.4g}"
    return f"{quantity} {unit}{'s' * (quantity != '1')}"
