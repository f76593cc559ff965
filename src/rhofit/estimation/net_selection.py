"""Selection with nets (Baraud 2011): among all their points (§5.2), or among other candidates by Procedure 2."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rhofit.frameworks.base import Framework, convert_candidates
from rhofit.frameworks.candidate_list import CandidateList
from rhofit.frameworks.vectors import VectorFramework
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.lattice import Lattice
from rhofit.selection.nets import P2, Points
from rhofit.selection.penalties import ExplicitPenalty, PenaltyRule
from rhofit.selection.select import Comparison, SelectionRecord, select_candidate
from rhofit.selection.statistic import StatisticScale
from rhofit.selection.theory import Theory
from rhofit.utils import limits
from rhofit.utils.arrays import Floats

# The step of a lattice, in standard errors. Rounding to it adds step²/12, or 2 %, to the variance of a fit.
_LATTICE_STEP = 0.5

_BOUND_CONDITION = "if the observations are independent and as assumed, and the nets and weights do not depend on them"


@dataclass(frozen=True)
class _PenalizedNets:
    """Nets whose lattice steps are set for one data set, with the penalty of the points of each net."""

    nets: list[Lattice | Points]
    penalties: Floats
    scale: StatisticScale
    theory: Theory | None
    weight_sum: float  # Σ, the sum of exp(−Δ) over the nets

    def select_point(
        self, data: Framework, points: Sequence[Any], labels: Sequence[str], net_indices: Sequence[int]
    ) -> SelectionRecord[Any]:
        """Select among `points`, each of which has the dimension and the penalty of its net."""
        candidates = [
            Candidate(label, point, self.nets[index].dimension)
            for label, point, index in zip(labels, points, net_indices, strict=True)
        ]
        penalty_rule = ExplicitPenalty(self.penalties[list(net_indices)])
        return select_candidate(candidates, lambda fits: Comparison(data.build_tests(fits), self.scale), penalty_rule)


def select_net_point(
    nets: CandidateList, data: Framework, complexities: Any, penalty_rule: PenaltyRule
) -> SelectionRecord[Any]:
    """Enumerate the points of `nets`, and select one."""
    penalized = _penalize_nets(nets, data, [], complexities, penalty_rule)
    points: list[Any] = []
    net_indices: list[int] = []
    labels: list[str] = []
    for net_index, net in enumerate(penalized.nets):
        net_points = (
            net.points
            if isinstance(net, Points)
            else [_require_vector_framework(data).convert_from_coordinates(point) for point in net.points()]
        )
        limits.validate_limit("candidates", len(points) + len(net_points), "pass fits and nets= instead")
        points.extend(net_points)
        net_indices += [net_index] * len(net_points)
        labels += [f"point {index} of {nets.labels[net_index]}" for index in range(len(net_points))]
    if not points:
        raise ValueError("the nets have no point within their bounds; widen bounds= or reduce step=")
    notes = []
    if penalized.theory:
        notes.append(penalized.theory.format_direct_bound(penalized.scale.tau, penalized.weight_sum, _BOUND_CONDITION))
    return penalized.select_point(data, points, labels, net_indices).add_notes(*notes)


def select_through_nets(
    candidate_list: CandidateList, nets: CandidateList, data: Framework, complexities: Any, penalty_rule: PenaltyRule
) -> SelectionRecord[Any]:
    """Apply Procedure 2: select among the candidates' proxies in `nets`, then the candidate nearest to that proxy."""
    items, labels = candidate_list.items, candidate_list.labels
    with candidate_list.label_candidate_errors():
        data = data.estimate_noise(items)
        penalized = _penalize_nets(nets, data, items, complexities, penalty_rule)
        proxies, net_indices, clipping_flags = zip(
            *convert_candidates(lambda item: _find_proxy(item, penalized, data), items), strict=True
        )

    notes = ["Procedure 2: penalties, distances and deficits are those of the candidates' proxies in the nets."]
    if penalized.theory and any(clipping_flags):
        notes.append("No bound is claimed: some proxies had to be clipped, and those are not points of a counted net.")
    elif theory := penalized.theory:
        risk_term = "min over the nets' points of (H²(candidate, point) + penalty)"
        notes.append(
            theory.format_risk_bound(2, penalized.scale.tau, penalized.weight_sum, risk_term, _BOUND_CONDITION)
        )
    record = penalized.select_point(data, proxies, labels, net_indices).add_notes(*notes)
    distances = data.build_tests([*items, record.selected.fit])(len(proxies), np.arange(len(proxies)))[1]
    index = int(np.argmin(distances))
    selected = Candidate(labels[index], items[index], record.table.dimensions[index])
    return SelectionRecord(selected, replace(record.table, selected_index=index))


def _find_proxy(candidate: Any, penalized: _PenalizedNets, data: Framework) -> tuple[Any, int, bool]:
    """Return the point that minimizes H²(`candidate`, point) + penalty, its net's index, and whether it was clipped."""
    min_cost = math.inf
    best_proxy: tuple[Any, int, bool] = (None, 0, False)
    for index in np.argsort(penalized.penalties, kind="stable"):
        if penalized.penalties[index] >= min_cost:
            break
        net = penalized.nets[index]
        is_clipped = False
        if isinstance(net, Points):
            points = list(net.points)
        else:
            vector_data = _require_vector_framework(data)
            coordinates = vector_data.convert_to_coordinates(candidate)
            point = net.nearest(coordinates)
            is_clipped = not isinstance(net, P2) and not np.array_equal(
                net.clip_to_bounds(point), Lattice.nearest(net, coordinates)
            )
            points = [vector_data.convert_from_coordinates(point)]
        costs = data.build_tests([candidate, *points])(0, 1 + np.arange(len(points)))[1] + penalized.penalties[index]
        if costs.min() < min_cost:
            min_cost = costs.min()
            best_proxy = points[int(np.argmin(costs))], int(index), is_clipped
    return best_proxy


def _penalize_nets(
    nets: CandidateList, data: Framework, fits: list[Any], complexities: Any, penalty_rule: PenaltyRule
) -> _PenalizedNets:
    """Set the step and the penalty of each net. The residuals of `fits`, if any, estimate the variance τ₀."""
    for net in nets.items:
        if not isinstance(net, Lattice | Points):
            raise TypeError(f"nets must be made by rf.nets.lattice, P1, P2 or Points; found {type(net).__name__}")
    theory = penalty_rule if isinstance(penalty_rule, Theory) else None
    prepared_nets = [
        net if isinstance(net, Points) else _prepare_lattice(net, _require_vector_framework(data), theory)
        for net in nets.items
    ]
    dimensions = np.array([net.dimension for net in prepared_nets], dtype=float)
    net_complexities = nets.parse_numbers(complexities, "complexities")
    if net_complexities is None:
        default = 1 + math.log(len(prepared_nets)) if theory else 0.0
        net_complexities = np.array([default if net.complexity is None else net.complexity for net in prepared_nets])
    if fits:
        variance = data.estimate_variance(fits, np.full(len(fits), dimensions.max()))
    else:
        variance = _estimate_variance_without_fits(data)
    if theory:
        taus, sizes = np.transpose([_compute_tau_and_massiveness(net, data, theory) for net in prepared_nets])
        tau = float(taus.max())
    else:
        sizes = dimensions
        tau = math.nan
    size_item = PenaltyItem.MASSIVENESS if theory else PenaltyItem.PARAMETER
    candidates = [
        Candidate(label, net, net.dimension, {size_item: size, PenaltyItem.COMPLEXITY: complexity})
        for label, net, size, complexity in zip(nets.labels, prepared_nets, sizes, net_complexities, strict=True)
    ]
    scale = StatisticScale(data.effective_sample_size, variance, tau)
    penalties = penalty_rule.compute_penalties(candidates, scale)
    return _PenalizedNets(prepared_nets, penalties, scale, theory, np.exp(-net_complexities).sum())


def _estimate_variance_without_fits(data: Framework) -> float:
    if isinstance(data, VectorFramework):  # the saturated fit has no residual degrees of freedom
        return data.estimate_variance([data.y], np.array([data.n]))
    return data.estimate_variance([], np.empty(0))


def _compute_tau_and_massiveness(net: Lattice | Points, data: Framework, theory: Theory) -> tuple[float, float]:
    if isinstance(net, Points):
        return data.compute_tau(theory), 8 * max(net.dimension, 1 / 8)
    tau, _, massiveness = _require_vector_framework(data).compute_net_constants(net, theory)
    return tau, massiveness


def _prepare_lattice(net: Lattice, data: VectorFramework, theory: Theory | None) -> Lattice:
    """Return `net` on the rows and in the coordinates of `data`, with a numeric step."""
    net = replace(net, basis=data.drop_omitted_rows(np.asarray(net.basis, dtype=float)))
    if len(net.basis) != data.n:
        raise ValueError(f"a net's basis has {len(net.basis)} rows but y has {data.n}; they must match")
    net = data.transform_net(net)
    if theory and net.step not in (None, "theory"):
        raise ValueError(f"the theorems determine the step of a net; omit step={net.step!r} with penalty='theory'")
    if theory or net.step == "theory":
        tau, eta_squared, _ = data.compute_net_constants(net, theory or Theory())
        return net.replace_step(2 * math.sqrt(eta_squared * tau / net.dimension) if net.dimension else 1.0)
    if net.step is None or net.step == "calibrated":
        return net.replace_step(_LATTICE_STEP * data.compute_coordinate_error())
    return net


def _require_vector_framework(data: Framework) -> VectorFramework:
    if not isinstance(data, VectorFramework):
        raise TypeError(f"lattices need Means or Responses as data; for {type(data).__name__}, use rf.nets.Points")
    return data
