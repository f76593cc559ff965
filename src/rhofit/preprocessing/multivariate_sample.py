"""Preparation of multivariate rows for the joint models: outlier removal, shuffling and jittering of ties."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rhofit.data.weights import scale_to_effective_sample_size
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import LOOSE_TOLERANCE, ROUNDING_TOLERANCE
from rhofit.utils.errors import Argument, InputError
from rhofit.utils.seed import SEED

# These thresholds are set by hand.
_ATOM_WIDTH_FRACTION = 0.01  # of the central 96 % range of the column
_MAX_EXPANDED_ROW_COUNT = 1e6  # approximate limit on the rows into which frequency weights are expanded
_MIN_COLLINEAR_LOADING = 1e-4  # of a column in the null vector, for the error message to name it


@dataclass(frozen=True)
class MultivariateSample:
    """Rows in a pseudorandom order that is independent of the input order."""

    points: Floats  # shape (d, n)
    weights: Floats  # they sum to the effective sample size

    @cached_property
    def effective_sample_size(self) -> float:
        return float(self.weights.sum())

    def take_rows(self, row_count: int) -> MultivariateSample:
        """Return the first `row_count` rows, which are a random subsample."""
        if row_count >= len(self.weights):
            return self
        return MultivariateSample(self.points[:, :row_count].copy(), self.weights[:row_count])

    def replace_points(self, points: Floats) -> MultivariateSample:
        return MultivariateSample(np.ascontiguousarray(points), self.weights)


def build_multivariate_sample(
    marginals: Sequence[BinnedSample], names: Sequence[str]
) -> tuple[MultivariateSample, Indices]:
    """Combine the columns `marginals`. Also return the input indices of the rows dropped as outliers in any column."""
    rows = marginals[0].column.in_memory_rows
    is_outlier = np.any(
        [marginal.outlier_predicate(marginal.column.values, rows.weights) for marginal in marginals], axis=0
    )
    weights = np.ones(len(is_outlier)) if rows.weights is None else rows.weights
    inclusion_mask = ~is_outlier & (weights > 0)
    points = np.array([marginal.column.values[inclusion_mask] for marginal in marginals])
    weights = weights[inclusion_mask]
    _validate_full_rank(points, names)

    rng = np.random.default_rng(SEED)
    order = np.lexsort([weights, *points])
    if rows.has_frequency_weights:  # each repetition of a row is jittered independently
        repeat_counts = np.ceil(weights[order] * min(1, _MAX_EXPANDED_ROW_COUNT / weights.sum())).astype(int)
        weights[order] /= repeat_counts
        order = np.repeat(order, repeat_counts)
    order = rng.permutation(order)
    points, weights = points[:, order], weights[order]
    for values, marginal in zip(points, marginals, strict=True):
        _jitter_ties(values, marginal, rng)

    if not rows.has_frequency_weights:
        weights = scale_to_effective_sample_size(weights)
    # Entire rows are duplicated only if every column shows duplication.
    duplication_factor = min(marginal.screening.duplication_factor for marginal in marginals)
    sample = MultivariateSample(np.ascontiguousarray(points), weights / duplication_factor)
    d = len(marginals)
    if sample.effective_sample_size < d + 2:
        raise InputError(
            t"{Argument('x')} has an effective sample size of {sample.effective_sample_size:.3g}, "
            t"but a density in {d} dimensions needs at least {d + 2}"
        )
    return sample, rows.get_input_indices(is_outlier)


def _validate_full_rank(points: Floats, names: Sequence[str]) -> None:
    """Raise if `points` has too few rows, a constant column or collinear columns."""
    d, n = points.shape
    if n < d + 2:
        raise InputError(t"{Argument('x')} has {n} rows, but a density in {d} dimensions needs at least {d + 2}")
    standardized = points - np.median(points, axis=1, keepdims=True)
    scales = np.abs(standardized).max(axis=1)
    if not scales.all():
        raise ValueError(
            f"column {names[int(np.argmin(scales))]} of x is constant, so there is no joint density; drop it"
        )
    standardized /= scales[:, None]
    standardized -= standardized.mean(axis=1, keepdims=True)
    standardized /= np.linalg.norm(standardized, axis=1, keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eigh(standardized @ standardized.T)
    if eigenvalues[0] < ROUNDING_TOLERANCE:
        collinear_indices = np.flatnonzero(np.abs(eigenvectors[:, 0]) > _MIN_COLLINEAR_LOADING)
        collinear_names = ", ".join(names[j] for j in collinear_indices.tolist())
        raise ValueError(
            f"columns {collinear_names} of x lie on a line or plane, so there is no joint density; drop one of them"
        )


def _jitter_ties(values: Floats, marginal: BinnedSample, rng: np.random.Generator) -> None:
    """Jitter `values` in place: uniformly over the rounding interval, or over a narrow interval around an atom."""
    screening = marginal.screening
    table, atoms = screening.continuous_part, screening.atoms
    widths = np.zeros(len(values))
    if screening.is_rounded:
        widths = (table.high - table.low)[np.minimum(np.searchsorted(table.high, values), len(table) - 1)]
        widths = np.maximum(widths, screening.resolution) if screening.resolution else widths
    if period := screening.heaping_period:
        is_on_heap = np.abs(values / period - np.round(values / period)) < LOOSE_TOLERANCE
        widths = np.where(is_on_heap, np.maximum(widths, period / 2), widths)
    if len(atoms):
        central_range = np.ptp(table.compute_quantiles([0.02, 0.98])) if len(table) else np.ptp(atoms.low)
        widths = np.where(np.isin(values, atoms.low), np.maximum(widths, _ATOM_WIDTH_FRACTION * central_range), widths)
    low, high = marginal.column.support
    starts, stops = np.maximum(values - widths / 2, low), np.minimum(values + widths / 2, high)
    values[:] = starts + (stops - starts) * rng.random(len(values))
