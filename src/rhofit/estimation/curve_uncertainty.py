"""The band, the derivative's errors and the change points of an averaged mean curve."""

from dataclasses import replace
from functools import partial

import numpy as np

from rhofit.estimation.curve_average import CurveAverage
from rhofit.inference.bands import BandStandardErrors
from rhofit.inference.changes import NO_CHANGES
from rhofit.inference.derivative import evaluate_derivative
from rhofit.models.univariate.curve import Curve, evaluate_clamped
from rhofit.utils.arrays import Floats
from rhofit.utils.deferred import Deferred

_LEADING_WEIGHT = 0.5
_REFERENCE_CRITICAL_VALUE = 2.0


def defer_band_errors(average: CurveAverage) -> Deferred[BandStandardErrors]:
    """Return the errors of the leading member of `average`, widened by its distance from the averaged curve."""
    state, splines = average.state, average.splines
    if splines is not None and (average.spline_weight > _LEADING_WEIGHT or state.fit is None):
        values = evaluate_clamped(average.curve, splines.grid)
        offsets = values - state.response_shift - splines.evaluate_at(splines.grid)
        return Deferred(
            partial(_build_spline_band_errors, splines.grid, values, splines.defer_standard_errors(), offsets)
        )
    if state.fit is None:
        return Deferred.from_value(BandStandardErrors.from_zero_counts(float(state.series.exposure.sum())))
    return Deferred(partial(_widen_band_errors, state.fit.defer_band_errors(), state.curve, average.curve))


def defer_derivative_errors(average: CurveAverage) -> Deferred[Floats]:
    """Return the coordinates and the standard errors of the derivative as two rows.

    They are the errors of the splines' derivative, widened by its distance from that of the averaged curve. They are
    infinite if x is constant, and 0 if y is.
    """
    if (splines := average.splines) is None:
        return Deferred.from_value(np.array([[0.0], [np.inf if len(average.state.series.bin_starts) < 2 else 0.0]]))
    spline_slopes = np.gradient(splines.evaluate_at(splines.grid), splines.grid)
    offsets = evaluate_derivative(average.curve, splines.grid) - spline_slopes
    return Deferred(partial(_tabulate_errors, splines.grid, splines.defer_standard_errors(is_derivative=True), offsets))


def find_average_changes(average: CurveAverage, monotone: str | None) -> Floats:
    """Return the change points of the selected rate if it leads `average`. Their levels count a long tail."""
    state = average.state
    if state.fit is None or average.spline_weight > _LEADING_WEIGHT:
        return NO_CHANGES
    changes = state.fit.scale_changes(1.0, state.response_shift)
    sides = changes[:, 1:3]
    if average.rate_curve is not None:
        changes[:, 3:] += evaluate_clamped(average.rate_curve, sides) - evaluate_clamped(state.curve, sides)
    changes[:, 3:] = changes[:, 3:].clip(average.min_mean)
    if monotone:
        return changes[np.diff(evaluate_clamped(average.curve, sides))[:, 0] * np.diff(changes[:, 3:])[:, 0] > 0]
    return changes


def _tabulate_errors(x: Floats, errors: Deferred[Floats], offsets: Floats) -> Floats:
    return np.array([x, np.hypot(errors(), offsets)])


def _build_spline_band_errors(
    x: Floats, values: Floats, errors: Deferred[Floats], offsets: Floats
) -> BandStandardErrors:
    """Return the errors of √`values` that give a symmetric 95 % band for `values`."""
    roots, margins = np.sqrt(values), _REFERENCE_CRITICAL_VALUE * np.hypot(errors(), offsets)
    lower_errors, upper_errors = roots - np.sqrt((values - margins).clip(0)), np.sqrt(values + margins) - roots
    return BandStandardErrors(x, lower_errors / _REFERENCE_CRITICAL_VALUE, upper_errors / _REFERENCE_CRITICAL_VALUE)


def _widen_band_errors(rate_errors: Deferred[BandStandardErrors], rate: Curve, curve: Curve) -> BandStandardErrors:
    errors = rate_errors()
    offsets = np.sqrt(evaluate_clamped(rate, errors.coordinates)) - np.sqrt(evaluate_clamped(curve, errors.coordinates))
    return replace(
        errors, lower_errors=np.hypot(errors.lower_errors, offsets), upper_errors=np.hypot(errors.upper_errors, offsets)
    )
