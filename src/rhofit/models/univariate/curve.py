"""The representation of every fitted univariate function: log-linear between knots, with inverse-square tails."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rhofit.utils.arrays import Floats, compute_cumulative_sums
from rhofit.utils.compiled import compile_kernel
from rhofit.utils.epsilons import SQUARE_SAFE_TINY, TINY
from rhofit.utils.threads import apply_elementwise

_SEARCH_BATCH_SIZE = 64


@dataclass(frozen=True)
class Curve:
    """A nonnegative function of z = (x − origin)/scale.

    At a distance d beyond an outer knot it is the value at that knot divided by (1 + d / tail length)².
    It is 0 there if the tail length is 0.
    """

    knots: Floats  # increasing; a discontinuity is two knots that are adjacent floats
    log_values: Floats  # of the mass per unit of z
    tail_lengths: tuple[float, float]
    origin: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.knots.ndim != 1 or self.knots.shape != self.log_values.shape or len(self.knots) < 2:
            raise ValueError(
                "the knots and log_values of a curve must be one-dimensional, with the same length of at least 2; "
                f"found shapes {self.knots.shape} and {self.log_values.shape}"
            )

    @property
    def coordinates(self) -> Floats:
        """The knots, as values of x."""
        return self.origin + self.scale * self.knots

    @cached_property
    def masses(self) -> Floats:
        """The integrals over the lower tail, each segment between knots, and the upper tail."""
        tail_masses = np.exp(self.log_values[[0, -1]]) * self.tail_lengths
        return np.concatenate([tail_masses[:1], compute_segment_masses(self.knots, self.log_values), tail_masses[1:]])

    @cached_property
    def cumulative_masses(self) -> Floats:
        return compute_cumulative_sums(self.masses)

    @cached_property
    def reflection(self) -> Curve:
        """The curve as a function of −x."""
        return Curve(-self.knots[::-1], self.log_values[::-1].copy(), self.tail_lengths[::-1], -self.origin, self.scale)

    def rescale_axis(self, center: float, scale: float) -> Curve:
        """Return the curve with the same masses as a function of (x − `center`)/`scale`."""
        return Curve(self.knots, self.log_values, self.tail_lengths, (self.origin - center) / scale, self.scale / scale)

    def evaluate_at(self, x: Floats, return_log: bool = False) -> Floats:
        """Return the mass per unit of `x`, or its logarithm, in the shape of `x`."""
        values = np.empty(x.shape)
        flat_x = np.array(x, dtype=float, copy=None if x.flags.writeable else True, order="C").reshape(-1)
        _evaluate_log_values(
            self.knots, self.log_values, *self.tail_lengths, self.origin, self.scale, flat_x, values.reshape(-1)
        )
        with np.errstate(over="ignore"):
            return values if return_log else np.exp(values, out=values)

    def compute_mass_below(self, x: Floats) -> Floats:
        """Return the integral from −∞ to each `x`."""
        return apply_elementwise(self._integrate_chunk, x)

    def compute_quantiles(self, mass: Floats) -> Floats:
        """Return the x at which the integral from −∞ equals each `mass`."""
        return apply_elementwise(self._invert_chunk, mass)

    def _integrate_chunk(self, x: Floats) -> Floats:
        knots, log_values, masses, cumulative_masses = self.knots, self.log_values, self.masses, self.cumulative_masses
        lower_length, upper_length = self.tail_lengths
        with np.errstate(all="ignore"):
            z = (x - self.origin) / self.scale
            i = np.clip(np.searchsorted(knots, z) - 1, 0, len(knots) - 2)
            length_fractions = np.clip((z - knots[i]) / (knots[i + 1] - knots[i]), 0, 1)
            mass_fractions = _compute_mass_fractions(length_fractions, log_values[i + 1] - log_values[i])
            interior = cumulative_masses[i + 1] + masses[i + 1] * mass_fractions
            lower_tail = masses[0] / (1 + (knots[0] - z) / lower_length)
            upper_tail = cumulative_masses[-1] - masses[-1] / (1 + (z - knots[-1]) / upper_length)
        return np.where(z < knots[0], lower_tail, np.where(z > knots[-1], upper_tail, interior))

    def _invert_chunk(self, mass: Floats) -> Floats:
        knots, log_values, masses, cumulative_masses = self.knots, self.log_values, self.masses, self.cumulative_masses
        lower_length, upper_length = self.tail_lengths
        total_mass = cumulative_masses[-1]
        i = np.clip(np.searchsorted(cumulative_masses, mass) - 2, 0, len(knots) - 2)
        with np.errstate(all="ignore"):
            mass_fractions = np.clip((mass - cumulative_masses[i + 1]) / np.maximum(masses[i + 1], TINY), 0, 1)
            length_fractions = _compute_length_fractions(mass_fractions, log_values[i + 1] - log_values[i])
            z = knots[i] + (knots[i + 1] - knots[i]) * length_fractions
            if lower_length:
                z = np.where(mass < cumulative_masses[1], knots[0] - lower_length * (masses[0] / mass - 1), z)
            if upper_length:
                upper_tail = knots[-1] + upper_length * (masses[-1] / np.maximum(total_mass - mass, 0) - 1)
                z = np.where((mass > cumulative_masses[-2]) | (mass >= total_mass), upper_tail, z)
            return self.origin + self.scale * z


def evaluate_clamped(curve: Curve, x: Floats) -> Floats:
    """Return the values of `curve` at `x` clamped to the range of its knots."""
    z = ((x - curve.origin) / curve.scale).clip(curve.knots[0], curve.knots[-1])
    return Curve(curve.knots, curve.log_values - math.log(curve.scale), (0.0, 0.0)).evaluate_at(z)


def compute_segment_masses(knots: Floats, log_values: Floats) -> Floats:
    """Return the integral of the log-linear interpolant over each segment between `knots`."""
    decays = np.maximum(np.abs(np.diff(log_values)), SQUARE_SAFE_TINY)
    return np.diff(knots) * np.exp(np.maximum(log_values[:-1], log_values[1:])) * -np.expm1(-decays) / decays


def interpolate_linearly(x: Floats, knots: Floats, values: Floats) -> Floats:
    """Return `np.interp(x, knots, values)`, without its overflow between knots that are adjacent floats."""
    i = np.clip(np.searchsorted(knots, x, side="right") - 1, 0, len(knots) - 2)
    widths = knots[i + 1] - knots[i]
    fractions = np.divide(np.clip(x, knots[0], knots[-1]) - knots[i], widths, out=np.zeros(len(x)), where=widths > 0)
    return values[i] + (values[i + 1] - values[i]) * fractions


def _compute_mass_fractions(length_fractions: Floats, log_ratios: Floats) -> Floats:
    """Return the CDF within log-linear segments. `log_ratios` compares the value at the right and left knots."""
    decays = np.maximum(np.abs(log_ratios), SQUARE_SAFE_TINY)
    decreasing_cdf = np.expm1(-decays * length_fractions) / np.expm1(-decays)
    return decreasing_cdf * np.exp(np.maximum(log_ratios, 0) * (length_fractions - 1))


def _compute_length_fractions(mass_fractions: Floats, log_ratios: Floats) -> Floats:
    """Return the inverse of `_compute_mass_fractions`."""
    decays = np.maximum(np.abs(log_ratios), SQUARE_SAFE_TINY)
    mass_from_maximum = np.where(log_ratios > 0, 1 - mass_fractions, mass_fractions)
    length_from_maximum = np.minimum(-np.log1p(mass_from_maximum * np.expm1(-decays)) / decays, 1)
    return np.where(log_ratios > 0, 1 - length_from_maximum, length_from_maximum)


@compile_kernel
def _evaluate_log_values(
    knots: Floats, log_values: Floats, lower_length: float, upper_length: float, origin: float, scale: float,
    x: Floats, output: Floats,
) -> None:  # fmt: skip
    last_index = len(knots) - 1
    log_scale = math.log(scale)
    segment_indices, batch_z = np.zeros(_SEARCH_BATCH_SIZE, dtype=np.uint32), np.zeros(_SEARCH_BATCH_SIZE)
    for point in range(len(x)):
        if point % _SEARCH_BATCH_SIZE == 0:
            # The branchless binary searches of a batch are interleaved, to hide the latency of memory.
            batch_size = min(_SEARCH_BATCH_SIZE, len(x) - point)
            length = last_index
            for k in range(batch_size):
                segment_indices[k], batch_z[k] = 0, (x[point + k] - origin) / scale
            while length > 1:
                half = np.uint32(length >> 1)
                for k in range(batch_size):
                    segment_indices[k] += half * np.uint32(knots[segment_indices[k] + half] <= batch_z[k])
                length -= length >> 1
        z = batch_z[point % _SEARCH_BATCH_SIZE]
        if knots[0] <= z <= knots[last_index]:
            i = segment_indices[point % _SEARCH_BATCH_SIZE]
            value = log_values[i] + (log_values[i + 1] - log_values[i]) * ((z - knots[i]) / (knots[i + 1] - knots[i]))
        else:
            outer_index, tail_length = (0, lower_length) if z < knots[0] else (last_index, upper_length)
            distance = abs(x[point] - (origin + scale * knots[outer_index])) + scale * tail_length
            value = log_values[outer_index] - 2 * (math.log(distance) - math.log(scale * tail_length))
            if tail_length == 0 and z == z:  # NaN propagates
                value = -np.inf
        output[point] = value - log_scale
