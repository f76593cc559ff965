"""The framework of nonnegative means (Baraud's Example 4): independent responses with a model of their means only."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rhofit.data.validation import NanPolicy, map_error_rows, parse_nonnegative
from rhofit.frameworks.base import Fold, MixtureBuilder, Trainer, build_poisson_objective, convert_candidates
from rhofit.frameworks.vectors import VectorFramework
from rhofit.selection.aggregation import Objective
from rhofit.selection.lattice import Lattice
from rhofit.selection.statistic import Compare, build_cell_comparison
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import SQUARE_SAFE_TINY, TINY
from rhofit.utils.seed import SEED

# All set by hand.
_MIN_RESIDUAL_FRACTION = 0.25  # residual degrees of freedom over n, for a candidate to estimate the dispersion
_MAX_RESPONSE_TO_MEAN_RATIO = 8  # bounds the denominator of each term of Pearson's statistic from below
_OVERDISPERSION_Z_SCORE = 4  # in standard errors √(2/n) of the dispersion estimate of Poisson counts
_MEAN_TO_DISPERSION_RATIO = 100  # assumed for the lattice step of non-integer responses of unknown dispersion


class Means(VectorFramework):
    """Independent nonnegative responses, on which to compare vectors of means.

    A candidate is a vector with one mean per unit of `exposure` for each row, or one number for all rows. The
    statistic T is linear in each response, so it is not robust: if `y` may contain outliers, use `Responses`.

    Parameters
    ----------
    y : array_like of shape (n,)
        The responses, such as counts.
    exposure : number or array_like of shape (n,), optional
        The exposure of each row, by which a candidate is multiplied. The default is 1.
    dispersion : float, optional
        The ratio of the variance to the mean. By default it is estimated from the candidates by Pearson's statistic,
        and is 1 for integer responses unless they are significantly overdispersed.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether rows with missing values raise an error or are dropped, from the candidates too.

    Attributes
    ----------
    n : int
        The number of rows, without the omitted ones.

    Raises
    ------
    ValueError
        If `y` or `exposure` has a negative value, if `y` is nonzero where `exposure` is 0, if `dispersion` is not
        positive and finite, or if there are missing values and `nan_policy` is "raise".

    Examples
    --------
    >>> import rhofit as rf
    >>> counts = rf.Means([9, 21, 38, 83], exposure=[1, 2, 4, 8])
    >>> rf.select({"constant": 10, "increasing": [4, 8, 12, 16]}, counts).selected
    'constant'
    """

    def __init__(
        self, y: Any, *, exposure: Any = None, dispersion: float | None = None, nan_policy: NanPolicy = "raise"
    ) -> None:
        super().__init__(y, exposure, dispersion, nan_policy)
        with map_error_rows(self._inclusion_mask):
            parse_nonnegative(self.y, "y")
        self._is_integer = not np.any(self.y % 1)

    def build_tests(self, candidates: Sequence[Any]) -> Compare:
        return build_cell_comparison(self._parse_means(candidates) * self.exposure, self.y)

    def estimate_variance(self, candidates: Sequence[Any], dimensions: Floats) -> float:
        """Return `dispersion` if it is known, and otherwise the smallest Pearson estimate among `candidates`."""
        if self.dispersion is not None:
            return self.dispersion
        means = self._parse_means(candidates) * self.exposure
        degrees_of_freedom = np.count_nonzero(means + self.y, axis=1) - dimensions
        is_usable = (degrees_of_freedom >= _MIN_RESIDUAL_FRACTION * self.n) & (degrees_of_freedom > 0)
        if not is_usable.any():
            return 1.0
        floored_means = np.maximum(np.maximum(means, self.y / _MAX_RESPONSE_TO_MEAN_RATIO), TINY)
        pearson_statistics = (np.square(self.y - means) / floored_means).sum(axis=1)
        estimate = float(np.min(pearson_statistics[is_usable] / degrees_of_freedom[is_usable]))
        if estimate == 0 or (self._is_integer and estimate < 1 + _OVERDISPERSION_Z_SCORE * math.sqrt(2 / self.n)):
            return 1.0
        return estimate

    def compute_tau(self, theory: Theory) -> float:
        """Return τ from equation (26), with σ = β = `dispersion`. The value 1 covers Poisson and binomial counts."""
        if self.dispersion is None and not self._is_integer:
            raise ValueError(
                "for non-integer y, the theorems need a bound on the ratio of variance to mean; "
                "pass it as Means(y, dispersion=)"
            )
        return 96 * 2 * (self.dispersion or 1.0) / theory.z**2

    def build_aggregation_problem(self, candidates: Sequence[Any]) -> tuple[Objective, MixtureBuilder]:
        means = self._parse_means(candidates)
        dispersion = self.estimate_variance(candidates, np.zeros(len(candidates)))
        with np.errstate(divide="ignore"):
            objective = build_poisson_objective(np.log(means), self.y / dispersion, means @ self.exposure / dispersion)
        return objective, partial(np.dot, means.T)

    def split_folds(self, fold_count: int, X: Any) -> tuple[list[Fold], Trainer]:
        """Hold out rows if `X` is given. Otherwise thin the counts, which is valid only for Poisson counts."""
        if X is not None or not self._is_integer:
            return self.split_row_folds(fold_count, X, is_nonnegative=True)
        probabilities = np.full(fold_count, 1 / fold_count)
        thinned_counts = np.random.default_rng(SEED).multinomial(self.y.astype(np.int64), probabilities).T

        def train_fitter(fitter: Any, test_counts: Floats) -> Floats:
            """Return the fitted means, rescaled from the training counts to the test counts."""
            means = self.parse_vector(fitter(self.y - test_counts), is_nonnegative=False)
            return np.maximum(means, 0) / (fold_count - 1)

        folds = []
        for counts in thinned_counts:
            test_data = copy.copy(self)
            test_data.y = counts.astype(float)
            folds.append(Fold(partial(train_fitter, test_counts=test_data.y), test_data))
        return folds, lambda fitter: fitter(self.y.copy())

    def convert_to_coordinates(self, candidate: Any) -> Floats:
        return np.sqrt(self.parse_vector(candidate, is_nonnegative=True) * self.exposure)

    def convert_from_coordinates(self, point: Floats) -> Floats:
        return np.maximum(point, 0) ** 2 / np.where(self.exposure > 0, self.exposure, 1)

    def transform_net(self, net: Lattice) -> Lattice:
        root_exposure = np.sqrt(np.maximum(self.exposure, SQUARE_SAFE_TINY))
        low, high = (np.maximum(self.drop_omitted_rows(np.asarray(bound)), 0) * root_exposure for bound in net.bounds)
        return replace(net, basis=(np.transpose(net.basis) * root_exposure).T, bounds=(low, high))

    def compute_coordinate_error(self) -> float:
        """Return the standard error of √y, which is √dispersion / 2 by the delta method."""
        dispersion = self.dispersion or (
            1.0 if self._is_integer else min(1.0, float(self.y.mean()) / _MEAN_TO_DISPERSION_RATIO)
        )
        return math.sqrt(dispersion) / 2

    def compute_net_constants(self, net: Lattice, theory: Theory) -> tuple[float, float, float]:
        eta_squared = net.theory_constants[0] * net.dimension
        return self.compute_tau(theory), eta_squared, 4 * eta_squared

    def _parse_means(self, candidates: Sequence[Any]) -> Floats:
        """Return the means per unit of exposure, with shape (candidates, n)."""
        return np.array(convert_candidates(partial(self.parse_vector, is_nonnegative=True), candidates))
