"""The pipeline that `rf.intensity` and `rf.smooth` have in common: from counts and exposures to the selected rate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rhofit.estimation.net_selection import select_through_nets
from rhofit.estimation.rate_fit import RateFit
from rhofit.estimation.seasonal_rate import add_seasons
from rhofit.frameworks.candidate_list import CandidateList
from rhofit.frameworks.means import Means
from rhofit.models.names import parse_model_names
from rhofit.models.univariate import root_polynomials, trends
from rhofit.models.univariate.cell_fit import BOTH_BOUNDARIES, CellCandidate, CellFit
from rhofit.models.univariate.histograms import align_cells_to_jumps
from rhofit.models.univariate.partition_families import (
    PARTITION_FAMILIES,
    PARTITION_WEIGHT_SUM,
    select_partition_by_theory,
)
from rhofit.models.univariate.rate_models import DEFAULT_RATE_MODELS, RATE_MODEL_GROUPS, RATE_MODELS
from rhofit.models.univariate.seasons import Season
from rhofit.models.univariate.selection import select_cell_candidate
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.coefficients import RATE_AVERAGING_TEMPERATURE, RATE_COEFFICIENTS
from rhofit.selection.nets import P1
from rhofit.selection.penalties import BuiltInPenaltyRule, CalibratedPenalty
from rhofit.selection.select import SelectionRecord
from rhofit.selection.theory import Theory
from rhofit.utils.threads import map_in_threads

DEFAULT_RATE_PENALTY = CalibratedPenalty(coefficients=RATE_COEFFICIENTS)

_NET_MODEL = "polynomials"  # the model that is selected through nets
_REGULAR_CELL_COUNT = 1024
_MIN_TOTAL_COUNT = 4  # with a smaller effective count, the rate is constant; set by hand


def parse_rate_models(models: str | Sequence[str] | None, penalty_rule: BuiltInPenaltyRule) -> list[str]:
    """Return the requested model names, after validating them against `penalty_rule`."""
    is_theory = isinstance(penalty_rule, Theory)
    model_names = parse_model_names(
        models, ["partitions"] if is_theory else DEFAULT_RATE_MODELS, [*RATE_MODELS, _NET_MODEL], RATE_MODEL_GROUPS
    )
    if is_theory and model_names != [_NET_MODEL] and not set(model_names) <= set(PARTITION_FAMILIES):
        raise ValueError(
            f"the theorems cover models={list(PARTITION_FAMILIES)}, or else {_NET_MODEL!r}; found {model_names}"
        )
    return model_names


def fit_rate(cells: Cells, model_names: Sequence[str], penalty_rule: BuiltInPenaltyRule) -> RateFit:
    """Fit the candidates of `model_names` to the counts and exposures of `cells`, and select one."""
    uses_only_nets = list(model_names) == [_NET_MODEL]
    if isinstance(penalty_rule, Theory) or uses_only_nets:  # the paper's cells do not depend on the data
        cells = cells.rebin_by_exposure(_REGULAR_CELL_COUNT)
    default_refit = partial(_refit_rate, model_names=DEFAULT_RATE_MODELS, penalty_rule=DEFAULT_RATE_PENALTY)
    if uses_only_nets:
        return RateFit(cells, _select_polynomial(cells, penalty_rule), default_refit, is_refit_result=False)
    if isinstance(penalty_rule, Theory):
        theory = penalty_rule
        tau = 20 * 6 / theory.z**2
        note = theory.format_risk_bound(
            3, tau, PARTITION_WEIGHT_SUM, "penalty", "for independent Poisson or binomial counts"
        )
        record = select_partition_by_theory(cells, model_names, cells.frequencies.sum_weights_between, 1.0, tau, theory)
        return RateFit(cells, record.add_notes(note), default_refit, is_refit_result=False)
    fit_given_seasons = partial(_fit_given_seasons, penalty_rule=penalty_rule)
    nonseasonal_fit = fit_given_seasons(cells, model_names, ())
    return add_seasons(nonseasonal_fit, model_names, fit_given_seasons) if "cycles" in model_names else nonseasonal_fit


def _fit_given_seasons(
    cells: Cells, model_names: Sequence[str], seasons: tuple[Season, ...], penalty_rule: CalibratedPenalty
) -> RateFit:
    """Select a rate on `cells`, whose exposure includes `seasons`. These add to each label and dimension."""
    cells = align_cells_to_jumps(cells)
    # The search for peaks takes about as long as the other models together.
    candidates = _fit_rate_candidates(cells, model_names, penalty_rule, use_threads="peaks" in model_names)
    if seasons:
        suffix = ", times a cycle" if len(seasons) == 1 else f", times {len(seasons)} cycles"
        seasonal_dimension = sum(season.dimension for season in seasons)
        candidates = [
            replace(candidate, label=candidate.label + suffix, dimension=candidate.dimension + seasonal_dimension)
            for candidate in candidates
        ]
    record = select_cell_candidate(cells, candidates, penalty_rule, RATE_AVERAGING_TEMPERATURE)
    refit = partial(_refit_rate, model_names=model_names, penalty_rule=penalty_rule)
    return RateFit(cells, record, refit, candidates=candidates, seasons=seasons)


def _fit_rate_candidates(
    cells: Cells, model_names: Sequence[str], penalty_rule: CalibratedPenalty, use_threads: bool = False
) -> list[CellCandidate]:
    """Return the candidates of `model_names`, or only the constant rate if there are none or too few counts."""
    model_names = model_names if cells.total_count >= _MIN_TOTAL_COUNT else []
    models = [RATE_MODELS[name] for name in model_names if name != _NET_MODEL]
    if use_threads and models:
        candidate_lists = map_in_threads(lambda model: model(cells), models, max_workers=2)
    else:
        candidate_lists = [model(cells) for model in models]
    candidates = [candidate for candidate_list in candidate_lists for candidate in candidate_list]
    if _NET_MODEL in model_names:
        candidates.append(_select_polynomial(cells, penalty_rule).selected)
    return candidates or trends.fit_trend_candidates(cells)[:1]


def _refit_rate(cells: Cells, model_names: Sequence[str], penalty_rule: CalibratedPenalty) -> CellFit:
    candidates = _fit_rate_candidates(cells, model_names, penalty_rule)
    return select_cell_candidate(cells, candidates, penalty_rule, RATE_AVERAGING_TEMPERATURE).selected.fit


def _select_polynomial(cells: Cells, penalty_rule: BuiltInPenaltyRule) -> SelectionRecord[CellFit]:
    """Apply Procedure 2 to piecewise polynomial fits of the root of the rate, on the P1 nets of their spaces."""
    spaces = root_polynomials.fit_polynomial_spaces(cells)
    data = Means(cells.cell_counts, exposure=cells.exposures, dispersion=1.0)
    nets = CandidateList.from_input([P1(space.basis, complexity=space.complexity) for space in spaces])
    fits = CandidateList.from_input({space.label: space.rates for space in spaces})
    table = select_through_nets(fits, nets, data, None, penalty_rule).table
    space = spaces[table.selected_index]
    masses = space.rates * cells.exposures
    dimension = space.basis.shape[1] - 1
    jump_indices = np.unique(np.argmax(space.basis != 0, axis=0))[1:]
    penalty_counts = {
        PenaltyItem.SIEVE: 1,
        PenaltyItem.BASIS_COEFFICIENT: dimension,
        PenaltyItem.COMPLEXITY: space.complexity,
    }
    fit = CellFit(masses / masses.sum(), BOTH_BOUNDARIES, jumps=tuple(jump_indices.tolist()))
    return SelectionRecord(Candidate(space.label, fit, dimension, penalty_counts), table)
