"""The unpenalized estimating equations on which a regression's confidence intervals rest, and their solution."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.families.quasi import QuasiFamily
from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign
from rhofit.numerics.linear_algebra import build_normal_equations, combine_columns, invert_gram_matrix
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TINY

# All of these are set by hand.
_MAX_ITERATIONS = 30
_STEP_LENGTHS = (1, 0.3, 0.1, 0.01)
_MIN_DECREMENT = 1e-4  # twice the log-likelihood that a Newton step is predicted to gain
_DIFFERENCE_STEP = 0.5  # in units of the noise's Fisher scale, for the derivative of a robust score
_PREDICTOR_TOLERANCE, _LARGE_SAMPLE_PREDICTOR_TOLERANCE = 0.02, 0.3  # the change below which a step is taken as linear
_LARGE_SAMPLE_ROW_COUNT = 20_000


@dataclass(frozen=True)
class Solution:
    """The last Newton iterate, and the step from it to the root."""

    support: Indices
    coefficients: Floats
    predictor: Floats
    terms: Floats  # as in `FitEvaluation`
    gram: Floats
    inverse_gram: Floats
    gradient: Floats
    step: Floats
    predictor_step: Floats


@dataclass(frozen=True)
class EstimatingEquations:
    """The equations Σ weight × score × x = 0."""

    columns: Floats
    weights: Floats
    compute_terms: Callable[[Floats], Floats]  # from the predictor to each row's objective, score and curvature
    is_least_squares: bool = False
    is_linear: bool = False  # one Newton step is exact, or is all that is taken
    has_known_dispersion: bool = False  # the curvatures include it
    is_quasi_likelihood: bool = False  # that dispersion is Pearson's estimate
    # For a robust score, each row's observed derivative over its curvature. Its mean is 1 if the noise model holds.
    derivative_ratios: Floats | None = None

    @classmethod
    def from_fit(
        cls,
        rows: WeightedDesign,
        fit: LinearFit,
        evaluation: FitEvaluation,
        kept_weights: Floats,
        uses_least_squares: bool,
    ) -> EstimatingEquations:
        """Return the score equations of `fit`, or for additive noise those of least squares if requested.

        `kept_weights` are those of the rows that are not outliers. A robust score has the weights of its own fit.
        """
        likelihood, columns = fit.likelihood, rows.design.columns
        if not isinstance(likelihood, AdditiveLikelihood):
            compute_terms = partial(likelihood.compute_terms, scale=fit.scale)
            is_known = not likelihood.family.has_dispersion_parameter
            return cls(
                columns,
                kept_weights,
                compute_terms,
                has_known_dispersion=is_known,
                is_quasi_likelihood=isinstance(likelihood.family, QuasiFamily),
            )
        if uses_least_squares:
            compute_terms = partial(_compute_least_squares_terms, likelihood, fit.scale)
            return cls(columns, kept_weights, compute_terms, True, likelihood.link.is_identity)

        # The Fisher information is insensitive to a few residuals at a peak or a boundary of the noise density.
        slopes = compute_mean_slopes(likelihood, evaluation.predictor)
        curvatures = likelihood.table.information / fit.scale**2 * np.square(slopes) + TINY
        if likelihood.fixed_scale:
            terms = np.array([*evaluation.terms[:2], curvatures])
            return cls(columns, evaluation.inlier_weights, lambda _: terms, is_linear=True, has_known_dispersion=True)

        def compute_scores(evaluation: FitEvaluation) -> Floats:
            return evaluation.terms[1] * evaluation.inlier_weights / (rows.weights + TINY)

        shifts = _DIFFERENCE_STEP / np.sqrt(curvatures)
        scores_below, scores_above = (
            compute_scores(
                FitEvaluation.from_predictor(likelihood, rows.weights, predictor, fit.scale, fit.contamination_fraction)
            )
            for predictor in (evaluation.predictor - shifts, evaluation.predictor + shifts)
        )
        ratios = np.nan_to_num((scores_below - scores_above) / (2 * shifts * curvatures))
        terms = np.array([evaluation.terms[0], compute_scores(evaluation), curvatures])
        return cls(columns, rows.weights, lambda _: terms, is_linear=True, derivative_ratios=ratios)

    def solve(self, support: Indices, coefficients: Floats, offset: Floats | float = 0.0) -> Solution:
        """Run Newton's method from `coefficients`. Under separation it stops where the likelihood has leveled off."""
        is_large = len(self.weights) > _LARGE_SAMPLE_ROW_COUNT
        tolerance = _LARGE_SAMPLE_PREDICTOR_TOLERANCE if is_large else _PREDICTOR_TOLERANCE
        predictor = offset + combine_columns(self.columns, support, coefficients)
        terms = self.compute_terms(predictor)
        for _ in range(_MAX_ITERATIONS):
            gram, gradient = build_normal_equations(self.columns, support, self.weights, terms[1], terms[2])
            inverse_gram = invert_gram_matrix(gram)[0]
            step = inverse_gram @ gradient
            change = combine_columns(self.columns, support, step)
            solution = Solution(support, coefficients, predictor, terms, gram, inverse_gram, gradient, step, change)
            if self.is_linear or not step @ gradient > _MIN_DECREMENT or np.abs(change).max() < tolerance:
                break
            for length in _STEP_LENGTHS:
                trial_terms = self.compute_terms(predictor + length * change)
                if self.weights @ (trial_terms[0] - terms[0]) > 0:
                    break
            else:
                break
            coefficients, predictor, terms = coefficients + length * step, predictor + length * change, trial_terms
        return solution


def compute_mean_slopes(likelihood: AdditiveLikelihood, predictor: Floats) -> Floats:
    """Return the derivative of each row's mean with respect to `predictor`."""
    link_slopes = likelihood.link.compute_smoothed_mean(predictor, False)[1]
    return likelihood.response.exposure * (1.0 if link_slopes is None else link_slopes)


def _compute_least_squares_terms(likelihood: AdditiveLikelihood, scale: float, predictor: Floats) -> Floats:
    residuals = likelihood.compute_residuals(predictor) / scale
    slopes = compute_mean_slopes(likelihood, predictor) / scale
    return np.array([-np.square(residuals) / 2, residuals * slopes, np.square(slopes)])
