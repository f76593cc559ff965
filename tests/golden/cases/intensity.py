"""Cases of `rf.intensity`."""

import numpy as np

import rhofit as rf

from ..outputs import read_result
from ..registry import register_case, register_cases

POINTS = np.linspace(3.137, 96.71, 7)


def draw_events(rng, rate_function):
    """Draw a Poisson process on (0, 100) by thinning."""
    max_rate = rate_function(np.linspace(0, 100, 10_001)).max()
    times = np.sort(rng.uniform(0, 100, rng.poisson(100 * max_rate)))
    return times[rng.uniform(0, max_rate, len(times)) < rate_function(times)]


def compute_step_rate(t):
    return np.where(t < 40, 8.0, 2.0)


def build_case(rate_function, with_intervals=False, **options):
    def run_intensity(rng):
        fit = rf.intensity(draw_events(rng, rate_function), **{"window": (0, 100)} | options)
        return read_result(fit, POINTS, with_intervals=with_intervals)

    return run_intensity


register_cases(
    "intensity",
    {
        "default_window": build_case(compute_step_rate, window=None),
        "exponential_trend": build_case(lambda t: np.exp(t / 40), True),
        "peak": build_case(lambda t: 2 + 30 * np.exp(-(((t - 50) / 3) ** 2))),
        "slow_cycle": build_case(lambda t: 8 * np.exp(np.sin(t / 3))),
        "fast_cycle": build_case(lambda t: (8 + t / 10) * np.exp(np.sin(2 * np.pi * t))),
        "polynomials": build_case(lambda t: (1 + t / 40) ** 2, models="polynomials"),
        "partitions": build_case(compute_step_rate, models="partitions", penalty=0.5),
        "theory": build_case(compute_step_rate, penalty="theory"),
        "theory_polynomials": build_case(compute_step_rate, penalty="theory", models="polynomials", window=None),
        "empty": build_case(np.zeros_like),
    },
)


@register_case
def run_intensity_gaps(rng):
    times = draw_events(rng, lambda t: 5 + 3 * np.sin(t / 15))
    return read_result(rf.intensity(times[(times < 30) | (times > 55)], window=[(0, 30), (55, 100)]), POINTS)


@register_case
def run_intensity_dates(rng):
    start = np.datetime64("2020-01-01")
    dates = start + (2 * draw_events(rng, compute_step_rate)).astype(int).astype("m8[D]")
    return read_result(rf.intensity(dates, unit="W"), start + (48 * POINTS).astype(int).astype("m8[h]"))


@register_case
def run_intensity_batches(rng):
    return read_result(rf.intensity(np.repeat(draw_events(rng, compute_step_rate), 3)), POINTS)


@register_case
def run_intensity_plane(rng):
    points = rng.beta(2, 4, (150, 2)) * [2, 1]
    return read_result(rf.intensity(points, window=[(0, 2), (0, 1)]), np.array([[0.2, 0.1], [0.5, 0.3], [1.5, 0.8]]))


@register_case
def run_intensity_plane_constant(rng):
    return read_result(rf.intensity(rng.random((6, 2)), window=[(0, 2), (0, 1)]), np.array([[0.2, 0.1], [1.5, 0.8]]))
