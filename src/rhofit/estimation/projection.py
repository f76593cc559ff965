"""Selection among projections on a sieve (Birgé and Massart 1997)."""

import numbers
from dataclasses import replace

import numpy as np

from rhofit.data.streaming.source import Chunk
from rhofit.data.validation import validate_choice
from rhofit.models.univariate import sieves
from rhofit.models.univariate.bases import UnitSample
from rhofit.models.univariate.sieves import SIEVES, Projection, Sieve
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.selection.candidate import Candidate
from rhofit.selection.penalties import ExplicitPenalty
from rhofit.selection.select import Comparison, SelectionRecord, select_candidate
from rhofit.selection.statistic import StatisticScale
from rhofit.utils.arrays import Floats, Indices

_MAX_DEGREE = 20
_DEFAULT_WAVELET = "sym4"


def parse_sieve(kind: str, degree: int | None, wavelet: str | None) -> Sieve:
    """Validate the arguments `sieve`, `degree` and `wavelet` of `rf.project`, and return the sieve they specify."""
    validate_choice(kind, SIEVES, "sieve")
    if degree is not None and (
        kind != "polynomial" or not isinstance(degree, numbers.Integral) or not 0 <= degree <= _MAX_DEGREE
    ):
        raise ValueError(
            f"degree must be an integer from 0 to {_MAX_DEGREE}, and needs sieve='polynomial'; "
            f"found degree={degree!r} with sieve={kind!r}"
        )
    if wavelet is not None and kind != "wavelet":
        raise ValueError(f"wavelet={wavelet!r} needs sieve='wavelet'; found sieve={kind!r}")
    return Sieve(kind, degree, wavelet or _DEFAULT_WAVELET)


def build_projection_sample(sample: BinnedSample) -> UnitSample:
    """Return the continuous part of `sample`, rescaled to [0, 1].

    It holds the individual rows, or the bins of the frequency table if the values are rounded, heaped or have atoms,
    or if those bins are already exact.
    """
    cells, screening, column = sample.cells, sample.screening, sample.column
    assert cells is not None
    low, high = cells.lower.location, cells.upper.location
    unit_sample = sieves.build_unit_sample(cells.frequencies, cells.total_count, low, high)
    if (
        screening.is_rounded
        or screening.heaping_period
        or len(screening.atoms)
        or np.all(cells.frequencies.low == cells.frequencies.high)
    ):
        return unit_sample
    chunk = Chunk.from_arrays(column.values, column.in_memory_rows.weights).sort_by_value()
    continuous_part = screening.continuous_part
    inclusion_mask = (chunk.values >= continuous_part.low[0]) & (chunk.values <= continuous_part.high[-1])
    values = ((chunk.values[inclusion_mask] - cells.origin) / cells.scale - low) / (high - low)
    weights = np.ones(len(values)) if chunk.weights is None else chunk.weights[inclusion_mask]
    return replace(unit_sample, values=values.clip(0, 1), weights=weights / weights.sum())


def select_projection(
    projections: list[Projection], penalties: Floats, effective_sample_size: float
) -> SelectionRecord[Projection]:
    """Select the projection of minimum penalized contrast, by a tournament on contrast differences instead of T."""
    contrasts = np.array([projection.contrast for projection in projections])

    def compare_contrasts(i: int, js: Indices) -> tuple[Floats, Floats]:
        return contrasts[i] - contrasts[js], np.abs(contrasts[i] - contrasts[js])

    candidates = [Candidate(projection.label, projection, projection.dimension) for projection in projections]
    comparison = Comparison(compare_contrasts, StatisticScale(effective_sample_size, 8 / effective_sample_size))
    return select_candidate(candidates, lambda _: comparison, ExplicitPenalty(penalties))
