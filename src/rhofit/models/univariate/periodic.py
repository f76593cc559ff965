"""Densities on a circle, which preprocessing has cut open where the data are sparsest."""

from dataclasses import replace

import numpy as np

from rhofit.models.univariate.cell_fit import CellFit
from rhofit.models.univariate.curve import Curve, compute_segment_masses, interpolate_linearly
from rhofit.preprocessing.cells import Cells
from rhofit.utils.epsilons import SQUARE_SAFE_TINY

_TAPER_FRACTION = 0.12  # Of the period, on each side of the cut, over which a density is adjusted. Set by hand.


def join_periodic_ends(cells: Cells, fit: CellFit) -> CellFit:
    """Return `fit` made continuous across the cut, by a quadratic taper of its root. A histogram is unchanged."""
    if fit.bin_edges is not None:
        return fit
    densities = fit.masses / cells.widths
    first_root, last_root = np.sqrt(np.maximum(densities[[0, -1]], SQUARE_SAFE_TINY))
    phases = (cells.centers - cells.edges[0]) / (cells.edges[-1] - cells.edges[0])
    taper = np.maximum(1 - phases / _TAPER_FRACTION, 0) ** 2 - np.maximum(1 - (1 - phases) / _TAPER_FRACTION, 0) ** 2
    roots = np.sqrt(densities)
    masses = np.maximum(roots + (last_root - first_root) / 2 * taper, roots / 4) ** 2 * cells.widths
    return replace(fit, masses=masses / masses.sum(), piecewise_density=None)


def wrap_curve(curve: Curve, low: float, high: float) -> Curve:
    """Return the periodic `curve` on [`low`, `high`], with the same total mass."""
    period = (high - low) / curve.scale
    cut = min(max((high - curve.origin) / curve.scale, curve.knots[0]), curve.knots[-1])
    cut_value = interpolate_linearly(np.array([cut]), curve.knots, curve.log_values)
    is_below, is_above = curve.knots < cut, curve.knots > cut
    knots = np.concatenate([[cut - period], curve.knots[is_above] - period, curve.knots[is_below], [cut]])
    log_values = np.concatenate([cut_value, curve.log_values[is_above], curve.log_values[is_below], cut_value])
    knots = np.maximum.accumulate((knots - knots[0]) * curve.scale + low).clip(low, high)
    knots[-1] = high
    for index in np.flatnonzero(np.diff(knots) <= 0)[::-1]:  # Separate the knots that rounding has made equal.
        knots[index] = np.nextafter(min(knots[index], knots[index + 1]), -np.inf)
    is_valid = (knots >= low) & (knots > np.append(-np.inf, np.maximum.accumulate(knots)[:-1]))
    knots, log_values = knots[is_valid], log_values[is_valid]
    log_normalizer = np.log(curve.cumulative_masses[-1] / compute_segment_masses(knots, log_values).sum())
    return Curve(knots, log_values + log_normalizer, (0.0, 0.0))
