"""`rf.density` on one column: invariances, model selection, input types and errors."""

import datetime
import pickle
import subprocess
import sys

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import rhofit as rf

DISTRIBUTIONS = [
    stats.norm(),
    stats.gamma(0.6),
    stats.cauchy(),
    stats.uniform(0.37, 1.3),
    stats.dweibull(2.5),
    stats.lognorm(2),
]
SAMPLE_STRATEGY = st.builds(
    lambda distribution, n, seed: distribution.rvs(n, random_state=seed),
    st.sampled_from(DISTRIBUTIONS),
    st.integers(5, 800),
    st.integers(0, 999),
)
NORMAL_SAMPLE = np.random.default_rng(0).normal(size=1000)


@given(SAMPLE_STRATEGY)
def test_pdf_cdf_sf_and_ppf_are_consistent(x):
    fit = rf.density(x)
    probabilities = np.array([1e-7, 0.01, 0.3, 0.5, 0.8, 0.999])
    quantiles = fit.ppf(probabilities)
    assert fit.cdf([-np.inf, np.inf]) == pytest.approx([0, 1])
    assert fit.cdf(quantiles) == pytest.approx(probabilities, rel=1e-4)
    assert fit.sf(quantiles) == pytest.approx(1 - probabilities, rel=1e-6)
    assert naive.compute_integral(fit.pdf, quantiles[2], quantiles[4]) == pytest.approx(0.5, abs=1e-3)
    assert np.isfinite(fit.logpdf([-1e300, *x, 1e300])).all()


@given(SAMPLE_STRATEGY, st.integers(0, 999))
def test_density_is_invariant_to_row_order(x, seed):
    assert np.array_equal(rf.density(x).pdf(x), rf.density(np.random.default_rng(seed).permutation(x)).pdf(x))


@given(SAMPLE_STRATEGY, st.sampled_from([1e-100, 1e-9, 1e3, 1e100]))
def test_density_is_scale_equivariant(x, scale):
    assert rf.density(x * scale).cdf(x * scale) == pytest.approx(rf.density(x).cdf(x), abs=0.02)


@given(st.integers(0, 999), st.sampled_from([-3e6, 1.7e9]))
def test_density_is_shift_equivariant_at_large_offsets(seed, offset):
    x = stats.dweibull(2.5).rvs(500, random_state=seed)
    assert rf.density(x + offset).cdf(x + offset) == pytest.approx(rf.density(x).cdf(x), abs=0.02)


@pytest.mark.parametrize(
    ("expected_label", "distribution"),
    [
        ("normal", stats.norm(3, 2)),
        ("uniform", stats.uniform(2.13, 5.4)),
        ("exponential", stats.expon()),
        ("lognormal", stats.lognorm(1)),
        ("gamma", stats.gamma(0.5)),
        ("Cauchy", stats.cauchy()),
        ("Pareto", stats.pareto(1.5)),
        ("beta", stats.beta(0.5, 3)),
    ],
)
def test_true_parametric_distribution_is_selected(expected_label, distribution):
    selected_labels = [rf.density(distribution.rvs(4000, random_state=seed)).selection.selected for seed in range(10)]
    assert selected_labels.count(expected_label) >= 8


def test_discontinuity_between_smooth_segments_is_preserved():
    rng = np.random.default_rng(1)
    fit = rf.density(np.r_[rng.normal(0, 2, 6000), 0.7 + rng.exponential(0.8, 4000)])
    assert fit.pdf(0.72) > 4 * fit.pdf(0.68)


def test_gap_between_clusters_has_negligible_mass():
    rng = np.random.default_rng(2)
    fit = rf.density(np.r_[rng.uniform(0, 1, 500), rng.normal(1e5, 1, 300)])
    assert np.diff(fit.cdf([1.1, 1e5 - 5]))[0] < 0.003
    assert fit.pdf([0.5, 1e5]) == pytest.approx([5 / 8, 0.15], rel=0.2)


def test_small_separated_clusters_are_modes():
    rng = np.random.default_rng(3)
    x = np.r_[rng.normal(-12, 0.4, 7), rng.normal(0, 2, 90), rng.normal(14, 0.6, 5)]
    assert rf.density(x).modes == pytest.approx([-12, 0, 14], abs=1.5)


def test_peak_on_uniform_background_has_no_boundary_bias():
    rng = np.random.default_rng(4)
    x = np.r_[rng.uniform(60, 120, 3000), 91 + 2 * rng.standard_cauchy(8000)]
    fit = rf.density(x[(x > 60) & (x < 120)])
    assert fit.modes == pytest.approx([91], abs=0.3)
    assert fit.pdf(60.01) == pytest.approx(fit.pdf(63), rel=0.15)


@pytest.mark.parametrize("outliers", [[1e15], [-9999, -9999, 1e290]])
def test_outliers_are_excluded_and_reported(outliers):
    fit = rf.density(np.r_[np.nan, NORMAL_SAMPLE, outliers], nan_policy="omit")
    assert list(fit.outliers) == list(range(1001, 1001 + len(outliers)))
    assert (fit.mean(), fit.std()) == pytest.approx((NORMAL_SAMPLE.mean(), NORMAL_SAMPLE.std()), abs=0.02)
    assert "far outlier" in fit.summary()


def test_declared_support_contains_all_mass():
    fit = rf.density(np.random.default_rng(5).uniform(0, 100, 3000), support=(0, 1e4))
    assert list(fit.pdf([-1e-9, 1e4 + 1e-6])) == [0, 0]
    assert np.isfinite(fit.logpdf([0, 5000, 1e4])).all()
    assert list(fit.ppf([0, 1])) == [0, 1e4]


def test_weights_reweight_and_frequencies_replicate_rows():
    proposal_sample = 2 * NORMAL_SAMPLE
    weights = stats.norm.pdf(proposal_sample, 1) / stats.norm.pdf(proposal_sample, 0, 2)
    assert naive.compute_l1_distance(rf.density(proposal_sample, weights=weights).pdf, stats.norm(1).pdf, -6, 8) < 0.12
    assert rf.density(proposal_sample, weights=1e-30 * weights).pdf(1) == pytest.approx(
        rf.density(proposal_sample, weights=weights).pdf(1)
    )
    values, counts = np.unique(np.round(NORMAL_SAMPLE, 1), return_counts=True)
    frequency_fit = rf.density(values, frequencies=counts)
    assert frequency_fit.n == 1000
    assert frequency_fit.pdf(values) == pytest.approx(rf.density(np.round(NORMAL_SAMPLE, 1)).pdf(values))


@pytest.mark.parametrize("is_rounded", [False, True])
def test_periodic_density_is_continuous_across_bounds(is_rounded):
    hours = np.random.default_rng(6).normal(23, 2, 3000)
    fit = rf.density((np.round(hours) if is_rounded else hours) % 24, support=(0, 24), periodic=True)
    assert naive.compute_l1_distance(fit.pdf, stats.norm(23, 2).pdf, 11, 35) < 0.07
    assert (fit.cdf(24), fit.pdf(0)) == pytest.approx((1, fit.pdf(24)))
    assert fit.modes == pytest.approx([23], abs=0.3)


def test_datetime_and_timedelta_types_are_preserved():
    durations = (NORMAL_SAMPLE * 3600).astype("timedelta64[s]")
    noon = np.datetime64("2024-03-01T12:00")
    for x in (
        noon + durations,
        pd.Series(noon + durations).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        (noon + durations).tolist(),
    ):
        fit = rf.density(x)
        assert abs(fit.ppf(0.5) - noon) < np.timedelta64(10, "m")
        assert fit.pdf(datetime.datetime(2024, 3, 1, 12)) == pytest.approx(24 * 0.4, rel=0.1)
    assert abs(rf.density(durations).std() - np.timedelta64(1, "h")) < np.timedelta64(5, "m")


@pytest.mark.parametrize(
    "build_column",
    [
        lambda x: pd.Series([*x, None], name="depth", dtype="Float64"),
        lambda x: pl.DataFrame({"depth": [*x, None]}),
        lambda x: pa.chunked_array([[*x, None]]),
        lambda x: np.ma.masked_greater([*x, 1e9], 100),
        lambda x: [*x, None],
    ],
)
def test_nan_policy_applies_to_every_container(build_column):
    with pytest.raises(ValueError, match="1 NaN, at position 1000; pass nan_policy"):
        rf.density(build_column(NORMAL_SAMPLE))
    assert rf.density(build_column(NORMAL_SAMPLE), nan_policy="omit").pdf(0) == rf.density(NORMAL_SAMPLE).pdf(0)


def test_models_and_penalty_options_constrain_selection():
    x = np.r_[NORMAL_SAMPLE, NORMAL_SAMPLE[:300] / 3 + 2]
    assert all("spline" in name for name in rf.density(x, models=["splines"]).selection.table["name"])
    assert rf.density(x, penalty=100).dimension < rf.density(x).dimension


def test_result_preserves_argument_shape_and_is_immutable():
    fit = pickle.loads(pickle.dumps(rf.density(NORMAL_SAMPLE)))
    assert [np.shape(fit.pdf(x)) for x in (0, [], np.ones((2, 3)).T)] == [(), (0,), (3, 2)]
    assert np.isnan([fit.pdf(np.nan), fit.cdf(np.nan), fit.ppf(1.5)]).all()
    assert stats.kstest(fit.rvs(2000, rng=0), fit.cdf).pvalue > 0.01
    with pytest.raises(AttributeError):
        fit.n = 3


@pytest.mark.parametrize("estimator", [rf.density, rf.histogram])
def test_column_name_is_escaped_in_plot_and_summary(estimator):
    fit = estimator(pd.Series(np.append(NORMAL_SAMPLE, 1e9), name="$\\oops$\x1b"))
    figure = Figure()
    ax = fit.plot(figure.subplots())
    figure.draw_without_rendering()
    assert ax.get_xlabel().startswith("$\\oops$")
    assert ax.get_xlim()[1] < 6
    assert "\x1b" not in repr(fit)


@pytest.mark.parametrize(
    ("x", "options", "error_type", "message"),
    [
        ([], {}, ValueError, "empty"),
        ([1, np.inf], {}, ValueError, "infinite value, at position 1"),
        (["a", "b"], {}, TypeError, "text"),
        (3.0, {}, TypeError, "array"),
        ([1, 2], {"support": (3, 1)}, ValueError, "low < high"),
        ([1, 2], {"support": (0, 1.5)}, ValueError, "outside the support"),
        ([1, 2], {"weights": [1]}, ValueError, "must match"),
        ([1, 2], {"weights": [0, 0]}, ValueError, "all zero"),
        ([1, 2], {"frequencies": [1, 0.5]}, ValueError, "fractional"),
        ([1, 2], {"models": ["spline"]}, ValueError, "did you mean 'splines'"),
        ([1, 2], {"penalty": -1}, ValueError, "penalty"),
        ([1, 2], {"periodic": True}, ValueError, "finite support"),
    ],
)
def test_invalid_input_raises_descriptive_error(x, options, error_type, message):
    with pytest.raises(error_type, match=message):
        rf.density(x, **options)


def test_density_imports_no_slow_library():
    slow_modules = "{'matplotlib', 'sklearn', 'pandas', 'scipy.stats'}"
    code = f"import sys, rhofit; rhofit.density([1, 2, 4, 9]); assert not {slow_modules} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("progress", [None, False, True])
def test_progress_bar_without_terminal_requires_progress_true(progress, monkeypatch, capsys):
    monkeypatch.setattr("rhofit.utils.progress.DISPLAY_DELAY_SECONDS", 0)
    rf.density(NORMAL_SAMPLE, progress=progress)
    stdout, stderr = capsys.readouterr()
    assert (stdout, "Fitting" in stderr) == ("", bool(progress))
