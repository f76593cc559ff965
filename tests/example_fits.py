"""One small fit of each result type, and the numerical outputs that a saved fit must reproduce.

`python tests/example_fits.py` saves the fits in `saved/version<FORMAT_VERSION>`, and their outputs in its
`readings.txt`. The keys of `FIT_BUILDERS` are the file names.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import rhofit as rf
from rhofit.results.selected_distribution import fit_best_distribution
from rhofit.serialization.document import FORMAT_VERSION

SAVED_DIRECTORY = Path(__file__).parent / "saved"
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
_ANGLES = _rng.uniform(0, 2 * np.pi, 300)
RING = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)] * _rng.normal(1, 0.05, (300, 1))

FIT_BUILDERS = {
    "density": lambda: rf.density(np.r_[BIMODAL, np.zeros(40)]),
    "periodic": lambda: rf.density(BIMODAL[:-1] % 8, support=(0, 8), periodic=True),
    "histogram": lambda: rf.histogram(TIMES, weights=np.r_[X, X[:20]]),
    "projection": lambda: rf.project(X, sieve="histogram", support=(0, 1)),
    "joint": lambda: rf.density(PLANE),
    "ring": lambda: rf.density(RING),
    "intensity": lambda: rf.intensity(TIMES, unit="h"),
    "plane": lambda: rf.intensity(PLANE, window=[(0, 1), (-1, 2)]),
    "curve": lambda: rf.smooth(X, COUNTS + 500 * (np.arange(120) == 7)),
    "uneven": lambda: rf.smooth(X, np.where(X < 0.5, 0.05, 2) * NOISE),
    "weekly": lambda: rf.smooth(np.arange(120) / 120, 10 * (np.arange(120) % 7 > 4) + NOISE),
    "regression": lambda: rf.regress(TABLE, 9 * X + 4 * (TABLE["kind"] == "a") + NOISE + 90 * (np.arange(120) == 7)),
    "counts": lambda: rf.regress(TABLE, COUNTS, family="poisson"),
    "groups": lambda: rf.by(TABLE["kind"], rf.histogram, X),
    "selection": lambda: rf.select([stats.norm(), stats.laplace()], NOISE),
    "law": lambda: fit_best_distribution(NOISE, laws=["norm", "laplace"]),
}


def read_outputs(fit):
    """Return the numerical outputs of `fit` by name, as floats or nested lists of floats."""
    if isinstance(fit, rf.Groups):
        return {
            f"{key} {name}": values
            for key, group_fit in fit.items()
            for name, values in read_outputs(group_fit).items()
        }
    selection = getattr(fit, "selection", fit)
    outputs = {"distances": selection.distances, "penalties": selection.table["penalty"], "index": selection.index}
    points = np.linspace(0.05, 0.95, 7)
    if isinstance(fit, rf.Regression):
        points = {name: column[:7] for name, column in TABLE.items()}
        outputs |= {"intervals": fit.intervals(0.9), "noise": fit.noise.ppf(0.9) if fit.noise else 0}
    elif isinstance(fit, rf.JointDensity | rf.PlaneIntensity):
        points = PLANE[:7]
    elif getattr(getattr(fit, "axis", None), "is_time", False):
        points = TIMES[:7]
    for name in ("pdf", "cdf", "rate", "predict", "band", "predict_interval"):
        if hasattr(fit, name):
            outputs[name] = getattr(fit, name)(points)
    outputs |= {name: getattr(fit, name) for name in ("n", "outliers", "counts", "coef") if hasattr(fit, name)}
    if hasattr(fit, "modes"):
        outputs["modes"] = fit.axis.encode_values(fit.modes)
    if isinstance(fit, rf.Intensity | rf.MeanCurve):
        outputs["changes"] = [[*fit.axis.encode_values(list(change[:3])), *change[3:]] for change in fit.changes]
    return {name: np.asarray(values, dtype=float).tolist() for name, values in outputs.items()}


if __name__ == "__main__":
    output_directory = SAVED_DIRECTORY / f"version{FORMAT_VERSION}"
    output_directory.mkdir(parents=True)  # raises if it exists, so released fixtures are not overwritten
    fits = {kind: build_fit() for kind, build_fit in FIT_BUILDERS.items()}
    for kind, fit in fits.items():
        fit.save(output_directory / f"{kind}.json")
    (output_directory / "readings.txt").write_text(
        json.dumps({kind: read_outputs(fit) for kind, fit in fits.items()}) + "\n"
    )
