"""`rf.holdout` and `rf.aggregate` in each framework."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.neighbors import KernelDensity, KNeighborsRegressor

import rhofit as rf

X = np.append(np.random.default_rng(0).normal(size=400), 300)


def test_holdout_selects_bandwidth_despite_outlier():
    fitters = [KernelDensity(bandwidth=bandwidth) for bandwidth in (0.02, 0.3, 3.0)]
    selection = rf.holdout(fitters, X)
    assert (selection.best.bandwidth, len(selection.best.tree_.data)) == (0.3, len(X))
    assert not hasattr(fitters[1], "tree_")


def test_holdout_of_functions_is_invariant_to_row_order():
    fitters = {factor: lambda x, factor=factor: stats.gaussian_kde(x, factor) for factor in (0.02, 0.3, 3.0)}
    forward, backward = rf.holdout(fitters, X[:-1]), rf.holdout(fitters, X[-2::-1])
    assert forward.selected == "0.3"
    assert forward.distances == pytest.approx(backward.distances)


def test_failed_fitter_does_not_abort_holdout():
    selection = rf.holdout({"broken": lambda x: 1 / 0, "no law": lambda x: np.cos, "fine": lambda x: stats.norm()}, X)
    assert selection.selected == "fine"
    assert "ZeroDivisionError" in selection.table["note"][0]
    assert "negative" in selection.table["note"][1]


def test_holdout_thins_events_and_rescales_rates():
    def build_fitter(bin_count, factor=1.0):
        def fit_binned_rate(t):
            rates = np.histogram(t, bin_count, (0, 1))[0] * bin_count * factor
            return lambda times: rates[np.minimum((times * bin_count).astype(int), bin_count - 1)]

        return fit_binned_rate

    rng = np.random.default_rng(1)
    t = np.r_[rng.uniform(0, 1, 500), rng.uniform(0, 0.25, 500)]
    selection = rf.holdout(
        [build_fitter(1), build_fitter(4, 0.5), build_fitter(4), build_fitter(4, 2), build_fitter(100)],
        rf.Events(t, window=(0, 1)),
    )
    assert selection.index == 2
    assert selection.best(np.array([0.9]))[0] == pytest.approx(500, rel=0.25)


def test_holdout_thins_counts():
    y = np.random.default_rng(2).poisson(np.repeat([2, 9, 4, 20], 50))
    fitters = {k: lambda y, k=k: np.repeat(y.reshape(k, -1).mean(axis=1), 200 // k) for k in (1, 4, 50, 200)}
    assert rf.holdout(fitters, rf.Means(y)).selected == "4"


@pytest.mark.parametrize("options", [{}, {"noise": stats.laplace(0, 0.3)}])
def test_holdout_selects_robust_regressor_with_outliers(options):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    y = 2 * table["a"] + rng.normal(0, 0.3, 300) + 200 * (rng.random(300) < 0.08)
    selection = rf.holdout(
        [LinearRegression(), KNeighborsRegressor(), HuberRegressor()], rf.Responses(y, **options), X=table
    )
    assert selection.best.coef_ == pytest.approx([2, 0], abs=0.1)


def test_aggregate_recovers_weights_of_densities():
    rng = np.random.default_rng(4)
    x = np.r_[rng.normal(size=2100), rng.normal(4, 1, 900), 1e6]
    mixture = rf.aggregate([stats.norm(0), stats.norm(-5), stats.norm(4), stats.norm(9)], x)
    assert mixture.weights == pytest.approx([0.7, 0, 0.3, 0], abs=0.02)
    assert mixture.pdf(0.0) == pytest.approx(mixture.weights @ stats.norm.pdf(0, [0, -5, 4, 9]))
    assert pickle.loads(pickle.dumps(mixture)).cdf(2.0) == pytest.approx(0.69, abs=0.02)


def test_aggregate_recovers_mixtures_of_rates_means_and_predictions():
    rng = np.random.default_rng(5)
    x = np.linspace(0, 1, 500)
    t = np.r_[rng.random(1500), np.sqrt(rng.random(500))]
    rate_mixture = rf.aggregate([lambda t: 2000 + 0 * t, lambda t: 4000 * t], rf.Events(t, window=(0, 1)))
    assert rate_mixture.weights == pytest.approx([0.75, 0.25], abs=0.08)
    vectors = [20 * x, 20 * (1 - x), np.full(500, 50)]
    means = 0.8 * vectors[0] + 0.2 * vectors[1]
    assert rf.aggregate(vectors, rf.Means(rng.poisson(means))).weights == pytest.approx([0.8, 0.2, 0], abs=0.03)
    y = means + rng.normal(size=500) + 1e4 * (rng.random(500) < 0.1)
    assert rf.aggregate(vectors, rf.Responses(y, noise=stats.norm())).best == pytest.approx(means, abs=0.4)


def test_aggregate_with_theory_penalty_uses_weight_grid():
    mixture = rf.aggregate([stats.norm(), stats.norm(4)], X[:100], penalty="theory")
    assert list(mixture.weights) == [1, 0]
    assert "Theorem 1" in mixture.summary()


def test_mixture_of_per_row_distributions_is_picklable():
    y = np.random.default_rng(0).choice([-3, 3], 60) + np.linspace(0, 1, 60)
    mixture = rf.aggregate([stats.norm(np.linspace(0, 1, 60) + shift) for shift in (-3, 3)], rf.Responses(y))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(mixture)).pdf(y), mixture.pdf(y))
