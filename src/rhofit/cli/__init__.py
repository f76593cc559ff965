"""The `rhofit` command."""
