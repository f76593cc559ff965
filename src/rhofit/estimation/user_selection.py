"""Selection among user-supplied candidates (Baraud 2011, §3.1 and §5.1)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.data.streaming.passes import build_frequency_table
from rhofit.data.streaming.source import ArraySource
from rhofit.families.scipy_interface import is_discrete, is_unfitted
from rhofit.frameworks.base import Framework
from rhofit.frameworks.candidate_list import CandidateList
from rhofit.frameworks.fitted import get_fitted_dimension
from rhofit.frameworks.sample import Sample
from rhofit.models.univariate.scipy_distributions import DistributionFitError, fit_scipy_distribution
from rhofit.preprocessing.screening import screen_values
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.penalties import ExplicitPenalty, PenaltyRule
from rhofit.selection.select import Comparison, SelectionRecord, select_candidate
from rhofit.selection.statistic import Compare, StatisticScale
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats
from rhofit.utils.text import format_count

_INDEPENDENCE_CONDITION = "if the observations are independent, and the candidates and weights do not depend on them"


def select_user_candidate(
    candidate_list: CandidateList,
    data: Framework,
    penalty_rule: PenaltyRule,
    dimensions: Any = None,
    complexities: Any = None,
) -> SelectionRecord[Any]:
    """Fit the unfrozen SciPy distributions in `candidate_list`, and select one candidate."""
    given_dimensions = candidate_list.parse_numbers(dimensions, "dimensions")
    if given_dimensions is None and not isinstance(penalty_rule, ExplicitPenalty):
        validate_out_of_sample(candidate_list, data)
    dimensions = np.array([get_fitted_dimension(item) for item in candidate_list.items], float)
    data, failures, notes = _fit_distributions(candidate_list, data, dimensions)
    if given_dimensions is not None:
        dimensions = np.where(given_dimensions == 0, dimensions, given_dimensions)
    eligible_indices = [index for index in range(len(dimensions)) if index not in failures]
    items = [candidate_list.items[index] for index in eligible_indices]
    with candidate_list.label_candidate_errors(eligible_indices):
        data = data.estimate_noise(items)
        compare = data.build_tests(items)
        variance = data.estimate_variance(items, dimensions[eligible_indices])
    record, bound_notes = select_compared_candidate(
        candidate_list, data, compare, variance, penalty_rule, dimensions, complexities, failures
    )
    return record.add_notes(*notes, *bound_notes)


def select_compared_candidate(
    candidate_list: CandidateList,
    data: Framework,
    compare: Compare,
    variance: float,
    penalty_rule: PenaltyRule,
    dimensions: Floats,
    complexities: Any,
    failures: Mapping[int, str],
) -> tuple[SelectionRecord[Any], list[str]]:
    """Select by `compare` among the candidates not in `failures`. Also return a note on the risk bound, if any."""
    complexities = candidate_list.parse_numbers(complexities, "complexities")
    if complexities is not None and isinstance(penalty_rule, ExplicitPenalty):
        raise ValueError("complexities= has no effect when penalty= has one number for each candidate; omit one")
    tau = math.nan
    notes = []
    if isinstance(penalty_rule, Theory):
        if dimensions.any():
            raise ValueError(
                "the theorems do not cover candidates fitted to these data; use rf.holdout, nets= "
                "or penalty='calibrated'"
            )
        tau = data.compute_tau(penalty_rule)
        if complexities is None:
            complexities = np.full(len(dimensions), 1 + np.log(len(dimensions)))
        notes.append(penalty_rule.format_direct_bound(tau, np.exp(-complexities).sum(), _INDEPENDENCE_CONDITION))
    if complexities is None:
        complexities = np.zeros(len(dimensions))
    candidates = [
        Candidate(label, item, dimension, {PenaltyItem.PARAMETER: dimension, PenaltyItem.COMPLEXITY: complexity})
        for label, item, dimension, complexity in zip(
            candidate_list.labels, candidate_list.items, dimensions.tolist(), complexities.tolist(), strict=True
        )
    ]
    comparison = Comparison(compare, StatisticScale(data.effective_sample_size, variance, tau))
    return select_candidate(candidates, lambda _: comparison, penalty_rule, failures=failures), notes


def validate_out_of_sample(candidate_list: CandidateList, data: Framework) -> None:
    """Raise `ValueError` if a candidate is detectably fitted to the `Sample` `data`."""
    for label, item in zip(candidate_list.labels, candidate_list.items, strict=True):
        if isinstance(data, Sample) and data.is_training_data_of(item):
            raise ValueError(
                f"the candidate {label!r} was fitted to these data, so the selection would favor overfitting; "
                "pass each candidate's parameter count as dimensions=, or use rf.holdout"
            )


def _fit_distributions(
    candidate_list: CandidateList, data: Framework, dimensions: Floats
) -> tuple[Framework, dict[int, str], list[str]]:
    """Replace each unfrozen distribution in `candidate_list` by its fit, and set its parameter count in `dimensions`.

    Return the data without outliers and atoms, the failure notes by candidate index, and the notes for the summary.
    """
    items = candidate_list.items
    unfitted_indices = [index for index, item in enumerate(items) if is_unfitted(item)]
    if not unfitted_indices or not isinstance(data, Sample) or data.column_count > 1:
        return data, {}, []
    if data.axis.is_time:
        raise TypeError("fitting a distribution needs numeric x; convert dates or durations to days or seconds first")
    screening = screen_values(build_frequency_table(ArraySource(data.values, data.rows.weights)), data.bounds)
    if len(screening.continuous_part):
        frequencies, excluded_tables = screening.continuous_part, [screening.outliers, screening.atoms]
    else:
        frequencies, excluded_tables = screening.atoms, [screening.outliers]
    input_row_count = data.n
    data = _drop_rows(data, excluded_tables)
    is_integer = not np.any(data.values % 1)
    failures = {}
    for index in unfitted_indices:
        distribution = items[index]
        try:
            if is_discrete(distribution) and not is_integer:
                raise DistributionFitError("x holds values that are not whole numbers")
            items[index], dimensions[index] = fit_scipy_distribution(
                distribution, frequencies, data.rows.effective_sample_size
            )
        except Exception as error:  # a distribution is third-party code, and its failure must not stop the others
            failures[index] = f"could not be fitted: {error}"
    if len(failures) == len(items):
        raise ValueError(f"no distribution could be fitted; {candidate_list.labels[0]} {failures[0]}")
    notes = [f"Fitted to {format_count(data.n, 'value')}."]
    if dropped_count := input_row_count - data.n:
        notes.append(f"Set aside {dropped_count:,} that are far out, or repeat one value more than any law explains.")
    if screening.resolution:
        notes.append(f"The values are recorded to a step of {screening.resolution:.4g}, so masses are compared.")
    return data.replace_resolution(screening.resolution), failures, [" ".join(notes)]


def _drop_rows(data: Sample, excluded_tables: list[FrequencyTable]) -> Sample:
    """Return `data` without the rows that `excluded_tables` count.

    Where every density is nearly zero, each such row would still favor the candidate with the heaviest tail.
    """
    inclusion_mask = np.ones(data.n, dtype=bool)
    for table in excluded_tables:
        for low, high, row_count in zip(table.low, table.high, table.row_counts, strict=True):
            inclusion_mask[np.flatnonzero((data.values >= low) & (data.values <= high))[: round(row_count)]] = False
    return data if inclusion_mask.all() else data.select_rows(inclusion_mask)
