"""Greedy growth of Student mixtures, by splitting components and by inserting one at an underfitted cluster."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
lazy from scipy.spatial import KDTree

from rhofit.models.multivariate.student_mixture import DEGREES_OF_FREEDOM_GRID, StudentMixture
from rhofit.preprocessing.multivariate_sample import MultivariateSample
from rhofit.utils.arrays import Floats, Indices
from rhofit.utils.epsilons import SQUARE_SAFE_TINY, TIGHT_TOLERANCE

# All of these are set by hand.
_INITIAL_DEGREES_OF_FREEDOM = 6.0
_NORMALITY_THRESHOLD = 0.6 * DEGREES_OF_FREEDOM_GRID[-1]  # with more degrees of freedom, refit as a normal mixture
_TRIAL_ROW_COUNT = 2500

# Stopping rules.
_MAX_COMPONENT_COUNT = 40
_MAX_STEPS_WITHOUT_IMPROVEMENT = 2
_MAX_SCORE_DECLINE = 1.2  # from the best score, in units of the penalty of one component
_EXTRAPOLATION_FACTOR = 2  # the remaining gain is assumed to be at most this times the gain of the last two steps

# The EM schedule. Tolerances are on the log-likelihood scale.
_INITIAL_EM_ITERATIONS, _INITIAL_EM_TOLERANCE = 40, 0.05
_NORMAL_EM_ITERATIONS = 2
_TRIAL_EM_ITERATIONS = 6
_REFINEMENT_EM_ITERATIONS, _REFINEMENT_EM_TOLERANCE = 15, 0.3
_FINAL_EM_ITERATIONS, _FINAL_EM_TOLERANCE = 60, 0.1
_FINAL_EM_RELATIVE_TOLERANCE = 0.015  # added, times a third of the penalty of the mixture

# Insertion of a component.
_QUERY_POINT_COUNT = 600
_BASE_NEIGHBOR_COUNT = 12  # plus 2 for each coordinate
_ISOTROPIC_VARIANCE_FRACTION = 0.3  # of the neighbors' mean variance, added to the diagonal of their covariance
_COVARIANCE_INFLATION = 2


def grow_mixtures(
    sample: MultivariateSample, parameter_penalty: float, target_score: float, max_dimension: float
) -> Iterator[tuple[StudentMixture, float]]:
    """Yield mixtures of increasing size with their penalized log-likelihoods, until those stop improving.

    The growth also stops if it cannot plausibly reach `target_score`, or would exceed `max_dimension` parameters.
    """
    d, n = len(sample.points), sample.effective_sample_size
    subsample = sample.take_rows(_TRIAL_ROW_COUNT)
    cluster_finder = _ClusterFinder(subsample)
    component_penalty = parameter_penalty * (d + 1) * (d + 2) / 2

    def compute_trial_score(trial: tuple[StudentMixture, float]) -> float:
        mixture, log_likelihood = trial
        return log_likelihood - len(mixture.weights) * component_penalty * subsample.effective_sample_size / n / 2

    start = StudentMixture.build_standard(d, _INITIAL_DEGREES_OF_FREEDOM)
    mixture, log_likelihood = start.run_em(sample, _INITIAL_EM_ITERATIONS, _INITIAL_EM_TOLERANCE)
    scores: list[float] = []
    while True:
        candidate = mixture
        if mixture.degrees_of_freedom > _NORMALITY_THRESHOLD:
            normal_mixture = StudentMixture(mixture.weights, mixture.means, mixture.scale_matrices)
            candidate, log_likelihood = normal_mixture.run_em(sample, _NORMAL_EM_ITERATIONS)
        score = log_likelihood - parameter_penalty * candidate.dimension - candidate.compute_aicc_correction(n)
        scores.append(score)
        yield candidate, score
        component_count = len(mixture.weights)
        has_stalled = (
            len(scores) - 1 - int(np.argmax(scores)) >= _MAX_STEPS_WITHOUT_IMPROVEMENT
            or score < max(scores) - _MAX_SCORE_DECLINE * component_penalty
        )
        is_target_unreachable = len(scores) > 2 and score + _EXTRAPOLATION_FACTOR * (score - scores[-3]) < target_score
        is_at_max_size = (
            component_count >= _MAX_COMPONENT_COUNT
            or (component_count + 1) * component_penalty > max_dimension * parameter_penalty
            or n < 2 * (component_count + 1) * (d + 2)
        )
        if has_stalled or is_target_unreachable or is_at_max_size:
            return
        starts = [cluster_finder.insert_component(mixture), *_propose_splits(mixture, subsample)]
        start = max((start.run_em(subsample, _TRIAL_EM_ITERATIONS) for start in starts), key=compute_trial_score)[0]
        if subsample is not sample:
            start = start.run_em(subsample, _REFINEMENT_EM_ITERATIONS, _REFINEMENT_EM_TOLERANCE)[0]
        tolerance = _FINAL_EM_TOLERANCE + _FINAL_EM_RELATIVE_TOLERANCE * component_count * component_penalty / 3
        mixture, log_likelihood = start.run_em(sample, _FINAL_EM_ITERATIONS, tolerance)


def _propose_splits(mixture: StudentMixture, sample: MultivariateSample) -> Iterator[StudentMixture]:
    """Yield `mixture` with the worst-fitting quarter of its components split, and with the next quarter split."""
    ranked_splits = mixture.rank_split_directions(sample)
    first_stop, second_stop = 1 + len(mixture.weights) // 4, 2 + len(mixture.weights) // 2
    for splits in (ranked_splits[:first_stop], ranked_splits[first_stop:second_stop]):
        if splits:
            proposal = mixture
            for component_index, direction in splits:
                proposal = proposal.split_component(component_index, direction)
            yield proposal


class _ClusterFinder:
    """Locates a cluster that a mixture underfits, by comparison with a nearest-neighbor density estimate."""

    def __init__(self, sample: MultivariateSample) -> None:
        self._sample = sample

    @cached_property
    def _neighborhoods(self) -> tuple[Indices, Floats]:
        """The indices of each query point's neighbors, and its estimated log-density up to a constant."""
        points = self._sample.points.T
        n, d = points.shape
        distances, indices = KDTree(points).query(points[:_QUERY_POINT_COUNT], min(n, _BASE_NEIGHBOR_COUNT + 2 * d))
        return indices, -d * np.log(distances[:, -1] + SQUARE_SAFE_TINY)

    def insert_component(self, mixture: StudentMixture) -> StudentMixture:
        """Return `mixture` with a new component on the neighborhood whose density it underestimates most."""
        neighbor_indices, estimated_log_density = self._neighborhoods
        log_density = mixture.compute_log_density(self._sample.points)
        log_ratios = estimated_log_density - log_density[neighbor_indices].max(axis=1)
        cluster = self._sample.points[:, neighbor_indices[np.argmax(log_ratios)]]
        d, cluster_size = cluster.shape
        covariance = np.cov(cluster)
        covariance += (_ISOTROPIC_VARIANCE_FRACTION * np.trace(covariance) / d + TIGHT_TOLERANCE) * np.eye(d)
        weight = cluster_size / len(log_density)
        return mixture.add_component(weight, cluster.mean(axis=1), _COVARIANCE_INFLATION * covariance)
