"""Hold-out selection among fitting procedures (Baraud 2011, §5.1)."""

from dataclasses import replace
from typing import Any

import numpy as np

from rhofit.estimation.user_selection import select_compared_candidate
from rhofit.frameworks.base import Fold, Framework
from rhofit.frameworks.candidate_list import CandidateList
from rhofit.frameworks.interfaces import Estimator
from rhofit.selection.penalties import PenaltyRule
from rhofit.selection.select import SelectionRecord
from rhofit.selection.statistic import Compare
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.errors import CandidateError, format_message
from rhofit.utils.protocols import has_protocol_members

_FOLD_COUNT = 3  # each fit is trained on two thirds of the data; set by hand


def select_by_holdout(
    fitters: CandidateList, data: Framework, X: Any, complexities: Any, penalty_rule: PenaltyRule
) -> SelectionRecord[Any]:
    """Select among `fitters` by T summed over the folds. The selected candidate is that fitter's fit to all the data.

    The theory's penalty uses only the first fold.
    """
    for label, fitter in zip(fitters.labels, fitters.items, strict=True):
        if not callable(fitter) and not has_protocol_members(fitter, Estimator):
            raise TypeError(
                f"the fitter {label!r} must be a function or an unfitted estimator; found {type(fitter).__name__}"
            )
    folds, train_on_all_data = data.split_folds(_FOLD_COUNT, X)
    folds = folds[:1] if isinstance(penalty_rule, Theory) else folds
    fits, failures = _train_fitters(fitters, folds)
    test_sets, comparisons = _build_fold_comparisons(fitters, folds, fits, failures)
    dimensions = np.zeros(len(fitters.items))
    first_fold_fits = [fold_fits[0] for index, fold_fits in fits.items() if index not in failures]
    variance = test_sets[0].estimate_variance(first_fold_fits, np.zeros(len(first_fold_fits)))

    def compare_over_folds(i: int, js: Indices) -> tuple[Floats, Floats]:
        statistic, distance = np.sum([comparison(i, js) for comparison in comparisons], axis=0)
        return statistic, distance

    record, notes = select_compared_candidate(
        fitters, test_sets[0], compare_over_folds, variance, penalty_rule, dimensions, complexities, failures
    )
    if notes:
        notes.append("The candidates of that bound are the fits to the training part, not the winner's refit.")
    refitted = replace(record.selected, fit=train_on_all_data(record.selected.fit))
    return replace(record, selected=refitted).add_notes(*notes)


def _train_fitters(fitters: CandidateList, folds: list[Fold]) -> tuple[dict[int, list[Any]], dict[int, str]]:
    """Return the fits for each fold, and the failure notes, both by fitter index."""
    fits, failures = {}, {}
    for index, fitter in enumerate(fitters.items):
        try:
            fits[index] = [fold.train_fitter(fitter) for fold in folds]
        except Exception as error:  # a fitter is user code, and its failure must not stop the others
            failures[index] = f"could not be fitted: {type(error).__name__}: {error}"
    return fits, failures


def _build_fold_comparisons(
    fitters: CandidateList, folds: list[Fold], fits: dict[int, list[Any]], failures: dict[int, str]
) -> tuple[list[Framework], list[Compare]]:
    """Return the test data and the comparison of each fold. Fitters with an invalid fit are added to `failures`."""
    while eligible_indices := [index for index in fits if index not in failures]:
        try:
            fits_by_fold = [[fits[index][k] for index in eligible_indices] for k in range(len(folds))]
            test_sets = [
                fold.test_data.estimate_noise(fold_fits) for fold, fold_fits in zip(folds, fits_by_fold, strict=True)
            ]
            comparisons = [data.build_tests(fold_fits) for data, fold_fits in zip(test_sets, fits_by_fold, strict=True)]
            return test_sets, comparisons
        except CandidateError as error:
            failures[eligible_indices[error.index]] = f"gave a fit that {format_message(error.cause)}"
    raise ValueError(f"every fitter failed; {fitters.labels[0]!r} {failures[0]}")
