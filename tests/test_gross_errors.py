"""Missing-value codes and gaps: what is a gross error, and what is data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhofit.preprocessing.gross_errors import find_missing_value_codes, find_rows_beyond_gap

CLEAN_SAMPLERS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(0, 1.5, n) - 1,
    "pareto": lambda rng, n: rng.pareto(1.5, n) - 0.6,
    "t3": lambda rng, n: rng.standard_t(3, n),
    "zero-inflated": lambda rng, n: (rng.random(n) < 0.1) * rng.lognormal(5, 1, n),
    "shifted atom": lambda rng, n: 1 + (rng.random(n) < 0.1) * rng.lognormal(5, 1, n),
    "heteroscedastic": lambda rng, n: rng.normal(size=n) * rng.lognormal(0, 1, n),
    "rounded": lambda rng, n: rng.normal(0, 0.7, n).round(),
    "counts": lambda rng, n: rng.poisson(0.3, n) * 1.0,
    "binary": lambda rng, n: (rng.random(n) < 0.03) * 1.0,
}


@pytest.mark.parametrize("code", [99, -99, -999, 9999.9, -9.99, 99999, 999999999, float(np.float32(-99.9))])
@pytest.mark.parametrize("code_count", [1, 100])
def test_missing_value_code_is_found(code, code_count):
    y = np.random.default_rng(0).normal(20, 3, 500)
    y[:code_count] = code
    assert np.flatnonzero(find_missing_value_codes(y)).tolist() == list(range(code_count))


def test_several_missing_value_codes_coexist():
    y = np.r_[-999, -99, 99, 999, 999, np.tile([1.0, 2, 3, 4, 5], 10)]
    assert np.flatnonzero(find_missing_value_codes(y)).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "y", [np.arange(100), np.arange(1000).clip(0, 99), np.r_[np.arange(50), 1000], [99] * 9, [0] * 9 + [99], []]
)
def test_values_that_continue_the_data_or_are_not_nines_are_not_codes(y):
    assert not find_missing_value_codes(np.array(y, dtype=float)).any()


@pytest.mark.parametrize("row_count", [200, 5000])
@pytest.mark.parametrize("name", CLEAN_SAMPLERS)
def test_clean_rows_are_rarely_beyond_a_gap(name, row_count):
    rng = np.random.default_rng(0)
    assert np.mean([find_rows_beyond_gap(CLEAN_SAMPLERS[name](rng, row_count)) for _ in range(100)]) < 0.001


def test_single_row_at_seven_and_a_half_sigma_is_beyond_a_gap():
    rng = np.random.default_rng(0)
    assert np.mean([find_rows_beyond_gap(np.r_[7.5, rng.normal(size=200)])[0] for _ in range(100)]) > 0.85


@pytest.mark.parametrize("row_count", [100, 1000, 100_000])
def test_tenth_of_the_rows_at_twenty_sigma_is_beyond_a_gap(row_count):
    rng = np.random.default_rng(0)
    is_error = np.arange(row_count) < row_count // 10
    magnitudes = np.where(is_error, rng.normal(20, 4, row_count), rng.normal(size=row_count))
    assert np.mean(find_rows_beyond_gap(magnitudes) != is_error) < 0.001


def test_errors_of_very_different_sizes_do_not_mask_each_other():
    magnitudes = np.r_[1e300, 1e20, 1e3, 30, np.random.default_rng(0).normal(size=100).round()]
    assert np.flatnonzero(find_rows_beyond_gap(magnitudes)).tolist() == [0, 1, 2, 3]


@given(st.integers(0, 1000), st.integers(0, 300), st.floats(1e-50, 1e50))
def test_gap_is_invariant_to_scale_and_row_order(seed, row_count, factor):
    rng = np.random.default_rng(seed)
    magnitudes = rng.normal(size=row_count) + 15 * (rng.random(row_count) < 0.05)
    order = rng.permutation(row_count)
    mask = find_rows_beyond_gap(magnitudes)
    assert np.array_equal(find_rows_beyond_gap(factor * magnitudes[order]), mask[order])
    assert mask.sum() <= row_count / 4
    assert np.all(magnitudes[mask] > 0)
