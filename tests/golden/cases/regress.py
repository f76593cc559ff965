"""Cases of `rf.regress`."""

import numpy as np
from scipy import stats

import rhofit as rf

from ..outputs import read_result
from ..registry import register_case, register_cases

EXPOSURE = 10 + 3 * (np.arange(200) % 11)


def add_normal_noise(rng, predictor):
    return 4 * predictor + rng.normal(size=len(predictor))


def add_laplace_noise(rng, predictor):
    return 4 * predictor + rng.laplace(size=len(predictor))


def draw_poisson(rng, predictor):
    return rng.poisson(np.exp(1.5 + predictor))


def draw_root_poisson(rng, predictor):
    return rng.poisson((4 + 2 * predictor) ** 2)


def draw_negative_binomial(rng, predictor):
    return rng.poisson(np.exp(2 + predictor) * rng.gamma(3, 1 / 3, len(predictor)))


def draw_gamma(rng, predictor):
    return np.exp(predictor) * rng.gamma(5, 1 / 5, len(predictor))


def draw_binomial(rng, predictor):
    return rng.binomial(EXPOSURE, 1 / (1 + np.exp(-predictor)))


def draw_zero_inflated(rng, predictor, zero_fraction=0.6):
    is_positive = rng.random(len(predictor)) > zero_fraction
    return (3 + 2 * predictor) * rng.lognormal(0, 1.2, len(predictor)) * is_positive


def build_case(draw_response, shape=(200, 4), **options):
    def run_regression(rng):
        X = rng.uniform(-1, 1, shape)
        return read_result(rf.regress(X, draw_response(rng, 0.8 * X[:, 0] - 0.5 * X[:, 2]), **options), X[:3])

    return run_regression


register_cases(
    "regress",
    {
        "normal": build_case(add_normal_noise),
        "student": build_case(lambda rng, eta: 4 * eta + rng.standard_t(2, 200)),
        "skewed": build_case(lambda rng, eta: 4 * eta + rng.exponential(size=200)),
        "rounded": build_case(lambda rng, eta: np.round(2 * eta + 0.3 * rng.normal(size=200))),
        "zero_inflated": build_case(lambda rng, eta: draw_zero_inflated(rng, eta, zero_fraction=0.15), (1500, 4)),
        "zero_inflated_poisson": build_case(
            lambda rng, eta: np.round(draw_zero_inflated(rng, eta)), (1500, 4), family="poisson"
        ),
        "known_noise": build_case(add_laplace_noise, noise=stats.laplace()),
        "double_pareto": build_case(add_laplace_noise, noise=rf.laws.double_pareto(scale=0.5)),
        "keep_no_intercept": build_case(add_normal_noise, keep=[1], intercept=False, penalty=2),
        "weights": build_case(add_laplace_noise, weights=EXPOSURE**2),
        "real_log": build_case(lambda rng, eta: np.exp(2 + eta) + rng.normal(size=200), link="log"),
        "poisson_exposure": build_case(
            lambda rng, eta: rng.poisson(EXPOSURE * np.exp(eta - 1)), family="poisson", exposure=EXPOSURE
        ),
        "poisson_identity": build_case(lambda rng, eta: rng.poisson(9 + 6 * eta), family="poisson", link="identity"),
        "poisson_sqrt": build_case(draw_root_poisson, family="poisson", link="sqrt"),
        "poisson_auto_link": build_case(draw_root_poisson, family="poisson", link="auto"),
        "poisson_overdispersed": build_case(draw_negative_binomial, family="poisson"),
        "negative_binomial": build_case(draw_negative_binomial, family="negative_binomial"),
        "gamma": build_case(draw_gamma, family="gamma"),
        "gamma_auto_link": build_case(draw_gamma, family="gamma", link="auto"),
        "auto_counts": build_case(draw_poisson, family="auto"),
        "auto_positive": build_case(draw_gamma, family="auto"),
        "bernoulli": build_case(lambda rng, eta: 3 * eta > rng.logistic(size=200), family="binomial", link="logit"),
        "binomial": build_case(draw_binomial, family="binomial", exposure=EXPOSURE),
        "beta_binomial": build_case(
            lambda rng, eta: draw_binomial(rng, eta + rng.normal(0, 0.8, 200)), family="binomial", exposure=EXPOSURE
        ),
        "more_columns_than_rows": build_case(add_normal_noise, (50, 80)),
        "lasso": build_case(add_normal_noise, (100, 12), models="lasso"),
        "many_rows": build_case(add_laplace_noise, (7000, 4)),
        "many_rows_poisson": build_case(draw_negative_binomial, (7000, 4), family="poisson"),
        "c1": build_case(add_laplace_noise, noise=stats.laplace(), models="C1", bound=10),
        "c2_theory": build_case(add_laplace_noise, noise=stats.laplace(), models="C2", bound=10, penalty="theory"),
        "p2": build_case(draw_root_poisson, family="poisson", models="P2"),
        "p2_theory": build_case(draw_root_poisson, (101, 4), family="poisson", penalty="theory"),
    },
)


@register_case
def run_regress_bounded_noise(rng):
    X = rng.uniform(-1, 1, (200, 4))
    fit = rf.regress(X, 3.2 * X[:, 0] - 2 * X[:, 2] + rng.uniform(-1, 1, 200))
    # Under uniform noise, the solver's result is reproducible across CPUs only to about 1e-4.
    estimates = np.r_[fit.intercept, fit.coef, fit.intervals(0.9).ravel(), fit.noise.ppf([0.1, 0.9])]
    return {"selected": fit.selection.selected, "estimates": estimates.round(2), "outliers": fit.outliers}


@register_case
def run_regress_dense(rng):
    X = rng.normal(size=(100, 24)) + rng.normal(size=(100, 1))
    y = X @ rng.normal(0.2, 0.2, 24) + rng.normal(size=100)
    return {"default": read_result(rf.regress(X, y), X[:3]), "ridge": rf.regress(X, y, models="ridge").coef}


@register_case
def run_regress_factors(rng):
    x = rng.normal(size=150)
    levels = rng.choice(list("abcd"), 150)
    days = rng.integers(0, 300, 150)
    table = {"x": x, "level": levels, "day": np.datetime64("2020-01-01") + days.astype("m8[D]")}
    table |= {"constant": np.ones(150), "copy": 3 * x}
    fit = rf.regress(table, x + 2 * (levels == "c") + days / 100 + rng.laplace(size=150), keep="x")
    return read_result(fit, {name: column[:3] for name, column in table.items()})


@register_case
def run_regress_outliers_and_leverage(rng):
    X = rng.normal(size=(200, 3))
    y = X @ [2, 0, -1] + rng.normal(size=200)
    X[:12, 0] += 15
    y[20:30] += 25
    return read_result(rf.regress(X, y), X[50:53])
