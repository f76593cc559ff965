"""The regressions of Baraud (2011): Procedure 2 on the collections C1 and C2 (§7), and on P2 for means (§6)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rhofit.estimation.net_selection import select_through_nets
from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.families.base import Family
from rhofit.families.gaussian import KnownNoise
from rhofit.families.links import IDENTITY, SQRT, Link
from rhofit.frameworks.candidate_list import CandidateList
from rhofit.frameworks.means import Means
from rhofit.frameworks.responses import Responses
from rhofit.models.regression.selection import SelectedLinearFit, format_fit_label
from rhofit.models.regression.solver import LinearFit
from rhofit.models.regression.support_search import SupportSearch
from rhofit.numerics.linear_algebra import build_normal_equations, invert_gram_matrix
from rhofit.selection.nets import P1, P2
from rhofit.selection.penalties import BuiltInPenaltyRule
from rhofit.utils.epsilons import TINY

NET_MODELS = ("C1", "C2", "P2")
_MAX_TOP_FIT_COUNT = 12  # best-scoring supports in the shortlist; set by hand


def parse_net_model(
    model_names: Sequence[str], family: Family | None, links: tuple[Link, ...], weights: Any, bound: Any
) -> str:
    """Return the member of `NET_MODELS` in `model_names`, or "" if none, after validating the other arguments."""
    if not set(model_names) & set(NET_MODELS):
        if bound is not None:
            raise ValueError(f"bound={bound!r} applies only to models='C1' or 'C2'; omit it")
        return ""
    if len(model_names) > 1 or weights is not None:
        cause = f"models={list(model_names)}" if len(model_names) > 1 else "weights"
        raise ValueError(f"each of {list(NET_MODELS)} must be the only model, and takes no weights; found {cause}")
    net_model = model_names[0]
    if net_model == "P2":
        if family is None or family.is_additive or links not in ((), (SQRT,)) or bound is not None:
            raise ValueError(
                "models='P2' needs a family of nonnegative responses, such as family='poisson', the link 'sqrt' and "
                "no bound; for real responses, use models='C1' or 'C2' with a known noise= and a bound="
            )
    elif not isinstance(family, KnownNoise) or links not in ((), (IDENTITY,)) or not 0 < (bound or 0) < math.inf:
        raise ValueError(f"models={net_model!r} needs a known noise=, the identity link, and a bound= on |predictions|")
    return net_model


def select_on_nets(
    net_model: str,
    search: SupportSearch,
    column_names: Sequence[str],
    noise: Any,
    bound: Any,
    penalty_rule: BuiltInPenaltyRule,
) -> SelectedLinearFit:
    """Apply Procedure 2 to a shortlist of the supports in `search`, each of which gives one fit and one net.

    For "C2", the fits are least squares estimates, as in Corollary 8.
    """
    design, response = search.rows.design, search.rows.design.response
    if response.has_exposure and net_model != "P2":
        raise ValueError(f"models={net_model!r} takes no exposure; omit it")
    fits = [_refit_least_squares(search, fit) if net_model == "C2" else fit for fit in _build_shortlist(search)]
    shift, factor = fits[0].likelihood.units.compute_predictor_scaling(fits[0].likelihood.link)
    means = [fit.likelihood.compute_fitted_mean(shift + factor * search.rows.compute_predictor(fit)) for fit in fits]
    if net_model == "P2":
        data: Means | Responses = Means(response.y, exposure=response.exposure)
        bounds = fits[0].likelihood.family.mean_range
    else:
        data = Responses(response.y, noise=noise)
        bounds = (-bound, bound)
        means = [values.clip(*bounds) for values in means]
    net_class = P1 if net_model == "C1" else P2
    nets = []
    for fit in fits:
        size = search.count_selected_columns(fit)
        complexity = math.log(math.comb(len(design.free_columns), size)) + 2 * math.log1p(size) + 1
        nets.append(net_class(design.columns[fit.support].T, bounds, complexity=complexity))
    labels = [f"{index + 1}: {format_fit_label(search, fit, column_names)}" for index, fit in enumerate(fits)]
    candidate_list = CandidateList.from_input(dict(zip(labels, means, strict=True)))
    table = select_through_nets(candidate_list, CandidateList.from_input(nets), data, None, penalty_rule).table
    return SelectedLinearFit(fits[table.selected_index], table.release_comparison(), np.zeros(len(design.columns)))


def _build_shortlist(search: SupportSearch) -> list[LinearFit]:
    """Return the top fits that have the best fit's distribution, and the backward elimination path of the best fit."""
    ranked_fits = sorted(search.fit_cache.values(), key=search.compute_score, reverse=True)
    distribution_key = ranked_fits[0].likelihood.distribution_key
    fits = [fit for fit in ranked_fits if fit.likelihood.distribution_key == distribution_key][:_MAX_TOP_FIT_COUNT]
    fit = fits[0]
    while search.count_selected_columns(fit):
        wald_statistics = fit.coefficients**2 / (fit.variances + TINY)
        is_forced = np.isin(fit.support, search.rows.design.forced_columns)
        is_retained = np.arange(len(wald_statistics)) != np.argmin(np.where(is_forced, np.inf, wald_statistics))
        start = replace(fit, support=fit.support[is_retained], coefficients=fit.coefficients[is_retained])
        fit = search.fit_support(start)
        fits.append(fit)
    return list({fit.support.tobytes(): fit for fit in fits}.values())


def _refit_least_squares(search: SupportSearch, fit: LinearFit) -> LinearFit:
    assert isinstance(fit.likelihood, AdditiveLikelihood)
    ones = np.ones(len(fit.likelihood.y))
    gram, gradient = build_normal_equations(search.rows.design.columns, fit.support, ones, fit.likelihood.y, ones)
    return replace(fit, coefficients=invert_gram_matrix(gram)[0] @ gradient)
