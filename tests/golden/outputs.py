"""Read the documented outputs of results and of the command."""

import io
import os
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import numpy as np

import rhofit as rf
from rhofit.cli.main import main

# None is a ratio of small integers, so no quantile is on a discontinuity of a histogram.
PROBABILITIES = np.array([0.01313, 0.17171, 0.41421, 0.61803, 0.86603, 0.98765])


def run_command(*arguments, columns=80):
    """Run `rhofit` with `arguments` on a UTF-8 terminal, and return its exit status and standard output."""
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="\n")
    with mock.patch.dict(os.environ, COLUMNS=str(columns)), redirect_stdout(stdout), redirect_stderr(io.StringIO()):
        status = main([str(argument) for argument in arguments])
    stdout.flush()
    return status, stdout.buffer.getvalue().decode()


def read_selection(selection):
    table = dict(selection.table)
    # The note of a failed candidate quotes an error message, which is not part of the interface.
    table["note"] = ",".join(note.partition(":")[0] for note in table["note"])
    return {"index": selection.index, "selected": selection.selected, "table": table}


def read_distribution(fit, points, with_intervals):
    quantiles = fit.ppf(PROBABILITIES)
    points = quantiles if points is None else points
    outputs = {"ppf": quantiles, "pdf": fit.pdf(points), "logpdf": fit.logpdf(points), "cdf": fit.cdf(points)}
    outputs |= {"sf": fit.sf(points[-1]), "rvs": fit.rvs(3, rng=0), "mean": fit.mean(), "std": fit.std()}
    outputs |= {"modes": fit.modes, "atoms": list(fit.atoms.items()), "outliers": fit.outliers}
    if isinstance(fit, rf.Histogram):
        outputs |= {"edges": fit.edges, "counts": fit.counts, "variances": fit.variances()}
    return outputs | ({"band": fit.band(points, level=0.9)} if with_intervals else {})


def read_joint_density(fit, points):
    draws = fit.rvs(4, rng=0)
    outputs = {"rvs": draws, "logpdf": fit.logpdf(draws if points is None else points), "outliers": fit.outliers}
    return outputs | {"marginal_ppf": [fit.marginal(j).ppf(PROBABILITIES[1::2]) for j in range(draws.shape[1])]}


def read_intensity(fit, points, with_intervals):
    outputs = {"rate": fit.rate(points), "expected": fit.expected(points[0], points[-1])}
    outputs |= {"simulate": fit.simulate(rng=0), "changes": [change._asdict() for change in fit.changes]}
    if with_intervals and isinstance(fit, rf.Intensity):
        outputs["band"] = fit.band(points, level=0.9)
    return outputs


def read_mean_curve(fit, points, with_intervals):
    outputs = {"predict": fit.predict(points), "family": fit.family, "dispersion": fit.dispersion}
    outputs |= {"outliers": fit.outliers, "changes": [change._asdict() for change in fit.changes]}
    if with_intervals:
        outputs["band"] = fit.band(points, level=0.9)
        outputs["predict_interval"] = fit.predict_interval(points, level=0.9, exposure=20)
    return outputs


def read_regression(fit, points):
    outputs = {"names": fit.names, "coef": fit.coef, "intercept": fit.intercept, "columns": fit.columns}
    outputs |= {"family": fit.family, "link": fit.link, "dispersion": fit.dispersion, "outliers": fit.outliers}
    outputs |= {"noise_ppf": fit.noise and fit.noise.ppf(PROBABILITIES), "strongest": fit.strongest()}
    outputs |= {"intervals": fit.intervals(0.9), "predict": fit.predict(points)}
    return outputs | {"predict_interval": fit.predict_interval(points, level=0.9, exposure=20)}


def read_groups(groups, points, with_intervals):
    summary = str(groups.summary())
    for message in groups.failures.values():
        summary = summary.replace(message, "<error message>")
    outputs = {"summary": summary, "keys": repr(list(groups)), "failures": repr(list(groups.failures))}
    return outputs | {"fits": [read_result(fit, points, with_intervals=with_intervals) for fit in groups.values()]}


def read_result(result, points=None, *, with_intervals=False, with_exports=False):
    """Return the outputs of `result`, evaluated at `points`.

    `with_intervals` adds the outputs that need the bootstrap; `with_exports` adds `to_dict` and `to_table`.
    """
    exports = {"to_dict": result.to_dict(), "to_table": result.to_table()} if with_exports else {}
    match result:
        case rf.Groups():
            return read_groups(result, points, with_intervals) | exports
        case rf.Selection():
            return {"summary": result.summary()} | read_selection(result)
        case rf.Density() | rf.Histogram():
            outputs = read_distribution(result, points, with_intervals)
        case rf.JointDensity():
            outputs = read_joint_density(result, points)
        case rf.Intensity() | rf.PlaneIntensity():
            outputs = read_intensity(result, points, with_intervals)
        case rf.MeanCurve():
            outputs = read_mean_curve(result, points, with_intervals)
        case rf.Regression():
            outputs = read_regression(result, points)
        case _:  # the result of `rhofit select`, whose class is not exported
            outputs = {}
    common = {"summary": result.summary(), "n": result.n, "dimension": result.dimension}
    return common | outputs | {"selection": read_selection(result.selection)} | exports
