"""The estimators with scikit-learn's interface.

None accepts `sample_weight`, which scikit-learn defines as frequency weights; `weights` in rhofit are sampling weights.
"""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("rhofit.sklearn needs scikit-learn: pip install 'rhofit[sklearn]'") from error

from rhofit.sklearn.binner import RhoBinner
from rhofit.sklearn.density import RhoDensity
from rhofit.sklearn.regressors import RhoRegressor, RhoSmoother

__all__ = ["RhoBinner", "RhoDensity", "RhoRegressor", "RhoSmoother"]
