"""A cached kernel is recompiled when, and only when, something that is compiled into it changes."""

import dis
import os
import subprocess
import sys

import numba
import pytest

from rhofit.utils import kernel_cache

HELPERS = """
import numpy as np
from rhofit.utils.compiled import compile_inline, compile_kernel

FACTOR = 2
OFFSET = 100
TABLE = np.array([1000])

@compile_inline
def scale_value(x):
    return FACTOR * x + 0

@compile_kernel
def transform_value(x):
    return scale_value(x) + TABLE[0]
"""
KERNELS = """
from rhofit.utils.compiled import compile_kernel
from package import helpers
from package.helpers import transform_value

@compile_kernel
def compute_dependent(x):
    return transform_value(x) + helpers.OFFSET

@compile_kernel
def compute_unrelated(x):
    return x + DEFINED_LATER

DEFINED_LATER = 1
"""
PROGRAM = """
from package.kernels import compute_dependent, compute_unrelated
print(compute_dependent(1), compute_unrelated(1), len(compute_dependent.stats.cache_hits),
      len(compute_unrelated.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "package"
    directory.mkdir()
    (directory / "helpers.py").write_text(HELPERS)
    (directory / "kernels.py").write_text(KERNELS)
    return directory


def run_kernels(package, setup="", **variables):
    """Return the result of `compute_dependent`, and the cache hit counts of both kernels, from a new process."""
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "NUMBA_DISABLE_JIT": "0"} | variables
    command = [sys.executable, "-B", "-c", setup + PROGRAM]  # -B, since a .pyc can miss an edit within one second
    output = subprocess.check_output(command, cwd=package.parent, env=environment)
    dependent_result, unrelated_result, *hit_counts = map(int, output.split())
    assert unrelated_result == 2
    return dependent_result, *hit_counts


def edit_file(path, old_text, new_text):
    path.write_text(path.read_text().replace(old_text, new_text))


def test_only_changed_dependencies_invalidate_the_cache(package):
    assert run_kernels(package) == (1102, 0, 0)
    assert run_kernels(package) == (1102, 1, 1)
    for path in package.glob("*.py"):
        edit_file(path, "@compile_kernel", "# A comment that shifts the line numbers.\n@compile_kernel")
    assert run_kernels(package) == (1102, 1, 1)
    for old_text, new_text, expected in [
        ("x + 0", "x + 10", 1112),  # a function that is inlined into a callee
        ("FACTOR = 2", "FACTOR = 3", 1113),  # a constant of that function
        ("OFFSET = 100", "OFFSET = 200", 1213),  # an attribute of a module
        ("[1000]", "[2000]", 2213),  # an array
    ]:
        edit_file(package / "helpers.py", old_text, new_text)
        assert run_kernels(package) == (expected, 0, 1)
    setup = "from rhofit.utils import compiled; compiled._OPTIONS['fastmath'] = False"
    assert run_kernels(package, setup) == (2213, 0, 0)
    assert sorted(path.suffix for path in (package / "__pycache__").iterdir()) == [".nbc"] * 3 + [".nbi"] * 3


def test_kernels_run_without_a_writable_cache_directory(package):
    (package / "__pycache__").touch()  # a file in place of the directory blocks any user, including root
    variables = {"NUMBA_CACHE_LOCATOR_CLASSES": "InTreeCacheLocator"}
    assert run_kernels(package, **variables) == (1102, 0, 0)
    assert not list(package.parent.rglob("*.nb[ic]"))


def count_down(x):
    return count_down(x - 1) if x else 0


def test_fingerprint_of_a_recursive_kernel_is_repeatable():
    fingerprints = {kernel_cache.compute_fingerprint(numba.njit(count_down)) for _ in range(2)}
    assert len(fingerprints) == 1


def test_global_paths_are_decoded_with_extended_arguments():
    source = "lambda local: (" + ", ".join(f"module{k}.inner.value{k}, local.other" for k in range(200)) + ")"
    code = eval(source).__code__
    assert any(instruction.opname == "EXTENDED_ARG" for instruction in dis.get_instructions(code))
    assert kernel_cache._list_global_paths(code) == [[f"module{k}", "inner", f"value{k}"] for k in range(200)]
