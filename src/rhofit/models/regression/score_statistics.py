"""Score tests for adding, dropping or swapping a column, from the quadratic approximation about one fit."""

from dataclasses import dataclass, replace

import numpy as np

from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign
from rhofit.numerics.column_products import compute_cross_products
from rhofit.numerics.linear_algebra import COLLINEARITY_TOLERANCE, build_normal_equations, invert_gram_matrix
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TINY

_OUTLIER_INFLUENCE = 3  # an outlier's curvature is this over (distance² + this × typical variance); set by hand
_ENTRY_TOLERANCE = 10 * COLLINEARITY_TOLERANCE  # the unexplained fraction that a new column needs; set by hand


@dataclass(frozen=True)
class QuadraticApproximation:
    """The weighted least-squares problem that has the gradient and the curvature of the log-likelihood at `fit`."""

    rows: WeightedDesign
    fit: LinearFit
    weights: Floats
    scores: Floats
    curvatures: Floats

    @classmethod
    def from_evaluation(cls, rows: WeightedDesign, fit: LinearFit, evaluation: FitEvaluation) -> QuadraticApproximation:
        return cls(rows, fit, evaluation.inlier_weights, evaluation.terms[1], evaluation.terms[2])

    @classmethod
    def from_fit(cls, rows: WeightedDesign, fit: LinearFit) -> QuadraticApproximation:
        return cls.from_evaluation(rows, fit, FitEvaluation.from_fit(rows, fit))

    def include_outliers(self, evaluation: FitEvaluation) -> QuadraticApproximation:
        """Give each outlier a small, bounded score, so that a column that explains many outliers is detected."""
        distances = self.fit.likelihood.saturated_predictor - evaluation.predictor
        typical_variance = self.weights.sum() / (self.weights @ self.curvatures + TINY)
        outlier_weights = self.rows.weights - self.weights
        outlier_curvatures = (
            _OUTLIER_INFLUENCE * outlier_weights / (distances**2 + _OUTLIER_INFLUENCE * typical_variance)
        )
        scores = self.weights * self.scores + outlier_curvatures * distances
        curvatures = self.working_weights + outlier_curvatures
        return replace(self, weights=np.ones(len(scores)), scores=scores, curvatures=curvatures)

    @property
    def working_weights(self) -> Floats:
        """The row weights of the least-squares problem, as in IRLS."""
        return self.weights * self.curvatures

    @property
    def residual_sum_of_squares(self) -> float:
        return float(self.weights @ (self.scores**2 / (self.curvatures + TINY)))

    def build_normal_equations(self, column_indices: Indices) -> tuple[Floats, Floats]:
        columns = self.rows.design.columns
        return build_normal_equations(columns, column_indices, self.weights, self.scores, self.curvatures)

    def build_gram_matrix(self, column_indices: Indices) -> Floats:
        """Return the Gram matrix of these columns and, last, the working response. They must include `fit.support`."""
        gram, gradient = self.build_normal_equations(column_indices)
        coefficients = expand_coefficients(self.fit, len(self.rows.design.columns))[column_indices]
        augmented = np.empty((len(column_indices) + 1, len(column_indices) + 1))
        augmented[:-1, :-1] = gram
        augmented[-1, :-1] = augmented[:-1, -1] = gram @ coefficients + gradient
        augmented[-1, -1] = self.residual_sum_of_squares + coefficients @ (augmented[-1, :-1] + gradient)
        return augmented


@dataclass(frozen=True)
class ScoreStatistics:
    """The score and information of every column, adjusted for the support of a fit."""

    covariance: Floats  # of the fit's coefficients
    slopes: Floats  # (support, all columns): each column regressed on the support
    scores: Floats  # the derivative of the log-likelihood along each column's residual from that regression
    information: Floats  # the curvature along that residual; infinite for a column that cannot be added
    explained_fractions: Floats  # the R² of each column on the support

    @classmethod
    def from_approximation(cls, quadratic: QuadraticApproximation) -> ScoreStatistics:
        design, support, weights = quadratic.rows.design, quadratic.fit.support, quadratic.working_weights
        # The weighted products of every column with the support's columns and, last, with the scores.
        products, squared_norms = compute_cross_products(
            design.columns, support, weights, quadratic.weights * quadratic.scores
        )
        covariance = invert_gram_matrix(np.ascontiguousarray(products[:-1, support]))[0]
        slopes = covariance @ products[:-1]
        information = squared_norms - np.einsum("ij,ij->j", slopes, products[:-1])
        is_excluded = ~design.is_usable | (information <= _ENTRY_TOLERANCE * squared_norms + TINY)
        is_excluded[support] = True
        scores = products[-1] - products[-1, support] @ slopes
        explained_fractions = 1 - information / (squared_norms + TINY)
        return cls(covariance, slopes, scores, np.where(is_excluded, np.inf, information), explained_fractions)

    @property
    def gains(self) -> Floats:
        """The predicted increase in log-likelihood from adding each column."""
        return self.scores**2 / self.information / 2

    def compute_swap_gains(self, fit: LinearFit, support_indices: Indices) -> Floats:
        """Return the predicted gain from replacing each of `fit.support[support_indices]` by each column.

        The shape is (len(support_indices), all columns).
        """
        variances = self.covariance.diagonal()[support_indices, None] + TINY
        coefficients = fit.coefficients[support_indices, None]
        slopes = self.slopes[support_indices]
        scores_after_drop = self.scores + slopes * (coefficients / variances)
        score_statistics = np.square(scores_after_drop) / (self.information + slopes**2 / variances)
        return np.where(np.isinf(self.information), -np.inf, (score_statistics - coefficients**2 / variances) / 2)

    def build_neighbor(
        self, fit: LinearFit, dropped_index: int | None = None, added_column: int | None = None
    ) -> LinearFit:
        """Return the one-step estimate of the fit without `fit.support[dropped_index]` and with `added_column`."""
        support, coefficients = fit.support, fit.coefficients
        if added_column is not None:
            slopes = self.slopes[:, added_column]
            score, information = self.scores[added_column], self.information[added_column]
            if dropped_index is not None:
                ratio = slopes[dropped_index] / (self.covariance[dropped_index, dropped_index] + TINY)
                score = score + ratio * coefficients[dropped_index]
                information = information + ratio * slopes[dropped_index]
            added_coefficient = score / information
            support = np.append(support, added_column)
            coefficients = np.append(coefficients - added_coefficient * slopes, added_coefficient)
        if dropped_index is not None:
            # The change in each coefficient per unit change in the dropped one.
            sensitivities = self.covariance[dropped_index] / (self.covariance[dropped_index, dropped_index] + TINY)
            sensitivities = np.append(sensitivities, np.zeros(len(support) - len(sensitivities)))
            coefficients = coefficients - sensitivities * coefficients[dropped_index]
            support, coefficients = np.delete(support, dropped_index), np.delete(coefficients, dropped_index)
        order = np.argsort(support)
        return replace(fit, support=support[order], coefficients=coefficients[order])


def expand_coefficients(fit: LinearFit, column_count: int) -> Floats:
    """Return the coefficients of all columns, with 0 outside `fit.support`."""
    coefficients = np.zeros(column_count)
    coefficients[fit.support] = fit.coefficients
    return coefficients
