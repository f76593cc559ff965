"""The pipeline of `rf.regress`: a robust search, the exclusion of gross errors, and the baseline if it disagrees."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from rhofit.data.design import Design
from rhofit.estimation.extreme_predictors import find_isolated_rows
from rhofit.estimation.mean_regression import Agreement, compare_with_baseline, match_mean_level, search_baseline
from rhofit.estimation.regression_outliers import (
    LEVERAGE_REASON,
    GrossErrors,
    find_coded_rows,
    find_contradicted_rows,
    find_gross_errors,
)
from rhofit.families.base import Family
from rhofit.families.gaussian import GAUSSIAN
from rhofit.families.likelihood import Likelihood
from rhofit.families.links import IDENTITY, Link
from rhofit.families.units import ResponseUnits
from rhofit.models.regression import pilot
from rhofit.models.regression.likelihood_search import (
    LikelihoodOptions,
    collect_candidate_fits,
    search_all_rows,
    search_subsample,
    transfer_fits,
)
from rhofit.models.regression.selection import SelectedLinearFit, select_linear_fit
from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign
from rhofit.models.regression.support_search import SupportSearch
from rhofit.selection.penalties import CalibratedPenalty
from rhofit.utils.arrays import Mask
from rhofit.utils.errors import InputError, Option

SPARSE_MODELS = ("stepwise", "lasso", "subsets")
DENSE_MODELS = ("ridge", "low_rank")

_GAUSSIAN_PENALTY_COUNT = 2  # if the Gaussian family is compared with a count family; set by hand


def search_supports(
    design: Design,
    likelihood_options: LikelihoodOptions,
    links: Sequence[Link],
    models: Collection[str],
    penalty_rule: CalibratedPenalty,
    exclude_outliers: bool = True,
) -> SupportSearch:
    """Return the completed search on all rows of `design`, whose cache holds every fit that it evaluated.

    The search is robust if `exclude_outliers`. Otherwise it is that of the baseline, with every row at its full weight.
    """
    strategies = set(models) & set(SPARSE_MODELS) or SPARSE_MODELS
    non_default_counts = _count_non_defaults(likelihood_options, links)
    if not exclude_outliers:
        search = SupportSearch(_keep_rows(design, True), strategies, penalty_rule, non_default_counts)
        likelihoods = _build_pilot_likelihoods(design, design, likelihood_options, links)
        search_baseline(search, likelihoods, likelihood_options)
        return search

    is_code = find_coded_rows(design.response, likelihood_options.families[0].has_trials)
    subsample = design.take_subsample()
    uncoded_subsample = _zero_weights(subsample, is_code if subsample is design else is_code[design.subsample_indices])
    likelihoods = _build_pilot_likelihoods(design, subsample, likelihood_options, links)
    pilot_fits, leverage_model = pilot.fit_pilots(uncoded_subsample, likelihoods, strategies)

    def build_search(rows: Design, uncoded_rows: Design, best_fit: LinearFit) -> SupportSearch:
        weights = pilot.restore_consistent_rows(uncoded_rows, leverage_model.compute_weights(rows), best_fit)
        return SupportSearch(WeightedDesign(rows, weights), strategies, penalty_rule, non_default_counts)

    search = build_search(subsample, uncoded_subsample, pilot_fits[0])
    best_fits = search_subsample(search, pilot_fits, likelihood_options)
    if subsample is not design:
        initial_fits = transfer_fits(search, best_fits, design.response)
        search = build_search(design, _zero_weights(design, is_code), initial_fits[0])
        search_all_rows(search, initial_fits)
    return search


def select_fit(
    search: SupportSearch,
    models: Collection[str],
    column_names: Sequence[str],
    is_noise_known: bool,
    exclude_outliers: bool = True,
) -> tuple[SupportSearch, SelectedLinearFit]:
    """Return the fit for the mean and its search, in which the gross errors have the weight 0.

    The fit is the robust one of `search` if that agrees with the baseline, and otherwise the baseline.
    """

    def run_tournament(search: SupportSearch) -> SelectedLinearFit:
        fits = collect_candidate_fits(search, set(models) & set(DENSE_MODELS), bool(set(models) & set(SPARSE_MODELS)))
        return select_linear_fit(search, fits, column_names)

    selected, design = run_tournament(search), search.rows.design
    errors = GrossErrors(np.zeros(len(design.response.y), dtype=bool))
    agreement = Agreement.SAME_CENTER if is_noise_known else Agreement.IDENTICAL
    if exclude_outliers:
        evaluation, is_isolated = FitEvaluation.from_fit(search.rows, selected.fit), find_isolated_rows(design)
        errors = find_gross_errors(search.rows, selected.fit, evaluation, is_isolated)
        if not is_noise_known:
            agreement = compare_with_baseline(_keep_rows(design, ~errors.mask), selected.fit, evaluation)
        search = replace(search, rows=WeightedDesign(design, search.rows.weights * ~errors.mask))
    if agreement is Agreement.DIFFERENT:
        # A robust fit that missed the mean may have missed a slope too, so the baseline judges isolated rows again.
        robust_search, is_inlier = search, ~errors.mask & ~is_isolated
        search = _repeat_as_baseline(robust_search, is_inlier)
        selected = run_tournament(search)
        predictor = search.rows.compute_predictor(selected.fit)
        errors = errors.add_rows(
            find_contradicted_rows(selected.fit, predictor, is_isolated, is_inlier), LEVERAGE_REASON
        )
        if not np.all(is_inlier | errors.mask):
            search = _repeat_as_baseline(robust_search, ~errors.mask)
            selected = run_tournament(search)
    if agreement is not Agreement.SAME_CENTER:
        selected = replace(selected, fit=match_mean_level(_keep_rows(design, ~errors.mask), selected.fit))
    is_baseline = agreement in (Agreement.IDENTICAL, Agreement.DIFFERENT)
    return search, replace(
        selected, outlier_mask=errors.mask, outlier_reasons=errors.reasons, solves_mean_equations=is_baseline
    )


def _keep_rows(design: Design, is_kept: Mask | bool) -> WeightedDesign:
    """Return the rows of the baseline: each kept row has its full weight, and none can become an outlier."""
    return WeightedDesign(design, design.response.weights * is_kept, allows_outliers=False)


def _repeat_as_baseline(robust_search: SupportSearch, is_kept: Mask) -> SupportSearch:
    """Return the completed search of the baseline on the kept rows, under the families and links of `robust_search`."""
    rows = _keep_rows(robust_search.rows.design, is_kept)
    likelihoods = [fit.likelihood for fit in robust_search.fit_cache.values()]
    pilot_likelihoods = {}
    for likelihood in likelihoods:
        family = likelihood.family.get_pilot_family(rows.design.response.exposure)
        pilot_likelihoods[family, likelihood.link] = replace(likelihood, family=family)
    families = list(dict.fromkeys(likelihood.family for likelihood in likelihoods))
    search = replace(robust_search, rows=rows, fit_cache={})
    search_baseline(search, list(pilot_likelihoods.values()), LikelihoodOptions(families, None))
    return search


def _zero_weights(design: Design, mask: Mask) -> Design:
    if not mask.any():
        return design
    return replace(design, response=replace(design.response, weights=design.response.weights * ~mask))


def _build_pilot_likelihoods(
    design: Design, subsample: Design, options: LikelihoodOptions, links: Sequence[Link]
) -> list[Likelihood]:
    """Return a likelihood for each candidate family and link, on `subsample` but in the response units of `design`."""
    families = dict.fromkeys(family.get_pilot_family(subsample.response.exposure) for family in options.families)
    return [
        pilot.build_pilot_likelihood(
            subsample.response,
            family,
            link,
            ResponseUnits.from_response(design.response, family, link, bool(design.is_usable[0])),
        )
        for family in families
        for link in _list_candidate_links(family, links)
    ]


def _count_non_defaults(options: LikelihoodOptions, links: Sequence[Link]) -> dict[Family | Link, float]:
    """Return penalty counts that favor count families for integer responses, and other links over the identity."""
    return {
        GAUSSIAN: _GAUSSIAN_PENALTY_COUNT if any(family.is_discrete for family in options.families) else 0,
        IDENTITY: len(links) > 1 and not any(family.is_additive for family in options.families),
    }


def _list_candidate_links(family: Family, requested_links: Sequence[Link]) -> Sequence[Link]:
    """Return the links to fit under `family`. Several are compared only if its default link is the logarithm."""
    if len(requested_links) != 1:
        return requested_links if requested_links and family.default_link.is_multiplicative else [family.default_link]
    if requested_links[0].is_for_probabilities and not (family.has_trials or family.is_additive):
        raise InputError(t"the logit link is for probabilities; use it with {Option('family', "'binomial'")}")
    return requested_links
