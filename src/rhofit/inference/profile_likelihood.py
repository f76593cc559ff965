"""One-sided profile-likelihood bounds for the coefficients that diverge because some rows have no events.

Where no event occurred, the profile likelihood ratio is the probability of that outcome, and so is the p-value of the
exact one-sided test. A bound at the level 1 − α is therefore where the log-likelihood has fallen by −log α.
"""

from dataclasses import dataclass, replace

import numpy as np

from rhofit.families.likelihood import Likelihood
from rhofit.inference.estimating_equations import EstimatingEquations, Solution
from rhofit.models.regression.solver import WeightedDesign
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TINY

_SIGNIFICANCE_LEVELS = np.array([0.99, 0.9, 0.7, 0.5, 0.32, 0.2, 0.1, 0.05, 0.02, 0.01, 1e-3, 1e-4, 1e-6])

# All of these are set by hand.
_MIN_SEPARATED_STEP = 0.3  # Newton's step in the predictor tends to 1 on a separated row, and to 0 on any other
_MIN_DIVERGENT_STEP = 0.05  # a coefficient's share of that step
_MAX_POINT_COUNT = 60
_LOG_DROP_STEP = 0.5  # between consecutive points of a profile
_MIN_RESOLVED_DROP = 2e-3  # in log-likelihood
_MAX_REFIT_COST = 2e7  # rows × columns² × divergent coefficients


@dataclass(frozen=True)
class OneSidedBound:
    """The finite bound of a coefficient whose maximum likelihood estimate is infinite."""

    column_index: int
    is_upper: bool
    significance_levels: Floats  # descending
    bounds: Floats  # at each significance level

    def compute_interval(self, level: float) -> tuple[float, float]:
        """Return the interval with the coverage `level`. Beyond the stored levels the bound is extrapolated."""
        log_drops, log_drop = np.log(-np.log(self.significance_levels)), np.log(-np.log1p(-level))
        slope = (self.bounds[-1] - self.bounds[-2]) / (log_drops[-1] - log_drops[-2])
        bound = float(np.interp(log_drop, log_drops, self.bounds) + slope * max(log_drop - log_drops[-1], 0))
        return (-np.inf, bound) if self.is_upper else (bound, np.inf)


def find_separating_indicators(rows: WeightedDesign, has_trials: bool) -> Indices:
    """Return the two-valued columns at one of whose values there is no event or, with `has_trials`, no failure."""
    design, response = rows.design, rows.design.response
    indices = 1 + np.flatnonzero((design.is_usable & ~design.is_nonbinary)[1:])
    is_separating = np.zeros(len(indices), dtype=bool)
    for counts in (response.y, response.exposure - response.y)[: 1 + has_trials]:
        values = design.columns[np.ix_(indices, np.flatnonzero(counts * rows.weights > 0))]
        is_separating |= (values == values[:, :1]).all(axis=1) & bool(values.size)
    return indices[is_separating]


def find_one_sided_bounds(
    equations: EstimatingEquations, solution: Solution, likelihood: Likelihood, scale: float
) -> list[OneSidedBound]:
    """Return the bounds of the divergent coefficients of `solution`, by design column and in standardized units.

    If refitting the other coefficients is too costly, they follow the linear path that the Hessian predicts.
    """
    family, link, response = likelihood.family, likelihood.link, likelihood.response
    if equations.is_linear or not family.is_discrete or not (link.is_multiplicative or link.is_for_probabilities):
        return []
    is_extreme = np.where(
        solution.predictor_step < 0, response.y == 0, family.has_trials & (response.y == response.exposure)
    )
    row_indices = np.flatnonzero(is_extreme & (np.abs(solution.predictor_step) > _MIN_SEPARATED_STEP))
    if not len(row_indices):
        return []
    support = solution.support
    shares = np.abs(solution.step) * np.abs(equations.columns[np.ix_(support, row_indices)]).max(axis=1, initial=1)
    indices = np.flatnonzero((shares > _MIN_DIVERGENT_STEP) & (support > 0))
    is_refitted = len(response.y) * len(support) ** 2 * len(indices) <= _MAX_REFIT_COST
    if not is_refitted:
        subset = likelihood.select_rows(row_indices)
        equations = replace(
            equations,
            columns=np.ascontiguousarray(equations.columns[:, row_indices]),
            weights=equations.weights[row_indices],
            compute_terms=lambda predictor: subset.compute_terms(predictor, scale),
        )
    bounds = (_trace_profile(equations, solution, index, is_refitted) for index in indices.tolist())
    return [bound for bound in bounds if bound is not None]


def _trace_profile(
    equations: EstimatingEquations, solution: Solution, index: int, is_refitted: bool
) -> OneSidedBound | None:
    """Move the coefficient at `index` of the support back from infinity. Return None if the likelihood stays flat."""
    support, sign = solution.support, -np.sign(solution.step[index])
    columns = equations.columns[support]
    direction = sign * solution.inverse_gram[index] / solution.inverse_gram[index, index]
    free_indices: Indices = np.delete(np.arange(len(support)), index) if is_refitted else np.empty(0, np.intp)
    coefficients = solution.coefficients
    max_log_likelihood = equations.weights @ equations.compute_terms(coefficients @ columns)[0]
    target_drops = -np.log(_SIGNIFICANCE_LEVELS)
    distance = max_distance = abs(solution.step[index])
    values, drops = [coefficients[index]], [TINY]
    for _ in range(_MAX_POINT_COUNT):
        previous_coefficients, coefficients = coefficients, coefficients + distance * direction
        if len(free_indices):
            refit = equations.solve(
                support[free_indices], coefficients[free_indices], coefficients[index] * columns[index]
            )
            coefficients[free_indices] = refit.coefficients + refit.step * (refit.step @ refit.gradient < 1)
            direction = (coefficients - previous_coefficients) / distance
        drop = max_log_likelihood - equations.weights @ equations.compute_terms(coefficients @ columns)[0]
        values.append(coefficients[index])
        drops.append(max(drop, drops[-1]))
        if drop > target_drops[-1]:
            bounds = np.interp(np.log(target_drops), np.log(drops), values)
            return OneSidedBound(int(support[index]), bool(sign > 0), _SIGNIFICANCE_LEVELS, bounds)
        if drops[-2] > _MIN_RESOLVED_DROP:
            distance *= min(_LOG_DROP_STEP / (np.log(drops[-1] / drops[-2]) + TINY), 2)
        else:
            distance = max(max_distance, abs(values[-1] - values[0]) / 4)
    return None
