"""Parametric rates (constant, linear and exponential), log-polynomial trends, and harmonic cycles on a trend."""

import numpy as np

from rhofit.families.links import IDENTITY
from rhofit.models.univariate.cell_fit import BOTH_BOUNDARIES, CellCandidate, CellFit
from rhofit.models.univariate.period_search import build_harmonics, find_cycle_count, refine_cycle_count
from rhofit.models.univariate.poisson_glm import (
    compute_relative_log_likelihood,
    fit_log_linear_means,
    fit_poisson_rates,
)
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.coefficients import RATE_COEFFICIENTS, compute_cost
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TIGHT_TOLERANCE

# All of these are set by hand.
_MIN_EXPONENTIAL_RATE_RATIO = 1.2  # Over a smaller range of rates, an exponential is indistinguishable from a line.
_MIN_GROUPS_PER_COEFFICIENT = 3
_MIN_GROUPS_PER_CYCLE = 4
_MIN_CYCLE_GROUP_COUNT = 32  # Cycles are not fitted to fewer groups of cells.
_HARMONIC_COUNTS = (1, 2, 3, 5, 8)
_TREND_DEGREES = (0, 1, 2, 5)
_MIN_EXPLAINED_FRACTION = 0.1  # Of the trend's lack of fit, which a cycle must explain.
_MAX_CYCLE_CANDIDATE_COUNT = 4


def fit_trend_candidates(cells: Cells) -> list[CellCandidate]:
    """Return the constant rate and, with more than two groups of cells, the linear and exponential rates."""
    x = _compute_scaled_centers(cells)
    counts, total_count = cells.cell_counts, cells.total_count
    exposures = cells.exposures / cells.exposures.sum()
    design = np.array([np.ones(len(x)), x])
    linear_rates = fit_poisson_rates(
        design, counts, exposures, IDENTITY, initial_rate=total_count, min_rate=total_count / 50, max_iterations=5
    )
    trends = [
        ("constant", exposures, 0),
        ("straight line", np.maximum(linear_rates, total_count * LOOSE_TOLERANCE) * exposures, 1),
    ]
    if not linear_rates.max() < _MIN_EXPONENTIAL_RATE_RATIO * linear_rates.min():
        trends.append(("exponential trend", fit_log_linear_means(design, counts, total_count * exposures), 1))
    return [
        Candidate(
            label,
            _build_fit(means, is_parametric=True),
            dimension,
            {PenaltyItem.PARAMETRIC: 1, PenaltyItem.PARAMETRIC_PARAMETER: dimension},
        )
        for label, means, dimension in trends
        if dimension + 1 < len(cells.group_counts) or dimension == 0
    ]


def fit_polynomial_trends(cells: Cells, counts: Floats) -> list[CellCandidate]:
    """Fit powers of the distance from each boundary, and log-polynomials of degrees 2 to 4, to `counts`.

    Each has the penalty of a straight line.
    """
    x = _compute_scaled_centers(cells)
    polynomials = np.polynomial.legendre.legvander(x, 4).T.astype(float)
    designs = [np.array([polynomials[0], np.log(1 + sign * x + TIGHT_TOLERANCE)]) for sign in (1, -1)]
    designs += [polynomials[: degree + 1] for degree in (2, 3, 4)]
    constant_means = _compute_constant_means(cells)
    return [
        Candidate(
            "polynomial trend",
            _build_fit(fit_log_linear_means(design, counts, constant_means)),
            len(design) - 1,
            {PenaltyItem.PARAMETRIC: 1.0, PenaltyItem.PARAMETRIC_PARAMETER: 1.0},
        )
        for design in designs
        if _MIN_GROUPS_PER_COEFFICIENT * len(design) <= len(cells.group_counts)
    ]


def fit_cycle_candidates(cells: Cells) -> list[CellCandidate]:
    """Return the best log-linear models that add harmonics of one estimated period to a polynomial trend."""
    group_count = len(cells.group_counts)
    if group_count < _MIN_CYCLE_GROUP_COUNT:
        return []
    x, counts = _compute_scaled_centers(cells), cells.cell_counts
    polynomials = np.polynomial.legendre.legvander(x, max(_TREND_DEGREES)).T.astype(float)
    constant_means = _compute_constant_means(cells)
    trend_means = fit_log_linear_means(polynomials, counts, constant_means)
    max_cycle_count = group_count / _MIN_GROUPS_PER_CYCLE
    cycle_count = find_cycle_count(cells.edges, counts - trend_means, cells.total_count, max_cycle_count)
    if cycle_count is None:
        return []
    max_harmonic_count = int(min(max(_HARMONIC_COUNTS), max(group_count / cycle_count / 3, 1)))
    pilot_count = min(3, max_harmonic_count)
    cycle_count = refine_cycle_count(x, counts, polynomials, trend_means, constant_means, cycle_count, pilot_count)
    pilot_design = np.vstack([polynomials, build_harmonics(x, cycle_count, pilot_count)])
    pilot_likelihood = compute_relative_log_likelihood(counts, fit_log_linear_means(pilot_design, counts, trend_means))
    trend_likelihood = compute_relative_log_likelihood(counts, trend_means)
    if pilot_likelihood - trend_likelihood < _MIN_EXPLAINED_FRACTION * (-trend_likelihood - len(counts) / 2):
        return []
    candidates = []
    for harmonic_count in {min(count, max_harmonic_count) for count in _HARMONIC_COUNTS}:
        harmonics = build_harmonics(x, cycle_count, harmonic_count)
        for degree in _TREND_DEGREES:
            means = fit_log_linear_means(np.vstack([polynomials[: degree + 1], harmonics]), counts, constant_means)
            dimension = degree + 2 * harmonic_count + 1
            label = f"cycle of {harmonic_count} harmonic{'s' * (harmonic_count > 1)}"
            if degree:
                label += f" on a trend of degree {degree}"
            penalty_counts = {PenaltyItem.CYCLE: 1, PenaltyItem.BASIS_COEFFICIENT: dimension}
            candidates.append(Candidate(label, _build_fit(means), dimension, penalty_counts))

    def compute_penalized_likelihood(candidate: CellCandidate) -> float:
        cost = compute_cost(candidate.penalty_counts, cells.effective_sample_size, RATE_COEFFICIENTS)
        return float(counts @ np.log(candidate.fit.masses)) - cost

    return sorted(candidates, key=compute_penalized_likelihood, reverse=True)[:_MAX_CYCLE_CANDIDATE_COUNT]


def _build_fit(means: Floats, is_parametric: bool = False) -> CellFit:
    return CellFit(means / means.sum(), BOTH_BOUNDARIES, is_parametric=is_parametric)


def _compute_constant_means(cells: Cells) -> Floats:
    return cells.exposures * cells.total_count / cells.exposures.sum()


def _compute_scaled_centers(cells: Cells) -> Floats:
    """Return the cell centers on the axis that maps the outer edges to −1 and 1."""
    return 2 * (cells.centers - cells.edges[0]) / np.ptp(cells.edges) - 1
