"""Calibrate the penalty coefficients on random truths: python -m benchmarks.calibrate [--rates] [--write]

The error of each candidate on each sample is computed once. The coefficients are then optimized to minimize the
geometric mean of the risk of the candidate or model average that they select. The printed risks are measured on
separate test truths, and are followed by an ablation: the increase in risk when each model is omitted.
"""

import argparse
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from benchmarks.random_truths import draw_density_problem, draw_rate_problem
from rhofit.data.column import Column
from rhofit.data.rows import Rows
from rhofit.models.univariate.density_models import DEFAULT_DENSITY_MODELS, DENSITY_MODELS
from rhofit.models.univariate.histograms import align_cells_to_jumps
from rhofit.models.univariate.interpolation import build_density_curve, interpolate_cell_fit
from rhofit.models.univariate.rate_models import DEFAULT_RATE_MODELS, RATE_MODELS
from rhofit.models.univariate.selection import compare_cell_fits
from rhofit.preprocessing.binned_sample import BinnedSample
from rhofit.preprocessing.timeline import EventInput
from rhofit.selection import coefficients
from rhofit.selection.candidate import PenaltyItem
from rhofit.selection.penalties import CalibratedPenalty
from rhofit.selection.select import select_candidate

REPETITION_COUNT = 3  # Samples per truth.
MAX_CANDIDATE_COUNT = 36  # Per sample: those with the smallest deficits. Shorter lists are padded.
FIRST_TEST_SEED = 120_000
# The objective is the mean log risk minus this weight times the identification rate: the fraction of the samples
# of `PARAMETRIC_KINDS` on which a single parametric candidate is selected.
IDENTIFICATION_WEIGHT = 0.25
PARAMETRIC_KINDS = ["candidate_distribution", "parametric_trend"]
# Each model counts one of these once. Only their differences matter, so their intercepts may be negative.
BASE_ITEMS = (
    PenaltyItem.PARAMETRIC,
    PenaltyItem.MIXTURE,
    PenaltyItem.HISTOGRAM,
    PenaltyItem.SPLINE,
    PenaltyItem.ADAPTIVE_SPLINE,
)


@dataclass(frozen=True)
class CalibrationTarget:
    """A table of coefficients, and the problems on which it is calibrated.

    A parameter vector holds the intercepts of `items`, then their slopes in log n, then the averaging temperature.
    """

    constant_prefix: str  # Of the names of the table and the temperature in `rhofit.selection.coefficients`.
    coefficient_table: coefficients.CoefficientTable
    temperature: float
    draw_problem: Callable
    build_cells: Callable
    models: Mapping[str, Callable]
    ablation_patterns: Mapping[str, str]  # Regular expressions that match the labels of the candidates to omit.

    @property
    def items(self):
        return list(self.coefficient_table)

    @property
    def current_parameters(self):
        return np.r_[np.transpose(list(self.coefficient_table.values())).ravel(), self.temperature]


def build_density_cells(x):
    return BinnedSample.from_column(Column.from_rows(Rows.from_input(x))).cells


def build_rate_cells(times):
    return EventInput.from_input(times, (0, 1), "raise").build_timeline((0, 1), is_exact=False).build_cells()


DENSITY_TARGET = CalibrationTarget(
    constant_prefix="DENSITY",
    coefficient_table=coefficients.DENSITY_COEFFICIENTS,
    temperature=coefficients.DENSITY_AVERAGING_TEMPERATURE,
    draw_problem=draw_density_problem,
    build_cells=build_density_cells,
    models={name: DENSITY_MODELS[name] for name in DEFAULT_DENSITY_MODELS},
    ablation_patterns={
        "parametric distributions": r"^(?!mixture|.*spline|histogram)",
        "mixtures of normals": r"mixture of \d+ normals",
        "other mixtures": r"mixture(?! of \d+ normals)",
        "splines": "spline",
        "non-adaptive splines": r"^spline",
        "adaptive splines": "adaptive",
        "splines with jumps": "jump",
        "splines on transformed axes": "axis",
        "equal-variance mixtures": "one width",
        "unequal bins": "unequal",
        "equal bins": " equal",
    },
)
RATE_TARGET = CalibrationTarget(
    constant_prefix="RATE",
    coefficient_table=coefficients.RATE_COEFFICIENTS,
    temperature=coefficients.RATE_AVERAGING_TEMPERATURE,
    draw_problem=draw_rate_problem,
    build_cells=build_rate_cells,
    models={name: RATE_MODELS[name] for name in DEFAULT_RATE_MODELS},
    ablation_patterns={
        "trends": "^(constant|straight|exponential trend)",
        "splines": "spline",
        "unequal bins": "unequal",
        "peaks": "mixture",
        "cycles": "cycle",
    },
)
TARGETS = {target.constant_prefix: target for target in (DENSITY_TARGET, RATE_TARGET)}


def compute_root_errors(truth, cells, fits):
    """Return, for each of `fits`, the errors of the square roots of its masses on a fine partition."""
    knots = np.union1d(truth.quadrature_knots, cells.origin + cells.scale * cells.edges)
    knots = np.union1d(knots, np.interp(np.arange(0, len(knots), 0.25), np.arange(len(knots)), knots))
    widths = np.diff(knots)
    nodes = knots[:-1] + widths / 2
    curves = [build_density_curve(cells, *interpolate_cell_fit(cells, fit)) for fit in fits]
    with np.errstate(all="ignore"):
        true_density = np.nan_to_num(truth.pdf(nodes), posinf=0)
        masses = np.array([true_density, *(curve.evaluate_at(nodes) for curve in curves)]) * widths
    roots = np.sqrt(masses / masses.sum(axis=1, keepdims=True))
    return roots[1:] - roots[0]


def evaluate_sample(target, truth, x):
    """Fit the candidates to `x`, and return the statistics from which the risk of any parameter vector follows.

    They are the candidates' penalty counts, their unpenalized scores, the Gram matrix of their root errors in units
    of 1/(8n), log n, and their labels. All are padded to `MAX_CANDIDATE_COUNT` candidates.
    """
    cells = align_cells_to_jumps(target.build_cells(x))
    candidates = [candidate for fit_candidates in target.models.values() for candidate in fit_candidates(cells)]
    penalty_rule = CalibratedPenalty(1.0, target.coefficient_table)
    costs = np.array(
        [penalty_rule.compute_cost(candidate.penalty_counts, cells.effective_sample_size) for candidate in candidates]
    )
    deficits = select_candidate(candidates, partial(compare_cell_fits, cells), penalty_rule).table.deficits
    best_indices = np.argsort(deficits)[:MAX_CANDIDATE_COUNT]
    best_candidates = [candidates[index] for index in best_indices]
    padding = (0, MAX_CANDIDATE_COUNT - len(best_candidates))

    counts = [[candidate.penalty_counts.get(item, 0) for item in target.items] for candidate in best_candidates]
    penalty_counts = np.pad(np.array(counts, float), (padding, (0, 0)))
    unpenalized_scores = np.pad((costs - deficits)[best_indices], padding, constant_values=-1e9)
    errors = compute_root_errors(truth, cells, [candidate.fit for candidate in best_candidates])
    errors = np.pad(errors, (padding, (0, 0)))
    labels = [candidate.label for candidate in best_candidates] + [""] * padding[1]
    return penalty_counts, unpenalized_scores, 4 * len(x) * errors @ errors.T, np.log(len(x)), labels


def evaluate_truth(target_name, seed):
    """Return `evaluate_sample`'s statistics, and the kind of truth, for each sample of the truth of `seed`."""
    target = TARGETS[target_name]
    kind, truth, sample_size = target.draw_problem(seed)
    samples = (
        truth.draw_sample(np.random.default_rng([seed, repetition]), sample_size)
        for repetition in range(REPETITION_COUNT)
    )
    return [(*evaluate_sample(target, truth, x), kind) for x in samples]


class CalibrationSet:
    """The stacked results of `evaluate_sample`. The `einsum` axes are s (sample), c and d (candidate), i (item)."""

    def __init__(self, target, seeds):
        with ProcessPoolExecutor() as pool:
            truth_rows = pool.map(partial(evaluate_truth, target.constant_prefix), seeds, chunksize=4)
            columns = [np.array(column) for column in zip(*(row for rows in truth_rows for row in rows), strict=True)]
        self.penalty_counts, self.unpenalized_scores, self.error_grams, self.log_sizes, self.labels, kinds = columns
        self.truth_kinds = kinds[::REPETITION_COUNT]
        self.has_parametric_truth = np.isin(kinds, PARAMETRIC_KINDS)
        self.is_parametric = self.penalty_counts[:, :, target.items.index(PenaltyItem.PARAMETRIC)] > 0

    def compute_risks(self, parameters, is_excluded=False, smoothing=1e-3):
        """Return the risk of each truth in units of 1/(8n), the identification rate, and the objective's gradient.

        The estimate is the best parametric candidate if that has the highest score, and otherwise the model average.
        This choice is relaxed to a softmax at temperature `smoothing`, so that the objective is differentiable.
        `is_excluded` masks the candidates to omit.
        """
        intercepts, slopes = parameters[:-1].reshape(2, -1)
        temperature = parameters[-1]
        item_costs = intercepts + slopes * self.log_sizes[:, None]
        scores = self.unpenalized_scores - np.einsum("sci,si->sc", self.penalty_counts, item_costs) - 1e6 * is_excluded
        average_weights = softmax(scores / temperature, axis=1)
        parametric_weights = softmax(np.where(self.is_parametric, scores, -1e8) / smoothing, axis=1)
        weight_contrasts = parametric_weights - softmax(np.where(self.is_parametric, -1e8, scores) / smoothing, axis=1)
        # The probability that a single parametric candidate is selected.
        p = expit(np.sum(weight_contrasts * scores, axis=1) / smoothing) * self.is_parametric.any(axis=1)
        error_products = np.einsum("scd,sd->sc", self.error_grams, average_weights)
        average_losses = np.sum(average_weights * error_products, axis=1)
        candidate_losses = np.einsum("scc->sc", self.error_grams)
        parametric_losses = np.sum(parametric_weights * candidate_losses, axis=1)
        risks = (p * parametric_losses + (1 - p) * average_losses).reshape(-1, REPETITION_COUNT).mean(axis=1) + 0.5

        # Derivatives with respect to `scores`: of the loss through the average, of the loss, and of the rate.
        average_gradient = (
            2 * (1 - p[:, None]) * average_weights * (error_products - average_losses[:, None]) / temperature
        )
        loss_gradient = (
            average_gradient
            + p[:, None] * parametric_weights * (candidate_losses - parametric_losses[:, None]) / smoothing
            + (p * (1 - p) * (parametric_losses - average_losses) / smoothing)[:, None] * weight_contrasts
        )
        rate_slopes = self.has_parametric_truth * p * (1 - p) / smoothing / self.has_parametric_truth.sum()
        rate_gradient = rate_slopes[:, None] * weight_contrasts

        sample_weights = np.repeat(1 / risks, REPETITION_COUNT)[:, None] / len(scores)
        score_gradient = sample_weights * loss_gradient - IDENTIFICATION_WEIGHT * rate_gradient
        cost_gradient = -np.einsum("sc,sci->si", score_gradient, self.penalty_counts)
        centered_scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e3)
        temperature_derivative = -np.sum(sample_weights * average_gradient * centered_scores) / temperature
        gradient = np.r_[cost_gradient.sum(axis=0), self.log_sizes @ cost_gradient, temperature_derivative]
        return risks, p[self.has_parametric_truth].mean(), gradient

    def print_risks(self, title, parameters):
        risks, identification_rate, _ = self.compute_risks(parameters)
        log_risks = np.log(risks)
        by_kind = ", ".join(
            f"{kind} {np.exp(log_risks[self.truth_kinds == kind].mean()):.1f}" for kind in np.unique(self.truth_kinds)
        )
        print(f"{title}: {np.exp(log_risks.mean()):.2f} ({by_kind}); identification rate {identification_rate:.0%}")

    def print_ablations(self, ablation_patterns, parameters):
        baseline_log_risk = np.log(self.compute_risks(parameters)[0]).mean()
        for model, pattern in ablation_patterns.items():
            is_excluded = np.array([[bool(re.search(pattern, label)) for label in labels] for labels in self.labels])
            log_risk = np.log(self.compute_risks(parameters, is_excluded)[0]).mean()
            print(f"  without {model}: {np.exp(log_risk - baseline_log_risk) - 1:+.1%}")


def optimize_parameters(target, training_set):
    """Return the parameter vector that minimizes the objective on `training_set`.

    A ridge penalty shrinks weakly identified parameters toward their current values. The slopes are nonnegative, so
    that no penalty decreases with n.
    """
    initial_parameters = target.current_parameters
    item_count = len(target.items)
    ridge_weights = np.r_[np.full(item_count, 2e-4), np.full(item_count, 1e-2), 1e-3]

    def compute_objective(parameters):
        risks, identification_rate, gradient = training_set.compute_risks(parameters, smoothing=0.4)
        changes = parameters - initial_parameters
        objective = np.log(risks).mean() - IDENTIFICATION_WEIGHT * identification_rate + ridge_weights @ changes**2
        return objective, gradient + 2 * ridge_weights * changes

    intercept_bounds = [(None if item in BASE_ITEMS else 0, None) for item in target.items]
    bounds = intercept_bounds + [(0, None)] * item_count + [(0.5, None)]
    return minimize(compute_objective, initial_parameters, jac=True, bounds=bounds, options={"maxiter": 150}).x


def write_parameters(target, parameters, path):
    """Replace the table and the temperature of `target` in the Python source file `path`."""
    prefix = target.constant_prefix
    head, tail = re.split(rf"(?=^{prefix}_COEFFICIENTS\b)", path.read_text("utf-8"), flags=re.MULTILINE)
    replacements = {
        rf"(?<=Item\.{item.name}: )\(.*?\)": f"({intercept:.2f}, {slope:.3f})"
        for item, (intercept, slope) in zip(target.items, parameters[:-1].reshape(2, -1).T, strict=True)
    }
    replacements[rf"(?<={prefix}_AVERAGING_TEMPERATURE = )[\d.]+"] = f"{parameters[-1]:.2f}"
    for pattern, replacement in replacements.items():
        tail, match_count = re.subn(pattern, replacement, tail, count=1)
        if not match_count:
            raise ValueError(f"{path} has no match for the pattern {pattern!r} after {prefix}_COEFFICIENTS")
    path.write_text(head + tail, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--truths", type=int, default=2400, help="the training truth count; the test set has half")
    parser.add_argument("--rates", action="store_true", help="calibrate the coefficients of rates and mean curves")
    parser.add_argument("--write", action="store_true", help="write the result to rhofit/selection/coefficients.py")
    options = parser.parse_args()
    target = RATE_TARGET if options.rates else DENSITY_TARGET
    training_set = CalibrationSet(target, range(options.truths))
    test_set = CalibrationSet(target, range(FIRST_TEST_SEED, FIRST_TEST_SEED + options.truths // 2))
    parameters = optimize_parameters(target, training_set)
    test_set.print_risks("risk × 8n with the current coefficients", target.current_parameters)
    test_set.print_risks("risk × 8n with the new coefficients", parameters)
    test_set.print_ablations(target.ablation_patterns, parameters)
    if options.write:
        write_parameters(target, parameters, Path(coefficients.__file__))


if __name__ == "__main__":
    main()
