"""The candidates for a joint density: Student mixtures under several changes of variables, and their model average."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rhofit.data.validation import UNBOUNDED, Bounds
from rhofit.frameworks.base import build_poisson_objective
from rhofit.models.multivariate.chain_search import select_chain
from rhofit.models.multivariate.chains import Chain
from rhofit.models.multivariate.flows import (
    Flow,
    FlowMixture,
    NormalScoreTransform,
    PolarTransform,
    Standardization,
    Transform,
    apply_transforms,
)
from rhofit.models.multivariate.mixture_growth import grow_mixtures
from rhofit.models.multivariate.student_mixture import StudentMixture
from rhofit.models.univariate.curve import Curve
from rhofit.preprocessing.multivariate_sample import MultivariateSample
from rhofit.selection.aggregation import grow_mixture_weights
from rhofit.selection.candidate import Candidate, PenaltyItem, build_average_candidate
from rhofit.selection.coefficients import compute_coefficient, compute_cost, compute_log_sample_size
from rhofit.selection.penalties import CalibratedPenalty
from rhofit.selection.select import Comparison, SelectionRecord, select_candidate
from rhofit.selection.statistic import StatisticScale, TanhComparison
from rhofit.selection.table import SelectionTable
from rhofit.utils.arrays import Floats

JOINT_MODELS = ("chains", "copulas", "mixtures")

# `benchmarks.calibrate_joint` measures the alternatives to these two.
TERM_PENALTY_COEFFICIENT = 0.3  # times log n: the penalty per parameter while a chain selects its terms
AGGREGATION_PENALTY_FRACTION = 1.0  # the fraction of a candidate's penalty that applies in the model average

_ELLIPSE_PARAMETER_COUNT = 4  # the center, the axis ratio and the orientation

# The others are set by hand.
MAX_SEARCH_ROW_COUNT = 30_000
_MIN_MIXTURE_WEIGHT = 0.01
_MIXTURES_PER_PARAMETERIZATION = 3
_MARGINAL_SELECTION_PARAMETER_COUNT = 1.5  # for the selection of each marginal's model and boundaries
_TARGET_SCORE_MARGIN = 10  # in parameters: how far below the best candidate a growing mixture may aim
_MAX_DIMENSION_RATIO, _MAX_DIMENSION_MARGIN = 1.5, 10  # relative to a best candidate with independent coordinates
_REFIT_EM_ITERATIONS = 4


@dataclass(frozen=True)
class MarginalFit:
    """The selected univariate density of one coordinate."""

    curve: Curve
    dimension: float
    anchors: tuple[float, ...]  # its hard boundaries, and 0 if all values have the same sign
    is_parametric: bool


type MarginalFitter = Callable[[Floats, Floats, Bounds, bool], MarginalFit]
"""Takes the values, their weights, their support, and whether to fit only single parametric distributions."""


@dataclass(frozen=True)
class _Parameterization:
    """A change of variables, with the number of parameters that were fitted for it."""

    name: str | None  # for labels; None for the standardized original coordinates
    transforms: tuple[Transform, ...]
    dimension: float = 0.0
    parameter_count: float = 0.0  # for the penalty
    has_normal_marginals: bool = False
    independent_label: str = ""  # of the fit with independent coordinates, if `has_normal_marginals`

    @classmethod
    def from_marginals(
        cls, name: str, transforms: tuple[Transform, ...], marginals: Sequence[MarginalFit], dimension: int = 0
    ) -> _Parameterization:
        """Follow `transforms`, which have `dimension` parameters, by the normal scores under `marginals`."""
        transforms = (*transforms, NormalScoreTransform(tuple(marginal.curve for marginal in marginals)))
        total_dimension = dimension + sum(marginal.dimension for marginal in marginals)
        parameter_count = total_dimension + _MARGINAL_SELECTION_PARAMETER_COUNT * len(marginals)
        return cls(
            name, transforms, total_dimension, parameter_count, has_normal_marginals=True, independent_label=name
        )


@dataclass(frozen=True)
class FlowMixtureFit:
    density: FlowMixture
    log_densities: Floats  # at the rows of `JointSearch.sample`


type JointCandidate = Candidate[FlowMixtureFit]


class JointSearch:
    """The search for a joint density, on at most `MAX_SEARCH_ROW_COUNT` rows. `bounds` has the shape (d, 2)."""

    def __init__(
        self, sample: MultivariateSample, bounds: Floats, marginals: Sequence[MarginalFit], fit_marginal: MarginalFitter
    ) -> None:
        self.full_sample = sample
        self.sample = sample.take_rows(MAX_SEARCH_ROW_COUNT)
        self.bounds = bounds
        self.marginals = marginals
        self.fit_marginal = fit_marginal
        self.parameter_penalty = compute_coefficient(PenaltyItem.JOINT_PARAMETER, self.sample.effective_sample_size)
        self.term_penalty = TERM_PENALTY_COEFFICIENT * compute_log_sample_size(self.sample.effective_sample_size)
        self.standardization = Standardization.from_points(self.sample.points)
        self._standard_normal = StudentMixture.build_standard(len(bounds))

    def select_density(self, models: Sequence[str], penalty_rule: CalibratedPenalty) -> SelectionRecord[FlowMixtureFit]:
        """Run the tournament among the candidates of `models`, a subset of `JOINT_MODELS`."""
        candidates: list[JointCandidate] = []
        for parameterization in self._generate_parameterizations(models):
            best_candidate = max(candidates, key=self._compute_score, default=None)
            candidates += self._fit_candidates(parameterization, best_candidate)
        average_candidates = partial(self._aggregate_candidates, penalty_rule=penalty_rule)
        return select_candidate(candidates, self._compare_fits, penalty_rule, average_candidates)

    def refit_on_all_rows(self, density: FlowMixture) -> FlowMixture:
        """Return `density` with its base mixtures refitted on the full sample, if the search used a subsample."""
        if self.full_sample is self.sample:
            return density
        flows = []
        for flow in density.flows:
            transformed = self.full_sample.replace_points(apply_transforms(flow.transforms, self.full_sample.points)[0])
            flows.append(Flow(flow.transforms, flow.base_mixture.run_em(transformed, _REFIT_EM_ITERATIONS)[0]))
        return FlowMixture(tuple(flows), density.weights)

    def _generate_parameterizations(self, models: Sequence[str]) -> Iterator[_Parameterization]:
        standardized = self.sample.replace_points(self.standardization.transform_points(self.sample.points)[0])
        if "chains" in models:
            centers, scales = self.standardization.center[:, 0], self.standardization.scale[:, 0]
            anchors = [
                [(anchor - center) / scale for anchor in marginal.anchors]
                for marginal, center, scale in zip(self.marginals, centers, scales, strict=True)
            ]
            chain = select_chain(standardized, anchors, self.term_penalty)
            if chain.conditionals or "copulas" not in models:
                yield self._fit_chain_parameterization(chain, standardized)
            if len(standardized.points) == 2 and (polar := PolarTransform.fit_ellipse(standardized.points)):
                yield self._fit_polar_parameterization(polar, standardized)
        if "copulas" in models:
            parameterization = _Parameterization.from_marginals("fitted margins", (), self.marginals)
            yield replace(parameterization, independent_label="independent margins")
        if "copulas" in models and np.isfinite(self.bounds).all():
            # Under uniform marginals, a uniform background is one normal component, and clusters retain their shapes.
            marginals = [
                MarginalFit(Curve(bounds, np.full(2, -np.log(np.ptp(bounds))), (0.0, 0.0)), 0, (), True)
                for bounds in self.bounds.copy()
            ]
            parameterization = _Parameterization.from_marginals("flat margins", (), marginals)
            yield replace(parameterization, parameter_count=2 * len(marginals), independent_label="uniform")
        if "mixtures" in models:
            yield _Parameterization(None, (self.standardization,))
        if "copulas" in models and any(marginal.anchors and not marginal.is_parametric for marginal in self.marginals):
            # Parametric marginals absorb boundaries and skewness, and leave the clusters to the mixture.
            weights = standardized.weights
            marginals = [
                marginal if marginal.is_parametric else self.fit_marginal(values, weights, tuple(bounds), True)
                for marginal, values, bounds in zip(self.marginals, self.sample.points, self.bounds, strict=True)
            ]
            parameterization = _Parameterization.from_marginals("simple margins", (), marginals)
            yield replace(parameterization, independent_label="independent laws")

    def _fit_chain_parameterization(self, chain: Chain, standardized: MultivariateSample) -> _Parameterization:
        """Fit a marginal to each residual of `chain`. The other coordinates reuse their marginals, rescaled."""
        residuals = chain.transform_points(standardized.points)[0]
        marginals = []
        for j, marginal in enumerate(self.marginals):
            if any(conditional.target_index == j for conditional in chain.conditionals):
                marginals.append(self.fit_marginal(residuals[j], standardized.weights, UNBOUNDED, False))
            else:
                center, scale = self.standardization.center[j, 0], self.standardization.scale[j, 0]
                marginals.append(replace(marginal, curve=marginal.curve.rescale_axis(center, scale)))
        transforms = self.standardization, chain
        return _Parameterization.from_marginals("chain of conditionals", transforms, marginals, chain.dimension)

    def _fit_polar_parameterization(self, polar: PolarTransform, standardized: MultivariateSample) -> _Parameterization:
        """Fit the log-radius given the angle, and a marginal to the angle and to the residual."""
        polar_sample = standardized.replace_points(polar.transform_points(standardized.points)[0])
        chain = select_chain(polar_sample, [[], []], self.term_penalty, order=[0, 1])
        residuals = chain.transform_points(polar_sample.points)[0]
        marginals = [
            self.fit_marginal(values, standardized.weights, support, False)
            for values, support in zip(residuals, ((-math.pi, math.pi), UNBOUNDED), strict=True)
        ]
        transforms, dimension = (self.standardization, polar, chain), chain.dimension + _ELLIPSE_PARAMETER_COUNT
        return _Parameterization.from_marginals("polar coordinates", transforms, marginals, dimension)

    def _fit_candidates(
        self, parameterization: _Parameterization, best_candidate: JointCandidate | None
    ) -> list[JointCandidate]:
        """Return the best mixtures under `parameterization`, pruning their growth against `best_candidate`."""
        points, log_jacobian = apply_transforms(parameterization.transforms, self.sample.points)
        transformed = self.sample.replace_points(points)
        # Fitted marginals already count a location and a scale for each coordinate.
        redundant_count = 2 * len(points) if parameterization.has_normal_marginals else 0
        target_score, max_dimension = -np.inf, np.inf
        if best_candidate is not None:
            penalty_credit = self.parameter_penalty * (redundant_count - parameterization.parameter_count)
            score_offset = float(transformed.weights @ log_jacobian) + penalty_credit
            margin = _TARGET_SCORE_MARGIN * self.parameter_penalty
            target_score = self._compute_score(best_candidate) - score_offset - margin
            if best_candidate.fit.density.flows[0].base_mixture is self._standard_normal:
                # No mixture improved on its independent residuals, so only a candidate of similar size can compete.
                max_total_dimension = _MAX_DIMENSION_RATIO * best_candidate.dimension + _MAX_DIMENSION_MARGIN
                max_dimension = max_total_dimension - parameterization.dimension + redundant_count

        def build_candidate(label: str, base: StudentMixture, base_dimension: int) -> JointCandidate:
            density = FlowMixture((Flow(parameterization.transforms, base),), np.ones(1))
            correction = base.compute_aicc_correction(transformed.effective_sample_size) if base_dimension else 0
            return Candidate(
                label,
                FlowMixtureFit(density, log_jacobian + base.compute_log_density(points)),
                parameterization.dimension + base_dimension,
                {
                    PenaltyItem.JOINT_PARAMETER: parameterization.parameter_count + base_dimension,
                    PenaltyItem.COMPLEXITY: correction,
                },
            )

        scored_mixtures = grow_mixtures(transformed, self.parameter_penalty, target_score, max_dimension)
        best_mixtures = sorted(scored_mixtures, key=lambda pair: -pair[1])[:_MIXTURES_PER_PARAMETERIZATION]
        label_suffix = "" if parameterization.name is None else f" on {parameterization.name}"
        candidates = [
            build_candidate(mixture.label + label_suffix, mixture, mixture.dimension - redundant_count)
            for mixture, _ in best_mixtures
        ]
        if parameterization.has_normal_marginals:
            candidates.append(build_candidate(parameterization.independent_label, self._standard_normal, 0))
        return candidates

    def _compute_score(self, candidate: JointCandidate) -> float:
        """Return the log-likelihood of `candidate` minus its default penalty."""
        log_likelihood = float(self.sample.weights @ candidate.fit.log_densities)
        return log_likelihood - compute_cost(candidate.penalty_counts, self.sample.effective_sample_size)

    def _compare_fits(self, fits: Sequence[FlowMixtureFit]) -> Comparison:
        n = self.sample.effective_sample_size
        comparison = TanhComparison(np.array([fit.log_densities for fit in fits]), self.sample.weights / n)
        return Comparison(comparison, StatisticScale(n, 1 / n))

    def _aggregate_candidates(
        self, candidates: Sequence[JointCandidate], table: SelectionTable, penalty_rule: CalibratedPenalty
    ) -> JointCandidate | None:
        """Return the maximum-likelihood convex mixture, with each log-density lowered by its penalty per row."""
        n, candidate_count = self.sample.effective_sample_size, len(candidates)
        log_densities = np.array([candidate.fit.log_densities for candidate in candidates])
        penalties = np.array([penalty_rule.compute_cost(candidate.penalty_counts, n) for candidate in candidates])
        penalized_log_densities = log_densities - AGGREGATION_PENALTY_FRACTION * penalties[:, None] / n
        objective = build_poisson_objective(penalized_log_densities, self.sample.weights, np.full(candidate_count, n))
        *_, weights = [
            np.eye(candidate_count)[table.selected_index],
            *grow_mixture_weights(objective, candidate_count, table.selected_index),
        ]
        weights = np.where(weights > _MIN_MIXTURE_WEIGHT, weights, 0)
        weights /= weights.sum()
        indices = np.flatnonzero(weights).tolist()
        if len(indices) < 2:
            return None
        fit = FlowMixtureFit(
            FlowMixture(tuple(candidates[index].fit.density.flows[0] for index in indices), weights[indices]),
            np.logaddexp.reduce(log_densities[indices] + np.log(weights[indices])[:, None], axis=0),
        )
        extra_counts = {PenaltyItem.COMPLEXITY: len(indices) - 1}
        return build_average_candidate(fit, candidates, weights, int(np.argmax(weights)), extra_counts)
