"""The counts and axis types that the Unified Histogram Interface (UHI) requires."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rhofit.utils.arrays import Floats


class Counts(np.ndarray[Any, Any]):
    """An array that is also callable, because UHI requires `counts` to be a method. Operations return an ndarray."""

    def __call__(self) -> Any:
        return np.asarray(self)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __getitem__(self, index: Any) -> Any:
        return self()[index]

    def __repr__(self) -> str:
        return repr(self())


class AxisTraits(NamedTuple):
    circular: bool = False
    discrete: bool = False


@dataclass(frozen=True, eq=False)
class BinAxis:
    """A sequence of bins (low, high) that implements UHI's `PlottableAxis`."""

    edges: Floats
    label: str
    traits = AxisTraits()

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> tuple[float, float]:
        return float(self.edges[:-1][index]), float(self.edges[1:][index])

    def __iter__(self) -> Iterator[tuple[float, float]]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BinAxis) and np.array_equal(self.edges, other.edges)
