"""The bin edges of a histogram, from the selected density."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhofit.estimation.density import DensityFit
from rhofit.models.univariate import bins
from rhofit.utils.arrays import Floats


def select_bin_edges(density_fit: DensityFit, is_regular: bool) -> NDArray[Any]:
    """Return at least 2 distinct bin edges that cover the column, with the dtype of the input values."""
    sample = density_fit.sample
    edges = sample.column.axis.decode_numbers(bins.extend_edges(_select_encoded_edges(density_fit, is_regular), sample))
    edges = np.unique(edges)  # conversion to the input dtype may merge edges
    if len(edges) == 1:
        edges = np.append(edges, edges[0] + 1 if edges.dtype.kind != "f" else np.nextafter(edges[0], np.inf))
    return edges


def _select_encoded_edges(density_fit: DensityFit, is_regular: bool) -> Floats:
    sample, cells, candidate = density_fit.sample, density_fit.sample.cells, density_fit.candidate
    if cells is None or candidate is None:
        return bins.select_atom_edges(sample, is_regular)
    target = bins.TargetDensity(sample, cells, density_fit.build_curve())
    if is_regular:
        return bins.select_regular_edges(target)
    if candidate.fit.bin_edges is None:
        edges = bins.select_irregular_edges(target)
    else:
        edges = target.snap_edges(cells.origin + cells.scale * candidate.fit.bin_edges)
    return bins.add_atom_bins(edges, sample)
