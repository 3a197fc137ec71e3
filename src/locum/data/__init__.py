"""Stored datasets: making, importing and reading them."""
