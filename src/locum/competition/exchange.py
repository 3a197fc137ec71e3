"""Arrays that two processes share, so that handing rows over costs one copy and no pickle."""

from pathlib import Path

import numpy as np
from numpy import ndarray

from locum.data.dataset import Dataset


def shared_arrays(folder: Path, data: Dataset, rows: int, create: bool) -> dict[str, ndarray]:
    """Room for this many rows of each input and output."""
    arrays = {}
    for name in (*data.benchmark.inputs, *data.benchmark.outputs):
        path, variable = folder / f"{name}.shared", data.variables[name]
        if create:
            np.zeros((rows, *variable.shape), variable.dtype).tofile(path)
        arrays[name] = np.asarray(np.memmap(path, variable.dtype, "r+", shape=(rows, *variable.shape)))
    return arrays
