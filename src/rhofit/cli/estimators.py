"""The estimator of each fitting command, and its requirements on the input file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import rhofit
lazy from rhofit.estimation.distribution_selection import validate_distribution_names
lazy from rhofit.results.selected_distribution import fit_best_distribution


@dataclass(frozen=True)
class Estimator:
    """The description of a fitting command."""

    load_function: Callable[[], Callable[..., Any]]  # imports the estimator, which is slow, when the command runs
    can_stream: bool = False  # it accepts a column that is read in chunks
    has_predictors: bool = False  # it takes a table `X`, which by default contains all the other columns
    validate_options: Callable[[dict[str, Any]], None] | None = None  # runs before the file is read


DENSITY = Estimator(lambda: rhofit.density, can_stream=True)
HISTOGRAM = Estimator(lambda: rhofit.histogram, can_stream=True)
INTENSITY = Estimator(lambda: rhofit.intensity, can_stream=True)
SMOOTH = Estimator(lambda: rhofit.smooth)
REGRESS = Estimator(lambda: rhofit.regress, has_predictors=True)
SELECT = Estimator(
    lambda: fit_best_distribution, validate_options=lambda options: validate_distribution_names(options["laws"] or ())
)
