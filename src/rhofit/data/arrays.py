"""Conversion of arrays, lists, columns and data frames to NumPy arrays without missing values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import narwhals as nw
lazy import pyarrow as pa

from rhofit.data import containers
from rhofit.data.axis import convert_time_objects
from rhofit.data.validation import (
    NanPolicy,
    flag_rows,
    validate_choice,
    validate_nonempty,
    validate_rows,
)
from rhofit.utils.arrays import Mask
from rhofit.utils.errors import Argument, InputError


def convert_to_array(data: Any, name: str) -> tuple[NDArray[Any], Mask | None, tuple[str, ...]]:
    """Convert `data`, the argument called `name`, from an array, list, column or data frame to numbers or times.

    Return the array, the mask of its null or masked elements (None if the container has none), and the column names.
    """
    names: tuple[str, ...] = ()
    null_mask = None
    if isinstance(data, np.ma.MaskedArray):
        data, null_mask = data.data, np.ma.getmaskarray(data)
    elif not isinstance(data, np.ndarray | list | tuple):
        data, null_mask, names = _convert_frame(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(t"{Argument(name)} must be a column or a table with rows of equal length") from error
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array, a list or a column; found {type(data).__name__}")
    if array.dtype.kind == "O":
        array = convert_time_objects(array)
    if array.dtype.kind == "O" and not any(isinstance(item, str | bytes) for item in array.flat):
        try:
            array = array.astype(float)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold numbers or dates: {error}") from error
    if array.dtype.kind not in "biufMm":
        contents = "complex numbers" if array.dtype.kind == "c" else "text"
        raise TypeError(f"{name} must hold real numbers or dates; found {contents}. Convert it first")
    return array, null_mask, names


def _convert_frame(data: Any) -> tuple[Any, Mask | None, tuple[str, ...]]:
    """Return the values, null mask and column names of a series or data frame. Other `data` is not converted."""
    if containers.is_arrow_array(data):  # Narwhals accepts only chunked Arrow arrays
        data = pa.chunked_array([data])
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame) and len(wrapped.columns) == 1:
        wrapped = wrapped.get_column(wrapped.columns[0])
    if isinstance(wrapped, nw.Series):
        is_null = wrapped.is_null().to_numpy()
        nonnull_values = (wrapped.drop_nulls() if is_null.any() else wrapped).to_numpy()
        values = np.zeros(len(is_null), dtype=nonnull_values.dtype) if is_null.any() else nonnull_values
        if is_null.any() and len(nonnull_values):
            values[:] = nonnull_values[0]
            values[~is_null] = nonnull_values
        return values, is_null, () if wrapped.name in (None, "") else (str(wrapped.name),)
    if isinstance(wrapped, nw.DataFrame):
        if all(dtype.is_numeric() or dtype == nw.Boolean for dtype in wrapped.schema.values()):
            wrapped = wrapped.select(nw.all().cast(nw.Float64))
            converted = map(_convert_frame, wrapped.iter_columns())
            columns = [np.where(null_mask, np.nan, column) for column, null_mask, _ in converted]  # type: ignore[arg-type]
            return np.transpose(columns), None, tuple(map(str, wrapped.columns))
        return wrapped.to_numpy(), None, tuple(map(str, wrapped.columns))
    return data, None, ()


def read_nonempty_rows(
    arguments: dict[str, Any], nan_policy: NanPolicy
) -> tuple[dict[str, NDArray[Any]], Mask | None, tuple[str, ...]]:
    """As `read_complete_rows`, but raise `InputError` if no row remains."""
    arrays, inclusion_mask, names = read_complete_rows(arguments, nan_policy)
    first_name, values = next(iter(arrays.items()))
    validate_nonempty(first_name, values.size, 0 if inclusion_mask is None else len(inclusion_mask))
    return arrays, inclusion_mask, names


def read_complete_rows(
    arguments: dict[str, Any], nan_policy: NanPolicy
) -> tuple[dict[str, NDArray[Any]], Mask | None, tuple[str, ...]]:
    """Convert the `arguments` that are not None to finite arrays of equal length, applying `nan_policy`.

    Return the arrays by name, the inclusion mask of the input rows (None for all), and the first one's column names.
    """
    validate_choice(nan_policy, ("raise", "omit"), "nan_policy")
    converted = {name: convert_to_array(data, name) for name, data in arguments.items() if data is not None}
    first_name = next(iter(arguments))
    if first_name not in converted:
        raise TypeError(f"{first_name} must be an array, a list or a column; found None")
    first_array, _, column_names = converted[first_name]
    row_count = len(first_array)
    is_dropped = None
    for name, (array, null_mask, _) in converted.items():
        if len(array) != row_count:
            raise InputError(
                t"{Argument(name)} has {len(array)} rows but {first_name} has {row_count}; they must match"
            )
        is_missing = _find_missing_rows(array, null_mask, name)
        if is_missing is not None:
            validate_rows(is_missing & (nan_policy == "raise"), name, "NaN", "pass nan_policy='omit' to drop them")
            is_dropped = is_missing if is_dropped is None else is_dropped | is_missing
    inclusion_mask = None if is_dropped is None else ~is_dropped
    arrays = {
        name: array if inclusion_mask is None else array[inclusion_mask] for name, (array, _, _) in converted.items()
    }
    return arrays, inclusion_mask, column_names


def _find_missing_rows(array: NDArray[Any], null_mask: Mask | None, name: str) -> Mask | None:
    """Return a mask of the rows with a null, NaN or NaT, or None if there are none. Raise on an infinite value."""
    is_missing = null_mask
    if array.dtype.kind in "Mm":
        is_missing = np.isnat(array) if null_mask is None else np.isnat(array) | null_mask
    elif array.dtype.kind == "f" and not np.isfinite(array).all():
        is_infinite = np.isinf(array) if null_mask is None else np.isinf(array) & ~null_mask
        validate_rows(is_infinite, name, "infinite values", "remove them or set them to NaN")
        is_missing = np.isnan(array) if null_mask is None else np.isnan(array) | null_mask
    return flag_rows(is_missing) if is_missing is not None and is_missing.any() else None
