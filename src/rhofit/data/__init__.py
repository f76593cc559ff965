"""Validation and reading of the user's arrays and tables."""
