"""Convert outputs to flat JSON records, and compare two records."""

import json
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from difflib import unified_diff

import numpy as np

MAX_ARRAY_LENGTH = 24
SUBSAMPLE_LENGTH = 8


def flatten_record(value, path=""):
    """Return `{field path: leaf}`. A leaf is a string or a list of floats; long arrays are subsampled and summed."""
    if isinstance(value, Mapping):
        prefix = f"{path}." if path else ""
        return {
            name: leaf for key, item in value.items() for name, leaf in flatten_record(item, f"{prefix}{key}").items()
        }
    if isinstance(value, datetime):
        value = [value]
    if value is None or isinstance(value, str | date | timedelta):
        return {path: str(value)}
    if isinstance(value, list | tuple):
        if value and all(isinstance(item, datetime) for item in value):
            local_times = np.array([item.replace(tzinfo=None) for item in value], dtype="M8[us]")
            return {f"{path}:zone": str(value[0].tzinfo)} | flatten_record(local_times, path)
        if value and all(isinstance(item, str) for item in value):
            return {path: "\n".join(value)}
        if not all(isinstance(item, int | float | np.integer | np.floating) for item in value):
            return flatten_record(dict(enumerate(value)), path)
    array = np.asarray(value)
    if array.dtype.kind == "O":
        return flatten_record(list(array.ravel()) if array.ndim else repr(value), path)
    if array.dtype.kind in "UT":
        return {path: "\n".join(array.ravel().tolist())}
    record = {f"{path}:shape": str(array.shape)} if array.ndim > 1 else {}
    if array.dtype.kind in "Mm":
        record[f"{path}:dtype"] = array.dtype.name
        if array.dtype.kind == "M" and array.size:
            # The tolerance is relative to the offset from this origin, not to the time since 1970.
            origin = array.min().astype("M8[M]")
            record[f"{path}:origin"] = str(origin)
            array = array - origin.astype(array.dtype)
        array = array.astype(np.int64)
    values = array.astype(float).ravel()
    if len(values) > MAX_ARRAY_LENGTH:
        magnitudes = np.abs(np.where(np.isfinite(values), values, 0))
        record[f"{path}:size"] = f"{len(values)} with {np.isfinite(values).sum()} finite"
        # The second mean depends on the order of the elements.
        means = [magnitudes.mean(), (magnitudes * np.linspace(0, 2, len(values))).mean()]
        values = np.r_[values[np.linspace(0, len(values) - 1, SUBSAMPLE_LENGTH).astype(int)], means]
    return record | {path: values.tolist()}


def write_record(record, path, significant_digits):
    """Write one field on each line. Integers are exact, and NaN and infinity are written as strings."""

    def encode_number(number):
        if not np.isfinite(number):
            return str(number)
        return int(number) if number.is_integer() and abs(number) < 2**63 else float(f"{number:.{significant_digits}g}")

    def encode_field(name, leaf):
        encoded = leaf if isinstance(leaf, str) else [encode_number(number) for number in leaf]
        return f"{json.dumps(name)}:{json.dumps(encoded, separators=(',', ':'), ensure_ascii=False)}"

    lines = ",\n".join(encode_field(name, leaf) for name, leaf in record.items())
    path.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def read_record(path):
    record = json.loads(path.read_text(encoding="utf-8"))
    return {name: leaf if isinstance(leaf, str) else list(map(float, leaf)) for name, leaf in record.items()}


def compute_relative_difference(actual, expected):
    """Return the largest elementwise difference, relative to the element plus the median magnitude of `expected`."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    is_finite = np.isfinite(expected)
    if actual.shape != expected.shape or not np.isfinite(actual[is_finite]).all():
        return np.inf
    if not np.array_equal(actual[~is_finite], expected[~is_finite], equal_nan=True):
        return np.inf
    actual, expected = actual[is_finite], expected[is_finite]
    magnitudes = np.abs(expected)
    # Below 1e-12, a value is the rounding error of zero and gives no scale.
    nonzero = magnitudes[magnitudes > 1e-12]
    scale = np.median(nonzero) if len(nonzero) else 1e-3
    return float(np.max(np.abs(actual - expected) / (magnitudes + scale), initial=0))


def find_differences(actual, expected, get_tolerance):
    """Return one message for each field that is missing, is unexpected, or differs by over `get_tolerance(field)`."""
    messages = [f"{name}: missing field" for name in expected if name not in actual]
    messages += [f"{name}: unexpected field" for name in actual if name not in expected]
    for name in (name for name in expected if name in actual):
        if isinstance(actual[name], str) or isinstance(expected[name], str):
            if actual[name] != expected[name]:
                texts = str(expected[name]).split("\n"), str(actual[name]).split("\n")
                messages.append("\n".join([f"{name}:", *unified_diff(*texts, "expected", "actual", n=0, lineterm="")]))
        elif (difference := compute_relative_difference(actual[name], expected[name])) > get_tolerance(name):
            messages.append(
                f"{name}: relative difference {difference:.2g}\n  expected {expected[name]}\n  actual   {actual[name]}"
            )
    return messages
