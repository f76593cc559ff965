"""Data as chunks that can be read repeatedly. A pass adds each chunk to a summary and merges the summaries."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rhofit.utils.arrays import Floats
from rhofit.utils.threads import map_in_threads, split_evenly

MIN_PARALLEL_ROW_COUNT = 2**19
_MAX_CHUNK_SIZE = 2**23  # rows


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a column. If `weights` is None, each has weight 1."""

    values: Floats
    weights: Floats | None = None

    @classmethod
    def from_arrays(cls, values: Floats, weights: Floats | None = None) -> Chunk:
        """Return a read-only chunk without the rows of zero weight."""
        if weights is not None and not weights.all():
            values, weights = values[weights > 0], weights[weights > 0]
        return cls(_make_readonly_view(values), None if weights is None else _make_readonly_view(weights))

    def sort_by_value(self) -> Chunk:
        if self.weights is None:
            return Chunk(np.sort(self.values))
        order = np.argsort(self.values)
        return Chunk(self.values[order], self.weights[order])


def _make_readonly_view(array: Floats) -> Floats:
    """Give all arrays one Numba type: kernels are recompiled for each layout and for read-only arrays, as Arrow's."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


class Source(Protocol):
    def reduce_chunks[Summary](
        self, accumulate: Callable[[Chunk, Summary | None], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """Make one pass over the chunks and return their summary, which must not depend on their order.

        `accumulate` receives a chunk and either None or the summary of other chunks, which it may modify in place.
        """


class ArraySource:
    """A `Source` of views of arrays in memory."""

    def __init__(self, values: Floats, weights: Floats | None = None, chunk_count: int | None = None) -> None:
        chunk_count = chunk_count or (
            1 if len(values) < MIN_PARALLEL_ROW_COUNT else 2 * math.ceil(len(values) / _MAX_CHUNK_SIZE / 2)
        )
        row_slices = split_evenly(len(values), chunk_count)
        chunks = [Chunk.from_arrays(values[rows], None if weights is None else weights[rows]) for rows in row_slices]
        self.chunks = [chunk for chunk in chunks if len(chunk.values)]

    def reduce_chunks[Summary](
        self, accumulate: Callable[[Chunk, Summary | None], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        return functools.reduce(merge, map_in_threads(lambda chunk: accumulate(chunk, None), self.chunks))
