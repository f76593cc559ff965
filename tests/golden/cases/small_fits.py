"""One small fit of each result type, with its intervals. The data are those of the first saved fits."""

import re

import numpy as np
import pandas as pd
from scipy import stats

import rhofit as rf

from ..outputs import read_result
from ..registry import register_case, register_cases

_rng = np.random.default_rng(0)
X = _rng.random(120)
BIMODAL = np.r_[_rng.normal(size=60), _rng.normal(6, 1, 59), 1e6]
TIMES = pd.Series(
    pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(np.r_[X, X[:20] + 1], "D"), name="when"
)
TABLE = {"x": X, "kind": _rng.choice(["a", "b"], 120), "idle": _rng.normal(size=120)}
PLANE = np.c_[X, X**2 + 0.05 * _rng.normal(size=120)]
NOISE = _rng.laplace(size=120)
COUNTS = _rng.poisson(np.where(X < 0.5, 3, 15))
INDICES = np.arange(120)
GRID = np.linspace(0.053, 0.947, 7)
TIME_POINTS = list(TIMES[:4] + pd.Timedelta(1, "s"))
TABLE_ROWS = {name: column[:4] for name, column in TABLE.items()}


def build_case(fit_function, points=None, with_exports=True):
    return lambda _: read_result(fit_function(), points, with_intervals=True, with_exports=with_exports)


register_cases(
    "small",
    {
        "density": build_case(lambda: rf.density(np.r_[BIMODAL, np.zeros(40)])),
        "density_periodic": build_case(lambda: rf.density(BIMODAL[:-1] % 8, support=(0, 8), periodic=True)),
        "histogram": build_case(lambda: rf.histogram(TIMES, weights=np.r_[X, X[:20]]), TIME_POINTS),
        "project": build_case(lambda: rf.project(X, sieve="histogram", support=(0, 1))),
        "joint": build_case(lambda: rf.density(PLANE), PLANE[:7], False),
        "intensity": build_case(lambda: rf.intensity(TIMES, unit="h"), TIME_POINTS),
        "intensity_plane": build_case(lambda: rf.intensity(PLANE, window=[(0, 1), (-1, 2)]), PLANE[:7], False),
        "smooth": build_case(lambda: rf.smooth(X, COUNTS + 500 * (INDICES == 7)), GRID),
        "smooth_weekly": build_case(lambda: rf.smooth(INDICES / 120, 10 * (INDICES % 7 > 4) + NOISE), GRID, False),
        "regress": build_case(
            lambda: rf.regress(TABLE, 9 * X + 4 * (TABLE["kind"] == "a") + NOISE + 90 * (INDICES == 7)), TABLE_ROWS
        ),
        "regress_poisson": build_case(lambda: rf.regress(TABLE, COUNTS, family="poisson"), TABLE_ROWS),
        "by": build_case(lambda: rf.by(TABLE["kind"], rf.histogram, X)),
        "select": build_case(lambda: rf.select([stats.norm(), stats.laplace()], NOISE), None, False),
    },
)


@register_case
def run_small_smooth_heteroscedastic(_):
    outputs = read_result(rf.smooth(X, np.where(X < 0.5, 0.05, 2) * NOISE), GRID, with_intervals=True)
    # The number of digits printed for a constant curve depends on the rounding error in its range.
    return outputs | {"summary": re.sub(r"(?<=constant, at )\S+", "<value>", outputs["summary"])}
