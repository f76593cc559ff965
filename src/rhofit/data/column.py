"""One validated column of observations, with its weights and declared support."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rhofit.data.axis import Axis
from rhofit.data.frequency_table import FrequencyTable
from rhofit.data.rows import Rows
from rhofit.data.streaming.passes import build_frequency_table, sum_bin_weights
from rhofit.data.streaming.source import ArraySource, Source
from rhofit.data.streaming.stream import Stream
from rhofit.data.validation import Bounds, NanPolicy, flatten_column, parse_bounds
from rhofit.utils.arrays import Floats, Mask
from rhofit.utils.errors import InvalidRowsError

_MAX_MAGNITUDE = 1e300  # the range of the data, and the tails beyond it, must stay finite


def read_rows(x: Any, weights: Any, frequencies: Any, nan_policy: NanPolicy) -> Rows | Stream:
    """Return a `Stream` if `x` is partitioned, and otherwise its validated `Rows`."""
    if weights is not None and frequencies is not None:
        raise ValueError("pass weights or frequencies, not both")
    weighting = (weights, False) if frequencies is None else (frequencies, True)
    return Stream.from_input("x", x, *weighting, nan_policy) or Rows.from_input(x, *weighting, nan_policy)


def is_outside(values: Floats, weights: Floats | None, low: float, high: float) -> Mask:
    """Return a mask of the rows of positive weight whose value is outside [`low`, `high`]."""
    mask = (values < low) | (values > high)
    return mask if weights is None else mask & (weights > 0)


@dataclass(frozen=True)
class Column:
    rows: Rows | Stream
    axis: Axis
    support: Bounds
    source: Source
    frequencies: FrequencyTable  # of all rows, before screening

    @classmethod
    def from_rows(cls, rows: Rows | Stream, support: Any = None) -> Column:
        """Build the frequency table of `rows`, and validate it against `support`, a pair (low, high) or None."""
        source: Source
        if isinstance(rows, Stream):
            source = rows
            table = build_frequency_table(rows, rows.has_frequency_weights)
            axis, dtype = rows.axis, rows.statistics.extremes.dtype  # known only after the first pass
        else:
            raw_values = flatten_column(rows.values, "x")
            axis, dtype = Axis.from_values(raw_values), raw_values.dtype
            source = ArraySource(axis.encode_values(raw_values), rows.weights)
            table = build_frequency_table(source, rows.has_frequency_weights)
        bounds = parse_bounds(support, axis, "support")
        minimum, maximum = table.low[0], table.high[-1]
        if dtype.kind == "f" and dtype.itemsize < 8:
            # In single or half precision, a value equal to a bound may have been rounded to just outside it.
            tolerances = np.finfo(dtype).eps * np.abs([minimum, maximum])
            bounds = (
                float(minimum) if 0 < bounds[0] - minimum <= tolerances[0] else bounds[0],
                float(maximum) if 0 < maximum - bounds[1] <= tolerances[1] else bounds[1],
            )
        for (low, high), description, remedy in (
            (bounds, "values outside the support", "drop them or widen the support"),
            ((-_MAX_MAGNITUDE, _MAX_MAGNITUDE), "values beyond ±1e300", "remove them or set them to NaN"),
        ):
            if minimum < low or maximum > high:
                invalid_indices = rows.find_input_indices(axis, partial(is_outside, low=low, high=high))
                raise InvalidRowsError("x", description, len(invalid_indices), int(invalid_indices[0]), remedy)
        return cls(rows, axis, bounds, source, table)

    def sum_weights(self, edges: Floats, power: int = 1) -> Floats:
        """Return the sum of `weight**power` between consecutive `edges`.

        The rows are read again only if `power` is not 1 or an edge splits a bin of `frequencies`.
        """
        split_points = edges[:-1] if edges[-1] >= self.frequencies.high[-1] else edges
        if power == 1 and np.array_equal(self.frequencies.snap_to_bin_starts(split_points), split_points):
            return sum_bin_weights(ArraySource(self.frequencies.low, self.frequencies.weights), edges)
        return sum_bin_weights(self.source, edges, power)

    @property
    def in_memory_rows(self) -> Rows:
        """`rows`, for the estimators that do not accept a `Stream`."""
        assert isinstance(self.rows, Rows)
        return self.rows

    @property
    def values(self) -> Floats:
        return self.axis.encode_values(self.in_memory_rows.values.reshape(-1))

    @property
    def name(self) -> str:
        return self.rows.names[0] if self.rows.names else "x"
