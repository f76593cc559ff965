"""`rf.regress` and `rf.smooth` as scikit-learn regressors."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

import rhofit as rf
from rhofit.data.containers import NamedColumn, Table
from rhofit.utils.arrays import Floats
from rhofit.utils.protocols import has_protocol_members


class RhoRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Sparse, robust regression: `rf.regress` as a scikit-learn regressor.

    A data frame may hold text, categories and dates. `coef_` then refers to the encoded columns, `result_.names`.

    Parameters
    ----------
    family : str, optional
        The response distribution, as in `rf.regress`: by default "binomial" for binary responses, and else "real".
    noise : "auto" or frozen SciPy distribution, default "auto"
        The known distribution of real responses about their predictions.
    link : str, optional
        The link function; by default, the standard one for `family`.
    keep : sequence of str or int, optional
        The names or indices of columns that are always included.
    reference_levels : dict, optional
        The reference level of a text or categorical column. By default, the most frequent.
    fit_intercept : bool, default True
        Whether to fit an intercept.
    exclude_outliers : bool, default True
        Whether to exclude gross errors. If False, every row counts toward the mean.
    models : str or sequence of str, optional
        The models whose candidates compete, as in `rf.regress`.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.

    Attributes
    ----------
    result_ : Regression
        The fit.
    coef_ : ndarray
        One coefficient for each encoded column.
    intercept_ : float
        The constant term of the linear predictor.
    outliers_ : ndarray of int
        The indices of the outlying training rows.
    n_features_in_ : int
        The number of columns passed to `fit`.
    feature_names_in_ : ndarray of str
        Their names. Defined only if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> from rhofit.sklearn import RhoRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 3))
    >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
    >>> model = RhoRegressor().fit(X, y)
    >>> model.coef_.round().tolist()
    [0.0, 2.0, 0.0]
    """

    def __init__(
        self,
        *,
        family: str | None = None,
        noise: Any = "auto",
        link: str | None = None,
        keep: Any = None,
        reference_levels: Any = None,
        fit_intercept: bool = True,
        exclude_outliers: bool = True,
        models: Any = None,
        penalty: Any = "calibrated",
    ) -> None:
        self.family = family
        self.noise = noise
        self.link = link
        self.keep = keep
        self.reference_levels = reference_levels
        self.fit_intercept = fit_intercept
        self.exclude_outliers = exclude_outliers
        self.models = models
        self.penalty = penalty

    def fit(self, X: Any, y: Any, clusters: Any = None) -> Self:
        """Fit the regression.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            The predictors.
        y : array_like of shape (n_samples,)
            The responses: numbers, booleans or two labels.
        clusters : array_like of shape (n_samples,), optional
            A label for each row. Rows with the same label may be dependent.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If `X`, `y` or a parameter of the estimator is invalid.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
        >>> model = RhoRegressor().fit(X, y)
        >>> round(model.intercept_)
        1
        """
        options = self.get_params(deep=False)
        is_data_frame = has_protocol_members(X, Table) and y is not None
        has_labels = np.asarray(y).dtype.kind == "O" and any(isinstance(item, str) for item in np.ravel(y))
        check_options = {} if is_data_frame else {"y_numeric": not has_labels}
        X, validated_y = validate_data(self, X, y, skip_check_array=is_data_frame, **check_options)
        y = y if has_protocol_members(y, NamedColumn) and y.name else column_or_1d(validated_y, warn=True)
        self.result_ = rf.regress(
            X, y, clusters=clusters, intercept=options.pop("fit_intercept"), progress=False, **options
        )
        self.coef_ = self.result_.coef
        self.intercept_ = self.result_.intercept
        self.outliers_ = self.result_.outliers
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the mean response.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            The predictors.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted means.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If `X` is invalid, or its columns differ from those passed to `fit`.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 3))
        >>> y = 1 + 2 * X[:, 1] + rng.normal(scale=0.5, size=100)
        >>> model = RhoRegressor().fit(X, y)
        >>> model.predict([[0, 1, 0]]).round().tolist()
        [3.0]
        """
        check_is_fitted(self)
        return self.result_.predict(
            validate_data(self, X, reset=False, skip_check_array=has_protocol_members(X, Table))
        )


class RhoSmoother(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Nonparametric regression on one column: `rf.smooth` as a scikit-learn regressor.

    Parameters
    ----------
    family : str, default "auto"
        The response distribution, as in `rf.smooth`.
    noise : "auto" or frozen SciPy distribution, default "auto"
        The known distribution of real responses about the curve.
    monotone : {"increasing", "decreasing"}, optional
        The direction to which the curve is constrained.
    exclude_outliers : bool, default True
        Whether to exclude gross errors. If False, every row counts toward the mean.
    models : str or sequence of str, optional
        The models whose candidates compete, as in `rf.smooth`.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.

    Attributes
    ----------
    result_ : MeanCurve
        The fit.
    n_features_in_ : int
        The number of columns passed to `fit`.
    feature_names_in_ : ndarray of str
        Their names. Defined only if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> from rhofit.sklearn import RhoSmoother
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> y = 2 * X[:, 0] + np.random.default_rng(0).normal(size=200)
    >>> model = RhoSmoother(models="trends").fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        *,
        family: str = "auto",
        noise: Any = "auto",
        monotone: str | None = None,
        exclude_outliers: bool = True,
        models: Any = None,
        penalty: Any = "calibrated",
    ) -> None:
        self.family = family
        self.noise = noise
        self.monotone = monotone
        self.exclude_outliers = exclude_outliers
        self.models = models
        self.penalty = penalty

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the mean curve.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, 1)
            The predictor.
        y : array_like of shape (n_samples,)
            The responses.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If `X` does not have exactly one column, or if `X`, `y` or a parameter of the estimator is invalid.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoSmoother
        >>> X = np.linspace(0, 10, 200)[:, None]
        >>> y = 2 * X[:, 0] + np.random.default_rng(0).normal(size=200)
        >>> model = RhoSmoother(models="trends").fit(X, y)
        >>> model.result_.family
        'real'
        """
        self.result_ = rf.smooth(
            self._validate_single_column(X, reset=True), y, progress=False, **self.get_params(deep=False)
        )
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the mean response.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, 1)
            The predictor.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted means.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If `X` is invalid, or its columns differ from those passed to `fit`.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoSmoother
        >>> X = np.linspace(0, 10, 200)[:, None]
        >>> y = 2 * X[:, 0] + np.random.default_rng(0).normal(size=200)
        >>> model = RhoSmoother(models="trends").fit(X, y)
        >>> model.predict([[2], [5]]).round().tolist()
        [4.0, 10.0]
        """
        check_is_fitted(self)
        return np.ravel(self.result_.predict(self._validate_single_column(X, reset=False)))

    def _validate_single_column(self, X: Any, reset: bool) -> Any:
        X = validate_data(self, X, reset=reset, skip_check_array=has_protocol_members(X, Table))
        if X.shape[1] != 1:
            raise ValueError(f"RhoSmoother takes one column; X has {X.shape[1]}")
        return X
