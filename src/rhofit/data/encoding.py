"""Numeric encoding of a table of predictors: dates as days since 1970, and categories as indicator columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import narwhals as nw

from rhofit.data import containers
from rhofit.data.arrays import convert_to_array
from rhofit.data.validation import flatten_column, format_suggestion
from rhofit.utils import limits
from rhofit.utils.arrays import Indices

ColumnBlock = NDArray[Any]
"""Encoded columns, with shape (column count, row count) and NaN for missing values. Often a view of the input."""

# A text column is rejected as mistyped numeric data by these thresholds, which are set by hand.
_MAX_NUMERIC_LEVEL_COUNT = 12  # up to this many levels that parse as numbers are always accepted
_MAX_NUMERIC_LEVEL_FRACTION = 0.8  # of the levels, in a column that also has nonnumeric levels
_MAX_NUMERIC_LEVELS_PER_ROW = 0.5  # in a column whose levels are all numeric

_MAX_COLUMNWISE_COLUMN_COUNT = 200  # a wider data frame of floats is converted in one call


@dataclass(frozen=True)
class CategoricalColumn:
    """A column of labels."""

    levels: list[str]  # sorted
    codes: Indices  # indices into `levels`, or −1 for a missing value


@dataclass(frozen=True)
class Encoding:
    """The schema of the input columns, with which new rows are encoded consistently."""

    source_names: tuple[str, ...]
    has_names: bool
    levels: dict[str, tuple[str, ...]]  # of each categorical column, with the reference level first
    time_kinds: dict[str, str]  # "M" for a column of dates, "m" for one of durations

    @classmethod
    def from_table(
        cls, X: Any, reference_levels: Mapping[Any, Any] | None = None
    ) -> tuple[Encoding, list[ColumnBlock]]:
        """Return the encoding inferred from `X`, and the encoded columns of `X`."""
        names, columns = _split_columns(X)
        limits.validate_limit("encoded columns of X", len(columns))
        source_names = names or tuple(f"x{j}" for j in range(len(columns)))
        if not source_names:
            raise ValueError("X has no columns; it needs at least one")
        if len(set(source_names)) < len(source_names):
            name, count = Counter(source_names).most_common(1)[0]
            raise ValueError(f"X has {count} columns named {name!r}; rename all but one")
        levels, time_kinds = {}, {}
        for name, column in zip(source_names, [] if isinstance(columns, np.ndarray) else columns, strict=False):
            if isinstance(column, CategoricalColumn):
                _validate_levels(name, column)
                levels[name] = _order_levels(column)
            elif column.dtype.kind in "Mm":
                time_kinds[name] = column.dtype.kind
        if reference_levels is not None:
            levels |= _apply_reference_levels(reference_levels, source_names, levels)
        encoding = cls(source_names, bool(names), levels, time_kinds)
        limits.validate_limit("encoded columns of X", len(encoding.names))
        row_count = len(columns[0].codes if isinstance(columns[0], CategoricalColumn) else columns[0])
        remedy = "use fewer rows or columns" + (", or merge rare levels" if levels else "")
        limits.validate_limit("cells of X", row_count * len(encoding.names), remedy)
        return encoding, encoding._encode_columns(columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the encoded columns."""
        return tuple(name for source_name in self.source_names for name in self._get_encoded_names(source_name))

    @cached_property
    def source_indices(self) -> Indices:
        """The index in `source_names` of each encoded column."""
        counts = [len(self.levels[name]) - 1 if name in self.levels else 1 for name in self.source_names]
        return np.repeat(np.arange(len(counts)), np.maximum(counts, 0))

    def resolve_indices(self, keep: Any) -> list[int]:
        """Return the sorted indices of the encoded columns that `keep` selects by name or input position.

        A categorical column, or any one of its indicators, selects all its indicators.
        """
        source_indices = []
        for item in [keep] if isinstance(keep, str | int | np.integer) else () if keep is None else keep:
            if str(item) in self.names and str(item) not in self.source_names:
                source_indices.append(self.source_indices[self.names.index(str(item))])
            else:
                source_indices.append(_find_source_index(item, self.source_names, "keep"))
        return np.flatnonzero(np.isin(self.source_indices, source_indices)).tolist()

    def encode_table(self, X: Any) -> list[ColumnBlock]:
        """Encode the new rows `X`. Columns are matched by name if both tables have names, else by position."""
        required_names = self.source_names if self.has_names else ()
        _, columns = _split_columns(X, required_names, is_vector_a_row=len(self.source_names) > 1)
        if len(columns) != len(self.source_names):
            raise ValueError(f"X has {len(columns):,} columns, but the training data had {len(self.source_names):,}")
        return self._encode_columns(columns)

    def _get_encoded_names(self, source_name: str) -> list[str]:
        if source_name not in self.levels:
            return [source_name]
        return [f"{source_name}={level}" for level in self.levels[source_name][1:]]

    def _encode_columns(self, columns: Any) -> list[ColumnBlock]:
        if isinstance(columns, np.ndarray) and not self.levels and not self.time_kinds:
            return [columns]
        return [self._encode_column(name, column) for name, column in zip(self.source_names, columns, strict=True)]

    def _encode_column(self, name: str, column: Any) -> ColumnBlock:
        if name in self.levels:
            categorical = column if isinstance(column, CategoricalColumn) else factorize_column(column)
            return _build_indicators(name, categorical, self.levels[name])
        kind = self.time_kinds.get(name, "")
        if isinstance(column, CategoricalColumn) or (column.dtype.kind if column.dtype.kind in "Mm" else "") != kind:
            expected = {"M": "dates", "m": "durations", "": "numbers"}[kind]
            raise TypeError(f"column {name!r} of X must hold {expected}, as it did in the training data")
        if kind:
            column = (column - np.datetime64("1970-01-01") if kind == "M" else column) / np.timedelta64(1, "D")
        return column[None]


def _find_source_index(item: Any, source_names: Sequence[str], argument_name: str) -> int:
    """Return the index of the input column that `item` selects by name or position."""
    if str(item) in source_names:
        return source_names.index(str(item))
    if not isinstance(item, int | np.integer) or isinstance(item, bool):
        suggestion = format_suggestion(item, source_names)
        raise ValueError(f"{argument_name} names {item!r}, which is not a column of X{suggestion}")
    if not -len(source_names) <= item < len(source_names):
        raise ValueError(f"{argument_name} holds position {item}, but X has {len(source_names):,} columns")
    return int(item) % len(source_names)


def _apply_reference_levels(
    reference_levels: Mapping[Any, Any], source_names: Sequence[str], levels: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """Return the levels of each column in `reference_levels`, with the requested level first."""
    if not isinstance(reference_levels, Mapping):
        raise TypeError(
            f"reference_levels must be a dict from a column to a level; found {type(reference_levels).__name__}"
        )
    ordered_levels = {}
    for item, level in reference_levels.items():
        name, reference = source_names[_find_source_index(item, source_names, "reference_levels")], _format_level(level)
        if name not in levels:
            raise ValueError(f"reference_levels names {name!r}, which is not a text or categorical column of X")
        if reference not in levels[name]:
            suggestion = format_suggestion(reference, levels[name])
            raise ValueError(f"reference_levels holds {level!r}, which is not a level of column {name!r}{suggestion}")
        ordered_levels[name] = (reference, *sorted(set(levels[name]) - {reference}))
    return ordered_levels


def _split_columns(
    X: Any, required_names: Sequence[str] = (), is_vector_a_row: bool = False
) -> tuple[tuple[str, ...], Any]:
    """Return the column names of `X`, if any, and its columns, restricted to `required_names` if both have names.

    The columns are one numeric array of shape (p, n), or a list of arrays and `CategoricalColumn`s. A one-dimensional
    `X` is one row if `is_vector_a_row`, and otherwise one column.
    """
    if containers.is_sparse_matrix(X):
        limits.validate_limit("cells of X", X.shape[0] * X.shape[1])
        X = X.toarray()
    if isinstance(X, Mapping):
        columns = {str(name): column for name, column in X.items()}
        names = _select_names(list(columns), required_names)
        return names, [_convert_column(columns[name], name) for name in names]
    if not isinstance(X, np.ndarray | list | tuple) and (result := _split_frame(X, required_names, is_vector_a_row)):
        return result
    if isinstance(X, np.ndarray) and X.dtype.names:
        return _split_columns({name: X[name] for name in X.dtype.names}, required_names)
    try:
        array = np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    except ValueError as error:
        raise ValueError("X must be a table with rows of equal length") from error
    if array.ndim == 0:
        raise TypeError(f"X must be an array, a list of rows or a data frame; found {type(X).__name__}")
    if array.ndim > 2:
        raise ValueError(f"X must have shape (n, p); found {array.shape}")
    if array.dtype.kind in "US":
        array = np.asarray(X, dtype=object)  # NumPy has coerced the numbers of a mixed table to text
    array = array.T if array.ndim == 2 else array[:, None] if is_vector_a_row else array[None]
    if array.dtype.kind in "biuf":
        return (), array
    return (), [_convert_column(column, f"x{j}") for j, column in enumerate(array)]


def _split_frame(X: Any, required_names: Sequence[str], is_vector_a_row: bool) -> tuple[tuple[str, ...], Any] | None:
    """As `_split_columns` for a data frame, or a series that is a column. Return None for any other `X`."""
    frame = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        name = "x0" if frame.name in (None, "") else str(frame.name)
        return None if is_vector_a_row else ((name,), [_convert_column(X, name)])
    if not isinstance(frame, nw.DataFrame):
        return None
    labels = {str(label): label for label in frame.columns}
    names = _select_names(list(labels), required_names)
    frame = frame[:, [labels[name] for name in names]] if required_names and names != tuple(labels) else frame
    if all(dtype.is_float() for dtype in frame.schema.values()) and len(names) > _MAX_COLUMNWISE_COLUMN_COUNT:
        return names, np.asarray(frame.to_numpy(), dtype=float).T
    return names, [_convert_column(frame.get_column(labels[name]).to_native(), name) for name in names]


def _select_names(names: list[str], required_names: Sequence[str]) -> tuple[str, ...]:
    """Return `required_names`, which must all be in `names`, or `names` if none is required."""
    if missing_names := set(required_names) - set(names):
        name = next(name for name in required_names if name in missing_names)
        raise ValueError(f"X lacks the column {name!r} of the training data{format_suggestion(name, names)}")
    return tuple(required_names or names)


def _convert_column(data: Any, name: str) -> NDArray[Any] | CategoricalColumn:
    """Return text as a categorical column, and other `data` as an array with NaN or NaT for nulls."""
    if not isinstance(data, np.ndarray | list | tuple):
        series = nw.from_native(data, series_only=True, pass_through=True)
        if isinstance(series, nw.Series) and series.dtype in (nw.String, nw.Categorical, nw.Enum):
            pairs = zip(series.to_list(), series.is_null(), strict=True)
            return factorize_column([None if is_null else value for value, is_null in pairs])
    elif type(data) is np.ndarray and data.ndim == 1 and data.dtype.kind in "biuf":
        return data
    try:
        array, null_mask, _ = convert_to_array(data, f"column {name!r} of X")
    except TypeError:
        items = np.asarray(data, dtype=object)
        if items.ndim != 1 or not any(isinstance(item, str | bytes) for item in items):
            raise
        return factorize_column(items)
    array = flatten_column(array, f"column {name!r} of X")
    if null_mask is None or not null_mask.any():
        return array
    return np.where(null_mask, np.array("NaT", dtype=array.dtype) if array.dtype.kind in "Mm" else np.nan, array)


def factorize_column(items: Any) -> CategoricalColumn:
    """Return the levels and codes of `items`, in which None and NaN are missing values."""
    item_codes: dict[Any, int] = {}
    row_codes = np.array(
        [item_codes.setdefault(item, len(item_codes)) for item in np.asarray(items, dtype=object).tolist()], np.intp
    )
    item_levels = [None if item is None or item != item else _format_level(item) for item in item_codes]
    levels = sorted({level for level in item_levels if level is not None})
    level_indices = {level: index for index, level in enumerate(levels)}
    codes = np.array([-1 if level is None else level_indices[level] for level in item_levels])
    return CategoricalColumn(levels, codes[row_codes])


def _format_level(item: Any) -> str:
    return str(int(item) if isinstance(item, float) and item.is_integer() else item)


def _validate_levels(name: str, column: CategoricalColumn) -> None:
    """Reject a column that has too many levels, or that appears to be numeric data stored as text."""
    level_count = len(column.levels)
    limits.validate_limit("levels of one column", level_count, f"leave out {name!r}, or convert it to numbers")
    numeric_count = sum(map(_is_number, column.levels))
    if level_count > numeric_count > max(_MAX_NUMERIC_LEVEL_FRACTION * level_count, _MAX_NUMERIC_LEVEL_COUNT):
        text = next(level for level in column.levels if not _is_number(level))
        raise ValueError(f"column {name!r} of X holds numbers and the text {text!r}; correct it or set it to NaN")
    if numeric_count == level_count > max(_MAX_NUMERIC_LEVELS_PER_ROW * len(column.codes), _MAX_NUMERIC_LEVEL_COUNT):
        raise TypeError(f"column {name!r} of X holds numbers as text; convert it to numbers")


def _order_levels(column: CategoricalColumn) -> tuple[str, ...]:
    """Return the most frequent level, followed by the others in alphabetical order."""
    mode = int(np.argmax(np.bincount(column.codes[column.codes >= 0], minlength=1)))
    return (*column.levels[mode : mode + 1], *column.levels[:mode], *column.levels[mode + 1 :])


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _build_indicators(name: str, column: CategoricalColumn, levels: Sequence[str]) -> ColumnBlock:
    """Return one indicator for each of `levels` except the first, with NaN in the rows where `column` is missing."""
    level_indices = {level: index for index, level in enumerate(levels)}
    if unseen_levels := [level for level in column.levels if level not in level_indices]:
        raise ValueError(
            f"column {name!r} of X holds {unseen_levels[0]!r}, a category that is not in the training data"
            + format_suggestion(unseen_levels[0], levels)
        )
    limits.validate_limit("cells of X", len(levels) * len(column.codes), f"merge the rare levels of {name!r}")
    codes = np.array([*(level_indices[level] for level in column.levels), -1])[column.codes]
    block = codes == np.arange(1, len(levels))[:, None]
    return np.where(codes < 0, np.float32("nan"), block) if np.any(codes < 0) else block
