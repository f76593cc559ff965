"""Parsers from string cells to numbers, booleans, durations and dates.

Each returns one series for every convention that may apply, with null for a cell that is invalid under it.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import polars as pl

type Interpretations = dict[str, pl.Series]
"""The parsed values of the same cells, by the name of the convention."""

_GROUP_SEPARATOR_PATTERN = r"[ \u00a0\u202f\u2009'’]"
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S%.f", "T%H:%M:%S%.f", "T%H:%M", " %I:%M %p", " %I:%M:%S %p"]
_ZONED_DATETIME_FORMATS = ["%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f%#z"]
_DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"]
_MONTH_FORMATS = ["%Y-%m", "%B %Y", "%B-%Y"]
_FORMAT_SAMPLE_SIZE = 20  # the number of unparsed cells on which date formats are tried


@dataclass(frozen=True)
class ParsingConventions:
    """The values of `--decimal` and `--dates`. None means that the convention is inferred from the cells."""

    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None


def parse_booleans(cells: pl.Series) -> Interpretations:
    """Parse "true" and "yes" as 1, and "false" and "no" as 0, ignoring case."""
    values_by_text = {"true": 1, "yes": 1, "false": 0, "no": 0}
    return {"boolean": cells.str.to_lowercase().replace_strict(values_by_text, default=None, return_dtype=pl.Int64)}


def parse_durations(cells: pl.Series) -> Interpretations:
    """Parse hours and minutes, with optional seconds and AM or PM, as durations."""
    fields = cells.str.extract_groups(r"(?i)^(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*([ap]m)?$").struct.unnest()
    hours, minutes, seconds = (fields[name].cast(pl.Float64) for name in "123")
    is_pm = fields["4"].str.to_lowercase() == "pm"  # null for the 24-hour format
    hours = (hours % 12 + 12 * is_pm.cast(pl.Float64)).fill_null(hours)
    microseconds = ((3600 * hours + 60 * minutes + seconds.fill_null(0)) * 1e6).round()
    return {"duration": microseconds.cast(pl.Int64).cast(pl.Duration("us"))}


def parse_formatted_numbers(cells: pl.Series, decimal: str | None) -> Interpretations:
    """Parse numbers with a decimal point and then with a decimal comma, or only with the convention `decimal`.

    Thousands separators, one currency symbol, and a percent sign on every cell are removed. Enclosing parentheses
    and a trailing minus sign denote a negative number.
    """
    text = cells.str.replace_all("[−–]", "-").str.replace(r"^\((.*)\)$", "-$1").str.strip_prefix("'")
    if text.str.extract("([$€£¥])").drop_nulls().n_unique() == 1:
        text = text.str.replace(r"\s*[$€£¥]\s*", "")
    if text.str.ends_with("%").all():
        text = text.str.replace(r"\s*%$", "")
    text = text.str.replace(r"^([^-]+)-$", "-$1")
    interpretations = {}
    for convention, decimal_separator, thousands_separator in (("point", r"\.", ","), ("comma", ",", r"\.")):
        if decimal in (None, convention):
            group_separator = f"{thousands_separator}|{_GROUP_SEPARATOR_PATTERN}"
            grouped_digits = rf"[1-9]\d{{0,2}}(({group_separator})\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
            is_valid = text.str.contains(rf"^[-+]?({grouped_digits}|\d*)({decimal_separator}\d*)?([eE][-+]?\d+)?$")
            normalized_text = text.str.replace_all(group_separator, "").str.replace(decimal_separator, ".")
            interpretations[convention] = normalized_text.cast(pl.Float64, strict=False).set(~is_valid, None)
    return interpretations


def parse_dates(cells: pl.Series, conventions: ParsingConventions) -> Interpretations:
    """Parse dates as day-first and then as month-first, or only as `conventions.dates`. Cells may differ in format."""
    interpretations = {}
    parse_all_cells = cache(partial(_parse_date_format, cells))  # most formats are common to both conventions
    for convention, leading_fields in (("day-first", ("%d", "%m")), ("month-first", ("%m", "%d"))):
        if conventions.dates in (None, convention):
            local_formats = [separator.join([*leading_fields, year]) for separator in "/.-" for year in ("%y", "%Y")]
            formats = [date + time for date in (*_DATE_FORMATS, *local_formats) for time in _TIME_FORMATS]
            formats += _ZONED_DATETIME_FORMATS + _MONTH_FORMATS
            dates = pl.Series(cells.name, [None] * len(cells), dtype=pl.Datetime("us"))
            while dates.null_count():
                date_format = _find_date_format(cells.filter(dates.is_null()).head(_FORMAT_SAMPLE_SIZE), formats)
                if date_format is None:
                    break
                dates = dates.fill_null(parse_all_cells(date_format))
            interpretations[convention] = dates
    return interpretations


def _find_date_format(cells: pl.Series, formats: list[str]) -> str | None:
    """Return the first of `formats` that parses any of `cells`, or None."""
    for date_format in formats:
        if _parse_date_format(cells, date_format).null_count() < len(cells):
            return date_format
    return None


def _parse_date_format(cells: pl.Series, date_format: str) -> pl.Series:
    dates = cells.str.to_datetime(date_format, time_unit="us", strict=False).dt.replace_time_zone(None)
    return dates.set((dates.dt.year() < 1000).fill_null(False), None)  # %Y must not match a two-digit year
