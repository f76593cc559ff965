"""The command's argument definitions and exit statuses. Slow imports are deferred until a subcommand runs."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

from rhofit import __version__
from rhofit.utils.text import escape_control_characters
lazy from rhofit.cli import commands, estimators

_EXIT_INVALID_INPUT = 2
_EXIT_INTERRUPTED = 130  # 128 + SIGINT
_EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE

app = App(
    name="rhofit",
    help="Densities, histograms, rates, curves and regressions that need no tuning.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

File = Annotated[
    list[str],
    Parameter(
        name="FILE",
        help="A CSV, TSV, xlsx or Parquet file, optionally compressed; several Parquet files; or - for standard input.",
    ),
]
Support = Annotated[
    tuple[str, str] | None,
    Parameter(allow_leading_hyphen=True, help="The bounds LOW HIGH of the values; -inf or inf means unbounded."),
]
Column = Annotated[str | None, Parameter(help="The column to use; optional if only one is eligible.")]
Weights = Annotated[str | None, Parameter(help="The column of sampling weights.")]
Exposure = Annotated[str | None, Parameter(help="The column of exposures, or of numbers of trials.")]
FamilyName = Literal["auto", "real", "poisson", "binomial", "negative_binomial", "gamma"]
Family = Annotated[FamilyName, Parameter(help="The distribution family of the response.")]
NoExcludeOutliers = Annotated[bool, Parameter(help="Count every row toward the mean, gross errors too.")]
Frequencies = Annotated[str | None, Parameter(help="The column with the count of each value.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    plot: Annotated[Path | None, Parameter(help="Plot the result to a .png, .svg or .pdf file.")] = None
    save: Annotated[Path | None, Parameter(help="Save the fit to a .json file, for rhofit show and rf.load.")] = None
    export: Annotated[Path | None, Parameter(help="Write the curve, bins or coefficients to a .csv file.")] = None
    json: Annotated[bool, Parameter(help="Print one JSON object instead of the summary.")] = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CommonOptions(OutputOptions):
    by: Annotated[str | None, Parameter(help="Fit each group in this column separately.")] = None
    sheet: Annotated[str | None, Parameter(help="The name or number of a workbook's sheet.")] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, Parameter(help="The decimal separator of ambiguous numbers, such as 1,234.")
    ] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Parameter(help="The field order of ambiguous dates, such as 03/04/2025."),
    ] = None


@app.command(name="density")
def fit_density(
    file: File,
    /,
    *,
    column: Column = None,
    common: CommonOptions = CommonOptions(),
    support: Support = None,
    weights: Weights = None,
    frequencies: Frequencies = None,
    periodic: Annotated[bool, Parameter(help="Treat --support as one period, as for hours or angles.")] = False,
) -> None:
    """Estimate the probability density of a column."""
    columns = {"x": column, "weights": weights, "frequencies": frequencies}
    commands.run_fit_command(estimators.DENSITY, file, common, columns, support=support, periodic=periodic)


@app.command(name="histogram")
def fit_histogram(
    file: File,
    /,
    *,
    column: Column = None,
    common: CommonOptions = CommonOptions(),
    support: Support = None,
    weights: Weights = None,
    frequencies: Frequencies = None,
    regular: Annotated[bool, Parameter(help="Use bins of equal width.")] = False,
) -> None:
    """Select the bins of a histogram of a column."""
    columns = {"x": column, "weights": weights, "frequencies": frequencies}
    commands.run_fit_command(estimators.HISTOGRAM, file, common, columns, support=support, regular=regular)


@app.command(name="intensity")
def fit_intensity(
    file: File,
    /,
    *,
    column: Column = None,
    common: CommonOptions = CommonOptions(),
    window: Annotated[
        list[tuple[str, str]] | None,
        Parameter(allow_leading_hyphen=True, help="START END of the observation window; repeat for several intervals."),
    ] = None,
    unit: Annotated[str | None, Parameter(help="The time unit of the rate, for dates: Y, M, W, D, h, m or s.")] = None,
) -> None:
    """Estimate the rate of events from a column of event times."""
    commands.run_fit_command(estimators.INTENSITY, file, common, {"t": column}, window=window, unit=unit)


@app.command(name="smooth")
def fit_mean_curve(
    file: File,
    /,
    *,
    y: Annotated[str, Parameter(help="The column of responses.")],
    x: Annotated[str | None, Parameter(help="The predictor column; optional if only one is eligible.")] = None,
    common: CommonOptions = CommonOptions(),
    exposure: Exposure = None,
    weights: Weights = None,
    family: Family = "auto",
    monotone: Annotated[
        Literal["increasing", "decreasing"] | None, Parameter(help="Constrain the curve to one direction.")
    ] = None,
    no_exclude_outliers: NoExcludeOutliers = False,
) -> None:
    """Estimate the mean of one column as a function of another."""
    commands.run_fit_command(
        estimators.SMOOTH,
        file,
        common,
        {"x": x, "y": y, "exposure": exposure, "weights": weights},
        family=family,
        monotone=monotone,
        exclude_outliers=not no_exclude_outliers,
    )


@app.command(name="regress")
def fit_regression(
    file: File,
    /,
    *,
    response: Annotated[str, Parameter(help="The column of responses.")],
    columns: Annotated[
        list[str] | None, Parameter(consume_multiple=True, help="The predictors; all others by default.")
    ] = None,
    common: CommonOptions = CommonOptions(),
    exposure: Exposure = None,
    weights: Weights = None,
    clusters: Annotated[
        str | None, Parameter(help="The column of cluster labels. Rows of one cluster may be dependent.")
    ] = None,
    family: Annotated[
        FamilyName | None,
        Parameter(help="The distribution family of the response; by default binomial if it is binary, else real."),
    ] = None,
    link: Annotated[
        Literal["auto", "identity", "log", "sqrt", "logit"] | None,
        Parameter(help="The link function; the default depends on --family."),
    ] = None,
    keep: Annotated[
        list[str] | None, Parameter(consume_multiple=True, help="Predictors that are always included.")
    ] = None,
    reference_level: Annotated[
        list[str] | None, Parameter(help="COLUMN=LEVEL: the reference level of a text column; repeat for several.")
    ] = None,
    no_intercept: Annotated[bool, Parameter(help="Omit the intercept.")] = False,
    no_exclude_outliers: NoExcludeOutliers = False,
) -> None:
    """Select the predictors of a response and estimate their coefficients."""
    column_names = {"y": response, "exposure": exposure, "weights": weights, "clusters": clusters}
    commands.run_fit_command(
        estimators.REGRESS,
        file,
        common,
        column_names,
        columns,
        family=family,
        link=link,
        keep=keep,
        reference_levels=reference_level,
        intercept=not no_intercept,
        exclude_outliers=not no_exclude_outliers,
    )


@app.command(name="select")
def select_distribution(
    file: File,
    /,
    *,
    column: Column = None,
    common: CommonOptions = CommonOptions(),
    laws: Annotated[
        list[str] | None, Parameter(consume_multiple=True, help="Names of distributions in scipy.stats.")
    ] = None,
) -> None:
    """Select the named distribution that best fits a column."""
    commands.run_fit_command(estimators.SELECT, file, common, {"x": column}, laws=laws)


@app.command(name="show")
def show_saved_fit(
    file: Annotated[str, Parameter(help="A file that --save wrote.")], /, *, outputs: OutputOptions = OutputOptions()
) -> None:
    """Print, plot or export a saved fit."""
    commands.run_show_command(file, outputs)


def print_diagnostic(message: str) -> None:
    """Print `message` to standard error as one line, with control characters escaped."""
    print(f"rhofit: {escape_control_characters(' '.join(message.splitlines()))}", file=sys.stderr)


def run_program() -> int:
    """Run `main` as a standalone process, and return its exit status.

    Garbage collection is reduced, because scanning the objects of the libraries would take a fifth of a short run.
    """
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with `arguments`, by default those of the process, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except MemoryError:
        print_diagnostic("there is not enough memory for this file")
        return _EXIT_INVALID_INPUT
    except (CycloptsError, ValueError, TypeError, OSError) as error:
        print_diagnostic(
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        )
        return _EXIT_INVALID_INPUT
    return 0
