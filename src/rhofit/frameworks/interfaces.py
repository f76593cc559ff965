"""The duck-typed interfaces of user-supplied candidates and fitters, to be tested with `implements`."""

from typing import Any, Protocol

from rhofit.utils.arrays import Floats


class Estimator(Protocol):
    def fit(self, *data: Any, **options: Any) -> Any: ...


class ParameterizedEstimator(Protocol):
    """A scikit-learn estimator, whose `str` lists its parameters."""

    def get_params(self) -> dict[str, Any]: ...


class Predictor(Protocol):
    def predict(self, X: Any, /) -> Any: ...


class DensityEstimator(Protocol):
    def score_samples(self, X: Floats, /) -> Floats: ...


class FittedMixture(Protocol):
    """A fitted scikit-learn Gaussian mixture."""

    means_: Floats
    weights_: Floats


class FittedKernelDensity(Protocol):
    """A fitted scikit-learn `KernelDensity`, whose tree holds the training data."""

    tree_: Any


class GaussianKde(Protocol):
    """SciPy's `gaussian_kde`."""

    dataset: Floats  # shape (d, n)
    d: int
    factor: float

    def pdf(self, points: Floats, /) -> Floats: ...

    def resample(self, size: int, seed: Any, /) -> Floats: ...


class MultivariateDistribution(Protocol):
    dim: int


class HasPdf(Protocol):
    def pdf(self, x: Any, /) -> Any: ...


class HasRvs(Protocol):
    def rvs(self, *arguments: Any, **options: Any) -> Any: ...


class HasRate(Protocol):
    rate: Any  # a vectorized function or a number


class NamedCallable(Protocol):
    __name__: str
