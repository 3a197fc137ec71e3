"""Contingency studies: solve many cases, and keep only what is worst."""
