"""Uncertainty of a selected fit: bands, intervals, modes and change points."""
