"""Change points of a fitted rate or mean, with likelihood-ratio confidence intervals for their locations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rhofit.models.univariate.cell_fit import CellCandidate, CellFit
from rhofit.models.univariate.trends import fit_polynomial_trends
from rhofit.preprocessing.cells import Cells
from rhofit.selection.coefficients import RATE_COEFFICIENTS, compute_cost
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TINY

# Set by hand; `benchmarks.error_rates` measures the resulting rate of false change points.
# Jumps are change points if the best fit with jumps exceeds every continuous fit in penalized log-likelihood by this
# threshold, minus its divergence from the nearest polynomial on the same scale.
MIN_CHANGE_LOG_LIKELIHOOD_RATIO = 4.0
POLYNOMIAL_DEGREE_PENALTY = 0.7  # for each parameter beyond the first of a polynomial among those continuous fits

# The decrease in log-likelihood at the limits of the interval for the location of a jump. Set by hand, above the 3.7
# that would give 95% coverage if the levels were known.
_INTERVAL_LOG_LIKELIHOOD_RATIO = 4.3

# A level that is smaller than the other by this factor counts as zero. Set by hand.
_ZERO_LEVEL_RATIO = 1e6

NO_CHANGES = np.empty((0, 5))


class Change(NamedTuple):
    """A change point.

    Attributes
    ----------
    at
        The location of the jump.
    low, high
        The limits of a confidence interval for `at`.
    before, after : float
        The levels of the curve on either side of the jump.
    """

    at: Any
    low: Any
    high: Any
    before: float
    after: float


def find_changes(
    cells: Cells,
    selected_fit: CellFit,
    candidates: Sequence[CellCandidate],
) -> Floats:
    """Return the significant jumps of `selected_fit`, as one row of the fields of `Change` for each.

    A model average has the jumps of its highest-weighted member with jumps, provided that this member has the
    highest weight of all, or that the members with jumps have more than half of the weight.
    """
    members = sorted(selected_fit.members or [(selected_fit, 1.0)], key=lambda member: -member[1])
    jump_members = [(fit, weight) for fit, weight in members if _list_jump_indices(cells, fit)]
    if not jump_members or not _has_significant_jumps(cells, candidates):
        return NO_CHANGES
    jump_fit = jump_members[0][0]
    if jump_fit is not members[0][0] and sum(weight for _, weight in jump_members) <= 0.5:
        return NO_CHANGES
    rates = jump_fit.masses * cells.total_count / cells.exposures
    segment_edges = [0, *_list_jump_indices(cells, jump_fit), len(cells.widths)]
    changes = []
    for start, jump, stop in zip(segment_edges, segment_edges[1:], segment_edges[2:], strict=False):
        if (interval := _find_location_interval(cells, rates, start, jump, stop)) is not None:
            locations = (cells.origin + cells.scale * location for location in (cells.edges[jump], *interval))
            changes.append([*locations, *rates[jump - 1 : jump + 1]])
    return np.array(changes).reshape(-1, 5)


def _find_location_interval(
    cells: Cells, rates: Floats, start: int, jump: int, stop: int
) -> tuple[float, float] | None:
    """Return the likelihood-ratio interval, in cell coordinates, for the jump at edge `jump` of cells `start:stop`.

    Return None if the jump can move to `start` or to `stop` without a significant decrease in log-likelihood.
    """
    adjacent_rates = rates[jump - 1 : jump + 1]
    before, after = np.maximum(adjacent_rates, ROUNDING_TOLERANCE * adjacent_rates.max() + TINY)
    # Moving the jump across a cell multiplies the rate of that cell by its ratio.
    ratios = np.where(np.arange(start, stop) < jump, after / before, before / after)
    min_rates = min(before, after) * (ratios > _ZERO_LEVEL_RATIO)
    means = np.maximum(rates[start:stop], min_rates) * cells.exposures[start:stop]
    losses = means * (ratios - 1) - cells.cell_counts[start:stop] * np.log(ratios)
    left_losses, right_losses = np.cumsum(losses[: jump - start][::-1]), np.cumsum(losses[jump - start :])
    if not min(left_losses.max(), right_losses.max()) > _INTERVAL_LOG_LIKELIHOOD_RATIO:
        return None
    left_cell_count, right_cell_count = (
        int(np.flatnonzero(np.append(0, side_losses) < _INTERVAL_LOG_LIKELIHOOD_RATIO)[-1])
        for side_losses in (left_losses, right_losses)
    )
    return cells.centers[max(jump - 1 - left_cell_count, start)], cells.centers[min(jump + right_cell_count, stop - 1)]


def _has_significant_jumps(cells: Cells, candidates: Sequence[CellCandidate]) -> bool:
    """Return whether the best candidate with jumps is significantly better than every continuous alternative.

    The alternatives are the other candidates, and lightly penalized polynomials of low degree. A step function is
    often the best estimate of a weak smooth trend, so the threshold is higher the nearer it is to a polynomial.
    """

    def compute_penalized_log_likelihood(candidate: CellCandidate) -> float:
        cost = compute_cost(candidate.penalty_counts, cells.effective_sample_size, RATE_COEFFICIENTS)
        return float(cells.cell_counts @ np.log(candidate.fit.masses + TINY)) - cost

    jump_candidates = (candidate for candidate in candidates if candidate.fit.has_jumps)
    jump_candidate = max(jump_candidates, key=compute_penalized_log_likelihood, default=None)
    if jump_candidate is None:  # the fit was selected by one of the procedures of the papers
        return True
    continuous_log_likelihoods = [
        compute_penalized_log_likelihood(candidate) for candidate in candidates if not candidate.fit.has_jumps
    ]
    continuous_log_likelihoods += [
        compute_penalized_log_likelihood(polynomial) - POLYNOMIAL_DEGREE_PENALTY * (polynomial.dimension - 1)
        for polynomial in fit_polynomial_trends(cells, cells.cell_counts)
    ]
    masses = jump_candidate.fit.masses
    means = masses * cells.total_count
    polynomial_divergence = min(
        (means @ np.log((masses + TINY) / polynomial.fit.masses) for polynomial in fit_polynomial_trends(cells, means)),
        default=np.inf,
    )
    log_ratio = compute_penalized_log_likelihood(jump_candidate) - max(continuous_log_likelihoods, default=-np.inf)
    return bool(log_ratio > max(MIN_CHANGE_LOG_LIKELIHOOD_RATIO - polynomial_divergence, 0))


def _list_jump_indices(cells: Cells, fit: CellFit) -> list[int]:
    """Return the sorted indices of the interior cell edges at which `fit` has a jump or a bin edge."""
    jumps = fit.jumps or (() if fit.bin_edges is None else np.searchsorted(cells.centers, fit.bin_edges))
    return sorted({int(jump) for jump in jumps} - {0, len(cells.widths)})
