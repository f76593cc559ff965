"""Recognition of SciPy's distributions, and of objects that imitate them or forward to them."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeIs

import numpy as np
lazy from scipy.stats._distribution_infrastructure import DiscreteDistribution

from rhofit.utils.arrays import ArrayFunction, Floats
from rhofit.utils.protocols import has_protocol_members


class HasLogPdf(Protocol):
    def logpdf(self, x: Any, /) -> Any: ...


class HasLogPmf(Protocol):
    def logpmf(self, x: Any, /) -> Any: ...


class HasPpf(Protocol):
    """A univariate distribution with SciPy's classic interface."""

    def ppf(self, probability: Any, /) -> Any: ...


class HasIcdf(Protocol):
    """A univariate distribution with SciPy's new interface, such as `stats.Normal()`."""

    def icdf(self, probability: Any, /) -> Any: ...


class DistributionGenerator(Protocol):
    """A classic SciPy distribution that is not frozen, such as `stats.gamma`."""

    name: str
    numargs: int


class FrozenDistribution(Protocol):
    """A classic SciPy distribution with its parameters, such as `stats.gamma(2)`."""

    dist: Any
    args: tuple[Any, ...]
    kwds: dict[str, Any]


class TabulatedDistribution(Protocol):
    """`stats.rv_discrete(values=...)`."""

    xk: Floats


class HistogramDistribution(Protocol):
    """`stats.rv_histogram`, which has no public accessor for its counts and edges."""

    _histogram: tuple[Any, Any]


def is_frozen(distribution: object) -> TypeIs[FrozenDistribution]:
    """Return whether `distribution` is a frozen classic SciPy distribution, with `dist`, `args` and `kwds`."""
    return has_protocol_members(distribution, FrozenDistribution)


def is_unfitted(candidate: object) -> bool:
    """Return whether `candidate` is a classic SciPy distribution that still needs parameters, such as `stats.gamma`."""
    return has_protocol_members(candidate, DistributionGenerator) and not (
        has_protocol_members(candidate, TabulatedDistribution) or has_protocol_members(candidate, HistogramDistribution)
    )


def is_discrete(distribution: object) -> bool:
    """Return whether `distribution` is discrete, under either SciPy interface."""
    if has_protocol_members(distribution, HasIcdf):  # in the new interface, continuous distributions have `logpmf` too
        return "scipy.stats" in sys.modules and isinstance(distribution, DiscreteDistribution)
    return has_protocol_members(distribution, HasLogPmf)


def has_log_density(candidate: object) -> bool:
    """Return whether `candidate` has `logpdf` or `logpmf`."""
    return has_protocol_members(candidate, HasLogPdf) or has_protocol_members(candidate, HasLogPmf)


def has_quantile_function(distribution: object) -> bool:
    """Return whether `distribution` has `ppf` or `icdf`."""
    return has_protocol_members(distribution, HasPpf) or has_protocol_members(distribution, HasIcdf)


def is_continuous_univariate(distribution: object) -> bool:
    """Return whether `distribution` is continuous and fully specified, with a log-density and a quantile function."""
    return (
        has_protocol_members(distribution, HasLogPdf)
        and has_quantile_function(distribution)
        and not is_discrete(distribution)
        and not is_unfitted(distribution)
    )


def get_quantile_function(distribution: Any) -> ArrayFunction:
    return distribution.icdf if has_protocol_members(distribution, HasIcdf) else distribution.ppf


def suppress_warnings(function: Callable[..., Any]) -> Callable[..., Floats]:
    """Wrap `function` to ignore warnings: distributions overflow in their tails, but return the correct limits."""
    return partial(_call_without_warnings, function)


def _call_without_warnings(function: Callable[..., Any], *arguments: Any) -> Floats:
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.asarray(function(*arguments), dtype=float)


def get_generator(distribution: object) -> object:
    """Return the generator of a frozen distribution, and any other object unchanged."""
    return distribution.dist if is_frozen(distribution) else distribution


def get_histogram(distribution: object) -> tuple[Floats, Floats] | None:
    """Return the counts and edges of an `rv_histogram`, frozen or not, and None for any other object."""
    generator = get_generator(distribution)
    if not has_protocol_members(generator, HistogramDistribution):
        return None
    counts, edges = generator._histogram
    return np.asarray(counts), np.asarray(edges)


def get_breakpoints(distribution: object) -> Floats:
    """Return the values of a tabulated distribution or the edges of a histogram; otherwise an empty array."""
    generator = get_generator(distribution)
    if has_protocol_members(generator, TabulatedDistribution):
        return generator.xk
    histogram = get_histogram(generator)
    return np.empty(0) if histogram is None else histogram[1]
