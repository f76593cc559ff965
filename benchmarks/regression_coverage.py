"""Coverage and width of the 95 % intervals of `rf.regress`, beside those of ordinary least squares.

python -m benchmarks.regression_coverage [--repetitions N] [--seed S] [NAME ...]

Each problem has one coefficient of interest, the first. The width is the median ratio to the classical interval of
least squares on all columns. Prediction intervals are checked on new rows, in each third of the first column.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

import rhofit as rf


@dataclass(frozen=True)
class Problem:
    X: np.ndarray
    y: np.ndarray
    coefficient: float
    options: dict[str, Any] = field(default_factory=dict)


def draw_normal(rng, x):
    return rng.normal(size=len(x))


def draw_lognormal(rng, x):
    return (rng.lognormal(size=len(x)) - np.exp(0.5)) / 2


def draw_zero_inflated(rng, x):
    return (rng.random(len(x)) < 0.3) * rng.gamma(2, 1, len(x)) - 0.6


def generate_linear(rng, row_count=200, column_count=5, design="normal", noise=draw_normal, scale=lambda x: 1.0):
    X = rng.normal(size=(row_count, column_count))
    X[:, 0] = {
        "normal": X[:, 0],
        "lognormal": np.exp(X[:, 0]),
        "indicator": np.arange(row_count) % 5 == 0,
        "rare": np.arange(row_count) % 25 == 0,
    }[design]
    return Problem(X, 1 + X[:, 0] + X[:, 1] + scale(X[:, 0]) * noise(rng, X[:, 0]), 1.0)


def generate_zero_inflated(rng):
    X = np.c_[np.arange(200) % 5 == 0, rng.uniform(size=(200, 4))]
    return Problem(X, (1 + X[:, 0] + X[:, 1]) * (rng.random(200) < 0.3) * rng.gamma(2, 1 / 0.6, 200), 1.0)


def generate_clustered(rng, cluster_count=30, is_balanced=True, is_binary=False, is_kept=True):
    sizes = np.full(cluster_count, 10) if is_balanced else 2 + rng.geometric(0.1, cluster_count)
    clusters = np.repeat(np.arange(cluster_count), sizes)
    X = np.c_[clusters % 3 == 0, rng.normal(size=cluster_count)[clusters], rng.normal(size=(len(clusters), 2))]
    y = X[:, 2] + rng.normal(size=cluster_count)[clusters] + rng.normal(size=len(clusters))
    return Problem(X, y > 0 if is_binary else y, 0.0, {"clusters": clusters, "keep": [0] if is_kept else None})


def generate_confounded(rng, row_count=200, column_count=8, effect=0.0, is_kept=True):
    covariates = rng.normal(size=(row_count, column_count))
    confounder = covariates[:, :4].sum(axis=1)
    X = np.c_[0.5 * confounder + 0.6 * rng.normal(size=row_count), covariates]
    y = effect * X[:, 0] + 0.15 * confounder + rng.normal(size=row_count)
    return Problem(X, y, effect, {"keep": [0] if is_kept else None})


def generate_counts(rng, family, frailty_shape=None):
    X = rng.normal(size=(200, 5))
    predictor = 0.5 * X[:, 0] + 0.3 * X[:, 1]
    frailty = 1 if frailty_shape is None else rng.gamma(frailty_shape, 1 / frailty_shape, 200)
    y = (
        rng.random(200) < special.expit(predictor)
        if family == "binomial"
        else rng.poisson(2 * np.exp(predictor) * frailty)
    )
    return Problem(X, y, 0.5, {"family": family})


def draw_student(rng, x):
    return rng.standard_t(3, len(x))


PROBLEMS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "normal, 30 rows": partial(generate_linear, row_count=30, column_count=3),
    "normal": generate_linear,
    "normal, lognormal column": partial(generate_linear, design="lognormal"),
    "normal, indicator": partial(generate_linear, design="indicator"),
    "Student(3)": partial(generate_linear, noise=draw_student),
    "unequal, indicator": partial(generate_linear, design="indicator", scale=lambda x: 1 + 3 * x),
    "unequal, rare indicator": partial(generate_linear, design="rare", scale=lambda x: 1 + 2 * x),
    "unequal, |x|": partial(generate_linear, scale=lambda x: 0.2 + np.abs(x)),
    "unequal, lognormal column": partial(generate_linear, design="lognormal", scale=lambda x: 0.5 * x),
    "unequal, Student(3)": partial(generate_linear, noise=draw_student, scale=lambda x: np.exp(x / 2)),
    "skew, lognormal": partial(generate_linear, noise=draw_lognormal),
    "skew, unequal indicator": partial(
        generate_linear, design="indicator", noise=draw_lognormal, scale=lambda x: 1 + x
    ),
    "skew, unequal": partial(generate_linear, noise=draw_lognormal, scale=lambda x: np.exp(x / 2)),
    "skew, zero-inflated": generate_zero_inflated,
    "skew, 70 % exactly on a plane": partial(
        generate_linear, design="indicator", noise=draw_zero_inflated, scale=lambda x: 1 + x
    ),
    "clusters, 30": generate_clustered,
    "clusters, 12 unequal": partial(generate_clustered, cluster_count=12, is_balanced=False),
    "clusters, binary": partial(generate_clustered, is_binary=True),
    "clusters, not kept": partial(generate_clustered, is_kept=False),
    "selection, kept": generate_confounded,
    "selection, not kept": partial(generate_confounded, effect=0.5, is_kept=False),
    "selection, kept, 200 columns": partial(generate_confounded, row_count=150, column_count=200),
    "selection, not kept, 200 columns": partial(
        generate_confounded, row_count=150, column_count=200, effect=0.5, is_kept=False
    ),
    "logistic": partial(generate_counts, family="binomial"),
    "Poisson": partial(generate_counts, family="poisson"),
    "Poisson, overdispersed": partial(generate_counts, family="poisson", frailty_shape=2),
}


def compute_least_squares_interval(problem):
    """Return the classical interval of the first coefficient, or NaN if least squares does not apply."""
    design = np.c_[problem.X, np.ones(len(problem.y))]
    degrees_of_freedom = design.shape[0] - design.shape[1]
    if degrees_of_freedom <= 0 or problem.y.dtype.kind != "f":
        return np.nan, np.nan
    projection = np.linalg.pinv(design)
    coefficients = projection @ problem.y
    variance = np.sum((problem.y - design @ coefficients) ** 2) / degrees_of_freedom * np.sum(projection[0] ** 2)
    return stats.t.interval(0.95, degrees_of_freedom, coefficients[0], np.sqrt(variance))


def measure_problem(generate, repetition_count, seed):
    """Return the coverage, that of least squares, the median width ratio, and the prediction coverage by third."""
    records = []
    for repetition in range(repetition_count):
        rng = np.random.default_rng([seed, repetition])
        problem, new = generate(rng), generate(rng)
        fit = rf.regress(problem.X, problem.y, **problem.options)
        (low, high), (reference_low, reference_high) = fit.intervals()[0], compute_least_squares_interval(problem)
        prediction_low, prediction_high = fit.predict_interval(new.X)
        is_covered = (prediction_low <= new.y) & (new.y <= prediction_high)
        x = new.X[:, 0]
        lower_tercile, upper_tercile = np.quantile(x, [1 / 3, 2 / 3])
        is_top = x > upper_tercile if x.max() > upper_tercile else x == upper_tercile
        records.append(
            [
                low <= problem.coefficient <= high,
                np.nan if np.isnan(reference_low) else reference_low <= problem.coefficient <= reference_high,
                (high - low) / (reference_high - reference_low),
                is_covered[x <= lower_tercile].mean(),
                is_covered[is_top].mean(),
            ]
        )
    means = np.mean(records, axis=0)
    return means[0], means[1], np.median(np.array(records)[:, 2]), means[3], means[4]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="the prefixes of the problems to run; by default, all")
    parser.add_argument("--repetitions", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{'problem':34}{'coverage':>9}{'OLS':>7}{'width':>7}{'new, low x':>12}{'high x':>8}")
    for name, generate in PROBLEMS.items():
        if name.startswith(tuple(arguments.names or [""])):
            row = measure_problem(generate, arguments.repetitions, arguments.seed)
            print("{:34}{:9.3f}{:7.3f}{:7.2f}{:12.3f}{:8.3f}".format(name, *row), flush=True)


if __name__ == "__main__":
    main()
