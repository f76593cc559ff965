"""The density framework (Baraud's Example 1): independent draws from one distribution."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rhofit.data.axis import Axis
from rhofit.data.rows import Rows
from rhofit.data.validation import NanPolicy, map_error_rows, parse_box, validate_within_bounds
from rhofit.families.scipy_interface import get_histogram
from rhofit.frameworks.adapters import CandidateDensity, CandidateMixture, adapt_candidate
from rhofit.frameworks.base import (
    Fold,
    Framework,
    MixtureBuilder,
    Trainer,
    assign_folds,
    build_poisson_objective,
    clone_estimator,
    convert_candidates,
)
from rhofit.frameworks.integration import (
    discretize_density,
    evaluate_log_densities,
    integrate_by_sampling,
    integrate_on_line,
    sum_on_lattice,
)
from rhofit.frameworks.interfaces import Estimator, FittedKernelDensity, FittedMixture, GaussianKde
from rhofit.selection.aggregation import Objective
from rhofit.selection.statistic import Compare, PointComparison, build_cell_comparison
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats, Mask
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TIGHT_TOLERANCE
from rhofit.utils.errors import Argument, CandidateError, InputError
from rhofit.utils.protocols import has_protocol_members

# Integration. All set by hand.
_FINE_QUADRATURE_TOLERANCE = 1e-10
_MAX_FINE_CANDIDATE_COUNT = 4
_COARSE_QUADRATURE_TOLERANCE = 1e-8  # for longer candidate lists
_UNIVARIATE_MASS_TOLERANCE = 0.02  # the accepted difference between a density's computed total mass and 1
_MULTIVARIATE_MASS_TOLERANCE = 0.25  # the same under importance sampling

# Detection of a partial overlap between the sample and a kernel estimate's training rows. All set by hand.
_MIN_DISTINCT_FRACTION = 0.99  # rounded values coincide at random, so only untied rows are informative
_MAX_OVERLAP_COUNT = 5  # an overlap is reported if it exceeds both this count and the fraction below
_MAX_OVERLAP_FRACTION = 0.2  # of the smaller data set


class Sample(Framework):
    """Independent observations from one distribution, on which to compare densities.

    A candidate is a SciPy distribution (continuous, discrete or multivariate), a `gaussian_kde`, a fitted estimator
    with `score_samples`, a rhofit density or a vectorized pdf.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, d)
        The observations.
    weights : array_like of shape (n,), optional
        Nonnegative sampling weights.
    support : pair or sequence of pairs, optional
        The bounds (low, high), or one such pair for each column. Candidates are evaluated only within them, and a
        candidate with mass outside them is not renormalized. By default the support is unbounded.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether rows with missing values raise an error or are dropped.

    Attributes
    ----------
    n : int
        The number of rows, without the omitted ones.

    Raises
    ------
    ValueError
        If `x` is empty, has more than two dimensions or has a value outside `support`, if a weight is negative, or if
        there are missing values and `nan_policy` is "raise".

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> from scipy import stats
    >>> sample = rf.Sample(np.random.default_rng(0).exponential(size=200), support=(0, np.inf))
    >>> rf.select({"exponential": stats.expon(), "uniform": stats.uniform(0, 4)}, sample).selected
    'exponential'
    """

    def __init__(self, x: Any, *, weights: Any = None, support: Any = None, nan_policy: NanPolicy = "raise") -> None:
        rows = Rows.from_input(x, weights, nan_policy=nan_policy)
        if rows.values.ndim > 2:
            raise InputError(t"{Argument('x')} must have shape (n,) or (n, d); found {rows.values.shape}")
        self.column_count = rows.values.size // len(rows.values)
        self.axis = Axis.from_values(rows.values) if rows.values.dtype.kind in "Mm" else Axis()
        self.box = parse_box(support, self.axis, self.column_count)
        self.resolution = 0.0  # if positive, continuous candidates are compared by their masses on bins of this width
        self._set_rows(rows)
        with map_error_rows(rows.inclusion_mask):
            for column, (low, high) in zip(self.values.reshape(self.n, -1).T, self.box, strict=True):
                validate_within_bounds(column, (low, high), "x")

    def _set_rows(self, rows: Rows) -> None:
        """Store `rows` and their empirical distribution, in which unweighted univariate ties are merged."""
        self.rows, self.n = rows, rows.row_count
        self.values = self.axis.encode_values(rows.values).reshape((self.n, -1) if self.column_count > 1 else -1)
        weights = np.ones(self.n) if rows.weights is None else rows.weights / rows.weights.max()
        self._points, self._point_masses = self.values, weights / weights.sum()
        if self.column_count == 1 and rows.weights is None:
            self._points, counts = np.unique(self.values, return_counts=True)
            self._point_masses = counts / self.n

    @property
    def effective_sample_size(self) -> float:
        return self.rows.effective_sample_size

    @property
    def bounds(self) -> tuple[float, float]:
        """The support of the first column."""
        return float(self.box[0, 0]), float(self.box[0, 1])

    def replace_resolution(self, resolution: float) -> Sample:
        sample = copy.copy(self)
        sample.resolution = resolution
        return sample

    def select_rows(self, row_mask: Mask) -> Sample:
        subset, rows = copy.copy(self), self.rows
        subset._set_rows(Rows(rows.values[row_mask], None if rows.weights is None else rows.weights[row_mask]))
        return subset

    def build_tests(self, candidates: Sequence[Any]) -> Compare:
        densities, lattice_step = self._adapt_candidates(candidates)
        log_densities = evaluate_log_densities(densities, self._points)
        if self.column_count > 1:
            masses = integrate_by_sampling(densities, self._points, self.box)
        elif lattice_step:
            masses = sum_on_lattice(densities, self._points, lattice_step, self.bounds)
        else:
            is_fine = len(densities) <= _MAX_FINE_CANDIDATE_COUNT
            tolerance = _FINE_QUADRATURE_TOLERANCE if is_fine else _COARSE_QUADRATURE_TOLERANCE
            masses = integrate_on_line(densities, self._points, self.bounds, tolerance)
        self._normalize_masses(densities, masses)
        return PointComparison(log_densities, self._point_masses, build_cell_comparison(masses))

    def _normalize_masses(self, densities: Sequence[CandidateDensity], masses: Floats) -> None:
        """Rescale the rows of `masses` whose exact sum is 1, in place, which cancels the leading integration error.

        Raise `CandidateError` for a function whose total mass shows that it is not a density.
        """
        totals = masses.sum(axis=1)
        is_multivariate, is_unbounded = self.column_count > 1, not np.isfinite(self.box).any()
        tolerance = _MULTIVARIATE_MASS_TOLERANCE if is_multivariate else _UNIVARIATE_MASS_TOLERANCE
        has_unit_mass = np.abs(totals - 1) <= tolerance
        for index in np.flatnonzero(~has_unit_mass).tolist():
            is_known_distribution = densities[index].compute_cdf or densities[index].draw_sample
            if not is_known_distribution and (totals[index] > 1 or is_unbounded):
                cause = f"has mass {totals[index]:.3g}, not 1; a density must be normalised and zero off its support"
                raise CandidateError(index, cause)
        if not (is_multivariate or is_unbounded):  # a small deficit may be mass outside the support
            has_unit_mass &= np.abs(totals - 1) < LOOSE_TOLERANCE
        masses[has_unit_mass] /= totals[has_unit_mass, None]

    def estimate_variance(self, candidates: Sequence[Any], dimensions: Floats) -> float:
        return 1 / self.rows.effective_sample_size

    def compute_tau(self, theory: Theory) -> float:
        if self.rows.weights is not None:
            raise ValueError("the theorems do not cover weights; use penalty='calibrated'")
        return theory.compute_tau(self.n / 6, math.sqrt(2) / 6)  # the constants a and c of Assumption 2

    def build_aggregation_problem(self, candidates: Sequence[Any]) -> tuple[Objective, MixtureBuilder]:
        densities = self._build_densities(candidates)
        n = self.rows.effective_sample_size
        log_densities = evaluate_log_densities(densities, self._points)
        objective = build_poisson_objective(log_densities, n * self._point_masses, np.full(len(densities), n))
        return objective, partial(CandidateMixture, partial(self._build_densities, candidates), axis=self.axis)

    def split_folds(self, fold_count: int, X: Any) -> tuple[list[Fold], Trainer]:
        if X is not None:
            raise ValueError("X applies only to Responses and Means; omit it for a Sample, which has no predictors")
        weights = self.rows.weights
        table = np.column_stack([self.values] if weights is None else [self.values, weights])
        fold_indices = assign_folds(table, fold_count)
        folds = [
            Fold(self.select_rows(fold_indices != fold)._train_fitter, self.select_rows(fold_indices == fold))
            for fold in range(fold_count)
        ]
        return folds, self._train_fitter

    def is_training_data_of(self, candidate: Any) -> bool:
        """Return whether the attributes of a histogram, mixture or kernel estimate show a fit to these rows."""
        table = self.values.reshape(self.n, -1)
        if (histogram := get_histogram(candidate)) and self.column_count == 1:
            heights, edges = histogram
            counts = np.histogram(self.values, edges, weights=self.rows.weights)[0]
            return len(counts) > 1 and any(
                np.allclose(heights * expected.sum(), expected * heights.sum(), atol=0)
                for expected in (counts, counts / np.diff(edges))
            )
        if has_protocol_members(candidate, FittedMixture):
            # The mean of a mixture fitted by EM equals the mean of its training data.
            mean = candidate.weights_ @ candidate.means_
            return bool(np.all(np.abs(mean - table.mean(axis=0)) <= TIGHT_TOLERANCE * table.std(axis=0)))
        if has_protocol_members(candidate, FittedKernelDensity):
            return _has_overlapping_rows(table, np.asarray(candidate.tree_.data, dtype=float))
        if has_protocol_members(candidate, GaussianKde):
            return _has_overlapping_rows(table, np.transpose(candidate.dataset))
        return False

    def _adapt_candidates(self, candidates: Sequence[Any]) -> tuple[list[CandidateDensity], float]:
        """Return densities for one common measure, and the step of its lattice, or 0 for the Lebesgue measure."""
        densities = convert_candidates(
            lambda candidate: adapt_candidate(candidate, self.axis, self.column_count), candidates
        )
        discrete_indices = [index for index, density in enumerate(densities) if density.is_discrete]
        if discrete_indices and self.column_count > 1:
            raise CandidateError(discrete_indices[0], "is discrete, which works in one dimension only")
        if discrete_indices and np.any(self._points % 1):
            raise CandidateError(discrete_indices[0], "is discrete, but x holds values that are not whole numbers")
        lattice_step = 1.0 if discrete_indices else self.resolution
        if lattice_step:
            densities = [discretize_density(density, lattice_step, self.bounds) for density in densities]
        return densities, lattice_step

    def _build_densities(self, candidates: Sequence[Any]) -> list[CandidateDensity]:
        return self._adapt_candidates(candidates)[0]

    def _train_fitter(self, fitter: Any) -> Any:
        x, weights = self.rows.values.copy(), self.rows.weights
        if has_protocol_members(fitter, Estimator):
            options = {} if weights is None else {"sample_weight": weights}
            return clone_estimator(fitter).fit(x.reshape(self.n, -1), **options)
        return fitter(x) if weights is None else fitter(x, weights=weights)


def _has_overlapping_rows(table: Floats, training_table: Floats) -> bool:
    """Return whether the tables have equal sorted columns, or many untied rows in common."""
    if training_table.shape[1:] != table.shape[1:]:
        return False
    if training_table.shape == table.shape and np.array_equal(np.sort(training_table, axis=0), np.sort(table, axis=0)):
        return True
    # A fixed projection reduces each row to one key.
    keys, training_keys = (rows @ np.cos(np.arange(table.shape[1])) for rows in (table, training_table))
    is_untied = all(len(np.unique(values)) > _MIN_DISTINCT_FRACTION * len(values) for values in (keys, training_keys))
    max_overlap = max(_MAX_OVERLAP_COUNT, _MAX_OVERLAP_FRACTION * min(len(table), len(training_table)))
    return bool(is_untied and np.isin(keys, training_keys).sum() > max_overlap)
