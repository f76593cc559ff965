"""Lazy evaluation of a value that is expensive to compute."""

from collections.abc import Callable


class Deferred[Value]:
    """A callable that runs `compute_value` on the first call, caches the result and releases the function.

    `compute_value` must be picklable and deterministic.
    """

    def __init__(self, compute_value: Callable[[], Value] | None, *cached_value: Value) -> None:
        self._state = compute_value, cached_value

    @classmethod
    def from_value(cls, value: Value) -> Deferred[Value]:
        return cls(None, value)

    def __call__(self) -> Value:
        compute_value, cached_value = self._state
        if compute_value is not None:
            cached_value = (compute_value(),)
            self._state = None, cached_value
        return cached_value[0]
