"""Responses sorted by x, and their reduction to the counts and exposures of a Poisson rate.

Rows are pooled in bins, one per distinct value of x if there are few. A fit is stored as one rate per bin, and rows
are processed in chunks, so that little memory is needed in addition to the data.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.ndimage import maximum_filter1d, uniform_filter1d

from rhofit.data.arrays import convert_to_array
from rhofit.data.axis import Axis
from rhofit.data.frequency_table import FrequencyTable
from rhofit.data.response import Response
from rhofit.data.validation import NanPolicy, flatten_column
from rhofit.families.base import Family
from rhofit.families.gaussian import GAUSSIAN, build_winsorizer
from rhofit.families.noise_model import NoiseModel
from rhofit.families.scipy_interface import get_quantile_function
from rhofit.preprocessing.cells import Cells
from rhofit.preprocessing.outliers import (
    OUTLIER_FALSE_POSITIVE_RATE,
    SCREENING_FALSE_POSITIVE_RATE,
    compute_isolated_row_tolerance,
    compute_running_median,
    confirm_outliers,
    screen_outliers,
)
from rhofit.preprocessing.rate_cells import build_rate_cells
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.epsilons import LOOSE_TOLERANCE, SQUARE_SAFE_TINY, TIGHT_TOLERANCE
from rhofit.utils.seed import SEED

# These thresholds are set by hand.
MAX_SUBSAMPLE_SIZE = 30_000  # rows from which the family and the dispersion are estimated
_MAX_BIN_COUNT = 2**14
_NEIGHBORHOOD_RADIUS = 8  # the outlier test of a row uses neighbors at most this many rows away
_DISPERSION_SAFETY_FACTOR = 1.25  # allows for the estimation error of the relative dispersion in outlier tests
_MAX_OUTLIER_FRACTION = 0.5  # if screening flags this fraction of the rows, none is treated as an outlier
_BASE_WINDOW_SIZE = 9  # of the initial running median (in bins) or mean (in rows)
_WINDOW_GROWTH_DIVISOR = 150  # the running mean widens by the row count divided by this
_RESPONSE_SHIFT_FACTOR = 10  # real responses are shifted by this many ranges, where the logarithm is nearly linear
_MIN_RELATIVE_VARIANCE = 1e-10  # of a continuous response, as a multiple of the row count times its squared mean
_MIN_SAMPLE_SIZE = 8.0  # for penalties
_MAX_SAMPLE_SIZE_PER_ROW = 300  # for penalties

_CHUNK_SIZE = 2**15


@dataclass(frozen=True)
class Series:
    """The rows of a `Response` sorted by `x`, the coordinates of the predictor on `axis`."""

    x: Floats
    y: Floats
    exposure: Floats
    weights: Floats  # they sum to the effective sample size
    axis: Axis
    input_row_count: int  # includes the rows of zero weight or exposure, which are not stored
    input_indices: Indices | None  # None if all input rows are stored, in order
    relative_dispersion: Floats | None = None  # each bin's dispersion over the mean dispersion; None if constant
    variance_inflation: float = 1.0  # the number of correlated rows with the information of one independent row

    @classmethod
    def from_input(
        cls, x: Any, y: Any, family: Family | None, exposure: Any, weights: Any, nan_policy: NanPolicy
    ) -> Series:
        validate = None if family is None else family.validate_response
        response = Response.from_input("x", x, y, exposure, weights, validate, nan_policy)
        x_values = flatten_column(convert_to_array(x, "x")[0], "x")
        x_values = x_values if response.input_indices is None else x_values[response.input_indices]
        axis = Axis.from_values(x_values)
        coordinates = axis.encode_values(x_values)
        if (order := _compute_sort_order(coordinates, response)) is not None:
            coordinates, response = coordinates[order], response.take_subsample(order)
        return cls(
            coordinates,
            response.y,
            response.exposure,
            response.weights,
            axis,
            response.input_row_count,
            response.input_indices,
        )

    @cached_property
    def bin_starts(self) -> Indices:
        """The index of the first row of each bin."""
        if np.count_nonzero(self.x[1:] != self.x[:-1]) < _MAX_BIN_COUNT:
            return np.append(0, np.flatnonzero(self.x[1:] != self.x[:-1]) + 1)
        return np.unique(np.searchsorted(self.x, self.x[:: len(self.x) // _MAX_BIN_COUNT + 1]))

    @cached_property
    def bin_coordinates(self) -> Floats:
        """The x of the median row of each bin."""
        return self.x[(self.bin_starts + np.append(self.bin_starts[1:], len(self.x)) - 1) // 2]

    def drop_rows(self, mask: Mask) -> Series:
        """Return the series without the rows where `mask` is true."""
        rows = np.flatnonzero(~mask)
        columns = (self.x[rows], self.y[rows], self.exposure[rows], self.weights[rows])
        return Series(*columns, self.axis, self.input_row_count, self.get_input_indices(rows))

    def get_input_indices(self, rows: Indices) -> Indices:
        return rows if self.input_indices is None else self.input_indices[rows]

    def compute_mean_response(self, mask: Mask) -> float:
        """Return the weighted mean of `y` per unit of exposure, over the rows where `mask` is true."""
        total, exposure = sum(
            np.array([self.y[rows], self.exposure[rows]]) @ (self.weights[rows] * mask[rows])
            for rows in self.iterate_chunks()
        )  # type: ignore[misc]
        return float(total / exposure)

    def expand_to_rows(self, bin_values: Floats, rows: Indices) -> Floats:
        """Return the entry of `bin_values` for the bin of each of `rows`."""
        return bin_values[np.searchsorted(self.bin_starts, rows, side="right") - 1]

    def select_subsample_indices(self, is_excluded: Mask, max_size: int) -> Indices:
        """Return the indices of at most `max_size` evenly spaced rows, without those where `is_excluded`."""
        rows = np.arange(0, len(self.x), 1 + len(self.x) // max_size)
        return rows[~is_excluded[rows]]

    def take_adjacent_pairs(self) -> Indices:
        """Return the indices of k ≤ `MAX_SUBSAMPLE_SIZE` evenly spaced rows and their successors, with shape (2, k)."""
        rows = np.arange(0, len(self.x) - 1, 1 + len(self.x) // MAX_SUBSAMPLE_SIZE)
        return np.array([rows, rows + 1])

    def compute_means(self, rates: Floats, rows: Indices) -> Floats:
        """Return the expected responses of `rows`, from `rates` with one entry per bin."""
        return self.expand_to_rows(rates, rows) * self.exposure[rows]

    def screen_outliers(
        self, noise_model: NoiseModel, false_positive_rate: float = SCREENING_FALSE_POSITIVE_RATE
    ) -> Mask:
        """Return a mask of the rows that are suspected to be outliers before any fit."""

        def test_rows(rows: slice, significance_level: float) -> Mask:
            local_model = self.localize_noise_model(noise_model, rows, is_conservative=True)
            return screen_outliers(local_model, self.y[rows], self.exposure[rows], significance_level)

        is_suspect = self._run_outlier_test(test_rows, false_positive_rate)
        return is_suspect & (is_suspect.mean() < _MAX_OUTLIER_FRACTION)

    def confirm_outliers(
        self,
        noise_model: NoiseModel,
        rates: Floats,
        is_suspect: Mask,
        false_positive_rate: float = OUTLIER_FALSE_POSITIVE_RATE,
    ) -> Mask:
        """Return the outlier mask, given the `rates` per bin of a fit without the rows where `is_suspect`."""
        tolerances = compute_isolated_row_tolerance(
            self.bin_coordinates, rates, np.diff(self.bin_starts, append=len(self.x)) == 1
        )

        def test_rows(rows: slice, significance_level: float) -> Mask:
            return confirm_outliers(
                self.localize_noise_model(noise_model, rows, is_conservative=True),
                self.y[rows],
                self.expand_to_slice(rates, rows),
                self.exposure[rows],
                is_suspect[rows],
                significance_level,
                self.expand_to_slice(tolerances, rows),
            )

        return self._run_outlier_test(test_rows, false_positive_rate)

    def estimate_initial_rates(self, noise_model: NoiseModel, is_excluded: Mask) -> Floats:
        """Return one rate per bin, which determines the variance of each row before any fit.

        It is a running mean or, with a given noise distribution, a running median.
        """
        if (distribution := noise_model.family.noise_distribution) is not None:
            noise_median = get_quantile_function(distribution)(np.array(0.5))
            first_row_rates = (self.y[self.bin_starts] - noise_median) / self.exposure[self.bin_starts]
            return compute_running_median(first_row_rates, _BASE_WINDOW_SIZE)
        sums = self.sum_by_bin(lambda rows: np.array([self.y[rows], self.exposure[rows]]) * ~is_excluded[rows])
        window_row_count = _BASE_WINDOW_SIZE + len(self.y) / _WINDOW_GROWTH_DIVISOR
        window_bin_count = round(window_row_count * len(self.bin_starts) / len(self.y)) | 1
        mean_responses, mean_exposures = uniform_filter1d(sums, window_bin_count, axis=1)
        rates = mean_responses / np.maximum(mean_exposures, TIGHT_TOLERANCE * sums[1].mean())
        if noise_model.family.is_additive:
            return rates
        return np.maximum(rates, LOOSE_TOLERANCE * np.abs(rates).mean() + SQUARE_SAFE_TINY)

    def build_cells(
        self, noise_model: NoiseModel, rates: Floats, is_excluded: Mask, is_outlier: Mask
    ) -> tuple[Cells | None, float]:
        """Bin the rows as Poisson counts, with quasi-likelihood weights mean / variance at the pilot `rates`.

        Return the cells, or None if every response is zero, and the shift that was added to make the rates positive.
        The shift allows for all rows but those where `is_outlier`, a subset of `is_excluded`.
        """
        winsorize = None
        working_model = noise_model
        if noise_model.family.noise_distribution is not None:
            winsorize, variance = build_winsorizer(noise_model.family.noise_distribution)
            working_model = NoiseModel(GAUSSIAN, variance)

        def compute_working_responses(rows: slice) -> tuple[Floats, Floats]:
            """Return the winsorized responses of `rows`, and their pilot means."""
            means = self.expand_to_slice(rates, rows) * self.exposure[rows]
            return self.y[rows] if winsorize is None else means + winsorize(self.y[rows] - means), means

        response_shift = 0.0
        if noise_model.family.is_additive:
            chunks = (
                (compute_working_responses(rows)[0] / self.exposure[rows])[~is_outlier[rows]]
                for rows in self.iterate_chunks()
            )
            extremes = np.array([(chunk.min(), chunk.max()) for chunk in chunks if len(chunk)])
            response_range = np.ptp(extremes) or abs(extremes[0, 0]) or 1.0
            response_shift = float(_RESPONSE_SHIFT_FACTOR * response_range - extremes.min())

        def compute_weighted_terms(rows: slice) -> Floats:
            y, means = compute_working_responses(rows)
            exposure = self.exposure[rows]
            means = np.maximum(means + response_shift * exposure, SQUARE_SAFE_TINY)
            # Without a floor, noise-free data would have unbounded weights, and the likelihood would lose precision.
            variances = np.maximum(
                self.localize_noise_model(working_model, rows).compute_variance(means, exposure),
                _MIN_RELATIVE_VARIANCE * len(self.y) * means * means * (not noise_model.family.is_discrete),
            )
            return np.array([y + response_shift * exposure, exposure]) * (
                self.weights[rows] * ~is_excluded[rows] * means / variances / self.variance_inflation
            )

        counts, exposures = self.sum_by_bin(compute_weighted_terms)
        if not counts.any():
            return None, response_shift
        x = self.bin_coordinates
        padding = np.diff(x)[[0, -1]] / 2 if len(x) > 1 else np.full(2, abs(x[0]) / 2 or 0.5)
        # Penalties depend on the signal-to-noise ratio, which the shift must not inflate.
        unshifted_count = counts.sum() / (_RESPONSE_SHIFT_FACTOR**2 if response_shift else 1)
        sample_size = max(float(min(unshifted_count, _MAX_SAMPLE_SIZE_PER_ROW * self.weights.sum())), _MIN_SAMPLE_SIZE)
        ones = np.ones(len(counts))
        count_table = FrequencyTable(x, x, np.maximum(counts, 0), ones)
        exposure_table = FrequencyTable(x, x, exposures, ones)
        low, high = self.x[0] - padding[0], self.x[-1] + padding[1]
        return build_rate_cells(count_table, exposure_table, low, high, sample_size), response_shift

    def localize_noise_model(self, noise_model: NoiseModel, rows: slice, is_conservative: bool = False) -> NoiseModel:
        """Return `noise_model` with one dispersion for each of `rows`.

        These are estimates, so outlier tests pass `is_conservative` to use an inflated maximum over the neighbors.
        """
        if self.relative_dispersion is None:
            return noise_model
        factors = self.expand_to_slice(self.relative_dispersion, rows)
        if is_conservative:
            factors = _DISPERSION_SAFETY_FACTOR * maximum_filter1d(factors, 2 * _NEIGHBORHOOD_RADIUS + 1)
        return replace(noise_model, dispersion=noise_model.dispersion * factors)

    def iterate_chunks(self) -> Iterator[slice]:
        bounds = np.linspace(0, len(self.x), 2 + len(self.x) // _CHUNK_SIZE).astype(int).tolist()
        return map(slice, bounds[:-1], bounds[1:], strict=False)

    def _find_bins(self, rows: slice) -> tuple[slice, Indices]:
        """Return the bins that overlap `rows`, and the index of each one's first row relative to `rows`."""
        first, stop = np.searchsorted(self.bin_starts, [rows.start + 1, rows.stop])
        return slice(first - 1, stop), np.maximum(self.bin_starts[first - 1 : stop] - rows.start, 0)

    def expand_to_slice(self, bin_values: Floats, rows: slice) -> Floats:
        """As `expand_to_rows`, for consecutive `rows`."""
        bins, starts = self._find_bins(rows)
        return np.repeat(bin_values[bins], np.diff(starts, append=rows.stop - rows.start))

    def sum_by_bin(self, compute_terms: Callable[[slice], Floats]) -> Floats:
        """Sum terms within each bin. The last axis of `compute_terms(rows)` has one entry for each of `rows`."""
        sums = np.empty(0)
        for rows in self.iterate_chunks():
            bins, starts = self._find_bins(rows)
            terms = compute_terms(rows)
            sums = sums if sums.size else np.zeros((*terms.shape[:-1], len(self.bin_starts)))
            sums[..., bins] += np.add.reduceat(terms, starts, axis=-1)
        return sums

    def _run_outlier_test(self, test_rows: Callable[[slice, float], Mask], false_positive_rate: float) -> Mask:
        """Apply `test_rows` to overlapping chunks, at the Bonferroni-corrected `false_positive_rate`."""
        n = len(self.x)
        is_outlier = np.zeros(n, dtype=bool)
        for rows in self.iterate_chunks():
            padded = slice(max(rows.start - _NEIGHBORHOOD_RADIUS, 0), min(rows.stop + _NEIGHBORHOOD_RADIUS, n))
            padded_mask = test_rows(padded, false_positive_rate / n)
            is_outlier[rows] = padded_mask[rows.start - padded.start : rows.stop - padded.start]
        return is_outlier


def _compute_sort_order(x: Floats, response: Response) -> Indices | None:
    """Return the row indices that sort `x`, or None if it is strictly increasing."""
    if np.all(x[1:] > x[:-1]):
        return None
    order = np.argsort(x)
    if np.any(np.diff(x[order]) == 0):
        # Rows with equal x are sorted, which removes the input order, then shuffled, which decorrelates neighbors.
        tie_breakers = [response.exposure] if response.has_exposure else []
        if response.has_weights:
            tie_breakers.append(response.weights)
        order = np.lexsort([*tie_breakers, response.y, x])
        order = order[np.lexsort((np.random.default_rng(SEED).permutation(len(order)), x[order]))]
    return order
