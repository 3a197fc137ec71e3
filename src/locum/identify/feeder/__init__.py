"""Feeders whose voltages are driven by their loads."""
