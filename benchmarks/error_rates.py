"""Measure the error rates of bands, intervals, modes, changes and outliers: python -m benchmarks.error_rates [NAME...]

NAME is a key of `EXPERIMENTS`. An experiment draws a random truth from each seed and returns its metrics by label.
The mean of each metric is printed with the number of values that it averages.
"""

import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import stats

import rhofit as rf
from benchmarks import random_truths
from benchmarks.random_regressions import RegressionProblem
from benchmarks.random_truths import GRID, draw_density_problem, draw_log_uniform, draw_rate_problem
from benchmarks.suites.truths import Truth

FAMILIES = ("poisson", "real", "negative_binomial", "gamma", "binomial")
SMOOTH_KINDS = (
    "scipy_distribution",
    "candidate_distribution",
    "normal_mixture",
    "smooth_curve",
    "low_frequency_curve",
    "seasonal_curve",
    "parametric_trend",
)
DISCONTINUOUS_KINDS = ("step_function", "piecewise_smooth_curve")
# A metric whose label has this suffix is a ratio, and is summarized by its geometric mean, not as a percentage.
RATIO_SUFFIX = " (geometric mean)"


def find_jumps(truth):
    """Return the locations of the discontinuities of a density on (0, 1)."""
    log_densities = np.log(truth.pdf(GRID[1:-1]) + 1e-300)
    locations = GRID[1:-2][np.abs(np.diff(log_densities)) > 0.02] + 2.5e-5  # Half of the spacing of GRID.
    return locations[np.diff(locations, prepend=-1) > 1e-3]


def compute_coverage(bounds, values):
    low, high = bounds
    return np.mean((low <= values) & (values <= high))


def build_response_model(rng, family, truth, row_count, noise_distribution=None):
    """Return a sampler of responses at any x, their mean function, and the options that `rf.smooth` needs."""
    max_density = truth.pdf(GRID).max()
    level = draw_log_uniform(rng, 1, 30)
    trial_count = rng.choice([1, 10, 100])

    def compute_mean(x):
        return 0.03 + 0.9 * truth.pdf(x) / max_density if family == "binomial" else level * (0.05 + truth.pdf(x))

    def draw_responses(x):
        means = compute_mean(x)
        match family:
            case "poisson":
                return rng.poisson(means)
            case "real":
                noise = (noise_distribution or stats.norm()).rvs(len(means), random_state=rng)
                return means + noise * level * min(0.03 * row_count**0.4, 1)
            case "negative_binomial":
                return rng.negative_binomial(4, 4 / (4 + means))
            case "gamma":
                return rng.gamma(5, means / 5)
            case "binomial":
                return rng.binomial(trial_count, means)

    options = {"family": "binomial", "exposure": trial_count} if family == "binomial" else {}
    return draw_responses, compute_mean, options


def build_rate_simulation(seed, truth, event_count):
    """Return a function that fits a new sample and returns (fit, fitted function), and the true function."""
    rng = np.random.default_rng([5, seed])

    def fit_new_sample():
        fit = rf.intensity(truth.draw_sample(rng, rng.poisson(event_count)), window=(0, 1))
        return fit, fit.rate

    return fit_new_sample, lambda x: event_count * truth.pdf(x)


def build_curve_simulation(seed, truth, event_count):
    """Return the pair of `build_rate_simulation` for a mean curve, with about `event_count` / 5 rows."""
    rng = np.random.default_rng([5, seed])
    row_count = int(np.clip(event_count / 5, 60, 5000))
    x = rng.random(row_count) if seed % 3 == 0 else np.linspace(0, 1, row_count)
    draw_responses, compute_mean, options = build_response_model(rng, FAMILIES[seed % 5], truth, row_count)

    def fit_new_sample():
        fit = rf.smooth(x, draw_responses(x), **options)
        return fit, fit.predict

    return fit_new_sample, compute_mean


SIMULATION_BUILDERS = {"rate": build_rate_simulation, "curve": build_curve_simulation}


def compute_band_metrics(task, kind, fit_new_sample, evaluate_truth, points, jumps):
    is_smooth = kind in SMOOTH_KINDS
    fits, fitted_functions = zip(*(fit_new_sample() for _ in range(6 if is_smooth else 1)), strict=True)

    def compute_band_coverage(x):
        return compute_coverage(fits[0].band(x), evaluate_truth(x))

    coverage = compute_band_coverage(points)
    metrics = {
        f"{task}: coverage": coverage,
        f"{task}: coverage, {'smooth' if is_smooth else 'other'} truths": coverage,
        f"{task}: coverage at the peak": compute_band_coverage(points[[np.argmax(evaluate_truth(points))]]),
    }
    if len(jumps):
        points_near_jumps = np.add.outer(jumps, [-0.003, -0.001, 0.001, 0.003])
        metrics[f"{task}: coverage within 0.3% of a jump"] = compute_band_coverage(points_near_jumps)
    if is_smooth:
        low, high = fits[0].band(points)
        estimates = [evaluate_fit(points) for evaluate_fit in fitted_functions]
        # 0.95 corrects the bias of the standard deviation of 6 values; a 95 % interval is 3.92 standard errors wide.
        standard_error = np.std(estimates, axis=0, ddof=1).mean() / 0.95
        metrics[f"{task}: band width / sampling width{RATIO_SUFFIX}"] = np.mean(high - low) / (3.92 * standard_error)
    return metrics


def measure_bands(seed):
    rng = np.random.default_rng([4, seed])
    kind, truth, sample_size = draw_density_problem(seed)
    points = np.quantile(truth.draw_sample(rng, 4000), np.linspace(0.01, 0.99, 200))
    points += rng.normal(size=200) * 1e-3 * np.ptp(points[[50, 150]])
    jumps = ()
    if kind in DISCONTINUOUS_KINDS:  # `find_jumps` requires a truth on (0, 1).
        truth = random_truths.TRUTH_GENERATORS[kind](rng)
        points = np.linspace(0.005, 0.995, 200)
        jumps = find_jumps(truth)

    def fit_new_sample(estimator):
        fit = estimator(truth.draw_sample(rng, sample_size))
        return fit, fit.pdf

    metrics = {}
    for task, estimator in (("density", rf.density), ("histogram", rf.histogram)):
        metrics |= compute_band_metrics(task, kind, partial(fit_new_sample, estimator), truth.pdf, points, jumps)
    kind, rate_truth, event_count = draw_rate_problem(seed)
    jumps = find_jumps(rate_truth) if kind in DISCONTINUOUS_KINDS else ()
    for task, build_simulation in SIMULATION_BUILDERS.items():
        simulation = build_simulation(seed, rate_truth, event_count)
        metrics |= compute_band_metrics(task, kind, *simulation, np.linspace(0.002, 0.998, 200), jumps)
    return metrics


def measure_modes(seed):
    rng = np.random.default_rng([79, seed])
    kind = ("rounded", "heavy-tailed", "any", "any")[seed % 4]
    if kind == "heavy-tailed":
        truth = Truth.from_scipy(stats.t(draw_log_uniform(rng, 0.7, 3)))
    else:
        truth = random_truths.draw_scipy_distribution(rng)
    x = truth.draw_sample(rng, int(draw_log_uniform(rng, 30, 30_000)))
    if kind == "rounded":
        x = np.round(x / stats.iqr(x) * rng.choice([2, 8]))
    return {f"false extra mode, {kind} distribution": len(rf.density(x).modes) > 1}


def measure_changes(seed):
    rng = np.random.default_rng([81, seed])
    event_count = int(draw_log_uniform(rng, 100, 30_000))
    constant_truth = random_truths.build_piecewise_linear_density(np.ones(len(GRID)), GRID)
    smooth_kind = ("low_frequency_curve", "smooth_curve", "parametric_trend")[seed % 3]
    smooth_truth = random_truths.TRUTH_GENERATORS[smooth_kind](rng)
    discontinuous_kind = "piecewise_smooth_curve" if seed % 4 == 0 else "step_function"
    discontinuous_truth = random_truths.TRUTH_GENERATORS[discontinuous_kind](rng)
    jumps = find_jumps(discontinuous_truth)

    def detect_changes(task, truth):
        fit_new_sample, _ = SIMULATION_BUILDERS[task](seed, truth, event_count)
        fit, _ = fit_new_sample()
        return fit.changes

    metrics = {}
    for task in SIMULATION_BUILDERS:
        metrics[f"{task}: false change, constant series"] = bool(detect_changes(task, constant_truth))
        metrics[f"{task}: false change, smooth trend"] = bool(detect_changes(task, smooth_truth))
        changes = detect_changes(task, discontinuous_truth)
        if len(jumps):
            metrics[f"{task}: jumps detected"] = min(len(changes) / len(jumps), 1)
        if len(changes):
            metrics[f"{task}: interval contains a true jump"] = [
                np.any((change.low <= jumps) & (jumps <= change.high)) for change in changes
            ]
    return metrics


def measure_predictions(seed):
    """Measure the prediction intervals of mean curves, and the false outliers of mean curves and densities."""
    rng = np.random.default_rng([82, seed])
    family = FAMILIES[seed % 5]
    _, truth, event_count = draw_rate_problem(seed // 5)
    row_count = int(np.clip(event_count / 5, 40, 5000))
    x = rng.random(row_count)
    test_x = rng.random(1000)
    noise_distributions = [None]
    if family == "real":
        noise_distributions.append([stats.t(3), stats.laplace(), stats.uniform(-2, 4), stats.expon(-1)][seed // 5 % 4])
    metrics = {}
    for noise_distribution in noise_distributions:
        draw_responses, _, options = build_response_model(rng, family, truth, row_count, noise_distribution)
        fit = rf.smooth(x, draw_responses(x), **options)
        bounds = fit.predict_interval(test_x, exposure=options.get("exposure", 1))
        label = family if noise_distribution is None else f"{family}, not normal"
        metrics[f"curve: new responses covered, {label}"] = compute_coverage(bounds, draw_responses(test_x))
        if noise_distribution is None:
            metrics[f"curve: any false outlier, {family}"] = bool(len(fit.outliers))
    if seed % 2:
        label, sample = "normal", rng.normal(size=row_count)
    else:
        label, sample = "parametric", random_truths.draw_candidate_distribution(rng).draw_sample(rng, row_count)
    metrics[f"density: any false outlier, {label} distribution"] = bool(len(rf.density(sample).outliers))
    return metrics


def measure_regressions(seed):
    rng = np.random.default_rng([83, seed])
    problem = RegressionProblem.from_seed(seed)
    if seed % 16 == 0 and len(problem.beta) < 30:
        problem.row_count = int(draw_log_uniform(rng, 15, 50))
    X, y, outlier_indices = problem.draw_sample(rng)
    fit = rf.regress(X, y, family=problem.family, link=problem.link)
    label = problem.family if problem.kind == "glm" else problem.kind
    beta = problem.beta * (problem.baseline_mean**0.5 if problem.link == "sqrt" else 1)
    low, high = fit.intervals().T
    is_covered = (low <= beta) & (beta <= high)
    is_strong = np.abs(beta) > 1.25 * (high - low)  # About five standard errors.
    test_X = problem.draw_design(rng, 1000)
    test_y = problem.draw_responses(rng, problem.compute_means(test_X))
    metrics = {
        f"regression: strong coefficients covered, {label}": is_covered[is_strong].tolist(),
        "regression: weak coefficients covered": is_covered[~is_strong & (beta != 0)].tolist(),
        "regression: zero coefficients covered": np.mean(is_covered[beta == 0]) if np.any(beta == 0) else [],
        f"regression: new responses covered, {label}": compute_coverage(fit.predict_interval(test_X), test_y),
    }
    if problem.kind != "dense":
        metrics["regression: any false column"] = bool(np.any(beta[fit.columns] == 0))
    if len(outlier_indices):
        metrics["regression: outliers detected"] = np.isin(outlier_indices, fit.outliers).mean()
    elif problem.kind in ("normal", "glm", "dense"):
        size_label = ", under 50 rows" if problem.row_count < 50 else ""
        metrics[f"regression: any false outlier, {label}{size_label}"] = bool(len(fit.outliers))
    return metrics


def measure_heteroscedasticity(seed):
    """Measure fits to noise whose scale varies with x, and to skewed nonnegative responses with up to 90 % zeros."""
    rng = np.random.default_rng([84, seed])
    kind, truth, event_count = draw_rate_problem(seed)
    n = int(np.clip(event_count / 5, 100, 5000))
    points = np.linspace(0.005, 0.995, 200)
    x = rng.random(n)
    scale_profile = random_truths.draw_smooth_curve(rng).pdf(points) ** 0.5
    scale_ratio = draw_log_uniform(rng, 2, 20)
    noise_scales = 0.3 * scale_ratio ** ((scale_profile - scale_profile.max()) / np.ptp(scale_profile))
    fit = rf.smooth(x, truth.pdf(x) + np.interp(x, points, noise_scales) * rng.normal(size=n))
    true_means = truth.pdf(points)
    band_coverage = compute_coverage(fit.band(points), true_means)
    coverages = np.diff(stats.norm.cdf(fit.predict_interval(points), true_means, noise_scales), axis=0)[0]
    coverages_by_scale = coverages[np.argsort(noise_scales)]
    metrics = {
        "heteroscedastic: band coverage": band_coverage,
        "heteroscedastic: new responses covered, top scale quartile": coverages_by_scale[-50:].mean(),
        "heteroscedastic: new responses covered, bottom scale quartile": coverages_by_scale[:50].mean(),
        "heteroscedastic: any false outlier": bool(len(fit.outliers)),
    }

    nonzero_fraction = rng.choice([0.1, 0.4, 1])
    sigma = rng.uniform(0.7, 1.5)
    X = rng.uniform(-1, 1, (n, 6))
    noise = rng.lognormal(-(sigma**2) / 2, sigma, n) * (rng.random(n) < nonzero_fraction) / nonzero_fraction
    curve_y = (truth.pdf(x) + 0.05) * noise
    regression_y = (2 + X[:, 0] + X[:, 1] / 2) * noise
    curve = rf.smooth(x, curve_y)
    if kind in SMOOTH_KINDS:
        metrics["skewed: false change, smooth trend"] = bool(curve.changes)
    return metrics | {
        "skewed: fitted mean / sample mean, curve": curve.predict(x).mean() / curve_y.mean(),
        "skewed: fitted mean / sample mean, regression": rf.regress(X, regression_y).predict(X).mean()
        / regression_y.mean(),
    }


def has_seasonal_factor(fit):
    """Return whether a rate is a curve times a cycle. Only the label of the selected candidate exposes this."""
    return "times" in fit.selection.selected


def measure_seasons(seed):
    """Measure fits to a trend times a cycle with 50 to 2,000 periods and a peak-to-trough ratio of 2 to 8."""
    rng = np.random.default_rng([85, seed])
    points = np.random.default_rng(0).random(2000)
    trend = random_truths.draw_low_frequency_curve(rng)
    cycle_count = draw_log_uniform(rng, 50, 2000)
    log_amplitude = np.log(rng.uniform(2, 8)) / 2
    event_count = int(cycle_count * draw_log_uniform(rng, 5, 100))
    phase = rng.random()

    def compute_thinning_probability(times):
        wave = np.sin(2 * np.pi * (cycle_count * times + phase))
        return np.exp(log_amplitude * ((np.tanh(3 * wave) if seed % 2 else wave) - 1))

    times = trend.draw_sample(rng, rng.poisson(event_count))
    seasonal_fit = rf.intensity(times[rng.random(len(times)) < compute_thinning_probability(times)], window=(0, 1))
    trend_fit = rf.intensity(times, window=(0, 1))
    true_rates = event_count * trend.pdf(points) * compute_thinning_probability(points)
    mean_error = np.abs(seasonal_fit.rate(points) - true_rates).mean()
    return {
        "fast cycle: detected": has_seasonal_factor(seasonal_fit),
        "fast cycle: relative mean error of the rate": mean_error / true_rates.mean(),
        "fast cycle: band coverage": compute_coverage(seasonal_fit.band(points), true_rates),
        "fast cycle: false detection, smooth trend": has_seasonal_factor(trend_fit),
    }


EXPERIMENTS = {  # The function, and its number of seeds.
    "heteroscedasticity": (measure_heteroscedasticity, 300),
    "seasons": (measure_seasons, 200),
    "bands": (measure_bands, 120),
    "modes": (measure_modes, 2000),
    "changes": (measure_changes, 600),
    "predictions": (measure_predictions, 1000),
    "regressions": (measure_regressions, 2400),
}


def print_metrics(metrics_by_seed):
    values_by_label = defaultdict(list)
    for metrics in metrics_by_seed:
        for label, value in metrics.items():
            values_by_label[label] += np.ravel(value).tolist()
    for label, values in sorted(values_by_label.items()):
        mean = f"{stats.gmean(values):.2f}" if label.endswith(RATIO_SUFFIX) else f"{np.mean(values):.1%}"
        print(f"{label:66} {mean:>7}  ({len(values):,})", flush=True)


def main(arguments):
    """Each argument is NAME, or NAME=COUNT for another number of seeds."""
    seed_counts = dict(argument.partition("=")[::2] for argument in arguments or EXPERIMENTS)
    if unknown_names := [name for name in seed_counts if name not in EXPERIMENTS]:
        sys.exit(f"NAME must be one of {', '.join(EXPERIMENTS)}, but is {unknown_names[0]!r}")
    with ProcessPoolExecutor() as pool:
        for name, seed_count in seed_counts.items():
            measure_seed, default_seed_count = EXPERIMENTS[name]
            print_metrics(pool.map(measure_seed, range(int(seed_count or default_seed_count)), chunksize=4))


if __name__ == "__main__":
    main(sys.argv[1:])
