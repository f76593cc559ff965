"""The pipeline of `rf.smooth`."""

from collections.abc import Sequence

import numpy as np

from rhofit.estimation.curve_average import CurveAverage, add_splines, make_monotone, match_mean_response
from rhofit.estimation.mean_curve import fit_mean_and_noise, fit_with_theory_penalty
from rhofit.estimation.rate import DEFAULT_RATE_PENALTY
from rhofit.families.base import Family
from rhofit.families.selection import list_competing_families
from rhofit.preprocessing.series import Series
from rhofit.selection.penalties import BuiltInPenaltyRule
from rhofit.selection.theory import Theory


def fit_mean_curve(
    series: Series,
    requested_family: Family | None,
    model_names: Sequence[str],
    penalty_rule: BuiltInPenaltyRule,
    monotone: str | None,
    exclude_outliers: bool,
    has_weights: bool,
) -> CurveAverage:
    """Fit the rate models and the noise, average the selected rate with the splines, and apply the constraint."""
    families = list_competing_families(requested_family, series.y)
    allows_log_link = bool(series.y.min() >= 0) and not (requested_family and requested_family.is_additive)
    if isinstance(penalty_rule, Theory):
        if monotone:
            raise ValueError(f"the theorems do not cover monotone={monotone!r}; use penalty='calibrated'")
        state = fit_with_theory_penalty(series, families[0], has_weights, model_names, penalty_rule)
        return add_splines(CurveAverage.from_state(state), allows_log_link, DEFAULT_RATE_PENALTY, is_competing=False)
    if monotone:
        model_names = [name for name in model_names if name != "cycles"]
    is_binary = families[0].has_trials and np.max(series.exposure) == 1  # either response is then possible
    state = fit_mean_and_noise(series, families, model_names, penalty_rule, exclude_outliers and not is_binary)
    is_noise_known = families[0].noise_distribution is not None
    is_competing = "splines" in model_names and not is_noise_known
    average = add_splines(CurveAverage.from_state(state), allows_log_link, penalty_rule, is_competing)
    if not is_noise_known:
        average = match_mean_response(average)
    if monotone:
        average = make_monotone(average, is_increasing=monotone == "increasing")
    return average.refit_noise(families)
