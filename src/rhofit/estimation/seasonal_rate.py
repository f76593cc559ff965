"""Multiplicative seasonality: a rate as the product of periodic factors and a slowly varying curve."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rhofit.estimation.rate_fit import RateFit
from rhofit.models.univariate.folding import FineBins, fold_at_periods
from rhofit.models.univariate.seasons import Season
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.coefficients import RATE_COEFFICIENTS, compute_coefficient
from rhofit.selection.penalties import DEFAULT_PENALTY
from rhofit.selection.select import Comparison, select_candidate
from rhofit.selection.statistic import StatisticScale, build_cell_comparison
from rhofit.utils.epsilons import TINY

_MAX_SEASON_COUNT = 2  # such as a daily and a weekly season
_SEASON_MODELS = ("trends", "splines", "irregular", "peaks", "levels")

# The first period whose net gain exceeds this fraction of the largest is selected. A multiple of the period also
# absorbs slow variation, so it must gain clearly more. Set by hand.
_MIN_RELATIVE_NET_GAIN = 0.9

type RateFitter = Callable[[Cells, Sequence[str], tuple[Season, ...]], RateFit]
"""Fits a rate, given the cells, the model names, and the seasons that the exposure of the cells includes."""


class _SeasonCandidate(NamedTuple):
    season: Season
    log_likelihood_gain: float  # over a constant factor
    penalty: float  # on the log-likelihood scale

    @property
    def net_gain(self) -> float:
        return self.log_likelihood_gain - self.penalty


def add_seasons(nonseasonal_fit: RateFit, model_names: Sequence[str], fit_rate: RateFitter) -> RateFit:
    """Add seasons by forward selection, then select among the fits with 0, 1 and 2 seasons on the finest bins."""
    fits, penalties = [nonseasonal_fit], [nonseasonal_fit.log_likelihood_penalty]
    cells = nonseasonal_fit.cells
    seasons: tuple[Season, ...] = ()
    seasonal_penalty = 0.0
    while len(seasons) < _MAX_SEASON_COUNT:
        foldings = fold_at_periods(cells, [season.period for season in seasons])
        proposals = [_fit_season(cells, *folding, fit_rate) for folding in foldings]
        max_net_gain = max((proposal.net_gain for proposal in proposals), default=0)
        if max_net_gain <= 0:
            break
        selected = next(proposal for proposal in proposals if proposal.net_gain > _MIN_RELATIVE_NET_GAIN * max_net_gain)
        cells = selected.season.scale_exposure(cells)
        seasons = (*seasons, selected.season)
        seasonal_penalty += selected.penalty
        fits.append(replace(fit_rate(cells, model_names, seasons), unseasoned_cells=nonseasonal_fit.cells))
        penalties.append(fits[-1].log_likelihood_penalty + seasonal_penalty)
    if len(fits) == 1:
        return nonseasonal_fit
    candidates = [
        Candidate(fit.candidate.label, fit, fit.candidate.dimension, {PenaltyItem.FIXED_COST: penalty})
        for fit, penalty in zip(fits, penalties, strict=True)
    ]
    return select_candidate(candidates, partial(_compare_on_bins, nonseasonal_fit.cells), DEFAULT_PENALTY).selected.fit


def _compare_on_bins(cells: Cells, fits: Sequence[RateFit]) -> Comparison:
    bins = FineBins.from_cells(cells)
    masses = np.array([fit.evaluate_at(cells.origin + cells.scale * bins.coordinates) for fit in fits]) * bins.exposures
    return Comparison(build_cell_comparison(masses, bins.counts), StatisticScale(cells.effective_sample_size))


def _fit_season(
    cells: Cells, period: float, start: float, folded_cells: Cells, fit_rate: RateFitter
) -> _SeasonCandidate:
    """Fit the seasonal factor to `folded_cells`, which are `cells` folded onto one `period` that begins at `start`."""
    fit = fit_rate(folded_cells, _SEASON_MODELS, ())
    exposures, candidate = fit.cells.exposures, fit.candidate
    gain = float(fit.cells.cell_counts @ np.log(candidate.fit.masses / exposures * exposures.sum() + TINY))
    cycle_penalty = compute_coefficient(PenaltyItem.CYCLE, cells.effective_sample_size, RATE_COEFFICIENTS)
    search_penalty = cycle_penalty + math.log(cells.upper.location / period)
    curve = fit.build_curve(exposures.sum() / folded_cells.total_count)
    season = Season(period, start, curve, candidate.dimension + 1, folded_cells.total_count)
    return _SeasonCandidate(season, gain, search_penalty + fit.log_likelihood_penalty)
