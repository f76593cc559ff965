"""Check the claims of the papers by simulation: python -m benchmarks.theory_checks

Prints the tables of docs/theory-checks.md and regenerates its figure.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import rhofit as rf
from benchmarks.random_truths import build_piecewise_linear_density
from rhofit.selection.statistic import build_cell_comparison
from rhofit.selection.tournament import Tournament

FIGURE_PATH = Path(__file__).parents[1] / "docs" / "pictures" / "theory-checks.png"
EDGES = np.linspace(0, 1, 2**14 + 1)
CENTERS = EDGES[:-1] + 2.0**-15
TRUTHS = {
    "smooth": build_piecewise_linear_density(
        np.exp(np.sin(2 * np.pi * EDGES) + 0.5 * np.cos(4 * np.pi * EDGES)), EDGES
    ),
    "spiky": build_piecewise_linear_density(
        0.3 + sum(np.exp(-np.abs(EDGES - location) / 0.01) for location in (0.23, 0.52, 0.81)) * 4, EDGES
    ),
}
SAMPLE_SIZES = (10**3, 10**4, 10**5, 10**6)
# The theoretical slope of log risk against log n for each of `TRUTHS`: −2α/(2α + 1), up to logarithmic factors. The
# spikes have kinks, so α = 3/2 for linear sieves, whereas rules that select cells or coefficients adaptively can
# attain the maximum order of the sieve.
THEORETICAL_SLOPES = {
    ("histogram", "cv"): (-2 / 3, -2 / 3),
    ("irregular", "random"): (-2 / 3, -2 / 3),
    ("haar", "random"): (-2 / 3, -2 / 3),
    ("polynomial", "dimension"): (-8 / 9, -3 / 4),
    ("polynomial", "slope"): (-8 / 9, -3 / 4),
    ("trigonometric", "cv"): (-1, -3 / 4),
    ("wavelet", "random"): (-8 / 9, -3 / 4),
    ("wavelet", "threshold"): (-8 / 9, -8 / 9),
    ("wavelet", "besov"): (-8 / 9, -8 / 9),
    **{
        (family, "tournament"): (-2 / 3, -2 / 3)
        for family in ("regular", "irregular", "greedy", "dyadic", "strategies")
    },
}
NOISE_DISTRIBUTIONS = {"Laplace": stats.laplace(), "1/(2(1 + abs(x))²)": rf.laws.double_pareto()}


def compute_hellinger_loss(pdf, truth):
    return np.mean((np.sqrt(pdf(CENTERS)) - np.sqrt(truth.pdf(CENTERS))) ** 2) / 2


def fit_log_log_slope(sample_sizes, risks):
    return np.polyfit(np.log(sample_sizes), np.log(risks), 1)[0]


def simulate_candidate_list(candidate_count, seed):
    """Return the losses of the selected and of the best candidate among random normals, on 200 standard normal rows."""
    rng = np.random.default_rng([candidate_count, seed])
    edges = np.linspace(-8, 8, 801)
    means = rng.normal(0, 0.5, (candidate_count, 1))
    scales = np.exp(rng.normal(0, 0.35, (candidate_count, 1)))
    masses = np.diff(stats.norm.cdf(edges, means, scales))
    losses = 1 - np.sqrt(masses) @ np.sqrt(np.diff(stats.norm.cdf(edges)))
    compare = build_cell_comparison(masses, np.histogram(rng.normal(size=200), edges)[0] / 200)
    return losses[Tournament(compare, np.zeros(candidate_count)).find_minimizer()], losses.min()


def simulate_sieve(sieve, rule, truth_name, sample_size, seed):
    """Return the loss that the method's theory bounds: squared L² for a projection, h² for the tournament."""
    truth = TRUTHS[truth_name]
    x = truth.draw_sample(np.random.default_rng([sample_size, seed]), sample_size)
    if rule == "tournament":
        return compute_hellinger_loss(rf.histogram(x, support=(0, 1), models=sieve).pdf, truth)
    return np.mean((rf.project(x, sieve=sieve, rule=rule, support=(0, 1)).pdf(CENTERS) - truth.pdf(CENTERS)) ** 2)


def simulate_contamination(fraction, contamination_kind, seed):
    """Return the losses of selection by the tournament, by maximum likelihood and by least squares.

    All select among the same normal distributions on 500 held-out rows. The loss is h² to the uncontaminated truth.
    """
    rng = np.random.default_rng([seed, round(1000 * fraction)])
    x = rng.normal(size=500)
    count = round(fraction * 500)
    x[:count] = rng.normal(15, 5, count) if contamination_kind == "far" else rng.normal(0.5, 0.01, count)
    means, scales = (grid.ravel() for grid in np.meshgrid(np.linspace(-0.6, 1.8, 25) + 0.02, np.geomspace(0.03, 8, 70)))
    edges = np.linspace(-40, 60, 4001)
    masses = np.diff(stats.norm.cdf(edges, means[:, None], scales[:, None]))
    log_densities = stats.norm.logpdf(x, means[:, None], scales[:, None])
    selected_indices = [
        Tournament(
            build_cell_comparison(masses, np.histogram(x, edges)[0] / 500), np.zeros(len(means))
        ).find_minimizer(),
        np.argmax(log_densities.sum(axis=1)),
        np.argmin(1 / (2 * np.sqrt(np.pi) * scales) - 2 * np.exp(log_densities).mean(axis=1)),
    ]
    losses = 1 - np.sqrt(2 * scales / (1 + scales**2)) * np.exp(-(means**2) / (4 * (1 + scales**2)))
    return losses[selected_indices]


def simulate_penalties(sample_size, seed):
    """Return [loss, bin count] of a regular histogram under the calibrated and under the theoretical penalty."""
    x = TRUTHS["smooth"].draw_sample(np.random.default_rng([sample_size, seed]), sample_size)
    penalties = ("calibrated", rf.Theory(z=0.29))
    fits = [rf.histogram(x, support=(0, 1), models="regular", penalty=penalty) for penalty in penalties]
    return [[compute_hellinger_loss(fit.pdf, TRUTHS["smooth"]), len(fit.counts)] for fit in fits]


def simulate_poisson_curve(truth_name, row_count, seed):
    """Return the mean squared error of the square root of a Poisson mean under Procedure 2 on dyadic polynomials."""
    x = (np.arange(row_count) + 0.5) / row_count
    means = 10 * TRUTHS[truth_name].pdf(x)
    fit = rf.smooth(x, np.random.default_rng([row_count, seed]).poisson(means), family="poisson", models="polynomials")
    return np.mean((np.sqrt(fit.predict(x)) - np.sqrt(means)) ** 2)


def simulate_well_specified_curve(segment_count, seed):
    """Return H² when the square root of the mean is linear on each of `segment_count` dyadic segments."""
    rng = np.random.default_rng([segment_count, seed])
    x = (np.arange(4096) + 0.5) / 4096
    segments, offsets = np.divmod(x * segment_count, 1)
    segment_indices = segments.astype(int)
    intercepts = rng.uniform(5, 7, segment_count)
    slopes = rng.choice([-2, 2], segment_count)
    means = (intercepts[segment_indices] + slopes[segment_indices] * offsets + 4 * (segments % 2)) ** 2
    fit = rf.smooth(x, rng.poisson(means), family="poisson", models="polynomials")
    return np.sum((np.sqrt(fit.predict(x)) - np.sqrt(means)) ** 2) / 2


def simulate_sparse_regression(noise_name, seed):
    """Return the losses of five fits to 300 rows and 100 columns, of which 4 have nonzero coefficients.

    The fits are an oracle that is given the 4 columns, the default, and three variants of Procedure 2. The loss is NaN
    for the variant that does not apply to Poisson responses.
    """
    rng = np.random.default_rng([17, seed])
    X = rng.uniform(-1, 1, (300, 100))
    signal = 8 + X[:, :4] @ [3, -2, 1.5, 1]
    if noise_name == "Poisson":
        y = rng.poisson(signal**2 / 16)
        options = {"family": "poisson", "link": "sqrt"}
        variants = [{"models": "P2"}, None, {"models": "P2", "penalty": "theory"}]
    else:
        y = signal + NOISE_DISTRIBUTIONS[noise_name].rvs(300, random_state=rng)
        options = {"noise": NOISE_DISTRIBUTIONS[noise_name]}
        variants = [{"models": "C1"}, {"models": "C2"}, {"models": "C1", "penalty": "theory"}]
        variants = [variant | {"bound": 16} for variant in variants]
    predictions = [
        rf.regress(X[:, :4], y, keep=range(4), **options).predict(X[:, :4]),
        rf.regress(X, y, **options).predict(X),
        *(rf.regress(X, y, **options, **variant).predict(X) if variant else signal * np.nan for variant in variants),
    ]
    if noise_name == "Poisson":
        return [np.sum((np.sqrt(means) - signal / 4) ** 2) / 2 for means in predictions]
    return [np.sum((means.clip(-16, 16) - signal) ** 2) for means in predictions]


def average_simulations(pool, simulate, *arguments, seed_count):
    return np.mean(list(pool.map(partial(simulate, *arguments), range(seed_count))), axis=0)


def report_sparse_regressions(pool):
    for noise_name in (*NOISE_DISTRIBUTIONS, "Poisson"):
        risks = average_simulations(pool, simulate_sparse_regression, noise_name, seed_count=40)
        print(f"| {noise_name} | {' | '.join(f'{risk:,.3g}' for risk in risks)} |")


def report_poisson_curves(pool):
    row_counts = (250, 1000, 4000, 16_000, 64_000)
    for truth_name in TRUTHS:
        risks = [average_simulations(pool, simulate_poisson_curve, truth_name, n, seed_count=8) for n in row_counts]
        print(f"| {truth_name} | {fit_log_log_slope(row_counts, risks):.2f} |")
    for segment_count in (1, 4, 16):
        risk = average_simulations(pool, simulate_well_specified_curve, segment_count, seed_count=60)
        dimension = 2 * segment_count
        print(f"| {dimension} | {risk:.2f} | {dimension / 8:.2f} | {dimension / 120:.3f} |")


def report_candidate_lists(pool, ax):
    counts = (10, 30, 100, 300, 1000)
    risks = np.array([average_simulations(pool, simulate_candidate_list, count, seed_count=400) for count in counts])
    ax.loglog(counts, risks, "o-", label=["winner", "best candidate"])
    ax.set(title="A growing list", xlabel="candidates", ylabel="risk")
    for count, (selected_risk, min_risk) in zip(counts, risks, strict=True):
        print(f"| {count:,} | {selected_risk / min_risk:.2f} | {200 * (selected_risk - min_risk):.2f} |")


def report_convergence_rates(pool, axes):
    for (sieve, rule), theoretical_slopes in THEORETICAL_SLOPES.items():
        table_cells = []
        for truth_name, ax, theoretical_slope in zip(TRUTHS, axes, theoretical_slopes, strict=True):
            risks = [
                average_simulations(pool, simulate_sieve, sieve, rule, truth_name, n, seed_count=8)
                for n in SAMPLE_SIZES
            ]
            ax.loglog(SAMPLE_SIZES, risks, ":" if rule == "tournament" else "-", label=f"{sieve}, {rule}")
            ax.set(title=f"A {truth_name} density", xlabel="n", ylabel="risk")
            table_cells += [f"{fit_log_log_slope(SAMPLE_SIZES, risks):.2f}", f"{theoretical_slope:.2f}"]
        print(f"| {sieve}, {rule} | {' | '.join(table_cells)} |".replace("-0", "−0").replace("-1", "−1"))


def report_contamination(pool, kind, ax):
    fractions = (0, 0.01, 0.02, 0.05, 0.1)
    risks = np.array(
        [average_simulations(pool, simulate_contamination, fraction, kind, seed_count=30) for fraction in fractions]
    )
    ax.semilogy(100 * np.array(fractions), risks, "o-", label=["tournament", "likelihood", "least squares"])
    ax.set(title=f"Contamination, {kind}", xlabel="% of rows", ylabel="risk")
    for fraction, rule_risks in zip(fractions, risks, strict=True):
        print(f"| {kind} | {fraction:.0%} | {' | '.join(f'{1000 * risk:.2f}' for risk in rule_risks)} |")


def report_penalties(pool, ax):
    sample_sizes = (*SAMPLE_SIZES, 10**7)
    results = np.array([average_simulations(pool, simulate_penalties, n, seed_count=4) for n in sample_sizes])
    ax.loglog(sample_sizes, results[:, :, 0], "o-", label=["calibrated", "theory, z = 0.29"])
    ax.set(title="Two penalties, equal bins", xlabel="n", ylabel="risk")
    for n, ((default_risk, default_bin_count), (theory_risk, theory_bin_count)) in zip(
        sample_sizes, results, strict=True
    ):
        print(f"| {n:,} | {default_bin_count:.0f} | {theory_bin_count:.0f} | {theory_risk / default_risk:,.0f} |")


def main(pool):
    report_sparse_regressions(pool)
    report_poisson_curves(pool)
    figure = Figure(figsize=(13, 7), layout="constrained")
    list_ax, smooth_ax, spiky_ax, outlier_ax, cluster_ax, penalty_ax = figure.subplots(2, 3).flat
    report_candidate_lists(pool, list_ax)
    report_convergence_rates(pool, (smooth_ax, spiky_ax))
    report_contamination(pool, "far", outlier_ax)
    report_contamination(pool, "clumped", cluster_ax)
    report_penalties(pool, penalty_ax)
    for ax in (list_ax, outlier_ax, penalty_ax):
        ax.legend(frameon=False)
    spiky_ax.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(FIGURE_PATH, dpi=90)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        main(pool)
