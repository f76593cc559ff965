"""The rows of a partitioned column. Each pass validates and converts one chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhofit.data.axis import Axis, detect_time_zone
from rhofit.data.rows import RowPredicate, Rows, get_weights_argument
from rhofit.data.streaming.partitions import DaskPartitions, LocalPartitions, RawChunk, convert_to_partitions
from rhofit.data.streaming.source import Chunk
from rhofit.data.validation import NanPolicy, flatten_column, validate_nonempty, validate_positive_weight
from rhofit.data.weights import WeightSums, sum_unit_weights, sum_weights
from rhofit.utils.arrays import Indices
from rhofit.utils.errors import InvalidRowsError

type _PassState = tuple[StreamStatistics, Any]
"""The statistics of consecutive chunks, and their summary or None."""

type _Matches = tuple[int, Indices]
"""The input row count of consecutive chunks, and the indices of their rows that satisfy a predicate."""


@dataclass(frozen=True)
class StreamStatistics:
    """Statistics of consecutive chunks. Adding two instances concatenates their chunks."""

    input_row_count: int  # includes the rows with missing values
    complete_row_count: int = 0
    row_count: int = 0  # as `complete_row_count`, or the sum of the frequency weights
    extremes: NDArray[Any] = field(default_factory=lambda: np.empty(0))  # the values that determine the `Axis`
    weight_sums: WeightSums = field(default_factory=WeightSums)
    time_zone: Any = None
    error: InvalidRowsError | None = None

    @classmethod
    def from_rows(cls, rows: Rows, zone: Any) -> StreamStatistics:
        values = rows.values.reshape(-1)
        # Floats need no origin, so one value suffices to record their dtype.
        needs_range = values.dtype.kind != "f" and len(values) > 0
        extremes = np.r_[values.min(), values.max()] if needs_range else values[:1].copy()
        weight_sums = sum_unit_weights(len(values)) if rows.weights is None else sum_weights(rows.weights)
        return cls(rows.input_row_count, len(values), rows.row_count, extremes, weight_sums, zone)

    def __add__(self, later: StreamStatistics) -> StreamStatistics:
        nonempty_extremes = [values for values in (self.extremes, later.extremes) if len(values)]
        extremes = np.sort(np.concatenate(nonempty_extremes or [self.extremes]))
        error = self.error or (later.error and later.error.map_rows(lambda index: self.input_row_count + index))
        if self.error and later.error:
            error = self.error.merge_later_error(later.error)
        return StreamStatistics(
            self.input_row_count + later.input_row_count,
            self.complete_row_count + later.complete_row_count,
            self.row_count + later.row_count,
            np.append(extremes[:1], extremes[-1:]),
            self.weight_sums + later.weight_sums,
            self.time_zone or later.time_zone,
            error,
        )


@dataclass(frozen=True)
class _ChunkParser:
    """The settings with which a worker converts a `RawChunk` to a `Chunk`."""

    name: str
    has_frequency_weights: bool
    nan_policy: NanPolicy
    axis: Axis = field(default_factory=Axis)
    is_validated: bool = False  # whether an earlier pass accepted every row

    def parse_rows(self, raw_chunk: RawChunk) -> Rows:
        values, weights = raw_chunk
        if self.is_validated and weights is None and type(values) is np.ndarray and values.dtype.kind == "f":
            return Rows(values)
        return Rows.from_chunk(self.name, values, weights, self.has_frequency_weights, self.nan_policy)

    def accumulate_chunk(
        self, raw_chunk: RawChunk, state: _PassState | None, accumulate: Callable[..., Any]
    ) -> _PassState:
        """Add `raw_chunk` to `state`. A `BadRows` error is recorded, so that it can count the rows of all chunks."""
        statistics, summary = state or (StreamStatistics(0), None)
        try:
            rows = self.parse_rows(raw_chunk)
        except InvalidRowsError as error:
            return statistics + StreamStatistics(len(raw_chunk[0]), error=error), summary
        if len(rows.values) and (rows.values.dtype.kind in "Mm") == self.axis.is_time:
            chunk = Chunk.from_arrays(self.axis.encode_values(flatten_column(rows.values, self.name)), rows.weights)
            summary = accumulate(chunk, summary) if len(chunk.values) else summary
        return statistics + StreamStatistics.from_rows(rows, detect_time_zone(raw_chunk[0])), summary

    def accumulate_matches(self, raw_chunk: RawChunk, earlier: _Matches | None, predicate: RowPredicate) -> _Matches:
        rows = self.parse_rows(raw_chunk)
        indices = rows.find_input_indices(self.axis, predicate) if len(rows.values) else np.empty(0, dtype=np.intp)
        matches = rows.input_row_count, indices
        return _concatenate_matches(earlier, matches) if earlier else matches


def _merge_states(a: _PassState, b: _PassState, merge: Callable[[Any, Any], Any]) -> _PassState:
    return a[0] + b[0], b[1] if a[1] is None else a[1] if b[1] is None else merge(a[1], b[1])


def _concatenate_matches(a: _Matches, b: _Matches) -> _Matches:
    return a[0] + b[0], np.append(a[1], a[0] + b[1])


class Stream:
    """A `Source` that also has the interface of `Rows`. Its statistics are collected during the first pass."""

    def __init__(
        self,
        partitions: LocalPartitions | DaskPartitions,
        weights: LocalPartitions | DaskPartitions | None,
        parser: _ChunkParser,
    ) -> None:
        self._partitions = partitions
        self._weights = weights
        self._parser = parser
        self._statistics: StreamStatistics | None = None
        self.names = (partitions.name,) if partitions.name else ()
        self.has_frequency_weights = parser.has_frequency_weights
        self.has_weights = weights is not None

    @classmethod
    def from_input(
        cls, name: str, x: Any, weights: Any, has_frequency_weights: bool, nan_policy: NanPolicy
    ) -> Stream | None:
        """Return the stream of `x`, the argument called `name`, or None if it is in memory."""
        if (partitions := convert_to_partitions(x, name)) is None:
            return None
        weights_name = get_weights_argument(has_frequency_weights)
        weight_partitions = convert_to_partitions(weights, weights_name)
        if weights is not None and type(weight_partitions) is not type(partitions):
            raise TypeError(
                f"{name} is a Dask collection, so {weights_name} must be one too; found {type(weights).__name__}"
            )
        return cls(partitions, weight_partitions, _ChunkParser(name, has_frequency_weights, nan_policy))

    def reduce_chunks[Summary](
        self, accumulate: Callable[[Chunk, Summary | None], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """Make one pass. The first assumes an untransformed axis, and is repeated if the values need an origin."""
        parser = self._parser
        statistics, summary = self._partitions.reduce_chunks(
            self._weights, partial(parser.accumulate_chunk, accumulate=accumulate), partial(_merge_states, merge=merge)
        )
        if statistics.error:
            raise statistics.error
        if self._statistics is None:
            validate_nonempty(parser.name, statistics.complete_row_count, statistics.input_row_count)
            validate_positive_weight(
                get_weights_argument(self.has_frequency_weights), statistics.weight_sums.max_weight > 0
            )
            self._statistics = statistics
            is_validated = statistics.complete_row_count == statistics.input_row_count
            self._parser = replace(parser, axis=Axis.from_values(statistics.extremes), is_validated=is_validated)
            if self.axis.kind != "number":
                return self.reduce_chunks(accumulate, merge)
        return summary

    @property
    def statistics(self) -> StreamStatistics:
        """The statistics of all rows. Reading this makes a pass if none has been made."""
        if self._statistics is None:
            self.reduce_chunks(lambda *_: 0, max)
        assert self._statistics is not None
        return self._statistics

    @property
    def axis(self) -> Axis:
        return self._parser.axis

    @property
    def row_count(self) -> int:
        return self.statistics.row_count

    @property
    def effective_sample_size(self) -> float:
        if self.has_frequency_weights:
            return float(self.row_count)
        return self.statistics.weight_sums.effective_sample_size

    def find_input_indices(self, axis: Axis, predicate: RowPredicate) -> Indices:
        """Return the input indices of the rows that satisfy `predicate`, with values encoded by `axis`."""
        accumulate = partial(replace(self._parser, axis=axis).accumulate_matches, predicate=predicate)
        return self._partitions.reduce_chunks(self._weights, accumulate, _concatenate_matches)[1]
