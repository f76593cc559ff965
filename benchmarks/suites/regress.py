"""Sparse linear regression with light-tailed noise, heavy-tailed noise and outliers.

Data: `X`, `y`. Estimate: `(intercept, coef)`. Loss: (coef - beta)' Sigma (coef - beta), where Sigma is the
covariance of the uncontaminated rows. The intercept is not scored, because it is not identified under skewed noise.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.linalg import toeplitz

import rhofit as rf
from benchmarks.scoring import Case, Data, LossFunction
from benchmarks.suites.signals import Array

type Estimate = tuple[float, Array]
type Contaminator = Callable[[Generator, Array, Array, Array], None]  # Takes (rng, X, y, beta); modifies X and y.

NOISE_SAMPLERS: dict[str, Callable[[Generator, int], Array]] = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "laplace": lambda rng, n: rng.laplace(size=n),
    "t3": lambda rng, n: rng.standard_t(3, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "pareto": lambda rng, n: rng.choice([-1.0, 1.0], n) * rng.pareto(1.0, n),  # Density 1 / (2 (1 + |x|)^2).
    "uniform": lambda rng, n: rng.uniform(-np.sqrt(3), np.sqrt(3), n),
    "exponential": lambda rng, n: rng.exponential(size=n) - 1,
}


def build_identity_covariance(column_count: int) -> Array:
    return np.eye(column_count)


def build_toeplitz_covariance(column_count: int, correlation: float = 0.7) -> Array:
    return toeplitz(correlation ** np.arange(column_count))


def build_multiscale_covariance(column_count: int) -> Array:
    """Return the covariance of weakly correlated columns whose standard deviations span six orders of magnitude."""
    scales = np.logspace(-3, 3, column_count)
    return build_toeplitz_covariance(column_count, 0.3) * np.outer(scales, scales)


def add_vertical_outliers(rng: Generator, X: Array, y: Array, beta: Array) -> None:
    """Add a large positive shift to 10 % of the responses."""
    indices = rng.choice(len(y), len(y) // 10, replace=False)
    y[indices] += rng.normal(20, 5, len(indices))


def add_leverage_outliers(rng: Generator, X: Array, y: Array, beta: Array) -> None:
    """Replace 10 % of the rows with high-leverage rows whose coefficients are `-beta`."""
    indices = rng.choice(len(y), len(y) // 10, replace=False)
    X[indices] *= 4
    y[indices] = 1 - X[indices] @ beta + rng.standard_normal(len(indices))


@dataclass(frozen=True)
class Problem:
    """A data generator."""

    row_count: int
    column_count: int
    support_size: int
    noise_name: str
    build_covariance: Callable[[int], Array] = build_identity_covariance
    effect_range: tuple[float, float] = (0.5, 2.0)  # Of |beta_j| sd(X_j), in units of the noise scale.
    add_outliers: Contaminator | None = None
    response_scale: float = 1.0  # Multiplies both the signal and the noise.

    def generate_data(self, rng: Generator) -> tuple[Data, LossFunction]:
        n, p, k = self.row_count, self.column_count, self.support_size
        covariance = self.build_covariance(p)
        X = rng.standard_normal((n, p)) @ np.linalg.cholesky(covariance).T
        support = rng.choice(p, k, replace=False)
        beta = np.zeros(p)
        beta[support] = rng.choice([-1, 1], k) * np.geomspace(*self.effect_range, k)
        beta /= np.sqrt(np.diag(covariance))
        y = 1 + X @ beta + NOISE_SAMPLERS[self.noise_name](rng, n)
        if self.add_outliers:
            self.add_outliers(rng, X, y, beta)

        def compute_loss(estimate: Estimate) -> float:
            error = np.asarray(estimate[1], float) - self.response_scale * beta
            return float(error @ covariance @ error)

        return {"X": X, "y": self.response_scale * y}, compute_loss


def build_case(group: str, label: str, problem: Problem, repetition_count: int = 5) -> Case:
    name = f"{label}/n={problem.row_count},p={problem.column_count},k={problem.support_size}"
    return Case(name, group, repetition_count, problem.generate_data)


# (row_count, column_count, support_size)
SMALL = (100, 20, 3)
MEDIUM = (150, 60, 5)
WIDE = (200, 500, 5)
LARGE = (500, 1000, 10)

CASES = [
    build_case("gaussian", "normal", Problem(*SMALL, "normal")),
    build_case("gaussian", "normal", Problem(*WIDE, "normal")),
    build_case("gaussian", "normal-toeplitz", Problem(*WIDE, "normal", build_toeplitz_covariance)),
    build_case("gaussian", "normal-toeplitz", Problem(*LARGE, "normal", build_toeplitz_covariance), repetition_count=4),
    build_case(
        "gaussian", "normal-scales", Problem(*MEDIUM, "normal", build_multiscale_covariance, response_scale=300.0)
    ),
    build_case("gaussian", "normal-dense-weak", Problem(200, 50, 40, "normal", effect_range=(0.1, 0.2))),
    build_case("heavy", "laplace-toeplitz", Problem(*SMALL, "laplace", build_toeplitz_covariance)),
    build_case("heavy", "laplace", Problem(*WIDE, "laplace")),
    build_case("heavy", "t3", Problem(*SMALL, "t3")),
    build_case("heavy", "t3-toeplitz", Problem(*WIDE, "t3", build_toeplitz_covariance)),
    build_case("heavy", "t3-scales", Problem(*MEDIUM, "t3", build_multiscale_covariance, response_scale=0.01)),
    build_case("heavy", "cauchy-toeplitz", Problem(*SMALL, "cauchy", build_toeplitz_covariance)),
    build_case("heavy", "cauchy", Problem(*LARGE, "cauchy"), repetition_count=4),
    build_case("heavy", "pareto", Problem(*SMALL, "pareto")),
    build_case("heavy", "pareto-toeplitz", Problem(*WIDE, "pareto", build_toeplitz_covariance)),
    build_case("other", "uniform", Problem(*SMALL, "uniform")),
    build_case("other", "uniform-toeplitz", Problem(*WIDE, "uniform", build_toeplitz_covariance)),
    build_case("other", "exponential-toeplitz", Problem(*SMALL, "exponential", build_toeplitz_covariance)),
    build_case("other", "exponential", Problem(*WIDE, "exponential")),
    build_case("outliers", "vertical", Problem(*SMALL, "normal", add_outliers=add_vertical_outliers)),
    build_case(
        "outliers",
        "vertical-toeplitz",
        Problem(*WIDE, "normal", build_toeplitz_covariance, add_outliers=add_vertical_outliers),
    ),
    build_case(
        "outliers",
        "leverage-toeplitz",
        Problem(*SMALL, "normal", build_toeplitz_covariance, add_outliers=add_leverage_outliers),
    ),
    build_case("outliers", "leverage", Problem(*WIDE, "normal", add_outliers=add_leverage_outliers)),
    build_case(
        "outliers",
        "leverage-scales",
        Problem(*MEDIUM, "normal", build_multiscale_covariance, add_outliers=add_leverage_outliers),
    ),
]


def fit_rhofit(data: Data) -> Estimate:
    fit = rf.regress(data["X"], data["y"])
    return fit.intercept, fit.coef
