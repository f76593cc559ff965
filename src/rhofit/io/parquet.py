"""Reading named columns from Parquet files, either into memory or as a stream of batches."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rhofit.data import containers
from rhofit.data.streaming.partitions import LocalPartitions
from rhofit.io import request as request_module
from rhofit.io.request import ColumnRole, Table, TableRequest, format_omitted_row_notes
from rhofit.io.values import ColumnReader, find_missing_cells, find_missing_labels, is_label_column, normalize_labels
from rhofit.utils import limits

_BATCH_ROW_COUNT = 2**21
_TYPE_SAMPLE_SIZE = 1000  # the number of cells from which the type of a string column is inferred; set by hand


def read_parquet(paths: list[str], piped_file: IO[bytes] | None, request: TableRequest) -> Table:
    """Return the columns that `request` specifies from the concatenation of `paths`, or from `piped_file` if given."""
    if request.sheet is not None:
        raise ValueError(f"--sheet is for workbooks, and {paths[0]} is a Parquet file")
    sources: list[Any] = [piped_file] if piped_file else paths
    footers = [_read_footer(source, path) for source, path in zip(sources, paths, strict=True)]
    schema = footers[0].schema.to_arrow_schema()
    limits.validate_limit("columns in a file", len(schema))
    selected_columns = request.resolve_indices(schema.names, lambda index: _is_value_type(schema.types[index]))
    names = [schema.names[index] for index, _ in selected_columns]
    row_count = sum(footer.num_rows for footer in footers)
    has_only_value_types = True
    for path, footer in zip(paths, footers, strict=True):
        file_schema = footer.schema.to_arrow_schema()
        _validate_schema(file_schema, schema, names, path)
        has_only_value_types &= all(_is_value_type(file_schema.field(name).type) for name in names)

    can_stream = request.allows_streaming and has_only_value_types and not piped_file
    if can_stream and row_count > request_module.MIN_STREAMED_ROW_COUNT:
        partitions = [
            (path, footer, row_groups)
            for path, footer in zip(paths, footers, strict=True)
            for row_groups in _partition_row_groups(footer)
        ]
        columns = [
            LocalPartitions(name, [partial(_read_batches, *partition, name) for partition in partitions], row_count)
            for name in names
        ]
        return Table(columns, np.asarray, lambda indices: np.add(indices, 1), [])

    limits.validate_limit("cells in memory", row_count * len(names))
    try:
        frames = [pl.DataFrame(pq.ParquetFile(source).read(list(dict.fromkeys(names)))) for source in sources]
        frame = pl.concat(frames, how="vertical_relaxed")
    except (pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{paths[0]} cannot be read: {error}") from None
    roles = [role for _, role in selected_columns]
    return _build_table([(frame[name], role) for name, role in zip(names, roles, strict=True)], paths[0], request)


def _validate_schema(schema: Any, first_schema: Any, names: list[str], path: str) -> None:
    """Raise ValueError unless each of `names` is one flat column of `schema` that is compatible with `first_schema`."""
    if missing_names := [name for name in names if schema.get_field_index(name) < 0]:
        raise ValueError(f"{path} must have exactly one column named {missing_names[0]!r}")
    for name in names:
        column_type, first_type = schema.field(name).type, first_schema.field(name).type
        if pa.types.is_nested(column_type) or pa.types.is_temporal(column_type) != pa.types.is_temporal(first_type):
            message = f"column {name!r} of {path} has type {column_type}, which cannot be read"
            raise ValueError(message if column_type == first_type else f"{message} together with type {first_type}")


def _build_table(columns: list[tuple[pl.Series, ColumnRole]], path: str, request: TableRequest) -> Table:
    """Parse the in-memory `columns`, omitting every row that has a missing cell in any of them."""
    is_incomplete = np.zeros(len(columns[0][0]), dtype=bool)
    converted_columns = []
    for request_index, (column, role) in enumerate(columns):
        is_implicit = request_index >= len(request.requested_columns)
        if is_implicit and column.null_count() == len(column):
            continue
        column, is_label = _convert_column(column, role)
        if column.dtype != pl.String:
            is_incomplete |= column.is_null().to_numpy()
        else:
            is_incomplete |= (find_missing_labels(column) if is_label else find_missing_cells(column)).to_numpy()
        converted_columns.append((column, is_label))
    complete_indices = np.flatnonzero(~is_incomplete)
    if not len(complete_indices):
        raise ValueError(f"{path} has no row with a value in every column that is used")
    notes = format_omitted_row_notes(len(is_incomplete) - len(complete_indices))
    parsed_columns = []
    for column, is_label in converted_columns:
        column = column[complete_indices] if is_incomplete.any() else column
        if column.dtype == pl.String and not is_label:
            reader = ColumnReader(
                column.name, request.conventions, has_decimal_commas=False, store_array=lambda values: lambda: values
            )
            reader.add_chunk(column, complete_indices + 1)
            column = pl.Series(column.name, reader.get_chunks()[0]())
        parsed_columns.append(normalize_labels(column, notes) if is_label else column)
    return Table(parsed_columns, complete_indices.__getitem__, lambda indices: complete_indices[indices] + 1, notes)


def _convert_column(column: pl.Series, role: ColumnRole) -> tuple[pl.Series, bool]:
    """Return `column` with NaN as null and with any text as stripped strings, and whether it contains labels."""
    if column.dtype.is_float() or column.dtype.is_decimal():
        column = column.cast(pl.Float64).fill_nan(None)
    is_label = role == "labels" or column.dtype in (pl.Categorical, pl.Enum)
    if is_label or not (column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean):
        column = column.cast(pl.String).str.strip_chars()
        sample = column.head(_TYPE_SAMPLE_SIZE)
        sample = sample.filter(~find_missing_cells(sample)) if role == "response" else sample.drop_nulls()
        is_label = (role == "either" and is_label) or is_label_column(role, sample.to_list())
    return column, is_label


def _read_footer(source: Any, path: str) -> Any:
    try:
        return pq.read_metadata(source)
    except pa.ArrowException as error:
        raise ValueError(f"{path} is not a complete Parquet file: {error}") from None


def _is_value_type(arrow_type: Any) -> bool:
    """Return whether `arrow_type` is numeric or temporal, other than a time of day."""
    predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal
    return any(predicate(arrow_type) for predicate in predicates) and not pa.types.is_time(arrow_type)


def _partition_row_groups(footer: Any) -> list[list[int]]:
    """Return lists of consecutive row group indices that each fill about one batch, since a batch has an overhead."""
    row_counts = np.array([footer.row_group(k).num_rows for k in range(footer.num_row_groups)], dtype=np.int64)
    starts = np.flatnonzero(np.diff((np.cumsum(row_counts) - row_counts) // (_BATCH_ROW_COUNT * 3 // 4))) + 1
    return [indices.tolist() for indices in np.split(np.arange(len(row_counts)), starts) if len(indices)]


def _read_batches(path: str, footer: Any, row_groups: list[int], name: str) -> Iterator[Any]:
    """Yield the batches of column `name` in `row_groups`, as arrays, or as Polars series if it has a time zone."""
    # With a buffer, a row group of any size is read one page at a time. With a small buffer, pages are not copied.
    with pq.ParquetFile(path, metadata=footer, buffer_size=2**14, pre_buffer=False) as file:
        for batch in file.iter_batches(_BATCH_ROW_COUNT, row_groups, [name], use_threads=False):
            column = pl.Series(batch.column(0))  # Arrow's conversion to NumPy would import pandas
            column = column.cast(pl.Float64) if column.dtype.is_decimal() else column
            yield column if containers.get_time_zone(column) else column.to_numpy()
