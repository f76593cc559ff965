"""Detection of the resolution of rounded values."""

import numpy as np
import pytest

from rhofit.numerics.resolution import detect_resolution, find_min_gap

VALUES = np.random.default_rng(0).normal(size=500)


def compute_gaps(values):
    return np.diff(np.unique(values))


@pytest.mark.parametrize("step", [0.01, 0.25, 1 / 3])
def test_detect_resolution_recovers_the_step_at_any_offset(step):
    gaps = compute_gaps(np.round(VALUES / step) * step + 17.123)
    assert detect_resolution(gaps, tolerance=1e-6) == pytest.approx(step, rel=1e-12)


@pytest.mark.parametrize("distances", [compute_gaps(VALUES), np.empty(0), np.array([0.0, 1.0])])
def test_detect_resolution_returns_zero_without_a_lattice(distances):
    assert detect_resolution(distances, tolerance=0.1) == 0


def test_detect_resolution_averages_out_representation_error():
    gaps = compute_gaps(np.round(np.arange(301) / 3, 2))
    assert detect_resolution(gaps, tolerance=0.1) == pytest.approx(1 / 3, rel=1e-12)
    assert detect_resolution(gaps, tolerance=1e-3) == 0


def test_match_fraction_must_exceed_its_minimum():
    distances = np.append(np.full(9, 2.0), 5.0)
    assert detect_resolution(distances, tolerance=1e-3, min_match_fraction=0.89) == 2
    assert detect_resolution(distances, tolerance=1e-3, min_match_fraction=0.9) == 0


def test_distances_beyond_max_multiple_are_not_tested():
    distances = np.array([1, 2, 30.5, 40.5])
    assert detect_resolution(distances, tolerance=0.1, max_multiple=20, min_tested_fraction=0.5) == 1
    assert detect_resolution(distances, tolerance=0.1, max_multiple=20, min_tested_fraction=0.6) == 0


def test_find_min_gap_ignores_ties_and_order():
    assert find_min_gap(np.array([[3, 1], [1, 1.5]])) == 0.5
    assert find_min_gap(np.ones(3)) == 0
