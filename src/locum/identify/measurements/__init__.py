"""Measurements from a file, a data frame or arrays, checked and cleaned."""

from locum.identify.measurements.columns import Conventions
from locum.identify.measurements.reading import channel_values, read_measurements
from locum.identify.measurements.record import Measurements

__all__ = ["Conventions", "Measurements", "channel_values", "read_measurements"]
