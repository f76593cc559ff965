"""Compare with the peers on losses that rhofit does not optimize: python -m benchmarks.other_losses

The losses are the L¹ error on the truths of the suites, and the held-out log-likelihood of real data. The peers are
fitted in this run, so it requires the libraries of `benchmarks.peer_estimators`, except R's histogram package.
"""

import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from scipy import stats
from sklearn import datasets as sklearn_datasets
from statsmodels import datasets as statsmodels_datasets

import rhofit as rf
from benchmarks.peer_estimators import PEERS, R_SESSION, fit_with_timeout
from benchmarks.scoring import compute_loss_ratios, measure_case
from benchmarks.suites.truths import TRUTHS, build_cases, build_histogram_pdf, integrate_adaptively

SLOW_PEERS = {"sklearn_cv", "r_histogram", "astropy_blocks", "astropy_knuth", "numpy_stone"}
REPETITION_COUNTS = {200: 3, 2000: 2, 20_000: 1}  # By sample size.


def fit_rhofit_histogram(x):
    fit = rf.histogram(x)
    return fit.edges, fit.counts


def fit_rhofit_density(x):
    return rf.density(x).pdf


def get_estimators(suite_name):
    """Return the estimators by name, with rhofit first."""
    peers = {name: estimator for name, estimator in PEERS[suite_name].items() if name not in SLOW_PEERS}
    return {"rhofit": fit_rhofit_histogram if suite_name == "histogram" else fit_rhofit_density} | peers


def build_l1_loss(truth, x):
    """Return the L¹ loss, 2 − 2∫min(s, ŝ), of a pdf or of a histogram (edges, counts)."""

    def compute_loss(estimate):
        knots, pdf = (estimate[0], build_histogram_pdf(*estimate)) if isinstance(estimate, tuple) else ((), estimate)

        def evaluate_overlap(points):
            return np.minimum(*(np.nan_to_num(density(points), posinf=0) for density in (truth.pdf, pdf)))[None]

        return 2 - 2 * integrate_adaptively(evaluate_overlap, np.union1d(truth.quadrature_knots, knots), 1e-7)[0]

    return compute_loss


def report_l1_errors(suite_name):
    # The uniform density can be estimated exactly, and a loss of zero would dominate a geometric mean.
    cases = [
        case for case in build_cases(TRUTHS, REPETITION_COUNTS, build_l1_loss) if not case.name.startswith("uniform")
    ]
    rows = [
        measure_case(case, name, partial(fit_with_timeout, estimator))
        for name, estimator in get_estimators(suite_name).items()
        for case in cases
    ]
    ratios = compute_loss_ratios(rows[: len(cases)], rows[len(cases) :])
    print(
        f"L¹, {suite_name}: {ratios.best_peer_ratio:.2f} of {ratios.best_peer}, "
        f"{ratios.hindsight_ratio:.2f} of hindsight"
    )


def load_real_tables():
    yield sklearn_datasets.load_wine().data
    yield sklearn_datasets.load_breast_cancer().data
    yield sklearn_datasets.load_diabetes().data
    for name in ("engel", "sunspots", "nile", "star98", "macrodata", "co2", "elnino"):
        yield getattr(statsmodels_datasets, name).load_pandas().data.select_dtypes("number").dropna().to_numpy(float)


def select_continuous_columns(table):
    """Return the columns with few ties, because the likelihood of a density is unbounded on tied values."""
    return [column for column in table.T if len(np.unique(column)) > min(max(0.5 * len(column), 50), 200)]


def compute_held_out_log_likelihood(x, estimator):
    """Return the mean log-likelihood per row under 5-fold cross-validation.

    Each estimate is mixed with a Cauchy density of weight 0.001, so that a single zero cannot dominate the mean.
    """
    x = np.random.default_rng(0).permutation(x)
    log_densities = []
    for test_indices in np.array_split(np.arange(len(x)), 5):
        training_rows, test_rows = np.delete(x, test_indices, axis=0), x[test_indices]
        marginals = stats.cauchy.pdf(test_rows, np.median(training_rows, axis=0), stats.iqr(training_rows, axis=0))
        cauchy_densities = marginals.reshape(len(test_rows), -1).prod(axis=1)
        pdf = fit_with_timeout(estimator, {"x": training_rows})
        log_densities.extend(np.log(0.999 * pdf(test_rows) + 0.001 * cauchy_densities))
    return np.mean(log_densities)


def report_log_likelihoods(suite_name, samples):
    log_likelihoods = defaultdict(list)
    for x in samples:
        for name, estimator in get_estimators(suite_name).items():
            try:
                log_likelihoods[name].append(compute_held_out_log_likelihood(x, estimator))
            except Exception:  # A failure is recorded as NaN.
                log_likelihoods[name].append(np.nan)
    rhofit_values = np.array(log_likelihoods.pop("rhofit"))
    print(
        f"Held-out log-likelihood per row, {suite_name}, {len(rhofit_values)} samples, "
        f"{np.isnan(rhofit_values).sum()} failures of rhofit"
    )
    for name, peer_values in log_likelihoods.items():
        differences = rhofit_values - peer_values
        differences = differences[np.isfinite(differences)]
        print(
            f"  minus {name:14} mean {differences.mean():+.3f}, median {np.median(differences):+.3f}, "
            f"positive in {np.mean(differences > 0):.0%} of {len(differences)}"
        )


def main():
    warnings.simplefilter("ignore")
    columns_by_table = [select_continuous_columns(table)[:12] for table in load_real_tables()]
    multivariate_samples = [
        np.transpose(columns[start : start + dimension])
        for columns in columns_by_table
        for start, dimension in ((0, 2), (4, 2), (6, 3))
        if len(columns) >= start + dimension
    ]
    try:
        report_log_likelihoods("density", [column for columns in columns_by_table for column in columns])
        report_log_likelihoods("density_nd", multivariate_samples)
        report_l1_errors("density")
        report_l1_errors("histogram")
    finally:
        R_SESSION.stop_process()


if __name__ == "__main__":
    main()
