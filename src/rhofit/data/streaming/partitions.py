"""A column that does not fit in memory, as partitions that can be read repeatedly: files, or a Dask collection."""

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

lazy import dask

from rhofit.data import containers
from rhofit.utils import progress
from rhofit.utils.errors import Argument, InputError
from rhofit.utils.threads import map_in_threads, split_evenly

type RawChunk = tuple[Any, Any]
"""Unvalidated values, and their weights or None."""

_MERGE_FAN_IN = 4  # summaries merged by one Dask task


@dataclass(frozen=True)
class LocalPartitions:
    """Partitions that are read in this process. Each of `readers` yields the consecutive chunks of one partition."""

    name: str
    readers: Sequence[Callable[[], Iterable[Any]]]
    row_count: int

    def reduce_chunks[Summary](
        self,
        weights: Any,
        accumulate: Callable[[RawChunk, Any], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """As `Source.reduce_chunks`, but in row order: `accumulate` and `merge` get the summary of earlier chunks."""
        stop_event = threading.Event()

        def reduce_partitions(reader_slice: slice) -> Summary | None:
            summary = None
            for index in range(len(self.readers))[reader_slice]:
                weight_chunks = iter(weights.readers[index]()) if weights else None
                for values in self.readers[index]():
                    if stop_event.is_set():
                        return None
                    summary = accumulate((values, weight_chunks and next(weight_chunks)), summary)
                    advance_progress(len(values))
            return summary

        with progress.track_stage("Reading the rows", self.row_count) as advance_progress:
            summaries = map_in_threads(reduce_partitions, split_evenly(len(self.readers), 4), stop_event)
        return functools.reduce(merge, [summary for summary in summaries if summary is not None])


@dataclass(frozen=True)
class DaskPartitions:
    """The blocks of a Dask collection. Workers summarize their local blocks, and only summaries are transferred."""

    collection: Any

    @property
    def name(self) -> str:
        name = self.collection.name if containers.is_dask_series(self.collection) else None
        return "" if name is None else str(name)

    def reduce_chunks[Summary](
        self,
        weights: Any,
        accumulate: Callable[[RawChunk, Any], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Summarize each block with `accumulate`, and combine the summaries in row order by a tree reduction."""
        blocks = _list_blocks(self.collection)
        weight_blocks = (
            [None] * len(blocks) if weights is None else _list_blocks(self._align_weights(weights.collection))
        )
        if len(weight_blocks) != len(blocks):
            raise InputError(
                t"{Argument('x')} and its weights must have the same partitions; "
                t"found {len(blocks)} and {len(weight_blocks)}"
            )
        accumulator = dask.delayed(_OpaqueFunction(accumulate), traverse=False)  # sent once to each worker
        summaries = [
            dask.delayed(_summarize_block)(accumulator, *chunk) for chunk in zip(blocks, weight_blocks, strict=True)
        ]
        while len(summaries) > 1:
            summaries = [
                dask.delayed(_merge_summaries)(merge, *summaries[start : start + _MERGE_FAN_IN])
                for start in range(0, len(summaries), _MERGE_FAN_IN)
            ]
        return summaries[0].compute()

    def _align_weights(self, weights: Any) -> Any:
        """Rechunk a Dask array of `weights` to the blocks of the values."""
        if (
            containers.is_dask_array(weights)
            and containers.is_dask_array(self.collection)
            and weights.chunks != self.collection.chunks
        ):
            if weights.shape[0] != self.collection.shape[0]:
                raise ValueError(
                    f"the weights have {weights.shape[0]} rows but x has {self.collection.shape[0]}; they must match"
                )
            return weights.rechunk({0: self.collection.chunks[0]})
        return weights


class _OpaqueFunction:
    """Wraps a function so that Dask does not traverse its bound arguments."""

    def __init__(self, function: Callable[[RawChunk, Any], Any]) -> None:
        self.function = function


def _summarize_block(accumulator: _OpaqueFunction, values: Any, weights: Any) -> Any:
    return accumulator.function((values, weights), None)


def _merge_summaries(merge: Callable[[Any, Any], Any], *summaries: Any) -> Any:
    return functools.reduce(merge, summaries)


def _list_blocks(collection: Any) -> list[Any]:
    blocks = collection.to_delayed()
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def convert_to_partitions(data: Any, name: str) -> LocalPartitions | DaskPartitions | None:
    """Return the partitions of `data`, the argument called `name`, or None if it is in memory."""
    if isinstance(data, LocalPartitions):
        return data
    if not containers.is_dask_collection(data):
        return None
    if data.ndim > 1 and data.shape[1:] != (1,):
        raise InputError(
            t"{Argument(name)} is a Dask collection of several columns; pass one column, or compute() a sample"
        )
    return DaskPartitions(data)
