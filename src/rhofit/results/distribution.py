"""The base class of `Density` and `Histogram`."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rhofit.data.axis import Axis
from rhofit.data.validation import parse_tail_probability
from rhofit.frameworks.fitted import FittedDistribution
from rhofit.inference.bands import BandStandardErrors
from rhofit.models.univariate.curve import Curve
from rhofit.reporting.overlays import CurveOverlay
from rhofit.reporting.plot_data import PlotRange
from rhofit.reporting.terminal import format_area_chart
from rhofit.results.fit import FitWithOutliers
from rhofit.serialization.records import Record, encode_array, encode_number
from rhofit.serialization.univariate import encode_axis, encode_band_errors, encode_curve, encode_plot_range
from rhofit.utils.arrays import Floats, compute_cumulative_sums
from rhofit.utils.deferred import Deferred
lazy from rhofit.results.scipy_adapter import ScipyDistributionAdapter


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Distribution(FitWithOutliers, FittedDistribution):
    """A fitted univariate distribution: a continuous part and atoms, stored in the encoded values of `axis`."""

    name: str
    axis: Axis
    plot_range: PlotRange
    curve: Curve  # the continuous part, whose integral is 1 - sum(atom_masses)
    moments: tuple[float, float]  # mean and standard deviation, without the low-mass tail that keeps `logpdf` finite
    mode_locations: Deferred[Floats]
    band_errors: Deferred[BandStandardErrors]
    atom_values: Floats = field(default_factory=lambda: np.empty(0))
    atom_masses: Floats = field(default_factory=lambda: np.empty(0))
    periodic: bool = False

    def pdf(self, x: Any) -> Any:
        """Evaluate the density of the continuous part, which excludes the atoms.

        Parameters
        ----------
        x : array_like
            Numbers, dates or durations, matching the type of the data.

        Returns
        -------
        ndarray or float
            The density, with the shape of `x`. For dates and durations it is per day.

        Raises
        ------
        TypeError
            If the type of `x` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> print(f"{fit.pdf(10):.1f}")
        0.2
        """
        return self.curve.evaluate_at(self._encode_and_wrap(x))[()]

    def logpdf(self, x: Any) -> Any:
        """Evaluate the natural logarithm of `pdf`.

        Parameters
        ----------
        x : array_like
            Numbers, dates or durations, matching the type of the data.

        Returns
        -------
        ndarray or float
            The log density, with the shape of `x`. It is finite everywhere on the declared support.

        Raises
        ------
        TypeError
            If the type of `x` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> print(f"{fit.logpdf(10):.1f}")
        -1.6
        """
        return self._compute_log_density(self._encode_and_wrap(x))[()]

    def cdf(self, x: Any) -> Any:
        """Evaluate the cumulative distribution function, including the atoms.

        Parameters
        ----------
        x : array_like
            Numbers, dates or durations, matching the type of the data.

        Returns
        -------
        ndarray or float
            The probability of a value of at most `x`, with the shape of `x`.

        Raises
        ------
        TypeError
            If the type of `x` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> fit.cdf([0, 10, 20]).round(1).tolist()
        [0.0, 0.5, 1.0]
        """
        coordinates = self.axis.encode_values(x)
        atom_mass_below = compute_cumulative_sums(self.atom_masses)[
            np.searchsorted(self.atom_values, coordinates, side="right")
        ]
        return np.minimum(self.curve.compute_mass_below(coordinates) + atom_mass_below, 1)[()]

    def sf(self, x: Any) -> Any:
        """Evaluate the survival function, 1 − `cdf`, without loss of precision in the upper tail.

        Parameters
        ----------
        x : array_like
            Numbers, dates or durations, matching the type of the data.

        Returns
        -------
        ndarray or float
            The probability of a value above `x`, with the shape of `x`.

        Raises
        ------
        TypeError
            If the type of `x` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> fit.sf([0, 10, 20]).round(1).tolist()
        [1.0, 0.5, 0.0]
        """
        coordinates = self.axis.encode_values(x)
        atom_mass_above = compute_cumulative_sums(self.atom_masses[::-1])[
            np.searchsorted(-self.atom_values[::-1], -coordinates)
        ]
        return np.minimum(self.curve.reflection.compute_mass_below(-coordinates) + atom_mass_above, 1)[()]

    def ppf(self, q: Any) -> Any:
        """Evaluate the quantile function, the inverse of `cdf`.

        Parameters
        ----------
        q : array_like
            Probabilities.

        Returns
        -------
        ndarray or scalar
            The quantiles, with the shape of `q` and the type of the data. NaN where `q` is outside [0, 1].

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> fit.ppf([0.16, 0.5, 0.84]).round().tolist()
        [8.0, 10.0, 12.0]
        """
        levels = np.asarray(q, dtype=float)
        cumulative_atom_masses = compute_cumulative_sums(self.atom_masses)
        atom_start_levels = self.curve.compute_mass_below(self.atom_values) + cumulative_atom_masses[:-1]
        preceding_atom_counts = np.searchsorted(atom_start_levels + self.atom_masses, levels)
        quantiles = self.curve.compute_quantiles(
            np.where(levels == 1, np.inf, levels - cumulative_atom_masses[preceding_atom_counts])
        )
        if len(atom_start_levels):
            atom_indices = np.minimum(preceding_atom_counts, len(atom_start_levels) - 1)
            is_atom = (preceding_atom_counts < len(atom_start_levels)) & (levels >= atom_start_levels[atom_indices])
            quantiles = np.where(is_atom, self.atom_values[atom_indices], quantiles)
        return self.axis.decode_numbers(np.where((levels >= 0) & (levels <= 1), quantiles, np.nan))

    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Any = None) -> Any:
        """Draw random values by inverse transform sampling.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the output. By default, one scalar is drawn.
        rng : int or numpy.random.Generator, optional
            The seed or the random number generator.

        Returns
        -------
        ndarray or scalar
            The draws, with the type of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> round(np.median(fit.rvs(1000, rng=0)))
        10
        """
        return self.ppf(np.random.default_rng(rng).random(size))

    def mean(self) -> Any:
        """Return the mean, excluding the outliers and the low-mass tail that keeps `logpdf` finite.

        Returns
        -------
        scalar
            A number, date or duration, like the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> round(fit.mean())
        10
        """
        return self.axis.decode_numbers(self.moments[0])

    def std(self) -> Any:
        """Return the standard deviation, excluding the outliers and the low-mass tail that keeps `logpdf` finite.

        Returns
        -------
        float or numpy.timedelta64
            A duration if the data are dates or durations.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> round(fit.std())
        2
        """
        return self.axis.decode_lengths(self.moments[1])

    @property
    def axis_labels(self) -> tuple[str, str]:
        return self.name, "density"

    @property
    def atoms(self) -> dict[Any, float]:
        """The probability of each value that is a point mass."""
        values = self.axis.decode_numbers(self.atom_values)
        return dict(zip(values if self.axis.is_time else values.tolist(), self.atom_masses.tolist(), strict=True))

    @property
    def modes(self) -> Any:
        """The locations of the significant local maxima of the density, in ascending order."""
        return self.axis.decode_numbers(self.mode_locations().copy())

    def band(self, at: Any, level: float = 0.95) -> tuple[Any, Any]:
        """Return a pointwise confidence band for the true density, allowing for bias and for the selection.

        Parameters
        ----------
        at : array_like
            Numbers, dates or durations, matching the type of the data.
        level : float, default 0.95
            The coverage probability, strictly between 0 and 1.

        Returns
        -------
        low, high : ndarray or float
            The bounds, with the shape of `at`.

        Raises
        ------
        ValueError
            If `level` is not strictly between 0 and 1.
        TypeError
            If the type of `at` does not match that of the data.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> low, high = fit.band(10)
        >>> bool(0.1 < low < fit.pdf(10) < high < 0.3)
        True
        """
        low, high = self._compute_band(self._encode_and_wrap(at), parse_tail_probability(level))
        return low[()], high[()]

    def to_scipy(self) -> Any:
        """Convert the fit to a SciPy distribution.

        Returns
        -------
        frozen scipy.stats.rv_continuous
            The same distribution, with SciPy's methods.

        Raises
        ------
        TypeError
            If the data are dates or durations.

        Examples
        --------
        >>> import numpy as np
        >>> import rhofit as rf
        >>> fit = rf.density(np.random.default_rng(0).normal(10, 2, 500), models="laws")
        >>> np.round(fit.to_scipy().interval(0.68)).tolist()
        [8.0, 12.0]
        """
        if self.axis.is_time:
            raise TypeError(f"to_scipy requires a distribution of numbers; this is a distribution of {self.axis.kind}s")
        low, high = map(float, self.ppf([0, 1]))
        # SciPy assumes that the CDF is 0 at the lower bound, so the bound must be below an atom there.
        low = np.nextafter(low, -np.inf) if low in self.atoms else low
        return ScipyDistributionAdapter(self, a=low, b=high, name="rhofit")()

    def build_overlay(self) -> CurveOverlay:
        return CurveOverlay(self.axis, self.plot_range, self.axis_labels, self.compute_profile, is_density=True)

    def _encode_distribution(self, tag: str) -> Record:
        return self._encode_fit(tag) | {
            "name": self.name,
            "axis": encode_axis(self.axis),
            "plot_range": encode_plot_range(self.plot_range),
            "curve": encode_curve(self.curve),
            "mean": encode_number(self.moments[0]),
            "standard_deviation": encode_number(self.moments[1]),
            "outlier_indices": encode_array(self.outliers),
            "modes": encode_array(self.mode_locations()),
            "band_errors": encode_band_errors(self.band_errors()),
            "atom_values": encode_array(self.atom_values),
            "atom_masses": encode_array(self.atom_masses),
            "is_periodic": bool(self.periodic),
        }

    def _format_terminal_chart(self, width: int) -> str:
        edges = self.plot_range.build_grid(width + 1)
        heights = self.plot_range.compute_bar_heights(edges, np.diff(self.cdf(self.axis.decode_numbers(edges))))
        return format_area_chart(heights, self.axis, self.plot_range)

    def _compute_band(self, x: Floats, tail_probability: float) -> tuple[Floats, Floats]:
        errors = self.band_errors()
        low, high = errors.compute_band(self.curve.evaluate_at(x), x, errors.compute_critical_value(tail_probability))
        is_in_support = self._compute_log_density(x) != -np.inf
        return low * is_in_support, high * is_in_support

    def _compute_log_density(self, x: Floats) -> Floats:
        return self.curve.evaluate_at(x, return_log=True)

    def compute_profile(self, point_count: int) -> tuple[Floats, Floats]:
        """Return (x, y) of the density at `point_count` grid points and its knots in `plot_range`. x is encoded."""
        knots, plot_range = self.curve.coordinates, self.plot_range
        x = np.union1d(plot_range.build_grid(point_count), knots[(knots > plot_range.low) & (knots < plot_range.high)])
        return x, self.curve.evaluate_at(x)

    def _get_quadrature_knots(self) -> Any:
        """Return the knots for numerical integration when this distribution is a candidate in `rf.select`."""
        return self.axis.decode_numbers(self.curve.coordinates)

    def _encode_and_wrap(self, x: Any) -> Floats:
        """Return `x` as encoded coordinates, reduced modulo the period if the distribution is periodic."""
        coordinates = self.axis.encode_values(x)
        if not self.periodic:
            return coordinates
        low, high = self.curve.coordinates[[0, -1]]
        with np.errstate(invalid="ignore"):
            return np.where(
                (coordinates < low) | (coordinates > high),
                np.minimum(low + (coordinates - low) % (high - low), high),
                coordinates,
            )


def compute_moments(centers: Floats, masses: Floats, widths: Floats) -> tuple[float, float]:
    """Return the mean and standard deviation of a mixture of uniform distributions with `centers` and `widths`."""
    has_mass = masses > 0
    centers, widths = centers[has_mass], widths[has_mass]
    fractions = masses[has_mass] / masses.sum()
    origin = centers[np.argmax(fractions)]  # subtracted to limit rounding error
    mean = origin + fractions @ (centers - origin)
    weighted_deviations = np.sqrt(fractions) * np.hypot(centers - mean, widths / math.sqrt(12))
    return float(mean), math.hypot(*weighted_deviations)
