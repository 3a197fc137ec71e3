"""How much evidence rows are worth when each is a small step from the one before, as along a trajectory."""

import math

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, SupportsBlocks
from locum.data.dataset import Dataset, Split
from locum.fields import row_shapes, row_slices, take, width
from locum.ragged import VARIES

SAMPLED_ROWS, SAMPLED_COLUMNS = 256, 64  # of the split, and of each input
DEPENDENT = 1 / 3  # rows in random order are worth over half their number


def independent_cases(data: Dataset, split: Split) -> int:
    """Add up the steps between consecutive rows. One as long as the usual distance between rows is a whole case.

    Every row counts if that finds no trajectories, if a single input is swept, or if the use case names its own blocks.
    """
    rows = split.solved_rows
    inputs = [name for name in data.benchmark.inputs if VARIES not in data.variables[name].shape]
    if isinstance(data.use_case, SupportsBlocks) or not inputs:
        return rows
    count = min(rows, SAMPLED_ROWS)
    spaced: dict = split.streamed(inputs, count)
    parts = row_slices(count, width(row_shapes(take(spaced, slice(1)))))
    sample = np.vstack([_some_columns(take(spaced, part)) for part in parts])
    is_varied = sample.std(axis=0) > 1e-9 * abs(sample).max(axis=0)
    scale = sample.std(axis=0)[is_varied]
    places = sample[:, is_varied] / scale
    usual = np.median(np.linalg.norm(places - np.random.default_rng(0).permutation(places), axis=1))
    if len(scale) < 2 or not usual:
        return rows
    cases, places = 1.0, places[:0]
    for batch in split.batches({name: split.files[name] for name in inputs}):
        places = np.vstack([places[-1:], _some_columns(batch)[:, is_varied] / scale])
        cases += np.minimum(np.linalg.norm(np.diff(places, axis=0), axis=1) / usual, 1).sum()
        if not cases < DEPENDENT * rows:
            return rows
    return round(cases)


def _some_columns(inputs: Fields) -> ndarray:
    flat = [values.reshape(len(values), -1) for values in inputs.values()]
    return np.hstack([values[:, :: math.ceil(values.shape[1] / SAMPLED_COLUMNS)] for values in flat], dtype=float)
