"""Reduction of a column of any length to a frequency table, in two passes over its chunks."""
