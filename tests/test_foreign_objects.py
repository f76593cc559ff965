"""Recognition of other libraries' distributions, estimators and containers."""

import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline

import rhofit as rf
from rhofit.data import containers
from rhofit.data.axis import detect_time_zone
from rhofit.families.scipy_interface import is_continuous_univariate, is_discrete, is_frozen, is_unfitted

VALUES = np.random.default_rng(0).normal(size=200)
TRAINING_VALUES = np.random.default_rng(1).normal(size=200)


class Proxy:
    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        return getattr(self.target, name)


@pytest.mark.parametrize("wrap", [lambda target: target, Proxy])
@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (stats.gamma, {"is_unfitted"}),
        (stats.poisson, {"is_unfitted", "is_discrete"}),
        (stats.gamma(2), {"is_frozen", "is_continuous_univariate"}),
        (stats.poisson(2), {"is_frozen", "is_discrete"}),
        (stats.Normal(), {"is_continuous_univariate"}),
        (stats.rv_histogram(([1, 2], [0, 1, 2])), {"is_continuous_univariate"}),
        (stats.rv_discrete(values=([1, 2], [0.5, 0.5])), {"is_discrete"}),
        (stats.multivariate_normal([0, 0]), set()),
    ],
)
def test_distribution_predicates_classify_scipy_objects(distribution, expected, wrap):
    predicates = is_unfitted, is_frozen, is_discrete, is_continuous_univariate
    assert {predicate.__name__ for predicate in predicates if predicate(wrap(distribution))} == expected


def test_new_style_discrete_distribution_is_recognized():
    assert is_discrete(stats.Binomial(n=3, p=0.5))


@pytest.mark.parametrize(
    "build_candidate",
    [
        lambda: stats.t(3),
        lambda: stats.gaussian_kde(TRAINING_VALUES),
        lambda: stats.rv_histogram(np.histogram(TRAINING_VALUES)),
        lambda: make_pipeline(KernelDensity()).fit(TRAINING_VALUES[:, None]),
        lambda: rf.histogram(np.append(TRAINING_VALUES, np.zeros(50))),
    ],
)
def test_proxy_gives_same_selection_table_as_its_target(build_candidate):
    candidate = build_candidate()
    expected, actual = (rf.select({"a": item, "b": stats.norm()}, VALUES) for item in (candidate, Proxy(candidate)))
    np.testing.assert_equal(actual.table, expected.table)


def test_aggregate_candidate_matches_its_mixture_and_uses_its_selected_label():
    aggregate = rf.aggregate([stats.norm(-0.5), stats.norm(0.5)], TRAINING_VALUES)
    sample = rf.Sample(VALUES)
    assert sample.test(aggregate, stats.t(3)) == pytest.approx(sample.test(aggregate.best, stats.t(3)), abs=1e-6)
    selection = rf.select([aggregate], VALUES)
    assert (selection.selected, selection.table["dimension"][0]) == (aggregate.selection.selected, 0)


def test_pipeline_is_not_a_density_unless_its_last_step_is():
    pipeline = make_pipeline(LinearRegression()).fit(VALUES[:, None], VALUES)
    with pytest.raises(TypeError, match="found Pipeline"):
        rf.select([pipeline, stats.norm()], VALUES)


def test_estimator_with_a_selection_parameter_is_not_mistaken_for_a_result():
    responses = rf.Responses(3 * VALUES + TRAINING_VALUES)
    assert rf.holdout([Lasso(0.01), Lasso(10)], responses, X=VALUES).selected == "Lasso(alpha=0.01)"


@pytest.mark.parametrize(
    "convert", [list, pd.Series, pd.DatetimeIndex, pl.Series, pa.array, lambda items: pa.chunked_array([items])]
)
@pytest.mark.parametrize("zone", [None, ZoneInfo("Asia/Tokyo")])
def test_time_zone_is_read_from_every_container(convert, zone):
    assert detect_time_zone(convert([datetime(2024, 1, 1, tzinfo=zone)])) == zone


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: np.array(columns["a"])])
def test_filter_rows_preserves_the_container_type(convert):
    table = convert({"a": [1, 2, 3]})
    filtered = containers.filter_rows(table, np.array([True, False, True]))
    assert (type(filtered), np.ravel(filtered).tolist()) == (type(table), [1, 3])


def test_array_input_imports_no_optional_or_slow_library():
    program = """
import sys, numpy as np, rhofit as rf
rf.density(np.random.default_rng(0).normal(size=200))
print(*sorted({"scipy.stats", "sklearn", "dask", "pyarrow", "pandas", "narwhals"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.split() == []
