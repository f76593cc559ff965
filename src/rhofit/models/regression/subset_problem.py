"""The least-squares problem on a working set of terms, in which the strategies select subsets."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from rhofit.models.regression import subsets
from rhofit.models.regression.score_statistics import QuadraticApproximation, ScoreStatistics
from rhofit.models.regression.terms import Terms
from rhofit.numerics.linear_algebra import invert_gram_matrix
from rhofit.selection.candidate import PenaltyItem
from rhofit.selection.coefficients import compute_coefficient
from rhofit.utils.arrays import Floats, Indices, Mask

# All of these are set by hand. Penalties are on the log-likelihood scale.
APPROXIMATE_OCCAM_PENALTY = 1.5  # of a term with one column, before the exact fit is known
_APPROXIMATE_INDICATOR_PENALTY = 0.9  # of each further column: the Occam penalty of a barely significant factor
_MIN_GAIN_PER_INDICATOR, _FACTOR_GAIN_MARGIN = 0.65, 10  # for the working set; a null factor gains 0.5 per indicator
_WORKING_SET_SIZE = 40  # the strategies see the support, and this many terms plus its size with the largest gains
_MIN_SAMPLE_SIZE_FRACTION = 0.25  # the floor on the sample size of the problem, relative to the total weight
_MAX_EXHAUSTIVE_OPERATION_COUNT = 2e7
_MAX_FULL_MODEL_SIZE = 50  # a larger full model is fitted only if a strategy selects it
_LASSO_PATH_LENGTH = 12
_LASSO_START_COUNT = 3  # the supports on the lasso path from which a stepwise search starts


@dataclass(frozen=True)
class SubsetProblem:
    """The arguments of the kernels in `subsets`. A subset is a mask over the terms of the working set."""

    columns: Indices  # the forced columns, then those of each term
    term_bounds: Indices  # term t is `columns[term_bounds[t] : term_bounds[t + 1]]`
    gram: Floats
    sample_size: float
    term_penalties: Floats
    column_penalties: Floats
    initial_mask: Mask  # the terms of the current fit
    has_all_terms: bool  # the working set holds every selectable term

    @classmethod
    def from_statistics(
        cls, terms: Terms, quadratic: QuadraticApproximation, statistics: ScoreStatistics, penalty_multiplier: float
    ) -> SubsetProblem:
        """Return the problem on the support of `quadratic.fit` and on the most promising other terms."""
        forced = np.array(terms.design.forced_columns, dtype=np.intp)
        selected_terms = np.unique(terms.term_indices[quadratic.fit.support])
        selected_terms = selected_terms[~terms.is_forced[selected_terms]]
        new_terms = _select_new_terms(terms, statistics, _WORKING_SET_SIZE + len(forced) + len(selected_terms))
        working_terms = np.concatenate([selected_terms, new_terms])
        # The exhaustive search is fastest with the largest terms first.
        order = np.argsort(-terms.sizes[working_terms], kind="stable")
        working_terms = working_terms[order]
        ranks = np.zeros(len(terms.sizes), dtype=np.intp)
        ranks[working_terms] = np.arange(len(working_terms))
        free = terms.list_columns(working_terms)
        columns = np.concatenate([forced, free[np.argsort(ranks[terms.term_indices[free]], kind="stable")]])

        gram = quadratic.build_gram_matrix(columns)
        sum_of_squares = quadratic.residual_sum_of_squares
        sample_size = max(sum_of_squares, quadratic.rows.total_weight * _MIN_SAMPLE_SIZE_FRACTION)
        gram[-1, -1] += sample_size - sum_of_squares
        term_penalty = compute_coefficient(PenaltyItem.COLUMN) + APPROXIMATE_OCCAM_PENALTY
        term_penalties = (term_penalty - _APPROXIMATE_INDICATOR_PENALTY) * np.arange(len(terms.complexities))
        return cls(
            columns,
            np.cumsum(np.append(len(forced), terms.sizes[working_terms])),
            gram,
            sample_size,
            penalty_multiplier * (terms.complexities + term_penalties),
            penalty_multiplier * _APPROXIMATE_INDICATOR_PENALTY * np.arange(terms.max_column_count + 1, dtype=float),
            order < len(selected_terms),
            len(working_terms) == terms.selectable_count,
        )

    def run_strategies(self, strategies: Collection[str]) -> Iterator[Mask]:
        """Yield the subset that each strategy selects, and the full model if there are few terms."""
        term_count, bounds = len(self.initial_mask), self.term_bounds
        if not term_count:
            return
        has_few_terms = term_count <= subsets.MAX_EXHAUSTIVE_COLUMN_COUNT
        if "subsets" in strategies and has_few_terms and self._count_operations() <= _MAX_EXHAUSTIVE_OPERATION_COUNT:
            yield subsets.search_exhaustively(*self._arguments)[0]
        elif "stepwise" in strategies or "subsets" in strategies:
            yield subsets.search_stepwise(self.initial_mask, *self._arguments)[0]
        if "lasso" in strategies:
            path = subsets.compute_lasso_path(self.gram, bounds[0], len(self.column_penalties) - 1, _LASSO_PATH_LENGTH)
            masks = np.logical_or.reduceat(path[::-2][:_LASSO_START_COUNT], bounds[:-1], axis=1)
            results = [subsets.search_stepwise(mask, *self._arguments) for mask in masks]
            yield max(results, key=lambda result: result[1])[0]
        max_size = min(len(self.column_penalties) - 1, _MAX_FULL_MODEL_SIZE)
        if self.has_all_terms and has_few_terms and bounds[-1] - bounds[0] <= max_size:
            yield np.ones(term_count, dtype=bool)

    def list_factor_neighbors(self, margin: float, max_count: int) -> list[Mask]:
        """Return the best subsets that add or drop one factor and lower the objective by less than `margin`."""
        factors = np.flatnonzero(np.diff(self.term_bounds) > 1)
        if not len(factors):
            return []
        changes = subsets.compute_objective_changes(self.initial_mask, *self._arguments)[factors]
        best_factors = factors[np.argsort(-changes)[: min(np.count_nonzero(changes > -margin), max_count)]]
        return [self.initial_mask ^ (np.arange(len(self.initial_mask)) == factor) for factor in best_factors]

    def solve_subset(self, mask: Mask) -> tuple[Indices, Floats]:
        """Return the sorted support of the terms in `mask` and of the forced columns, and its coefficients."""
        indices = np.flatnonzero(np.repeat(np.append(True, mask), np.diff(self.term_bounds, prepend=0)))
        indices = indices[np.argsort(self.columns[indices])]
        return self.columns[indices], invert_gram_matrix(self.gram[np.ix_(indices, indices)])[0] @ self.gram[
            -1, indices
        ]

    @property
    def _arguments(self) -> tuple[Floats, Indices, float, Floats, Floats]:
        return self.gram, self.term_bounds, self.sample_size, self.term_penalties, self.column_penalties

    def _count_operations(self) -> float:
        """Return the approximate cost of the exhaustive search, which regresses out term t in 2ᵗ subsets."""
        sizes, remaining_counts = np.diff(self.term_bounds), len(self.gram) - self.term_bounds[:-1]
        return float(np.sum(2.0 ** np.arange(len(sizes)) * sizes * remaining_counts**2) / 2)


def _select_new_terms(terms: Terms, statistics: ScoreStatistics, max_count: int) -> Indices:
    """Return the sorted addable terms with the largest gains. Factors hold at most twice the columns of a support."""
    is_addable = np.isfinite(statistics.information) & terms.is_selectable
    is_candidate = is_addable & (terms.sizes == 1)
    gains = statistics.gains
    for group in terms.design.factor_groups:
        if len(group) > 1 and len(columns := group[is_addable[group]]):
            # The gains of the levels are nearly additive. The reference level has the opposite of the summed scores.
            reference_gain = statistics.scores[columns].sum() ** 2 / statistics.information[columns].max() / 2
            gain = gains[columns].sum() + reference_gain
            is_candidate[group[0]] = gain > _MIN_GAIN_PER_INDICATOR * len(group) - _FACTOR_GAIN_MARGIN
            gains[group[0]] = gain - _APPROXIMATE_INDICATOR_PENALTY * (len(group) - 1)
    candidates = np.flatnonzero(is_candidate)
    candidates = candidates[np.argsort(-gains[candidates], kind="stable")[:max_count]]
    further_column_counts = terms.sizes[candidates] - 1
    is_within_limit = np.cumsum(further_column_counts) <= 2 * terms.max_column_count
    return np.sort(candidates[is_within_limit | (further_column_counts == 0)])
