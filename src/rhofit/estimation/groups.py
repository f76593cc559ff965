"""The pipeline of `rf.by`: splitting the data by group, and running one fit for each group."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Protocol

import numpy as np
lazy import narwhals as nw

from rhofit.data import containers
from rhofit.data.validation import validate_rows
from rhofit.utils import limits
from rhofit.utils.arrays import Indices
from rhofit.utils.errors import Argument, InputError
from rhofit.utils.progress import show_progress
from rhofit.utils.protocols import has_protocol_members

PER_ROW_OPTIONS = ("weights", "frequencies", "exposure", "clusters", "x", "y", "t", "X")
_MAX_PENDING_BATCHES = 256  # so that the groups' rows are not all copied at once
_TARGET_BATCH_COUNT = 200
_MAX_BATCH_SIZE = 16  # in jobs

type Job = tuple[list[Any], dict[str, Any]]  # the positional and keyword arguments of the task
type Outcome = tuple[Any, InputError | None]  # the fit, or the error


class _ExecutorProvider(Protocol):
    """A Dask client."""

    def get_executor(self, *, pure: bool) -> Executor: ...


def map_to_input_index(group_rows: Indices, index: int) -> int:
    """Map a row `index` within a group to the input. An `index` beyond the group is returned unchanged.

    Such an index refers to an array that the task built.
    """
    return int(group_rows[index]) if index < len(group_rows) else index


def run_jobs(task: Callable[..., Any], jobs: Iterator[Job], executor: Any, job_count: int) -> Iterator[Outcome]:
    """Yield the outcomes in order. Pending jobs are canceled if the iteration stops early."""
    if executor is None:
        yield from (_run_job(task, job) for job in jobs)
        return
    if has_protocol_members(executor, _ExecutorProvider):
        executor = executor.get_executor(pure=False)
    batches = itertools.batched(jobs, min(1 + job_count // _TARGET_BATCH_COUNT, _MAX_BATCH_SIZE), strict=False)
    # The base implementation needs only `submit`; Dask's override rejects `buffersize`.
    for outcomes in Executor.map(executor, partial(_run_batch, task), batches, buffersize=_MAX_PENDING_BATCHES):
        yield from outcomes


def _run_batch(task: Callable[..., Any], jobs: Sequence[Job]) -> list[Outcome]:
    return [_run_job(task, job) for job in jobs]


def _run_job(task: Callable[..., Any], job: Job) -> Outcome:
    """Return the fit, or a copy of the error: the original may not be picklable, and its traceback retains the data."""
    data, options = job
    try:
        with show_progress(False, ""):
            return task(*data, **options), None
    except Exception as error:  # the task may be user code
        return None, InputError(t"{error}" if str(error) else type(error).__name__)


def find_group_rows(groups: Any, omit_missing: bool) -> dict[Any, Indices]:
    """Return the row indices of each group, sorted by group key. Missing keys raise unless `omit_missing` is set."""
    series = nw.from_native(groups, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        is_missing, keys = series.is_null().to_numpy(), series.drop_nulls().to_numpy()
    else:
        keys = np.asarray(groups)
        if keys.ndim != 1:
            raise ValueError(f"groups must be one column, with the group of each row; found shape {keys.shape}")
        is_missing = (
            np.array([key is None or key != key for key in keys], bool) if keys.dtype.kind == "O" else keys != keys
        )
        keys = keys[~is_missing]
    remedy = "pass nan_policy='omit' to drop those rows"
    validate_rows(is_missing & (not omit_missing), "groups", "missing values", remedy)
    if not len(keys):
        raise ValueError("groups is empty; it needs at least one value")
    if keys.dtype.kind == "O":  # sorting Python objects is slow, so only the distinct ones are sorted
        code_by_key: dict[Any, int] = {}
        codes = np.array([code_by_key.setdefault(key, len(code_by_key)) for key in keys])
        sorted_keys = sorted(code_by_key, key=lambda key: (type(key).__name__, key))
        codes = np.argsort([code_by_key[key] for key in sorted_keys])[codes]
    else:
        unique_keys, codes = np.unique(keys, return_inverse=True)
        sorted_keys = list(unique_keys) if unique_keys.dtype.kind in "Mm" else unique_keys.tolist()
    limits.validate_limit("groups", len(sorted_keys))
    rows = np.flatnonzero(~is_missing)[np.argsort(codes, kind="stable")]
    return dict(zip(sorted_keys, np.split(rows, np.cumsum(np.bincount(codes))[:-1]), strict=True))


def build_row_selector(data: Any, argument: str, row_count: int) -> Callable[[Indices], Any]:
    """Return a function from row indices to those rows of `data`, which preserves frames, series and mappings.

    `data` must have `row_count` rows. `argument` is its name in error messages.
    """
    if isinstance(data, Mapping):
        selectors = {key: build_row_selector(column, f"column {key!r}", row_count) for key, column in data.items()}
        return lambda rows: {key: select_rows(rows) for key, select_rows in selectors.items()}
    wrapped = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    is_wrapped = isinstance(wrapped, nw.DataFrame | nw.Series)
    source = wrapped if is_wrapped else np.asanyarray(data)
    if not containers.has_rows(source) or len(source) != row_count:
        actual_count = len(source) if containers.has_rows(source) else "no"
        raise InputError(t"{Argument(argument)} has {actual_count} rows but groups has {row_count}; they must match")
    return (lambda rows: source[rows].to_native()) if is_wrapped else source.__getitem__
