"""Saved fits of format 1 give the numbers, summary, plot and command output of the release that wrote them."""

import pytest
from golden.comparison import find_differences, read_record
from golden.saved_fits import EXPECTED_DIRECTORY, SAVED_PATHS, read_saved_fit

import rhofit as rf


def assert_expected_outputs(name, path):
    expected = read_record(EXPECTED_DIRECTORY / f"{name}.json")
    if differences := find_differences(read_saved_fit(name, path), expected, lambda _: 1e-9):
        pytest.fail("\n".join(differences), pytrace=False)


@pytest.mark.parametrize("name", sorted(SAVED_PATHS))
def test_format1_file_reproduces_expected_outputs(name):
    assert_expected_outputs(name, SAVED_PATHS[name])


@pytest.mark.parametrize("name", sorted(SAVED_PATHS))
def test_format1_file_saved_again_reproduces_expected_outputs(name, tmp_path):
    rf.load(SAVED_PATHS[name]).save(tmp_path / "fit.json")
    assert_expected_outputs(name, tmp_path / "fit.json")


def test_every_expected_file_has_a_saved_fit():
    assert {path.stem for path in EXPECTED_DIRECTORY.iterdir()} == set(SAVED_PATHS)
