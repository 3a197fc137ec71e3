"""Measurements from a file, a data frame or arrays, checked and cleaned."""

from locum.identify.measurements.columns import Conventions
from locum.identify.measurements.reading import channel_values, read_measurements
from locum.identify.measurements.readings import Readings
from locum.identify.measurements.record import Measurements
from locum.identify.measurements.records import read_records

__all__ = ["Conventions", "Measurements", "Readings", "channel_values", "read_measurements", "read_records"]
