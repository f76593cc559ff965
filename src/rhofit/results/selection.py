"""The result of a tournament: the selected candidate and the table of all candidates."""

from typing import Any, Self

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.reporting.sections import FigureSection, Section, TableSection, TextSection
from rhofit.reporting.style import ACCENT_COLOR, DATA_COLOR, FIT_COLOR, escape_mathtext, set_axis_labels
from rhofit.results.result import Result
from rhofit.selection.table import DeferredDistances, SelectionTable
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_items
from rhofit.utils.arrays import Floats
from rhofit.utils.text import escape_control_characters

_MAX_LISTED_CANDIDATES = 20
_MAX_PLOTTED_CANDIDATES = 12
_MAX_PLOTTED_LABEL_LENGTH = 57


class Selection(Result):
    """The candidate that Baraud's tournament selected, and the statistics of all candidates.

    Attributes
    ----------
    best : object
        From `select` and `aggregate`, the selected candidate as it was passed in; from `holdout`, its refit.
        In the `selection` of a built-in fit, and in any loaded selection, it is the `str` in `selected`.
    index : int
        Its index among the candidates.
    selected : str
        Its label.
    penalty : float
        Its penalty, in the units of the statistic T.
    distances : ndarray
        𝒟 of each candidate: the largest squared Hellinger distance H² to a candidate that is preferred to it in their
        test. Computed on first use.
    deficits : ndarray
        The deficit of each candidate in its penalized test against the selected one, on the log-likelihood scale.
    table : dict
        The columns "name", "dimension", "penalty", "distance", "to_winner", "deficit" and "note", with one row for
        each candidate.
    notes : tuple of str
        The assumptions, and the risk bound if one holds.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).normal(size=100)
    >>> selection = rf.select({"shifted": stats.norm(2), "standard": stats.norm()}, x)
    >>> selection.index, selection.selected, selection.table["name"]
    (1, 'standard', ['shifted', 'standard'])
    """

    def __init__(self, table: SelectionTable, best: Any) -> None:
        self._table, self._best = table, best

    @classmethod
    def from_table(cls, table: SelectionTable) -> Self:
        """Return the selection of a built-in or loaded fit, whose `best` is the selected label."""
        return cls(table, table.labels[table.selected_index])

    @property
    def best(self) -> Any:
        return self._best

    @property
    def index(self) -> int:
        return self._table.selected_index

    @property
    def selected(self) -> str:
        return self._table.labels[self.index]

    @property
    def notes(self) -> tuple[str, ...]:
        """The assumptions, and the risk bound if one holds."""
        return self._table.notes

    @property
    def penalty(self) -> float:
        """The penalty of the selected candidate, in the units of T."""
        return float(self._table.penalties[self.index])

    @property
    def distances(self) -> Floats:
        return self._table.distances.compute_all()

    @property
    def deficits(self) -> Floats:
        """Each candidate's deficit in its penalized test against the selected one, on the log-likelihood scale."""
        return self._table.deficits.copy()

    @property
    def table(self) -> dict[str, Any]:
        return self._build_columns(list(range(len(self._table.labels))), self.distances)

    def ranking(self) -> list[int]:
        """Return the candidates in order of rank.

        Returns
        -------
        list of int
            The index of the selected candidate, then those of the others in ascending order of deficit.

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> import rhofit as rf
        >>> x = np.random.default_rng(0).normal(size=100)
        >>> selection = rf.select({"shifted": stats.norm(2), "standard": stats.norm()}, x)
        >>> selection.ranking()
        [1, 0]
        """
        return [self.index, *(int(i) for i in np.argsort(self._table.deficits, kind="stable") if i != self.index)]

    def verdict(self) -> str:
        """Describe the selected candidate and up to two runners-up, with their deficits.

        Returns
        -------
        str
            One line, or two if there are runners-up.

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> import rhofit as rf
        >>> x = np.random.default_rng(0).normal(size=100)
        >>> selection = rf.select({"shifted": stats.norm(2), "standard": stats.norm()}, x)
        >>> selection.verdict().splitlines()[0]
        'Selected: standard, of 2 candidates.'
        """
        labels, deficits = self._table.labels, self._table.deficits
        runner_up_indices = [i for i in self.ranking()[1:] if self._table.distances_to_selected[i] > 0][:2]
        text = f"Selected: {self.selected}, of {len(labels):,} candidate{'s' if len(labels) > 1 else ''}."
        if runner_up_indices:
            runners_up = ", ".join(f"{labels[i]} ({deficits[i]:,.1f})" for i in runner_up_indices)
            text += f"\nNext, with their deficits on the log-likelihood scale: {runners_up}."
        return escape_control_characters(text, preserved_characters="\n")

    def leaders(self) -> dict[str, Any]:
        """Return the rows of `table` for the first 20 candidates in `ranking`.

        Returns
        -------
        dict of list
            The columns of `table`. "note" is omitted unless a candidate failed.

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> import rhofit as rf
        >>> x = np.random.default_rng(0).normal(size=100)
        >>> selection = rf.select({"shifted": stats.norm(2), "standard": stats.norm()}, x)
        >>> selection.leaders()["name"]
        ['standard', 'shifted']
        """
        table = self._build_table_subset(self.ranking()[:_MAX_LISTED_CANDIDATES])
        return {key: list(column) for key, column in table.items() if key != "note" or self._table.failures}

    def build_sections(self) -> list[Section]:
        return [
            TextSection(lambda: [self.verdict(), *self.notes]),
            FigureSection(self._draw_figure),
            TableSection("The table", self.leaders, self._format_table_lines),
        ]

    def encode_record(self) -> Record:
        return {
            "type": "selection",
            "labels": list(self._table.labels),
            "selected_index": self.index,
            "dimensions": encode_array(self._table.dimensions),
            "penalties": encode_array(self._table.penalties),
            "distances": encode_array(self.distances),
            "distances_to_selected": encode_array(self._table.distances_to_selected),
            "deficits": encode_array(self._table.deficits),
            "failures": encode_items(dict(self._table.failures)),
            "notes": list(self.notes),
        }

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        table = SelectionTable(
            labels=record.read_strings("labels"),
            dimensions=record.read_array("dimensions"),
            penalties=record.read_array("penalties"),
            distances=DeferredDistances(record.read_array("distances")),
            distances_to_selected=record.read_array("distances_to_selected"),
            deficits=record.read_array("deficits"),
            selected_index=record.read_integer("selected_index"),
            failures=record.read_items("failures"),
            notes=record.read_strings("notes"),
        )
        return cls.from_table(table)

    def _draw_figure(self, ax: Axes) -> None:
        """Draw the deficits of the leading candidates."""
        ranked_indices = [i for i in self.ranking() if i not in self._table.failures][:_MAX_PLOTTED_CANDIDATES]
        deficits = self._table.deficits[ranked_indices]
        y_coordinates = -np.arange(len(ranked_indices))
        ax.hlines(y_coordinates, 0, deficits, color=DATA_COLOR, linewidth=3)
        ax.scatter(
            deficits, y_coordinates, c=[ACCENT_COLOR] + [FIT_COLOR] * (len(ranked_indices) - 1), zorder=2, clip_on=False
        )
        names = [f"{_truncate_label(self._table.labels[i])} ({self._table.dimensions[i]:.3g})" for i in ranked_indices]
        ax.set_yticks(y_coordinates, [escape_mathtext(name) for name in names], fontsize=8)
        if deficits.max() > 30:
            ax.set_xscale("symlog", linthresh=10)
        set_axis_labels(ax, "deficit in log-likelihood", "candidate (dimension)")

    def _build_table_subset(self, rows: list[int]) -> dict[str, Any]:
        """Return the given `rows` of `table`, without testing all pairs of candidates."""
        return self._build_columns(rows, self._table.distances.compute_subset(rows))

    def _build_columns(self, rows: list[int], distances: Floats) -> dict[str, Any]:
        return {
            "name": [self._table.labels[i] for i in rows],
            "dimension": self._table.dimensions[rows],
            "penalty": self._table.penalties[rows],
            "distance": distances,
            "to_winner": self._table.distances_to_selected[rows],
            "deficit": self._table.deficits[rows],
            "note": [self._table.failures.get(i, "") for i in rows],
        }

    def _format_table_lines(self) -> list[str]:
        ranked_indices = self.ranking()
        displayed_indices = ranked_indices[:_MAX_LISTED_CANDIDATES] + [
            i for i in ranked_indices[_MAX_LISTED_CANDIDATES:] if i in self._table.failures
        ]
        table = self._build_table_subset(displayed_indices)
        names = {i: escape_control_characters(self._table.labels[i]) for i in displayed_indices}
        width = max(len("name"), *map(len, names.values()))
        columns = ["dimension", "penalty", "distance", "to_winner", "deficit"]
        lines = [f"  {'name':{width}}" + "".join(f"{column:>11}" for column in columns)]
        for row, i in enumerate(displayed_indices):
            cells = "".join(f"{table[column][row]:11.3g}" for column in columns)
            cells = f"  {escape_control_characters(self._table.failures[i])}" if i in self._table.failures else cells
            lines.append(f"{'*' if i == self.index else ' '} {names[i]:{width}}{cells}")
        if len(ranked_indices) > len(displayed_indices):
            lines.append(f"  and {len(ranked_indices) - len(displayed_indices):,} more")
        return lines


def _truncate_label(label: str) -> str:
    return f"{label[:_MAX_PLOTTED_LABEL_LENGTH]}…" if len(label) > _MAX_PLOTTED_LABEL_LENGTH else label
