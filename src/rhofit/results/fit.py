"""The base classes of fitted results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rhofit.reporting.sections import DrawFunction, FigureSection, Section, TableSection, TextSection
from rhofit.results.result import Result
from rhofit.results.selection import Selection
from rhofit.serialization.records import Record, encode_number
from rhofit.utils.arrays import Indices
from rhofit.utils.text import escape_control_characters
lazy from rhofit.reporting.overlays import Overlay


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """A result that was fitted to `n` rows. Its array fields are read-only."""

    n: int
    selection: Selection
    dimension: float  # the effective number of fitted parameters
    notes: tuple[str, ...] = ()  # summary lines on detected properties of the data and on assumptions

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def map_row_indices(self, map_indices: Callable[[Indices], Indices]) -> Self:
        """Return this fit with its row indices converted by `map_indices` to those of the source table."""
        return self

    def build_overlay(self) -> Overlay | None:
        """Return the contribution of this fit to the figure of `Groups`, or None if such fits cannot share axes."""
        return None

    def _build_fit_sections(self, describe: Callable[[], list[str]], draw: DrawFunction) -> list[Section]:
        """Return the summary, which begins with the lines of `describe`, the figure and the table of candidates."""
        return [
            TextSection(
                lambda: [*map(escape_control_characters, [*describe(), *self.notes]), self.selection.verdict()]
            ),
            FigureSection(draw),
            self._build_candidate_table(),
        ]

    def _build_candidate_table(self) -> TableSection:
        return TableSection("The leading candidates", self.selection.leaders)

    def _encode_fit(self, tag: str, *, include_selection: bool = True) -> Record:
        return {
            "type": tag,
            "row_count": int(self.n),
            "selection": self.selection.encode_record() if include_selection else None,
            "dimension": encode_number(self.dimension),
            "notes": list(self.notes),
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitWithOutliers(Fit):
    outliers: Indices  # row indices in the caller's input

    def map_row_indices(self, map_indices: Callable[[Indices], Indices]) -> Self:
        return replace(self, outliers=map_indices(self.outliers)) if len(self.outliers) else self
