"""Random densities and rates, on which constants are calibrated. None of them is a case of the suites.

Reordering the calls to `rng` changes the truth that a seed generates.
"""

import numpy as np
from scipy import stats

from benchmarks.suites.truths import (
    Truth,
    add_outliers,
    add_rounding,
    build_mixture,
    build_normal_mixture,
    build_step_density,
)

GRID = np.linspace(0, 1, 20_001)


def draw_log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def build_piecewise_linear_density(values, grid):
    """Return the density proportional to the linear interpolant of the nonnegative `values` on `grid`."""
    integrals = np.append(0, np.cumsum(np.diff(grid) * (values[1:] + values[:-1]) / 2))
    return Truth(
        lambda x: np.interp(x, grid, values / integrals[-1], left=0, right=0),
        lambda rng, n: np.interp(rng.random(n), integrals / integrals[-1], grid),
    )


def draw_scipy_distribution(rng):
    """Return a SciPy distribution with random shape parameters, whether or not rhofit has it as a candidate."""

    def draw_shape(low, high):
        return draw_log_uniform(rng, low, high)

    factories = [
        *[stats.norm] * 4,
        stats.logistic,
        stats.laplace,
        stats.cauchy,
        stats.uniform,
        stats.expon,
        stats.gumbel_r,
        stats.gumbel_l,
        stats.halfnorm,
        stats.moyal,
        stats.hypsecant,
        stats.anglit,
        lambda: stats.t(draw_shape(1.5, 10)),
        lambda: stats.gamma(draw_shape(0.4, 12)),
        lambda: stats.lognorm(draw_shape(0.2, 1.8)),
        lambda: stats.weibull_min(draw_shape(0.6, 5)),
        lambda: stats.beta(draw_shape(0.5, 10), draw_shape(0.7, 10)),
        lambda: stats.pareto(draw_shape(1, 5)),
        lambda: stats.lomax(draw_shape(1.5, 6)),
        lambda: stats.skewnorm(rng.normal(0, 5)),
        lambda: stats.triang(rng.random()),
        lambda: stats.gennorm(draw_shape(0.7, 6)),
        stats.wald,
        lambda: stats.johnsonsu(rng.normal(), draw_shape(0.8, 3)),
        lambda: stats.exponnorm(draw_shape(0.5, 6)),
    ]
    return Truth.from_scipy(factories[rng.integers(len(factories))]())


def draw_candidate_distribution(rng):
    """Return one of the parametric distributions that `rf.density` is expected to identify."""
    shape = draw_log_uniform(rng, 0.5, 4)
    distributions = [
        stats.norm(),
        stats.norm(),
        stats.uniform(),
        stats.expon(),
        stats.lognorm(shape / 2),
        stats.gamma(shape),
        stats.t(1.5 * shape),
        stats.laplace(),
        stats.gumbel_r(),
        stats.pareto(2 * shape),
        stats.beta(shape, 3),
    ]
    return Truth.from_scipy(distributions[rng.integers(len(distributions))])


def draw_normal_mixture(rng):
    component_count = rng.choice([2, 2, 2, 3, 3, 4, 5, 7])
    scales = draw_log_uniform(rng, rng.choice([0.07, 0.07, 0.5, 0.5, 1.0]), 1, component_count)
    weights = rng.dirichlet(np.full(component_count, rng.choice([1.0, 3.0])))
    separation = rng.choice([1.2, 1.2, 3.0])
    return build_normal_mixture(weights, rng.normal(0, separation * component_count**0.5, component_count), scales)


def draw_heterogeneous_mixture(rng):
    component_count = rng.choice([2, 2, 2, 3, 4])
    components = [
        draw_scipy_distribution(rng).apply_location_scale(
            rng.uniform(0, 4 * component_count) * (index > 0), draw_log_uniform(rng, 0.3, 2)
        )
        for index in range(component_count)
    ]
    return build_mixture(rng.dirichlet(np.full(component_count, 3)), components)


def draw_cosine_sum(rng, frequency_scale, is_nonstationary=False):
    """Return a sum of 12 cosines with random frequencies and phases on `GRID`, scaled to unit variance."""
    coordinates = GRID ** draw_log_uniform(rng, 0.3, 3.5) if is_nonstationary else GRID
    frequencies = rng.normal(0, frequency_scale, 12)
    return np.cos(2 * np.pi * (coordinates[:, None] * frequencies + rng.random(12))).sum(axis=1) / 6**0.5


def draw_smooth_curve(rng):
    signal = draw_cosine_sum(rng, draw_log_uniform(rng, 0.7, 6), rng.random() < 0.5) * rng.uniform(0.3, 1)
    values = np.exp(signal) if rng.random() < 0.5 else np.hypot(1 + 0.7 * signal, 0.2) + 0.7 * signal + 1
    is_tapered = rng.random() < 0.5
    return build_piecewise_linear_density(values * np.exp(-32 * (GRID - 0.5) ** 2 * is_tapered), GRID)


def draw_step_function(rng):
    step_count = rng.integers(2, 9)
    widths = rng.dirichlet(np.full(step_count, 2))
    return build_step_density(np.append(0, np.cumsum(widths)), widths * draw_log_uniform(rng, 1, 8, step_count))


def draw_piecewise_linear_curve(rng):
    knots = np.append(0, np.cumsum(rng.dirichlet(np.full(rng.integers(2, 10), 4))))
    knot_values = np.maximum(rng.uniform(-0.3, 1, len(knots)), 0) + 1e-9
    return build_piecewise_linear_density(np.interp(GRID, knots, knot_values), GRID)


def draw_piecewise_smooth_curve(rng):
    jumps = np.sort(rng.uniform(0.1, 0.9, rng.integers(1, 4)))
    log_levels = np.cumsum(rng.choice([-1, 1], len(jumps) + 1) * rng.uniform(0.5, 1.5, len(jumps) + 1))
    log_values = 0.6 * draw_cosine_sum(rng, draw_log_uniform(rng, 0.4, 2)) + log_levels[np.searchsorted(jumps, GRID)]
    is_tapered = rng.random() < 0.4
    return build_piecewise_linear_density(np.exp(log_values - 20 * (GRID - 0.5) ** 2 * is_tapered), GRID)


def draw_peaks_on_background(rng):
    values = np.exp(rng.normal(-1, 2) * GRID + rng.normal() * GRID**2)
    values /= values.mean()
    for _ in range(rng.integers(1, 4)):
        width = draw_log_uniform(rng, 0.004, 0.04)
        peak_distribution = [stats.norm, stats.norm, stats.cauchy, stats.moyal][rng.integers(4)]
        values += draw_log_uniform(rng, 0.04, 1) * peak_distribution.pdf(GRID, rng.uniform(0.1, 0.9), width)
    return build_piecewise_linear_density(values, GRID)


def draw_parametric_trend(rng):
    """Return a constant, linear or exponential trend."""
    slope = rng.choice([0, 0, 1]) * rng.uniform(-1.8, 1.8)
    values = np.exp(2 * slope * GRID) if rng.random() < 0.5 else 1 + slope * (GRID - 0.5)
    return build_piecewise_linear_density(values, GRID)


def draw_low_frequency_curve(rng):
    log_values = draw_cosine_sum(rng, draw_log_uniform(rng, 0.4, 2.5), rng.random() < 0.5) * rng.uniform(0.2, 0.8)
    return build_piecewise_linear_density(np.exp(log_values), GRID)


def draw_seasonal_curve(rng):
    angles = 2 * np.pi * (draw_log_uniform(rng, 3, 40) * GRID + rng.random())
    cycle = np.sin(angles) + rng.normal(0, 0.3) * np.sin(2 * angles + 1)
    return build_piecewise_linear_density(np.exp(rng.uniform(0.2, 1.2) * cycle + rng.normal(0, 0.7) * GRID), GRID)


def draw_bursts(rng):
    """Return a constant plus pulses with a fast rise and an exponential or power-law decay."""
    values = np.ones(len(GRID))
    for _ in range(rng.integers(1, 6)):
        elapsed_time = np.maximum(GRID - rng.random(), 0)
        decay_time = draw_log_uniform(rng, 0.003, 0.1)
        is_exponential = rng.random() < 0.6
        decay = np.exp(-elapsed_time / decay_time) if is_exponential else (1 + 4 * elapsed_time / decay_time) ** -1.5
        amplitude = draw_log_uniform(rng, 0.03, 0.6) / decay_time
        rise_time = decay_time * draw_log_uniform(rng, 0.01, 0.5)
        values += amplitude * decay * -np.expm1(-elapsed_time / rise_time)
    return build_piecewise_linear_density(values, GRID)


TRUTH_GENERATORS = {
    "scipy_distribution": draw_scipy_distribution,
    "candidate_distribution": draw_candidate_distribution,
    "normal_mixture": draw_normal_mixture,
    "heterogeneous_mixture": draw_heterogeneous_mixture,
    "smooth_curve": draw_smooth_curve,
    "step_function": draw_step_function,
    "piecewise_linear_curve": draw_piecewise_linear_curve,
    "piecewise_smooth_curve": draw_piecewise_smooth_curve,
    "peaks_on_background": draw_peaks_on_background,
    "parametric_trend": draw_parametric_trend,
    "low_frequency_curve": draw_low_frequency_curve,
    "seasonal_curve": draw_seasonal_curve,
    "bursts": draw_bursts,
}

# Consecutive seeds cycle through these lists, so a repeated kind is proportionally more frequent.
DENSITY_KINDS = [
    "scipy_distribution",
    "normal_mixture",
    "heterogeneous_mixture",
    "smooth_curve",
    "candidate_distribution",
    "normal_mixture",
    "heterogeneous_mixture",
    "smooth_curve",
    "step_function",
    "piecewise_linear_curve",
    "piecewise_smooth_curve",
    "peaks_on_background",
]
RATE_KINDS = [
    "parametric_trend",
    "low_frequency_curve",
    "smooth_curve",
    "low_frequency_curve",
    "smooth_curve",
    "step_function",
    "step_function",
    "piecewise_linear_curve",
    "piecewise_smooth_curve",
    "peaks_on_background",
    "bursts",
    "seasonal_curve",
]


def draw_density_problem(seed):
    """Return (kind, truth, sample size). 8 % of the truths add outliers to their samples, and 12 % round them."""
    rng = np.random.default_rng([77, seed])
    kind = DENSITY_KINDS[seed % len(DENSITY_KINDS)]
    truth = TRUTH_GENERATORS[kind](rng)
    if rng.random() < 0.5 and kind != "candidate_distribution":
        truth = truth.apply_location_scale(rng.normal(0, 10), draw_log_uniform(rng, 0.1, 10))
    interquartile_range = stats.iqr(truth.draw_sample(rng, 500))
    contamination_draw = rng.random()
    if contamination_draw < 0.08:
        truth = add_outliers(truth, *rng.choice([-1, 1], 2) * interquartile_range * draw_log_uniform(rng, 30, 1e6, 2))
    elif contamination_draw < 0.2:
        truth = add_rounding(truth, 10 ** np.floor(np.log10(interquartile_range / 8)))
    return kind, truth, int(draw_log_uniform(rng, 50, 30_000))


def draw_rate_problem(seed):
    """Return (kind, truth, event count), where the truth is a rate on (0, 1), normalized to a density."""
    rng = np.random.default_rng([80, seed])
    kind = RATE_KINDS[seed % len(RATE_KINDS)]
    return kind, TRUTH_GENERATORS[kind](rng), int(draw_log_uniform(rng, 80, 50_000))
