"""Measure an estimator on a suite of simulated cases, and compare its losses with the stored losses of the peers.

A suite is a module that defines `CASES`, a list of `Case`, and `fit_rhofit(data)`, which returns rhofit's estimate.
All methods receive the same samples, because the seed depends only on the case name and the repetition index.
"""

import csv
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

type Data = dict[str, Any]
type LossFunction = Callable[[Any], float]

PEER_DIRECTORY = Path(__file__).parent / "peers"
CSV_HEADER = ["case", "group", "method", "loss", "failures", "seconds"]
MIN_PEER_COVERAGE = 0.8  # The fraction of the cases on which a peer must succeed to be eligible as the best peer.


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    repetition_count: int
    generate_data: Callable[[np.random.Generator], tuple[Data, LossFunction]]

    def draw_repetition(self, repetition: int) -> tuple[Data, LossFunction]:
        return self.generate_data(np.random.default_rng([zlib.crc32(self.name.encode()), repetition]))


@dataclass(frozen=True)
class Measurement:
    """The result of one method on one case: a row of a CSV file in `PEER_DIRECTORY`."""

    case_name: str
    group: str
    method: str
    loss: float  # The mean over the successful repetitions; NaN if all failed.
    failure_count: int
    seconds: float  # The median fit time. It depends on the machine, so it is only indicative.


def measure_case(case: Case, method: str, fit_estimator: Callable[[Data], Any]) -> Measurement:
    """Run `fit_estimator` on each repetition of `case`. An exception or a non-finite loss counts as a failure."""
    losses, durations = [], []
    for repetition in range(case.repetition_count):
        data, compute_loss = case.draw_repetition(repetition)
        start_time = time.perf_counter()
        try:
            estimate = fit_estimator(data)
            duration = time.perf_counter() - start_time
            loss = float(compute_loss(estimate))
        except Exception as error:
            print(f"  {case.name} #{repetition} {method}: {type(error).__name__}: {str(error)[:120]}")
            continue
        if math.isfinite(loss):
            losses.append(loss)
            durations.append(duration)
    failure_count = case.repetition_count - len(losses)
    if not losses:
        return Measurement(case.name, case.group, method, math.nan, failure_count, math.nan)
    return Measurement(
        case.name, case.group, method, float(np.mean(losses)), failure_count, float(np.median(durations))
    )


def write_measurements(path: Path, measurements: Iterable[Measurement]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(CSV_HEADER)
        writer.writerows(
            [row.case_name, row.group, row.method, f"{row.loss:.4g}", row.failure_count, f"{row.seconds:.2g}"]
            for row in measurements
        )


def read_measurements(path: Path) -> list[Measurement]:
    with path.open(newline="") as file:
        return [
            Measurement(
                row["case"],
                row["group"],
                row["method"],
                float(row["loss"]),
                int(row["failures"]),
                float(row["seconds"]),
            )
            for row in csv.DictReader(file)
        ]


def compute_geometric_mean(values: Iterable[float]) -> float:
    return math.exp(np.mean(np.log(list(values))))


@dataclass(frozen=True)
class LossRatios:
    """Ratios of rhofit's loss to a peer's loss. A ratio below 1 favors rhofit."""

    by_peer: dict[str, float]  # The geometric mean over the cases on which the peer succeeded.
    best_peer: str  # The peer with the largest ratio, among those that reach `MIN_PEER_COVERAGE`.
    by_case: dict[str, float]  # Relative to the best peer in hindsight: the one with the smallest loss on the case.
    by_group: dict[str, float]  # The geometric mean of `by_case` within each group.
    failure_count: int  # Of rhofit.

    @property
    def best_peer_ratio(self) -> float:
        return self.by_peer[self.best_peer]

    @property
    def hindsight_ratio(self) -> float:
        return compute_geometric_mean(self.by_case.values())


def compute_loss_ratios(rhofit_rows: list[Measurement], peer_rows: list[Measurement]) -> LossRatios:
    successful_rows = {row.case_name: row for row in rhofit_rows if math.isfinite(row.loss)}
    peer_ratios: dict[str, dict[str, float]] = defaultdict(dict)
    for row in peer_rows:
        if row.case_name in successful_rows and math.isfinite(row.loss):
            peer_ratios[row.method][row.case_name] = successful_rows[row.case_name].loss / row.loss
    by_peer = {peer: compute_geometric_mean(ratios.values()) for peer, ratios in peer_ratios.items()}
    min_case_count = MIN_PEER_COVERAGE * len(successful_rows)
    eligible_peers = [peer for peer, ratios in peer_ratios.items() if len(ratios) >= min_case_count]

    by_case: dict[str, float] = {}
    group_ratios = defaultdict(list)
    for case_name, row in successful_rows.items():
        if case_ratios := [ratios[case_name] for ratios in peer_ratios.values() if case_name in ratios]:
            by_case[case_name] = max(case_ratios)
            group_ratios[row.group].append(by_case[case_name])
    return LossRatios(
        by_peer=by_peer,
        best_peer=max(eligible_peers or peer_ratios, key=by_peer.__getitem__),
        by_case=by_case,
        by_group={group: compute_geometric_mean(ratios) for group, ratios in group_ratios.items()},
        failure_count=sum(row.failure_count for row in rhofit_rows),
    )


def print_risk_ratios(methods: Sequence[str], risks: ArrayLike, truth_kinds: Sequence[str]) -> None:
    """Print the geometric mean of each method's risk relative to the first method's, overall and by kind of truth.

    `risks` has one row for each element of `truth_kinds` and one column for each element of `methods`.
    """
    log_risks = np.log(risks)
    kinds = np.array(truth_kinds)
    label_width = max(map(len, methods))
    for method, log_ratios in zip(methods, (log_risks - log_risks[:, :1]).T, strict=True):
        by_kind = ", ".join(f"{kind} {np.exp(log_ratios[kinds == kind].mean()):.2f}" for kind in np.unique(kinds))
        print(f"{method:{label_width}} risk × {np.exp(log_ratios.mean()):.3f} ({by_kind})")
