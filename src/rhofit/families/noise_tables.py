"""Distributions of additive noise, each tabulated with its derivatives, so that one kernel evaluates them all.

A kink or a hard boundary is smoothed by about the standard error of the fitted values. That makes the likelihood
differentiable, and moves its maximum toward the posterior mean, which is the better estimate under such noise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from rhofit.families.scipy_interface import get_quantile_function, suppress_warnings
from rhofit.utils.arrays import Floats
from rhofit.utils.compiled import compile_kernel, compute_fast_log
from rhofit.utils.epsilons import TINY

# The bandwidth over the standard error of the fitted values. `benchmarks.calibrate_regress` measures its alternatives.
SMOOTHING_FACTOR = 0.8

# These are set by hand.
_BANDWIDTHS = 2.0 ** -np.arange(1, 7.5, 0.5)
_MIN_SECANT_FRACTION = 0.15  # a curvature is at least this times |score| / distance from the mode,
_MIN_INFORMATION_FRACTION = 0.01  # and this times the Fisher information / (1 + distance²)
_TAIL_EXPONENT = 3  # beyond the grid, a density decays as |residual| to the minus this power

# The nodes are equally spaced in arcsinh(standardized residual).
_GRID_HALF_WIDTH, _NODE_COUNT = 16.0, 8193
_GRID_STEP = 2 * _GRID_HALF_WIDTH / (_NODE_COUNT - 1)
_NODES = np.sinh(np.linspace(-_GRID_HALF_WIDTH, _GRID_HALF_WIDTH, _NODE_COUNT))
_CELL_EDGES = np.sinh(
    np.linspace(-_GRID_HALF_WIDTH - _GRID_STEP / 2, _GRID_HALF_WIDTH + _GRID_STEP / 2, _NODE_COUNT + 1)
)
_CELL_WIDTHS = np.diff(_CELL_EDGES)


@dataclass(frozen=True)
class NoiseTable:
    """A standardized noise distribution, evaluated at the nodes."""

    values: Floats  # (nodes, 3): the log-density, its negative derivative, and a positive curvature
    information: float  # the Fisher information for the location
    quartiles: tuple[float, float, float]
    max_density: float

    @classmethod
    def from_log_density(cls, log_density: Floats) -> NoiseTable:
        scores = -np.gradient(log_density, _NODES)
        information = float((np.exp(log_density) * _CELL_WIDTHS) @ scores**2)
        mode_index = int(np.argmax(log_density))
        distances = np.abs(_NODES - _NODES[mode_index]) + _GRID_STEP
        # Newton's method needs a positive curvature even where the log-density is linear or convex.
        min_curvatures = np.maximum(
            _MIN_SECANT_FRACTION * np.abs(scores) / distances,
            _MIN_INFORMATION_FRACTION * information / (1 + distances**2),
        )
        values = np.column_stack([log_density, scores, np.maximum(np.gradient(scores, _NODES), min_curvatures)])
        lower_quartile, median, upper_quartile = _interpolate_quantiles(log_density, np.array([0.25, 0.5, 0.75]))
        return cls(values, information, (lower_quartile, median, upper_quartile), math.exp(log_density[mode_index]))

    def compute_quantiles(self, probabilities: Floats) -> Floats:
        return _interpolate_quantiles(self.values[:, 0], probabilities)


class NoiseShape(Enum):
    """All shapes but `SMOOTH` may have a kink or a hard boundary, and are smoothed."""

    SMOOTH = auto()
    PEAKED = auto()
    LIGHT_TAILED = auto()
    SKEWED = auto()


@dataclass(frozen=True, eq=False)
class NoiseDistribution:
    """Up to a constant, `log_density` is that of `scipy_name` with these `shapes`, location −`origin` and `scale`."""

    label: str
    scipy_name: str
    shapes: tuple[float, ...]
    log_density: Callable[[Floats], Floats]
    kind: NoiseShape = NoiseShape.SMOOTH
    origin: float = 0.0
    mean: float = 0.0  # on the axis of `log_density`
    scale: float = 1.0
    has_mean: bool = True  # if not, `mean` is the center of symmetry
    _table_cache: dict[float, NoiseTable] = field(default_factory=dict)

    @property
    def has_normal_core(self) -> bool:
        """Whether most of the noise has a tail that is no heavier than the standard normal's."""
        return self in (NORMAL_NOISE, _CONTAMINATED_NORMAL_NOISE) or self.kind is NoiseShape.LIGHT_TAILED

    def replace_mean(self, mean: float) -> NoiseDistribution:
        """Return a copy whose predictions lie at `mean`. The SciPy distribution about them is unchanged."""
        return replace(self, mean=mean, origin=self.origin + self.mean - mean)

    def select_table(self, parameter_count: float, sample_size: float) -> NoiseTable:
        """Return the table with the largest bandwidth of at most `SMOOTHING_FACTOR` × the resulting standard error."""
        if self.kind is NoiseShape.SMOOTH:
            return self.build_table(0.0)
        low, high = 0, len(_BANDWIDTHS) - 1
        while low < high:
            middle = (low + high) // 2
            bandwidth = _BANDWIDTHS[middle]
            standard_error = math.sqrt(max(parameter_count, 1) / sample_size / self.build_table(bandwidth).information)
            low, high = (low, middle) if bandwidth <= SMOOTHING_FACTOR * standard_error else (middle + 1, high)
        return self.build_table(_BANDWIDTHS[low])

    def build_table(self, bandwidth: float) -> NoiseTable:
        """Return the cached table of the density convolved with a kernel of standard deviation `bandwidth`."""
        if bandwidth not in self._table_cache:
            log_density = suppress_warnings(self.log_density)(_NODES)
            log_density = np.nan_to_num(log_density, nan=-1e100, neginf=-1e100, posinf=10.0)
            if bandwidth:
                density = np.exp(log_density - log_density.max())
                for _ in range(2):
                    density = _convolve_with_laplace(density, _NODES, _CELL_WIDTHS, bandwidth)
                log_density = np.log(np.maximum(density, TINY))
            log_normalizer = math.log(np.exp(log_density) @ _CELL_WIDTHS)
            self._table_cache[bandwidth] = NoiseTable.from_log_density(log_density - log_normalizer)
        return self._table_cache[bandwidth]


def _interpolate_quantiles(log_density: Floats, probabilities: Floats) -> Floats:
    return np.interp(probabilities, np.cumsum(np.exp(log_density) * _CELL_WIDTHS), _CELL_EDGES[1:])


@compile_kernel
def _convolve_with_laplace(density: Floats, nodes: Floats, widths: Floats, bandwidth: float) -> Floats:
    """Convolve with a Laplace density of variance bandwidth² / 2.

    It solves f − (bandwidth² / 4) f″ = density, a tridiagonal system, by the Thomas algorithm.
    """
    size = len(density)
    multipliers, result = np.empty(size), np.empty(size)
    left_coupling = 0.0
    for i in range(size):
        right_coupling = bandwidth * bandwidth / 4 / (nodes[i + 1] - nodes[i]) if i < size - 1 else 0.0
        pivot = widths[i] + right_coupling + (left_coupling * (1 - multipliers[i - 1]) if i else 0.0)
        multipliers[i] = right_coupling / pivot
        value = (widths[i] * density[i] + (left_coupling * result[i - 1] if i else 0.0)) / pivot
        result[i] = value if value > TINY else 0.0
        left_coupling = right_coupling
    for i in range(size - 2, -1, -1):
        result[i] += multipliers[i] * result[i + 1] if result[i + 1] > TINY else 0.0
    return result


def look_up_terms(table: Floats, residuals: Floats, scale: float, unit: float) -> Floats:
    """Interpolate `table`, the `values` of a `NoiseTable`, at `residuals` / `scale`.

    Return three rows: the log-density of residual × `unit`, and the score and curvature in the fitted value.
    """
    return _interpolate_terms(table, residuals, scale, unit, np.empty((3, len(residuals))))


@compile_kernel
def _interpolate_terms(table: Floats, residuals: Floats, scale: float, unit: float, terms: Floats) -> Floats:
    inverse_scale, log_scale = 1 / scale, math.log(scale * unit)
    positions = terms[0]  # fractional node indices, which the second loop overwrites
    for i in range(len(residuals)):
        z = min(abs(residuals[i] * inverse_scale), 1e140)
        arcsinh = math.copysign(compute_fast_log(z + math.sqrt(z * z + 1)), residuals[i])
        positions[i] = (arcsinh + _GRID_HALF_WIDTH) / _GRID_STEP
    for i in range(len(residuals)):
        position = min(max(positions[i], 0.0), _NODE_COUNT - 1.001) if positions[i] == positions[i] else 0.0
        node, excess = int(position), abs(positions[i] - position)
        fraction = position - node
        derivative_factor = inverse_scale * (excess == 0)
        log_density = table[node, 0] + fraction * (table[node + 1, 0] - table[node, 0])
        terms[0, i] = log_density - log_scale - _TAIL_EXPONENT * _GRID_STEP * excess
        terms[1, i] = (table[node, 1] + fraction * (table[node + 1, 1] - table[node, 1])) * derivative_factor
        terms[2, i] = table[node, 2] * derivative_factor * inverse_scale
    return terms


def _build_student_noise(nu: float) -> NoiseDistribution:
    label = "Cauchy" if nu == 1 else f"Student({nu:g})"
    return NoiseDistribution(label, "t", (nu,), lambda z: -(nu + 1) / 2 * np.log1p(z * z / nu), has_mean=nu > 1)


def _build_gamma_noise(shape: float, sign: int) -> NoiseDistribution:
    """Return gamma noise whose skewness has this `sign`. In SciPy it is Pearson's type III, which has the mean 0."""
    root_shape = math.sqrt(shape)

    def compute_log_density(z: Floats) -> Floats:
        return np.where(sign * z > 0, (shape - 1) * np.log(np.abs(z) + TINY) - root_shape * np.abs(z), -np.inf)

    label = "exponential" if shape == 1 else f"gamma({shape:g})"
    return NoiseDistribution(
        label if sign > 0 else f"mirrored {label}",
        "pearson3",
        (2 * sign / root_shape,),
        compute_log_density,
        NoiseShape.SKEWED,
        origin=-sign * root_shape,
        mean=sign * root_shape,
    )


def _build_johnson_noise(skew: float, shape: float) -> NoiseDistribution:
    def compute_log_density(z: Floats) -> Floats:
        return -0.5 * (np.square(skew + shape * np.arcsinh(z)) + np.log1p(z * z))

    label = f"Johnson SU({skew:g}, {shape:g})"
    mean = -math.exp(0.5 / shape**2) * math.sinh(skew / shape)
    return NoiseDistribution(label, "johnsonsu", (skew, shape), compute_log_density, NoiseShape.SKEWED, mean=mean)


# The candidate distributions. Their shape parameters are set by hand.
NORMAL_NOISE = NoiseDistribution("normal", "norm", (), lambda z: -z * z / 2)
PILOT_NOISE = _build_student_noise(2)
_CONTAMINATED_NORMAL_NOISE = NoiseDistribution(
    "contaminated normal",
    "contaminated_normal",
    (0.15, 5.0),
    lambda z: np.logaddexp(-z * z / 2, math.log(0.15 / 0.85 / 5) - z * z / 50),
)
HEAVY_TAILED_NOISES = (
    _build_student_noise(10),
    _build_student_noise(5),
    _build_student_noise(3),
    PILOT_NOISE,
    _build_student_noise(1),
    _CONTAMINATED_NORMAL_NOISE,
)
PEAKED_NOISES = (
    NoiseDistribution("Laplace", "laplace", (), lambda z: -np.abs(z), NoiseShape.PEAKED),
    NoiseDistribution(
        "double Pareto", "double_pareto", (), lambda z: -2 * np.log1p(np.abs(z)), NoiseShape.PEAKED, has_mean=False
    ),
)
LIGHT_TAILED_NOISES = (
    NoiseDistribution("generalised normal(4)", "gennorm", (4.0,), lambda z: -(z**4), NoiseShape.LIGHT_TAILED),
    NoiseDistribution(
        "uniform",
        "uniform",
        (),
        lambda z: np.where(np.abs(z) < 1, 0.0, -np.inf),
        NoiseShape.LIGHT_TAILED,
        origin=1.0,
        scale=2.0,
    ),
)
SKEWED_NOISES = {  # by the sign of the skewness
    sign: (
        _build_gamma_noise(6, sign),
        _build_gamma_noise(2, sign),
        _build_gamma_noise(1, sign),
        _build_johnson_noise(-0.8 * sign, 1.2),
        _build_johnson_noise(-2.0 * sign, 1.0),
    )
    for sign in (1, -1)
}


def standardize_known_noise(distribution: Any) -> tuple[NoiseDistribution, float, float]:
    """Return the caller's `distribution` standardized, with its median and its scale, half the interquartile range."""
    lower_quartile, median, upper_quartile = get_quantile_function(distribution)(np.array([0.25, 0.5, 0.75]))
    scale = float(upper_quartile - lower_quartile) / 2
    if not 0 < scale < math.inf:
        raise ValueError(
            "noise has invalid parameters: its quartiles must be finite and distinct; "
            f"found {lower_quartile:g} and {upper_quartile:g}"
        )
    noise = NoiseDistribution("the given", "", (), lambda z: distribution.logpdf(median + scale * z), NoiseShape.PEAKED)
    return noise, float(median), scale
