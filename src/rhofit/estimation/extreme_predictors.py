"""Where rows lie among the predictors: far from the others, at a recurring level, or at one end of a column."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from rhofit.data.design import Design
from rhofit.preprocessing.gross_errors import find_missing_value_codes, find_rows_beyond_gap
from rhofit.utils.arrays import Floats, Indices, Mask

_CONCENTRATION_SIGNIFICANCE_LEVEL = 0.001  # of the test that a column singles out the far responses; set by hand
MIN_RECURRENCE_COUNT = 3  # the rows at one value that make it an atom; set by hand


def find_isolated_rows(design: Design) -> Mask:
    """Return the rows whose predictors are so far from the others that even a power-law tail would leave a gap."""
    squared_norms = design.squared_row_norms
    if not squared_norms.any():
        return np.zeros(len(squared_norms), dtype=bool)
    typical_norm = np.median(squared_norms[squared_norms > 0])
    is_far = find_rows_beyond_gap(np.log(np.maximum(squared_norms / typical_norm, 1)))
    return is_far & ~find_rows_at_levels(design, is_far)


def _list_farthest_columns(design: Design, mask: Mask) -> Iterator[tuple[int, Indices]]:
    """Yield each column with the indices of the rows in `mask` that are farthest from the center in that column."""
    indices, columns = np.flatnonzero(mask), np.flatnonzero(design.is_nonbinary)
    if len(indices) and len(columns):
        farthest_columns = columns[np.argmax(np.abs(design.columns[np.ix_(columns, indices)]), axis=0)]
        for j in np.unique(farthest_columns):
            yield j, indices[farthest_columns == j]


def find_rows_beyond_column_gap(design: Design, mask: Mask) -> Mask:
    """Return the rows in `mask` that a gap separates from the others in their farthest column."""
    is_far = np.zeros(len(mask), dtype=bool)
    for j, indices in _list_farthest_columns(design, mask):
        is_far[indices] = (find_rows_beyond_gap(design.columns[j]) | find_rows_beyond_gap(-design.columns[j]))[indices]
    return is_far


def find_rows_at_levels(design: Design, mask: Mask) -> Mask:
    """Return the rows in `mask` whose farthest column has few values, such as doses, and a recurring one for them."""
    is_at_level = np.zeros(len(mask), dtype=bool)
    for j, indices in _list_farthest_columns(design, mask):
        column = design.columns[j]
        values, counts = np.unique(column, return_counts=True)
        if len(values) * MIN_RECURRENCE_COUNT <= len(column):
            is_code = find_missing_value_codes(column * design.scales[j] + design.centers[j])[indices]
            is_at_level[indices] = (counts[np.searchsorted(values, column[indices])] >= MIN_RECURRENCE_COUNT) & ~is_code
    return is_at_level


def find_singled_out_rows(design: Design, is_suspect: Mask, is_tested_column: Mask) -> Mask:
    """Return the suspect rows that are concentrated at one end of a tested column, and so are an effect of it.

    Gross errors fall on random rows. Then the fraction of all rows that are at least as extreme in a column as the
    j-th of k suspects is at least a Beta(j, k − j + 1) variable (the Berk–Jones test).
    """
    indices, columns = np.flatnonzero(is_suspect), np.flatnonzero(is_tested_column)
    is_singled_out = np.zeros(len(is_suspect), dtype=bool)
    if not len(indices) or not len(columns):
        return is_singled_out
    reference_rows: slice | Indices = slice(None)
    if design.subsample_indices is not None and len(indices) < math.sqrt(len(design.subsample_indices)):
        reference_rows = design.subsample_indices  # its sampling error is negligible beside that of so few suspects
    fractions: Floats = np.empty((2, len(columns), len(indices)))
    for position, j in enumerate(columns):
        reference, values = np.sort(design.columns[j, reference_rows]), design.columns[j, indices]
        counts = np.searchsorted(reference, values, "right"), len(reference) - np.searchsorted(reference, values)
        fractions[:, position] = np.maximum(counts, 1) / len(reference)
    fractions = fractions.reshape(-1, len(indices))
    while count := len(indices):
        ranks = np.unique(np.ceil(np.linspace(0.5, 1, 11) * count).astype(int))  # half of the suspects or more
        bounds = np.sort(fractions, axis=1)[:, ranks - 1]
        p_values = special.betainc(ranks, count - ranks + 1, bounds)
        best_end, best_rank = np.unravel_index(np.argmin(p_values[:, ::-1]), p_values.shape)
        if p_values.min() * len(fractions) > _CONCENTRATION_SIGNIFICANCE_LEVEL:
            break
        is_explained = fractions[best_end] <= bounds[best_end, -1 - best_rank]
        is_singled_out[indices[is_explained]] = True
        indices, fractions = indices[~is_explained], fractions[:, ~is_explained]
    return is_singled_out
