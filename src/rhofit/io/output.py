"""Validation of the command's output paths, and atomic writing of plots and tables."""

import csv
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from pathlib import Path
from typing import Any

import numpy as np

from rhofit.reporting.style import build_figure
from rhofit.utils.atomic_write import replace_atomically

_SUFFIXES_BY_OPTION = {"--plot": (".png", ".svg", ".pdf"), "--export": (".csv", ".tsv"), "--save": ()}
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def validate_output_paths(paths_by_option: Mapping[str, Path | None], input_paths: Sequence[str]) -> None:
    """Raise ValueError if an output would overwrite an input or another output, or has a wrong suffix or directory.

    It is called before the input is read.
    """
    descriptions_by_path = {Path(path).resolve(): "the input file" for path in input_paths if path != "-"}
    for option, path in paths_by_option.items():
        if path is None:
            continue
        for used_path, description in descriptions_by_path.items():
            if used_path == path.resolve() or (used_path.exists() and path.exists() and path.samefile(used_path)):
                raise ValueError(f"{option} would replace {description}, {path}; pass a different path")
        if (suffixes := _SUFFIXES_BY_OPTION[option]) and path.suffix.lower() not in suffixes:
            raise ValueError(f"{option} must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}; found {path.name!r}")
        if not path.resolve().parent.is_dir() or path.is_dir():
            raise ValueError(f"{option} must name a file in a directory that exists; found {path}")
        descriptions_by_path[path.resolve()] = f"the output of {option}"


def write_plot(draw_plot: Callable[[Any], Any], path: Path) -> None:
    figure = build_figure(draw_plot)
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path)


def write_table(columns: Mapping[str, Any], path: Path) -> None:
    """Write `columns` with a header row, separated by tabs if `path` ends in .tsv and otherwise by commas."""
    with replace_atomically(path) as temporary_path, temporary_path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(columns)
        writer.writerows([_format_cell(cell) for cell in row] for row in zip(*columns.values(), strict=True))


def _format_cell(value: Any) -> Any:
    """Return `value` for a CSV file: durations in days, dates in ISO 8601, and NaN as an empty cell."""
    if isinstance(value, str):  # an apostrophe prevents a spreadsheet from evaluating the text as a formula
        return "'" + value if value.lstrip().startswith(_FORMULA_PREFIXES) else value
    if isinstance(value, np.timedelta64):
        return value / np.timedelta64(1, "D")
    if value != value:
        return ""
    return value.isoformat() if isinstance(value, date | time) else str(value)
