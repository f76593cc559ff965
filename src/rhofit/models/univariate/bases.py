"""Orthonormal bases φ on [0, 1], and the empirical coefficients β̂ of a sample in them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.polynomial import legendre
lazy import pywt

from rhofit.utils.arrays import Floats, compute_cumulative_sums, compute_midpoints
from rhofit.utils.compiled import compile_kernel
from rhofit.utils.epsilons import TIGHT_TOLERANCE

type PiecewiseLinearFunction = tuple[Floats, Floats]
"""Knots and values. A repeated knot is a discontinuity."""

_SYNTHESIS_GRID_SIZE = 4096  # The base number of points at which a smooth function is evaluated.
_MAX_FREQUENCY_COUNT = 255  # Of the Fourier basis. Set by hand.
_BLOCK_SIZE = 512  # The number of points that a kernel processes together, so that they stay in the CPU cache.


@dataclass(frozen=True)
class UnitSample:
    """A weighted sample on [0, 1]."""

    values: Floats  # sorted
    weights: Floats  # with sum 1
    effective_sample_size: float
    max_dimension: int  # the number of coefficients that the sample size and the resolution allow

    @cached_property
    def cumulative_weights(self) -> Floats:
        return compute_cumulative_sums(self.weights)

    def sum_weights(self, edges: Floats) -> Floats:
        """Return the weight in each bin. The last bin includes all values from its lower edge on."""
        return np.diff(self.cumulative_weights[np.append(np.searchsorted(self.values, edges[:-1]), len(self.values))])


@dataclass(frozen=True)
class Expansion:
    """The coefficients β̂ in one basis, from coarse to fine."""

    label: str
    coefficients: Floats
    level_sizes: list[int]  # cumulative: level j ends at index `level_sizes[j]`
    synthesize_function: Callable[[Floats], PiecewiseLinearFunction]  # maps coefficients to their function


def synthesize_step_function(edges: Floats, coefficients: Floats) -> PiecewiseLinearFunction:
    """Return the function with `coefficients` in the basis of the normalized indicators of the bins."""
    return np.repeat(edges, 2)[1:-1], np.repeat(coefficients / np.sqrt(np.diff(edges)), 2)


def compute_legendre_coefficients(sample: UnitSample, segment_count: int, degree: int) -> tuple[Floats, Floats]:
    """Return β̂ on equal segments, of shape (`segment_count`, `degree` + 1), and the mean of φ² for each degree."""
    sums, square_sums = np.zeros((segment_count, degree + 1)), np.zeros(degree + 1)
    _accumulate_legendre_sums(sample.values, sample.weights, sums, square_sums)
    normalizers = (2 * np.arange(degree + 1) + 1) * segment_count
    return sums * np.sqrt(normalizers), square_sums * normalizers


def synthesize_piecewise_polynomial(segment_count: int, coefficients: Floats) -> PiecewiseLinearFunction:
    """Return the function with `coefficients` in the basis of `compute_legendre_coefficients`."""
    table = coefficients.reshape(segment_count, -1)
    order = table.shape[1]
    local_x = np.linspace(-1, 1, 2 if order == 1 else max(_SYNTHESIS_GRID_SIZE // segment_count, 8))
    values = legendre.legval(local_x, (table * np.sqrt((2 * np.arange(order) + 1) * segment_count)).T)
    knots = (np.arange(segment_count)[:, None] + (local_x + 1) / 2) / segment_count
    return knots.ravel(), np.asarray(values, dtype=float).ravel()


def expand_in_multiwavelets(sample: UnitSample, degree: int) -> Expansion:
    """Expand `sample` in Alpert's basis of polynomials on dyadic segments. `degree` 0 gives the Haar basis."""
    order = degree + 1
    nodes, quadrature_weights = legendre.leggauss(order)
    normalizers = np.sqrt(np.arange(order) + 0.5)
    fine_basis = legendre.legvander(nodes, degree) * normalizers * quadrature_weights[:, None]
    scaling_filter = np.hstack(
        [(legendre.legvander((nodes + side) / 2, degree) * normalizers).T @ fine_basis for side in (-1, 1)]
    )
    scaling_filter /= math.sqrt(2)
    rotation = np.vstack([scaling_filter, np.linalg.svd(scaling_filter)[2][order:]])
    depth = max(int(math.log2(max(sample.max_dimension / order, 1))), 0)
    approximation = compute_legendre_coefficients(sample, 2**depth, degree)[0]
    details = []
    for _ in range(depth):
        approximation, detail = np.hsplit(approximation.reshape(-1, 2 * order) @ rotation.T, 2)
        details.append(detail.ravel())

    def synthesize_function(coefficients: Floats) -> PiecewiseLinearFunction:
        table = coefficients[:order].reshape(1, order)
        while np.any(coefficients[table.size :]):
            detail = coefficients[table.size : 2 * table.size].reshape(-1, order)
            table = (np.hstack([table, detail]) @ rotation).reshape(-1, order)
        return synthesize_piecewise_polynomial(len(table), table)

    label = f"piecewise polynomials of degree {degree}" if degree else "Haar wavelets"
    coefficients = np.concatenate([approximation.ravel(), *details[::-1]])
    return Expansion(label, coefficients, [order << j for j in range(depth + 1)], synthesize_function)


def expand_in_fourier_basis(sample: UnitSample) -> Expansion:
    """Expand `sample` in the basis 1, √2 cos 2πx, √2 sin 2πx, √2 cos 4πx, √2 sin 4πx, ..."""
    frequency_count = min((sample.max_dimension - 1) // 2, _MAX_FREQUENCY_COUNT)
    sums = np.zeros(2 * frequency_count)
    angles = 2 * np.pi * sample.values
    _accumulate_fourier_sums(np.cos(angles), np.sin(angles), sample.weights, sums)
    level_sizes = [min(2 ** (j + 1) - 1, 2 * frequency_count + 1) for j in range(frequency_count.bit_length() + 1)]
    coefficients = np.append(1.0, math.sqrt(2) * sums)
    return Expansion("trigonometric series", coefficients, level_sizes, _synthesize_fourier_series)


def _synthesize_fourier_series(coefficients: Floats) -> PiecewiseLinearFunction:
    spectrum = np.append(coefficients[0], (coefficients[1::2] - 1j * coefficients[2::2]) / math.sqrt(2))
    values = np.fft.irfft(spectrum, 4 * _SYNTHESIS_GRID_SIZE, norm="forward")
    return np.linspace(0, 1, len(values) + 1), np.append(values, values[0])


def expand_in_wavelets(sample: UnitSample, wavelet: str) -> tuple[Expansion, Floats, list[float]]:
    """Expand `sample` in a periodized wavelet basis that is exactly orthonormal on a fine grid.

    Also return the sample mean and the supremum of Σφ², with the sum taken up to each level.
    """
    if wavelet not in pywt.wavelist(kind="discrete") or not pywt.Wavelet(wavelet).orthogonal:
        raise ValueError(f"wavelet must name an orthogonal wavelet, such as 'haar' or 'sym4'; found {wavelet!r}")
    depth = int(math.log2(max(sample.max_dimension, 1)))
    grid_size = max(2 ** (depth + 4), _SYNTHESIS_GRID_SIZE)
    edges = np.arange(grid_size + 1) / grid_size
    grid_weights = sample.sum_weights(edges)
    approximation = grid_weights * math.sqrt(grid_size)
    details = []
    while len(approximation) > 1:
        approximation, detail = pywt.dwt(approximation, wavelet, mode="periodization")
        details.append(detail)
    invert_transform = partial(_invert_wavelet_transform, wavelet=wavelet, grid_size=grid_size)
    square_sums = [np.ones(grid_size)]
    for level in range(depth):
        # The wavelets of a level are shifts of the first one, so their Σφ² is its square summed modulo the shift.
        first_wavelet = invert_transform(np.eye(1, 2 << level, 1 << level)[0])
        folded_squares = np.square(first_wavelet).reshape(1 << level, -1).sum(axis=0)
        square_sums.append(square_sums[-1] + np.tile(folded_squares, 1 << level))

    def synthesize_function(coefficients: Floats) -> PiecewiseLinearFunction:
        heights = invert_transform(coefficients)
        if pywt.Wavelet(wavelet).dec_len > 2:
            return np.r_[0, compute_midpoints(edges), 1], np.r_[heights[0], heights, heights[-1]]
        step_starts = np.flatnonzero(np.append(True, np.abs(np.diff(heights)) > TIGHT_TOLERANCE))
        return np.repeat(np.append(edges[step_starts], 1), 2)[1:-1], np.repeat(heights[step_starts], 2)

    coefficients = np.concatenate([approximation, *details[::-1]])[: 2**depth]
    expansion = Expansion(f"{wavelet} wavelets", coefficients, [1 << j for j in range(depth + 1)], synthesize_function)
    return expansion, np.array(square_sums) @ grid_weights, [float(values.max()) for values in square_sums]


def _invert_wavelet_transform(coefficients: Floats, wavelet: str, grid_size: int) -> Floats:
    """Return the values, on `grid_size` equal cells, of the function whose leading `coefficients` are given."""
    padded_coefficients = np.pad(coefficients, (0, grid_size - len(coefficients)))
    approximation = coefficients[:1]
    while len(approximation) < grid_size:
        detail = padded_coefficients[len(approximation) : 2 * len(approximation)]
        approximation = pywt.idwt(approximation, detail, wavelet, mode="periodization")
    return approximation * math.sqrt(grid_size)


@compile_kernel
def _accumulate_legendre_sums(values: Floats, weights: Floats, sums: Floats, square_sums: Floats) -> None:
    """Add the weighted sums of Pₖ to `sums[segment, k]` and of Pₖ² to `square_sums[k]`, by Bonnet's recursion."""
    segment_count, order = sums.shape
    workspace = np.zeros((3, _BLOCK_SIZE))
    local_x, previous, current = workspace[0], workspace[1], workspace[2]
    start = 0
    while start < len(values):
        segment = min(int(values[start] * segment_count), segment_count - 1)
        point_count = 0
        while (
            point_count < _BLOCK_SIZE
            and start + point_count < len(values)
            and min(int(values[start + point_count] * segment_count), segment_count - 1) == segment
        ):
            local_x[point_count] = 2 * (values[start + point_count] * segment_count - segment) - 1
            previous[point_count], current[point_count] = 0.0, 1.0
            point_count += 1
        block_weights = weights[start : start + point_count]
        for k in range(order):
            total, square_total = 0.0, 0.0
            current_factor, previous_factor = (2 * k + 1) / (k + 1), k / (k + 1)
            for i in range(point_count):
                total += block_weights[i] * current[i]
                square_total += block_weights[i] * current[i] * current[i]
                previous[i], current[i] = (
                    current[i],
                    current_factor * local_x[i] * current[i] - previous_factor * previous[i],
                )
            sums[segment, k] += total
            square_sums[k] += square_total
        start += point_count


@compile_kernel
def _accumulate_fourier_sums(cosines: Floats, sines: Floats, weights: Floats, sums: Floats) -> None:
    """Add the weighted sums of cos jθ and sin jθ to `sums[2j − 2]` and `sums[2j − 1]`, given cos θ and sin θ.

    Each point's phasor is rotated by its angle θ once for each frequency j.
    """
    real, imaginary = np.zeros(_BLOCK_SIZE), np.zeros(_BLOCK_SIZE)
    for start in range(0, len(weights), _BLOCK_SIZE):
        cosine, sine = cosines[start : start + _BLOCK_SIZE], sines[start : start + _BLOCK_SIZE]
        for i in range(len(cosine)):
            real[i], imaginary[i] = weights[start + i], 0.0
        for k in range(0, len(sums), 2):
            real_sum, imaginary_sum = 0.0, 0.0
            for i in range(len(cosine)):
                real[i], imaginary[i] = (
                    real[i] * cosine[i] - imaginary[i] * sine[i],
                    real[i] * sine[i] + imaginary[i] * cosine[i],
                )
                real_sum += real[i]
                imaginary_sum += imaginary[i]
            sums[k] += real_sum
            sums[k + 1] += imaginary_sum
