"""Measure how the time and memory of each interface scale with the row count: python -m benchmarks.scaling [TEXT...]

Only the benchmarks whose names contain a TEXT are run. Each line gives the milliseconds at each row count, on the
slowest of several inputs, and the maximum growth factors of time and peak memory over a tenfold increase in rows.
"""

import contextlib
import io
import pickle
import sys
import tempfile
import time
import tracemalloc
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

import rhofit as rf
from rhofit.cli.main import main as run_cli
from rhofit.reporting.style import build_figure
from rhofit.sklearn import RhoBinner, RhoDensity, RhoRegressor, RhoSmoother

ROW_COUNTS = (30, 10**4, 10**5, 10**6)
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Dataset:
    name: str
    x: np.ndarray
    y: np.ndarray
    predictors: dict[str, np.ndarray] | np.ndarray  # The argument X of `rf.regress`.
    normal_matrix: np.ndarray  # Eight standard normal columns.
    family: str = "real"
    weights: np.ndarray | None = None

    @property
    def is_datetime(self):
        return self.x.dtype.kind == "M"

    @property
    def x_matrix(self):
        return self.x[:, None]


def draw_columns(row_count):
    rng = np.random.default_rng(row_count)
    x = rng.gamma(3, size=row_count) + 6 * (rng.random(row_count) < 0.2)
    return {
        "continuous": x,
        "rounded": x.round(1),
        "heavy-tailed": x + rng.standard_cauchy(row_count),
        "datetime": np.datetime64("2020-01-01", "s") + (x * 1e6).astype("m8[s]"),
    }


def generate_datasets(row_count):
    """Yield one dataset for each column of `draw_columns`, and one with weights."""
    rng = np.random.default_rng(1)
    columns = draw_columns(row_count)
    normal_matrix = rng.normal(size=(row_count, 8))
    signal = np.sin(columns["continuous"])
    for name, x in columns.items():
        noise = rng.standard_t(2 if name == "heavy-tailed" else 50, row_count)
        family = "poisson" if name == "rounded" else "real"
        y = rng.poisson(2 + signal) if family == "poisson" else signal + normal_matrix[:, 0] + noise
        predictors = {"x": x, **{f"z{j}": column for j, column in enumerate(normal_matrix.T)}}
        yield Dataset(name, x, y, predictors, normal_matrix, family)
    yield Dataset(
        "weighted", columns["continuous"], y, normal_matrix, normal_matrix, weights=rng.lognormal(size=row_count)
    )


def build_command_benchmark(command, *options):
    def prepare_call(data):
        path = Path(TEMPORARY_DIRECTORY.name, "table.csv")
        x = data.x.astype("M8[us]") if data.is_datetime else data.x
        pl.DataFrame({"x": x, "y": data.y, "z": data.normal_matrix[:, 0]}).write_csv(path)

        def run_command():
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                assert run_cli([command, str(path), *options]) == 0

        return run_command

    return prepare_call


def build_method_benchmark(estimator_name, call_method):
    """Time `call_method(fit, data)` on a newly unpickled fit, so that no cached result is reused."""

    def prepare_call(data):
        pickled_fit = pickle.dumps(FIT_BENCHMARKS[estimator_name](data)())
        return lambda: call_method(pickle.loads(pickled_fit), data)

    return prepare_call


def skip_datetimes(prepare_call):
    return lambda data: None if data.is_datetime else prepare_call(data)


def save_and_load_fit(fit, data):
    path = Path(TEMPORARY_DIRECTORY.name, "fit")
    fit.save(path)
    return rf.load(path)


# A benchmark takes a `Dataset` and returns the call to time, or None if it does not apply to that dataset.
FIT_BENCHMARKS = {
    "density": lambda data: partial(rf.density, data.x, weights=data.weights),
    "histogram": lambda data: partial(rf.histogram, data.x, weights=data.weights),
    "intensity": lambda data: partial(rf.intensity, data.x),
    "smooth": lambda data: partial(rf.smooth, data.x, data.y, weights=data.weights),
    "regress": lambda data: partial(rf.regress, data.predictors, data.y, weights=data.weights, family=data.family),
}
FROZEN_DISTRIBUTIONS = [stats.norm(4, 3), stats.gamma(2, scale=2), stats.cauchy(3)]
BENCHMARKS = FIT_BENCHMARKS | {
    "density, two columns": skip_datetimes(
        lambda data: partial(rf.density, np.c_[data.x, data.normal_matrix[:, 0]], weights=data.weights)
    ),
    "project": lambda data: partial(rf.project, data.x, weights=data.weights),
    "select, frozen laws": skip_datetimes(lambda data: partial(rf.select, FROZEN_DISTRIBUTIONS, data.x)),
    "select, fitting laws": skip_datetimes(lambda data: partial(rf.select, [stats.norm, stats.gamma, stats.t], data.x)),
    "aggregate": skip_datetimes(lambda data: partial(rf.aggregate, FROZEN_DISTRIBUTIONS, data.x)),
    "holdout": skip_datetimes(lambda data: partial(rf.holdout, [rf.density, rf.histogram], data.x)),
    "by, ten groups": lambda data: partial(rf.by, np.arange(len(data.x)) % 10, rf.histogram, data.x),
    "pdf, cdf": build_method_benchmark("density", lambda fit, data: (fit.pdf(data.x), fit.cdf(data.x))),
    "rvs": build_method_benchmark("density", lambda fit, data: fit.rvs(len(data.x), rng=0)),
    "summary, modes": build_method_benchmark("density", lambda fit, data: fit.summary()),
    "simulate": build_method_benchmark("intensity", lambda fit, data: fit.simulate(rng=0)),
    **{
        f"band of {name}": build_method_benchmark(name, lambda fit, data: fit.band(data.x))
        for name in ("density", "histogram", "intensity", "smooth")
    },
    "predict_interval of smooth": build_method_benchmark("smooth", lambda fit, data: fit.predict_interval(data.x)),
    "predict, intervals of regress": build_method_benchmark(
        "regress", lambda fit, data: (fit.predict(data.predictors), fit.intervals())
    ),
    "predict_interval of regress": build_method_benchmark(
        "regress", lambda fit, data: fit.predict_interval(data.predictors)
    ),
    "plot of smooth": build_method_benchmark("smooth", lambda fit, data: build_figure(fit.plot).savefig(io.BytesIO())),
    "save, load of density": build_method_benchmark("density", save_and_load_fit),
    "RhoDensity": skip_datetimes(lambda data: lambda: RhoDensity().fit(data.x_matrix).score(data.x_matrix)),
    "RhoBinner": skip_datetimes(lambda data: partial(RhoBinner().fit_transform, data.x_matrix)),
    "RhoSmoother": skip_datetimes(lambda data: lambda: RhoSmoother().fit(data.x_matrix, data.y).predict(data.x_matrix)),
    "RhoRegressor": lambda data: lambda: RhoRegressor().fit(data.normal_matrix, data.y).predict(data.normal_matrix),
    **{
        f"command {name}": build_command_benchmark(name, "--column", "x")
        for name in ("density", "histogram", "intensity")
    },
    "command select": skip_datetimes(build_command_benchmark("select", "--column", "x")),
    "command smooth": build_command_benchmark("smooth", "--x", "x", "--y", "y"),
    "command regress": build_command_benchmark("regress", "--response", "y"),
}


def measure_call(call, traces_memory):
    """Return the minimum seconds over at most 4 runs, stopping after 1 second, and the peak bytes.

    The peak is NaN unless `traces_memory`, and both are NaN if `call` is None.
    """
    if call is None:
        return np.nan, np.nan
    durations = []
    while len(durations) < 4 and sum(durations) < 1:
        start_time = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start_time)
    if not traces_memory:
        return min(durations), np.nan
    tracemalloc.start()
    call()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(durations), peak_bytes


def report_benchmark(name, prepare_call, datasets_by_size):
    prepare_call(datasets_by_size[0][0])()  # Compile before timing.
    # The axes are the row count, the dataset, and (seconds, peak bytes).
    measurements = np.array(
        [
            [measure_call(prepare_call(data), traces_memory=index == 0) for index, data in enumerate(datasets)]
            for datasets in datasets_by_size
        ]
    )
    time_growth, memory_growth = np.nanmax(measurements[2:] / measurements[1:-1], axis=(0, 1))
    slowest_dataset = datasets_by_size[0][np.nanargmax(measurements[-1, :, 0])]
    milliseconds = (f"{1e3 * seconds:9,.1f}" for seconds in np.nanmax(measurements[:, :, 0], axis=1))
    print(f"{name:32}", *milliseconds, f"{time_growth:7.1f}{memory_growth:7.1f}  {slowest_dataset.name}", flush=True)


def main(name_filters):
    datasets_by_size = [list(generate_datasets(row_count)) for row_count in ROW_COUNTS]
    print(f"{'':32}", *(f"{row_count:>9,}" for row_count in ROW_COUNTS), "   time memory  slowest")
    for name, prepare_call in BENCHMARKS.items():
        if not name_filters or any(text in name for text in name_filters):
            report_benchmark(name, prepare_call, datasets_by_size)


if __name__ == "__main__":
    main(sys.argv[1:])
