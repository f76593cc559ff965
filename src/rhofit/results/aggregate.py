"""The result of `rf.aggregate`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rhofit.reporting.sections import Reportable, Section, TextSection
from rhofit.reporting.text import render_text
from rhofit.results.selection import Selection
from rhofit.utils.arrays import Floats
from rhofit.utils.text import Text, escape_control_characters


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate(Reportable):
    """The convex combination of candidates that `rf.aggregate` selected.

    The methods `pdf`, `logpdf`, `pmf`, `cdf` and `rate` are delegated to `best`.

    Attributes
    ----------
    weights : ndarray
        The mixture weight of each candidate, in the order of the input.
    names : tuple of str
        The label of each candidate.
    best : object
        The mixture: a density, a rate or a vector, like the candidates.
    selection : Selection
        The tournament among the individual candidates and the mixtures.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 6], [300, 100]))
    >>> mixture = rf.aggregate({"low": stats.norm(0), "high": stats.norm(6)}, x)
    >>> print(f"{mixture.cdf(3):.2f}")
    0.75
    """

    weights: Floats
    names: tuple[str, ...]
    best: Any
    selection: Selection

    def __getattr__(self, name: str) -> Any:
        if name in ("pdf", "logpdf", "pmf", "cdf", "rate"):
            return getattr(self.best, name)
        raise AttributeError(f"an aggregate has no attribute {name!r}")

    def summary(self) -> Text:
        """Return the candidates with positive weights as text, in descending order of weight.

        Returns
        -------
        str
            A heading, one line for each such candidate, and the notes of the selection.

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> import rhofit as rf
        >>> x = np.random.default_rng(0).normal(np.repeat([0, 6], [300, 100]))
        >>> mixture = rf.aggregate({"low": stats.norm(0), "high": stats.norm(6)}, x)
        >>> mixture.summary().splitlines()[0]
        'Mixture of 2 of 2 candidates:'
        """
        return render_text(self.build_sections())

    def build_sections(self) -> list[Section]:
        return [TextSection(self._describe_weights)]

    def __repr__(self) -> str:
        return self.summary()

    def _describe_weights(self) -> list[str]:
        indices = [index for index in np.argsort(-self.weights, kind="stable") if self.weights[index] > 0]
        lines = [f"{self.weights[index]:8.3f}  {escape_control_characters(self.names[index])}" for index in indices]
        return [f"Mixture of {len(indices)} of {len(self.names)} candidates:", *lines, *self.selection.notes]
