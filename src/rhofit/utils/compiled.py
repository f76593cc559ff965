"""Numba compilation decorators, and versions of exp and log that do not prevent the vectorization of loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np

from rhofit.utils.kernel_cache import DependencyCache

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, and cache the result beside the package or in the user's cache directory."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no cache directory is writable
            dispatcher._cache = DependencyCache(dispatcher)
    return cast(F, dispatcher)


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a scalar function into the loops that call it. Only kernels may call the result."""
    options = {**_OPTIONS, "fastmath": {"contract"}, "no_cpython_wrapper": True}
    return cast(F, numba.njit(forceinline=True, **options)(function))


_LOG_2 = 0.6931471805599453


@compile_inline
def compute_fast_exp(x: float) -> float:
    """Return e^x to a precision of 1e-13. `x` is clipped to ±300, so that products of results are normal floats."""
    x = x if x > -300.0 else -300.0
    x = x if x < 300.0 else 300.0
    exponent = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - exponent * _LOG_2
    series = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800)))
    series = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * series)))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * series)))
    return series * np.int64((np.int64(np.int32(exponent)) + 1023) << 52).view(np.float64)


@compile_inline
def compute_fast_log(x: float) -> float:
    """Return log(x) to a precision of 1e-13. `x` must be a positive, finite, normal float."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between √½ and √2
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15)))))))
    return 2 * s * series + np.int32(exponent) * _LOG_2
