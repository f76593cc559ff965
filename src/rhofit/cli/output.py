"""Printing a result to standard output, as JSON or as terminal text."""

import json
import math
import shutil
import sys
from datetime import date, time
from typing import Any

import numpy as np

from rhofit.reporting.sections import Section
from rhofit.reporting.terminal import render_terminal


def print_json(value: Any) -> None:
    print(json.dumps(_convert_to_json_types(value), allow_nan=False))


def _convert_to_json_types(value: Any) -> Any:
    """Convert `value` recursively: dates to ISO 8601, durations to days, and NaT and nonfinite numbers to None."""
    match value:
        case dict():
            return {key: _convert_to_json_types(item) for key, item in value.items()}
        case list() | tuple() | np.ndarray():
            return [_convert_to_json_types(item) for item in value]
        case np.datetime64():
            return None if np.isnat(value) else str(value)
        case np.timedelta64():
            return _convert_to_json_types(value / np.timedelta64(1, "D"))
        case date() | time():
            return value.isoformat()
    scalar = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(scalar, float) and not math.isfinite(scalar) else scalar


def print_sections(sections: list[Section]) -> None:
    print(render_terminal(sections, shutil.get_terminal_size().columns, sys.stdout.encoding or ""))
