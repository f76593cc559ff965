"""Interoperability with scikit-learn, SciPy, UHI, data frame libraries, HTML and SVG."""

import io
import subprocess
import sys
from html.parser import HTMLParser

import hist
import mplhep
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import rc_context
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from uhi.typing.plottable import PlottableHistogram

import rhofit as rf
from rhofit.reporting.style import build_figure
from rhofit.sklearn import RhoBinner, RhoDensity, RhoRegressor, RhoSmoother

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RNG.normal(size=300), "b": RNG.gamma(2, size=300), "kind": RNG.choice(["p", "q"], 300)})
Y = np.sin(2 * FRAME.a) + 0.2 * RNG.normal(size=300)


@parametrize_with_checks([RhoDensity(), RhoRegressor(), RhoBinner()])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipelines_preserve_feature_names():
    binning_pipeline = make_pipeline(make_column_transformer((RhoBinner(encode="onehot-dense"), ["a"])), Ridge())
    assert binning_pipeline.fit(FRAME, Y)[0].get_feature_names_out()[0] == "rhobinner__a_0"
    assert RhoBinner().set_output(transform="pandas").fit_transform(FRAME[["a", "b"]]).columns.tolist() == ["a", "b"]
    smoother = make_pipeline(make_column_transformer(("passthrough", ["a"])), RhoSmoother())
    assert cross_val_score(smoother, FRAME, Y).min() > 0.8
    regressor = RhoRegressor().fit(FRAME, Y + 3 * (FRAME.kind == "p"))
    assert regressor.feature_names_in_.tolist() == ["a", "b", "kind"]
    assert abs(regressor.coef_[2]) == pytest.approx(3, abs=0.3)
    assert cross_val_score(RhoDensity(), FRAME[["a"]]).sum() / 300 == pytest.approx(-1.43, abs=0.08)
    with pytest.raises(ValueError, match="takes one column"):
        RhoSmoother().fit(FRAME[["a", "b"]], Y)


def test_regressor_takes_clusters_reference_levels_and_label_responses():
    options = {"keep": ["kind"], "reference_levels": {"kind": "q"}, "exclude_outliers": False}
    clusters = np.arange(300) // 10
    result = RhoRegressor(**options).fit(FRAME, Y, clusters=clusters).result_
    assert result.names[2] == "kind=p"
    np.testing.assert_array_equal(result.intervals(), rf.regress(FRAME, Y, clusters=clusters, **options).intervals())
    labels = np.where(Y > 0.5, "high", "low")
    for X, y in ((FRAME, labels), (FRAME[["a"]].to_numpy(), labels.astype(object))):
        assert RhoRegressor().fit(X, y).predict(X).mean() == pytest.approx(np.mean(Y > 0.5), abs=0.01)


def test_smoother_takes_a_direction():
    smoother = RhoSmoother(monotone="increasing", exclude_outliers=False).fit(FRAME[["a"]].to_numpy(), Y)
    assert np.all(np.diff(smoother.predict(np.linspace(-2, 2, 50)[:, None])) >= -1e-9)


def test_to_scipy_matches_fit():
    fit = rf.density(FRAME.b, support=(0, np.inf))
    distribution = fit.to_scipy()
    points = np.array([-1, 0.5, 2, 7])
    np.testing.assert_allclose([distribution.pdf(points), distribution.cdf(points)], [fit.pdf(points), fit.cdf(points)])
    assert (distribution.mean(), distribution.std(), distribution.median()) == pytest.approx(
        (fit.mean(), fit.std(), fit.ppf(0.5))
    )
    assert stats.kstest(distribution.rvs(500, random_state=0), distribution.cdf).pvalue > 0.01
    assert rf.density(FRAME.b * (FRAME.a > 0)).to_scipy().cdf(0) == pytest.approx(np.mean(FRAME.a <= 0), abs=1e-3)


@pytest.mark.parametrize("weights", [None, FRAME.b])
def test_hist_and_mplhep_accept_histogram(weights):
    fit = rf.histogram(FRAME.a, weights=weights)
    converted = hist.Hist(fit)
    assert isinstance(fit, PlottableHistogram)
    np.testing.assert_array_equal(converted.axes[0].edges, fit.edges)
    np.testing.assert_allclose(converted.values(), fit.counts)
    np.testing.assert_allclose(
        converted.variances(), np.histogram(FRAME.a, fit.edges, weights=None if weights is None else weights**2)[0]
    )
    plotted = build_figure(lambda ax: mplhep.histplot(fit, ax=ax)).axes[0].patches[0].get_data()
    np.testing.assert_allclose(plotted.values, fit.counts())
    assert type(fit.counts / 2) is type(fit.counts[1:]) is np.ndarray


@pytest.mark.parametrize(
    "build_column",
    [
        lambda values: pd.Series(values, dtype="Int64"),
        lambda values: pd.Series(values, dtype="float64[pyarrow]"),
        lambda values: pd.array(values, dtype="Float32"),
        pl.Series,
        pa.array,
        lambda values: pa.chunked_array([values[:9], values[9:]]),
    ],
)
def test_nullable_columns_follow_nan_policy(build_column):
    rng = np.random.default_rng(1)
    x, y = rng.integers(0, 500, (2, 80)).tolist()
    x_with_null = build_column([None, *x])
    options = {"nan_policy": "omit"}
    assert rf.density(x_with_null, **options).summary() == rf.density(x).summary()
    assert (
        rf.smooth(x_with_null, build_column([1, *y]), **options).predict(x_with_null)[1:].tolist()
        == rf.smooth(x, y).predict(x).tolist()
    )
    assert rf.regress({"x": x_with_null}, build_column([1, *y]), **options).intercept == rf.regress(x, y).intercept
    with pytest.raises(ValueError, match="1 NaN, at position 0"):
        rf.histogram(x_with_null)


def test_joint_density_accepts_nullable_columns():
    frame = FRAME[["a", "b"]].astype("Float64")
    frame.loc[4, "b"] = pd.NA
    assert rf.density(frame, nan_policy="omit").n == 299


@pytest.mark.parametrize("name", ["<b>x</b>", "[red]", "$a$", "$\\oops$", "=1+1", "_a"])
def test_names_are_escaped_in_text_html_and_svg(name):
    column = FRAME.a.rename(name)
    tags = set()
    text_nodes = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = text_nodes.append
    regression = rf.regress(column.to_frame(), (column + Y).rename(name))
    for fit in (rf.histogram(column[:30]), regression, regression.selection, rf.by([name] * 30, rf.density, Y[:30])):
        text_nodes.clear()
        parser.feed(fit._repr_html_())
        assert name in fit.summary()
        assert name in "".join(text_nodes)
        with rc_context({"svg.fonttype": "none"}):
            build_figure(fit.plot).savefig(svg_buffer := io.StringIO(), format="svg")
        text_nodes.clear()
        svg_parser = HTMLParser()
        svg_parser.handle_data = text_nodes.append
        svg_parser.feed(svg_buffer.getvalue())
        svg_parser.close()
        assert name in "".join(text_nodes)
    assert "b" not in tags


def test_density_and_regress_import_no_slow_library():
    code = "import sys, rhofit as rf; rf.density([1, 2, 4]); rf.regress([1, 2, 4], [1, 2, 3]); print(*sys.modules)"
    imported_modules = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert not imported_modules & {"matplotlib", "sklearn", "pandas", "dask", "polars", "scipy.stats"}
