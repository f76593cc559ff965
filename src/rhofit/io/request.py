"""The columns that a command requests from a file, their lookup by name, and the table that is returned."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rhofit.data.streaming.partitions import LocalPartitions
from rhofit.io.layout import format_column_names, normalize_header
from rhofit.io.parsers import ParsingConventions
from rhofit.utils.text import format_count

type ColumnRole = Literal["values", "labels", "either", "response"]
"""How a column is parsed: as numbers or dates, as text, as whichever of those it contains, or as text only if it
has a few labels."""

MIN_STREAMED_ROW_COUNT = 2**22  # with more rows, columns are streamed if the request allows it


@dataclass(frozen=True)
class TableRequest:
    requested_columns: Sequence[tuple[str | None, ColumnRole]]  # a name of None selects the only value column
    includes_other_columns: bool = False  # whether all other columns are appended, with the role "either"
    allows_streaming: bool = False
    sheet: str | None = None
    conventions: ParsingConventions = field(default_factory=ParsingConventions)

    @property
    def requested_names(self) -> list[str]:
        return [name for name, _ in self.requested_columns if name is not None]

    def resolve_indices(
        self, names: Sequence[str], is_value_column: Callable[[int], bool]
    ) -> list[tuple[int, ColumnRole]]:
        """Return the index in `names` and the role of each requested column, followed by any other columns.

        `is_value_column(index)` returns whether a column contains numbers or dates.
        """
        named_indices = [_find_column_index(name, names) for name in self.requested_names]
        remaining_indices = iter(named_indices)
        columns = [
            (
                _find_only_value_column(names, named_indices, is_value_column)
                if name is None
                else next(remaining_indices),
                role,
            )
            for name, role in self.requested_columns
        ]
        if not self.includes_other_columns:
            return columns
        other_indices = [
            index for index, name in enumerate(names) if index not in named_indices and not is_index_header(name)
        ]
        other_names = {names[index] for index in other_indices}
        if len(other_names) < len(other_indices):
            duplicate_name = next(name for name in other_names if list(names).count(name) > 1)
            _find_column_index(duplicate_name, names)  # raises the error for a duplicate name
        return columns + [(index, "either") for index in other_indices]


@dataclass(frozen=True)
class Table:
    """The parsed columns of a file.

    Attributes
    ----------
    columns : list
        Polars series without missing cells, or `LocalPartitions`, which may contain missing cells.
    get_row_indices : callable
        Maps indices in `columns` to zero-based indices among all data rows of the file.
    get_line_numbers : callable
        Maps indices in `columns` to the one-based row numbers that an editor or a spreadsheet displays.
    notes : list of str
        Diagnostics, such as the rows and columns that were omitted.
    """

    columns: list[Any]
    get_row_indices: Callable[[Any], Any]
    get_line_numbers: Callable[[Any], Any]
    notes: list[str]

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.columns[0], LocalPartitions)


def is_index_header(name: str) -> bool:
    """Return whether `name` is a header that programs such as pandas give to an index column."""
    return not name or name.startswith(("Unnamed: ", "__index_level_"))


def format_omitted_row_notes(row_count: int) -> list[str]:
    return [f"omitted {format_count(row_count, 'row')} with an empty cell"] if row_count else []


def _find_column_index(name: str, headers: Sequence[str]) -> int:
    """Return the index of `name` by exact match, by normalized match, or as the one-based number of an index column."""
    for normalize in (str.strip, normalize_header):
        matching_indices = [index for index, header in enumerate(headers) if normalize(header) == normalize(name)]
        if len(matching_indices) > 1:
            raise ValueError(f"{len(matching_indices)} columns are named {name!r}; rename all but one")
        if matching_indices:
            return matching_indices[0]
    if name.isdecimal() and 0 < int(name) <= len(headers) and is_index_header(headers[int(name) - 1]):
        return int(name) - 1

    headers = [header for header in headers if header]
    normalized_name = normalize_header(name)
    close_matches = difflib.get_close_matches(normalized_name, list(map(normalize_header, headers)), n=3, cutoff=0.5)
    similar_headers = [header for header in headers if normalize_header(header) in close_matches] or [
        header for header in headers if normalized_name in normalize_header(header)
    ]
    if similar_headers:
        raise ValueError(f"there is no column {name!r}; the nearest are {format_column_names(similar_headers)}")
    raise ValueError(f"there is no column {name!r}; the columns are {format_column_names(headers)}")


def _find_only_value_column(
    names: Sequence[str], excluded_indices: Sequence[int], is_value_column: Callable[[int], bool]
) -> int:
    """Return the index of the only column of numbers or dates. An index column is used only if there is no other."""
    indices = [
        index
        for index in range(len(names))
        if index not in excluded_indices and (len(names) == 1 or is_value_column(index))
    ]
    indices = [index for index in indices if not is_index_header(names[index])] or indices
    if len(indices) == 1:
        return indices[0]
    if not indices:
        raise ValueError(f"no column contains numbers or dates; the columns are {format_column_names(names)}")
    raise ValueError(
        f"several columns contain numbers or dates: {format_column_names([names[index] for index in indices])}; "
        "specify one with --column or --x"
    )
