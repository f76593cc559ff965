"""The framework of marginals (Baraud's Example 2): independent responses, each with a separate distribution."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rhofit.data.validation import NanPolicy, map_error_rows
from rhofit.families.gaussian import GAUSSIAN
from rhofit.families.observed import ObservedResponse
from rhofit.families.registry import get_family, parse_family
from rhofit.families.scipy_interface import has_log_density, is_frozen, is_unfitted, suppress_warnings
from rhofit.frameworks.base import Fold, MixtureBuilder, Trainer, build_poisson_objective, convert_candidates
from rhofit.frameworks.row_distributions import LocationFamily, RowDistributions, RowIntegrals, ShiftIntegrals
from rhofit.frameworks.vectors import VectorFramework
from rhofit.selection.aggregation import Objective
from rhofit.selection.lattice import Lattice
from rhofit.selection.statistic import Compare, PointComparison
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import SQUARE_SAFE_TINY, TIGHT_TOLERANCE
from rhofit.utils.errors import CandidateError, Row

# All set by hand.
_MIN_NONZERO_RESIDUAL_FRACTION = 0.5  # a candidate with no more nonzero residuals interpolates the data
_FINITE_DIFFERENCE_STEP = 1e-4  # relative to the standard deviation of a row's predictions
_LOSS_SCALE = 3  # the log-likelihood deficit of a row above which the aggregation loss grows logarithmically
_DEFICIT_BOUNDS = (-2, 1e4)  # the lower bound must exceed −`_LOSS_SCALE`
_RELATIVE_SHIFTS = np.geomspace(1e-3, 1, 30)  # over a net's range; the grid on which H²/shift² is minimized


class Responses(VectorFramework):
    """Independent responses, on which to compare predictions or conditional distributions.

    A candidate is a vector with one prediction for each row, or a SciPy distribution with one parameter value for each
    row. The contribution of a row to the statistic T is bounded, so a single outlier cannot determine the selection.

    Parameters
    ----------
    y : array_like of shape (n,)
        The responses.
    noise : frozen continuous SciPy distribution, optional
        The distribution of a real response minus its prediction. By default it is normal, and its variance is
        `dispersion`.
    family : {"real", "poisson", "binomial", "negative_binomial", "gamma"}, optional
        The response distribution; the default is "real". For the other families, `noise` must be omitted, and
        predictions are means per unit of `exposure`.
    exposure : number or array_like of shape (n,), optional
        The exposure of each row, or its number of trials for "binomial". The default is 1. It is invalid for "real".
    dispersion : float, optional
        The variance for "real", 1/size for "negative_binomial" and 1/shape for "gamma". The default is the smallest
        robust estimate from the residuals of the candidates.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether rows with missing values raise an error or are dropped, from the candidates too.

    Attributes
    ----------
    n : int
        The number of rows, without the omitted ones.

    Raises
    ------
    ValueError
        If `family` is unknown, if `y` lies outside its support, if `noise` is combined with `dispersion` or with a
        family other than "real", if `exposure` is given for "real", if `dispersion` is not positive and finite, or if
        there are missing values and `nan_policy` is "raise".
    TypeError
        If `noise` is an object other than a frozen continuous distribution.

    Examples
    --------
    The outlier in the last row does not change the selection.

    >>> import rhofit as rf
    >>> from scipy import stats
    >>> responses = rf.Responses([1.1, 1.8, 3.2, 3.9, 5.1, 500.0], noise=stats.norm(scale=0.5))
    >>> rf.select({"line": [1, 2, 3, 4, 5, 6], "mean": 86}, responses).selected
    'line'
    """

    def __init__(
        self,
        y: Any,
        *,
        noise: Any = None,
        family: str | None = None,
        exposure: Any = None,
        dispersion: float | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        super().__init__(y, exposure, dispersion, nan_policy)
        self.family = family or GAUSSIAN.name
        named_family = get_family(self.family)  # unlike `parse_family`, it rejects "auto"
        self._family = parse_family(self.family, noise) or named_family
        noise = self._family.noise_distribution
        with map_error_rows(self._inclusion_mask):
            self._family.validate_response(self.y, self.exposure)
        if self._family.is_additive and exposure is not None:
            raise ValueError(
                f"exposure needs a family of nonnegative responses, such as family='poisson'; found {self.family!r}"
            )
        if noise is not None and dispersion is not None:
            raise ValueError(f"noise determines the dispersion; omit either noise or dispersion={dispersion}")
        self._location_family = None if noise is None else LocationFamily(noise)
        self._is_noise_known = noise is not None or dispersion is not None or not self._family.has_dispersion_parameter

    def build_tests(self, candidates: Sequence[Any]) -> Compare:
        data = self.estimate_noise(candidates)
        if data._location_family is not None and not any(map(has_log_density, candidates)):
            predictions = np.array(convert_candidates(self.convert_to_coordinates, candidates))
            log_densities = suppress_warnings(data._location_family.noise.logpdf)(self.y - predictions)
            return PointComparison(log_densities, np.ones(self.n), ShiftIntegrals(data._location_family, predictions))
        distributions = data._adapt_candidates(candidates)
        log_densities = np.array([distribution.compute_log_density(self.y) for distribution in distributions])
        return PointComparison(log_densities, np.ones(self.n), RowIntegrals(distributions))

    def estimate_noise(self, candidates: Sequence[Any]) -> Responses:
        parsed_candidates = convert_candidates(
            lambda candidate: None if has_log_density(candidate) else self._parse_predictions(candidate), candidates
        )
        predictions = [vector for vector in parsed_candidates if vector is not None]
        if self._location_family is not None or not predictions or not self._family.has_dispersion_parameter:
            return self
        data = copy.copy(self)
        if self.dispersion is None:
            # The residuals of an interpolating candidate carry no information about the noise.
            informative_predictions = [vector for vector in predictions if self._has_nonzero_residuals(vector)]
            response = ObservedResponse(self.y, self.exposure)
            data.dispersion = min(
                self._family.estimate_robust_dispersion(response, vector * self.exposure)
                for vector in informative_predictions or predictions
            )
        if self._family.is_additive:
            data._location_family = LocationFamily(self._family.build_distribution(0, 1, data.dispersion or 1))
        return data

    def compute_tau(self, theory: Theory) -> float:
        if not self._is_noise_known and (self._location_family is not None or self.dispersion is not None):
            raise ValueError("the theorems need a known noise distribution and scale; pass noise= or dispersion=")
        return theory.compute_tau(1 / 6, math.sqrt(2) / 6)  # the constants a and c of Assumption 2

    def build_aggregation_problem(self, candidates: Sequence[Any]) -> tuple[Objective, MixtureBuilder]:
        """Mix the distributions if any candidate is one. Otherwise average the predictions under a robust loss."""
        data = self.estimate_noise(candidates)
        if any(map(has_log_density, candidates)):
            distributions = data._adapt_candidates(candidates)
            log_densities = np.array([distribution.compute_log_density(self.y) for distribution in distributions])
            objective = build_poisson_objective(log_densities, np.ones(self.n), np.full(len(distributions), self.n))
            return objective, partial(RowDistributions.from_mixture, distributions)
        predictions = np.array(convert_candidates(self._parse_predictions, candidates))
        steps = _FINITE_DIFFERENCE_STEP * np.maximum(predictions.std(axis=0), SQUARE_SAFE_TINY)
        saturated_means = self.y / np.maximum(self.exposure, SQUARE_SAFE_TINY)
        max_log_densities = np.max(
            [data._compute_log_densities(means) for means in (saturated_means, *predictions)], axis=0
        )

        def compute_row_objectives(means: Floats) -> Floats:
            with np.errstate(invalid="ignore"):
                deficits = np.nan_to_num(max_log_densities - data._compute_log_densities(means))
                return -_LOSS_SCALE * np.log1p(np.clip(deficits, *_DEFICIT_BOUNDS) / _LOSS_SCALE)

        def compute_objective(weights: Floats) -> tuple[float, Floats]:
            means = weights @ predictions
            row_objectives = compute_row_objectives(means)
            derivatives = (compute_row_objectives(means + steps) - row_objectives) / steps
            return float(row_objectives.sum()), predictions @ derivatives

        return compute_objective, partial(np.dot, predictions.T)

    def split_folds(self, fold_count: int, X: Any) -> tuple[list[Fold], Trainer]:
        return self.split_row_folds(fold_count, X, is_nonnegative=not self._family.is_additive)

    def convert_to_coordinates(self, candidate: Any) -> Floats:
        return self.parse_vector(candidate, is_nonnegative=False)

    def convert_from_coordinates(self, point: Floats) -> Floats:
        return point

    def transform_net(self, net: Lattice) -> Lattice:
        if not self._family.is_additive:
            raise ValueError(f"lattices for family={self.family!r} model the square root of the mean; use rf.Means")
        return net

    def compute_coordinate_error(self) -> float:
        """Solve H² ≈ (shift / error)² / 8 for the error, at a shift that is small relative to the noise scale."""
        location_family = self._require_location_family()
        shift = location_family.interquartile_range / math.sqrt(self.n)
        return shift / math.sqrt(8 * float(location_family.integrate_shifts(np.array([shift]))[1][0]))

    def compute_net_constants(self, net: Lattice, theory: Theory) -> tuple[float, float, float]:
        self.compute_tau(theory)  # raises if the noise was estimated
        prediction_range = float(np.max(np.subtract(net.bounds[1], net.bounds[0])))
        if not np.isfinite(prediction_range):
            raise ValueError("the theorems need a bound on the predictions; give each net finite bounds=(-R, R)")
        shifts = prediction_range * _RELATIVE_SHIFTS
        squared_distances = self._require_location_family().integrate_shifts(shifts)[1]
        min_distance_ratio = float(np.min(squared_distances / shifts**2))  # R̲² of Assumption 9
        return (
            50 / theory.z**2,
            net.theory_constants[1] * net.dimension / min_distance_ratio,
            net.theory_constants[2] * net.dimension,
        )

    def _require_location_family(self) -> LocationFamily:
        """Return the location family that `noise` or `dispersion` determines, or raise `ValueError`."""
        # With a known dispersion, any prediction vector makes `estimate_noise` build the normal family.
        data = self if self.dispersion is None else self.estimate_noise([self.y])
        if data._location_family is None:
            raise ValueError("selection among the points of a net needs the noise distribution; pass noise=")
        return data._location_family

    def _has_nonzero_residuals(self, predictions: Floats) -> bool:
        is_nonzero = np.abs(predictions * self.exposure - self.y) > TIGHT_TOLERANCE * np.abs(self.y)
        return bool(np.mean(is_nonzero) > _MIN_NONZERO_RESIDUAL_FRACTION)

    def _parse_predictions(self, candidate: Any) -> Floats:
        values = self.parse_vector(candidate, is_nonnegative=not self._family.is_additive)
        if self._family.has_trials and values.max() > 1 + TIGHT_TOLERANCE:
            raise CandidateError(0, f"reaches {values.max():g}; a binomial prediction is a chance, of at most 1")
        return values

    def _compute_log_densities(self, means: Floats) -> Floats:
        if self._location_family is not None:
            return suppress_warnings(self._location_family.noise.logpdf)(self.y - means)
        response = ObservedResponse(self.y, self.exposure)
        return self._family.compute_clipped_log_density(response, means, self.dispersion or 1)

    def _adapt_candidates(self, candidates: Sequence[Any]) -> list[RowDistributions]:
        distributions = convert_candidates(self._adapt_candidate, candidates)
        for index, distribution in enumerate(distributions):
            if distribution.is_discrete != distributions[0].is_discrete:
                raise CandidateError(index, "and the first are not both discrete or both continuous")
        return distributions

    def _adapt_candidate(self, candidate: Any) -> RowDistributions:
        if isinstance(candidate, RowDistributions):
            return candidate
        if has_log_density(candidate):
            return self._adapt_scipy_distribution(candidate)
        means = self._parse_predictions(candidate)
        if self._location_family is None:
            distribution = self._family.build_distribution(means * self.exposure, self.exposure, self.dispersion or 1)
            return RowDistributions.from_distribution(distribution, self.n)
        return RowDistributions.from_distribution(self._location_family.noise, self.n).shift_locations(means)

    def _adapt_scipy_distribution(self, distribution: Any) -> RowDistributions:
        if is_unfitted(distribution):
            raise CandidateError(0, "is a law without parameters; freeze it with one value per row")
        if is_frozen(distribution):
            arguments = [self.drop_omitted_rows(np.asarray(value)) for value in distribution.args]
            keywords = {key: self.drop_omitted_rows(np.asarray(value)) for key, value in distribution.kwds.items()}
            distribution = distribution.dist(*arguments, **keywords)
        shape = np.shape(distribution.support()[0])
        if shape not in ((), (1,), (self.n,)):
            raise CandidateError(0, f"has parameters of shape {shape}, but y has {self.n} rows")
        row_distributions = RowDistributions.from_distribution(distribution, self.n)
        if np.isnan(row_distributions.knots).any():
            row_index = int(np.argmax(np.isnan(row_distributions.knots[0])))
            raise CandidateError(0, t"has invalid parameters {Row(row_index)}")
        return row_distributions
