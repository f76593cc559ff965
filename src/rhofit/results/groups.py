"""The result of `rf.by`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, Self

import numpy as np
lazy from matplotlib.axes import Axes

from rhofit.reporting.overlays import draw_groups
from rhofit.reporting.sections import (
    ExportSection,
    FigureSection,
    Reportable,
    Section,
    TableSection,
    TextSection,
    filter_sections,
)
from rhofit.results.aggregate import Aggregate
from rhofit.results.fit import Fit
from rhofit.results.result import Result
from rhofit.results.selection import Selection
from rhofit.serialization.records import Record, RecordReader, encode_items
from rhofit.utils.progress import track_stage
from rhofit.utils.protocols import has_protocol_members
from rhofit.utils.text import escape_control_characters, format_count

_MAX_FULL_SUMMARIES = 6
_MAX_LISTED_GROUPS = 20


class _Summarizable(Protocol):
    """The task may return any object, such as the fit of another library."""

    def summary(self) -> object: ...


@dataclass(frozen=True, eq=False, repr=False)
class Groups(Result, Mapping[Any, Any]):
    """The result of `rf.by`: a read-only mapping from each group key to its fit, in ascending order of the keys.

    Attributes
    ----------
    name : str
        The name of the grouping column.
    failures : dict
        The error message of each group whose fit failed. Those groups are not in the mapping.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 5], 100))
    >>> fits = rf.by(np.repeat(["a", "b"], 100), rf.density, x, models="laws")
    >>> list(fits), fits["b"].n, fits.failures
    (['a', 'b'], 100, {})
    """

    name: str
    fits: dict[Any, Any]
    failures: dict[Any, str]

    def __getitem__(self, group: Any) -> Any:
        return self.fits[group]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def to_dict(self) -> dict[str, Any]:
        """Return the main results of each group, as the command's `--json` option prints them.

        Returns
        -------
        dict
            Maps each group key, as a string, to the `to_dict()` of its fit, or to `{"error": message}` if it failed.

        Raises
        ------
        AttributeError
            If the fits have no `to_dict` method.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> x = np.random.default_rng(0).normal(np.repeat([0, 5], 100))
        >>> fits = rf.by(np.repeat(["a", "b"], 100), rf.density, x, models="laws")
        >>> fits.to_dict()["a"]["n"]
        100
        """
        failures = {str(key): {"error": message} for key, message in self.failures.items()}
        return {str(key): fit.to_dict() for key, fit in self.items()} | failures

    def to_table(self) -> dict[str, Any]:
        """Return the concatenated tables of the groups, as the command's `--export` option writes them.

        Returns
        -------
        dict
            The column "group", followed by the columns of each fit's `to_table()`.

        Raises
        ------
        AttributeError
            If the fits have no `to_table` method.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> x = np.random.default_rng(0).normal(np.repeat([0, 5], 100))
        >>> fits = rf.by(np.repeat(["a", "b"], 100), rf.density, x, models="laws")
        >>> list(fits.to_table())
        ['group', 'x', 'y', 'low', 'high']
        """
        with track_stage("Computing the tables", len(self)) as advance_progress:
            tables = []
            for fit in self.values():
                tables.append(fit.to_table())
                advance_progress(1)
        keys = [str(key) for key, table in zip(self, tables, strict=True) for _ in next(iter(table.values()))]
        return {"group": keys} | {column: np.concatenate([table[column] for table in tables]) for column in tables[0]}

    def build_sections(self) -> list[Section]:
        sections: list[Section] = [
            TextSection(self._describe_groups),
            FigureSection(self._draw_figure),
            TableSection("The groups", self._build_overview),
        ]
        first_member = next(iter(self.values()), None)
        if isinstance(first_member, Reportable) and filter_sections(first_member.build_sections(), ExportSection):
            sections.append(ExportSection(self.to_dict, self.to_table))
        return sections

    def encode_record(self) -> Record:
        members, failures = encode_items(self.fits), encode_items(self.failures)
        return {"type": "groups", "name": self.name, "members": members, "failures": failures}

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        members, failures = record.read_items("members"), record.read_items("failures")
        return cls(name=record.read_string("name"), fits=members, failures=failures)

    def _describe_groups(self) -> list[str]:
        """Return the summary of each group if there are few, and otherwise one line for each of the first groups."""
        lines = [f"{format_count(len(self), 'group')} by {escape_control_characters(self.name)}."]
        if len(self) <= _MAX_FULL_SUMMARIES:
            for key, member in self.items():
                summary = member.summary() if has_protocol_members(member, _Summarizable) else repr(member)
                lines += ["", escape_control_characters(f"{self.name} = {key}"), f"{summary}"]
        else:
            rows = zip(*self._build_overview().values(), strict=True)
            lines += [
                escape_control_characters(f"  {key}: {row_count} rows, {label}") for key, row_count, label in rows
            ]
            if len(self) > _MAX_LISTED_GROUPS:
                lines.append(f"  and {len(self) - _MAX_LISTED_GROUPS:,} more")
        failures = islice(self.failures.items(), _MAX_LISTED_GROUPS)
        lines += [escape_control_characters(f"Not fitted: {key}: {message}") for key, message in failures]
        if len(self.failures) > _MAX_LISTED_GROUPS:
            lines.append(f"and {len(self.failures) - _MAX_LISTED_GROUPS:,} more")
        return lines

    def _build_overview(self) -> dict[str, list[Any]]:
        members = dict(islice(self.items(), _MAX_LISTED_GROUPS))
        return {
            "group": list(members),
            "n": [member.n if isinstance(member, Fit) else "?" for member in members.values()],
            "selected": list(map(_get_selected_label, members.values())),
        }

    def _draw_figure(self, ax: Axes) -> None:
        overlays = [member.build_overlay() if isinstance(member, Fit) else None for member in self.values()]
        draw_groups(ax, self.name, list(self), overlays, list(map(_get_selected_label, self.values())))


def _get_selected_label(member: object) -> str:
    """Return the label of the candidate that `member` selected or, for any other value, the name of its type."""
    match member:
        case Fit() | Aggregate():
            return member.selection.selected
        case Selection():
            return member.selected
    return type(member).__name__
