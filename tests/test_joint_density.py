"""`rf.density` on several columns: normalization, accuracy, invariances, marginals and errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import rhofit as rf


def draw_parabola(row_count, seed=0):
    x = np.random.default_rng(seed).normal(size=(row_count, 2))
    return np.column_stack([x[:, 0], x[:, 0] ** 2 + 0.4 * x[:, 1]])


def draw_ring(row_count):
    rng = np.random.default_rng(1)
    angle = rng.uniform(0, 7, row_count)
    radius = rng.normal(1, 0.1, row_count)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def draw_clusters(row_count):
    rng = np.random.default_rng(2)
    return (
        rng.normal(size=(row_count, 2)) * 0.3
        + rng.choice([-1, 1], (row_count, 1)) * [1, -1]
        + (rng.random((row_count, 1)) < 0.2) * 2
    )


def build_grid(low, high, cells_per_axis=500):
    """Return the cell centers of a square grid on (`low`, `high`)², and the area of one cell."""
    centers = low + (high - low) * (np.arange(cells_per_axis) + 0.5) / cells_per_axis
    return np.stack(np.meshgrid(centers, centers), axis=-1), ((high - low) / cells_per_axis) ** 2


@pytest.mark.parametrize(
    "x", [draw_parabola(800), draw_ring(800), draw_clusters(800), np.round(3 * draw_clusters(800)) / 3]
)
@pytest.mark.parametrize("models", [None, "chains", "copulas", "mixtures"])
def test_pdf_integrates_to_one_and_matches_rvs(x, models):
    fit = pickle.loads(pickle.dumps(rf.density(x, models=models)))
    grid, cell_area = build_grid(-6, 18, 800)
    masses = fit.pdf(grid) * cell_area
    assert masses.sum() == pytest.approx(1, abs=0.01)
    draws = fit.rvs(10_000, rng=0)
    assert np.mean(draws[:, 0] + draws[:, 1] < 0.5) == pytest.approx(masses[grid.sum(axis=-1) < 0.5].sum(), abs=0.02)
    assert np.isfinite(fit.logpdf([[1e6, -1e6], [-1e200, 0]])).all()


def test_parabolic_dependence_has_small_kl_divergence():
    new_sample = draw_parabola(3000, 1)
    true_log_density = stats.norm.logpdf(new_sample[:, 0]) + stats.norm.logpdf(
        new_sample[:, 1], new_sample[:, 0] ** 2, 0.4
    )
    assert np.mean(true_log_density - rf.density(draw_parabola(2000)).logpdf(new_sample)) < 0.01


def test_ten_dimensional_normal_has_small_kl_divergence():
    rng = np.random.default_rng(3)
    distribution = stats.multivariate_normal(np.zeros(10), 0.5 + 0.5 * np.eye(10))
    fit = rf.density(distribution.rvs(1000, random_state=rng))
    new_sample = distribution.rvs(2000, random_state=rng)
    assert np.mean(distribution.logpdf(new_sample) - fit.logpdf(new_sample)) < 0.07


def test_joint_density_is_invariant_to_row_order_units_and_outliers():
    x = draw_clusters(600)
    expected = rf.density(x).logpdf(x)
    assert rf.density(x[::-1]).logpdf(x) == pytest.approx(expected)
    assert rf.density(x * [1e-8, 1e8]).logpdf(x * [1e-8, 1e8]) == pytest.approx(expected, abs=0.2)
    contaminated_fit = rf.density(np.vstack([x, [0, 1e9]]))
    assert list(contaminated_fit.outliers) == [600]
    assert contaminated_fit.logpdf(x) == pytest.approx(expected, abs=0.2)


def test_support_contains_all_mass_without_boundary_bias():
    rng = np.random.default_rng(4)
    x = np.vstack([rng.random((2000, 2)), rng.normal(0.6, 0.05, (500, 2))])
    fit = rf.density(x, support=[(0, 1), (0, 1)])
    grid, cell_area = build_grid(0, 1)
    assert fit.pdf(grid).sum() * cell_area == pytest.approx(1, abs=0.005)
    assert fit.pdf([[0.005, 0.3], [-0.001, 0.3]]) == pytest.approx([0.8, 0], rel=0.25)
    assert np.all(np.abs(fit.rvs((50, 4), rng=0) - 0.5) <= 0.5)


def test_weights_reweight_and_frequencies_replicate_rows():
    x = np.random.default_rng(5).normal(0, 2, (4000, 2))
    target = stats.multivariate_normal([1, 0], [[1, 0.6], [0.6, 1]])
    fit = rf.density(x, weights=target.pdf(x) / stats.multivariate_normal([0, 0], 4).pdf(x))
    assert fit.pdf([1, 0]) == pytest.approx(target.pdf([1, 0]), rel=0.12)
    rows, counts = np.unique(np.round(x), axis=0, return_counts=True)
    assert rf.density(rows, frequencies=counts).pdf([0, 0]) == pytest.approx(1 / (8 * np.pi), rel=0.12)


def test_column_names_apply_to_marginals_pdf_and_plot():
    frame = pd.DataFrame(np.column_stack([draw_parabola(500), draw_clusters(500)[:, 0]]), columns=["a", "$b$", "c"])
    fit = rf.density(frame)
    figure = Figure()
    assert fit.marginal("a").pdf(0) == pytest.approx(0.4, rel=0.12)
    assert fit.marginal(["$b$", "a"]).pdf([1, 1]) == pytest.approx(0.24, rel=0.25)
    assert np.array_equal(fit.pdf(frame[["c", "a", "$b$"]]), fit.pdf(frame.to_numpy()))
    assert fit.plot(figure.subplots()).get_ylabel() == "$b$"
    assert "a, $b$ and c" in fit.summary()


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones((50, 11)), "the limit is 10"),
        (
            np.column_stack([draw_parabola(50), draw_parabola(50) @ [2, -1] + 5]),
            "x0, x1, x2 of x lie on a line or plane",
        ),
        (np.column_stack([draw_parabola(50), np.ones(50)]), "x2 of x is constant"),
        (draw_parabola(3), "at least 4"),
    ],
)
def test_invalid_input_raises_descriptive_error(x, message):
    with pytest.raises(ValueError, match=message):
        rf.density(x)
