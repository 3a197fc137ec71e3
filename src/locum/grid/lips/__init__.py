"""LIPS's files: its benchmark and model configurations, and its datasets."""
