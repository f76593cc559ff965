"""Sparse regression of a Poisson or gamma mean whose square root or logarithm is linear in X.

Data: `X`, `y` and `family`; the link is not given. Estimate: a function that maps rows to means.
Loss: the average of (sqrt(mean) - sqrt(estimate))^2 / 2 over uncontaminated test rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

import rhofit as rf
from benchmarks.scoring import Case, Data, LossFunction
from benchmarks.suites.regress import build_identity_covariance, build_toeplitz_covariance
from benchmarks.suites.signals import Array
from benchmarks.suites.smooth import compute_hellinger_loss

type Predictor = Callable[[Array], Array]

TEST_ROW_COUNT = 2000


@dataclass(frozen=True)
class Problem:
    """A data generator.

    The columns are uniform on [-1, 1] and joined by a Gaussian copula. They are bounded so that the linear predictor
    of the square-root link is positive.
    """

    row_count: int
    column_count: int
    support_size: int
    link: str
    baseline_mean: float  # The mean at X = 0.
    family: str = "poisson"
    build_correlation: Callable[[int], Array] = build_identity_covariance
    gamma_shape: float = 4.0
    outlier_fraction: float = 0.0  # Of the responses.
    outlier_range: tuple[float, float] = (10.0, 30.0)  # In multiples of `baseline_mean`.

    def generate_data(self, rng: np.random.Generator) -> tuple[Data, LossFunction]:
        n, p, k = self.row_count, self.column_count, self.support_size
        cholesky_factor = np.linalg.cholesky(self.build_correlation(p))
        X = 2 * ndtr(rng.standard_normal((n + TEST_ROW_COUNT, p)) @ cholesky_factor.T) - 1
        beta = rng.choice([-1, 1], k) * np.geomspace(1, 0.4, k)
        linear_predictor = X[:, rng.choice(p, k, replace=False)] @ beta
        if self.link == "sqrt":
            mean = self.baseline_mean * (1 + 0.98 * linear_predictor / np.abs(beta).sum()) ** 2
        else:
            mean = self.baseline_mean * np.exp(1.3 * linear_predictor / np.linalg.norm(beta))
        if self.family == "poisson":
            y = rng.poisson(mean[:n])
        else:
            y = rng.gamma(self.gamma_shape, mean[:n] / self.gamma_shape)
        outlier_indices = rng.choice(n, round(self.outlier_fraction * n), replace=False)
        y[outlier_indices] = self.baseline_mean * rng.uniform(*self.outlier_range, len(outlier_indices))
        data = {"X": X[:n], "y": y, "family": self.family}
        return data, lambda predict: compute_hellinger_loss(mean[n:], predict(X[n:]))


def build_case(problem: Problem, repetition_count: int = 4) -> Case:
    label = f"{problem.family}-{problem.link}" + ("-outliers" if problem.outlier_fraction else "")
    group = "outliers" if problem.outlier_fraction else problem.link
    name = f"{label}/n={problem.row_count},p={problem.column_count},k={problem.support_size}"
    return Case(name, group, repetition_count, problem.generate_data)


CASES = [
    build_case(Problem(200, 20, 3, "sqrt", 2)),
    build_case(Problem(200, 400, 5, "sqrt", 20, build_correlation=build_toeplitz_covariance)),
    build_case(Problem(500, 100, 8, "sqrt", 10)),
    build_case(Problem(300, 40, 4, "sqrt", 50, "gamma", build_toeplitz_covariance)),
    build_case(Problem(200, 20, 3, "log", 1, build_correlation=build_toeplitz_covariance)),
    build_case(Problem(200, 400, 5, "log", 5)),
    build_case(Problem(500, 100, 8, "log", 2, build_correlation=build_toeplitz_covariance)),
    build_case(Problem(250, 300, 4, "log", 10, "gamma")),
    build_case(Problem(200, 20, 3, "sqrt", 10, outlier_fraction=0.05)),
    build_case(Problem(200, 400, 5, "sqrt", 20, outlier_fraction=0.05)),
    build_case(Problem(300, 40, 4, "log", 5, build_correlation=build_toeplitz_covariance, outlier_fraction=0.05)),
    build_case(Problem(200, 300, 3, "log", 5, outlier_fraction=0.05)),
]


def fit_rhofit(data: Data) -> Predictor:
    return rf.regress(data["X"], data["y"], family=data["family"], link="auto").predict
