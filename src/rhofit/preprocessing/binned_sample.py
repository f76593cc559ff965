"""A screened and binned column: the input of the univariate models and of the summary."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rhofit.data.column import Column, is_outside
from rhofit.data.frequency_table import FrequencyTable
from rhofit.data.rows import RowPredicate
from rhofit.data.validation import Bounds
from rhofit.preprocessing.boundaries import Boundary
from rhofit.preprocessing.cells import Cells
from rhofit.preprocessing.density_cells import build_density_cells
from rhofit.preprocessing.screening import ScreeningResult, screen_values
from rhofit.utils.arrays import Indices
from rhofit.utils.epsilons import ROUNDING_TOLERANCE, TIGHT_TOLERANCE
from rhofit.utils.errors import Argument, InputError, Option


@dataclass(frozen=True)
class BinnedSample:
    column: Column
    screening: ScreeningResult
    cells: Cells | None  # None if every value is an atom
    periodic: bool = False

    @classmethod
    def from_column(cls, column: Column, periodic: bool = False) -> BinnedSample:
        """Screen and bin `column`. With `periodic`, the two bounds of its support are the same point."""
        support = column.support
        if periodic:
            screening, support = _screen_periodic_values(column.frequencies, *support)
        else:
            screening = screen_values(column.frequencies, support)
        cells = None
        if len(screening.continuous_part):
            cells = build_density_cells(screening, _compute_continuous_sample_size(column, screening), support)
        return cls(column, screening, cells and replace(cells, periodic=periodic), periodic)

    @classmethod
    def from_interval(cls, column: Column, skip_screening: bool) -> BinnedSample:
        """Bin `column` for the estimators of the papers, which span the declared support or else the data range."""
        support = column.support
        if skip_screening:
            screening = ScreeningResult.from_unscreened(column.frequencies)
        else:
            screening = screen_values(column.frequencies, support, is_bounded=bool(np.isfinite(support).all()))
        table = screening.continuous_part
        if len(table) < 2:
            raise InputError(
                t"{Argument('x')} has too few distinct values for a density on an interval; use rf.density"
            )
        lower, upper = (
            Boundary(bound, "declared", 0.0, bound)
            if np.isfinite(bound)
            else Boundary(float(extreme), "round", 0.0, bound)
            for bound, extreme in zip(support, (table.low[0], table.high[-1]), strict=True)
        )
        sample_size = _compute_continuous_sample_size(column, screening)
        return cls(column, screening, build_density_cells(screening, sample_size, support, (lower, upper)))

    @property
    def atom_fraction(self) -> float:
        """The fraction of the weight that is in atoms, with outliers excluded."""
        atom_weight = self.screening.atoms.cumulative_weights[-1]
        return float(atom_weight / (atom_weight + self.screening.continuous_part.cumulative_weights[-1]))

    @property
    def frequencies(self) -> FrequencyTable:
        return self.column.frequencies

    def find_outlier_indices(self) -> Indices:
        """Return the input indices of the outliers."""
        if not len(self.screening.outliers):
            return np.empty(0, dtype=np.intp)
        return self.column.rows.find_input_indices(self.column.axis, self.outlier_predicate)

    @property
    def outlier_predicate(self) -> RowPredicate:
        outliers = self.screening.outliers
        inliers = self.screening.continuous_part if len(self.screening.continuous_part) else self.screening.atoms
        inlier_value = inliers.centers[0]
        low = outliers.high[outliers.high < inlier_value].max(initial=-np.inf)
        high = outliers.low[outliers.low > inlier_value].min(initial=np.inf)
        return partial(is_outside, low=np.nextafter(low, np.inf), high=np.nextafter(high, -np.inf))


def _compute_continuous_sample_size(column: Column, screening: ScreeningResult) -> float:
    """Return the effective sample size of the continuous part, corrected for duplicated rows."""
    return (
        column.rows.effective_sample_size
        / screening.duplication_factor
        * screening.continuous_part.cumulative_weights[-1]
        / column.frequencies.cumulative_weights[-1]
    )


def _screen_periodic_values(table: FrequencyTable, low: float, high: float) -> tuple[ScreeningResult, Bounds]:
    """Cut the circle at the gap with the least weight in the quarter period around it, and screen the unrolled values.

    Also return their support: one period that starts at the cut.
    """
    period = high - low
    if not np.isfinite(period):
        raise InputError(t"periodic=True needs a finite support, such as {Option('support', '(0, 24)')}")
    if period < ROUNDING_TOLERANCE * max(abs(low), abs(high)):
        raise ValueError(
            f"support ({low}, {high}) is too short relative to its distance from zero; subtract its lower bound from x"
        )
    starts, stops = np.append(table.low, table.low + period), np.append(table.high, table.high + period)
    two_periods = FrequencyTable(starts, stops, np.tile(table.weights, 2), np.tile(table.row_counts, 2))
    gaps = two_periods.low[1 : len(table) + 1] - table.high
    cuts = table.high + gaps / 2
    window_starts = (cuts - low - period / 8) % period + low
    window_weights = two_periods.sum_weights_below(window_starts + period / 4)
    window_weights -= two_periods.sum_weights_below(window_starts)
    best = int(np.lexsort((-gaps, np.where(gaps > TIGHT_TOLERANCE * period, window_weights, np.inf)))[0])
    support = float(cuts[best]), float(cuts[best] + period)
    unrolled = two_periods[best + 1 : best + 1 + len(table)]
    unrolled = unrolled.merge_bins(np.flatnonzero(np.diff(unrolled.low, prepend=-np.inf) > 0))  # joins the two bounds
    return screen_values(unrolled, support, is_bounded=True), support
