"""Adapters from any candidate density or rate to `CandidateDensity`, the interface that the frameworks integrate."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rhofit.data.axis import Axis
from rhofit.families.scipy_interface import (
    get_breakpoints,
    get_quantile_function,
    has_log_density,
    has_quantile_function,
    is_discrete,
    is_unfitted,
    suppress_warnings,
)
from rhofit.frameworks.fitted import FittedDistribution, is_selected_result
from rhofit.frameworks.interfaces import DensityEstimator, GaussianKde, HasPdf, HasRvs, MultivariateDistribution
from rhofit.utils.arrays import ArrayFunction, Floats
from rhofit.utils.errors import CandidateError
from rhofit.utils.protocols import has_protocol_members

# The probabilities whose quantiles are the quadrature knots of a continuous distribution. Set by hand.
_KNOT_PROBABILITIES = np.array(
    [1e-12, 1e-8, 1e-5, 1e-3, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999, 1 - 1e-5, 1 - 1e-8, 1 - 1e-12]
)

type Sampler = Callable[[int, np.random.Generator], Floats]


@dataclass(frozen=True)
class CandidateDensity:
    """A density, probability mass function or rate, as a function of encoded points of shape (m,) or (m, d)."""

    compute_log_density: ArrayFunction  # the log-mass if `is_discrete`
    is_discrete: bool = False
    knots: Floats = field(default_factory=lambda: np.empty(0))  # discontinuities, support bounds and quantiles
    atoms: dict[float, float] = field(default_factory=dict)  # probability mass by value
    compute_cdf: ArrayFunction | None = None
    draw_sample: Sampler | None = None


def adapt_candidate(candidate: Any, axis: Axis, column_count: int) -> CandidateDensity:
    """Adapt a rhofit result, SciPy distribution, fitted density estimator or pdf to data of `column_count` columns."""
    if isinstance(candidate, CandidateMixture):
        return candidate.density
    if is_unfitted(candidate):
        raise CandidateError(0, "is a law without parameters; freeze it, or let rf.select fit it on one column")
    if has_protocol_members(candidate, FittedDistribution):
        return _adapt_fitted_distribution(candidate, axis)
    if has_protocol_members(candidate, GaussianKde):
        return _adapt_gaussian_kde(candidate, column_count)
    if has_protocol_members(candidate, DensityEstimator):
        return CandidateDensity(suppress_warnings(lambda x: candidate.score_samples(x.reshape(len(x), -1))))
    if has_log_density(candidate):
        return _adapt_scipy_distribution(candidate, column_count)
    pdf = candidate.pdf if has_protocol_members(candidate, HasPdf) else candidate
    if not callable(pdf):
        raise TypeError(
            f"a candidate must be a distribution, a fitted density estimator or a pdf; found {type(candidate).__name__}"
        )
    return CandidateDensity(build_log_function(pdf, axis))


def build_log_function(function: Callable[[Any], Any], axis: Axis) -> ArrayFunction:
    """Return the logarithm of the vectorized density or rate `function`, as a function of points encoded by `axis`."""

    def compute_log_values(x: Floats) -> Floats:
        values = suppress_warnings(function)(axis.decode_numbers(x.copy()))
        if values.size not in (1, len(x)):
            raise CandidateError(0, f"gave shape {values.shape} for {len(x)} points; it must give one value for each")
        if np.any(values < 0):
            raise CandidateError(0, f"is negative at {x[np.argmax(values.ravel() < 0)]}; clip it at zero")
        return suppress_warnings(np.log)(np.broadcast_to(values.ravel(), len(x)))

    return compute_log_values


def _adapt_fitted_distribution(fit: FittedDistribution, axis: Axis) -> CandidateDensity:
    """Adapt a univariate rhofit result. A periodic one is restricted to a single period."""
    atoms = {float(axis.encode_values(value)): mass for value, mass in fit.atoms.items()}
    knots = axis.encode_values(fit._get_quadrature_knots())

    def compute_log_density(x: Floats) -> Floats:
        log_densities = fit.logpdf(axis.decode_numbers(x))
        return np.where((x >= knots[0]) & (x <= knots[-1]), log_densities, -np.inf) if fit.periodic else log_densities

    def compute_cdf(x: Floats) -> Floats:
        return fit.cdf(axis.decode_numbers(x))

    return CandidateDensity(
        suppress_warnings(compute_log_density), knots=knots, atoms=atoms, compute_cdf=suppress_warnings(compute_cdf)
    )


def _adapt_gaussian_kde(kde: GaussianKde, column_count: int) -> CandidateDensity:
    if kde.d != column_count:
        raise CandidateError(0, f"has {kde.d} dimensions but the data have {column_count}")
    # `pdf` is several times faster than `logpdf`, and underflows only where the density is negligible.
    return CandidateDensity(
        suppress_warnings(lambda x: np.log(kde.pdf(x.T))), draw_sample=lambda size, rng: kde.resample(size, rng).T
    )


def _adapt_scipy_distribution(distribution: Any, column_count: int) -> CandidateDensity:
    has_pmf = is_discrete(distribution)
    compute_log_density = suppress_warnings(distribution.logpmf if has_pmf else distribution.logpdf)
    if not has_quantile_function(distribution):
        if has_protocol_members(distribution, MultivariateDistribution) and distribution.dim != column_count:
            raise CandidateError(0, f"has {distribution.dim} dimensions but the data have {column_count}")
        return CandidateDensity(
            lambda x: compute_log_density(x).reshape(len(x)), has_pmf, draw_sample=_build_sampler(distribution)
        )
    if column_count > 1:
        raise CandidateError(0, f"has one dimension but the data have {column_count}")
    support = suppress_warnings(distribution.support)()
    if support.shape != (2,) or np.isnan(support).any():
        raise CandidateError(0, "has parameters that are invalid, or that are arrays")
    # SciPy computes some discrete quantiles by term-by-term summation, which does not terminate in a heavy tail.
    quantiles = np.empty(0) if has_pmf else suppress_warnings(get_quantile_function(distribution))(_KNOT_PROBABILITIES)
    knots = np.concatenate([support, quantiles, get_breakpoints(distribution)])
    return CandidateDensity(compute_log_density, has_pmf, knots, compute_cdf=suppress_warnings(distribution.cdf))


def _build_sampler(distribution: Any) -> Sampler | None:
    if not has_protocol_members(distribution, HasRvs):
        return None
    if is_selected_result(distribution):
        return lambda size, rng: distribution.rvs(size, rng=rng)
    return lambda size, rng: distribution.rvs(size=size, random_state=rng)


class CandidateMixture:
    """A convex mixture of user-supplied densities or rates.

    It stores the factory `build_components`, because the adapted components cannot be pickled.
    """

    def __init__(self, build_components: Callable[[], Sequence[CandidateDensity]], weights: Floats, axis: Axis) -> None:
        self._build_components = build_components
        self._component_mask = weights > 0
        self._weights = weights[self._component_mask]
        self._axis = axis

    @cached_property
    def _components(self) -> list[CandidateDensity]:
        return list(itertools.compress(self._build_components(), self._component_mask))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_components"}

    def logpdf(self, x: Any) -> Any:
        """Return the logarithm of the mixture's density, probability mass or rate at `x`."""
        points = self._axis.encode_values(x)
        return self._compute_log_density(np.atleast_1d(points)).reshape(() if points.ndim == 0 else -1)[()]

    def pdf(self, x: Any) -> Any:
        """Return the mixture's density, probability mass or rate at `x`."""
        return np.exp(self.logpdf(x))

    __call__ = rate = pmf = pdf

    def cdf(self, x: Any) -> Any:
        """Return the mixture's distribution function at `x`. Raise `TypeError` if a component has no cdf."""
        return self._compute_cdf(self._axis.encode_values(x))

    @property
    def density(self) -> CandidateDensity:
        """The mixture as a candidate."""
        components = self._components
        atoms: dict[float, float] = {}
        for component, weight in zip(components, self._weights, strict=True):
            for value, mass in component.atoms.items():
                atoms[value] = atoms.get(value, 0.0) + weight * mass
        knots = np.concatenate([component.knots for component in components])
        compute_cdf = self._compute_cdf if all(component.compute_cdf for component in components) else None
        return CandidateDensity(self._compute_log_density, components[0].is_discrete, knots, atoms, compute_cdf)

    def _compute_log_density(self, x: Floats) -> Floats:
        log_densities = [component.compute_log_density(x) for component in self._components]
        return np.logaddexp.reduce(log_densities + np.log(self._weights)[:, None], axis=0)

    def _compute_cdf(self, x: Floats) -> Floats:
        cdfs = [component.compute_cdf for component in self._components if component.compute_cdf is not None]
        if len(cdfs) < len(self._components):
            raise TypeError(
                f"the mixture has no cdf, because only {len(cdfs)} of its {len(self._components)} components have one"
            )
        return np.tensordot(self._weights, [cdf(x) for cdf in cdfs], axes=1)[()]
