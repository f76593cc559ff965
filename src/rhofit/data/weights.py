"""Kish's effective sample size, (Σw)² / Σw², of sampling weights w."""

from dataclasses import dataclass

import numpy as np

from rhofit.utils.arrays import Floats


@dataclass(frozen=True)
class WeightSums:
    """Sufficient statistics for the effective sample size. Adding two instances merges their samples.

    The sums are of `weights / max_weight`, so that squaring neither overflows nor underflows.
    """

    max_weight: float = 0.0
    relative_sum: float = 0.0
    relative_square_sum: float = 0.0

    @property
    def effective_sample_size(self) -> float:
        """Zero if no weight is positive."""
        return self.relative_sum**2 / self.relative_square_sum if self.max_weight else 0.0

    def __add__(self, other: WeightSums) -> WeightSums:
        larger, smaller = (self, other) if self.max_weight >= other.max_weight else (other, self)
        if not smaller.max_weight:
            return larger
        ratio = smaller.max_weight / larger.max_weight
        return WeightSums(
            larger.max_weight,
            larger.relative_sum + ratio * smaller.relative_sum,
            larger.relative_square_sum + ratio**2 * smaller.relative_square_sum,
        )


def sum_weights(weights: Floats) -> WeightSums:
    """Summarize nonnegative `weights`, which may be empty or all zero."""
    max_weight = float(weights.max(initial=0))
    relative_weights = weights / (max_weight or 1)
    return WeightSums(max_weight, float(relative_weights.sum()), float(np.square(relative_weights).sum()))


def sum_unit_weights(row_count: int) -> WeightSums:
    """Return `sum_weights(np.ones(row_count))` without allocating the array."""
    return WeightSums(float(row_count > 0), float(row_count), float(row_count))


def compute_effective_sample_size(weights: Floats) -> float:
    """Return the number of unweighted rows whose mean has the variance of the weighted mean."""
    return sum_weights(weights).effective_sample_size


def scale_to_effective_sample_size(weights: Floats) -> Floats:
    """Return the multiple of `weights` that sums to their effective sample size. At least one must be positive."""
    sums = sum_weights(weights)
    return weights / sums.max_weight * (sums.relative_sum / sums.relative_square_sum)
