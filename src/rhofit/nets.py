"""Nets for `rf.select`: pass them as `nets=` for Procedure 2, or as the candidates to select among their points."""

from rhofit.selection.lattice import Lattice
from rhofit.selection.nets import P1, P2, Points

lattice = Lattice

__all__ = ["P1", "P2", "Lattice", "Points", "lattice"]
