"""`rf.intensity`: rates, change points, cycles, observation windows and errors."""

import datetime
import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import rhofit as rf

RNG = np.random.default_rng(0)
STEP_TIMES = np.r_[RNG.uniform(0, 10, 1000), RNG.uniform(4, 10, 1500)]


@given(st.integers(0, 999), st.integers(1, 600), st.sampled_from([1e-6, 1.0, 1e6]))
def test_rate_integrates_to_event_count_in_any_order_and_units(seed, event_count, unit):
    t = np.random.default_rng(seed).random(event_count) ** 2
    fit = rf.intensity(t, window=(0, 1))
    scaled_fit = rf.intensity(t[::-1] * unit, window=(0, unit))
    assert fit.expected(0, 1) == pytest.approx(event_count)
    assert fit.expected(0.2, 0.9) == pytest.approx(naive.compute_integral(fit.rate, 0.2, 0.9), rel=1e-3)
    assert scaled_fit.expected(0, 0.3 * unit) == pytest.approx(fit.expected(0, 0.3), rel=0.03)


def test_homogeneous_process_selects_constant_rate():
    fits = [rf.intensity(np.random.default_rng(seed).random(500), window=(0, 1)) for seed in range(20)]
    assert sum(fit.selection.selected == "constant" for fit in fits) >= 18


def test_change_point_is_detected_and_located():
    fit = pickle.loads(pickle.dumps(rf.intensity(STEP_TIMES, window=(0, 10))))
    (change,) = fit.changes
    assert change.low < 4 < change.high < change.low + 0.3
    assert (change.before, change.after) == pytest.approx((100, 350), rel=0.12)
    assert "jumps from" in fit.summary()
    assert fit.plot(Figure().subplots()).get_xlim() == (0, 10)


def test_periodic_rate_is_recovered():
    rng = np.random.default_rng(1)
    t = rng.uniform(0, 30, 2000)
    fit = rf.intensity(t[rng.random(2000) < (1 + 0.8 * np.sin(2 * np.pi * t)) / 2], window=(0, 30))
    assert fit.rate([20.25, 20.75]) == pytest.approx([60, 6.7], rel=0.35)


def test_window_gaps_do_not_bias_rate_or_receive_simulated_events():
    rng = np.random.default_rng(1)
    fit = rf.intensity(np.r_[rng.uniform(0, 10, 500), rng.uniform(30, 40, 500)], window=[(30, 40), (0, 10)])
    assert fit.rate([0, 10, 20, 30, 40, 99]) == pytest.approx(50)
    t = fit.simulate(rng=0)
    assert len(t) == pytest.approx(1000, abs=100)
    assert not np.any((t > 10) & (t < 30))


def test_rate_is_zero_where_window_has_no_events():
    assert rf.intensity(STEP_TIMES, window=(0, 20)).rate([9.5, 12]) == pytest.approx([350, 0], abs=30)
    empty_fit = rf.intensity([], window=(0, 5))
    assert (empty_fit.rate(2), empty_fit.expected(0, 5), len(empty_fit.simulate(rng=0))) == (0, 0, 0)


def test_omitted_window_is_estimated():
    fit = rf.intensity(STEP_TIMES)
    assert fit.window[0] == pytest.approx([0, 10], abs=0.05)
    assert "window was estimated" in fit.summary()


def test_times_rounded_to_days_give_constant_rate():
    start = np.datetime64("2024-01-01")
    rng = np.random.default_rng(1)
    day = np.timedelta64(1, "D")
    fit = rf.intensity(start + day * rng.integers(0, 30, 30_000), window=(start, start + 30 * day))
    assert fit.rate(start + np.arange(720) * np.timedelta64(1, "h")) == pytest.approx(1000)


def test_time_zone_is_preserved_and_unit_scales_rate():
    start = pd.Timestamp("2024-06-01", tz="Asia/Tokyo")
    t = pd.Series(start + pd.to_timedelta(STEP_TIMES, unit="D"))
    fit = rf.intensity(t, window=("2024-06-01", datetime.date(2024, 6, 11)), unit="h")
    assert fit.rate(start + pd.Timedelta(days=7)) == pytest.approx(350 / 24, rel=0.1)
    assert fit.expected(start, start + pd.Timedelta(days=10)) == pytest.approx(2500, rel=0.01)
    assert abs(fit.changes[0].at - start - pd.Timedelta(days=4)) < pd.Timedelta(hours=3)
    assert fit.changes[0].at.utcoffset() == fit.simulate(rng=0)[0].utcoffset() == datetime.timedelta(hours=9)
    assert rf.intensity(t, unit=datetime.timedelta(days=7)).rate(t[0]) == pytest.approx(7 * rf.intensity(t).rate(t[0]))


def test_rate_is_accurate_at_extreme_time_scale():
    assert rf.intensity(1e200 * STEP_TIMES, window=(0, 1e201)).rate(2e200) == pytest.approx(1e-198, rel=0.1)


def test_plane_intensity_has_no_boundary_bias():
    rng = np.random.default_rng(1)
    points = np.vstack([rng.uniform(0, [4, 2], (3000, 2)), rng.normal([3, 1], 0.15, (600, 2))])
    fit = rf.intensity(points, window=[(0, 4), (0, 2)])
    assert fit.rate([[0, 1], [1, 0], [1, 2], [0.5, 0.5]]) == pytest.approx(375, rel=0.2)
    assert fit.expected((0, 0), (4, 2)) == pytest.approx(3600, rel=0.01)
    assert fit.simulate(rng=0).shape[1] == 2
    assert fit.plot(Figure().subplots()).get_xlabel() == "x0"
    assert rf.intensity([[1, 1]], window=[(0, 4), (0, 2)]).rate([2, 1]) == 1 / 8


@pytest.mark.parametrize("models", ["regular", "irregular", "greedy", "dyadic", "strategies", "polynomials"])
def test_baraud_estimators_recover_step_rate(models):
    fit = rf.intensity(STEP_TIMES[(STEP_TIMES < 6) | (STEP_TIMES > 7)], window=[(0, 6), (7, 10)], models=models)
    assert fit.rate([2, 5.9, 7.1]) == pytest.approx([100, 350, 350], rel=0.25)


def test_theory_penalty_reports_risk_bound():
    fit = rf.intensity(STEP_TIMES, window=(0, 10), penalty="theory")
    assert fit.rate(5) == pytest.approx(250)
    assert "Theorem 3" in fit.summary()


def test_theory_penalty_uses_exact_counts_in_large_sample():
    rng = np.random.default_rng(1)
    t = np.r_[rng.random(100_000), rng.random(300_000) / 4]
    fit = rf.intensity(t, window=(0, 1), penalty="theory")
    assert fit.rate(0.1) == pytest.approx(4 * np.sum(t < 0.25), abs=0.1)


def test_select_accepts_intensity_as_candidate():
    new_events = rf.Events(rf.intensity(STEP_TIMES, window=(0, 10)).simulate(rng=1), window=(0, 10))
    selection = rf.select([250.0, rf.intensity(STEP_TIMES, window=(0, 10))], new_events)
    assert (selection.index, selection.table["dimension"][1] > 1) == (1, True)


@pytest.mark.parametrize(
    ("t", "options", "message"),
    [
        ([1, 7], {"window": (0, 5)}, "outside the window, the first at 7"),
        ([1, 3], {"window": [(0, 2), (4, 5)]}, "outside the window"),
        ([1], {"window": (5, 0)}, "low < high"),
        ([], {}, "pass window"),
        ([2, 2], {}, "pass window"),
        ([1, 2], {"unit": "h"}, "unit is for dates"),
        (np.array([1, 2], dtype="M8[D]"), {"unit": "fortnight"}, "unit must be"),
        ([[1, 9]], {"window": [(0, 4), (0, 2)]}, "outside the window"),
    ],
)
def test_invalid_input_raises_descriptive_error(t, options, message):
    with pytest.raises(ValueError, match=message):
        rf.intensity(t, **options)


def test_event_near_boundary_does_not_inflate_rate():
    t = np.append(STEP_TIMES[::12], 10 - 1e-6)
    assert rf.intensity(t, window=(0, 10)).rate(np.linspace(9.99, 10, 50)).max() < 45


def test_daily_and_weekly_cycles_are_recovered(tmp_path):
    def compute_true_rate(t):
        return 100 * (1 + 0.8 * np.sin(2 * np.pi * t)) * np.where(t % 7 < 5, 1, 0.4) * (1 + t / 365) / 2

    rng = np.random.default_rng(0)
    t = rng.uniform(0, 365, rng.poisson(180 * 365))
    t = t[(180 * rng.random(len(t)) < compute_true_rate(t)) & ((t < 100) | (t > 130))]
    fit = rf.intensity(t, window=[(0, 100), (130, 365)])
    points = rng.uniform(0, 365, 3000)
    assert "every 1.\nIt has a cycle that repeats every 7." in fit.summary()
    assert np.abs(fit.rate(points) - compute_true_rate(points)).mean() < 0.05 * compute_true_rate(points).mean()
    assert fit.expected([0, 130], [100, 365]).sum() == pytest.approx(len(t))
    assert np.mean(fit.simulate(rng=0) % 1 < 0.5) == pytest.approx(np.mean(t % 1 < 0.5), abs=0.02)
    fit.save(path := tmp_path / "fit.json")
    assert path.stat().st_size < 300_000
    np.testing.assert_array_equal(rf.load(path).band(points), fit.band(points))


@pytest.mark.parametrize("event_count", [150, 1000, 30_000])
def test_time_resolution_is_not_detected_as_cycle(event_count):
    t = np.random.default_rng(0).integers(0, 2000, event_count)
    assert rf.intensity(t, window=(0, 2000)).selection.selected == "constant"
