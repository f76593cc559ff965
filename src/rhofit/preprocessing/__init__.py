"""Screening and binning of observations."""
