"""Importing these modules registers their cases."""

from ..registry import CASES
from . import command, density, intensity, regress, select, signatures, small_fits, smooth

__all__ = ["CASES", "command", "density", "intensity", "regress", "select", "signatures", "small_fits", "smooth"]
