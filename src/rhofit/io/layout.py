"""Detection of the layout of a delimited text file: its separator, its header and its first data row."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rhofit.utils import limits

_SEPARATORS = "\t;|,"  # in order of precedence; the comma is last because it also occurs in numbers
_NO_SEPARATOR = "\x1f"  # the ASCII unit separator, with which each line is one cell

# Set by hand.
_SAMPLE_LINE_COUNT = 200  # the layout is detected from at most this many lines
_MIN_COMMA_NUMBER_FRACTION = 0.9  # the fraction of lines that must be single numbers for commas not to be separators

_MAX_LISTED_NAME_COUNT = 12
_MAX_LISTED_NAME_LENGTH = 60

_NUMBER_OR_DATE_PATTERN = re.compile(
    r"[(\[]?[-+−$€£]*\s*[.,]?\d[\d\s.,'’:/eE+\-TZ]*[%€$£)]?|\d{1,2}[ -]\w{3,9}[ -]\d{2,4}|\w{3,9} \d+, \d{4}"
)
_INVALID_HEADER_PATTERN = re.compile(r"^(#.*[!?]|#?n/?a|nan|null|none|[-+]?inf(inity)?|\W+)$")
_COMMA_NUMBER_PATTERN = re.compile(r"[-+−]?[\d. ]+(,\d+)*(\.\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # "1", "2", … if there is no header
    header_line_count: int  # the number of lines before the data, including titles
    sample_rows: list[list[str]]  # the first data rows


def find_layout(text: str, requested_names: Sequence[str], separator: str | None = None) -> Layout:
    """Return the layout of a file that starts with `text`. A row with all `requested_names` is preferred as header.

    If `separator` is None, it is taken from a first line such as "sep=;", or else detected.
    """
    lines = io.StringIO(text[: text.find("\n", max(300_000, 3 * text.find("\n"))) + 1 or None])
    sample_text = "".join(itertools.islice(lines, _SAMPLE_LINE_COUNT))
    declaration = re.match(r'"?sep=(.)"?\s*\n', sample_text)
    separator = separator or (declaration[1] if declaration else _detect_separator(sample_text))
    rows, last_line_numbers = _split_rows(sample_text, separator)
    header_index = _find_header_index(rows, requested_names)
    if header_index is None:
        first_index = next(i for i, row in enumerate(rows) if _count_nonempty_cells(row))
        names = [str(i + 1) for i in range(max(map(len, rows)))]
        return Layout(separator, names, last_line_numbers[first_index - 1] if first_index else 0, rows[first_index:])
    names = [cell.strip() for cell in rows[header_index]]
    return Layout(separator, names, last_line_numbers[header_index], rows[header_index + 1 :])


def normalize_header(name: str) -> str:
    """Return `name` case-folded and stripped, with each sequence of whitespace or underscores as one space."""
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def format_column_names(names: Sequence[str]) -> str:
    """Return the quoted `names` for a message. Long names and long lists are truncated."""
    text = ", ".join(repr(name[:_MAX_LISTED_NAME_LENGTH]) for name in names[:_MAX_LISTED_NAME_COUNT])
    omitted_count = len(names) - _MAX_LISTED_NAME_COUNT
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def is_data_value(cell: str) -> bool:
    """Return whether `cell` has the form of a number or a date."""
    return _NUMBER_OR_DATE_PATTERN.fullmatch(cell.strip()) is not None


def _split_rows(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows of `text`, and the one-based number of the last line of each."""
    csv.field_size_limit(limits.LIMITS["characters in a line"])
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    numbered_rows = [(row, reader.line_num) for row in reader]
    return [row for row, _ in numbered_rows], [line_number for _, line_number in numbered_rows]


def _count_nonempty_cells(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _detect_separator(text: str) -> str:
    """Return the first of `_SEPARATORS` that splits more than half of the data rows, or `_NO_SEPARATOR`."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for separator in _SEPARATORS:
        rows = [row for row in _split_rows(text, separator)[0] if _count_nonempty_cells(row)]
        data_start = next((i for i, row in enumerate(rows) if any(map(is_data_value, row))), 0)
        header_rows, data_rows = rows[:data_start], rows[data_start:]
        if sum(len(row) > 1 for row in data_rows) <= len(data_rows) / 2:
            continue
        if separator == "," and header_rows and len(header_rows[-1]) == 1:
            number_count = sum(bool(_COMMA_NUMBER_PATTERN.fullmatch(line)) for line in lines)
            if number_count >= _MIN_COMMA_NUMBER_FRACTION * len(data_rows):
                break  # a single column of numbers that contain commas
        return separator
    return _NO_SEPARATOR


def _find_header_index(rows: list[list[str]], requested_names: Sequence[str]) -> int | None:
    """Return the index of the row with all `requested_names`, or else of the last full text row above the data."""
    cell_counts = [_count_nonempty_cells(row) for row in rows]
    data_start = next(
        (i for i, row in enumerate(rows) if cell_counts[i] and _is_data_row(row, rows[i + 1 : i + 6])), len(rows)
    )
    modal_counts = Counter(count for count in cell_counts[data_start:] if count).most_common(1)
    column_count = modal_counts[0][0] if modal_counts else 1
    # The header of an index column is often empty, so a row that lacks only its first cell is also full.
    full_indices = [
        i
        for i, row in enumerate(rows[:data_start])
        if cell_counts[i] > column_count / 2 or 0 < _count_nonempty_cells(row[1:]) == column_count - 1
    ]
    names = set(map(normalize_header, requested_names))
    matching_indices = [
        i for i, row in enumerate(rows[: data_start + 1]) if names and names <= set(map(normalize_header, row))
    ]
    if matching_indices and not all(name.isdigit() and len(name) < 4 for name in names):  # not column numbers
        return next((i for i in matching_indices if i in full_indices), matching_indices[-1])
    # In a single column, a missing or malformed first value is also text, but is not a header.
    full_indices = [
        i
        for i in full_indices
        if cell_counts[i] > 1 or not _INVALID_HEADER_PATTERN.search(normalize_header(rows[i][0]))
    ]
    if not full_indices:
        return None
    header_indices = [i for i in full_indices if cell_counts[i] > 1 or not re.search(r"\d\d", rows[i][0])]
    header_indices = header_indices or full_indices[:1]
    return header_indices[-1] if data_start < len(rows) else header_indices[0]


def _is_data_row(row: list[str], next_rows: list[list[str]]) -> bool:
    """Return whether `row` has more numbers and dates than it has text in the value columns of `next_rows`.

    A count is compared because a header may contain a few numbers, such as years.
    """
    value_indices = [
        i
        for i in range(max(map(len, next_rows), default=0))
        if any(i < len(next_row) and is_data_value(next_row[i]) for next_row in next_rows)
    ]
    text_count = sum(
        1 for i in value_indices if i < len(row) and re.search(r"[^\W\d]", row[i]) and not is_data_value(row[i])
    )
    value_count = sum(map(is_data_value, row))
    return value_count > text_count and len(row) >= min(map(len, filter(_count_nonempty_cells, next_rows)), default=0)
