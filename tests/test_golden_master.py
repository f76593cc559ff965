"""Seeded calls of the public API reproduce the outputs in `golden/expected`. See `golden/record.py` to update them."""

import numpy as np
import pytest
from golden.cases import CASES
from golden.comparison import find_differences, flatten_record, read_record
from golden.registry import EXPECTED_DIRECTORY, run_case


def get_tolerance(field):
    """Allow for the CPU-dependent order of summation, whose rounding error is largest in unselected candidates."""
    return 3e-4 if "table." in field and "to_table." not in field else 1e-6


@pytest.mark.parametrize("name", CASES)
def test_case_reproduces_expected_outputs(name):
    differences = find_differences(run_case(name), read_record(EXPECTED_DIRECTORY / f"{name}.json"), get_tolerance)
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


def test_every_expected_file_has_a_case():
    assert {path.stem for path in EXPECTED_DIRECTORY.iterdir()} == set(CASES)


@pytest.mark.parametrize(
    "change",
    [
        {"text": "b"},
        {"short": [1.0, 2.0001, np.inf]},
        {"short": [1.0, np.nan, np.inf]},
        {"short": [1.0, 2.0, 3.0]},
        {"short": [1.0, 2.0]},
        {"long": np.r_[0, 1.1, 2:100]},
        {"long": np.r_[0, 2, 1, 3:100]},
        {"extra": 1},
    ],
)
def test_comparison_detects_a_changed_field(change):
    outputs = {"text": "a", "short": [1.0, 2.0, np.inf], "long": np.arange(100.0)}
    (message,) = find_differences(flatten_record(outputs | change), flatten_record(outputs), get_tolerance)
    assert message.startswith(next(iter(change)))
