"""Alternating estimation of a mean curve by the rate models, and of its family, dispersion and outliers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rhofit.estimation.autocorrelation import estimate_variance_inflation
from rhofit.estimation.curve_outliers import DISTANT_ROW_SIGNIFICANCE_LEVEL, find_gross_errors, screen_deviations
from rhofit.estimation.rate import DEFAULT_RATE_PENALTY, fit_rate
from rhofit.estimation.rate_fit import RateFit, build_zero_curve
from rhofit.estimation.relative_dispersion import MIN_RELATIVE_DISPERSION, estimate_relative_dispersion
from rhofit.families.base import Family
from rhofit.families.noise_model import NoiseModel
from rhofit.families.poisson import POISSON
from rhofit.families.selection import select_family
from rhofit.models.univariate.curve import Curve, evaluate_clamped
from rhofit.preprocessing.initial_noise import estimate_initial_noise
from rhofit.preprocessing.series import MAX_SUBSAMPLE_SIZE, Series
from rhofit.selection.penalties import BuiltInPenaltyRule
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.epsilons import TINY

PILOT_MODELS = ("trends", "splines", "irregular", "levels")

# All set by hand.
_MEAN_RANGE_PADDING = 0.25  # the fraction of the responses' range by which a fitted mean may exceed that range
_MAX_NOISE_ITERATIONS = 3
_LOG_DISPERSION_TOLERANCE = 0.15  # a smaller change of the log-dispersion counts as convergence
_MAX_AUTOCORRELATION_ITERATIONS = 5
_MIN_INFLATION_RATIO = 1.15  # a smaller increase of the variance inflation factor counts as convergence


@dataclass(frozen=True)
class MeanCurveState:
    """The current estimates of the mean curve, the noise model and the outliers."""

    series: Series
    noise_model: NoiseModel
    outlier_mask: Mask  # the gross errors, which count towards nothing
    suspect_mask: Mask  # those, and the isolated rows in a long tail. The rate models omit all, lest they fit peaks
    rates: Floats  # the mean per unit of exposure in each value bin of `series`
    fit: RateFit | None = None
    response_shift: float = 0.0
    dimension: float = 0.0  # the effective number of parameters of the curve, including its level
    relative_dispersion: Curve | None = None  # the dispersion as a function of x, divided by its mean

    @property
    def curve(self) -> Curve:
        """The fitted mean plus `response_shift`, without seasons."""
        if self.fit is None:
            return build_zero_curve(self.series.x[0], self.series.x[-1])
        return self.fit.curve

    def fit_curve(self, model_names: Sequence[str], penalty_rule: BuiltInPenaltyRule) -> MeanCurveState:
        """Return the state with the curve refitted to the inliers under the current noise model."""
        cells, response_shift = self.series.build_cells(
            self.noise_model, self.rates, self.suspect_mask, self.outlier_mask
        )
        fit = None if cells is None else fit_rate(cells, model_names, penalty_rule)
        state = replace(
            self, fit=fit, response_shift=response_shift, dimension=fit.candidate.dimension + 1 if fit else 0
        )
        shifted_rates = fit.evaluate_at(self.series.bin_coordinates) if fit else np.zeros(len(self.rates))
        return replace(state, rates=(shifted_rates - response_shift).clip(*state.mean_bounds))

    @property
    def mean_bounds(self) -> tuple[float, float]:
        """The bounds on a fitted mean: the padded range of the binned responses, within the family's range."""
        if self.fit is None or (cells := self.fit.unseasoned_cells or self.fit.cells).exposure_table is None:
            return 0.0, 0.0
        counts, exposures = cells.frequencies.weights, cells.exposure_table.weights
        bin_means = counts[exposures > 0] / exposures[exposures > 0] - self.response_shift
        padding = _MEAN_RANGE_PADDING * np.ptp(bin_means)
        low, high = float(bin_means.min() - padding), float(bin_means.max() + padding)
        low = max(low, 0) if self.series.y.min() >= 0 and self.noise_model.family.noise_distribution is None else low
        return float(low), float(min(high, self.noise_model.family.mean_range[1]))

    @cached_property
    def subsample_indices(self) -> Indices:
        """The subsample of the inlier rows from which the noise is estimated.

        It omits stretches without noise, such as runs of zeros, which would lower the dispersion of the other rows.
        """
        rows = self.series.select_subsample_indices(self.outlier_mask, MAX_SUBSAMPLE_SIZE)
        if self.relative_dispersion is None:
            return rows
        return rows[self.evaluate_relative_dispersion(rows) > 2 * MIN_RELATIVE_DISPERSION]

    @cached_property
    def subsample_values(self) -> tuple[Floats, Floats, Floats]:
        """The responses, fitted means and exposures at `subsample_indices`."""
        series, rows = self.series, self.subsample_indices
        y, means, exposure = series.y[rows], series.compute_means(self.rates, rows), series.exposure[rows]
        # The fit omits the suspects in a long tail, so it may be 0 where their mean is not.
        tail_rate = (y - means) @ self.suspect_mask[rows] / max(exposure.sum(), TINY)
        return y, np.maximum(means, tail_rate * exposure) if tail_rate > 0 and y.min() >= 0 else means, exposure

    @property
    def residual_fraction(self) -> float:
        """The residual degrees of freedom, divided by the number of inliers."""
        return float(1 - self.dimension / np.count_nonzero(~self.outlier_mask))

    def estimate_noise(self, family: Family) -> NoiseModel:
        """Return the noise model of the quasi-likelihood variant of `family`, fitted to the current residuals."""
        family = family.get_quasi_family()
        noise_model = self.noise_model if family == self.noise_model.family else NoiseModel(family)
        return noise_model.refit_dispersion(
            *self.subsample_values, self.residual_fraction, self.evaluate_relative_dispersion(self.subsample_indices)
        )

    def evaluate_relative_dispersion(self, rows: Indices) -> Any:
        """Return the relative dispersion at `rows`, or the scalar 1.0 if it is constant."""
        return self.evaluate_relative_dispersion_at(self.series.x[rows])

    def evaluate_relative_dispersion_at(self, x: Floats) -> Any:
        return 1.0 if self.relative_dispersion is None else evaluate_clamped(self.relative_dispersion, x)

    def select_noise(self, families: Sequence[Family]) -> NoiseModel:
        """Return the noise model of the one of `families` that the current residuals select."""
        noise_models = [self.estimate_noise(family) for family in families]
        return select_family(noise_models, *self.subsample_values[:2]) if len(families) > 1 else noise_models[0]

    def replace_suspects(self, suspect_mask: Mask, distant_mask: Mask) -> MeanCurveState:
        """Return the state whose outliers are `distant_mask` and the gross errors among `suspect_mask`."""
        outlier_mask = distant_mask | find_gross_errors(self.series, self.noise_model, self.rates, suspect_mask)
        return replace(self, suspect_mask=suspect_mask | distant_mask, outlier_mask=outlier_mask)

    def refit_relative_dispersion(self, family: Family) -> MeanCurveState:
        """Return the state with a new relative dispersion curve, or `self` if the dispersion remains constant.

        It is constant for counts, whose mean determines their variance, and for a known noise distribution.
        """
        if family.is_discrete or family.noise_distribution is not None:
            return self
        fit_pilot = partial(fit_rate, model_names=PILOT_MODELS, penalty_rule=DEFAULT_RATE_PENALTY)
        curve = estimate_relative_dispersion(self.series, self.rates, family, fit_pilot)
        if curve is None and self.relative_dispersion is None:
            return self
        factors = None if curve is None else evaluate_clamped(curve, self.series.bin_coordinates)
        return replace(self, relative_dispersion=curve, series=replace(self.series, relative_dispersion=factors))


def fit_mean_and_noise(
    series: Series,
    families: Sequence[Family],
    model_names: Sequence[str],
    penalty_rule: BuiltInPenaltyRule,
    exclude_outliers: bool,
) -> MeanCurveState:
    """Fit the mean curve, and refit it while its residuals change the family, the dispersion or the suspects.

    The initial fit uses `families[0]`, and its residuals select one of `families`.
    """

    def screen_rows(series: Series, noise_model: NoiseModel) -> Mask:
        return series.screen_outliers(noise_model) if exclude_outliers else no_rows

    def confirm_rows(state: MeanCurveState, suspect_mask: Mask) -> MeanCurveState:
        if not exclude_outliers:
            return state
        confirm_outliers = partial(state.series.confirm_outliers, state.noise_model, state.rates)
        confirmed_mask = distant_mask
        if distant_mask.any():
            confirmed_mask = distant_mask & confirm_outliers(
                distant_mask, DISTANT_ROW_SIGNIFICANCE_LEVEL * len(series.y)
            )
        return state.replace_suspects(confirm_outliers(suspect_mask), confirmed_mask)

    no_rows = np.zeros(len(series.y), dtype=bool)
    robust_noise_model, noise_model = estimate_initial_noise(families[0], series.x, series.y, series.exposure)
    distant_mask, has_no_mean = screen_deviations(series, robust_noise_model) if exclude_outliers else (no_rows, False)
    noise_model = robust_noise_model if has_no_mean else noise_model
    screened_mask = screen_rows(series, noise_model) | distant_mask
    initial_rates = series.estimate_initial_rates(noise_model, screened_mask)
    state = MeanCurveState(series, noise_model, no_rows, no_rows, initial_rates).replace_suspects(
        screened_mask, distant_mask
    )
    is_pilot = noise_model.family.needs_pilot_fit
    state = state.fit_curve(*((PILOT_MODELS, DEFAULT_RATE_PENALTY) if is_pilot else (model_names, penalty_rule)))
    for _ in range(_MAX_NOISE_ITERATIONS):
        fitted_state = state
        state = state.replace_suspects(state.suspect_mask, distant_mask & state.outlier_mask)
        noise_model = state.select_noise(families)
        previous_state, state = state, state.refit_relative_dispersion(noise_model.family)
        if state is not previous_state:
            # A row may have been flagged only because the dispersion is lower at other values of x.
            state = replace(state, noise_model=state.estimate_noise(noise_model.family))
            state = confirm_rows(state, state.suspect_mask)
            noise_model = state.estimate_noise(noise_model.family)
        families = [noise_model.family]
        is_noise_unchanged = (
            noise_model.family == fitted_state.noise_model.family
            and abs(math.log(noise_model.dispersion / fitted_state.noise_model.dispersion)) < _LOG_DISPERSION_TOLERANCE
            and (state.relative_dispersion is None) == (fitted_state.relative_dispersion is None)
        )
        screened_mask = screened_mask if is_noise_unchanged else screen_rows(state.series, noise_model)
        state = confirm_rows(replace(state, noise_model=noise_model), screened_mask)
        if is_noise_unchanged and not is_pilot and np.array_equal(state.suspect_mask, fitted_state.suspect_mask):
            break
        state, is_pilot = state.fit_curve(model_names, penalty_rule), False
    if noise_model.family.noise_distribution is not None:
        return state
    return _refit_with_autocorrelation(state, model_names, penalty_rule)


def fit_with_theory_penalty(
    series: Series, family: Family, is_weighted: bool, model_names: Sequence[str], penalty_rule: BuiltInPenaltyRule
) -> MeanCurveState:
    """Fit the counts once as Poisson, with no outlier detection and no estimate of the dispersion."""
    if not family.has_risk_bound or is_weighted:
        cause = "weights" if is_weighted else f"family={family.name!r}"
        raise ValueError(
            f"the theorems cover only unweighted Poisson and binomial counts, not {cause}; use penalty='calibrated'"
        )
    no_rows = np.zeros(len(series.y), dtype=bool)
    state = MeanCurveState(series, NoiseModel(POISSON), no_rows, no_rows, np.ones(len(series.bin_starts)))
    return replace(state.fit_curve(model_names, penalty_rule), noise_model=NoiseModel(family))


def _refit_with_autocorrelation(
    state: MeanCurveState, model_names: Sequence[str], penalty_rule: BuiltInPenaltyRule
) -> MeanCurveState:
    """Refit the curve until the variance inflation factor converges.

    An overfitted curve absorbs autocorrelated noise, so each smoother refit increases the estimated factor.
    """
    for _ in range(_MAX_AUTOCORRELATION_ITERATIONS):
        noise_model = state.estimate_noise(state.noise_model.family)
        variance_inflation = estimate_variance_inflation(state.series, state.rates, noise_model)
        if variance_inflation < _MIN_INFLATION_RATIO * state.series.variance_inflation:
            break
        series = replace(state.series, variance_inflation=variance_inflation)
        state = replace(state, noise_model=noise_model, series=series).fit_curve(model_names, penalty_rule)
    return state
