"""The shared small numbers that guard floating-point arithmetic. None of them is a statistical threshold."""

TINY = 1e-300
"""Keeps a divisor or the argument of a logarithm positive. It is close to the smallest normal float64."""

SQUARE_SAFE_TINY = 1e-100
"""As `TINY`, for a value that is then squared or multiplied by another such value."""

ROUNDING_TOLERANCE = 1e-12
"""The relative rounding error of a short computation."""

TIGHT_TOLERANCE = 1e-9
"""The relative rounding error of a long sum or a matrix factorization."""

LOOSE_TOLERANCE = 1e-6
"""The relative error of values that were stored as float32 or printed with few digits."""
