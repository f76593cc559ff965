"""`rf.select` among unfitted SciPy distributions."""

import numpy as np
import pytest
from scipy import stats

import rhofit as rf

DISTRIBUTION_NAMES = ["norm", "lognorm", "gamma", "expon", "t", "uniform", "pareto", "gumbel_r", "beta"]


@pytest.mark.parametrize(
    "true_distribution",
    [
        stats.norm(1e9, 2),
        stats.lognorm(1, scale=1e-6),
        stats.gamma(0.6),
        stats.expon(5, 2),
        stats.t(2, 3),
        stats.uniform(-3, 1),
        stats.pareto(0.9),
        stats.beta(2, 0.7),
    ],
    ids=lambda distribution: distribution.dist.name,
)
@pytest.mark.parametrize("sentinel_count", [0, 10, 150])
def test_true_distribution_is_selected_despite_sentinel_values(true_distribution, sentinel_count):
    x = true_distribution.rvs(3000, random_state=0)
    x[:sentinel_count] = -9999
    selection = rf.select([getattr(stats, name) for name in DISTRIBUTION_NAMES], x)
    assert selection.selected == true_distribution.dist.name
    probabilities = np.linspace(0.05, 0.95, 10)
    assert selection.best.cdf(true_distribution.ppf(probabilities)) == pytest.approx(probabilities, abs=0.03)


@pytest.mark.parametrize("true_distribution", [stats.poisson(4), stats.nbinom(2, 0.2), stats.binom(12, 0.7)])
def test_true_count_distribution_is_selected_despite_outlier(true_distribution):
    candidates = [stats.poisson, stats.nbinom, stats.binom, stats.geom, stats.norm, stats.gamma]
    selection = rf.select(candidates, np.append(true_distribution.rvs(2000, random_state=1), 9999))
    assert selection.selected == true_distribution.dist.name
    assert selection.best.mean() == pytest.approx(true_distribution.mean(), rel=0.06)


def test_true_distribution_is_selected_despite_rounding():
    x = np.round(stats.expon.rvs(size=5000, random_state=2), 1)
    assert rf.select([stats.gamma, stats.lognorm, stats.expon], x).selected == "expon"


def test_failed_distribution_fit_does_not_abort_selection():
    selection = rf.select([stats.poisson, stats.norm], np.random.default_rng(3).normal(size=100))
    assert (selection.index, selection.table["dimension"][1]) == (1, 2)
    assert "could not be fitted" in selection.table["note"][0]
    assert "could not be fitted" in str(selection)
