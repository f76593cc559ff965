"""Compare rhofit's losses with the peers' stored losses: python -m benchmarks.accuracy [SUITE...] [--cases]"""

import argparse
import importlib

from benchmarks.scoring import PEER_DIRECTORY, compute_loss_ratios, measure_case, read_measurements


def report_suite(suite_name, prints_all_cases):
    suite = importlib.import_module(f"benchmarks.suites.{suite_name}")
    rows = [measure_case(case, "rhofit", suite.fit_rhofit) for case in suite.CASES]
    peer_rows = read_measurements(PEER_DIRECTORY / f"{suite_name}.csv")
    ratios = compute_loss_ratios(rows, peer_rows)
    for row in rows:
        ratio = ratios.by_case[row.case_name]
        if prints_all_cases or ratio > 1:
            print(f"  {row.case_name:36} loss {row.loss:9.3g}  × {ratio:.2f} of the best peer")
    print("  by group:", ", ".join(f"{group} {ratio:.2f}" for group, ratio in ratios.by_group.items()))
    print(
        f"{suite_name}: {ratios.best_peer_ratio:.2f} of {ratios.best_peer}, {ratios.hindsight_ratio:.2f} of hindsight, "
        f"worst group {max(ratios.by_group.values()):.2f}, {ratios.failure_count} failures"
    )
    # If the boundaries of a uniform density are estimated exactly, the loss is almost zero and dominates a geometric
    # mean. In the regression suite, "uniform" names the noise distribution instead.
    nonuniform_rows = [row for row in rows if not row.case_name.startswith("uniform")]
    if suite_name != "regress" and len(nonuniform_rows) < len(rows):
        ratios = compute_loss_ratios(nonuniform_rows, peer_rows)
        print(
            f"  without the uniform: {ratios.best_peer_ratio:.2f} of {ratios.best_peer}, {ratios.hindsight_ratio:.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=sorted(path.stem for path in PEER_DIRECTORY.glob("*.csv")))
    parser.add_argument("--cases", action="store_true", help="print every case, not only those with a ratio above 1")
    options = parser.parse_args()
    for suite_name in options.suites:
        report_suite(suite_name, options.cases)


if __name__ == "__main__":
    main()
