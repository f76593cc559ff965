"""Gross errors: missing-value codes, and rows that a gap separates from the tail. A long tail without a gap is data."""

import re

import numpy as np

from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.epsilons import TIGHT_TOLERANCE

# Missing-value codes, all set by hand.
_CODE_PATTERN = re.compile(r"9\.9+0*e[+-]\d+")  # at least two nines, in scientific notation
_MAX_CODE_FRACTION = 0.25  # a fifth of the rows, with a margin for sampling variation
_CODE_NEIGHBOR_COUNT = 10  # the distinct values whose mean excess is the unit of the gap beside a code
_MIN_CODE_GAP = 4  # for a single row; an exponential tail exceeds it with probability 2 %

# The gap test. `tests/test_gross_errors.py` measures the resulting error rates.
_GAP_SIGNIFICANCE_LEVEL = 0.03
_MIN_TAIL_SIZE, _MAX_TAIL_SIZE = 5, 50  # the rows beneath a gap, to which the tail is fitted
_MAX_GROUP_SIZE = 100  # a larger group is tested on thinned order statistics, so that a few rows cannot fill its gap
_THINNING_FACTOR = 4
_TAIL_CURVATURES = np.geomspace(0.01, 30, 20)  # generalized Pareto shape / scale, per median excess
_MEAN_PRIOR_SHAPE = 0.5  # of the exponential prior on the generalized Pareto shape


def find_missing_value_codes(y: Floats) -> Mask:
    """Return a mask of the rows at a code of repeated nines, such as 99, −999 or 9999.9.

    A code lies outside the other values, and a gap separates it from them. A 99 that continues the data is data.
    """
    if not len(y) or not (_is_repeated_nines(y.min()) or _is_repeated_nines(y.max())):
        return np.zeros(len(y), dtype=bool)
    values, counts = np.unique(y, return_counts=True)
    max_row_count = _MAX_CODE_FRACTION * len(y)
    upper_count = _count_upper_codes(values, counts, max_row_count)
    values, counts = values[: len(values) - upper_count], counts[: len(values) - upper_count]
    lower_count = _count_upper_codes(-values[::-1], counts[::-1], max_row_count)
    return (y < values[lower_count]) | (y > values[-1])


def _is_repeated_nines(value: float) -> bool:
    return _CODE_PATTERN.fullmatch(f"{abs(value):.6e}" if abs(value) < 1e6 else f"{abs(value):.14e}") is not None


def _count_upper_codes(values: Floats, counts: Indices, max_row_count: float) -> int:
    """Return how many of the largest distinct `values`, which ascend and occur `counts` times, are codes."""
    code_count = 0
    for index in range(len(values) - 1, 1, -1):
        if not _is_repeated_nines(values[index]) or counts[index:].sum() > max_row_count:
            break
        neighbors = values[max(index - _CODE_NEIGHBOR_COUNT - 1, 0) : index]
        while len(neighbors) > 2 and _is_repeated_nines(neighbors[0]):
            neighbors = neighbors[1:]  # a code at the other end
        mean_excess = np.mean(neighbors[1:] - neighbors[0])
        if values[index] - neighbors[-1] > mean_excess * max(_MIN_CODE_GAP / counts[index], 1):
            code_count = len(values) - index
    return code_count


def find_rows_beyond_gap(magnitudes: Floats, max_fraction: float = 0.25) -> Mask:
    """Return a mask of the largest `magnitudes`, at most `max_fraction` of the rows, if a gap separates them.

    `magnitudes` are deviations on one side, in any unit. Those of 0 or less are never flagged. A spacing is a gap if
    the tail of the rows beneath it would be unlikely to produce even one row so far above them, and still less
    likely to produce the whole group.
    """
    tail = np.sort(magnitudes[magnitudes > 0])[::-1]
    median_rank = len(magnitudes) // 2
    if len(tail) > median_rank and np.count_nonzero(tail == tail[median_rank]) > median_rank:
        origin = tail[median_rank]  # an atom that holds most rows says nothing about the tail
    else:
        origin = 0.0
    tail = tail[tail > origin]
    threshold, stride, min_group_size = np.inf, 1, 1
    while (max_group_size := min(int(max_fraction * len(magnitudes) / stride), _MAX_GROUP_SIZE)) >= min_group_size:
        points = tail[stride // 2 :: stride][: max_group_size + _MAX_TAIL_SIZE + 1] - origin
        threshold = min(threshold, origin + _find_lowest_gap(points, min_group_size, max_group_size))
        stride, min_group_size = stride * _THINNING_FACTOR, _MAX_GROUP_SIZE // _THINNING_FACTOR
    return magnitudes > threshold


def _find_lowest_gap(points: Floats, min_group_size: int, max_group_size: int) -> float:
    """Return a value in the lowest gap of the descending positive `points`, or infinity if there is none."""
    points = np.append(points, 0.0)
    sizes = np.arange(min_group_size, min(max_group_size, len(points) - 1 - _MIN_TAIL_SIZE) + 1)
    stops = np.minimum(sizes + _MAX_TAIL_SIZE, len(points) - 1)
    # No spacing below the mean excess of the tail is significant. The sums start from the small end, for precision.
    sums = np.cumsum(points[::-1])[::-1]
    mean_excesses = (sums[sizes] - sums[stops]) / (stops - sizes) - points[stops]
    is_candidate = points[sizes - 1] - points[sizes] > np.maximum(mean_excesses, 0)
    for size, stop in zip(sizes[is_candidate][::-1], stops[is_candidate][::-1], strict=True):
        run_starts = np.flatnonzero(np.append(True, points[size + 1 :] < points[size:-1] * (1 - TIGHT_TOLERANCE)))
        # Each run of ties is spread evenly down to the next value, which undoes rounding.
        tail = np.interp(np.arange(max(stop - size, run_starts[1]) + 1), run_starts, points[size + run_starts])
        excesses, next_excess = tail[:-1] - tail[-1], points[size - 1] - tail[-1]
        if (
            _compute_gap_p_value(excesses, next_excess, 1) < _GAP_SIGNIFICANCE_LEVEL
            and _compute_gap_p_value(excesses, next_excess, size) < _GAP_SIGNIFICANCE_LEVEL / size**2
        ):
            return float(points[size] + min((points[size - 1] - points[size]) / 2, points[size]))
    return np.inf


def _compute_gap_p_value(excesses: Floats, next_excess: float, group_size: int) -> float:
    """Return the probability that all of `group_size` rows above the descending `excesses` exceed `next_excess`.

    The excesses are generalized Pareto with a shape of at least 0. For each ratio of shape to scale, a logarithmic
    transform makes them exponential, and their spacings independent (Rényi). The rate is integrated out, and the
    ratios are averaged by their posterior.
    """
    count, curvatures = len(excesses), _TAIL_CURVATURES / np.median(excesses)
    transformed = np.log1p(curvatures[:, None] * excesses)
    log_jacobians = transformed.sum(axis=1)
    totals = log_jacobians + group_size * transformed[:, 0]
    shapes = totals / count
    log_prior = np.log(shapes) - shapes / _MEAN_PRIOR_SHAPE
    log_prior[0] = 0.0  # an exponential tail has about as much prior mass as all heavier tails
    log_posterior = count * np.log(_TAIL_CURVATURES / totals) - log_jacobians + log_prior
    posterior = np.exp(log_posterior - log_posterior.max())
    spacings = group_size * (np.log1p(curvatures * next_excess) - transformed[:, 0])
    return float(posterior @ (1 + spacings / totals) ** -count / posterior.sum())
