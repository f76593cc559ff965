"""Candidates that are parametric distributions, or mixtures of them found by adding one component at a time."""

from collections.abc import Iterable

import numpy as np

from rhofit.models.univariate.cell_fit import CellCandidate
from rhofit.models.univariate.component_shapes import LOG_SCALE
from rhofit.models.univariate.components import EXPONENTIAL, NORMAL, UNIFORM
from rhofit.models.univariate.mixture_fit import MAX_DEFICIT, MixtureFit, MixtureProblem, get_score
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import PenaltyItem
from rhofit.selection.coefficients import compute_coefficient

# All of these are set by hand.
_MAX_COMPONENT_COUNT = 12
_MAX_HETEROGENEOUS_COMPONENT_COUNT = 4  # Of a density mixture whose families may differ.
_MAX_RATE_COMPONENT_COUNT = 14  # The background and its peaks.
_MAX_HETEROGENEOUS_RATE_COMPONENT_COUNT = 6
_MIN_ROWS_PER_COMPONENT = 6
_MIN_GROUPS_PER_COMPONENT = 3  # Nonempty groups of cells.
_MIN_GROUPS_PER_RATE_COMPONENT = 4
_SEARCH_CELL_COUNT = 130  # The search merges cells to approach this number...
_MAX_MERGE_FACTOR = 4  # ...by at most this factor.
_MAX_CANDIDATE_COUNT = 7
_MAX_TIED_LOG_SCALE_RANGE = 1.2  # Components whose log-scales differ by less are also fitted with a common scale.
# A search stops when its score is this many component penalties below the best score.
_HOMOGENEOUS_STOPPING_DEFICIT = 1.3
_HETEROGENEOUS_STOPPING_DEFICIT = 0.8
_MIN_DISTINCT_SCORE_DIFFERENCE = 0.1  # Two fits whose scores differ by less count as the same local optimum.


def fit_parametric_candidates(cells: Cells) -> list[CellCandidate]:
    """Return the best single distributions."""
    problem, single_fits = _fit_single_distributions(cells)
    return _build_best_candidates(single_fits, problem)


def fit_mixture_candidates(cells: Cells) -> list[CellCandidate]:
    """Return the best mixtures, of the default family alone (homogeneous) or of any families (heterogeneous)."""
    problem, single_fits = _fit_single_distributions(cells)
    max_count = min(
        _MAX_COMPONENT_COUNT,
        int(cells.total_count / _MIN_ROWS_PER_COMPONENT),
        int(np.count_nonzero(cells.group_counts)) // _MIN_GROUPS_PER_COMPONENT,
    )
    component_cost = _compute_component_cost(cells)
    homogeneous_fits = [fit for fit in single_fits if fit.families == (problem.default_family,)]
    _append_larger_fits(homogeneous_fits, max_count, _HOMOGENEOUS_STOPPING_DEFICIT * component_cost)
    fits = homogeneous_fits[1:]
    if problem.default_family is NORMAL:
        fits += [fit.tie_scales() for fit in fits if np.ptp(fit.parameters[:, LOG_SCALE]) < _MAX_TIED_LOG_SCALE_RANGE]
    if max(homogeneous_fits, key=get_score).count_peaks() > _MAX_HETEROGENEOUS_COMPONENT_COUNT:
        return _build_best_candidates(fits, problem)

    current_fit = single_fits[0]
    best_score = current_fit.score
    for component_count in range(2, min(max_count, _MAX_HETEROGENEOUS_COMPONENT_COUNT) + 1):
        initial_fits = homogeneous_fits[component_count - 1 : component_count]
        if not initial_fits or set(current_fit.families) != {problem.default_family}:
            initial_fits = _sort_by_score([current_fit.add_component(), *initial_fits])
        if initial_fits[0].score < best_score - _HETEROGENEOUS_STOPPING_DEFICIT * component_cost:
            break
        has_distinct_optima = initial_fits[0].score - initial_fits[-1].score > _MIN_DISTINCT_SCORE_DIFFERENCE
        if not (component_count == 2 and has_distinct_optima):
            initial_fits = initial_fits[:1]
        swapped_fits = _sort_by_score(fit for initial_fit in initial_fits for fit in initial_fit.swap_families())
        fits += swapped_fits[:_MAX_CANDIDATE_COUNT]
        current_fit = swapped_fits[0]
        best_score = max(best_score, current_fit.score)
    return _build_best_candidates(fits, problem)


def fit_peak_candidates(cells: Cells) -> list[CellCandidate]:
    """Return the best rates that consist of peaks on a uniform or exponential background."""
    problem, single_fits = _fit_single_distributions(cells)
    fits = [fit for fit in single_fits if fit.families[0] in (UNIFORM, EXPONENTIAL)][:1]
    nonempty_group_count = int(np.count_nonzero(cells.group_counts))
    max_count = min(_MAX_RATE_COMPONENT_COUNT, nonempty_group_count // _MIN_GROUPS_PER_RATE_COMPONENT)
    max_deficit = _HETEROGENEOUS_STOPPING_DEFICIT * _compute_component_cost(cells)
    _append_larger_fits(fits, max_count, max_deficit, keep_first=True)
    best_fit = max(fits, key=get_score)
    if 1 < len(best_fit.families) <= _MAX_HETEROGENEOUS_RATE_COMPONENT_COUNT:
        fits += best_fit.swap_families()
    return _build_best_candidates(fits[1:], problem)


def _append_larger_fits(fits: list[MixtureFit], max_count: int, max_deficit: float, keep_first: bool = False) -> None:
    """Add components until there are `max_count`, or the last score is more than `max_deficit` below the best."""
    while len(fits) < max_count and fits[-1].score >= max(map(get_score, fits)) - max_deficit:
        fits.append(fits[-1].add_component(keep_first))


def _compute_component_cost(cells: Cells) -> float:
    """Return the penalty of the weight, location and scale of one component."""
    return 3 * compute_coefficient(PenaltyItem.MIXTURE_PARAMETER, cells.effective_sample_size)


def _fit_single_distributions(cells: Cells) -> tuple[MixtureProblem, list[MixtureFit]]:
    """Return the problem on `cells`, and the fit of each family on the merged cells of the search, best first."""
    if (key := "single distributions") not in cells.cache:
        problem = search_problem = MixtureProblem(cells)
        if (merge_factor := round(len(cells.widths) / _SEARCH_CELL_COUNT)) > 1:
            search_problem = MixtureProblem(cells.merge_cells(min(merge_factor, _MAX_MERGE_FACTOR)))
        counts = search_problem.cells.cell_counts
        fits = [
            search_problem.fit_mixture(
                (family,), np.array([search_problem.estimate_initial_parameters(family, counts)])
            )
            for family in search_problem.families
        ]
        cells.cache[key] = problem, _sort_by_score(fits)
    return cells.cache[key]


def _sort_by_score(fits: Iterable[MixtureFit]) -> list[MixtureFit]:
    return sorted(fits, key=get_score, reverse=True)


def _build_best_candidates(fits: list[MixtureFit], problem: MixtureProblem) -> list[CellCandidate]:
    """Refit the best fit of each multiset of families on `problem`: the top two, and others within `MAX_DEFICIT`."""
    fit_by_families: dict[tuple[int, ...], MixtureFit] = {}
    ranked_fits = _sort_by_score(fits)
    for fit in ranked_fits:
        if np.isfinite(fit.score) and (len(fit_by_families) < 2 or fit.score > ranked_fits[0].score - MAX_DEFICIT):
            fit_by_families.setdefault(tuple(sorted(map(id, fit.families))), fit)
    best_fits = list(fit_by_families.values())[:_MAX_CANDIDATE_COUNT]
    return [candidate for fit in best_fits if (candidate := fit.build_candidate(problem))]
