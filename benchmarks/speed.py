"""Compare the run times of rhofit and a peer in one process: python -m benchmarks.speed [TEXT...]

Only the benchmarks whose names contain a TEXT are run; "memory" selects the peak memory report. The two calls of a
benchmark alternate on the same data, and the minimum time of each is reported, which excludes compilation.
Each `prepare_` function generates the data and returns the pair (rhofit's call, the peer's call).
"""

import math
import sys
import time
import tracemalloc
import warnings
from functools import partial

import khisto
import numpy as np
from astropy.stats import bayesian_blocks
from KDEpy import FFTKDE
from pygam import PoissonGAM
from sklearn.linear_model import LassoCV
from sklearn.mixture import GaussianMixture

import rhofit as rf
from benchmarks.suites import signals
from benchmarks.suites.truths import TRUTHS
from rhofit.models.univariate.sieves import SIEVES
from rhofit.selection.statistic import build_cell_comparison
from rhofit.selection.tournament import Tournament

GRID = np.linspace(-3, 3, 1024)
MAX_ROUND_COUNT = 15


def draw_claw_sample(sample_size):
    return TRUTHS["smooth"]["claw"].draw_sample(np.random.default_rng(0), sample_size)


def draw_count_series(row_count):
    x = np.linspace(0, 1, row_count)
    return x, np.random.default_rng(0).poisson(5 * signals.evaluate_spikes(x))


def draw_sparse_regression(row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    return X, X[:, :10] @ np.geomspace(0.5, 2, 10) + rng.standard_t(3, row_count)


def prepare_khisto_comparison(estimator, sample_size):
    x = draw_claw_sample(sample_size)
    return lambda: estimator(x).pdf(GRID), lambda: khisto.histogram(x)


def prepare_large_histogram():
    x = draw_claw_sample(10**7)
    return lambda: rf.histogram(x), lambda: np.histogram(x, "auto")


def prepare_large_density():
    x = draw_claw_sample(10**7)
    return lambda: rf.density(x).pdf(GRID), lambda: FFTKDE(bw="ISJ").fit(x).evaluate(1024)


def prepare_pdf_evaluation():
    fit = rf.density(draw_claw_sample(10**4))
    points = draw_claw_sample(10**6)
    grid_values = fit.pdf(GRID)
    return lambda: fit.pdf(points), lambda: np.interp(points, GRID, grid_values)


def prepare_bivariate_density():
    x = np.random.default_rng(0).normal(size=(10**4, 2))
    x[:, 1] = x[:, 0] ** 2 + 0.4 * x[:, 1]
    return lambda: rf.density(x), lambda: min(GaussianMixture(k, random_state=0).fit(x).bic(x) for k in range(1, 13))


def prepare_intensity():
    rng = np.random.default_rng(0)
    proposals = rng.random(600_000)
    times = np.sort(proposals[rng.uniform(0, 42, len(proposals)) < signals.evaluate_bursts(proposals)][:20_000])
    return lambda: rf.intensity(times, window=(0, 1)), lambda: bayesian_blocks(times, fitness="events")


def prepare_large_intensity():
    times = draw_claw_sample(10**7)
    return lambda: rf.intensity(times, window=(-7, 7)), lambda: np.histogram(times, "auto")


def prepare_smooth():
    x, y = draw_count_series(2048)
    return (
        lambda: rf.smooth(x, y).predict(x),
        lambda: PoissonGAM(n_splines=60).gridsearch(x[:, None], y, progress=False),
    )


def prepare_large_smooth():
    x, y = draw_count_series(10**6)
    return lambda: rf.smooth(x, y), lambda: np.histogram(x, "auto")


def prepare_tournament():
    rng = np.random.default_rng(0)
    edges = np.linspace(-6, 6, 2049)
    masses = np.exp(-0.5 * ((edges[1:] - rng.normal(0, 0.3, (1000, 1))) / rng.uniform(0.7, 1.4, (1000, 1))) ** 2)
    frequencies = np.histogram(rng.normal(size=1000), edges)[0] / 1000
    compare = build_cell_comparison(masses / masses.sum(axis=1, keepdims=True), frequencies)
    return (
        lambda: Tournament(compare, np.zeros(1000)).find_minimizer(),
        lambda: Tournament(compare, np.zeros(1000)).compute_distances(),
    )


def prepare_projection(sieve):
    x = draw_claw_sample(10**6)
    return lambda: rf.project(x, sieve=sieve), lambda: np.histogram(x, "auto")


def prepare_regression(row_count, column_count):
    X, y = draw_sparse_regression(row_count, column_count)
    return lambda: rf.regress(X, y), lambda: LassoCV().fit(X, y)


DESIGN_SHAPES = [(100, 20), (500, 1000), (100_000, 50), (200, 20_000), (1_000_000, 20)]
BENCHMARKS = [
    ("tournament, 1,000 × 2,048", "all pairs, compiled", prepare_tournament),
    *(
        (f"{estimator.__name__}, n = {n:,}", "khisto", partial(prepare_khisto_comparison, estimator, n))
        for estimator in (rf.histogram, rf.density)
        for n in (10**3, 10**5)
    ),
    ("histogram, n = 10,000,000", "NumPy auto", prepare_large_histogram),
    ("density, n = 10,000,000", "KDEpy ISJ", prepare_large_density),
    ("pdf at 1,000,000 points", "np.interp", prepare_pdf_evaluation),
    ("intensity, n = 20,000", "Bayesian Blocks", prepare_intensity),
    ("intensity, n = 10,000,000", "NumPy auto", prepare_large_intensity),
    ("smooth, n = 2,048", "pygam grid search", prepare_smooth),
    ("smooth, n = 1,000,000", "NumPy auto", prepare_large_smooth),
    ("density, 10,000 × 2", "mixtures by BIC", prepare_bivariate_density),
    *((f"regress, {n:,} × {p:,}", "LassoCV", partial(prepare_regression, n, p)) for n, p in DESIGN_SHAPES),
    *((f"project {sieve}, n = 1,000,000", "NumPy auto", partial(prepare_projection, sieve)) for sieve in SIEVES),
]


def measure_min_seconds(calls, time_limit=4.0):
    """Return the minimum run time of each of `calls`.

    Run at least two rounds, because the first may compile, and stop once `time_limit` seconds have elapsed.
    """
    min_seconds = [math.inf] * len(calls)
    deadline = time.perf_counter() + time_limit
    for round_index in range(MAX_ROUND_COUNT):
        for call_index, call in enumerate(calls):
            start_time = time.perf_counter()
            call()
            min_seconds[call_index] = min(min_seconds[call_index], time.perf_counter() - start_time)
        if round_index > 0 and time.perf_counter() > deadline:
            break
    return min_seconds


def report_peak_memory():
    sample = draw_claw_sample(10**7)
    x, counts = draw_count_series(10**6)
    calls = [(rf.histogram, [sample]), (rf.intensity, [sample]), (rf.smooth, [x, counts.astype(float)])]
    calls += [(rf.regress, draw_sparse_regression(*shape)) for shape in DESIGN_SHAPES[-2:]]
    for estimator, arrays in calls:
        estimator(*arrays)  # Compile before tracing.
        tracemalloc.start()
        estimator(*arrays)
        peak_ratio = tracemalloc.get_traced_memory()[1] / sum(array.nbytes for array in arrays)
        print(f"peak memory of {estimator.__name__} on {arrays[0].shape}: {peak_ratio:.2f} × the data")
        tracemalloc.stop()


def main(name_filters):
    warnings.simplefilter("ignore")
    for name, peer, prepare_calls in BENCHMARKS:
        if not name_filters or any(text in name for text in name_filters):
            rhofit_seconds, peer_seconds = measure_min_seconds(prepare_calls())
            print(
                f"{name:38} {rhofit_seconds * 1e3:7.1f} ms   {peer:20} {peer_seconds * 1e3:7.1f} ms   "
                f"ratio {rhofit_seconds / peer_seconds:.3f}"
            )
    if name_filters in ([], ["memory"]):
        report_peak_memory()


if __name__ == "__main__":
    main(sys.argv[1:])
