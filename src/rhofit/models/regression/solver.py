"""Maximum likelihood on a fixed support, with a fraction of the responses modeled as outliers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rhofit.data.design import Design
from rhofit.families.likelihood import Likelihood
from rhofit.numerics.linear_algebra import (
    build_normal_equations,
    combine_columns,
    invert_gram_matrix,
    mix_contamination,
    sum_tuples,
)
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import TINY
from rhofit.utils.threads import map_in_threads, split_into_blocks

# Priors, all set by hand.
# The contamination fraction has the prior 1 / (offset + outlier count), so that on clean data its estimate tends to 0.
_OUTLIER_COUNT_OFFSET = 0.1
_MIN_OUTLIER_WEIGHT = 1e-7  # keeps the contamination fraction positive
_MAX_CONTAMINATION_FRACTION = 0.4
COEFFICIENT_PRIOR_VARIANCE_FACTOR = 4  # a coefficient's prior variance is its square plus this times its variance
_WALD_STATISTIC_RANGE = (9, 2500)  # `effect_range_penalty` clips |z| to between 3 and 50
_LOG_EFFECT_RANGE_PADDING = 1.5  # added to the observed range of log |z|
_TYPICAL_LOG_EFFECT_RANGE = 3.2  # the padded range at which `effect_range_penalty` is 0

# Newton's method, all set by hand. Tolerances and margins are on the log-likelihood scale.
_MAX_ITERATIONS = 60
_STEP_LENGTHS = (1, 0.4, 0.1, 0.02)
_MIN_TOLERANCE = 0.01
_TOLERANCE_PER_ROW = 2e-7
_PRUNING_GAIN_FACTOR = 5  # the remaining gain is assumed to be at most this times the last gain, plus the margin
_PRUNING_MARGIN = 50


class FitKind(Enum):
    """How a fit regularizes its coefficients. The value of a dense kind is its name in `models=`."""

    SPARSE = "sparse"
    RIDGE = "ridge"
    LOW_RANK = "low_rank"


@dataclass(frozen=True, eq=False)
class LinearFit:
    """The parameters of a linear model. It allocates no per-row array, so that many fits can be cached."""

    likelihood: Likelihood
    support: Indices  # the sorted column indices; column 0 is the intercept
    coefficients: Floats
    scale: float
    contamination_fraction: float  # the fraction of responses that are outliers
    log_likelihood: float = -math.inf
    occam_penalty: float = 0.0  # log(prior volume / posterior volume) of the coefficients
    variances: Floats = field(default_factory=lambda: np.empty(0))  # of the unpenalized coefficients
    dimension: float = 0.0
    selected_column_count: int = 0  # the columns that were selected individually
    kind: FitKind = FitKind.SPARSE
    component_count: int = 0  # the principal components of a dense fit
    outlier_weight: float = 0.0  # the total row weight attributed to outliers

    @cached_property
    def effect_range_penalty(self) -> float:
        """The cost of a prior that spans the range of these effect sizes, relative to a typical range.

        A barely significant column thus costs more beside strong effects of equal size than beside effects of mixed
        sizes.
        """
        if not self.is_sparse or len(self.variances) != len(self.support) or np.count_nonzero(self.support) < 2:
            return 0.0
        log_sizes = np.log(self.wald_statistics[self.support > 0].clip(*_WALD_STATISTIC_RANGE)) / 2
        padded_range = log_sizes.max() - log_sizes.min() + _LOG_EFFECT_RANGE_PADDING
        return (len(log_sizes) - 1) * math.log(padded_range / _TYPICAL_LOG_EFFECT_RANGE)

    @property
    def wald_statistics(self) -> Floats:
        """The squared z-score of each coefficient of a sparse fit."""
        return self.coefficients**2 / (self.variances + TINY)

    @property
    def is_sparse(self) -> bool:
        return self.kind is FitKind.SPARSE


@dataclass(frozen=True, eq=False)
class WeightedDesign:
    """A design with the weight of each row in the log-likelihood."""

    design: Design
    weights: Floats
    allows_outliers: bool = True

    @property
    def max_contamination_fraction(self) -> float:
        return _MAX_CONTAMINATION_FRACTION if self.allows_outliers else TINY

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def blocks(self) -> list[slice]:
        return split_into_blocks(len(self.weights))

    def compute_predictor(self, fit: LinearFit, row_slice: slice = slice(None)) -> Floats:
        return combine_columns(self.design.columns, fit.support, fit.coefficients, row_slice)

    def compute_contamination_penalty(self, contamination_fraction: float) -> float:
        """Return the negative log-prior of `contamination_fraction`, relative to that of 0."""
        return math.log1p(contamination_fraction * self.total_weight / _OUTLIER_COUNT_OFFSET)


@dataclass(frozen=True, eq=False)
class FitEvaluation:
    """The per-row quantities of a fit, and their totals."""

    predictor: Floats
    terms: Floats  # (3, rows): the inlier log-density, the score and the curvature
    log_densities: Floats  # under the mixture of inliers and outliers
    inlier_weights: Floats  # each row's weight times its posterior probability of being an inlier
    log_likelihood: float
    outlier_weight: float

    @classmethod
    def from_predictor(
        cls, likelihood: Likelihood, weights: Floats, predictor: Floats, scale: float, contamination_fraction: float
    ) -> FitEvaluation:
        terms = likelihood.compute_terms(predictor, scale)
        log_densities = terms[0].copy()
        if contamination_fraction <= TINY:  # however improbable a response is, it keeps its weight
            return cls(predictor, terms, log_densities, weights, float(weights @ log_densities.clip(-1 / TINY)), 0.0)
        inlier_weights, log_likelihood, outlier_weight = mix_contamination(
            log_densities, likelihood.outlier_log_density, contamination_fraction, weights
        )
        return cls(predictor, terms, log_densities, inlier_weights, log_likelihood, outlier_weight)

    @classmethod
    def from_fit(cls, rows: WeightedDesign, fit: LinearFit) -> FitEvaluation:
        """Evaluate `fit` on `rows`, in threads if there are several blocks."""
        if len(rows.blocks) == 1:
            return cls.from_predictor(
                fit.likelihood, rows.weights, rows.compute_predictor(fit), fit.scale, fit.contamination_fraction
            )
        buffer = np.empty((6, len(rows.weights)))
        predictor, terms, log_densities, inlier_weights = buffer[0], buffer[1:4], buffer[4], buffer[5]

        def evaluate_block(block: tuple[slice, Likelihood]) -> tuple[float, float]:
            row_slice, likelihood = block
            block_predictor = rows.compute_predictor(fit, row_slice)
            evaluation = cls.from_predictor(
                likelihood, rows.weights[row_slice], block_predictor, fit.scale, fit.contamination_fraction
            )
            predictor[row_slice] = evaluation.predictor
            terms[:, row_slice] = evaluation.terms
            log_densities[row_slice] = evaluation.log_densities
            inlier_weights[row_slice] = evaluation.inlier_weights
            return evaluation.log_likelihood, evaluation.outlier_weight

        blocks = list(zip(rows.blocks, fit.likelihood.split_blocks(), strict=True))
        totals = sum_tuples(map_in_threads(evaluate_block, blocks))
        return cls(predictor, terms, log_densities, inlier_weights, *totals)


class _Iterate(NamedTuple):
    """The quantities that Newton's method needs at one set of parameters."""

    log_likelihood: float
    outlier_weight: float
    compute_derivatives: Callable[[], tuple[Any, ...]]  # returns the Gram matrix, the gradient and the scale sums


def compute_log_likelihood(rows: WeightedDesign, fit: LinearFit) -> float:
    parameters = fit.coefficients, fit.scale, fit.contamination_fraction
    iterate = _evaluate_parameters(rows, fit.likelihood, fit.support, None, parameters, needs_derivatives=False)
    return iterate.log_likelihood


def _evaluate_parameters(
    rows: WeightedDesign,
    likelihood: Likelihood,
    support: Indices,
    offset: Floats | None,
    parameters: tuple[Floats, float, float],
    needs_derivatives: bool = True,
) -> _Iterate:
    """Evaluate `parameters`, which are the coefficients, the scale and the contamination fraction.

    The derivatives of a single block are computed on demand. Those of several blocks are computed eagerly if
    `needs_derivatives`, so that each block is read only once.
    """
    columns = rows.design.columns
    coefficients, scale, contamination_fraction = parameters

    def evaluate_block(row_slice: slice, block_likelihood: Likelihood) -> _Iterate:
        predictor = combine_columns(columns, support, coefficients, row_slice)
        if offset is not None:
            predictor = predictor + offset[row_slice]
        evaluation = FitEvaluation.from_predictor(
            block_likelihood, rows.weights[row_slice], predictor, scale, contamination_fraction
        )

        def compute_derivatives() -> tuple[Any, ...]:
            weights, terms = evaluation.inlier_weights, evaluation.terms
            return (
                *build_normal_equations(columns, support, weights, terms[1], terms[2], row_slice.start),
                *block_likelihood.compute_scale_sums(predictor, terms, weights, scale),
            )

        return _Iterate(evaluation.log_likelihood, evaluation.outlier_weight, compute_derivatives)

    def compute_block_totals(block: tuple[slice, Likelihood]) -> tuple[Any, ...]:
        iterate = evaluate_block(*block)
        derivatives = iterate.compute_derivatives() if needs_derivatives else ()
        return iterate.log_likelihood, iterate.outlier_weight, *derivatives

    if len(rows.blocks) == 1:
        return evaluate_block(rows.blocks[0], likelihood)
    blocks = list(zip(rows.blocks, likelihood.split_blocks(), strict=True))
    totals = sum_tuples(map_in_threads(compute_block_totals, blocks))
    return _Iterate(totals[0], totals[1], lambda: totals[2:])


def maximize_likelihood(
    rows: WeightedDesign, start: LinearFit, offset: Floats | None = None, pruning_threshold: float = -math.inf
) -> LinearFit:
    """Return the fit on `start.support` by Newton's method with backtracking, from the parameters of `start`.

    `offset` is a fixed addend of the predictor, which counts as `start.dimension` parameters. The iteration stops
    early if the log-likelihood cannot plausibly reach `pruning_threshold`.
    """
    tolerance = max(_MIN_TOLERANCE, _TOLERANCE_PER_ROW * rows.total_weight)
    support = start.support
    dimension = len(support) + (0 if offset is None else start.dimension)
    likelihood = start.likelihood.adapt_to_size(dimension, rows.total_weight)
    ridge_penalty = likelihood.family.ridge_penalty
    ridge_diagonal = ridge_penalty * (support > 0)

    def evaluate_objective(coefficients: Floats, scale: float, fraction: float) -> tuple[_Iterate, float]:
        iterate = _evaluate_parameters(rows, likelihood, support, offset, (coefficients, scale, fraction))
        penalty = rows.compute_contamination_penalty(fraction)
        if ridge_penalty:
            penalty += float(ridge_diagonal @ coefficients**2) / 2
        return iterate, iterate.log_likelihood + likelihood.compute_reml_correction(scale, dimension) - penalty

    coefficients, scale = start.coefficients, start.scale
    fraction = min(start.contamination_fraction, rows.max_contamination_fraction)
    iterate, objective = evaluate_objective(coefficients, scale, fraction)
    for _ in range(_MAX_ITERATIONS):
        gram, gradient, *scale_sums = iterate.compute_derivatives()
        if ridge_penalty:
            gram, gradient = gram + np.diag(ridge_diagonal), gradient - ridge_diagonal * coefficients
        covariance, log_determinant = invert_gram_matrix(gram)
        step = covariance @ gradient
        scale_ratio = likelihood.update_scale(scale_sums, scale, dimension) / scale if scale_sums else 1.0
        # The EM update of the contamination fraction, shrunk by its prior.
        shrunk_weight = iterate.outlier_weight / (1 + 1 / (_OUTLIER_COUNT_OFFSET + fraction * rows.total_weight))
        new_fraction = min(max(shrunk_weight, _MIN_OUTLIER_WEIGHT) / rows.total_weight, rows.max_contamination_fraction)
        gain = 0.0
        for step_length in _STEP_LENGTHS:
            trial_parameters = coefficients + step_length * step, scale * scale_ratio**step_length, new_fraction
            trial, trial_objective = evaluate_objective(*trial_parameters)
            if trial_objective > objective - tolerance / 2:
                gain = trial_objective - objective
                coefficients, scale, fraction = trial_parameters
                iterate, objective = trial, trial_objective
                break
        attainable_log_likelihood = iterate.log_likelihood + _PRUNING_GAIN_FACTOR * gain + _PRUNING_MARGIN
        if gain < tolerance or attainable_log_likelihood < pruning_threshold:
            break
    variances = covariance.diagonal().copy()
    is_identified = variances > 0
    prior_variances = np.where(support == 0, 1.0, coefficients**2 + COEFFICIENT_PRIOR_VARIANCE_FACTOR * variances)
    return replace(
        start,
        likelihood=likelihood,
        coefficients=coefficients,
        scale=scale,
        contamination_fraction=fraction,
        log_likelihood=iterate.log_likelihood,
        occam_penalty=(log_determinant + float(np.log(prior_variances[is_identified]).sum())) / 2,
        variances=variances,
        dimension=dimension,
        outlier_weight=iterate.outlier_weight,
    )
