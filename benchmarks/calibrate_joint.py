"""Vary the constants of multivariate densities on random truths: python -m benchmarks.calibrate_joint

Prints the risk, relative to the current constants, of alternative values, of omitting each model, and of
scikit-learn's Gaussian mixtures selected by BIC.
"""

import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import stats
from sklearn.mixture import GaussianMixture

import rhofit as rf
from benchmarks.overrides import JOINT_CONSTANTS, override_constants
from benchmarks.random_truths import draw_log_uniform, draw_scipy_distribution
from benchmarks.scoring import print_risk_ratios
from benchmarks.suites.density_nd import build_chain, build_joint_mixture, build_student, convert_from_polar
from benchmarks.suites.truths import NORMAL, Truth, build_normalized_density

TRUTH_COUNT = 80
ALTERNATIVE_VALUES = {
    "JOINT_PARAMETER": (0.17, 0.35),
    "TERM_PENALTY_COEFFICIENT": (0.2, 0.45),
    "AGGREGATION_PENALTY_FRACTION": (0.6, 1.5),
}


def draw_elliptical_component(rng, dimension):
    is_normal = rng.random() < 0.7
    spherical = build_chain(*[NORMAL] * dimension) if is_normal else build_student(dimension, rng.uniform(3, 8))
    matrix = stats.ortho_group.rvs(dimension, random_state=rng) * draw_log_uniform(rng, 0.2, 1.5, dimension)
    return spherical.apply_affine_map(matrix, rng.normal(0, 2, dimension))


def draw_elliptical_mixture(rng, dimension):
    component_count = rng.integers(1, 7)
    weights = rng.dirichlet(np.full(component_count, 3))
    return build_joint_mixture(weights, [draw_elliptical_component(rng, dimension) for _ in range(component_count)])


def draw_chain(rng, dimension):
    def draw_location_scale_function(column_index):
        parent = rng.integers(column_index)
        a, b, c = rng.normal(size=3)
        return lambda x: (
            2 * a * np.sin(b * np.arcsinh(x[parent])) + c * x[parent],
            np.exp(0.5 * np.tanh(a * x[parent])),
        )

    first_coordinate = draw_scipy_distribution(rng)
    conditionals = [(draw_scipy_distribution(rng), draw_location_scale_function(j)) for j in range(1, dimension)]
    return build_chain(first_coordinate, *conditionals)


def draw_rotated_chain(rng, dimension):
    """Return a randomly rotated chain, which is not a chain in any order of the columns."""
    return draw_chain(rng, dimension).apply_affine_map(stats.ortho_group.rvs(dimension, random_state=rng))


def draw_product_with_cluster(rng, dimension):
    product = build_chain(*(draw_scipy_distribution(rng) for _ in range(dimension)))
    return build_joint_mixture([2, 1], [product, draw_elliptical_component(rng, dimension)])


def draw_arc(rng, dimension):
    """Return a density concentrated near an elliptical arc. It is bivariate for any `dimension`."""
    max_angle = rng.uniform(1.5, np.pi)
    angle_truth = build_normalized_density(lambda angle: 1.2 + np.cos(2 * angle), -max_angle, max_angle)
    radius_truth = Truth.from_scipy(stats.lognorm(rng.uniform(0.05, 0.2)))
    arc = convert_from_polar(build_chain(angle_truth, radius_truth))
    return arc.apply_affine_map(np.diag(draw_log_uniform(rng, 0.5, 2, 2)), rng.normal(size=2))


TRUTH_GENERATORS = {
    "elliptical_mixture": draw_elliptical_mixture,
    "chain": draw_chain,
    "rotated_chain": draw_rotated_chain,
    "product_with_cluster": draw_product_with_cluster,
    "arc": draw_arc,
}
# Consecutive seeds cycle through these kinds.
KINDS = [*["elliptical_mixture", "chain", "rotated_chain", "product_with_cluster"] * 2, "elliptical_mixture", "arc"]


def fit_mixture_by_bic(x):
    with warnings.catch_warnings(action="ignore"):
        fits = (GaussianMixture(component_count, random_state=0).fit(x) for component_count in range(1, 13))
        best_fit = min(fits, key=lambda fit: fit.bic(x))
    return lambda points: np.exp(best_fit.score_samples(points))


def fit_rhofit(x, models=None, **overrides):
    with override_constants(JOINT_CONSTANTS, overrides):
        return rf.density(x, models=models).pdf


METHODS = {
    "current": fit_rhofit,
    **{
        f"{name}={value}": partial(fit_rhofit, **{name: value})
        for name, values in ALTERNATIVE_VALUES.items()
        for value in values
    },
    "without chains": partial(fit_rhofit, models=["copulas", "mixtures"]),
    "without copulas": partial(fit_rhofit, models=["chains", "mixtures"]),
    "without mixtures": partial(fit_rhofit, models=["chains", "copulas"]),
    "scikit-learn by BIC": fit_mixture_by_bic,
}


def get_kind(seed):
    return KINDS[seed % len(KINDS)]


def compute_losses(seed):
    """Return the loss of each of `METHODS` on one sample of the truth that `seed` generates."""
    rng = np.random.default_rng([78, seed])
    truth = TRUTH_GENERATORS[get_kind(seed)](rng, rng.choice([2, 2, 2, 3, 4, 6]))
    x = truth.draw_sample(rng, int(draw_log_uniform(rng, 300, 10_000)))
    with np.errstate(all="ignore"):
        return [truth.compute_hellinger_loss(fit_method(x)) for fit_method in METHODS.values()]


def main():
    seeds = range(TRUTH_COUNT)
    with ProcessPoolExecutor() as pool:
        losses = list(pool.map(compute_losses, seeds))
    print_risk_ratios(list(METHODS), losses, [get_kind(seed) for seed in seeds])


if __name__ == "__main__":
    main()
