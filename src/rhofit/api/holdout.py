"""`rf.holdout`: selection among fitting procedures by cross-validation."""

from typing import Any

from rhofit.data.validation import NanPolicy
from rhofit.estimation.holdout import select_by_holdout
from rhofit.frameworks.candidate_list import CandidateList, convert_to_framework
from rhofit.results.selection import Selection


def holdout(
    fitters: Any,
    data: Any,
    *,
    X: Any = None,
    complexities: Any = None,
    penalty: Any = "calibrated",
    nan_policy: NanPolicy = "raise",
) -> Selection:
    """Select a fitting procedure by 3-fold cross-validation, and refit it to all the data.

    Each fitter is trained on two thirds of the data and tested on the held-out third, and the test statistics of the
    three folds are summed. `penalty="theory"` uses a single split, as in Baraud (2011, §5.1). A fitter that fails is
    reported in the table of the selection.

    Parameters
    ----------
    fitters : list or dict
        Unfitted scikit-learn estimators, or functions: `f(x)` returns a density for a `Sample`, `f(t)` a rate for
        `Events`, `f(y)` a vector of means for counts in `Means`, and `f(X, y)` a predictor if `X` is passed. The keys
        of a dict are their labels.
    data : Sample, Events, Means, Responses or array_like
        The observations. An array is converted to a `Sample`.
    X : array_like or data frame, optional
        The predictors, with one row for each response.
    complexities : array_like, optional
        The weight Δ of each fitter, as in `select`.
    penalty : {"calibrated", "theory"}, float, Theory or array_like, default "calibrated"
        The penalty rule, as in `select`.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.

    Returns
    -------
    Selection
        Its `best` is the fit of the selected fitter to all the data.

    Raises
    ------
    ValueError
        If `data` or an option is invalid, or if every fitter fails.
    TypeError
        If a fitter is neither a function nor an estimator, or `data` has an unsupported type.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).normal(size=150)
    >>> fitters = {"narrow": lambda x: stats.gaussian_kde(x, 0.4), "wide": lambda x: stats.gaussian_kde(x, 4.0)}
    >>> rf.holdout(fitters, x).selected
    'narrow'
    """
    framework = convert_to_framework(data, nan_policy)
    fitter_list = CandidateList.from_input(fitters, "fitters")
    record = select_by_holdout(fitter_list, framework, X, complexities, fitter_list.parse_penalty_rule(penalty))
    return Selection(record.table, record.selected.fit)
