"""The distribution of a regression's responses about its predictions."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rhofit.families.additive_likelihood import AdditiveLikelihood
from rhofit.families.named_distribution import NamedDistribution
from rhofit.families.noise_tables import NoiseShape
from rhofit.families.predictive import KNOWN_NOISE_DEGREES_OF_FREEDOM, NORMAL_SCORES, PredictiveDistribution
from rhofit.families.registry import get_reported_family
from rhofit.inference.estimating_equations import compute_mean_slopes
from rhofit.inference.residual_scale import ScaleTerm, fit_scale_terms
from rhofit.models.regression.selection import SelectedLinearFit
from rhofit.models.regression.solver import FitEvaluation, LinearFit, WeightedDesign
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TINY

_NORMALITY_THRESHOLD = 9.21  # of the Jarque-Bera statistic: the 0.99 quantile of χ² with 2 degrees of freedom
_MAX_SYMMETRIC_Z_SCORE = 2  # the conventional 5 % level
_TAIL_SIGNIFICANCE_LEVEL = 0.05  # the conventional level
_EXACT_FIT_RELATIVE_SCALE = 1.01e-12  # 1 % above a relative rounding error of 1e-12


@dataclass(frozen=True)
class ResidualModel:
    """A distribution at a typical row, and the terms by which its scale varies."""

    predictive_distribution: PredictiveDistribution
    noise: NamedDistribution | None  # of the residuals of all rows; None unless they are additive
    relative_scales: Floats  # of each row
    kept_weights: Floats  # the input weight of each row, or 0 for an outlier
    scale_terms: tuple[ScaleTerm, ...] = ()
    is_nonnormal: bool = False  # the residuals are not normal at the local scale
    is_exact: bool = False  # the residuals are rounding errors
    # The score of a robust fit gives valid intervals for the mean only under symmetric noise of a constant scale.
    needs_least_squares: bool = False

    @classmethod
    def from_fit(
        cls, rows: WeightedDesign, selected_fit: SelectedLinearFit, evaluation: FitEvaluation, predictor: Floats
    ) -> ResidualModel:
        """Return the likelihood's distribution, or the empirical one where the likelihood does not describe the data.

        That is so if the scale varies, if least squares was used on residuals that are not normal, or if a robust fit's
        distribution misses their tails. `predictor` is in the units of the data.
        """
        fit, likelihood, design = selected_fit.fit, selected_fit.fit.likelihood, rows.design
        outlier_mask = selected_fit.outlier_mask
        kept_weights = design.response.weights * ~outlier_mask if len(outlier_mask) else evaluation.inlier_weights
        sample_size = float(kept_weights.sum())
        degrees_of_freedom = max(sample_size - fit.dimension, 1.0)
        distribution = _build_predictive_distribution(fit, degrees_of_freedom)
        model = cls(distribution, _build_noise_distribution(fit), np.ones(len(predictor)), kept_weights)
        if not isinstance(likelihood, AdditiveLikelihood) or likelihood.fixed_scale:
            return model
        units = likelihood.units
        if fit.scale <= _EXACT_FIT_RELATIVE_SCALE * (1 + abs(units.center) / units.scale):
            return replace(model, is_exact=True)

        residuals = likelihood.compute_residuals(evaluation.predictor) - likelihood.noise.mean * fit.scale
        is_inlier = kept_weights > LOOSE_TOLERANCE * design.response.weights
        inlier_indices, subsample = np.flatnonzero(is_inlier), design.subsample_indices
        fitted_indices = inlier_indices if subsample is None else subsample[is_inlier[subsample]]
        terms, scales = fit_scale_terms(design, predictor, residuals, fitted_indices)
        needs_least_squares = (
            selected_fit.solves_mean_equations
            or likelihood.noise.kind in (NoiseShape.SKEWED, NoiseShape.LIGHT_TAILED)
            or _is_asymmetric(likelihood, fit.scale, evaluation, rows.weights)
        )
        model = replace(model, needs_least_squares=needs_least_squares)
        if selected_fit.solves_mean_equations:
            is_misspecified = _is_nonnormal(residuals[is_inlier])
        else:
            is_misspecified = _has_excess_tails(residuals[is_inlier], distribution.noise_quantiles / units.scale)
        if not terms and not is_misspecified:
            return model

        weights = design.response.weights[is_inlier] if design.response.has_weights else None
        # Residuals are smaller than the errors of new rows by the fitted share of the degrees of freedom.
        standardized = (residuals / scales)[is_inlier] * math.sqrt(max(sample_size / degrees_of_freedom, 1))
        if is_nonnormal := _is_nonnormal(standardized):
            quantiles = _compute_quantiles(standardized, weights)
        else:
            quantiles = NORMAL_SCORES * math.sqrt(np.average(np.square(standardized), weights=weights))
        pooled_quantiles = _compute_quantiles(residuals[is_inlier], weights) * units.scale
        distribution = replace(
            distribution,
            dispersion=_compute_central_variance(pooled_quantiles),
            noise_quantiles=quantiles * units.scale,
        )
        is_heavy_tailed = is_nonnormal and not likelihood.noise.has_mean
        return cls(
            distribution,
            NamedDistribution("", tuple(pooled_quantiles.tolist())),
            scales,
            kept_weights,
            terms,
            is_nonnormal,
            needs_least_squares=needs_least_squares or not is_heavy_tailed,
        )


def _is_asymmetric(likelihood: AdditiveLikelihood, scale: float, evaluation: FitEvaluation, weights: Floats) -> bool:
    """Return whether the mean residual differs from the center that the robust score estimates.

    The statistic is self-normalized, and so is bounded in probability even if the noise has no variance.
    """
    slopes = compute_mean_slopes(likelihood, evaluation.predictor)
    influences = (
        evaluation.inlier_weights * evaluation.terms[1] * scale**2 / (slopes * likelihood.table.information + TINY)
    )
    differences = weights * likelihood.compute_residuals(evaluation.predictor) - influences
    return bool(abs(differences.sum()) > _MAX_SYMMETRIC_Z_SCORE * np.linalg.norm(differences))


def _is_nonnormal(residuals: Floats) -> bool:
    """Return whether the Jarque-Bera test rejects the normality of `residuals`."""
    values = (residuals - residuals.mean()) / (residuals.std() + TINY)
    squares = np.square(values)
    skewness, excess_kurtosis = np.mean(squares * values), np.mean(squares * squares) - 3
    return bool(len(values) * (skewness**2 / 6 + excess_kurtosis**2 / 24) > _NORMALITY_THRESHOLD)


def _has_excess_tails(residuals: Floats, quantiles: Floats) -> bool:
    """Return whether significantly many `residuals` lie beyond the `quantiles` at the normal scores ±2."""
    low, high = np.interp([-2, 2], NORMAL_SCORES, quantiles)
    count = np.count_nonzero((residuals < low) | (residuals > high))
    return bool(special.bdtrc(count - 1, len(residuals), 2 * special.ndtr(-2)) < _TAIL_SIGNIFICANCE_LEVEL)


def _compute_quantiles(values: Floats, weights: Floats | None) -> Floats:
    """Return the quantiles at `NORMAL_SCORES`, at the plotting positions that make the coverage of new values exact.

    Beyond the range of `values` they are extrapolated linearly in the normal score, at the slope from the median.
    """
    if weights is None:
        values, ranks = np.sort(values), np.arange(1.0, len(values) + 1)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order] / weights.mean()
        ranks = np.cumsum(weights) - weights / 2 + 0.5
    probabilities = ranks / (len(values) + 1)
    quantiles = np.interp(special.ndtr(NORMAL_SCORES), probabilities, values)
    median = np.interp(0.5, probabilities, values)
    scores = NORMAL_SCORES.clip(*special.ndtri(probabilities[[0, -1]]))
    return median + (quantiles - median) * np.divide(NORMAL_SCORES, scores, out=np.ones(len(scores)), where=scores != 0)


def _compute_central_variance(quantiles: Floats) -> float:
    """Return the variance of the normal distribution with the same central 68 % width as these `quantiles`."""
    return float(np.square(np.ptp(np.interp([-1, 1], NORMAL_SCORES, quantiles)) / 2))


def _build_noise_distribution(fit: LinearFit) -> NamedDistribution | None:
    """Return the fitted noise distribution in the units of y, or None if the likelihood is not additive."""
    if not isinstance(fit.likelihood, AdditiveLikelihood):
        return None
    noise = fit.likelihood.noise
    scale = fit.scale * fit.likelihood.units.scale
    return NamedDistribution(
        noise.scipy_name, (*noise.shapes, -(noise.origin + noise.mean) * scale + 0.0, noise.scale * scale)
    )


def _build_predictive_distribution(fit: LinearFit, degrees_of_freedom: float) -> PredictiveDistribution:
    likelihood = fit.likelihood
    if isinstance(likelihood, AdditiveLikelihood):
        standard_quantiles = likelihood.table.compute_quantiles(special.ndtr(NORMAL_SCORES)) - likelihood.noise.mean
        quantiles = (standard_quantiles * fit.scale + likelihood.noise_median) * likelihood.units.scale
        return PredictiveDistribution(
            get_reported_family(likelihood.family.name),
            _compute_central_variance(quantiles),
            KNOWN_NOISE_DEGREES_OF_FREEDOM if likelihood.fixed_scale else degrees_of_freedom,
            quantiles,
        )
    dispersion, correlation = likelihood.family.split_dispersion(fit.scale)
    return PredictiveDistribution(
        get_reported_family(likelihood.family.name), dispersion, degrees_of_freedom, trial_correlation=correlation
    )
