"""The registry of the density models that `models=` can name. To add a model, add it to `DENSITY_MODELS`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rhofit.models.univariate import mixtures, sieves, splines
from rhofit.models.univariate.cell_fit import CellCandidate
from rhofit.models.univariate.histograms import fit_irregular_histograms, fit_regular_histogram
from rhofit.models.univariate.partition_families import fit_partition_candidates
from rhofit.models.univariate.periodic import join_periodic_ends
from rhofit.preprocessing.cells import Cells
from rhofit.utils.errors import Argument, InputError

type Model = Callable[[Cells], list[CellCandidate]]

DENSITY_MODELS: dict[str, Model] = {
    "laws": mixtures.fit_parametric_candidates,
    "mixtures": mixtures.fit_mixture_candidates,
    "splines": splines.fit_spline_candidates,
    "irregular": fit_irregular_histograms,
    "regular": fit_regular_histogram,
    **{name: partial(fit_partition_candidates, family=name) for name in ("greedy", "dyadic", "strategies")},
    **{
        name: partial(sieves.fit_sieve_candidates, kind=name)
        for name in ("polynomial", "trigonometric", "haar", "wavelet")
    },
}
DEFAULT_DENSITY_MODELS = ("laws", "mixtures", "splines", "irregular", "regular")
DENSITY_MODEL_GROUPS = {
    "histogram": ("regular", "irregular"),
    "partitions": ("regular", "irregular", "greedy", "dyadic"),
    "sieves": ("regular", "irregular", "polynomial", "trigonometric", "haar", "wavelet"),
}


def fit_density_candidates(cells: Cells, names: Sequence[str]) -> list[CellCandidate]:
    """Return the candidates of the models in `names`. Raise `InputError` if there are none."""
    candidates = [candidate for name in names for candidate in DENSITY_MODELS[name](cells)]
    if not candidates:
        raise InputError(t"{Argument('x')} has too few distinct values for models={list(names)}; omit models=")
    if cells.periodic:
        return [replace(candidate, fit=join_periodic_ends(cells, candidate.fit)) for candidate in candidates]
    return candidates
