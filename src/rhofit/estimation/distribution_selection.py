"""Selection among SciPy distributions fitted to one column, for the command `rhofit select`."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from rhofit.data.column import Column
from rhofit.data.rows import Rows
from rhofit.estimation.user_selection import select_user_candidate
from rhofit.families.scipy_interface import is_discrete, is_unfitted, suppress_warnings
from rhofit.frameworks.candidate_list import CandidateList
from rhofit.frameworks.sample import Sample
from rhofit.models.univariate.scipy_distributions import (
    DEFAULT_CONTINUOUS_DISTRIBUTIONS,
    DEFAULT_DISCRETE_DISTRIBUTIONS,
)
from rhofit.selection.penalties import DEFAULT_PENALTY
from rhofit.selection.select import SelectionRecord
from rhofit.utils.arrays import Floats


@dataclass(frozen=True)
class DistributionFit:
    """The output of `select_distribution`."""

    column: Column
    selection: SelectionRecord[Any]  # its selected fit is a frozen SciPy distribution
    parameters: dict[str, float]  # of that distribution

    def evaluate_density(self, x: Floats) -> Floats:
        """Return the density at `x` or, for a discrete distribution, the mass at the nearest integer. Poles give 0."""
        distribution = self.selection.selected.fit
        if is_discrete(distribution):
            densities = suppress_warnings(distribution.pmf)(np.round(x))
        else:
            densities = suppress_warnings(distribution.pdf)(x)
        return np.nan_to_num(densities, posinf=0)


def validate_distribution_names(names: Sequence[str]) -> None:
    """Raise `ValueError`, with suggestions, if one of `names` is not a distribution of `scipy.stats`."""
    valid_names = [name for name in dir(stats) if is_unfitted(getattr(stats, name))]
    for name in names:
        if name not in valid_names:
            matches = difflib.get_close_matches(name, valid_names, n=3, cutoff=0.5) or DEFAULT_CONTINUOUS_DISTRIBUTIONS
            raise ValueError(f"scipy.stats has no distribution {name!r}; try {', '.join(matches)}")


def select_distribution(x: Any, names: Sequence[str] | None) -> DistributionFit:
    """Fit the SciPy distributions in `names`, or a default list, to `x`, and select one."""
    rows = Rows.from_input(x)
    has_counts = rows.values.dtype.kind not in "Mm" and not np.any(rows.values % 1) and np.median(rows.values) >= 0
    if not names:
        names = [*DEFAULT_CONTINUOUS_DISTRIBUTIONS, *(DEFAULT_DISCRETE_DISTRIBUTIONS if has_counts else ())]
    candidate_list = CandidateList.from_input({name: getattr(stats, name) for name in names})
    record = select_user_candidate(candidate_list, Sample(x), DEFAULT_PENALTY)
    distribution = record.selected.fit
    shape_names = (distribution.dist.shapes or "").replace(",", " ").split()
    parameters = dict(zip(shape_names, distribution.args, strict=False)) | distribution.kwds
    return DistributionFit(Column.from_rows(rows), record, {name: float(value) for name, value in parameters.items()})
