"""Leverage weights between 0 and 1, which decrease with a row's robust distance from the bulk of the predictors."""

from dataclasses import dataclass

import numpy as np

from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.compiled import compile_kernel
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TIGHT_TOLERANCE

_NORMAL_QUANTILE_90 = 1.28  # the 0.9 quantile of the standard normal
_NORMAL_QUANTILE_70 = 0.52  # the 0.7 quantile of the standard normal
_SHORTH_COVERAGE = 0.72  # set by hand, so that a fifth of the values cannot move the interval
_NORMAL_SHORTH_WIDTH = 2.16  # the width of the central 72 % of the standard normal

# The remaining thresholds are set by hand.
_DISTANCE_CUTOFF = 2.8  # in robust standard deviations of the cube root of a squared distance
_UPPER_SCALE_DIVISOR = 1.5  # discounts the scale from the upper quantile, which outliers inflate
_MIN_CUTOFF_RATIO = 1.001  # to the median; with a lower cutoff the distances are tied, and no row is downweighted
_MIN_ROWS_PER_COLUMN = 4  # for estimating a covariance matrix
_MIN_INITIAL_WEIGHT = 0.01  # of the rows that enter the initial covariance matrix
_MAX_DIRECTION_COUNT = 100  # projection directions that are searched for a cluster
_CLUSTER_SEPARATION = 2.5  # in robust standard deviations of the projection
_CLUSTER_SQUARED_RADIUS = 0.4  # per whitened dimension
_MIN_CLUSTER_FRACTION = 0.03  # of the rows, plus 2 rows
_MAX_CLUSTER_FRACTION = 0.23
_CLUSTER_WEIGHT = 0.005
_TAIL_START = 3  # in robust standard deviations
_TAIL_RAMP_WIDTH = 2.0  # a value counts fully at this distance beyond `_TAIL_START`

_CHUNK_SIZE = 2**14


@dataclass(frozen=True)
class RobustEllipsoid:
    """Robust location and scatter of a few columns, by projection pursuit, so that a cluster does not mask itself."""

    column_indices: Indices
    center: Floats
    whitening_matrix: Floats
    cluster_direction: Floats  # the projection that separates a tight cluster from the bulk
    cluster_threshold: float  # rows with a larger projection are in the cluster; infinite if none is detected

    @classmethod
    def from_columns(cls, columns: Floats, column_indices: Indices) -> RobustEllipsoid:
        points = columns[column_indices]
        d = len(column_indices)
        if not 0 < d <= points.shape[1] / _MIN_ROWS_PER_COLUMN:
            return cls(column_indices, np.zeros((d, 1)), np.eye(d), np.zeros(d), 1.0)
        inliers = points[:, compute_distance_weights(np.square(points).sum(axis=0)) > _MIN_INITIAL_WEIGHT]
        n = inliers.shape[1]
        center, whitening_matrix = _estimate_whitening(inliers)
        whitened = whitening_matrix @ (inliers - center)
        squared_norms = np.square(whitened).sum(axis=0)

        # After whitening, the direction to a member of a cluster is the one that best separates the cluster.
        seed_rows = np.argsort(squared_norms)[:: 1 + n // _MAX_DIRECTION_COUNT]
        projections = whitened[:, seed_rows].T @ whitened
        locations, scales = _estimate_shorth(projections)
        z_scores = projections - locations[:, None]
        z_scores /= scales[:, None]
        squared_radius = _CLUSTER_SQUARED_RADIUS * len(whitened)
        seeds, members = np.nonzero(z_scores > _CLUSTER_SEPARATION)
        squared_distances = squared_norms[members] + squared_norms[seed_rows[seeds]] - 2 * projections[seeds, members]
        cluster_sizes = np.bincount(seeds[squared_distances < squared_radius], minlength=len(seed_rows))
        best = int(np.argmax(cluster_sizes))
        direction = whitened[:, seed_rows[best]] @ whitening_matrix
        threshold = locations[best] + _CLUSTER_SEPARATION * scales[best]
        if not 2 + _MIN_CLUSTER_FRACTION * n < cluster_sizes[best] < _MAX_CLUSTER_FRACTION * n:
            threshold = np.inf

        is_bulk = compute_distance_weights(np.square(z_scores, out=z_scores).max(axis=0)) == 1
        is_bulk &= projections[best] <= threshold
        bulk_whitening = _estimate_whitening(inliers[:, is_bulk] if is_bulk.sum() > 2 * d else inliers)
        return cls(column_indices, *bulk_whitening, direction, threshold + float(direction @ center[:, 0]))

    def compute_weights(self, columns: Floats) -> Floats:
        """Weight each row by its Mahalanobis distance. Rows in the cluster get a weight close to 0."""
        row_count = columns.shape[1]
        squared_distances = np.empty(row_count)
        is_in_cluster = np.empty(row_count, dtype=bool)
        for start in range(0, row_count, _CHUNK_SIZE):
            rows = slice(start, start + _CHUNK_SIZE)
            points = columns[self.column_indices, rows]
            squared_distances[rows] = np.square(self.whitening_matrix @ (points - self.center)).sum(axis=0)
            is_in_cluster[rows] = self.cluster_direction @ points > self.cluster_threshold
        return compute_distance_weights(squared_distances) * np.where(is_in_cluster, _CLUSTER_WEIGHT, 1)


def _estimate_whitening(points: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the PCA whitening matrix of `points`, which have shape (d, n)."""
    center = points.mean(axis=1, keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eigh((points - center) @ (points - center).T / points.shape[1])
    # A direction of zero variance, as with mostly zero columns, defines no distance and is dropped.
    has_variance = eigenvalues > TIGHT_TOLERANCE * eigenvalues[-1]
    return center, eigenvectors[:, has_variance].T / np.sqrt(eigenvalues[has_variance, None])


def _estimate_shorth(values: Floats) -> tuple[Floats, Floats]:
    """Return a location and a standard deviation for each row of `values`, from its shortest 72 % interval.

    The standard deviation is infinite if that interval has negligible width.
    """
    n = values.shape[1]
    sorted_values = np.sort(values, axis=1)
    lag = min(int(_SHORTH_COVERAGE * n) + 1, n - 1)
    widths = sorted_values[:, lag:] - sorted_values[:, : n - lag]
    rows, starts = np.arange(len(widths)), np.argmin(widths, axis=1)
    min_widths = widths[rows, starts]
    has_width = min_widths > LOOSE_TOLERANCE * (sorted_values[:, -1] - sorted_values[:, 0])
    return sorted_values[rows, starts] + min_widths / 2, np.where(has_width, min_widths / _NORMAL_SHORTH_WIDTH, np.inf)


def compute_distance_weights(squared_distances: Floats) -> Floats:
    """Return weights that are 1 up to a robust cutoff, and decay as distance⁻⁴ beyond it."""
    sorted_distances = np.sort(squared_distances)  # several times faster than `np.quantile`
    positions = np.array([0.1, 0.5, 0.7]) * (len(sorted_distances) - 1)
    # The cube roots are nearly normal (Wilson–Hilferty).
    below, above = (np.cbrt(sorted_distances[round_to(positions).astype(np.intp)]) for round_to in (np.floor, np.ceil))
    low, median, high = below + positions % 1 * (above - below)
    # The lower half gives the scale unless ties have shrunk it, because outliers inflate only the upper half.
    scale = max((median - low) / _NORMAL_QUANTILE_90, (high - median) / _NORMAL_QUANTILE_70 / _UPPER_SCALE_DIVISOR)
    cutoff = median + _DISTANCE_CUTOFF * scale
    if cutoff <= _MIN_CUTOFF_RATIO * median:
        return np.ones(len(squared_distances))
    return np.square(cutoff**3 / np.maximum(squared_distances, cutoff**3))


@compile_kernel
def compute_tail_asymmetry(columns: Floats) -> Floats:
    """Return the approximate absolute difference of the two tail fractions of each of the standardized `columns`."""
    fractions = np.empty(len(columns))
    for j in range(len(columns)):
        total = 0.0
        for i in range(columns.shape[1]):
            upper_excess = min(max(columns[j, i] - _TAIL_START, 0.0), _TAIL_RAMP_WIDTH)
            lower_excess = min(max(-columns[j, i] - _TAIL_START, 0.0), _TAIL_RAMP_WIDTH)
            total += upper_excess - lower_excess
        fractions[j] = abs(total) / _TAIL_RAMP_WIDTH / columns.shape[1]
    return fractions
