"""The summary lines that report the detected properties of the data and the assumptions of a fit."""

from typing import Any

import numpy as np

from rhofit.data.axis import Axis
from rhofit.estimation.rate_fit import RateFit
from rhofit.inference.changes import Change
from rhofit.models.univariate.cell_fit import CellCandidate, CellFit
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.preprocessing.cells import Cells
from rhofit.preprocessing.timeline import Timeline
from rhofit.reporting.formatting import format_length, format_value
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import TIGHT_TOLERANCE
from rhofit.utils.text import format_count, format_list

# All set by hand. They affect only the text of a summary.
_MAX_LISTED_CHANGES = 5
_RELATIVE_ZERO_TOLERANCE = 1e-8  # a level below this fraction of the largest is printed as 0
_MIN_HARD_BOUNDARY_HEIGHT = 0.02  # of the density just inside a boundary, relative to the median density
_MIN_HARD_BOUNDARY_RATIO = 100  # of the density just inside a boundary to that just outside


def describe_curve(axis: Axis, x: Floats, y: Floats, changes: list[Change], unit_suffix: str) -> list[str]:
    """Describe the range of the curve (`x`, `y`) and its `changes`. `unit_suffix` is "" or a text like " per day"."""
    x_scale = float(np.ptp(x))

    def format_location(location: Any) -> str:
        return format_value(axis, float(axis.encode_values(location)), x_scale)

    y = np.where(np.abs(y) < _RELATIVE_ZERO_TOLERANCE * np.abs(y).max(), 0, y)
    low, high = (format_value(Axis(), level, float(np.ptp(y)) * 10) for level in (y.min(), y.max()))
    if low == high or np.ptp(y) <= TIGHT_TOLERANCE * abs(y.max()):
        return [f"It is constant, at {high}{unit_suffix}."]
    peak_location = format_value(axis, x[np.argmax(y)], x_scale)
    lines = [f"It runs between {low} and {high}{unit_suffix}, and is highest at {peak_location}."]
    lines += [
        f"It jumps from {change.before:.4g} to {change.after:.4g} at {format_location(change.at)} "
        f"(between {format_location(change.low)} and {format_location(change.high)})."
        for change in changes[:_MAX_LISTED_CHANGES]
    ]
    if len(changes) > _MAX_LISTED_CHANGES:
        lines.append(f"There are {len(changes) - _MAX_LISTED_CHANGES} more changes.")
    return lines


def describe_column(sample: BinnedSample, selected_candidate: CellCandidate | None) -> tuple[str, ...]:
    """Describe the weights, outliers, atoms, rounding, duplication, heaping and hard boundaries of `sample`."""
    column, screening, cells = sample.column, sample.screening, sample.cells
    axis = column.axis
    scale = float(np.diff(sample.frequencies.compute_quantiles([0.1, 0.9]))[0])
    notes = []
    if column.rows.has_weights and not column.rows.has_frequency_weights:
        notes.append(f"The weights leave the evidence of {format_count(column.rows.effective_sample_size, 'row')}.")
    if len(outliers := screening.outliers):
        values = format_list(format_value(axis, x, scale) for x in outliers.centers)
        notes.append(f"Set aside {format_count(outliers.row_counts.sum(), 'far outlier')}, at {values}.")
    if len(atoms := screening.atoms):
        masses = atoms.weights / atoms.cumulative_weights[-1] * sample.atom_fraction
        atom_list = format_list(
            f"{format_value(axis, x, scale)} ({mass:.1%})" for x, mass in zip(atoms.low, masses, strict=True)
        )
        notes.append(f"Exact values with a mass of their own: {atom_list}.")
    if screening.is_rounded:
        resolution = (
            f"a step of {format_length(axis, screening.resolution)}" if screening.resolution else "uneven steps"
        )
        notes.append(f"The values are recorded to {resolution}; ties were spread over it.")
    if screening.duplication_factor > 1:
        notes.append(
            f"Rows seem to be copied, about {screening.duplication_factor:.1f} times each, so they count for less."
        )
    if screening.heaping_period:
        period = format_length(axis, screening.heaping_period)
        notes.append(f"Values heap on round numbers, up to multiples of {period}; levelled.")
    if (
        cells is not None
        and selected_candidate is not None
        and (boundaries := _find_hard_boundaries(cells, selected_candidate.fit))
    ):
        locations = format_list(format_value(axis, boundary, scale) for boundary in boundaries)
        notes.append(f"The data stop at {'hard edges' if boundaries[1:] else 'a hard edge'} near {locations}.")
    return tuple(notes)


def _find_hard_boundaries(cells: Cells, fit: CellFit) -> list[float]:
    """Return the undeclared boundaries at which the density of `fit` drops from a non-negligible height."""
    heights = np.pad(fit.masses / cells.widths, 1)
    interior = cells.interior
    min_height = _MIN_HARD_BOUNDARY_HEIGHT * np.median(heights[1:][interior])
    adjacent_heights = heights[[interior.start, interior.start + 1]], heights[[interior.stop + 1, interior.stop]]
    return [
        cells.origin + cells.scale * boundary.location
        for boundary, (outer_height, inner_height) in zip((cells.lower, cells.upper), adjacent_heights, strict=True)
        if any(fit.has_hard_boundary)
        and boundary.kind != "declared"
        and boundary.spacing
        and inner_height > max(min_height, _MIN_HARD_BOUNDARY_RATIO * outer_height)
    ]


def describe_seasons(fit: RateFit, axis: Axis) -> tuple[str, ...]:
    periods = sorted(season.period * fit.cells.scale for season in fit.seasons)
    return tuple(f"It has a cycle that repeats every {format_length(axis, period)}." for period in periods)


def describe_timeline(timeline: Timeline, has_risk_bound: bool) -> tuple[str, ...]:
    """Describe the estimated window, the time resolution and the duplicated events of `timeline`."""
    screening, axis = timeline.screening, timeline.axis
    notes = []
    if timeline.is_window_estimated:
        caveat = ", so no bound is claimed" if has_risk_bound else ""
        notes.append(f"The window was estimated from the first and last events{caveat}.")
    if screening.resolution:
        notes.append(
            f"Times are recorded to a step of {format_length(axis, screening.resolution)}; ties were spread over it."
        )
    if screening.duplication_factor > 1:
        notes.append(f"Events come in batches of about {screening.duplication_factor:.1f}, so each counts for less.")
    return tuple(notes)
