"""Temporary storage for the chunks of parsed columns, which may not fit in memory."""

import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

type ColumnChunk = Callable[[], NDArray[Any]]
"""A function that loads the values of consecutive rows of one column."""

_MAX_MEMORY_BYTES = 2**26


class ChunkStore:
    """Stores arrays in memory up to `_MAX_MEMORY_BYTES`, and then in a temporary file that `stack` deletes."""

    def __init__(self, stack: ExitStack) -> None:
        self._file = stack.enter_context(tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES))  # noqa: SIM115
        self._lock = threading.Lock()

    def store_array(self, values: NDArray[Any]) -> ColumnChunk:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(values.tobytes())
        return partial(self._load_array, offset, values.nbytes, values.dtype)

    def store_indices(self, indices: NDArray[Any]) -> ColumnChunk:
        """Store strictly increasing `indices`. Consecutive ones are represented by their range alone."""
        if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
            return partial(np.arange, int(indices[0]), int(indices[-1]) + 1)
        return self.store_array(indices)

    def _load_array(self, offset: int, byte_count: int, dtype: Any) -> NDArray[Any]:
        with self._lock:
            self._file.seek(offset)
            return np.frombuffer(self._file.read(byte_count), dtype)


def concatenate_chunks(chunks: list[ColumnChunk]) -> NDArray[Any]:
    return np.concatenate([load_chunk() for load_chunk in chunks])


def gather_integers(chunks: list[ColumnChunk], indices: Any) -> Any:
    """Return `concatenate_chunks(chunks)[indices]` for integer `chunks`, with one chunk in memory at a time."""
    gathered = np.zeros(np.shape(indices), dtype=np.int64)
    start = 0
    for load_chunk in chunks:
        values = load_chunk()
        is_in_chunk = (np.asarray(indices) >= start) & (np.asarray(indices) < start + len(values))
        gathered = np.where(is_in_chunk, values.take(np.subtract(indices, start), mode="clip"), gathered)
        start += len(values)
    return gathered[()]
