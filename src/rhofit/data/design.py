"""The design matrix of a regression, with robustly standardized columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rhofit.data.encoding import ColumnBlock, Encoding
from rhofit.data.response import Response, ResponseValidator
from rhofit.data.validation import NanPolicy, validate_rows
from rhofit.numerics.column_products import compute_squared_norms
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.compiled import compile_kernel
from rhofit.utils.epsilons import TIGHT_TOLERANCE
from rhofit.utils.seed import SEED
from rhofit.utils.threads import map_in_threads, split_evenly

_SUBSAMPLE_SIZE = 4000  # rows for the scale estimates and the wide searches; set by hand
_SUBSAMPLING_THRESHOLD = 1.5 * _SUBSAMPLE_SIZE  # with more rows than this, a subsample is drawn; set by hand
_MIN_SINGLETON_CHECK_ROW_COUNT = 5  # with fewer rows, an indicator of a single row is usable; set by hand
# A table's only column is kept within these limits, and is otherwise selected or shrunk like any other. Set by hand.
_MIN_ROWS_PER_KEPT_COLUMN, _MAX_KEPT_COLUMN_COUNT = 3, 200
_NORMAL_MAD = 0.6745  # the 0.75 quantile of the standard normal
_MAX_STANDARDIZED_VALUE = 1e60
_BLOCK_SIZE = 2**18  # matrix elements processed at once, which bounds the temporary memory


@dataclass(frozen=True)
class Design:
    """The transposed design matrix and the response. `columns[0]` is the constant, and `columns[j + 1]` is column j."""

    columns: Floats  # shape (1 + p, n): (X − centers) / scales
    centers: Floats
    scales: Floats
    is_usable: Mask  # not constant, not a duplicate of an earlier column, and not a row identifier
    is_nonbinary: Mask  # usable and with more than two values, so that it can give a row high leverage
    forced_columns: tuple[int, ...]  # included in every fit
    response: Response
    subsample_indices: Indices | None  # representative rows, or None if n is small
    factor_groups: tuple[Indices, ...] = ()  # the usable indicators of each categorical column that has any

    @classmethod
    def from_input(
        cls,
        X: Any,
        y: Any,
        exposure: Any,
        weights: Any,
        validate: ResponseValidator | None,
        keep: Any,
        intercept: bool,
        nan_policy: NanPolicy,
        reference_levels: Mapping[Any, Any] | None = None,
    ) -> tuple[Design, Encoding]:
        """Validate and encode the arguments of `regress`. Return the design and the encoding for new rows."""
        encoding, blocks = Encoding.from_table(X, reference_levels)
        missing_markers = _mark_missing_rows(blocks, encoding, nan_policy)
        response = Response.from_input("X", missing_markers, y, exposure, weights, validate, nan_policy)
        n, p = len(response.y), len(encoding.names)
        columns = np.empty((1 + p, n))
        columns[0] = 1
        start = 1
        for block in blocks:
            _copy_rows(block, response.input_indices, columns[start : start + len(block)])
            start += len(block)

        projection = np.random.default_rng(SEED).normal(size=n)
        minima, maxima, minimum_counts, maximum_counts, fingerprints = _scan_columns(columns, projection, intercept)
        is_varying = minima < maxima
        is_nonbinary = (minimum_counts + maximum_counts < n) & is_varying
        minority_counts = np.minimum(minimum_counts, maximum_counts)
        factor_columns = _list_factor_columns(encoding)
        # An indicator may equal another column, and is still needed to span its factor.
        is_single = np.ones(1 + p, dtype=bool)
        is_single[1:] = np.bincount(encoding.source_indices)[encoding.source_indices] == 1
        is_duplicate = _find_duplicate_columns(columns, fingerprints, np.flatnonzero(is_single)[1:])
        is_usable = (is_varying if intercept else (minima != 0) | (maxima != 0)) & ~is_duplicate
        is_singleton = ~is_nonbinary & (minority_counts <= 1)
        if n >= _MIN_SINGLETON_CHECK_ROW_COUNT and not response.has_exposure and len(encoding.source_names) > 1:
            is_usable &= ~_find_row_identifiers(is_singleton, factor_columns)
        is_usable[0] = intercept
        keep_indices = [1 + j for j in encoding.resolve_indices(keep)]
        is_usable[keep_indices] |= (is_varying & is_singleton)[keep_indices]

        subsample = _select_subsample(columns, response, maxima - minima) if n > _SUBSAMPLING_THRESHOLD else None
        centers, scales = _standardize_columns(columns, subsample, is_nonbinary, intercept, np.maximum(maxima, -minima))
        forced_columns = tuple(j for j in [0, *keep_indices] if is_usable[j])
        # A row with an exposure holds many observations, so such a table may be saturated.
        if keep_indices and len(forced_columns) >= response.weights.sum() + response.has_exposure:
            intercept_note = " with the intercept" if intercept else ""
            raise ValueError(
                f"keep selects {len(keep_indices):,} columns ({len(forced_columns):,} parameters{intercept_note}), "
                f"but the parameter count must be less than the effective sample size, {response.weights.sum():,.0f}"
            )
        is_only_column_kept = keep is None and len(encoding.source_names) == 1
        max_column_count = min((response.weights.sum() - 1) / _MIN_ROWS_PER_KEPT_COLUMN, _MAX_KEPT_COLUMN_COUNT)
        if is_only_column_kept and np.count_nonzero(is_usable[1:]) <= max_column_count:
            forced_columns = tuple(np.flatnonzero(is_usable).tolist())
        is_nonbinary &= is_usable
        groups = tuple(group[is_usable[group]] for group in factor_columns if is_usable[group].any())
        design = cls(columns, centers, scales, is_usable, is_nonbinary, forced_columns, response, subsample, groups)
        return design, encoding

    def take_subsample(self) -> Design:
        """Return the design of the rows in `subsample_indices`, or `self` if that is None."""
        if self.subsample_indices is None:
            return self
        columns = np.ascontiguousarray(self.columns[:, self.subsample_indices])
        return replace(
            self, columns=columns, response=self.response.take_subsample(self.subsample_indices), subsample_indices=None
        )

    @cached_property
    def squared_row_norms(self) -> Floats:
        """The squared Euclidean norm of each row over the nonbinary columns."""
        return compute_squared_norms(self.columns, np.flatnonzero(self.is_nonbinary))

    @cached_property
    def free_columns(self) -> Indices:
        """The usable columns that are not forced, from which a search selects."""
        return np.setdiff1d(np.flatnonzero(self.is_usable), self.forced_columns)


def _list_factor_columns(encoding: Encoding) -> list[Indices]:
    """Return the design column indices of each categorical column's indicators."""
    indices = (index for index, name in enumerate(encoding.source_names) if name in encoding.levels)
    return [1 + np.flatnonzero(encoding.source_indices == index) for index in indices]


def _find_row_identifiers(is_singleton: Mask, factor_columns: list[Indices]) -> Mask:
    """Return a mask of the indicators of a single row, except in a factor that also has an indicator of several."""
    is_identifier = is_singleton.copy()
    for group in factor_columns:
        is_identifier[group] = is_singleton[group].all()
    return is_identifier


def _mark_missing_rows(blocks: list[ColumnBlock], encoding: Encoding, nan_policy: NanPolicy) -> Floats:
    """Validate `blocks`, and return NaN for each row with a missing value and 0 for the others."""
    if len(lengths := {block.shape[1] for block in blocks}) > 1:
        raise ValueError(f"the columns of X must have equal lengths; found {min(lengths)} and {max(lengths)} rows")
    markers = np.zeros(blocks[0].shape[1])
    start = 0
    for block in blocks:
        with np.errstate(all="ignore"):
            nonfinite_columns = np.flatnonzero(~np.isfinite(block.sum(axis=1))) if block.dtype.kind == "f" else ()
        for j in nonfinite_columns:
            name = f"X, in column {encoding.names[start + j]!r},"
            is_missing = np.isnan(block[j])
            validate_rows(np.isinf(block[j]), name, "infinite values", "remove them or set them to NaN")
            validate_rows(is_missing & (nan_policy == "raise"), name, "NaN", "pass nan_policy='omit' to drop them")
            markers[is_missing] = np.nan
        start += len(block)
    return markers


def _copy_rows(block: ColumnBlock, row_indices: Indices | None, out: Floats) -> None:
    step = max(_BLOCK_SIZE // 8 // max(len(block), 1), 64)  # a transposing copy is fast only within the CPU cache

    def copy_slice(row_slice: slice) -> None:
        for start in range(row_slice.start, row_slice.stop, step):
            rows = slice(start, min(start + step, row_slice.stop))
            out[:, rows] = block[:, rows if row_indices is None else row_indices[rows]]

    map_in_threads(copy_slice, split_evenly(out.shape[1], 2 if out.size > 2 * _BLOCK_SIZE else 1))


@compile_kernel
def _scan_columns(
    columns: Floats, projection: Floats, has_intercept: bool
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return each column's minimum, maximum, row counts at the minimum and at the maximum, and fingerprint.

    The fingerprint is a random `projection` that is invariant to the column's scale and, with `has_intercept`, offset.
    """
    statistics = np.empty((5, len(columns)))
    projection_sum = projection.sum()
    for j in range(len(columns)):
        column = columns[j]
        low, high = column[0], column[0]
        for i in range(len(column)):
            low = column[i] if column[i] < low else low
            high = column[i] if column[i] > high else high
        origin = low if has_intercept else 0.0
        low_count, high_count, fingerprint = 0.0, 0.0, 0.0
        inverse_scale = 1 / (high - low if has_intercept else max(high, -low))
        for i in range(len(column)):
            low_count += column[i] == low
            high_count += column[i] == high
            fingerprint += (column[i] - origin) * inverse_scale * projection[i]
        statistics[0, j], statistics[1, j], statistics[2, j], statistics[3, j] = low, high, low_count, high_count
        statistics[4, j] = abs(fingerprint - projection_sum / 2) if has_intercept else abs(fingerprint)
    return statistics[0], statistics[1], statistics[2], statistics[3], statistics[4]


def _find_duplicate_columns(columns: Floats, fingerprints: Floats, column_indices: Indices) -> Mask:
    """Return a mask of the columns in `column_indices` that equal an earlier one up to a change of units."""
    order = column_indices[np.argsort(fingerprints[column_indices], kind="stable")]
    is_duplicate = np.zeros(len(columns), dtype=bool)
    collisions = np.flatnonzero(np.diff(fingerprints[order]) < TIGHT_TOLERANCE)
    for group in np.split(collisions, np.flatnonzero(np.diff(collisions) > 1) + 1) if len(collisions) else ():
        first, *others = np.sort(order[group[0] : group[-1] + 2])
        # One outlier can dominate a fingerprint and mask all other differences, so the ranks are compared too.
        is_duplicate[others] = [_is_monotone_in(columns[first], columns[other]) for other in others]
    return is_duplicate


def _is_monotone_in(reference: Floats, values: Floats) -> bool:
    steps = np.diff(values[np.argsort(reference)])
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def _select_subsample(columns: Floats, response: Response, ranges: Floats) -> Indices:
    """Return a systematic sample of the rows sorted by `y`, which is invariant to the input order and the units."""
    y = response.y
    order = np.argsort(y)
    ranks = ((np.arange(_SUBSAMPLE_SIZE) + 0.5) * (len(y) / _SUBSAMPLE_SIZE)).astype(np.intp)
    is_increase = np.diff(y[order]) > 0
    if is_increase.all():
        return order[ranks]
    # Ties are broken by a random projection of the rows. Two single-key sorts are several times faster than lexsort.
    rng = np.random.default_rng(SEED)
    projected = (rng.normal(size=len(columns)) / np.where(ranges > 0, ranges, np.inf)) @ columns
    for values, is_given in ((response.exposure, response.has_exposure), (response.weights, response.has_weights)):
        if is_given:
            projected += rng.normal() / values.max() * values
    projection_order = np.argsort(projected[order])
    keys = np.sort(np.append(0, np.cumsum(is_increase))[projection_order] * len(y) + np.arange(len(y)))
    return order[projection_order[keys[ranks] % len(y)]]


def _standardize_columns(
    columns: Floats, subsample_indices: Indices | None, is_nonbinary: Mask, has_intercept: bool, max_magnitudes: Floats
) -> tuple[Floats, Floats]:
    """Standardize `columns` in place by the median and the normalized MAD, and return the centers and scales.

    Columns are centered only with `has_intercept`. An indicator column keeps a step of 1. `max_magnitudes` holds the
    largest absolute value of each column.
    """
    centers, scales = np.zeros(len(columns)), np.ones(len(columns))
    step = max(_BLOCK_SIZE // columns.shape[1], 1)
    row_indices = None if subsample_indices is None else np.sort(subsample_indices)  # sequential memory access
    for start in range(1, len(columns), step):
        column_slice = slice(start, start + step)
        block = columns[column_slice]
        values = np.sort(block if row_indices is None else block.take(row_indices, axis=1), axis=1)
        n = values.shape[1]
        centers[column_slice] = (values[:, (n - 1) // 2] / 2 + values[:, n // 2] / 2) * has_intercept
        values -= centers[column_slice, None]
        np.abs(values, out=values).sort(axis=1)
        block -= centers[column_slice, None]
        # The MAD omits the values that equal the center, which may be the majority.
        tie_counts = np.count_nonzero(values == 0, axis=1)
        block_scales = values[np.arange(len(values)), np.minimum((n + tie_counts) // 2, n - 1)] / _NORMAL_MAD
        uses_range = (block_scales == 0) | ~is_nonbinary[column_slice]
        range_factors = 1 + (tie_counts[uses_range] == 0) * has_intercept  # 2 if the center is between the two values
        block_scales[uses_range] = np.abs(block[uses_range]).max(axis=1) * range_factors
        scales[column_slice] = np.where(block_scales > 0, block_scales, 1)
        block /= scales[column_slice, None]
        if not np.all(max_magnitudes[column_slice] / scales[column_slice] < _MAX_STANDARDIZED_VALUE / 2):
            block.clip(-_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE, out=block)
    return centers, scales
