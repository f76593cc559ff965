"""The final round of `rf.smooth`: the spline average against the selected rate, which may have jumps, peaks or cycles.

The round is decided row by row with a bounded statistic, so that a few large responses cannot win it for a curve that
follows them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.optimize import isotonic_regression

from rhofit.estimation.mean_curve import MeanCurveState
from rhofit.estimation.response_splines import BinnedResponses, ResponseSplines, fit_response_splines
from rhofit.families.base import Family
from rhofit.families.links import IDENTITY, LOG, Link
from rhofit.models.univariate.curve import Curve, interpolate_linearly
from rhofit.models.univariate.seasons import Season, compute_seasonal_factors, evaluate_with_seasons
from rhofit.preprocessing.series import MAX_SUBSAMPLE_SIZE
from rhofit.selection.candidate import (
    Candidate,
    PenaltyItem,
    build_average_candidate,
    compute_entropy_credit,
    format_average_label,
)
from rhofit.selection.penalties import CalibratedPenalty
from rhofit.selection.select import Comparison, SelectionRecord, select_candidate
from rhofit.selection.statistic import StatisticScale, TanhComparison
from rhofit.selection.table import SelectionTable
from rhofit.utils.arrays import Floats, compute_midpoints
from rhofit.utils.epsilons import LOOSE_TOLERANCE, ROUNDING_TOLERANCE, TINY

# `benchmarks.calibrate_smooth` measures the alternatives to these, on real tables and random truths.
RATE_BASE_PENALTY = 10.0  # added to the penalty of the selected rate, on the log-likelihood scale
JUMP_BASE_PENALTY = 4.0  # replaces it if the rate has significant jumps, which no spline describes
RATE_PENALTY_FACTOR = 0.8  # multiplies the penalty of the selected rate
TEMPERATURE = 3.0

_SPLINE_LABEL = "averaged splines"
_MIN_WEIGHT = 0.01  # of a member of the average; set by hand


@dataclass(frozen=True)
class CurveAverage:
    """The curve that `rf.smooth` reports, with the fits that it averages."""

    state: MeanCurveState  # its `rates` are those of `curve`
    curve: Curve  # the mean plus `state.response_shift`, without seasons
    table: SelectionTable
    dimension: float
    splines: ResponseSplines | None = None
    spline_weight: float = 0.0
    rate_curve: Curve | None = None  # the rate that was averaged, which has the mean of the inliers

    @property
    def seasons(self) -> tuple[Season, ...]:
        return self.state.fit.seasons if self.state.fit and self.spline_weight < 1 else ()

    @property
    def mean_bounds(self) -> tuple[float, float]:
        """Those of the selected rate, widened to hold the curve. Only a curve with seasons needs them."""
        if self.seasons or self.splines is None:
            low, high = self.state.mean_bounds
            return min(low, float(self.state.rates.min())), max(high, float(self.state.rates.max()))
        means = self.compute_knot_means(self.curve.knots)
        return float(max(means.min(), self.min_mean)), float(self.state.noise_model.family.clip_mean(means).max())

    @cached_property
    def min_mean(self) -> float:
        """Zero if the inliers are nonnegative and their noise is not known, and otherwise −∞."""
        state = self.state
        is_nonnegative = state.series.y.min() >= 0 or not np.any((state.series.y < 0) & ~state.outlier_mask)
        return 0.0 if is_nonnegative and state.noise_model.family.noise_distribution is None else -np.inf

    @classmethod
    def from_state(cls, state: MeanCurveState) -> CurveAverage:
        """Return the selected rate alone."""
        table = state.fit.selection.table if state.fit else SelectionTable.build_single_row("constant")
        return cls(state, state.curve, table, state.dimension)

    def replace_means(self, knots: Floats, means: Floats) -> CurveAverage:
        """Return a copy whose curve has `means`, without seasons, at `knots` on the axis of `curve`."""
        state, family = self.state, self.state.noise_model.family
        values = family.clip_mean(means).clip(self.min_mean) + state.response_shift
        floor = ROUNDING_TOLERANCE * values.max() + TINY
        curve = replace(self.curve, knots=knots, log_values=np.log(np.maximum(values, floor) * self.curve.scale))
        x = state.series.bin_coordinates
        rates = evaluate_with_seasons(curve, self.seasons, x) - state.response_shift
        return replace(self, curve=curve, state=replace(state, rates=family.clip_mean(rates).clip(self.min_mean)))

    def refit_noise(self, families: Sequence[Family]) -> CurveAverage:
        """Return a copy whose family and dispersion describe the residuals of `curve`."""
        if not self.spline_weight:
            return self
        state = replace(self.state, dimension=self.dimension)
        families = families if state.relative_dispersion is None else [state.noise_model.family]
        return replace(self, state=replace(state, noise_model=state.select_noise(families)))

    def compute_knot_means(self, knots: Floats) -> Floats:
        """Return the means at `knots`, without seasons."""
        log_values = interpolate_linearly(knots, self.curve.knots, self.curve.log_values)
        return np.exp(log_values) / self.curve.scale - self.state.response_shift


def add_splines(
    rate: CurveAverage, allows_log_link: bool, penalty_rule: CalibratedPenalty, is_competing: bool
) -> CurveAverage:
    """Fit the spline average. If `is_competing`, select among it, `rate` and their average."""
    state, series, family = rate.state, rate.state.series, rate.state.noise_model.family
    if len(series.bin_starts) < 2:
        mean = series.compute_mean_response(~state.outlier_mask)
        return rate.replace_means(rate.curve.knots, np.full(len(rate.curve.knots), mean)) if is_competing else rate
    responses = BinnedResponses(series, state.outlier_mask, state.noise_model)
    if responses.is_constant:
        return rate
    links: list[Link] = [IDENTITY, family.default_link] if family.has_trials else [IDENTITY] + [LOG] * allows_log_link
    splines = fit_response_splines(responses, links)
    rate = replace(rate, splines=splines)
    means = rate.compute_knot_means(rate.curve.knots)
    if not rate.seasons and np.any(means != (bounded_means := means.clip(*state.mean_bounds))):
        rate = rate.replace_means(rate.curve.knots, bounded_means)  # the interpolation of unequal cells may overshoot
    if not is_competing:
        return rate
    rate = match_mean_response(rate)
    record = _select_spline_weight(rate, splines, penalty_rule)
    weight, table = record.selected.fit, record.table
    if state.fit:
        table = table.append_earlier_round(state.fit.selection.table, penalty_factor=state.fit.cells.total_count)
    average = replace(
        rate, table=table, dimension=record.selected.dimension + 1, spline_weight=weight, rate_curve=rate.curve
    )
    if not weight:
        return average
    curve = rate.curve
    knots = np.union1d(curve.knots, (splines.grid - curve.origin) / curve.scale)
    spline_means = splines.evaluate_at(curve.origin + curve.scale * knots)
    return average.replace_means(knots, weight * spline_means + (1 - weight) * rate.compute_knot_means(knots))


def match_mean_response(average: CurveAverage) -> CurveAverage:
    """Move the curve, where it is least certain, so that the fitted values have the mean of the inliers."""
    state, series, curve = average.state, average.state.series, average.curve
    if average.splines is None:
        return average
    x, means = series.bin_coordinates, average.compute_knot_means(curve.knots)
    if state.noise_model.family.is_additive:
        direction = np.sqrt(np.interp(curve.coordinates, average.splines.grid, average.splines.variances))
        direction *= state.evaluate_relative_dispersion_at(curve.coordinates)
    else:
        direction = means * (1 - means).clip(0) if state.noise_model.family.has_trials else means
    exposures = average.splines.responses.series_sums[1]
    effects = np.interp(x, curve.coordinates, direction) * compute_seasonal_factors(curve, average.seasons, x)
    deficit = average.splines.responses.overall_mean * exposures.sum() - exposures @ state.rates
    return average.replace_means(curve.knots, means + direction * (deficit / (exposures @ effects + TINY)))


def make_monotone(average: CurveAverage, is_increasing: bool) -> CurveAverage:
    """Project the curve on the monotone ones, by least squares over the rows. That preserves its mean."""
    series, curve = average.state.series, average.curve
    exposures = series.sum_by_bin(lambda rows: series.weights[rows] * series.exposure[rows])
    nearest_knots = np.searchsorted(compute_midpoints(curve.coordinates), series.bin_coordinates)
    weights = np.bincount(nearest_knots, exposures, len(curve.knots)) + LOOSE_TOLERANCE * exposures.mean()
    means = isotonic_regression(average.compute_knot_means(curve.knots), weights=weights, increasing=is_increasing).x
    return average.replace_means(curve.knots, means)


def _select_spline_weight(
    rate: CurveAverage, splines: ResponseSplines, penalty_rule: CalibratedPenalty
) -> SelectionRecord[float]:
    """Select among candidates that are identified by the weight of `splines` in their average with `rate`."""
    state, series = rate.state, rate.state.series
    rate_means = state.rates / splines.responses.unit
    mean_differences = splines.evaluate_at(series.bin_coordinates) / splines.responses.unit - rate_means
    standard_deviations = np.sqrt(np.interp(series.bin_coordinates, splines.grid, splines.variances))

    def compute_block_sums(rows: slice) -> Floats:
        """Return the coefficients of the squared standardized residuals as a polynomial in the weight."""
        responses = splines.responses
        scales = series.expand_to_slice(standard_deviations, rows) * responses.compute_exposure_scales(rows)
        residuals = (responses.get_values(rows) - series.expand_to_slice(rate_means, rows)) / scales
        differences = series.expand_to_slice(mean_differences, rows) / scales
        terms = np.array([residuals**2, -2 * residuals * differences, differences**2])
        starts = np.arange(0, len(residuals), 1 + len(series.y) // MAX_SUBSAMPLE_SIZE)  # a block is one observation
        return np.add.reduceat(responses.apply_weights(terms, rows), starts, axis=1)

    block_sums = np.concatenate([compute_block_sums(rows) for rows in series.iterate_chunks()], axis=1)
    precision = 1 / series.variance_inflation
    if state.noise_model.is_dispersion_estimated:
        # The splines' lack of fit inflates their estimate of the variance, so the rate's residuals may lower it.
        residual_count = splines.responses.row_count - rate.dimension
        precision *= max(residual_count / (block_sums[0].sum() + ROUNDING_TOLERANCE), 1.0)

    def compare_weights(spline_weights: Sequence[float]) -> Comparison:
        log_densities = -0.5 * precision * np.vander(spline_weights, 3, increasing=True) @ block_sums
        return Comparison(TanhComparison(log_densities, np.ones(block_sums.shape[1])), StatisticScale(len(series.y)))

    def average_candidates(candidates: Sequence[Candidate[float]], table: SelectionTable) -> Candidate[float] | None:
        weights = np.exp((table.deficits.min() - table.deficits) / TEMPERATURE)
        weights /= weights.sum()
        if rate.seasons or weights.min() < _MIN_WEIGHT:  # seasons multiply the whole curve
            return None
        credit = compute_entropy_credit(weights, TEMPERATURE)
        average = build_average_candidate(float(weights[1]), candidates, weights, int(np.argmax(weights)), credit)
        if not (members := state.fit.candidate.fit.members if state.fit else ()):
            return average
        # The rate is an average too, and the last row of its table. Its members count one by one.
        leader = rate.table.labels[np.argmin(rate.table.deficits[:-1])] if weights[0] > weights[1] else _SPLINE_LABEL
        return replace(average, label=format_average_label(len(members) + 1, leader))

    rate_penalty = RATE_PENALTY_FACTOR * state.fit.log_likelihood_penalty if state.fit else 0.0
    rate_penalty += sum(season.dimension for season in rate.seasons)
    rate_penalty += JUMP_BASE_PENALTY if state.fit and len(state.fit.changes) else RATE_BASE_PENALTY
    rate_counts = {PenaltyItem.FIXED_COST: rate_penalty}
    spline_counts = {PenaltyItem.COMPLEXITY: splines.average.complexity}
    candidates = [
        Candidate(rate.table.labels[rate.table.selected_index], 0.0, max(rate.dimension - 1, 0), rate_counts),
        Candidate(_SPLINE_LABEL, 1.0, splines.average.dimension, spline_counts),
    ]
    return select_candidate(candidates, compare_weights, penalty_rule, average_candidates)
