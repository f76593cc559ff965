"""Streamed, distributed, grouped and multithreaded fits agree with fits in memory on one thread."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import stats

import rhofit as rf
from rhofit.data.streaming.partitions import LocalPartitions
from rhofit.data.streaming.passes import build_frequency_table, sum_bin_weights
from rhofit.data.streaming.source import ArraySource
from rhofit.data.streaming.stream import Stream

RNG = np.random.default_rng(0)
VALUES = np.append(RNG.normal(size=150_000) + 3 * (RNG.random(150_000) < 0.3), 1e9)


@pytest.mark.parametrize(
    "x", [VALUES, np.sort(VALUES), 1e12 + VALUES, VALUES.round(1), 2**60 + (1e5 * VALUES).astype(int)]
)
def test_dask_array_matches_in_memory_fit(x):
    dask_array = da.from_array(x, chunks=21_000)
    dask_fit, in_memory_fit = rf.density(dask_array), rf.density(x)
    np.testing.assert_array_equal(dask_fit.pdf(x[:500]), in_memory_fit.pdf(x[:500]))
    assert (dask_fit.n, dask_fit.outliers.tolist()) == (len(x), [len(x) - 1])
    for is_regular in (False, True):
        histogram = rf.histogram(dask_array, regular=is_regular)
        np.testing.assert_array_equal(histogram.edges, rf.histogram(x, regular=is_regular).edges)
        np.testing.assert_array_equal(histogram.counts, np.histogram(x, histogram.edges)[0])


LARGE_SAMPLE = np.random.default_rng(1).standard_t(2, size=1_100_000)
LARGE_COLUMNS = {
    "atoms at periodic indices": np.where(
        np.arange(len(LARGE_SAMPLE)) % 16, np.where(np.arange(len(LARGE_SAMPLE)) % 2000 == 5, 1.5, LARGE_SAMPLE), 0
    ),
    "sorted": np.sort(LARGE_SAMPLE),
    "many ties": LARGE_SAMPLE.round(3),
    "few values": LARGE_SAMPLE.clip(-9, 9).round(),
    "narrow separated clusters": LARGE_SAMPLE + 1e9 * (np.arange(len(LARGE_SAMPLE)) % 3),
}


@pytest.mark.parametrize("name", LARGE_COLUMNS)
def test_frequency_table_of_large_column_is_invariant_to_partitioning(name):
    x = LARGE_COLUMNS[name]
    expected = build_frequency_table(ArraySource(x))
    sorted_values = np.sort(x)
    partitions = LocalPartitions(
        "x", [lambda: np.array_split(x[:500_000], 13), lambda: np.array_split(x[500_000:], 2)], len(x)
    )
    for actual in (
        build_frequency_table(Stream.from_input("x", partitions, None, False, "raise")),
        build_frequency_table(ArraySource(x[::-1], chunk_count=12)),
    ):
        for field in ("low", "high", "row_counts"):
            np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field))
    bin_offsets = expected.cumulative_weights.astype(int)
    np.testing.assert_array_equal(
        [expected.low, expected.high], [sorted_values[bin_offsets[:-1]], sorted_values[bin_offsets[1:] - 1]]
    )


@given(hnp.arrays(float, st.integers(2, 700), elements=st.floats(allow_nan=False, allow_infinity=False)), st.data())
def test_sum_bin_weights_matches_searchsorted(x, data):
    edges = np.sort(data.draw(st.lists(st.sampled_from(list(x)) | st.floats(-9, 9), min_size=2, max_size=40)))
    weights = np.arange(len(x)) % 3.0
    bin_indices = np.where(x == edges[-1], len(edges) - 1, np.searchsorted(edges, x, side="right"))
    expected = np.bincount(bin_indices, weights**2, len(edges) + 1)[1:-1]
    np.testing.assert_array_equal(sum_bin_weights(ArraySource(x, weights), edges, power=2), expected)


def test_dask_series_supports_dates_weights_and_missing_values():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": VALUES[-5000:], "w": rng.random(5000)})
    frame["when"] = pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(rng.beta(1, 2, 5000), "D")
    frame.loc[[1200, 4000], "x"] = np.nan
    dask_frame = dd.from_pandas(frame, npartitions=7)
    assert rf.intensity(dask_frame.when).summary() == rf.intensity(frame.when).summary()
    dask_fit, in_memory_fit = (
        rf.histogram(table.x, weights=table.w, nan_policy="omit") for table in (dask_frame, frame)
    )
    assert dask_fit.summary() == in_memory_fit.summary()
    np.testing.assert_allclose(dask_fit.variances(), in_memory_fit.variances())
    assert dask_fit.outliers.tolist() == [4999]
    assert rf.density(dask_frame.w[dask_frame.index > 4000]).n == 999  # most partitions are empty
    with pytest.raises(ValueError, match="2 NaN, the first at position 1200"):
        rf.density(dask_frame.x)
    with pytest.raises(ValueError, match="1 value outside the support, at position 4999"):
        rf.density(dask_frame.x, support=(-9, 99), nan_policy="omit")
    with pytest.raises(TypeError, match="weights must be one too"):
        rf.density(dask_frame.x, weights=frame.w)


@pytest.mark.filterwarnings("ignore")  # Dask warns when a worker exits
def test_fit_recovers_from_dask_worker_failure(tmp_path):
    marker_path = tmp_path / "stopped"
    main_pid = os.getpid()

    def draw_block(index):
        assert os.getpid() != main_pid
        if index[0] == 5 and not marker_path.exists():
            marker_path.touch()
            os._exit(1)
        time.sleep(0.02)
        return np.random.default_rng(index[0]).gamma(3, size=20_000)

    dask_array = da.arange(8, chunks=1).map_blocks(draw_block, chunks=(20_000,), meta=np.empty(0))
    x = np.concatenate([np.random.default_rng(index).gamma(3, size=20_000) for index in range(8)])
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, local_directory=tmp_path) as cluster, Client(cluster) as client:
        assert rf.histogram(dask_array).to_dict()["counts"].tolist() == rf.histogram(x).counts.tolist()
        assert marker_path.exists()
        groups = np.arange(600) % 3
        assert (
            rf.by(groups, rf.density, x[:600], executor=client).summary()
            == rf.by(groups, rf.density, x[:600]).summary()
        )


def test_by_splits_data_and_per_row_options():
    rng = np.random.default_rng(1)
    frame = pl.DataFrame({"g": ["b", "a"] * 100 + ["c", None], "x": rng.random(202), "e": rng.integers(1, 9, 202)})
    y = rng.poisson(20 * frame["e"].to_numpy())
    y[51], y[200] = 9000, -1
    options = {"family": "poisson", "nan_policy": "omit"}
    with ThreadPoolExecutor(2) as pool:
        fits = rf.by(frame["g"], rf.smooth, frame["x"], y, exposure=frame["e"], executor=pool, **options)
    assert list(fits) == ["a", "b"]
    assert "negative" in fits.failures["c"]
    assert "at position 200" in fits.failures["c"]
    assert fits["a"].outliers.tolist() == [51]
    assert (
        fits["b"].summary()
        == rf.smooth(frame["x"][:200:2], y[:200:2], exposure=frame["e"][:200:2], **options).summary()
    )
    assert len(fits.plot().lines) == 2


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([1, 2], {}, "has 3 rows but groups has 2"),
        ([1, None, 2], {}, "missing value"),
        ([1, 1, 2], {"bins": 3}, "bins"),
    ],
)
def test_by_rejects_arguments_invalid_for_all_groups(groups, options, message):
    with pytest.raises(ValueError, match=message):
        rf.by(groups, rf.density, [1.0, 2, 3], **options)


def test_concurrent_fits_match_sequential_fits():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 5))
    calls = [
        lambda: rf.density(X[:, 0]),
        lambda: rf.regress(X[:, 1:], X[:, :2].sum(axis=1)),
        lambda: rf.smooth(X[:, 0], X[:, 0] ** 2 + X[:, 1]),
    ] * 3
    with ThreadPoolExecutor(9) as pool:
        assert list(pool.map(lambda call: call().summary(), calls)) == [call().summary() for call in calls]


def test_blockwise_evaluation_matches_single_block(monkeypatch):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(400, 3))
    grid = rng.random((20, 15))
    density = rf.density(X[:, 0])
    intensity = rf.intensity(X[:, 0])
    counts = rng.poisson(np.exp(1 + X[:, 0]))
    regression = rf.regress(X, counts, family="poisson")

    def compute_outputs():
        mixture_weights = rf.aggregate([stats.norm(-1), stats.norm(1)], X[:, 0]).weights
        return (
            density.cdf(grid),
            density.ppf(grid),
            intensity.simulate(rng=0),
            regression.predict_interval(X),
            mixture_weights,
        )

    single_block_outputs = compute_outputs()
    monkeypatch.setattr("rhofit.utils.threads.BLOCK_SIZE", 70)
    for actual, expected in zip(compute_outputs(), single_block_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6)
