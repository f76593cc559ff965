"""Penalized projection estimators (Birgé and Massart 1997): the sieves, and the rules that select their spaces."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rhofit.data.frequency_table import FrequencyTable
from rhofit.models.univariate import bases
from rhofit.models.univariate.bases import Expansion, PiecewiseLinearFunction, UnitSample
from rhofit.models.univariate.cell_fit import BOTH_BOUNDARIES, CellCandidate, CellFit, count_boundaries
from rhofit.models.univariate.partition_families import (
    MAX_IRREGULAR_BIN_COUNT,
    choose_grid_size,
    find_optimal_partitions,
)
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.utils.arrays import Floats, Mask, compute_cumulative_sums
from rhofit.utils.epsilons import LOOSE_TOLERANCE, ROUNDING_TOLERANCE, TINY

SIEVES = ("histogram", "irregular", "polynomial", "trigonometric", "haar", "wavelet")
PENALTY_RULES = ("dimension", "random", "cv", "threshold", "besov", "slope")

# The default penalty constants K. They are the customary values, not those of the theorems.
_DEFAULT_CONSTANT = 2
_BESOV_CONSTANT = 1.5
_IRREGULAR_CONSTANT = 1.05

_MAX_DIMENSION = 4096  # Set by hand.
_OVERSIZED_FRACTION = 0.25  # Of the largest penalty shape, above which the slope rule rejects a space. Set by hand.


@dataclass(frozen=True)
class Projection:
    """The projection of the sample on one linear space."""

    label: str
    coefficients: Floats
    synthesize_function: Callable[[Floats], PiecewiseLinearFunction]
    dimension: int
    variance: float = math.nan  # V̂, the sample mean of Σφ²
    variance_bound: float = math.nan  # Φ²D, the supremum of Σφ²
    complexity: float = 0.0  # Δ, where many spaces have the same dimension

    @property
    def contrast(self) -> float:
        """The least-squares contrast −Σβ̂²."""
        return -float(self.coefficients @ self.coefficients)


@dataclass(frozen=True)
class Sieve:
    kind: str  # one of SIEVES
    degree: int | None = None  # None stands for all degrees up to 3, or for 2 where a single basis is needed
    wavelet: str = "sym4"

    def project_on_spaces(self, sample: UnitSample) -> list[Projection]:
        """Return the projection of `sample` on each space of the sieve."""
        match self.kind:
            case "irregular":
                return _project_on_irregular_histograms(sample)
            case "histogram":
                return _project_on_polynomials(sample, [0])
            case "polynomial":
                return _project_on_polynomials(sample, [0, 1, 2, 3] if self.degree is None else [self.degree])
            case "trigonometric":
                expansion = bases.expand_in_fourier_basis(sample)
                dimensions = range(1, len(expansion.coefficients) + 1, 2)
                return [_truncate_expansion(expansion, dimension, dimension, dimension) for dimension in dimensions]
            case _:
                wavelet = "haar" if self.kind == "haar" else self.wavelet
                expansion, variances, variance_bounds = bases.expand_in_wavelets(sample, wavelet)
                levels = zip(expansion.level_sizes, variances, variance_bounds, strict=True)
                return [_truncate_expansion(expansion, *level) for level in levels]

    def expand_sample(self, sample: UnitSample) -> Expansion:
        """Expand `sample` in one multilevel basis, for the rules that select coefficients. Histograms use Haar's."""
        match self.kind:
            case "trigonometric":
                return bases.expand_in_fourier_basis(sample)
            case "wavelet":
                return bases.expand_in_wavelets(sample, self.wavelet)[0]
            case "polynomial":
                return bases.expand_in_multiwavelets(sample, 2 if self.degree is None else self.degree)
            case _:
                return bases.expand_in_multiwavelets(sample, 0)


def penalize_projections(
    sieve: Sieve, sample: UnitSample, rule: str, constant: float | None = None
) -> tuple[list[Projection], Floats]:
    """Return the candidate projections under `rule`, and their penalties. `constant` overrides the default K."""
    n = sample.effective_sample_size
    constant = _get_default_constant(sieve, rule) if constant is None else constant
    if rule == "threshold":
        expansion = sieve.expand_sample(sample)
        term_penalty = constant * _estimate_max_density(sample) * math.log(n) / n
        is_selected = np.abs(expansion.coefficients) > math.sqrt(term_penalty)
        is_selected[0] = True
        is_selected[max(int(n / math.log(n + 1)), 1) :] = False
        penalty = term_penalty * np.count_nonzero(is_selected)
        return [_mask_expansion(expansion, is_selected, "thresholded")], np.array([penalty])
    if rule == "besov":
        expansion = sieve.expand_sample(sample)
        masks = (_select_coefficients_by_level(expansion, level) for level in range(len(expansion.level_sizes)))
        projections = [_mask_expansion(expansion, mask, "level-wise") for mask in masks]
        return projections, constant * _estimate_max_density(sample) * np.array(expansion.level_sizes) / n
    projections = sieve.project_on_spaces(sample)
    variances = np.array([projection.variance for projection in projections])
    dimensions = np.array([projection.dimension for projection in projections])
    complexities = np.array([projection.complexity for projection in projections])
    if rule == "cv":
        return projections, constant * variances / (n + 1)
    if rule == "slope":
        penalty_shapes = (np.sqrt(dimensions) + np.sqrt(2 * complexities)) ** 2
        return projections, constant * _estimate_minimal_slope(projections, penalty_shapes) * penalty_shapes
    if sieve.kind == "irregular":
        max_density = _estimate_max_density(sample)
        variances = variances if rule == "random" else max_density * dimensions
        return projections, constant * (np.sqrt(variances) + np.sqrt(2 * max_density * complexities)) ** 2 / n
    if rule == "random":
        return projections, constant * variances / n
    return projections, constant * np.array([projection.variance_bound for projection in projections]) / n


def _get_default_constant(sieve: Sieve, rule: str) -> float:
    if rule == "besov":
        return _BESOV_CONSTANT
    return _IRREGULAR_CONSTANT if sieve.kind == "irregular" and rule in ("dimension", "random") else _DEFAULT_CONSTANT


def _select_projection(sieve: Sieve, sample: UnitSample, rule: str, constant: float | None = None) -> Projection:
    """Return the projection that minimizes the penalized contrast."""
    projections, penalties = penalize_projections(sieve, sample, rule, constant)
    return projections[int(np.argmin([projection.contrast for projection in projections] + penalties))]


def _convert_to_density(projection: Projection) -> PiecewiseLinearFunction:
    """Return max(ŝ − c, 0), with the constant c that gives a mass of 1. This cannot increase the L² error."""
    knots, values = projection.synthesize_function(projection.coefficients)
    trapezoid_weights = np.convolve(np.diff(knots), [0.5, 0.5])
    order = np.argsort(-values)
    shifts = (np.cumsum((values * trapezoid_weights)[order]) - 1) / np.cumsum(trapezoid_weights[order])
    shift = shifts[np.flatnonzero(values[order] > shifts)[-1]] if values.min() < -ROUNDING_TOLERANCE else 0.0
    return knots, np.maximum(values - shift, 0)


def build_projection_candidate(cells: Cells, projection: Projection) -> CellCandidate:
    """Return `projection` as a nonnegative density between the boundaries of `cells`."""
    knots, densities = _convert_to_density(projection)
    cumulative_masses = compute_cumulative_sums(np.diff(knots) * (densities[:-1] + densities[1:]) / 2)
    low, high = cells.lower.location, cells.upper.location
    knots = np.append(np.minimum(low + (high - low) * knots[:-1], high), high)
    masses = np.maximum(np.diff(np.interp(cells.edges, knots, cumulative_masses / cumulative_masses[-1])), 0)
    penalty_counts = {
        PenaltyItem.SIEVE: 1,
        PenaltyItem.BASIS_COEFFICIENT: projection.dimension - 1,
        PenaltyItem.COMPLEXITY: projection.complexity,
        **count_boundaries(cells, BOTH_BOUNDARIES),
    }
    fit = CellFit(masses, BOTH_BOUNDARIES, piecewise_density=(knots, densities / (high - low)))
    return Candidate(projection.label, fit, projection.dimension - 1, penalty_counts)


def fit_sieve_candidates(cells: Cells, kind: str) -> list[CellCandidate]:
    """Return the distinct projections that several rules select from the sieve `kind`."""
    sample = build_unit_sample(cells.frequencies, cells.total_count, cells.lower.location, cells.upper.location)
    rules = [("random", 2.0), ("random", 4.0), ("random", math.log(cells.total_count + 8))]
    projection_by_label = {}
    for rule, constant in [*rules, ("threshold", None), ("besov", None)]:
        projection = _select_projection(Sieve(kind), sample, rule, constant)
        projection_by_label[projection.label] = projection
    return [build_projection_candidate(cells, projection) for projection in projection_by_label.values()]


def build_unit_sample(table: FrequencyTable, sample_size: float, low: float, high: float) -> UnitSample:
    """Map the value bins from [`low`, `high`] to [0, 1].

    Bins of positive width become several equally spaced points, and their median width limits the dimension.
    """
    widths = table.high - table.low
    resolvable_count = (high - low) / max(np.median(widths), TINY) + LOOSE_TOLERANCE
    max_dimension = max(int(min(max(sample_size, 1), _MAX_DIMENSION, resolvable_count)), 1)
    points_per_bin = max(2, min(64, 2**17 // len(table))) if widths.any() else 1
    values = table.low[:, None] + widths[:, None] * (np.arange(points_per_bin) + 0.5) / points_per_bin
    weights = np.repeat(table.weights / table.cumulative_weights[-1] / points_per_bin, points_per_bin)
    return UnitSample(np.clip((values.ravel() - low) / (high - low), 0, 1), weights, sample_size, max_dimension)


def _project_on_polynomials(sample: UnitSample, degrees: list[int]) -> list[Projection]:
    """Project on polynomials of each of the increasing `degrees`, on several numbers of equal segments."""
    max_segment_count = max(sample.max_dimension // (degrees[0] + 1), 1)
    if degrees == [0]:
        return [
            _project_on_histogram(sample, np.arange(count + 1) / count, f"histogram of {count} equal bins")
            for count in _list_segment_counts(max_segment_count, 64, 120)
        ]
    projections = []
    for segment_count in _list_segment_counts(max_segment_count, 12, 24):
        table, variances = bases.compute_legendre_coefficients(sample, segment_count, degrees[-1])
        synthesize_function = partial(bases.synthesize_piecewise_polynomial, segment_count)
        for degree in degrees:
            order = degree + 1
            dimension = segment_count * order
            if segment_count == 1 or dimension <= sample.max_dimension:
                label = f"polynomials of degree {degree} on {segment_count} piece{'s' * (segment_count > 1)}"
                coefficients, variance = table[:, :order].ravel(), variances[:order].sum()
                projections.append(
                    Projection(label, coefficients, synthesize_function, dimension, variance, dimension * order)
                )
    return projections


def _list_segment_counts(max_count: int, consecutive_count: int, geometric_count: int) -> list[int]:
    """Return the first `consecutive_count` integers and `geometric_count` log-spaced ones, up to `max_count`."""
    geometric_grid = np.geomspace(1, max_count, geometric_count).round()
    return sorted({*range(1, min(max_count, consecutive_count) + 1), *map(int, geometric_grid)})


def _project_on_histogram(sample: UnitSample, edges: Floats, label: str, complexity: float = 0.0) -> Projection:
    masses, widths = sample.sum_weights(edges), np.diff(edges)
    variance, variance_bound = float(masses @ (1 / widths)), 1 / float(widths.min())
    synthesize_function = partial(bases.synthesize_step_function, edges)
    coefficients = masses / np.sqrt(widths)
    return Projection(label, coefficients, synthesize_function, len(masses), variance, variance_bound, complexity)


def _project_on_irregular_histograms(sample: UnitSample) -> list[Projection]:
    """Project on the best partition of each size. The grid bounds the bin width, or bins would isolate points."""
    n = sample.effective_sample_size
    max_grid_size = min(choose_grid_size(n), sample.max_dimension, n / math.log(n + 1))
    grid_size = 2 ** int(math.log2(max(max_grid_size, 1)))
    masses = sample.sum_weights(np.arange(grid_size + 1) / grid_size)
    partitions = find_optimal_partitions(masses, lambda mass, width: mass**2 / width, MAX_IRREGULAR_BIN_COUNT)
    return [
        _project_on_histogram(
            sample, cuts / grid_size, f"histogram of {k + 1} unequal bins", math.log(math.comb(grid_size - 1, k))
        )
        for k, cuts in enumerate(partitions)
    ]


def _truncate_expansion(expansion: Expansion, dimension: int, variance: float, variance_bound: float) -> Projection:
    label = f"{expansion.label}, {dimension} term{'s' * (dimension > 1)}"
    coefficients = expansion.coefficients[:dimension]
    return Projection(label, coefficients, expansion.synthesize_function, dimension, variance, variance_bound)


def _mask_expansion(expansion: Expansion, is_selected: Mask, rule_label: str) -> Projection:
    """Project on the selected terms. Δ is the log of the number of subsets of that size in the levels used."""
    dimension = int(np.count_nonzero(is_selected))
    term_count = next(size for size in expansion.level_sizes if not is_selected[size:].any())
    label = f"{expansion.label}, {dimension} {rule_label} term{'s' * (dimension > 1)}"
    complexity = math.lgamma(term_count + 1) - math.lgamma(dimension + 1) - math.lgamma(term_count - dimension + 1)
    coefficients = (expansion.coefficients * is_selected)[:term_count]
    return Projection(label, coefficients, expansion.synthesize_function, dimension, complexity=complexity)


def _select_coefficients_by_level(expansion: Expansion, last_full_level: int) -> Mask:
    """Select all D coefficients up to `last_full_level`, and the D/(k + 1)³ largest of the k-th level beyond it."""
    sizes = expansion.level_sizes[last_full_level:]
    is_selected = np.arange(len(expansion.coefficients)) < sizes[0]
    for k in range(1, len(sizes)):
        order = np.argsort(-np.abs(expansion.coefficients[sizes[k - 1] : sizes[k]]), kind="stable")
        is_selected[sizes[k - 1] + order[: sizes[0] // (k + 1) ** 3]] = True
    return is_selected


def _estimate_max_density(sample: UnitSample) -> float:
    """Return the maximum of the cross-validated regular histogram."""
    histogram = _select_projection(Sieve("histogram"), sample, "cv")
    return float(histogram.coefficients.max() * math.sqrt(histogram.dimension))


def _estimate_minimal_slope(projections: list[Projection], shapes: Floats) -> float:
    """Return the smallest κ at which the minimizer of contrast + κ × `shapes` is not oversized (slope heuristic)."""
    contrasts = np.array([projection.contrast for projection in projections])
    index = int(np.argmin(contrasts))
    slope = 0.0
    max_shape = shapes.max() * _OVERSIZED_FRACTION
    while shapes[index] > max_shape and (smaller_indices := np.flatnonzero(shapes < shapes[index])).size:
        slopes = (contrasts[smaller_indices] - contrasts[index]) / (shapes[index] - shapes[smaller_indices])
        index, slope = int(smaller_indices[np.argmin(slopes)]), float(slopes.min())
    return slope
