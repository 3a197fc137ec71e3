"""The trivial answer "no change in time", wherever the present state lies among the inputs."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.geometry import MESH_INPUTS
from locum.ragged import Ragged

MOST_PAIRS = 2**20  # of an input's column and an output's
LIKENESS = 0.25  # an input stands for an output if it leaves at most this share of its variance


def unchanged(inputs: Fields, truth: Fields) -> Iterator[tuple[str, Fields]]:
    """Answers that repeat inputs as an output, each with words for it."""
    even = {name: values for name, values in inputs.items() if not isinstance(values, Ragged)}
    for name, output in truth.items():
        for source, values in inputs.items():
            if isinstance(output, Ragged):
                frames = [values] if source not in MESH_INPUTS and _has_layout_of(output, values) else []
            else:
                frames = list(_frames(values, output.shape)) if source in even else []
            for frame in frames:
                yield f"repeating {source}{_in_time(frame, output)}", {name: frame}
        if not isinstance(output, Ragged) and (closest := _closest_columns(even, output)) is not None:
            yield f"repeating the closest inputs{_in_time(closest, output)}", {name: closest}


def _in_time(frame: ndarray | Ragged, output: ndarray | Ragged) -> str:
    """Words for an input that looks like an earlier state. A load beside a steady result is none."""
    before, after = (one.values if isinstance(one, Ragged) else one for one in (frame, output))
    is_state = after.size > len(output) and np.mean(np.square(after - before.astype(float))) < LIKENESS * after.var()
    return " (no change in time)" if is_state else ""


def _has_layout_of(output: Ragged, values: ndarray | Ragged) -> bool:
    return isinstance(values, Ragged) and values.shape == output.shape and np.array_equal(values.sizes, output.sizes)


def _frames(values: ndarray, shape: tuple[int, ...]) -> Iterator[ndarray]:
    """The input, or its last frame, if that is shaped like the output or like one of its frames."""
    for frame in [values] if values.ndim < 3 else [values, values[:, -1], values[..., -1]]:
        if frame.shape == shape:
            yield frame
        elif frame.ndim > 1 and frame.shape == shape[:1] + shape[2:]:
            yield frame[:, None]
        elif frame.ndim > 1 and frame.shape == shape[:-1]:
            yield frame[..., None]
    # A state that is too large to be matched by column may stand before or after parameters or other channels.
    if values.ndim == len(shape) and values[0].size * np.prod(shape[1:]) > MOST_PAIRS:
        extra = np.subtract(values.shape, shape)
        if np.count_nonzero(extra) == 1 and extra.max() > 0:
            yield values[tuple(slice(length) for length in shape)]
            yield values[tuple(slice(first, None) for first in extra)]


def _closest_columns(inputs: Fields, output: ndarray) -> ndarray | None:
    """For each column of the output, the input column that is most like it, or else its mean. None if none is alike."""
    rows = len(output)
    narrow = [values.reshape(rows, -1) for values in inputs.values() if values[0].size * output[0].size <= MOST_PAIRS]
    if not narrow:
        return None
    x, y = np.hstack(narrow, dtype=float), output.reshape(rows, -1).astype(float)
    x_mean, y_mean = x.mean(axis=0), y.mean(axis=0)
    covariance = (x - x_mean).T @ (y - y_mean) / rows
    squared_error = x.var(axis=0)[:, None] + y.var(axis=0) - 2 * covariance + (x_mean[:, None] - y_mean) ** 2
    is_alike = squared_error.min(axis=0) < LIKENESS * y.var(axis=0)
    if not is_alike.any():
        return None
    return np.where(is_alike, x[:, squared_error.argmin(axis=0)], y_mean).reshape(output.shape)
