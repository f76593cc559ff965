"""Array type aliases, and elementary operations on cell edges and counts."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
ArrayFunction = Callable[[Floats], Floats]


def compute_midpoints(edges: Floats) -> Floats:
    """Return the midpoints of adjacent `edges`. Halving before the addition avoids overflow."""
    return 0.5 * edges[:-1] + 0.5 * edges[1:]


def compute_cumulative_sums(values: Floats) -> Floats:
    """Return the prefix sums `totals`, so that `values[start:stop].sum()` is `totals[stop] - totals[start]`."""
    totals = np.zeros(len(values) + 1)
    np.cumsum(values, out=totals[1:])
    return totals
