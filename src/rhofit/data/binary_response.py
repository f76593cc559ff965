"""Recognition of a binary response: the numbers 0 and 1, booleans, or two labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import narwhals as nw

from rhofit.data.arrays import convert_to_array
from rhofit.data.encoding import CategoricalColumn, factorize_column
from rhofit.utils.arrays import Floats, Mask

_NEGATIVE_LABELS = {"no", "n", "false", "f", "failure", "fail", "failed", "0", "negative", "neg", "absent", "off"}
_POSITIVE_LABELS = {"yes", "y", "true", "t", "success", "pass", "passed", "1", "positive", "pos", "present", "on"}
_PREFIX_LENGTH = 64  # most numeric responses are rejected by this many values, without a pass over all rows
_CHUNK_SIZE = 2**16  # values examined at once, which bounds the temporary memory


@dataclass(frozen=True)
class BinaryResponse:
    """A response coded as 0 and 1."""

    values: Floats  # NaN where the response is missing
    labels: tuple[str, str] | None  # those coded 0 and 1; None for numbers and booleans


def encode_binary_response(y: Any) -> BinaryResponse | None:
    """Return `y` coded as 0 and 1 if it holds booleans, both of the numbers 0 and 1, or two labels; otherwise None.

    Raise `TypeError` if `y` holds text with any other number of labels. Other invalid input is left to the caller.
    """
    column = y if isinstance(y, np.ndarray | list | tuple) else _wrap_column(y)
    try:
        array, null_mask, _ = convert_to_array(y, "y")
    except TypeError:
        items = _list_items(column)
        if not any(isinstance(item, str | bytes) for item in items):
            return None
        return _encode_labels(factorize_column(items))
    except ValueError:
        return None
    is_categorical = isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum)
    if is_categorical and len((categories := factorize_column(_list_items(column))).levels) == 2:
        return _encode_labels(categories)
    return _encode_numbers(array, null_mask)


def _wrap_column(y: Any) -> Any:
    """Return a series or a one-column data frame as a Narwhals series, and any other `y` unchanged."""
    wrapped = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame) and len(wrapped.columns) == 1:
        return wrapped.get_column(wrapped.columns[0])
    return wrapped if isinstance(wrapped, nw.Series) else y


def _list_items(column: Any) -> list[Any]:
    """Return the items of `column`, with None for nulls, or an empty list if it is not one column."""
    if isinstance(column, nw.Series):
        return [None if is_null else item for item, is_null in zip(column.to_list(), column.is_null(), strict=True)]
    items = column if isinstance(column, np.ndarray) else np.asarray(column, dtype=object)
    return items.ravel().tolist() if items.ndim and items.size == len(items) else []


def _encode_numbers(array: NDArray[Any], null_mask: Mask | None) -> BinaryResponse | None:
    if array.dtype.kind not in "biuf" or not array.size or array.size != len(array):
        return None
    has_zero = has_one = False
    bounds = [0, *range(_PREFIX_LENGTH, len(array), _CHUNK_SIZE), len(array)]
    for row_slice in map(slice, bounds[:-1], bounds[1:], strict=True):
        values = _convert_rows(array, null_mask, row_slice)
        is_zero, is_one = values == 0, values == 1
        if not np.all(is_zero | is_one | np.isnan(values)):
            return None
        has_zero, has_one = has_zero or bool(is_zero.any()), has_one or bool(is_one.any())
    is_binary = array.dtype.kind == "b" or (has_zero and has_one)
    return BinaryResponse(_convert_rows(array, null_mask, slice(None)), None) if is_binary else None


def _convert_rows(array: NDArray[Any], null_mask: Mask | None, row_slice: slice) -> Floats:
    """Return a floating-point copy of `array[row_slice]`, with NaN for nulls."""
    values = array[row_slice].astype(float).ravel()
    if null_mask is not None:
        values[null_mask[row_slice].ravel()] = np.nan
    return values


def _encode_labels(column: CategoricalColumn) -> BinaryResponse:
    """Code an affirmative label as 1, or else the rarer label, or else the later one in sort order."""
    if len(column.levels) != 2:
        examples = ", ".join(map(repr, column.levels[:3])) + (", ..." if len(column.levels) > 3 else "")
        raise TypeError(
            f"y must hold real numbers or exactly 2 labels; found text with {len(column.levels):,} ({examples}). "
            "Convert it first"
        )
    first, second = (level.strip().casefold() for level in column.levels)
    if first in _NEGATIVE_LABELS and second in _POSITIVE_LABELS:
        success_code = 1
    elif first in _POSITIVE_LABELS and second in _NEGATIVE_LABELS:
        success_code = 0
    else:
        success_code = int(np.count_nonzero(column.codes == 1) <= np.count_nonzero(column.codes == 0))
    values = np.where(column.codes < 0, np.nan, column.codes == success_code)
    return BinaryResponse(values, (column.levels[1 - success_code], column.levels[success_code]))
