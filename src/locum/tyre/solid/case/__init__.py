"""The benchmark `tyre-3d`."""
