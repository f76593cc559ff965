"""The cases by name. A case takes a random generator that is seeded by its name, and returns nested outputs."""

import zlib
from pathlib import Path

import numpy as np

from .comparison import flatten_record

EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
CASES = {}


def register_cases(prefix, cases):
    CASES.update({f"{prefix}_{name}": case for name, case in cases.items()})


def register_case(function):
    """Register `run_<name>` as the case `<name>`."""
    CASES[function.__name__.removeprefix("run_")] = function
    return function


def run_case(name):
    return flatten_record(CASES[name](np.random.default_rng(zlib.crc32(name.encode()))))
