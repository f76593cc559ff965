"""Procedure 1 of Baraud (2011), solved exactly without testing every pair.

j beats i if the penalized statistic T(i, j) − pen(j) + pen(i) is at least 0. 𝒟(i) is the largest H² to a candidate
that beats i. The candidate with the smallest 𝒟 is selected; ties go to the smaller penalty, then to the smaller index.
"""

import numpy as np

from rhofit.selection.statistic import Compare
from rhofit.utils.arrays import Floats, Indices

_FIRST_BATCH_SIZE = 16  # opponents in a candidate's first batch of tests; it affects only the speed


class Tournament:
    """A branch-and-bound search for the smallest 𝒟. Each pairwise test can raise a lower bound on 𝒟."""

    def __init__(self, compare: Compare, penalties: Floats) -> None:
        self.compare = compare
        self.penalties = penalties
        self.lower_bounds = np.zeros(len(penalties))
        self.is_exact = np.zeros(len(penalties), dtype=bool)  # whether the lower bound is known to equal 𝒟

    def find_minimizer(self) -> int:
        """Return the selected index, by testing the candidate with the smallest lower bound until that is exact."""
        all_indices = np.arange(len(self.penalties))
        # The penalized statistics against any one candidate rank the others nearly as a penalized likelihood would.
        statistics = self._test_all_opponents(int(np.argmin(self.penalties)), all_indices)
        ranking = np.argsort(-statistics, kind="stable")
        if not self.is_exact[ranking[0]]:
            statistics = self._test_all_opponents(int(ranking[0]), all_indices)
            ranking = np.argsort(-statistics, kind="stable")
        test_counts = np.zeros(len(all_indices), dtype=int)
        while not self.is_exact[best_index := self._find_min_bound_index()]:
            # One of the first few in `ranking` beats most candidates, so those opponents are tested first.
            start, stop = test_counts[best_index], 4 * test_counts[best_index] + _FIRST_BATCH_SIZE
            self._test_opponents(best_index, ranking[start:stop])
            test_counts[best_index] = stop
            self.is_exact[best_index] = stop >= len(all_indices)
        return best_index

    def compute_distances(self) -> Floats:
        """Return 𝒟 of every candidate, from all pairs. Duplicates (H² = 0) get the 𝒟 of the least penalized one."""
        order = np.argsort(self.penalties, kind="stable")
        representatives = np.arange(len(order))
        for rank, i in enumerate(order[:-1]):
            if representatives[i] == i:
                later_indices = order[rank + 1 :]
                is_duplicate = self._test_opponents(int(i), later_indices)[1] == 0
                representatives[later_indices[is_duplicate]] = i
        return self.lower_bounds[representatives]

    def compute_distance(self, i: int) -> float:
        """Return `compute_distances()[i]`, from the tests of candidate `i` and of its least penalized duplicate."""
        all_indices = np.arange(len(self.penalties))
        duplicate_indices = np.flatnonzero((self._test_opponents(i, all_indices)[1] == 0) | (all_indices == i))
        representative = int(duplicate_indices[np.argmin(self.penalties[duplicate_indices])])
        if representative != i:
            self._test_opponents(representative, all_indices)
        return float(self.lower_bounds[representative])

    def _find_min_bound_index(self) -> int:
        tied_indices = np.flatnonzero(self.lower_bounds == self.lower_bounds.min())
        return int(tied_indices[np.argmin(self.penalties[tied_indices])])

    def _test_all_opponents(self, i: int, all_indices: Indices) -> Floats:
        """Make the lower bound of candidate `i` exact, and return the penalized statistics against it."""
        self.is_exact[i] = True
        return self._test_opponents(i, all_indices)[0]

    def _test_opponents(self, i: int, opponents: Indices) -> tuple[Floats, Floats]:
        """Update the lower bounds, and return the penalized statistic and H² of each of `opponents` against `i`."""
        statistics, distances = self.compare(i, opponents)
        penalized_statistics = statistics + (self.penalties[i] - self.penalties[opponents])
        if np.isnan(penalized_statistics + distances).any():
            raise ValueError(f"a test statistic of candidate {i} is NaN; the candidates' values may be too large")
        bounds = self.lower_bounds
        bounds[i] = np.max(distances, where=penalized_statistics >= 0, initial=bounds[i])
        bounds[opponents] = np.maximum(bounds[opponents], np.where(penalized_statistics <= 0, distances, 0))
        return penalized_statistics, distances
