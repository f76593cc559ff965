"""Convex aggregation of user-supplied candidates (Baraud 2011, §5.1)."""

import math
from typing import Any

import numpy as np

from rhofit.estimation.user_selection import validate_out_of_sample
from rhofit.frameworks.base import Framework
from rhofit.frameworks.candidate_list import CandidateList
from rhofit.selection.aggregation import compute_grid_complexity, grow_mixture_weights, round_weights_to_grid
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.penalties import DEFAULT_PENALTY, BuiltInPenaltyRule
from rhofit.selection.select import Comparison, SelectionRecord, select_candidate
from rhofit.selection.statistic import StatisticScale
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats

_GRID_WEIGHT_SUM = 0.59  # Σ exp(−Δ) over the mixtures on a grid is at most 1/(e − 1).
_BOUND_CONDITION = "for the mixtures in the table, if the observations are independent and the candidates fixed"


def aggregate_candidates(
    candidate_list: CandidateList, data: Framework, penalty_rule: BuiltInPenaltyRule
) -> tuple[Floats, Any, SelectionRecord[Any]]:
    """Return the selected weights, their mixture, and the record of their selection.

    Mixtures of increasing size are fitted, starting from the best single candidate. The selection is among those
    mixtures and the single candidates.
    """
    validate_out_of_sample(candidate_list, data)
    items, item_count = candidate_list.items, len(candidate_list.items)
    with candidate_list.label_candidate_errors():
        data = data.estimate_noise(items)
        comparison = Comparison(data.build_tests(items), StatisticScale(data.effective_sample_size))
    unpenalized = [Candidate(label, item) for label, item in zip(candidate_list.labels, items, strict=True)]
    start_index = select_candidate(unpenalized, lambda _: comparison, DEFAULT_PENALTY).table.selected_index
    objective, build_mixture = data.build_aggregation_problem(items)
    mixture_weights = list(grow_mixture_weights(objective, item_count, start_index))

    step_count = math.ceil(math.sqrt(max(data.n, 1)))  # the theory's weights are multiples of its reciprocal
    tau = math.nan
    notes = []
    if isinstance(penalty_rule, Theory):
        tau = data.compute_tau(penalty_rule)
        mixture_weights = [round_weights_to_grid(weights, step_count) for weights in mixture_weights]
        notes.append(penalty_rule.format_direct_bound(tau, _GRID_WEIGHT_SUM, _BOUND_CONDITION))

    def build_candidate(label: str, fit: Any, size: int) -> Candidate[Any]:
        is_theory = isinstance(penalty_rule, Theory)
        complexity = compute_grid_complexity(size, item_count, step_count) if is_theory else (size - 1) / 2
        return Candidate(label, fit, size - 1, {PenaltyItem.COMPLEXITY: complexity})

    candidates = [build_candidate(label, item, 1) for label, item in zip(candidate_list.labels, items, strict=True)]
    for weights in mixture_weights:
        size = int(np.count_nonzero(weights))
        candidates.append(build_candidate(f"mixture of {size}", build_mixture(weights), size))
    scale = StatisticScale(data.effective_sample_size, data.estimate_variance(items, np.zeros(item_count)), tau)
    record = select_candidate(candidates, lambda fits: Comparison(data.build_tests(fits), scale), penalty_rule)
    index = record.table.selected_index
    weights = np.eye(1, item_count, index)[0] if index < item_count else mixture_weights[index - item_count]
    return weights, build_mixture(weights), record.add_notes(*notes)
