"""Screening of event times, and their binning into `Cells` over the observation window."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhofit.data.axis import Axis
from rhofit.data.frequency_table import FrequencyTable
from rhofit.data.streaming.passes import build_frequency_table
from rhofit.data.streaming.source import ArraySource
from rhofit.data.streaming.stream import Stream
from rhofit.data.validation import UNBOUNDED, NanPolicy
from rhofit.data.window import estimate_window, parse_intervals, read_events, validate_within_window
from rhofit.preprocessing.cells import Cells
from rhofit.preprocessing.rate_cells import build_rate_cells
from rhofit.preprocessing.screening import ScreeningResult, screen_values
from rhofit.utils.arrays import Floats
from rhofit.utils.epsilons import LOOSE_TOLERANCE, TIGHT_TOLERANCE
from rhofit.utils.errors import Argument, InputError, Option

_WINDOW_GAP_COUNT = 10  # set by hand: few enough that the mean gap reflects the local rate at each end


@dataclass(frozen=True)
class EventInput:
    """The input events: times in memory or in a stream, or points in several dimensions."""

    events: NDArray[Any] | Stream
    axis: Axis
    names: tuple[str, ...]

    @classmethod
    def from_input(cls, t: Any, window: Any, nan_policy: NanPolicy) -> EventInput:
        stream = Stream.from_input("t", t, None, False, nan_policy)
        return cls(stream, Axis(), stream.names) if stream else cls(*read_events(t, window, nan_policy))

    @property
    def points(self) -> NDArray[Any] | None:
        """The events if they have several coordinates, else None."""
        events = self.events
        return None if isinstance(events, Stream) or events.shape[1:] in ((), (1,)) else events

    def build_timeline(self, window: Any, is_exact: bool) -> Timeline:
        """Tabulate the event times in `window`, which is estimated if it is None.

        With `is_exact`, times are neither binned nor screened: the theorems concern the exact counts, which a frequency
        table of bounded size only approximates.
        """
        events, axis = self.events, self.axis
        if isinstance(events, Stream):
            if is_exact:
                raise ValueError("the theory's penalty needs the exact event times; pass t as an array in memory")
            table = build_frequency_table(events)
            axis = replace(events.axis, time_zone=events.statistics.time_zone)
        else:
            times = axis.encode_values(events.reshape(-1)) if events.size else np.empty(0)
            if is_exact or not events.size:
                table = FrequencyTable.from_values(times)
            else:
                table = build_frequency_table(ArraySource(times))
        if window is None and not len(table):
            raise InputError(t"{Argument('t')} is empty; pass {Option('window')} to specify the observation window")
        intervals = None if window is None else parse_intervals(window, axis)
        if intervals is not None:
            validate_within_window(np.append(table.low, table.high), intervals, axis)
        return Timeline.from_frequencies(table, intervals, axis, skip_screening=is_exact or not len(table))


@dataclass(frozen=True)
class Timeline:
    """Screened event times and their observation window."""

    screening: ScreeningResult
    window: Floats  # one row (start, stop) per interval
    is_window_estimated: bool
    axis: Axis
    event_count: int

    @classmethod
    def from_frequencies(
        cls, table: FrequencyTable, window: Floats | None, axis: Axis, skip_screening: bool
    ) -> Timeline:
        """Screen the times in `table`, and clip their rounding intervals to `window`, which is estimated if None."""
        if skip_screening:
            screening = ScreeningResult.from_unscreened(table)
        else:
            screening = screen_values(table, UNBOUNDED, is_bounded=True, detect_atoms=False)
        events, resolution = screening.continuous_part, screening.resolution
        is_window_estimated = window is None
        # Timestamps are taken to be rounded down, unless the last rounding interval would then exceed the window.
        is_rounded_down = axis.is_time or (window is not None and np.any(events.low[:1] < window[0, 0]))
        if (
            resolution
            and is_rounded_down
            and (window is None or table.high[-1] + resolution <= window[-1, 1] + LOOSE_TOLERANCE * resolution)
        ):
            events = replace(events, low=events.low + resolution / 2, high=events.high + resolution / 2)
        if window is None:
            start, stop = estimate_window(table.low, table.high, table.row_counts, _WINDOW_GAP_COUNT)
            window = np.array([[min(events.low[0], start), max(events.high[-1], stop)]])
        intervals = np.searchsorted(window[:, 0], events.centers + LOOSE_TOLERANCE * resolution, side="right") - 1
        starts, stops = window[np.maximum(intervals, 0)].T
        # An event exactly at the upper bound of an interval is moved inside it.
        stops = stops - TIGHT_TOLERANCE * (stops - starts)
        events = replace(events, low=np.clip(events.low, starts, stops), high=np.clip(events.high, starts, stops))
        event_count = round(table.row_counts.sum())
        return cls(replace(screening, continuous_part=events), window, is_window_estimated, axis, event_count)

    def build_cells(self) -> Cells:
        """Bin the events, with counts corrected for duplicated rows and with the window as exposure."""
        events = self.screening.continuous_part
        counts = replace(events, weights=events.weights / self.screening.duplication_factor)
        starts, stops = self.window.T
        exposure = FrequencyTable(starts, stops, stops - starts, np.ones(len(starts)))
        return build_rate_cells(counts, exposure, starts[0], stops[-1], float(counts.cumulative_weights[-1]))
