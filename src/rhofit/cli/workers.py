"""The process pool that fits the groups of `--by` in parallel."""

import multiprocessing
import os
import signal
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack

_MIN_PARALLEL_GROUP_COUNT = 150  # with fewer groups, starting the workers costs more than it saves; set by hand
_MAX_WORKER_COUNT = 8


def create_executor(group_count: int, stack: ExitStack) -> Executor | None:
    """Return a process pool that `stack` shuts down, or None if the groups should be fitted in this process."""
    worker_count = min(os.cpu_count() or 1, _MAX_WORKER_COUNT)
    if group_count < _MIN_PARALLEL_GROUP_COUNT or worker_count < 2:
        return None
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Only the parent handles SIGINT. Workers inherit the ignored signal, so it also applies during their imports.
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))
        for _ in range(worker_count):
            pool.submit(int)  # a no-op that starts a worker
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    stack.callback(pool.shutdown, cancel_futures=True)
    return pool
