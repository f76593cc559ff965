"""The outcome of a tournament as a table of columns, without the candidates' fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rhofit.selection.tournament import Tournament
from rhofit.utils.arrays import Floats


class DeferredDistances:
    """𝒟 of every candidate. All of them require a test of every pair, so they are computed on first use."""

    def __init__(self, source: Floats | tuple[Tournament, Sequence[int], int]) -> None:
        """`source` is the distances, or a tournament with the indices of its candidates and the table's row count."""
        self._source = source

    def compute_all(self) -> Floats:
        """Return all distances, NaN for a failed candidate, and release the tournament."""
        source = self._source
        if isinstance(source, tuple):
            tournament, eligible_indices, row_count = source
            source = self._source = expand_column(tournament.compute_distances(), eligible_indices, row_count)
        return source.copy()

    def compute_subset(self, indices: Sequence[int]) -> Floats:
        """Return the distances at `indices`, from the tests of those candidates alone."""
        source = self._source
        if not isinstance(source, tuple):
            return source[list(indices)]
        tournament, eligible_indices, _ = source
        tournament_indices = {table_index: index for index, table_index in enumerate(eligible_indices)}
        return np.array(
            [
                tournament.compute_distance(tournament_indices[index]) if index in tournament_indices else np.nan
                for index in indices
            ]
        )

    def __reduce__(self) -> tuple[type[Self], tuple[Floats]]:
        return type(self), (self.compute_all(),)


@dataclass(frozen=True, eq=False)
class SelectionTable:
    """One row for each candidate. The row of a failed candidate is NaN in the last three columns."""

    labels: tuple[str, ...]
    dimensions: Floats
    penalties: Floats  # in the units of T
    distances: DeferredDistances
    distances_to_selected: Floats  # H²
    deficits: Floats  # in the penalized test against the selected candidate, on the log-likelihood scale
    selected_index: int
    failures: Mapping[int, str] = field(default_factory=dict)  # the reason for each candidate that was not eligible
    notes: tuple[str, ...] = ()

    @classmethod
    def build_single_row(cls, label: str) -> Self:
        """Return the table of a fit that had no alternative."""
        return cls((label,), np.zeros(1), np.zeros(1), DeferredDistances(np.zeros(1)), np.zeros(1), np.zeros(1), 0)

    def append_earlier_round(self, earlier: SelectionTable, penalty_factor: float) -> Self:
        """Return the table with the losers of the `earlier` tournament, whose winner is the first row of this one.

        Their distances are those of that round. `penalty_factor` converts their penalties to the units of this one.
        """

        def append_losers(column: Floats, earlier_column: Floats) -> Floats:
            return np.append(column, np.delete(earlier_column, earlier.selected_index))

        labels = [label for index, label in enumerate(earlier.labels) if index != earlier.selected_index]
        return replace(
            self,
            labels=(*self.labels, *labels),
            dimensions=append_losers(self.dimensions, earlier.dimensions),
            penalties=append_losers(self.penalties, penalty_factor * earlier.penalties),
            distances=DeferredDistances(append_losers(self.distances.compute_all(), earlier.distances.compute_all())),
            distances_to_selected=append_losers(self.distances_to_selected, earlier.distances_to_selected),
            deficits=append_losers(self.deficits, earlier.deficits + self.deficits[0]),
            notes=(*self.notes, *earlier.notes),
        )

    def release_comparison(self) -> Self:
        """Return the table with all distances computed, so that it references no array of the length of the data."""
        return replace(self, distances=DeferredDistances(self.distances.compute_all()))


def expand_column(values: Floats, indices: Sequence[int], row_count: int) -> Floats:
    """Return a column of `row_count` rows with `values` at `indices`, and NaN elsewhere."""
    column = np.full(row_count, np.nan)
    column[indices] = values
    return column
