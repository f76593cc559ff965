"""The pipeline of `rf.density` for several columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rhofit.data.axis import Axis
from rhofit.data.column import Column
from rhofit.data.rows import Rows
from rhofit.data.validation import Bounds, parse_box
from rhofit.estimation.density import DensityFit, fit_density
from rhofit.models.multivariate.flows import FlowMixture
from rhofit.models.multivariate.search import JOINT_MODELS, JointSearch, MarginalFit
from rhofit.models.names import parse_model_names
from rhofit.preprocessing.multivariate_sample import MultivariateSample, build_multivariate_sample
from rhofit.selection.penalties import DEFAULT_PENALTY, BuiltInPenaltyRule
from rhofit.selection.table import SelectionTable
from rhofit.selection.theory import Theory
from rhofit.utils import limits
from rhofit.utils.arrays import Floats, Indices, Mask
from rhofit.utils.seed import SEED

_SUPPORT_MASS_DRAW_COUNT = 2**16  # Monte Carlo draws that estimate the probability of a bounded support


@dataclass(frozen=True)
class JointFit:
    """The output of `fit_joint_density`."""

    column_names: tuple[str, ...]
    row_count: int
    sample: MultivariateSample  # the rows without the outliers, with ties jittered
    outlier_indices: Indices
    marginal_fits: tuple[DensityFit, ...]
    selection_table: SelectionTable
    mixture: FlowMixture
    dimension: float
    support: Floats  # one row (low, high) for each column
    support_mass: float  # the probability of `support` under `mixture`


def fit_joint_density(
    rows: Rows, support: Any, models: str | Sequence[str] | None, penalty_rule: BuiltInPenaltyRule
) -> JointFit:
    """Fit the marginal density of each column of `rows`, then select a mixture of flows for their joint density."""
    _validate_table(rows)
    column_names = rows.names or tuple(f"x{j}" for j in range(rows.values.shape[1]))
    if isinstance(penalty_rule, Theory):
        raise ValueError("the theorems do not cover multivariate models; use penalty='calibrated'")
    model_names = parse_model_names(models, JOINT_MODELS, JOINT_MODELS, {})
    box = parse_box(support, Axis(), len(column_names))
    values = rows.values.astype(float, copy=False)
    columns = [
        Column.from_rows(replace(rows, values=values[:, j], names=(name,)), box[j])
        for j, name in enumerate(column_names)
    ]
    column_fits = [fit_density(column, None, penalty_rule) for column in columns]
    sample, outlier_indices = build_multivariate_sample([fit.sample for fit in column_fits], column_names)
    # A column with atoms is refitted to its values in `sample`, in which ties are jittered.
    marginals = [
        _fit_marginal(coordinates, sample.weights, tuple(bounds), is_parametric=False)
        if len(fit.sample.screening.atoms)
        else _build_marginal(fit)
        for fit, coordinates, bounds in zip(column_fits, sample.points, box, strict=True)
    ]
    search = JointSearch(sample, box, marginals, _fit_marginal)
    record = search.select_density(model_names, penalty_rule)
    mixture = search.refit_on_all_rows(record.selected.fit.density)
    support_mass = 1.0
    if np.isfinite(box).any():
        draws = mixture.draw_sample(_SUPPORT_MASS_DRAW_COUNT, np.random.default_rng(SEED)).T
        support_mass = float(is_within_box(draws, box).mean())
    return JointFit(
        column_names=column_names,
        row_count=rows.row_count,
        sample=sample,
        outlier_indices=outlier_indices,
        marginal_fits=tuple(column_fits),
        selection_table=record.table,
        mixture=mixture,
        dimension=record.selected.dimension,
        support=box,
        support_mass=support_mass,
    )


def is_within_box(points: Floats, box: Floats) -> Mask:
    """Return whether each row of `points` is finite and within the bounds (low, high) in the rows of `box`."""
    return np.all((points >= box[:, 0]) & (points <= box[:, 1]) & np.isfinite(points), axis=1)


def _validate_table(rows: Rows) -> None:
    if rows.values.ndim > 2:
        raise ValueError(f"x must have shape (n,) or (n, d); found {rows.values.shape}")
    row_count, column_count = rows.values.shape
    remedy = "transpose x if its rows are the variables" if row_count < column_count else "pass fewer columns"
    limits.validate_limit("columns of a joint density", column_count, remedy)
    if rows.values.dtype.kind in "Mm":
        raise TypeError(f"multivariate x must hold numbers; found {rows.values.dtype}, so convert dates to days first")


def _fit_marginal(values: Floats, weights: Floats, support: Bounds, is_parametric: bool) -> MarginalFit:
    """Fit a univariate density, among single parametric distributions only if `is_parametric`."""
    column = Column.from_rows(Rows(values, None if np.all(weights == 1) else weights), support)
    return _build_marginal(fit_density(column, "laws" if is_parametric else None, DEFAULT_PENALTY))


def _build_marginal(density_fit: DensityFit) -> MarginalFit:
    """Convert `density_fit`, with an anchor at each hard boundary, and at 0 if `Cells.zero` is set."""
    cells, candidate = density_fit.sample.cells, density_fit.candidate
    if cells is None or candidate is None:
        raise ValueError("one column of x is a function of the others, so there is no joint density; drop it")
    locations = [
        boundary.location
        for boundary, is_hard in zip((cells.lower, cells.upper), candidate.fit.has_hard_boundary, strict=True)
        if is_hard
    ]
    if cells.zero_coordinate is not None:
        locations.append(0.0)
    anchors = tuple(cells.origin + cells.scale * location for location in dict.fromkeys(locations))
    return MarginalFit(density_fit.build_curve(), candidate.dimension, anchors, candidate.fit.is_parametric)
