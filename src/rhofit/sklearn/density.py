"""`rf.density` as a scikit-learn density estimator."""

from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import rhofit as rf
from rhofit.utils.arrays import Floats
from rhofit.utils.protocols import has_protocol_members


class _FittedOnNamedColumns(Protocol):
    feature_names_in_: Any


class RhoDensity(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """The density of up to 10 columns: `rf.density` as a scikit-learn density estimator.

    Parameters
    ----------
    support : (low, high) or a sequence of such pairs, optional
        The bounds of each column. By default, hard boundaries are estimated.
    periodic : bool, default False
        Whether the density is periodic on `support`. Requires one column.
    models : str or sequence of str, optional
        The models whose candidates compete, as in `rf.density`.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.

    Attributes
    ----------
    result_ : Density or JointDensity
        The fit.
    n_features_in_ : int
        The number of columns passed to `fit`.
    feature_names_in_ : ndarray of str
        Their names. Defined only if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> from rhofit.sklearn import RhoDensity
    >>> X = np.random.default_rng(0).normal(size=(500, 1))
    >>> model = RhoDensity(models="laws").fit(X)
    >>> round(model.result_.std())
    1
    """

    def __init__(
        self, *, support: Any = None, periodic: bool = False, models: Any = None, penalty: Any = "calibrated"
    ) -> None:
        self.support = support
        self.periodic = periodic
        self.models = models
        self.penalty = penalty

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the density.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            The observations.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If `X` has fewer than 2 rows or more than 10 columns, or if `X` or a parameter of the estimator is invalid.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoDensity
        >>> X = np.random.default_rng(0).normal(size=(500, 1))
        >>> model = RhoDensity(models="laws").fit(X)
        >>> model.result_.n
        500
        """
        validated_X = validate_data(self, X, ensure_min_samples=2)
        has_feature_names = has_protocol_members(self, _FittedOnNamedColumns)
        self.result_ = rf.density(
            X if has_feature_names else validated_X, progress=False, **self.get_params(deep=False)
        )
        return self

    def score_samples(self, X: Any) -> Floats:
        """Evaluate the log density of each row.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            The points.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log density or, at an atom of a univariate fit, the logarithm of its probability.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If `X` is invalid, or its columns differ from those passed to `fit`.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoDensity
        >>> X = np.random.default_rng(0).normal(size=(500, 1))
        >>> model = RhoDensity(models="laws").fit(X)
        >>> model.score_samples([[0.0], [2.0]]).round().tolist()
        [-1.0, -3.0]
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        log_densities = np.ravel(self.result_.logpdf(X))
        if isinstance(self.result_, rf.Density):
            for value, mass in self.result_.atoms.items():
                log_densities[X[:, 0] == value] = np.log(mass)
        return log_densities

    def score(self, X: Any, y: Any = None) -> float:
        """Return the total log-likelihood of `X`, as `KernelDensity.score` does.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            The points.
        y : None
            Ignored.

        Returns
        -------
        float
            The sum of `score_samples(X)`.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If `X` is invalid, or its columns differ from those passed to `fit`.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoDensity
        >>> X = np.random.default_rng(0).normal(size=(500, 1))
        >>> model = RhoDensity(models="laws").fit(X)
        >>> round(model.score(X) / len(X), 1)
        -1.4
        """
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draw random points from the fitted density.

        Parameters
        ----------
        n_samples : int, default 1
            The number of points.
        random_state : int or numpy.random.RandomState, optional
            The seed or the random number generator.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The draws.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoDensity
        >>> X = np.random.default_rng(0).normal(size=(500, 1))
        >>> model = RhoDensity(models="laws").fit(X)
        >>> model.sample(5, random_state=0).shape
        (5, 1)
        """
        check_is_fitted(self)
        return self.result_.rvs(n_samples, rng=check_random_state(random_state).randint(2**31)).reshape(n_samples, -1)
