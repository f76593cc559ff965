"""`rf.select`: selection among the caller's candidates."""

from typing import Any

from rhofit.data.validation import NanPolicy
from rhofit.estimation.net_selection import select_net_point, select_through_nets
from rhofit.estimation.user_selection import select_user_candidate
from rhofit.frameworks.candidate_list import CandidateList, convert_to_framework
from rhofit.results.selection import Selection
from rhofit.selection.lattice import Lattice
from rhofit.selection.nets import Points


def select(
    candidates: Any,
    data: Any,
    *,
    dimensions: Any = None,
    complexities: Any = None,
    penalty: Any = "calibrated",
    nets: Any = None,
    nan_policy: NanPolicy = "raise",
) -> Selection:
    """Select one of the caller's candidates by a tournament of Baraud's Hellinger tests.

    Parameters
    ----------
    candidates : list, dict or net
        Densities, rates, vectors or distributions, in a form that the framework of `data` accepts. The keys of a dict
        are their labels. A SciPy distribution that is not frozen is fitted robustly, and `best` is then the frozen
        fit. A net from `rf.nets` represents all its points.
    data : Sample, Events, Means, Responses or array_like
        The observations. An array is converted to a `Sample`.
    dimensions : array_like, optional
        The number of parameters that each candidate fitted to `data`.
    complexities : array_like, optional
        The weight Δ of each candidate: the logarithm of the number of similar models from which it was selected.
    penalty : {"calibrated", "theory"}, float, Theory or array_like, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty. An array holds the penalty of each
        candidate, in the units of the statistic T.
    nets : net or list of nets, optional
        Applies Procedure 2 of Baraud (2011): the candidates compete through their nearest points in these nets.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.

    Returns
    -------
    Selection
        The selected candidate, in `best`, and the table of all candidates.

    Raises
    ------
    ValueError
        If `data`, a candidate or an option is invalid, if `dimensions` is passed with nets, or if a candidate is
        detected to have been fitted to `data` and neither its dimension nor its penalty is given.
    TypeError
        If `data`, a candidate or a net has an unsupported type.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).normal(size=100)
    >>> selection = rf.select({"shifted": stats.norm(2), "standard": stats.norm()}, x)
    >>> selection.selected
    'standard'
    """
    framework = convert_to_framework(data, nan_policy)
    candidate_list = CandidateList.from_input([candidates] if isinstance(candidates, Lattice | Points) else candidates)
    has_only_nets = all(isinstance(item, Lattice | Points) for item in candidate_list.items)
    if nets is None and not has_only_nets:
        penalty_rule = candidate_list.parse_penalty_rule(penalty)
        record = select_user_candidate(candidate_list, framework, penalty_rule, dimensions, complexities)
    elif dimensions is not None:
        raise ValueError("dimensions= would be unused, because each net defines its dimension; omit it")
    elif has_only_nets:
        record = select_net_point(candidate_list, framework, complexities, candidate_list.parse_penalty_rule(penalty))
    else:
        net_list = CandidateList.from_input([nets] if isinstance(nets, Lattice | Points) else nets, "nets")
        penalty_rule = net_list.parse_penalty_rule(penalty)
        record = select_through_nets(candidate_list, net_list, framework, complexities, penalty_rule)
    return Selection(record.table, record.selected.fit)
