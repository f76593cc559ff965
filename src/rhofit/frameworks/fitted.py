"""The interfaces of rhofit results, which belong to a higher layer, for their use as candidates."""

from abc import abstractmethod
from typing import Any, Protocol, TypeIs

from rhofit.utils.protocols import has_protocol_members


class SelectionOutcome(Protocol):
    @property
    def selected(self) -> str:
        """The label of the selected candidate."""


class SelectedResult(Protocol):
    """A fit or an aggregate."""

    selection: Any  # a `SelectionOutcome`


class FittedResult(SelectedResult, Protocol):
    dimension: float


class FittedDistribution(FittedResult, Protocol):
    """A univariate fit, with its atoms and quadrature knots in the units of the data."""

    periodic: bool

    @property
    @abstractmethod
    def atoms(self) -> dict[Any, float]: ...

    @abstractmethod
    def logpdf(self, x: Any) -> Any: ...

    @abstractmethod
    def cdf(self, x: Any) -> Any: ...

    @abstractmethod
    def _get_quadrature_knots(self) -> Any: ...


def is_selected_result(candidate: object) -> TypeIs[SelectedResult]:
    """Check the type of `selection` too, because scikit-learn's `Lasso` has a parameter of that name."""
    return has_protocol_members(candidate, SelectedResult) and has_protocol_members(
        candidate.selection, SelectionOutcome
    )


def get_fitted_dimension(candidate: object) -> float:
    """Return the effective number of parameters of a rhofit fit, and 0 for any other candidate."""
    return (
        candidate.dimension if is_selected_result(candidate) and has_protocol_members(candidate, FittedResult) else 0.0
    )
