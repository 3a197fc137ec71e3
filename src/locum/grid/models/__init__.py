"""Surrogates for power grids."""
