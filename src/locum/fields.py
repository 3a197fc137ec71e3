"""Count, take, join and batch the rows of fields: mappings from a variable's name to an array with one row a sample.

Code that handles rows goes through this module, so that it alone knows how a row is stored.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from locum.contracts import Fields, Shapes
from locum.errors import LocumError
from locum.ragged import VARIES, Ragged

BATCH_NUMBERS = 2**21


def count_rows(fields: Fields) -> int:
    return len(next(iter(fields.values())))


def row_shapes(fields: Fields) -> dict[str, tuple[int, ...]]:
    """The shape of one row of each variable."""
    return {name: values.shape[1:] for name, values in fields.items()}


def width(shapes: Shapes) -> int:
    """How many numbers one row holds, over all the variables."""
    return sum(math.prod(shape) for shape in shapes.values())


def ragged_names(shapes: Shapes) -> list[str]:
    """The variables whose rows differ in size."""
    return [name for name, shape in shapes.items() if VARIES in shape]


def largest_row(fields: Fields) -> int:
    """At most how many numbers one row holds, over all the variables. Unlike `width`, it serves ragged ones too."""
    total = 0
    for values in fields.values():
        entries = int(values.sizes.prod(axis=1).max(initial=0)) if isinstance(values, Ragged) else 1
        total += entries * abs(math.prod(values.shape[1:]))
    return total


def batch_slices(fields: Fields) -> Iterator[slice]:
    """Cut these fields' rows into batches that take little memory, with at least one row each."""
    return row_slices(count_rows(fields), max(1, largest_row(fields)))


def take(fields: Fields, rows: slice | ndarray) -> dict[str, ndarray]:
    """The same rows of every variable, chosen by a slice, by their numbers or by a mask."""
    return {name: values[rows] for name, values in fields.items()}


def copy_fields(fields: Fields) -> dict[str, ndarray]:
    """Copies in memory, which may be changed without touching the originals."""
    return {name: values.copy() for name, values in fields.items()}


def repeat_row(row: Fields, rows: int) -> dict[str, ndarray]:
    """Fields in which every row is `row`, which holds one vector for each variable."""
    return {name: np.tile(values, (rows, 1)) for name, values in row.items()}


def concatenate(parts: Sequence[Fields]) -> dict[str, ndarray]:
    """The rows of all the parts, one part after another."""
    return {name: _joined([part[name] for part in parts]) for name in parts[0]}


def _joined(parts: Sequence[Any]) -> Any:
    return Ragged.joined(parts) if isinstance(parts[0], Ragged) else np.concatenate(parts)


def row_slices(rows: int, columns: int) -> Iterator[slice]:
    """Cut rows of `columns` numbers each into batches that take little memory."""
    step = max(1, BATCH_NUMBERS // columns)
    return (slice(first, first + step) for first in range(0, rows, step))


def stack(fields: Fields, shapes: Shapes, dtype: DTypeLike = np.float32) -> ndarray:
    """Lay the variables of `shapes` side by side, in a matrix shaped (rows, columns)."""
    if uneven := ragged_names(shapes):
        raise LocumError(
            f"The rows of {uneven[0]!r} differ in size, and this model needs rows of one size. Use the model auto."
        )
    for name, shape in shapes.items():
        if name not in fields or np.shape(fields[name])[1:] != shape:
            found = f"has shape {np.shape(fields[name])}" if name in fields else "is missing"
            raise LocumError(f"{name!r} {found}. Give it one row per sample, each of shape {shape}.")
    columns = [np.reshape(fields[name], (-1, math.prod(shape))) for name, shape in shapes.items()]
    return np.concatenate(columns, axis=1, dtype=dtype)


def unstack(matrix: ndarray, shapes: Shapes) -> dict[str, ndarray]:
    """Split a matrix that `stack` could have made back into its variables."""
    parts = np.split(matrix, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
    return {name: part.reshape(-1, *shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
