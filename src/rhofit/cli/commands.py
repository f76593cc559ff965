"""Execution of the subcommands after their arguments are parsed: read, fit, write and print."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from numba.core import event

import rhofit
from rhofit.cli.estimators import Estimator
from rhofit.cli.job import FitJob
from rhofit.cli.main import CommonOptions, OutputOptions, print_diagnostic
from rhofit.cli.output import print_json, print_sections
from rhofit.io.output import validate_output_paths, write_plot, write_table
from rhofit.io.table import expand_path_pattern, read_table
from rhofit.reporting.sections import ExportSection, filter_sections
from rhofit.results.result import Result
from rhofit.utils.progress import show_progress


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Prints one diagnostic when Numba first compiles a kernel."""

    has_printed = False

    def on_start(self, _: Any) -> None:
        if not self.has_printed:
            self.has_printed = True
            print_diagnostic("compiling for this machine; later runs use the cached code")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())


def run_fit_command(
    estimator: Estimator,
    path_patterns: list[str],
    common_options: CommonOptions,
    column_names: dict[str, str | None],
    predictor_names: list[str] | None = None,
    **estimator_options: Any,
) -> None:
    """Fit `estimator` to the files that match `path_patterns`, and write and print the result.

    `column_names` maps the estimator's arguments to columns of the file. If the first is None, its column is
    detected. Any other argument that is None is omitted.
    """
    if estimator.validate_options is not None:
        estimator.validate_options(estimator_options)
    fit_function = estimator.load_function()
    first_argument = next(iter(column_names))
    column_names = {
        argument: name for argument, name in column_names.items() if name is not None or argument == first_argument
    }
    paths = [path for pattern in path_patterns for path in expand_path_pattern(pattern)]
    _validate_outputs(common_options, paths)
    job = FitJob(estimator, column_names, predictor_names or (), estimator_options, common_options)
    with ExitStack() as stack, show_progress(None, "Working"):
        result, notes = job.fit_table(fit_function, read_table(paths, job.request, stack), stack)
        _write_outputs(result, common_options)
    for note in notes:
        print_diagnostic(note)
    _print_result(result, common_options)


def run_show_command(path: str, options: OutputOptions) -> None:
    """Load the fit that is saved at `path`, and write and print it."""
    _validate_outputs(options, [path])
    result = rhofit.load(path)
    if (options.json or options.export) and not filter_sections(result.build_sections(), ExportSection):
        raise ValueError(
            f"{path} holds a {type(result).__name__}, which has no curve or table to write; omit --json and --export"
        )
    _write_outputs(result, options)
    _print_result(result, options)


def _validate_outputs(options: OutputOptions, input_paths: Sequence[str]) -> None:
    validate_output_paths({"--plot": options.plot, "--save": options.save, "--export": options.export}, input_paths)


def _write_outputs(result: Result, options: OutputOptions) -> None:
    if options.save:
        result.save(options.save)
    if options.export:
        write_table(_get_export_section(result).build_columns(), options.export)
    if options.plot:
        write_plot(result.plot, options.plot)


def _print_result(result: Result, options: OutputOptions) -> None:
    if options.json:
        print_json(_get_export_section(result).build_json_object())
    else:
        print_sections(result.build_sections())


def _get_export_section(result: Result) -> ExportSection:
    return filter_sections(result.build_sections(), ExportSection)[0]
