"""`rf.histogram`: a histogram with automatically selected bins."""

from collections.abc import Sequence
from typing import Any

from rhofit.data.column import Column, read_rows
from rhofit.data.validation import NanPolicy
from rhofit.estimation.density import fit_density
from rhofit.estimation.histogram import select_bin_edges
from rhofit.models.names import parse_model_names
from rhofit.results.histogram import Histogram, build_histogram
from rhofit.selection.penalties import parse_penalty_rule
from rhofit.selection.theory import Theory
from rhofit.utils.progress import show_progress


def histogram(
    x: Any,
    *,
    support: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    regular: bool = False,
    models: str | Sequence[str] | None = None,
    penalty: Any = "calibrated",
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
) -> Histogram:
    """Compute a histogram with automatically selected bins.

    A density is fitted as by `density`, and the edges are those whose histogram is closest to it.

    Parameters
    ----------
    x : array_like or Dask column
        One column of numbers, dates or durations.
    support : (low, high), optional
        The bounds of the values, with an infinite bound for an unbounded side.
    weights : array_like, optional
        Sampling weights, one for each row. The result does not depend on their scale.
    frequencies : array_like, optional
        Frequency weights: the number of times that each row was observed.
    regular : bool, default False
        Whether the bins have equal widths, except for one wider bin on each side that has outliers.
    models : str or sequence of str, optional
        The models whose candidates compete for the density, as in `density`.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.
    progress : bool, optional
        Whether to show a progress bar for work that takes over a second. By default, only on a terminal.

    Returns
    -------
    Histogram
        The `edges` and `counts`, which cover every row.

    Raises
    ------
    ValueError
        If `x` is empty, has missing values or values outside `support`, or if an option is invalid.
    TypeError
        If `x` does not hold real numbers, dates or durations.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).normal(size=200)
    >>> fit = rf.histogram(x)
    >>> np.array_equal(fit.counts, np.histogram(x, fit.edges)[0])
    True
    """
    penalty_rule = parse_penalty_rule(penalty)
    if regular and isinstance(penalty_rule, Theory):  # the selected partition then gives the bin edges directly
        if parse_model_names(models, ["regular"]) != ["regular"]:
            raise ValueError(f"regular=True with penalty='theory' requires models=['regular']; found {models!r}")
        models, regular = "regular", False
    with show_progress(progress, "Choosing the bins"):
        column = Column.from_rows(read_rows(x, weights, frequencies, nan_policy), support)
        density_fit = fit_density(column, models, penalty_rule)
        return build_histogram(density_fit, select_bin_edges(density_fit, regular), is_weighted=weights is not None)
