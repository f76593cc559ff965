"""Cases of the command: its standard output as text and with `--json`."""

import json
import tempfile
from pathlib import Path

from ..outputs import run_command
from ..registry import register_case, register_cases
from .small_fits import NOISE

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples"


def read_command_outputs(*arguments):
    status, text = run_command(*arguments)
    return {"status": status, "stdout": text, "json": json.loads(run_command(*arguments, "--json")[1])}


def build_case(command_line):
    command, file_name, *options = command_line.split()
    return lambda _: read_command_outputs(command, EXAMPLES_DIRECTORY / file_name, *options)


register_cases(
    "command",
    {
        "density": build_case("density penguins.csv --column flipper_length_mm"),
        "histogram": build_case("histogram penguins.csv --column body_mass_g --regular --support 0 inf"),
        "histogram_by": build_case("histogram penguins.csv --column bill_depth_mm --by species"),
        "intensity": build_case("intensity coal.csv --window 1851.2 1962.22"),
        "smooth": build_case("smooth downs.csv --x age --y cases --exposure births --family binomial"),
        "regress": build_case("regress stackloss.csv --response stack_loss"),
        "regress_factor": build_case("regress penguins.csv --response body_mass_g --keep bill_length_mm"),
        "select_default": build_case("select penguins.csv --column bill_length_mm"),
    },
)


@register_case
def run_command_select(_):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "noise.csv"
        path.write_text("\n".join(["x", *map(str, NOISE)]))
        return read_command_outputs("select", path, "--laws", "norm", "laplace")
