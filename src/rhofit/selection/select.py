"""`select_candidate`, the single entry point of selection among candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rhofit.selection.candidate import Candidate
from rhofit.selection.penalties import PenaltyRule
from rhofit.selection.statistic import Compare, StatisticScale
from rhofit.selection.table import DeferredDistances, SelectionTable, expand_column
from rhofit.selection.tournament import Tournament


@dataclass(frozen=True)
class Comparison:
    """The pairwise tests among a list of fits, and the scale of their statistic."""

    compare: Compare
    scale: StatisticScale


@dataclass(frozen=True, eq=False)
class SelectionRecord[FitT]:
    """The selected candidate, and the table that explains the selection."""

    selected: Candidate[FitT]
    table: SelectionTable

    def add_notes(self, *notes: str) -> Self:
        """Return a copy whose table also has `notes`."""
        return replace(self, table=replace(self.table, notes=(*self.table.notes, *notes)))


type AverageBuilder[FitT] = Callable[[Sequence[Candidate[FitT]], SelectionTable], Candidate[FitT] | None]


def select_candidate[FitT](
    candidates: Sequence[Candidate[FitT]],
    build_comparison: Callable[[Sequence[FitT]], Comparison],
    penalty_rule: PenaltyRule,
    average_candidates: AverageBuilder[FitT] | None = None,
    *,
    failures: Mapping[int, str] = frozendict(),
) -> SelectionRecord[FitT]:
    """Select one of `candidates` by Baraud's Procedure 1.

    Parameters
    ----------
    candidates : sequence of Candidate
    build_comparison : callable
        Takes the fits of the eligible candidates, and returns their `Comparison`.
    penalty_rule : PenaltyRule
    average_candidates : callable, optional
        Takes the candidates and the table of their tournament, and returns a model average or None.
        An average joins the candidates, and the tournament is repeated.
    failures : mapping from index to str
        Candidates that are listed in the table with this reason, and are not eligible for selection.
    """
    eligible_indices = [index for index in range(len(candidates)) if index not in failures]
    comparison = build_comparison([candidates[index].fit for index in eligible_indices])
    penalties = penalty_rule.compute_penalties(candidates, comparison.scale)
    eligible_penalties = penalties[eligible_indices]

    tournament = Tournament(comparison.compare, eligible_penalties)
    best_index = tournament.find_minimizer()  # among the eligible candidates
    statistics, distances = comparison.compare(best_index, np.arange(len(eligible_indices)))
    penalty_differences = eligible_penalties - eligible_penalties[best_index]
    deficits = comparison.scale.convert_to_log_likelihood(penalty_differences - statistics)
    table = SelectionTable(
        labels=tuple(candidate.label for candidate in candidates),
        dimensions=np.array([candidate.dimension for candidate in candidates], dtype=float),
        penalties=penalties,
        distances=DeferredDistances((tournament, eligible_indices, len(candidates))),
        distances_to_selected=expand_column(distances, eligible_indices, len(candidates)),
        deficits=expand_column(deficits + 0.0, eligible_indices, len(candidates)),  # Adding 0.0 maps −0.0 to 0.0.
        selected_index=eligible_indices[best_index],
        failures=dict(failures),
    )
    if average_candidates is None or (average := average_candidates(candidates, table)) is None:
        return SelectionRecord(candidates[table.selected_index], table)
    return select_candidate([*candidates, average], build_comparison, penalty_rule, failures=failures)
