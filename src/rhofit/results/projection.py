"""The result of `rf.project`."""

from dataclasses import dataclass
from typing import Any, Self

from rhofit.results.density import Density, build_density
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_value
from rhofit.utils.arrays import Floats
lazy from rhofit.estimation.density import DensityFit
lazy from rhofit.models.univariate.sieves import Projection


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProjectedDensity(Density):
    """The result of `rf.project`: a `Density`, with all its attributes and methods, and its projection.

    Attributes
    ----------
    coefficients : ndarray
        The coefficients of the projection, in an orthonormal basis on `interval` mapped to [0, 1].
    interval : (low, high)
        The interval that the basis spans.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> x = np.random.default_rng(0).beta(2, 2, 500)
    >>> fit = rf.project(x, sieve="polynomial", degree=2, support=(0, 1))
    >>> print(f"{fit.interval[1] - fit.interval[0]:.1f}", len(fit.coefficients))
    1.0 3
    """

    coefficients: Floats
    interval: tuple[float, float]

    def encode_record(self) -> Record:
        return super().encode_record() | {
            "type": "projected_density",
            "coefficients": encode_array(self.coefficients),
            "interval": encode_value(self.interval),
        }

    @classmethod
    def decode_record(cls, record: RecordReader) -> Self:
        density = Density.decode_record(record)
        low, high = record.read_value("interval")
        return cls.from_density(density, density.dimension, record.read_array("coefficients"), (low, high))

    @classmethod
    def from_density(cls, density: Density, dimension: float, coefficients: Floats, interval: tuple[Any, Any]) -> Self:
        """Return `density` with the `dimension`, `coefficients` and `interval` of its projection."""
        return cls(
            n=density.n,
            selection=density.selection,
            dimension=dimension,
            notes=density.notes,
            name=density.name,
            axis=density.axis,
            plot_range=density.plot_range,
            curve=density.curve,
            moments=density.moments,
            outliers=density.outliers,
            mode_locations=density.mode_locations,
            band_errors=density.band_errors,
            atom_values=density.atom_values,
            atom_masses=density.atom_masses,
            periodic=density.periodic,
            reference_histogram=density.reference_histogram,
            is_uniform=density.is_uniform,
            coefficients=coefficients,
            interval=interval,
        )


def build_projected_density(fit: DensityFit, projection: Projection) -> ProjectedDensity:
    """Return the result for the selected `projection`, of which `fit` holds the nonnegative version."""
    cells, axis = fit.sample.cells, fit.sample.column.axis
    assert cells is not None
    low, high = (
        axis.decode_numbers(cells.origin + cells.scale * boundary.location) for boundary in (cells.lower, cells.upper)
    )
    density = build_density(fit)
    return ProjectedDensity.from_density(density, projection.dimension, projection.coefficients.copy(), (low, high))
