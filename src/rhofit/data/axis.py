"""Conversion of input values to float64 coordinates and back, preserving the precision of dates and large integers."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rhofit.data.containers import get_time_zone
from rhofit.utils.arrays import Floats

_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Axis:
    """The map from input values to coordinates.

    Numbers are unchanged. Integers beyond 2**53 are offsets from `origin`; dates and durations are offsets in days.
    """

    kind: Literal["number", "integer", "date", "duration"] = "number"
    origin: Any = 0
    time_zone: tzinfo | None = None  # the time zone in which results are reported

    @classmethod
    def from_values(cls, values: NDArray[Any]) -> Axis:
        if values.dtype.kind in "Mm":
            unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
            origin = values.min().astype(f"{values.dtype.kind}8[{unit}]")
            return cls("date" if values.dtype.kind == "M" else "duration", origin)
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
            low, high = int(values.min()), int(values.max())
            if max(-low, high) > 2**53 > high - low:
                return cls("integer", values.dtype.type(low))
        return cls()

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "duration")

    def encode_values(self, values: Any, name: str = "x") -> Floats:
        """Return the coordinates of `values`, the argument called `name`."""
        array = np.asarray(values)
        if self.is_time:
            return np.asarray((self._convert_to_times(array, name) - self.origin) / _DAY)
        if array.dtype.kind in "MmSUc":
            raise TypeError(f"{name} must hold real numbers, as the data do; found {array.dtype}")
        if self.kind == "integer" and array.dtype.kind in "iu":
            # The floating-point difference is used where the integer difference would overflow.
            approximate = array.astype(float) - float(self.origin)
            exact = np.subtract(array.astype(self.origin.dtype), self.origin).astype(np.int64)
            return np.where(np.abs(approximate) < 2**60, exact, approximate)
        return np.asarray(array.astype(float) - float(self.origin) if self.origin else array, dtype=float)

    def decode_numbers(self, numbers: Any) -> Any:
        """Invert `encode_values`. A time outside the range of its dtype becomes NaT."""
        numbers = np.asarray(numbers, dtype=float)
        if self.is_time:
            tick = np.timedelta64(1, np.datetime_data(self.origin.dtype)[0])  # type: ignore[call-overload]
            ticks = np.round(numbers * (_DAY / tick))
            is_in_range = (np.abs(ticks) < 9e18) & (np.abs(ticks + float(self.origin.astype(np.int64))) < 9e18)
            return (self.origin + np.where(is_in_range, ticks, np.nan) * tick)[()]
        if self.kind == "integer":
            if not np.all(np.abs(numbers) < 2**60):
                return (numbers + float(self.origin))[()]
            return np.add(self.origin, np.floor(numbers + 0.5).astype(np.int64).astype(self.origin.dtype))[()]
        return numbers[()]

    def decode_in_time_zone(self, numbers: Any) -> Any:
        """As `decode_numbers`, but return `datetime` objects in `zone` if it is set."""
        values = self.decode_numbers(numbers)
        if self.time_zone is None:
            return values
        utc_times = np.ravel(values).astype("M8[us]").tolist()
        local_times = [time.replace(tzinfo=UTC).astimezone(self.time_zone) for time in utc_times]
        return np.array(local_times, dtype=object).reshape(np.shape(values))[()]

    def decode_lengths(self, numbers: Any) -> Any:
        """Convert differences of coordinates to input units: `timedelta64` on a time axis, else unchanged."""
        return np.round(numbers * 86_400e6) * np.timedelta64(1, "us") if self.is_time else numbers

    def parse_unit(self, unit: Any) -> float:
        """Return the length in days of `unit`, a NumPy unit code or a timedelta. None is one unit of the axis."""
        if unit is None:
            return 1.0
        if not self.is_time:
            raise ValueError(
                f"unit is for dates and durations; t holds numbers, so the rate is per unit of t. Omit unit={unit!r}"
            )
        length = unit
        with suppress(TypeError, ValueError):
            if isinstance(unit, str):
                length = np.timedelta64(1, {"d": "D", "min": "m"}.get(unit, unit))  # type: ignore[call-overload]
            if isinstance(length, timedelta | np.timedelta64) and np.timedelta64(length).astype(np.int64) > 0:
                return float(np.timedelta64(length).astype("m8[us]") / _DAY)
        raise ValueError(f"unit must be 'Y', 'M', 'W', 'D', 'h', 'm', 's' or a positive timedelta; found {unit!r}")

    def _convert_to_times(self, array: NDArray[Any], name: str) -> NDArray[Any]:
        kind = self.origin.dtype.kind
        if self.time_zone is not None and array.dtype.kind == "U":
            array = np.array([datetime.fromisoformat(text) for text in array.flat], dtype=object).reshape(array.shape)
        if array.dtype.kind == "O":
            array = convert_time_objects(array, self.time_zone)
        elif array.dtype.kind == "U" and kind == "M":
            array = array.astype("datetime64")
        if array.dtype.kind != kind:
            raise TypeError(f"{name} must hold {self.kind}s, as the data do; found {array.dtype}")
        return array


def convert_time_objects(objects: NDArray[Any], zone: tzinfo | None = None) -> NDArray[Any]:
    """Convert date or duration `objects` to `datetime64` in UTC or to `timedelta64`. Return other arrays unchanged."""
    first = next((item for item in objects.flat if item is not None and item == item), None)
    if not isinstance(first, date | timedelta | np.datetime64 | np.timedelta64):
        return objects
    naive_times = [None if item != item else _convert_to_utc(item, zone) for item in objects.flat]
    dtype = "timedelta64[us]" if isinstance(first, timedelta | np.timedelta64) else "datetime64[us]"
    return np.array(naive_times, dtype=dtype).reshape(objects.shape)


def detect_time_zone(data: Any) -> tzinfo | None:
    """Return the time zone of a column or of a sequence of datetimes, or None."""
    if isinstance(data, list | tuple | np.ndarray):
        return data[0].tzinfo if len(data) and isinstance(data[0], datetime) else None
    return get_time_zone(data)


def _convert_to_utc(item: Any, zone: tzinfo | None) -> Any:
    """Convert a datetime to naive UTC. A date or a naive datetime is interpreted in `zone`, if that is given."""
    if zone is not None and isinstance(item, date) and not (isinstance(item, datetime) and item.tzinfo):
        item = datetime.combine(item, item.time() if isinstance(item, datetime) else datetime.min.time(), zone)
    return item.astimezone(UTC).replace(tzinfo=None) if isinstance(item, datetime) and item.tzinfo else item
