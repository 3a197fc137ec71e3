"""Recover a radial feeder from smart meters, which give sizes of voltages, and powers, but no angles."""
