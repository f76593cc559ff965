"""The saved fits of format 1, and the outputs that are read from each.

The fits and their expected outputs were written by the release of commit eedcf10. They are never written again.
"""

import json
from pathlib import Path

import numpy as np

import rhofit as rf

from .comparison import flatten_record
from .outputs import read_result, run_command
from .plots import read_plot

VERSION1_DIRECTORY = Path(__file__).parents[1] / "saved" / "version1"
SAVED_PATHS = {path.stem: path for pattern in ("*.json", "extra/*.json") for path in VERSION1_DIRECTORY.glob(pattern)}
EXPECTED_DIRECTORY = VERSION1_DIRECTORY / "expected"

UNIT_POINTS = np.r_[-0.1, np.linspace(0.053, 0.947, 7)]
TIME_POINTS = np.datetime64("2024-03-01") + np.array([7, 311, 977, 1601, 2513], dtype="m8[m]")
PLANE_POINTS = np.array([[0.11, 0.05], [0.33, 0.13], [0.52, 0.31], [0.71, 0.62], [0.93, 0.84], [0.21, 0.95]])
TABLE_ROWS = {"x": [0.1, 0.5, 0.9], "kind": ["a", "b", "a"], "idle": [-1.0, 0.3, 2.0]}
POINTS_BY_NAME = {
    "intensity": TIME_POINTS,
    "intensity_fixed_offset": TIME_POINTS,
    "smooth_zoned_dates": TIME_POINTS,
    "smooth_durations": TIME_POINTS - TIME_POINTS[0],
    "intensity_huge_integers": 2**62 + np.array([1000, 400_000, 900_000]),
    "regress_dates": TABLE_ROWS | {"day": TIME_POINTS[:3]},
}


def get_points(name, result):
    if name in POINTS_BY_NAME:
        return POINTS_BY_NAME[name]
    match result:
        case rf.Groups():
            return get_points(name, next(iter(result.values())))
        case rf.Regression():
            return TABLE_ROWS
        case rf.PlaneIntensity():
            return PLANE_POINTS
        case rf.Intensity() | rf.MeanCurve():
            return UNIT_POINTS
    return None


def has_exports(result):
    if isinstance(result, rf.Groups):
        return all(map(has_exports, result.values()))
    return not isinstance(result, rf.JointDensity | rf.PlaneIntensity | rf.Selection)


def read_saved_fit(name, path):
    """Return the flat record of the numbers, the summary, the plot and `rhofit show` for the file at `path`."""
    result = rf.load(path)
    outputs = read_result(result, get_points(name, result), with_intervals=True, with_exports=has_exports(result))
    status, text = run_command("show", path)
    outputs |= {"plot": read_plot(result), "show": {"status": status, "stdout": text}}
    if has_exports(result):
        outputs["show"]["json_keys"] = list(json.loads(run_command("show", path, "--json")[1]))
    return flatten_record(outputs)
