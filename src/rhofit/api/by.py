"""`rf.by`: one fit for each group of rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rhofit.data import containers
from rhofit.data.validation import get_display_name
from rhofit.estimation.groups import (
    PER_ROW_OPTIONS,
    build_row_selector,
    find_group_rows,
    map_to_input_index,
    run_jobs,
)
from rhofit.results.fit import Fit
from rhofit.results.groups import Groups
from rhofit.utils.errors import InputError
from rhofit.utils.progress import show_progress, track_stage


def by(
    groups: Any,
    task: Callable[..., Any],
    *data: Any,
    executor: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> Groups:
    """Fit each group of rows separately. A group whose fit fails is reported, and does not affect the others.

    Parameters
    ----------
    groups : array_like
        The group key of each row.
    task : callable
        The fitting function, such as `rf.density`. It is called with each group's rows of `data`, and with `options`.
    *data : array_like, data frame or dict of columns
        The positional arguments of `task`, each with one row for each element of `groups`.
    executor : concurrent.futures.Executor or Dask client, optional
        Executes the fits. By default they are executed sequentially.
    progress : bool, optional
        Whether to show a progress bar for work that takes over a second. By default, only on a terminal.
    **options
        The keyword arguments of `task`. Arrays passed as `weights`, `frequencies`, `exposure`, `clusters`, `x`, `y`,
        `t` or `X` are split by group too. `nan_policy="omit"` also drops the rows whose group key is missing.

    Returns
    -------
    Groups
        A mapping from each group key to its fit.

    Raises
    ------
    ValueError
        If `groups` is empty or has missing values, if an argument has a different row count, or if every fit fails.
    TypeError
        If `task` is not callable, or no data are passed.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 5], 100))
    >>> fits = rf.by(np.repeat(["a", "b"], 100), rf.density, x, models="laws")
    >>> {key: round(fit.mean()) for key, fit in fits.items()}
    {'a': 0, 'b': 5}
    """
    return fit_groups(groups, task, data, options, executor, progress)[0]


def fit_groups(
    groups: Any,
    task: Callable[..., Any],
    data: Sequence[Any],
    options: dict[str, Any],
    executor: Any = None,
    progress: bool | None = None,
) -> tuple[Groups, dict[Any, InputError]]:
    """Return the result of `by`, and the error of each failed group with row indices into the full input."""
    if not callable(task):
        raise TypeError(f"task must be a function, such as rf.density; found {type(task).__name__}")
    rows_by_group = find_group_rows(groups, options.get("nan_policy") == "omit")
    row_count = len(groups)
    argument_selectors = [
        build_row_selector(argument, f"argument {index + 1} of the task", row_count)
        for index, argument in enumerate(data)
    ]
    option_selectors = {
        name: build_row_selector(value, name, row_count)
        for name, value in options.items()
        if name in PER_ROW_OPTIONS and containers.has_rows(value)
    }
    if not argument_selectors and not option_selectors:
        raise TypeError("data is empty; pass the data after task, as in rf.by(groups, rf.density, x)")
    jobs = (
        (
            [select_rows(rows) for select_rows in argument_selectors],
            options | {name: select_rows(rows) for name, select_rows in option_selectors.items()},
        )
        for rows in rows_by_group.values()
    )
    fits, errors = {}, {}
    with (
        show_progress(progress, "Fitting the groups"),
        track_stage("Fitting the groups", len(rows_by_group)) as advance_progress,
    ):
        outcomes = run_jobs(task, jobs, executor, len(rows_by_group))
        for (key, rows), (fit, error) in zip(rows_by_group.items(), outcomes, strict=True):
            if error:
                errors[key] = error.map_rows(partial(map_to_input_index, rows))
            else:
                fits[key] = fit.map_row_indices(rows.__getitem__) if isinstance(fit, Fit) else fit
            advance_progress(1)
    if not fits:
        key, error = next(iter(errors.items()))
        raise InputError(t"no group could be fitted; for {key!r}: {error}")
    return Groups(get_display_name(groups, "group"), fits, {key: str(error) for key, error in errors.items()}), errors
