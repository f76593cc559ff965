"""Graded meshes: cell widths follow target values and change at a bounded rate, across gaps of any length."""

import numpy as np

from rhofit.utils.arrays import Floats
from rhofit.utils.compiled import compile_kernel

MAX_CELL_COUNT = 4000
_COARSENING_FACTOR = 1.5


def build_graded_mesh(points: Floats, target_widths: Floats, growth: float) -> Floats:
    """Return cell edges from the first to the last of the increasing `points`.

    The width of a cell at x is the minimum over i of target_widths[i] + growth × |x − points[i]|.
    `target_widths` and `growth` are both increased until there are at most `MAX_CELL_COUNT` cells.
    """
    edges = np.empty(MAX_CELL_COUNT + 1)
    target_widths = np.maximum(target_widths, 16 * np.spacing(np.abs(points)))
    while not (edge_count := _fill_edges(points, target_widths.copy(), growth, edges)):
        target_widths, growth = _COARSENING_FACTOR * target_widths, _COARSENING_FACTOR * growth
    return edges[:edge_count].copy()


@compile_kernel
def _fill_edges(points: Floats, widths: Floats, growth: float, edges: Floats) -> int:
    """Write the mesh to `edges` and return the edge count, or 0 if `edges` is too short. `widths` is overwritten."""
    last_index = len(points) - 1
    for i in range(last_index):
        widths[i + 1] = min(widths[i + 1], widths[i] + growth * (points[i + 1] - points[i]))
    for i in range(last_index, 0, -1):
        widths[i - 1] = min(widths[i - 1], widths[i] + growth * (points[i] - points[i - 1]))
    x, i = points[0], 0
    for edge_index in range(len(edges) - 1):
        edges[edge_index] = x
        while i + 1 < last_index and points[i + 1] <= x:
            i += 1
        width_from_left = widths[i] + growth * (x - points[i])
        width_from_right = (widths[i + 1] + growth * (points[i + 1] - x)) / (1 + growth)
        width = min(width_from_left, width_from_right)
        if x + 1.5 * width >= points[last_index]:
            edges[edge_index + 1] = points[last_index]
            return edge_index + 2
        x += width
    return 0
