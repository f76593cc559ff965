"""Validation of input arrays and options. Each error names the argument, the invalid value and the remedy."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rhofit.data import containers
from rhofit.data.axis import Axis
from rhofit.utils.arrays import Floats, Mask
from rhofit.utils.errors import Argument, InputError, InvalidRowsError, Message

NanPolicy = Literal["raise", "omit"]
Bounds = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)


def validate_rows(is_invalid: Mask, name: str, description: str, remedy: Message) -> None:
    """Raise `BadRows` for the argument `name` if any of `is_invalid` is true. `description` names those values."""
    if is_invalid.any():
        row_mask = flag_rows(is_invalid)
        raise InvalidRowsError(name, description, int(np.count_nonzero(row_mask)), int(np.argmax(row_mask)), remedy)


@contextmanager
def map_error_rows(inclusion_mask: Mask | None) -> Iterator[None]:
    """Convert the row index of a `BadRows` error from an index among the included rows to an input index."""
    try:
        yield
    except InvalidRowsError as error:
        raise error if inclusion_mask is None else error.map_rows(np.flatnonzero(inclusion_mask).item) from None


def validate_nonempty(name: str, complete_count: int, input_count: int) -> None:
    if not complete_count:
        cause = t"every row of {Argument(name)} holds a NaN" if input_count else t"{Argument(name)} is empty"
        raise InputError(t"{cause}; it needs at least one value")


def validate_positive_weight(name: str, has_positive_weight: Any) -> None:
    if not has_positive_weight:
        raise InputError(t"{Argument(name)} are all zero; at least one must be positive")


def validate_choice(value: Any, choices: Collection[str], name: str) -> None:
    if not isinstance(value, str) or value not in choices:
        choice_list = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {choice_list}; found {value!r}{format_suggestion(value, choices)}")


def format_suggestion(value: Any, choices: Collection[str]) -> str:
    """Return a message suffix that suggests the choice most similar to `value`, or "" if none is similar."""
    matches = difflib.get_close_matches(str(value), choices, n=1)
    return f"; did you mean {matches[0]!r}?" if matches else ""


def flag_rows(flags: Mask) -> Mask:
    """Return a mask of the rows in which any of `flags` is true."""
    return np.asarray(flags.reshape(len(flags), -1).any(axis=1))


def flatten_column(array: NDArray[Any], name: str) -> NDArray[Any]:
    if array.size != len(array):
        raise InputError(t"{Argument(name)} must be one column; found shape {array.shape}")
    return array.reshape(-1)


def parse_nonnegative(array: NDArray[Any], name: str) -> Floats:
    values = Axis().encode_values(flatten_column(array, name), name)
    validate_rows(values < 0, name, "negative values", "each must be nonnegative")
    return values


def parse_exposure(values: Any, is_integer: bool) -> Floats:
    """Validate the exposure of new responses: a scalar or one value per response. `is_integer` is for trials."""
    exposures = Axis().encode_values(values, "exposure")
    if not np.all((exposures >= 0) & np.isfinite(exposures)) or (is_integer and np.any(exposures % 1)):
        expected = "whole numbers of trials" if is_integer else "numbers"
        raise InputError(t"{Argument('exposure')} must hold {expected}, each finite and nonnegative")
    return exposures


def parse_tail_probability(level: Any) -> float:
    """Return (1 − `level`) / 2, the probability in each tail of a central interval."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; found {level!r}")
    return (1 - float(level)) / 2


def get_display_name(column: Any, default: str) -> str:
    name = containers.get_column_name(column)
    return str(name) if isinstance(name, str | int) and name != "" else default


def parse_weights(array: NDArray[Any], name: str) -> Floats:
    weights = parse_nonnegative(array, name)
    validate_positive_weight(name, weights.any())
    return weights


def parse_bounds(pair: Any, axis: Axis, name: str) -> Bounds:
    """Return the coordinates on `axis` of `pair`, which is (low, high). A bound that is None or infinite is open."""
    if pair is None:
        return UNBOUNDED
    if isinstance(pair, str) or not containers.has_rows(pair) or len(pair) != 2 or any(map(np.ndim, pair)):
        raise ValueError(f"{name} must be a pair (low, high); found {pair!r}")

    def encode_bound(bound: Any, default: float) -> float:
        if bound is None:
            return default
        return bound if isinstance(bound, float) and np.isinf(bound) else float(axis.encode_values(bound, name))

    low, high = map(encode_bound, pair, UNBOUNDED, strict=True)
    if not low < high:
        raise ValueError(f"{name} must be (low, high) with low < high; found ({pair[0]}, {pair[1]})")
    return low, high


def validate_within_bounds(values: Floats, bounds: Bounds, name: str, region: str = "support") -> None:
    if bounds != UNBOUNDED and (values.min() < bounds[0] or values.max() > bounds[1]):
        is_outside = (values < bounds[0]) | (values > bounds[1])
        validate_rows(is_outside, name, f"values outside the {region}", f"drop them or widen the {region}")


def parse_box(support: Any, axis: Axis, column_count: int, name: str = "support") -> Floats:
    """Return the bounds in `support` as one row (low, high) per column."""
    pairs = [support] * column_count if support is None or column_count == 1 else list(support)
    if column_count > 1 and (
        len(pairs) != column_count or any(pair is not None and not np.ndim(pair) for pair in pairs)
    ):
        raise ValueError(
            f"{name} must hold one pair (low, high) for each of the {column_count} columns; found {support!r}"
        )
    return np.array([parse_bounds(pair, axis, name) for pair in pairs])
