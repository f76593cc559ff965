"""Sparse and dense linear models."""
