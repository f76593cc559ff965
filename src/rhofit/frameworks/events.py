"""The Poisson process framework (Baraud's Example 3): events at an unknown rate, observed over a window."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rhofit.data.axis import Axis
from rhofit.data.validation import NanPolicy, flatten_column
from rhofit.data.window import estimate_window, parse_intervals, parse_rectangle, read_events, validate_within_window
from rhofit.frameworks.adapters import CandidateDensity, CandidateMixture, build_log_function
from rhofit.frameworks.base import Fold, Framework, MixtureBuilder, Trainer, build_poisson_objective, convert_candidates
from rhofit.frameworks.integration import evaluate_log_densities
from rhofit.frameworks.interfaces import HasRate
from rhofit.numerics import quadrature
from rhofit.selection.aggregation import Objective
from rhofit.selection.statistic import Compare, PointComparison, build_cell_comparison
from rhofit.selection.theory import Theory
from rhofit.utils.arrays import Floats, Mask, compute_midpoints
from rhofit.utils.epsilons import TIGHT_TOLERANCE
from rhofit.utils.protocols import has_protocol_members
from rhofit.utils.seed import SEED

_GRID_INTERVAL_COUNT = 256  # of the regular integration grid, along each coordinate
_MAX_EVENT_KNOT_COUNT = 256  # event times that are also quadrature knots
_FINE_QUADRATURE_TOLERANCE = 1e-11  # per event; `TIGHT_TOLERANCE` applies to longer candidate lists
_MAX_FINE_CANDIDATE_COUNT = 4


class Events(Framework):
    """The events of a Poisson process, on which to compare rates.

    A candidate is a vectorized rate function, a number (a constant rate) or an object with a `rate` attribute, such as
    the result of `rf.intensity`. If `t` holds dates, rate functions take dates and return events per day.

    Parameters
    ----------
    t : array_like of shape (n,) or (n, 2)
        The event times, as numbers or dates, or the points in a plane. It may be empty if `window` is given.
    window : pair or list of pairs, optional
        For times, the observed interval (start, end) or a list of them; the default is the range of `t`. For points,
        the rectangle [(x0, x1), (y0, y1)]; the default extends the range of each coordinate by one mean gap.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether missing values in `t` raise an error or are dropped.

    Attributes
    ----------
    n : int
        The number of events.

    Raises
    ------
    ValueError
        If an event lies outside `window`, if `window` is invalid, if it is omitted and `t` has too few distinct
        values to estimate it, or if `t` has missing values and `nan_policy` is "raise".

    Examples
    --------
    >>> import rhofit as rf
    >>> events = rf.Events([2.5, 5.1, 6.4, 7.2, 7.9, 8.5, 9.0, 9.4, 9.7, 9.9], window=(0, 10))
    >>> rf.select({"constant": 1.0, "increasing": lambda t: t / 5}, events).selected
    'increasing'
    """

    def __init__(self, t: Any, *, window: Any = None, nan_policy: NanPolicy = "raise") -> None:
        self.t, self.axis, _ = read_events(t, window, nan_policy)
        self.n = len(self.t)
        if self.t.shape[1:] == (2,):
            self._set_planar_events(self.t, window)
            return
        self.t = np.sort(flatten_column(self.t, "t"))
        self._coordinates = self.axis.encode_values(self.t, "t") if self.n else np.empty(0)
        if window is None:
            self.window = estimate_window(self._coordinates, self._coordinates, np.ones(self.n), gap_count=0)[None]
        else:
            self.window = parse_intervals(window, self.axis)
        validate_within_window(self._coordinates, self.window, self.axis)

    def _set_planar_events(self, points: Any, window: Any) -> None:
        self.t = points[np.lexsort(points.T)]
        self.axis = Axis()
        self._coordinates = self.axis.encode_values(self.t, "t")
        self.window = parse_rectangle(window, points)

    def build_tests(self, candidates: Sequence[Any]) -> Compare:
        rates = convert_candidates(self._adapt_rate, candidates)
        log_rates = self._evaluate_log_rates(rates)
        return PointComparison(log_rates, np.ones(self.n), build_cell_comparison(self._integrate_rates(rates)))

    def compute_tau(self, theory: Theory) -> float:
        return theory.compute_tau(1 / 12, math.sqrt(2) / 36)  # the constants a and c of Assumption 2

    def build_aggregation_problem(self, candidates: Sequence[Any]) -> tuple[Objective, MixtureBuilder]:
        build_rates = partial(convert_candidates, self._adapt_rate, candidates)
        rates = build_rates()
        log_rates = self._evaluate_log_rates(rates)
        objective = build_poisson_objective(log_rates, np.ones(self.n), self._integrate_rates(rates).sum(axis=1))
        return objective, partial(CandidateMixture, build_rates, axis=self.axis)

    def split_folds(self, fold_count: int, X: Any) -> tuple[list[Fold], Trainer]:
        """Split by independent thinning, so that the folds are independent Poisson processes."""
        if X is not None:
            raise ValueError("X applies only to Responses and Means; omit it for Events, which have no predictors")
        fold_indices = np.random.default_rng(SEED).integers(fold_count, size=self.n)

        def train_fitter(fitter: Any, fold: int) -> Any:
            """Return the fitted rate, rescaled from the training events to the test events."""
            rate = self._adapt_rate(fitter(self.t[fold_indices != fold]))
            return lambda t: np.exp(rate.compute_log_density(self.axis.encode_values(t))) / (fold_count - 1)

        folds = [
            Fold(partial(train_fitter, fold=fold), self._select_events(fold_indices == fold))
            for fold in range(fold_count)
        ]
        return folds, lambda fitter: fitter(self.t.copy())

    def _select_events(self, event_mask: Mask) -> Events:
        subset = copy.copy(self)
        subset.t, subset._coordinates = self.t[event_mask], self._coordinates[event_mask]
        subset.n = int(event_mask.sum())
        return subset

    def _adapt_rate(self, candidate: Any) -> CandidateDensity:
        rate = candidate.rate if has_protocol_members(candidate, HasRate) else candidate
        if isinstance(rate, int | float | np.number):
            return CandidateDensity(build_log_function(lambda _: rate, self.axis))
        if not callable(rate):
            raise TypeError(f"a candidate for Events must be a vectorised rate; found {type(candidate).__name__}")
        return CandidateDensity(build_log_function(rate, self.axis))

    def _evaluate_log_rates(self, rates: Sequence[CandidateDensity]) -> Floats:
        return evaluate_log_densities(rates, self._coordinates) if self.n else np.empty((len(rates), 0))

    def _integrate_rates(self, rates: Sequence[CandidateDensity]) -> Floats:
        """Return the masses of `rates` on common quadrature nodes in the window, with shape (rates, nodes)."""
        if self.t.ndim == 2:  # the midpoint rule
            axes = [compute_midpoints(np.linspace(low, high, _GRID_INTERVAL_COUNT + 1)) for low, high in self.window]
            grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
            return np.exp(evaluate_log_densities(rates, grid)) * (np.prod(np.diff(self.window)) / len(grid))
        starts, stops = self.window.T
        regular_knots = np.linspace(starts[0], stops[-1], _GRID_INTERVAL_COUNT + 1)
        event_knots = quadrature.thin_points(self._coordinates, _MAX_EVENT_KNOT_COUNT)
        knots = np.unique(np.concatenate([starts, stops, regular_knots, event_knots]))

        def evaluate_rates(t: Floats) -> Floats:
            is_in_window = t <= stops[np.searchsorted(starts, t, "right") - 1]
            values = np.zeros((len(rates), len(t)))
            values[:, is_in_window] = np.exp(evaluate_log_densities(rates, t[is_in_window]))
            return values

        tolerance = _FINE_QUADRATURE_TOLERANCE if len(rates) <= _MAX_FINE_CANDIDATE_COUNT else TIGHT_TOLERANCE
        return quadrature.compute_quadrature_masses(evaluate_rates, knots, tolerance * max(self.n, 1))
