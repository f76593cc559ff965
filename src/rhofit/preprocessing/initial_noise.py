"""The initial estimate of the dispersion, from the differences between neighboring responses."""

import numpy as np

from rhofit.families.base import Family
from rhofit.families.gaussian import compute_equivalent_variance
from rhofit.families.noise_model import NoiseModel
from rhofit.preprocessing.gross_errors import find_rows_beyond_gap
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import ROUNDING_TOLERANCE

# All of these are set by hand.
_MAX_SUBSAMPLE_SIZE = 20_000
_MAX_SPARSE_NONZERO_COUNT = _MAX_SUBSAMPLE_SIZE / 3  # with fewer nonzero responses, a subsample might miss them all
_MAX_AFFECTED_FRACTION = 0.5  # each gross error affects three differences
_MIN_REPLICATE_FRACTION = 0.25  # if this fraction of the rows repeat the previous x, only those rows are used


def estimate_initial_noise(family: Family, x: Floats, y: Floats, exposure: Floats) -> tuple[NoiseModel, NoiseModel]:
    """Estimate the dispersion before any fit, from each response's difference from the mean of its two neighbors.

    The rows are sorted by `x`. The first estimate is robust: it uses a quantile of the squared differences. The second
    counts a long tail in full, and omits only the differences beyond a gap, which are at jumps and gross errors.
    """
    if family.noise_distribution is not None:
        return (NoiseModel(family, compute_equivalent_variance(family.noise_distribution)),) * 2
    family = family.get_quasi_family()
    indices = np.arange(1, len(y) - 1, 1 + len(y) // _MAX_SUBSAMPLE_SIZE)
    if not family.is_additive and len(y) > _MAX_SUBSAMPLE_SIZE and 0 < np.count_nonzero(y) < _MAX_SPARSE_NONZERO_COUNT:
        indices = 1 + np.flatnonzero(y[:-2] + y[1:-1] + y[2:])
    if len(indices) < 2:
        return (
            NoiseModel(family).refit_dispersion(y, exposure * y.sum() / exposure.sum(), exposure, 1 - 1 / len(y)),
        ) * 2
    # Replicates at one x differ by noise alone. In a pair of replicates, the first row serves as both neighbors.
    equals_previous, equals_next = x[indices - 1] == x[indices], x[indices + 1] == x[indices]
    has_replicates = np.count_nonzero(equals_previous) >= max(len(indices) * _MIN_REPLICATE_FRACTION, 2)
    if has_replicates:
        indices, equals_next = indices[equals_previous], equals_next[equals_previous]
    is_pair = ~equals_next & has_replicates
    triples = np.array([indices - 1, indices, np.where(is_pair, indices - 1, indices + 1)])
    # The weight of each row's variance in the variance of the difference.
    variance_weights = np.array([0.25 + is_pair / 4, np.ones(len(indices)), 0.25 + is_pair / 4])
    rates, exposures = y[triples] / exposure[triples], exposure[triples]
    pooled_rates = y[triples].sum(axis=0) / exposures.sum(axis=0)
    squares = np.square(rates[1] - (rates[0] + rates[2]) / 2)
    if not family.is_additive:
        squares, exposures, variance_weights, pooled_rates = (
            array[..., pooled_rates > 0] for array in (squares, exposures, variance_weights, pooled_rates)
        )

    def compute_pearson_squares(dispersion: float) -> Floats:
        return squares / sum(
            weight * family.compute_variance(pooled_rates * row_exposure, row_exposure, dispersion) / row_exposure**2
            for weight, row_exposure in zip(variance_weights, exposures, strict=True)
        )

    if not squares.any():
        return (NoiseModel(family, ROUNDING_TOLERANCE if family.has_dispersion_parameter else 1.0),) * 2
    dispersion = family.estimate_initial_dispersion(compute_pearson_squares)
    if family.is_overdispersed or (not family.has_dispersion_parameter and dispersion == 1):
        return (NoiseModel(family, dispersion),) * 2
    pearson_squares = compute_pearson_squares(dispersion)
    is_kept = ~find_rows_beyond_gap(np.sqrt(pearson_squares), _MAX_AFFECTED_FRACTION)
    return NoiseModel(family, dispersion), NoiseModel(
        family, dispersion * max(float(np.mean(pearson_squares[is_kept])), 1.0)
    )
