"""A fitted distribution with SciPy's `rv_continuous` interface."""

from typing import Any

import numpy as np
from scipy import stats

_MOMENT_GRID_SIZE = 100_000  # midpoints at which `_munp` evaluates the quantile function; set by hand


class ScipyDistributionAdapter(stats.rv_continuous):  # type: ignore[misc]
    """Delegates to `fitted`. The mean and variance exclude the low-mass tail of the fit, which has no moments."""

    def __init__(self, fitted: Any, **options: Any) -> None:
        self.fitted = fitted
        super().__init__(**options)

    def _updated_ctor_param(self) -> dict[str, Any]:  # `freeze` constructs a new instance from these
        return super()._updated_ctor_param() | {"fitted": self.fitted}

    def _pdf(self, x: Any) -> Any:
        return self.fitted.pdf(x)

    def _logpdf(self, x: Any) -> Any:
        return self.fitted.logpdf(x)

    def _cdf(self, x: Any) -> Any:
        return self.fitted.cdf(x)

    def _sf(self, x: Any) -> Any:
        return self.fitted.sf(x)

    def _ppf(self, q: Any) -> Any:
        return self.fitted.ppf(q)

    def _stats(self) -> tuple[Any, ...]:
        return self.fitted.mean(), self.fitted.std() ** 2, None, None

    def _munp(self, order: int) -> float:
        return float(np.mean(self.fitted.ppf((np.arange(_MOMENT_GRID_SIZE) + 0.5) / _MOMENT_GRID_SIZE) ** order))
