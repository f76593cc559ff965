"""A mixture of parametric components on cells, and the moves of the local search among mixtures."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rhofit.models.univariate import component_shapes as shapes
from rhofit.models.univariate import mixture_solver as solver
from rhofit.models.univariate.cell_fit import (
    CellCandidate,
    CellFit,
    HardBoundaries,
    compute_boundary_costs,
    count_boundaries,
    expand_masses,
)
from rhofit.models.univariate.component_shapes import LOG_AMPLITUDE, LOG_SCALE
from rhofit.models.univariate.components import (
    COMPONENT_FAMILIES,
    NORMAL,
    TIED_NORMAL,
    UNIFORM,
    VON_MISES,
    Axis,
    ComponentFamily,
    build_axis_transforms,
)
from rhofit.preprocessing.cells import Cells
from rhofit.selection.candidate import Candidate, PenaltyItem
from rhofit.selection.coefficients import compute_coefficient
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import SQUARE_SAFE_TINY, TIGHT_TOLERANCE, TINY

type Families = tuple[ComponentFamily, ...]

_MAX_LOG_DENSITIES = {shapes.GUMBEL: -1.0, shapes.LOGISTIC: -1.4}  # shape(0): −1 and −2 log 2.

# The others are set by hand.
MAX_DEFICIT = 10  # A fit whose score is this far below the best has no weight in a model average.
_MAX_SWAP_DEFICIT = 3  # The fit of another family is pruned this far below the best score.
_MIN_COUNT_BESIDE_GAP = 2.5  # On each side of a gap that separates components.
_MIN_RELATIVE_GAP_WIDTH = 0.03  # Relative to the range of the data.
_MAX_GROUP_MASS_FRACTION = 0.7  # A component with more of its mass in one group of cells is unresolved...
_BOUNDARY_PEAK_GROUP_COUNT = 12  # ...unless it peaks at a boundary and there are more groups than this.
_MIN_PEAK_COUNT = 20  # The expected count above which a component can be a peak.
_MAX_VALLEY_RATIO = 0.7  # Two peaks are separate if the density between them is below this fraction of the lower one.
_MAX_BOUND_DISTANCE = 4  # From a component's median to the bound of an alternative family, in standard deviations.


class MixtureProblem:
    """The cells, with their coordinates on the axis of every applicable family."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.axis_transforms = build_axis_transforms(cells)
        self.default_family = VON_MISES if cells.periodic else NORMAL
        self.families = [family for family in COMPONENT_FAMILIES if family.axis in self.axis_transforms]
        self._coordinates = np.array([transform.centers for transform in self.axis_transforms.values()])
        self._log_widths = np.array([transform.log_widths for transform in self.axis_transforms.values()])
        # The initial parameters assume an exposure of 1 for each unit of length.
        self._log_widths -= math.log(cells.exposures.sum() / cells.widths.sum())
        self._boundary_costs = compute_boundary_costs(cells)
        self._interior_groups = (cells.interior.start, *cells.get_groups_within(cells.interior))
        self._has_grouped_cells = len(cells.group_starts) < len(cells.edges)
        self._solver_rows = {
            family: (family.shape, list(self.axis_transforms).index(family.axis), *family.free_parameters)
            for family in (*self.families, TIED_NORMAL)
            if family.axis in self.axis_transforms
        }
        self._parameter_cost = compute_coefficient(PenaltyItem.MIXTURE_PARAMETER, cells.effective_sample_size)
        self._family_cost = compute_coefficient(PenaltyItem.COMPONENT_FAMILY, cells.effective_sample_size)

    def fit_mixture(
        self,
        families: Families,
        parameters: Floats,
        pruning_threshold: float = -np.inf,
        has_hard_boundary: HardBoundaries | None = None,
    ) -> MixtureFit:
        """Optimize `parameters` in place. Stop early if the score cannot attain `pruning_threshold`.

        If `has_hard_boundary` is None, only the cells between the two boundaries are fitted. A boundary is then hard
        if a family requires it, or if the expected count beyond it is at least its penalty.
        """
        if has_hard_boundary:
            support = self.cells.get_support_slice(has_hard_boundary)
            first_cell, group_starts, counts = support.start, *self.cells.get_groups_within(support)
        else:
            first_cell, group_starts, counts = self._interior_groups
        components = np.array([self._solver_rows[family] for family in families])
        shape_bounds = np.array([family.shape_parameter_bounds for family in families])
        means = np.zeros((len(families), len(self.cells.widths)))
        cost = self._parameter_cost * _count_parameters(families)
        cost += self._family_cost * _count_nondefault_families(families)
        log_likelihood, *tail_counts = solver.fit_mixture_parameters(
            components, shape_bounds, self._coordinates, self._log_widths, first_cell, group_starts, counts,
            pruning_threshold + cost, parameters, means,
        )  # fmt: skip
        is_hard = []
        for side, boundary_cost in enumerate(self._boundary_costs):
            is_hard.append(
                tail_counts[side] >= boundary_cost
                or any(self.axis_transforms[family.axis].has_hard_boundary[side] for family in families)
            )
            cost += boundary_cost if is_hard[-1] else tail_counts[side]
        score = log_likelihood - cost
        is_valid = score < pruning_threshold or not self._has_grouped_cells or self._is_resolved(means)
        if not (is_valid and math.isfinite(log_likelihood)):
            score = -np.inf
        return MixtureFit(self, families, parameters, means, has_hard_boundary or (is_hard[0], is_hard[1]), score)

    @cached_property
    def gap_centers(self) -> Floats:
        """The midpoints of the wide gaps in the data that have several rows on each side, widest first."""
        table = self.cells.frequencies
        side_counts = np.minimum(table.cumulative_weights, self.cells.total_count - table.cumulative_weights)[1:-1]
        widths = (table.low[1:] - table.high[:-1]) * (side_counts > _MIN_COUNT_BESIDE_GAP)
        indices = np.flatnonzero(widths > _MIN_RELATIVE_GAP_WIDTH * (table.high[-1] - table.low[0]))
        indices = indices[np.argsort(-widths[indices])]
        return table.high[indices] + widths[indices] / 2

    def estimate_initial_parameters(self, family: ComponentFamily, counts: Floats) -> list[float]:
        """Return the initial parameters of a component of `family`, from the sum and the quartiles of `counts`."""
        coordinates = self.axis_transforms[family.axis].centers
        total_count, median, standard_deviation = solver.estimate_location_and_scale(coordinates, counts)
        scale = max(standard_deviation * family.relative_scale, SQUARE_SAFE_TINY)
        return [
            math.log(max(total_count, 0.1) * family.relative_scale / 2.3) - _MAX_LOG_DENSITIES.get(family.shape, 0.0),
            median + family.relative_location * scale,
            math.log(scale),
            family.initial_shape_parameter,
        ]

    def _is_resolved(self, means: Floats) -> bool:
        """Return False if a component is narrower than the resolution, so that it only fits the rounding."""
        cells = self.cells
        densities = means[:, cells.interior] / cells.exposures[cells.interior]
        peak_indices = densities.argmax(axis=1)
        next_groups = np.searchsorted(cells.group_starts, peak_indices + cells.interior.start, side="right")
        upper_exposures = cells.compute_cumulative_exposure(cells.edges[cells.group_starts[next_groups]])
        lower_exposures = cells.compute_cumulative_exposure(cells.edges[cells.group_starts[next_groups - 1]])
        peak_masses = densities.max(axis=1) * (upper_exposures - lower_exposures)
        is_at_boundary = (peak_indices == 0) | (peak_indices == densities.shape[1] - 1)
        is_exempt = is_at_boundary & (len(cells.group_counts) > _BOUNDARY_PEAK_GROUP_COUNT)
        return bool(np.all(is_exempt | (peak_masses < _MAX_GROUP_MASS_FRACTION * means.sum(axis=1))))


@dataclass
class MixtureFit:
    """A fitted mixture. Each array has one row for each component."""

    problem: MixtureProblem
    families: Families
    parameters: Floats  # log-amplitude, location, log-scale, shape parameter
    means: Floats  # the expected count in each cell
    has_hard_boundary: HardBoundaries
    score: float  # the penalized log-likelihood, or −inf for an invalid fit

    @cached_property
    def component_counts(self) -> Floats:
        """The cell counts, multiplied by each component's responsibilities."""
        return self.problem.cells.cell_counts * (self.means / (self.means.sum(axis=0) + TINY))

    def add_component(self, keep_first: bool = False) -> MixtureFit:
        """Return the best fit with one more component of the default family. `keep_first` fixes the first family."""
        fits: list[MixtureFit] = []
        for families, parameters in self._generate_larger_mixtures():
            if keep_first and families[0] is not self.families[0]:
                continue
            fits.append(self.problem.fit_mixture(families, parameters, max(map(get_score, fits), default=-np.inf)))
        return max(fits, key=get_score)

    def count_peaks(self) -> int:
        """Return the number of large components whose modes are separated by valleys of the mixture density."""
        densities = self.means / self.problem.cells.widths
        mixture_density = densities.sum(axis=0)
        mode_indices = np.sort(densities.argmax(axis=1)[self.means.sum(axis=1) > _MIN_PEAK_COUNT])
        return 1 + sum(
            mixture_density[i : j + 1].min() < _MAX_VALLEY_RATIO * min(mixture_density[i], mixture_density[j])
            for i, j in itertools.pairwise(mode_indices)
        )

    def tie_scales(self) -> MixtureFit:
        """Refit these normal components with a common scale."""
        parameters = self.parameters.copy()
        parameters[:, LOG_SCALE] = np.average(
            parameters[:, LOG_SCALE], weights=self.means.sum(axis=1) + TIGHT_TOLERANCE
        )
        families = (NORMAL, *[TIED_NORMAL] * (len(parameters) - 1))
        return self.problem.fit_mixture(families, parameters, self.score - MAX_DEFICIT)

    def swap_families(self) -> list[MixtureFit]:
        """Greedily replace the family of each component, largest first. Return all fits, best first."""
        best_fit = self
        fits = [self]
        for index in np.argsort(-self.component_counts.sum(axis=1)):
            base_fit = best_fit
            for family in base_fit._list_alternative_families(index):
                parameters = base_fit.parameters.copy()
                parameters[index] = self.problem.estimate_initial_parameters(family, base_fit.component_counts[index])
                families = (*base_fit.families[:index], family, *base_fit.families[index + 1 :])
                fits.append(self.problem.fit_mixture(families, parameters, best_fit.score - _MAX_SWAP_DEFICIT))
                best_fit = max(best_fit, fits[-1], key=get_score)
        return sorted(fits, key=get_score, reverse=True)

    def build_candidate(self, problem: MixtureProblem) -> CellCandidate | None:
        """Refit on the unmerged cells of `problem`, with the same hard boundaries. Return None if that fit fails."""
        cells, has_hard_boundary = problem.cells, self.has_hard_boundary
        final_fit = problem.fit_mixture(self.families, self.parameters.copy(), has_hard_boundary=has_hard_boundary)
        support = cells.get_support_slice(has_hard_boundary)
        if not np.isfinite(final_fit.score) or not final_fit.means[:, support].any():
            return None
        is_parametric = len(self.families) == 1
        dimension = _count_parameters(self.families)
        penalty_counts: dict[PenaltyItem, float] = (
            {PenaltyItem.PARAMETRIC: 1, PenaltyItem.PARAMETRIC_PARAMETER: dimension}
            if is_parametric
            else {PenaltyItem.MIXTURE: 1, PenaltyItem.MIXTURE_PARAMETER: dimension}
        )
        penalty_counts[PenaltyItem.COMPONENT_FAMILY] = _count_nondefault_families(self.families)
        penalty_counts |= count_boundaries(cells, has_hard_boundary)
        masses = expand_masses(cells, support, final_fit.means.sum(axis=0)[support])
        fit = CellFit(masses, has_hard_boundary, is_parametric=is_parametric, is_uniform=self.families == (UNIFORM,))
        return Candidate(self._format_label(), fit, dimension, penalty_counts)

    def _format_label(self) -> str:
        labels = [family.label for family in self.families]
        if len(labels) == 1:
            return f"truncated {labels[0]}" if self._is_truncated() else labels[0]
        if len(set(labels)) > 1:
            return f"mixture: {' + '.join(sorted(labels))}"
        plural = labels[0] if labels[0].endswith("s") else f"{labels[0]}s"
        return f"mixture of {len(labels)} {plural}{' of one width' if TIED_NORMAL in self.families else ''}"

    def _is_truncated(self) -> bool:
        """Return whether a hard boundary is neither declared nor a bound of the first family's support."""
        cells = self.problem.cells
        has_family_bound = self.problem.axis_transforms[self.families[0].axis].has_hard_boundary
        return any(
            self.has_hard_boundary[side] and not has_family_bound[side] and boundary.kind != "declared"
            for side, boundary in enumerate((cells.lower, cells.upper))
        )

    def _list_alternative_families(self, index: int) -> list[ComponentFamily]:
        """Return the other families for component `index`. One with a bounded support needs its bound nearby."""
        cells = self.problem.cells
        _, median, standard_deviation = solver.estimate_location_and_scale(cells.centers, self.component_counts[index])
        lower_distance, upper_distance = median - cells.lower.location, cells.upper.location - median
        bound_distances = {
            Axis.LINEAR: 0.0,
            Axis.MIRRORED: 0.0,
            Axis.ANGULAR: 0.0,
            Axis.BOUNDED: max(lower_distance, upper_distance),
            Axis.LOG: abs(median) / 2,
            Axis.LOGIT: min(lower_distance, upper_distance),
        }
        return [
            family
            for family in self.problem.families
            if family is not self.families[index]
            and bound_distances.get(family.axis, lower_distance) < _MAX_BOUND_DISTANCE * standard_deviation
        ]

    def _generate_larger_mixtures(self) -> Iterator[tuple[Families, Floats]]:
        """Yield the families and initial parameters of mixtures with one more component."""
        cells, family, estimate_parameters = (
            self.problem.cells,
            self.problem.default_family,
            self.problem.estimate_initial_parameters,
        )
        interior = cells.interior

        # Add a component where the counts exceed the fit most significantly.
        start, stop, excess = solver.find_largest_excess(cells.cell_counts[interior], self.means.sum(axis=0)[interior])
        low, high = self.problem.axis_transforms[family.axis].centers[interior][[start, stop - 1]]
        new_row = [math.log(max(excess, 0.5) / 2), (low + high) / 2, math.log((high - low) / 2.5 + SQUARE_SAFE_TINY), 0]
        yield (*self.families, family), np.vstack([self.parameters, new_row])

        # Split the component with the largest Kolmogorov–Smirnov statistic at its median.
        cumulative_residuals = np.cumsum((self.component_counts - self.means)[:, interior], axis=1)
        index = int(np.argmax(np.abs(cumulative_residuals).max(axis=1) / np.sqrt(self.means.sum(axis=1) + 1)))
        counts = self.component_counts[index]
        is_below_median = np.cumsum(counts) < counts.sum() / 2
        parameters = np.vstack([self.parameters, estimate_parameters(family, counts * is_below_median)])
        parameters[index] = estimate_parameters(family, counts * ~is_below_median)
        yield (*self.families[:index], family, *self.families[index + 1 :], family), parameters

        # Restart with one component for each cluster between the widest gaps.
        if len(gaps := self.problem.gap_centers[: len(self.families)]) == len(self.families):
            clusters = np.searchsorted(np.sort(gaps), cells.centers)
            rows = [estimate_parameters(family, cells.cell_counts * (clusters == k)) for k in range(len(gaps) + 1)]
            yield (family,) * len(rows), np.array(rows)

        # Add a lighter and wider component at the location of component `index`.
        parameters = np.vstack([self.parameters, np.add(estimate_parameters(family, counts), [-1.6, 0, 0.8, 0])])
        parameters[index, LOG_AMPLITUDE] -= 0.2
        yield (*self.families, family), parameters


def get_score(mixture: MixtureFit) -> float:
    return mixture.score


def _count_nondefault_families(families: Families) -> int:
    return sum(family not in (NORMAL, TIED_NORMAL, VON_MISES) for family in families)


def _count_parameters(families: Families) -> int:
    return sum(1 + sum(family.free_parameters) for family in families) - 1
