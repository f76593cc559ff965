"""Mixtures of multivariate Student t distributions with common degrees of freedom, fitted by EM."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rhofit.preprocessing.multivariate_sample import MultivariateSample
from rhofit.utils.arrays import Floats
from rhofit.utils.compiled import compile_kernel, compute_fast_exp, compute_fast_log
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TIGHT_TOLERANCE

_BLOCK_SIZE = 256
_NORMAL_KURTOSIS = 3

# The others are set by hand.
NORMAL_DEGREES_OF_FREEDOM = 1e6  # normal in practice, but with polynomial tails that keep log-densities moderate
DEGREES_OF_FREEDOM_GRID = np.geomspace(0.7, 60, 60)
_MIN_AICC_DENOMINATOR = 0.5
_SPLIT_OFFSET = 0.7  # from a component's mean to those of its two halves, in units of its scale
_MAX_SQUARED_RADIUS = 16  # standardized points are shrunk into this ball, so that no outlier decides a split
_KURTOSIS_MARGIN = 0.7  # a kurtosis this far below the normal one indicates bimodality
_DIAGONAL_INFLATION = 4  # times d / count²: the relative increase in the variances of a component


@dataclass(frozen=True)
class StudentMixture:
    """A mixture of k components in d dimensions. Its methods take and return points of shape (d, n)."""

    weights: Floats  # (k,)
    means: Floats  # (k, d)
    scale_matrices: Floats  # (k, d, d)
    degrees_of_freedom: float = NORMAL_DEGREES_OF_FREEDOM

    def __post_init__(self) -> None:
        shape = self.means.shape
        if self.weights.shape != shape[:1] or self.scale_matrices.shape != shape + shape[1:]:
            raise ValueError(
                "weights, means and scale_matrices must have the shapes (k,), (k, d) and (k, d, d); "
                f"found {self.weights.shape}, {shape} and {self.scale_matrices.shape}"
            )

    @classmethod
    def build_standard(cls, d: int, degrees_of_freedom: float = NORMAL_DEGREES_OF_FREEDOM) -> StudentMixture:
        """Return one component with mean 0 and the identity as its scale matrix."""
        return cls(np.ones(1), np.zeros((1, d)), np.eye(d)[None], degrees_of_freedom)

    @property
    def dimension(self) -> int:
        component_count, d = self.means.shape
        return component_count * (d + 1) * (d + 2) // 2 - 1 + (self.degrees_of_freedom < NORMAL_DEGREES_OF_FREEDOM)

    @property
    def label(self) -> str:
        name = "normal" if self.degrees_of_freedom == NORMAL_DEGREES_OF_FREEDOM else "Student"
        return name if len(self.weights) == 1 else f"mixture of {len(self.weights)} {name}s"

    @cached_property
    def _cholesky_factors(self) -> Floats:
        return np.linalg.cholesky(self.scale_matrices).astype(float, copy=False)

    def compute_aicc_correction(self, sample_size: float) -> float:
        """Return the small-sample term of the corrected AIC on the log-likelihood scale, summed over components."""
        d = self.means.shape[1]
        denominators = np.maximum(sample_size * self.weights - d - 2, _MIN_AICC_DENOMINATOR)
        return float(np.sum(d * (d + 3) / 2 * (d + 2) / denominators))

    def compute_log_density(self, points: Floats) -> Floats:
        return self._run_e_step(points, np.empty(0))[0]

    def draw_sample(self, size: int, rng: np.random.Generator) -> Floats:
        assignments = rng.choice(len(self.weights), size, p=self.weights)
        noise = rng.standard_normal((size, self.means.shape[1], 1))
        noise /= np.sqrt(rng.chisquare(self.degrees_of_freedom, (size, 1, 1)) / self.degrees_of_freedom)
        points = self.means[assignments]
        for index, factor in enumerate(self._cholesky_factors):
            points[assignments == index] += noise[assignments == index, :, 0] @ factor.T
        return points.T

    def run_em(
        self, sample: MultivariateSample, max_iterations: int, tolerance: float = 0.0
    ) -> tuple[StudentMixture, float]:
        """Iterate until the gain is below `tolerance`. Return the fit and the log-likelihood before its last M-step."""
        mixture, log_likelihood = self, -np.inf
        for _ in range(max_iterations):
            log_densities, counts, moments, tail_sum = mixture._run_e_step(sample.points, sample.weights)
            previous_log_likelihood, log_likelihood = log_likelihood, float(sample.weights @ log_densities)
            mixture = mixture._run_m_step(counts, moments, tail_sum / sample.effective_sample_size)
            if log_likelihood - previous_log_likelihood < tolerance:
                break
        return mixture, log_likelihood

    def split_component(self, index: int, direction: Floats) -> StudentMixture:
        """Split component `index` in two along `direction`, a unit vector in its standardized coordinates."""
        shift = _SPLIT_OFFSET * self._cholesky_factors[index] @ direction
        weights, means, scale_matrices = self.weights.copy(), self.means.copy(), self.scale_matrices.copy()
        weights[index] /= 2
        means[index] -= shift
        scale_matrices[index] -= np.outer(shift, shift)
        mixture = StudentMixture(weights, means, scale_matrices, self.degrees_of_freedom)
        return mixture.add_component(weights[index], means[index] + 2 * shift, scale_matrices[index])

    def add_component(self, weight: float, mean: Floats, scale_matrix: Floats) -> StudentMixture:
        """Append a component, and renormalize the weights."""
        weights = np.append(self.weights, weight)
        return StudentMixture(
            weights / weights.sum(),
            np.vstack([self.means, mean]),
            np.vstack([self.scale_matrices, scale_matrix[None]]),
            self.degrees_of_freedom,
        )

    def rank_split_directions(self, sample: MultivariateSample) -> list[tuple[int, Floats]]:
        """Return (component index, direction) for each component, the worst-fitting first.

        The direction is that of the greatest skewness, or the major axis if bimodality along it is more significant.
        """
        log_density = self.compute_log_density(sample.points)
        splits = []
        for index, factor in enumerate(self._cholesky_factors):
            component = StudentMixture(
                self.weights[[index]], self.means[[index]], self.scale_matrices[[index]], self.degrees_of_freedom
            )
            responsibilities = sample.weights * np.exp(component.compute_log_density(sample.points) - log_density)
            count = responsibilities.sum()
            z = np.linalg.inv(factor) @ (sample.points - self.means[index, :, None])
            z /= np.sqrt(1 + np.square(z).sum(axis=0) / _MAX_SQUARED_RADIUS)
            pair_products = (z[:, None] * z[None]).reshape(-1, z.shape[1])
            third_moments = (z * responsibilities) @ pair_products.T / math.sqrt(count + TIGHT_TOLERANCE)
            singular_vectors, singular_values, _ = np.linalg.svd(third_moments, full_matrices=False)
            skewness = singular_values[0]
            major_axis = np.linalg.eigh(factor.T @ factor)[1][:, -1]
            projections = major_axis @ z
            sum_of_squares = responsibilities @ projections**2 + TIGHT_TOLERANCE
            kurtosis = responsibilities @ projections**4 * count / sum_of_squares**2
            bimodality = max(_NORMAL_KURTOSIS - kurtosis - _KURTOSIS_MARGIN, 0) * math.sqrt(count) / 2
            direction = singular_vectors[:, 0] if skewness > bimodality else major_axis
            splits.append((max(skewness, bimodality), index, direction))
        return [(index, direction) for _, index, direction in sorted(splits, key=lambda split: -split[0])]

    def _run_e_step(self, points: Floats, weights: Floats) -> tuple[Floats, Floats, Floats, float]:
        """Return the log-densities, the counts, the moments and the tail sum of `_accumulate_statistics`."""
        component_count, d = self.means.shape
        nu, factors = self.degrees_of_freedom, self._cholesky_factors
        constant = math.lgamma((nu + d) / 2) - math.lgamma(nu / 2) - d / 2 * math.log(nu * math.pi)
        log_constants = constant + np.log(self.weights) - np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        inverse_factors = np.linalg.inv(factors).astype(float, copy=False)
        log_densities = np.empty(points.shape[1])
        counts, moments = np.zeros(component_count), np.zeros((component_count, d + 1, d + 1))
        tail_sum = _accumulate_statistics(
            points, weights, log_constants, self.means, inverse_factors, nu, log_densities, counts, moments
        )
        return log_densities, counts, moments, tail_sum

    def _run_m_step(self, counts: Floats, moments: Floats, tail_statistic: float) -> StudentMixture:
        """Return the updated mixture. Components with at most d + 1 rows are dropped, except the largest."""
        d = self.means.shape[1]
        is_retained = (counts > d + 1) | (counts == counts.max())
        counts = counts[is_retained]
        moments = moments[is_retained] / moments[is_retained, d, d][:, None, None]
        mean_shifts = moments[:, d, :d]
        scale_matrices = moments[:, :d, :d] - mean_shifts[:, :, None] * mean_shifts[:, None]
        # A component with few rows is inflated and shrunk toward its diagonal, like its predictive distribution.
        diagonals = np.diagonal(scale_matrices, axis1=1, axis2=2)[:, None] * np.eye(d) + TIGHT_TOLERANCE * np.eye(d)
        diagonal_weights = _DIAGONAL_INFLATION * d / counts**2 + ROUNDING_TOLERANCE
        scale_matrices = scale_matrices * (1 + 1 / counts[:, None, None]) + diagonals * diagonal_weights[:, None, None]
        return StudentMixture(
            counts / counts.sum(),
            self.means[is_retained] + mean_shifts,
            scale_matrices,
            _update_degrees_of_freedom(self.degrees_of_freedom, tail_statistic, d),
        )


def _update_degrees_of_freedom(degrees_of_freedom: float, tail_statistic: float, d: int) -> float:
    """Solve the likelihood equation with the precision weights w fixed. A normal mixture stays normal.

    `tail_statistic` is the mean of w − log w − 1.
    """
    if degrees_of_freedom == NORMAL_DEGREES_OF_FREEDOM:
        return NORMAL_DEGREES_OF_FREEDOM
    x = np.array([DEGREES_OF_FREEDOM_GRID, DEGREES_OF_FREEDOM_GRID + d]) / 2
    log_minus_digamma = 1 / (2 * x) + 1 / (12 * x**2 + 1.2)  # approximates log x − digamma(x)
    differences = log_minus_digamma[1] - log_minus_digamma[0]
    return float(np.exp(np.interp(-tail_statistic, differences, np.log(DEGREES_OF_FREEDOM_GRID))))


@compile_kernel
def _accumulate_statistics(
    points: Floats,
    weights: Floats,
    log_constants: Floats,
    means: Floats,
    inverse_factors: Floats,
    nu: float,
    log_densities: Floats,
    counts: Floats,
    moments: Floats,
) -> float:
    """Write each point's log-density to `log_densities`, for a mixture with `nu` degrees of freedom.

    Unless `weights` is empty, also add each component's total responsibility to `counts`, and the second moments of
    (point − mean, 1), weighted by responsibility × precision weight w, to `moments`. Return the tail sum, which is
    the sum of responsibility × (w − log w − 1).
    """
    d, n = points.shape
    component_count = len(log_constants)
    # `terms` holds in sequence the log-densities, the densities relative to the largest, and the moment weights.
    terms = np.zeros((component_count, _BLOCK_SIZE))
    quadratic_forms = np.zeros((component_count, _BLOCK_SIZE))  # 1 + Mahalanobis distance² / nu
    centered, scratch = np.ones((d + 1, _BLOCK_SIZE)), np.zeros((3, _BLOCK_SIZE))
    whitened, max_term, term_sum = scratch[0], scratch[1], scratch[2]
    tail_sum = 0.0
    for start in range(0, n, _BLOCK_SIZE):
        size = min(_BLOCK_SIZE, n - start)
        for k in range(component_count):
            term, quadratic_form = terms[k], quadratic_forms[k]
            for i in range(size):
                quadratic_form[i] = 1.0
            for p in range(d):
                coordinates, centered_p = points[p, start:], centered[p]
                for i in range(size):
                    centered_p[i], whitened[i] = coordinates[i] - means[k, p], 0.0
                for q in range(p + 1):
                    factor, centered_q = inverse_factors[k, p, q] / math.sqrt(nu), centered[q]
                    for i in range(size):
                        whitened[i] += factor * centered_q[i]
                for i in range(size):
                    quadratic_form[i] += whitened[i] * whitened[i]
            for i in range(size):
                term[i] = log_constants[k] - 0.5 * (nu + d) * compute_fast_log(quadratic_form[i])
                max_term[i] = term[i] if k == 0 or term[i] > max_term[i] else max_term[i]
        for k in range(component_count):
            term = terms[k]
            for i in range(size):
                term[i] = compute_fast_exp(term[i] - max_term[i])
                term_sum[i] = term[i] + (term_sum[i] if k else 0.0)
        block_log_densities = log_densities[start:]
        for i in range(size):
            block_log_densities[i] = max_term[i] + compute_fast_log(term_sum[i])
        if not len(weights):
            continue
        block_weights = weights[start:]
        for k in range(component_count):
            term, quadratic_form = terms[k], quadratic_forms[k]
            count = 0.0
            for i in range(size):
                responsibility = block_weights[i] * term[i] / term_sum[i]
                precision_weight = (1 + d / nu) / quadratic_form[i]
                count += responsibility
                tail_sum += responsibility * (precision_weight - compute_fast_log(precision_weight) - 1)
                term[i] = responsibility * precision_weight
            counts[k] += count
            for p in range(d + 1):
                coordinates, centered_p = points[min(p, d - 1), start:], centered[p]
                for i in range(size if p < d else 0):
                    centered_p[i] = coordinates[i] - means[k, p]
                for q in range(p + 1):
                    centered_q = centered[q]
                    moment = 0.0
                    for i in range(size):
                        moment += term[i] * centered_p[i] * centered_q[i]
                    moments[k, p, q] += moment
                    moments[k, q, p] = moments[k, p, q]
    return tail_sum
