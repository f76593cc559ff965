"""The input of `rf.regress`: tables of mixed types, missing values and errors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from regression_problems import draw_sparse_problem
from scipy import stats

import rhofit as rf
from rhofit.data.binary_response import encode_binary_response
from rhofit.data.encoding import Encoding


def draw_mixed_type_table(row_count=240):
    rng = np.random.default_rng(17)
    columns = {
        "tiny": rng.normal(size=row_count) * 1e-9,
        "huge": rng.normal(size=row_count) * 1e6,
        "when": np.datetime64("2024-01-01", "ns") + rng.integers(0, 100 * 86_400, row_count) * np.timedelta64(1, "s"),
        "shop": rng.choice(["north", "south", "west"], row_count, p=[0.25, 0.5, 0.25]),
        "open": rng.random(row_count) < 0.3,
        "same": np.ones(row_count),
    }
    days = (columns["when"] - np.datetime64("2024-01-01")) / np.timedelta64(1, "D")
    y = 1e9 * columns["tiny"] + 1e-6 * columns["huge"] + 0.05 * days + 3 * (columns["shop"] == "west")
    return columns | {"copy": -2 * columns["huge"]}, y + 2 * columns["open"] + rng.normal(0, 0.3, row_count)


@pytest.mark.parametrize("build_frame", [dict, pd.DataFrame, pl.DataFrame, lambda c: pl.DataFrame(c).to_arrow()])
def test_mixed_type_table_is_encoded_and_matched_by_column_name(build_frame):
    columns, y = draw_mixed_type_table()
    fit = rf.regress(build_frame(columns), y)
    assert fit.names == ["tiny", "huge", "when", "shop=north", "shop=west", "open", "same", "copy"]
    np.testing.assert_allclose(np.delete(fit.coef, 3), [1e9, 1e-6, 0.05, 3, 2, 0, 0], rtol=0.08)
    assert 0 < abs(fit.coef[3]) < 0.2  # this level has no effect, and enters with its factor
    assert "shop=west" in fit.summary()
    shuffled = build_frame({"other": y, **dict(reversed(columns.items()))})
    np.testing.assert_array_equal(fit.predict(shuffled), fit.predict(build_frame(columns)))
    assert np.std(fit.predict(shuffled) - y) < 0.35
    with pytest.raises(ValueError, match=r"'shop' of X holds 'wset', a category .* did you mean 'west'"):
        fit.predict(build_frame(columns | {"shop": np.full(len(y), "wset")}))
    with pytest.raises(ValueError, match="lacks the column 'open'"):
        fit.predict(build_frame({name: column for name, column in columns.items() if name != "open"}))


def test_missing_cells_are_reported_or_omitted():
    columns, y = draw_mixed_type_table()
    frame = pd.DataFrame(columns).astype({"shop": "category", "open": "boolean"})
    frame.loc[3, "shop"] = None
    frame.loc[5, "open"] = None
    frame.loc[7, "when"] = None
    y[9] = 500
    with pytest.raises(ValueError, match="in column 'when', holds 1 NaN, at position 7"):
        rf.regress(frame, y)
    fit = rf.regress(frame, y, nan_policy="omit")
    assert (fit.n, fit.outliers.tolist()) == (237, [9])
    assert np.flatnonzero(np.isnan(fit.predict(frame))).tolist() == [3, 5, 7]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"y": np.ones(7)}, "y has 7 rows but X has 200"),
        ({"X": np.full((200, 2), np.inf)}, "in column 'x0', holds 200 infinite values"),
        ({"X": np.empty((200, 0))}, "no columns"),
        ({"X": {"a": [*map(str, range(199)), "12x4"]}}, "holds numbers and the text '12x4'"),
        ({"family": "poisson"}, "negative values"),
        ({"link": "probit"}, "link must be one of"),
        ({"keep": "x44"}, "did you mean 'x4'"),
        ({"noise": stats.norm(0, 1e-4)}, "outliers under the distribution given as noise"),
        ({"penalty": "theory", "models": "lasso"}, "theorems do not cover"),
        ({"penalty": "theory", "noise": stats.norm()}, "bound="),
    ],
)
def test_invalid_input_raises_descriptive_error(overrides, message):
    X, y, _ = draw_sparse_problem(20)
    with pytest.raises(ValueError, match=message):
        rf.regress(**{"X": X, "y": y} | overrides)


@pytest.mark.parametrize(
    "call",
    [
        lambda y: rf.regress(np.arange(4), y, family="poisson", nan_policy="omit"),
        lambda y: rf.density(np.arange(4), weights=y, nan_policy="omit"),
        lambda y: rf.Sample(y, support=(0, 9), nan_policy="omit"),
        lambda y: rf.Means(y, nan_policy="omit"),
    ],
)
def test_error_position_includes_omitted_rows(call):
    with pytest.raises(ValueError, match="at position 3"):
        call([np.nan, 1, 2, -1])


COLUMN_BUILDERS = [
    list,
    lambda items: np.array(items, dtype=object),
    pd.Series,
    lambda items: pd.Series(items, dtype="category"),
    lambda items: pd.DataFrame({"y": items}),
    pl.Series,
    pa.array,
    lambda items: pa.chunked_array([items]),
]


@pytest.mark.parametrize("build_column", COLUMN_BUILDERS)
@pytest.mark.parametrize(
    ("items", "expected_values", "expected_labels"),
    [
        (["died", "lived", None, "lived"], [1, 0, np.nan, 0], ("lived", "died")),
        (["b", "a"], [1, 0], ("a", "b")),
        (["YES", "YES", "no"], [1, 1, 0], ("no", "YES")),
        (["failure", "Success", "Success"], [0, 1, 1], ("failure", "Success")),
    ],
)
def test_two_labels_are_encoded_as_binary_response(build_column, items, expected_values, expected_labels):
    response = encode_binary_response(build_column(items))
    np.testing.assert_array_equal(response.values, expected_values)
    assert response.labels == expected_labels


@pytest.mark.parametrize("build_column", COLUMN_BUILDERS)
def test_only_booleans_and_both_of_zero_and_one_are_binary_numbers(build_column):
    for items in ([True, None, False], [1, None, 0]):
        np.testing.assert_array_equal(encode_binary_response(build_column(items)).values, [1, np.nan, 0])
    for items in ([0, 1, 2], [1, 1, 1], [0.0, 1.0] * 100 + [0.5]):
        assert encode_binary_response(build_column(items)) is None
    with pytest.raises(TypeError, match="exactly 2 labels; found text with 3"):
        encode_binary_response(build_column(["a", "b", "c"]))


def test_reference_level_is_requested_level_or_else_most_frequent():
    X = {"x": [1, 2, 3, 4], "group": ["c", "b", "b", "a"]}
    assert Encoding.from_table(X)[0].names == ("x", "group=a", "group=c")
    for column in ("group", 1):
        assert Encoding.from_table(X, {column: "c"})[0].names == ("x", "group=a", "group=b")


@pytest.mark.parametrize(
    ("reference_levels", "message"),
    [
        ({"grup": "a"}, "not a column of X.*group"),
        ({"x": 1}, "not a text or categorical column"),
        ({"group": "z"}, "'z', which is not a level of column 'group'"),
        (["a"], "must be a dict"),
    ],
)
def test_invalid_reference_levels_raise_descriptive_error(reference_levels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Encoding.from_table({"x": [1, 2], "group": ["a", "b"]}, reference_levels)
