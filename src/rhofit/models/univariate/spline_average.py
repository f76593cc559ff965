"""A model average of penalized splines for a mean curve, over axes, links, penalty orders and smoothing parameters.

Each member is a Gaussian prior on spline coefficients. Its weight is its tempered marginal likelihood, given the binned
responses and their precisions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from rhofit.families.links import Link
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TINY

# Set by hand, after comparing alternatives on real tables.
COEFFICIENT_COUNT = 26
SLOPE_TO_CURVATURE_RATIOS = (3.0, 30.0)  # the prior signal of the linear part over the rest, for the orders 1 and 2

# `benchmarks.calibrate_smooth` measures the alternatives to these.
TEMPERATURE = 2.0
WEAK_SIGNAL_FRACTION = 0.03  # the prior decreases for signals whose variance is below this fraction of the noise's

# Set by hand.
_MAX_BIN_COUNT = 120
_SIGNAL_LEVEL_COUNT = 14
_MIN_SIGNAL = 0.2  # a signal is the expected χ² of a curve drawn from the prior
_MAX_WEAK_SIGNAL = 30.0  # that at 1,000 rows, the most in the calibration
_MAX_SIGNAL_FACTOR = 30  # times the χ² of the responses about a constant
_END_STRETCH = 13.0  # the ratio of the slopes at the two ends of a stretched axis
_LOG_AXIS_QUANTILE = 0.15  # the log axis is nearly linear below this quantile of x


@dataclass(frozen=True)
class SplineAxes:
    """The bins of x, and the spline bases at the bins and on an evaluation grid."""

    bin_starts: Indices  # into the distinct values of x
    bin_x: Floats
    grid: Floats
    grid_bases: Floats  # of shape (axes, grid points, coefficients); the first axis is half linear and half rank
    bin_indices: Indices  # of `bin_x` in `grid`

    @classmethod
    def from_values(cls, x: Floats, weights: Floats) -> SplineAxes:
        """`x` holds at least two increasing values, and `weights` the number of rows at each."""
        ranks = _normalize(np.cumsum(weights) - weights / 2)
        half_ranks = (_normalize(x) + ranks) / 2
        bin_starts = np.arange(len(x))
        if len(x) > _MAX_BIN_COUNT:
            bin_starts = np.unique(np.searchsorted(half_ranks, np.arange(_MAX_BIN_COUNT) / _MAX_BIN_COUNT))
        offsets = x - np.repeat(x[bin_starts], np.diff(bin_starts, append=len(x)))
        bin_x = x[bin_starts] + np.add.reduceat(weights * offsets, bin_starts) / np.add.reduceat(weights, bin_starts)
        # The grid holds the bins, both ends, and a point in each empty stretch of the axis.
        is_empty = np.histogram(half_ranks, _MAX_BIN_COUNT, (0, 1))[0] == 0
        filling = np.interp((np.flatnonzero(is_empty) + 0.5) / _MAX_BIN_COUNT, half_ranks, x)
        grid = np.unique(np.concatenate([bin_x, x[[0, -1]], filling]))
        half_rank_axis = np.interp(grid, x, half_ranks)
        axes = [half_rank_axis, grid, *(np.log1p((_END_STRETCH - 1) * u) for u in (half_rank_axis, 1 - half_rank_axis))]
        axes.append(np.log1p((grid - x[0]) / (np.interp(_LOG_AXIS_QUANTILE, ranks, x) - x[0])))
        bases = np.array([_build_basis(_normalize(axis)) for axis in axes])
        return cls(bin_starts, bin_x, grid, bases, np.searchsorted(grid, bin_x))

    def sum_by_bin(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.bin_starts, axis=-1)


@dataclass(frozen=True)
class _Members:
    """The members with one link. Leading dimensions are (axes, penalty orders), then signal levels if applicable."""

    link: Link
    intercept: float
    intercept_variance: float
    eigenfunctions: Floats  # (…, coefficients, grid points); their coefficients are independent a posteriori
    posterior_variances: Floats  # (…, signal levels, coefficients)
    predictors: Floats  # (…, signal levels, grid points)
    values: Floats  # the means at `predictors`
    log_likelihoods: Floats
    log_evidences: Floats  # the log marginal likelihoods, plus the log prior weights
    dimensions: Floats


@dataclass(frozen=True)
class SplineAverage:
    grid: Floats
    members: Sequence[_Members]

    @cached_property
    def weights(self) -> Floats:
        return special.softmax(np.array([member.log_evidences for member in self.members]) / TEMPERATURE)

    @cached_property
    def values(self) -> Floats:
        """The averaged curve on `grid`."""
        return self._average([member.values for member in self.members])

    @property
    def dimension(self) -> float:
        """The effective number of parameters, without the intercept."""
        return float(self._average([member.dimensions for member in self.members]))

    @property
    def complexity(self) -> float:
        """The log Occam factor: the amount by which the log-likelihood exceeds the log marginal likelihood."""
        log_evidences = np.array([member.log_evidences for member in self.members])
        log_evidence = np.logaddexp.reduce(log_evidences, axis=None) - np.log(log_evidences.size)
        return max(float(self._average([member.log_likelihoods for member in self.members]) - log_evidence), 0.0)

    def compute_standard_errors(self, factor: float, is_derivative: bool) -> Floats:
        """Return `factor` times the posterior standard deviations on `grid` of the curve, or of its derivative."""

        def transform(values: Floats) -> Floats:
            return np.gradient(values, self.grid, axis=-1) if is_derivative else values

        variances = np.zeros(len(self.grid))
        for member, weights in zip(self.members, self.weights, strict=True):
            mean_predictor = np.tensordot(weights, member.predictors, 3) / (weights.sum() + TINY)
            slopes = member.link.compute_mean_derivative(mean_predictor)
            coefficient_variances = np.einsum("aos,aosk->aok", weights, member.posterior_variances)
            variances += np.tensordot(coefficient_variances, transform(member.eigenfunctions * slopes) ** 2, 3)
            variances += weights.sum() * member.intercept_variance * transform(slopes) ** 2
            variances += np.tensordot(weights, transform(member.values - self.values) ** 2, 3)
        return factor * np.sqrt(variances)

    def _average(self, arrays: Sequence[Floats]) -> Floats:
        return np.sum([np.tensordot(weights, array, 3) for weights, array in zip(self.weights, arrays, strict=True)], 0)


def fit_spline_average(
    axes: SplineAxes,
    means: Floats,
    precisions: Floats,
    pilot_means: Floats,
    links: Sequence[Link],
    row_count: float,
    axis_count: int | None = None,
) -> SplineAverage:
    """Fit the bins' `means`, whose inverse variances are `precisions`, on the first `axis_count` axes.

    Each link is linearized at `pilot_means`, which lie strictly inside its range.
    """
    bases = axes.grid_bases[:axis_count]
    chi_square = precisions @ np.square(means - np.average(means, weights=precisions))
    signals = np.geomspace(_MIN_SIGNAL, _MAX_SIGNAL_FACTOR * (chi_square + row_count), _SIGNAL_LEVEL_COUNT)[:, None]
    log_priors = -np.log1p(min(WEAK_SIGNAL_FRACTION * row_count, _MAX_WEAK_SIGNAL) / signals[:, 0])
    members = []
    for link in links:
        pilot_predictor = link.compute_predictor(pilot_means)
        slopes = link.compute_mean_derivative(pilot_predictor)
        weights, working_means = precisions * slopes**2, pilot_predictor + (means - pilot_means) / slopes
        intercept = float(np.average(working_means, weights=weights))
        centered_bases = bases - (weights @ bases[:, axes.bin_indices] / weights.sum())[:, None]
        bin_bases = centered_bases[:, axes.bin_indices].mT
        eigenvalues, eigenvectors = _diagonalize_priors((bin_bases * weights) @ bin_bases.mT)
        scores = (bin_bases @ (weights * (working_means - intercept)))[:, None, None] @ eigenvectors
        signal_to_noise = signals * eigenvalues[..., None, :]
        posterior_variances = signals / (1 + signal_to_noise)
        coefficients = scores * posterior_variances
        eigenfunctions = eigenvectors.mT @ centered_bases.mT[:, None]
        predictors = intercept + coefficients @ eigenfunctions
        values = _compute_bounded_means(link, predictors, means)
        log_likelihoods = -0.5 * np.square(values[..., axes.bin_indices] - means) @ precisions
        occam_terms = 0.5 * np.sum(coefficients**2 / signals + np.log1p(signal_to_noise), axis=-1)
        members.append(
            _Members(
                link,
                intercept,
                1 / weights.sum(),
                eigenfunctions,
                posterior_variances,
                predictors,
                values,
                log_likelihoods,
                log_likelihoods - occam_terms + log_priors - np.log(np.exp(log_priors).mean()),
                np.sum(signal_to_noise / (1 + signal_to_noise), axis=-1),
            )
        )
    return SplineAverage(axes.grid, members)


def _diagonalize_priors(gram_matrices: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues of each prior relative to each of `gram_matrices`, and its eigenvectors as coefficients.

    A prior is a random line plus a random walk of the penalty's order, made orthogonal to it. Its signal is 1.
    """
    grams = gram_matrices[:, None]
    line = np.linspace(-1, 1, COEFFICIENT_COUNT)[:, None]
    line = line / np.sqrt(line.T @ grams @ line + TINY)
    walks = _build_random_walk_roots(COEFFICIENT_COUNT)
    # With two bins, the walks' projections are rounding errors, which must not be scaled up.
    min_signals = 1e-9 * np.sum(walks * (grams @ walks), axis=(-2, -1), keepdims=True) + TINY
    walks = walks - line @ (line.mT @ grams @ walks)
    walks /= np.sqrt(np.sum(walks * (grams @ walks), axis=(-2, -1), keepdims=True).clip(min_signals))
    ratios = np.array(SLOPE_TO_CURVATURE_RATIOS)[:, None, None]
    roots = np.concatenate([walks, line * np.sqrt(ratios)], axis=-1) / np.sqrt(1 + ratios)
    eigenvalues, rotations = np.linalg.eigh(roots.mT @ grams @ roots)
    return eigenvalues.clip(0), roots @ rotations


@cache
def _build_random_walk_roots(size: int) -> Floats:
    """Return the pseudoinverses of the first and second difference matrices, padded to one shape."""
    inverses = [np.linalg.pinv(np.diff(np.eye(size), order, axis=0)) for order in (1, 2)]
    return np.array([np.pad(inverse, ((0, 0), (0, size - 1 - inverse.shape[1]))) for inverse in inverses])


def _compute_bounded_means(link: Link, predictors: Floats, bin_means: Floats) -> Floats:
    """Apply the inverse link. A member may leave the range of `bin_means` by that range at most."""
    with np.errstate(over="ignore"):
        return link.compute_mean(predictors).clip(
            bin_means.min() - np.ptp(bin_means), bin_means.max() + np.ptp(bin_means)
        )


def _build_basis(points: Floats) -> Floats:
    """Return the uniform cubic B-splines at `points` in [0, 1], of shape (points, coefficients)."""
    positions = points * (COEFFICIENT_COUNT - 3)
    first = positions.astype(int).clip(0, COEFFICIENT_COUNT - 4)[:, None]
    powers = np.vander(positions - first[:, 0], 4, increasing=True)
    basis = np.zeros((len(points), COEFFICIENT_COUNT))
    polynomials = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
    np.put_along_axis(basis, first + np.arange(4), powers @ polynomials, axis=1)
    return basis


def _normalize(values: Floats) -> Floats:
    return (values - values[0]) / (values[-1] - values[0])
