"""The conversion of a candidate's masses on cells to a `Curve`."""

import itertools

import numpy as np

from rhofit.models.univariate.cell_fit import CellFit
from rhofit.models.univariate.curve import Curve, compute_segment_masses, interpolate_linearly
from rhofit.preprocessing.cells import Cells
from rhofit.utils.arrays import Floats, compute_cumulative_sums, compute_midpoints
from rhofit.utils.epsilons import TIGHT_TOLERANCE, TINY

# All of these are set by hand.
_BACKGROUND_COUNT = 0.02  # The mass of the Cauchy background of a density, in observations...
_MIN_BACKGROUND_SAMPLE_SIZE = 20  # ...out of at least this many.
_FLOOR_MASS = 1e-14  # Of the continuous part of data that consist of atoms only.
_EMPTY_BIN_LOG_DENSITY = -1e4
_MAX_LOG_WIDTH_RATIO, _MAX_LOG_DENSITY_RATIO = 2, 1  # Cells that differ by more in both are not interpolated.
_MIN_EXTRAPOLATION, _MAX_EXTRAPOLATION = -3, 1  # Of the log-density, from a cell's center to its edge.
_TAPER_KNOTS = np.array([0.0, 1, 2, 3, 5, 8, 12])  # Beyond an estimated boundary, in decay lengths.
_TAPER_HEIGHT = 0.8  # Relative to the step of the root density at the boundary.
_JUMP_BIN_RADIUS = 48  # The location of a jump is uncertain over this many value bins on each side...
_JUMP_CELL_RADIUS = 3  # ...within this many cells.
_MIN_JUMP_ROOT_RATIO = 1e-4  # Of the root densities on the two sides of a jump.
_MIN_JUMP_PROBABILITY = 1e-3  # A knot is dropped if the jump is less likely to be on its other side.


def interpolate_cell_fit(cells: Cells, fit: CellFit) -> tuple[Floats, Floats]:
    """Return increasing knots that cover all `cells`, and the log-density of `fit` at them."""
    if fit.piecewise_density is not None:
        return _pad_piecewise_density(cells, *fit.piecewise_density)
    return _smooth_discontinuities(cells, fit, *_interpolate_cell_centers(cells, fit))


def _pad_piecewise_density(cells: Cells, knots: Floats, densities: Floats) -> tuple[Floats, Floats]:
    """Return the knots and log-densities, extended with a density of 0 over any cells beyond `knots`."""
    lower_edges, upper_edges = (
        edges if len(edges) > 1 else edges[:0]
        for edges in (cells.edges[cells.edges <= knots[0]], cells.edges[cells.edges >= knots[-1]])
    )
    knots = np.concatenate([lower_edges, knots, upper_edges])
    densities = np.concatenate([np.zeros(len(lower_edges)), densities, np.zeros(len(upper_edges))])
    return _separate_duplicate_knots(knots, cells), np.log(np.maximum(densities, TINY))


def _interpolate_cell_centers(cells: Cells, fit: CellFit) -> tuple[Floats, Floats]:
    """Return knots at the cell centers and their log-densities, extrapolated to each jump and boundary."""
    log_densities = np.log(np.maximum(fit.masses / cells.exposures, TINY))
    support = cells.get_support_slice(fit.has_hard_boundary)
    # Interpolation between very unequal cells would extend the narrow cell's density over much of the wide one.
    breaks = np.flatnonzero(np.abs(np.diff(np.log(cells.widths))) > _MAX_LOG_WIDTH_RATIO) + 1
    breaks = breaks[np.abs(log_densities[breaks] - log_densities[breaks - 1]) > _MAX_LOG_DENSITY_RATIO]
    segment_edges = sorted({0, support.start, *fit.jumps, *breaks, support.stop, len(log_densities)})
    knots, log_values = [], []
    for start, stop in itertools.pairwise(segment_edges):
        x, y, bounds = cells.centers[start:stop], log_densities[start:stop], cells.edges[[start, stop]]
        changes = [0.0, 0.0]
        if stop - start > 1:
            changes = [(y[i] - y[j]) * (bounds[i] - x[i]) / (x[i] - x[j]) for i, j in ((0, 1), (-1, -2))]
        lower_change, upper_change = (min(max(change, _MIN_EXTRAPOLATION), _MAX_EXTRAPOLATION) for change in changes)
        knots += [bounds[:1], x, bounds[1:]]
        log_values += [y[:1] + lower_change, y, y[-1:] + upper_change]
    return _separate_duplicate_knots(np.concatenate(knots), cells), np.concatenate(log_values)


def _separate_duplicate_knots(knots: Floats, cells: Cells) -> Floats:
    """Separate equal `knots` by one ulp, in place: jumps are right-continuous, except at the upper boundary."""
    indices = np.flatnonzero(knots[1:] == knots[:-1])
    is_upper_boundary = knots[indices] == cells.upper.location
    knots[indices[~is_upper_boundary]] = np.nextafter(knots[indices[~is_upper_boundary]], -np.inf)
    knots[indices[is_upper_boundary] + 1] = np.nextafter(knots[indices[is_upper_boundary]], np.inf)
    return knots


def _smooth_discontinuities(cells: Cells, fit: CellFit, knots: Floats, log_values: Floats) -> tuple[Floats, Floats]:
    """Average the root density over the uncertain location of each jump and estimated boundary.

    The mean of the square root minimizes the Hellinger risk. Return the new knots and log-densities.
    """
    corrections = []  # pairs of knots and changes of the root density
    for boundary, is_hard, sign in zip((cells.lower, cells.upper), fit.has_hard_boundary, (-1, 1), strict=True):
        if is_hard and boundary.kind == "estimated":
            index = int(np.searchsorted(knots, boundary.location))
            inner_root, outer_root = np.exp(log_values[[index, index + sign]] / 2)
            if inner_root > outer_root:
                decay_length = min(1 / (cells.total_count * inner_root * inner_root), 3 * boundary.spacing)
                taper_knots = knots[index + sign] + sign * decay_length * _TAPER_KNOTS
                changes = _TAPER_HEIGHT * (inner_root - outer_root) * np.exp(-_TAPER_KNOTS)
                corrections.append((taper_knots[::sign], changes[::sign]))
    for jump in fit.jumps:
        index = int(np.searchsorted(knots, cells.edges[jump]))
        sides = slice(index - 1, index + 1)
        corrections.append(_compute_jump_correction(cells, fit, jump, knots[sides], np.exp(log_values[sides] / 2)))
    if not corrections:
        return knots, log_values
    new_knots = np.unique(np.concatenate([knots, *(points for points, _ in corrections)]))
    new_knots = new_knots[(new_knots >= knots[0]) & (new_knots <= knots[-1])]
    roots = np.exp(interpolate_linearly(new_knots, knots, log_values) / 2)
    min_roots = roots / 4  # A correction can overshoot where the density is steep beside a jump.
    for points, changes in corrections:
        is_in_range = (new_knots >= points[0]) & (new_knots <= points[-1])
        roots += interpolate_linearly(new_knots, points, changes) * is_in_range
    return new_knots, 2 * np.log(np.maximum(roots, min_roots))


def _compute_jump_correction(
    cells: Cells, fit: CellFit, jump: int, side_knots: Floats, side_roots: Floats
) -> tuple[Floats, Floats]:
    """Return points near cell edge `jump`, and the posterior mean change of the root density at them.

    `side_knots` are the two knots of the jump, and `side_roots` the root densities there.
    """
    table = cells.frequencies
    location = side_knots[1]
    bin_index = np.searchsorted(table.low, location)
    nearby_bins = slice(max(bin_index - _JUMP_BIN_RADIUS, 0), bin_index + _JUMP_BIN_RADIUS)
    # The densities on the two sides are valid only locally, and not beyond another jump.
    breaks = np.array([0, *fit.jumps, len(cells.widths)])
    start = max(jump - _JUMP_CELL_RADIUS, breaks[breaks < jump].max())
    stop = min(jump + _JUMP_CELL_RADIUS, breaks[breaks > jump].min())
    window = cells.edges[[start, stop]]
    points = np.concatenate([table.low[nearby_bins], table.high[nearby_bins], side_knots, window])
    points = np.unique(points.clip(*window))
    left_density, right_density = np.maximum(side_roots, _MIN_JUMP_ROOT_RATIO * side_roots.max()) ** 2
    midpoints = compute_midpoints(points)
    cumulative_exposures = cells.compute_cumulative_exposure(midpoints)
    jump_exposure = cells.compute_cumulative_exposure(side_knots[1:])
    cumulative_masses = np.interp(
        np.append(cumulative_exposures, jump_exposure),
        cells.compute_cumulative_exposure(cells.edges),
        compute_cumulative_sums(fit.masses),
    )
    # Moving the jump to a midpoint adds mass, computed either with constant sides or by rescaling the mass between
    # the two locations. The maximum is used, so that a jump does not cross cells that the fit explains otherwise.
    step = left_density - right_density
    replaced_densities = np.where(midpoints > location, right_density, left_density)
    rescaled_masses = (cumulative_masses[:-1] - cumulative_masses[-1]) * step / replaced_densities
    added_masses = np.maximum(step * (cumulative_exposures - jump_exposure), rescaled_masses)
    log_likelihoods = (
        table.sum_weights_below(midpoints) * np.log(left_density / right_density) - cells.total_count * added_masses
    )
    posterior_weights = np.exp(log_likelihoods - log_likelihoods.max()) * np.diff(points)
    posterior_cdf = np.append(0, np.cumsum(posterior_weights)) / max(posterior_weights.sum(), TINY)
    cdf_changes = posterior_cdf - (points >= location)
    is_retained = np.convolve(np.abs(cdf_changes) > _MIN_JUMP_PROBABILITY, [1, 1, 1], "full")[1:-1].astype(bool)
    is_retained |= (points == side_knots[0]) | (points == side_knots[1])
    return points[is_retained], (side_roots[1] - side_roots[0]) * cdf_changes[is_retained]


def build_density_curve(
    cells: Cells, knots: Floats, log_values: Floats, mass: float = 1.0, is_exact: bool = False
) -> Curve:
    """Return the curve plus a small Cauchy background over the declared support, normalized to `mass`.

    If the density is an `exact` formula, such as a projection, the background is too small to change its digits.
    """
    lower, upper = cells.lower, cells.upper
    log_values = log_values - np.log(compute_segment_masses(knots, log_values).sum())
    center, half_width = (lower.location + upper.location) / 2, (upper.location - lower.location) / 2
    lower_knots = center - _build_geometric_grid(center - knots[0], center - lower.declared_bound)[::-1]
    upper_knots = center + _build_geometric_grid(knots[-1] - center, upper.declared_bound - center)
    lower_knots[:1], upper_knots[-1:] = lower.declared_bound, upper.declared_bound
    knots = np.concatenate([lower_knots, knots, upper_knots])
    log_values = np.concatenate([np.full(len(lower_knots), -np.inf), log_values, np.full(len(upper_knots), -np.inf)])
    background_count = TIGHT_TOLERANCE if is_exact else _BACKGROUND_COUNT
    background_mass = background_count / max(cells.total_count, _MIN_BACKGROUND_SAMPLE_SIZE)
    z = (knots - center) / half_width
    log_background = np.log(background_mass / np.pi / half_width) - 2 * np.log(np.hypot(1, z))
    tail_lengths = (
        float(center - knots[0]) if np.isinf(lower.declared_bound) else 0.0,
        float(knots[-1] - center) if np.isinf(upper.declared_bound) else 0.0,
    )
    log_values = np.logaddexp(log_values, log_background)
    total_mass = Curve(knots, log_values, tail_lengths).cumulative_masses[-1]
    return Curve(knots, log_values + np.log(mass / total_mass), tail_lengths, cells.origin, cells.scale)


def _build_geometric_grid(start: float, stop: float) -> Floats:
    """Return points in (`start`, `stop`] with a ratio of at most 2, or none if that interval is empty or infinite."""
    if not start < stop < np.inf:
        return np.empty(0)
    return np.geomspace(start, stop, 2 + int(np.log2(stop / start)))[1:]


def build_step_curve(edges: Floats, masses: Floats) -> Curve:
    """Return the piecewise-constant density with `masses` between `edges`."""
    knots = np.repeat(edges, 2)[1:-1]
    knots[1:-1:2] = np.nextafter(knots[1:-1:2], -np.inf)
    log_values = np.where(masses > 0, np.log(np.maximum(masses, TINY)) - np.log(np.diff(edges)), _EMPTY_BIN_LOG_DENSITY)
    return Curve(knots, np.repeat(log_values, 2), (0.0, 0.0))


def build_floor_curve(values: Floats, support: tuple[float, float]) -> Curve:
    """Return a positive density of negligible mass on `support`, centered and scaled by the sorted `values`."""
    center = values[0] / 2 + values[-1] / 2
    width = (values[-1] - values[0]) or abs(values[0]) or 1.0
    low, high = (support[0] - center) / width, (support[1] - center) / width
    knots = np.unique(np.array([low if np.isfinite(low) else -1.0, 0.0, high if np.isfinite(high) else 1.0]))
    tail_lengths = float(np.isinf(low)), float(np.isinf(high))
    return Curve(knots, np.full(len(knots), np.log(_FLOOR_MASS / (np.ptp(knots) + 2))), tail_lengths, center, width)
