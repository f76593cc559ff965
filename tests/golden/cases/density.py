"""Cases of `rf.density`, `rf.histogram` and `rf.project`."""

import numpy as np

import rhofit as rf

from ..outputs import read_result
from ..registry import register_case, register_cases


def draw_bimodal(rng, size=300):
    return np.where(rng.random(size) < 0.6, rng.normal(0, 1, size), rng.normal(4, 0.5, size))


def draw_beta(rng, size=300):
    return rng.beta(2, 5, size)


def draw_steps(rng):
    return np.r_[rng.uniform(0, 1, 400), rng.uniform(0.3, 0.5, 400)]


def draw_heaped(rng):
    ages = rng.normal(45, 12, 1500)
    return np.where(rng.random(1500) < 0.4, 5 * np.round(ages / 5), np.round(ages))


def draw_dates(rng):
    return np.datetime64("2021-03-01") + rng.gamma(4, 20, 300).astype(int).astype("m8[D]")


def draw_ring(rng, size=400):
    angles = rng.uniform(0, 2 * np.pi, size)
    radii = rng.normal(3, 0.15, size)
    return np.c_[radii * np.cos(angles), radii * np.sin(angles)]


def draw_parabola(rng, size=250):
    x = rng.normal(size=size)
    return np.c_[x, x**2 + 0.3 * rng.normal(size=size)]


def draw_clusters(rng, size=250):
    return rng.standard_t(5, (size, 2)) + 5 * (rng.random((size, 1)) < 0.4)


def build_case(estimator, draw_sample, with_intervals=False, **options):
    return lambda rng: read_result(estimator(draw_sample(rng), **options), with_intervals=with_intervals)


register_cases(
    "density",
    {
        "normal": build_case(rf.density, lambda rng: rng.normal(5, 2, 200), True),
        "uniform": build_case(rf.density, lambda rng: rng.uniform(2, 7, 400)),
        "heavy_tail": build_case(rf.density, lambda rng: np.r_[rng.lognormal(0, 2, 300), -1e9]),
        "steps": build_case(rf.density, draw_steps),
        "rounded": build_case(rf.density, lambda rng: np.round(2 * draw_bimodal(rng, 600)) / 2),
        "significant_digits": build_case(rf.density, lambda rng: [float(f"{x:.2g}") for x in rng.lognormal(3, 2, 900)]),
        "heaped": build_case(rf.density, draw_heaped),
        "atoms": build_case(rf.density, lambda rng: np.clip(rng.normal(1, 1, 300), 0, 2.5)),
        "atoms_only": build_case(rf.density, lambda rng: np.full(30, 2.5)),
        "duplicated": build_case(rf.density, lambda rng: np.repeat(rng.normal(size=150), 4)),
        "dates": build_case(rf.density, draw_dates),
        "durations": build_case(rf.density, lambda rng: rng.exponential(4000, 200).astype(int).astype("m8[s]")),
        "periodic": build_case(
            rf.density, lambda rng: rng.vonmises(3, 2, 250) % (2 * np.pi), support=(0, 2 * np.pi), periodic=True
        ),
        "support": build_case(rf.density, lambda rng: rng.gamma(0.7, 2, 250), support=(0, np.inf)),
        "large": build_case(rf.density, lambda rng: draw_bimodal(rng, 100_000)),
        "penalty_multiplier": build_case(rf.density, draw_bimodal, penalty=0.3),
        "theory": build_case(rf.density, draw_steps, support=(0, 1), penalty="theory"),
    }
    | {
        f"models_{name}": build_case(rf.density, draw_bimodal, models=name)
        for name in ("laws", "mixtures", "splines", "histogram", "partitions", "sieves")
    },
)
register_cases(
    "histogram",
    {
        "default": build_case(rf.histogram, lambda rng: np.r_[draw_bimodal(rng), 1e4]),
        "regular": build_case(rf.histogram, lambda rng: np.r_[draw_bimodal(rng), 1e4], regular=True),
        "rounded_with_atom": build_case(rf.histogram, lambda rng: np.round(rng.normal(10, 10, 500), 1).clip(0)),
        "theory": build_case(rf.histogram, draw_steps, support=(0, 1), penalty=rf.Theory(z=0.2)),
        "strategies": build_case(rf.histogram, draw_steps, models="strategies"),
    },
)
register_cases(
    "project",
    {
        f"{sieve}_{rule}": build_case(rf.project, draw_beta, sieve=sieve, rule=rule, support=(0, 1))
        for sieve, rule in [
            ("histogram", "cv"),
            ("polynomial", "random"),
            ("trigonometric", "dimension"),
            ("haar", "threshold"),
            ("wavelet", "besov"),
        ]
    },
)
register_cases(
    "joint",
    {
        "chain": build_case(rf.density, draw_parabola, models="chains"),
        "ring": build_case(rf.density, draw_ring),
        "box": build_case(rf.density, lambda rng: rng.beta(1, 2, (200, 2)), support=[(0, 1), (0, 1)]),
        "clusters": build_case(rf.density, lambda rng: np.r_[draw_clusters(rng), [[1e4, 0]]]),
        "rounded": build_case(rf.density, lambda rng: np.round(draw_clusters(rng)), models=["copulas"], penalty=2),
    },
)


@register_case
def run_project_irregular(rng):
    outputs = read_result(rf.project(draw_beta(rng), sieve="irregular", rule="slope", support=(0, 1)))
    # Partitions tie exactly, so rounding error decides the test between two unselected candidates.
    del outputs["selection"]["table"]["distance"]
    return outputs


@register_case
def run_density_weights(rng):
    return read_result(rf.density(draw_bimodal(rng), weights=rng.gamma(2, size=300)))


@register_case
def run_density_frequencies(rng):
    values, counts = np.unique(rng.negative_binomial(5, 0.3, 2000), return_counts=True)
    return read_result(rf.density(values, frequencies=counts))


@register_case
def run_joint_weights(rng):
    return read_result(rf.density(draw_clusters(rng), weights=rng.gamma(3, size=250), models="mixtures"))


@register_case
def run_joint_marginal(rng):
    fit = rf.density(rng.normal(size=(200, 3)) @ np.triu(np.ones((3, 3))), models="mixtures")
    return {"joint": read_result(fit), "marginal": read_result(fit.marginal([2, 0]))}
