"""Structural type checks on objects from other libraries and from the user."""

from functools import cache
from typing import TypeForm, TypeIs, get_protocol_members


@cache
def _list_member_names(protocol: type) -> list[str]:
    """Sorted, so that properties are evaluated in the same order in every process."""
    return sorted(get_protocol_members(protocol))


def has_protocol_members[Interface](value: object, protocol: TypeForm[Interface]) -> TypeIs[Interface]:
    """Return whether every member of `protocol` can be read from `value`.

    `isinstance` is not a substitute, because it looks up protocol members statically. It rejects a proxy that
    forwards through `__getattr__`, and accepts a method that scikit-learn's `available_if` has disabled.
    """
    return all(hasattr(value, name) for name in _list_member_names(protocol))  # type: ignore[arg-type]
