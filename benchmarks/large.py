"""Time large files, Dask, many groups and the startup of the command: python -m benchmarks.large

Writes 2 GB to a temporary directory.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

import rhofit as rf
from rhofit.data.streaming.passes import build_frequency_table
from rhofit.data.streaming.source import ArraySource
from rhofit.io.request import TableRequest
from rhofit.io.table import read_table

EXAMPLE_PATH = str(Path(__file__).parents[1] / "examples" / "penguins.csv")
# Prints the peak resident set size in kB. Linux only.
PRINT_PEAK_MEMORY_CODE = "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"
MILLION = 10**6


def draw_sample(seed, row_count):
    rng = np.random.default_rng(seed)
    return rng.normal(size=row_count) + 3 * (rng.random(row_count) < 0.3)


def report_min_time(name, call, round_count=3):
    """Print the minimum run time of `call`, followed by its result if that is a string."""
    durations = []
    for _ in range(round_count):
        start_time = time.perf_counter()
        result = call()
        durations.append(time.perf_counter() - start_time)
    print(f"{name:64} {min(durations):6.2f} s", result if isinstance(result, str) else "", flush=True)


def run_python(code, **environment):
    """Run `code` in a new interpreter, and return its peak memory as formatted text."""
    process = subprocess.run(
        [sys.executable, "-c", f"{code}; {PRINT_PEAK_MEMORY_CODE}"],
        capture_output=True,
        check=True,
        env=os.environ | environment,
    )
    return f"{int(process.stdout.split()[-1]) / 1000:5.0f} MB"


def run_command(*arguments, **environment):
    """Run `rhofit` with `arguments` in a new interpreter, and return its peak memory as formatted text."""
    imports = "import sys; from rhofit.cli.main import run_program"
    return run_python(f"{imports}; sys.argv[1:] = {list(arguments)!r}; assert not run_program()", **environment)


def count_parquet_rows(path, batch_size):
    return sum(map(len, pq.ParquetFile(path, pre_buffer=False).iter_batches(batch_size)))


def benchmark_files(directory):
    arrow_path = str(directory / "arrow.parquet")
    polars_path = str(directory / "polars.parquet")
    csv_path = str(directory / "x.csv")
    with pq.ParquetWriter(arrow_path, pa.schema([("x", pa.float64())])) as writer:
        for seed in range(100):
            writer.write_table(pa.table({"x": draw_sample(seed, MILLION)}))
    pl.DataFrame({"id": np.arange(20 * MILLION), "x": draw_sample(0, 20 * MILLION).round(6)}).write_csv(csv_path)
    pl.scan_parquet(arrow_path).sink_parquet(polars_path)
    for writer_name, path in (("Polars with zstd", polars_path), ("Arrow", arrow_path)):
        title = f"10⁸ rows of Parquet from {writer_name}: reading in batches of 2²⁰"
        report_min_time(title, partial(count_parquet_rows, path, 2**20))
        report_min_time("  reading in Arrow's default batches", partial(count_parquet_rows, path, 2**16))
        report_min_time("  reading the full table", partial(pq.read_table, path))
        with ExitStack() as stack:
            column = read_table([path], TableRequest([("x", "values")], allows_streaming=True), stack).columns[0]
            report_min_time("  histogram", partial(rf.histogram, column))
    for options in ("", "pre_buffer=False"):
        code = f"import pyarrow.parquet as pq; sum(map(len, pq.ParquetFile({arrow_path!r}, {options}).iter_batches()))"
        report_min_time(f"  reading in a new process {options}", partial(run_python, code))
    for command in ("density", "histogram", "intensity"):
        report_min_time(f"  rhofit {command}", partial(run_command, command, arrow_path))
    report_min_time("2 × 10⁷ rows of CSV: rhofit density", partial(run_command, "density", csv_path, "--column", "x"))


def benchmark_workers():
    x = draw_sample(0, MILLION)
    byte_count = len(pickle.dumps(build_frequency_table(ArraySource(x))))
    print(f"the frequency table of 10⁶ rows: {byte_count / 1e6:.1f} MB")
    fit_groups = partial(rf.by, np.arange(len(x)) % (len(x) // 1000), rf.density, x)
    report_min_time("1,000 groups of 1,000 rows, sequentially", fit_groups, round_count=1)
    with ProcessPoolExecutor(2) as pool:
        report_min_time("  on two processes", partial(fit_groups, executor=pool), round_count=1)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        report_min_time("  on two Dask workers", partial(fit_groups, executor=client), round_count=1)
        dask_array = da.random.default_rng(0).normal(size=100 * MILLION, chunks=5 * MILLION).persist()
        report_min_time("10⁸ rows persisted on two Dask workers: density", partial(rf.density, dask_array))


def benchmark_startup(directory):
    report_min_time("import rhofit", partial(run_python, "import rhofit"))
    report_min_time("rhofit --help", partial(run_command, "--help"))
    command_options = dict.fromkeys(["density", "histogram", "intensity", "select"], ("--column", "body_mass_g"))
    command_options["smooth"] = ("--x", "flipper_length_mm", "--y", "body_mass_g")
    command_options["regress"] = ("--response", "body_mass_g")
    for command, options in command_options.items():
        call = partial(run_command, command, EXAMPLE_PATH, *options, NUMBA_CACHE_DIR=str(directory / command))
        report_min_time(f"rhofit {command} on 344 rows: first run", call, round_count=1)
        report_min_time("  later runs", call)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_files(Path(temporary_directory))
        benchmark_workers()
        benchmark_startup(Path(temporary_directory))
