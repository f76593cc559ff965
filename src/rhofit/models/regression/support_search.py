"""The local search over supports: strategies propose them on a quadratic approximation, and exact fits score them."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from rhofit.families.base import Family
from rhofit.families.likelihood import Likelihood
from rhofit.families.links import Link
from rhofit.models.regression.factor_levels import recover_outlying_levels
from rhofit.models.regression.score_statistics import QuadraticApproximation, ScoreStatistics, expand_coefficients
from rhofit.models.regression.solver import (
    FitEvaluation,
    LinearFit,
    WeightedDesign,
    compute_log_likelihood,
    maximize_likelihood,
)
from rhofit.models.regression.subset_problem import APPROXIMATE_OCCAM_PENALTY, SubsetProblem
from rhofit.models.regression.terms import Terms
from rhofit.selection.candidate import PenaltyCounts, PenaltyItem
from rhofit.selection.coefficients import compute_coefficient
from rhofit.selection.penalties import CalibratedPenalty
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.epsilons import TINY

# All of these are set by hand. Gains, margins and penalties are on the log-likelihood scale.
INITIAL_CONTAMINATION_RANGE = (0.02, 0.25)  # of the start under a new likelihood
_MIN_PROPOSAL_CONTAMINATION = 1e-3
_MAX_SELECTED_COLUMN_COUNT = 400
_MIN_RESIDUAL_DEGREES_OF_FREEDOM = 1.5
_FULL_MODEL_ROWS_PER_COLUMN = 1.5  # with at least this many rows per column, all columns may be selected
_ROWS_PER_SELECTED_COLUMN = 2.5  # otherwise, each selected column needs this many rows
_MAX_ITERATIONS = 50
_MIN_IMPROVEMENT = 0.01
_MAX_NEIGHBOR_COUNT = 3  # for each of adding, dropping and swapping
_MAX_SWAPPED_COLUMN_COUNT = 20
_NEIGHBOR_MARGIN = 3  # the allowance for the error of the approximation; doubled for a non-default likelihood
_DROP_PENALTY_FACTOR = 1.5  # a drop is tried if its loss is below this times the column's penalty, plus the margin
_MIN_EXPLAINABLE_OUTLIER_WEIGHT = 1.5
_MAX_OUTLIER_COLUMN_COUNT = 2
_MIN_OUTLIER_COLUMN_GAIN = 2.5


@dataclass(frozen=True, eq=False)
class SupportSearch:
    """A search on fixed rows, which caches one fit for each likelihood and support."""

    rows: WeightedDesign
    strategies: Collection[str]  # any of "stepwise", "lasso" and "subsets"
    penalty_rule: CalibratedPenalty
    # The count of `PenaltyItem.NON_DEFAULT_LIKELIHOOD` for a family or link that competes with a simpler one.
    non_default_counts: Mapping[Family | Link, float] = field(default_factory=dict)
    fit_cache: dict[Hashable, LinearFit] = field(default_factory=dict)
    _score_cache: dict[LinearFit, float] = field(default_factory=dict, init=False)

    @cached_property
    def terms(self) -> Terms:
        design = self.rows.design
        p = len(design.free_columns)
        degrees_of_freedom = self.rows.total_weight - len(design.forced_columns)
        if p <= max(degrees_of_freedom / _FULL_MODEL_ROWS_PER_COLUMN, 2):
            size_limit = degrees_of_freedom - _MIN_RESIDUAL_DEGREES_OF_FREEDOM
        else:
            size_limit = degrees_of_freedom / _ROWS_PER_SELECTED_COLUMN
        return Terms(design, max(min(p, _MAX_SELECTED_COLUMN_COUNT, int(size_limit)), 0))

    @property
    def complexities(self) -> Floats:
        """Δ for each permitted number of selected terms."""
        return self.terms.complexities

    def count_selected_columns(self, fit: LinearFit) -> int:
        return len(fit.support) - len(self.rows.design.forced_columns)

    def count_penalty_items(self, fit: LinearFit) -> PenaltyCounts:
        likelihood, counts = fit.likelihood, self.non_default_counts
        complexity = float(self.complexities[min(fit.selected_column_count, len(self.complexities) - 1)])
        non_default_count = (
            likelihood.non_default_count + counts.get(likelihood.family, 0) + counts.get(likelihood.link, 0)
        )
        return {
            PenaltyItem.COLUMN: fit.selected_column_count,
            PenaltyItem.COMPLEXITY: fit.occam_penalty + complexity,
            PenaltyItem.EFFECT_RANGE: self.terms.compute_effect_range_penalty(fit),
            PenaltyItem.NON_DEFAULT_LIKELIHOOD: non_default_count,
            PenaltyItem.DENSE_FIT: not fit.is_sparse,
            PenaltyItem.FIXED_COST: self.rows.compute_contamination_penalty(fit.contamination_fraction),
        }

    def compute_score(self, fit: LinearFit) -> float:
        """Return the penalized log-likelihood of `fit`, or −∞ if it is not finite."""
        if fit not in self._score_cache:
            penalty = self.penalty_rule.compute_cost(self.count_penalty_items(fit), self.rows.total_weight)
            score = fit.log_likelihood - penalty
            self._score_cache[fit] = score if np.isfinite(score) else -np.inf
        return self._score_cache[fit]

    def fit_support(self, start: LinearFit) -> LinearFit:
        """Return the cached fit with the likelihood and support of `start`, computing it from `start` if needed.

        Incomplete factors and redundant terms are removed from the support first.
        """
        start = self.terms.remove_invalid_terms(start)
        key = _build_cache_key(start)
        if key not in self.fit_cache:
            pruning_threshold = -np.inf
            if self.rows.design.subsample_indices is not None:
                # On many rows every start is near its maximum, so the first steps bound the remaining gain.
                pruning_threshold = max((fit.log_likelihood for fit in self.fit_cache.values()), default=-np.inf)
            fit = maximize_likelihood(self.rows, start, pruning_threshold=pruning_threshold)
            fit = recover_outlying_levels(self.rows, fit)
            self.fit_cache[key] = replace(
                fit,
                occam_penalty=self.terms.adjust_occam_penalty(self.rows, fit),
                selected_column_count=self.terms.count_terms(fit.support[~self.terms.is_forced[fit.support]]),
            )
        return self.fit_cache[key]

    def refit_with_likelihood(self, likelihood: Likelihood, fit: LinearFit) -> LinearFit:
        """Refit the support of `fit` under `likelihood`. A cached fit is retained unless the new maximum is higher."""
        start = self.terms.remove_invalid_terms(self.build_initial_fit(likelihood, fit))
        key = _build_cache_key(start)
        cached_fit = self.fit_cache.pop(key, None)
        new_fit = self.fit_support(start)
        self.fit_cache[key] = new_fit if cached_fit is None else max(cached_fit, new_fit, key=self.compute_score)
        return self.fit_cache[key]

    def build_initial_fit(self, likelihood: Likelihood, fit: LinearFit) -> LinearFit:
        """Return a start with the slopes of `fit`, under another `likelihood` with the same link."""
        dimension = max(fit.dimension, len(fit.support) if fit.is_sparse else 0)
        likelihood = likelihood.adapt_to_size(dimension, self.rows.total_weight)
        intercept_shift, scale = likelihood.compute_initial_values(self.rows.compute_predictor(fit))
        coefficients = fit.coefficients + intercept_shift * (fit.support == 0)
        min_fraction, max_fraction = INITIAL_CONTAMINATION_RANGE
        contamination_fraction = min(max(fit.contamination_fraction, min_fraction), max_fraction)
        return LinearFit(likelihood, fit.support, coefficients, scale, contamination_fraction)

    def run_local_search(self, fit: LinearFit) -> LinearFit:
        """Return the local optimum over supports that is reached from `fit`. Its neighbors remain in `fit_cache`."""
        for _ in range(_MAX_ITERATIONS):
            evaluation = FitEvaluation.from_fit(self.rows, fit)
            quadratic = QuadraticApproximation.from_evaluation(self.rows, fit, evaluation)
            statistics = ScoreStatistics.from_approximation(quadratic)
            problem = SubsetProblem.from_statistics(self.terms, quadratic, statistics, self.penalty_rule.multiplier)
            stages = (  # generators, so a stage runs only if the earlier ones yield no improvement
                (self._build_damped_start(fit, problem, mask) for mask in problem.run_strategies(self.strategies)),
                self._propose_neighbors(fit, statistics, problem),
                self._propose_outlier_columns(quadratic, evaluation),
            )
            for starts in stages:
                best_fit = max(map(self.fit_support, starts), key=self.compute_score, default=fit)
                if self.compute_score(best_fit) > self.compute_score(fit) + _MIN_IMPROVEMENT:
                    fit = best_fit
                    break
            else:
                break
        return fit

    def _build_damped_start(self, fit: LinearFit, problem: SubsetProblem, mask: Mask) -> LinearFit:
        """Return the solution for the terms in `mask`, or a half step to it from `fit` if a full step overshoots."""
        support, coefficients = problem.solve_subset(mask)
        contamination_fraction = max(fit.contamination_fraction, _MIN_PROPOSAL_CONTAMINATION)
        start = replace(fit, support=support, coefficients=coefficients, contamination_fraction=contamination_fraction)
        if _build_cache_key(start) in self.fit_cache:
            return start
        current_coefficients = expand_coefficients(fit, len(self.rows.design.columns))[support]
        damped_start = replace(start, coefficients=(coefficients + current_coefficients) / 2)
        return max(start, damped_start, key=partial(compute_log_likelihood, self.rows))

    def _propose_neighbors(
        self, fit: LinearFit, statistics: ScoreStatistics, problem: SubsetProblem
    ) -> Iterator[LinearFit]:
        """Yield starts for the single additions, drops and swaps that the approximation does not rule out."""
        margin = 2 * _NEIGHBOR_MARGIN if fit.likelihood.non_default_count > 0 else _NEIGHBOR_MARGIN
        for mask in problem.list_factor_neighbors(margin, _MAX_NEIGHBOR_COUNT):
            yield self._build_damped_start(fit, problem, mask)
        size, is_single = int(problem.initial_mask.sum()), self.terms.sizes == 1
        complexity_increments = np.diff(self.complexities, prepend=0, append=np.inf)
        penalty_increments = self.penalty_rule.multiplier * (
            complexity_increments + compute_coefficient(PenaltyItem.COLUMN) + APPROXIMATE_OCCAM_PENALTY
        )
        gains = statistics.gains
        min_gain = max(penalty_increments[min(size + 1, len(penalty_increments) - 1)] - margin, 0)
        for column in _find_largest(
            gains, _MAX_NEIGHBOR_COUNT, is_single & self._find_addable(fit) & (gains > min_gain)
        ):
            yield statistics.build_neighbor(fit, added_column=column)
        losses = fit.coefficients**2 / (statistics.covariance.diagonal() + TINY) / 2
        max_loss = _DROP_PENALTY_FACTOR * penalty_increments[min(size, len(penalty_increments) - 2)] + margin
        is_droppable = is_single[fit.support] & ~self.terms.is_forced[fit.support]
        for index in _find_largest(-losses, _MAX_NEIGHBOR_COUNT, is_droppable & (losses < max_loss)):
            yield statistics.build_neighbor(fit, dropped_index=index)
        if len(weakest_indices := _find_largest(-losses, _MAX_SWAPPED_COLUMN_COUNT, is_droppable)):
            swap_gains = np.where(is_single, statistics.compute_swap_gains(fit, weakest_indices), -np.inf).ravel()
            best_swaps = _find_largest(swap_gains, _MAX_NEIGHBOR_COUNT, swap_gains > -margin)
            for index, column in zip(*np.divmod(best_swaps, len(gains)), strict=True):
                yield statistics.build_neighbor(fit, dropped_index=weakest_indices[index], added_column=column)

    def _propose_outlier_columns(
        self, quadratic: QuadraticApproximation, evaluation: FitEvaluation
    ) -> Iterator[LinearFit]:
        """Yield starts that add a term which may explain several outliers."""
        fit = quadratic.fit
        if (
            evaluation.outlier_weight > _MIN_EXPLAINABLE_OUTLIER_WEIGHT
            and (is_addable := self._find_addable(fit)).any()
        ):
            statistics = ScoreStatistics.from_approximation(quadratic.include_outliers(evaluation))
            gains = statistics.gains
            is_eligible = is_addable & (gains > _MIN_OUTLIER_COLUMN_GAIN)
            for column in _find_largest(gains, _MAX_OUTLIER_COLUMN_COUNT, is_eligible):
                yield self.terms.complete_factors(statistics.build_neighbor(fit, added_column=column))

    def _find_addable(self, fit: LinearFit) -> Mask:
        """Return a mask of the selectable columns whose term does not take `fit` beyond the maximum size."""
        terms = self.terms
        return terms.is_selectable & (terms.sizes <= terms.max_column_count - self.count_selected_columns(fit))


def _build_cache_key(fit: LinearFit) -> Hashable:
    return fit.likelihood.distribution_key, fit.likelihood.link, fit.support.tobytes()


def _find_largest(values: Floats, max_count: int, is_eligible: Mask) -> Indices:
    """Return the sorted indices of the `max_count` largest eligible values."""
    indices = np.flatnonzero(is_eligible)
    if len(indices) <= max_count:
        return indices
    return np.sort(indices[np.argpartition(-values[indices], max_count)[:max_count]])
