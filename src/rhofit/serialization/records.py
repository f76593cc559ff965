"""The primitive encodings of a record, and the reader that validates and decodes them.

docs/saved-format.md specifies every record. Changing a tag or key requires a new `document.FORMAT_VERSION` and a
migration.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Any, Protocol, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from rhofit.utils.protocols import has_protocol_members

type Record = dict[str, Any]
"""A JSON object."""

_NON_FINITE_NUMBERS = ("inf", "-inf", "nan")


class Serializable(ABC):
    """An object that is saved as a record whose key "type" holds a stable tag."""

    @abstractmethod
    def encode_record(self) -> Record:
        """Return the record of this object, which holds only JSON values."""

    @classmethod
    @abstractmethod
    def decode_record(cls, record: RecordReader) -> Self:
        """Return the object that `encode_record` encoded as `record`."""


class _PytzZone(Protocol):
    zone: str | None


def encode_number(number: float) -> int | float | str:
    """Return `number` as a JSON number, or as "inf", "-inf" or "nan". An integer stays an integer."""
    if isinstance(number, int | np.integer):
        return int(number)
    return float(number) if math.isfinite(number) else str(float(number))


def encode_numbers(numbers: Iterable[float]) -> list[int | float | str]:
    return [encode_number(number) for number in numbers]


def encode_array(values: NDArray[Any] | np.generic) -> Record:
    """Return the record of an array. Dates and durations are stored as integer ticks of their dtype."""
    array = np.asarray(values)
    items = (array.astype(np.int64) if array.dtype.kind in "Mm" else array).ravel().tolist()
    return {
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "values": [item if math.isfinite(item) else str(item) for item in items],
    }


def encode_value(value: object) -> Any:
    """Encode a value whose type the caller's data or code determine, such as the key or the member of a group."""
    match value:
        case float():
            return float(value) if math.isfinite(value) else {"type": "float", "value": encode_number(value)}
        case str():
            return str(value)
        case np.bool_():
            return bool(value)
        case None | int():
            return value
        case np.ndarray() | np.generic():
            return {"type": "array", **encode_array(value)}
        case tuple() | list():
            return [encode_value(item) for item in value]
        case dict():
            return {"type": "mapping", "items": encode_items(value)}
        case datetime():
            return {"type": "datetime", "value": value.isoformat()}
        case date():
            return {"type": "date", "value": value.isoformat()}
        case tzinfo():
            return {"type": "time_zone", "value": _encode_time_zone(value)}
        case Serializable():
            return value.encode_record()
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def encode_items(mapping: dict[Any, Any]) -> list[Record]:
    """Encode `mapping` as a list, which preserves the order and the types of its keys."""
    return [{"key": encode_value(key), "value": encode_value(value)} for key, value in mapping.items()]


def _encode_time_zone(zone: tzinfo) -> str | float:
    """Return the IANA name of `zone` or, if it has none, its offset from UTC in seconds."""
    name = zone.key if isinstance(zone, ZoneInfo) else zone.zone if has_protocol_members(zone, _PytzZone) else None
    return name or (zone.utcoffset(datetime(2000, 1, 1)) or timedelta()).total_seconds()


@dataclass(frozen=True)
class RecordReader:
    """Typed access to a record. A missing key or a value of the wrong type raises a ValueError that names the key."""

    record: Record
    decode_result: Callable[[RecordReader], Serializable]  # dispatches on the tag of a result nested in a value

    def is_null(self, key: str) -> bool:
        return self._read_json(key, object) is None

    def read_flag(self, key: str) -> bool:
        return self._read_json(key, bool)

    def read_integer(self, key: str) -> int:
        return self._read_json(key, int)

    def read_integers(self, key: str) -> tuple[int, ...]:
        return tuple(_check_type(key, item, int) for item in self._read_json(key, list))

    def read_string(self, key: str) -> str:
        return self._read_json(key, str)

    def read_strings(self, key: str) -> tuple[str, ...]:
        return tuple(_check_type(key, item, str) for item in self._read_json(key, list))

    def read_number(self, key: str) -> float:
        return _decode_number(key, self._read_json(key, object))

    def read_numbers(self, key: str) -> tuple[float, ...]:
        return tuple(_decode_number(key, item) for item in self._read_json(key, list))

    def read_pair(self, key: str) -> tuple[float, float]:
        numbers = self.read_numbers(key)
        if len(numbers) != 2:
            raise ValueError(f"key {key!r} must hold 2 numbers; found {len(numbers)}")
        return numbers[0], numbers[1]

    def read_array(self, key: str, ndim: int = 1) -> NDArray[Any]:
        array = self.read_record(key)._decode_array()
        if array.ndim != ndim:
            raise ValueError(f"key {key!r} must hold an array with ndim={ndim}; found shape {array.shape}")
        return array

    def read_record(self, key: str) -> RecordReader:
        return RecordReader(self._read_json(key, dict), self.decode_result)

    def read_optional[T](self, key: str, decode: Callable[[RecordReader], T]) -> T | None:
        """Return the record at `key`, decoded by `decode`, or None if it is null."""
        return None if self.is_null(key) else decode(self.read_record(key))

    def read_records(self, key: str) -> list[RecordReader]:
        return [RecordReader(_check_type(key, item, dict), self.decode_result) for item in self._read_json(key, list)]

    def read_value(self, key: str) -> Any:
        """Decode the output of `encode_value`. Lists become tuples."""
        return self._decode_value(self._read_json(key, object))

    def read_items(self, key: str) -> dict[Any, Any]:
        """Decode the output of `encode_items`."""
        return {item.read_value("key"): item.read_value("value") for item in self.read_records(key)}

    def _read_json[T](self, key: str, expected_type: type[T]) -> T:
        if key not in self.record:
            raise ValueError(f"key {key!r} is missing")
        return _check_type(key, self.record[key], expected_type)

    def _decode_array(self) -> NDArray[Any]:
        dtype = np.dtype(self.read_string("dtype"))
        if dtype.kind not in "biufMm":
            raise ValueError(f"key 'dtype' must be boolean, numeric, date or duration; found an array of {dtype}")
        values = np.array(self._read_json("values", list), dtype=np.int64 if dtype.kind in "Mm" else dtype)
        return values.astype(dtype).reshape(self.read_integers("shape"))

    def _decode_value(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return tuple(self._decode_value(item) for item in encoded)
        if not isinstance(encoded, dict):
            return encoded
        record = RecordReader(encoded, self.decode_result)
        match record.read_string("type"):
            case "float":
                return record.read_number("value")
            case "array":
                return record._decode_array()[()]
            case "mapping":
                return record.read_items("items")
            case "datetime":
                return datetime.fromisoformat(record.read_string("value"))
            case "date":
                return date.fromisoformat(record.read_string("value"))
            case "time_zone":
                zone = record.read_value("value")
                return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
        return self.decode_result(record)


def _check_type[T](key: str, value: object, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise ValueError(f"key {key!r} must hold {expected_type.__name__}; found {type(value).__name__}")
    return value


def _decode_number(key: str, encoded: object) -> float:
    if isinstance(encoded, int | float):
        return encoded
    if isinstance(encoded, str) and encoded in _NON_FINITE_NUMBERS:
        return float(encoded)
    raise ValueError(f"key {key!r} must hold a number; found {type(encoded).__name__}")
