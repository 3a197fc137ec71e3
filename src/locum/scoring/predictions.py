"""Predictions for a split, from a model or from files, checked before they are believed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from locum.contracts import Fields, Predictor, Shapes
from locum.data.arrays import ArrayFile
from locum.data.dataset import Dataset, Split
from locum.errors import LocumError, listed

Batches = Iterator[tuple[Fields, Fields]]  # everything stored for some rows, and their predictions


def output_shapes(data: Dataset) -> Shapes:
    return {name: data.variables[name].shape for name in data.benchmark.outputs}


def _wrong_shape(what: object, shape: tuple[int, ...], expected: tuple[int, ...]) -> LocumError:
    return LocumError(f"{what} has shape {shape}, expected {expected}. Give one row per sample, and keep every column.")


def checked(predicted: Any, shapes: Shapes, rows: int) -> Fields:
    """The outputs among `predicted`. Some may be missing; they then earn nothing."""
    if not isinstance(predicted, Mapping) or predicted.keys().isdisjoint(shapes):
        found = (
            f"the names {listed(predicted) or 'of nothing'}"
            if isinstance(predicted, Mapping)
            else type(predicted).__name__
        )
        raise LocumError(f"predict returned {found}. Return a dict of arrays named {listed(shapes, 12)}.")
    outputs = {}
    for name in (name for name in shapes if name in predicted):
        try:
            values = np.asarray(predicted[name])
        except (TypeError, ValueError, RuntimeError) as error:
            raise LocumError(f"The predicted {name!r} is not an array ({error}). Return numpy arrays.") from error
        if values.dtype.kind not in "biuf":
            raise LocumError(f"The predicted {name!r} holds {values.dtype}. Return real numbers.")
        if values.shape != (rows, *shapes[name]):
            raise _wrong_shape(f"The predicted {name!r}", values.shape, (rows, *shapes[name]))
        outputs[name] = values if values.dtype in (np.float32, np.float64) else values.astype(float)
    return outputs


def from_model(model: Predictor, data: Dataset, split: Split) -> Batches:
    """The model gets copies of the inputs, and nothing else."""
    for stored in split.batches():
        inputs = {name: stored[name].copy() for name in data.benchmark.inputs}
        yield stored, checked(model.predict(inputs), output_shapes(data), len(stored[data.benchmark.inputs[0]]))


def from_files(paths: Mapping[str, Path], data: Dataset, split: Split) -> Batches:
    shapes = output_shapes(data)
    files = {name: ArrayFile(paths[name]) for name in shapes if name in paths}
    if not files:
        raise LocumError(
            f"{next(iter(paths.values())).parent} holds none of {listed(shapes, 12)}. Name each file for its variable."
        )
    for name, file in files.items():
        if file.shape != (split.rows, *shapes[name]):
            raise _wrong_shape(file.path, file.shape, (split.rows, *shapes[name]))
    for stored, predicted in zip(split.batches(), split.batches(files), strict=True):
        yield stored, checked(predicted, shapes, len(stored[data.benchmark.inputs[0]]))
