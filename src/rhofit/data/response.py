"""A column of responses, with its exposures and weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rhofit.data.arrays import convert_to_array, read_nonempty_rows
from rhofit.data.axis import Axis
from rhofit.data.validation import NanPolicy, flatten_column, map_error_rows, parse_weights, validate_rows
from rhofit.data.weights import scale_to_effective_sample_size
from rhofit.utils.arrays import Floats, Indices, Mask

type ResponseValidator = Callable[[Floats, Floats], None]
"""Raises `BadRows` if any pair of a response and its exposure is invalid."""


def read_responses(
    predictors: dict[str, Any], y: Any, exposure: Any, weights: Any, nan_policy: NanPolicy
) -> tuple[Floats, Floats, Floats, Mask | None]:
    """Return the responses, exposures and weights of the complete rows, and their inclusion mask (None for all).

    `predictors` maps argument names to further arrays that are checked for missing values. Exposures and weights
    default to 1.
    """
    if y is None:
        raise TypeError("y must be an array, a list or a column; found None")
    if exposure is not None and np.ndim(exposure) == 0:
        exposure = np.full(len(convert_to_array(y, "y")[0]), exposure)
    arguments = predictors | {"y": y, "exposure": exposure, "weights": weights}
    arrays, inclusion_mask, _ = read_nonempty_rows(arguments, nan_policy)
    values = Axis().encode_values(flatten_column(arrays["y"], "y"), "y")
    with map_error_rows(inclusion_mask):
        exposures, row_weights = (
            parse_weights(arrays[name], name) if name in arrays else np.broadcast_to(1.0, len(values))
            for name in ("exposure", "weights")
        )
        validate_rows((exposures == 0) & (values != 0), "y", "values with no exposure", "y must be 0 at zero exposure")
    return values, exposures, row_weights, inclusion_mask


@dataclass(frozen=True)
class Response:
    """The complete rows that have a positive exposure and a positive weight."""

    y: Floats
    exposure: Floats
    weights: Floats  # they sum to the effective sample size
    has_exposure: bool
    has_weights: bool
    input_row_count: int  # includes the rows of zero weight or exposure, which are not stored
    input_indices: Indices | None  # None if all input rows are stored, in order

    @classmethod
    def from_input(
        cls,
        predictor_name: str,
        predictor: Any,
        y: Any,
        exposure: Any,
        weights: Any,
        validate: ResponseValidator | None,
        nan_policy: NanPolicy,
    ) -> Response:
        """Validate the arguments. `nan_policy` also applies to the missing values of `predictor`."""
        values, exposures, row_weights, inclusion_mask = read_responses(
            {predictor_name: predictor}, y, exposure, weights, nan_policy
        )
        if validate is not None:
            with map_error_rows(inclusion_mask):
                validate(values, exposures)
        indices = None if inclusion_mask is None else np.flatnonzero(inclusion_mask)
        response = cls(values, exposures, row_weights, exposure is not None, weights is not None, len(values), indices)
        is_used = (exposures > 0) & (row_weights > 0)
        if not is_used.any():
            raise ValueError("no row has both a positive exposure and a positive weight")
        return response._normalize_weights() if is_used.all() else response.take_subsample(np.flatnonzero(is_used))

    def take_subsample(self, rows: Indices) -> Response:
        """Return `rows`, with weights rescaled to sum to their effective sample size."""
        y = self.y[rows]
        exposure = self.exposure[rows] if self.has_exposure else np.broadcast_to(1.0, len(y))
        weights = self.weights[rows] if self.has_weights else np.broadcast_to(1.0, len(y))
        return replace(
            self, y=y, exposure=exposure, weights=weights, input_indices=self.get_input_indices(rows)
        )._normalize_weights()

    def select_rows(self, rows: slice | Indices) -> Response:
        """Return `rows` with their weights unchanged, and without input indices."""
        return replace(
            self, y=self.y[rows], exposure=self.exposure[rows], weights=self.weights[rows], input_indices=None
        )

    def get_input_indices(self, rows: Indices) -> Indices:
        return rows if self.input_indices is None else self.input_indices[rows]

    def _normalize_weights(self) -> Response:
        if not self.has_weights:
            return self
        return replace(self, weights=scale_to_effective_sample_size(self.weights))
