"""The search over likelihoods: every likelihood on the best support, and a support search under the best ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rhofit.data.response import Response
from rhofit.families import noise_tables
from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.families.base import Family
from rhofit.families.likelihood import Likelihood
from rhofit.families.links import Link
from rhofit.families.noise_tables import NoiseDistribution, NoiseShape
from rhofit.models.regression.count_table import fit_count_table, is_count_table
from rhofit.models.regression.dense import fit_dense_candidates
from rhofit.models.regression.score_statistics import QuadraticApproximation, ScoreStatistics
from rhofit.models.regression.selection import refit_with_fixed_slopes
from rhofit.models.regression.solver import LinearFit
from rhofit.models.regression.support_search import SupportSearch

# All of these are set by hand. Deficits are in penalized log-likelihood, relative to the best fit.
_MAX_SEARCH_DEFICIT = 6  # a likelihood within this deficit gets a separate support search
_MAX_TRANSFER_DEFICIT = 2 * _MAX_SEARCH_DEFICIT  # a fit on the subsample within this deficit is refitted on all rows
_MAX_START_COUNT = 3
_MIN_TRANSFERRED_CONTAMINATION = 1e-4
_MAX_OUTLIER_FRACTION = 0.45  # a fit with more outliers describes a chance pattern in the remaining rows
_MIN_NONSMOOTH_SAMPLE_SIZE = 25
_MAX_NONSMOOTH_RESOLUTION = 0.4  # relative to the noise scale
_MIN_STRONG_LEVEL_GAIN = 12.5  # |z| of 5
_HAUSMAN_SIGNIFICANCE_LEVEL = 0.001
_HAUSMAN_SELECTION_ALLOWANCE = 1.3  # times log(free columns + 1), for each column that only the smooth fit selects


@dataclass(frozen=True)
class LikelihoodOptions:
    """The likelihoods that the caller's arguments permit."""

    families: Sequence[Family]
    known_noise: tuple[NoiseDistribution, float, float] | None  # the standardized noise, its median and its scale

    def fit_base_likelihoods(self, search: SupportSearch, pilot: LinearFit) -> list[LinearFit]:
        """Fit the support of `pilot` under the known noise, each smooth noise, or each family with this pilot."""
        likelihood = pilot.likelihood
        if isinstance(likelihood, AdditiveLikelihood):
            if self.known_noise:
                return [search.refit_with_likelihood(likelihood.fix_noise(*self.known_noise), pilot)]
            normal_fit = search.refit_with_likelihood(likelihood.replace_noise(noise_tables.NORMAL_NOISE), pilot)
            if likelihood.resolution > normal_fit.scale:  # on coarsely rounded values, a sharper peak would fit ties
                return [normal_fit]
            return [normal_fit] + [
                search.refit_with_likelihood(likelihood.replace_noise(noise), pilot)
                for noise in noise_tables.HEAVY_TAILED_NOISES
            ]
        fits = [search.fit_support(pilot)]
        exposure = likelihood.response.exposure
        for family in self.families:
            if family != likelihood.family and family.get_pilot_family(exposure) == likelihood.family:
                fits.append(search.refit_with_likelihood(replace(likelihood, family=family), pilot))
        return fits

    def list_nonsmooth_likelihoods(self, search: SupportSearch, base_fit: LinearFit) -> list[Likelihood]:
        """Return the peaked, light-tailed and skewed likelihoods that the residuals of `base_fit` make plausible."""
        likelihood = base_fit.likelihood
        if (
            not isinstance(likelihood, AdditiveLikelihood)
            or self.known_noise
            or likelihood.resolution > _MAX_NONSMOOTH_RESOLUTION * base_fit.scale
            or search.rows.total_weight < _MIN_NONSMOOTH_SAMPLE_SIZE
        ):
            return []
        noises: list[NoiseDistribution] = []
        if likelihood.noise in (noise_tables.NORMAL_NOISE, noise_tables.HEAVY_TAILED_NOISES[0]):
            noises += noise_tables.LIGHT_TAILED_NOISES
        noises += noise_tables.PEAKED_NOISES
        # Skewed noise needs an additive intercept to absorb its location.
        if search.rows.design.is_usable[0] and likelihood.link.is_identity and not likelihood.response.has_exposure:
            residuals = likelihood.compute_residuals(search.rows.compute_predictor(base_fit))
            lower_decile, median, upper_decile = np.quantile(residuals, [0.1, 0.5, 0.9])
            noises += noise_tables.SKEWED_NOISES[1 if upper_decile - median > median - lower_decile else -1]
        return [likelihood.replace_noise(noise) for noise in noises]


def search_subsample(search: SupportSearch, pilots: Sequence[LinearFit], options: LikelihoodOptions) -> list[LinearFit]:
    """Return the best fit under each likelihood, best first. All other fits remain in `search.fit_cache`."""
    if is_count_table(search.rows.design, options.families):
        fit_count_table(search, [pilot.likelihood for pilot in pilots], options.families[0])
        return _list_best_fit_per_likelihood(search)
    base_fits = [fit for pilot in pilots for fit in options.fit_base_likelihoods(search, pilot)]
    base_fit = _search_from_best_fits(search, base_fits)
    if isinstance(base_fit.likelihood, AdditiveLikelihood) and _has_new_support(base_fit, base_fits):
        starts = [base_fit] if options.known_noise else options.fit_base_likelihoods(search, base_fit)
        base_fit = _search_from_best_fits(search, starts)
    nonsmooth_fits = [
        search.refit_with_likelihood(likelihood, base_fit)
        for likelihood in options.list_nonsmooth_likelihoods(search, base_fit)
    ]
    min_score = search.compute_score(base_fit) - _MAX_SEARCH_DEFICIT
    if competitive_fits := [fit for fit in nonsmooth_fits if search.compute_score(fit) > min_score]:
        best_fit = _search_from_best_fits(search, competitive_fits)
        if _has_new_support(best_fit, [base_fit]):
            starts = [search.refit_with_likelihood(fit.likelihood, best_fit) for fit in competitive_fits]
            _search_from_best_fits(search, starts)
    return _list_best_fit_per_likelihood(search)


def transfer_fits(search: SupportSearch, ranked_fits: Sequence[LinearFit], response: Response) -> list[LinearFit]:
    """Return the best of a subsample's `ranked_fits`, and its best smooth fit, as starts for the full `response`."""
    min_score = search.compute_score(ranked_fits[0]) - _MAX_TRANSFER_DEFICIT
    best_fits = [fit for fit in ranked_fits[:_MAX_START_COUNT] if search.compute_score(fit) > min_score]
    best_smooth_fit = next(filter(_has_smooth_likelihood, ranked_fits), best_fits[0])
    starts = []
    full_likelihoods: dict[Link, AdditiveLikelihood] = {}
    for fit in dict.fromkeys([*best_fits, best_smooth_fit]):
        likelihood = replace(fit.likelihood, response=response)
        if isinstance(likelihood, AdditiveLikelihood):
            link = likelihood.link
            if link not in full_likelihoods:
                full_likelihoods[link] = AdditiveLikelihood.from_response(response, link, likelihood.units)
            full_likelihood = full_likelihoods[link]
            likelihood = replace(
                likelihood, y=full_likelihood.y, contamination_log_density=full_likelihood.contamination_log_density
            )
        contamination_fraction = max(fit.contamination_fraction, _MIN_TRANSFERRED_CONTAMINATION)
        starts.append(replace(fit, likelihood=likelihood, contamination_fraction=contamination_fraction))
    return starts


def search_all_rows(search: SupportSearch, starts: Sequence[LinearFit]) -> None:
    """Fill `search.fit_cache` by local searches from `starts`, the output of `transfer_fits`."""
    fits = [search.fit_support(start) for start in starts]
    best_smooth_fit = max(filter(_has_smooth_likelihood, fits), key=search.compute_score, default=fits[0])
    base_fit = search.run_local_search(best_smooth_fit)
    if _has_new_support(base_fit, fits):
        fits = [search.fit_support(search.build_initial_fit(fit.likelihood, base_fit)) for fit in fits]
    best_fit = max(fits, key=search.compute_score)
    if not _has_smooth_likelihood(best_fit) and search.compute_score(best_fit) > search.compute_score(base_fit):
        search.run_local_search(best_fit)


def collect_candidate_fits(
    search: SupportSearch, dense_model_names: Collection[str], includes_sparse: bool
) -> list[LinearFit]:
    """Return the fits for the tournament: the cached sparse fits if `includes_sparse`, and the dense fits."""
    fits = list(search.fit_cache.values())
    if includes_sparse and is_count_table(search.rows.design, [fit.likelihood.family for fit in fits]):
        return fits
    fits = [fit for fit in fits if fit.outlier_weight < _MAX_OUTLIER_FRACTION * search.rows.total_weight] or fits
    base_fit = max(list(filter(_has_smooth_likelihood, fits)) or fits, key=search.compute_score)
    dense_fits = list(fit_dense_candidates(search, base_fit, dense_model_names, includes_sparse))
    if not includes_sparse:
        return dense_fits or [base_fit]
    if not dense_fits and _has_strong_omitted_level(search, base_fit):
        dense_fits = list(fit_dense_candidates(search, base_fit, dense_model_names, has_sparse_candidates=False))
    for best_fit in _list_best_fit_per_likelihood(search):
        distribution_key = best_fit.likelihood.distribution_key
        if (
            not _has_smooth_likelihood(best_fit)
            and distribution_key != base_fit.likelihood.distribution_key
            and search.compute_score(best_fit) > search.compute_score(base_fit) - _MAX_SEARCH_DEFICIT
            and _has_inconsistent_slopes(search, base_fit, best_fit)
        ):
            # This likelihood then only describes the residuals of the base fit.
            fits = [fit for fit in fits if fit.likelihood.distribution_key != distribution_key]
            fits.append(refit_with_fixed_slopes(search, best_fit, base_fit))
    return fits + dense_fits


def _has_strong_omitted_level(search: SupportSearch, fit: LinearFit) -> bool:
    """Return whether a factor outside `fit` has a level with a strong effect, which only a dense fit can then hold."""
    is_indicator = search.terms.sizes > 1
    is_indicator[fit.support] = False
    if not is_indicator.any():
        return False
    statistics = ScoreStatistics.from_approximation(QuadraticApproximation.from_fit(search.rows, fit))
    return bool(statistics.gains[is_indicator].max() > _MIN_STRONG_LEVEL_GAIN)


def _has_inconsistent_slopes(search: SupportSearch, base_fit: LinearFit, nonsmooth_fit: LinearFit) -> bool:
    """Return whether Hausman's test rejects that both fits estimate the same slopes.

    They do if the noise is identically distributed. If it is not, as with bounded or heteroscedastic responses, a
    likelihood with a hard boundary fits the envelope of the data instead of their mean.
    """
    base, nonsmooth = base_fit.likelihood, nonsmooth_fit.likelihood
    if (base.link, base.family) != (nonsmooth.link, nonsmooth.family):
        return False
    loss = base_fit.log_likelihood - refit_with_fixed_slopes(search, base_fit, nonsmooth_fit).log_likelihood
    omitted_column_count = len(np.setdiff1d(base_fit.support, nonsmooth_fit.support))
    degrees_of_freedom = len(np.union1d(base_fit.support, nonsmooth_fit.support)) + 1
    critical_value = special.chdtri(degrees_of_freedom, _HAUSMAN_SIGNIFICANCE_LEVEL) / 2
    log_column_count = np.log(len(search.rows.design.free_columns) + 1)
    return loss > critical_value + omitted_column_count * log_column_count * _HAUSMAN_SELECTION_ALLOWANCE


def _search_from_best_fits(search: SupportSearch, fits: Sequence[LinearFit]) -> LinearFit:
    """Run a local search from each of the best `fits`, and return the best result."""
    best_fits = sorted(fits, key=search.compute_score, reverse=True)[:_MAX_START_COUNT]
    min_score = search.compute_score(best_fits[0]) - _MAX_SEARCH_DEFICIT
    starts = [fit for fit in best_fits if search.compute_score(fit) >= min_score]
    return max(map(search.run_local_search, starts), key=search.compute_score)


def _list_best_fit_per_likelihood(search: SupportSearch) -> list[LinearFit]:
    ascending_fits = sorted(search.fit_cache.values(), key=search.compute_score)
    best_fits = {(fit.likelihood.distribution_key, fit.likelihood.link): fit for fit in ascending_fits}
    return sorted(best_fits.values(), key=search.compute_score, reverse=True)


def _has_new_support(fit: LinearFit, previous_fits: Sequence[LinearFit]) -> bool:
    return not any(np.array_equal(fit.support, previous_fit.support) for previous_fit in previous_fits)


def _has_smooth_likelihood(fit: LinearFit) -> bool:
    return not isinstance(fit.likelihood, AdditiveLikelihood) or fit.likelihood.noise.kind is NoiseShape.SMOOTH
