"""The part of MATLAB that case files use. It knows nothing of power grids."""

from locum.grid.readers.matlab.interpreter import run_file

__all__ = ["run_file"]
