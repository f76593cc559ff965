"""The sections in which a result describes itself.

A section holds functions, not their values, so a renderer computes only the sections that it shows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

lazy from matplotlib.axes import Axes

# A dataclass evaluates the annotations of its fields, which would import Matplotlib; an alias is evaluated lazily.
type DrawFunction = Callable[[Axes], None]


@dataclass(frozen=True)
class TextSection:
    """Lines of text, in which control characters from the caller's data are already escaped."""

    build_lines: Callable[[], list[str]]


@dataclass(frozen=True)
class TableSection:
    """A table short enough to be read. A text summary shows it only if it has `format_lines`."""

    caption: str
    build_columns: Callable[[], Mapping[str, Sequence[Any]]]
    format_lines: Callable[[], list[str]] | None = None


@dataclass(frozen=True)
class FigureSection:
    """A figure that `draw` adds to Matplotlib axes."""

    draw: DrawFunction


@dataclass(frozen=True)
class TerminalChartSection:
    """A chart of block characters. The argument of `format_chart` is the width in terminal columns."""

    format_chart: Callable[[int], str]


@dataclass(frozen=True)
class ExportSection:
    """The machine-readable contents that `--json` prints and `--export` writes."""

    build_json_object: Callable[[], dict[str, Any]]
    build_columns: Callable[[], dict[str, Any]]


type Section = TextSection | TableSection | FigureSection | TerminalChartSection | ExportSection


class Reportable(ABC):
    """An object that describes itself in sections."""

    @abstractmethod
    def build_sections(self) -> list[Section]:
        """Return the sections in reading order, without computing their contents."""


def filter_sections[T: Section](sections: Iterable[Section], section_type: type[T]) -> list[T]:
    return [section for section in sections if isinstance(section, section_type)]
