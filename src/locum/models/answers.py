"""What a model's answer must be."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from locum.contracts import Fields, Shapes
from locum.errors import LocumError, listed
from locum.ragged import VARIES, Ragged


def wrong_shape(what: object, shape: tuple[int, ...], expected: tuple[int, ...]) -> LocumError:
    return LocumError(f"{what} has shape {shape}, expected {expected}. Give one row per sample, and keep every column.")


def checked(predicted: Any, shapes: Shapes, rows: int) -> Fields:
    """Check a model's answer, and return the outputs in it. Some may be missing; they then earn nothing."""
    if not isinstance(predicted, Mapping) or predicted.keys().isdisjoint(shapes):
        found = type(predicted).__name__
        if isinstance(predicted, Mapping):
            found = f"the names {listed(predicted) or 'of nothing'}"
        raise LocumError(f"predict returned {found}. Return a dict of arrays named {listed(shapes, 12)}.")
    outputs = {}
    for name in shapes:
        if name not in predicted:
            continue
        try:
            values = _as_rows(predicted[name], shapes[name])
        except (TypeError, ValueError, RuntimeError, IndexError) as error:
            raise LocumError(f"The predicted {name!r} is not an array ({error}). Return numpy arrays.") from error
        if values.dtype.kind not in "biuf":
            raise LocumError(f"The predicted {name!r} holds {values.dtype}. Return real numbers.")
        if values.shape != (rows, *shapes[name]):
            raise wrong_shape(f"The predicted {name!r}", values.shape, (rows, *shapes[name]))
        if values.dtype not in (np.float32, np.float64):
            values = values.with_values(values.values.astype(float)) if VARIES in shapes[name] else values.astype(float)
        outputs[name] = values
    return outputs


def _as_rows(given: Any, shape: tuple[int, ...]) -> Any:
    """Rows that may differ in size come as a `Ragged`, as a list of arrays, or as one array."""
    if VARIES not in shape:
        return np.asarray(given)
    if isinstance(given, Ragged):
        return Ragged(np.asarray(given.values), given.sizes)
    return Ragged.of(given, shape.count(VARIES))


def check_sizes(name: str, inputs: int, outputs: int, call: Callable[[np.ndarray], Any]) -> None:
    """Refuse a network that does not map `inputs` columns to `outputs` columns."""
    try:
        found: object = tuple(call(np.zeros((2, inputs), np.float32)).shape)
    except (RuntimeError, ValueError) as error:
        found = " ".join(str(error).split())[:200]
    if found != (2, outputs):
        raise LocumError(f"{name} must map {inputs} inputs to {outputs} outputs. On two rows it gave: {found}")
