"""`rf.histogram` as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import rhofit as rf
from rhofit.data.validation import validate_choice
from rhofit.utils.arrays import Floats


class RhoBinner(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Discretize each column into the bins of its `rf.histogram`.

    A value outside the edges is assigned to the first or last bin.

    Parameters
    ----------
    encode : {"ordinal", "onehot-dense"}, default "ordinal"
        Whether the output is the bin index, or one indicator column for each bin.
    regular : bool, default False
        Whether the bins have equal widths, as in `rf.histogram`.
    models : str or sequence of str, optional
        The models whose candidates compete, as in `rf.histogram`.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.

    Attributes
    ----------
    results_ : list of Histogram
        The histogram of each column.
    bin_edges_ : list of ndarray
        The bin edges of each column.
    n_bins_ : ndarray of int
        The number of bins of each column.
    n_features_in_ : int
        The number of columns passed to `fit`.
    feature_names_in_ : ndarray of str
        Their names. Defined only if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> from rhofit.sklearn import RhoBinner
    >>> X = np.random.default_rng(0).normal(size=(200, 1))
    >>> binner = RhoBinner(models="laws").fit(X)
    >>> len(np.unique(binner.transform(X))) == int(binner.n_bins_[0])
    True
    """

    def __init__(
        self, *, encode: str = "ordinal", regular: bool = False, models: Any = None, penalty: Any = "calibrated"
    ) -> None:
        self.encode = encode
        self.regular = regular
        self.models = models
        self.penalty = penalty

    def fit(self, X: Any, y: Any = None) -> Self:
        """Select the bins of each column.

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
            If `X` or a parameter of the estimator is invalid.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoBinner
        >>> X = np.random.default_rng(0).normal(size=(200, 1))
        >>> binner = RhoBinner(models="laws").fit(X)
        >>> int(binner.results_[0].counts.sum())
        200
        """
        options = self.get_params(deep=False)
        validate_choice(options.pop("encode"), ("ordinal", "onehot-dense"), "encode")
        self.results_ = [rf.histogram(x, progress=False, **options) for x in validate_data(self, X, dtype=float).T]
        self.bin_edges_ = [result.edges for result in self.results_]
        self.n_bins_ = np.array([len(result.counts) for result in self.results_])
        return self

    def transform(self, X: Any) -> Floats:
        """Replace each value by its bin.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            The values.

        Returns
        -------
        ndarray of float
            One column of bin indices for each input column or, with "onehot-dense", one indicator for each bin.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If `X` is invalid, or its columns differ from those passed to `fit`.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoBinner
        >>> X = np.random.default_rng(0).normal(size=(200, 1))
        >>> binner = RhoBinner(models="laws").fit(X)
        >>> binner.transform([[-100.0]]).tolist()
        [[0.0]]
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=float)
        columns = [np.searchsorted(edges[1:-1], x, side="right") for edges, x in zip(self.bin_edges_, X.T, strict=True)]
        if self.encode != "ordinal":
            columns = [
                bin_indices[:, None] == np.arange(bin_count)
                for bin_indices, bin_count in zip(columns, self.n_bins_, strict=True)
            ]
        return np.column_stack(columns).astype(float)

    def inverse_transform(self, X: Any) -> Floats:
        """Replace each encoded bin by its midpoint.

        Parameters
        ----------
        X : array_like
            The output of `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The bin midpoints.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoBinner
        >>> X = np.random.default_rng(0).normal(size=(200, 1))
        >>> binner = RhoBinner(models="laws").fit(X)
        >>> bool(binner.inverse_transform([[0]])[0, 0] == binner.bin_edges_[0][:2].mean())
        True
        """
        check_is_fitted(self)
        bin_indices = np.asarray(X).T
        if self.encode != "ordinal":
            bin_indices = np.array(
                [indicators.argmax(axis=0) for indicators in np.split(bin_indices, np.cumsum(self.n_bins_)[:-1])]
            )
        edges_and_indices = zip(self.bin_edges_, bin_indices.astype(int), strict=True)
        return np.column_stack([(edges[indices] + edges[indices + 1]) / 2 for edges, indices in edges_and_indices])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array_like of str, optional
            The names of the input columns. By default, `feature_names_in_`, or else "x0", "x1" and so on.

        Returns
        -------
        ndarray of str
            The input names or, with "onehot-dense", each name followed by an underscore and the bin index.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If `input_features` does not match the columns passed to `fit`.

        Examples
        --------
        >>> import numpy as np
        >>> from rhofit.sklearn import RhoBinner
        >>> X = np.random.default_rng(0).normal(size=(200, 1))
        >>> binner = RhoBinner(models="laws").fit(X)
        >>> binner.get_feature_names_out(["mass"]).tolist()
        ['mass']
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if self.encode == "ordinal":
            return names
        return np.array(
            [
                f"{name}_{index}"
                for name, bin_count in zip(names, self.n_bins_, strict=True)
                for index in range(bin_count)
            ],
            dtype=object,
        )
