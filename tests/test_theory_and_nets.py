"""The penalties of the theorems, the partition families, the nets and Procedure 2 of Baraud (2011)."""

import itertools
import math

import naive
import numpy as np
import pytest
from scipy import optimize, stats

import rhofit as rf
from rhofit.models.univariate.partition_families import PARTITION_FAMILIES, find_greedy_cuts, find_optimal_partitions

X = np.random.default_rng(0).beta(2, 5, 400)
LINEAR_BASIS = np.column_stack([np.ones(4), [0, 1, 2, 4]])


@pytest.mark.parametrize(("z", "expected"), [(0.1, (29.606, 0.8572)), (0.25, (76.647, 7.5541))])
def test_theorem_one_constants_match_reference_values(z, expected):
    assert rf.Theory(z).constants == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("data", "candidates", "aic_multiple"),
    [
        (rf.Sample(X), [stats.beta(2, 5), stats.uniform()], 1943 / 400),
        (rf.Events(X, window=(0, 1)), [300.0, 400.0], 3848),
        (rf.Responses(X, noise=stats.norm()), [0.0, 1.0], 1943),
    ],
)
def test_point_penalties_match_reference_values(data, candidates, aic_multiple):
    selection = rf.select(candidates, data, complexities=[1, 3], penalty=rf.Theory(z=0.1))
    assert selection.table["penalty"] == pytest.approx(np.array([1, 3]) * aic_multiple / 4, rel=1e-3)
    assert "Theorem 1" in selection.summary()


@pytest.mark.parametrize(
    ("data", "net_class", "aic_multiple"),
    [
        (rf.Means([1, 2, 3, 4]), rf.nets.P2, 63_345),
        (rf.Means([1, 2, 3, 4]), rf.nets.P1, 258_048),
        (rf.Responses([1, 2, 3, 4], noise=stats.laplace()), rf.nets.P1, 5333),
        (rf.Responses([1, 2, 3, 4], noise=stats.laplace()), rf.nets.P2, 16_800),
    ],
)
def test_net_penalties_match_reference_values(data, net_class, aic_multiple):
    def compute_penalty(basis):
        return rf.select([np.ones(4)], data, nets=net_class(basis, (0, 5)), penalty="theory").table["penalty"][0]

    assert compute_penalty(LINEAR_BASIS) - compute_penalty(LINEAR_BASIS[:, :1]) == pytest.approx(
        aic_multiple / 4, rel=1e-3
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda: rf.select([stats.norm, stats.gamma], X, penalty="theory"),
        lambda: rf.select([stats.norm()], X, complexities=[0.5], penalty="theory"),
        lambda: rf.select([X], rf.Responses(X), penalty="theory"),
        lambda: rf.density(X, models=["splines"], penalty="theory"),
        lambda: rf.histogram(X, weights=X, penalty="theory"),
    ],
)
def test_theory_penalty_rejects_settings_outside_the_theorems(call):
    with pytest.raises(ValueError, match="theorems"):
        call()


def test_theory_penalty_of_partitions_matches_theorem_three():
    x = np.arange(8) / 8 + 1 / 16
    counts = np.array([9, 9, 1, 1, 3, 3, 3, 3]) * 10**7
    fit = rf.histogram(x, frequencies=counts, support=(0, 1), models="regular", penalty=rf.Theory(z=0.29))
    table = fit.selection.table
    bin_counts = table["dimension"]
    n = counts.sum()
    assert table["penalty"] == pytest.approx(0.29 * 20 * 200 / n / 0.29**2 * 3 * bin_counts)
    small_sample_fit = rf.histogram(X, support=(0, 1), penalty="theory")
    assert list(small_sample_fit.edges) == [0, 1]
    assert "Theorem 3" in small_sample_fit.summary()
    assert "No bound is claimed" in rf.histogram(X, penalty="theory").summary()


def test_theory_penalty_detects_step_in_large_sample():
    rng = np.random.default_rng(1)
    x = np.r_[rng.uniform(0, 0.25, 1_500_000), rng.uniform(0, 1, 500_000)]
    assert list(rf.histogram(x, support=(0, 1), penalty=rf.Theory(z=0.29)).edges) in ([0, 0.25, 1], [0, 0.25, 0.5, 1])


def test_greedy_cuts_match_reference_values():
    assert find_greedy_cuts(np.array([1.0, 7, 6, 1, 0, 3]), 3) == [3, 1, 5]


def test_optimal_partitions_match_exhaustive_search():
    counts = np.random.default_rng(2).poisson(5, 9).astype(float)

    def compute_objective(cuts):
        return sum(counts[a:b].sum() ** 2 / (b - a) for a, b in itertools.pairwise(cuts))

    for k, partition in enumerate(find_optimal_partitions(counts, lambda count, width: count**2 / width, 9)):
        assert compute_objective(partition) == pytest.approx(
            max(compute_objective([0, *cuts, 9]) for cuts in itertools.combinations(range(1, 9), k))
        )


@pytest.mark.parametrize("model", PARTITION_FAMILIES)
def test_each_partition_family_recovers_step_density(model):
    rng = np.random.default_rng(3)
    x = np.r_[rng.uniform(0, 0.25, 2000), rng.uniform(0, 1, 2000)]
    fit = rf.histogram(x, support=(0, 1), models=[model])
    assert naive.compute_l1_distance(fit.pdf, lambda t: np.where(t < 0.25, 2.5, 0.5), 0, 1) < 0.06
    assert len(fit.counts) <= 8


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_lattice_covers_its_span_and_is_sparse(dimension):
    rng = np.random.default_rng(dimension)
    net = rf.nets.lattice(rng.normal(size=(4, dimension)), (-3, 3), 0.7)
    for v in rng.normal(size=(50, dimension)) @ net.orthonormal_basis.T:
        assert np.linalg.norm(net.nearest(v) - v) <= net.radius + 1e-12
    points = net.points()
    for center, ratio in itertools.product(rng.normal(size=(10, 4)), (2, 3)):
        assert np.sum(np.linalg.norm(points - center, axis=1) <= ratio * net.radius) <= math.exp(
            0.458 * dimension * ratio**2
        )


def test_p2_lies_in_its_model_covers_it_and_is_sparse():
    rng = np.random.default_rng(4)
    net = rf.nets.P2(LINEAR_BASIS, (0, 3), 0.6)
    points = net.points()
    assert points @ net.orthonormal_basis @ net.orthonormal_basis.T == pytest.approx(points, abs=1e-8)
    assert (points.min(), points.max()) == pytest.approx((0, 3))
    for v in np.linspace(rng.uniform(0, 3, 60), rng.uniform(0, 3, 60), 5)[[0, 1, 2, 4]].T:
        nearest_point = net.nearest(v)
        assert np.linalg.norm(nearest_point - v) <= net.radius + 1e-9
        assert np.linalg.norm(points - nearest_point, axis=1).min() < 1e-7
        assert np.sum(np.linalg.norm(points - v, axis=1) / 2**0.5 <= 2 * net.radius) <= math.exp(1.031 * 2 * 4)


def test_p2_projects_and_does_not_clip():
    v = np.array([-3.0, 0, 1, 9])
    net = rf.nets.P2(LINEAR_BASIS, (0, 3), 1e-9)
    box_constraint = optimize.LinearConstraint(LINEAR_BASIS, 0, 3)
    optimum = optimize.minimize(
        lambda c: np.sum((LINEAR_BASIS @ c - v) ** 2), [1, 0], constraints=box_constraint, tol=1e-12
    )
    assert net.nearest(v) == pytest.approx(LINEAR_BASIS @ optimum.x, abs=1e-5)


def test_p1_distance_and_sparsity_are_bounded_by_the_lattice():
    rng = np.random.default_rng(5)
    net = rf.nets.P1(LINEAR_BASIS, (0, 3), 0.6)
    points = net.points()
    lattice = rf.nets.lattice(LINEAR_BASIS, (-30, 30), 0.6).points()
    assert (points.min(), points.max()) == (0, 3)
    for u in rng.uniform(0, 3, (60, 4)):
        net_distances = np.linalg.norm(points - u, axis=1)
        lattice_distances = np.linalg.norm(lattice - u, axis=1)
        assert net_distances.min() <= 2 * lattice_distances.min() + 1e-12
        assert all(
            np.sum(net_distances <= radius) <= max(1, np.sum(lattice_distances <= 3 * radius))
            for radius in (0.3, 0.7, 1.5)
        )


def test_select_accepts_nets_as_candidates():
    x = np.linspace(0, 1, 30)
    y = np.random.default_rng(6).poisson((2 + 2 * x) ** 2)
    nets = [rf.nets.P2(np.vander(x, size), (0, 5), 0.8) for size in (1, 2)]
    selection = rf.select(nets, rf.Means(y))
    assert selection.table["dimension"][selection.index] == 2
    assert np.sqrt(selection.best) == pytest.approx(2 + 2 * x, abs=0.4)
    grid = rf.nets.Points([stats.beta(a, b) for a in (1, 2, 3) for b in (3, 5, 8)], dimension=2)
    assert rf.select(grid, X).best.args == (2, 5)


@pytest.mark.parametrize("net_class", [rf.nets.P1, rf.nets.P2])
def test_procedure_two_returns_original_fit_of_true_dimension(net_class):
    rng = np.random.default_rng(7)
    x = np.linspace(-1, 1, 120)
    bases = [np.vander(x, size) for size in range(1, 9)]
    y = 3 * x**2 + x + rng.laplace(size=120) / 2
    fits = [basis @ np.linalg.lstsq(basis, y)[0] for basis in bases]
    selection = rf.select(
        fits, rf.Responses(y, noise=stats.laplace(0, 0.5)), nets=[net_class(basis, (-9, 9)) for basis in bases]
    )
    assert selection.table["dimension"][selection.index] == 3
    assert selection.best is fits[selection.index]
    assert selection.index == 2


def test_procedure_two_matches_naive_implementation():
    rng = np.random.default_rng(8)
    for _ in range(20):
        y = rng.poisson(4, 3)
        fits = rng.uniform(0, 8, (6, 3))
        nets = [list(rng.uniform(0, 8, (size, 3))) for size in (2, 7)]
        penalties = [0.1, 0.4]
        points = [(point, penalty) for net, penalty in zip(nets, penalties, strict=True) for point in net]
        proxies = [min(points, key=lambda p, fit=fit: naive.compute_hellinger2(fit, p[0]) + p[1]) for fit in fits]
        selected_proxy = proxies[naive.run_procedure_one([p for p, _ in proxies], y, [c for _, c in proxies])[0]][0]
        selection = rf.select(
            fits, rf.Means(y), nets=[rf.nets.Points(net, dimension=1) for net in nets], penalty=penalties
        )
        assert selection.index == np.argmin([naive.compute_hellinger2(fit, selected_proxy) for fit in fits])
