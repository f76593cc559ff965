"""Recognition of other libraries' arrays, columns and tables.

An object cannot be an instance of a class whose module is not loaded, so no check here imports a library.
"""

import sys
from collections.abc import Sequence, Sized
from datetime import tzinfo
from typing import Any, Protocol
from zoneinfo import ZoneInfo

lazy import pyarrow as pa
lazy from dask import array as dask_array
lazy from dask import dataframe as dask_dataframe
lazy from scipy import sparse

from rhofit.utils.arrays import Mask
from rhofit.utils.protocols import has_protocol_members


class Table(Protocol):
    columns: Sequence[Any]


class NamedColumn(Protocol):
    name: Any


class ShapedArray(Protocol):
    shape: tuple[int, ...]


class _TypedArray(Protocol):
    dtype: Any


class _TzDtype(Protocol):
    """A datetime type of pandas or Arrow."""

    tz: tzinfo | str | None


class _TimeZoneDtype(Protocol):
    """A datetime type of Polars or Narwhals."""

    time_zone: tzinfo | str | None


class _Filterable(Protocol):
    def filter(self, mask: Mask, /) -> Any: ...


class _PandasLike(Protocol):
    iloc: Any


def is_arrow_array(data: object) -> bool:
    """Return whether `data` is an Arrow array that is not chunked."""
    return "pyarrow" in sys.modules and isinstance(data, pa.Array)


def is_sparse_matrix(data: object) -> bool:
    return "scipy.sparse" in sys.modules and sparse.issparse(data)


def is_dask_array(data: object) -> bool:
    return "dask.array" in sys.modules and isinstance(data, dask_array.Array)


def is_dask_series(data: object) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(data, dask_dataframe.Series)


def is_dask_collection(data: object) -> bool:
    """Return whether `data` is a Dask array, series or data frame."""
    is_frame = "dask.dataframe" in sys.modules and isinstance(data, dask_dataframe.DataFrame)
    return is_frame or is_dask_series(data) or is_dask_array(data)


def has_rows(data: object) -> bool:
    """Return whether `data` has a length. A zero-dimensional array has none, although it is `Sized`."""
    return isinstance(data, Sized) and not (has_protocol_members(data, ShapedArray) and data.shape == ())


def get_column_name(column: object) -> object:
    """Return the name of a column or of a one-column table, or None."""
    if has_protocol_members(column, Table) and len(column.columns) == 1:
        return column.columns[0]
    return column.name if has_protocol_members(column, NamedColumn) else None


def get_time_zone(column: Any) -> tzinfo | None:
    """Return the time zone in the data type of `column`, or None."""
    is_arrow = "pyarrow" in sys.modules and isinstance(column, pa.Array | pa.ChunkedArray)
    dtype = column.type if is_arrow else column.dtype if has_protocol_members(column, _TypedArray) else None
    zone = (
        dtype.tz
        if has_protocol_members(dtype, _TzDtype)
        else dtype.time_zone
        if has_protocol_members(dtype, _TimeZoneDtype)
        else None
    )
    return ZoneInfo(zone) if isinstance(zone, str) else zone


def filter_rows(table: Any, mask: Mask) -> Any:
    """Return the rows of `table` where `mask` is true, in a container of the same type."""
    if has_protocol_members(table, _PandasLike) or not has_protocol_members(table, _Filterable):
        # pandas' `filter` selects labels.
        return table[mask]  # type: ignore[index]
    return table.filter(mask)
