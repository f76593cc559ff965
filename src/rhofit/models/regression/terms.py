"""The terms of a design, which enter or leave a support whole: a numeric column, or all indicators of a factor."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from rhofit.data.design import Design
from rhofit.models.regression.score_statistics import QuadraticApproximation
from rhofit.models.regression.solver import COEFFICIENT_PRIOR_VARIANCE_FACTOR, LinearFit, WeightedDesign
from rhofit.numerics.linear_algebra import build_normal_equations, invert_gram_matrix
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.epsilons import LOOSE_TOLERANCE

# A factor with more indicators is left to the ridge fits, which are as accurate there and much faster. Set by hand.
_MAX_FACTOR_SIZE = 200


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of `design`. A term is identified by the index of its first column."""

    design: Design
    max_column_count: int  # in a support, without the forced columns
    _null_space_cache: dict[bytes, Floats] = field(default_factory=dict, init=False)

    @cached_property
    def term_indices(self) -> Indices:
        """The term of each column."""
        indices = np.arange(len(self.design.columns))
        for group in self.design.factor_groups:
            indices[group] = group[0]
        return indices

    @cached_property
    def sizes(self) -> Indices:
        """The number of columns in the term of each column."""
        return np.bincount(self.term_indices)[self.term_indices]

    @cached_property
    def is_forced(self) -> Mask:
        """Whether each column is in every support."""
        is_forced = np.zeros(len(self.sizes), dtype=bool)
        is_forced[list(self.design.forced_columns)] = True
        return is_forced

    @cached_property
    def is_selectable(self) -> Mask:
        """Whether each column is free, and its term is small enough to be selected."""
        is_selectable = np.zeros(len(self.sizes), dtype=bool)
        is_selectable[self.design.free_columns] = True
        return is_selectable & (self.sizes <= min(self.max_column_count, _MAX_FACTOR_SIZE))

    @cached_property
    def selectable_count(self) -> int:
        return self.count_terms(np.flatnonzero(self.is_selectable))

    @cached_property
    def complexities(self) -> Floats:
        """Δ for each permitted number k of selected terms, out of p: the maximum of log C(p, j) over j ≤ k."""
        p = self.selectable_count
        counts = np.arange(min(p, self.max_column_count) + 1)
        return np.maximum.accumulate(-special.betaln(counts + 1, p - counts + 1) - np.log(p + 1))

    def count_terms(self, columns: Indices) -> int:
        """Return the number of terms in `columns`, which consists of complete terms."""
        return int(np.count_nonzero(self.term_indices[columns] == columns))

    def list_columns(self, columns: Indices) -> Indices:
        """Return the sorted columns of all terms that have a column in `columns`."""
        is_listed = np.zeros(len(self.term_indices), dtype=bool)
        is_listed[self.term_indices[columns]] = True
        return np.flatnonzero(is_listed[self.term_indices])

    def complete_factors(self, start: LinearFit) -> LinearFit:
        """Return `start` with the missing indicators of its factors added, at a coefficient of 0."""
        support = self.list_columns(start.support)
        coefficients = np.zeros(len(support))
        coefficients[np.searchsorted(support, start.support)] = start.coefficients
        return replace(start, support=support, coefficients=coefficients)

    def remove_invalid_terms(self, start: LinearFit) -> LinearFit:
        """Return `start` without its incomplete factors, and without the free terms that its other terms span.

        Such a term, like a factor beside one that is nested in it, has no identifiable coefficient.
        """
        if not self.design.factor_groups or not np.any(self.sizes[start.support] > 1):
            return start
        terms = self.term_indices[start.support]
        start = _select_columns(start, np.bincount(terms)[terms] == self.sizes[start.support])
        null_space = self._compute_null_space(start.support)
        if not null_space.size:
            return start
        terms = self.term_indices[start.support]
        for term in sorted(np.setdiff1d(terms, self.design.forced_columns), key=lambda term: (self.sizes[term], -term)):
            is_member = terms == term
            if np.linalg.matrix_rank(null_space[is_member], tol=LOOSE_TOLERANCE) == self.sizes[term]:
                # A step in the null space leaves the predictor unchanged.
                step = null_space @ np.linalg.lstsq(null_space[is_member], start.coefficients[is_member])[0]
                start = replace(start, coefficients=start.coefficients - step)
                return self.remove_invalid_terms(_select_columns(start, ~is_member))
        return start

    def adjust_occam_penalty(self, rows: WeightedDesign, fit: LinearFit) -> float:
        """Return the Occam penalty of `fit`, with a prior for each selected factor that is the same for any reference.

        That prior is Zellner's g-prior. Its scale extends the one of a single coefficient: g is the Wald statistic per
        degree of freedom plus `COEFFICIENT_PRIOR_VARIANCE_FACTOR`.
        """
        if not self.design.factor_groups:
            return fit.occam_penalty
        is_factor = (self.sizes[fit.support] > 1) & self.is_selectable[fit.support] & (fit.variances > 0)
        if not is_factor.any():
            return fit.occam_penalty
        gram = QuadraticApproximation.from_fit(rows, fit).build_normal_equations(fit.support)[0]
        covariance = invert_gram_matrix(gram + np.diag(fit.likelihood.family.ridge_penalty * (fit.support > 0)))[0]
        # The terms of the solver's independent priors are removed first.
        prior_variances = fit.coefficients**2 + COEFFICIENT_PRIOR_VARIANCE_FACTOR * fit.variances
        log_volume_change = -float(np.log(prior_variances[is_factor]).sum())
        terms = self.term_indices[fit.support]
        for term in np.unique(terms[is_factor]):
            indices = np.flatnonzero(is_factor & (terms == term))
            precision, log_determinant = invert_gram_matrix(covariance[np.ix_(indices, indices)])
            coefficients = fit.coefficients[indices]
            mean_wald_statistic = max(float(coefficients @ precision @ coefficients), 0) / len(indices)
            log_volume_change += log_determinant
            log_volume_change += len(indices) * math.log(mean_wald_statistic + COEFFICIENT_PRIOR_VARIANCE_FACTOR)
        return fit.occam_penalty + log_volume_change / 2

    def compute_effect_range_penalty(self, fit: LinearFit) -> float:
        """Return the `effect_range_penalty` of the single columns of `fit`, since a factor has its own prior scale."""
        is_single = self.sizes[fit.support] == 1
        if is_single.all() or len(fit.variances) != len(fit.support):
            return fit.effect_range_penalty
        return replace(_select_columns(fit, is_single), variances=fit.variances[is_single]).effect_range_penalty

    def _compute_null_space(self, support: Indices) -> Floats:
        """Return a basis, of shape (len(support), nullity), of the coefficients whose predictor is 0 in every row."""
        if (key := support.tobytes()) not in self._null_space_cache:
            ones = np.ones(self.design.columns.shape[1])
            gram = build_normal_equations(self.design.columns, support, ones, ones, ones)[0]
            inverse = invert_gram_matrix(gram)[0]
            is_aliased = inverse.diagonal() == 0
            self._null_space_cache[key] = np.eye(len(support))[:, is_aliased] - inverse @ gram[:, is_aliased]
        return self._null_space_cache[key]


def _select_columns(fit: LinearFit, mask: Mask) -> LinearFit:
    return replace(fit, support=fit.support[mask], coefficients=fit.coefficients[mask])
