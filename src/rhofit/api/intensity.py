"""`rf.intensity`: intensity estimation for a point process."""

from collections.abc import Sequence
from typing import Any

from rhofit.data.validation import NanPolicy
from rhofit.estimation.rate import fit_rate, parse_rate_models
from rhofit.preprocessing.timeline import EventInput
from rhofit.results.intensity import build_intensity, build_zero_intensity
from rhofit.selection.coefficients import RATE_COEFFICIENTS
from rhofit.selection.penalties import parse_penalty_rule
from rhofit.selection.theory import Theory
from rhofit.utils.progress import show_progress

# The multivariate modules import SciPy modules that are slow to load.
lazy from rhofit.estimation.plane_intensity import fit_plane_intensity
lazy from rhofit.results.plane_intensity import build_plane_intensity


def intensity(
    t: Any,
    *,
    window: Any = None,
    unit: Any = None,
    models: str | Sequence[str] | None = None,
    penalty: Any = "calibrated",
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
) -> Any:
    """Estimate the intensity (event rate) of a point process in time or in a rectangle, without tuning parameters.

    Parameters
    ----------
    t : array_like or Dask column
        Event times, as numbers, dates or durations; or points of shape (n, 2).
    window : (start, end) or a sequence of such pairs, optional
        The intervals during which events were observable; for points, the rectangle `[(x0, x1), (y0, y1)]`. By default
        it is estimated from the first and last events.
    unit : str or timedelta, optional
        For dates and durations, the time unit of the rate: "Y", "M", "W", "D", "h", "m", "s" or a timedelta. The
        default is one day.
    models : str or sequence of str, optional
        The models whose candidates compete. For times, the default is "trends", "splines", "irregular", "peaks" and
        "cycles". For points, the models are those of a joint `density`.
    penalty : {"calibrated", "theory"}, float or Theory, default "calibrated"
        The penalty rule. A nonnegative number multiplies the calibrated penalty.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a row with a missing value raises `ValueError` or is dropped.
    progress : bool, optional
        Whether to show a progress bar for work that takes over a second. By default, only on a terminal.

    Returns
    -------
    Intensity or PlaneIntensity
        An `Intensity` for times, and a `PlaneIntensity` for points.

    Raises
    ------
    ValueError
        If `t` has missing values or events outside `window`, or if an option is invalid.
    TypeError
        If `t` does not hold real numbers, dates or durations.

    Examples
    --------
    >>> import numpy as np
    >>> import rhofit as rf
    >>> rng = np.random.default_rng(0)
    >>> times = np.append(rng.uniform(0, 50, 50), rng.uniform(50, 100, 250))
    >>> rf.intensity(times, window=(0, 100)).rate([25, 75]).round().tolist()
    [1.0, 5.0]
    """
    with show_progress(progress, "Fitting the rate"):
        events = EventInput.from_input(t, window, nan_policy)
        if events.points is not None:
            return build_plane_intensity(
                fit_plane_intensity(events.points, events.names, window, unit, models, parse_penalty_rule(penalty))
            )
        penalty_rule = parse_penalty_rule(penalty, RATE_COEFFICIENTS)
        model_names = parse_rate_models(models, penalty_rule)
        name = events.names[0] if events.names else "t"
        timeline = events.build_timeline(window, is_exact=isinstance(penalty_rule, Theory))
        time_unit = timeline.axis.parse_unit(unit)
        if not timeline.event_count:
            return build_zero_intensity(timeline, name, time_unit)
        return build_intensity(fit_rate(timeline.build_cells(), model_names, penalty_rule), timeline, name, time_unit)
