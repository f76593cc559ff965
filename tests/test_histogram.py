"""`rf.histogram`: counts, bin edges and the optimality of the partition."""

import itertools

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rhofit as rf
from rhofit.data.column import Column
from rhofit.data.rows import Rows
from rhofit.models.univariate.histograms import find_optimal_breaks
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.selection.candidate import PenaltyItem
from rhofit.selection.coefficients import compute_cost

NORMAL_SAMPLE = np.random.default_rng(0).normal(size=2000)


@given(st.lists(st.floats(-1e12, 1e12) | st.integers(-3, 3).map(float), min_size=1, max_size=60), st.booleans())
def test_counts_include_all_values_and_match_numpy(x, is_regular):
    fit = rf.histogram(x, regular=is_regular)
    assert np.all(np.diff(fit.edges) > 0)
    assert fit.counts.sum() == len(x)
    assert np.array_equal(fit.counts, np.histogram(x, fit.edges)[0])
    assert fit.cdf(fit.edges) == pytest.approx(np.append(0, np.cumsum(fit.counts)) / len(x))


def test_pdf_equals_bin_heights():
    fit = rf.histogram(NORMAL_SAMPLE)
    assert fit.pdf(fit.edges[:-1]) == pytest.approx(np.histogram(NORMAL_SAMPLE, fit.edges, density=True)[0])
    assert fit.pdf(99) == 0
    assert np.isfinite(fit.logpdf(99))
    assert naive.compute_l1_distance(fit.pdf, stats.norm.pdf, -6, 6) < 0.1


def test_counts_are_sums_of_weights():
    weights = np.exp(NORMAL_SAMPLE)
    fit = rf.histogram(NORMAL_SAMPLE, weights=weights)
    assert fit.counts == pytest.approx(np.histogram(NORMAL_SAMPLE, fit.edges, weights=weights)[0])


def test_edges_recover_breakpoints_of_step_density():
    rng = np.random.default_rng(1)
    x = np.r_[rng.uniform(0, 10, 4000), rng.uniform(3.21, 4.56, 2000)]
    assert rf.histogram(x).edges == pytest.approx([0, 3.21, 4.56, 10], abs=0.03)


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize("step", [1, 0.25, 0.1])
def test_edges_fall_between_rounded_values(is_regular, step):
    fit = rf.histogram(np.round(3 * NORMAL_SAMPLE / step) * step, regular=is_regular)
    assert fit.edges / step % 1 == pytest.approx(0.5)


@pytest.mark.parametrize("is_regular", [False, True])
def test_one_outlier_adds_one_bin(is_regular):
    clean_fit = rf.histogram(NORMAL_SAMPLE, regular=is_regular)
    contaminated_fit = rf.histogram(np.append(NORMAL_SAMPLE, 1e12), regular=is_regular)
    assert contaminated_fit.edges[:-1] == pytest.approx(clean_fit.edges)
    assert contaminated_fit.counts[-1] == 1


def test_regular_bins_have_equal_widths():
    widths = np.diff(rf.histogram(NORMAL_SAMPLE, regular=True).edges)
    assert widths == pytest.approx(widths[0])
    assert 12 < len(widths) < 45


def test_atom_has_a_separate_bin():
    fit = rf.histogram(np.r_[np.zeros(3000), np.exp(NORMAL_SAMPLE / 2)])
    assert (fit.edges[0], fit.counts[0]) == (0, 3000)


def test_floored_uniform_values_give_one_bin_over_support():
    fit = rf.histogram(np.random.default_rng(2).integers(0, 24, 5000), support=(0, 24))
    assert list(fit.edges) == [0, 24]


@pytest.mark.parametrize(
    "x",
    [
        2**60 + np.round(30 * NORMAL_SAMPLE).astype(np.int64),
        np.datetime64("2024-01-01") + np.round(9 * NORMAL_SAMPLE).astype(int),
        np.datetime64("2024-01-01", "ns") + np.round(1e6 * NORMAL_SAMPLE).astype(int),
        np.round(500 * NORMAL_SAMPLE).astype("timedelta64[s]"),
    ],
    ids=["huge integers", "days", "nanoseconds", "durations"],
)
def test_edges_preserve_dtype_kind(x):
    fit = rf.histogram(x)
    assert fit.edges.dtype.kind == x.dtype.kind
    assert len(fit.counts) > 10
    assert np.array_equal(fit.counts, np.histogram(x, fit.edges)[0])


def test_optimal_breaks_match_exhaustive_search():
    cells = BinnedSample.from_column(
        Column.from_rows(Rows.from_input(np.arange(9), [9, 11, 40, 45, 20, 22, 19, 60, 8], has_frequency_weights=True))
    ).cells
    starts, counts = cells.get_groups_within(cells.interior)

    def compute_objective(cuts):
        blocks = [(counts[a:b].sum(), b - a) for a, b in itertools.pairwise((0, *cuts, 9))]
        return sum(
            n * np.log(n / width)
            - compute_cost({PenaltyItem.STEP_HEIGHT: 1, PenaltyItem.STEP_LOCATION: 1}, cells.total_count)
            for n, width in blocks
        )

    expected_cuts = max(
        (cuts for k in range(9) for cuts in itertools.combinations(range(1, 9), k)), key=compute_objective
    )
    assert list(find_optimal_breaks(cells)) == [cells.interior.start + starts[cut] for cut in expected_cuts]
