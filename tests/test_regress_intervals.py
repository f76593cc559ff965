"""The confidence and prediction intervals of `rf.regress`, and its options for clusters and binary responses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import rhofit as rf


def compute_cr2_standard_error(X, y, clusters):
    """Return the CR2 standard error of the first coefficient of least squares, from its definition."""
    design = np.c_[X, np.ones(len(y))]
    projection = np.linalg.pinv(design)
    residual_maker = np.eye(len(y)) - design @ projection
    residuals, variance = residual_maker @ y, 0.0
    for label in np.unique(clusters):
        rows = np.flatnonzero(clusters == label)
        eigenvalues, eigenvectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        variance += (
            projection[0, rows] @ (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T @ residuals[rows]
        ) ** 2
    return np.sqrt(variance)


def draw_clustered_problem(seed, cluster_count=20):
    rng = np.random.default_rng(seed)
    clusters = np.repeat(np.arange(cluster_count), rng.integers(5, 15, cluster_count))
    X = np.c_[clusters % 2, rng.normal(size=len(clusters))]
    return X, X.sum(axis=1) + rng.normal(size=cluster_count)[clusters] + rng.normal(size=len(clusters)), clusters


def test_width_under_normal_noise_is_within_a_tenth_of_least_squares():
    ratios = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=100)
        y = x + rng.normal(size=100)
        ratios.append(
            np.ptp(rf.regress(x, y).intervals()) / (2 * stats.t.ppf(0.975, 98) * stats.linregress(x, y).stderr)
        )
    assert 0.95 < np.mean(ratios) < 1.1


def test_interval_of_two_groups_with_unequal_variances_matches_welch():
    rng = np.random.default_rng(0)
    is_treated = np.arange(400) < 60
    y = 6 * is_treated + rng.normal(0, 1 + 3 * is_treated)
    expected = stats.ttest_ind(y[is_treated], y[~is_treated], equal_var=False).confidence_interval()
    assert rf.regress({"treated": is_treated}, y).intervals()[0] == pytest.approx(expected, abs=0.15)


def test_cluster_standard_error_is_cr2():
    X, y, clusters = draw_clustered_problem(0)
    fit = rf.regress(X, y, keep=[0], clusters=clusters)
    assert fit.uncertainty.standard_errors[0] == pytest.approx(compute_cr2_standard_error(X, y, clusters), rel=0.02)
    assert 10 < fit.uncertainty.degrees_of_freedom[0] <= 19
    assert "within 20 clusters" in fit.summary()


def test_cluster_indicators_as_columns_leave_intervals_finite():
    X, y, clusters = draw_clustered_problem(1)
    fit = rf.regress({"x": X[:, 1], "site": [f"s{label}" for label in clusters]}, y, keep="site", clusters=clusters)
    assert np.all(np.ptp(fit.intervals(), axis=1) > 0.1)
    assert np.isfinite(fit.intervals()).all()


def test_selection_counts_clusters_only_for_columns_that_are_constant_within_them():
    false_counts = np.zeros(2)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        clusters = np.repeat(np.arange(20), 40)
        X = np.c_[rng.normal(size=800), rng.normal(size=(20, 4))[clusters]]
        y = 0.3 * X[:, 0] + rng.normal(size=20)[clusters] + rng.normal(size=800)
        fits = rf.regress(X, y), rf.regress(X, y, clusters=clusters)
        assert 0 in fits[1].columns
        assert np.isfinite(fits[1].intervals()).all()
        false_counts += [len(fit.columns) - 1 for fit in fits]
    assert false_counts[0] >= 8
    assert false_counts[1] <= 2


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
def test_rows_with_missing_clusters_follow_nan_policy(container):
    X, y, clusters = draw_clustered_problem(2)
    labels = container([None, *(f"school {label}" for label in clusters[1:])])
    with pytest.raises(ValueError, match=r"clusters.*missing"):
        rf.regress(X, y, clusters=labels)
    X[5, 1] = np.nan
    rows = np.delete(np.arange(len(y)), [0, 5])
    expected = rf.regress(X[rows], y[rows], clusters=clusters[rows]).intervals()
    assert rf.regress(X, y, clusters=labels, nan_policy="omit").intervals() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("clusters", "message"), [([1, 2], "2 rows but y has 6"), ([1] * 6, "at least 2 distinct"), ("site", "one column")]
)
def test_invalid_clusters_are_rejected(clusters, message):
    with pytest.raises(ValueError, match=message):
        rf.regress(np.arange(6), [1, 3, 2, 5, 4, 7], clusters=clusters)


def test_by_splits_clusters():
    X, y, clusters = draw_clustered_problem(3)
    is_first = clusters < 10
    expected = rf.regress(X[is_first], y[is_first], clusters=clusters[is_first]).intervals()
    assert rf.by(is_first, rf.regress, X, y, clusters=clusters)[True].intervals() == pytest.approx(expected)


@pytest.mark.parametrize("column_count", [8, 300])
def test_kept_column_is_fitted_with_its_confounders(column_count):
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(200, column_count))
    confounder = covariates[:, :4].sum(axis=1)
    X = np.c_[0.5 * confounder + 0.6 * rng.normal(size=200), covariates]
    y = 0.15 * confounder + rng.normal(size=200)
    fit = rf.regress(X, y, keep=[0])
    assert fit.columns.tolist() == [0, 1, 2, 3, 4]
    assert fit.coef[0] == pytest.approx(np.linalg.lstsq(np.c_[X[:, :5], np.ones(200)], y)[0][0], abs=0.04)


def test_saturated_table_has_the_standard_wald_interval():
    cases, trials = np.array([162, 8]), np.array([18_325, 18_198])
    log_odds_ratio = np.diff(np.log(cases / (trials - cases)))[0]
    expected = stats.norm.interval(0.95, log_odds_ratio, np.sqrt(np.sum(1 / cases + 1 / (trials - cases))))
    fit = rf.regress({"vaccine": [0, 1]}, cases, family="binomial", exposure=trials)
    assert fit.intervals()[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("event_count", [5, 12, 200])
@pytest.mark.parametrize("level", [0.9, 0.95, 0.999])
def test_cell_without_events_has_the_exact_one_sided_bound(event_count, level):
    """Given the total k, no event in the second cell has the probability (1 + rate ratio)^−k."""
    fit = rf.regress({"arm": [0, 1]}, [event_count, 0], family="poisson")
    expected = optimize.brentq(lambda bound: (1 + np.exp(bound)) ** -event_count - (1 - level), -20, 20)
    assert fit.intervals(level)[0] == pytest.approx([-np.inf, max(expected, fit.coef[0])], abs=0.03)


def test_reference_level_without_events_gives_lower_bounds():
    levels = np.repeat(list("abc"), 50)
    y = np.random.default_rng(0).poisson(3, 150) * (levels != "a")
    fit = rf.regress({"level": levels}, y, family="poisson", reference_levels={"level": "a"})
    assert fit.intervals()[:, 0] == pytest.approx([np.log(50)] * 2, abs=0.3)  # 150 events against at most 3
    assert np.all(fit.intervals()[:, 1] == np.inf)


@pytest.mark.parametrize("column", [0, 2], ids=["in the mean", "not in the mean"])
def test_prediction_interval_follows_local_scale_and_skew(column):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (12_000, 4))
    y = 5 * X[:, 0] + (0.3 + 2 * X[:, column]) * (rng.gamma(2, size=12_000) - 2)
    low, high = rf.regress(X[:2000], y[:2000]).predict_interval(X, 0.9)
    for rows in (X[:, column] < 0.3, X[:, column] > 0.7):
        assert [np.mean((y < low)[rows]), np.mean((y > high)[rows])] == pytest.approx([0.05, 0.05], abs=0.03)


def test_saved_fit_keeps_one_sided_bounds_and_scale_terms(tmp_path):
    x = np.linspace(1, 10, 300)
    fits = (
        rf.regress(x, x * (1 + 0.2 * np.random.default_rng(0).normal(size=300))),
        rf.regress(x > 5, (x < 2) * 1),
    )
    assert fits[0].scale_terms
    assert fits[1].intervals()[0, 0] == -np.inf
    for fit in fits:
        fit.save(tmp_path / "fit.json")
        loaded = rf.load(tmp_path / "fit.json")
        np.testing.assert_array_equal(loaded.intervals(0.8), fit.intervals(0.8))
        np.testing.assert_array_equal(loaded.predict_interval(x), fit.predict_interval(x))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-6, 7.0, 1e9]), has_clusters=st.booleans())
def test_intervals_are_nested_and_invariant_to_units_and_row_order(seed, unit, has_clusters):
    X, y, clusters = draw_clustered_problem(seed)
    order = np.random.default_rng(seed).permutation(len(y))
    fit = rf.regress(X, y, clusters=clusters if has_clusters else None)
    other = rf.regress(X[order], unit * y[order], clusters=-clusters[order] if has_clusters else None)
    assert other.intervals() / unit == pytest.approx(fit.intervals(), abs=0.01)
    bounds = np.c_[fit.intervals(0.99)[:, 0], fit.intervals()[:, 0], fit.coef, fit.intervals()[:, 1]]
    assert np.all(np.diff(bounds) >= 0)


def test_default_family_is_binomial_only_for_binary_responses_without_noise_or_exposure():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = x + rng.logistic(size=200) > 1
    fit = rf.regress(x, pd.Series(np.where(y, "lapsed", "active"), name="status"))
    assert "probability that status is 'lapsed'" in fit.summary()
    assert (fit.family, fit.coef) == ("binomial", pytest.approx(rf.regress(x, y).coef))
    for options in ({"family": "real"}, {"noise": stats.norm(0, 0.5)}, {"exposure": rng.uniform(1, 2, 200)}):
        assert rf.regress(x, y, **options).family == "real"


def test_summary_reports_the_mean_with_and_without_outliers():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = np.r_[[-999] * 4, (20 + x + rng.normal(size=200))[4:]]
    summary = rf.regress(x, y).summary()
    assert "estimates the mean of y" in summary
    assert "Excluded 4 rows" in summary
    assert f"{y[4:].mean():.4g} without the outliers and {y.mean():.4g} with them" in summary
    fit = rf.regress(x, y, exclude_outliers=False)
    assert not len(fit.outliers)
    assert fit.predict(x).mean() == pytest.approx(y.mean(), abs=0.01)
