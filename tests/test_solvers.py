"""The compiled solvers, against dense algebra and SciPy."""

import numpy as np
import pytest
from scipy import interpolate, optimize, stats

from rhofit.data.column import Column
from rhofit.data.rows import Rows
from rhofit.models.multivariate.student_mixture import StudentMixture
from rhofit.models.univariate import mixtures, spline_solver
from rhofit.models.univariate.components import COMPONENT_FAMILIES
from rhofit.models.univariate.curve import Curve
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.preprocessing.multivariate_sample import MultivariateSample


@pytest.mark.parametrize("order", [2, 3])
def test_banded_spline_solver_matches_dense_solver(order):
    x = np.linspace(0, 1, 60)
    knots = np.r_[[0] * 3, np.linspace(0, 1, 9) ** 1.5, [1] * 3]
    counts = np.random.default_rng(0).poisson(20 * np.exp(np.sin(5 * x))).astype(float)
    basis_size = len(knots) - 4
    first_indices = np.empty(60, dtype=np.intp)
    basis = np.empty((60, 4))
    penalty_rows = np.empty((basis_size, 4))
    spline_solver.build_spline_design(x, knots, order, first_indices, basis, penalty_rows)
    precisions = np.full(basis_size - order, 1e-3)
    means = counts + 0.5
    fitted = spline_solver.fit_penalized_spline(
        first_indices,
        basis,
        penalty_rows[: basis_size - order],
        np.zeros(60),
        np.arange(61),
        counts,
        0.0,
        30,
        np.zeros(basis_size + 3),
        precisions,
        means,
    )

    design = interpolate.BSpline.design_matrix(x, knots, 3).toarray()
    spline = interpolate.BSpline(knots, np.eye(basis_size), 3)
    derivative = spline.derivative(order).c[: basis_size - order]
    lengths = (knots[4 : 4 + basis_size - order] - knots[order:basis_size]) / (4 - order)
    penalty = 1e-3 * derivative.T @ (lengths[:, None] * derivative)
    dense_coefficients = np.linalg.lstsq(design, np.log(counts + 0.5))[0]
    for _ in range(30):
        information = design.T @ (np.exp(design @ dense_coefficients)[:, None] * design)
        dense_coefficients += np.linalg.solve(
            information + penalty,
            design.T @ (counts - np.exp(design @ dense_coefficients)) - penalty @ dense_coefficients,
        )
    assert means == pytest.approx(np.exp(design @ dense_coefficients), rel=1e-3)
    assert fitted[1] == pytest.approx(np.trace(np.linalg.solve(information + penalty, information)), abs=0.02)


SCIPY_EQUIVALENTS = {
    "logistic": stats.logistic(20),
    "Laplace": stats.laplace(20),
    "Student": stats.t(5, 50),
    "Gumbel": stats.gumbel_r(20),
    "mirrored Gumbel": stats.gumbel_l(20),
    "symmetric beta": stats.beta(3, 3, 20),
    "shifted gamma": stats.gamma(5, -20),
    "lognormal": stats.lognorm(0.6),
    "log-logistic": stats.fisk(3),
    "Weibull": stats.weibull_min(1.7),
    "gamma": stats.gamma(3),
    "beta": stats.beta(0.7, 0.8),
}


@pytest.mark.parametrize("name", SCIPY_EQUIVALENTS)
def test_component_family_recovers_scipy_distribution(name):
    x = SCIPY_EQUIVALENTS[name].ppf((np.arange(5000) + 0.5) / 5000)
    cells = BinnedSample.from_column(Column.from_rows(Rows.from_input(x))).cells
    problem = mixtures.MixtureProblem(cells)
    family = next(family for family in COMPONENT_FAMILIES if family.label == name)
    fit = problem.fit_mixture((family,), np.array([problem.estimate_initial_parameters(family, cells.cell_counts)]))
    expected_masses = np.diff(SCIPY_EQUIVALENTS[name].cdf(cells.origin + cells.scale * cells.edges))
    assert np.abs(fit.means[0] / 5000 - expected_masses)[cells.interior].sum() < 0.006


def test_curve_matches_log_linear_interpolation():
    rng = np.random.default_rng(1)
    curve = Curve(np.cumsum(rng.random(37)), rng.normal(size=37), (1.0, 2.0), 5.0, 4.0)
    x = rng.uniform(10, 60, 1000)
    assert curve.evaluate_at(x) == pytest.approx(np.exp(np.interp((x - 5) / 4, curve.knots, curve.log_values)) / 4)
    x = np.append(x, [-50, 500])
    assert curve.compute_quantiles(curve.compute_mass_below(x)) == pytest.approx(x)


def test_student_mixture_matches_scipy():
    distribution = stats.multivariate_t([1, -1], [[2, 0.8], [0.8, 1]], df=4)
    x = distribution.rvs(4000, random_state=2)
    assert StudentMixture(np.ones(1), distribution.loc[None], distribution.shape[None], 4.0).compute_log_density(
        x.T.copy()
    ) == pytest.approx(distribution.logpdf(x))
    fit, log_likelihood = StudentMixture.build_standard(2, 9.0).run_em(
        MultivariateSample(x.T.copy(), np.ones(4000)), 100, 1e-4
    )

    def compute_loss(parameters):
        return (
            -stats.multivariate_t(
                parameters[:2], [[parameters[2], parameters[3]], [parameters[3], parameters[4]]], df=parameters[5]
            )
            .logpdf(x)
            .sum()
        )

    optimum = optimize.minimize(compute_loss, [1, -1, 2, 0.8, 1, 4], method="Nelder-Mead")
    assert (log_likelihood, fit.degrees_of_freedom) == pytest.approx((-optimum.fun, optimum.x[5]), abs=0.1)
