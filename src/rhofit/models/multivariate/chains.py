"""Chains of conditionals: each coordinate is location + scale × noise, with both smooth in the earlier coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rhofit.preprocessing.multivariate_sample import MultivariateSample
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import SQUARE_SAFE_TINY, TINY

LOCATION, LOG_SCALE = 0, 1  # the indices of the two linear predictors of a `Conditional`

# Guards against overflow and singular systems.
_MAX_LOG_SCALE = 30.0
_MAX_COORDINATE = 1e30
_MAX_SQUARED_RESIDUAL = 1e6
_RELATIVE_RIDGE_PENALTY = 1e-10

# Fisher scoring, all set by hand.
_MAX_SQUARED_SCORE = 30  # each row's contribution to the empirical information is winsorized at this
_INFORMATION_OFFSET = 0.1
_STEP_LENGTHS = (1, 0.4, 0.1, 0.01)
_LOSS_TOLERANCE = 0.2
_LOG_SCALE_PADDING = 1  # how far the log-scale may extrapolate beyond its range on the sample


@dataclass(frozen=True)
class Term:
    """A set of design columns that are functions of one coordinate, or the product of two coordinates."""

    kind: str  # "line", "square", "log", "spline" or "product"
    coordinate_indices: tuple[int, ...]
    parameters: tuple[float, ...] = ()  # "log": the anchor and the signed minimum distance from it; "spline": the knots

    def build_columns(self, points: Floats) -> Floats:
        """Return an array of shape (columns, n) for `points` of shape (d, n)."""
        x = points[self.coordinate_indices[0]]
        match self.kind:
            case "line":
                return x[None]
            case "product":
                return (x * points[self.coordinate_indices[1]])[None]
            case "square":
                return np.square(x)[None]
            case "log":
                anchor, min_distance = self.parameters[0], self.parameters[1]
                return np.log(np.maximum(np.sign(min_distance) * (x - anchor), abs(min_distance)))[None]
        # The truncated power basis of a natural cubic spline, which extrapolates linearly.
        knots = np.array(self.parameters)[:, None]
        clamped = np.clip(x, knots[0], knots[-1])
        offsets = np.maximum(clamped - knots[:-1], 0)
        cubes = offsets * offsets * (offsets + 3 * np.maximum(x - clamped, 0)) / (knots[-1] - knots[:-1])
        return np.vstack([x, cubes[:-1] - cubes[-1]])


def _build_design(terms: Sequence[Term], points: Floats) -> Floats:
    return np.vstack([np.ones(points.shape[1]), *(term.build_columns(points) for term in terms)])


@dataclass(frozen=True)
class WorkingNoise:
    """A working distribution of the residuals e.

    It is Student's t if `degrees_of_freedom` is finite, and otherwise proportional to exp(−|e|^power / power).
    """

    degrees_of_freedom: float = math.inf
    power: int = 2  # even

    def compute_loss(self, residuals: Floats) -> Floats:
        """Return the negative log-density of each residual."""
        nu, p = self.degrees_of_freedom, self.power
        if nu < math.inf:
            constant = math.lgamma(nu / 2) - math.lgamma((nu + 1) / 2) + math.log(nu * math.pi) / 2
            return constant + (nu + 1) / 2 * np.log1p(residuals * residuals / nu)
        return math.log(2 * p ** (1 / p)) + math.lgamma(1 + 1 / p) + residuals * self.compute_score(residuals) / p

    def compute_score(self, residuals: Floats) -> Floats:
        """Return the derivative of `compute_loss`."""
        nu = self.degrees_of_freedom
        if nu < math.inf:
            return (nu + 1) * residuals / (nu + residuals * residuals)
        squares = np.minimum(residuals * residuals, _MAX_SQUARED_RESIDUAL)
        scores = residuals
        for _ in range(self.power // 2 - 1):
            scores = scores * squares
        return scores


@dataclass(frozen=True)
class Conditional:
    """A location-scale model of one coordinate given others. `LOCATION` and `LOG_SCALE` index its pairs."""

    target_index: int  # the index of the modeled coordinate
    terms: tuple[tuple[Term, ...], tuple[Term, ...]]
    coefficients: tuple[Floats, Floats]  # each starts with an intercept
    log_scale_bounds: tuple[float, float] = (-_MAX_LOG_SCALE, _MAX_LOG_SCALE)
    loss: float = math.inf  # the negative log-likelihood on the training sample

    @property
    def dimension(self) -> int:
        return sum(map(len, self.coefficients)) - 2  # the marginal fit of the noise counts the two intercepts

    def compute_location_and_log_scale(self, points: Floats) -> tuple[Floats, Floats]:
        location, log_scale = (
            coefficients @ _build_design(terms, points)
            for coefficients, terms in zip(self.coefficients, self.terms, strict=True)
        )
        return location, np.clip(log_scale, *self.log_scale_bounds)

    def fit_coefficients(self, sample: MultivariateSample, noise: WorkingNoise, max_iterations: int) -> Conditional:
        """Return the conditional refitted by Fisher scoring, alternating between the log-scale and the location."""
        y, weights = sample.points[self.target_index], sample.weights
        designs = [_build_design(terms, sample.points) for terms in self.terms]
        coefficients = list(self.coefficients)
        predictors = [coefficients[index] @ designs[index] for index in (LOCATION, LOG_SCALE)]

        def evaluate_predictors(location: Floats, log_scale: Floats) -> tuple[float, Floats, Floats]:
            log_scale = np.clip(log_scale, -_MAX_LOG_SCALE, _MAX_LOG_SCALE)
            inverse_scale = np.exp(-log_scale)
            residuals = (y - location) * inverse_scale
            return float(weights @ (noise.compute_loss(residuals) + log_scale)), residuals, inverse_scale

        loss, residuals, inverse_scale = evaluate_predictors(*predictors)
        for _ in range(max_iterations):
            previous_loss = loss
            for index in (LOG_SCALE, LOCATION):
                scores, design = noise.compute_score(residuals), designs[index]
                if index == LOG_SCALE:
                    scores = residuals * scores - 1
                else:
                    design = design * inverse_scale
                if noise.power <= 2:
                    squared_scores = np.minimum(scores * scores, _MAX_SQUARED_SCORE)
                    information = weights @ squared_scores / sample.effective_sample_size + _INFORMATION_OFFSET
                    curvatures = np.full(len(residuals), information)
                elif index == LOG_SCALE:  # under light tails few rows are informative, so use the observed curvatures
                    curvatures = noise.power * (scores + 1)
                else:
                    curvatures = (noise.power - 1) * scores / (residuals + TINY)
                step = solve_normal_equations((design * (weights * curvatures)) @ design.T, design @ (weights * scores))
                for step_length in _STEP_LENGTHS:
                    trial_predictors = predictors.copy()
                    trial_predictors[index] = predictors[index] + step_length * (step @ designs[index])
                    trial = evaluate_predictors(*trial_predictors)
                    if trial[0] < loss:
                        loss, residuals, inverse_scale = trial
                        predictors = trial_predictors
                        coefficients[index] = coefficients[index] + step_length * step
                        break
            if previous_loss - loss < _LOSS_TOLERANCE:
                break
        log_scale = predictors[LOG_SCALE]
        bounds = float(log_scale.min() - _LOG_SCALE_PADDING), float(log_scale.max() + _LOG_SCALE_PADDING)
        return Conditional(
            self.target_index, self.terms, (coefficients[LOCATION], coefficients[LOG_SCALE]), bounds, loss
        )

    def replace_terms(self, predictor_index: int, terms: tuple[Term, ...], points: Floats) -> Conditional:
        """Return a copy in which one predictor is replaced by its least-squares projection on `terms`."""
        design = _build_design(terms, points)
        predictor = self.coefficients[predictor_index] @ _build_design(self.terms[predictor_index], points)
        coefficients = solve_normal_equations(design @ design.T, design @ predictor)
        if predictor_index == LOG_SCALE:
            return replace(
                self, terms=(self.terms[LOCATION], terms), coefficients=(self.coefficients[LOCATION], coefficients)
            )
        return replace(
            self, terms=(terms, self.terms[LOG_SCALE]), coefficients=(coefficients, self.coefficients[LOG_SCALE])
        )


@dataclass(frozen=True)
class Chain:
    """A triangular transform that maps each modeled coordinate to its standardized residual."""

    conditionals: tuple[Conditional, ...]  # in topological order

    @property
    def dimension(self) -> int:
        return sum(conditional.dimension for conditional in self.conditionals)

    def transform_points(self, points: Floats) -> tuple[Floats, Floats]:
        residuals, log_jacobian = points.copy(), np.zeros(points.shape[1])
        for conditional in self.conditionals:
            location, log_scale = conditional.compute_location_and_log_scale(_clip_coordinates(points))
            residuals[conditional.target_index] = (points[conditional.target_index] - location) * np.exp(-log_scale)
            log_jacobian -= log_scale
        return residuals, log_jacobian

    def invert_points(self, points: Floats) -> Floats:
        points = points.copy()
        for conditional in self.conditionals:
            location, log_scale = conditional.compute_location_and_log_scale(_clip_coordinates(points))
            points[conditional.target_index] = location + np.exp(log_scale) * points[conditional.target_index]
        return points


def _clip_coordinates(points: Floats) -> Floats:
    return np.clip(points, -_MAX_COORDINATE, _MAX_COORDINATE)


def solve_normal_equations(gram: Floats, right_hand_side: Floats) -> Floats:
    """Solve with a negligible ridge penalty, so that `gram` may be singular."""
    ridge = np.diag(_RELATIVE_RIDGE_PENALTY * np.diagonal(gram) + SQUARE_SAFE_TINY)
    return np.linalg.solve(gram + ridge, right_hand_side).astype(float, copy=False)
