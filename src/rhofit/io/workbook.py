"""Conversion of a workbook sheet to CSV text, with numbers and dates at full precision."""

import csv
import io
import re
import signal
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, Any

lazy from python_calamine import CalamineError, CalamineWorkbook

from rhofit.data.validation import format_suggestion
from rhofit.io.layout import format_column_names, normalize_header
from rhofit.utils import limits

# Cell references in the XML of a sheet, beyond column Z and beyond row 999.
_LARGE_COLUMN_PATTERN = re.compile(rb' r="([A-Z]{2,})\d')
_LARGE_ROW_PATTERN = re.compile(rb' r="[A-Z]*(\d{4,})"')

_HEADER_SEARCH_ROW_COUNT = 200
_MAX_EXACT_INTEGER = 1e15  # a spreadsheet has 15 significant digits


def convert_sheet_to_csv(
    file: IO[bytes], archive: zipfile.ZipFile | None, path: str, sheet: str | None, requested_names: Sequence[str]
) -> tuple[str, list[str]]:
    """Return the CSV text of `sheet`, and the notes for the user.

    If `sheet` is None, the first sheet that has all `requested_names` is read, or else the first nonempty one.
    A note then names it, if there are other sheets.
    """
    if archive is not None:
        _validate_archive_size(archive)
    file.seek(0)
    normalized_names = set(map(normalize_header, requested_names))
    try:
        with _terminate_on_interrupt():
            book = CalamineWorkbook.from_filelike(file)
            selected_sheet = None
            for name in book.sheet_names if sheet is None else [_resolve_sheet_name(sheet, book.sheet_names)]:
                rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                headers = {normalize_header(str(cell)) for row in rows[:_HEADER_SEARCH_ROW_COUNT] for cell in row}
                if normalized_names <= headers and len(rows) > 2:
                    selected_sheet = name, rows
                    break
                if selected_sheet is None and rows:
                    selected_sheet = name, rows
    except CalamineError as error:
        raise ValueError(f"{path} is not a workbook that can be read ({error}); save it as xlsx or CSV") from None
    if selected_sheet is None:
        raise ValueError(f"{path} is empty" if sheet is None else f"the sheet {sheet!r} is empty")
    selected_name, rows = selected_sheet
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_convert_cell(cell) for cell in row] for row in rows)
    notes = []
    if sheet is None and (other_names := [name for name in book.sheet_names if name != selected_name]):
        notes.append(f"read the sheet {selected_name!r}; --sheet selects another: {format_column_names(other_names)}")
    return text.getvalue(), notes


def _validate_archive_size(archive: zipfile.ZipFile) -> None:
    limits.validate_limit("unpacked bytes in a workbook", sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if "worksheets/" in name and name.endswith(".xml"):
            cell_count = _estimate_cell_count(archive.open(name))
            limits.validate_limit("cells in a sheet", cell_count, "delete the nonempty cells outside the table")


def _resolve_sheet_name(sheet: str, names: list[str]) -> str:
    """Return the one of `names` that `sheet` specifies by exact match, by normalized match, or by one-based number."""
    if sheet in names:
        return sheet
    for name in names:
        if normalize_header(name) == normalize_header(sheet):
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    suggestion = format_suggestion(sheet, names) or f"; the sheets are {format_column_names(names)}"
    raise ValueError(f"there is no sheet {sheet!r}{suggestion}")


def _convert_cell(cell: Any) -> Any:
    """Return an integer-valued float as an integer, a duration as "H:MM:SS.ffffff", and any other `cell` unchanged."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _MAX_EXACT_INTEGER:
        return int(cell)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return cell


def _estimate_cell_count(sheet_xml: IO[bytes]) -> int:
    """Return the approximate size of the bounding rectangle of the nonempty cells, all of which Calamine allocates."""
    column_count, row_count = 26, 1000
    while block := sheet_xml.read(2**22):
        for letters in set(_LARGE_COLUMN_PATTERN.findall(block)):
            column_number = sum((letter - 64) * 26**exponent for exponent, letter in enumerate(letters[::-1][:9]))
            column_count = max(column_count, column_number)
        row_count = max([row_count, *(int(digits[:12]) for digits in _LARGE_ROW_PATTERN.findall(block[-2000:]))])
    return column_count * row_count


@contextmanager
def _terminate_on_interrupt() -> Iterator[None]:
    """Let SIGINT terminate the process during the block, because Python's handler would wait for native code.

    This is safe because no output has been written yet.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_DFL) if is_main_thread else None
    try:
        yield
    finally:
        if is_main_thread:
            signal.signal(signal.SIGINT, previous_handler)
