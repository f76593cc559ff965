"""`rf.load`: reading a saved result."""

import os
from typing import Any

from rhofit.results.result import Result
from rhofit.serialization.document import read_document
from rhofit.serialization.records import Record, RecordReader

# Only the modules of the result types in the file are imported.
lazy from rhofit.results.density import Density
lazy from rhofit.results.groups import Groups
lazy from rhofit.results.histogram import Histogram
lazy from rhofit.results.intensity import Intensity
lazy from rhofit.results.joint_density import JointDensity
lazy from rhofit.results.mean_curve import MeanCurve
lazy from rhofit.results.plane_intensity import PlaneIntensity
lazy from rhofit.results.projection import ProjectedDensity
lazy from rhofit.results.regression import Regression
lazy from rhofit.results.selected_distribution import SelectedDistribution
lazy from rhofit.results.selection import Selection


def load(path: str | os.PathLike[str]) -> Any:
    """Load a result that `save` wrote, in this release or an earlier one. No code from the file is executed.

    Parameters
    ----------
    path : str or path
        The JSON file.

    Returns
    -------
    object
        A result of the type that was saved. Its `selection.best` is the label of the selected candidate.

    Raises
    ------
    ValueError
        If the file is not a saved fit, is damaged, exceeds a limit or has a newer format version.
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> import tempfile
    >>> import rhofit as rf
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     rf.histogram([1.0, 2.0, 4.0]).save(f"{directory}/fit.json")
    ...     rf.load(f"{directory}/fit.json").n
    3
    """
    return read_document(path, _decode_and_validate)


def _decode_and_validate(record: Record) -> Result:
    result = _decode_result(RecordReader(record, _decode_result))
    result.summary()  # raises if the components are inconsistent with each other
    return result


def _decode_result(record: RecordReader) -> Result:
    return _get_result_class(record.read_string("type")).decode_record(record)


def _get_result_class(tag: str) -> type[Result]:
    match tag:
        case "best_distribution":
            return SelectedDistribution
        case "density":
            return Density
        case "groups":
            return Groups
        case "histogram":
            return Histogram
        case "intensity":
            return Intensity
        case "joint_density":
            return JointDensity
        case "mean_curve":
            return MeanCurve
        case "plane_intensity":
            return PlaneIntensity
        case "projected_density":
            return ProjectedDensity
        case "regression":
            return Regression
        case "selection":
            return Selection
    raise ValueError(f"unknown result type {tag!r}")
