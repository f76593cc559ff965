"""Random regression problems, on which constants are calibrated and error rates are measured.

Reordering the calls to `rng` changes the problem that a seed generates.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from benchmarks.random_truths import draw_log_uniform

# Consecutive seeds cycle through these kinds. All but "glm" have a real response with additive noise.
KINDS = ("normal", "heavy_tailed", "bounded_or_skewed", "contaminated", "normal", "dense", "glm", "glm")


def draw_noise_distribution(rng, kind):
    match kind:
        case "heavy_tailed":
            distributions = [
                stats.t(draw_log_uniform(rng, 0.8, 8)),
                stats.laplace(),
                stats.logistic(scale=0.6),
                stats.dweibull(0.7),
            ]
        case "bounded_or_skewed":
            distributions = [
                stats.uniform(-1.7, 3.4),
                stats.beta(2, 2, -2, 4),
                stats.gamma(draw_log_uniform(rng, 1, 6), scale=0.7),
                stats.lognorm(rng.uniform(0.4, 1)),
                stats.gumbel_l(),
                stats.halfnorm(scale=1.6),
            ]
        case _:
            distributions = [stats.norm()]
    return distributions[rng.integers(len(distributions))]


def draw_coefficients(rng, n, is_dense):
    """Return the coefficient vector of a problem with `n` rows: k nonzero entries among p."""
    if is_dense:
        p = int(draw_log_uniform(rng, 8, 1.5 * n))
        k = int(p * rng.uniform(0.25, 1))
    else:
        p = int(draw_log_uniform(rng, 4, min(4 * n, 800)))
        k = int(draw_log_uniform(rng, 1, min(p, n / 15, 20) + 1))
    # In standard errors, from marginally detectable to highly significant.
    effect_sizes = draw_log_uniform(rng, 2, 10) * draw_log_uniform(rng, 1, draw_log_uniform(rng, 1.5, 30), k)
    if is_dense:
        effect_sizes = rng.normal(size=k) * draw_log_uniform(rng, 0.7, 4)
    beta = np.zeros(p)
    beta[rng.choice(p, k, replace=False)] = rng.choice([-1, 1], k) * effect_sizes / np.sqrt(n)
    return beta


@dataclass
class RegressionProblem:
    kind: str
    row_count: int
    beta: np.ndarray
    design_kind: str
    correlation: float  # Between adjacent columns.
    noise_distribution: Any  # A frozen SciPy distribution; used by the "real" family only.
    family: str = "real"
    link: str = "identity"
    baseline_mean: float = 0.0  # The mean at X = 0 under the log and square-root links.
    outlier_kind: str | None = None
    outlier_fraction: float = 0.0

    @classmethod
    def from_seed(cls, seed):
        rng = np.random.default_rng([91, seed])
        kind = KINDS[seed % len(KINDS)]
        row_count = int(draw_log_uniform(rng, 50, 1200))
        beta = draw_coefficients(rng, row_count, is_dense=kind == "dense")
        design_kind = rng.choice(["normal", "normal", "normal", "student", "mixed", "factors"])
        correlation = rng.choice([0, rng.uniform(0.2, 0.85)])
        problem = cls(kind, row_count, beta, design_kind, correlation, draw_noise_distribution(rng, kind))
        if kind == "glm":
            problem.family = rng.choice(["poisson", "poisson", "gamma", "negative_binomial", "binomial"])
            problem.link = "logit" if problem.family == "binomial" else rng.choice(["log", "sqrt"])
            problem.baseline_mean = draw_log_uniform(rng, 1, 50)
            problem.design_kind = "uniform"
            predictor_scale = np.abs(beta).sum() * 1.8 if problem.link == "sqrt" else np.linalg.norm(beta)
            max_multiplier, max_predictor_scale = (3, 2) if problem.link == "logit" else (0.5, 0.95)
            problem.beta *= min(max_multiplier, max_predictor_scale / predictor_scale)
        if kind == "contaminated" or (kind == "glm" and problem.family != "binomial" and rng.random() < 0.3):
            problem.outlier_kind = "vertical" if kind == "glm" else rng.choice(["vertical", "leverage", "cluster"])
            problem.outlier_fraction = rng.uniform(0.02, 0.2)
        return problem

    def draw_design(self, rng, row_count):
        X = rng.normal(size=(row_count, len(self.beta)))
        for j in range(1, X.shape[1]):
            X[:, j] = self.correlation * X[:, j - 1] + np.sqrt(1 - self.correlation**2) * X[:, j]
        match self.design_kind:
            case "student":
                X *= np.sqrt(2 / rng.chisquare(4, (row_count, 1)))
            case "factors":
                loadings = np.random.default_rng(0).normal(size=(3, X.shape[1]))
                X = 0.7 * X + 0.4 * rng.normal(size=(row_count, 3)) @ loadings
            case "mixed":
                X[:, ::3] = 2.3 * (X[:, ::3] > 0.7)
                X[:, 1::3] = np.exp(0.7 * X[:, 1::3])
            case "uniform":
                X = 3.4 * special.ndtr(X) - 1.7
        return X

    def compute_means(self, X):
        linear_predictor = X @ self.beta
        match self.link:
            case "identity":
                return linear_predictor
            case "logit":
                return special.expit(linear_predictor)
            case "log":
                return self.baseline_mean * np.exp(linear_predictor)
            case "sqrt":
                return self.baseline_mean * (1 + linear_predictor) ** 2

    def draw_responses(self, rng, means):
        match self.family:
            case "real":
                y = means + self.noise_distribution.rvs(len(means), random_state=rng)
            case "poisson":
                y = rng.poisson(means)
            case "gamma":
                y = rng.gamma(4, means / 4)
            case "negative_binomial":
                y = rng.negative_binomial(5, 5 / (5 + means))
            case "binomial":
                y = rng.binomial(1, means)
        return y.astype(float)

    def draw_sample(self, rng):
        """Return X, y and the indices of the outliers."""
        X = self.draw_design(rng, self.row_count)
        y = self.draw_responses(rng, self.compute_means(X))
        outlier_count = int(self.outlier_fraction * self.row_count)
        outlier_indices = np.arange(outlier_count)
        response_scale = 1 + np.linalg.norm(self.beta)
        match self.outlier_kind:
            case "vertical" if self.family != "real":
                y[outlier_indices] = np.round(self.baseline_mean * rng.uniform(8, 40, outlier_count))
            case "vertical":
                magnitude = draw_log_uniform(rng, 7, 100)
                y[outlier_indices] += magnitude * rng.normal(rng.choice([0, 1, 1]), rng.uniform(0.05, 1), outlier_count)
            case "leverage":
                X[outlier_indices] *= rng.uniform(3, 10)
                y[outlier_indices] = rng.normal(0, response_scale, outlier_count)
            case "cluster":
                column_count = len(self.beta)
                is_shifted = rng.random(column_count) < rng.choice([0, 0.2, 1])
                is_shifted[rng.choice(np.flatnonzero(self.beta) if rng.random() < 0.7 else column_count)] = True
                center = is_shifted * rng.choice([-1, 1], column_count) * rng.uniform(6, 15)
                X[outlier_indices] = center + 0.2 * X[outlier_indices]
                response_shift = rng.choice([-1, 1]) * response_scale * rng.uniform(5, 20)
                y[outlier_indices] = center @ self.beta + response_shift + 0.3 * rng.normal(size=outlier_count)
        return X, y, outlier_indices

    def compute_loss(self, predict):
        """Return the Hellinger loss of `predict` on test rows.

        For a real response, return the variance of the error, because skewed noise does not identify the intercept.
        """
        X = self.draw_design(np.random.default_rng(1), 1000)
        if self.family == "real":
            return np.var(predict(X) - self.compute_means(X))
        return np.mean((np.sqrt(predict(X)) - np.sqrt(self.compute_means(X))) ** 2) / 2
