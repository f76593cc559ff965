"""Adapters for existing density and histogram estimators, the peers.

Requires scikit-learn, astropy, KDEpy, fastkde, khisto and pyvinecopulib, and R with logspline, mclust, ks and
histogram. No peer is given the support. A kernel estimator supplies only its bandwidth; the kernel sum is evaluated
here, so that the loss does not depend on the peer's plotting grid.
"""

import math
import signal
from collections.abc import Callable
from typing import Any

import fastkde
import KDEpy
import khisto
import numpy as np
from astropy.stats import bayesian_blocks, knuth_bin_width
from pyvinecopulib.core import Kde1d
from scipy import interpolate, stats
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity

from benchmarks.r_session import RSession
from benchmarks.scoring import Data
from benchmarks.suites.signals import Array
from benchmarks.suites.truths import Pdf, build_histogram_pdf, build_normal_mixture, integrate_adaptively

type Histogram = tuple[Array, Array]  # (edges, counts)
type Estimator = Callable[[Array], Any]

CPU_TIMEOUT_SECONDS = 20  # Of this process, so R's CPU time is not counted.
WALL_TIMEOUT_SECONDS = 3 * CPU_TIMEOUT_SECONDS
R_SESSION = RSession(timeout_seconds=5 * CPU_TIMEOUT_SECONDS)


def fit_with_timeout(estimator: Estimator, data: Data) -> Any:
    """Return `estimator(data["x"])`, or raise TimeoutError."""

    def raise_timeout(*_: object) -> None:
        raise TimeoutError(f"the fit exceeded {CPU_TIMEOUT_SECONDS} s of CPU time or {WALL_TIMEOUT_SECONDS} s in total")

    timers = [
        (signal.SIGPROF, signal.ITIMER_PROF, CPU_TIMEOUT_SECONDS),
        (signal.SIGALRM, signal.ITIMER_REAL, WALL_TIMEOUT_SECONDS),
    ]
    for signal_number, timer, seconds in timers:
        signal.signal(signal_number, raise_timeout)
        signal.setitimer(timer, seconds)
    try:
        return estimator(data["x"])
    finally:
        for _, timer, _ in timers:
            signal.setitimer(timer, 0)


def build_kde(x: Array, bandwidth: float) -> Pdf:
    """Return a Gaussian kernel estimate, linearly binned at 16 points per `bandwidth`.

    Gaps in `x` that are wider than the truncated kernel are shortened to its width, which bounds the grid size.
    """
    if not 0 < bandwidth < math.inf:
        raise ValueError(f"bandwidth must be positive and finite, but is {bandwidth}")
    x = np.sort(x)
    step = bandwidth / 16
    radius = 128  # Of the truncated kernel, in steps.
    coordinates = radius + np.r_[0, np.cumsum(np.minimum(np.diff(x) / step, 2 * radius))]
    indices = coordinates.astype(int)
    fractions = coordinates - indices
    grid_size = int(coordinates[-1]) + radius + 2
    counts = np.bincount(indices, 1 - fractions, grid_size) + np.bincount(indices + 1, fractions, grid_size)
    values = np.convolve(counts / len(x), stats.norm.pdf(step * np.arange(-radius, radius + 1), 0, bandwidth), "same")
    midpoints = (x[1:] + x[:-1]) / 2

    def evaluate_pdf(points: Array) -> Array:
        nearest_indices = np.searchsorted(midpoints, points)
        offsets = (points - x[nearest_indices]) / step
        densities = np.interp(coordinates[nearest_indices] + offsets, np.arange(grid_size), values)
        return np.where(np.abs(offsets) < radius, densities, 0.0)

    return evaluate_pdf


def build_multivariate_kde(x: Array, covariance: Array) -> Pdf:
    """Return the Gaussian kernel estimate with kernel `covariance`, summed in single precision."""
    cholesky_factor = np.linalg.cholesky(covariance)
    center = np.median(x, axis=0)
    normalizer = 1 / (len(x) * np.prod(np.diag(cholesky_factor)) * (2 * np.pi) ** (x.shape[1] / 2))
    z = np.linalg.solve(cholesky_factor, (x - center).T)
    # The product of the two augmented matrices is -|u - z|² / 2.
    augmented_sample = np.vstack([z, -(z * z).sum(axis=0) / 2, np.ones(len(x))])

    def evaluate_pdf(points: Array) -> Array:
        u = np.linalg.solve(cholesky_factor, (points - center).T).T
        augmented_points = np.c_[u, np.ones(len(u)), -(u * u).sum(axis=1) / 2]
        kernel_sums = []
        for start in range(0, len(u), 16):
            exponents = (augmented_points[start : start + 16] @ augmented_sample).astype(np.float32)
            exponents.clip(-80, None, out=exponents)
            kernel_sums.append(np.exp(exponents, out=exponents).sum(axis=1, dtype=np.float32))
        return normalizer * np.concatenate(kernel_sums)

    return evaluate_pdf


def normalize_pdf(pdf: Pdf, x: Array) -> Pdf:
    """Clip `pdf` at zero and rescale it to unit mass, so that the loss excludes the peer's integration error."""
    tail_offsets = np.ptp(x) * np.geomspace(1e-6, 1e6, 100)
    knots = np.unique(np.r_[np.quantile(x, np.linspace(0, 1, 300)), x.min() - tail_offsets, x.max() + tail_offsets])
    mass = integrate_adaptively(lambda points: np.maximum(pdf(points), 0)[None], knots)[0]
    return lambda points: np.maximum(pdf(points), 0) / mass


def fit_fastkde(x: Array) -> Pdf:
    """Fit fastKDE on its default grid or a finer one. Centering keeps the finer grid regular in floating point."""
    center = np.median(x, axis=0)
    columns = np.atleast_2d((x - center).T)
    min_grid_size = {1: 2**14, 2: 512}.get(len(columns), 0)
    grid_sizes = np.maximum(20 * np.ptp(columns, axis=1) / columns.std(axis=1), min_grid_size)
    point_counts = 2 ** np.ceil(np.log2(grid_sizes)).astype(int) + 1
    values, axes = fastkde.pdf(*columns, num_points=point_counts, use_xarray=False)
    axes = [axes] if x.ndim == 1 else axes
    values = np.maximum(values.T, 0)
    values /= values.sum() * np.prod([np.ptp(axis) / (len(axis) - 1) for axis in axes])
    if x.ndim == 1:
        return lambda points: np.interp(points - center, axes[0], values, 0, 0)
    interpolator = interpolate.RegularGridInterpolator(axes, values, bounds_error=False, fill_value=0)
    return lambda points: interpolator(points - center)


def fit_logspline(x: Array) -> Pdf:
    """Fit R's logspline. The linear tails are evaluated directly, because dlogspline's cubic terms cancel there."""
    output = R_SESSION.evaluate_code("fit <- logspline(x); c(fit$coef.pol, fit$knots, fit$coef.kts)", x)
    intercept, slope = output[:2]
    knots, cubic_coefficients = output[2:].reshape(2, -1)
    right_tail_slope = slope + 3 * cubic_coefficients @ (knots[-1] - knots) ** 2

    def evaluate_pdf(points: Array) -> Array:
        clipped = np.minimum(points, knots[-1])
        cubic_terms = np.maximum(clipped[:, None] - knots, 0) ** 3 @ cubic_coefficients
        return np.exp(intercept + slope * clipped + cubic_terms + right_tail_slope * (points - clipped))

    return normalize_pdf(evaluate_pdf, x)


def fit_mclust(x: Array) -> Pdf:
    code = "p <- densityMclust(x, plot = FALSE, verbose = FALSE)$parameters; rbind(p$pro, p$mean, p$variance$sigmasq)"
    weights, means, variances = R_SESSION.evaluate_code(code, x).reshape(-1, 3).T
    return build_normal_mixture(weights, means, np.sqrt(variances)).pdf


def fit_kde1d(x: Array) -> Pdf:
    fit = Kde1d(grid_size=4000)
    fit.fit(x)
    return normalize_pdf(fit.pdf, x)


def select_bandwidth_by_cross_validation(x: Array) -> float:
    grid = {"bandwidth": stats.iqr(x) * np.geomspace(0.01, 5, 16)}
    return float(GridSearchCV(KernelDensity(), grid).fit(x[:, None]).best_params_["bandwidth"])


def fit_mixture_by_bic(x: Array) -> Pdf:
    """Add full-covariance Gaussian components until three consecutive additions fail to lower the BIC."""
    center, scale = np.median(x, axis=0), stats.iqr(x, axis=0)
    z = (x - center) / scale
    fits, bics = [], []
    while len(fits) < 30 and (not bics or len(bics) - np.argmin(bics) <= 3):
        fits.append(GaussianMixture(len(fits) + 1, tol=3e-4, max_iter=200, random_state=0).fit(z))
        bics.append(fits[-1].bic(z))
    best_fit = fits[np.argmin(bics)]
    return lambda points: np.exp(best_fit.score_samples((points - center) / scale)) / scale.prod()


def fit_ks_kde(x: Array) -> Pdf:
    d = x.shape[1]
    code = f"x <- matrix(x, ncol = {d}, byrow = TRUE); Hpi(x, nstage = 2, binned = ks:::default.bflag({d}, nrow(x)))"
    return build_multivariate_kde(x, R_SESSION.evaluate_code(code, x).reshape(d, d))


def fit_numpy_histogram(x: Array, bins: Any) -> Histogram:
    counts, edges = np.histogram(x, bins)
    return edges, counts


def fit_khisto_histogram(x: Array) -> Histogram:
    counts, edges = khisto.histogram(x, density=False)
    return edges, counts


def fit_r_histogram(x: Array) -> Histogram:
    code = "h <- histogram::histogram(x, verbose = FALSE, plot = FALSE); c(h$breaks, h$counts)"
    output = R_SESSION.evaluate_code(code, x)
    edge_count = len(output) // 2 + 1
    return output[:edge_count], output[edge_count:]


PEERS: dict[str, dict[str, Estimator]] = {
    "density": {
        "scipy_kde": lambda x: build_kde(x, math.sqrt(stats.gaussian_kde(x).covariance[0, 0])),
        "kdepy_isj": lambda x: build_kde(x, KDEpy.FFTKDE(bw="ISJ").fit(x).bw),
        "fastkde": fit_fastkde,
        "r_density_sj": lambda x: build_kde(x, R_SESSION.evaluate_code("bw.SJ(x)", x)[0]),
        "r_logspline": fit_logspline,
        "r_mclust": fit_mclust,
        "kde1d": fit_kde1d,
        "khisto": lambda x: build_histogram_pdf(*fit_khisto_histogram(x)),
        "sklearn_cv": lambda x: build_kde(x, select_bandwidth_by_cross_validation(x)),
    },
    "histogram": {
        "numpy_auto": lambda x: fit_numpy_histogram(x, "auto"),
        "numpy_stone": lambda x: fit_numpy_histogram(x, "stone"),
        "astropy_knuth": lambda x: fit_numpy_histogram(x, knuth_bin_width(x, return_bins=True)[1]),
        "astropy_blocks": lambda x: fit_numpy_histogram(x, bayesian_blocks(x)),
        "khisto": fit_khisto_histogram,
        "r_histogram": fit_r_histogram,
    },
    "density_nd": {
        "scipy_kde": lambda x: build_multivariate_kde(x, stats.gaussian_kde(x.T).covariance),
        "r_ks": fit_ks_kde,
        "fastkde": fit_fastkde,
        "sklearn_gmm_bic": fit_mixture_by_bic,
    },
}
