"""A serializable description of a SciPy distribution, which defers the import of `scipy.stats` until it is built."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special
lazy from scipy import stats

from rhofit.families.predictive import NORMAL_SCORES
from rhofit.families.scipy_interface import get_quantile_function, is_frozen
from rhofit.utils.arrays import Floats
lazy from rhofit import laws


@dataclass(frozen=True)
class NamedDistribution:
    name: str  # in scipy.stats or rhofit.laws; "" for a distribution described by its quantiles at `normal_scores`
    arguments: tuple[float, ...]  # the shapes, location and scale; or those quantiles
    normal_scores: Floats = field(default_factory=lambda: NORMAL_SCORES, compare=False, repr=False)

    @classmethod
    def from_distribution(cls, distribution: Any) -> NamedDistribution:
        """Describe `distribution` by its name and parameters if the name identifies it, and else by its quantiles."""
        if is_frozen(distribution) and type(_find_generator(distribution.dist.name)) is type(distribution.dist):
            parameter_names = [*(distribution.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
            positional_parameters = dict(zip(parameter_names, distribution.args, strict=False))
            parameters = {"loc": 0.0, "scale": 1.0} | positional_parameters | distribution.kwds
            return cls(distribution.dist.name, tuple(float(parameters[name]) for name in parameter_names))
        quantiles = get_quantile_function(distribution)(special.ndtr(NORMAL_SCORES))
        return cls("", tuple(quantiles.tolist()))

    def build_frozen_distribution(self) -> Any:
        """Return the frozen SciPy distribution. Quantiles become an `rv_histogram` with those edges."""
        if not self.name:
            edges, indices = np.unique(self.arguments, return_index=True)
            masses = np.diff(special.ndtr(self.normal_scores[indices]))
            return stats.rv_histogram((masses, edges), density=False).freeze()
        generator = _find_generator(self.name)
        if not isinstance(generator, stats.rv_continuous):
            raise ValueError(f"scipy.stats and rhofit.laws have no continuous distribution named {self.name!r}")
        return generator(*self.arguments[:-2], loc=self.arguments[-2], scale=self.arguments[-1])


def _find_generator(name: str) -> Any:
    """Return the object called `name` in `rhofit.laws` or else in `scipy.stats`, or None."""
    return vars(laws if name in laws.__all__ else stats).get(name)
