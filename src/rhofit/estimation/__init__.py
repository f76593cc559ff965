"""Fitting pipelines: from validated observations to a selected fit."""
