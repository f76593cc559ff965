"""Cases of `rf.select`, `rf.holdout`, `rf.aggregate`, `rf.by` and the scikit-learn estimators."""

import numpy as np
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge

import rhofit as rf
from rhofit.sklearn import RhoBinner, RhoDensity, RhoRegressor, RhoSmoother

from ..outputs import PROBABILITIES, read_result, read_selection
from ..registry import register_case, register_cases

X = np.linspace(0, 1, 80)
MEAN = (2 + 2 * X) ** 2
VECTORS = [np.full(80, 9.0), 4 + 12 * X, MEAN, 4 * np.exp(1.4 * X)]
DENSITIES = [stats.gamma(2), stats.gamma(3), stats.lognorm(0.7, scale=2), stats.norm(2.5, 1.5)]
RATES = [150.0, lambda t: 300 * t, lambda t: 50 + 200 * t]
BASES = [np.vander(X, size) for size in (1, 2, 3)]


def draw_counts(rng):
    return rng.poisson(MEAN * rng.gamma(4, 1 / 4, 80))


FRAMEWORKS = {
    "sample": (DENSITIES, lambda rng: rf.Sample(rng.gamma(2.5, size=150))),
    "sample_weights": (
        DENSITIES,
        lambda rng: rf.Sample(rng.gamma(2.5, size=150), weights=rng.random(150), support=(0, np.inf)),
    ),
    "sample_discrete": ([stats.poisson(4), stats.nbinom(4, 0.5), stats.norm(4, 2)], lambda rng: rng.poisson(4, 150)),
    "sample_bivariate": (
        [stats.multivariate_normal([0, 0], scale) for scale in (0.5, 1, 2)],
        lambda rng: rf.Sample(rng.normal(size=(100, 2))),
    ),
    "events": (RATES, lambda rng: rf.Events(rng.beta(1.6, 1, 150), window=(0, 1))),
    "events_default_window": (RATES, lambda rng: rf.Events(rng.beta(1.6, 1, 150))),
    "events_plane": (
        [100.0, lambda points: 200 * points[:, 0]],
        lambda rng: rf.Events(rng.beta([2, 1], 1, (100, 2)), window=[(0, 1), (0, 1)]),
    ),
    "means": (VECTORS, lambda rng: rf.Means(rng.poisson(MEAN))),
    "means_overdispersed": (VECTORS, lambda rng: rf.Means(draw_counts(rng), exposure=np.full(80, 1.1))),
    "responses": (VECTORS, lambda rng: rf.Responses(MEAN + rng.normal(size=80))),
    "responses_noise": (VECTORS, lambda rng: rf.Responses(MEAN + rng.laplace(size=80), noise=stats.laplace())),
    "responses_poisson": (VECTORS, lambda rng: rf.Responses(draw_counts(rng), family="poisson")),
    "responses_negative_binomial": (VECTORS, lambda rng: rf.Responses(draw_counts(rng), family="negative_binomial")),
    "responses_gamma": (VECTORS, lambda rng: rf.Responses(rng.gamma(5, MEAN / 5), family="gamma")),
    "responses_binomial": (
        [vector / 20 for vector in VECTORS],
        lambda rng: rf.Responses(rng.binomial(12, MEAN / 20), family="binomial", exposure=np.full(80, 12)),
    ),
    "responses_distributions": (
        [stats.norm(MEAN, 1), stats.laplace(MEAN, 1), stats.norm(VECTORS[1], 2)],
        lambda rng: rf.Responses(MEAN + rng.laplace(size=80)),
    ),
}


def build_select_case(framework, **options):
    def run_select(rng):
        candidates, draw_data = FRAMEWORKS[framework]
        data = draw_data(rng)
        selection = rf.select(candidates, data, **options)
        data = rf.Sample(data) if isinstance(data, np.ndarray) else data
        outputs = {"test": data.test(*candidates[:2]), "hellinger2": data.hellinger2(*candidates[:2])}
        outputs |= {"best_is_candidate": selection.best is candidates[selection.index]}
        outputs |= {"ranking": selection.ranking(), "leaders": selection.leaders(), "verdict": selection.verdict()}
        return read_result(selection) | outputs

    return run_select


def build_aggregate_case(framework, **options):
    def run_aggregate(rng):
        candidates, draw_data = FRAMEWORKS[framework]
        mixture = rf.aggregate(candidates, draw_data(rng), **options)
        return {"summary": mixture.summary(), "weights": mixture.weights}

    return run_aggregate


def build_net_case(net_class, framework, bounds, step=None, **options):
    def run_select(rng):
        nets = [net_class(basis, bounds, step) for basis in BASES]
        return read_result(rf.select(VECTORS, FRAMEWORKS[framework][1](rng), nets=nets, **options))

    return run_select


register_cases(
    "select",
    {name: build_select_case(name) for name in FRAMEWORKS}
    | {
        "dimensions": build_select_case("sample", dimensions=[1, 1, 2, 2], complexities=[0, 1, 2, 3], penalty=1.5),
        "explicit_penalties": build_select_case("means", penalty=[0, 0.5, 3, 1]),
        "theory_sample": build_select_case("sample", penalty="theory"),
        "theory_events": build_select_case("events", penalty=rf.Theory(z=0.2), complexities=[1, 2, 3]),
        "theory_responses": build_select_case("responses_noise", penalty="theory"),
        "nets_p2_means": build_net_case(rf.nets.P2, "means", (0, 6), step=1.37),
        "nets_p1": build_net_case(rf.nets.P1, "responses_noise", (0, 20)),
        "nets_theory": build_net_case(rf.nets.P1, "means", (0, 6), penalty="theory"),
    },
)
register_cases(
    "aggregate",
    {name: build_aggregate_case(name) for name in ("sample", "events", "means", "responses", "responses_poisson")}
    | {"theory": build_aggregate_case("sample", penalty="theory")},
)


@register_case
def run_select_unfitted(rng):
    selection = rf.select([stats.norm, stats.lognorm, stats.gamma], np.r_[np.round(rng.gamma(2, size=300), 1), -9999])
    return read_result(selection) | {"best_ppf": selection.best.ppf(PROBABILITIES)}


@register_case
def run_select_unfitted_failure(rng):
    return read_selection(rf.select([stats.norm, stats.poisson, stats.t], rng.standard_t(3, 200)))


@register_case
def run_select_unfitted_discrete(rng):
    return read_result(rf.select([stats.poisson, stats.nbinom, stats.norm], rng.negative_binomial(4, 0.4, 300)))


@register_case
def run_select_results(rng):
    x = rng.gamma(3, size=200)
    return read_result(rf.select({"density": rf.density(x), "histogram": rf.histogram(x), "true": stats.gamma(3)}, x))


@register_case
def run_select_net_points(rng):
    nets = [rf.nets.P2(basis, (0, 5), step=3.0) for basis in BASES[:2]]
    selection = rf.select(nets, rf.Means(rng.poisson(MEAN)))
    grid = rf.nets.Points([stats.beta(a, b) for a in (1, 2, 3) for b in (3, 5)], dimension=2)
    outputs = {"best": selection.best, "points": nets[1].points(), "nearest": nets[1].nearest(6 * X)}
    return outputs | {"lattice": read_result(selection), "grid": read_result(rf.select(grid, rng.beta(2, 5, 100)))}


@register_case
def run_holdout_sample(rng):
    fitters = {factor: lambda x, factor=factor: stats.gaussian_kde(x, factor) for factor in (0.05, 0.3, 1.5)}
    selection = rf.holdout(fitters, rng.gamma(3, size=120))
    return read_result(selection) | {"best_pdf": selection.best([1, 3])}


@register_case
def run_holdout_events(rng):
    fitters = {"constant": lambda t: float(len(t)), "linear": lambda t: lambda times: 2 * len(t) * times}
    return read_result(rf.holdout(fitters, rf.Events(rng.beta(2, 1, 150), window=(0, 1)), complexities=[1, 2]))


@register_case
def run_holdout_means(rng):
    fitters = {"mean": lambda y: np.full(80, y.mean()), "blocks": lambda y: np.repeat(y.reshape(4, 20).mean(1), 20)}
    return read_result(rf.holdout(fitters, rf.Means(rng.poisson(MEAN)), penalty=2))


@register_case
def run_holdout_responses(rng):
    fitters = {"least squares": LinearRegression(), "ridge": Ridge(alpha=5), "rhofit": rf.regress}
    return read_result(rf.holdout(fitters, rf.Responses(MEAN + rng.standard_t(2, 80)), X=BASES[2][:, :2]))


@register_case
def run_by_density_with_failure(rng):
    x = np.r_[rng.normal(size=159), np.nan]
    x[90] = 1e5
    return read_result(rf.by(np.repeat([3, 1, 2], [70, 80, 10]), rf.density, x, weights=rng.uniform(1, 2, 160)))


@register_case
def run_by_regress(rng):
    groups = rf.by(np.tile(["a", "b"], 40), rf.regress, {"x": X}, rng.poisson(MEAN), family="poisson")
    return read_result(groups, {"x": X[:2]}, with_exports=True)


@register_case
def run_sklearn_estimators(rng):
    columns = rng.gamma(3, size=(120, 2))
    y = 2 * columns[:, 0] + rng.normal(size=120) + 50 * (np.arange(120) == 3)
    density = RhoDensity().fit(columns[:, :1])
    binner = RhoBinner(encode="onehot-dense").fit(columns)
    smoother = RhoSmoother().fit(columns[:, :1], y)
    regressor = RhoRegressor().fit(columns, y)
    return {
        "density": [density.score_samples(columns[:4, :1]), density.score(columns[:, :1]), density.sample(3, 0)],
        "binner": [*binner.bin_edges_, binner.transform(columns[:4]), binner.get_feature_names_out()],
        "smoother": [smoother.predict(columns[:4, :1]), smoother.result_.summary()],
        "regressor": [regressor.coef_, regressor.intercept_, regressor.outliers_, regressor.predict(columns[:4])],
    }
