"""Reading named columns from delimited text (CSV and its variants), one block at a time."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rhofit.data.streaming.partitions import LocalPartitions
from rhofit.io import request as request_module
from rhofit.io.chunks import ChunkStore, ColumnChunk, concatenate_chunks, gather_integers
from rhofit.io.layout import Layout, find_layout, format_column_names
from rhofit.io.request import Table, TableRequest, format_omitted_row_notes
from rhofit.io.text import TextSource
from rhofit.io.values import (
    ColumnReader,
    find_missing_cells,
    find_missing_labels,
    is_label_column,
    is_missing_cell,
    is_text,
    normalize_labels,
)
from rhofit.utils import limits

_TOTAL_LABEL_PATTERN = (
    r"(?i)^\s*((grand|sub)[\s-]*)?(totals?|totale|totaal|sum|summe|somme|gesamt|average|mean)\s*(\(.*\))?\s*:?\s*$"
)
_DECIMAL_COMMA_PATTERN = re.compile(r"-?(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{1,3}(\.\d{3})+,\d+)")

# All set by hand.
_TYPE_SAMPLE_SIZE = 60  # the number of cells from which the type of a column is inferred
# A text column is a row identifier if its distinct values exceed both this fraction of the rows and this count.
_IDENTIFIER_DISTINCT_FRACTION = 0.9
_IDENTIFIER_DISTINCT_COUNT = 8


def read_delimited(source: TextSource, path: str, request: TableRequest, stack: ExitStack) -> Table:
    """Return the columns of `source` that `request` specifies. They are readable until `stack` is closed."""
    first_block = next(source.blocks)
    if not re.search(r"[^\s,;]", first_block):
        raise ValueError(f"{path} is empty")
    try:
        layout = find_layout(first_block, request.requested_names, source.separator)
        limits.validate_limit("columns in a file", len(layout.names))
        first_data_block = "".join(first_block.split("\n", layout.header_line_count)[layout.header_line_count :])
        notes = list(source.notes)
        blocks = _merge_blocks(itertools.chain([first_data_block], source.blocks), len(layout.names))
        frames = _parse_blocks(blocks, layout, notes)
        return _build_table(frames, source.get_read_fraction, layout, path, request, ChunkStore(stack), notes)
    except (csv.Error, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{path} is not a well-formed table; check for an unclosed quotation mark") from error


def _merge_blocks(blocks: Iterator[str], column_count: int) -> Iterator[str]:
    """Join consecutive `blocks` of a wide table, because each column of each block has a fixed overhead."""
    while batch := list(itertools.islice(blocks, min(1 + column_count // 200, 16))):
        yield "".join(batch)


def _parse_blocks(blocks: Iterator[str], layout: Layout, notes: list[str]) -> Iterator[pl.DataFrame]:
    """Yield a frame for each block, with string columns "0", "1", … and the one-based row number in column "line".

    Empty rows are dropped. So is a final row of totals, which is recorded in `notes`.
    """
    line_number = layout.header_line_count + 1
    names = [str(i) for i in range(len(layout.names) + 1)]  # the extra column detects rows with too many cells
    for block, next_block in itertools.pairwise(itertools.chain(blocks, [None])):
        assert block is not None
        if '"' in block:
            block = re.sub(f'(?<={re.escape(layout.separator)}) +(?=")', "", block)
        csv_bytes = (layout.separator.join(names) + "\n" + block).encode()
        frame = pl.read_csv(csv_bytes, separator=layout.separator, infer_schema=False, truncate_ragged_lines=True)
        frame = frame.with_columns(line=pl.int_range(line_number, line_number + frame.height))
        line_number += frame.height
        overlong_lines = frame["line"].filter(frame[names[-1]].str.strip_chars() != "")
        if overlong_lines.len():
            raise ValueError(
                f"row {overlong_lines[0]} has more cells than the header; quote any cell that contains the separator"
            )
        possibly_empty_rows = frame.filter(frame["0"].str.strip_chars().fill_null("") == "")
        if possibly_empty_rows.height:
            is_empty = pl.concat_str(names, ignore_nulls=True).str.strip_chars() == ""
            frame = frame.filter(~pl.col("line").is_in(possibly_empty_rows.filter(is_empty)["line"].implode()))
        if next_block is None and frame.height and _has_total_row(frame):
            notes.append(f"omitted row {frame['line'][-1]}, which is labeled as a total")
            frame = frame.head(-1)
        yield frame


def _has_total_row(frame: pl.DataFrame) -> bool:
    """Return whether the last row has a label such as "Total" in a column in which no earlier row has one."""
    label_indices = pl.Series(frame.row(-1)[:-1], dtype=pl.String).str.contains(_TOTAL_LABEL_PATTERN).arg_true()
    return any(not frame[str(index)].head(-1).str.contains(_TOTAL_LABEL_PATTERN).any() for index in label_indices)


def _build_table(
    frames: Iterator[pl.DataFrame],
    get_read_fraction: Callable[[], float],
    layout: Layout,
    path: str,
    request: TableRequest,
    store: ChunkStore,
    notes: list[str],
) -> Table:
    """Parse the requested columns of `frames`, omitting every row that has a missing cell in any of them."""
    first_frame = next(frames)
    selected_columns = _select_columns(first_frame, layout, request, notes)
    has_decimal_commas = layout.separator != "," and any(
        _DECIMAL_COMMA_PATTERN.fullmatch(cell.strip()) for row in layout.sample_rows for cell in row
    )
    readers = [
        None
        if is_label
        else ColumnReader(layout.names[index], request.conventions, has_decimal_commas, store.store_array)
        for index, is_label in selected_columns
    ]
    label_chunks_by_column: list[list[pl.Series]] = [[] for _ in selected_columns]
    line_number_chunks, row_index_chunks = [], []
    row_count = complete_row_count = 0
    for frame in itertools.chain([first_frame], frames):
        frame_columns, is_incomplete = _extract_columns(frame, selected_columns)
        complete_indices = np.flatnonzero(~is_incomplete)
        if len(complete_indices):
            line_numbers = frame["line"].to_numpy()[complete_indices]
            for cells, reader, label_chunks in zip(frame_columns, readers, label_chunks_by_column, strict=True):
                cells = cells[complete_indices] if is_incomplete.any() else cells
                if reader:
                    reader.add_chunk(cells, line_numbers)
                else:
                    label_chunks.append(cells)
            line_number_chunks.append(store.store_indices(line_numbers))
            row_index_chunks.append(store.store_indices(row_count + complete_indices))
        row_count += frame.height
        complete_row_count += len(complete_indices)
        if not request.allows_streaming:
            # Extrapolate from the rows read so far, so that a file that greatly exceeds the limit is rejected early.
            cell_count = complete_row_count * len(selected_columns) / np.clip(1.2 * get_read_fraction(), 0.1, 1)
            limits.validate_limit("cells in memory", cell_count, "use fewer rows or columns")
    if not complete_row_count:
        first_name = layout.names[selected_columns[0][0]]
        description = f"column {first_name!r}" if len(selected_columns) == 1 else "every column that is used"
        raise ValueError(f"{path} has no row with a value in {description}")

    columns: list[Any] = []
    is_streamed = request.allows_streaming and complete_row_count > request_module.MIN_STREAMED_ROW_COUNT
    for (index, _), reader, label_chunks in zip(selected_columns, readers, label_chunks_by_column, strict=True):
        name = layout.names[index] or f"column {index + 1}"
        if reader is None:
            columns.append(normalize_labels(pl.concat(label_chunks).alias(name), notes))
        elif is_streamed:
            partitions = [partial(_load_partition, chunk) for chunk in reader.get_chunks()]
            columns.append(LocalPartitions(name, partitions, complete_row_count))
        else:
            columns.append(pl.Series(name, concatenate_chunks(reader.get_chunks())))
    return Table(
        columns,
        get_row_indices=partial(gather_integers, row_index_chunks),
        get_line_numbers=partial(gather_integers, line_number_chunks),
        notes=notes + format_omitted_row_notes(row_count - complete_row_count),
    )


def _extract_columns(
    frame: pl.DataFrame, selected_columns: list[tuple[int, bool]]
) -> tuple[list[pl.Series], NDArray[np.bool_]]:
    """Return the stripped cells of `selected_columns`, and the mask of the rows with a missing cell among them."""
    columns = []
    is_incomplete = np.zeros(frame.height, dtype=bool)
    for index, is_label in selected_columns:
        cells = frame[str(index)]
        if is_label or not cells.cast(pl.Float64, strict=False).is_finite().fill_null(False).all():
            cells = cells.str.strip_chars()
            is_incomplete |= (find_missing_labels(cells) if is_label else find_missing_cells(cells)).to_numpy()
        columns.append(cells)
    return columns, is_incomplete


def _select_columns(
    frame: pl.DataFrame, layout: Layout, request: TableRequest, notes: list[str]
) -> list[tuple[int, bool]]:
    """Return the index of each requested column, and whether it contains labels, as inferred from its first cells.

    A column that was not requested explicitly is omitted if it is empty or a row identifier, and listed in `notes`.
    """

    def sample_cells(index: int) -> list[str]:
        cells = frame[str(index)]
        sample = [cell for cell in cells.head(_TYPE_SAMPLE_SIZE).to_list() if cell and not is_missing_cell(cell)]
        return sample or cells.filter(~find_missing_cells(cells.str.strip_chars())).head(_TYPE_SAMPLE_SIZE).to_list()

    def is_value_column(index: int) -> bool:
        sample = sample_cells(index)
        return bool(sample) and not is_text(sample)

    max_level_count = max(_IDENTIFIER_DISTINCT_FRACTION * frame.height, _IDENTIFIER_DISTINCT_COUNT)
    selected_columns, omitted_names = [], []
    for request_index, (index, role) in enumerate(request.resolve_indices(layout.names, is_value_column)):
        sample = sample_cells(index) if role in ("either", "response") else []
        is_label = is_label_column(role, sample)
        is_implicit = request_index >= len(request.requested_columns)
        if is_implicit and (not sample or (is_label and frame[str(index)].n_unique() > max_level_count)):
            omitted_names.append(layout.names[index])
        else:
            selected_columns.append((index, is_label))
    if omitted_names:
        notes.append(f"omitted columns that are empty or row identifiers: {format_column_names(omitted_names)}")
    return selected_columns


def _load_partition(load_chunk: ColumnChunk) -> list[NDArray[Any]]:
    return [load_chunk()]
