"""The maximum input sizes. Each is validated before the computation that it limits."""

LIMITS = {
    "encoded columns of X": 200_000,
    "cells of X": 1_000_000_000,
    "levels of one column": 2_000,
    "columns of a joint density": 10,
    "candidates": 200_000,
    "groups": 100_000,
    "columns in a file": 200_000,
    "cells in memory": 500_000_000,
    "characters in a line": 20_000_000,
    "unpacked bytes in a workbook": 1_000_000_000,
    "cells in a sheet": 50_000_000,
    "bytes in a saved fit": 500_000_000,
    "levels of nesting in a saved fit": 40,
}


def validate_limit(limit_name: str, value: float, remedy: str = "") -> None:
    """Raise ValueError if `value` exceeds `LIMITS[limit_name]`. `remedy` is appended to the message."""
    if value > LIMITS[limit_name]:
        message = f"found {value:,.0f} {limit_name}, but the limit is {LIMITS[limit_name]:,}"
        raise ValueError(f"{message}; {remedy}" if remedy else message)
