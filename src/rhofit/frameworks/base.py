"""The base class of the four statistical frameworks, and the helpers that they have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
lazy from sklearn.base import clone

from rhofit.selection.aggregation import Objective
from rhofit.selection.statistic import Compare
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.errors import CandidateError
from rhofit.utils.seed import SEED
from rhofit.utils.threads import map_in_threads, split_into_blocks

_MAX_LOG_DENSITY = 700  # exp overflows float64 above 709.8
_RELATIVE_DENSITY_FLOOR = 1e-4  # added to a mixture's density over the largest candidate density; set by hand

type MixtureBuilder = Callable[[Floats], Any]
"""Builds a mixture of the candidates from its weights."""

type Trainer = Callable[[Any], Any]
"""Trains a fitter and returns its fit."""


@dataclass(frozen=True)
class Fold:
    """One train/test split. `train_fitter` trains a fitter on the training data and returns a candidate for testing."""

    train_fitter: Trainer
    test_data: Framework


class Framework(ABC):
    """`n` observations, with the statistic T and the distance H² that compare candidates on them."""

    n: int

    @property
    def effective_sample_size(self) -> float:
        """The sample size that the default penalty depends on."""
        return self.n

    @abstractmethod
    def build_tests(self, candidates: Sequence[Any]) -> Compare:
        """Return the function that computes T and H² for pairs of indices into `candidates`."""

    @abstractmethod
    def compute_tau(self, theory: Theory) -> float:
        """Return the constant τ of the theorems for points and nets."""

    @abstractmethod
    def build_aggregation_problem(self, candidates: Sequence[Any]) -> tuple[Objective, MixtureBuilder]:
        """Return the objective to maximize over the weights of a convex mixture, and the builder of that mixture."""

    @abstractmethod
    def split_folds(self, fold_count: int, X: Any) -> tuple[list[Fold], Trainer]:
        """Return `fold_count` folds with independent test data, and a function that trains a fitter on all the data."""

    def estimate_variance(self, candidates: Sequence[Any], dimensions: Floats) -> float:
        """Return τ₀, such that T is about τ₀/4 times the log-likelihood ratio."""
        return 1.0

    def estimate_noise(self, candidates: Sequence[Any]) -> Framework:
        """Return the same data, with any unknown noise scale estimated from `candidates`."""
        return self

    def test(self, a: Any, b: Any) -> float:
        """Compute Baraud's test statistic T between two candidates, without penalties.

        Parameters
        ----------
        a, b : candidate
            Two candidates of a type that this framework accepts: densities for `Sample`, rates for `Events`, vectors
            of means for `Means`, and predictions or distributions for `Responses`.

        Returns
        -------
        float
            T(a, b), which equals −T(b, a). A positive value favors `b`.

        Raises
        ------
        TypeError
            If the framework does not accept the type of `a` or `b`.
        ValueError
            If `a` or `b` is invalid on these data, such as a negative density or a vector of the wrong length.

        Examples
        --------
        The counts favor the increasing means over the constant ones.

        >>> import rhofit as rf
        >>> counts = rf.Means([1, 4, 9])
        >>> counts.test([4, 4, 4], [1, 4, 9]) > 0
        True
        >>> counts.test([1, 4, 9], [4, 4, 4]) > 0
        False
        """
        return float(self.build_tests([a, b])(0, np.array([1]))[0][0])

    def hellinger2(self, a: Any, b: Any) -> float:
        """Compute the squared Hellinger distance H² = ½∫(√a − √b)² between two candidates.

        Parameters
        ----------
        a, b : candidate
            Two candidates of a type that this framework accepts, as for `test`.

        Returns
        -------
        float
            H²(a, b). It lies between 0 and 1 for `Sample`. It is an integral over the window for `Events`, and a sum
            over the rows for `Means` and `Responses`.

        Raises
        ------
        TypeError
            If the framework does not accept the type of `a` or `b`.
        ValueError
            If `a` or `b` is invalid on these data, such as a negative density or a vector of the wrong length.

        Examples
        --------
        For two unit normal densities whose means differ by 1, H² = 1 − exp(−1/8).

        >>> import rhofit as rf
        >>> from scipy import stats
        >>> sample = rf.Sample([-0.5, 0.2, 1.3])
        >>> round(sample.hellinger2(stats.norm(0, 1), stats.norm(1, 1)), 2)
        0.12
        """
        return float(self.build_tests([a, b])(0, np.array([1]))[1][0])


def convert_candidates[T](convert: Callable[[Any], T], candidates: Sequence[Any]) -> list[T]:
    """Apply `convert` to each candidate. A `CandidateError` is re-raised with the index of that candidate."""
    converted = []
    for index, candidate in enumerate(candidates):
        try:
            converted.append(convert(candidate))
        except CandidateError as error:
            raise CandidateError(index, error.cause) from None
    return converted


def assign_folds(table: Floats, fold_count: int) -> Indices:
    """Return a pseudorandom fold index for each row of `table`, invariant to the order of the rows."""
    if len(table) < 2 * fold_count:
        raise ValueError(f"hold-out with {fold_count} folds needs at least {2 * fold_count} rows; found {len(table)}")
    fold_indices = np.empty(len(table), dtype=np.intp)
    fold_indices[np.lexsort(table.T)] = np.random.default_rng(SEED).permutation(len(table)) % fold_count
    return fold_indices


def build_poisson_objective(log_densities: Floats, counts: Floats, masses: Floats) -> Objective:
    """Return the Poisson log-likelihood Σ counts × log(mixture) − total mass, and its gradient in the mixture weights.

    `log_densities` has shape (candidates, points), and `masses` holds the total mass of each candidate. The loss at
    each point is bounded, so that one zero density cannot dominate the sum.
    """
    max_log_densities = np.minimum(log_densities.max(axis=0), _MAX_LOG_DENSITY)
    if not (finite_mask := np.isfinite(max_log_densities)).all():
        log_densities = log_densities[:, finite_mask]
        max_log_densities, counts = max_log_densities[finite_mask], counts[finite_mask]
    relative_densities = np.minimum(log_densities, _MAX_LOG_DENSITY)
    np.exp(np.subtract(relative_densities, max_log_densities, out=relative_densities), out=relative_densities)

    def sum_block(block: slice, weights: Floats) -> Floats:
        """Return the gradient of the block's log-likelihood, with that log-likelihood appended."""
        mixture = weights @ relative_densities[:, block] + _RELATIVE_DENSITY_FLOOR
        gradient = relative_densities[:, block] @ (counts[block] / mixture)
        return np.append(gradient, np.sum(counts[block] * np.log(mixture)))

    def compute_objective(weights: Floats) -> tuple[float, Floats]:
        sums = np.sum(map_in_threads(partial(sum_block, weights=weights), split_into_blocks(len(counts))), axis=0)
        return float(sums[-1] - weights @ masses), sums[:-1] - masses

    return compute_objective


def clone_estimator(estimator: Any) -> Any:
    """Return an unfitted copy of a scikit-learn estimator."""
    return clone(estimator, safe=False)
