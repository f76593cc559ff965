"""Factors, and small tables of counts and trials, in `regress`. The standard GLM gives the expected values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import rhofit as rf
from rhofit.data.design import Design

SEEDS = st.integers(0, 2**16)
PROPERTY_SETTINGS = settings(max_examples=8, deadline=None, derandomize=True)

ADMISSIONS = pd.DataFrame(
    {
        "gender": ["male", "female"] * 6,
        "department": np.repeat(list("ABCDEF"), 2),
        "admitted": [512, 89, 353, 17, 120, 202, 138, 131, 53, 94, 22, 24],
        "applicants": [825, 108, 560, 25, 325, 593, 417, 375, 191, 393, 373, 341],
    }
)


def fit_standard_glm(X, y, exposure, family):
    """Return the fitted means per unit of exposure, by iteratively reweighted least squares."""
    matrix = np.c_[np.ones(len(y)), pd.get_dummies(pd.DataFrame(X), drop_first=True, dtype=float)]
    link, inverse_link = (special.logit, special.expit) if family == "binomial" else (np.log, np.exp)
    y, exposure = np.asarray(y, dtype=float), np.asarray(exposure, dtype=float)
    means = (y + 0.5) / (exposure + 1)
    for _ in range(20):
        slopes = means * (1 - means) if family == "binomial" else means
        root_weights, working_response = np.sqrt(exposure * slopes), link(means) + (y / exposure - means) / slopes
        means = inverse_link(
            matrix @ np.linalg.lstsq(matrix * root_weights[:, None], working_response * root_weights)[0]
        )
    return means


def draw_factor_table(seed, row_count=200, level_count=8):
    """Return a table in which only `x` and two levels of `group` have an effect, the response, and its mean."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(row_count) % level_count)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=row_count),
            "group": [f"g{code:03}" for code in codes],
            "unrelated": rng.choice(list("abcde"), row_count),
            "z": rng.normal(size=row_count),
        }
    )
    means = X.x.to_numpy() + 2 * (codes == 1) - 2 * (codes == 2)
    return X, means + rng.normal(size=row_count), means


def count_selected_indicators(fit, factor_name):
    return sum(fit.names[index].startswith(f"{factor_name}=") for index in fit.columns)


def build_design(X, y, exposure=None):
    return Design.from_input(X, y, exposure, None, None, None, True, "raise")[0]


@pytest.mark.parametrize("models", [None, "stepwise", "lasso", "subsets"])
def test_factor_enters_or_leaves_whole(models):
    for seed in range(2):
        fit = rf.regress(*draw_factor_table(seed)[:2], models=models)
        assert count_selected_indicators(fit, "group") == 7
        assert count_selected_indicators(fit, "unrelated") == 0


@pytest.mark.parametrize("keep", ["unrelated", "unrelated=c", 2])
def test_keep_selects_all_indicators_of_factor(keep):
    assert count_selected_indicators(rf.regress(*draw_factor_table(0)[:2], keep=keep), "unrelated") == 4


def test_only_column_is_kept_unless_rows_are_too_few_or_keep_is_given():
    y, groups = np.random.default_rng(1).normal(size=60), np.tile(list("abc"), 20)
    fit = rf.regress({"group": groups}, y)
    assert len(fit.columns) == 2
    np.testing.assert_allclose(fit.predict({"group": list("abc")}), y.reshape(20, 3).mean(axis=0), atol=0.05)
    assert len(rf.regress({"group": groups}, y, keep=[]).columns) == 0
    assert build_design({"pair": [f"p{index // 2}" for index in range(60)]}, y).forced_columns == (0,)


def test_nested_factor_replaces_terms_that_it_spans():
    rng = np.random.default_rng(0)
    towns = np.arange(240) % 12
    X = {"altitude": towns**2, "region": [f"r{t // 4}" for t in towns], "town": [f"t{t}" for t in towns]}
    means = (3 * (np.arange(12) // 4) + rng.normal(size=12))[towns]
    fit = rf.regress(X, means + 0.5 * rng.normal(size=240), models="sparse")
    assert {fit.names[index].split("=")[0] for index in fit.columns} == {"town"}
    assert np.abs(fit.predict(X) - means).max() < 0.4


def test_indicator_shared_by_two_factors_stays_in_both():
    rng = np.random.default_rng(0)
    has_garage = rng.random(200) < 0.9
    X = {name: np.where(has_garage, rng.choice(list("abc"), 200), "none") for name in ("finish", "kind")}
    means = 3.0 * (X["kind"] == "b") - 3 * ~has_garage
    fit = rf.regress(X, means + rng.normal(size=200), models="sparse")
    assert (count_selected_indicators(fit, "finish"), count_selected_indicators(fit, "kind")) == (0, 3)


def test_level_of_one_row_is_usable_but_row_identifier_is_not():
    X = {"group": ["a"] * 5 + ["b"] * 4 + ["c"], "name": list("pqrstuvwxy")}
    assert [group.tolist() for group in build_design(X, np.arange(10.0)).factor_groups] == [[1, 2]]


def test_factor_with_more_levels_than_rows_support_is_shrunk():
    rng = np.random.default_rng(0)
    codes = np.arange(750) % 250
    X = {"group": [f"g{code}" for code in codes], "x": rng.normal(size=750)}
    means = X["x"] + rng.normal(size=250)[codes]
    fit = rf.regress(X, means + rng.normal(size=750))
    assert np.mean(np.square(fit.predict(X) - means)) < 0.3  # least squares has the expected error 1 / 3


@pytest.mark.parametrize("noise_scale", [0, 0.01, 0.1])
def test_rare_levels_far_beyond_noise_are_not_outliers(noise_scale):
    rng = np.random.default_rng(0)
    codes = rng.zipf(1.6, 600) % 150
    effects, x = rng.normal(size=150), rng.normal(size=600)
    X, means = {"group": [f"g{code}" for code in codes], "x": x}, effects[codes] + x
    fit = rf.regress(X, means + noise_scale * rng.normal(size=600))
    np.testing.assert_allclose(fit.predict(X), means, atol=4 * noise_scale + 1e-9)


def test_strong_level_of_large_factor_is_fitted():
    rng = np.random.default_rng(0)
    codes, x = np.arange(1250) % 250, rng.normal(size=1250)
    X = {"group": [f"g{code}" for code in codes], "x": x}
    fit = rf.regress(X, x + 10 * (codes == 1) + rng.normal(size=1250), exclude_outliers=False)
    assert np.mean((fit.predict(X) - x)[codes == 1]) > 4


def test_reference_level_does_not_change_sparse_fit():
    X, y, _ = draw_factor_table(0)
    X.loc[:1, "group"] = "rare"
    fits = [rf.regress(X, y, models="sparse", reference_levels=levels) for levels in (None, {"group": "rare"})]
    np.testing.assert_allclose(fits[0].predict(X), fits[1].predict(X), atol=0.02)


@pytest.mark.parametrize("keep", [None, "vaccine"])
def test_saturated_table_reproduces_observed_rates(keep):
    fit = rf.regress({"vaccine": [0, 1]}, [162, 8], family="binomial", exposure=[18_325, 18_198], keep=keep)
    assert fit.coef[0] == pytest.approx(-3.009, abs=0.02)
    assert np.ptp(fit.intervals()[0]) == pytest.approx(2 * 1.96 * 0.362, rel=0.1)
    X, counts = {"day": list("abcdefg")}, [20, 25, 18, 22, 60, 300, 21]
    np.testing.assert_allclose(rf.regress(X, counts, family="poisson").predict(X), counts, rtol=0.01)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_small_table_matches_standard_glm(family):
    X, y, exposure = ADMISSIONS[["gender", "department"]], ADMISSIONS.admitted, ADMISSIONS.applicants
    fit = rf.regress(X, y, family=family, exposure=exposure)
    np.testing.assert_allclose(fit.predict(X), fit_standard_glm(X, y, exposure, family), rtol=0.005)
    assert len(fit.outliers) == 0


def test_lack_of_fit_widens_intervals_of_small_table():
    X = ADMISSIONS[["gender", "department"]]
    fit = rf.regress(X, ADMISSIONS.admitted, family="binomial", exposure=ADMISSIONS.applicants)
    # The binomial standard error is 0.0808, and Pearson's statistic is 18.8 on 5 degrees of freedom.
    assert np.ptp(fit.intervals()[0]) > 0.95 * 2 * 1.96 * 0.0808 * np.sqrt(18.8 / 5)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_cell_without_events_has_small_positive_prediction(family):
    X = {"arm": ["control", "low", "high"]}
    expected_counts = 500 * rf.regress(X, [30, 12, 0], family=family, exposure=[500] * 3).predict(X)
    np.testing.assert_allclose(expected_counts[:2], [30, 12], rtol=0.03)
    assert 0.01 < expected_counts[2] < 0.5


@PROPERTY_SETTINGS
@given(SEEDS, st.sampled_from(["binomial", "poisson"]), st.integers(2, 6), st.integers(2, 6))
def test_random_two_way_table_matches_standard_glm(seed, family, row_level_count, column_level_count):
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((row_level_count, column_level_count)).reshape(2, -1)
    X, trials = {"row": rows.astype(str), "column": columns.astype(str)}, rng.integers(100, 1000, len(rows))
    y = rng.binomial(trials, special.expit(rng.normal(size=6)[rows] / 2 + rng.normal(size=len(rows)) / 4))
    fit = rf.regress(X, y, family=family, exposure=trials)
    np.testing.assert_allclose(fit.predict(X), fit_standard_glm(X, y, trials, family), rtol=0.01)


@PROPERTY_SETTINGS
@given(SEEDS, st.floats(-6, 6))
def test_fit_with_factors_is_invariant_to_row_order_and_units(seed, log_unit):
    X, y, _ = draw_factor_table(seed, row_count=120)
    order, unit = np.random.default_rng(seed).permutation(len(y)), 10**log_unit
    converted = X.assign(x=unit * (X.x + 3), z=X.z / unit)
    predictions = rf.regress(converted.iloc[order], unit * y[order]).predict(converted) / unit
    np.testing.assert_allclose(predictions, rf.regress(X, y).predict(X), atol=0.01)


@PROPERTY_SETTINGS
@given(SEEDS, st.floats(-6, 6), st.sampled_from([30, 7000]))
def test_design_is_invariant_to_row_order_and_units(seed, log_unit, row_count):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"score": rng.integers(0, 5, row_count), "group": np.resize(list("abc"), row_count)})
    X["copy"] = 32 + 1.8 * X.score
    y, exposure, order = rng.poisson(2, row_count), rng.integers(1, 9, row_count), rng.permutation(row_count)
    converted = X.assign(score=10**log_unit * X.score).iloc[order]
    designs = [build_design(X, y, exposure), build_design(converted, y[order], exposure[order])]
    assert designs[0].is_usable.tolist() == designs[1].is_usable.tolist() == [True, True, True, True, False]
    np.testing.assert_allclose(designs[1].columns, designs[0].columns[:, order], atol=1e-9)
    subsamples = [design.take_subsample() for design in designs]
    tables = [np.vstack([rows.columns.round(6), rows.response.y, rows.response.exposure]) for rows in subsamples]
    np.testing.assert_allclose(*(table[:, np.lexsort(table)] for table in tables), atol=1e-5)
