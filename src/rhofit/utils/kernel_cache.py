"""A Numba cache that is keyed by everything that is compiled into a kernel.

Numba checks only the file that defines a kernel. The machine code also contains the functions that the kernel
calls and the values of the globals that they read, wherever those are defined, and depends on the compile options.
"""

import dis
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher


class DependencyCache(FunctionCache):  # type: ignore[misc]
    """Stores a kernel in files that are named by its fingerprint, and deletes its other versions on saving.

    The fingerprint is computed on the first call for each signature, when all globals are defined.
    Raises RuntimeError if no cache directory is writable.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher
        # Numba's base name is "module.function-line.py315". The fingerprint replaces the line number.
        self._kernel_name, _, suffix = self._impl.filename_base.rpartition("-")
        self._python_tag = suffix.partition(".")[2]

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        self._select_files()
        return super().load_overload(signature, target_context)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        base_name = self._select_files()
        super().save_overload(signature, compile_result)
        for path in Path(self.cache_path).glob(f"{self._kernel_name}-*.{self._python_tag}.*nb[ic]"):
            if not path.name.startswith(base_name):
                with suppress(OSError):  # another process may have deleted or opened it
                    path.unlink()

    def _select_files(self) -> str:
        """Point the cache at the files of the current fingerprint, and return their base name."""
        fingerprint = compute_fingerprint(self._dispatcher)
        base_name = f"{self._kernel_name}-{fingerprint[:16]}.{self._python_tag}"
        self._cache_file = IndexDataCacheFile(self.cache_path, base_name, fingerprint)
        return base_name


def compute_fingerprint(dispatcher: Dispatcher) -> str:
    """Hash the bytecode, options and globals of a kernel and of its transitive callees, but not their line numbers."""
    return hashlib.sha256(repr((np.__version__, _describe_value(dispatcher, {}))).encode()).hexdigest()


def _describe_value(value: object, visit_order: dict[int, int]) -> object:
    """Return a structure whose `repr` identifies `value` in every process. Each function is described once."""
    match value:
        case Dispatcher():
            return _describe_value((value.targetoptions, value.py_func), visit_order)
        case FunctionType() if id(value) in visit_order:
            return visit_order[id(value)]
        case FunctionType():
            visit_order[id(value)] = len(visit_order)
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            inputs = value.__code__, value.__defaults__, closure, list(_resolve_globals(value))
            return value.__module__, value.__qualname__, _describe_value(inputs, visit_order)
        case CodeType():
            bytecode = value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
            return bytecode, _describe_value(value.co_consts, visit_order)
        case np.ndarray():
            return value.dtype, value.shape, value.strides, value.tobytes()
        case dict():
            return _describe_value(sorted(value.items()), visit_order)
        case set() | frozenset():
            return sorted(map(repr, value))
        case tuple() | list():
            return _describe_value(type(value), visit_order), [_describe_value(item, visit_order) for item in value]
        case type():
            return value.__module__, value.__qualname__, vars(value).get("_fields")  # the fields of a named tuple
        case ModuleType() | BuiltinFunctionType():
            return value.__name__
    return repr(value)


def _resolve_globals(function: FunctionType) -> Iterator[object]:
    """Yield the value of each global that `function` reads, following attributes of modules.

    Numba has its own implementations of NumPy's functions, so those are represented by their names.
    """
    for name, *attributes in _list_global_paths(function.__code__):
        value = function.__globals__.get(name, name)  # a builtin is represented by its name
        while attributes and isinstance(value, ModuleType):
            value = getattr(value, attributes.pop(0))
        is_numpy_function = isinstance(value, FunctionType | type(np.sum)) and value.__module__.startswith("numpy")
        yield value.__name__ if is_numpy_function else value


@cache
def _list_global_paths(code: CodeType) -> list[list[str]]:
    """Return each global that `code` or its nested code loads, with the attributes that it then loads from it.

    The bytecode is decoded here because `dis.get_instructions` would add about 1 ms per kernel to start-up.
    """
    paths: list[list[str]] = []
    is_in_path, extended_argument = False, 0
    for opcode, low_byte in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if not opcode:  # an inline cache entry
            continue
        argument, extended_argument = extended_argument | low_byte, 0
        match dis.opname[opcode]:
            case "EXTENDED_ARG":
                extended_argument = argument << 8
            case "LOAD_GLOBAL":
                paths.append([code.co_names[argument >> 1]])
                is_in_path = True
            case "LOAD_ATTR" if is_in_path:
                paths[-1].append(code.co_names[argument >> 1])
            case _:
                is_in_path = False
    nested_code = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return paths + [path for inner_code in nested_code for path in _list_global_paths(inner_code)]
