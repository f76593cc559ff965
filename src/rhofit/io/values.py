"""Interpretation of string columns: missing cells, labels, and the inference of a type and a parsing convention."""

import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import polars as pl
from numpy.typing import NDArray

from rhofit.io.chunks import ColumnChunk
from rhofit.io.layout import is_data_value
from rhofit.io.parsers import (
    Interpretations,
    ParsingConventions,
    parse_booleans,
    parse_dates,
    parse_durations,
    parse_formatted_numbers,
)
from rhofit.io.request import ColumnRole

type Parser = Callable[[pl.Series], Interpretations]

_MISSING_VALUE_MARKERS = ["", "na", "n/a", "#n/a", "#na", "nan", "nat", "null", "none", "-", "–", "—", "?", "."]
_MISSING_LABEL_MARKERS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]  # "none" and "?" are labels

# The maximum numbers of evenly spaced cells that are inspected. Set by hand.
_TEXT_SAMPLE_SIZE = 25
_PARSER_SAMPLE_SIZE = 500

_MIN_CELLS_PER_LABEL = 10  # set by hand
_MAX_LISTED_REPLACEMENT_COUNT = 5


def is_missing_cell(cell: str) -> bool:
    return cell.strip().lower() in _MISSING_VALUE_MARKERS


def find_missing_cells(cells: pl.Series) -> pl.Series:
    """Return the mask of missing values in the stripped `cells` of a column of numbers or dates."""
    return cells.fill_null("").str.to_lowercase().is_in(_MISSING_VALUE_MARKERS)


def find_missing_labels(cells: pl.Series) -> pl.Series:
    """Return the mask of missing values in the stripped `cells` of a column of labels."""
    return cells.fill_null("").is_in(_MISSING_LABEL_MARKERS)


def normalize_labels(labels: pl.Series, notes: list[str]) -> pl.Series:
    """Replace each label with its most frequent variant, and record the replacements in `notes`.

    Variants differ only in case, whitespace, trailing periods or Unicode normal form. Case is significant in labels
    of one or two characters other than "no", such as the genotypes Aa and aa.
    """
    canonical_labels: dict[str, str] = {}
    replacements = {}
    for label, _ in labels.alias("label").value_counts().sort("count", "label", descending=[True, False]).rows():
        key = " ".join(unicodedata.normalize("NFKC", label).split()).rstrip(".")
        key = key.casefold() if len(key) > 2 or key.lower() == "no" else key
        if canonical_labels.setdefault(key, label) != label:
            replacements[label] = canonical_labels[key]
    if not replacements:
        return labels
    listed_replacements = list(replacements.items())[:_MAX_LISTED_REPLACEMENT_COUNT]
    description = ", ".join(f"{variant!r} as {canonical!r}" for variant, canonical in listed_replacements)
    if len(replacements) > len(listed_replacements):
        description += ", and others"
    notes.append(f"in column {labels.name!r}, read {description}")
    return labels.replace(replacements)


def is_text(cells: list[str]) -> bool:
    """Return whether at least half of a sample of the nonmissing `cells` are neither numbers nor dates."""
    sample = cells[:: 1 + len(cells) // _TEXT_SAMPLE_SIZE]
    return sum(is_data_value(cell.lstrip("'")) for cell in sample) <= len(sample) / 2


def is_label_column(role: ColumnRole, sample: list[str]) -> bool:
    """Return whether a column in this `role`, whose first nonmissing cells are `sample`, is read as labels.

    A response of yes and no, or of true and false, is read as numbers.
    """
    if role != "response":
        return role == "labels" or (role == "either" and is_text(sample))
    if not sample or not is_text(sample):
        return False
    labels = normalize_labels(pl.Series(sample).str.strip_chars(), []).unique()
    is_label = parse_booleans(labels)["boolean"].is_null()
    # A few recurring labels are read as such, so that the estimator's error lists them.
    is_categorical = is_label.all() and len(labels) * _MIN_CELLS_PER_LABEL <= len(sample)
    return is_categorical or (len(labels) <= 2 and is_label.any())


class ColumnReader:
    """Parses a column chunk by chunk, under every convention that is consistent with all cells so far.

    `has_decimal_commas` states that the file has unambiguous decimal commas in any column, which resolves an
    ambiguous one. `store_array` stores a parsed chunk and returns the function that loads it.
    """

    def __init__(
        self,
        name: str,
        conventions: ParsingConventions,
        has_decimal_commas: bool,
        store_array: Callable[[NDArray[Any]], ColumnChunk],
    ):
        self._name = name
        self._conventions = conventions
        self._has_decimal_commas = has_decimal_commas
        self._store_array = store_array
        self._parser: Parser | None = None
        self._chunks_by_convention: dict[str, list[ColumnChunk]] = {}
        self._ambiguity_message = ""  # describes the first cell on which two conventions disagree

    def add_chunk(self, cells: pl.Series, line_numbers: NDArray[Any]) -> None:
        """Parse `cells`, none of which is missing, and discard the conventions under which any is invalid.

        Raise ValueError, with the row from `line_numbers`, if no convention remains or a number is not finite.
        """
        if self._parser is None:
            self._parser, interpretations = self._select_parser(cells)
            self._chunks_by_convention = {convention: [] for convention in interpretations}
        else:
            interpretations = self._parser(cells)
        valid_interpretations = {
            convention: values
            for convention, values in interpretations.items()
            if convention in self._chunks_by_convention and not values.null_count()
        }
        if not valid_interpretations:
            self._raise_parse_error(cells, line_numbers, interpretations)
        valid_values = list(valid_interpretations.values())  # one or two series
        first, last = valid_values[0], valid_values[-1]
        if first.dtype.is_float() and not first.is_finite().all():
            self._raise_cell_error(cells, line_numbers, int(first.is_finite().arg_min() or 0), "finite")
        first_chunk = last_chunk = self._store_array(first.to_numpy())
        if first is not last and not first.equals(last):
            last_chunk = self._store_array(last.to_numpy())
            index = int((first != last).arg_max() or 0)
            option = (
                "--decimal point or --decimal comma" if first.dtype.is_numeric() else "--dates day-first or month-first"
            )
            self._ambiguity_message = self._ambiguity_message or (
                f"{cells[index]!r} in row {line_numbers[index]} may be {first[index]} or {last[index]}; pass {option}"
            )
        self._chunks_by_convention = {
            convention: [*self._chunks_by_convention[convention], chunk]
            for convention, chunk in zip(valid_interpretations, (first_chunk, last_chunk), strict=False)
        }

    def get_chunks(self) -> list[ColumnChunk]:
        """Return the parsed chunks. Raise ValueError if two conventions remain that give different values."""
        if len(self._chunks_by_convention) > 1 and self._ambiguity_message:
            if self._has_decimal_commas and "comma" in self._chunks_by_convention:
                return self._chunks_by_convention["comma"]
            raise ValueError(f"column {self._name!r} is ambiguous: {self._ambiguity_message}")
        return next(iter(self._chunks_by_convention.values()))

    def _select_parser(self, cells: pl.Series) -> tuple[Parser, Interpretations]:
        """Return the first parser that accepts at least half of a sample of `cells`, and its result on all of them."""
        is_sampled = len(cells) > _PARSER_SAMPLE_SIZE
        sample = cells.gather_every(1 + len(cells) // _PARSER_SAMPLE_SIZE) if is_sampled else cells
        date_parser = partial(parse_dates, conventions=self._conventions)
        for parser in (self._parse_numbers, parse_booleans, parse_durations, date_parser):
            interpretations = parser(sample)
            if min(values.null_count() for values in interpretations.values()) <= len(sample) / 2:
                return parser, parser(cells) if is_sampled else interpretations
        return self._parse_numbers, self._parse_numbers(cells)

    def _parse_numbers(self, cells: pl.Series) -> Interpretations:
        """Try direct casts to integers and to floats before the slower `parse_formatted_numbers`."""
        decimal = self._conventions.decimal
        if not (integers := cells.cast(pl.Int64, strict=False)).null_count():
            return dict.fromkeys([decimal] if decimal else ["point", "comma"], integers)
        expects_commas = decimal == "comma" or self._has_decimal_commas or list(self._chunks_by_convention) == ["comma"]
        if not expects_commas and not (floats := cells.cast(pl.Float64, strict=False)).null_count():
            return {"point": floats}
        return parse_formatted_numbers(cells, decimal)

    def _raise_parse_error(
        self, cells: pl.Series, line_numbers: NDArray[Any], interpretations: Interpretations
    ) -> NoReturn:
        """Report the first invalid cell under the remaining convention that has the fewest invalid cells."""
        remaining_values = (interpretations[convention] for convention in self._chunks_by_convention)
        best_values = min(remaining_values, key=pl.Series.null_count)
        index = int(best_values.is_null().arg_max() or 0)
        expected = "a number" if best_values.dtype.is_numeric() else "a date or a time"
        if any(values[index] is not None for values in interpretations.values()):
            expected += " in the format of the other cells"
        self._raise_cell_error(cells, line_numbers, index, expected)

    def _raise_cell_error(self, cells: pl.Series, line_numbers: NDArray[Any], index: int, expected: str) -> NoReturn:
        raise ValueError(
            f"column {self._name!r} holds {cells[index][:40]!r} in row {line_numbers[index]}, which is not {expected}"
        )
