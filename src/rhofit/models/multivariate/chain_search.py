"""The search for a chain: the order of the coordinates, and the terms and working noise of each conditional."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rhofit.models.multivariate.chains import (
    LOCATION,
    LOG_SCALE,
    Chain,
    Conditional,
    Term,
    WorkingNoise,
    solve_normal_equations,
)
from rhofit.preprocessing.multivariate_sample import MultivariateSample
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, SQUARE_SAFE_TINY, TIGHT_TOLERANCE

# All of these are set by hand. Gains are on the log-likelihood scale.
_ORDER_SEARCH_ROW_COUNT = 1000
_TERM_SEARCH_ROW_COUNT = 5000
_INITIAL_FIT_ITERATIONS, _TRIAL_FIT_ITERATIONS, _FINAL_FIT_ITERATIONS = 2, 4, 12
_MAX_STEPWISE_ITERATIONS = 10
_MIN_PENALIZED_GAIN = 0.1
_LOCATION_PRIORITY = 1.5  # the factor on the gain of a location term when it competes with a scale term
_LOG_FLOOR_FRACTION = 0.25  # a log term is floored at this fraction of the smallest distance to its anchor
_KNOT_COUNTS = (3, 4, 6, 9, 14, 22)
_KNOT_PROBABILITY_RANGE = (0.003, 0.997)
_QUANTILE_KNOT_WEIGHT, _UNIFORM_KNOT_WEIGHT = 0.6, 0.4  # knots average quantiles and equally spaced points
_MIN_ROWS_PER_KNOT = 12
_MAX_ORDER_SEARCH_KNOT_COUNT = 9
_PREFERENCE_SCALE = 10  # the gain at which the vote of a pair of coordinates starts to saturate
_MAX_MULTIPASS_COORDINATE_COUNT = 6  # up to this many coordinates get three passes of swaps, and more get one
_DEFAULT_NOISE = WorkingNoise(5.0)
_HEAVIER_TAILED_NOISES = (WorkingNoise(2.0),)
_LIGHTER_TAILED_NOISES = (
    WorkingNoise(12.0),
    WorkingNoise(),
    WorkingNoise(power=4),
    WorkingNoise(power=10),
    WorkingNoise(power=24),
)


def select_chain(
    sample: MultivariateSample,
    anchors: Sequence[Sequence[float]],
    parameter_penalty: float,
    order: Sequence[int] | None = None,
) -> Chain:
    """Return the chain that a stepwise search selects, in the given `order` of coordinates or else a selected one.

    For each value in `anchors[j]`, the logarithm of coordinate j's distance from it is a candidate term.
    """
    candidate_terms = [_list_candidate_terms(j, sample.points[j], anchors[j]) for j in range(len(anchors))]
    order = order or _select_order(sample.take_rows(_ORDER_SEARCH_ROW_COUNT), candidate_terms, parameter_penalty)
    conditionals = []
    for index in range(1, len(order)):
        subsample = sample.take_rows(_TERM_SEARCH_ROW_COUNT)
        conditional = _select_terms(subsample, order[index], order[:index], candidate_terms, parameter_penalty)
        if conditional.dimension:
            conditional, noise = _select_noise(conditional, subsample)
            conditionals.append(conditional.fit_coefficients(sample, noise, _FINAL_FIT_ITERATIONS))
    return Chain(tuple(conditionals))


def _list_candidate_terms(j: int, x: Floats, anchors: Sequence[float]) -> list[Term]:
    """Return the terms in coordinate `j`, whose values are `x`."""
    terms = [Term("line", (j,)), Term("square", (j,))]
    for anchor in anchors:
        min_distance = max(np.abs(x - anchor).min() * _LOG_FLOOR_FRACTION, ROUNDING_TOLERANCE)
        terms.append(Term("log", (j,), (anchor, math.copysign(min_distance, x.mean() - anchor))))
    sorted_values = np.sort(x[:_TERM_SEARCH_ROW_COUNT])
    for knot_count in _KNOT_COUNTS:
        quantiles = sorted_values[(np.linspace(*_KNOT_PROBABILITY_RANGE, knot_count) * len(sorted_values)).astype(int)]
        uniform_knots = np.linspace(quantiles[0], quantiles[-1], knot_count)
        knots = np.unique(_QUANTILE_KNOT_WEIGHT * quantiles + _UNIFORM_KNOT_WEIGHT * uniform_knots)
        if len(knots) == knot_count and len(x) > _MIN_ROWS_PER_KNOT * knot_count:
            terms.append(Term("spline", (j,), tuple(knots)))
    return terms


def _select_terms(
    sample: MultivariateSample,
    target: int,
    parents: Sequence[int],
    candidate_terms: list[list[Term]],
    parameter_penalty: float,
) -> Conditional:
    """Return the conditional of coordinate `target` given `parents`, by a stepwise search over terms.

    Each step makes the change with the best score test, provided that it lowers the penalized loss.
    """
    y = sample.points[target]
    terms = [term for j in parents for term in candidate_terms[j]]
    terms += [Term("product", pair) for pair in itertools.combinations(parents, 2)]
    blocks = [term.build_columns(sample.points) for term in terms]
    columns = np.vstack([np.ones(len(y)), *blocks])
    stops = 1 + np.cumsum([len(block) for block in blocks], dtype=int)
    column_ranges = {
        term: range(stop - len(block), stop) for term, block, stop in zip(terms, blocks, stops, strict=True)
    }
    intercepts = np.array([np.median(y)]), np.log([np.ptp(np.quantile(y, [0.2, 0.8])) / 2 + TIGHT_TOLERANCE])
    conditional = Conditional(target, ((), ()), intercepts)
    conditional = conditional.fit_coefficients(sample, _DEFAULT_NOISE, _INITIAL_FIT_ITERATIONS)
    if not terms:
        return conditional
    multiplicity_penalty = math.log(len(terms)) / 2
    for _ in range(_MAX_STEPWISE_ITERATIONS):
        location, log_scale = conditional.compute_location_and_log_scale(sample.points)
        inverse_scale = np.exp(-log_scale)
        residuals = (y - location) * inverse_scale
        scores = _DEFAULT_NOISE.compute_score(residuals)
        linearizations = {
            LOCATION: (scores, inverse_scale, location),
            LOG_SCALE: (residuals * scores - 1, np.ones(len(residuals)), log_scale),
        }
        moves = []
        for index, linearization in linearizations.items():
            current_terms = conditional.terms[index]
            changes = _score_term_changes(current_terms, column_ranges, columns, sample.weights, *linearization)
            for gain, added_dimension, new_terms in changes:
                adds_term = len(new_terms) > len(current_terms)
                penalized_gain = gain - parameter_penalty * added_dimension - multiplicity_penalty * adds_term
                moves.append((penalized_gain, index, new_terms))
        penalized_gain, index, new_terms = max(
            moves, key=lambda move: move[0] * (_LOCATION_PRIORITY if move[1] == LOCATION else 1)
        )
        if penalized_gain <= _MIN_PENALIZED_GAIN:
            break
        trial = conditional.replace_terms(index, new_terms, sample.points)
        trial = trial.fit_coefficients(sample, _DEFAULT_NOISE, _TRIAL_FIT_ITERATIONS)
        penalized_loss = conditional.loss + parameter_penalty * conditional.dimension
        if trial.loss + parameter_penalty * trial.dimension >= penalized_loss:
            break
        conditional = trial
    return conditional


def _score_term_changes(
    current_terms: tuple[Term, ...],
    column_ranges: dict[Term, range],
    columns: Floats,
    weights: Floats,
    scores: Floats,
    row_factors: Floats,
    predictor: Floats,
) -> list[tuple[float, int, tuple[Term, ...]]]:
    """Return (predicted gain, change in dimension, new terms) for each change to one predictor.

    A change drops a term, adds one, or replaces the terms in the same coordinates. `scores` × `row_factors` is the
    derivative of each row's log-density with respect to `predictor`.
    """
    information = weights @ (scores * scores) / weights.sum() + TIGHT_TOLERANCE
    root_weights = np.sqrt(weights * information)
    design = columns * (row_factors * root_weights)
    working_response = (predictor * row_factors + scores / information) * root_weights
    gram, right_hand_side = design @ design.T, design @ working_response

    def evaluate_terms(terms: tuple[Term, ...]) -> tuple[float, int]:
        """Return half the explained sum of squares, and the column count."""
        indices = [0, *(column for term in terms for column in column_ranges[term])]
        coefficients = solve_normal_equations(gram[indices][:, indices], right_hand_side[indices])
        return float(right_hand_side[indices] @ coefficients) / 2, len(indices)

    alternatives = [tuple(other for other in current_terms if other != term) for term in current_terms]
    for term in column_ranges:
        related_terms = [other for other in current_terms if other.coordinate_indices == term.coordinate_indices]
        unrelated_terms = [other for other in current_terms if other not in related_terms]
        alternatives.append((*unrelated_terms, term))
        if term.kind == "square":
            alternatives.append((*unrelated_terms, Term("line", term.coordinate_indices), term))
        if related_terms and term not in related_terms and "spline" not in (term.kind, related_terms[0].kind):
            alternatives.append((*current_terms, term))
    current_objective, current_column_count = evaluate_terms(current_terms)
    changes = []
    for terms in alternatives:
        objective, column_count = evaluate_terms(terms)
        changes.append((objective - current_objective, column_count - current_column_count, terms))
    return changes


def _select_noise(conditional: Conditional, sample: MultivariateSample) -> tuple[Conditional, WorkingNoise]:
    """Refit under heavier and then under lighter tails, for as long as the loss decreases."""
    best_fit, best_noise = conditional, _DEFAULT_NOISE
    for noises in (_HEAVIER_TAILED_NOISES, _LIGHTER_TAILED_NOISES):
        for noise in noises:
            start = _rescale_to_noise(best_fit, sample, noise) if noise.power > 2 else best_fit
            trial = start.fit_coefficients(sample, noise, _TRIAL_FIT_ITERATIONS)
            if not trial.loss < best_fit.loss:
                break
            best_fit, best_noise = trial, noise
    return best_fit, best_noise


def _rescale_to_noise(conditional: Conditional, sample: MultivariateSample, noise: WorkingNoise) -> Conditional:
    """Set the log-scale intercept to its maximum-likelihood value, so that a light-tailed `noise` covers every row."""
    location, log_scale = conditional.compute_location_and_log_scale(sample.points)
    residuals = (sample.points[conditional.target_index] - location) * np.exp(-log_scale)
    moment = sample.weights @ (residuals * noise.compute_score(residuals)) / sample.effective_sample_size
    scale_coefficients = conditional.coefficients[LOG_SCALE].copy()
    scale_coefficients[0] += math.log(moment) / noise.power
    return replace(conditional, coefficients=(conditional.coefficients[LOCATION], scale_coefficients))


def _select_order(sample: MultivariateSample, candidate_terms: list[list[Term]], parameter_penalty: float) -> list[int]:
    """Sort the coordinates by votes on the better order of each pair, then swap neighbors if that lowers the cost."""
    d = len(candidate_terms)
    small_terms = [
        [term for term in terms if len(term.parameters) <= _MAX_ORDER_SEARCH_KNOT_COUNT] for terms in candidate_terms
    ]

    @functools.cache
    def compute_cost(target: int, parents: frozenset[int]) -> float:
        conditional = _select_terms(sample, target, sorted(parents), small_terms, parameter_penalty)
        residuals, log_jacobian = Chain((conditional,)).transform_points(sample.points)
        loss = len(log_jacobian) * _estimate_entropy(residuals[target]) - log_jacobian.sum()
        return loss + parameter_penalty * conditional.dimension

    def compute_preference(a: int, b: int, parents: frozenset[int] = frozenset()) -> float:
        """Return the cost of the order (b, a) minus that of (a, b), given the coordinates `parents`."""
        swapped_cost = compute_cost(b, parents) + compute_cost(a, parents | {b})
        return swapped_cost - compute_cost(a, parents) - compute_cost(b, parents | {a})

    votes = [sum(np.tanh(compute_preference(a, b) / _PREFERENCE_SCALE) for b in range(d) if b != a) for a in range(d)]
    order = sorted(range(d), key=lambda a: -votes[a])
    if d == 2:
        return order
    for _ in range(3 if d <= _MAX_MULTIPASS_COORDINATE_COUNT else 1):
        for index in range(d - 1):
            if compute_preference(order[index], order[index + 1], frozenset(order[:index])) < 0:
                order[index], order[index + 1] = order[index + 1], order[index]
    return order


def _estimate_entropy(values: Floats) -> float:
    """Return Vasicek's spacing estimate of the differential entropy, up to a constant."""
    values = np.sort(values)
    half_width = max(int(math.sqrt(len(values)) / 2), 1)
    ranks = np.arange(len(values))
    low, high = np.maximum(ranks - half_width, 0), np.minimum(ranks + half_width, len(values) - 1)
    return float(np.mean(np.log((values[high] - values[low] + SQUARE_SAFE_TINY) / (high - low))))
