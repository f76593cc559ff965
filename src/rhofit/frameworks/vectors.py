"""The base class of `Means` and `Responses`, whose candidates are vectors with one value for each row."""

import copy
from abc import abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np

from rhofit.data import containers
from rhofit.data.response import read_responses
from rhofit.data.validation import NanPolicy
from rhofit.frameworks.base import Fold, Framework, Trainer, assign_folds, clone_estimator
from rhofit.frameworks.interfaces import Estimator, Predictor
from rhofit.selection.lattice import Lattice
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats, Mask
from rhofit.utils.errors import CandidateError, Row
from rhofit.utils.protocols import has_protocol_members

_MAX_SORT_COLUMN_COUNT = 8  # columns of X by which the rows are sorted before folds are assigned


class VectorFramework(Framework):
    """Responses `y` with their `exposure`, on which candidates can also be compared through lattice nets."""

    def __init__(self, y: Any, exposure: Any, dispersion: float | None, nan_policy: NanPolicy) -> None:
        self.y, exposure, _, self._inclusion_mask = read_responses({}, y, exposure, None, nan_policy)
        self.n = len(self.y)
        self.exposure = np.array(exposure)
        if dispersion is not None and not 0 < dispersion < np.inf:
            raise ValueError(f"dispersion must be a positive number; found {dispersion}")
        self.dispersion = dispersion

    @abstractmethod
    def convert_to_coordinates(self, candidate: Any) -> Floats:
        """Return `candidate` in the coordinates of the nets, in which H is close to a Euclidean distance."""

    @abstractmethod
    def convert_from_coordinates(self, point: Floats) -> Floats:
        """Invert `convert_to_coordinates`."""

    @abstractmethod
    def transform_net(self, net: Lattice) -> Lattice:
        """Return `net` in the coordinates of `convert_to_coordinates`."""

    @abstractmethod
    def compute_coordinate_error(self) -> float:
        """Return the standard error of one coordinate."""

    @abstractmethod
    def compute_net_constants(self, net: Lattice, theory: Theory) -> tuple[float, float, float]:
        """Return the theorems' τ, the η² that sets the lattice step, and the massiveness d in the penalty."""

    def drop_omitted_rows(self, values: Any) -> Any:
        """Drop the rows that `nan_policy="omit"` removed, if `values` has one element for each input row."""
        if self._inclusion_mask is not None and np.ndim(values) and len(values) == len(self._inclusion_mask):
            return containers.filter_rows(values, self._inclusion_mask)
        return values

    def parse_vector(self, candidate: Any, is_nonnegative: bool) -> Floats:
        """Return `candidate` as `n` finite values, broadcasting a scalar. `is_nonnegative` rejects negative values."""
        try:
            values = self.drop_omitted_rows(np.asarray(candidate, dtype=float))
        except TypeError, ValueError:
            raise TypeError(f"a candidate must be a vector of numbers; found {type(candidate).__name__}") from None
        if values.ndim and values.size != self.n:
            raise CandidateError(0, f"has shape {values.shape}, but y has {self.n} rows")
        values = values.ravel()
        is_invalid = ~np.isfinite(values) | (is_nonnegative & (values < 0))
        if is_invalid.any():
            requirement = "finite and zero or more" if is_nonnegative else "finite"
            row_index = int(np.argmax(is_invalid))
            raise CandidateError(0, t"is {values[row_index]} {Row(row_index)}; it must be {requirement}")
        return np.broadcast_to(values, self.n)

    def split_row_folds(self, fold_count: int, X: Any, is_nonnegative: bool) -> tuple[list[Fold], Trainer]:
        """Split the rows for fitters of `y` / `exposure` on `X`. `is_nonnegative` clips the predictions at zero."""
        if X is None:
            raise ValueError("hold-out of rows needs their predictors; pass X=")
        X = self.drop_omitted_rows(X if has_protocol_members(X, containers.ShapedArray) else np.asarray(X))
        if X.shape[0] != self.n:
            raise ValueError(f"X has {X.shape[0]} rows but y has {self.n}; they must match")
        is_numeric = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
        sort_columns = [X.reshape(self.n, -1)[:, :_MAX_SORT_COLUMN_COUNT], self.y] if is_numeric else [self.y]
        fold_indices = assign_folds(np.column_stack(sort_columns), fold_count)
        y_per_exposure = self.y / np.where(self.exposure > 0, self.exposure, 1)

        def select_predictors(row_mask: Mask, fitter: Any) -> Any:
            subset = containers.filter_rows(X, row_mask)
            return (
                np.asarray(subset)[:, None] if has_protocol_members(fitter, Estimator) and len(X.shape) == 1 else subset
            )

        def fit_rows(fitter: Any, row_mask: Mask) -> Any:
            if not has_protocol_members(fitter, Estimator):
                return fitter(select_predictors(row_mask, fitter), y_per_exposure[row_mask])
            options = {} if np.all(self.exposure == 1) else {"sample_weight": self.exposure[row_mask]}
            return clone_estimator(fitter).fit(select_predictors(row_mask, fitter), y_per_exposure[row_mask], **options)

        def predict_test_rows(fitter: Any, test_mask: Mask) -> Any:
            model = fit_rows(fitter, ~test_mask)
            predict = model.predict if has_protocol_members(model, Predictor) else model
            predictions = predict(select_predictors(test_mask, fitter))
            return np.maximum(predictions, 0) if is_nonnegative else predictions

        test_masks = [fold_indices == fold for fold in range(fold_count)]
        folds = [Fold(partial(predict_test_rows, test_mask=mask), self._select_rows(mask)) for mask in test_masks]
        return folds, partial(fit_rows, row_mask=np.ones(self.n, dtype=bool))

    def _select_rows(self, row_mask: Mask) -> Self:
        subset = copy.copy(self)
        subset.y, subset.exposure = self.y[row_mask], self.exposure[row_mask]
        subset.n = int(row_mask.sum())
        subset._inclusion_mask = None
        return subset
