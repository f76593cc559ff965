"""Fitting an estimator to a file: the columns to read, and the translation of results and errors to its rows."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from rhofit.cli.estimators import Estimator
from rhofit.cli.main import CommonOptions
from rhofit.cli.workers import create_executor
from rhofit.data.streaming.stream import Stream
from rhofit.io.layout import normalize_header
from rhofit.io.parsers import ParsingConventions
from rhofit.io.request import ColumnRole, Table, TableRequest, format_omitted_row_notes
from rhofit.results.fit import FitWithOutliers
from rhofit.results.groups import Groups
from rhofit.utils.errors import InputError
from rhofit.utils.text import format_list
lazy from rhofit.api.by import fit_groups

_MAX_LISTED_GROUP_COUNT = 20  # for the notes on failures, and again for those on outliers
_OPTION_FLAGS = {name: f"--{name}" for name in ("window", "support", "family", "exposure", "weights", "clusters")}
_COLUMN_ROLES: dict[str, ColumnRole] = {"y": "response", "clusters": "labels"}  # the others hold values


@dataclass(frozen=True)
class FitJob:
    """One invocation of a fitting command.

    The columns of its table are those of `column_names`, then the column of `--by`, then the predictors.
    """

    estimator: Estimator
    column_names: dict[str, str | None]  # the column for each argument of the estimator, or None to detect it
    predictor_names: Sequence[str]
    estimator_options: dict[str, Any]
    common_options: CommonOptions

    @property
    def request(self) -> TableRequest:
        options = self.common_options
        requested_columns: list[tuple[str | None, ColumnRole]] = [
            (name, _COLUMN_ROLES.get(argument, "values")) for argument, name in self.column_names.items()
        ]
        if options.by:
            requested_columns.append((options.by, "labels"))
        requested_columns += [(name, "either") for name in self.predictor_names]
        return TableRequest(
            requested_columns,
            includes_other_columns=self.estimator.has_predictors and not self.predictor_names,
            allows_streaming=self.estimator.can_stream and not options.by,
            sheet=options.sheet,
            conventions=ParsingConventions(options.decimal, options.dates),
        )

    def fit_table(self, fit_function: Callable[..., Any], table: Table, stack: ExitStack) -> tuple[Any, list[str]]:
        """Return the result of `fit_function` on `table`, with the file's row indices, and the notes for stderr."""
        arguments = dict(zip(self.column_names, table.columns, strict=False)) | self._convert_options(table)
        try:
            if self.common_options.by:
                labels = _cast_integer_labels(table.columns[len(self.column_names)])
                executor = create_executor(labels.n_unique(), stack)
                groups, errors = fit_groups(labels, fit_function, (), arguments, executor)
                return self._translate_groups(groups, errors, table)
            fit = fit_function(**arguments)
        except InputError as error:
            raise ValueError(self._render_error(error, table)) from None
        notes = table.notes + self._format_streaming_notes(fit, table) + _format_outlier_notes(fit, table)
        return fit.map_row_indices(table.get_row_indices), notes

    def _convert_options(self, table: Table) -> dict[str, Any]:
        """Return `estimator_options` and the predictors as keyword arguments of the estimator."""
        options = self.estimator_options | ({"nan_policy": "omit"} if table.is_streamed else {})
        if options.get("support"):
            options["support"] = [_parse_bound(text) for text in options["support"]]
        if options.get("window"):
            options["window"] = [[_parse_bound(text) for text in interval] for interval in options["window"]]
        if self.estimator.has_predictors:
            first_predictor_index = len(self.column_names) + bool(self.common_options.by)
            options["X"] = X = _build_predictors(table.columns[0], table.columns[first_predictor_index:])
            names_by_normalized_name = {normalize_header(name): name for name in X}

            def resolve_name(name: str) -> str:
                return name if name in X else names_by_normalized_name.get(normalize_header(name), name)

            options["keep"] = list(map(resolve_name, options["keep"] or ()))
            options["reference_levels"] = {
                resolve_name(name): level
                for name, level in (_split_reference_level(text, X) for text in options["reference_levels"] or ())
            }
        return options

    def _format_streaming_notes(self, fit: Any, table: Table) -> list[str]:
        """Return the note on the missing cells of a streamed table, which are detected only during the fit."""
        if not table.is_streamed:
            return []
        x = table.columns[0]
        has_frequencies = "frequencies" in self.column_names
        stream = Stream.from_input("x", x, table.columns[1], True, "omit") if has_frequencies else None
        complete_row_count = stream.statistics.complete_row_count if stream else fit.n
        return format_omitted_row_notes(x.row_count - complete_row_count)

    def _translate_groups(
        self, groups: Groups, errors: dict[Any, InputError], table: Table
    ) -> tuple[Groups, list[str]]:
        """Return `groups` with the file's row indices and column names, and the notes for stderr."""
        failures = {key: self._render_error(error, table) for key, error in errors.items()}
        failure_notes = [f"could not fit the group {key!r}: {message}" for key, message in failures.items()]
        outlier_notes = (
            f"in the group {key!r}, {note}" for key, fit in groups.items() for note in _format_outlier_notes(fit, table)
        )
        fits = {key: fit.map_row_indices(table.get_row_indices) for key, fit in groups.items()}
        notes = [
            *table.notes,
            *failure_notes[:_MAX_LISTED_GROUP_COUNT],
            *islice(outlier_notes, _MAX_LISTED_GROUP_COUNT),
        ]
        return replace(groups, fits=fits, failures=failures), notes

    def _render_error(self, error: InputError, table: Table) -> str:
        """Return the message with the file's column names and row numbers, and the command's flags."""
        argument_names = {
            argument: f"column {column.name!r}"
            for argument, column in zip(self.column_names, table.columns, strict=False)
        }
        return error.render_message(
            argument_names, _OPTION_FLAGS, lambda index: f"in row {table.get_line_numbers(index)}"
        )


def _format_outlier_notes(fit: Any, table: Table) -> list[str]:
    if not isinstance(fit, FitWithOutliers) or not len(outliers := fit.outliers):
        return []
    line_numbers = format_list(map(str, table.get_line_numbers(outliers[:100])), len(outliers))
    return [f"the outliers are in {'rows' if len(outliers) > 1 else 'row'} {line_numbers} of the file"]


def _build_predictors(response: pl.Series, columns: Sequence[pl.Series]) -> dict[str, Any]:
    X = {column.name: column.to_numpy() if column.dtype.is_numeric() else column for column in columns}
    if not X:
        raise ValueError(f"there is no predictor column for the response {response.name!r}")
    if response.name in X:
        raise ValueError(f"the response {response.name!r} cannot also be a predictor; remove it from --columns")
    return X


def _split_reference_level(text: str, names: Collection[str]) -> tuple[str, str]:
    """Return the column and the level in a value of `--reference-level`. Either may contain an equals sign."""
    name = next((name for name in names if text.startswith(f"{name}=")), text.partition("=")[0])
    if not name or not (level := text[len(name) + 1 :].strip()):
        raise ValueError(f"--reference-level must have the form COLUMN=LEVEL; found {text!r}")
    return name, level


def _parse_bound(text: str) -> Any:
    """Return a bound of `--support` or `--window` as a duration, a date or a float."""
    if time_match := re.fullmatch(r"(\d+):(\d\d)(?::(\d\d))?", text):
        return np.timedelta64(3600 * int(time_match[1]) + 60 * int(time_match[2]) + int(time_match[3] or 0), "s")
    try:
        return np.datetime64(text) if re.match(r"\d{4}-\d", text) else float(text)
    except ValueError:
        raise ValueError(
            f"a bound of --support or --window must be a number, an ISO date or a time such as 24:00; found {text!r}"
        ) from None


def _cast_integer_labels(labels: pl.Series) -> pl.Series:
    """Return `labels` as integers if that is lossless, so that they sort numerically (9 before 10)."""
    integers = labels.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(labels) else labels
