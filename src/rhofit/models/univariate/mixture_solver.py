"""The kernels that fit a sum of parametric components to counts, by Fisher scoring with Marquardt damping."""

import math

import numpy as np

from rhofit.models.univariate.component_shapes import (
    LOCATION,
    LOG_LINEAR,
    LOG_SCALE,
    NORMAL,
    SHAPE_PARAMETER,
    evaluate_component,
)
from rhofit.models.univariate.spline_solver import compute_grouped_log_likelihood
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_inline, compile_kernel, compute_fast_exp
from rhofit.utils.epsilons import SQUARE_SAFE_TINY

_NORMAL_INTERQUARTILE_RANGE = 1.349  # Twice the 0.75 quantile of the standard normal distribution.

# The others are set by hand.
_MEAN_OFFSET = 1e-4  # Added to each expected count, to bound the influence of an outlier.
_MAX_ITERATION_COUNT = 40
_INITIAL_DAMPING = 1e-3
_MIN_DAMPING = 1e-7
_MIN_DAMPING_AFTER_REJECTION = 0.01
_GAIN_TOLERANCE = 0.05  # The iteration stops at this predicted gain of log-likelihood...
_RELATIVE_GAIN_TOLERANCE = 0.01  # ...plus this fraction of the lack of fit, since a poor fit needs less precision.
_GAIN_SAFETY_FACTOR = 3  # Pruning assumes that the remaining gain is at most this multiple of the predicted gain.


@compile_inline
def _solve_damped_system(information: Floats, damping: float, score: Floats, factor: Floats, step: Floats) -> float:
    """Write the damped scoring step to `step`, using the Cholesky `factor`; return the predicted likelihood gain."""
    size = len(score)
    predicted_gain = 0.0
    for p in range(size):
        for q in range(p + 1):
            total = information[p, q] * (1 + damping) + SQUARE_SAFE_TINY if p == q else information[p, q]
            for r in range(q):
                total -= factor[p, r] * factor[q, r]
            factor[p, q] = math.sqrt(max(total, SQUARE_SAFE_TINY)) if p == q else total / factor[q, q]
        total = score[p]
        for r in range(p):
            total -= factor[p, r] * step[r]
        step[p] = total / factor[p, p]
        predicted_gain += 0.5 * step[p] * step[p]
    for p in range(size - 1, -1, -1):
        step[p] /= factor[p, p]
        for r in range(p):
            step[r] -= factor[p, r] * step[p]
    return predicted_gain


@compile_kernel
def fit_mixture_parameters(
    components: Indices,
    shape_bounds: Floats,
    coordinates: Floats,
    log_widths: Floats,
    first_cell: int,
    group_starts: Indices,
    counts: Floats,
    pruning_threshold: float,
    parameters: Floats,
    means: Floats,
) -> tuple[float, float, float]:
    """Optimize `parameters` in place, and write each component's expected counts to `means`.

    Return the log-likelihood, and the expected counts below and above the fitted cells, which are those that the
    groups cover from `first_cell` on. Stop early if the log-likelihood cannot attain `pruning_threshold`.

    A row of `components` holds a shape code, a row index of `coordinates` and `log_widths`, and whether the
    location, scale and shape parameter are free. `shape_bounds` bounds each shape parameter. A normal component
    whose scale is not free has the scale of the first component.
    """
    component_count, cell_count, group_count = len(components), coordinates.shape[1], len(counts)
    free_indices = np.zeros(4 * component_count, dtype=np.intp)  # into the flattened `parameters`
    free_count = 0
    for k in range(4 * component_count):
        if k % 4 == 0 or components[k // 4, k % 4 + 1]:
            free_indices[free_count] = k
            free_count += 1
    evaluations = np.zeros((component_count, 4, cell_count))
    # The rows of the weighted Jacobian, followed by three work arrays.
    rows = np.zeros((free_count + 3, cell_count))
    mixture_means = rows[free_count]
    group_means = rows[free_count + 1, :group_count]  # overwritten by the Pearson residuals
    weights = rows[free_count + 2, :group_count]
    information, factor = np.zeros((free_count, free_count)), np.zeros((free_count, free_count))
    vectors = np.zeros((3, free_count))
    score, step, accepted_parameters = vectors[0], vectors[1], vectors[2]
    log_likelihood = -np.inf
    damping = _INITIAL_DAMPING
    for p in range(free_count):
        accepted_parameters[p] = parameters[free_indices[p] // 4, free_indices[p] % 4]
    for iteration in range(_MAX_ITERATION_COUNT):
        for k in range(component_count):
            shape, axis = components[k, 0], components[k, 1]
            has_tied_scale = shape == NORMAL and not components[k, 3]
            if has_tied_scale:
                parameters[k, LOG_SCALE] = parameters[0, LOG_SCALE]
            evaluate_component(shape, parameters[k], coordinates[axis], log_widths[axis], evaluations[k])
            for i in range(cell_count * has_tied_scale):
                evaluations[0, LOG_SCALE, i] += evaluations[k, LOG_SCALE, i]
            for i in range(cell_count):
                mixture_means[i] = evaluations[k, 0, i] + (mixture_means[i] if k else 0.0)
        fitted_means = mixture_means[first_cell : first_cell + group_starts[group_count]]
        trial_likelihood = compute_grouped_log_likelihood(fitted_means, group_starts, counts, _MEAN_OFFSET, group_means)
        if trial_likelihood > log_likelihood:
            log_likelihood = trial_likelihood
            damping = max(damping / 5, _MIN_DAMPING)
            for k in range(component_count):
                for i in range(cell_count):
                    means[k, i] = evaluations[k, 0, i]
            for group in range(group_count):
                weights[group] = 1 / math.sqrt(group_means[group])
                group_means[group] = (counts[group] - group_means[group]) * weights[group]
            for p in range(free_count):
                accepted_parameters[p] = parameters[free_indices[p] // 4, free_indices[p] % 4]
                derivatives = evaluations[free_indices[p] // 4, free_indices[p] % 4, first_cell:]
                row = rows[p]
                if group_count == group_starts[group_count]:
                    for group in range(group_count):
                        row[group] = derivatives[group] * weights[group]
                else:
                    for group in range(group_count):
                        row[group] = 0.0
                        for i in range(group_starts[group], group_starts[group + 1]):
                            row[group] += derivatives[i] * weights[group]
                for q in range(p + 2):  # The last product is with the Pearson residuals.
                    other_row = rows[q] if q <= p else rows[free_count + 1]
                    product = 0.0
                    for group in range(group_count):
                        product += row[group] * other_row[group]
                    if q <= p:
                        information[p, q] = product
                    else:
                        score[p] = product
        elif iteration == 0:
            break
        else:
            damping = max(10 * damping, _MIN_DAMPING_AFTER_REJECTION)
        predicted_gain = _solve_damped_system(information, damping, score, factor, step)
        tolerance = _GAIN_TOLERANCE + _RELATIVE_GAIN_TOLERANCE * max(-log_likelihood - group_count, 0.0)
        if not predicted_gain > tolerance or (
            iteration > 1 and log_likelihood + _GAIN_SAFETY_FACTOR * predicted_gain < pruning_threshold
        ):
            break
        # Each step is limited to 1, in units of the scale for a location. The step of a slope is not limited.
        for p in range(free_count):
            k, j = free_indices[p] // 4, free_indices[p] % 4
            if j != SHAPE_PARAMETER or components[k, 0] != LOG_LINEAR:
                step_length = abs(step[p]) * (compute_fast_exp(-parameters[k, LOG_SCALE]) if j == LOCATION else 1.0)
                if step_length > 1:
                    step[p] /= step_length
        for p in range(free_count):
            k, j = free_indices[p] // 4, free_indices[p] % 4
            value = accepted_parameters[p] + step[p]
            parameters[k, j] = (
                min(max(value, shape_bounds[k, 0]), shape_bounds[k, 1]) if j == SHAPE_PARAMETER else value
            )
    for p in range(free_count):
        parameters[free_indices[p] // 4, free_indices[p] % 4] = accepted_parameters[p]
    count_below, count_above = 0.0, 0.0
    for k in range(component_count):
        for i in range(first_cell):
            count_below += means[k, i]
        for i in range(first_cell + group_starts[group_count], cell_count):
            count_above += means[k, i]
    return log_likelihood, count_below, count_above


@compile_kernel
def estimate_location_and_scale(coordinates: Floats, weights: Floats) -> tuple[float, float, float]:
    """Return the total weight, the weighted median, and the interquartile range as a normal standard deviation."""
    total_weight = 0.0
    for weight in weights:
        total_weight += weight
    quartiles = np.zeros(3)
    k = 0
    weight_below = 0.0
    for i in range(len(coordinates)):
        while k < 3 and weight_below + weights[i] > total_weight * (k + 1) / 4:
            width = 0.5 * (coordinates[min(i + 1, len(coordinates) - 1)] - coordinates[max(i - 1, 0)])
            quartiles[k] = coordinates[i] + width * ((total_weight * (k + 1) / 4 - weight_below) / weights[i] - 0.5)
            k += 1
        weight_below += weights[i]
    return total_weight, quartiles[1], abs(quartiles[2] - quartiles[0]) / _NORMAL_INTERQUARTILE_RANGE


@compile_kernel
def find_largest_excess(counts: Floats, means: Floats) -> tuple[int, int, float]:
    """Return the start, stop and excess count of the window that maximizes the scan statistic √observed − √expected."""
    cumulative_counts, cumulative_means = np.zeros(len(counts) + 1), np.zeros(len(counts) + 1)
    for i in range(len(counts)):
        cumulative_counts[i + 1] = cumulative_counts[i] + counts[i]
        cumulative_means[i + 1] = cumulative_means[i] + means[i] + _MEAN_OFFSET
    max_statistic = 0.0
    best_window = (0, len(counts), 1.0)
    length = 2
    while length < len(counts) // 2:
        for start in range(0, len(counts) - length + 1, 1 + length // 4):
            observed = cumulative_counts[start + length] - cumulative_counts[start]
            expected = cumulative_means[start + length] - cumulative_means[start]
            statistic = math.sqrt(observed) - math.sqrt(expected + 0.1)
            if statistic > max_statistic:
                max_statistic = statistic
                best_window = (start, start + length, observed - expected)
        length += 1 + length // 2
    return best_window
