"""Link functions, which map a mean to a linear predictor."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from rhofit.utils.arrays import Floats

_RECTIFIER_WIDTH = 0.01  # of the smooth approximation to max(predictor, 0), in standard units; set by hand


@dataclass(frozen=True)
class Link(ABC):
    """A stateless, increasing map from the mean to the linear predictor."""

    name: ClassVar[str]
    is_identity: ClassVar[bool] = False
    is_multiplicative: ClassVar[bool] = False  # a factor on the mean is a shift of the predictor
    is_for_probabilities: ClassVar[bool] = False  # the inverse maps into (0, 1), so the mean cannot be rescaled

    @abstractmethod
    def compute_predictor(self, mean: Any) -> Any:
        """Return the predictor of `mean`."""

    @abstractmethod
    def compute_mean(self, predictor: Floats) -> Floats:
        """Return the mean of `predictor`. `Family.clip_mean` restricts it to the range of a family."""

    @abstractmethod
    def compute_mean_derivative(self, predictor: Floats) -> Floats:
        """Return the derivative of `invert` at `predictor`."""

    @abstractmethod
    def compute_smoothed_mean(self, predictor: Floats, is_positive: bool) -> tuple[Floats, Floats | None]:
        """Return a differentiable, finite approximation to `invert` for Newton's method, and its derivative.

        The mean is above 0 if `is_positive`. The derivative is None where it is 1 everywhere.
        """

    def compute_predictor_scaling(self, center: float, scale: float) -> tuple[float, float]:
        """Return the (shift, factor) of the predictor that turn a mean into `center + scale * mean`.

        Only the identity link supports a `center` other than 0, and the logit link only a `scale` of 1.
        """
        return center, scale


class IdentityLink(Link):
    name = "identity"
    is_identity = True

    def compute_predictor(self, mean: Any) -> Any:
        return np.asarray(mean)

    def compute_mean(self, predictor: Floats) -> Floats:
        return predictor

    def compute_mean_derivative(self, predictor: Floats) -> Floats:
        return np.ones(np.shape(predictor))

    def compute_smoothed_mean(self, predictor: Floats, is_positive: bool) -> tuple[Floats, Floats | None]:
        if not is_positive:
            return predictor, None
        rectified, radius = _rectify_smoothly(predictor)
        return rectified, rectified / radius


class LogLink(Link):
    name = "log"
    is_multiplicative = True

    def compute_predictor(self, mean: Any) -> Any:
        return np.log(mean)

    def compute_mean(self, predictor: Floats) -> Floats:
        return np.exp(np.minimum(predictor, 700))

    def compute_mean_derivative(self, predictor: Floats) -> Floats:
        return self.compute_mean(predictor)

    def compute_smoothed_mean(self, predictor: Floats, is_positive: bool) -> tuple[Floats, Floats | None]:
        mean = np.exp(predictor.clip(-150, 150))
        return mean, mean

    def compute_predictor_scaling(self, center: float, scale: float) -> tuple[float, float]:
        return math.log(scale), 1.0


class SqrtLink(Link):
    name = "sqrt"

    def compute_predictor(self, mean: Any) -> Any:
        return np.sqrt(mean)

    def compute_mean(self, predictor: Floats) -> Floats:
        return np.square(np.maximum(predictor, 0))

    def compute_mean_derivative(self, predictor: Floats) -> Floats:
        return 2 * np.maximum(predictor, 0)

    def compute_smoothed_mean(self, predictor: Floats, is_positive: bool) -> tuple[Floats, Floats | None]:
        rectified, radius = _rectify_smoothly(predictor)
        return rectified * rectified, 2 * rectified * rectified / radius

    def compute_predictor_scaling(self, center: float, scale: float) -> tuple[float, float]:
        return center, math.sqrt(scale)


class LogitLink(Link):
    name = "logit"
    is_for_probabilities = True

    def compute_predictor(self, mean: Any) -> Any:
        return special.logit(mean)

    def compute_mean(self, predictor: Floats) -> Floats:
        return special.expit(predictor)

    def compute_mean_derivative(self, predictor: Floats) -> Floats:
        return special.expit(predictor) * special.expit(-predictor)

    def compute_smoothed_mean(self, predictor: Floats, is_positive: bool) -> tuple[Floats, Floats | None]:
        mean = special.expit(predictor.clip(-30, 30))
        return mean, mean * (1 - mean)


def _rectify_smoothly(predictor: Floats) -> tuple[Floats, Floats]:
    """Return (predictor + radius) / 2, free of cancellation, and radius = hypot(predictor, _RECTIFIER_WIDTH)."""
    predictor = predictor.clip(-1e30, 1e30)
    radius = np.sqrt(predictor * predictor + _RECTIFIER_WIDTH**2)
    return np.where(predictor > 0, predictor + radius, _RECTIFIER_WIDTH**2 / (np.abs(predictor) + radius)) / 2, radius


IDENTITY, LOG, SQRT, LOGIT = IdentityLink(), LogLink(), SqrtLink(), LogitLink()
LINKS: dict[str, Link] = {link.name: link for link in (IDENTITY, LOG, SQRT, LOGIT)}


def get_link(name: str) -> Link:
    """Return the link called `name`, which must be a key of `LINKS`."""
    return LINKS[name]
