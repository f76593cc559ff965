"""Response families and links, against SciPy and finite differences, and the registration of a new family."""

import numpy as np
import pytest
from scipy import special, stats

import rhofit as rf
from rhofit.data.response import Response
from rhofit.families import registry
from rhofit.families.base import Family
from rhofit.families.binomial import BETA_BINOMIAL, BINOMIAL, QUASI_BINOMIAL
from rhofit.families.gamma import GAMMA
from rhofit.families.gaussian import GAUSSIAN, KnownNoise
from rhofit.families.likelihood import Likelihood
from rhofit.families.links import IDENTITY, LINKS, LOG, LOGIT, SQRT
from rhofit.families.negative_binomial import NEGATIVE_BINOMIAL
from rhofit.families.observed import ObservedResponse
from rhofit.families.poisson import POISSON, QUASI_POISSON
from rhofit.families.units import ResponseUnits


class Geometric(Family):
    """The number of failures before the first success."""

    name = label = "geometric"
    is_discrete = True
    has_dispersion_parameter = False

    def compute_log_density(self, response, mean, dispersion):
        return special.xlogy(response.values, mean) - (response.values + 1) * np.log1p(mean)

    def compute_variance(self, mean, exposure, dispersion):
        return mean * (1 + mean)

    def build_distribution(self, mean, exposure, dispersion):
        return stats.geom(1 / (1 + mean), loc=-1)


class InverseGaussian(Family):
    name, label = "inverse_gaussian", "inverse Gaussian"
    is_discrete = False

    def compute_log_density(self, response, mean, dispersion):
        deviance = np.square(response.values / mean - 1) / response.values
        return -(deviance / dispersion + np.log(2 * np.pi * dispersion) + 3 * response.log_values) / 2

    def compute_variance(self, mean, exposure, dispersion):
        return dispersion * mean**3

    def build_distribution(self, mean, exposure, dispersion):
        return stats.invgauss(mean * dispersion, scale=1 / dispersion)


Y = np.array([1.0, 4, 9, 15, 2])
MEAN = np.array([0.6, 4.5, 7.2, 6, 11])
TRIALS = np.array([3.0, 9, 9, 20, 30])
RESPONSE = ObservedResponse(Y, TRIALS)
SUCCESS_PROBABILITY = MEAN / TRIALS
CASES = {
    "poisson": (POISSON, 1.0, stats.poisson(MEAN)),
    "quasi_poisson": (QUASI_POISSON, 1.0, stats.poisson(MEAN)),
    "negative_binomial": (NEGATIVE_BINOMIAL, 0.4, stats.nbinom(2.5, 2.5 / (2.5 + MEAN))),
    "binomial": (BINOMIAL, 1.0, stats.binom(TRIALS, SUCCESS_PROBABILITY)),
    "quasi_binomial": (QUASI_BINOMIAL, 1.0, stats.binom(TRIALS, SUCCESS_PROBABILITY)),
    "beta_binomial": (
        BETA_BINOMIAL,
        0.1,
        stats.betabinom(TRIALS, 10 * SUCCESS_PROBABILITY, 10 * (1 - SUCCESS_PROBABILITY)),
    ),
    "gamma": (GAMMA, 0.4, stats.gamma(2.5, scale=MEAN / 2.5)),
    "gaussian": (GAUSSIAN, 4.0, stats.norm(MEAN, 2)),
    "known_noise": (KnownNoise(stats.norm(0, 2)), 4.0, stats.norm(MEAN, 2)),
    "geometric": (Geometric(), 1.0, stats.nbinom(1, 1 / (1 + MEAN))),
    "inverse_gaussian": (InverseGaussian(), 0.02, stats.invgauss(MEAN / 50, scale=50)),
}


def parametrize_families(*excluded_names):
    cases = [pytest.param(*case, id=name) for name, case in CASES.items() if name not in excluded_names]
    return pytest.mark.parametrize(("family", "dispersion", "expected"), cases)


def draw_responses(distribution, row_count):
    return distribution.rvs((row_count, len(MEAN)), random_state=0).astype(float)


@parametrize_families()
def test_log_density_matches_scipy(family, dispersion, expected):
    expected_logs = expected.logpmf(Y) if family.is_discrete else expected.logpdf(Y)
    np.testing.assert_allclose(family.compute_log_density(RESPONSE, MEAN, dispersion), expected_logs)


@parametrize_families()
def test_cdf_and_upper_tail_match_scipy(family, dispersion, expected):
    np.testing.assert_allclose(family.compute_cdf(RESPONSE, MEAN, dispersion), expected.cdf(Y))
    np.testing.assert_allclose(family.build_distribution(MEAN, TRIALS, dispersion).cdf(Y), expected.cdf(Y))
    upper_tail = expected.sf(Y) + (expected.pmf(Y) if family.is_discrete else 0)
    np.testing.assert_allclose(family.compute_upper_tail(RESPONSE, MEAN, dispersion), upper_tail)


@parametrize_families("beta_binomial", "known_noise")
def test_tail_probability_is_on_the_side_of_the_response(family, dispersion, expected):
    expected_tail = np.where(Y > MEAN, expected.sf(Y - family.is_discrete), expected.cdf(Y))
    np.testing.assert_allclose(family.compute_tail_probability(RESPONSE, MEAN, dispersion), expected_tail)


@parametrize_families("quasi_binomial")
def test_variance_matches_scipy(family, dispersion, expected):
    np.testing.assert_allclose(family.compute_variance(MEAN, TRIALS, dispersion), expected.var())


@pytest.mark.parametrize("probability", [0.025, 0.5, 0.975])
@parametrize_families("beta_binomial", "inverse_gaussian")
def test_quantile_matches_scipy(family, dispersion, expected, probability):
    quantile = family.compute_quantile(probability, MEAN, TRIALS, dispersion)
    np.testing.assert_allclose(quantile, expected.ppf(probability))


@parametrize_families()
def test_interval_has_nominal_coverage_and_widens_with_error_of_mean(family, dispersion, expected):
    low, high = (family.compute_quantile(probability, MEAN, TRIALS, dispersion) for probability in (0.05, 0.95))
    assert np.all(expected.cdf(high) - expected.cdf(low - family.is_discrete) > 0.89)
    assert family.compute_quantile(0.95, MEAN, TRIALS, dispersion, MEAN).sum() > high.sum()


@parametrize_families("quasi_binomial")
def test_score_matches_finite_differences(family, dispersion, expected):
    below, above = (family.compute_log_density(RESPONSE, MEAN + 3 * step, dispersion) for step in (-1e-6, 1e-6))
    score = family.compute_derivatives(RESPONSE, MEAN, dispersion, 3.0).score
    np.testing.assert_allclose(score, (above - below) / 2e-6, rtol=1e-6)


@parametrize_families("quasi_binomial")
def test_information_is_the_variance_of_the_score(family, dispersion, expected):
    response = ObservedResponse(draw_responses(expected, 50_000), TRIALS)
    score, information = family.compute_derivatives(response, np.broadcast_to(MEAN, (50_000, 5)), dispersion, 3.0)
    np.testing.assert_allclose(score.var(axis=0), information[0], rtol=0.05)


@parametrize_families()
def test_estimate_dispersion_recovers_the_true_value(family, dispersion, expected):
    response = ObservedResponse(draw_responses(expected, 10_000).ravel(), np.tile(TRIALS, 10_000))
    estimate = family.estimate_dispersion(response, np.tile(MEAN, 10_000), initial_dispersion=4.0)
    assert estimate == pytest.approx(dispersion, rel=0.05)


@pytest.mark.parametrize(("family", "base_family"), [(QUASI_POISSON, POISSON), (QUASI_BINOMIAL, BINOMIAL)])
def test_quasi_family_describes_multiples_of_counts(family, base_family):
    trials, mean = np.full(20_000, 40.0), np.full(20_000, 12.0)
    counts = base_family.build_distribution(mean, trials, 1.0).rvs(random_state=0).astype(float)
    tripled = ObservedResponse(3 * counts, 3 * trials)
    assert family.estimate_dispersion(tripled, 3 * mean) == pytest.approx(3, rel=0.03)
    assert family.compute_variance(3 * mean, 3 * trials, 3.0) == pytest.approx(np.var(3 * counts), rel=0.03)
    is_off_mean = counts != 12
    expected_tail = base_family.compute_tail_probability(ObservedResponse(counts, trials), mean, 1.0)
    tail = family.compute_tail_probability(tripled, 3 * mean, 3.0)
    np.testing.assert_allclose(tail[is_off_mean], expected_tail[is_off_mean])


@pytest.mark.parametrize("family", [POISSON, NEGATIVE_BINOMIAL, BINOMIAL])
def test_zero_mean_puts_all_mass_on_zero(family):
    response = ObservedResponse(np.array([0.0, 2, 0]), np.array([5.0, 5, 0]))
    log_density = family.compute_clipped_log_density(response, np.array([-1, 0, 0.5]), 0.4)
    np.testing.assert_array_equal(log_density, [0, -np.inf, 0])


def test_success_probability_of_one_puts_all_mass_on_the_trial_count():
    response = ObservedResponse(np.array([5.0, 4]), 5.0)
    np.testing.assert_array_equal(BINOMIAL.compute_clipped_log_density(response, np.full(2, 1.1), 1.0), [0, -np.inf])


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_link_inverse_and_derivatives_are_consistent(link):
    mean = np.array([0.3, 0.5, 0.9])
    predictor = link.compute_predictor(mean)
    np.testing.assert_allclose(link.compute_mean(predictor), mean)
    expected_derivative = (link.compute_mean(predictor + 1e-6) - link.compute_mean(predictor - 1e-6)) / 2e-6
    np.testing.assert_allclose(link.compute_mean_derivative(predictor), expected_derivative, rtol=1e-6)
    np.testing.assert_allclose(link.compute_smoothed_mean(predictor, True)[0], mean, atol=1e-4)
    predictor = np.array([-2, -0.01, 0.0, 0.01, 2])
    below, above = (link.compute_smoothed_mean(predictor + step, True)[0] for step in (-1e-6, 1e-6))
    assert np.all(below > 0)
    np.testing.assert_allclose(link.compute_smoothed_mean(predictor, True)[1], (above - below) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize(("link", "center", "scale"), [(IDENTITY, 2, 3), (LOG, 0, 3), (SQRT, 0, 3), (LOGIT, 0, 1)])
def test_predictor_scaling_rescales_the_mean(link, center, scale):
    shift, factor = link.compute_predictor_scaling(center, scale)
    predictor = np.array([0.2, 1.5])
    np.testing.assert_allclose(
        link.compute_mean(shift + factor * predictor), center + scale * link.compute_mean(predictor)
    )


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
@parametrize_families("quasi_binomial", "gaussian", "known_noise")
def test_likelihood_score_matches_finite_differences(family, dispersion, expected, link):
    response = Response.from_input("X", Y, Y, TRIALS, None, family.validate_response, "raise")
    likelihood = Likelihood(response, family, link, ResponseUnits(0.0, 0.9))
    predictor = link.compute_predictor(SUCCESS_PROBABILITY)
    below, above = (likelihood.compute_terms(predictor + step, dispersion)[0] for step in (-1e-6, 1e-6))
    np.testing.assert_allclose(likelihood.compute_terms(predictor, dispersion)[1], (above - below) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize(("family", "dispersion"), [(Geometric(), 1.0), (InverseGaussian(), 0.02)])
def test_registered_family_works_in_smooth_regress_and_responses(family, dispersion, monkeypatch):
    monkeypatch.setattr(registry, "FAMILIES", dict(registry.FAMILIES))
    registry.register_family(family)
    x = np.linspace(0, 1, 10_000)
    mean = np.exp(1 + x)
    y = family.build_distribution(mean, 1, dispersion).rvs(random_state=0)

    curve = rf.smooth(x, y, family=family.name)
    regression = rf.regress(x, y, family=family.name)
    for fit in curve, regression:
        assert fit.family == family.name
        assert family.label in fit.summary()
        assert fit.predict(x) == pytest.approx(mean, rel=0.1)
        assert fit.dispersion == pytest.approx(dispersion, rel=0.1)
        low, high = fit.predict_interval(x, 0.9)
        assert 0.88 < np.mean((low <= y) & (y <= high)) < 0.98
    assert rf.select([mean / 2, mean, 2 * mean], rf.Responses(y, family=family.name)).index == 1
    with pytest.raises(ValueError, match="negative value, at position 2"):
        rf.regress(x[:4], [np.nan, 1, -1, 2], family=family.name, nan_policy="omit")


@pytest.mark.parametrize(
    ("size", "expected_family"), [(1e6, "poisson"), (4, "negative_binomial"), (0.4, "negative_binomial")]
)
def test_smooth_and_regress_select_the_same_count_family(size, expected_family):
    """A size of 0.4 takes the path for skewed responses."""
    x = np.linspace(0, 1, 1000)
    y = np.random.default_rng(0).negative_binomial(size, size / (size + np.exp(2 + x)))
    curve = rf.smooth(x, y, family="poisson")
    regression = rf.regress(x, y, family="poisson")
    assert curve.family == regression.family == expected_family
    assert curve.dispersion == pytest.approx(regression.dispersion, rel=0.15)


def test_theory_penalty_preserves_the_poisson_family():
    y = np.random.default_rng(0).negative_binomial(4, 0.2, 200)
    curve = rf.smooth(np.arange(200), y, family="poisson", penalty="theory")
    assert (curve.family, curve.dispersion) == ("poisson", 1)
