"""Invertible transforms of points of shape (d, n), and the densities that their compositions define."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from rhofit.models.multivariate.student_mixture import StudentMixture
from rhofit.models.univariate.curve import Curve
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, SQUARE_SAFE_TINY

_NORMAL_INTERDECILE_RANGE = 2.56  # twice the 0.9 quantile of the standard normal

# The conditions under which standardized points count as a ring, all set by hand.
_MAX_ANISOTROPY = 0.9  # the eigenvalues of the fitted conic are 1 ± anisotropy
_INNER_RADIUS_PROBABILITY = 0.02  # the inner radius is this quantile of the radii
_MIN_INNER_RADIUS_RATIO = 0.4  # relative to the median radius
_MAX_MEDIAN_RADIUS = 5


class Transform(Protocol):
    def transform_points(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the transformed points, and the log-determinant of the Jacobian at each."""

    def invert_points(self, points: Floats) -> Floats: ...


@dataclass(frozen=True)
class Standardization:
    """Subtracts `center` and divides by `scale`, both of shape (d, 1)."""

    center: Floats
    scale: Floats

    @classmethod
    def from_points(cls, points: Floats) -> Standardization:
        """Use the median and the normalized interdecile range, or the full range where that is 0."""
        low, median, high = np.quantile(points, [0.1, 0.5, 0.9], axis=1, keepdims=True)
        full_range = np.ptp(points, axis=1, keepdims=True)
        return cls(median, np.where(high > low, (high - low) / _NORMAL_INTERDECILE_RANGE, full_range))

    def transform_points(self, points: Floats) -> tuple[Floats, Floats]:
        standardized = np.clip((points - self.center) / self.scale, -1e100, 1e100)
        return standardized, np.full(points.shape[1], -np.log(self.scale).sum())

    def invert_points(self, points: Floats) -> Floats:
        return self.center + self.scale * points


@dataclass(frozen=True)
class NormalScoreTransform:
    """Maps each coordinate to its normal score under its marginal density in `curves`."""

    curves: tuple[Curve, ...]

    def transform_points(self, points: Floats) -> tuple[Floats, Floats]:
        marginals = list(zip(self.curves, points, strict=True))
        probabilities = np.array([curve.compute_mass_below(values) for curve, values in marginals])
        scores = ndtri(np.clip(probabilities, ROUNDING_TOLERANCE, 1 - ROUNDING_TOLERANCE))
        log_density = sum(curve.evaluate_at(values, return_log=True) for curve, values in marginals)
        return scores, log_density + 0.5 * (np.square(scores) + math.log(2 * math.pi)).sum(axis=0)

    def invert_points(self, points: Floats) -> Floats:
        probabilities = np.clip(ndtr(points), ROUNDING_TOLERANCE, 1 - ROUNDING_TOLERANCE)
        return np.array([curve.compute_quantiles(row) for curve, row in zip(self.curves, probabilities, strict=True)])


@dataclass(frozen=True)
class PolarTransform:
    """Maps the plane to the angle and the log-radius relative to an ellipse."""

    center: Floats
    matrix: Floats  # maps the centered ellipse to the unit circle

    @classmethod
    def fit_ellipse(cls, points: Floats) -> PolarTransform | None:
        """Fit a conic by least squares. Return None unless it is an ellipse with few points near its center."""
        x, y = points
        design = np.array([x * x - y * y, 2 * x * y, x, y, np.ones(len(x))]).T
        a, b, *linear_coefficients, _ = np.linalg.lstsq(design, -(x * x + y * y), rcond=None)[0]
        if not math.hypot(a, b) < _MAX_ANISOTROPY:
            return None
        quadratic_form = np.array([[1 + a, b], [b, 1 - a]])
        center = np.linalg.solve(quadratic_form, linear_coefficients)[:, None] / -2
        matrix = np.linalg.cholesky(quadratic_form).T
        whitened = matrix @ (points - center)
        radii = np.hypot(*whitened)
        inner_radius, median_radius = np.quantile(radii, _INNER_RADIUS_PROBABILITY), np.median(radii)
        if inner_radius < _MIN_INNER_RADIUS_RATIO * median_radius or median_radius > _MAX_MEDIAN_RADIUS:
            return None
        # Rotate so that the branch cut of the angle lies opposite the centroid.
        centroid = whitened.mean(axis=1)
        cosine, sine = centroid / np.hypot(*centroid)
        return cls(center, np.array([[cosine, sine], [-sine, cosine]]) @ matrix / median_radius)

    def transform_points(self, points: Floats) -> tuple[Floats, Floats]:
        x, y = self.matrix @ (points - self.center)
        log_radius = np.log(np.maximum(np.hypot(x, y), SQUARE_SAFE_TINY))
        return np.array([np.arctan2(y, x), log_radius]), math.log(abs(np.linalg.det(self.matrix))) - 2 * log_radius

    def invert_points(self, points: Floats) -> Floats:
        radius = np.exp(np.minimum(points[1], 200))
        return self.center + np.linalg.solve(self.matrix, radius * [np.cos(points[0]), np.sin(points[0])])


def apply_transforms(transforms: tuple[Transform, ...], points: Floats) -> tuple[Floats, Floats]:
    """Apply `transforms` in order. Return the C-contiguous result and the total log-Jacobian at each point."""
    total_log_jacobian = np.zeros(points.shape[1])
    for transform in transforms:
        points, log_jacobian = transform.transform_points(points)
        total_log_jacobian += log_jacobian
    return np.ascontiguousarray(points), total_log_jacobian


@dataclass(frozen=True)
class Flow:
    """A normalizing flow: the distribution that `transforms` map to the mixture `base`."""

    transforms: tuple[Transform, ...]
    base_mixture: StudentMixture

    def compute_log_density(self, points: Floats) -> Floats:
        transformed, log_jacobian = apply_transforms(self.transforms, points)
        return log_jacobian + self.base_mixture.compute_log_density(transformed)

    def draw_sample(self, size: int, rng: np.random.Generator) -> Floats:
        points = self.base_mixture.draw_sample(size, rng)
        for transform in reversed(self.transforms):
            points = transform.invert_points(points)
        return points


@dataclass(frozen=True)
class FlowMixture:
    """A convex mixture of flows, which represents every selected multivariate density."""

    flows: tuple[Flow, ...]
    weights: Floats

    def compute_log_density(self, points: Floats) -> Floats:
        """Apply each sequence of transforms once for all the flows that hold those same objects."""
        log_density = np.full(points.shape[1], -np.inf)
        distinct_transforms = {tuple(map(id, flow.transforms)): flow.transforms for flow in self.flows}
        for identities, transforms in distinct_transforms.items():
            transformed, log_jacobian = apply_transforms(transforms, points)
            for flow, weight in zip(self.flows, self.weights, strict=True):
                if tuple(map(id, flow.transforms)) == identities:
                    log_term = math.log(weight) + log_jacobian + flow.base_mixture.compute_log_density(transformed)
                    log_density = np.logaddexp(log_density, log_term)
        return log_density

    def draw_sample(self, size: int, rng: np.random.Generator) -> Floats:
        sizes = rng.multinomial(size, self.weights)
        samples = [flow.draw_sample(flow_size, rng) for flow, flow_size in zip(self.flows, sizes, strict=True)]
        return rng.permutation(np.hstack(samples), axis=1)
