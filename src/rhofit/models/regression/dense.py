"""Dense fits for weak or collinear signals: ridge regression on all columns, or on their leading components.

One eigendecomposition gives the marginal likelihood of every ridge penalty and rank, with or without unpenalized
columns.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rhofit.models.regression.score_statistics import QuadraticApproximation, ScoreStatistics
from rhofit.models.regression.solver import COEFFICIENT_PRIOR_VARIANCE_FACTOR, FitKind, LinearFit, maximize_likelihood
from rhofit.models.regression.spectrum import Spectrum
from rhofit.models.regression.subsets import MAX_EXHAUSTIVE_COLUMN_COUNT
from rhofit.models.regression.support_search import SupportSearch
from rhofit.numerics.linear_algebra import invert_gram_matrix
from rhofit.selection.candidate import PenaltyItem
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TIGHT_TOLERANCE, TINY

# All of these are set by hand.
_MAX_RANK = 2000  # the size of the largest eigendecomposition
_RANK_GRID_SIZE = 12
_RIDGE_GRID_SIZES = {FitKind.RIDGE: 24, FitKind.LOW_RANK: 6}
_MAX_RIDGE_RATIO = 3  # the largest ridge penalty over the largest eigenvalue
_MIN_RIDGE_DIVISOR = 30  # the smallest eigenvalue over the smallest ridge penalty
_MAX_DIMENSION_PER_ROW = 0.8
_MAX_DIMENSION_PER_COLUMN = 0.85  # above this, a ridge on few columns counts as the unpenalized full model
_STRONG_WALD_STATISTIC, _VERY_STRONG_WALD_STATISTIC = 25, 100  # |z| of 5 and 10
_COLLINEAR_EXPLAINED_FRACTION = 0.8  # the R² on the sparse support above which a column is nearly collinear with it
_MIN_SIGNAL_Z_SCORE = 1.5  # of the sum of the weak columns' χ² statistics
_PRUNING_DEFICIT = 7  # in approximate penalized log-likelihood; a dense fit that trails by more is not computed
_REWEIGHTING_DEFICIT = 3  # in penalized log-likelihood; a dense fit that trails by more is not reweighted
_MAX_REWEIGHTING_ITERATIONS = 4
_OUTLIER_WEIGHT_TOLERANCE = 0.2
_LOG_SCALE_TOLERANCE = 0.1


def fit_dense_candidates(
    search: SupportSearch, sparse_fit: LinearFit, model_names: Collection[str], has_sparse_candidates: bool
) -> Iterator[LinearFit]:
    """Yield the ridge and low-rank fits that `model_names` requests, starting from the weights of `sparse_fit`.

    The forced columns are never penalized. If `has_sparse_candidates`, further ridge fits leave the strong columns of
    `sparse_fit` unpenalized too, and fits that the quadratic approximation ranks well below it are skipped.
    """
    design = search.rows.design
    rank = min(len(design.free_columns), len(design.response.y) - len(design.forced_columns) - 2)
    if not model_names or not 1 < rank <= _MAX_RANK:
        return
    if has_sparse_candidates and not _has_dense_signal(search, sparse_fit):
        return
    spectrum = Spectrum.from_fit(search.rows, sparse_fit)
    forced = np.array(design.forced_columns, dtype=np.intp)
    supports_by_size = {len(forced): forced}
    pruning_threshold = -np.inf
    if has_sparse_candidates:
        for threshold in (np.inf, _VERY_STRONG_WALD_STATISTIC, _STRONG_WALD_STATISTIC):
            support = np.union1d(forced, sparse_fit.support[sparse_fit.wald_statistics > threshold])
            supports_by_size[len(support)] = support
        sparse_model = _MixedModel.from_support(search, spectrum, sparse_fit.support)
        pruning_threshold = sparse_model.compute_objective(np.zeros(len(spectrum.eigenvalues))) - _PRUNING_DEFICIT
    specifications = [
        (support, FitKind.RIDGE) for support in supports_by_size.values() if len(support) < design.is_usable.sum() - 1
    ]
    for support, kind in [*specifications, (forced, FitKind.LOW_RANK)]:
        if kind.value not in model_names:
            continue
        model, fit = _MixedModel.from_support(search, spectrum, support), None
        for _ in range(_MAX_REWEIGHTING_ITERATIONS):
            shrinkage = model.select_shrinkage(kind)
            if shrinkage is None or (fit is None and model.compute_objective(shrinkage) < pruning_threshold):
                break
            fit = model.fit_coefficients(shrinkage, kind)
            is_dominated = (
                has_sparse_candidates
                and search.compute_score(fit) < search.compute_score(sparse_fit) - _REWEIGHTING_DEFICIT
            )
            if is_dominated or _has_similar_weights(model.spectrum.quadratic.fit, fit):
                break
            # The marginal likelihood is valid only under the working weights of the new fit.
            model = _MixedModel.from_support(search, Spectrum.from_fit(search.rows, fit), support)
        # On few columns, a ridge that barely shrinks would duplicate the full model at a lower penalty.
        if fit is not None and not (
            has_sparse_candidates
            and len(design.free_columns) <= MAX_EXHAUSTIVE_COLUMN_COUNT
            and fit.dimension > _MAX_DIMENSION_PER_COLUMN * len(fit.support)
        ):
            yield fit


def _has_dense_signal(search: SupportSearch, sparse_fit: LinearFit) -> bool:
    """Return whether a column is nearly collinear with the support, or the weak columns are jointly significant."""
    statistics = ScoreStatistics.from_approximation(QuadraticApproximation.from_fit(search.rows, sparse_fit))
    is_addable = np.isfinite(statistics.information)
    chi_squares = np.append(2 * statistics.gains[is_addable], sparse_fit.wald_statistics)
    weak_chi_squares = chi_squares[chi_squares < _STRONG_WALD_STATISTIC]
    return bool(
        np.any(statistics.explained_fractions[is_addable] > _COLLINEAR_EXPLAINED_FRACTION)
        or np.sum(weak_chi_squares - 1) > _MIN_SIGNAL_Z_SCORE * math.sqrt(2 * len(weak_chi_squares))
    )


def _has_similar_weights(previous_fit: LinearFit, fit: LinearFit) -> bool:
    if fit.likelihood.is_least_squares:
        return abs(previous_fit.outlier_weight - fit.outlier_weight) < _OUTLIER_WEIGHT_TOLERANCE
    return not previous_fit.is_sparse and abs(math.log(fit.scale / previous_fit.scale)) < _LOG_SCALE_TOLERANCE


@dataclass(frozen=True)
class _MixedModel:
    """A linear mixed model: fixed effects for the columns of `support`, random effects for the principal components.

    A fit is determined by its `shrinkage`: the fraction of each component's least-squares coefficient that it retains.
    """

    search: SupportSearch
    spectrum: Spectrum
    support: Indices
    selected_columns: Indices  # `support` without the forced columns
    # The next three refer to the selected columns and, last, the working response.
    forced_slopes: Floats  # their regression on the forced columns
    component_products: Floats  # the weighted products of their residuals with the components
    gram: Floats  # of their residuals
    residual_degrees_of_freedom: float

    @classmethod
    def from_support(cls, search: SupportSearch, spectrum: Spectrum, support: Indices) -> _MixedModel:
        quadratic, design = spectrum.quadratic, search.rows.design
        weights = quadratic.working_weights
        forced = np.array(design.forced_columns, dtype=np.intp)
        selected, forced_values = np.setdiff1d(support, forced), design.columns[forced]
        response = search.rows.compute_predictor(quadratic.fit) + quadratic.scores / (quadratic.curvatures + TINY)
        response[weights == 0] = 0
        # The selected columns lie in the span of the components, so only the response needs a pass over the rows.
        column_products = spectrum.compute_column_products(selected)
        forced_covariance = invert_gram_matrix((forced_values * weights) @ forced_values.T)[0]
        response_slopes = forced_covariance @ (forced_values @ (weights * response))
        response -= response_slopes @ forced_values
        products = np.vstack([column_products, spectrum.compute_products(response)])
        gram = (products / spectrum.eigenvalues) @ products.T
        gram[-1, -1] = weights @ response**2
        column_slopes = spectrum.forced_slopes[:, np.searchsorted(design.free_columns, selected)]
        slopes = np.column_stack([column_slopes, response_slopes])
        sample_size = max(
            quadratic.residual_sum_of_squares + quadratic.fit.dimension, search.rows.total_weight, len(support) + 1
        )
        return cls(search, spectrum, support, selected, slopes, products, gram, sample_size - len(support))

    @property
    def collinearity_credit(self) -> float:
        return 0.0 if len(self.selected_columns) else self.spectrum.collinearity_credit

    def compute_objective(self, shrinkage: Floats) -> float:
        """Return the log marginal likelihood minus the penalty, up to a constant."""
        fixed_effects, log_determinant, residual_sum_of_squares = self._solve_fixed_effects(shrinkage)
        prior_variances = fixed_effects**2 + COEFFICIENT_PRIOR_VARIANCE_FACTOR / self.gram.diagonal()[:-1].clip(TINY)
        log_volume_ratio = log_determinant + np.log(prior_variances).sum()
        complexity = self.search.complexities[min(len(fixed_effects), len(self.search.complexities) - 1)]
        penalty = self.search.penalty_rule.compute_cost(
            {
                PenaltyItem.COLUMN: len(fixed_effects),
                PenaltyItem.DENSE_FIT: bool(shrinkage.any()),
                PenaltyItem.COMPLEXITY: complexity - self.collinearity_credit * shrinkage.any(),
            },
            self.search.rows.total_weight,
        )
        degrees_of_freedom = self.residual_degrees_of_freedom
        deviance = degrees_of_freedom * math.log(residual_sum_of_squares / degrees_of_freedom)
        return (np.log1p(-shrinkage).sum() - log_volume_ratio - deviance) / 2 - penalty

    def select_shrinkage(self, kind: FitKind) -> Floats | None:
        """Return the best shrinkage on a grid of ranks and ridge penalties, or None if none is admissible."""
        eigenvalues = self.spectrum.eigenvalues
        full_rank = len(eigenvalues)
        if not full_rank:
            return None
        is_ridge = kind is FitKind.RIDGE
        ranks = [full_rank] if is_ridge else np.unique(np.geomspace(1, full_rank, _RANK_GRID_SIZE).astype(int))[:-1]
        min_ridge = max(eigenvalues[-1] / _MIN_RIDGE_DIVISOR, TIGHT_TOLERANCE * eigenvalues[0])
        ridges = np.geomspace(_MAX_RIDGE_RATIO * eigenvalues[0], min_ridge, _RIDGE_GRID_SIZES[kind])
        grid = [
            eigenvalues / (eigenvalues + ridge) * (np.arange(full_rank) < rank) for rank in ranks for ridge in ridges
        ]
        max_dimension = _MAX_DIMENSION_PER_ROW * self.search.rows.total_weight - len(self.support)
        admissible = (shrinkage for shrinkage in grid if shrinkage.sum() < max_dimension)
        return max(admissible, key=self.compute_objective, default=None)

    def fit_coefficients(self, shrinkage: Floats, kind: FitKind) -> LinearFit:
        """Return the fit whose random effects are those of the quadratic approximation.

        The fixed effects, the scale and the contamination fraction are refitted under the exact likelihood.
        """
        spectrum, rows, design = self.spectrum, self.search.rows, self.search.rows.design
        previous_fit, forced = spectrum.quadratic.fit, list(design.forced_columns)
        fixed_effects = self._solve_fixed_effects(shrinkage)[0]
        residual_products = self.component_products[-1] - fixed_effects @ self.component_products[:-1]
        random_effects = residual_products * shrinkage / spectrum.eigenvalues
        coefficients, initial_coefficients = np.zeros((2, len(design.columns)))
        coefficients[design.free_columns] = spectrum.compute_column_coefficients(random_effects)
        coefficients[forced] = -spectrum.forced_slopes @ coefficients[design.free_columns]
        initial_coefficients[self.selected_columns] = fixed_effects
        initial_coefficients[forced] = self.forced_slopes @ np.append(-fixed_effects, 1)
        start = replace(
            previous_fit,
            support=self.support,
            coefficients=initial_coefficients[self.support],
            dimension=shrinkage.sum(),
        )
        refit = maximize_likelihood(rows, start, coefficients @ design.columns)
        coefficients[self.support] += refit.coefficients
        # The ridge prior is relative to the noise, so its precision follows the refitted scale.
        compute_correction = previous_fit.likelihood.compute_reml_correction
        precision_ratio = math.exp(2 * (compute_correction(previous_fit.scale, 1) - compute_correction(refit.scale, 1)))
        is_retained = shrinkage > 0
        ridge_penalties = spectrum.eigenvalues[is_retained] * (1 / shrinkage[is_retained] - 1)
        prior_deviance = precision_ratio * float(random_effects[is_retained] ** 2 @ ridge_penalties)
        rank_penalty = math.log(_RANK_GRID_SIZE) if kind is FitKind.LOW_RANK else 0.0
        random_effect_penalty = (prior_deviance - np.log1p(-shrinkage).sum()) / 2
        usable_columns = np.flatnonzero(design.is_usable)
        return replace(
            refit,
            support=usable_columns,
            coefficients=coefficients[usable_columns],
            occam_penalty=refit.occam_penalty + random_effect_penalty + rank_penalty - self.collinearity_credit,
            selected_column_count=len(self.selected_columns),
            kind=kind,
            component_count=int(np.count_nonzero(is_retained)),
        )

    def _solve_fixed_effects(self, shrinkage: Floats) -> tuple[Floats, float, float]:
        """Return the generalized least-squares coefficients, the log-determinant and the residual sum of squares."""
        products = self.component_products
        gram = self.gram - (products * (shrinkage / self.spectrum.eigenvalues)) @ products.T
        covariance, log_determinant = invert_gram_matrix(np.ascontiguousarray(gram[:-1, :-1]))
        fixed_effects = covariance @ gram[-1, :-1]
        sum_of_squares = gram[-1, -1] - fixed_effects @ gram[-1, :-1]
        return fixed_effects, log_determinant, max(sum_of_squares, ROUNDING_TOLERANCE * self.gram[-1, -1], TINY)
