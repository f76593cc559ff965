"""The validated rows of a sample in memory, or of one chunk of a stream."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhofit.data.arrays import read_complete_rows
from rhofit.data.axis import Axis
from rhofit.data.validation import (
    NanPolicy,
    map_error_rows,
    parse_nonnegative,
    validate_nonempty,
    validate_positive_weight,
    validate_rows,
)
from rhofit.data.weights import compute_effective_sample_size
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.errors import Option

type RowPredicate = Callable[[Floats, Floats | None], Mask]
"""Maps the coordinates of rows, and their weights or None, to a mask."""


@dataclass(frozen=True)
class Rows:
    """Observations without missing values, in any number of dimensions."""

    values: NDArray[Any]
    weights: Floats | None = None
    has_frequency_weights: bool = False  # whether `weights` are row counts
    inclusion_mask: Mask | None = None  # over the input rows; None if all are included
    names: tuple[str, ...] = ()

    @classmethod
    def from_input(
        cls, x: Any, weights: Any = None, has_frequency_weights: bool = False, nan_policy: NanPolicy = "raise"
    ) -> Rows:
        rows = cls.from_chunk("x", x, weights, has_frequency_weights, nan_policy)
        validate_nonempty("x", rows.values.size, 0 if rows.inclusion_mask is None else rows.input_row_count)
        validate_positive_weight(
            get_weights_argument(has_frequency_weights), rows.weights is None or rows.weights.any()
        )
        return rows

    @classmethod
    def from_chunk(cls, name: str, x: Any, weights: Any, has_frequency_weights: bool, nan_policy: NanPolicy) -> Rows:
        """As `from_input` for the argument called `name`, but allow no rows, or weights that are all zero."""
        weights_name = get_weights_argument(has_frequency_weights)
        arrays, inclusion_mask, names = read_complete_rows({name: x, weights_name: weights}, nan_policy)
        with map_error_rows(inclusion_mask):
            weights = None if weights is None else parse_nonnegative(arrays[weights_name], weights_name)
            if has_frequency_weights:
                remedy = t"use {Option('weights')} for values that are not row counts"
                validate_rows(np.floor(weights) != weights, weights_name, "fractional values", remedy)
        return cls(arrays[name], weights, has_frequency_weights, inclusion_mask, names)

    @property
    def input_row_count(self) -> int:
        """The number of input rows, including those with missing values."""
        return len(self.values if self.inclusion_mask is None else self.inclusion_mask)

    @property
    def row_count(self) -> int:
        return int(self.weights.sum()) if self.has_frequency_weights and self.weights is not None else len(self.values)

    @property
    def effective_sample_size(self) -> float:
        """Kish's effective sample size for sampling weights, and otherwise `row_count`."""
        if self.has_frequency_weights or self.weights is None:
            return float(self.row_count)
        return compute_effective_sample_size(self.weights)

    @property
    def has_weights(self) -> bool:
        return self.weights is not None

    def get_input_indices(self, mask: Mask) -> Indices:
        """Return the input indices of the rows where `mask` is true."""
        return np.flatnonzero(mask) if self.inclusion_mask is None else np.flatnonzero(self.inclusion_mask)[mask]

    def find_input_indices(self, axis: Axis, predicate: RowPredicate) -> Indices:
        """Return the input indices of the rows that satisfy `predicate`, with values encoded by `axis`."""
        return self.get_input_indices(predicate(axis.encode_values(self.values.reshape(-1)), self.weights))


def get_weights_argument(has_frequency_weights: bool) -> str:
    """Return the name of the public argument that holds the weights."""
    return "frequencies" if has_frequency_weights else "weights"
