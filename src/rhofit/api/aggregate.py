"""`rf.aggregate`: convex aggregation of fixed candidates."""

from typing import Any

from rhofit.data.validation import NanPolicy
from rhofit.estimation.aggregation import aggregate_candidates
from rhofit.frameworks.candidate_list import CandidateList, convert_to_framework
from rhofit.results.aggregate import Aggregate
from rhofit.results.selection import Selection
from rhofit.selection.penalties import parse_penalty_rule


def aggregate(candidates: Any, data: Any, *, penalty: Any = "calibrated", nan_policy: NanPolicy = "raise") -> Aggregate:
    """Select a convex combination of fixed candidates.

    Mixtures with an increasing number of components are fitted, and compete with the individual candidates. With
    `penalty="theory"` the weights are multiples of 1/⌈√n⌉, so that the mixtures are points in the sense of Baraud
    (2011, §5.1).

    Parameters
    ----------
    candidates : list or dict
        Densities, rates or vectors that were not fitted to `data`, in a form that its framework accepts. The keys of
        a dict are their labels.
    data : Sample, Events, Means, Responses or array_like
        The observations. An array is converted to a `Sample`.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.

    Returns
    -------
    Aggregate
        The selected mixture and its `weights`.

    Raises
    ------
    ValueError
        If `data`, a candidate or an option is invalid, or if a candidate is detected to have been fitted to `data`.
    TypeError
        If `data` or a candidate has an unsupported type.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 6], [300, 100]))
    >>> mixture = rf.aggregate({"low": stats.norm(0), "high": stats.norm(6)}, x)
    >>> mixture.weights.round(2).tolist()
    [0.75, 0.25]
    """
    framework = convert_to_framework(data, nan_policy)
    candidate_list = CandidateList.from_input(candidates)
    weights, mixture, record = aggregate_candidates(candidate_list, framework, parse_penalty_rule(penalty))
    return Aggregate(weights, tuple(candidate_list.labels), mixture, Selection(record.table, record.selected.fit))
