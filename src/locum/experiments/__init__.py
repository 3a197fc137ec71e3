"""Experiments on models: tuning their settings, and studying how seeds, data and batch size change their results."""
