"""Numerical integration of candidate densities: their logarithms at the data, and their masses on common nodes.

Each function returns an array with one row for each density. The grid sizes and tuning constants are set by hand.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy from scipy import stats

from rhofit.data.validation import Bounds
from rhofit.frameworks.adapters import CandidateDensity
from rhofit.frameworks.base import convert_candidates
from rhofit.numerics import quadrature
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE, SQUARE_SAFE_TINY
from rhofit.utils.errors import CandidateError
from rhofit.utils.seed import SEED
from rhofit.utils.threads import split_into_blocks

# Quadrature on the real line.
_MAX_DATA_KNOT_COUNT = 96
_TAIL_KNOT_OFFSETS = np.geomspace(1e-2, 1e14, 55)  # beyond the extreme observations, in multiples of the data range
_MAX_DATA_RANGE = 1e280  # a larger range gets no tail knots, which could overflow
_MAX_LOG_DENSITY = 690  # exp(690) = 4.6e299 is finite, and exceeds `_POLE_DENSITY`
_POLE_DENSITY = 1e299  # a larger density is treated as infinite

# Discretization and summation on a lattice.
_MIN_CDF_DIFFERENCE = 1e-8  # a smaller difference of cdf values is replaced by quadrature, because of cancellation
_MAX_DATA_LATTICE_POINT_COUNT = 2048  # observed values that are summed individually
_REGULAR_BLOCK_EDGE_COUNT = 2048  # over the data range

# Importance sampling.
_DRAW_COUNT = 2**15  # from the Student proposals, and again from the candidates
_LOCAL_PROPOSAL_COUNT = 32  # together they take half of the Student draws
_CORE_FRACTION = 0.9  # of the rows, nearest to the median, that determine the proposals' shape matrix
_MAX_SAMPLED_CANDIDATE_COUNT = 32


def evaluate_log_densities(densities: Sequence[CandidateDensity], points: Floats) -> Floats:
    """Return the log-densities at `points`. Where any density has an atom, return the log-mass of each instead."""
    log_densities = np.empty((len(densities), len(points)))

    def fill_row(index: int) -> None:
        for block in split_into_blocks(len(points)):  # serially, since user code may not be thread-safe
            log_densities[index, block] = densities[index].compute_log_density(points[block])
        if np.isnan(log_densities[index]).any():
            raise CandidateError(0, f"is NaN at {points[np.argmax(np.isnan(log_densities[index]))]}")

    convert_candidates(fill_row, range(len(densities)))
    for atom, masses in zip(*_collect_atoms(densities), strict=True):
        with np.errstate(divide="ignore"):
            log_densities[:, points == atom] = np.log(masses)[:, None]
    return log_densities


def integrate_on_line(
    densities: Sequence[CandidateDensity], points: Floats, bounds: Bounds, tolerance: float
) -> Floats:
    """Return the masses of univariate `densities` on quadrature nodes within `bounds`, followed by those of atoms."""
    data_knots = quadrature.thin_points(points, _MAX_DATA_KNOT_COUNT)
    data_range = np.ptp(data_knots) or max(abs(data_knots[0]), 1.0)
    tail_offsets = data_range * _TAIL_KNOT_OFFSETS if data_range < _MAX_DATA_RANGE else np.empty(0)
    density_knots = np.concatenate([density.knots for density in densities])
    density_knots = quadrature.thin_points(density_knots, 4000 if len(densities) < 50 else 400)
    knots = np.concatenate(
        [data_knots, data_knots[0] - tail_offsets, data_knots[-1] + tail_offsets, density_knots, [0.0], bounds]
    )
    knots = np.unique(knots[np.isfinite(knots) & (knots >= bounds[0]) & (knots <= bounds[1])])

    def evaluate_densities(x: Floats) -> Floats:
        log_densities = convert_candidates(lambda density: density.compute_log_density(x), densities)
        # In the extreme tails, a formula may evaluate to ∞ × 0 = NaN where its limit is 0.
        values = np.exp(np.minimum(np.nan_to_num(log_densities, nan=-np.inf), _MAX_LOG_DENSITY))
        return np.where(values > _POLE_DENSITY, np.inf, values)

    masses = quadrature.compute_quadrature_masses(evaluate_densities, knots, tolerance)
    return np.hstack([masses, _collect_atoms(densities)[1].T])


def discretize_density(density: CandidateDensity, resolution: float, bounds: Bounds) -> CandidateDensity:
    """Return the mass function of `density` rounded to `resolution`. A discrete `density` is returned unchanged."""
    if density.is_discrete:
        return density

    def compute_log_mass(x: Floats) -> Floats:
        low, high = np.maximum(x - resolution / 2, bounds[0]), np.minimum(x + resolution / 2, bounds[1])
        unit_nodes, weights = np.polynomial.legendre.leggauss(8)
        nodes = (low + high)[:, None] / 2 + (high - low)[:, None] / 2 * unit_nodes
        log_densities = np.nan_to_num(density.compute_log_density(nodes.ravel()), nan=-np.inf, neginf=-np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_means = np.logaddexp.reduce(log_densities.reshape(nodes.shape) + np.log(weights / 2), axis=1)
            log_masses = log_means + np.log(np.maximum(high - low, 0))
            compute_cdf = density.compute_cdf
            cdf_differences = compute_cdf(high) - compute_cdf(low) if compute_cdf else np.zeros(len(x))
            return np.where(cdf_differences > _MIN_CDF_DIFFERENCE, np.log(cdf_differences), log_masses)

    return replace(density, compute_log_density=compute_log_mass, is_discrete=True, atoms={})


def sum_on_lattice(densities: Sequence[CandidateDensity], points: Floats, step: float, bounds: Bounds) -> Floats:
    """Return the masses of discrete `densities` on the lattice `points[0]` + k × `step`, within `bounds`.

    The lattice indices k are grouped into blocks, each of which is represented by its two central values.
    """
    data_indices = np.round((quadrature.thin_points(points, _MAX_DATA_LATTICE_POINT_COUNT) - points[0]) / step)
    knots = np.concatenate([density.knots for density in densities])
    knots = quadrature.thin_points(knots[np.abs(knots - points[0]) < 1e15 * step], 400)
    tail_offsets = np.unique(np.round(np.geomspace(1, 1e13, 1500)))
    singleton_indices = np.concatenate([data_indices, np.round((knots - points[0]) / step)])
    block_starts = [
        singleton_indices,
        singleton_indices + 1,
        data_indices[0] - tail_offsets,
        data_indices[-1] + tail_offsets,
        np.round(np.linspace(data_indices[0], data_indices[-1], _REGULAR_BLOCK_EDGE_COUNT)),
    ]
    edges = np.unique(np.concatenate(block_starts))
    sizes = np.diff(edges)
    nodes = np.concatenate([points[0] + step * (edges[:-1] + offset) for offset in ((sizes - 1) // 2, sizes // 2)])
    weights = np.tile(sizes / 2, 2)
    weights[(nodes < bounds[0] - step / 2) | (nodes > bounds[1] + step / 2)] = 0
    log_masses = np.nan_to_num([density.compute_log_density(nodes) for density in densities], nan=-np.inf)
    masses = np.exp(log_masses) * weights
    return masses[:, masses.max(axis=0) > SQUARE_SAFE_TINY]


def integrate_by_sampling(densities: Sequence[CandidateDensity], points: Floats, box: Floats) -> Floats:
    """Return the masses of multivariate `densities` on nodes within `box`, by importance sampling with a fixed seed.

    The proposal is a mixture of Student distributions at random rows of `points`, two wide Student distributions at
    their median, and the `densities` that have a sampler.
    """
    rng = np.random.default_rng(SEED)
    n, d = points.shape
    points = points[np.lexsort(points.T)]
    center, scale = np.median(points, axis=0), stats.iqr(points, axis=0)
    scale = np.where(scale > 0, scale, np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1))
    standardized = (points - center) / scale
    radii = np.linalg.norm(standardized, axis=1)
    core = standardized[radii <= np.quantile(radii, _CORE_FRACTION)]
    shape_matrix = core.T @ core / len(core) + LOOSE_TOLERANCE * np.eye(d)
    proposals = [
        (stats.multivariate_t(location, 0.2 * shape_matrix, df=5), _DRAW_COUNT // (2 * _LOCAL_PROPOSAL_COUNT))
        for location in standardized[rng.integers(n, size=_LOCAL_PROPOSAL_COUNT)]
    ]
    proposals += [(stats.multivariate_t(np.zeros(d), 2 * shape_matrix, df=df), _DRAW_COUNT // 4) for df in (1, 5)]
    draws = [center + scale * proposal.rvs(size, random_state=rng) for proposal, size in proposals]

    stride = 1 + len(densities) // _MAX_SAMPLED_CANDIDATE_COUNT
    sampled_indices = [index for index, density in enumerate(densities) if density.draw_sample][::stride]
    draws_per_density = _DRAW_COUNT // max(len(sampled_indices), 1)
    draws += [
        draw_sample(draws_per_density, rng).reshape(draws_per_density, d)
        for index in sampled_indices
        if (draw_sample := densities[index].draw_sample) is not None
    ]
    nodes = np.concatenate(draws)
    nodes = nodes[np.all((nodes >= box[:, 0]) & (nodes <= box[:, 1]), axis=1)]

    log_densities = np.nan_to_num(
        convert_candidates(lambda density: density.compute_log_density(nodes), densities), nan=-np.inf, neginf=-np.inf
    )
    log_draw_rates = [
        proposal.logpdf((nodes - center) / scale) + np.log(size) - np.log(scale).sum() for proposal, size in proposals
    ]
    log_draw_rates.extend(log_densities[sampled_indices] + np.log(draws_per_density))
    return np.exp(log_densities - np.logaddexp.reduce(log_draw_rates, axis=0))


def _collect_atoms(densities: Sequence[CandidateDensity]) -> tuple[list[float], Floats]:
    """Return the sorted union of the atoms of `densities`, and their masses with shape (atoms, densities)."""
    atoms = sorted({atom for density in densities for atom in density.atoms})
    masses = np.array([[density.atoms.get(atom, 0.0) for density in densities] for atom in atoms])
    return atoms, masses.reshape(-1, len(densities))
