"""The period search, against the definition of the Fourier transform and signals of known period."""

import numpy as np
import pytest

from rhofit.models.univariate import period_search
from rhofit.models.univariate.period_search import Periodogram
from rhofit.models.univariate.poisson_glm import fit_log_linear_means


@pytest.mark.parametrize(("padding", "min_frequency"), [(8, 2.5), (4, 8)])
def test_periodogram_and_peak_match_the_direct_fourier_sum(padding, min_frequency):
    values = np.random.default_rng(0).normal(size=64)
    frequencies = np.arange(min_frequency, 30, 1 / padding)
    expected = np.abs(np.exp(-2j * np.pi * np.outer(frequencies, np.arange(64) / 64)) @ values) ** 2
    periodogram = Periodogram.from_grid(values, padding, min_frequency, 30)
    assert periodogram.power == pytest.approx(expected)
    for max_frequency in (12, 30):
        assert periodogram.find_peak(0.0, max_frequency) == frequencies[expected[frequencies < max_frequency].argmax()]


def test_peak_must_exceed_the_threshold_at_its_frequency():
    periodogram = Periodogram(np.array([1.0, 9.0, 2.0, 5.0]), min_frequency=3, padding=2)
    assert periodogram.find_peak(4.0, 5) == 3.5
    assert periodogram.find_peak(np.array([10.0, 10.0, 4.0, 4.0]), 5) == 4.5
    assert periodogram.find_peak(9.0, 5) is None


def test_cycle_count_is_detected_and_refined_on_unequal_cells():
    edges = 2 * np.linspace(0, 1, 301) ** 1.2 - 1
    x = (edges[1:] + edges[:-1]) / 2
    constant_means = 5000 * np.diff(edges)
    counts = constant_means * np.exp(0.3 * x + 0.5 * np.sin(np.pi * 11.3 * x + 1))
    design = np.array([np.ones(300), x])
    trend = fit_log_linear_means(design, counts, constant_means)
    cycle_count = period_search.find_cycle_count(edges, counts - trend, counts.sum(), 75)
    assert cycle_count == pytest.approx(11.3, abs=1 / 8)
    refined = period_search.refine_cycle_count(x, counts, design, trend, constant_means, cycle_count, 3)
    assert refined == pytest.approx(11.3, abs=1e-5)


@pytest.mark.parametrize(("period", "tolerance"), [(7.0, 1e-12), (7.3456, 1e-3)])
def test_seasonal_period_is_detected_and_rounded_only_if_round(period, tolerance):
    days = np.arange(1000) + 0.5
    residuals = 0.1 * np.sin(2 * np.pi * days / period) + np.random.default_rng(0).normal(size=1000) / 1000**0.5
    cycle_count = period_search.find_seasonal_cycle_count(days / 10, residuals, 100.0, 8, 500)
    assert cycle_count == pytest.approx(1000 / period, abs=1 / 4)
    refined = period_search.refine_seasonal_period(days / 10, residuals, 100.0, cycle_count, 10.0)
    assert 10 * refined == pytest.approx(period, abs=tolerance)


def test_white_noise_has_no_period():
    residuals = np.random.default_rng(1).normal(size=400) / 20
    edges = np.arange(401.0)
    assert period_search.find_cycle_count(edges, residuals, 1.0, 100) is None
    assert period_search.find_seasonal_cycle_count(edges[1:] - 0.5, residuals, 400.0, 8, 200) is None
