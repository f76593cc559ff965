"""The user's candidates with their labels, and the arguments that hold one number for each of them."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rhofit.data.validation import NanPolicy, validate_choice
from rhofit.families.scipy_interface import DistributionGenerator, HasIcdf, is_frozen
from rhofit.frameworks.base import Framework
from rhofit.frameworks.fitted import is_selected_result
from rhofit.frameworks.interfaces import GaussianKde, NamedCallable, ParameterizedEstimator
from rhofit.frameworks.sample import Sample
from rhofit.selection.lattice import Lattice
from rhofit.selection.nets import Points
from rhofit.selection.penalties import ExplicitPenalty, PenaltyRule, parse_penalty_rule
from rhofit.utils import limits
from rhofit.utils.arrays import Floats
from rhofit.utils.errors import CandidateError, InputError
from rhofit.utils.protocols import has_protocol_members


@dataclass
class CandidateList:
    """Candidates, fitters or nets, with their display labels and their keys (indices, for a list) in the input."""

    items: list[Any]
    labels: list[str]
    keys: list[Any]

    @classmethod
    def from_input(cls, candidates: Any, argument: str = "candidates") -> CandidateList:
        """Read an iterable or a mapping by label. `argument` is its name in error messages."""
        if isinstance(candidates, str) or not isinstance(candidates, Iterable):
            raise TypeError(f"{argument} must be a list or a dict by name; found {type(candidates).__name__}")
        values = candidates.values() if isinstance(candidates, Mapping) else candidates
        items = list(itertools.islice(values, limits.LIMITS["candidates"] + 1))  # a generator may be infinite
        limits.validate_limit("candidates", len(values) if isinstance(values, Sized) else len(items))
        if not items:
            raise ValueError(f"{argument} is empty; it needs at least one item")
        if isinstance(candidates, Mapping):
            return cls(items, [str(key) for key in candidates], list(candidates))
        labels = [_format_default_label(item, index) for index, item in enumerate(items)]
        if len(set(labels)) < len(labels):
            labels = [f"{label} [{index}]" for index, label in enumerate(labels)]
        return cls(items, labels, list(range(len(items))))

    def parse_numbers(self, values: Any, argument: str) -> Floats | None:
        """Return one nonnegative number for each candidate, from a list, a dict by key or a scalar. None gives None."""
        if values is None:
            return None
        if isinstance(values, Mapping):
            if set(values) != set(self.keys):
                raise ValueError(f"{argument} must have the same keys as the candidates; found {list(values)}")
            values = [values[key] for key in self.keys]
        numbers = np.array(values, dtype=float)
        if numbers.ndim and numbers.shape != (len(self.items),):
            raise ValueError(f"{argument} has {numbers.size} entries for {len(self.items)} candidates; they must match")
        if not np.all((numbers >= 0) & np.isfinite(numbers)):
            raise ValueError(f"{argument} must be finite and nonnegative; found {values!r}")
        return numbers * np.ones(len(self.items))

    @contextmanager
    def label_candidate_errors(self, indices: Sequence[int] | None = None) -> Iterator[None]:
        """Re-raise a `CandidateError` with the candidate's label. Its index refers to `indices`, if they are given."""
        try:
            yield
        except CandidateError as error:
            index = error.index if indices is None else indices[error.index]
            raise InputError(t"the candidate {self.labels[index]!r} {error.cause}") from None

    def parse_penalty_rule(self, penalty: Any) -> PenaltyRule:
        """Return the rule that `penalty=` names, which may also be one penalty for each candidate."""
        if isinstance(penalty, Mapping) or np.ndim(penalty):
            penalties = self.parse_numbers(penalty, "penalty")
            assert penalties is not None
            return ExplicitPenalty(penalties)
        return parse_penalty_rule(penalty)


def convert_to_framework(data: Any, nan_policy: NanPolicy) -> Framework:
    """Return `data` if it is a framework, and otherwise a `Sample` of it."""
    validate_choice(nan_policy, ("raise", "omit"), "nan_policy")
    return data if isinstance(data, Framework) else Sample(data, nan_policy=nan_policy)


def _format_default_label(item: Any, index: int) -> str:
    if isinstance(item, Lattice | Points):
        return f"net {index}"
    if is_selected_result(item):
        return str(item.selection.selected)
    if is_frozen(item):
        parameters = [*((None, value) for value in item.args), *item.kwds.items()]
        texts = [(f"{key}=" if key else "") + ("…" if np.ndim(value) else f"{value:.4g}") for key, value in parameters]
        return f"{item.dist.name}({', '.join(texts)})"
    if has_protocol_members(item, DistributionGenerator):
        return str(item.name)
    if has_protocol_members(item, ParameterizedEstimator) or has_protocol_members(item, HasIcdf):
        return " ".join(str(item).split())
    if has_protocol_members(item, GaussianKde):
        return f"gaussian_kde({item.factor:.3g})"
    function: object = item.func if isinstance(item, functools.partial) else item
    if has_protocol_members(function, NamedCallable) and function.__name__ != "<lambda>":
        return function.__name__
    return f"candidate {index}"
