"""`rf.project`: penalized projection estimators of a density."""

from typing import Any

import numpy as np

from rhofit.data.column import Column
from rhofit.data.rows import Rows
from rhofit.data.validation import NanPolicy, validate_choice
from rhofit.estimation.density import DensityFit
from rhofit.estimation.projection import build_projection_sample, parse_sieve, select_projection
from rhofit.models.univariate import sieves
from rhofit.models.univariate.sieves import PENALTY_RULES
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.results.projection import ProjectedDensity, build_projected_density


def project(
    x: Any,
    *,
    sieve: str = "polynomial",
    rule: str = "random",
    support: Any = None,
    degree: int | None = None,
    wavelet: str | None = None,
    constant: float | None = None,
    weights: Any = None,
    nan_policy: NanPolicy = "raise",
) -> ProjectedDensity:
    """Estimate a density by penalized projection (Birgé and Massart 1997), corrected to be nonnegative with mass 1.

    Parameters
    ----------
    x : array_like
        One column of numbers, dates or durations.
    sieve : {"histogram", "irregular", "polynomial", "trigonometric", "haar", "wavelet"}, default "polynomial"
        The family of linear spaces.
    rule : {"dimension", "random", "cv", "threshold", "besov", "slope"}, default "random"
        The penalty that selects among the spaces.
    support : (low, high), optional
        The interval that the basis spans. An infinite bound is replaced by the most extreme value that is not an
        outlier.
    degree : int, optional
        For `sieve="polynomial"`, the degree of the piecewise polynomials, from 0 to 20. By default, degrees up to 3
        compete.
    wavelet : str, optional
        For `sieve="wavelet"`, the name of an orthogonal wavelet in PyWavelets. The default is "sym4".
    constant : float, optional
        A nonnegative replacement for the constant K in the penalty of `rule`.
    weights : array_like, optional
        Sampling weights, one for each row. The result does not depend on their scale.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.

    Returns
    -------
    ProjectedDensity
        The density, with the `coefficients` of the projection.

    Raises
    ------
    ValueError
        If `x` or an option is invalid, or if `degree` or `wavelet` is passed with another `sieve`.
    TypeError
        If `x` does not hold real numbers, dates or durations.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).beta(2, 2, 500)
    >>> fit = rf.project(x, sieve="polynomial", degree=2, support=(0, 1))
    >>> print(f"{fit.pdf(0.5):.1f}")
    1.5
    """
    parsed_sieve = parse_sieve(sieve, degree, wavelet)
    validate_choice(rule, PENALTY_RULES, "rule")
    if constant is not None and not 0 <= constant < np.inf:
        raise ValueError(f"constant must be a finite nonnegative number; found {constant}")
    sample = BinnedSample.from_interval(
        Column.from_rows(Rows.from_input(x, weights, nan_policy=nan_policy), support), skip_screening=False
    )
    cells = sample.cells
    assert cells is not None
    projections, penalties = sieves.penalize_projections(parsed_sieve, build_projection_sample(sample), rule, constant)
    selection = select_projection(projections, penalties, cells.total_count)
    selected_projection = selection.selected.fit
    density_fit = DensityFit(sample, selection.table, sieves.build_projection_candidate(cells, selected_projection))
    return build_projected_density(density_fit, selected_projection)
