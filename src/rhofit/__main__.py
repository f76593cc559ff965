"""The entry point of `python -m rhofit`."""

import sys

from rhofit.cli.main import run_program

sys.exit(run_program())
