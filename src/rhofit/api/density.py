"""`rf.density`: univariate and multivariate density estimation."""

from collections.abc import Sequence
from typing import Any

from rhofit.data.column import Column, read_rows
from rhofit.data.rows import Rows
from rhofit.data.validation import NanPolicy
from rhofit.estimation.density import fit_density
from rhofit.results.density import build_density
from rhofit.selection.penalties import parse_penalty_rule
from rhofit.utils.progress import show_progress

# The multivariate modules import SciPy modules that are slow to load.
lazy from rhofit.estimation.joint_density import fit_joint_density
lazy from rhofit.results.joint_density import build_joint_density


def density(
    x: Any,
    *,
    support: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    periodic: bool = False,
    models: str | Sequence[str] | None = None,
    penalty: Any = "calibrated",
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
) -> Any:
    """Estimate a probability density, without tuning parameters.

    Parameters
    ----------
    x : array_like, data frame or Dask column
        One column of numbers, dates or durations, or 2 to 10 columns of numbers.
    support : (low, high) or a sequence of such pairs, optional
        The bounds of the values, with an infinite bound for an unbounded side; one pair for each column. By default,
        hard boundaries are estimated.
    weights : array_like, optional
        Sampling weights, one for each row. The result does not depend on their scale.
    frequencies : array_like, optional
        Frequency weights: the number of times that each row was observed.
    periodic : bool, default False
        Whether the density is periodic on `support`, as for hours of the day or angles. Requires one column.
    models : str or sequence of str, optional
        The models whose candidates compete. The default is "laws", "mixtures", "splines", "irregular" and "regular"
        for one column, and "chains", "copulas" and "mixtures" for several.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.
    progress : bool, optional
        Whether to show a progress bar for work that takes over a second. By default, only on a terminal.

    Returns
    -------
    Density or JointDensity
        A `Density` for one column, and a `JointDensity` for several.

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
    >>> x = np.random.default_rng(0).normal(np.repeat([2, 8], 150))
    >>> rf.density(x).modes.round().tolist()
    [2.0, 8.0]
    """
    penalty_rule = parse_penalty_rule(penalty)
    with show_progress(progress, "Fitting the density"):
        rows = read_rows(x, weights, frequencies, nan_policy)
        if not isinstance(rows, Rows) or rows.values.size == len(rows.values):
            return build_density(fit_density(Column.from_rows(rows, support), models, penalty_rule, periodic))
        if periodic:
            raise ValueError(f"periodic=True requires one column; x has shape {rows.values.shape}")
        return build_joint_density(fit_joint_density(rows, support, models, penalty_rule))
