"""`rf.smooth`: nonparametric regression on one predictor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from rhofit.data.axis import detect_time_zone
from rhofit.data.binary_response import encode_binary_response
from rhofit.data.validation import NanPolicy, get_display_name, validate_choice
from rhofit.estimation.rate import parse_rate_models
from rhofit.estimation.smoothing import fit_mean_curve
from rhofit.families.binomial import BINOMIAL
from rhofit.families.registry import parse_family
from rhofit.preprocessing.gross_errors import find_missing_value_codes
from rhofit.preprocessing.series import Series
from rhofit.results.mean_curve import MeanCurve
from rhofit.results.mean_curve_builder import build_mean_curve
from rhofit.selection.coefficients import RATE_COEFFICIENTS
from rhofit.selection.penalties import parse_penalty_rule
from rhofit.selection.theory import Theory
from rhofit.utils.progress import show_progress


def smooth(
    x: Any,
    y: Any,
    *,
    family: str = "auto",
    noise: Any = "auto",
    exposure: Any = None,
    weights: Any = None,
    monotone: Literal["increasing", "decreasing"] | None = None,
    exclude_outliers: bool = True,
    models: str | Sequence[str] | None = None,
    penalty: Any = "calibrated",
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
) -> MeanCurve:
    """Estimate the mean of `y` as a piecewise smooth function of `x`, without tuning parameters.

    Parameters
    ----------
    x : array_like
        Numbers, dates or durations, in any order. Ties are allowed.
    y : array_like
        The responses, one for each element of `x`.
    family : {"auto", "poisson", "binomial", "negative_binomial", "gamma", "real"}, default "auto"
        The response distribution. With "auto", 0 and 1, booleans and two labels are binomial; otherwise the other
        families that the values permit compete.
        With "poisson", the negative binomial competes too, unless `penalty="theory"`.
    noise : "auto" or frozen SciPy distribution, default "auto"
        The known distribution of real responses about the curve.
    exposure : array_like, optional
        The exposure of each row; the mean is per unit of it. For the binomial family, the number of trials.
    weights : array_like, optional
        Sampling weights, one for each row. The result does not depend on their scale.
    monotone : {"increasing", "decreasing"}, optional
        A constraint on the curve.
    exclude_outliers : bool, default True
        Whether gross errors, such as missing-value codes, are excluded. If False, every row counts towards the mean.
    models : str or sequence of str, optional
        The models whose candidates compete. The default is "trends", "splines", "irregular", "levels", "peaks" and
        "cycles".
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.
    progress : bool, optional
        Whether to show a progress bar for work that takes over a second. By default, only on a terminal.

    Returns
    -------
    MeanCurve
        The fitted mean, with its change points and outliers.

    Raises
    ------
    ValueError
        If `x` and `y` differ in length or have missing values, if `y` is invalid for `family`, or if an option is
        invalid.
    TypeError
        If `x`, `y` or `noise` has an unsupported type.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> x = np.arange(100)
    >>> y = np.where(x < 50, 1, 5) + np.random.default_rng(0).normal(scale=0.5, size=100)
    >>> rf.smooth(x, y).predict([25, 75]).round().tolist()
    [1.0, 5.0]
    """
    requested_family = parse_family(family, noise)
    penalty_rule = parse_penalty_rule(penalty, RATE_COEFFICIENTS)
    model_names = parse_rate_models(models, penalty_rule)
    if monotone is not None:
        validate_choice(monotone, ("increasing", "decreasing"), "monotone")
    variable_names = (get_display_name(x, "x"), get_display_name(y, "y"))
    if binary_response := encode_binary_response(y):
        y = binary_response.values
        if requested_family is None and (exposure is None or binary_response.labels):
            requested_family = BINOMIAL
    series = Series.from_input(x, y, requested_family, exposure, weights, nan_policy)
    # Counts of successes cannot exceed their trials, and the theorems hold for all rows.
    may_have_codes = not isinstance(penalty_rule, Theory) and not (requested_family and requested_family.has_trials)
    code_mask = find_missing_value_codes(series.y) if exclude_outliers and may_have_codes else np.zeros(0, dtype=bool)
    with show_progress(progress, "Fitting the curve"):
        valid_series = series.drop_rows(code_mask) if code_mask.any() else series
        average = fit_mean_curve(
            valid_series, requested_family, model_names, penalty_rule, monotone, exclude_outliers, weights is not None
        )
    axis = replace(series.axis, time_zone=detect_time_zone(x))
    labels = binary_response.labels if binary_response else None
    return build_mean_curve(average, series, code_mask, axis, variable_names, labels, exposure is not None, monotone)
