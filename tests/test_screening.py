"""Screening of a column for rounding, heaping, duplication and atoms, and its frequency table."""

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rhofit as rf
from rhofit.data.streaming.passes import build_frequency_table, sum_bin_weights
from rhofit.data.streaming.source import ArraySource

TRUE_DISTRIBUTION = stats.gamma(9, scale=4.5)
X = TRUE_DISTRIBUTION.rvs(8000, random_state=0)
UNIFORMS = np.random.default_rng(1).random(8000)

RECORDED_COLUMNS = {
    "integers": np.round(X),
    "a coarse step": np.round(X / 7) * 7,
    "float32": np.round(X, 1).astype(np.float32),
    "two significant digits": np.array([float(f"{x * 3:.2g}") for x in X]) / 3,
    "heaped on fives and tens": np.select(
        [UNIFORMS < 0.15, UNIFORMS < 0.4], [X.round(-1), (X / 5).round() * 5], X.round()
    ),
    "mixed precision": np.where(UNIFORMS < 0.5, np.round(X), X),
    "thirds to three decimals": np.round(np.round(X * 3) / 3, 3),
    "differences of timestamps": (1.7e9 + UNIFORMS * 1e9 + np.round(X, 1)) - (1.7e9 + UNIFORMS * 1e9),
    "duplicated rows": np.repeat(X[:2000], 1 + np.arange(2000) % 7),
}


@pytest.mark.parametrize("name", RECORDED_COLUMNS)
def test_rounding_heaping_and_duplication_create_no_spurious_modes(name):
    fit = rf.density(RECORDED_COLUMNS[name])
    histogram = rf.histogram(RECORDED_COLUMNS[name])
    assert naive.compute_l1_distance(fit.pdf, TRUE_DISTRIBUTION.pdf, 0, 150) < 0.06
    assert (len(fit.modes), fit.atoms) == (1, {})
    assert naive.compute_l1_distance(histogram.pdf, TRUE_DISTRIBUTION.pdf, 0, 150) < 0.2
    assert histogram.counts.min() > 0


@pytest.mark.parametrize("digits", [0, 2, 12])
def test_excess_zeros_and_clipped_values_are_atoms(digits):
    x = np.round(np.minimum(2 * X, 100), digits) * (UNIFORMS > 0.7)
    fit = rf.density(x)
    assert fit.atoms == pytest.approx({0: 0.7, 100: 0.3 * TRUE_DISTRIBUTION.sf(50)}, abs=0.015)
    assert naive.compute_integral(fit.pdf, -5, 105) == pytest.approx(1 - sum(fit.atoms.values()), abs=0.002)
    assert list(fit.ppf([0.1, 0.6, 0.98])) == [0, 0, 100]
    assert fit.cdf(0) - fit.cdf(-1e-9) == pytest.approx(fit.atoms[0])
    assert np.mean(fit.rvs(4000, rng=0) == 0) == pytest.approx(0.7, abs=0.03)
    assert fit.mean() == pytest.approx(x.mean(), rel=0.01)


@pytest.mark.parametrize(
    "distribution", [stats.poisson(0.3), stats.poisson(6), stats.geom(0.5), stats.zipf(2.5), stats.binom(1, 0.3)]
)
def test_count_data_preserve_masses_without_atoms(distribution):
    fit = rf.density(distribution.rvs(20_000, random_state=2))
    k = np.arange(8)
    assert fit.atoms == {}
    assert fit.cdf(k + 0.5) == pytest.approx(distribution.cdf(k), abs=0.012)


def test_narrow_peaks_on_round_numbers_are_not_heaping():
    rng = np.random.default_rng(3)
    fit = rf.density(np.round(rng.choice([0, 100, 200, 300, 400], 3000) + rng.normal(0, 2, 3000)))
    assert fit.pdf(200) == pytest.approx(0.04, rel=0.15)


def test_rounded_nonnegative_values_have_negligible_mass_below_zero():
    fit = rf.density(np.round(np.random.default_rng(4).exponential(size=5000), 1))
    assert fit.cdf(0) < 0.002


def test_constant_data_are_one_atom():
    fit = rf.density([0.3, 0.1 + 0.2] * 10)
    assert (fit.atoms, fit.ppf(0.5), fit.std()) == ({0.3: 1}, 0.3, 0)
    assert np.isfinite(fit.logpdf(7))


def test_density_of_two_values_is_centered_between_them():
    fit = rf.density([1.0, 3.0])
    assert fit.cdf(2) == pytest.approx(0.5, abs=0.15)


def test_cdf_is_accurate_over_forty_orders_of_magnitude():
    for sign in (1, -1):
        fit = rf.density(sign * 10 ** (40 * UNIFORMS - 20))
        assert fit.cdf(np.sort(sign * 10.0 ** np.array([-10, 0, 10]))) == pytest.approx([0.25, 0.5, 0.75], abs=0.02)


@given(st.integers(0, 99), st.sampled_from([300, 50_000]), st.sampled_from([1, 4, 15]))
def test_frequency_table_is_invariant_to_order_and_chunking(seed, row_count, digits):
    rng = np.random.default_rng(seed)
    x = np.round(rng.standard_cauchy(row_count), digits) * (rng.random(row_count) > 0.1)
    expected = build_frequency_table(ArraySource(x))
    actual = build_frequency_table(ArraySource(np.sort(x) if seed % 2 else x[::-1], chunk_count=7))
    assert all(np.array_equal(getattr(expected, name), getattr(actual, name)) for name in ("low", "high", "weights"))
    assert np.array_equal(expected.cumulative_weights[1:], np.searchsorted(np.sort(x), expected.high, side="right"))


def test_large_sample_preserves_gap_and_atom():
    rng = np.random.default_rng(5)
    x = np.r_[rng.uniform(0, 1, 400_000), rng.uniform(5, 6, 200_000), np.full(600, 0.123)]
    fit = rf.density(x)
    assert fit.atoms == pytest.approx({0.123: 0.001}, rel=0.01)
    assert np.diff(fit.cdf([1.001, 4.999]))[0] < 10 / len(x)


def test_bin_sums_preserve_small_weights_next_to_large_weights():
    source = ArraySource(np.arange(4.0), np.array([1e20, 1, 1e-20, 1e-20]), chunk_count=2)
    assert list(sum_bin_weights(source, np.array([0, 1, 2, 3.0]))) == [1e20, 1, 2e-20]
