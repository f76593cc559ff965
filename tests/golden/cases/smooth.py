"""Cases of `rf.smooth`."""

import numpy as np
from scipy import stats

import rhofit as rf

from ..outputs import read_result
from ..registry import register_case, register_cases

X = np.linspace(0, 10, 300)
MEAN = 6 * np.exp(np.sin(X * 0.7))
EXPOSURE = 20 + 7 * (np.arange(300) % 11)
POINTS = np.r_[-1, np.linspace(0.313, 9.671, 6)]


def draw_real(rng):
    return MEAN - 8 + rng.normal(size=300)


def draw_negative_binomial(rng):
    return rng.poisson(MEAN * rng.gamma(3, 1 / 3, 300))


def draw_gamma(rng):
    return MEAN * rng.gamma(4, 1 / 4, 300)


def draw_beta_binomial(rng):
    return rng.binomial(EXPOSURE, rng.beta(MEAN, 20 - MEAN))


def draw_zero_inflated(rng):
    return MEAN * rng.lognormal(0, 1.2, 300) * (rng.random(300) < 0.45)


def draw_autocorrelated(rng):
    noise = rng.normal(size=300)
    for index in range(1, 300):
        noise[index] += 0.5 * noise[index - 1]
    return X + noise


def build_case(draw_response, with_intervals=False, **options):
    return lambda rng: read_result(rf.smooth(X, draw_response(rng), **options), POINTS, with_intervals=with_intervals)


register_cases(
    "smooth",
    {
        "real": build_case(draw_real, family="real"),
        "real_auto": build_case(lambda rng: draw_real(rng) + 40 * (np.arange(300) % 70 == 9)),
        "poisson": build_case(lambda rng: rng.poisson(MEAN), family="poisson"),
        "poisson_auto_exposure": build_case(lambda rng: rng.poisson(MEAN * EXPOSURE / 50), exposure=EXPOSURE),
        "poisson_overdispersed": build_case(draw_negative_binomial, True, family="poisson"),
        "negative_binomial": build_case(draw_negative_binomial, True, family="negative_binomial"),
        "negative_binomial_auto": build_case(draw_negative_binomial),
        "gamma": build_case(draw_gamma, True, family="gamma"),
        "gamma_auto": build_case(draw_gamma),
        "bernoulli": build_case(lambda rng: rng.binomial(1, MEAN / 20), family="binomial"),
        "binomial": build_case(
            lambda rng: rng.binomial(EXPOSURE, MEAN / 20), True, family="binomial", exposure=EXPOSURE
        ),
        "binomial_overdispersed": build_case(draw_beta_binomial, True, family="binomial", exposure=EXPOSURE),
        "weights": build_case(draw_real, weights=EXPOSURE**2, penalty=2),
        "known_noise": build_case(lambda rng: MEAN + rng.standard_cauchy(300), True, noise=stats.cauchy()),
        "zero_inflated_real": build_case(draw_zero_inflated, True),
        "zero_inflated_counts": build_case(lambda rng: np.round(draw_zero_inflated(rng))),
        "heteroscedastic": build_case(lambda rng: MEAN - 8 + np.exp(X / 3 - 2) * rng.normal(size=300)),
        "autocorrelated": build_case(draw_autocorrelated, True),
        "changes": build_case(lambda rng: 4 * (X > 3) - 6 * (X > 7) + rng.normal(size=300)),
        "rounded": build_case(lambda rng: np.round(X / 4 - 1 + 0.3 * rng.normal(size=300))),
        "polynomials": build_case(lambda rng: rng.poisson(MEAN), models="polynomials"),
        "theory": build_case(lambda rng: rng.poisson(20 * MEAN), family="poisson", penalty="theory"),
    },
)


@register_case
def run_smooth_seasonal_dates(rng):
    days = np.arange(400)
    dates = np.datetime64("2022-01-03") + days.astype("m8[D]")
    counts = rng.poisson((20 + days / 20) * np.where(days % 7 > 4, 0.4, 1))
    return read_result(rf.smooth(dates, counts), dates[5::57])


@register_case
def run_smooth_levels(rng):
    x = rng.integers(0, 9, 300)
    return read_result(rf.smooth(x, rng.normal(0, 3, 9)[x] + rng.normal(size=300)), np.arange(9))
