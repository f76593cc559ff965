"""Distributions that SciPy lacks, for use as `noise=`.

`double_pareto` and `contaminated_normal` are instances of `scipy.stats.rv_continuous`, with all of its methods.
"""

from typing import Any

import numpy as np
from scipy import stats


class DoublePareto(stats.rv_continuous):  # type: ignore[misc]
    """The distribution with density 1 / (2(1 + abs(x))²) of Baraud (2011, §7). Its mean is undefined.

    Call `rf.laws.double_pareto` with the following parameters to get a frozen distribution.

    Parameters
    ----------
    loc : float, default 0
        The median.
    scale : float, default 1
        Half the interquartile range.

    Examples
    --------
    >>> import rhofit as rf
    >>> rf.laws.double_pareto(scale=2).ppf([0.25, 0.75, 0.95]).round(1)
    array([-2.,  2., 18.])
    """

    def _logpdf(self, x: Any) -> Any:
        return -np.log(2) - 2 * np.log1p(np.abs(x))

    def _pdf(self, x: Any) -> Any:
        return np.exp(self._logpdf(x))

    def _cdf(self, x: Any) -> Any:
        tail_probability = 0.5 / (1 + np.abs(x))
        return np.where(x < 0, tail_probability, 1 - tail_probability)

    def _sf(self, x: Any) -> Any:
        return self._cdf(-x)

    def _ppf(self, q: Any) -> Any:
        return np.sign(q - 0.5) * (0.5 / np.minimum(q, 1 - q) - 1)

    def _stats(self) -> tuple[float, ...]:
        return np.nan, np.inf, np.nan, np.nan


class ContaminatedNormal(stats.rv_continuous):  # type: ignore[misc]
    """Tukey's contaminated normal distribution, the mixture (1 − share)·N(0, 1) + share·N(0, factor²).

    Call `rf.laws.contaminated_normal` with the following parameters to get a frozen distribution.

    Parameters
    ----------
    share : float
        The contamination fraction, strictly between 0 and 1.
    factor : float
        The ratio of the standard deviation of the contaminating component to that of the main component.
    loc : float, default 0
        The mean.
    scale : float, default 1
        The standard deviation of the main component.

    Examples
    --------
    >>> import rhofit as rf
    >>> round(float(rf.laws.contaminated_normal(share=0.1, factor=3).var()), 2)
    1.8
    """

    # SciPy takes the public names of the shape parameters, `share` and `factor`, from these signatures.
    def _logpdf(self, x: Any, share: Any, factor: Any) -> Any:
        return np.logaddexp(np.log1p(-share) + stats.norm.logpdf(x), np.log(share) + stats.norm.logpdf(x, scale=factor))

    def _pdf(self, x: Any, share: Any, factor: Any) -> Any:
        return np.exp(self._logpdf(x, share, factor))

    def _cdf(self, x: Any, share: Any, factor: Any) -> Any:
        return (1 - share) * stats.norm.cdf(x) + share * stats.norm.cdf(x / factor)

    def _sf(self, x: Any, share: Any, factor: Any) -> Any:
        return self._cdf(-x, share, factor)

    def _stats(self, share: Any, factor: Any) -> tuple[Any, ...]:
        return 0.0, 1 - share + share * factor**2, 0.0, None

    def _rvs(self, share: Any, factor: Any, size: Any = None, random_state: Any = None) -> Any:
        return random_state.standard_normal(size) * np.where(random_state.uniform(size=size) < share, factor, 1)


contaminated_normal = ContaminatedNormal(name="contaminated_normal")
double_pareto = DoublePareto(name="double_pareto")

__all__ = ["contaminated_normal", "double_pareto"]
