"""Thread parallelism for functions that release the global interpreter lock."""

import contextvars
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from rhofit.utils.arrays import Floats

BLOCK_SIZE = 2**16  # the number of rows whose working arrays fit in the CPU cache


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    stop_event: threading.Event | None = None,
    max_workers: int = 8,
) -> list[Result]:
    """Return `function(item)` for each of `items`, in order, computed in a thread pool.

    `stop_event` is set on an exception or an interrupt, so that long calls can return early.
    """
    if len(items) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(min(len(items), os.process_cpu_count() or 1, max_workers)) as pool:
        try:
            # NumPy stores its floating-point error settings in the context.
            contexts = [contextvars.copy_context() for _ in items]
            return list(pool.map(lambda context, item: context.run(function, item), contexts, items))
        except BaseException:
            if stop_event is not None:
                stop_event.set()
            raise


def apply_elementwise(function: Callable[..., Floats], *arrays: Any) -> Floats:
    """Return `function(*arrays)` for an elementwise `function`, evaluated on blocks of the broadcast arrays."""
    broadcast = np.broadcast(*arrays)
    if broadcast.size <= BLOCK_SIZE:
        return function(*arrays)
    flat_arrays = [np.broadcast_to(array, broadcast.shape).reshape(-1) for array in arrays]
    values = np.empty(broadcast.size)

    def fill_block(block: slice) -> None:
        values[block] = function(*(array[block] for array in flat_arrays))

    map_in_threads(fill_block, split_into_blocks(broadcast.size))
    return values.reshape(broadcast.shape)


def split_into_blocks(row_count: int) -> list[slice]:
    """Return slices of at most `BLOCK_SIZE` rows: one slice, or an even number of them."""
    return split_evenly(row_count, 1 if row_count <= BLOCK_SIZE else 2 * -(-row_count // (2 * BLOCK_SIZE)))


def split_evenly(length: int, slice_count: int) -> list[slice]:
    """Return `slice_count` consecutive slices of nearly equal size that cover `range(length)`.

    `slice_count` must not depend on the machine, so that the order of summation is reproducible.
    """
    return [slice(length * k // slice_count, length * (k + 1) // slice_count) for k in range(slice_count)]
